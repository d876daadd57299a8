"""Launching a hand-written kernel, and the emulation that checks such kernels."""

import numpy as np
import pytest

import adept
from adept.backend.devices import resolve_device
from adept.backend.gpu.cuda import CudaKernel, one_thread_each
from tests.support.emulation import emulated_gpus

MIX = CudaKernel(
    "mix",
    "const T* x, Strided<const T, 2> y, const S* absent, T* out, double by, Pair pair",
    """
    FOR_EACH(i, y.size[0] * y.size[1]) {
      const wide<T> other = y(i / y.size[1], i % y.size[1]);
      out[i] = wide<T>(x[i]) * wide<T>(by) + other + pair.second * SIGN + (absent ? 1 : 0);
    }""",
    "struct Pair { int64 first, second; };",
)
REVERSE = CudaKernel(
    "reverse",
    "float* x, int64 waiting",
    """
    __shared__ float seen[64];
    x += 64 * blockIdx.x;
    seen[threadIdx.x] = __shfl_xor_sync(0xffffffffu, x[threadIdx.x], 31);
    if (threadIdx.x < waiting) __syncthreads();
    x[threadIdx.x] = seen[threadIdx.x ^ 32];""",
)


def mix(x, y, out):
    gpu = resolve_device(out.device)._backend
    arguments = x._array, y._array, None, out._array, 2.0, np.array([1, 3], np.int64)
    gpu.run(lambda xp: MIX.launch(gpu, *one_thread_each(out.numel()), *arguments, SIGN=-1))
    return out


@pytest.mark.parametrize("dtype", [adept.float32, adept.float16, adept.bfloat16])
def test_a_kernel_takes_arrays_in_any_layout(kernel_gpu, dtype):
    x = (adept.arange(600.0, device=kernel_gpu).reshape(30, 20) / 8).to(dtype).T
    y = x[:1].expand(20, 30)
    out = mix(x, y, adept.empty(20, 30, dtype=dtype, device=kernel_gpu))
    assert out.tolist() == (x.float() * 2 + y.float() - 3).to(dtype).tolist()
    assert mix(x[:0], y[:0], out[:0]).shape == (0, 30)


def test_a_kernel_refuses_what_it_would_misread(kernel_gpu):
    x = adept.ones(3, 3, device=kernel_gpu)
    with pytest.raises(TypeError, match="needs y in float, not double"):
        mix(x, x.double(), x)
    with pytest.raises(TypeError, match="needs 2 dimensions in y"):
        mix(x, x[0], x)
    with pytest.raises(TypeError, match="needs a contiguous out"):
        mix(x, x, x.T)


def test_the_emulation_shows_a_missing_barrier():
    def reverse(waiting):
        x, gpu = adept.arange(128.0, device="cuda"), resolve_device("cuda")._backend
        gpu.run(lambda xp: REVERSE.launch(gpu, 2, 64, x._array, waiting))
        return x.tolist()

    with emulated_gpus():
        assert reverse(64) == [*range(63, -1, -1), *range(127, 63, -1)]
        assert reverse(0) != reverse(64)
        with pytest.raises(AssertionError, match="not all threads reached a barrier"):
            reverse(40)
