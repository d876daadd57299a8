"""A pass against itself in another dtype."""

import pytest

import adept
from tests.comparison.pairs import recorded
from tests.support import models, planting

LOSSES = {
    "variance": (lambda x: ((x + 999) ** 2).mean() - (x + 999).mean() ** 2, "value", "sub"),
    "absorbed": (lambda x: ((x / 100 + 1e6) - 1e6).sum(), "value", "sub"),
    "log1p": (lambda x: (1 + x * 1e-7).log().sum(), "value", "log"),
    "saturated": (lambda x: x.tanh().sum(), "gradient", "tanh"),
}


@pytest.mark.parametrize("name", LOSSES)
def test_the_op_that_loses_most_is_named(name, device):
    loss, kind, op = LOSSES[name]
    x = adept.tensor([8.1, 8.4, 8.8], device=device, requires_grad=True)
    origin = adept.compare(recorded(lambda: loss(x)), adept.float64).origin
    assert (origin.kind, origin.op) == (kind, op)
    assert (origin.cause == "cancellation") == (op == "sub")


def test_it_tells_what_half_precision_would_do():
    x = adept.tensor([3.0, 12.0], requires_grad=True)
    origin = adept.compare(x.exp().sum().log(), adept.float16).origin
    assert (origin.op, origin.cause, origin.index) == ("exp", "overflow", (1,))
    assert "inf in float16" in origin.message


def test_in_a_pass_of_several_dtypes_a_number_goes_by_its_own():
    w = adept.tensor([300.0], requires_grad=True)
    loss = recorded(lambda: w.half().square().float().sum() + w.bfloat16().sum())
    difference = adept.compare(loss, adept.float64)
    assert "in float64 and inf in float16" in difference.origin.message
    assert "between float64 and mixed precision" in adept.viz.graph(difference).svg()


@pytest.mark.parametrize("model", [models.gpt, models.vgg, models.by_hand, models.vae])
def test_a_healthy_model_has_no_origin(model):
    difference = adept.compare(recorded(model), adept.float64)
    assert difference.same and not difference.notes
    assert "The most that an op loses" in str(difference)


def test_the_gradients_are_those_of_a_real_run_in_that_dtype():
    def loss(w):
        return (w.sin() @ w).logsumexp(0).std()

    w = adept.randn(4, 4, requires_grad=True)
    wide = w.detach().double().requires_grad_()
    loss(wide).backward()
    kept = recorded(lambda: loss(w))
    again = adept.compare(kept, adept.float64)._comparison.gradients[kept.values[0]].a.array
    assert again == pytest.approx(wide.grad.numpy(), rel=1e-12)


def test_what_cannot_be_run_again_is_named():
    x = adept.randn(3, requires_grad=True)
    difference = adept.compare(
        recorded(lambda: planting.Steeper.apply(x).exp().sum()), adept.float64
    )
    assert difference.same and "Steeper" in difference.notes[0]
