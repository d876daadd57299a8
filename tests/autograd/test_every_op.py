"""Each row of the op table, through the features that must work for any op."""

import numpy as np
import pytest

import adept
from adept.autograd import GradManager
from adept.utils.checkpoint import checkpoint
from tests.ops.table import gradients, load_rows, to_numpy, weighted_sum
from tests.support.passes import check_step, pass_from

pytestmark = pytest.mark.usefixtures("gpu")  # some rows move tensors there

ROWS = load_rows()


def for_rows(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def assert_same(found, expected):
    for mine, theirs in zip(found, expected, strict=True):
        mine = np.zeros(theirs.shape) if mine is None else to_numpy(mine)
        np.testing.assert_allclose(mine, to_numpy(theirs), rtol=1e-6, atol=1e-12)


@for_rows(ROWS)
def test_checkpoints_and_managers_give_the_same_gradients(row):
    tensors = row.tensors(adept, row.arrays())
    outputs = row.run(adept, tensors)
    expected = gradients(adept, weighted_sum(adept, outputs, 0), tensors)
    again = checkpoint(row.run, adept, [t.clone() for t in tensors])
    assert_same(gradients(adept, weighted_sum(adept, again, 0), tensors), expected)

    bare = [t.detach().clone() for t in tensors]
    attached = [own for own, t in zip(bare, tensors) if t.requires_grad]
    with GradManager().attach(attached) as manager:
        ys = [y for y, out in zip(row.run(adept, bare), outputs) if out.requires_grad]
        rng = np.random.default_rng(0)
        dys = [adept.tensor(np.asarray(rng.uniform(0.5, 1.5, tuple(y.shape)))) for y in ys]
        manager.backward(ys, dys)
    assert_same([x.grad for x in attached], expected)


@for_rows([row for row in ROWS if row.smooth and row.variable_sizes()])
def test_check_step_raises_no_false_alarm(row):
    tensors = row.tensors(adept, row.arrays(np.float32))
    with adept.record():
        outputs = [y for y in row.run(adept, tensors) if y.requires_grad]
    for output in outputs[:1]:
        record = pass_from(output, adept.ones_like(output), variables={})
        for at in range(min(len(record.steps), 3)):
            assert [check for check in check_step(record, at) if not check.agrees] == []


@for_rows(ROWS)
@pytest.mark.parametrize("requires_grad", [False, True])
def test_nested_managers_give_the_same_second_derivatives(row, requires_grad):
    def squares(tensors):
        return sum((t * t).sum() for t in tensors if t is not None)

    shift = adept.ones((), dtype=adept.float64, requires_grad=True)  # some rows have no gradient
    tensors = [*row.tensors(adept, row.arrays()), shift]
    outputs = [*row.run(adept, tensors[:-1]), shift]
    kept = [at for at, y in enumerate(outputs) if y.requires_grad]
    first = gradients(adept, squares(outputs[at] for at in kept), tensors, create_graph=True)
    expected = gradients(adept, squares(first), tensors)

    own = [t.detach().clone().requires_grad_(requires_grad and t.requires_grad) for t in tensors]
    attached = [x for x, t in zip(own, tensors) if t.requires_grad]
    with GradManager().attach(attached) as outer:
        with GradManager().attach(attached) as inner:
            outputs = [*row.run(adept, own[:-1]), own[-1]]
            inner.backward(squares(outputs[at] for at in kept))
        penalty = squares(x.grad for x in attached)
        for x in attached:
            x.grad = None
        outer.backward(penalty)
    assert_same([x.grad for x in attached], expected)
