"""What the op table does not see: graph shape, side effects, precision and waiting for a GPU."""

import inspect

import numpy as np
import pytest
from scipy import special

import adept
from adept.graph.state import changed_state
from adept.nn import functional as F
from tests.ops.rows import activations, attention, layers, losses, spatial
from tests.ops.table import Spy, gradients, to_numpy, weighted_sum

ROWS = [row for rows in (activations, attention, layers, losses, spatial) for row in rows.ROWS]
PLAIN = [row for row in ROWS if row.name[2:].removesuffix("-mean") in F.__all__]
COMPOSITE = ("scaled_dot_product_attention", "normalize", "cosine_similarity")
CHECK_RANGES = ("embedding", "one_hot", "nll_loss", "cross_entropy", "binary_cross_entropy")


def function_of(row):
    return row.name[2:].split("-")[0]


def each(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


@each([row for row in PLAIN if function_of(row) not in COMPOSITE])
def test_it_is_one_op_under_its_own_name(row):
    tensors, spy = row.tensors(adept, row.arrays()), Spy()
    with spy.watching():
        row.run(adept, tensors)
    name = "dropout" if "dropout" in row.name else function_of(row)
    assert [call.op.name for call, _ in spy.seen] == [name]


@each(PLAIN)
def test_only_checking_ranges_waits_for_the_gpu(row, simulated_gpus):
    tensors = row.tensors(adept, row.arrays(), simulated_gpus[0])
    traffic = tensors[0].device._backend.traffic
    before = traffic.syncs
    gradients(adept, weighted_sum(adept, row.run(adept, tensors), 0), tensors)
    assert traffic.syncs - before == (function_of(row) in CHECK_RANGES)


@each([row for row in PLAIN if "dropout" not in row.name])
def test_float16_stays_float16_and_close(row, device):
    def run(arrays):
        tensors = row.tensors(adept, arrays, device)
        outputs = row.run(adept, tensors)
        return outputs + gradients(adept, weighted_sum(adept, outputs, 0), tensors)

    arrays = row.arrays(np.float16)
    exact = run([a.astype(float) if a.dtype.kind == "f" else a for a in arrays])
    for half, double in zip(run(arrays), exact):
        assert half.dtype is (adept.float16 if double.dtype is adept.float64 else double.dtype)
        np.testing.assert_allclose(to_numpy(half), to_numpy(double), rtol=0.02, atol=0.02)


def test_float16_sums_do_not_overflow(device):
    x = adept.tensor([[300.0, -300.0] * 200], dtype=adept.float16, device=device)
    assert F.layer_norm(x, (400,))[0, :2].tolist() == [1, -1]
    assert F.l1_loss(x, x * 0).item() == 300
    assert F.adaptive_avg_pool1d(x.abs(), 1).item() == 300


def test_norms_take_float32_parameters_for_a_float16_input(device):
    x = adept.tensor([[1.0, 3.0], [3.0, 1.0]], dtype=adept.float16, device=device)
    weight = adept.full((2,), 2.0, device=device, requires_grad=True)
    x.requires_grad_()
    mean, var = weight.detach().clone(), adept.ones(2, device=device)
    for y in (
        F.layer_norm(x, (2,), weight),
        F.group_norm(x, 1, weight),
        F.batch_norm(x, mean, var, weight),
        F.batch_norm(x, mean, var, weight, training=True),
    ):
        assert (y.dtype, y.tolist()) == (adept.float16, [[-2, 2], [2, -2]])
        assert adept.autograd.grad(y[0].sum(), (x, weight))[1].tolist() == pytest.approx(
            [-1, 1], 1e-3
        )


@pytest.mark.parametrize("name", F.__all__)
def test_parameters_are_spelled_as_in_pytorch(name, torch):
    def parameters(function):
        return [(p.name, p.default) for p in inspect.signature(function).parameters.values()]

    theirs = getattr(torch.nn.functional, name)
    assert getattr(F, name).__doc__
    if inspect.isfunction(theirs) and parameters(theirs)[0][0] != "args":
        assert parameters(getattr(F, name)) == parameters(theirs)


def test_float32_gelu_is_accurate_to_rounding(device):
    values = np.concatenate([np.linspace(-12, 12, 100_001), [-1e30, -1e4, 1e4, 1e30]])
    x = adept.tensor(values.astype(np.float32), device=device, requires_grad=True)
    y = F.gelu(x)
    y.sum().backward()
    exact = to_numpy(x).astype(float)
    slope = special.ndtr(exact) + exact * np.exp(-(exact**2) / 2) / np.sqrt(2 * np.pi)
    np.testing.assert_allclose(to_numpy(y), exact * special.ndtr(exact), rtol=2e-7, atol=2e-7)
    np.testing.assert_allclose(to_numpy(x.grad), slope, rtol=0, atol=3e-7)


def test_inplace_changes_and_returns_the_input():
    x = adept.tensor([-1.0, 2.0])
    assert F.leaky_relu(x, 0.5, inplace=True) is x
    assert x.tolist() == [-0.5, 2]
    assert F.relu_(x).tolist() == x.tolist() == [0, 2]


def test_a_broadcast_target_warns_and_stays_visible():
    spy = Spy()
    with spy.watching(), pytest.warns(UserWarning, match=r"\(3, 1\).*\(3,\)"):
        F.mse_loss(adept.ones(3, 1), adept.ones(3))
    assert [value.shape for value in spy.seen[-1][0].inputs] == [(3, 1), (3,)]


def test_running_statistics_are_not_recorded_and_can_be_frozen(device):
    x = adept.tensor([[1.0], [3.0]], device=device, requires_grad=True)
    mean, var, spy = adept.zeros(1, device=device), adept.ones(1, device=device), Spy()
    with changed_state(buffers_frozen=True):
        F.batch_norm(x, mean, var, training=True)
    assert (mean.item(), var.item()) == (0, 1)
    with spy.watching():
        F.batch_norm(x, mean, var, training=True, momentum=0.5)
    assert (mean.item(), var.item(), mean.requires_grad) == (1, 1.5, False)
    assert [call.op.name for call, _ in spy.seen] == ["batch_norm"]


def test_dropout_follows_the_seed_and_the_probability(device):
    x = adept.ones(20, 50, 2, 5, device=device)
    adept.manual_seed(3)
    first, second = to_numpy(F.dropout(x, 0.2)), to_numpy(F.dropout(x, 0.2))
    adept.manual_seed(3)
    assert (to_numpy(F.dropout(x, 0.2)) == first).all()
    assert (first != second).any()
    assert set(first.ravel()) == {0, 1.25}
    assert (first == 0).mean() == pytest.approx(0.2, abs=0.02)
    assert set(to_numpy(F.dropout2d(x, 0.5)).sum(axis=(2, 3)).ravel()) == {0, 20}
