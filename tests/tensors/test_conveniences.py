import pickle

import numpy as np
import pytest

import adept

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]


@pytest.mark.parametrize("name", DTYPES)
def test_facts_about_a_tensor_match_pytorch(torch, name):
    def facts(lib):
        x = lib.tensor([[1, 0, 1], [0, 1, 1]], dtype=getattr(lib, name))
        sizes = x.element_size(), x.itemsize, x.nbytes, x.nelement(), x.ndimension(), lib.numel(x)
        return sizes, x.is_floating_point(), lib.is_floating_point(x), x.type().split(".")[1:]

    assert facts(adept) == facts(torch)


def test_casts_by_example_and_by_name(device):
    x, other = adept.tensor([1.5]), adept.tensor([1], device=device)
    for cast in (x.type_as(other), x.type(other.type())):
        assert (cast.tolist(), cast.dtype, cast.device) == ([1], adept.int64, other.device)
    assert x.type(adept.float64).dtype is adept.float64
    with pytest.raises(ValueError, match="Unknown tensor type"):
        x.type("float")


def test_detaching_in_place_leaves_earlier_results_their_history():
    x = adept.tensor([1.0, 2.0], requires_grad=True)
    y = x * 3
    loss = (y * y).sum()
    assert y.detach_() is y
    assert y.is_leaf and not y.requires_grad
    loss.backward()
    assert x.grad.tolist() == [18, 36]
    with pytest.raises(RuntimeError, match="view"):
        x[:1].detach_()


def test_retains_grad():
    x = adept.tensor([1.0], requires_grad=True)
    y = x * 2
    assert not y.retains_grad
    x.retain_grad()
    y.retain_grad()
    assert y.retains_grad and not x.retains_grad


def test_sizes_stay_sizes():
    shape = adept.Tensor(2, 3, 4).shape
    made = [shape[1:], shape + (5,), (1,) + shape, shape[:1] * 2, pickle.loads(pickle.dumps(shape))]  # noqa: RUF005
    assert made == [(3, 4), (2, 3, 4, 5), (1, 2, 3, 4), (2, 2), (2, 3, 4)]
    assert {type(size) for size in made} == {adept.Size}
    assert shape + (None,) == (2, 3, 4, None)  # noqa: RUF005
    with pytest.raises(TypeError, match="integers"):
        adept.Size([1.5])
    with pytest.raises(IndexError):
        adept.tensor(1.0).size(0)


@pytest.mark.parametrize(
    "args", [(), (2, 3), (np.int64(2),), ([1, 2],), ((1, 2),), (range(3),), ([[True]],)]
)
def test_the_constructor_matches_pytorch(torch, args):
    ours, theirs = adept.Tensor(*args), torch.Tensor(*args)
    assert (ours.shape, ours.dtype, theirs.dtype) == (theirs.shape, adept.float32, torch.float32)


@pytest.mark.parametrize(
    ("args", "error"), [((1.5,), TypeError), ((2, -1), RuntimeError), (([1], [2]), TypeError)]
)
def test_the_constructor_refuses(args, error):
    with pytest.raises(error):
        adept.Tensor(*args)
