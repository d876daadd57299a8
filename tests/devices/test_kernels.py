"""The hand-written kernels, by their own source: in the op table, and on awkward inputs."""

import numpy as np
import pytest

import adept
import adept.ops.kernels
from adept.backend.gpu import cuda
from adept.backend.gpu.base import GpuBackend
from tests.devices.kernel_cases import CASES, assert_matches_pytorch, convolution, pooling, results
from tests.ops.table import gradients, load_rows, to_numpy, weighted_sum
from tests.ops.test_table import assert_same, results as results_of_row
from tests.support import emulation

INF, NAN = np.inf, np.nan


def test_the_op_table_gives_the_same_with_kernels_on_and_off(kernel_gpu, monkeypatch):
    asked, reached, run_kernel = set(), set(), GpuBackend.run_kernel

    def noting(gpu, op, operands):
        asked.add(type(op).forward)
        return run_kernel(gpu, op, operands)

    def levels(row, device):
        """Two orders of derivatives, then those of a pass that builds no graph."""
        adept.manual_seed(0)
        arrays = row.arrays(np.float32)
        tensors = row.tensors(adept, arrays, device)
        plain = gradients(adept, weighted_sum(adept, row.run(adept, tensors), 0), tensors)
        return [*results_of_row(adept, row, arrays, device), plain]

    monkeypatch.setattr(GpuBackend, "run_kernel", noting)
    for row in load_rows():
        asked.clear()
        row.run(adept, row.tensors(adept, row.arrays(np.float32), kernel_gpu))
        if asked & cuda._REPLACEMENTS.keys():
            for level in zip(levels(row, kernel_gpu), levels(row, "cpu"), strict=True):
                assert_same(*level, 1e-3)
            reached |= asked
    assert [each.__qualname__ for each in cuda._REPLACEMENTS.keys() - reached] == []


@pytest.mark.parametrize("name", CASES)
def test_rows_of_any_length_and_layout(name, kernel_gpu, torch):
    rng = np.random.default_rng(0)
    shapes = [(2, 2, 1), (3, 4, 5), (37, 2, 3), (2, 300, 2), (2, 2, 700), (300, 6, 1)]
    for shape, order in zip(shapes * 2, [(0, 1, 2)] * 6 + [(1, 2, 0), (2, 0, 1), (2, 1, 0)] * 2):
        x = rng.normal(3, 2, shape).astype("f")
        assert_matches_pytorch(CASES[name], x, kernel_gpu, torch, order)


@pytest.mark.parametrize("keepdim", [False, True])
def test_sums_down_long_columns(keepdim, kernel_gpu, torch):
    x = np.random.default_rng(0).normal(0, 1, (300, 2, 19)).astype("f")
    for dims in (0, (1, 0), (0, 2)):
        assert_matches_pytorch(lambda T, x, dims=dims: x.sum(dims, keepdim), x, kernel_gpu, torch)


def test_a_very_long_row_loses_no_digits(kernel_gpu):
    x = np.full(2**20 + 1, np.log(0.7), "f")  # equal terms round the same way each time
    x[0] = 0
    found = to_numpy(adept.tensor(x, device=kernel_gpu).softmax(0))
    assert found.sum(dtype=np.float64) == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("name", [name for name in CASES if "norm" not in name])
def test_scores_that_are_huge_masked_or_nan(name, kernel_gpu, torch):
    for odd in ([1e8] * 3, [-INF, 0, 1], [1, 0, -INF], [-INF] * 3, [INF, 0, 1], [0, NAN, 1]):
        x = np.random.default_rng(0).normal(0, 1, (3, 3, 3)).astype("f")
        x[1, 1, :] = x[2, :, 0] = odd
        assert_matches_pytorch(CASES[name], x, kernel_gpu, torch)


@pytest.mark.parametrize("name", [name for name in CASES if "norm" in name])
def test_a_nan_spoils_only_what_shares_its_statistics(name, kernel_gpu):
    x = np.random.default_rng(0).normal(0, 1, (3, 4, 3)).astype("f")
    x[1, 1, 1] = NAN
    found, expected = (results(adept, CASES[name], x, device) for device in (kernel_gpu, "cpu"))
    assert 0 < np.isnan(found[0]).sum() <= 9
    for mine, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(mine, wanted, 1e-4, 1e-5)


@pytest.mark.parametrize("dtype", [adept.float16, adept.bfloat16, adept.float64])
@pytest.mark.parametrize("name", ["softmax", "group_norm", "cross_entropy-smoothed", "conv"])
def test_other_dtypes(name, dtype, kernel_gpu):
    rng = np.random.default_rng(0)
    function, shape = convolution(rng) if name == "conv" else (CASES[name], (3, 40, 7))
    x = rng.normal(0, 1, shape)
    found, expected = (results(adept, function, x, on, dtype=dtype) for on in (kernel_gpu, "cpu"))
    for mine, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(mine, wanted, 0, 8 * adept.finfo(dtype).eps * abs(wanted).max())


@pytest.mark.parametrize("make", [convolution, pooling])
def test_random_windows(make, kernel_gpu, torch):
    for seed in range(60):
        rng = np.random.default_rng(seed)
        function, shape = make(rng)
        x = rng.integers(-2, 3, shape).astype("f")  # with ties
        if make is pooling:
            x[rng.random(shape) < 0.2] = rng.choice([NAN, -INF, 0])
        assert_matches_pytorch(function, x, kernel_gpu, torch, rng.permutation(len(shape)))


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d"])
@pytest.mark.parametrize("infinite", range(3))
def test_a_convolution_makes_nan_of_inf_where_the_cpu_does(name, infinite, kernel_gpu):
    rng = np.random.default_rng(0)
    arrays = [rng.uniform(1, 2, shape) for shape in [(2, 4, 9, 9), (4, 4, 3, 3), (2, 4, 9, 9)]]
    arrays[infinite][0, 0, 0, 1] = INF

    def outcome(device):
        x, weight, grad = (adept.tensor(a, device=device, requires_grad=True) for a in arrays)
        out = getattr(adept.nn.functional, name)(x, weight, padding=1)
        return map(to_numpy, [out, *adept.autograd.grad(out, [x, weight], grad)])

    for mine, wanted in zip(outcome(kernel_gpu), outcome("cpu"), strict=True):
        np.testing.assert_allclose(mine, wanted)


def test_windows_keep_each_image_in_one_piece_as_cupys_own_results_do(kernel_gpu):
    F, x = adept.nn.functional, adept.ones(3, 4, 8, 8, device=kernel_gpu, requires_grad=True)
    weight = adept.ones(4, 4, 3, 3, device=kernel_gpu)
    for out in (F.conv2d(x, weight), F.conv2d(x, weight, stride=2), F.max_pool2d(x, 2)):
        for each in (out, *adept.autograd.grad(out.sum(), x)):
            assert each.device._backend.strides(each._array)[2:] == (each.shape[3], 1)


def test_a_label_out_of_range_is_refused_before_any_kernel_reads_by_it():
    with emulation.emulated_gpus():
        scores, labels = adept.zeros(2, 3, device="cuda"), adept.tensor([0, 3], device="cuda")
        with pytest.raises(IndexError, match="classes from 0 to 2"):
            adept.nn.functional.cross_entropy(scores, labels)
        assert emulation.launched == []


@pytest.mark.parametrize("name", CASES)
def test_recording_changes_no_bit(name, kernel_gpu):
    x = np.random.default_rng(0).normal(0, 1, (5, 4, 9)).astype("f")
    plain = results(adept, CASES[name], x, kernel_gpu)
    with adept.record():
        recorded = results(adept, CASES[name], x, kernel_gpu)
    assert [each.tobytes() for each in plain] == [each.tobytes() for each in recorded]


@pytest.mark.parametrize("name", [name for name in CASES if "softmax" not in name])
def test_no_second_copy_of_the_input_is_saved(name, gpu):
    x, sizes = adept.ones(50, 20, 30, device=gpu, requires_grad=True), []
    with adept.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), lambda t: t):
        CASES[name](adept, x)
    assert sizes.count(x.numel()) == 1 + ("soft" in name)  # the target is as large
