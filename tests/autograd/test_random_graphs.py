"""Random graphs that mix the quick steps with the usual ones, against PyTorch."""

import contextlib
import random

import numpy as np
import pytest

import adept
from tests.support.needs import need_module

SHAPES = [(), (3,), (1, 3), (2, 1), (2, 3), (2, 3), (2, 2, 3)]
OPS = [
    lambda a, b: a + b,
    lambda a, b: a + a,
    lambda a, b: a - b,
    lambda a, b: a * b,
    lambda a, b: a / (b * b + 1),
    lambda a, b: -a,
    lambda a, b: 2 - a * 0.5,
    lambda a, b: a.tanh(),
    lambda a, b: a.sigmoid() * b.detach(),
    lambda a, b: a.sin(),
    lambda a, b: a.relu() + b,
    lambda a, b: a.sum(),
    lambda a, b: a.double(),
    lambda a, b: a.reshape(-1).reshape(a.shape),
    lambda a, b: a[0] if a.ndim > 1 else a.clone(),
    lambda a, b: (a + b).mul_(2),
]


def gradients(T, seed, device, block=contextlib.nullcontext):
    choose, numbers = random.Random(seed), np.random.default_rng(seed)
    arrays = [np.asarray(numbers.normal(size=choose.choice(SHAPES)), "f") for _ in range(4)]
    leaves = [T.tensor(array, device=device, requires_grad=True) for array in arrays]
    tensors, seen = list(leaves), []
    with block():
        for _ in range(25):
            tensors.append(choose.choice(OPS)(*choose.choices(tensors[-8:] + leaves[:1], k=2)))
        retained = choose.sample(tensors[4:], 2)
        for tensor in retained:
            tensor.retain_grad()
        hooked = choose.choice([t for t in tensors if not any(t is r for r in retained)])
        hooked.register_hook(lambda grad: seen.append(grad) or grad * 3)
        roots = choose.choices(tensors[-6:], k=2)
        seeds = [T.ones_like(root) for root in roots]
        if seed % 2:
            wanted = choose.sample([t for t in tensors if t is not hooked], 4)
            found = T.autograd.grad(roots, wanted, seeds, allow_unused=True)
        else:
            T.autograd.backward(roots, seeds, retain_graph=True)
            T.autograd.backward(roots, seeds)
            found = [tensor.grad for tensor in leaves + retained]
    assert T is not adept or all((each == 1).all() for each in seeds)  # PyTorch may add to a seed
    return [None if each is None else each.detach().cpu().numpy() for each in (*found, *seen)]


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph_has_pytorchs_gradients_recorded_or_not(seed, device):
    expected = gradients(need_module("torch"), seed, "cpu")
    plain, recorded = gradients(adept, seed, device), gradients(adept, seed, device, adept.record)
    for ours, same, theirs in zip(plain, recorded, expected, strict=True):
        if theirs is None:
            assert ours is None and same is None
        else:
            np.testing.assert_allclose(ours, theirs, 1e-3, 1e-4, strict=True)
            np.testing.assert_array_equal(ours, same, strict=True)
