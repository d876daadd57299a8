"""Built-in ops as plain JSON, and back: `[name, *arguments]`.

Saved passes hold these, so a name and the order of its arguments never change. Only the classes
listed here are ever made from a file. They are the ops that can take a step in backward.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from adept.backend.devices import CPU, Device
from adept.backend.dtypes import DType, from_numpy_dtype
from adept.capturing.evaluation import extents
from adept.graph.fields import fields_of
from adept.graph.op import Op, View
from adept.ops import conversion
from adept.ops.layers import (
    activations,
    average_pooling,
    classification,
    convolution,
    embedding,
    gelu,
    interpolation,
    linear,
    losses,
    max_pooling,
    normalization,
    padding,
    pixels,
    recurrence,
    resampling,
)
from adept.ops.pointwise import (
    arithmetic,
    rounding,
    sampling,
    selection,
    special,
    trigonometry,
    unary,
)
from adept.ops.products import distances, einsum, linalg, matmul
from adept.ops.reductions import ordering, scans, softmax, spread, sums
from adept.ops.structure import (
    diagonals,
    gathering,
    indexing,
    joining,
    reordering,
    shape,
    writing,
)
from adept.ops.structure.regions import Region
from adept.records.file import cells
from adept.records.file.cells import Json

Extent = Callable[[Any, extents.Shapes], float]


def _undoing_original(op: Any, shapes: extents.Shapes) -> float:
    before = (*shapes[0][: -len(op.size)], *op.size)
    return max(extents.resized(op, shapes), extent(op.original, [before]))


def _as_its_norm(op: Any, shapes: extents.Shapes) -> float:
    return extent(op.norm, shapes[1:3]) if shapes[0] == shapes[1] else math.inf


def _as_its_pooling(op: Any, shapes: extents.Shapes) -> float:
    return extent(op.pooling, shapes)


# By the way in which their size is bounded.
_FAMILIES: dict[Extent, dict[str, type[Op]]] = {
    extents.broadcast: {
        "dropout": activations.Dropout, "elu": activations.Elu, "glu": activations.Glu,
        "hardswish": activations.Hardswish, "hardtanh": activations.Hardtanh,
        "leaky_relu": activations.LeakyRelu, "log_sigmoid": activations.LogSigmoid,
        "mish": activations.Mish, "prelu": activations.Prelu, "relu6": activations.Relu6,
        "selu": activations.Selu, "silu": activations.Silu, "softplus": activations.Softplus,
        "add": arithmetic.Add, "addcdiv": arithmetic.Addcdiv, "addcmul": arithmetic.Addcmul,
        "div": arithmetic.Div, "lerp": arithmetic.Lerp, "logaddexp": arithmetic.Logaddexp,
        "mul": arithmetic.Mul, "neg": arithmetic.Neg, "pow": arithmetic.Pow, "sub": arithmetic.Sub,
        "soft_cross_entropy": classification.SoftCrossEntropy, "cast": conversion.Cast,
        "clone": conversion.Clone, "transfer": conversion.Transfer, "tril": diagonals.Tril,
        "triu": diagonals.Triu, "gelu": gelu.Gelu, "gelu_backward": gelu.GeluBackward,
        "tanh_gelu": gelu.TanhGelu, "cholesky": linalg.Cholesky, "det": linalg.Det,
        "inv": linalg.Inv, "logdet": linalg.Logdet, "slogdet": linalg.Slogdet, "svd": linalg.Svd,
        "binary_cross_entropy": losses.BinaryCrossEntropy,
        "binary_cross_entropy_with_logits": losses.BinaryCrossEntropyWithLogits,
        "huber_loss": losses.HuberLoss, "kl_div": losses.KlDiv, "l1loss": losses.L1Loss,
        "mse_loss": losses.MseLoss, "smooth_l1loss": losses.SmoothL1Loss,
        "layer_norm": normalization.LayerNorm,
        "log_softmax_backward": softmax.LogSoftmaxBackward,
        "rms_norm": normalization.RmsNorm, "amax": ordering.Amax, "amin": ordering.Amin,
        "kthvalue": ordering.Kthvalue, "max": ordering.Max, "max_along": ordering.MaxAlong,
        "median": ordering.Median, "median_along": ordering.MedianAlong, "min": ordering.Min,
        "min_along": ordering.MinAlong, "sort": ordering.Sort, "topk": ordering.Topk,
        "pixel_shuffle": pixels.PixelShuffle, "pixel_unshuffle": pixels.PixelUnshuffle,
        "flip": reordering.Flip, "roll": reordering.Roll, "ceil": rounding.Ceil,
        "floor": rounding.Floor, "floor_divide": rounding.FloorDivide, "fmod": rounding.Fmod,
        "frac": rounding.Frac, "remainder": rounding.Remainder, "round": rounding.Round,
        "sign": rounding.Sign, "trunc": rounding.Trunc, "trunc_divide": rounding.TruncDivide,
        "bernoulli": sampling.Bernoulli, "normal": sampling.Normal, "cumprod": scans.Cumprod,
        "cumsum": scans.Cumsum, "clamp": selection.Clamp, "masked_fill": selection.MaskedFill,
        "maximum": selection.Maximum, "minimum": selection.Minimum,
        "nan_to_num": selection.NanToNum, "where": selection.Where, "contiguous": shape.Contiguous,
        "log_softmax": softmax.LogSoftmax, "logsumexp": softmax.Logsumexp,
        "softmax": softmax.Softmax, "softmax_backward": softmax.SoftmaxBackward,
        "norm": spread.Norm, "std": spread.Std, "var": spread.Var, "mean": sums.Mean,
        "prod": sums.Prod, "sum": sums.Sum, "acos": trigonometry.Acos, "asin": trigonometry.Asin,
        "atan": trigonometry.Atan, "atan2": trigonometry.Atan2, "atanh": trigonometry.Atanh,
        "cos": trigonometry.Cos, "cosh": trigonometry.Cosh, "sin": trigonometry.Sin,
        "sinh": trigonometry.Sinh, "tan": trigonometry.Tan, "abs": unary.Abs, "erf": unary.Erf,
        "exp": unary.Exp, "exp2": unary.Exp2, "expm1": unary.Expm1, "log": unary.Log,
        "log10": unary.Log10, "log1p": unary.Log1p, "log2": unary.Log2, "logit": unary.Logit,
        "reciprocal": unary.Reciprocal, "relu": unary.Relu, "rsqrt": unary.Rsqrt,
        "sigmoid": unary.Sigmoid, "sqrt": unary.Sqrt, "square": unary.Square, "tanh": unary.Tanh,
        "acosh": trigonometry.Acosh, "asinh": trigonometry.Asinh, "hypot": trigonometry.Hypot,
        "digamma": special.Digamma, "erfc": special.Erfc, "erfinv": special.Erfinv,
        "lgamma": special.Lgamma, "ndtri": special.Ndtri, "polygamma": special.Polygamma,
        "eigh": linalg.Eigh, "pinv": linalg.Pinv, "qr": linalg.Qr,
    },
    extents.operands: {
        "cross_entropy_backward": classification.CrossEntropyBackward,
        "diagonal": diagonals.Diagonal, "gather": gathering.Gather, "index_add": gathering.IndexAdd,
        "scatter": gathering.Scatter, "scatter_add": gathering.ScatterAdd, "chunk": indexing.Chunk,
        "narrow": indexing.Narrow, "select": indexing.Select, "slice": indexing.Slice,
        "split": indexing.Split, "unbind": indexing.Unbind, "cat": joining.Cat,
        "stack": joining.Stack, "dot": matmul.Dot, "trace": matmul.Trace,
        "take_maxima": max_pooling.TakeMaxima, "permute": shape.Permute,
        "transpose": shape.Transpose,
    },
    extents.stated: {
        "nll_loss_backward": classification.NllLossBackward, "diag_embed": diagonals.DiagEmbed,
        "gather_backward": gathering.GatherBackward, "put_along": ordering.PutAlong,
        "flatten": shape.Flatten, "flatten_copy": shape.FlattenCopy, "reshape": shape.Reshape,
        "reshape_copy": shape.ReshapeCopy, "squeeze": shape.Squeeze, "strided": shape.Strided,
        "unsqueeze": shape.Unsqueeze, "view_shape": shape.ViewShape,
    },
    extents.expanded: {"expand": shape.Expand},
    extents.repeated: {
        "repeat": reordering.Repeat, "repeat_interleave": reordering.RepeatInterleave,
    },
    extents.unfolded: {"unfold": shape.Unfold},
    extents.folded: {"unfold_backward": shape.UnfoldBackward},
    extents.differenced: {"diff": scans.Diff},
    extents.padded: {"constant_pad": padding.ConstantPad, "pad": padding.Pad},
    extents.resized: {
        "adaptive_avg_pool1d": average_pooling.AdaptiveAvgPool1d,
        "adaptive_avg_pool2d": average_pooling.AdaptiveAvgPool2d,
        "adaptive_avg_pool3d": average_pooling.AdaptiveAvgPool3d,
        "interpolate": interpolation.Interpolate,
        "adaptive_max_pool1d": max_pooling.AdaptiveMaxPool1d,
        "adaptive_max_pool2d": max_pooling.AdaptiveMaxPool2d,
        "max_pool_backward": max_pooling.MaxPoolBackward,
    },
    extents.pooled: {
        "avg_pool1d": average_pooling.AvgPool1d, "avg_pool2d": average_pooling.AvgPool2d,
        "avg_pool3d": average_pooling.AvgPool3d, "max_pool1d": max_pooling.MaxPool1d,
        "max_pool2d": max_pooling.MaxPool2d, "max_pool3d": max_pooling.MaxPool3d,
    },
    extents.convolved: {
        "conv1d": convolution.Conv1d, "conv2d": convolution.Conv2d, "conv3d": convolution.Conv3d,
        "conv_transpose1d": convolution.ConvTranspose1d,
        "conv_transpose2d": convolution.ConvTranspose2d,
        "conv_transpose3d": convolution.ConvTranspose3d,
    },
    extents.convolved_for_weight: {"conv_weight_backward": convolution.ConvWeightBackward},
    extents.by_channel: {
        "batch_norm": normalization.BatchNorm, "fixed_batch_norm": normalization.FixedBatchNorm,
        "fixed_instance_norm": normalization.FixedInstanceNorm,
        "group_norm": normalization.GroupNorm, "instance_norm": normalization.InstanceNorm,
    },
    extents.multiplied: {
        "addmm": matmul.Addmm, "baddbmm": matmul.Baddbmm, "bmm": matmul.Bmm,
        "matmul": matmul.Matmul, "mm": matmul.Mm, "mv": matmul.Mv,
    },
    extents.solved: {"solve": linalg.Solve},
    extents.linear: {"linear": linear.Linear, "step_linear": recurrence.StepLinear},
    extents.outer: {"outer": matmul.Outer},
    extents.paired: {"cdist": distances.Cdist},
    extents.contracted: {
        "einsum": einsum.Einsum, "einsum_of_two": einsum.EinsumOfTwo, "tensordot": einsum.Tensordot,
    },
    extents.on_diagonal: {"on_diagonal": einsum.OnDiagonal},
    extents.looked_up: {"embedding": embedding.Embedding},
    extents.added_to_rows: {"embedding_backward": embedding.EmbeddingBackward},
    extents.indexed: {"index_select": gathering.IndexSelect, "index": indexing.Index},
    extents.written: {"write": writing.Write},
    extents.by_label: {
        "cross_entropy": classification.CrossEntropy, "nll_loss": classification.NllLoss,
    },
    extents.unindexed: {"unindex": indexing.Unindex},
    _undoing_original: {"resample_backward": resampling.ResampleBackward},
    _as_its_norm: {"normalization_backward": normalization.NormalizationBackward},
    _as_its_pooling: {"max_pool_with_indices": max_pooling.MaxPoolWithIndices},
}  # fmt: skip
CLASSES = {name: kind for family in _FAMILIES.values() for name, kind in family.items()}
_NAMES = {kind: name for name, kind in CLASSES.items()}
_EXTENTS = {kind: bound for bound, family in _FAMILIES.items() for kind in family.values()}

_DTYPES = (
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
)
_MOST_DIMENSIONS = 64


def extent(op: Op, shapes: extents.Shapes) -> float:
    """At most how many elements a listed op makes of operands with these shapes."""
    return _EXTENTS[type(op)](op, shapes)


def recipe_of(op: Op) -> Json:
    """None unless it is a listed op, with arguments that JSON can hold."""
    try:
        return _encode_op(op)
    except TypeError:
        return None


def op_from(recipe: Json) -> Op | None:
    """None unless this version knows the recipe. Its op computes on the CPU."""
    try:
        return _decode_op(recipe)
    except (cells.Damage, RecursionError):
        return None


def _encode_op(op: Op) -> Json:
    if type(op) not in _NAMES:
        raise TypeError(op.name)
    arguments = (getattr(op, field.name) for field in fields_of(type(op)))
    return [_NAMES[type(op)], *map(_encode, arguments)]


def _encode(item: Any) -> Json:
    match item:
        case np.generic():
            return _encode(item.item())
        case None | int() | float() | str():
            return cells.plain_cell(item)
        case Region():
            return {"region": [_encode(item.key), _encode(item.picks)]}
        case tuple() | list():
            return list(map(_encode, item))
        case slice():
            return {"slice": _encode((item.start, item.stop, item.step))}
        case DType():
            return {"dtype": item.name}
        case Device():
            return {"device": str(item)}
        case Op():
            return {"op": _encode_op(item)}
    if item is ...:
        return {"ellipsis": None}
    raise TypeError(type(item).__name__)


def _decode_op(recipe: Json) -> Op:
    kind = CLASSES.get(cells.text(cells.row(recipe, 1)[0]))
    if kind is None or len(fields_of(kind)) != len(recipe) - 1:
        raise cells.unexpected(recipe, "a known recipe")
    arguments = list(map(_decode, recipe[1:]))
    cells.require(all(map(_suits, fields_of(kind), arguments)), "an argument does not suit")
    return kind(*arguments)


def _decode(cell: Json) -> Any:
    match cell:
        case list():
            return tuple(map(_decode, cell))
        case {"region": [list(key), list(picks)]}:
            return Region(_decode_key(key), tuple(map(cells.flag, picks)))
        case {"slice": [start, stop, step]}:
            return slice(*map(cells.plain, (start, stop, step)))
        case {"dtype": name} if name in _DTYPES:
            return from_numpy_dtype(np.dtype(name))
        case {"device": _}:
            return CPU
        case {"op": recipe}:
            return _decode_op(recipe)
        case {"ellipsis": _}:
            return ...
    return cells.plain(cell)


def _decode_key(cell: Json) -> tuple[Any, ...]:
    key: tuple[Any, ...] = _decode(cell)
    cells.require(_is_basic(key), "a key picks elements")
    return key


def _is_basic(key: tuple[Any, ...]) -> bool:
    """Lists in a key would broadcast against each other, to any size."""
    return not any(isinstance(each, tuple) for each in key)


def _suits(field: dataclasses.Field[Any], item: Any) -> bool:
    """Ops trust their callers, so this rules out what their extents do not allow for."""
    if field.name == "key":
        return isinstance(item, tuple) and _is_basic(item)
    if field.name == "path":
        return isinstance(item, tuple) and all(isinstance(each, View) for each in item)
    is_scalar = str(field.type).removesuffix(" | None") in ("int", "float", "bool", "str")
    if is_scalar and isinstance(item, tuple):
        return False
    if field.name.startswith("dim"):
        dims = item if isinstance(item, tuple) else (item,)
        return all(isinstance(dim, int) and abs(dim) <= _MOST_DIMENSIONS for dim in dims)
    return True
