"""Curves over iterations: lines for a few, and a heat map with a row each for many."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from adept.viz.draw.text import fitted, label, width_of
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.formatting.palette import paint
from adept.viz.live.scales import Scale, round_numbers
from adept.viz.live.series import Series

# (role, dashes). Each line also has its name at its end, so nothing rests on colour alone.
_STROKES = (
    ("accent", None), ("gpu1", None), ("gpu0", "6 3"), ("ink", "1.5 3"), ("gpu2", "8 3 2 3"),
    ("muted", "3 3"),
)  # fmt: skip
MOST_LINES = len(_STROKES)
_SHADES = 12
_TEXT = 11
_TOP, _BOTTOM = 34, 30  # room for the title, and for the iterations
_LATEST = 58  # room for a curve's latest value
_ZERO_LANE = 16


class Curve(NamedTuple):
    name: str
    series: Series


class Chart(NamedTuple):
    body: Markup
    width: float
    height: float
    title: str


class Run(NamedTuple):
    """What the horizontal axis shows."""

    iterations: int
    fault: int | None


class _Frame(NamedTuple):
    """The area inside the axes, and the iterations at its two ends."""

    left: float
    right: float
    height: float
    first: float
    last: float
    lane: float = 0  # the height of a strip underneath, for zeros, which a log scale cannot show

    @property
    def base(self) -> float:
        return _TOP + self.height + self.lane

    def x(self, iteration: Any) -> Any:
        share = (iteration - self.first) / (self.last - self.first)
        return self.left + share * (self.right - self.left)

    def y(self, place: Any) -> Any:
        return _TOP + (1 - place) * self.height

    def y_of(self, value: float, scale: Scale) -> float:
        is_in_lane = self.lane and not value
        return self.base - self.lane / 2 if is_in_lane else float(self.y(scale.place(value)))


def line_chart(title: str, curves: Sequence[Curve], run: Run, width: float, height: float) -> Chart:
    points = [point for _, series in curves for point in series.points.values()]
    ends = [series.end[1] for _, series in curves if series.end]
    values = [*ends, *(value for p in points for value in (p.low, p.mean, p.high))]
    scale = Scale(values, log=min(values, default=0) >= 0)
    names = min(max((width_of(name, _TEXT) for name, _ in curves), default=0), 104)
    right = width - 22 - _LATEST - (names and names + 6)
    lane = _ZERO_LANE if scale.log and 0 in values else 0
    frame = _Frame(58, right, height - _TOP - _BOTTOM - lane, 0, max(run.iterations - 1, 1), lane)
    parts = [_heading(title, "log scale" if scale.log else ""), _zero_lane(frame) if lane else None]
    for place, text in scale.ticks(5) if any(values) else ():
        y = frame.y(place)
        parts.append(_rule(frame.left, y, frame.right, y, "chip"))
        parts.append(label(text, frame.left - 6, y + 3.5, 10.5, "muted", anchor="end"))
    parts.append(_time_axis(frame, run))
    heights = _spread([_end_of(series, frame, scale) for _, series in curves], frame.base)
    for (name, series), y, (role, dashes) in zip(curves, heights, _STROKES):
        key = _rule(right + 4, y, right + 16, y, role, dashes, 1.6)
        shown = label(fitted(name, names + 1, _TEXT), right + 20, y + 4, _TEXT, role)
        latest = _latest(series, width - 10 if name else right + _LATEST + 12, y + 4, _TEXT)
        line = _line(series, frame, scale, role, dashes)
        parts.append(tag("g", tag("title", name or title), line, name and key, shown, latest))
    return Chart(join(parts), width, height, title)


def heat_chart(title: str, curves: Sequence[Curve], run: Run, width: float) -> Chart:
    scale = Scale((p.mean for _, s in curves for p in s.points.values()), log=True)
    row = min(max(620 // len(curves), 2), 16)
    size = min(max(row - 2, 9.5), _TEXT)
    names = min(max(width_of(name, size) for name, _ in curves), 150)
    frame = _Frame(names + 20, width - 12 - _LATEST, row * len(curves), -0.5, run.iterations - 0.5)
    parts = [_heading(title, ""), _colour_key(scale, width - 250, 180)]
    labelled = math.ceil(11 / row)
    for at, (name, series) in enumerate(curves):
        top = _TOP + at * row
        cells = tag(
            "g",
            _cells(series, frame, scale, top, row),
            shape_rendering="crispEdges",
        )
        texts, y = [], top + row / 2 + size * 0.35
        if at % labelled == 0:
            shown = label(fitted(name, names + 1, size), frame.left - 6, y, size, anchor="end")
            texts = [shown, _latest(series, width - 10, y, size)]
        parts.append(tag("g", tag("title", name), cells, texts, class_="adept-watch-row"))
    parts.append(_time_axis(frame, run))
    return Chart(join(parts), width, _TOP + frame.height + _BOTTOM, title)


def _heading(title: str, note: str) -> Markup:
    after = 22 + width_of(title, 12.5, bold=True)
    return join(label(title, 14, 20, 12.5, bold=True), label(note, after, 20, 10.5, "muted"))


def _rule(
    x1: float,
    y1: float,
    x2: float,
    y2: float,
    role: str,
    dashes: str | None = None,
    width: float = 1,
) -> Markup:
    stroke = {"stroke": paint(role), "stroke_dasharray": dashes}
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, stroke_width=width, **stroke)


def _zero_lane(frame: _Frame) -> Markup:
    top, width = frame.y(0), frame.right - frame.left
    strip = tag(
        "rect", x=frame.left, y=top, width=width, height=frame.lane, fill=paint("warn-wash")
    )
    return join(strip, label("0", frame.left - 6, top + 11.5, 10.5, "warn", anchor="end"))


def _time_axis(frame: _Frame, run: Run) -> Markup:
    base = frame.base
    parts = [_rule(frame.left, base, frame.right, base, "edge")]
    most = int((frame.right - frame.left) / (42 + width_of(f"{run.iterations:,}", 10.5)))
    for iteration in round_numbers(0, run.iterations - 1, most, least_step=1):
        x = frame.x(iteration)
        parts.append(_rule(x, base, x, base + 4, "edge"))
        parts.append(label(f"{iteration:,.0f}", x, base + 16, 10.5, "muted", anchor="middle"))
    parts.append(label("iteration", frame.right + 24, base + 16, 10.5, "muted"))
    if run.fault is not None:
        x = frame.x(run.fault)
        parts.append(_rule(x, _TOP - 4, x, base, "bad", "4 3", 1.4))
    return join(parts)


def _latest(series: Series, x: float, y: float, size: float) -> Markup:
    value = series.latest
    if value is None:
        return label("none", x, y, size - 0.5, "muted", anchor="end", mono=True)
    role = "ink" if math.isfinite(value) else "bad"
    return label(wording.number(value, 3), x, y, size - 0.5, role, anchor="end", mono=True)


def _end_of(series: Series, frame: _Frame, scale: Scale) -> float:
    return frame.base if series.end is None else frame.y_of(series.end[1], scale)


def _spread(wanted: Sequence[float], lowest: float, gap: float = 14) -> list[float]:
    """Heights for labels, near the wanted ones and in their order, but not overlapping."""
    order, placed = sorted(range(len(wanted)), key=wanted.__getitem__), list(wanted)
    for above, below in itertools.pairwise(order):
        placed[below] = max(placed[below], placed[above] + gap)
    for from_bottom, at in enumerate(reversed(order)):
        placed[at] = min(placed[at], lowest - 4 - from_bottom * gap)
    return placed


def _line(series: Series, frame: _Frame, scale: Scale, role: str, dashes: str | None) -> Markup:
    """The means over a band from lowest to highest, and a dot at the last finite reading.

    The line breaks where readings were not finite, and on its way to or from the lane of zeros.
    """

    def through(pairs: Iterable[tuple[float, float]]) -> str:
        iterations, values = np.array(list(pairs), dtype=float).T
        ys = frame.y(scale.places(values))
        ys = np.where(values == 0, frame.y_of(0, scale), ys)
        points = np.stack([frame.x(iterations), ys], axis=1).ravel().tolist()
        return "M" + "L".join(["%.1f %.1f"] * len(values)) % tuple(points)

    def kind(pair: tuple[float, float]) -> tuple[bool, bool]:
        return math.isnan(pair[1]), bool(frame.lane) and pair[1] == 0

    path = ""
    for (broken, _), stretch in itertools.groupby(series.pairs(), kind):
        if not broken:
            path += f"{through(stretch)}h0"  # h0 makes a lone point a dot
    points, band = list(series.points.values()), None
    if any(point.readings > 1 for point in points):
        outline = [(p.iteration, p.high) for p in points]
        outline += [(p.iteration, p.low) for p in reversed(points)]
        band = tag("path", d=f"{through(outline)}z", fill=paint(role), opacity=0.22)
    line = tag(
        "path",
        d=path,
        fill="none",
        stroke=paint(role),
        stroke_width=1.6,
        stroke_dasharray=dashes,
        stroke_linecap="round",
        stroke_linejoin="round",
    )
    if series.end is None:
        return join(band, line)
    x, y = frame.x(series.end[0]), frame.y_of(series.end[1], scale)
    return join(band, line, tag("circle", cx=x, cy=y, r=2.5, fill=paint(role)))


def _shade(level: int, path: str) -> Markup:
    """One hue at many strengths reads the same to every eye. Level 0 is for exact zeros."""
    if level == 0:
        return tag("path", d=path, fill=paint("warn-wash"))
    return tag("path", d=path, fill=paint("accent"), opacity=0.1 + 0.9 * level / _SHADES)


def _cells(
    series: Series, frame: _Frame, scale: Scale, top: float, height: float
) -> Iterator[Markup]:
    """Each reading colours its row up to the next reading."""

    def level(pair: tuple[float, float]) -> int | None:
        if math.isnan(pair[1]):
            return None
        return math.ceil(scale.place(pair[1]) * _SHADES)

    runs = [(key, next(run)[0]) for key, run in itertools.groupby(series.pairs(), level)]
    edges = [*(round(frame.x(start - 0.5), 1) for _, start in runs), frame.right]
    paths: dict[int | None, str] = {}
    for (key, _), (start, end) in zip(runs, itertools.pairwise(edges)):
        cell = f"M{start} {top:.1f}H{end:.1f}v{height:.1f}H{start}z"
        paths[key] = paths.get(key, "") + cell
    for key, path in paths.items():
        yield tag("path", d=path, fill=paint("ink")) if key is None else _shade(key, path)


def _colour_key(scale: Scale, left: float, width: float) -> Markup:
    step = width / _SHADES
    shades = (
        _shade(level + 1, f"M{left + level * step:.1f} 8h{step:.1f}v7h-{step:.1f}z")
        for level in range(_SHADES)
    )
    marks = (
        label(text, left + place * width, 26, 9.5, "muted", anchor="middle")
        for place, text in scale.ticks(4)
    )
    zero, bad = left - 36, left + width + 32
    specials = (
        _shade(0, f"M{zero} 8h16v7h-16z"),
        tag("path", d=f"M{bad} 8h16v7h-16z", fill=paint("ink")),
        label("0", zero + 8, 26, 9.5, "muted", anchor="middle"),
        label("inf, NaN", bad + 8, 26, 9.5, "muted", anchor="middle"),
    )
    return join(tag("g", shades, specials, shape_rendering="crispEdges"), marks)
