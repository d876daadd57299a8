"""Drawing an edge, and the gradient that travels back along it."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from adept.viz.draw.picture import Picture
from adept.viz.draw.placement import Layout, Note
from adept.viz.draw.readings import gradient_reading
from adept.viz.draw.text import PILL_HEIGHT, pill, pill_width
from adept.viz.formatting.markup import Markup, style, tag
from adept.viz.formatting.palette import paint
from adept.viz.layout.sheet import Box, Point
from adept.viz.model.numbers import Numbers, Ref
from adept.viz.scene.scene import Card, Edge
from adept.viz.scene.timeline import EdgePhase, Timeline, cut_by

# state: (colour, width)
_LINES = {"idle": ("edge", 1.2), "done": ("accent-soft", 1.5), "active": ("accent", 2.3)}
_LABEL_REACH = 130.0  # on a long edge, how far from its card a label sits
_LIFT = PILL_HEIGHT / 2 + 4  # a label just above the line leaves the arrow in sight
_CLEARANCE = 2.0  # an active card's outline is thicker than its box
_FURTHER_AWAY = [side * far for far in range(20, 130, 3) for side in (-1, 1)]
_BEZIER_WEIGHTS = [
    ((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3)
    for t in (n / 6 for n in range(1, 6))
]
_MOST_TRIES = 60  # points along an edge
_BLANK = "\N{NO-BREAK SPACE}" * 6


class EdgeDrawing:
    def __init__(self, timeline: Timeline, edge: Edge, note: Note | None) -> None:
        self.model, self.timeline, self.edge, self.note = timeline.model, timeline, edge, note
        self.phases = timeline.edge_phases(edge)
        self._is_cut = cut_by(self.model, edge) is not None
        self._flows = any(phase.state == "active" for phase in self.phases)
        self._numbers = self.model.numbers

    def refs(self) -> Iterator[Ref]:
        return (each for phase in self.phases for each in phase.carried[:2])

    def draw_line(self, picture: Picture, layout: Layout) -> Markup:
        path = layout.paths[self.edge]
        pairs = _pairs(path)
        arrows = [self._arrow(path, pairs, flows) for flows in (False, True)[: 1 + self._flows]]
        source, target = self.edge.source, self.edge.target
        return tag(
            "g",
            picture.numbers_slot(self.phases, functools.partial(self._line, arrows)),
            class_="adept-edge",
            data_from=source.number if isinstance(source, Card) else None,
            data_to=target.number if isinstance(target, Card) else None,
        )

    def draw_labels(self, picture: Picture, layout: Layout, taken: list[Box]) -> Markup:
        """What it carries goes where it covers nothing in `taken`, which then has it too.

        In a lesson it stays there afterwards, so that the finished figure shows every share.
        """
        is_lesson, width = self.model.is_lesson, self._label_width
        centre, leader, stays = None, "", False
        if width and (spot := _free_spot(layout, self.edge, width, taken, on_the_line=is_lesson)):
            taken.append(spot[0])
            centre = _middle(spot[0])
            if math.dist(centre, spot[1]) > _LIFT + 1:
                leader = f"M{' '.join(_pairs([centre, spot[1]]))}"
            stays = is_lesson and not leader
        note = self.note and _middle(layout.boxes[self.note])
        draw = functools.partial(self._labels, note, centre, leader, stays)
        return picture.numbers_slot(self.phases, draw)

    def _line(self, arrows: Sequence[tuple[str, str]], phase: EdgePhase) -> Markup:
        d, head = arrows[phase.state == "active"]
        start, stroke, fill = _line_style(phase.state, self._reading(phase)[1], self._is_cut)
        return Markup(f'{start} d="{d}"{stroke}></path><polygon points="{head}"{fill}></polygon>')

    def _labels(
        self, note: Point | None, centre: Point | None, leader: str, stays: bool, phase: EdgePhase
    ) -> Markup:
        is_kept = phase.state != "active"
        colour, parts = "muted" if is_kept else self._reading(phase)[1], ""
        if note and self.note:
            returning = self.timeline.is_backward and phase.state != "idle"
            parts += pill(self.note.texts[returning], *note, colour)
        if centre and (text := self._reading(self._latest[phase.step] if stays else phase)[0]):
            if leader:
                parts += tag("path", d=leader, stroke=paint(colour), stroke_dasharray="1 2")
            parts += pill(text, *centre, "accent" if is_kept else colour, is_quiet=is_kept)
        return Markup(parts and f'<g class="adept-edge-label">{parts}</g>')

    @functools.cached_property
    def _label_width(self) -> float:
        texts = [self._reading(phase)[0] for phase in self.phases]
        return max(map(pill_width, texts)) if any(texts) else 0

    @functools.cached_property
    def _latest(self) -> dict[float, EdgePhase]:
        """By step, the last phase so far that has a text."""
        latest, found = self.phases[0], {}
        for phase in self.phases:
            found[phase.step] = latest = phase if self._reading(phase)[0] else latest
        return found

    def _reading(self, phase: EdgePhase) -> tuple[str, str]:
        """Its text and its colour, which all the layouts share."""
        if self.model.numbers is self._numbers:
            return self._readings[id(phase)]
        return self._read(phase, self.model.numbers)  # during a drag

    @functools.cached_property
    def _readings(self) -> dict[int, tuple[str, str]]:
        return {id(phase): self._read(phase, self._numbers) for phase in self.phases}

    def _read(self, phase: EdgePhase, numbers: Numbers) -> tuple[str, str]:
        text, colour = "", _LINES[phase.state][0]
        if phase.carried and self.model.options.blank:
            text = _BLANK
        elif phase.carried:
            carried = list(map(numbers.summary, phase.carried[:2]))
            text = " and ".join([gradient_reading(each, self.model.digits) for each in carried])
            colour = "bad" if any(each and not each.is_finite for each in carried) else colour
        return "?" if phase.is_asked else text, colour

    def _arrow(self, path: list[Point], pairs: list[str], is_active: bool) -> tuple[str, str]:
        """The `d` of its line, and the `points` of its head."""
        if is_active and self.timeline.is_backward:
            path, pairs = path[::-1], pairs[::-1]
        end, *head = _pairs(_arrow_head(path, 9 if is_active else 7))
        return f"M{pairs[0]} C{' '.join([*pairs[1:-1], end])}", " ".join([pairs[-1], *head])


@functools.cache
def _line_style(state: str, colour: str, is_cut: bool) -> tuple[str, str, str]:
    """The start of its path, the rest of that, and the fill of its head."""
    start = "<path" + style(class_="adept-flow" if state == "active" else None)
    width, dashes = _LINES[state][1], "5 4" if is_cut else None
    stroke = style(fill="none", stroke=paint(colour), stroke_width=width, stroke_dasharray=dashes)
    return start, stroke, style(fill=paint(colour))


def _pairs(points: Sequence[Point]) -> list[str]:
    return [f"{round(x)},{round(y)}" for x, y in points]


def _middle(box: Box) -> Point:
    return box.x + box.width / 2, box.y + box.height / 2


def _arrow_head(points: Sequence[Point], length: float) -> list[Point]:
    """Where the line must stop so as not to blunt the head, then the head's other corners."""
    x, y = tip = points[-1]
    for behind in reversed(points):
        if (distance := math.dist(behind, tip)) > 1:
            break
    distance = distance or 1.0
    dx, dy = (x - behind[0]) / distance * length, (y - behind[1]) / distance * length
    return [
        (x - 0.6 * dx, y - 0.6 * dy),
        (x - dx + 0.45 * dy, y - dy - 0.45 * dx),
        (x - dx - 0.45 * dy, y - dy + 0.45 * dx),
    ]


def _free_spot(
    layout: Layout, edge: Edge, width: float, taken: list[Box], on_the_line: bool
) -> tuple[Box, Point] | None:
    """A place for a label, and the point of the edge that it belongs to.

    It is on the edge if it can be. Between cards that stand close, it goes above or below them.
    """
    x0, y0 = (path := layout.paths[edge])[0]
    bends = tuple([(x - x0, y - y0) for x, y in path])  # many edges have the same
    points = [(x + x0, y + y0) for x, y in _label_points(bends)]
    lifts = (0, -_LIFT, _LIFT) if on_the_line else (-_LIFT, _LIFT, 0)
    tries = itertools.chain(
        itertools.product(lifts, points), itertools.product(_FURTHER_AWAY, points[:1])
    )
    last_left, last_top = layout.width - width - 1, layout.height - PILL_HEIGHT
    obstacles = taken[::-1]
    for lift, point in tries:
        left, top = point[0] - width / 2, point[1] + lift - PILL_HEIGHT / 2
        if not 1 < left < last_left:
            left = min(max(left, 1), last_left)
        if not 0 < top < last_top:
            continue
        right, above, below = left + width, top - _CLEARANCE, top + PILL_HEIGHT + _CLEARANCE
        for at, (x, y, across, down) in enumerate(obstacles):
            if x < right and left < x + across and y < below and above < y + down:
                if at:  # what is in the way of one place mostly is of the next
                    obstacles.insert(0, obstacles.pop(at))
                break
        else:
            return Box(left, top, width, PILL_HEIGHT), point
    return None


@functools.lru_cache(maxsize=256)
def _label_points(path: Sequence[Point]) -> list[Point]:
    """Best first: the middle, or on a long edge a point near the card that sends the gradient."""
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
    best = sorted(range(len(samples)), key=misses.__getitem__)[:_MOST_TRIES]
    return list(dict.fromkeys(map(samples.__getitem__, best)))
