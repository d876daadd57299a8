"""Calls that reach the hand-written kernels: `function(T, x)`, for `x` of three dimensions."""

import numpy as np

import adept

parameters = []  # those that the last call made


def like(T, x, *shape, low=-1.0, learned=True):
    """Seeded numbers that half precision holds exactly."""
    values = np.round(np.random.default_rng(len(parameters)).uniform(low, 1.5, shape) * 16) / 16
    tensor = T.tensor(values, dtype=x.dtype, device=x.device, requires_grad=learned)
    parameters.extend([tensor] * learned)
    return tensor


def affine(T, x, size):
    return like(T, x, size), like(T, x, size)


def cross_entropy(T, x, weighted=True, **options):
    labels = np.random.default_rng(0).integers(0, x.shape[1], (x.shape[0], x.shape[2]))
    labels[0, 0] = -100
    weight = like(T, x, x.shape[1], low=0.5, learned=False) if weighted else None
    return T.nn.functional.cross_entropy(x, T.tensor(labels, device=x.device), weight, **options)


def soft_cross_entropy(T, x):
    target, weight = (like(T, x, *n, low=0.1, learned=False) for n in (x.shape, x.shape[1:2]))
    return T.nn.functional.cross_entropy(x, target, weight, reduction="none", label_smoothing=0.2)


CASES = {
    "softmax": lambda T, x: x.softmax(-1),
    "log_softmax": lambda T, x: x.log_softmax(1),
    "layer_norm": lambda T, x: T.nn.functional.layer_norm(
        x, x.shape[2:], *affine(T, x, x.shape[2]), 0.1
    ),
    "rms_norm": lambda T, x: T.nn.functional.rms_norm(x, x.shape[2:], None, 0.1),
    "group_norm": lambda T, x: T.nn.functional.group_norm(x, 2, *affine(T, x, x.shape[1]), 0.1),
    "batch_norm": lambda T, x: T.nn.functional.batch_norm(
        x, None, None, *affine(T, x, x.shape[1]), True, eps=0.1
    ),
    "cross_entropy": lambda T, x: cross_entropy(T, x, False, reduction="none"),
    "cross_entropy-smoothed": lambda T, x: cross_entropy(T, x, label_smoothing=0.1),
    "cross_entropy-soft": soft_cross_entropy,
}


def _window(rng):
    spatial = int(rng.integers(1, 4))
    kernel, stride, dilation = (rng.integers(1, most, spatial) for most in (4, 4, 3))
    padding = rng.integers(0, kernel // 2 + 1)
    size = (kernel - 1) * dilation + rng.integers(1, 5, spatial)
    batch = [(), (1,), (3,)][rng.integers(3)]
    options = {"stride": stride, "padding": padding, "dilation": dilation}
    return kernel.tolist(), {k: v.tolist() for k, v in options.items()}, batch, size.tolist()


def convolution(rng):
    """A random call, and the shape of its input."""
    kernel, options, batch, size = _window(rng)
    groups, is_transposed = int(rng.integers(1, 3)), rng.random() < 0.4
    name = f"conv{'_transpose' * is_transposed}{len(kernel)}d"
    channels = (2 * groups, 3) if is_transposed else (3 * groups, 2)
    if rng.random() < 0.5:  # a window that is worth taking in two parts
        options["stride"][0], kernel[-1], size[-1] = 1, 5, size[-1] + 20

    def function(T, x):
        weight, bias = like(T, x, *channels, *kernel), like(T, x, 3 * groups)
        return getattr(T.nn.functional, name)(x, weight, bias, groups=groups, **options)

    return function, (*batch, 2 * groups, *size)


def pooling(rng):
    kernel, options, batch, size = _window(rng)
    options["ceil_mode"] = bool(rng.integers(2))
    name = f"max_pool{len(kernel)}d"
    return lambda T, x: getattr(T.nn.functional, name)(x, kernel, **options), (*batch, 2, *size)


def results(T, function, array, device, order=None, dtype=None):
    """The result and all gradients. The input's dimensions lie in memory in this `order`."""
    order = list(range(array.ndim)) if order is None else [int(dim) for dim in order]
    stored = np.ascontiguousarray(array.transpose(order))
    leaf = T.tensor(stored, dtype=dtype, device=device, requires_grad=True)
    parameters.clear()
    out = function(T, leaf.permute(*np.argsort(order).tolist()))
    out.backward(like(T, out, *out.shape, learned=False))
    found = out, leaf.grad, *[each.grad for each in parameters]
    return [each.detach().cpu().double().numpy() for each in found]


def assert_matches_pytorch(function, array, device, torch, order=None):
    ours = results(adept, function, array, device, order)
    theirs = results(torch, function, array, "cpu", order, torch.float64)
    for mine, expected in zip(ours, theirs, strict=True):
        scale = abs(expected[np.isfinite(expected)]).max(initial=1.0)
        np.testing.assert_allclose(mine, expected, 1e-5, 5e-5 * scale, err_msg=f"{array.shape}")
