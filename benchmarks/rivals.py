"""Other yardsticks: `tiny_ops` in two other engines built on NumPy, and `mlp` with no engine."""

import itertools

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


def mlp_by_hand(weights, x, labels, lr=1e-5, beta1=0.9, beta2=0.999, eps=1e-8):
    """A step of `mlp` as bare NumPy calls, with Adam wholly in place: a floor for any engine."""
    w1, b1, w2, b2 = weights
    means, squares = ([np.zeros_like(each) for each in weights] for _ in range(2))
    rows, steps = np.arange(len(x)), itertools.count(1)

    def step():
        hidden = np.maximum(x @ w1.T + b1, 0)
        scores = hidden @ w2.T + b2
        probs = np.exp(scores - scores.max(1, keepdims=True))
        probs /= probs.sum(1, keepdims=True)
        loss = -np.log(probs[rows, labels]).mean()
        probs[rows, labels] -= 1
        d_scores = probs / len(x)
        d_hidden = (d_scores @ w2) * (hidden > 0)
        grads = d_hidden.T @ x, d_hidden.sum(0), d_scores.T @ hidden, d_scores.sum(0)
        count = next(steps)
        root_bias = (1 - beta2**count) ** 0.5
        for weight, grad, mean, square in zip(weights, grads, means, squares):
            mean -= grad
            mean *= beta1
            mean += grad
            grad *= grad
            square -= grad
            square *= beta2
            square += grad
            scale = np.sqrt(square, out=grad)
            scale += eps * root_bias
            np.divide(mean, scale, out=scale)
            scale *= lr * root_bias / (1 - beta1**count)
            weight -= scale
        return float(loss)

    return step


RIVALS = {"HIPS autograd": ("autograd", hips_autograd), "MyGrad": ("mygrad", mygrad)}
