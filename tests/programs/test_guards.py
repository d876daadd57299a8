"""Replay is right for inputs that take the traced path, and raises for others."""

import logging

import pytest

import adept
from adept.tracing import trace
from tests.programs.samples import READS, SELECTIONS, last, traced_either_way

either_way = pytest.mark.parametrize("as_block", [False, True])


def example():
    return adept.tensor([1.0, 2.0, 0.5])


def another():
    return adept.tensor([-4.0, 7.0, 3.0])


@either_way
@pytest.mark.parametrize("name", [*READS, *SELECTIONS])
def test_what_was_read_must_come_out_the_same(name, as_block):
    function = (READS | SELECTIONS)[name]
    traced = traced_either_way(function, example(), as_block)
    assert last(traced.replay(example())).tolist() == function(example()).tolist()
    with pytest.raises(RuntimeError, match=r"samples\.py, line"):
        traced.replay(another())


@either_way
def test_a_branch_holds_for_all_inputs_that_take_it(as_block, device):
    x = adept.ones(1, device=device)
    traced = traced_either_way(lambda x: x * 2 if x else x * 3, x, as_block)
    assert traced.replay(x * 5).tolist() == [10]
    assert "guard bool(%0)" in str(traced)
    with pytest.raises(RuntimeError, match=r"bool\(\) at test_guards.py.*False in place of True"):
        traced.replay(x * 0)


def test_a_branch_that_ran_no_op_is_guarded_too():
    x = adept.ones(1)
    with adept.record() as traced:
        y = x + 1
        if y > 5:
            y = y * 2
    with pytest.raises(RuntimeError, match="these inputs give True"):
        traced.replay(x * 9)


@either_way
def test_showing_a_number_or_reading_a_constant_needs_no_guard(as_block):
    scale, log = adept.tensor(3.0), logging.getLogger("test")

    def function(x):
        y = x * scale.item() * adept.ones(2).sum().item()
        loss = y.sum()
        print(loss, "loss", loss.item(), round(float(loss) / 2, 3), y.tolist())
        print(f"{loss.item():.2f} {loss:.2f}", "%f" % loss.item())  # noqa: UP031
        log.info("loss %f", loss.item())
        return loss + 1

    assert last(traced_either_way(function, example(), as_block).replay(another())).item() == 37


def test_what_is_computed_from_a_read_inside_print_is_guarded():
    x = example()
    with adept.record() as traced:
        print(x * x.sum().item())
    with pytest.raises(RuntimeError, match=r"item\(\)"):
        traced.replay(another())


def test_a_branch_on_a_gradient_is_not_taken_on_trust():
    x = example().requires_grad_()
    with adept.record(1) as traced:
        (slope,) = adept.autograd.grad(x.square().sum(), x)
        x * 2 if slope[0] > 0 else x * 3
    with pytest.raises(RuntimeError, match="read a gradient"):
        traced.replay(another())


def test_a_functions_other_results_must_come_out_the_same():
    class Counted(adept.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x + 1, int((x > 0).sum())

    traced, _ = trace(lambda x: adept.mul(*Counted.apply(x)), example())
    assert traced.replay(example() * 2).tolist() == [9, 15, 6]
    with pytest.raises(RuntimeError, match=r"returned \[3\] beside its tensors"):
        traced.replay(another())
