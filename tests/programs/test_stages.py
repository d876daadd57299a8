import pytest

import adept
from adept.programs.stages import excerpt_of_stage, excerpt_through_stage
from adept.tracing import trace


def first_derivative(num_backwards):
    x = adept.tensor([1.0, 2.0], requires_grad=True)
    traced, y = trace(lambda x: x.sin().sum(), x, num_backwards)
    return traced, x, adept.autograd.grad(y, x, create_graph=True)[0]


def test_a_backward_stage_is_a_graph_of_its_own():
    traced, x, _ = first_derivative(1)
    record = excerpt_of_stage(traced, 1).freeze()
    assert [call.op.name for call in record.calls] == ["expand", "cos", "mul"]
    assert record.roots[0].data.array.tolist() == x.cos().tolist()


@pytest.mark.parametrize("recorded", [False, True])
def test_the_pass_through_stage_1_is_the_second_derivative(recorded):
    traced, x, slope = first_derivative(1 + recorded)
    if recorded:
        slope.sum().backward()
    record = excerpt_through_stage(traced, 1).freeze()
    steps = record.steps
    assert [step.call.op.name for step in steps] == ["mul", "cos"]
    assert steps[-1].sent[0].gradient.array.tolist() == (-x.sin()).tolist()
    assert [root.data.array.tolist() for root in record.roots] == [slope.tolist()]
    assert (x.grad is not None) == recorded


def test_a_stage_that_is_not_there_is_explained():
    traced, _, slope = first_derivative(2)
    with pytest.raises(ValueError, match="num_backwards=3"):
        excerpt_of_stage(traced, 3)
    with pytest.raises(ValueError, match="not -1"):
        excerpt_of_stage(traced, -1)
    with pytest.raises(RuntimeError, match="not in the trace yet"):
        excerpt_of_stage(traced, 2)
    del slope
    with pytest.raises(RuntimeError, match="expired"):
        excerpt_of_stage(traced, 0)
    with pytest.raises(RuntimeError, match="create_graph=True"):
        excerpt_through_stage(first_derivative(1)[0], 1)
