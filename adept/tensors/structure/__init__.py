"""Functions that rearrange, join, split and index."""

from adept.tensors.structure.diagonals import (
    DiagonalMethods,
    diag,
    diag_embed,
    diagflat,
    diagonal,
    tril,
    triu,
)
from adept.tensors.structure.gathering import (
    GatheringMethods,
    argwhere,
    gather,
    index_add,
    index_copy,
    index_fill,
    index_put,
    index_select,
    masked_scatter,
    masked_select,
    nonzero,
    scatter,
    scatter_add,
    take,
    take_along_dim,
)
from adept.tensors.structure.indexing import IndexingMethods
from adept.tensors.structure.joining import (
    atleast_1d,
    atleast_2d,
    atleast_3d,
    cat,
    column_stack,
    concat,
    concatenate,
    dstack,
    hstack,
    row_stack,
    stack,
    vstack,
)
from adept.tensors.structure.reordering import (
    ReorderingMethods,
    flip,
    fliplr,
    flipud,
    repeat_interleave,
    roll,
    rot90,
    tile,
)
from adept.tensors.structure.shape import (
    ShapeMethods,
    broadcast_shapes,
    broadcast_tensors,
    broadcast_to,
    flatten,
    moveaxis,
    movedim,
    permute,
    ravel,
    reshape,
    squeeze,
    swapaxes,
    swapdims,
    t,
    transpose,
    unflatten,
    unsqueeze,
)
from adept.tensors.structure.splitting import (
    SplittingMethods,
    chunk,
    narrow,
    select,
    split,
    tensor_split,
    unbind,
)

__all__ = [
    "argwhere", "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shapes", "broadcast_tensors",
    "broadcast_to", "cat", "chunk", "column_stack", "concat", "concatenate", "diag", "diag_embed",
    "diagflat", "diagonal", "dstack", "flatten", "flip", "fliplr", "flipud", "gather", "hstack",
    "index_add", "index_copy", "index_fill", "index_put", "index_select", "masked_scatter",
    "masked_select", "moveaxis", "movedim", "narrow", "nonzero", "permute", "ravel",
    "repeat_interleave", "reshape", "roll", "rot90", "row_stack", "scatter", "scatter_add",
    "select", "split", "squeeze", "stack", "swapaxes", "swapdims", "t", "take", "take_along_dim",
    "tensor_split", "tile", "transpose", "tril", "triu", "unbind", "unflatten", "unsqueeze",
    "vstack",
]  # fmt: skip


class StructureMethods(
    DiagonalMethods,
    GatheringMethods,
    IndexingMethods,
    ReorderingMethods,
    ShapeMethods,
    SplittingMethods,
):
    __slots__ = ()
