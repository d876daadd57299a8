"""Functions that rearrange, join, split and index."""

from adept.tensors.structure.indexing import IndexingMethods
from adept.tensors.structure.joining import cat, stack
from adept.tensors.structure.shape import (
    ShapeMethods,
    flatten,
    permute,
    reshape,
    squeeze,
    transpose,
    unsqueeze,
)

__all__ = ["cat", "flatten", "permute", "reshape", "squeeze", "stack", "transpose", "unsqueeze"]


class StructureMethods(IndexingMethods, ShapeMethods):
    __slots__ = ()
