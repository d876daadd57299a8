"""Drawing an edge, and the gradient that travels back along it."""

from __future__ import annotations

import enum
import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from adept.viz.draw.picture import Picture, placed_slot
from adept.viz.draw.placement import Layout, Placement
from adept.viz.draw.readings import gradient_reading
from adept.viz.draw.text import PILL_HEIGHT, pill, pill_width
from adept.viz.formatting.markup import Markup, join, style, tag, translation
from adept.viz.formatting.palette import paint
from adept.viz.layout.sheet import TOP, Box, Point
from adept.viz.model.numbers import Ref
from adept.viz.scene.scene import Card, Edge
from adept.viz.scene.timeline import EdgePhase, Timeline, cut_by

# state: (colour, width)
_LINES = {"idle": ("edge", 1.2), "done": ("accent-soft", 1.5), "active": ("accent", 2.3)}
_LABEL_REACH = 130.0  # on a long edge, how far from its card a label sits
_HALF_PILL = PILL_HEIGHT / 2
_LIFT = _HALF_PILL + 4  # a label just above the line leaves the arrow in sight
_CLEARANCE = 2.0  # an active card's outline is thicker than its box
_FURTHER_AWAY = [side * far for far in range(20, 130, 3) for side in (-1, 1)]
_BEZIER_WEIGHTS = [
    ((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3)
    for t in (n / 6 for n in range(1, 6))
]
_MOST_TRIES, _APART = 60, 4.0  # points along an edge
_BLANK = "\N{NO-BREAK SPACE}" * 6


class _Spot(enum.IntEnum):
    """Where a layout has room for an edge's label."""

    NONE = enum.auto()
    NEAR = enum.auto()
    FAR = enum.auto()  # with a dotted line that leads there


class EdgeDrawing:
    """What changes with the step is drawn once, and each layout says where it goes."""

    def __init__(self, timeline: Timeline, edge: Edge, placement: Placement) -> None:
        self.model, self.timeline, self.edge = timeline.model, timeline, edge
        self.note, self._is_crowded = placement.notes.get(edge), placement.is_crowded
        self.phases = timeline.edge_phases(edge)
        self._is_cut = cut_by(self.model, edge) is not None
        self._flows = any(phase.state == "active" for phase in self.phases)
        self._label_timelines: dict[_Spot, int] = {}

    def refs(self) -> Iterator[Ref]:
        return (each for phase in self.phases for each in phase.carried[:2])

    def draw(self, picture: Picture) -> None:
        source, target = self.edge.source, self.edge.target
        self._attributes = style(
            class_="adept-edge",
            data_from=source.number if isinstance(source, Card) else None,
            data_to=target.number if isinstance(target, Card) else None,
        )
        self._line_timeline = picture.numbers_timeline(self.phases, self._line)
        self._label_width, self._latest, latest = 0.0, {}, self.phases[0]
        for phase in self.phases:  # by step, the last phase so far that has a text
            if (phase.carried or phase.is_asked) and (text := self._reading(phase)[0]):
                self._label_width, latest = max(self._label_width, pill_width(text)), phase
            self._latest[phase.step] = latest

    def place_line(self, layout: Layout) -> Markup:
        path = layout.paths[self.edge]
        pairs = _pairs(path)
        arrows = _arrow(path, pairs, 7)
        if self._flows:
            way = -1 if self.timeline.is_backward else 1
            arrows += _arrow(path[::way], pairs[::way], 9)
        return Markup(f"<g{self._attributes}>{placed_slot(self._line_timeline, *arrows)}</g>")

    def place_labels(self, picture: Picture, layout: Layout, taken: list[Box]) -> Markup | None:
        """What it carries goes where it covers nothing in `taken`, which then has it too."""
        is_lesson, width = self.model.is_lesson, self._label_width
        spot, place, leader = _Spot.NONE, "", ""
        if width and (found := _free_spot(layout, self.edge, width, taken, is_lesson)):
            box, point = found
            taken.append(box)
            spot, place = _Spot.NEAR, translation(*(centre := _middle(box)))
            if math.dist(centre, point) > _LIFT + 1:
                spot, leader = _Spot.FAR, f"M{' '.join(_pairs([centre, point]))}"
        elif not self.note:
            return None
        if spot not in self._label_timelines:
            draw = functools.partial(self._labels, spot)
            self._label_timelines[spot] = picture.numbers_timeline(self.phases, draw)
        note = translation(*_middle(layout.boxes[self.note])) if self.note else ""
        return Markup(placed_slot(self._label_timelines[spot], place, leader, note))

    def _line(self, phase: EdgePhase) -> Markup:
        return _line(phase.state, self._reading(phase)[1], self._is_cut)

    def _labels(self, spot: _Spot, phase: EdgePhase) -> Markup:
        """In a lesson they stay, so that the finished figure shows every share."""
        is_kept, parts = phase.state != "active", ""
        text, colour = self._reading(phase)
        colour = "muted" if is_kept else colour
        if self.note:
            returning = self.timeline.is_backward and phase.state != "idle"
            parts += pill(self.note.texts[returning], "$2", colour)
        is_in_the_way = spot is _Spot.FAR and self._is_crowded
        if self.model.is_lesson and not (text or is_in_the_way):
            text = self._reading(self._latest[phase.step])[0]
        if text and spot is not _Spot.NONE:
            if spot is _Spot.FAR:
                parts += tag("path", d="$1", stroke=paint(colour), stroke_dasharray="1 2")
            parts += pill(text, "$0", "accent" if is_kept else colour, is_quiet=is_kept)
        return Markup(parts and f'<g class="adept-edge-label">{parts}</g>')

    def _reading(self, phase: EdgePhase) -> tuple[str, str]:
        """Its text and its colour."""
        text, colour = "", _LINES[phase.state][0]
        if phase.carried and self.model.options.blank:
            text = _BLANK
        elif phase.carried:
            carried = list(map(self.model.numbers.summary, phase.carried[:2]))
            text = " and ".join([gradient_reading(each, self.model.digits) for each in carried])
            colour = "bad" if any(each and not each.is_finite for each in carried) else colour
        return "?" if phase.is_asked else text, colour


@functools.cache
def _line(state: str, colour: str, is_cut: bool) -> Markup:
    is_active = state == "active"
    path = tag(
        "path",
        class_="adept-flow" if is_active else None,
        d="$2" if is_active else "$0",
        fill="none",
        stroke=paint(colour),
        stroke_width=_LINES[state][1],
        stroke_dasharray="5 4" if is_cut else None,
    )
    return join(path, tag("polygon", points="$3" if is_active else "$1", fill=paint(colour)))


def _arrow(path: list[Point], pairs: list[str], length: float) -> tuple[str, ...]:
    """The `d` of its line, which stops short so as not to blunt it, and its head's `points`."""
    x, y = tip = path[-1]
    for behind in reversed(path):
        if (distance := math.dist(behind, tip)) > 1:
            break
    distance = distance or 1.0
    dx, dy = (x - behind[0]) / distance * length, (y - behind[1]) / distance * length
    return (
        f"M{pairs[0]} C{' '.join(pairs[1:-1])} {round(x - 0.6 * dx)},{round(y - 0.6 * dy)}",
        f"{pairs[-1]} {round(x - dx + 0.45 * dy)},{round(y - dy - 0.45 * dx)}"
        f" {round(x - dx - 0.45 * dy)},{round(y - dy + 0.45 * dx)}",
    )


def _pairs(points: Sequence[Point]) -> list[str]:
    return [f"{round(x)},{round(y)}" for x, y in points]


def _middle(box: Box) -> Point:
    return box.x + box.width / 2, box.y + box.height / 2


def _free_spot(
    layout: Layout, edge: Edge, width: float, taken: list[Box], is_lesson: bool
) -> tuple[Box, Point] | None:
    """A place for a label, and the point of the edge that it belongs to.

    It is on the edge if it can be. Between cards that stand close, it goes above or below them.
    A lesson has every label, if need be under the picture.
    """
    x0, y0 = (path := layout.paths[edge])[0]
    bends = tuple([(x - x0, y - y0) for x, y in path])  # many edges have the same
    points, least, most = _label_points(bends)
    half, last_left, last_top = width / 2, layout.width - width - 1, layout.height - PILL_HEIGHT
    start, stop = min(x0 + least - half, last_left), max(x0 + most - half, 1) + width
    obstacles = [  # as the corners that each one rules out
        (x - width, x + across, y - PILL_HEIGHT - _CLEARANCE, y + down + _CLEARANCE)
        for x, y, across, down in taken
        if x < stop and start < x + across
    ]
    lifts = (0, -_LIFT, _LIFT) if is_lesson else (-_LIFT, _LIFT, 0)
    tries = itertools.chain(
        itertools.product(lifts, points), itertools.product(_FURTHER_AWAY, points[:1])
    )
    x1 = x2 = y1 = y2 = 0.0
    for lift, (x, y) in tries:
        left, top = x + x0 - half, y + y0 + lift - _HALF_PILL
        if not 1 < left < last_left:
            left = min(max(left, 1), last_left)
        # What was in the way of one place mostly is of the next.
        if (x1 < left < x2 and y1 < top < y2) or not 0 < top < last_top:
            continue
        for x1, x2, y1, y2 in obstacles:
            if y1 < top < y2 and x1 < left < x2:
                break
        else:
            return Box(left, top, width, PILL_HEIGHT), (x + x0, y + y0)
    if not is_lesson:
        return None
    x, y = points[0]
    left = min(max(x + x0 - half, 1), last_left)
    top = max([layout.height - TOP, *(y2 for x1, x2, _, y2 in obstacles if x1 < left < x2)])
    return Box(left, top, width, PILL_HEIGHT), (x + x0, y + y0)


@functools.lru_cache(maxsize=256)
def _label_points(path: Sequence[Point]) -> tuple[list[Point], float, float]:
    """With their least and greatest x. The first is the best: the middle, or on a long edge a
    point near the card that sends the gradient."""
    samples = []
    for start, (x1, y1), (x2, y2), end in zip(path[::3], path[1::3], path[2::3], path[3::3]):
        (x0, y0), (x3, y3) = start, end
        samples.append(start)
        for a, b, c, d in _BEZIER_WEIGHTS:
            samples.append((a * x0 + b * x1 + c * x2 + d * x3, a * y0 + b * y1 + c * y2 + d * y3))
        samples.append(end)
    samples.reverse()
    lengths = [0.0, *itertools.accumulate(map(math.dist, samples, samples[1:]))]
    wanted = min(lengths[-1] / 2, _LABEL_REACH)
    misses = [abs(length - wanted) for length in lengths]
    apart: dict[float, Point] = {}  # or a corner's would use up the tries
    for at in sorted(range(len(samples)), key=misses.__getitem__):
        apart.setdefault(lengths[at] // _APART, samples[at])
    points = list(apart.values())[:_MOST_TRIES]
    return points, min(points)[0], max(points)[0]
