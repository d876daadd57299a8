"""Which pass opens, and that opening it changes nothing."""

import gc
import weakref

import numpy as np
import pytest
import traitlets

import adept
from adept import nn, viz
from tests.support import scenarios
from tests.viz.looking import ask, card, names, request, scene, step_text, value_number


def click_everything(view):
    for step in range(view.steps + 1):
        ask(view, f"backward:{step}")
        request(view, kind="ask", question=f"check:{max(step, 1)}")
    for each in scene(view)["cards"]:
        ask(view, f"inspect:{each['value']}")
        ask(view, f"histogram:{each['value']}:0")
    request(view, kind="export", format="html", step=1, colour="step")


def test_looking_changes_nothing(device, recording):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Dropout(), nn.Linear(4, 1)).to(
        device
    )
    hidden = adept.utils.checkpoint.checkpoint(model, adept.randn(5, 3, device=device))
    hidden.retain_grad()
    loss = hidden.mean()
    random, buffers = adept.get_rng_state(), [b.clone() for b in model.buffers()]
    ops = len(recording)
    click_everything(viz.backward(loss))
    assert len(recording) == ops
    assert adept.equal(adept.get_rng_state(), random)
    assert all(map(adept.equal, model.buffers(), buffers))
    assert [p.grad for p in (hidden, *model.parameters())] == [None] * 7
    loss.backward()
    assert hidden.grad is not None


def test_the_same_picture_before_backward_after_it_and_after_the_optimizer(recording):
    loss, model = scenarios.transformer(adept)
    before = viz.graph(loss, 9).svg()
    loss.backward()
    assert viz.graph(loss, 9).svg() == before
    adept.optim.SGD(model.parameters(), lr=1.0).step()
    model.zero_grad()
    assert viz.graph(loss, 9).svg() == before


def test_a_recorded_pass_is_replayed_and_not_rerun(recording):
    x, calls = adept.tensor(2.0, requires_grad=True), []
    x.register_hook(calls.append)
    y = x * x
    y.backward(retain_graph=True)
    viz.backward(y)
    assert len(calls) == 1


def test_an_unrecorded_graph_opens_with_all_its_gradients():
    out, _ = scenarios.neuron(adept)
    svg = viz.graph(out).svg()
    assert [card(svg, "z")[key] for key in ("value_text", "grad_text")] == ["not kept", "−0.4278"]
    assert card(svg, "h")["value_text"] == "0.3799"  # a derivative saved it
    assert "(1 − 0.3799²) = −0.5 × 0.8556" in step_text(viz.backward(out), 2)


def test_a_tensor_keeps_its_trace_alive_and_nothing_else_does():
    with adept.record() as trace:
        out, _ = scenarios.neuron(adept)
    trace = weakref.ref(trace)
    out.backward()
    assert card(viz.graph(out).svg(), "z")["value_text"] == "0.4"
    del out
    assert trace() is None


def test_a_sum_of_losses_that_each_ran_backward_says_which_to_look_at(recording):
    x = adept.tensor(2.0, requires_grad=True)
    first, second = x.exp(), x.sin()
    first.backward()
    second.backward()
    with pytest.raises(RuntimeError, match="tensor that backward ran from"):
        viz.graph(first + second)


@pytest.mark.parametrize("open_it", [viz.backward, viz.graph])
def test_bad_roots_say_what_to_do(open_it):
    x = adept.ones(2, requires_grad=True)
    freed = (x * x).sum()
    freed.backward()
    for root, error, message in [
        (1.5, TypeError, r"not float\. Leave out \.item"),
        (np.ones(2), TypeError, "not numpy.ndarray"),
        (x * 2, RuntimeError, r"shape \(2,\).*gradient="),
        (adept.tensor(1.0), RuntimeError, "requires_grad=True"),
        (freed, RuntimeError, r"freed.*adept\.record"),
    ]:
        with pytest.raises(error, match=message):
            open_it(root)


def test_gradient_seeds_a_root_that_is_not_scalar(recording):
    x = adept.tensor([1.0, 2.0], requires_grad=True)
    view = viz.backward(x * 3, gradient=adept.tensor([1.0, -1.0]))
    view.select("x")
    view.step = 1
    assert view.selected.grad.tolist() == [3, -3]


def test_a_leaf_a_variable_and_a_managers_pass_open(recording):
    assert viz.backward(adept.tensor(1.0, requires_grad=True)).steps == 0
    v = adept.Variable(adept.tensor(3.0))
    assert card(viz.graph(v * v).svg(), "v")["grad_text"] == "6"
    x = adept.tensor(2.0)
    with adept.autograd.GradManager().attach(x) as manager:
        y = x * x * x
        manager.backward(y)
    assert card(viz.graph(y).svg(), "x")["grad_text"] == "12"
    assert "needs no gradient" not in step_text(viz.backward(y), 1)


def test_a_second_derivative_steps(recording):
    x = adept.tensor(2.0, requires_grad=True)
    (slope,) = adept.autograd.grad(x**3, x, create_graph=True)
    assert card(viz.graph(slope).svg(), "x")["grad_text"] == "12"
    assert card(viz.graph(slope).svg(), "slope")["value_text"] == "12"


def test_the_cursor_and_the_selection(recording):
    view = viz.backward(scenarios.neuron(adept)[0])
    assert (view.step, view.steps, view.selected) == (0, 4, None)
    with pytest.raises(traitlets.TraitError, match="steps 0 to 4"):
        view.step = 5
    state = {"step": 2, "selected": value_number(view, "w"), "colour": "step"}
    view._handle_custom_msg({"state": state, "serial": 0}, [])
    assert (view.step, view.selected.name, view.selected.item()) == (2, "w", -0.5)
    assert view.selected.grad.item() == pytest.approx(0.3799, abs=1e-4)
    view.selected.zero_()
    assert view.selected.item() == -0.5


def test_the_export_button_save_and_graph_give_one_svg(recording, tmp_path):
    loss, _ = scenarios.transformer(adept)
    view = viz.backward(loss)
    view.step = 7
    view.save(tmp_path / "now.svg")
    (sent,) = request(view, kind="export", format="svg", step=7, colour="step")["buffers"]
    assert sent.decode() == (tmp_path / "now.svg").read_text() == viz.graph(loss, 7).svg()


def test_closing_releases_the_pass_without_the_collector():
    with adept.record():
        x = adept.randn(50, 50, requires_grad=True)
        hidden = x.tanh()
        view = viz.backward((hidden * 2).sum())
    assert "hidden" in names(view)
    click_everything(view)
    array = weakref.ref(hidden._array)
    gc.disable()
    try:
        del hidden
        assert array() is not None
        view.close()
        assert array() is None
    finally:
        gc.enable()
    with pytest.raises(RuntimeError, match="closed"):
        view.save("never.svg")
