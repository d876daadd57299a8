"""Tensors handed to NumPy's functions."""

import numpy as np
import pytest

import adept


@pytest.mark.parametrize(
    "name", ["sum", "mean", "prod", "std", "var", "max", "min", "amax", "amin", "any", "all"]
)
def test_numpy_reduces_a_tensor_as_it_does_an_array(name):
    function, array = getattr(np, name), np.arange(6.0).reshape(2, 3)
    x = adept.tensor(array)
    for options in ({}, {"axis": 1, "keepdims": True}):
        np.testing.assert_array_equal(
            function(x, **options), function(array, **options), strict=True
        )


def test_other_functions_convert_a_tensor_or_call_its_method(gpu):
    x = adept.tensor([1.0, 2.0], requires_grad=True)
    assert np.concatenate([np.zeros(1), x.detach()]).tolist() == [0, 1, 2]
    assert np.clip(x, 0, 1).requires_grad
    assert np.shape(x.detach().to(gpu)) == (2,)
    with pytest.raises(TypeError, match=r"\.cpu\(\)"):
        np.sum(x.to(gpu))


CONVERSIONS = [
    np.exp,
    np.sum,
    np.asarray,
    np.array,
    np.linalg.norm,
    lambda x: np.sum([x[0] ** 2, x[1] ** 2]),
    lambda x: np.stack([x, x]),
    lambda x: np.dot(np.ones(2), x),
    lambda x: np.where([True, False], x, 0),
    lambda x: np.maximum(x, 0),
]


@pytest.mark.parametrize("convert", CONVERSIONS)
def test_numpy_refuses_a_tensor_whose_gradient_it_would_drop(convert):
    x = adept.tensor([1.0, 2.0], requires_grad=True)
    expected = convert(np.float32([1, 2]))
    with pytest.raises(RuntimeError, match=r"drop the gradient.*detach\(\)"):
        convert(x)
    np.testing.assert_allclose(convert(x.detach()), expected)
    np.testing.assert_allclose(convert(x.numpy()), expected)
    with adept.no_grad():
        np.testing.assert_allclose(convert(x), expected)


def test_numpy_refuses_what_a_gradient_manager_follows():
    x = adept.ones(2)
    with adept.autograd.GradManager().attach(x), pytest.raises(RuntimeError, match="gradient"):
        np.exp(x * 2)
    assert np.exp(x * 0).tolist() == [1, 1]


@pytest.mark.filterwarnings("ignore:__array_wrap__ must accept")  # PyTorch's
@pytest.mark.parametrize(
    "function",
    [np.exp, np.isnan, lambda x: np.add(x, np.ones(2)), lambda x: np.sqrt(x[0]), np.add.reduce],
)
def test_a_ufunc_gives_a_tensor_as_in_pytorch(function, torch):
    ours, theirs = function(adept.tensor([1.0, 4.0])), function(torch.tensor([1.0, 4.0]))
    assert isinstance(ours, adept.Tensor)
    assert ours.tolist() == theirs.tolist()


def test_a_result_that_no_tensor_can_hold_stays_an_array():
    assert np.multiply(adept.ones(1), 1j).tolist() == [1j]


def test_a_ufunc_writes_to_the_array_given_as_out():
    out = np.zeros(2, np.float32)
    assert np.add(adept.ones(2), 1, out=out) is out
    assert out.tolist() == [2, 2]


def test_an_array_is_changed_in_place_by_a_tensor():
    w = adept.ones(2)
    array = w.numpy()
    array -= adept.tensor([0.25, 0.5])
    assert (type(array), w.tolist()) == (np.ndarray, [0.75, 0.5])
    assert np.multiply(array, 4, out=w) is w
    np.add.at(w, [0, 0], 1)
    assert w.tolist() == [5, 2]


@pytest.mark.parametrize(
    "symbol", ["+", "-", "*", "/", "//", "%", "**", "@", "<", "<=", ">", ">=", "==", "!="]
)
@pytest.mark.parametrize("left", [np.float64([3, 4]), np.float64(3)], ids=["array", "scalar"])
def test_an_operator_with_numpy_on_its_left_is_the_tensors(symbol, left):
    x = adept.tensor([2.0, 4.0], requires_grad=True)
    if symbol == "@":
        left = np.float32([3, 4])
    found, expected = (eval(f"a {symbol} x", {"a": a, "x": x}) for a in (left, adept.tensor(left)))
    assert (found.tolist(), found.dtype) == (expected.tolist(), expected.dtype)
    assert found.requires_grad == expected.requires_grad


@pytest.mark.parametrize("make", [adept.tensor, adept.Tensor, adept.as_tensor, adept.from_numpy])
def test_a_mask_is_not_dropped(make):
    with pytest.raises(TypeError, match="filled"):
        make(np.ma.array([1.0, 2.0], mask=[False, True]))
    assert make(np.ma.array([1.0, 2.0])).tolist() == [1, 2]
