"""A model for any size of some axes, from drafts at several sizes.

Sizes are plain ints in a trace, so nothing says where one came from. But the drafts differ only
in constants, and `merging` writes each of those in terms of the sizes. `checking` holds the result
against drafts at further sizes, and `spying` finds code that would change its ways beyond them all.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from adept.programs.onnx.builder import Draft
from adept.programs.onnx.dynamic.checking import check_against
from adept.programs.onnx.dynamic.merging import merged
from adept.programs.onnx.dynamic.probes import Axes, Probes
from adept.programs.onnx.dynamic.spying import check_uses_of_sizes


def with_dynamic_axes(
    example: Draft,
    dynamic_axes: Any,
    model: Callable[..., Any],
    args: Sequence[Any],
    draft_for: Callable[[Sequence[Any]], Draft],
) -> Draft:
    labels = _labels(dynamic_axes, example)
    axes: Axes = {}
    for at, wire in enumerate(example.inputs):
        for axis, label in labels.get(wire.name, {}).items():
            axes.setdefault(label, []).append((at, axis))
    if not axes:
        raise ValueError("dynamic_axes names no axis of an input, so no size could vary.")
    probes = Probes(model, args, axes)
    check_uses_of_sizes(model, [probes.arguments(sizes) for sizes in probes.ordinary[:3]])
    # A draft's own weights would keep its whole trace alive.
    drafts = [
        dataclasses.replace(draft_for(probes.arguments(sizes)), weights=example.weights)
        for sizes in probes.ordinary
    ]
    dynamic, folded = merged(drafts, labels)
    for draft in (*drafts, example):
        check_against(dynamic, folded, draft)
    for sizes in probes.extremes():
        check_against(dynamic, folded, draft_for(probes.arguments(sizes)))
    return dynamic


def _labels(given: Any, draft: Draft) -> dict[str, dict[int, str]]:
    """For an input or output, the name of each dynamic axis, counted from the left."""
    if not isinstance(given, Mapping):
        raise TypeError(f"dynamic_axes is a dict such as {{'x': {{0: 'batch'}}}}, not {given!r}.")
    ends = {**{wire.name: wire for wire in draft.inputs}, **draft.outputs}
    labels: dict[str, dict[int, str]] = {}
    for name, axes in given.items():
        if name not in ends:
            raise ValueError(f"dynamic_axes names {name!r}, but the model has {', '.join(ends)}.")
        if isinstance(axes, list | tuple):
            axes = {axis: f"{name}_dynamic_axes_{at + 1}" for at, axis in enumerate(axes)}
        if not isinstance(axes, Mapping) or not all(
            type(axis) is int and label and isinstance(label, str) for axis, label in axes.items()
        ):
            raise TypeError(
                f"dynamic_axes[{name!r}] is a list of axes, or a dict from axes to their names, "
                f"not {axes!r}."
            )
        ndim = ends[name].ndim
        if not all(-ndim <= axis < ndim for axis in axes):
            raise ValueError(f"dynamic_axes gives {name!r} axes {list(axes)}, but it has {ndim}.")
        labels[name] = {axis % ndim: label for axis, label in axes.items()}
    return labels
