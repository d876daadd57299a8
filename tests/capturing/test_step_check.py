import math

import numpy as np
import pytest

import adept
from adept.autograd import GradManager
from adept.nn import functional as F
from adept.records.data import NotKeptError
from adept.viz.model.view_model import ViewModel
from adept.viz.panels.check import CheckPanel
from tests.autograd.helpers import function, leaf, ramp
from tests.support.passes import check_step, pass_from


def checks_of(compute):
    with adept.record():
        loss = compute()
    record = pass_from(loss)
    steps = record.steps
    return {(at, step.call.op.name): check_step(record, at) for at, step in enumerate(steps)}


def product(backward):
    def forward(ctx, n, a, b):
        ctx.save_for_backward(a, b)
        return a * b * n

    return function(forward, lambda ctx, g: (None, *backward(g, *ctx.saved_tensors)), "Product")


def test_built_in_ops_agree_also_at_kinks(device):
    x = adept.tensor([[0.0, 1.0, 1.0], [-2.0, 1e-5, 300.0]], device=device, requires_grad=True)
    w = adept.tensor(ramp(3, 2), device=device, requires_grad=True)

    def compute():
        h = (x.relu() @ w).tanh().double() * leaf(2.0)
        h[0] = x[1, 1:].log()
        return h[[0, 0]].half().float().sum() + x.max(1).values.sum() + x.softmax(0).sum()

    found = checks_of(compute)
    assert len(found) > 12
    for step, checks in found.items():
        assert checks and all(check.agrees and check.checked for check in checks), (step, checks)


def test_says_which_input_is_wrong_and_by_how_much():
    wrong = product(lambda g, a, b: (g * b, g * a * 1.5))
    a, b = adept.tensor([1.0, 4.0], requires_grad=True), adept.ones(2, requires_grad=True)
    first, second = checks_of(lambda: wrong.apply(1, a, b).sum())[1, "Product"]
    assert (first.position, first.agrees, first.dtype) == (0, True, "float64")
    assert (second.position, second.agrees, second.element) == (1, False, (1,))
    assert (second.analytic, second.numeric, second.absolute, second.relative) == pytest.approx(
        (6, 4, 2, 1 / 3)
    )
    assert second.agrees is False and second.recorded_upstream and a.grad is None


def test_finds_a_forgotten_upstream_and_a_missing_gradient():
    wrong = product(lambda g, a, b: (b, None))
    first, second = checks_of(lambda: wrong.apply(1, leaf(2.0), leaf(3.0)))[0, "Product"]
    assert (first.agrees, first.recorded_upstream) == (False, False)
    assert (second.agrees, second.analytic) == (False, 0)


def test_a_random_function_that_writes_to_its_input_has_no_side_effects():
    def forward(ctx, x):
        ctx.mask = adept.rand_like(x)
        ctx.mark_dirty(x)
        return x.mul_(ctx.mask)

    noisy = function(forward, lambda ctx, g: g * ctx.mask)
    with adept.record() as trace:
        record = pass_from(noisy.apply(leaf(ramp(3)) * 1).sum())
        before = len(trace), adept.get_rng_state().tolist()
        assert check_step(record, 1)[0].agrees
        assert (len(trace), adept.get_rng_state().tolist()) == before


def test_falls_back_to_float32():
    w = adept.tensor(ramp(3, 3))
    linear = function(lambda ctx, x: x @ w, lambda ctx, g: g @ w.T)
    x = adept.ones(2, 3, requires_grad=True)
    (check,) = checks_of(lambda: linear.apply(x).sum())[1, "Custom"]
    assert (check.agrees, check.dtype) == (True, "float32")


def test_a_large_input_is_sampled():
    runs = []
    triple = function(lambda ctx, x: runs.append(1) or x * 3, lambda ctx, g: g * 2)
    with adept.record():
        loss = triple.apply(adept.ones(1000, 1000, requires_grad=True)).sum()
    (check,) = check_step(pass_from(loss), 1)
    assert not check.agrees and 2 <= check.checked <= 5 and len(runs) <= 12


def test_a_managers_step():
    x = adept.tensor([1.0, 2.0])
    with GradManager().attach(x):
        (check,) = checks_of(lambda: x * x.detach())[0, "mul"]
    assert (check.position, check.agrees) == (0, True)


def test_values_that_were_not_kept():
    record = pass_from((leaf(1.0) * 2).exp())
    with pytest.raises(NotKeptError, match=r"were not kept.*adept\.record"):
        check_step(record, 0)
    with pytest.raises(IndexError, match="no step 3"):
        CheckPanel(ViewModel(record), 3).render()
    custom = function(lambda ctx, x, get: x * get(), lambda ctx, g: (g, None))
    with pytest.raises(NotKeptError, match="a function that it needs"):
        checks_of(lambda: custom.apply(leaf(1.0), lambda: 1))


def check_of(op, values):
    x = adept.tensor(values, dtype=adept.float64, requires_grad=True)
    with adept.record():
        y = op(x)
    return check_step(pass_from(y, adept.ones_like(y), variables={}), 0)[0]


SATURATING = {
    "cross_entropy": lambda x: F.cross_entropy(x, adept.tensor([0])),
    "with_logits": lambda x: F.binary_cross_entropy_with_logits(x, (x > 0).double()),
    "softmax": lambda x: x.softmax(1),
    "log_softmax": lambda x: x.log_softmax(1),
    "logsumexp": lambda x: x.logsumexp(1),
    "layer_norm": lambda x: F.layer_norm(x, (2,)),
    **{op.__name__: op for op in (F.logsigmoid, F.softplus, F.gelu, F.silu, F.elu, F.normalize)},
    **{op.__name__: op for op in (adept.tanh, adept.sigmoid, adept.erf, adept.expm1, adept.sin)},
}


@pytest.mark.parametrize("name", SATURATING)
def test_saturated_and_extreme_inputs_agree(name):
    gaps = [25.0, 37.0, 700.0, 1e8, 1e-10, *np.random.default_rng(0).uniform(5, 45, 6)]
    for gap in gaps:
        for values in ([gap, 0.0], [0.0, -gap], [1e6 + gap, 1e6]):
            check = check_of(SATURATING[name], [values])
            assert check.agrees, (values, check)


@pytest.mark.parametrize(
    ("op", "values"),
    [
        (lambda x: x + adept.tensor([0, -math.inf]), [1.0, 2.0]),
        (lambda x: x**400, [1.0, 500.0]),
        (lambda x: 1 / x, [1e-10, -1e-30]),
        (adept.round, [-92085314.4]),
        (lambda x: adept.addmm(x, x.new_ones(1, 1), x.new_ones(1, 1), beta=0), [[math.nan]]),
        (lambda x: x // 1e-11, [2.35e-10]),
        (lambda x: F.binary_cross_entropy(x, adept.ones_like(x)), [1.0, 0.5]),
        (adept.linalg.cholesky, [[1.0, 1.0], [1.0, 1.0 + 1e-9]]),
        (lambda x: adept.normal(x, 1.0), [1.0]),
    ],
)
def test_masks_poles_edges_and_draws_agree(op, values):
    assert check_of(op, values).agrees


@pytest.mark.parametrize(
    ("forward", "slope", "at"),
    [
        (lambda x: 1e-20 * x, lambda x: 1e-20, 3.0),
        (lambda x: 1 + 1e-11 * x, lambda x: 1e-11, 3.0),
        (adept.exp, adept.exp, -60.0),
        (adept.sigmoid, lambda x: (-x).exp(), 25.0),
        (lambda x: (1 + x.exp()).log(), adept.sigmoid, -25.0),
        (adept.sin, adept.cos, 1e7),
        (adept.log, lambda x: 1 / x, 1e-15),
    ],
)
@pytest.mark.parametrize("factor", [1, 2, -1])
def test_a_tiny_or_steep_gradient_is_told_from_a_wrong_one(forward, slope, at, factor):
    custom = function(
        lambda ctx, x: ctx.save_for_backward(x) or forward(x),
        lambda ctx, g: g * factor * slope(*ctx.saved_tensors),
    )
    check = check_of(custom.apply, [at])
    assert (check.agrees, check.checked) == (factor == 1, 1), check


@pytest.mark.parametrize("forward", [lambda x: x * 0, lambda x: x * x])
def test_a_small_gradient_where_there_is_none_is_wrong(forward):
    custom = function(lambda ctx, x: forward(x), lambda ctx, g: g * 1e-4)
    assert not check_of(custom.apply, [0.0]).agrees
