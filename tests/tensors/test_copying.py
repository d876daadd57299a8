import copy
import pickle

import pytest

import adept


class Tagged(adept.Tensor):
    def __init__(self, values, *, tag):
        super().__init__(values)
        self.tag = tag


def through_pickle(protocol):
    return lambda x: pickle.loads(pickle.dumps(x, protocol))


INDEPENDENT = [copy.deepcopy, through_pickle(2), through_pickle(5)]


@pytest.mark.parametrize("duplicate", [copy.copy, *INDEPENDENT])
def test_a_copy_keeps_everything_but_identity_and_hooks(duplicate, device):
    x = Tagged([1, 2], tag=["a"])
    x.data = x.to(device)
    x.requires_grad_().name = "x"
    (x * x).sum().backward()
    x.register_hook(lambda grad: grad * 100)
    y = duplicate(x)
    assert (type(y), y.tag, y.name, y.device, y.dtype) == (Tagged, ["a"], "x", x.device, x.dtype)
    assert (y.tolist(), y.grad.tolist()) == ([1, 2], [2, 4])
    assert y.requires_grad and y.is_leaf
    y.grad, y.name = None, "y"
    (y * 3).sum().backward()
    assert (y.grad.tolist(), x.grad.tolist(), x.name) == ([3, 3], [2, 4], "x")


@pytest.mark.parametrize("duplicate", INDEPENDENT)
def test_writes_do_not_cross(duplicate, device):
    x = adept.tensor([1.0, 2.0, 3.0], device=device)
    x[0] = 4  # from here on it is written in place
    y = duplicate(x)
    x[1] = 5
    y[2] = 6
    assert (x.tolist(), y.tolist()) == ([4, 5, 3], [4, 2, 6])


def test_a_shallow_copy_shares_writes():
    x = adept.tensor([1.0, 2.0])
    copy.copy(x)[0] = 7
    assert x.tolist() == [7, 2]


def test_views_and_ties_survive_a_deep_copy(device):
    x = adept.tensor([[1, 2], [3, 4]], device=device)
    whole, same, row = copy.deepcopy([x, x, x[1]])
    row[0] = 9
    assert whole is same
    assert (whole.tolist(), x.tolist()) == ([[1, 2], [9, 4]], [[1, 2], [3, 4]])


def test_a_computed_tensor_pickles_as_a_leaf_but_refuses_a_deep_copy():
    y = adept.tensor([1.0], requires_grad=True) * 2
    back = pickle.loads(pickle.dumps(y))
    assert back.is_leaf and back.requires_grad and back.tolist() == [2]
    with pytest.raises(RuntimeError, match="detach"):
        copy.deepcopy(y)


def test_an_unpickled_tensor_does_not_follow_the_callers_buffer():
    buffers = []
    data = pickle.dumps(adept.tensor([1, 2], dtype=adept.uint8), 5, buffer_callback=buffers.append)
    memory = bytearray(buffers[0])
    x = pickle.loads(data, buffers=[memory])
    memory[0] = 9
    assert x.tolist() == [1, 2]
