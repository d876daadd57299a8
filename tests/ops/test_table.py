import numpy as np
import pytest

import adept
import adept.ops
from tests.ops.table import Spy, built_in_ops, gradients, load_rows, to_numpy, weighted_sum

pytestmark = pytest.mark.usefixtures("gpu")  # some rows move tensors there

ROWS = load_rows()


def for_rows(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


every_row = for_rows(ROWS)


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


def calls_of(row):
    spy = Spy()
    with spy.watching():
        results(adept, row, row.arrays())
    if any(call.op.name in ("softmax", "sigmoid") for call, _ in spy.seen):  # perhaps as a part
        tensors, spy.follows_parts = row.tensors(adept, row.arrays()), False
        with spy.watching():
            gradients(adept, weighted_sum(adept, row.run(adept, tensors), 0), tensors)
    return spy.seen


def test_every_op_has_a_row():
    ran = {type(call.op) for row in ROWS for call, _ in calls_of(row)}
    assert sorted(kind.__name__ for kind in built_in_ops() - ran) == []
