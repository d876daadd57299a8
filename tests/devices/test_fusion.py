"""Fused kernels give the numbers of the code that they were made from."""

import ctypes
import gc
import random
import shutil
import subprocess
from unittest import mock

import numpy as np
import pytest

import adept
from adept.backend.devices import CPU, resolve_device
from adept.backend.gpu import fusion
from adept.backend.gpu.kernels import C_TYPES, COMPARISONS, STEPS, Instruction, Kernel
from adept.backend.gpu.simulated import SimulatedBackend
from adept.ops.layers.activations import Activation
from adept.tensors.dispatch import apply
from tests.devices.fused import LAYERS, OPTIMIZERS
from tests.support import emulation
from tests.support.needs import missing

DTYPES = [adept.float32, adept.float64]
EDGES = [0.0, -0.0, 1.0, -1.0, 6.0, 30.0, -30.0, 1e4, -1e4, np.inf, -np.inf, np.nan]


def through_layer(name, dtype, device):
    rng = np.random.default_rng(0)
    x = adept.tensor(rng.normal(0, 3, (8, 6)), dtype, device, requires_grad=True)
    y = LAYERS[name][0](adept.nn.functional, x)
    y.backward(adept.tensor(rng.standard_normal((8, 6)), dtype, device))
    return [y.tolist(), x.grad.tolist()]


def through_optimizer(name, dtype, device, shape=(2, 3)):
    rng = np.random.default_rng(0)
    w = adept.tensor(rng.standard_normal(shape), dtype, device, requires_grad=True)
    optimizer = OPTIMIZERS[name](adept.optim, [w])
    for _ in range(3):
        w.grad = adept.tensor(rng.standard_normal(shape), dtype, device)
        optimizer.step()
    state, skipped = optimizer.state[w], optimizer._on_host
    return [w.tolist(), *(state[key].tolist() for key in sorted(state) if key not in skipped)]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", LAYERS)
def test_a_fused_layer_agrees_with_the_cpu(name, dtype, gpu):
    found, expected = (through_layer(name, dtype, device) for device in (gpu, "cpu"))
    tolerance = 100 * adept.finfo(dtype).eps
    np.testing.assert_allclose(found, expected, tolerance, tolerance)


@pytest.mark.parametrize("shape", [(2, 3), (), (0,)])
@pytest.mark.parametrize("dtype", [*DTYPES, adept.float16])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_a_fused_optimizer_agrees_with_the_cpu(name, dtype, shape, gpu):
    found, expected = (through_optimizer(name, dtype, device, shape) for device in (gpu, "cpu"))
    tolerance = 10 * adept.finfo(dtype).eps
    np.testing.assert_allclose(found, expected, tolerance, tolerance)


def test_fused_code_writes_to_no_input_and_leaves_no_cycle(simulated_gpus):
    def function(xp, x):
        doubled = x * 2
        before = doubled.copy()
        doubled += 1
        x *= doubled
        return x, before, doubled

    backend = resolve_device("cuda:0")._backend
    x = backend.upload(np.arange(3.0))
    gc.collect()
    start = backend.allocated_bytes()
    found = [backend.download(each).tolist() for each in (*backend.run_fused(function, x), x)]
    assert found == [[0, 3, 10], [0, 2, 4], [1, 3, 5], [0, 1, 2]]
    assert backend.allocated_bytes() == start


@pytest.mark.parametrize("dtype", [*DTYPES, adept.float16, adept.bfloat16])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_traced_once_and_then_gives_the_same(name, dtype, gpu):
    fusion._plans.clear()
    traced = through_layer(name, dtype, gpu)
    with mock.patch.object(fusion, "_Trace", side_effect=AssertionError("traced again")):
        assert through_layer(name, dtype, gpu) == traced


def test_no_plan_serves_other_numbers_shapes_or_dtypes(gpu):
    F, rng = adept.nn.functional, np.random.default_rng(0)
    layers = [
        lambda x, n: F.leaky_relu(x, n),  # which branches on it
        lambda x, n: F.softplus(x, 2.0, n),
        lambda x, n: F.layer_norm(x, x.shape[-1:], eps=abs(n) + 1),  # which divides by a size
        lambda x, n: x.log_softmax(int(n > 0) - 1),
        lambda x, n: F.prelu(x, adept.tensor(n, dtype=x.dtype, device=x.device)),
    ]
    numbers, shapes = [0, 0.0, -0.0, 0.5, 1, True, 2.0, -1, -2], [(2, 3), (2, 4), (3, 2), (1, 3)]
    choose = random.Random(0).choice
    for _ in range(400):
        layer, n, shape, dtype = map(choose, (layers, numbers, shapes, DTYPES))
        values, upstream, results = rng.normal(size=shape), rng.normal(size=shape), []
        for device in (gpu, "cpu"):
            x = adept.tensor(values, dtype, device, requires_grad=True)
            y = layer(x, n)
            y.backward(adept.tensor(upstream, dtype, device))
            results.append(np.array([y.tolist(), x.grad.tolist()]))
        np.testing.assert_allclose(*results, atol=100 * adept.finfo(dtype).eps)
        assert (np.signbit(results[0][0]) == np.signbit(results[1][0])).all()


def test_a_users_op_may_read_what_changes(gpu):
    class Shift(Activation):
        by = 1.0

        def forward(self, xp, x):
            return (x + self.by) * 2

    x = adept.zeros(1, device=gpu)
    assert apply(Shift(), x).item() == 2
    Shift.by = 2.0
    assert apply(Shift(), x).item() == 4


OUTSIDE = {}
BY_VALUES = {
    "a branch": lambda xp, x: x * 2 if xp.to_host(x).sum() > 0 else x * 3,
    "a size": lambda xp, x: x * x[x > 0].size,
    "another array": lambda xp, x: x * OUTSIDE["x"],
    "another result": lambda xp, x: OUTSIDE["x"],
}


@pytest.mark.parametrize("name", BY_VALUES)
def test_no_plan_hides_what_depends_on_values(name, gpu):
    backend, function = resolve_device(gpu)._backend, BY_VALUES[name]
    with mock.patch.object(function, "__module__", "adept.ops"), mock.patch.dict(OUTSIDE):
        for values in ([1.0, 2.0], [-3.0, 2.0], [3.0, 2.0], [-1.0, -1.0]):
            x = OUTSIDE["x"] = backend.upload(np.array(values))
            found, expected = backend.run_fused(function, x), backend.run(function, x)
            assert backend.download(found).tolist() == backend.download(expected).tolist()


def test_plans_are_few_and_take_no_more_of_the_gpu_than_a_trace(simulated_gpus):
    def peak(length):
        x = adept.ones(64, length, dtype=adept.float16, device="cuda")
        adept.cuda.reset_peak_memory_stats()
        adept.nn.functional.gelu(x, approximate="tanh")
        return adept.cuda.max_memory_allocated()

    fusion._plans.clear()
    gc.collect()
    before = adept.cuda.memory_allocated()
    with mock.patch.object(fusion, "MOST_PLANS", 4):
        for length in range(100, 110):
            assert peak(length) >= peak(length)
            assert 0 < len(fusion._plans) <= 4
    assert adept.cuda.memory_allocated() == before


def kernels_in_use():
    found = {}
    fusion._plans.clear()

    def noting(method):
        def launch(backend, kernel, *args):
            found[kernel] = None
            return method(backend, kernel, *args)

        return mock.patch.object(SimulatedBackend, method.__name__, launch)

    with noting(SimulatedBackend.launch), noting(SimulatedBackend.launch_sum):
        for dtype in DTYPES:
            for name in LAYERS:
                through_layer(name, dtype, "cuda:0")
            for name in OPTIMIZERS:
                through_optimizer(name, dtype, "cuda:0")
    return list(found)


def one_step_kernels():
    for real in ("float32", "float64"):
        for name, text in STEPS.items():
            count = sum(f"{{{at}}}" in text for at in range(3))
            inputs = ("bool", real, real) if name == "where" else (real,) * count
            step = Instruction(name, tuple(range(count)), "bool" if name in COMPARISONS else real)
            yield Kernel(inputs, (step,), (count,))


def host_source(number, kernel):
    """The kernel's own C++, and a loop that calls it for each element of some arrays."""
    variables = [*range(len(kernel.inputs)), *kernel.outputs]
    elements = [f"(({C_TYPES[kernel.dtype(v)]} *)a[{at}])[i]" for at, v in enumerate(variables)]
    loop = f"for (int i = 0; i < n; i++) fused({', '.join(elements)});"
    run = f'extern "C" void run{number}(int n, void **a) {{ {loop} }}'
    return f"namespace k{number} {{ {kernel.source()} {run} }}"


def test_the_cpp_of_each_kernel_gives_numpys_numbers(simulated_gpus, tmp_path):
    compiler = shutil.which("g++") or missing("needs g++")
    kernels = kernels_in_use()
    assert len(kernels) > 2 * len(OPTIMIZERS)
    kernels += one_step_kernels()
    sources = [host_source(number, kernel) for number, kernel in enumerate(kernels)]
    (tmp_path / "k.cpp").write_text("\n".join([emulation.HEADER.read_text(), *sources]))
    command = [compiler, "-std=c++17", "-shared", "-fPIC", "k.cpp", "-o", "k.so"]
    subprocess.run(command, cwd=tmp_path, check=True)
    library, rng, size = ctypes.CDLL(str(tmp_path / "k.so")), np.random.default_rng(0), 600

    def sample(dtype, with_edges):
        values = rng.uniform(-1, 1.5, size)
        if with_edges:
            values[: size // 2] = rng.choice(EDGES, size // 2)
        return values > 0 if dtype == "bool" else values.astype(dtype)

    for number, kernel in enumerate(kernels):
        inputs = [sample(dtype, with_edges=len(kernel.steps) == 1) for dtype in kernel.inputs]
        outputs = [np.empty(size, kernel.dtype(at)) for at in kernel.outputs]
        pointers = [array.ctypes.data for array in (*inputs, *outputs)]
        library[f"run{number}"](size, (ctypes.c_void_p * len(pointers))(*pointers))
        expected = CPU._backend.run(kernel.evaluate, inputs)
        for found, wanted in zip(outputs, expected, strict=True):
            assert found.dtype == wanted.dtype
            tolerance = 1e-11 if found.dtype == np.float64 else 1e-3  # random inputs may cancel
            np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=kernel.source())


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_fused_kernel_rounds_each_step_as_a_recorded_pass_does(dtype, kernel_gpu, monkeypatch):
    def steps(xp, x, y):
        return x * (1 - y * y), xp.square(x) + y

    monkeypatch.setattr(emulation, "options", emulation.CONTRACTING)
    gpu = resolve_device(kernel_gpu)._backend
    arrays = np.random.default_rng(0).standard_normal((2, 100)).astype(dtype)
    (found,) = gpu.run_each([(steps, [gpu.upload(each) for each in arrays])])
    np.testing.assert_array_equal([gpu.download(each) for each in found], steps(np, *arrays))
