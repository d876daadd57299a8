import importlib
import math
import pkgutil
import string

import numpy as np
import pytest
from scipy import special

import adept
import adept.ops
from adept.graph.op import Op
from adept.graph.values import Value, fetch
from tests.ops.table import Spy, gradients, load_rows, to_numpy, weighted_sum

pytestmark = pytest.mark.usefixtures("gpu")  # some rows move tensors there

ROWS = load_rows()


def for_rows(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


every_row = for_rows(ROWS)
# What a displayed formula may call.
FORMULA_NAMES = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "sin", "cos", "sinh", "cosh")},
    **{name: getattr(np, name) for name in ("tanh", "abs", "sign", "floor", "trunc", "where")},
    "erf": special.erf,
    "sigmoid": special.expit,
    "pi": math.pi,
}


def results(T, row, arrays, device="cpu", order=2):
    """[outputs, first derivatives, second derivatives], each a list of tensors."""
    tensors = row.tensors(T, arrays, device)
    levels = [row.run(T, tensors)]
    for level in range(order):
        levels.append(gradients(T, weighted_sum(T, levels[-1], level), tensors, create_graph=True))
    return levels


def assert_same(ours, theirs, tolerance):
    assert len(ours) == len(theirs)
    for mine, expected in zip(ours, theirs):
        mine, expected = to_numpy(mine), to_numpy(expected)
        assert (mine.shape, mine.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(mine, expected, rtol=tolerance, atol=tolerance)


@every_row
@pytest.mark.parametrize("dtype, tolerance", [(np.float64, 1e-9), (np.float32, 2e-4)])
def test_values_and_gradients_match_pytorch(row, dtype, tolerance, device, torch):
    arrays = row.arrays(dtype)
    ours, theirs = results(adept, row, arrays, device, 1), results(torch, row, arrays, order=1)
    if any(each.dtype in (adept.float32, adept.float16) for each in ours[0]):
        tolerance = 2e-4
    for mine, expected in zip(ours, theirs):
        assert_same(mine, expected, tolerance)
    assert [y.requires_grad for y in ours[0]] == [y.requires_grad for y in theirs[0]]
    assert {str(gradient.device) for gradient in ours[1]} <= {str(adept.zeros(1).to(device).device)}


@for_rows([row for row in ROWS if not row.variable_sizes()])
def test_rows_with_no_differentiable_input_give_no_gradient(row, device):
    outputs = row.run(adept, row.tensors(adept, row.arrays(), device))
    assert {(y.requires_grad, y.grad_fn) for y in outputs} == {(False, None)}


@for_rows([row for row in ROWS if row.variable_sizes() and not any(row.variable_sizes())])
def test_empty_inputs_get_empty_gradients_of_their_own_shape(row, device):
    tensors = row.tensors(adept, row.arrays(), device)
    outputs = row.run(adept, tensors)
    assert [y.requires_grad for y in outputs] == [y.is_floating_point() for y in outputs]
    if (total := weighted_sum(adept, outputs, 0)) is not None:
        leaves = [x for x in tensors if x.requires_grad]
        assert [g.shape for g in adept.autograd.grad(total, leaves)] == [x.shape for x in leaves]


def checked_for_gradient(outputs):
    """Only results that are no floats may have none."""
    found = any(y.requires_grad for y in outputs)
    assert found or not any(y.is_floating_point() for y in outputs)
    return found


@for_rows([row for row in ROWS if row.smooth and any(row.variable_sizes())])
@pytest.mark.parametrize("order", [1, 2])
def test_derivatives_match_finite_differences(row, order, device):
    arrays = row.arrays()
    levels = results(adept, row, arrays, device, order)
    if not checked_for_gradient(levels[0]):
        return
    moving = [at for at, t in enumerate(row.tensors(adept, arrays)) if t.requires_grad]

    def scalar(at, shift):
        shifted = [array + shift if i == at else array for i, array in enumerate(arrays)]
        below = results(adept, row, shifted, device, order - 1)[-1]
        # A result that has no gradient here is not differentiated, but must stay flat or exempt.
        rng, total = np.random.default_rng(order - 1), 0.0
        for tensor, reference in zip(below, levels[-2]):
            if reference.requires_grad:
                total += (to_numpy(tensor) * rng.uniform(0.5, 1.5, tuple(tensor.shape))).sum()
        return total

    rng, step = np.random.default_rng(1), 1e-6
    for at, gradient in zip(moving, levels[-1]):
        for _ in range(2):
            direction = rng.standard_normal(arrays[at].shape)
            slope = (scalar(at, step * direction) - scalar(at, -step * direction)) / (2 * step)
            assert (to_numpy(gradient) * direction).sum() == pytest.approx(slope, 1e-5, 1e-6)
    if order == 2:
        for at in moving:  # a first derivative with no graph must really be constant
            shifted = [a + 1e-7 * (1 + a * a) if i == at else a for i, a in enumerate(arrays)]
            for there, here in zip(results(adept, row, shifted, device, 1)[1], levels[1]):
                if not here.requires_grad:
                    np.testing.assert_allclose(to_numpy(there), to_numpy(here), 1e-10, 1e-10)


@every_row
def test_operands_are_left_unchanged(row, device):
    arrays = row.arrays()
    tensors = row.tensors(adept, arrays, device)
    gradients(adept, weighted_sum(adept, row.run(adept, tensors), 0), tensors)
    for tensor, array in zip(tensors, arrays):
        np.testing.assert_array_equal(to_numpy(tensor), array)


def on_host(value, held):
    return value.device._backend.download(fetch(held))


def calls_of(row):
    spy = Spy()
    with spy.watching():
        results(adept, row, row.arrays())
    return spy.seen


@for_rows([row for row in ROWS if row.smooth and row.variable_sizes()])
def test_displayed_formulas_are_the_real_derivatives(row):
    checked_for_gradient(row.run(adept, row.tensors(adept, row.arrays())))
    for call, held in calls_of(row):
        op, items = call.op, [*call.inputs, *call.outputs]
        if not any(value.requires_grad for value in call.outputs):
            continue
        shapes = [getattr(item, "shape", ()) for item in call.inputs]
        names = op.inputs + op.outputs + op.caches
        for position, value in enumerate(call.inputs):
            if not (getattr(value, "requires_grad", False) and op.takes_gradient(position)):
                continue
            template = op.formula(position, shapes)
            fields = {field for _, field, _, _ in string.Formatter().parse(template) if field}
            assert template, f"{op.name} shows no formula for input {position}"
            assert fields <= {"grad", *names, *op.arguments()}
            if not op.elementwise:
                continue
            arrays = [on_host(i, a) if isinstance(i, Value) else i for i, a in zip(items, held)]
            scope = {**FORMULA_NAMES, **op.arguments(), **dict(zip(names, arrays))}
            with np.errstate(all="ignore"):
                shown = eval(template.format(**{field: field for field in fields}), scope)
            saved = [adept.tensor(a) if isinstance(i, Value) else i for i, a in zip(items, arrays)]
            ones = adept.tensor(np.ones_like(arrays[len(call.inputs)]))
            needs = [at == position for at in range(len(call.inputs))]
            real = to_numpy(op.backward([ones], saved, needs)[position])
            np.testing.assert_allclose(shown + np.zeros_like(real), real, rtol=1e-5, atol=1e-7)


def test_every_op_has_a_row():
    for module in pkgutil.walk_packages(adept.ops.__path__, "adept.ops."):
        importlib.import_module(module.name)
    defined, queue = set(), [Op]
    for kind in queue:
        queue += kind.__subclasses__()
        if hasattr(kind, "forward") and kind.__module__.startswith("adept.ops"):
            defined.add(kind)
    ran = {type(call.op) for row in ROWS for call, _ in calls_of(row)}
    assert sorted(kind.__name__ for kind in defined - ran) == []
