"""What a Stepper's step tells of its op: the value, local derivatives and formula."""

import contextlib

import numpy as np
import pytest

import adept
from adept.records.data import NotKeptError


@pytest.mark.parametrize("context", [adept.record, contextlib.nullcontext])
def test_the_surveys_steps(context):
    with context():
        x1, x2 = adept.tensor(2.0, requires_grad=True), adept.tensor(5.0, requires_grad=True)
        v1 = x1.log()
        v2 = x1 * x2
        y = v1 + v2 - x2.sin()
    stepper = adept.Stepper(y)
    steps = list(stepper)
    stepper.commit()
    with adept.no_grad():
        x1 += 1  # an update changes nothing that the steps tell
    values = [step.value.item() for step in steps]
    assert values == pytest.approx([11.652, -0.959, 10.693, 10, 0.693], abs=1e-3)
    slopes = [x.item() for step in steps for x in step.local_derivatives]
    assert slopes == pytest.approx([1, -1, 0.284, 1, 1, 5, 2, 0.5], abs=1e-3)
    assert [x.name for x in steps[3].local_derivatives] == ["x1", "x2"]
    assert steps[3].formula == "∂L/∂x1 += ∂L/∂v2 × x2\n∂L/∂x2 += ∂L/∂v2 × x1"
    assert steps[4].formula == "∂L/∂x1 += ∂L/∂v1 × (1 / x1)"


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_upstream_times_local_derivative_is_the_contribution(device, gpu):
    W = adept.randn(2, 3, device=device, requires_grad=True)
    x = adept.randn(3, device=device, requires_grad=True)
    _, second = (W @ x.tanh()).softmax(0).unbind()
    steps = list(adept.Stepper(second.log() * 0.25))
    for step in steps:
        upstream = step.upstream.cpu().numpy()
        for local, sent in zip(step.local_derivatives, step.contributions, strict=True):
            local = local.cpu().numpy()
            is_jacobian = local.shape == upstream.shape + sent.shape
            product = (
                np.tensordot(upstream, local, upstream.ndim) if is_jacobian else upstream * local
            )
            np.testing.assert_allclose(product, sent.cpu().numpy(), rtol=1e-4, atol=1e-6)
    assert steps[-2].formula.splitlines()[0].startswith("∂L/∂W += ")


def test_what_cannot_be_told():
    class Double(adept.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    x = adept.ones(300, requires_grad=True)
    total, doubled = adept.Stepper(Double.apply(x).sum())
    assert total.value.item() == 600
    assert total.local_derivatives == doubled.local_derivatives == [None]
    assert "what Double.backward makes of" in doubled.formula
    with pytest.raises(NotKeptError, match=r"adept\.record"):
        _ = doubled.value


def test_a_value_far_from_any_that_was_saved():
    x = y = adept.tensor(0.0, requires_grad=True)
    for _ in range(3000):
        y = y + 1
    _, step, *_ = adept.Stepper(y + x)
    assert step.value.item() == 3000


def test_a_breakpoint_can_look_at_the_value():
    x = adept.tensor(2.0, requires_grad=True)
    with adept.record():
        y = (x * -3).exp()
    assert adept.Stepper(y).run_until(lambda step: step.value < 0).op == "mul"


def test_the_formulas_of_a_cat_take_one_look_at_its_parts(monkeypatch):
    call = adept.cat([adept.ones(2, requires_grad=True) for _ in range(50)])._node.call
    looks, real = [], type(call.op).parts
    monkeypatch.setattr(type(call.op), "parts", lambda *given: looks.append(1) or real(*given))
    joined = adept.cat([adept.ones(2, requires_grad=True) for _ in range(50)])
    stepper = adept.Stepper(joined, adept.ones(100))
    assert len(looks) == 1 and next(stepper).formula.endswith("[98:100]")
