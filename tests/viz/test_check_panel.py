"""What "Check this step" says."""

import pytest

import adept
from adept import viz
from tests.viz.looking import ask, plain, scene, step_text

pytestmark = pytest.mark.usefixtures("recording")


def verdict(view, step):
    assert "Check this step" in step_text(view, step)
    return plain(ask(view, f"check:{step}")["html"])


@pytest.mark.parametrize("name", ["Double", "softmax"])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_a_backward_that_returns_none(name, shape):
    methods = {
        "forward": staticmethod(lambda ctx, x: 2 * x),
        "backward": staticmethod(lambda ctx, grad: None),
    }
    w = adept.nn.Parameter(adept.ones(shape))
    loss = type(name, (adept.autograd.Function,), methods).apply(w).sum()
    view = viz.backward(loss)
    assert f"w gets no gradient: {name}.backward returns None for it" in step_text(view, 2)
    assert "backward returns None for it, but finite differences give 2." in verdict(view, 2)
    banner = plain(scene(view)["banners"])
    assert f"cut off by {name}, whose backward returns None for that input" in banner
    assert "Return its gradient" in banner and "stand-in" not in banner and "axis" not in banner


@pytest.mark.parametrize(
    "size, text",
    [(1, "(its one element;"), (6, "(all 6 elements;"), (1000, "(only a sample: ")],
)
def test_a_sample_is_called_one(size, text):
    x = adept.ones(size, requires_grad=True)
    loss = x.sin().sum()
    said = verdict(viz.backward(loss), 2)
    assert text in said and ("of 1,000 elements" in said) == (size == 1000)


def test_a_tensor_that_is_passed_twice():
    class Product(adept.autograd.Function):
        @staticmethod
        def forward(ctx, left, right):
            ctx.save_for_backward(left, right)
            return left * right

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[1], grad

    x = adept.tensor([2.0, 3.0], requires_grad=True)
    loss = Product.apply(x, x).sum()
    said = verdict(viz.backward(loss), 2)
    assert "✓ x, as argument left, agrees" in said and "✗ x, as argument right, disagrees" in said
    loss = adept.stack([x, x]).sum()
    said = verdict(viz.backward(loss), 2)
    assert "x, as argument 0, agrees" in said and "x, as argument 1, agrees" in said
