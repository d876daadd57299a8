import pytest

import adept
from adept import viz
from adept.autograd import Function
from adept.autograd.graph import save_on_cpu, saved_tensors_hooks
from adept.utils.checkpoint import checkpoint
from tests.viz.looking import ask, card, cards, plain, scene, step_text, value_number

pytestmark = pytest.mark.usefixtures("recording")


class Product(Function):
    @staticmethod
    def forward(ctx, a, b):
        ctx.save_for_backward(a, b)
        return a * b

    @staticmethod
    def backward(ctx, grad):
        a, b = ctx.saved_tensors
        return grad * b, grad * a * 2  # wrong for b


class Broken(Function):
    @staticmethod
    def forward(ctx, x):
        return x + 1

    @staticmethod
    def backward(ctx, grad):
        raise ValueError("<not written yet>")


def test_a_custom_function_is_a_card_with_its_source_and_can_be_checked():
    a, b = adept.tensor(2.0, requires_grad=True), adept.tensor(3.0, requires_grad=True)
    out = Product.apply(a, b) + Product.apply(a, b)
    assert [each["op"] for each in cards(viz.graph(out).svg())].count("Product") == 2
    view = viz.backward(out)
    assert "return grad * b, grad * a * 2" in step_text(view, 2)
    verdict = plain(ask(view, "check:2")["html"])
    assert "a agrees" in verdict
    assert "b disagrees: backward gives 4, finite differences give 2, a difference of 2" in verdict


@pytest.mark.parametrize("hooked", ["x", "y"])
def test_a_changed_gradient_is_marked_with_before_and_after(hooked):
    def halve(grad):
        return grad / 2

    x = adept.tensor(1.0, requires_grad=True)
    y = x * 1
    {"x": x, "y": y}[hooked].register_hook(halve)
    out = y * 6
    assert "changed by a hook" in card(viz.graph(out).svg(), hooked)["text"]
    assert "changed by a hook" not in card(viz.graph(out, 1).svg(), hooked)["text"]
    assert card(viz.graph(out).svg(), "x")["grad_text"] == "3"
    view = viz.backward(out)
    _, origin = ask(view, f"inspect:{value_number(view, hooked)}")["origin"][-1]
    assert "The hook halve changed it from 6 to 3" in plain(origin)


@pytest.mark.parametrize("already_ran", [False, True])
def test_a_backward_that_raises_shows_the_steps_up_to_there(already_ran):
    x = adept.tensor(1.0, requires_grad=True)
    y = Broken.apply(x.exp())
    out = y * 3
    if already_ran:
        with pytest.raises(ValueError):
            out.backward()
    view, svg = viz.backward(out), viz.graph(out).svg()
    assert view.steps == 2
    assert (card(svg, "y")["state"], card(svg, "x")["grad_text"]) == ("failed", "pending")
    assert "<not written yet>" in card(svg, "y")["text"]
    assert "<not written yet>" in step_text(view, 2)
    assert "Go to step 2" in plain(scene(view)["banners"])


def in_block(block):
    def run(function, x):
        with block():
            return function(x)

    return run


@pytest.mark.parametrize(
    "run, waiting, back",
    [
        (in_block(save_on_cpu), "offloaded until step 2", "reloaded"),
        (
            in_block(lambda: saved_tensors_hooks(adept.Tensor.cpu, adept.Tensor.cuda)),
            "packed until step 2",
            "unpacked",
        ),
        (checkpoint, "dropped until step 2", "recomputed"),
    ],
)
def test_saved_tensors_show_where_they_wait_and_when_they_return(gpu, run, waiting, back):
    def layer(x):
        hidden = x * 2
        return hidden.sin()

    loss = run(layer, adept.ones(16, 16, device="cuda", requires_grad=True)).sum()
    assert waiting in card(viz.graph(loss, 1).svg(), "hidden")["text"]
    assert f"{back} at step 2" in card(viz.graph(loss, 2).svg(), "hidden")["text"]
    assert card(viz.graph(loss).svg(), "hidden")["value_text"] == "2±0"
    view = viz.backward(loss)
    assert f"{back} now" in step_text(view, 2)
    assert "(1 KiB spared)" in plain(ask(view, "backward:0")["memory"])


def test_only_the_result_of_grad_gets_its_variables_name():
    x = adept.ones(2, requires_grad=True)
    total = Product.apply(x, adept.ones(2, requires_grad=True)).sum()
    (slope,) = adept.autograd.grad(total, x, create_graph=True)
    assert [each["name"] for each in cards(viz.graph(slope.sum()).svg())].count("slope") == 1
