"""Which saved tensors share their values, and making them share again on loading.

Every tensor is stored whole under its own name, so any library can read it. A group tells how
some of them lie in a common base, which is not stored: {"shape": ..., "views": {name: steps}}.
A step is a view op's name and arguments, such as ["transpose", 0, 1].
"""

from __future__ import annotations

import dataclasses
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from adept.backend.base import HostArray, Shape
from adept.backend.cpu import CpuBackend
from adept.backend.devices import CPU
from adept.graph.op import View
from adept.ops.conversion import Detach
from adept.ops.structure.diagonals import Diagonal
from adept.ops.structure.indexing import Slice
from adept.ops.structure.shape import Expand, Permute, Reshape, Transpose, Unfold
from adept.tensors.memory.exposed import ExposedStorage
from adept.tensors.memory.storage import Path
from adept.tensors.tensor import Tensor

Steps: TypeAlias = list[list[Any]]
Group: TypeAlias = dict[str, Any]

# The names, and the order of each op's fields, are part of the file format.
VIEWS: dict[str, type[View]] = {
    "reshape": Reshape, "permute": Permute, "transpose": Transpose, "expand": Expand,
    "unfold": Unfold, "diagonal": Diagonal, "slice": Slice,
}  # fmt: skip


def find_groups(tensors: Mapping[str, Tensor]) -> list[Group]:
    by_storage: dict[object, dict[str, Tensor]] = defaultdict(dict)
    for name, tensor in tensors.items():
        if tensor._array.size:
            by_storage[_memory(tensor)][name] = tensor
    return [group for each in by_storage.values() if len(each) > 1 for group in _groups(each)]


def _memory(tensor: Tensor) -> object:
    storage = None if tensor._alias is None else tensor._alias.storage
    if isinstance(storage, ExposedStorage) and tensor._device is CPU:
        array = storage.array  # several storages may have adopted it
        return array.ctypes.data, array.shape, array.strides, array.dtype
    return storage or tensor


def _groups(tensors: dict[str, Tensor]) -> Iterator[Group]:
    first = next(iter(tensors.values()))
    shape = (first if first._alias is None else first._alias.storage.array).shape
    paths = {name: () if t._alias is None else t._alias.path for name, t in tensors.items()}
    paths = {name: tuple(op for op in paths[name] if not isinstance(op, Detach)) for name in paths}
    if not any(paths.values()):
        yield {"shape": shape, "views": {name: [] for name in paths}}
        return
    ghost = np.empty(shape, np.bool_)  # never read or written, so it takes no memory
    for names in _overlapping({name: locate(ghost, path) for name, path in paths.items()}):
        if len(names) > 1:
            base, views = _trimmed(shape, [_steps(ghost, paths[name]) for name in names])
            yield {"shape": base, "views": dict(zip(names, views))}


def locate(base: HostArray, path: Path) -> HostArray:
    """The elements of `base` that `path` leads to, as a view that can always be written to."""
    for op in path:
        if isinstance(op, Unfold):
            windows = sliding_window_view(base, op.size, op.dim, writeable=True)
            base = windows[(slice(None),) * op.dim + (slice(None, None, op.step),)]
        elif isinstance(op, Expand):
            base = as_strided(base, op.shape, np.broadcast_to(base, op.shape).strides)
        else:
            base = op.forward(CpuBackend.xp, base)
    return base


def _overlapping(views: dict[str, HostArray]) -> Iterator[list[str]]:
    """The names in sets, such that no two sets have an element in common."""
    bounds = {name: byte_bounds(view) for name, view in views.items()}
    runs: list[list[str]] = []
    reach = 0
    for name in sorted(views, key=bounds.__getitem__):
        if bounds[name][0] >= reach:
            runs.append([])
        runs[-1].append(name)
        reach = max(reach, bounds[name][1])
    for run in runs:
        span = max(bounds[name][1] for name in run) - bounds[run[0]][0]
        if span <= 2 * sum(views[name].size for name in run):
            yield run  # little would be saved by telling them apart, pair by pair
            continue
        sets: list[list[str]] = []
        for name in run:
            met = [names for names in sets if any(_meet(views[name], views[n]) for n in names)]
            sets = [names for names in sets if names not in met]
            sets.append([*itertools.chain(*met), name])
        yield from sets


def _meet(one: HostArray, other: HostArray) -> bool:
    return np.may_share_memory(one, other, max_work=10_000)  # type: ignore[arg-type]


def _steps(ghost: HostArray, path: Path) -> Steps:
    steps = []
    for op in path:
        name = next(name for name, kind in VIEWS.items() if isinstance(op, kind))
        if isinstance(op, Slice):
            steps.append([name, _spelled_out(op.key, ghost.shape)])
        else:
            fields = dataclasses.fields(op)
            steps.append([name, *(np.asarray(getattr(op, f.name)).tolist() for f in fields)])
        ghost = locate(ghost, (op,))
    return steps


def _spelled_out(key: tuple[Any, ...], shape: Shape) -> list[Any]:
    """For each dimension a position, or [first, count, step]; and None for each new dimension."""
    rest = [slice(None)] * (len(shape) - sum(item not in (None, ...) for item in key))
    at = key.index(...) if ... in key else len(key)
    sizes, items = iter(shape), list[Any]()
    for item in (*key[:at], *rest, *key[at + 1 :]):
        taken = None if item is None else range(next(sizes))[item]
        items.append([taken.start, len(taken), taken.step] if isinstance(taken, range) else taken)
    return items


def path_of(steps: Steps) -> Path:
    path = []
    for name, *arguments in steps:
        if name == "slice":
            arguments = [[*map(_index, arguments[0]), ...]]
        path.append(VIEWS[name](*(tuple(a) if isinstance(a, list) else a for a in arguments)))
    return tuple(path)


def _index(item: Any) -> Any:
    if not isinstance(item, list):
        return item
    first, count, step = item
    stop = first + count * step
    return slice(first, stop if stop >= 0 else None, step)


def _trimmed(shape: Shape, views: list[Steps]) -> tuple[Shape, list[Steps]]:
    """The same views of as small a base as can be found, since loading must make that base."""
    best = shape, views
    while all(views):
        firsts = [steps[0] for steps in views]
        if all(first == firsts[0] for first in firsts) and firsts[0][0] not in ("expand", "unfold"):
            shape = locate(np.empty(shape, np.bool_), path_of(firsts[:1])).shape
            views = [steps[1:] for steps in views]
        elif all(first[0] == "slice" for first in firsts):
            cropped, keys = _cropped([first[1] for first in firsts])
            if cropped == shape:
                break
            shape, views = cropped, [[["slice", k], *steps[1:]] for k, steps in zip(keys, views)]
        else:
            break
        ghost = np.empty(shape, np.bool_)
        # With other strides, a later reshape might have to copy.
        if all(np.may_share_memory(ghost, locate(ghost, path_of(steps))) for steps in views):
            best = shape, views
    return best if any(views) else (shape, views)


def _cropped(keys: list[list[Any]]) -> tuple[Shape, list[list[Any]]]:
    """The shape of the box around what `keys` select, and the keys within that box."""

    def ends(item: Any) -> tuple[int, int]:
        return (
            (item, item) if isinstance(item, int) else (item[0], item[0] + (item[1] - 1) * item[2])
        )

    def moved(item: Any, by: int) -> Any:
        return item - by if isinstance(item, int) else [item[0] - by, *item[1:]]

    by_dimension = zip(*([ends(item) for item in key if item is not None] for key in keys))
    box = [(min(map(min, spans)), max(map(max, spans))) for spans in by_dimension]
    within = []
    for key in keys:
        lows = (low for low, _ in box)
        within.append([None if item is None else moved(item, next(lows)) for item in key])
    return tuple(high - low + 1 for low, high in box), within


class Base:
    """A group's values, pieced together from its members as they are read."""

    def __init__(self, group: Group) -> None:
        self.paths = {name: path_of(steps) for name, steps in group["views"].items()}
        self.array: HostArray | None = None
        self._shape = tuple(group["shape"])
        self._whole = next((name for name, path in self.paths.items() if not path), None)

    def add(self, name: str, values: HostArray) -> None:
        if name == self._whole:
            self.array = values
        elif self._whole is None:
            if self.array is None:
                self.array = np.zeros(self._shape, values.dtype)
            place = locate(self.array, self.paths[name])
            if not np.may_share_memory(place, self.array) or place.shape != values.shape:
                raise ValueError(f"{name!r} does not fit its base")
            place[...] = values
