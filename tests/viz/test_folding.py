import re

import pytest

import adept
from adept import nn, viz
from adept.viz.layout import ranks
from tests.support import scenarios
from tests.viz.looking import all_text, ask, card, cards, names, plain, request, scene

pytestmark = pytest.mark.usefixtures("recording")


def test_like_blocks_fold_and_expand_in_place():
    loss, _ = scenarios.transformer(adept, blocks=48)
    view = viz.backward(loss)
    assert "blocks ×48" in names(view)
    assert len(names(view)) <= 12
    assert len(view._scene) + len(view._esm) + len(view._css) < 2_000_000
    view.step = 30
    view.expand("blocks.3.attn")
    assert {"blocks.2", "blocks.3.mlp", "blocks.3.attn.qkv", "scores"} <= set(names(view))
    view.collapse("blocks.3")
    assert ("blocks.3" in names(view), "scores" in names(view), view.step) == (True, False, 30)
    with pytest.raises(KeyError, match=r"Try 'blocks\.3"):
        view.expand("block.3")


def test_a_folded_card_shows_its_output_and_the_worst_health_inside():
    loss, _ = scenarios.nan_gradient(adept)
    folded, whole = viz.graph(loss).svg(), viz.graph(loss, depth=9).svg()
    for key in ("value_text", "grad_text"):
        assert card(folded, "head")[key] == card(whole, "self.head(r)")[key]
    x = adept.tensor(0.0, requires_grad=True)
    with adept.scope("inside"):
        y = x.sqrt().sqrt() + 1  # its output and that one's gradient are both finite
    red = 'stroke="#c81552" stroke-width'
    before, after = (viz.graph(y, step, depth=0).svg() for step in (1, 2))
    assert (card(after, "inside")["grad_text"], before.count(red), after.count(red)) == ("1", 0, 1)


def test_a_list_of_modules_folds_like_a_sequential():
    class Stack(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Linear(2, 2) for _ in range(30))

        def forward(self, x):
            for layer in self.layers:
                x = layer(x)
            return x

    assert "layers ×30" in [
        card["name_text"] for card in cards(viz.graph(Stack()(adept.ones(2)).sum(), depth=0).svg())
    ]


def test_scopes_fold():
    x = adept.tensor(1.0, requires_grad=True)
    with adept.scope("outer"):
        with adept.scope("inner"):
            y = x.exp().sin()
        y = y * 2
    assert [sorted(c["name"] for c in cards(viz.graph(y, depth=d).svg())) for d in (0, 1)] == [
        ["outer", "x"],
        ["outer/inner", "x", "y"],
    ]


def test_loops_fold_by_iteration():
    view = viz.backward(scenarios.scalar_mlp(adept)[0])
    assert [name for name in names(view) if "iteration" in name or "loop" in name] == [
        f"iteration {n}" for n in (1, 2, 3)
    ]
    view = viz.backward(scenarios.recurrent(adept, 2000)[0])
    assert {"loop ×2000", "w_rec"} <= set(names(view))
    view.enter("loop")
    assert {"iterations 1–200", "w_rec"} <= set(names(view))
    assert len(view._scene) + len(view._esm) + len(view._css) < 2_000_000
    view.expand("iteration 777")
    assert "h @ w_rec" in names(view)


def straight_line(count, functions=""):
    source = functions + "".join(f"x = x.tanh()  # {n}\n" for n in range(count))
    space = {"x": adept.tensor(1.0, requires_grad=True)}
    exec(source, space)
    return space["x"]


def test_other_code_folds_by_function_and_else_by_stretch():
    body = "    x = x.sin()\n" * 35
    functions = "".join(f"def {name}(x):\n{body}    return x\n" for name in ("encode", "decode"))
    functions += "x = decode(encode(x))\n"
    assert {"encode()", "decode()"} <= {
        c["name"] for c in cards(viz.graph(straight_line(3, functions), depth=0).svg())
    }
    assert len(names(viz.backward(straight_line(500)))) <= 12


def test_a_graph_of_100000_ops_opens_and_all_of_it_is_refused():
    y = x = adept.tensor(0.5, requires_grad=True)
    for _ in range(50_000):
        y = (y + x).sin()
    view = viz.backward(y)
    assert (view.steps, len(names(view)) <= 40) == (100_000, True)
    with pytest.raises(ValueError, match=r"100,001 cards.*Collapse other groups"):
        view._show(view._shown.changed(frozenset(view._shown.outline.groups)))
    assert len(names(view)) <= 40


def test_long_edges_become_named_stubs():
    svg = viz.graph(scenarios.recurrent(adept, 5)[0]).svg()
    assert 'class="adept-stub"' in svg
    assert "From w_rec, further back" in svg


def test_past_its_time_limit_the_layout_folds_further_and_says_so(monkeypatch):
    view = viz.backward(scenarios.transformer(adept, 8)[0])
    monkeypatch.setattr(ranks, "TIME_LIMIT", 0.001)
    everything = viz.backward(scenarios.transformer(adept, 8)[0], depth=9)
    assert "folded further" in scene(everything)["notice"]
    assert len(everything._shown.current.placement.shapes) < 70
    assert scene(view)["notice"] == ""


def test_an_interrupted_layout_leaves_the_view_as_it_was(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    view = viz.backward(scenarios.transformer(adept)[0])
    before = view._scene
    ranks.rank.cache_clear()
    monkeypatch.setattr(ranks, "_run", interrupt)
    group = next(each["group"] for each in scene(view)["cards"] if each["group"])
    assert (
        request(view, kind="canvases", place={"group": group}, held=[0], withOuter=False)["error"]
        == "Interrupted."
    )
    assert view._scene == before


def test_search_opens_the_groups_that_hide_a_tensor():
    view = viz.backward(scenarios.transformer(adept)[0])
    view.select("1.attn.QKV.weight")
    assert view.selected.name == "blocks.1.attn.qkv.weight"
    assert view.selected.name in names(view)
    with pytest.raises(KeyError, match="No tensor"):
        view.select("nothing")


def test_cut_edges_are_drawn():
    text = all_text(viz.graph(scenarios.missing_gradients(adept)[0]).svg())
    assert all(f"cut: {how}" in text for how in ("detach", "data"))


def test_a_derivative_inside_the_loss_is_a_group_with_named_results():
    model = nn.Sequential(nn.Linear(1, 4), nn.Tanh(), nn.Linear(4, 1))

    def residual(x):
        u = model(x)
        u_x = adept.autograd.grad(u, x, adept.ones_like(u), create_graph=True)[0]
        u_xx = adept.autograd.grad(u_x, x, adept.ones_like(u), create_graph=True)[0]
        return (u_xx + u).square().mean()

    view = viz.backward(residual(adept.randn(6, 1, requires_grad=True)), depth=0)
    assert {"grad of u", "grad of u_x"} <= set(names(view))
    assert all(each.host for each in view._shown.current.scene.cards if each.value.is_member)
    view.select("u_xx")
    assert view.selected.name == "u_xx"


def test_several_models_go_by_their_variables():
    G, D = (nn.Sequential(nn.Linear(2, 2), nn.Tanh()) for _ in range(2))
    view = viz.backward(D(G(adept.ones(2))).sum(), depth=0)
    assert {"G.0", "D.0"} <= set(names(view))
    view.expand("G.0")
    view.collapse("D")
    assert {"G.0.weight", "D"} <= set(names(view))


def test_the_input_of_a_sequential_stays_outside_it():
    images = adept.ones(2)
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    loss = model(images).sum()
    assert "images" in names(viz.backward(loss))


def test_a_batch_from_a_loader_is_an_input_with_its_name():
    def first_loss(model, batches):
        for (images,) in batches:
            return model(images).sum()

    batches = adept.utils.data.DataLoader(adept.utils.data.TensorDataset(adept.ones(4, 2)), 2)
    model = nn.Sequential(nn.Linear(2, 2), nn.Tanh())
    assert "images" in names(viz.backward(first_loss(model, batches), depth=0))


@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_a_recurrent_layer_folds_by_time_step(kind):
    outputs, _ = kind(3, 4)(adept.randn(20, 2, 3))
    view = viz.backward(outputs.mean())
    assert "unbind" not in names(view)  # the input's 20 slices get no cards of their own
    view.expand("loop")
    assert [name for name in names(view) if "iteration" in name] == [
        f"iteration {n}" for n in range(1, 21)
    ]


def test_a_folded_card_counts_the_ops_that_take_a_step():
    loss, _ = scenarios.transformer(adept)  # its mask is compared with 0, with no gradient
    view = viz.backward(loss)
    first, last = next(each["span"] for each in scene(view)["cards"] if each["name"] == "blocks.0")
    assert card(viz.graph(loss).svg(), "blocks.0")["op_text"].startswith(f"{last - first + 1} ops")


def test_a_folded_card_is_explained_as_a_whole():
    x, w = adept.tensor(2.0, requires_grad=True), adept.tensor(3.0, requires_grad=True)
    h = x * 2
    with adept.scope("inside"):
        y = (h * w).square()
    view = viz.backward(y * 0.5 + w, depth=0)
    question = next(each["across"] for each in scene(view)["cards"] if each["name"] == "inside")
    text = plain(scene(view)["answers"][question]["html"])
    assert re.search(r"steps 3 to 4 0\.5 ∂.*/∂y → 36 ∂.*/∂h .* w scalar 49$", text)


def test_the_explanation_of_a_folded_card_points_at_a_fault_inside():
    x = adept.tensor(0.0, requires_grad=True)
    with adept.scope("inside"):
        y = x.sqrt() + 1
    assert "first appears in it at step 2" in plain(ask(viz.backward(y), "across:1:2")["html"])
    later = ask(viz.backward((x * 2).tanh().sqrt()), "across:2:3")
    assert "came in already had an inf" in plain(later["html"])


def test_shared_weights_dock_on_every_layer_that_uses_them():
    layer = nn.Linear(2, 2)
    loss = layer(layer(adept.ones(2)).tanh()).sum()
    shown = [each for each in cards(viz.graph(loss, 2).svg()) if each["name"].endswith("weight")]
    assert [each["op_text"] for each in shown] == ["1 of 2"] * 2


@pytest.mark.parametrize("layers", [1, 2])
def test_a_recurrent_layer_in_a_model_starts_as_one_card(layers):
    class Tagger(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = nn.LSTM(3, 4, layers), nn.Linear(4, 2)

        def forward(self, x):
            return self.head(self.lstm(x)[0])

    x = adept.randn(20, 2, 3)
    loss = Tagger()(x).mean()
    placed = [name for name in names(viz.backward(loss)) if "." not in name]
    assert set(placed) - {"index"} == {"head", "loss", "lstm", "x"}
