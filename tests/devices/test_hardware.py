"""What only a real GPU can show: `pytest tests/devices/test_hardware.py --device cuda`.

Without one these run on the simulated GPU, and small, which checks only the tests themselves.
"""

import contextlib
import gc
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import adept
from adept.backend.gpu import tf32
from tests.ops.table import to_numpy

F = adept.nn.functional

ORDERINGS = {
    **{name: lambda x, f=name: getattr(x, f)() for name in ("max", "min", "argmax", "argmin")},
    **{
        f"{name}-{dim}": lambda x, f=name, dim=dim: getattr(x, f)(dim)
        for name in ("max", "min", "amax", "amin", "argmax", "argmin", "median", "sum", "cumsum")
        for dim in (0, 1)
    },
    "sort": lambda x: x.sort(dim=1, stable=True),
    "sort-descending": lambda x: x.sort(dim=0, descending=True, stable=True),
    "topk": lambda x: x.topk(2),
    "kthvalue": lambda x: x.kthvalue(2),
    "max_pool": lambda x: F.max_pool2d(x[None], 2, return_indices=True),
    "adaptive_max_pool": lambda x: F.adaptive_max_pool2d(x[None], 2, return_indices=True),
}


@pytest.mark.parametrize("name", ORDERINGS)
def test_nan_and_ties_give_what_they_give_on_the_cpu(name, gpu, is_real):
    def results(array, device):
        x = adept.tensor(array, device=device, requires_grad=True)
        out = ORDERINGS[name](x)
        out = list(out) if isinstance(out, tuple) else [out]
        if out[0].requires_grad:
            out += adept.autograd.grad(out[0].sum(), x)
        return [to_numpy(each) for each in out]

    rng = np.random.default_rng(0)
    # CuPy chooses among CUB's reductions and its own by the shape.
    for shape in [(4, 6), *[(3, 100_000), (3000, 70)] * is_real]:
        for odd in (0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf):
            array = rng.integers(-2, 3, shape).astype("f")
            array.flat[rng.integers(0, array.size, 3)] = odd
            for found, expected in zip(results(array, gpu), results(array, "cpu"), strict=True):
                np.testing.assert_allclose(found, expected, 1e-6, err_msg=f"{shape} with {odd}")


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("dtype", [adept.float32, adept.float64])
def test_a_singular_matrix_raises_and_has_no_determinant(batch, dtype, gpu):
    matrices = adept.eye(2, dtype=dtype, device=gpu).repeat(*batch, 1, 1)
    matrices.view(-1, 2, 2)[-1] = 1.0
    for function in (adept.linalg.inv, adept.linalg.cholesky, lambda a: adept.linalg.solve(a, a)):
        with pytest.raises(adept.linalg.LinAlgError):
            function(matrices)
    assert adept.linalg.det(matrices).flatten().tolist()[-1] == 0
    assert adept.linalg.slogdet(matrices)[1].flatten().tolist()[-1] == -np.inf


@pytest.fixture
def huge(kernel_gpu, is_real):
    """Rows of 1,024 zeros in float16, the last of which lies beyond element 2**31 on hardware."""
    if is_real:
        import cupy

        gc.collect()
        adept.cuda.empty_cache()
        if cupy.cuda.runtime.memGetInfo()[0] < 24 * 2**30:
            pytest.skip("needs 24 GiB on the GPU")
    x = adept.zeros(2**21 + 2 if is_real else 2, 1024, dtype=adept.float16, device=kernel_gpu)
    x[-1] = adept.linspace(-2, 3, 1024)
    return x


BY_ROWS = {
    "relu": lambda x: x.relu(),
    "softmax": lambda x: x.softmax(1),
    "layer_norm": lambda x: F.layer_norm(x, (1024,)),
    "cross_entropy": lambda x: F.cross_entropy(
        x, adept.full((len(x),), 1000, device=x.device), reduction="none"
    ),
    "conv": lambda x: F.conv1d(x[:, None], x.new_ones(1, 1, 3), stride=4),
}


@pytest.mark.parametrize("name", BY_ROWS)
def test_the_last_row_of_over_two_billion_elements(name, huge):
    def last_rows(x):
        out = BY_ROWS[name](x.requires_grad_())
        (grad,) = adept.autograd.grad(out, x, out.detach())
        return np.concatenate([to_numpy(each[-1]).ravel() for each in (out, grad)])

    expected = last_rows(huge[-2:].cpu().float())
    np.testing.assert_allclose(last_rows(huge), expected, 5e-3, 5e-3)


def test_one_row_of_over_two_billion_elements(huge):
    flat = huge.view(-1)
    flat[-1] = 40.0
    assert (flat.argmax().item(), flat.max().item()) == (flat.numel() - 1, 40)
    assert flat.softmax(0)[-2:].tolist() == [0, 1]


def test_running_out_of_memory_changes_nothing_and_can_be_survived(gpu, is_real):
    if not is_real:
        adept.cuda.simulate(2, memory_limit=adept.cuda.memory_allocated() + 2**24)
    w = adept.ones(2**19, 1, device=gpu, requires_grad=True)
    gc.collect()
    before = adept.cuda.memory_allocated()
    with pytest.raises(adept.cuda.OutOfMemoryError, match="out of memory"):
        (w * w.T if is_real else w * w.T[:, :16]).sum().backward()  # a terabyte, on hardware
    gc.collect()
    assert (adept.cuda.memory_allocated(), w.grad) == (before, None)
    (2 * w).sum().backward()
    assert w.grad.mean().item() == 2


def test_dlpack_waits_for_work_on_another_stream(gpu, is_real):
    """Each side reads at once what the other has only queued. NumPy stands in without hardware."""
    if is_real:
        import cupy as theirs

        usual, stream = theirs.cuda.Stream.null, theirs.cuda.Stream(non_blocking=True)
        device, size = gpu, 2**27
    else:
        usual = stream = contextlib.nullcontext()
        theirs, device, size = np, "cpu", 4
    ours = adept.zeros(size, device=device)
    for _ in range(100):
        ours = ours + 1
    with stream:
        assert float(theirs.from_dlpack(Queued(ours, usual))[-1]) == 100
        array = theirs.zeros(size, "f")
        for _ in range(100):
            array += 1
    assert adept.from_dlpack(Queued(array, stream))[-1].item() == 100


class Queued:
    """An array that is exported from its own stream, whichever is current."""

    def __init__(self, array, stream):
        self.array, self.stream = array, stream

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, **options):
        with self.stream:
            return self.array.__dlpack__(**options)


def test_threads_train_as_they_would_alone(kernel_gpu, is_real):
    def train(seed):
        rng = np.random.default_rng(seed)
        x, w = (
            adept.tensor(rng.normal(size=shape), adept.float32, kernel_gpu)
            for shape in [(512 if is_real else 4, 32), (8, 32)]
        )
        labels = adept.tensor(rng.integers(0, 8, len(x)), device=kernel_gpu)
        optimizer = adept.optim.AdamW([w.requires_grad_()], lr=0.01)
        for _ in range(200 if is_real else 3):
            optimizer.zero_grad()
            F.cross_entropy(F.layer_norm(F.linear(x, w), (8,)), labels).backward()
            optimizer.step()
        return to_numpy(w)

    with ThreadPoolExecutor(4) as pool:  # first, so that they also compile at the same time
        together = list(pool.map(train, range(4)))
    np.testing.assert_allclose(together, [train(seed) for seed in range(4)], 1e-4, 1e-4)


@pytest.mark.parametrize("batches", [((), ()), ((2,), (2,)), ((1,), (2,))])
def test_cublas_uses_tf32_only_where_it_may(batches, gpu, is_real):
    """CuPy calls another routine for each of these."""
    if is_real:
        import cupy
    has_tf32 = is_real and int(cupy.cuda.Device(0).compute_capability) >= 80
    a, b = (adept.randn(*batch, *[512 if is_real else 8] * 2) for batch in batches)
    exact = a.double() @ b.double()
    for precision in ("tf32", "ieee"):
        with mock.patch.dict(tf32.settings, matmul=precision):
            error = ((a.to(gpu) @ b.to(gpu)).cpu() - exact).norm() / exact.norm()
        assert error < 2e-3
        assert (error > 2e-5) == (has_tf32 and precision == "tf32")


def test_a_copy_between_gpus_waits_for_its_source_and_holds_on_to_it(gpu, is_real):
    if adept.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    x = adept.zeros(2**27 if is_real else 4, device=gpu)
    for _ in range(100):
        x = x + 1
    y, shape = x.to("cuda:1"), x.shape
    del x
    adept.full(shape, -1.0, device=gpu)  # in the memory that it had
    assert (y.min().item(), y.max().item()) == (100, 100)


def test_the_last_of_over_two_billion_draws(huge):
    generator, numpys = adept.Generator().manual_seed(0), np.random.default_rng(0)
    numpys.bit_generator.advance((huge.numel() - 1024) // 2)
    expected = numpys.random(1024, np.float32) < 0.5
    assert huge.bernoulli_(0.5, generator=generator)[-1].tolist() == expected.tolist()
