"""The Tensor class. Its methods come from the modules beside this one, a family each."""

from __future__ import annotations

import builtins
from typing import Any, Self, overload

import numpy as np

from adept.backend.devices import CPU, Device
from adept.backend.dtypes import DType, float32, float64, from_numpy_dtype, get_default_dtype, int32
from adept.graph.node import Call, Node
from adept.graph.sites import capture_site
from adept.graph.state import local
from adept.ops.conversion import Data, Detach, MakeLeaf
from adept.ops.structure.shape import ViewShape
from adept.tensors import dispatch
from adept.tensors.arguments import dimension
from adept.tensors.conversion import ConversionMethods
from adept.tensors.copying import CopyMethods
from adept.tensors.core import Size, TensorCore
from adept.tensors.creation import CreationMethods
from adept.tensors.differentiation import DifferentiationMethods
from adept.tensors.ingest import host_array
from adept.tensors.memory import writes
from adept.tensors.memory.journal import remember
from adept.tensors.memory.release import ReleaseMethods, is_released
from adept.tensors.memory.sharing import SharingMethods
from adept.tensors.memory.storage import Alias, freeze_lazily
from adept.tensors.placement import PlacementMethods
from adept.tensors.pointwise import PointwiseMethods
from adept.tensors.printing import describe
from adept.tensors.products import ProductMethods
from adept.tensors.properties import TensorProperties
from adept.tensors.reductions import ReductionMethods
from adept.tensors.structure import StructureMethods
from adept.tensors.to_numpy import NumpyMethods
from adept.tensors.variable_style import VariableStyleMethods, from_flat


class GradFn:
    """The op that computed a tensor, as `tensor.grad_fn` shows it."""

    def __init__(self, node: Node) -> None:
        self._node = node

    def name(self) -> str:
        """Such as "MulBackward"."""
        words = self._node.call.op.name.split("_")
        return "".join(word[:1].upper() + word[1:] for word in words) + "Backward"

    @property
    def next_functions(self) -> tuple[tuple[GradFn | None, int], ...]:
        """Per tensor operand: the op that made it (None for a leaf), and which output it was."""
        inputs = self._node.call.inputs
        pairs = zip(map(self._node.parent, range(len(inputs))), inputs)
        return tuple(
            (None, 0) if parent is None else (GradFn(parent), parent.call.outputs.index(value))
            for parent, value in pairs
            if hasattr(value, "shape")
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GradFn) and other._node is self._node

    def __hash__(self) -> int:
        return hash(self._node)

    def __repr__(self) -> str:
        return f"<{self.name()}>"


def _is_size(x: object) -> bool:
    return type(x) is int or isinstance(x, np.integer)


def _buffer_dtype(source: Any) -> DType:
    """Those that the C++ library's buffers have are kept. The rest become floats, as in PyTorch."""
    name = np.asarray(memoryview(source) if type(source) is bytes else source).dtype.name
    return {"float32": float32, "float64": float64, "int32": int32}.get(name, get_default_dtype())


class Tensor(
    ConversionMethods,
    CopyMethods,
    CreationMethods,
    DifferentiationMethods,
    NumpyMethods,
    PlacementMethods,
    PointwiseMethods,
    ProductMethods,
    ReductionMethods,
    ReleaseMethods,
    SharingMethods,
    StructureMethods,
    VariableStyleMethods,
    TensorCore,
):
    """An array of numbers on a device, which can remember how it was computed.

    Make one with `adept.tensor`. `Tensor([1, 2])`, `Tensor(2, 3)` and `Tensor(array)` are float32,
    except that an array of float64 or int32 keeps its dtype. `Tensor(flat_list, props)` is as
    `props` says, and `Tensor(t)` is a view of `t`.
    """

    __slots__ = ()

    def __init__(self, *data: Any) -> None:
        if len(data) == 2 and isinstance(data[1], TensorProperties):
            self._become_leaf(*from_flat(*data))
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

    _apply = staticmethod(dispatch.apply)  # how a derivative reaches other ops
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
        if self.ndim == 0 and not is_released(self):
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
        if self._array.dtype.kind != "f":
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
            call = Call(MakeLeaf(), [before], [self._current_value()], site, state.scope, True)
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
                raise TypeError(f".grad takes a tensor or None, not {type(gradient).__name__}.")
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
            raise TypeError(f".data takes a tensor, not {type(source).__name__}.")
        if self._requires_grad and not source.dtype.is_floating_point:
            raise RuntimeError("A tensor that requires grad needs floating-point .data.")
        writes.rebind(self, source)


# The modules that supply the methods cannot import this one, yet they make tensors.
TensorCore._plain = Tensor
