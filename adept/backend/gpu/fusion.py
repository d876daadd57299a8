"""Fusing array code into few GPU kernels, without writing it a second time.

On a GPU, each launch and each pass over memory costs more than the arithmetic. So the code that
the CPU runs is given `Lazy` arrays, which only note down elementwise steps. When a sum or a result
needs the numbers, all the steps behind it become one kernel. Anything else runs as usual.

An in-place operator gives its Lazy a new expression and writes to no memory. So fused code must
not count on a write showing in a view.
"""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from adept.backend.array_api import METHODS
from adept.backend.base import Array, Shape
from adept.backend.gpu.kernels import COMPARISONS, STEPS, Instruction, Kernel

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend

_NAMES = {np.dtype(name): name for name in ("bool", "float32", "float64")}
_BOOL = np.dtype(bool)


@dataclasses.dataclass(eq=False, slots=True)
class _Term:
    """An array or a number, or until it is computed a step on other terms."""

    array: Array
    shape: Shape
    dtype: np.dtype[Any]
    name: str = ""
    operands: Sequence[_Term] = ()


class Lazy:
    """Stands in for an array on `gpu`."""

    __slots__ = ("gpu", "term")
    __array_ufunc__ = None  # so that `array * lazy` comes to us

    def __init__(self, gpu: GpuBackend, term: _Term) -> None:
        self.gpu, self.term = gpu, term

    shape = property(lambda self: self.term.shape)
    dtype = property(lambda self: self.term.dtype)
    ndim = property(lambda self: len(self.term.shape))
    size = property(lambda self: math.prod(self.term.shape))
    itemsize = property(lambda self: self.term.dtype.itemsize)
    T = property(lambda self: self.transpose())

    def __getitem__(self, key: Any) -> Any:
        return _eagerly(self.gpu, operator.getitem, self, key)

    def copy(self, order: str = "C") -> Any:
        if self.term.array is None and self.dtype.kind == "f":
            return _operator("mul", "", self, 1.0)  # a step, and so an array, of its own
        return _eagerly(self.gpu, operator.methodcaller("copy", order=order), self)

    def reshape(self, *shape: Any) -> Any:
        if self.shape in (shape, *shape):
            return Lazy(self.gpu, self.term)
        return _eagerly(self.gpu, operator.methodcaller("reshape", *shape), self)

    def sum(self, axis: Any = None, keepdims: bool = False, **options: Any) -> Any:
        """The steps run inside the reduction, so what they give is never stored."""
        term = self.term
        if term.array is not None or options or axis == () or self.size < 2 or term.dtype == _BOOL:
            total = operator.methodcaller("sum", axis=axis, keepdims=keepdims, **options)
            return _eagerly(self.gpu, total, self)
        return lazy(self.gpu, self.gpu.launch_sum(*_kernel([term]), axis, keepdims))


def lazy(gpu: GpuBackend, item: Any) -> Any:
    """A Lazy for an array, and anything else as it is."""
    if type(item) is tuple:
        return tuple([lazy(gpu, each) for each in item])
    is_array = type(item) is gpu.array_type
    return Lazy(gpu, _Term(item, item.shape, item.dtype)) if is_array else item


def computed(items: Iterable[Any]) -> list[Any]:
    """`items`, with its array for each Lazy. Those of one shape come from one kernel."""
    items = list(items)
    waiting: dict[Shape, dict[_Term, GpuBackend]] = {}
    for item in items:
        if type(item) is Lazy and item.term.array is None:
            waiting.setdefault(item.shape, {})[item.term] = item.gpu
    # The smallest first, so that a row's statistic is not worked out again for each element.
    for shape in sorted(waiting, key=math.prod):
        terms, gpu = list(waiting[shape]), next(iter(waiting[shape].values()))
        kernel, inputs = _kernel(terms)
        is_plain = len(kernel.steps) == 1  # then the library has this kernel already
        arrays = kernel.evaluate(gpu.xp, inputs) if is_plain else gpu.launch(kernel, inputs)
        for term, array in zip(terms, arrays):
            term.array, term.operands = array, ()
    return [_array_of(item) for item in items]


def _array_of(item: Any) -> Any:
    if type(item) is Lazy:
        return item.term.array
    return type(item)(computed(item)) if type(item) in (tuple, list) else item


def _kernel(outputs: Sequence[_Term]) -> tuple[Kernel, list[Any]]:
    """The kernel that computes these terms, and the arrays and numbers that it takes."""
    terms: dict[_Term, None] = {}
    for output in outputs:
        _gather(output, terms)
    given = [term for term in terms if term.array is not None]
    pending = [term for term in terms if term.array is None]
    variables = {term: at for at, term in enumerate(given + pending)}
    steps = [
        Instruction(
            term.name, tuple([variables[each] for each in term.operands]), _NAMES[term.dtype]
        )
        for term in pending
    ]
    inputs = tuple([_NAMES[term.dtype] for term in given])
    kernel = Kernel(inputs, tuple(steps), tuple([variables[term] for term in outputs]))
    return kernel, [term.array for term in given]


def _gather(term: _Term, terms: dict[_Term, None]) -> None:
    """Add `term`, after those that it is computed from."""
    if term not in terms:
        for operand in term.operands:
            _gather(operand, terms)
        terms[term] = None


def _step(name: str, operands: Sequence[Any]) -> _Term | None:
    """The term for a step, unless it needs anything but one float dtype, booleans and numbers."""
    if any(type(each) not in (Lazy, float, int) for each in operands):
        return None
    arrays = [each.term for each in operands if type(each) is Lazy]
    reals, shapes = {each.dtype for each in arrays} - {_BOOL}, {each.shape for each in arrays}
    if len(reals) != 1 or (real := reals.pop()) not in _NAMES:
        return None
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    terms = [x.term if type(x) is Lazy else _Term(float(x), (), real) for x in operands]
    return _Term(None, shape, _BOOL if name in COMPARISONS else real, name, terms)


def _eagerly(gpu: GpuBackend, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return lazy(gpu, function(*computed(args), **kwargs))


def _apply(
    gpu: GpuBackend, name: str, function: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    out = kwargs.pop("out", None) if isinstance(kwargs.get("out"), Lazy | None) else None
    term = _step(name, args) if name in STEPS and not kwargs else None
    result: Any = _eagerly(gpu, function, *args, **kwargs) if term is None else Lazy(gpu, term)
    if out is None:
        return result
    if result.shape != out.shape:
        raise ValueError(f"a result of shape {result.shape} does not fit one of shape {out.shape}")
    out.term = (result if result.dtype == out.dtype else result.astype(out.dtype)).term
    return out


def lazy_aware(**functions: Any) -> SimpleNamespace:
    """An array module whose functions also take Lazy arrays."""

    def aware(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def either(*args: Any, **kwargs: Any) -> Any:
            for arg in args:
                if type(arg) is Lazy:
                    return _apply(arg.gpu, name, function, *args, **kwargs)
            return function(*args, **kwargs)

        return either

    return SimpleNamespace(**{name: aware(name, each) for name, each in functions.items()})


_OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "neg": "negative",
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater",
    "ge": "greater_equal", "pow": "", "and": "", "or": "", "invert": "",
}  # fmt: skip


def _operator(special: str, form: str, self: Lazy, *other: Any) -> Any:
    operands = [self, *[lazy(self.gpu, each) for each in other]]
    function, out = getattr(operator, f"__{special}__"), {"out": self} if form == "i" else {}
    ordered = operands[::-1] if form == "r" else operands
    return _apply(self.gpu, _OPERATORS[special], function, *ordered, **out)


def _method(name: str, self: Lazy, *args: Any, **kwargs: Any) -> Any:
    return _eagerly(self.gpu, operator.methodcaller(name, *args, **kwargs), self)


def _install() -> None:
    """Give Lazy the rest of an array's operators and methods."""

    def add(name: str, function: Callable[..., Any]) -> None:
        setattr(Lazy, name, lambda *args, **kwargs: function(*args, **kwargs))

    for special, step in _OPERATORS.items():
        one_way = step in COMPARISONS or special in ("neg", "invert")
        for form in [""] if one_way else ["", "r", "i"]:
            add(f"__{form}{special}__", functools.partial(_operator, special, form))
    for name in set(METHODS) - set(vars(Lazy)):
        add(name, functools.partial(_method, name))


_install()
