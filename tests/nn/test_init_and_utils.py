import math

import numpy as np
import pytest

import adept
from adept import nn
from tests.ops.table import to_numpy


@pytest.mark.parametrize(
    "call",
    [
        "uniform_(w, -3, 1)", "normal_(w, 2, 0.5)", "trunc_normal_(w, 1, 2, 0, 2.5)",
        "constant_(w, 0.3)", "zeros_(w)", "ones_(w)", "xavier_uniform_(w, 2)", "xavier_normal_(w)",
        "kaiming_uniform_(w, a=2)", "kaiming_normal_(w, mode='fan_out', nonlinearity='tanh')",
        "orthogonal_(w, 2)", "eye_(w[..., 0])", "normal_(w[:15].data)",
    ],
)  # fmt: skip
def test_init_draws_from_pytorchs_distribution(call, torch, device):
    samples = []
    for T, where in ((adept, device), (torch, "cpu")):
        T.manual_seed(0)
        w = T.nn.Parameter(T.full((30, 100, 3), 7.0, device=where))
        eval(f"T.nn.init.{call}", {"T": T, "w": w})
        assert w.is_leaf and w.requires_grad and w.dtype == T.float32
        samples.append(np.quantile(to_numpy(w), [0.005, 0.05, 0.3, 0.6, 0.95]))
    np.testing.assert_allclose(*samples, atol=0.04 * np.ptp(samples[1]))


@pytest.mark.parametrize("shape", [(3, 5), (5, 3), (4, 4)])
def test_orthogonal(shape):
    w = nn.init.orthogonal_(adept.zeros(shape), gain=2).numpy()
    np.testing.assert_allclose(np.linalg.svd(w)[1], 2, rtol=1e-5)


def test_gains(torch):
    for name in ("linear", "conv2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"):
        assert nn.init.calculate_gain(name) == pytest.approx(torch.nn.init.calculate_gain(name))
    with pytest.raises(ValueError, match="2 or more"):
        nn.init.xavier_normal_(adept.zeros(3))


def with_gradients(T, device):
    rng = np.random.default_rng(0)
    shapes = [(3, 4), (), (5,), (0,)]
    parameters = [T.zeros(shape, device=device, requires_grad=True) for shape in shapes[:3]]
    for parameter, shape in zip(parameters, shapes):
        parameter.grad = T.tensor(rng.standard_normal(shape), dtype=T.float32, device=device)
    return [*parameters, T.zeros(1, device=device, requires_grad=True)]


@pytest.mark.parametrize(
    "call",
    ["norm_(p, 1)", "norm_(p, 100)", "norm_(p, 1, 1)", "norm_(p[0], 1, 'inf')", "value_(p, 0.3)"],
)
def test_clipping_matches_pytorch(call, torch, device):
    results = []
    for T, where in ((adept, device), (torch, "cpu")):
        p = with_gradients(T, where)
        total = eval(f"T.nn.utils.clip_grad_{call}", {"T": T, "p": p})
        results.append([to_numpy(x) for x in [total, *(each.grad for each in p)] if x is not None])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, strict=True)


def test_clipping_does_not_wait_for_the_gpu(gpu):
    parameters = with_gradients(adept, gpu)
    before = adept.cuda.traffic()
    nn.utils.clip_grad_norm_(parameters, 1.0)
    nn.utils.clip_grad_value_(parameters, 0.1)
    assert adept.cuda.traffic() == before


def test_clipping_one_gradient_leaves_an_equal_one_alone():
    a, b = adept.ones(2, requires_grad=True), adept.ones(2, requires_grad=True)
    (a + b).sum().backward()
    nn.utils.clip_grad_value_(a, 0.5)
    assert (a.grad.tolist(), b.grad.tolist()) == ([0.5, 0.5], [1, 1])
    b.grad[0] = math.inf
    with pytest.raises(RuntimeError, match="inf or NaN"):
        nn.utils.clip_grad_norm_([a, b], 1, error_if_nonfinite=True)
    assert a.grad.tolist() == [0.5, 0.5]


def padded_and_packed(T, device):
    rnn = T.nn.utils.rnn
    rows = [T.arange(2.0 * n, device=device).reshape(n, 2) + n for n in (2, 4, 1)]
    packed = rnn.pack_sequence(rows, enforce_sorted=False)
    return [
        rnn.pad_sequence(rows),
        rnn.pad_sequence(rows, True, -1, "left"),
        *packed,
        *rnn.pad_packed_sequence(packed),
        *rnn.pad_packed_sequence(packed, True, 9.0, total_length=6),
    ]


def test_padding_and_packing_match_pytorch(torch, device):
    ours, theirs = padded_and_packed(adept, device), padded_and_packed(torch, "cpu")
    for got, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(to_numpy(got), to_numpy(expected), strict=True)
    with pytest.raises(RuntimeError, match="enforce_sorted=False"):
        nn.utils.rnn.pack_padded_sequence(adept.ones(3, 2), [1, 3])


def test_parameters_go_to_a_vector_and_back_as_in_pytorch(torch):
    def round_trip(T):
        layer = T.nn.Linear(2, 2)
        T.nn.utils.vector_to_parameters(T.arange(6.0), layer.parameters())
        vector = T.nn.utils.parameters_to_vector(layer.parameters())
        vector.square().sum().backward()
        return vector.tolist(), layer.weight.tolist(), layer.bias.grad.tolist()

    assert round_trip(adept) == round_trip(torch)


def test_a_vector_of_the_wrong_length_changes_no_parameter():
    parameters = [adept.zeros(2), adept.zeros(2)]
    with pytest.raises(RuntimeError, match="4 elements"):
        adept.nn.utils.vector_to_parameters(adept.ones(3), parameters)
    assert parameters[0].tolist() == [0, 0]
