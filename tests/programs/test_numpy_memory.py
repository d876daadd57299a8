"""Tensors that share their memory with NumPy, in a trace."""

import numpy as np
import pytest

import adept
from tests.programs.samples import FOLLOWED, last, traced_either_way

pytestmark = pytest.mark.parametrize("as_block", [False, True])


def example():
    return adept.from_numpy(np.float32([1, 2, 0.5]))


def another():
    return adept.from_numpy(np.float32([-4, 7, 3]))


def in_place(x):
    x.mul_(2)
    x[0] = x[1]
    x[1:].add_(1)
    return x + x[2]


def printed(x):
    y = x * 2
    part = y[1:]
    print(y.numpy())
    y = y + 1
    print(y.numpy())
    y[0] = 5.0
    print(y.numpy())
    return y * part.sum()


def promoted(x):
    return x.double() + x * adept.from_numpy(np.arange(3)) + x


@pytest.mark.parametrize("function", [in_place, printed, promoted, *FOLLOWED[:-1]])
def test_sharing_changes_nothing(function, as_block):
    traced = traced_either_way(function, example(), as_block)
    assert last(traced.replay(another())).tolist() == function(another()).tolist()


@pytest.mark.parametrize("is_table", [False, True])
@pytest.mark.parametrize("keeps_array", [False, True])
@pytest.mark.parametrize("reads_view", [False, True])
def test_a_write_through_numpy_is_not_missed(reads_view, keeps_array, is_table, as_block):
    def function(x):
        y = x * 2
        if is_table:
            y[0] = 1.0
        read = y[1:] if reads_view else y
        array = y.numpy()
        array[1] = 9
        array = array if keeps_array else None
        return read + 1

    with pytest.raises(RuntimeError, match="cannot follow"):
        traced_either_way(function, example(), as_block).replay(example())


def test_a_write_with_no_effect_on_the_example_is_not_missed(as_block):
    def function(x):
        x.add_(1)
        x.data.clamp_(-5, 5)
        return x * 2

    with pytest.raises(RuntimeError, match="cannot follow"):
        traced_either_way(function, example(), as_block).replay(another())
