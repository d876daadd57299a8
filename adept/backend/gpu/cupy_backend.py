"""Arrays on an NVIDIA GPU, through CuPy. This module is imported only once a GPU is asked for."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import cupy
import cupyx
import numpy as np

from adept.backend.array_api import GENERAL, SPECIAL, UFUNCS
from adept.backend.base import Array, Backend, HostArray, Shape
from adept.backend.cpu import QUIET
from adept.backend.dtypes import is_floating
from adept.backend.gpu import tf32
from adept.backend.gpu.base import GpuBackend
from adept.backend.gpu.discovery import how_to_install_cupy
from adept.backend.gpu.fusion import lazy_aware
from adept.backend.gpu.kernels import C_TYPES, Kernel

_TF32_MATH = 3  # CUBLAS_TF32_TENSOR_OP_MATH, which CuPy does not name


def _add_at(target: Array, index: Any, values: Any) -> None:
    if target.dtype == np.int64:  # CuPy 14.0 takes only uint64, whose sums have the same bits
        target, values = target.view(np.uint64), cupy.asarray(values, np.int64).view(np.uint64)
    if target.dtype.kind == "f" or target.itemsize >= 4:
        cupy.add.at(target, index, values)
        return
    # CuPy's takes neither narrower integers nor bfloat16.
    wide = target.astype(np.float32 if is_floating(target.dtype) else np.int32)
    cupy.add.at(wide, index, values)
    target[...] = wide


def _as_strided(x: Array, shape: Shape, strides: Shape, offset: int) -> Array:
    in_bytes = tuple(stride * x.itemsize for stride in strides)
    return cupy.ndarray(shape, x.dtype, x.data + offset * x.itemsize, in_bytes)


def _matmul(a: Array, b: Array, **options: Any) -> Array:
    """CuPy's switch for TF32 is every thread's, and misses batches. A handle is one thread's."""
    if getattr(a, "dtype", None) != np.float32 or not tf32.is_allowed_now():
        return cupy.matmul(a, b, **options)
    from cupy_backends.cuda.libs import cublas  # it is loaded at its first use

    handle = cupy.cuda.Device().cublas_handle
    before = cublas.getMathMode(handle)
    try:
        cublas.setMathMode(handle, _TF32_MATH)
        return cupy.matmul(a, b, **options)
    finally:
        cublas.setMathMode(handle, before)


def _special(name: str) -> Callable[..., Array]:
    def function(x: Array, *others: Array) -> Array:
        from cupyx.scipy import special  # slow to import

        return getattr(special, name)(x, *others).astype(x.dtype, copy=False)  # it widens float16

    return function


def _checked(function: Callable[..., Array]) -> Callable[..., Array]:
    def checked(*matrices: Array) -> Array:
        with cupyx.errstate(linalg="raise"):  # else a singular matrix gives garbage
            return function(*matrices)

    return checked


def _solve(a: Array, b: Array) -> Array:
    """CuPy's does not broadcast the dimensions before the last two."""
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (cupy.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
    return cupy.linalg.solve(a, b)


def _declared(kernel: Kernel, variables: Sequence[int]) -> str:
    return ", ".join(f"{kernel.dtype(at)} v{at}" for at in variables)


def _listed(variables: Sequence[int]) -> str:
    return ", ".join(f"v{at}" for at in variables)


@functools.cache
def _elementwise(kernel: Kernel) -> Any:
    inputs = range(len(kernel.inputs))
    return cupy.ElementwiseKernel(
        _declared(kernel, inputs),
        _declared(kernel, kernel.outputs),
        f"fused({_listed([*inputs, *kernel.outputs])})",
        "adept_fused",
        preamble=kernel.source(),
        return_tuple=True,
    )


@functools.cache
def _summing(kernel: Kernel) -> Any:
    inputs, dtype = range(len(kernel.inputs)), kernel.dtype(kernel.outputs[0])
    real = C_TYPES[dtype]
    term = (
        f"template <typename... Inputs> __device__ {real} term(Inputs... inputs) "
        f"{{ {real} out; fused(inputs..., out); return out; }}"
    )
    return cupy.ReductionKernel(
        _declared(kernel, inputs),
        f"{dtype} total",
        f"term({_listed(inputs)})",
        "a + b",
        "total = a",
        "0",
        "adept_fused_sum",
        preamble=kernel.source() + term,
    )


@functools.cache
def _raw(source: str, name: str) -> Any:
    return cupy.RawKernel(source, name, ("--std=c++17",))


class CupyBackend(GpuBackend):
    array_type = cupy.ndarray
    runs_cuda = True

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self._pool = cupy.get_default_memory_pool()
        self.xp = lazy_aware(
            **{name: getattr(cupy, name) for name in UFUNCS + GENERAL} | {"matmul": _matmul},
            **{name: _special(name) for name in SPECIAL},
            add_at=_add_at,
            as_strided=_as_strided,
            to_host=self.download,
            inv=_checked(cupy.linalg.inv),
            solve=_checked(_solve),
            slogdet=cupy.linalg.slogdet,
            cholesky=_checked(cupy.linalg.cholesky),
        )

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        # CuPy puts results on the current device, wherever the operands are.
        with cupy.cuda.Device(self.index):
            try:
                # NumPy converts the Python numbers, and would warn of an overflow.
                result = QUIET.copy().run(function, self.xp, *args)
            except cupy.cuda.memory.OutOfMemoryError as error:
                raise self.out_of_memory(str(error).rstrip(".")) from None
            except (ImportError, RuntimeError) as error:
                if not _is_missing_library(error):
                    raise
                raise RuntimeError(
                    f"CuPy could not load a CUDA library that this needs ({error}). "
                    + how_to_install_cupy()
                ) from None
            self.peak_bytes = max(self.peak_bytes, self._pool.used_bytes())
        return result

    def launch(self, kernel: Kernel, inputs: Sequence[Any]) -> Sequence[Array]:
        outputs: Sequence[Array] = _elementwise(kernel)(*inputs)
        return outputs

    def launch_sum(self, kernel: Kernel, inputs: Sequence[Any], axis: Any, keepdims: bool) -> Array:
        return _summing(kernel)(*inputs, axis=axis, keepdims=keepdims)

    def launch_source(
        self, source: str, name: str, blocks: Shape, threads: Shape, arguments: Sequence[bytes]
    ) -> None:
        # CuPy passes a NumPy array of one element by value.
        values = tuple([np.frombuffer(each, f"V{len(each)}") for each in arguments])
        _raw(source, name)(blocks, threads, values)

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def strides(self, array: Array) -> Shape:
        return tuple([stride // array.itemsize for stride in array.strides])

    def upload(self, host: HostArray) -> Array:
        array = self.run(lambda xp: cupy.asarray(host, order="C"))
        self.count_upload(array.nbytes)
        return array

    def download(self, array: Array) -> HostArray:
        host: HostArray = self.run(lambda xp: array.get())
        self.count_download(host.nbytes)
        return host

    def receive(self, array: Array, source: Backend) -> Array:
        is_gpu, can_access = isinstance(source, CupyBackend), cupy.cuda.runtime.deviceCanAccessPeer
        if not (is_gpu and can_access(array.device.id, self.index)):
            return super().receive(array, source)
        whole = array if array.flags.c_contiguous else source.copy(array)
        # Each stream waits for the other, and the host for neither. The source must have been
        # written before the copy, and must not be written again or reused until after it.
        written = source.run(lambda xp: cupy.cuda.get_current_stream().record())

        def copy(xp: Any) -> tuple[Array, Any]:
            out, stream = cupy.empty(whole.shape, whole.dtype), cupy.cuda.get_current_stream()
            stream.wait_event(written)
            out.data.copy_from_device_async(whole.data, whole.nbytes, stream)
            return out, stream.record()

        out, copied = self.run(copy)
        source.run(lambda xp: cupy.cuda.get_current_stream().wait_event(copied))
        self.count_peer_copy(out.nbytes)
        return out

    def allocation(self, array: Array) -> tuple[int, int]:
        memory = array.data.mem  # `array.base` is not set on every view
        owner = array if array.base is None else array.base
        # The pool rounds sizes up, and `_compact` must not take a small array for a view.
        exact = memory.size - owner.nbytes in range(512)
        return id(memory), owner.nbytes if exact else memory.size

    def from_dlpack(self, source: Any) -> Array:
        return self.run(lambda xp: cupy.from_dlpack(source))

    def name(self) -> str:
        return str(cupy.cuda.runtime.getDeviceProperties(self.index)["name"].decode())

    def allocated_bytes(self) -> int:
        return int(self.run(lambda xp: self._pool.used_bytes()))

    def synchronize(self) -> None:
        super().synchronize()
        cupy.cuda.Device(self.index).synchronize()

    def empty_cache(self) -> None:
        self.run(lambda xp: self._pool.free_all_blocks())


def _is_missing_library(error: Exception) -> bool:
    """cuBLAS and the rest are loaded at their first use, long after CuPy was imported."""
    return isinstance(error, ImportError) or type(error).__name__ == "DynamicLibNotFoundError"
