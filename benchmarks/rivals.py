"""The workload `tiny_ops` in two other autograd engines that are built on NumPy."""

import numpy as np


def _data():
    x, w = (np.random.default_rng(seed).standard_normal(16).astype("f") for seed in (0, 1))
    return x, w * 0.3


def _chain(x, w, tanh, length=1000):
    y = x
    for _ in range(length):
        y = tanh(y * w + x)
    return y.sum()


def hips_autograd():
    import autograd
    import autograd.numpy

    data = _data()
    differentiate = autograd.value_and_grad(lambda both: _chain(*both, autograd.numpy.tanh))
    return lambda: float(differentiate(data)[0])


def mygrad():
    import sys

    import mygrad

    x, w = map(mygrad.tensor, _data())

    def step():
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(20_000)  # its backward pass recurses once for each op
        try:
            loss = _chain(x, w, mygrad.tanh)
            loss.backward()
        finally:
            sys.setrecursionlimit(limit)
        return loss.item()

    return step


RIVALS = {"HIPS autograd": ("autograd", hips_autograd), "MyGrad": ("mygrad", mygrad)}
