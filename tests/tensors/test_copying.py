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


@pytest.mark.parametrize("duplicate", INDEPENDENT)
def test_a_copied_model_starts_with_no_gradients(duplicate):
    model = adept.nn.Linear(1, 1)
    model(adept.ones(1)).backward()
    twin = duplicate(model)
    twin(adept.ones(1)).backward()
    assert (twin.bias.grad.item(), model.bias.grad.item()) == (1, 1)
    assert copy.copy(model.bias).grad is None


def test_backward_through_a_shallow_copy_leaves_the_originals_gradient():
    x = adept.ones(1, requires_grad=True)
    x.backward()
    copy.copy(x).backward()
    assert x.grad.item() == 1


def test_slices_that_are_deep_copied_together_stay_views_of_each_other():
    x = adept.zeros(10)
    first, second, whole = copy.deepcopy([x[:2], x[1:3], x])
    first[1] = 1
    assert (second.tolist(), whole[:3].tolist(), x.sum().item()) == ([1, 0], [0, 1, 0], 0)


def small_gradient(big):
    leaf = adept.ones(1, 64, device=big.device, requires_grad=True)
    adept.cat([leaf, big]).square().sum().backward()
    return leaf.grad


SMALL_RESULTS = {
    "clone": lambda big: big[0].clone(),
    "tensor": lambda big: adept.tensor(big[0]),
    "to": lambda big: big[0].to(copy=True),
    "deepcopy": lambda big: copy.deepcopy(big[0]),
    "flip": lambda big: big[0].flip(0),
    "roll": lambda big: big[0].roll(0),
    "repeat": lambda big: big[0].repeat(1),
    "contiguous": lambda big: big[:, 0].contiguous(),
    "windows": lambda big: big[0].unfold(0, 3, 2).clone(),
    "topk": lambda big: big.topk(1).values,
    "topk indices": lambda big: big.topk(1).indices,
    "median": lambda big: big.median(1).values,
    "diag": lambda big: big.diag(),
    "einsum": lambda big: adept.einsum("ii->i", big),
    "out": lambda big: adept.add(big[0], 0, out=big.new_zeros(64)),
    "grad": small_gradient,
}


@pytest.mark.parametrize("take", SMALL_RESULTS.values(), ids=SMALL_RESULTS)
def test_a_small_result_keeps_no_large_array_alive(take, device):
    small = take(adept.ones(64, 64, device=device))
    assert small.device._backend.allocation(small._live_array())[1] <= 2 * small.nbytes
