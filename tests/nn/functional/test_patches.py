"""The op table checks the values of `unfold` and `fold`. These check that they own them."""

import pytest

import adept
from adept.nn import functional


@pytest.mark.parametrize("kernel", [1, 2, 3, (1, 2), (1, 3), (3, 1)])
@pytest.mark.parametrize("shape", [(1, 1, 3, 3), (2, 2, 3, 3)])
def test_the_columns_are_a_new_contiguous_tensor(shape, kernel, device):
    image = adept.ones(shape, device=device)
    functional.unfold(image, kernel).view(-1).zero_()
    assert image.eq(1).all()


def test_a_padded_fold_is_contiguous(device):
    image = functional.fold(adept.ones(2, 4, 9, device=device), 4, 2, padding=1, stride=2)
    assert image.view(-1).tolist() == [1] * 32
