import pytest

import adept
from adept.tracing import trace
from adept.tracing.looking.stages import snapshot_of_stage, snapshot_through_stage


def first_derivative(num_backwards):
    x = adept.tensor([1.0, 2.0], requires_grad=True)
    traced, y = trace(lambda x: x.sin().sum(), x, num_backwards)
    return traced, x, adept.autograd.grad(y, x, create_graph=True)[0]


def test_a_backward_stage_is_a_graph_of_its_own():
    traced, x, _ = first_derivative(1)
    snapshot = snapshot_of_stage(traced, 1)
    assert [call.op.name for call in snapshot.calls] == ["expand", "cos", "mul"]
    assert snapshot.array(snapshot.roots[0]).tolist() == x.cos().tolist()


@pytest.mark.parametrize("recorded", [False, True])
def test_the_pass_through_stage_1_is_the_second_derivative(recorded):
    traced, x, slope = first_derivative(1 + recorded)
    if recorded:
        slope.sum().backward()
    snapshot = snapshot_through_stage(traced, 1)
    steps = snapshot.backward.steps
    assert [step.call.op.name for step in steps] == ["mul", "cos"]
    assert steps[-1].sent[0].gradient.tolist() == (-x.sin()).tolist()
    assert snapshot.roots == [slope._current()]
    assert (x.grad is not None) == recorded


def test_a_stage_that_is_not_there_is_explained():
    traced, _, slope = first_derivative(2)
    with pytest.raises(ValueError, match="num_backwards=3"):
        snapshot_of_stage(traced, 3)
    with pytest.raises(ValueError, match="not -1"):
        snapshot_of_stage(traced, -1)
    with pytest.raises(RuntimeError, match="not in the trace yet"):
        snapshot_of_stage(traced, 2)
    del slope
    with pytest.raises(RuntimeError, match="expired"):
        snapshot_of_stage(traced, 0)
    with pytest.raises(RuntimeError, match="create_graph=True"):
        snapshot_through_stage(first_derivative(1)[0], 1)
