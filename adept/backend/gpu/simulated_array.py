"""The simulated GPU's array: NumPy's numbers under CuPy's rules.

It wraps a NumPy array rather than subclassing one, since `np.asarray` would quietly strip a
subclass. It refuses what CuPy refuses, and also what CuPy would get wrong or do slowly in silence.
"""

from __future__ import annotations

import contextvars
import operator
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from adept.backend.array_api import ATTRIBUTES, KEYWORDS, METHODS
from adept.backend.base import HostArray
from adept.backend.gpu.fusion import Lazy

if TYPE_CHECKING:
    from adept.backend.gpu.simulated import SimulatedBackend

# The GPU whose `run` we are inside.
current: contextvars.ContextVar[SimulatedBackend | None] = contextvars.ContextVar(
    "current", default=None
)


class NotOnGpuError(TypeError):
    """Array code did something that would fail, or go wrong unnoticed, on a real GPU."""


class Allocation:
    """A block of a GPU's memory, which an array shares with its views."""

    __slots__ = ("gpu", "nbytes", "owner")

    def __init__(self, gpu: SimulatedBackend, owner: HostArray) -> None:
        self.gpu, self.owner, self.nbytes = gpu, owner, 0
        self.nbytes = gpu.reserve(owner.nbytes)

    def __del__(self) -> None:
        self.gpu.release(self.nbytes)


class SimulatedArray:
    __slots__ = ("__weakref__", "_allocation", "_data")
    __array_ufunc__ = None  # NumPy's operators then defer to ours, which explain

    def __init__(self, data: HostArray, allocation: Allocation) -> None:
        self._data, self._allocation = data, allocation

    def __repr__(self) -> str:
        gpu = self._allocation.gpu.index
        return f"<{self._data.dtype} array of shape {self._data.shape} on cuda:{gpu} (simulated)>"

    def __len__(self) -> int:
        return len(self._data)

    def __iter__(self) -> Iterator[SimulatedArray]:
        return (self[row] for row in range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        items = key if type(key) is tuple else (key,)
        if all(item is None or item is ... or type(item) in (int, slice) for item in items):
            # A view needs no kernel, so it may be taken anywhere. With `...`, an element is one.
            return SimulatedArray(
                self._data[items if ... in items else (*items, ...)], self._allocation
            )
        return call_indexed("indexing", operator.getitem, self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, list | tuple):
            raise NotOnGpuError("A list cannot be written to a GPU array. Upload it first.")
        call_indexed("writing", operator.setitem, self, key, value)

    @property
    def T(self) -> SimulatedArray:
        return SimulatedArray(self._data.T, self._allocation)

    def _stay_on_device(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotOnGpuError(
            "A GPU array cannot be read by the host as it is. "
            "Use xp.to_host or backend.download, which wait for the GPU."
        )

    __array__ = __bool__ = __float__ = __index__ = __int__ = __reduce__ = _stay_on_device


def call(name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Run a NumPy function as a kernel on the current GPU."""
    gpu = current.get()
    if gpu is None:
        raise NotOnGpuError(f"{name} must run inside backend.run, which selects the GPU.")
    if kwargs and not kwargs.keys() <= KEYWORDS.get(name, set()):
        refused = ", ".join(sorted(kwargs.keys() - KEYWORDS.get(name, set())))
        raise NotOnGpuError(f"{name} does not take {refused}= on a GPU.")
    operands: list[SimulatedArray] = []
    result = function(
        *[_unwrap(name, gpu, arg, operands) for arg in args],
        **{key: _unwrap(name, gpu, arg, operands) for key, arg in kwargs.items()},
    )
    if isinstance(result, tuple):
        return tuple(_wrap(gpu, each, operands) for each in result)
    return None if result is None else _wrap(gpu, result, operands)


def call_indexed(name: str, function: Callable[..., Any], array: Any, key: Any, *rest: Any) -> Any:
    """`call`, for a function whose second argument is an index."""
    items = key if type(key) is tuple else (key,)
    if any(isinstance(item, list | tuple | range) for item in items):
        raise NotOnGpuError("A list as an index is a hidden upload. Use an array on the GPU.")
    arrays = [item for item in items if type(item) is SimulatedArray]
    for index in arrays:
        if index._data.dtype.kind == "b":  # the host must learn how many elements it selects
            index._allocation.gpu.traffic.syncs += index._data.size > 0
    try:
        return call(name, function, array, key, *rest)
    except IndexError as error:
        if arrays and "out of bounds" in str(error):
            refuse_wrapping(name, error)
        raise


def refuse_wrapping(name: str, error: IndexError) -> NoReturn:
    raise NotOnGpuError(
        f"In {name}, {error}. A real GPU would wrap it around in silence: call check_indices first."
    ) from None


def check_arrays(name: str, *operands: Any) -> None:
    for operand in operands:
        if type(operand) is not SimulatedArray:
            raise NotOnGpuError(f"{name} needs an array on the GPU, not {type(operand).__name__}.")


def check_elementwise(name: str, *operands: Any) -> None:
    """Operands are arrays or numbers. NumPy would also take lists."""
    check_arrays(name, *[x for x in operands if isinstance(x, list | tuple | range)])


def _unwrap(name: str, gpu: SimulatedBackend, arg: Any, operands: list[SimulatedArray]) -> Any:
    kind = type(arg)
    if kind is SimulatedArray:
        if arg._allocation.gpu is not gpu:
            raise NotOnGpuError(f"{name} is running on cuda:{gpu.index}, but was given {arg!r}.")
        operands.append(arg)
        return arg._data
    if kind is tuple or kind is list:
        return kind([_unwrap(name, gpu, item, operands) for item in arg])
    if isinstance(arg, np.ndarray):
        raise NotOnGpuError(f"{name} on a GPU was given a NumPy array, which is on the host.")
    if isinstance(arg, np.floating):
        raise NotOnGpuError(
            f"{name} was given a NumPy scalar, which can widen the result. Use a Python float."
        )
    return arg


def _wrap(gpu: SimulatedBackend, result: Any, operands: list[SimulatedArray]) -> SimulatedArray:
    data = np.asarray(result)  # where NumPy gives a scalar, CuPy gives a 0-d array
    owner = data
    while type(owner.base) is np.ndarray:
        owner = owner.base
    for operand in operands:
        if operand._data is data:
            return operand
        if operand._allocation.owner is owner:
            return SimulatedArray(data, operand._allocation)
    return SimulatedArray(data, Allocation(gpu, owner))


def _method(name: str) -> Callable[..., Any]:
    function = getattr(np.ndarray, name)

    def method(self: SimulatedArray, *args: Any, **kwargs: Any) -> Any:
        axis = args[0] if args and "axis" in KEYWORDS.get(name, ()) else kwargs.get("axis")
        if not self._data.ndim and axis not in (None, ()):
            raise NotOnGpuError(f"On a GPU, {name} of a 0-d array takes no axis.")
        return call(name, function, self, *args, **kwargs)

    return method


def _operator(name: str, function: Callable[..., Any], reflected: bool) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if type(operands[-1]) is Lazy:
            return NotImplemented
        check_elementwise(name, *operands)
        return call(name, function, *(operands[::-1] if reflected else operands))

    return method


def _install() -> None:
    """Give the class the listed attributes, methods and operators, and no others."""
    members: dict[str, Any] = {name: _method(name) for name in METHODS}
    for name in set(ATTRIBUTES) - {"T"}:
        members[name] = property(operator.attrgetter(f"_data.{name}"))
    arithmetic = "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift"
    for name in arithmetic.split():
        members[f"__r{name}__"] = _operator(name, getattr(operator, f"__{name}__"), True)
        members[f"__i{name}__"] = _operator(name, getattr(operator, f"__i{name}__"), False)
    for name in f"{arithmetic} eq ne lt le gt ge neg pos abs invert".split():
        members[f"__{name}__"] = _operator(name, getattr(operator, f"__{name}__"), False)
    for name, member in {**members, "__hash__": None}.items():
        setattr(SimulatedArray, name, member)


_install()
