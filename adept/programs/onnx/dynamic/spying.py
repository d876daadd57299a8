"""Finding the user's decisions on a dynamic size, such as `if x.shape[0] > 100`.

No choice of probes would show them all. So the model runs with sizes that tell when they are
compared or rounded.
"""

from __future__ import annotations

import math
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from adept.autograd.nesting import leaves
from adept.backend.base import Shape
from adept.capturing.naming.purposes import Purposes
from adept.graph.node import Call
from adept.graph.recorder import Recorder
from adept.graph.sites import Site, capture_site, user_frame
from adept.graph.state import changed_state
from adept.graph.values import Held, Identity
from adept.programs.lineage import holder
from adept.programs.onnx.dynamic.refusal import refusal
from adept.programs.program import place
from adept.tensors.core import Size
from adept.tensors.tensor import Tensor


def check_uses_of_sizes(model: Callable[..., Any], probes: Sequence[Sequence[Any]]) -> None:
    """The first probe only shows which sizes vary: those that differ in the others."""
    first_shapes: dict[object, Shape] = {}
    for args in probes:
        spy = _Spy(first_shapes)
        spy.run(model, args)
        purposes = Purposes(spy.op_sites)
        for site in (*spy.decisions, *spy.conversions):
            if purposes.is_check(site) or purposes.is_only_shown(site):
                continue
            if site in spy.decisions:
                raise refusal(f"a dynamic size is compared or rounded{place(site)}")
            if not purposes.goes_into_call(site):
                raise refusal(
                    f"a dynamic size becomes a plain number{place(site)}, which cannot be followed",
                    "Use x.shape[0] as it is, without len(), int() or float()",
                )


class _Spy(Recorder):
    def __init__(self, first_shapes: dict[object, Shape]) -> None:
        self.op_sites: list[Site | None] = []
        self.decisions: list[Site | None] = []
        self.conversions: list[Site | None] = []
        self.varying: dict[Identity, set[int]] = {}
        self._first_shapes, self._counts = first_shapes, Counter[object]()

    def run(self, model: Callable[..., Any], args: Sequence[Any]) -> None:
        token = _spy.set(self)
        try:
            for at, tensor in enumerate(leaves(Tensor, args, dicts=True)):
                self._mark(tensor, at)
            with changed_state(recorders=(self,), intercept=lambda xs: tuple(map(_plain, xs))):
                model(*args)
        finally:
            for identity in self.varying:
                if (marked := identity.tensor()) is not None:
                    marked.__class__ = Tensor
            _spy.reset(token)

    def on_op(self, call: Call, held: Sequence[Held]) -> None:
        self.op_sites.append(call.site)
        for tensor in map(holder, call.results):
            if tensor is not None:
                self._mark(tensor, (call.site, call.op.name))

    def _mark(self, tensor: Tensor, source: object) -> None:
        self._counts[source] += 1
        shape = tensor._array.shape
        first = self._first_shapes.setdefault((source, self._counts[source]), shape)
        if first != shape and type(tensor) is Tensor:
            axes = {at for at, (a, b) in enumerate(zip(first, shape)) if a != b}
            self.varying[tensor._identity()] = axes
            tensor.__class__ = _SpiedTensor


_spy: ContextVar[_Spy | None] = ContextVar("spy", default=None)


def _users_spy() -> _Spy | None:
    """The spy, if the function that asks was called by the user's own code."""
    return _spy.get() if sys._getframe(2) is user_frame() else None


class _SpiedTensor(Tensor):
    """What a tensor with a dynamic axis is during the run. adept itself gets plain sizes."""

    __slots__ = ()

    def _sizes(self, spy: _Spy | None) -> Size:
        varying = spy.varying.get(self._identity(), ()) if spy else ()
        sizes = [_Length(x) if at in varying else x for at, x in enumerate(self._array.shape)]
        return tuple.__new__(Size, sizes)

    @property
    def shape(self) -> Size:
        return self._sizes(_users_spy())

    def size(self, dim: Any = None) -> Any:
        sizes = self._sizes(_users_spy())
        return sizes if dim is None else sizes[self._existing(dim)]

    def numel(self) -> int:
        count = math.prod(self._sizes(_users_spy()))
        return _Length(count) if isinstance(count, _Int) else count

    nelement = numel

    def __len__(self) -> int:
        if (spy := _users_spy()) and 0 in spy.varying.get(self._identity(), ()):
            spy.conversions.append(capture_site())
        return super().__len__()


class _Int(int):
    """A number that is computed from a dynamic size."""


class _Length(_Int):
    """The size itself, which is 1 or more."""


class _Float(float):
    pass


def _plain(number: Any) -> Any:
    return number.real if isinstance(number, _Int | _Float) else number


def _followed(result: Any) -> Any:
    return (
        _Int(result) if type(result) is int else _Float(result) if type(result) is float else result
    )


def _is_settled(method: str, number: Any, others: Sequence[Any]) -> bool:
    """Whether this use comes out alike at every size, or else the probes would show it."""
    other: Any = others[0] if others else None
    if method in ("floordiv", "mod"):
        return bool(_plain(number) % _plain(other) == 0)
    if isinstance(other, _Int | _Float):
        return method in ("eq", "ne")
    if isinstance(number, _Length) and method in _COMPARISONS:
        return bool(other < 1 or (other == 1 and method in ("lt", "ge")))
    return method == "bool" and isinstance(number, _Length)


def _spying(method: str) -> Callable[..., Any]:
    def call(number: Any, *others: Any) -> Any:
        own, plain = _plain(number), [_plain(each) for each in others]
        if any(type(each) is float for each in plain):  # an int leaves this to the plain float
            own = float(own)
        result = getattr(own, f"__{method}__", lambda *_: NotImplemented)(*plain)
        spy = None if result is NotImplemented or method in _ARITHMETIC else _users_spy()
        if spy and (method == "float" or (method == "int" and isinstance(number, int))):
            spy.conversions.append(capture_site())
        elif spy and not _is_settled(method, number, others):
            spy.decisions.append(capture_site())
        return result if method in ("int", "float", "hash") else _followed(result)

    return call


_ARITHMETIC = (
    "add",
    "radd",
    "sub",
    "rsub",
    "mul",
    "rmul",
    "truediv",
    "rtruediv",
    "pow",
    "rpow",
    "neg",
)
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_OTHERS = (
    "floordiv", "rfloordiv", "mod", "rmod", "divmod", "rdivmod", "and", "rand", "rshift", "abs",
    "round", "floor", "ceil", "trunc", "bool", "hash", "int", "float",
)  # fmt: skip

for _method in (*_ARITHMETIC, *_COMPARISONS, *_OTHERS):
    for _kind in (_Int, _Float):
        setattr(_kind, f"__{_method}__", _spying(_method))
