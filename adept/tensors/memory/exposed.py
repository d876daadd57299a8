"""Values in memory that others can read and write."""

from __future__ import annotations

from adept.backend.base import Array
from adept.graph.values import Held
from adept.ops.structure.regions import WHOLE
from adept.tensors.memory.storage import Path, Storage


class ExposedStorage(Storage):
    """Others may write at any time, so writes happen in place and holders take copies."""

    __slots__ = ()

    @classmethod
    def take_over(cls, storage: Storage, array: Array) -> None:
        """Move a storage to an array that others see. Its tensors follow at their next read."""
        storage.replace(array)
        storage.writable = True
        storage.__class__ = cls

    def hold(self, view: Array) -> Array:
        return self.device._backend.copy(view)

    def keep(self, view: Array, path: Path) -> Held:
        return self.hold(view)

    def replace(self, array: Array) -> None:
        self.write((), WHOLE, array, ())
