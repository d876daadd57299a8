"""Tensors handed to NumPy's functions."""

import numpy as np
import pytest

import adept


@pytest.mark.parametrize(
    "name", ["sum", "mean", "prod", "std", "var", "max", "min", "amax", "amin", "any", "all"]
)
def test_numpy_reduces_a_tensor_as_it_does_an_array(name):
    function, array = getattr(np, name), np.arange(6.0).reshape(2, 3)
    x = adept.tensor(array, requires_grad=True)
    for options in ({}, {"axis": 1, "keepdims": True}):
        np.testing.assert_array_equal(
            function(x, **options), function(array, **options), strict=True
        )


def test_other_functions_convert_a_tensor_or_call_its_method(gpu):
    x = adept.tensor([1.0, 2.0], requires_grad=True)
    assert np.concatenate([np.zeros(1), x]).tolist() == [0, 1, 2]
    assert np.clip(x, 0, 1).requires_grad
    assert np.shape(x.to(gpu)) == (2,)
    with pytest.raises(TypeError, match=r"\.cpu\(\)"):
        np.sum(x.to(gpu))
