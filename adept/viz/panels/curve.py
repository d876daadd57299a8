"""The root against one input, with the tangent."""

from __future__ import annotations

import itertools
import math

import numpy as np

from adept.records.rerun import on_host
from adept.records.tables import Value
from adept.viz.draw.text import SMALL, label
from adept.viz.experiment import Experiment
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, tag
from adept.viz.formatting.palette import paint
from adept.viz.model.view_model import ViewModel
from adept.viz.panels.parts import note

_WIDTH, _HEIGHT, _AXIS, _INSET = 380, 108, 92, 8
_PLOT = 250  # wide; the readings stand beside it


def input_name(model: ViewModel, value: Value, element: int) -> str:
    shown = next(each for each in model.record.values if each.id == value.id)
    index = wording.index(np.unravel_index(element, value.shape)) if value.shape else ""
    return model.name(shown, 20) + index


def curve(model: ViewModel, experiment: Experiment, value: Value, element: int) -> Markup:
    roots = experiment.record.roots
    if len(roots) > 1 or math.prod(roots[0].shape) > 1:
        return Markup()
    xs, ys = experiment.curve(value, element)
    at, level = float(experiment.now(value).flat[element]), float(on_host(roots[0].data).item())
    finite = [y for y in (*ys.tolist(), level) if math.isfinite(y)]
    if len(finite) < 3:
        return note("Near this value the program goes another way, or gives no finite number.")
    low, span = min(finite), (max(finite) - min(finite)) or 1

    def point(x: float, y: float) -> tuple[float, float]:
        across = _INSET + (x - xs[0]) / (xs[-1] - xs[0]) * (_PLOT - 2 * _INSET)
        return across, _AXIS - _INSET - (y - low) / span * (_AXIS - 2 * _INSET)

    runs = itertools.groupby(zip(xs, ys), lambda pair: math.isfinite(pair[1]))
    path = "".join(
        "M" + " ".join("{:.1f},{:.1f}".format(*point(*pair)) for pair in run)
        for is_finite, run in runs
        if is_finite
    )
    name, root = input_name(model, value, element), model.name(model.record.roots[0], 12)
    slope = None if model.options.blank or model.options.quiz else experiment.slope(value, element)
    readings = [(f"{root} = {wording.number(level, model.digits)}", "ink")]
    marks = []
    if math.isfinite(level):
        x, y = point(at, level)
        if slope is not None and math.isfinite(slope):
            dx, dy = (b - a for a, b in zip((x, y), point(at + 1, level + slope)))
            dx, dy = (40 * each / math.hypot(dx, dy) for each in (dx, dy))
            tangent = f"M{x - dx:.1f},{y - dy:.1f} {x + dx:.1f},{y + dy:.1f}"
            marks.append(tag("path", class_="adept-tangent", d=tangent, stroke=paint("accent")))
            readings.append((f"slope {wording.number(slope, model.digits)}", "accent"))
        marks.append(tag("circle", cx=x, cy=y, r=4, fill=paint("accent")))
    if len(finite) <= len(ys):
        readings += [("A gap is another branch,", "muted"), ("or no finite number.", "muted")]
    return tag(
        "svg",
        tag("path", d=f"M1 0V{_AXIS}H{_PLOT}", fill="none", stroke=paint("line")),
        tag("path", d=path, fill="none", stroke=paint("muted"), stroke_width=1.6),
        marks,
        label(wording.number(xs[0], 3), 1, _HEIGHT - 3, SMALL, "muted"),
        label(name, _PLOT / 2, _HEIGHT - 3, SMALL, "muted", anchor="middle"),
        label(wording.number(xs[-1], 3), _PLOT, _HEIGHT - 3, SMALL, "muted", anchor="end"),
        (
            label(text, _PLOT + 8, 14 + 16 * row, SMALL, colour)
            for row, (text, colour) in enumerate(readings)
        ),
        class_="adept-curve",
        width=_WIDTH + 10,
        height=_HEIGHT,
        role="img",
        aria_label=f"{root} against {name}",
    )
