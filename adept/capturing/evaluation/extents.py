"""At most how many elements an op makes or goes through, worked out without running it.

A file says how large a result was, but the op's arguments and operands decide how large it will be.
Each function takes an op and the shapes of its operands, in which no size is 0.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adept.backend.base import Shape
from adept.backend.devices import CPU

Shapes = Sequence[Shape]

_SLACK = 16  # how far a count may sensibly go beyond the size that it counts along


class MaskShape(tuple[int, ...]):
    """The shape of a tensor of truth values, which indexes several dimensions at once."""


def _aligned(*shapes: Shape) -> Shape:
    """What they broadcast to, if they do."""
    sizes = itertools.zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(map(max, sizes))[::-1]


def _size(sizes: Sequence[int]) -> int:
    return math.prod(max(abs(size), 1) for size in sizes)


def broadcast(op: Any, shapes: Shapes) -> int:
    return _size(_aligned(*shapes))


def operands(op: Any, shapes: Shapes) -> int:
    """For an op that makes no more than it is given."""
    return sum(map(_size, shapes))


def stated(op: Any, shapes: Shapes) -> int:
    return max(_size(op.shape), operands(op, shapes))


def expanded(op: Any, shapes: Shapes) -> int:
    return _size(_aligned(op.shape, *shapes))


def repeated(op: Any, shapes: Shapes) -> int:
    return _size(shapes[0]) * _size(op.repeats if type(op.repeats) is tuple else [op.repeats])


def unfolded(op: Any, shapes: Shapes) -> int:
    length = shapes[0][op.dim]
    return _size([_size(shapes[0]) // length, (length - op.size) // op.step + 1, op.size])


def folded(op: Any, shapes: Shapes) -> int:
    return max(stated(op, shapes), abs(op.size))


def differenced(op: Any, shapes: Shapes) -> float:
    return operands(op, shapes) if op.n <= shapes[0][op.dim] + _SLACK else math.inf


def padded(op: Any, shapes: Shapes) -> int:
    added = [0] * (len(shapes[0]) - len(op.widths)) + [sum(map(abs, each)) for each in op.widths]
    return _size([size + more for size, more in zip(shapes[0], added, strict=True)])


def resized(op: Any, shapes: Shapes) -> int:
    """Its last dimensions become `op.size`, one after another."""
    return _size(_aligned(shapes[0], op.size))


def pooled(op: Any, shapes: Shapes) -> float:
    """Each element of the window costs time, even if it only ever meets padding."""
    sizes = zip(reversed(op.kernel_size), reversed(shapes[0]))
    if any(kernel > 2 * size + _SLACK for kernel, size in sizes):
        return math.inf
    return max(resized(op, shapes), _size([*op.size, *op.kernel_size]))


def convolved(op: Any, shapes: Shapes) -> int:
    x, other = shapes[:2]
    spatial = len(op.size)
    batch = x[: -spatial - 1]
    channels = max(x[-spatial - 1], other[0], other[1] * abs(op.groups))
    positions = _aligned(x[-spatial:], op.size)
    windows = _size([*batch, channels, *other[2:], *positions[1:]])  # the least that it unfolds
    return max(_size([*batch, channels, *positions]), windows)


def convolved_for_weight(op: Any, shapes: Shapes) -> int:
    spatial = len(op.size)
    x, gradient = shapes
    weight = _size([x[-spatial - 1] // op.groups, gradient[-spatial - 1], *op.size])
    return max(weight, _size([*x[:-spatial], *op.size, *gradient[len(gradient) - spatial + 1 :]]))


def by_channel(op: Any, shapes: Shapes) -> float:
    """Its other operands have an element for each channel."""
    fits = all(_size(shape) in (1, shapes[0][1]) for shape in shapes[1:])
    return _size(shapes[0]) if fits else math.inf


def by_label(op: Any, shapes: Shapes) -> float:
    """There is one label for each row of scores."""
    scores, labels = shapes[:2]
    fits = len(scores) == 1 or labels == (scores[0], *scores[2:])
    return operands(op, shapes) if fits else math.inf


def multiplied(op: Any, shapes: Shapes) -> int:
    a, b = shapes[-2:]
    return _size([*_aligned(a[:-2], b[:-2]), *a[-2:-1], *(b[-1:] if len(b) > 1 else ())])


def solved(op: Any, shapes: Shapes) -> int:
    a, b = shapes[0], (*shapes[1], 1) if op.vectors else shapes[1]
    return _size(_aligned(a, b))


def linear(op: Any, shapes: Shapes) -> int:
    return _size([*shapes[0][:-1], *shapes[1][:-1]])


def outer(op: Any, shapes: Shapes) -> int:
    return _size([*shapes[0], *shapes[1]])


def paired(op: Any, shapes: Shapes) -> int:
    a, b = shapes
    width = 1 if op.by_matmul else max(a[-1], b[-1])
    return _size([*_aligned(a[:-2], b[:-2]), a[-2], b[-2], width])


def contracted(op: Any, shapes: Shapes) -> int:
    """With three operands or more, any letter may be in a partial result."""
    subscripts, result = op.parts()
    sizes: dict[str, int] = {}
    for letters, shape in zip(subscripts, shapes, strict=True):
        for letter, size in zip(letters, shape, strict=True):
            sizes[letter] = max(size, sizes.get(letter, 1))
    return _size([sizes[letter] for letter in (result if len(shapes) < 3 else sizes)])


def on_diagonal(op: Any, shapes: Shapes) -> int:
    sizes = dict(zip(dict.fromkeys(op.letters), shapes[0], strict=True))
    return _size([sizes[letter] for letter in op.letters])


def looked_up(op: Any, shapes: Shapes) -> int:
    return _size([*shapes[1], *shapes[0][1:]])


def added_to_rows(op: Any, shapes: Shapes) -> int:
    return max(abs(op.table_rows), _size(shapes[1])) * shapes[0][-1]


def indexed(op: Any, shapes: Shapes) -> int:
    sizes = list(np.broadcast_to(False, shapes[0])[op.region.key].shape)
    indices, rest = iter(shapes[1:]), []
    for picked in op.region.picks:
        index = next(indices) if picked else None
        rest += sizes[:1] if index is None else []
        del sizes[: len(index) if isinstance(index, MaskShape) else 1]
    return _size([*_positions(shapes[1:]), *rest, *sizes])


def _positions(indices: Shapes) -> Shape:
    return _aligned(*[(_size(each),) if isinstance(each, MaskShape) else each for each in indices])


def unindexed(op: Any, shapes: Shapes) -> int:
    return max(stated(op, shapes), broadcast(op, shapes))


def written(op: Any, shapes: Shapes) -> float:
    """No view that can be written to is larger than its base."""
    view = np.broadcast_to(False, shapes[0])
    for step in op.path:
        view = CPU._backend.run(step.forward, view)
        if view.size > _size(shapes[0]):
            return math.inf
    return max(indexed(op, [view.shape, *shapes[2:]]), operands(op, shapes))
