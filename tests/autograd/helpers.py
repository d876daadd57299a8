import gc
from contextlib import contextmanager

import numpy as np

import adept


def leaf(values, device="cpu", T=adept):
    return T.tensor(values, dtype=T.float64, device=device, requires_grad=True)


def ramp(*shape):
    return np.linspace(-1, 2, int(np.prod(shape))).reshape(shape).tolist()


def assert_close(actual, expected, rtol=1e-9):
    """Compares tensors of either library, numbers, None, and nested sequences of them."""
    if actual is None or expected is None:
        assert actual is None and expected is None
    elif isinstance(actual, list | tuple):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected):
            assert_close(*pair, rtol)
    else:
        actual, expected = (x.tolist() if hasattr(x, "tolist") else x for x in (actual, expected))
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol / 100)
        assert np.shape(actual) == np.shape(expected)


def function(forward, backward, name="Custom", T=adept):
    methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    return type(name, (T.autograd.Function,), methods)


@contextmanager
def collector_off():
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def explode(*args):
    raise ValueError("boom")
