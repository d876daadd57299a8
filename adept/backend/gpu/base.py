"""What the real and the simulated GPU have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from adept.backend.base import Array, Backend, Call, Shape
from adept.backend.gpu import foreach
from adept.backend.gpu.cuda import run_replacement
from adept.backend.gpu.fusion import Lazy, fuse
from adept.backend.gpu.kernels import Kernel
from adept.backend.gpu.usage import OutOfMemoryError, Traffic


class GpuBackend(Backend):
    array_type: Any

    def __init__(self, index: int) -> None:
        self.index = index
        self.traffic = Traffic()
        self.peak_bytes = 0

    def run_fused(self, function: Callable[..., Any], *args: Any) -> Any:
        return self.run(lambda xp: fuse(self, function, args))

    def run_each(self, calls: Sequence[Call]) -> list[Sequence[Array]]:
        return list(self.run(lambda xp: foreach.run_each(self, calls)))

    def sum_each(self, calls: Sequence[Call]) -> list[Array]:
        return list(self.run(lambda xp: foreach.sum_each(self, calls)))

    def run_kernel(self, op: Any, operands: list[Any]) -> Any:
        return run_replacement(self, op, operands)

    def compact(self, array: Array) -> Array:
        return array if type(array) is Lazy else super().compact(array)

    @abstractmethod
    def launch(self, kernel: Kernel, inputs: Sequence[Any]) -> Sequence[Array]:
        """The kernel's outputs. Call it inside `run`."""

    @abstractmethod
    def launch_sum(self, kernel: Kernel, inputs: Sequence[Any], axis: Any, keepdims: bool) -> Array:
        """The sum of the kernel's one output. Call it inside `run`."""

    @abstractmethod
    def launch_source(
        self, source: str, name: str, blocks: Shape, threads: Shape, arguments: Sequence[bytes]
    ) -> None:
        """Run the kernel `name` of a CUDA program: see `CudaKernel`. Call it inside `run`."""

    @abstractmethod
    def address(self, array: Array) -> int:
        """Where the first element lies, for a kernel."""

    @abstractmethod
    def strides(self, array: Array) -> Shape:
        """The steps between elements along each dimension, counted in elements."""

    @abstractmethod
    def name(self) -> str:
        """The model of the GPU."""

    @abstractmethod
    def allocated_bytes(self) -> int:
        """The memory that live arrays take up."""

    def count_upload(self, nbytes: int) -> None:
        """Note one copy to the GPU."""
        self.traffic.uploads += 1
        self.traffic.uploaded_bytes += nbytes

    def count_download(self, nbytes: int) -> None:
        """Note one copy to the host, and the wait for it."""
        self.traffic.downloads += 1
        self.traffic.downloaded_bytes += nbytes
        self.traffic.syncs += nbytes > 0

    def count_peer_copy(self, nbytes: int) -> None:
        """Note one copy from another GPU."""
        self.traffic.peer_copies += 1
        self.traffic.peer_bytes += nbytes

    def synchronize(self) -> None:
        """Wait for the work that has been queued."""
        self.traffic.syncs += 1

    def empty_cache(self) -> None:
        """Hand back memory that is only being kept for reuse."""

    def out_of_memory(self, detail: str) -> OutOfMemoryError:
        label = f"cuda:{self.index}" + (" (simulated)" if self.simulated else "")
        return OutOfMemoryError(
            f"{label} is out of memory: {detail}. Use a smaller batch or model, or delete "
            "tensors that you no longer need."
        )
