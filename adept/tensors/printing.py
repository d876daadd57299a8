"""Tensors as text, laid out as PyTorch users expect."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from adept.backend import dtypes
from adept.backend.base import Array, ArrayModule, HostArray, Shape
from adept.backend.devices import CPU
from adept.backend.dtypes import is_floating
from adept.tensors.memory.release import is_released

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor

_OPENING = "tensor("


@dataclasses.dataclass(eq=False, repr=False)
class _Options:
    precision: int = 4
    threshold: float = 1000
    edgeitems: int = 3
    linewidth: int = 80
    sci_mode: bool | None = None


_PROFILES = {
    "default": _Options(),
    "short": _Options(precision=2, edgeitems=2),
    "full": _Options(threshold=math.inf),
}
_options = _Options()


def set_printoptions(
    precision: int | None = None,
    threshold: float | None = None,
    edgeitems: int | None = None,
    linewidth: int | None = None,
    profile: str | None = None,
    sci_mode: bool | None = None,
) -> None:
    """Choose how tensors print.

    `precision` is the number of decimals. A tensor of more than `threshold` elements shows only
    `edgeitems` at each end of each dimension. `profile` resets everything, to "default", "short"
    or "full". `sci_mode` turns exponents on or off; left out, the values decide.
    """
    global _options
    if profile is not None and profile not in _PROFILES:
        raise ValueError(f"profile is 'default', 'short' or 'full', not {profile!r}.")
    counts = {"precision": precision, "edgeitems": edgeitems, "linewidth": linewidth}
    changes: dict[str, Any] = {name: count for name, count in counts.items() if count is not None}
    for name, count in changes.items():
        if not isinstance(count, int) or count < 0:
            raise ValueError(f"{name} must be a whole number, 0 or more, not {count!r}.")
    if threshold is not None:
        changes["threshold"] = float(threshold)
    start = _options if profile is None else _PROFILES[profile]
    _options = dataclasses.replace(start, sci_mode=sci_mode, **changes)


def describe(tensor: Tensor) -> str:
    if is_released(tensor):
        notes = [f"size={tuple(tensor.shape)}", *_notes(tensor)]
        return f"{_OPENING}<released>, {', '.join(dict.fromkeys(notes))})"
    array, backend = tensor._live_array(), tensor._device._backend
    text = _OPENING + "[]"
    if array.size:
        # Only the elements that will show are fetched from the device.
        is_long = array.size > _options.threshold
        host = backend.download(backend.run(_edges, array) if is_long else array)
        text = _OPENING + _nested(host.tolist(), array.shape, *_style(host), len(_OPENING))
    for note in _notes(tensor):
        line = text.rpartition("\n")[2]
        fits = len(f"{line}, {note}),") <= _options.linewidth
        text += f", {note}" if fits else f",\n{' ' * len(_OPENING)}{note}"
    return text + ")"


def _notes(tensor: Tensor) -> list[str]:
    """What the numbers themselves do not tell."""
    notes = []
    evident = [dtypes.get_default_dtype()]
    if tensor._device is not CPU:
        notes.append(f"device={tensor._device.label!r}")
    if tensor.numel():
        evident += [dtypes.int64, dtypes.bool_]
    elif tensor.ndim > 1:
        notes.append(f"size={tuple(tensor.shape)}")
    if tensor.dtype not in evident:
        notes.append(f"dtype={tensor.dtype}")
    if tensor.grad_fn is not None:
        notes.append(f"grad_fn={tensor.grad_fn!r}")
    elif tensor.requires_grad:
        notes.append("requires_grad=True")
    return notes


def _edges(xp: ArrayModule, array: Array) -> Array:
    """`array` without the middle of each long dimension."""
    kept = _options.edgeitems
    for axis, size in enumerate(array.shape):
        if size > 2 * kept:
            before = (slice(None),) * axis
            ends = array[(*before, slice(kept))], array[(*before, slice(size - kept, size))]
            array = xp.concatenate(ends, axis=axis)
    return array


def _style(host: HostArray) -> tuple[Callable[[Any], str], int]:
    """One way to write all of these numbers, and the width of a column."""
    if not is_floating(host.dtype):
        return str, max((len(str(number)) for number in host.ravel().tolist()), default=1)
    telling = host[np.isfinite(host) & (host != 0)].tolist()
    sizes = [abs(number) for number in telling] or [1.0]
    low, high = min(sizes), max(sizes)
    scientific = _options.sci_mode
    if scientific is None:
        scientific = high > 1000 * low or high > 1e8 or low < 1e-4
    if scientific and telling:
        spec = f".{_options.precision}e"
    else:
        spec = "#.0f" if all(size.is_integer() for size in sizes) else f".{_options.precision}f"
    width = max((len(format(number, spec)) for number in telling), default=1)
    return lambda number: format(number, spec), width


def _nested(values: Any, shape: Shape, write: Callable[[Any], str], width: int, indent: int) -> str:
    """Nested lists in brackets. Where one is shorter than `shape` says, its middle is left out."""
    if not shape:
        return write(values).rjust(width)
    parts = [_nested(each, shape[1:], write, width, indent + 1) for each in values]
    if len(parts) < shape[0]:
        parts.insert(len(parts) // 2, "..." if len(shape) > 1 else " ...")
    if len(shape) == 1:
        per_line = max(1, (_options.linewidth - indent) // (width + 2))
        parts = [", ".join(parts[at : at + per_line]) for at in range(0, len(parts), per_line)]
    separator = "," + "\n" * max(1, len(shape) - 1) + " " * (indent + 1)
    return f"[{separator.join(parts)}]"
