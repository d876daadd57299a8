"""Wrappers for several GPUs or processes. adept uses one of each."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from adept.autograd.nesting import leaves, map_nested
from adept.backend.devices import DeviceLike, resolve_device
from adept.compat import cuda, distributed
from adept.nn.modules.module import Module
from adept.tensors.tensor import Tensor

__all__ = ["DataParallel", "DistributedDataParallel", "scatter"]


class DataParallel(Module):
    """Runs `module` on the whole batch, on the first of `device_ids`; with no GPU, on the CPU."""

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike | None = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module, self.dim, self.device_ids = module, dim, []
        if cuda.is_available():
            given = range(cuda.device_count()) if device_ids is None else device_ids
            self.device_ids = [resolve_device(each).index for each in given]
        if len(self.device_ids) > 1:
            warnings.warn("adept's DataParallel uses only the first of its GPUs.", stacklevel=2)
        if self.device_ids:
            self.output_device = self.device_ids[0] if output_device is None else output_device
            module.to(self.device_ids[0])

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        if not self.device_ids:
            return self.module(*inputs, **kwargs)
        inputs, kwargs = _moved((inputs, kwargs), self.device_ids[0])
        return _moved(self.module(*inputs, **kwargs), self.output_device)


def _moved(item: Any, device: DeviceLike | None) -> Any:
    return map_nested(Tensor, lambda tensor: tensor.to(device), item, dicts=True)


def scatter(inputs: Any, target_gpus: Sequence[DeviceLike], dim: int = 0) -> tuple[Any, ...]:
    """A copy of `inputs` for each device, with a chunk of each tensor. A short batch has fewer."""
    tensors = leaves(Tensor, inputs, dicts=True)
    chunks = {each: each.chunk(len(target_gpus), dim) for each in tensors}

    def share(at: int) -> Any:
        return map_nested(Tensor, lambda x: chunks[x][at].to(target_gpus[at]), inputs, dicts=True)

    return tuple(map(share, range(min(map(len, chunks.values()), default=len(target_gpus)))))


class DistributedDataParallel(Module):
    """Raises when it is made, since there is no process group."""

    def __init__(self, module: Module, *args: Any, **kwargs: Any) -> None:
        distributed.get_world_size()
