"""Fusing array code into few GPU kernels, without writing it a second time.

On a GPU, each launch and each pass over memory costs more than the arithmetic. So the code that
the CPU runs is given `Lazy` arrays, which only note down elementwise steps. When a sum or a result
needs the numbers, all the steps behind it become one kernel. Anything else runs as usual.

An in-place operator gives its Lazy a new expression and writes to no memory. So fused code must
not count on a write showing in a view. Nor may it count on running at all: see `plans`.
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
from adept.backend.dtypes import get_default_dtype
from adept.backend.gpu.kernels import COMPARISONS, STEPS, Instruction, Kernel
from adept.backend.gpu.plans import NoSignature, Plan, Slot, signature

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend

_NAMES = {np.dtype(name): name for name in ("bool", "float32", "float64")}
_BOOL = np.dtype(bool)
MOST_PLANS = 1024

_plans: dict[object, Plan] = {}


@dataclasses.dataclass(eq=False, slots=True)
class _Term:
    """An array or a number, or until it is computed a step on other terms."""

    array: Array
    shape: Shape
    dtype: np.dtype[Any]
    name: str = ""
    operands: Sequence[_Term] = ()
    slot: Slot | None = None  # of its array, unless that came from outside the trace


class _Trace:
    """One run of fused code. `plan` notes its calls, for as long as they can be repeated."""

    def __init__(self, gpu: GpuBackend, plan: Plan | None) -> None:
        self.gpu, self.plan = gpu, plan

    def lazy(self, item: Any, slot: Slot | None = None) -> Any:
        """A Lazy for an array, and anything else as it is."""
        if type(item) is not self.gpu.array_type:
            return item
        return Lazy(self, _Term(item, item.shape, item.dtype, slot=slot))

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """`function` on the arrays of terms that have been computed. It gives lazy arrays."""
        result = function(*_array_of(args))
        results = result if type(result) is tuple else (result,)
        template = self.template(args)
        if not all(each is None or type(each) is self.gpu.array_type for each in results):
            self.plan = None  # the code may branch on what has come to the host
        slots = self.plan.add(function, template, results) if self.plan else [None] * len(results)
        lazies = tuple(map(self.lazy, results, slots))
        return lazies if type(result) is tuple else lazies[0]

    def template(self, item: Any) -> Any:
        """`item` as the plan keeps it, with slots for its arrays."""
        if self.plan is None:
            return None
        if type(item) in (tuple, list):
            return type(item)([self.template(each) for each in item])
        item = item.term if type(item) is Lazy else item
        if type(item) is _Term:
            if item.slot is not None:
                return item.slot
            item = item.array
        try:
            signature(item)
        except NoSignature:
            self.plan = None
        return item


class Lazy:
    """Stands in for an array on a GPU."""

    __slots__ = ("term", "trace")
    __array_ufunc__ = None  # so that `array * lazy` comes to us

    def __init__(self, trace: _Trace, term: _Term) -> None:
        self.trace, self.term = trace, term

    shape = property(lambda self: self.term.shape)
    dtype = property(lambda self: self.term.dtype)
    ndim = property(lambda self: len(self.term.shape))
    size = property(lambda self: math.prod(self.term.shape))
    itemsize = property(lambda self: self.term.dtype.itemsize)
    T = property(lambda self: self.transpose())

    def __getitem__(self, key: Any) -> Any:
        return _eagerly(self.trace, operator.getitem, self, key)

    def copy(self, order: str = "C") -> Any:
        if self.term.array is None and self.dtype.kind == "f":
            return _operator("mul", "", self, 1.0)  # a step, and so an array, of its own
        return _method("copy", self, order=order)

    def reshape(self, *shape: Any) -> Any:
        if self.shape in (shape, *shape):
            return Lazy(self.trace, self.term)
        return _method("reshape", self, *shape)

    def sum(self, axis: Any = None, keepdims: bool = False, **options: Any) -> Any:
        """The steps run inside the reduction, so what they give is never stored."""
        term, trace = self.term, self.trace
        if term.array is not None or options or axis == () or self.size < 2 or term.dtype == _BOOL:
            return _method("sum", self, axis=axis, keepdims=keepdims, **options)
        kernel, inputs = _kernel([term])
        return trace.call(functools.partial(trace.gpu.launch_sum, kernel), inputs, axis, keepdims)


def fuse(gpu: GpuBackend, function: Callable[..., Any], args: Sequence[Any]) -> Any:
    """`function(xp, *args)` in few kernels, by its plan if it has one. Call it inside `run`."""
    for arg in args:
        if type(arg) is Lazy:  # part of a larger fusion, which will finish it
            return function(gpu.xp, *map(arg.trace.lazy, args))
    key = _key(gpu, function, args)
    plan = _plans.get(key)
    if plan is not None and (result := plan.replay(args)) is not None:
        return result
    trace = _Trace(gpu, None if key is None else Plan(len(args)))
    result = function(gpu.xp, *[trace.lazy(arg, Slot(at)) for at, arg in enumerate(args)])
    _compute(trace, result if type(result) is tuple else [result])
    template = trace.template(result)
    if trace.plan is not None:
        trace.plan.finish(template)
        if len(_plans) >= MOST_PLANS:  # those still in use will be back after one trace each
            _plans.clear()
        _plans[key] = trace.plan
    return _array_of(result)


def _key(gpu: GpuBackend, function: Callable[..., Any], args: Sequence[Any]) -> object:
    """All that decides what the code does, or None if that cannot be known."""
    array_type = gpu.array_type
    try:
        given = [(x.shape, x.dtype) if type(x) is array_type else signature(x) for x in args]
        return gpu, gpu.runs_cuda, get_default_dtype(), signature(function), *given
    except NoSignature:
        return None


def as_kernel(
    gpu: GpuBackend, function: Callable[..., Any], dtype: np.dtype[Any], count: int
) -> tuple[Kernel, list[Any]]:
    """The kernel of a function of `count` arrays that has only elementwise steps. Nothing runs.

    With it comes, for each of its inputs, a float or else the position of an array.
    """
    trace = _Trace(gpu, None)
    arrays = [Lazy(trace, _Term(None, (), dtype, slot=Slot(at))) for at in range(count)]
    results = [x if x.term.operands else x.copy() for x in function(gpu.xp, *arrays)]
    kernel, inputs = _kernel([each.term for each in results])
    return kernel, [term.array if term.slot is None else term.slot for term in inputs]


def unfused(function: Callable[..., Any], *args: Any) -> Any:
    """`function(*args)` for code that needs real arrays, though `args` may be lazy."""
    for arg in args:
        if type(arg) is Lazy:
            return _eagerly(arg.trace, function, *args)
    return function(*args)


def _compute(trace: _Trace, items: Iterable[Any]) -> None:
    """Give each Lazy among `items` its array. Those of one shape come from one kernel."""
    waiting: dict[Shape, dict[_Term, None]] = {}
    for item in items:
        if type(item) in (tuple, list):
            _compute(trace, item)
        elif type(item) is Lazy and item.term.array is None:
            waiting.setdefault(item.shape, {})[item.term] = None
    # The smallest first, so that a row's statistic is not worked out again for each element.
    for shape in sorted(waiting, key=math.prod):
        if not (terms := [term for term in waiting[shape] if term.array is None]):
            continue
        kernel, inputs = _kernel(terms)
        launch: Callable[..., Sequence[Array]]
        if len(kernel.steps) == 1:  # the library has this kernel already
            launch = functools.partial(kernel.evaluate, trace.gpu.xp)
        else:
            launch = functools.partial(trace.gpu.launch, kernel)
        for term, result in zip(terms, trace.call(launch, inputs)):
            term.array, term.slot, term.operands = result.term.array, result.term.slot, ()


def _array_of(item: Any) -> Any:
    if type(item) in (tuple, list):
        return type(item)(map(_array_of, item))
    item = item.term if type(item) is Lazy else item
    return item.array if type(item) is _Term else item


def _kernel(outputs: Sequence[_Term]) -> tuple[Kernel, list[_Term]]:
    """The kernel that computes these terms, and the arrays and numbers that it takes."""
    terms: dict[_Term, None] = {}
    for output in outputs:
        _gather(output, terms)
    given = [term for term in terms if not term.operands]
    pending = [term for term in terms if term.operands]
    variables = {term: at for at, term in enumerate(given + pending)}
    steps = [
        Instruction(
            term.name, tuple([variables[each] for each in term.operands]), _NAMES[term.dtype]
        )
        for term in pending
    ]
    inputs = tuple([_NAMES[term.dtype] for term in given])
    kernel = Kernel(inputs, tuple(steps), tuple([variables[term] for term in outputs]))
    return kernel, given


def _gather(term: _Term, terms: dict[_Term, None]) -> None:
    """Add `term`, after those that it is computed from."""
    if term not in terms:
        for operand in term.operands:
            _gather(operand, terms)
        terms[term] = None


def _step(name: str, operands: Sequence[Any]) -> _Term | None:
    """The term for a step, unless it needs anything but one float dtype, booleans and numbers."""
    if any(type(each) not in (Lazy, float, int, bool) for each in operands):
        return None
    arrays = [each.term for each in operands if type(each) is Lazy]
    reals, shapes = {each.dtype for each in arrays} - {_BOOL}, {each.shape for each in arrays}
    if len(reals) != 1 or (real := reals.pop()) not in _NAMES:
        return None
    shape = shapes.pop() if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    terms = [x.term if type(x) is Lazy else _Term(float(x), (), real) for x in operands]
    return _Term(None, shape, _BOOL if name in COMPARISONS else real, name, terms)


def _eagerly(trace: _Trace, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    _compute(trace, args)
    trace.template(tuple(kwargs.values()))  # an array among them would end the plan
    return trace.call(functools.partial(function, **kwargs) if kwargs else function, *args)


def _apply(
    trace: _Trace, name: str, function: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    out = kwargs.pop("out", None) if isinstance(kwargs.get("out"), Lazy | None) else None
    term = _step(name, args) if name in STEPS and not kwargs else None
    result: Any = _eagerly(trace, function, *args, **kwargs) if term is None else Lazy(trace, term)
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
                    return _apply(arg.trace, name, function, *args, **kwargs)
            return function(*args, **kwargs)

        return either

    return SimpleNamespace(**{name: aware(name, each) for name, each in functions.items()})


_OPERATORS = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "neg": "negative",
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater",
    "ge": "greater_equal", "pow": "", "and": "", "or": "", "invert": "",
}  # fmt: skip


def _operator(special: str, form: str, self: Lazy, *other: Any) -> Any:
    operands = [self, *map(self.trace.lazy, other)]
    function, out = getattr(operator, f"__{special}__"), {"out": self} if form == "i" else {}
    ordered = operands[::-1] if form == "r" else operands
    return _apply(self.trace, _OPERATORS[special], function, *ordered, **out)


def _method(name: str, self: Lazy, *args: Any, **kwargs: Any) -> Any:
    return _eagerly(self.trace, operator.methodcaller(name, *args, **kwargs), self)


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
