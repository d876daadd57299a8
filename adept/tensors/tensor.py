"""The Tensor class. Most of its methods are the functions of the modules beside this one."""

from __future__ import annotations

import builtins
from typing import TYPE_CHECKING, Any, Self, overload

import numpy as np

from adept.backend import dtypes
from adept.backend.devices import CPU, Device
from adept.backend.dtypes import (
    DType,
    float32,
    float64,
    from_numpy_dtype,
    get_default_dtype,
    int32,
    is_floating,
)
from adept.backend.foreign import type_name
from adept.graph.activations import capture_visit
from adept.graph.node import Call
from adept.graph.sites import capture_site
from adept.graph.state import local
from adept.ops.conversion import Data, Detach, MakeLeaf
from adept.ops.pointwise import (
    arithmetic as arithmetic_ops,
    comparison as comparison_ops,
    rounding as rounding_ops,
)
from adept.ops.products.matmul import Matmul
from adept.ops.structure.shape import ViewShape
from adept.tensors import (
    conversion,
    copying,
    differentiation,
    dispatch,
    placement,
    to_numpy,
    variable_style,
)
from adept.tensors.absent import HidesAbsent
from adept.tensors.arguments import dimension
from adept.tensors.core import Size, TensorCore
from adept.tensors.creation import data as from_data, filled, sampling
from adept.tensors.dispatch import operator
from adept.tensors.grad_fn import GradFn
from adept.tensors.ingest import host_array
from adept.tensors.memory import release, sharing, writes
from adept.tensors.memory.journal import remember
from adept.tensors.memory.storage import Alias, amended, freeze_lazily
from adept.tensors.memory.writes import in_place, reshaping_in_place
from adept.tensors.pointwise import (
    arithmetic,
    comparison,
    logic,
    selection,
    special,
    trigonometry,
    unary,
)
from adept.tensors.pointwise.forms import operators, reflected
from adept.tensors.printing import describe
from adept.tensors.products import factors, matmul as products, square as square_matrices, vectors
from adept.tensors.properties import TensorProperties
from adept.tensors.reductions import (
    counting,
    histograms,
    ordering,
    runs,
    softmaxes,
    spread,
    statistics,
    sums,
)
from adept.tensors.structure import (
    diagonals,
    gathering,
    indexing,
    joining,
    reordering,
    shape as shapes,
    splitting,
)


def _is_size(x: object) -> bool:
    return type(x) is int or isinstance(x, np.integer)


def _buffer_dtype(source: Any) -> DType:
    """Those that the C++ library's buffers have are kept. The rest become floats, as in PyTorch."""
    name = np.asarray(memoryview(source) if type(source) is bytes else source).dtype.name
    return {"float32": float32, "float64": float64, "int32": int32}.get(name, get_default_dtype())


class Tensor(TensorCore, metaclass=HidesAbsent):
    """An array of numbers on a device, which can remember how it was computed.

    Make one with `adept.tensor`. `Tensor([1, 2])`, `Tensor(2, 3)` and `Tensor(array)` are float32,
    except that an array of float64 or int32 keeps its dtype. `Tensor(flat_list, props)` is as
    `props` says, and `Tensor(t)` is a view of `t`.
    """

    __slots__ = ()

    def __init__(self, *data: Any) -> None:
        if len(data) == 2 and isinstance(data[1], TensorProperties):
            self._become_leaf(*variable_style.from_flat(*data))
            return
        if data and all(_is_size(size) for size in data):
            data = (Size(data),)
        if len(data) > 1:
            raise TypeError("Tensor takes one array or list, sizes, or a list and properties.")
        source = data[0] if data else []
        if isinstance(source, TensorCore):
            self._take_place_of(dispatch.apply(ViewShape(source._array.shape), source))
            return
        if isinstance(source, Size):
            if any(size < 0 for size in source):
                raise RuntimeError(f"A tensor's sizes cannot be negative: {list(source)}.")
            array = CPU._backend.xp.zeros(source, dtype=get_default_dtype().numpy)
        elif isinstance(source, builtins.float | builtins.bool) and not hasattr(source, "dtype"):
            raise TypeError(f"Tensor takes a list or sizes. For a number, use tensor({source}).")
        else:
            bare = isinstance(source, list | tuple | range)
            array = host_array(source, get_default_dtype() if bare else _buffer_dtype(source))
        self._become_leaf(array, CPU)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        sharing.register_subclass(cls)

    def __dir__(self) -> list[str]:
        return list({*dir(type(self)), *vars(self)})

    # Derivatives and the backward pass lie in lower layers, and reach these through a tensor.
    _amended = amended
    _sum_over = sums.sum_over
    _refresh = writes.refresh
    __hash__ = object.__hash__
    __repr__ = describe

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        return tuple.__new__(Size, self._array.shape)

    @property
    def ndim(self) -> builtins.int:
        """The number of dimensions."""
        ndim: builtins.int = self._array.ndim
        return ndim

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return from_numpy_dtype(self._array.dtype)

    @property
    def device(self) -> Device:
        """Where the values live."""
        return self._device

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether the tensor is on a GPU."""
        return self._device is not CPU

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether the tensor is in host memory."""
        return self._device is CPU

    is_meta = is_mps = is_nested = is_quantized = is_sparse = is_xpu = property(
        lambda self: False, doc="False: tensors are dense, and on the CPU or a CUDA GPU."
    )

    def is_complex(self) -> builtins.bool:
        """False: there are no complex tensors."""
        return False

    def pin_memory(self) -> Self:
        """The tensor itself. In PyTorch this only makes a later copy to a GPU quicker."""
        return self

    def get_device(self) -> builtins.int:
        """The index of the tensor's GPU, or -1 on the CPU."""
        return -1 if self._device.index is None else self._device.index

    @overload
    def size(self) -> Size: ...
    @overload
    def size(self, dim: builtins.int) -> builtins.int: ...
    def size(self, dim: builtins.int | None = None) -> Size | builtins.int:
        """The shape, or the size of one dimension."""
        return self.shape if dim is None else self.shape[self._existing(dim)]

    def _existing(self, dim: builtins.int) -> builtins.int:
        if not self._array.shape:
            raise IndexError(f"A 0-d tensor has no dimension {dim}.")
        return dimension(dim, self.ndim)

    def dim(self) -> builtins.int:
        """The number of dimensions."""
        return self.ndim

    ndimension = dim

    def element_size(self) -> builtins.int:
        """The size of one element, in bytes."""
        return self.dtype.itemsize

    itemsize = property(element_size)

    @property
    def nbytes(self) -> builtins.int:
        """The size of all the elements, in bytes."""
        return self.numel() * self.dtype.itemsize

    def __len__(self) -> builtins.int:
        if not self._array.shape:
            raise TypeError("A 0-d tensor has no length. Use .item() for its number.")
        length: builtins.int = self._array.shape[0]
        return length

    def __format__(self, spec: str) -> str:
        if self.ndim == 0 and not release.is_released(self):
            self._announce_read("format")
            return format(self._device._backend.download(self._live_array()).item(), spec)
        return object.__format__(self, spec)

    @property
    def name(self) -> str | None:
        """A name for the viewer. Left at None, one is taken from the module or the source."""
        identity = None if self._value is None else self._value.identity
        return None if identity is None else identity.name

    @name.setter
    def name(self, name: str | None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"A tensor's name is a string, not {type(name).__name__}.")
        identity = self._identity()
        remember(self)
        identity.name = name

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether backward computes a gradient for this tensor."""
        if self._alias is not None:
            self._catch_up()
        return self._requires_grad

    @requires_grad.setter
    def requires_grad(self, requires_grad: builtins.bool) -> None:
        self.requires_grad_(requires_grad)

    def _catch_up(self) -> None:
        """A view's history changes when its base is written to."""
        if self._alias is not None and self._alias.base is not None:
            self._live_array()

    def requires_grad_(self, requires_grad: builtins.bool = True) -> Self:
        """Make this leaf ask for a gradient, or stop asking. Returns it."""
        if self.requires_grad == requires_grad:
            return self
        if self._node is not None:
            raise RuntimeError(
                "Only a leaf's requires_grad can change. Use .detach() to cut a computed tensor "
                "from its history."
            )
        if not is_floating(self._array.dtype):
            raise RuntimeError(
                f"Only floating-point tensors can require grad, and this one is {self.dtype.name}. "
                "Write 2.0 rather than 2, or convert with .float()."
            )
        before, identity, state = self._current_value(), self._identity(), local.state
        remember(self)
        self._requires_grad = builtins.bool(requires_grad)
        self._new_version()
        if self._alias is not None:  # a leaf has no base to take its history from
            self._alias = Alias(self._alias.storage, self._alias.path)
        site = capture_site()
        identity.site = identity.site or site
        if state.recorders and self._recorders:
            after, visit = self._current_value(), capture_visit(2)[1:]
            call = Call(MakeLeaf(), [before], [after], site, state.scope, True, *visit)
            for recorder in state.recorders:
                recorder.on_op(call, [freeze_lazily(self)] * 2)
        return self

    def detach_(self) -> Self:
        """Cut this tensor from its history, so that it is a leaf that needs no gradient."""
        if self._alias is not None and self._alias.base is not None:
            raise RuntimeError("A view cannot be detached in place. Use .detach().")
        writes._adopt_history(self, dispatch.apply(Detach(), self))
        return self

    @property
    def retains_grad(self) -> builtins.bool:
        """Whether `retain_grad()` was called on this computed tensor."""
        value, node = self._current_value(), self._node
        hooks = node.hooks.get(value) if node is not None and node.hooks else None
        return hooks is not None and hooks.retainer is not None

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether the tensor has no history: it was made directly, or needs no gradient."""
        return self.grad_fn is None

    @property
    def grad_fn(self) -> GradFn | None:
        """The op that computed this tensor; None for a leaf."""
        self._catch_up()
        return None if self._node is None else GradFn(self._node)

    @property
    def grad(self) -> Tensor | None:
        """The sum of the gradients that backward passes have left here; None before the first."""
        if self._grad is not None:
            identity = self._identity()
            remember(self)
            identity.grad_was_read = True
        return self._grad

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None:
            if not isinstance(gradient, Tensor):
                raise TypeError(f".grad takes a tensor or None, not {type_name(gradient)}.")
            for quality in ("shape", "dtype", "device"):
                if getattr(gradient, quality) != getattr(self, quality):
                    raise RuntimeError(
                        f".grad must have the tensor's {quality}, {getattr(self, quality)}, "
                        f"not {getattr(gradient, quality)}."
                    )
        remember(self)
        self._grad = gradient

    @property
    def data(self) -> Tensor:
        """A view of the values through which no gradient flows, and writes leave no history."""
        return dispatch.apply(Data(), self)

    @data.setter
    def data(self, source: Tensor) -> None:
        if not isinstance(source, Tensor):
            raise TypeError(f".data takes a tensor, not {type_name(source)}.")
        if self._requires_grad and not source.dtype.is_floating_point:
            raise RuntimeError("A tensor that requires grad needs floating-point .data.")
        writes.rebind(self, source)

    # Element by element.
    add, add_ = arithmetic.add, in_place(arithmetic.add)
    sub, sub_ = arithmetic.sub, in_place(arithmetic.sub)
    mul, mul_ = arithmetic.mul, in_place(arithmetic.mul)
    div, div_ = arithmetic.div, in_place(arithmetic.div)
    floor_divide, floor_divide_ = arithmetic.floor_divide, in_place(arithmetic.floor_divide)
    remainder, remainder_ = arithmetic.remainder, in_place(arithmetic.remainder)
    fmod, fmod_ = arithmetic.fmod, in_place(arithmetic.fmod)
    pow, pow_ = arithmetic.pow, in_place(arithmetic.pow)
    neg, neg_ = arithmetic.neg, in_place(arithmetic.neg)
    positive = arithmetic.positive
    addcmul, addcmul_ = arithmetic.addcmul, in_place(arithmetic.addcmul)
    addcdiv, addcdiv_ = arithmetic.addcdiv, in_place(arithmetic.addcdiv)
    lerp, lerp_ = arithmetic.lerp, in_place(arithmetic.lerp)
    logaddexp = arithmetic.logaddexp
    subtract, subtract_ = sub, sub_
    multiply, multiply_ = mul, mul_
    divide, divide_ = div, div_
    true_divide, true_divide_ = arithmetic.true_divide, in_place(arithmetic.true_divide)
    negative, negative_ = neg, neg_
    __add__, __radd__, __iadd__ = operators(arithmetic_ops.Add())
    __sub__, __rsub__, __isub__ = operators(arithmetic_ops.Sub())
    __mul__, __rmul__, __imul__ = operators(arithmetic_ops.Mul())
    __truediv__, __rtruediv__, __itruediv__ = operators(arithmetic_ops.Div())
    __floordiv__, __rfloordiv__, __ifloordiv__ = operators(rounding_ops.FloorDivide())
    __mod__, __rmod__, __imod__ = operators(rounding_ops.Remainder())
    __pow__, __rpow__, __ipow__ = operators(arithmetic_ops.Pow())
    __neg__, __pos__ = neg, positive

    abs, abs_ = unary.abs, in_place(unary.abs)
    sign, sign_ = unary.sign, in_place(unary.sign)
    reciprocal, reciprocal_ = unary.reciprocal, in_place(unary.reciprocal)
    square, square_ = unary.square, in_place(unary.square)
    sqrt, sqrt_ = unary.sqrt, in_place(unary.sqrt)
    rsqrt, rsqrt_ = unary.rsqrt, in_place(unary.rsqrt)
    exp, exp_ = unary.exp, in_place(unary.exp)
    exp2, exp2_ = unary.exp2, in_place(unary.exp2)
    expm1, expm1_ = unary.expm1, in_place(unary.expm1)
    log, log_ = unary.log, in_place(unary.log)
    log1p, log1p_ = unary.log1p, in_place(unary.log1p)
    log2, log2_ = unary.log2, in_place(unary.log2)
    log10, log10_ = unary.log10, in_place(unary.log10)
    erf, erf_ = unary.erf, in_place(unary.erf)
    tanh, tanh_ = unary.tanh, in_place(unary.tanh)
    sigmoid, sigmoid_ = unary.sigmoid, in_place(unary.sigmoid)
    logit, logit_ = unary.logit, in_place(unary.logit)
    relu, relu_ = unary.relu, unary.relu_
    floor, floor_ = unary.floor, in_place(unary.floor)
    ceil, ceil_ = unary.ceil, in_place(unary.ceil)
    trunc, trunc_ = unary.trunc, in_place(unary.trunc)
    round, round_ = unary.round, in_place(unary.round)
    frac, frac_ = unary.frac, in_place(unary.frac)
    absolute, absolute_ = abs, abs_
    sgn, sgn_ = sign, sign_
    fix, fix_ = trunc, trunc_
    __abs__ = abs

    sin, sin_ = trigonometry.sin, in_place(trigonometry.sin)
    cos, cos_ = trigonometry.cos, in_place(trigonometry.cos)
    tan, tan_ = trigonometry.tan, in_place(trigonometry.tan)
    asin, asin_ = trigonometry.asin, in_place(trigonometry.asin)
    acos, acos_ = trigonometry.acos, in_place(trigonometry.acos)
    atan, atan_ = trigonometry.atan, in_place(trigonometry.atan)
    atan2, atan2_ = trigonometry.atan2, in_place(trigonometry.atan2)
    sinh, sinh_ = trigonometry.sinh, in_place(trigonometry.sinh)
    cosh, cosh_ = trigonometry.cosh, in_place(trigonometry.cosh)
    atanh, atanh_ = trigonometry.atanh, in_place(trigonometry.atanh)
    asinh, asinh_ = trigonometry.asinh, in_place(trigonometry.asinh)
    acosh, acosh_ = trigonometry.acosh, in_place(trigonometry.acosh)
    hypot, hypot_ = trigonometry.hypot, in_place(trigonometry.hypot)
    sinc, sinc_ = trigonometry.sinc, in_place(trigonometry.sinc)
    deg2rad, deg2rad_ = trigonometry.deg2rad, in_place(trigonometry.deg2rad)
    rad2deg, rad2deg_ = trigonometry.rad2deg, in_place(trigonometry.rad2deg)
    arcsin, arcsin_ = asin, asin_
    arccos, arccos_ = acos, acos_
    arctan, arctan_ = atan, atan_
    arctan2, arctan2_ = atan2, atan2_
    arctanh, arctanh_ = atanh, atanh_
    arcsinh, arcsinh_ = asinh, asinh_
    arccosh, arccosh_ = acosh, acosh_

    erfc, erfc_ = special.erfc, in_place(special.erfc)
    erfinv, erfinv_ = special.erfinv, in_place(special.erfinv)
    lgamma, lgamma_ = special.lgamma, in_place(special.lgamma)
    digamma, digamma_ = special.digamma, in_place(special.digamma)
    xlogy, xlogy_ = special.xlogy, in_place(special.xlogy)
    polygamma = special.polygamma_method

    eq, eq_ = comparison.eq, in_place(comparison.eq)
    ne, ne_ = comparison.ne, in_place(comparison.ne)
    lt, lt_ = comparison.lt, in_place(comparison.lt)
    le, le_ = comparison.le, in_place(comparison.le)
    gt, gt_ = comparison.gt, in_place(comparison.gt)
    ge, ge_ = comparison.ge, in_place(comparison.ge)
    isnan = comparison.isnan
    isinf = comparison.isinf
    isfinite = comparison.isfinite
    isposinf = comparison.isposinf
    isneginf = comparison.isneginf
    isclose = comparison.isclose
    allclose = comparison.allclose
    equal = comparison.equal
    not_equal, not_equal_ = ne, ne_
    less, less_ = lt, lt_
    less_equal, less_equal_ = le, le_
    greater, greater_ = gt, gt_
    greater_equal, greater_equal_ = ge, ge_
    __eq__ = operator(comparison_ops.Eq())  # type: ignore[assignment]
    __ne__ = operator(comparison_ops.Ne())  # type: ignore[assignment]
    __lt__, __le__ = operator(comparison_ops.Lt()), operator(comparison_ops.Le())
    __gt__, __ge__ = operator(comparison_ops.Gt()), operator(comparison_ops.Ge())

    logical_and, logical_and_ = logic.logical_and, in_place(logic.logical_and)
    logical_or, logical_or_ = logic.logical_or, in_place(logic.logical_or)
    logical_xor, logical_xor_ = logic.logical_xor, in_place(logic.logical_xor)
    logical_not, logical_not_ = logic.logical_not, in_place(logic.logical_not)
    bitwise_and, bitwise_and_ = logic.bitwise_and, in_place(logic.bitwise_and)
    bitwise_or, bitwise_or_ = logic.bitwise_or, in_place(logic.bitwise_or)
    bitwise_xor, bitwise_xor_ = logic.bitwise_xor, in_place(logic.bitwise_xor)
    bitwise_not, bitwise_not_ = logic.bitwise_not, in_place(logic.bitwise_not)
    bitwise_left_shift = logic.bitwise_left_shift
    bitwise_left_shift_ = in_place(bitwise_left_shift)
    bitwise_right_shift = logic.bitwise_right_shift
    bitwise_right_shift_ = in_place(bitwise_right_shift)
    __and__, __rand__, __iand__ = operators(comparison_ops.BitwiseAnd())
    __or__, __ror__, __ior__ = operators(comparison_ops.BitwiseOr())
    __xor__, __rxor__, __ixor__ = operators(comparison_ops.BitwiseXor())
    __lshift__, __rlshift__, __ilshift__ = operators(comparison_ops.BitwiseLeftShift())
    __rshift__, __rrshift__, __irshift__ = operators(comparison_ops.BitwiseRightShift())
    __invert__ = bitwise_not

    masked_fill, masked_fill_ = selection.masked_fill, in_place(selection.masked_fill)
    maximum = selection.maximum
    minimum = selection.minimum
    fmax = selection.fmax
    fmin = selection.fmin
    clamp, clamp_ = selection.clamp, in_place(selection.clamp)
    clamp_min, clamp_min_ = selection.clamp_min, in_place(selection.clamp_min)
    clamp_max, clamp_max_ = selection.clamp_max, in_place(selection.clamp_max)
    nan_to_num, nan_to_num_ = selection.nan_to_num, in_place(selection.nan_to_num)
    clip, clip_ = clamp, clamp_
    where = selection.where_method

    # Products, and square matrices.
    matmul = products.matmul
    mm = products.mm
    bmm = products.bmm
    mv = products.mv
    dot = products.dot
    outer = products.outer
    trace = products.trace
    addmm, addmm_ = products.addmm, in_place(products.addmm)
    baddbmm, baddbmm_ = products.baddbmm, in_place(products.baddbmm)
    __matmul__, __rmatmul__ = operator(Matmul()), reflected(Matmul())

    cross = vectors.cross
    kron = vectors.kron

    inverse = square_matrices.inverse
    det = square_matrices.det
    logdet = square_matrices.logdet
    slogdet = square_matrices.slogdet
    cholesky = square_matrices.cholesky
    matrix_exp = factors.matrix_exp
    pinverse = factors.pinverse
    svd = factors.svd

    # Along dimensions.
    sum = sums.sum
    mean = sums.mean
    nansum = sums.nansum
    nanmean = sums.nanmean
    prod = sums.prod
    any = sums.any
    all = sums.all
    count_nonzero = sums.count_nonzero
    cumsum, cumsum_ = sums.cumsum, in_place(sums.cumsum)
    cumprod, cumprod_ = sums.cumprod, in_place(sums.cumprod)
    diff = sums.diff

    var = spread.var
    std = spread.std
    norm = spread.norm
    dist = spread.dist

    max = ordering.max
    min = ordering.min
    amax = ordering.amax
    amin = ordering.amin
    aminmax = ordering.aminmax
    argmax = ordering.argmax
    argmin = ordering.argmin
    median = ordering.median
    kthvalue = ordering.kthvalue
    topk = ordering.topk
    sort = ordering.sort
    argsort = ordering.argsort

    cummax = runs.cummax
    cummin = runs.cummin
    mode = runs.mode
    scatter_reduce, scatter_reduce_ = runs.scatter_reduce, in_place(runs.scatter_reduce)

    softmax = softmaxes.softmax
    log_softmax = softmaxes.log_softmax
    logsumexp = softmaxes.logsumexp

    quantile = statistics.quantile
    cov = statistics.cov
    corrcoef = statistics.corrcoef

    unique = counting.unique
    unique_consecutive = counting.unique_consecutive
    bincount = counting.bincount

    histc = histograms.histc
    histogram = histograms.histogram

    # Rearranging, indexing and splitting.
    reshape = shapes.reshape
    reshape_as = shapes.reshape_as
    view = shapes.view
    view_as = shapes.view_as
    is_contiguous = shapes.is_contiguous
    contiguous = shapes.contiguous
    stride = shapes.stride
    flatten = shapes.flatten
    ravel = shapes.ravel
    unflatten = shapes.unflatten
    squeeze = shapes.squeeze
    squeeze_ = reshaping_in_place(squeeze)
    unsqueeze = shapes.unsqueeze
    unsqueeze_ = reshaping_in_place(unsqueeze)
    permute = shapes.permute
    transpose = swapdims = shapes.transpose
    transpose_ = swapdims_ = reshaping_in_place(transpose)
    swapaxes = shapes.swapaxes
    swapaxes_ = reshaping_in_place(swapaxes)
    t = shapes.t
    t_ = reshaping_in_place(t)
    movedim = moveaxis = shapes.movedim
    expand = shapes.expand
    expand_as = shapes.expand_as
    broadcast_to = shapes.broadcast_to
    unfold = shapes.unfold
    if TYPE_CHECKING:
        T: Tensor
        mT: Tensor
    else:
        T = property(shapes.reverse_dimensions)
        mT = property(shapes.transpose_matrices)

    __getitem__ = indexing.get_item
    __setitem__ = indexing.set_item
    __iter__ = indexing.rows
    __reversed__ = indexing.reversed_rows
    __contains__ = indexing.contains
    copy_ = indexing.copy_
    fill_ = indexing.fill_
    zero_ = indexing.zero_

    gather = gathering.gather
    take_along_dim = gathering.take_along_dim
    take = gathering.take
    scatter = gathering.scatter
    scatter_ = in_place(scatter)
    scatter_add = gathering.scatter_add
    scatter_add_ = in_place(scatter_add)
    index_select = gathering.index_select
    index_add = gathering.index_add
    index_add_ = in_place(index_add)
    index_copy = gathering.index_copy
    index_copy_ = gathering.index_copy_
    index_fill = gathering.index_fill
    index_fill_ = gathering.index_fill_
    index_put = gathering.index_put
    index_put_ = gathering.index_put_
    masked_select = gathering.masked_select
    masked_scatter = gathering.masked_scatter
    masked_scatter_ = gathering.masked_scatter_
    nonzero = gathering.nonzero
    argwhere = gathering.argwhere

    select = splitting.select
    narrow = splitting.narrow
    split = splitting.split_method
    chunk = splitting.chunk
    tensor_split = splitting.tensor_split
    unbind = splitting.unbind

    flip = reordering.flip
    fliplr = reordering.fliplr
    flipud = reordering.flipud
    rot90 = reordering.rot90
    roll = reordering.roll
    repeat = reordering.repeat
    tile = reordering.tile
    repeat_interleave = reordering.repeat_interleave

    tril = diagonals.tril
    tril_ = in_place(tril)
    triu = diagonals.triu
    triu_ = in_place(triu)
    diagonal = diagonals.diagonal
    diag_embed = diagonals.diag_embed
    diag = diagonals.diag
    diagflat = diagonals.diagflat
    fill_diagonal_ = diagonals.fill_diagonal_

    # New tensors, and random numbers.
    new = from_data.new
    new_tensor = from_data.new_tensor

    new_full = filled.new_full
    new_zeros = filled.new_zeros
    new_ones = filled.new_ones
    new_empty = filled.new_empty

    bernoulli, bernoulli_ = sampling.bernoulli, sampling.bernoulli_
    multinomial = sampling.multinomial
    uniform_ = sampling.uniform_
    normal_ = sampling.normal_
    exponential_ = sampling.exponential_
    random_ = sampling.random_

    # Gradients.
    backward = differentiation.backward
    register_hook = differentiation.register_hook
    retain_grad = differentiation.retain_grad

    # Other devices, libraries and processes.
    cuda = placement.cuda
    __dlpack__ = placement.dlpack
    __dlpack_device__ = placement.dlpack_device

    numpy = to_numpy.numpy
    __array__ = to_numpy.as_array
    __array_function__ = to_numpy.in_function
    __array_ufunc__ = to_numpy.in_ufunc
    __array_priority__ = 1000  # for libraries that go by it, so that `other * tensor` comes to us
    __buffer__ = to_numpy.as_buffer  # Python 3.12 and later

    __copy__ = copying.shallow_copy
    __deepcopy__ = copying.deep_copy
    __reduce__ = copying.reduce
    __setstate__ = copying.set_state

    release_data = release.release_data

    share_memory = share_memory_ = sharing.share_memory
    is_shared = sharing.is_shared
    share_filename = sharing.share_filename
    from_shared_mem_file = staticmethod(sharing.from_shared_mem_file)
    inc_shared_refcounter = sharing.inc_shared_refcounter
    dec_shared_refcounter = sharing.dec_shared_refcounter

    # The C++ library's spellings.
    empty = staticmethod(variable_style.empty)
    zero = staticmethod(variable_style.zero)
    uniform = staticmethod(variable_style.uniform)
    normal = staticmethod(variable_style.normal)
    stack = staticmethod(joining.stack)
    properties = variable_style.properties
    gpu = variable_style.gpu
    copy_from = variable_style.copy_from
    at = variable_style.at
    transpose2d = variable_style.transpose2d
    softmax_last_dim = variable_style.softmax_last_dim
    max_last_dim = variable_style.max_last_dim

    # Conversion. From here on, `int`, `float`, `bool` and `type` are methods.
    clone = conversion.clone
    detach = conversion.detach
    numel = nelement = conversion.numel
    is_floating_point = conversion.is_floating_point
    to = conversion.to
    type = conversion.type_method
    type_as = conversion.type_as
    cpu = conversion.cpu
    item = conversion.item
    tolist = conversion.tolist
    half = conversion.caster(dtypes.float16)
    bfloat16 = conversion.caster(dtypes.bfloat16)
    float = conversion.caster(dtypes.float32)
    double = conversion.caster(dtypes.float64)
    byte = conversion.caster(dtypes.uint8)
    char = conversion.caster(dtypes.int8)
    short = conversion.caster(dtypes.int16)
    int = conversion.caster(dtypes.int32)
    long = conversion.caster(dtypes.int64)
    bool = conversion.caster(dtypes.bool_)
    __bool__ = conversion.as_bool
    __float__ = conversion.as_float
    __int__ = conversion.as_int
    __index__ = conversion.as_index


# The modules that supply the methods cannot import this one, yet they make tensors.
TensorCore._plain = Tensor
