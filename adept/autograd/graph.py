"""Choosing how the tensors that ops save for backward are stored."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from adept.autograd.offloading import Offloader, SparingOffloader
from adept.autograd.packing import HookPacker
from adept.graph.saving import Packer
from adept.graph.state import local
from adept.tensors.tensor import Tensor

__all__ = ["offload_activations", "save_on_cpu", "saved_tensors_hooks"]


class _Block:
    """Puts a packer in force inside `with`, on the thread that entered it."""

    def __init__(self, packer: Packer) -> None:
        self._packer = packer
        self._outer: dict[int, list[Packer | None]] = {}

    def __enter__(self) -> None:
        self._outer.setdefault(threading.get_ident(), []).append(local.state.pack)
        local.state.pack = self._packer

    def __exit__(self, *exception: object) -> None:
        local.state.pack = self._outer[threading.get_ident()].pop()


class saved_tensors_hooks(_Block):
    """In this block, ops keep `pack_hook(tensor)` in place of each tensor that they save.

    `unpack_hook(packed)` must give the tensor back. It runs at each read, also after the block
    has ended. Of nested blocks, the innermost counts.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        if not callable(pack_hook) or not callable(unpack_hook):
            raise TypeError("saved_tensors_hooks takes two functions: pack_hook and unpack_hook.")
        super().__init__(HookPacker(pack_hook, unpack_hook))


class save_on_cpu(_Block):
    """In this block, what ops save of GPU tensors goes to the host, and comes back for backward.

    `pin_memory` is only ever a permission.
    """

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        if device_type != "cuda":
            raise ValueError(f"save_on_cpu offloads from 'cuda' only, not {device_type!r}.")
        super().__init__(Offloader())


class offload_activations(_Block):
    """Like `save_on_cpu`, but only as far as is needed, and never for parameters.

    The oldest saved activations go to the host when more than `budget_bytes` of them are on the
    GPU, or when an op runs out of memory, in the block or in its backward. That op runs again.
    """

    def __init__(self, budget_bytes: int | None = None) -> None:
        if budget_bytes is not None and not isinstance(budget_bytes, int | float | np.integer):
            raise TypeError(f"budget_bytes is a number or None, not {type(budget_bytes).__name__}.")
        if budget_bytes is not None and not budget_bytes >= 0:
            raise ValueError(f"budget_bytes cannot be {budget_bytes}. Use 0 to offload everything.")
        super().__init__(SparingOffloader(budget_bytes))
