"""Drawing an edge, and the gradient that travels back along it."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from adept.records.ops import Role
from adept.records.summary import Summary
from adept.viz.draw.picture import Picture
from adept.viz.draw.readings import gradient_reading
from adept.viz.draw.text import PILL_HEIGHT, fitted, label, pill, pill_width
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.formatting.palette import paint
from adept.viz.model.memory import nbytes
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.scene.layout import Box, Layout, Point, Size
from adept.viz.scene.scene import Edge
from adept.viz.scene.timeline import EdgePhase, Timeline, cut_by

# state: (colour, width)
_LINES = {"idle": ("edge", 1.2), "done": ("accent-soft", 1.5), "active": ("accent", 2.3)}
_LABEL_REACH = 130.0  # on a long edge, how far from its card a label sits
_LABEL_SPACING = PILL_HEIGHT + 8


def _stub_text(model: ViewModel, edge: Edge) -> str:
    group = edge.source.group
    return fitted(group.label if group else model.name(edge.source.value), 120, 10.5, bold=True)


def stub_size(model: ViewModel, edge: Edge) -> Size:
    return math.ceil(pill_width(_stub_text(model, edge)) + 14), PILL_HEIGHT + 4


def notes(model: ViewModel, edge: Edge, backward: bool = False) -> list[str]:
    """What an edge always says, a line each: a move between devices, a deliberate cut, or
    that it carries a folded card's parameters rather than its result."""
    for use in edge.uses:
        if use.call.op.is_a(Role.TRANSFER):
            source, target = use.value.device, use.call.outputs[0].device
            arrow = f"← {source.label}" if backward else f"→ {target.label}"
            return [f"{arrow} · {wording.size_in_bytes(nbytes(use.value))}"]
    call, cut = edge.uses[0].call, cut_by(model, edge)
    deliberate = not call.grad_enabled or call.op.is_a(Role.DETACH, Role.REWRAP)
    if cut and deliberate:
        return [f"cut: {cut}"]
    shares = edge.source.group and all(use.value.is_member for use in edge.uses)
    return ["weights"] if shares else []


class EdgeDrawing:
    def __init__(self, timeline: Timeline, edge: Edge, layout: Layout) -> None:
        self.model, self.timeline, self.layout = timeline.model, timeline, layout
        self.edge, self.path, self.stub = edge, layout.paths[edge], layout.boxes.get(edge)
        self.phases = timeline.edge_phases(edge)

    def refs(self) -> Iterator[Ref]:
        return (Ref("sent", *each) for phase in self.phases for each in phase.carried[:2])

    def draw_line(self, picture: Picture) -> Markup:
        edge = self.edge
        return tag(
            "g",
            picture.slot((phase.step, self._line(phase)) for phase in self.phases),
            self.stub and self._stub(self.stub),
            class_="adept-edge",
            data_from=edge.source.number,
            data_to=edge.target.number,
        )

    def draw_labels(self, picture: Picture) -> Markup:
        """These go above the cards, so that none is hidden."""
        return picture.slot((phase.step, self._labels(phase)) for phase in self.phases)

    def _carried(self, phase: EdgePhase) -> list[Summary | None]:
        return [self.model.numbers.summary(Ref("sent", *each)) for each in phase.carried[:2]]

    def _colour(self, phase: EdgePhase) -> str:
        bad = any(summary and not summary.is_finite for summary in self._carried(phase))
        return "bad" if bad else _LINES[phase.state][0]

    def _line(self, phase: EdgePhase) -> Markup:
        active, colour = phase.state == "active", paint(self._colour(phase))
        points = list(self.path[::-1] if active and self.timeline.is_backward else self.path)
        head, points[-1] = _arrow_head(points, 10 if active else 7.5)
        curve = "M{} C{}".format(_pair(points[0]), " ".join(map(_pair, points[1:])))
        line = tag(
            "path",
            class_="adept-flow" if active else None,
            d=curve,
            fill="none",
            stroke=colour,
            stroke_width=_LINES[phase.state][1],
            stroke_dasharray="5 4" if cut_by(self.model, self.edge) else None,
        )
        return join(line, tag("polygon", points=" ".join(map(_pair, head)), fill=colour))

    def _labels(self, phase: EdgePhase) -> Markup:
        returning = self.timeline.is_backward and phase.state != "idle"
        colour = self._colour(phase) if phase.state == "active" else "muted"
        lines = [(text, colour, False) for text in notes(self.model, self.edge, returning)]
        lines += [(gradient_reading(summary), colour, True) for summary in self._carried(phase)]
        if not lines:
            return Markup()
        x, y = self._label_point
        # A single label sits just above the line and leaves the arrow in sight.
        return tag(
            "g",
            (
                pill(text, x, y + _LABEL_SPACING * (row - 0.5), ink, mono=mono)
                for row, (text, ink, mono) in enumerate(lines[:2])
            ),
            class_="adept-edge-label",
        )

    @functools.cached_property
    def _label_point(self) -> Point:
        """A note is there at every step, so it moves along the edge until it covers no card."""
        points = _label_points(self.path)
        texts = notes(self.model, self.edge)
        if not texts:
            return points[0]
        cards = [self.layout.boxes[card] for card in self.timeline.scene.cards]
        reach = pill_width(texts[0]) / 2, (_LABEL_SPACING + PILL_HEIGHT) / 2
        clear = (point for point in points if not any(_is_near(point, c, reach) for c in cards))
        return next(clear, points[0])

    def _stub(self, box: Box) -> Markup:
        x, y, width, height = box
        tip = height / 2.5
        outline = (
            f"M{x:.1f} {y:.1f}h{width - tip:.1f}l{tip} {height / 2}l-{tip} {height / 2}H{x:.1f}z"
        )
        return tag(
            "g",
            tag("title", f"From {_stub_text(self.model, self.edge)}, further back"),
            tag("path", d=outline, fill=paint("quiet"), stroke=paint("edge")),
            label(
                _stub_text(self.model, self.edge),
                x + 8,
                y + height / 2 + 3.7,
                10.5,
                "muted",
                bold=True,
            ),
            class_="adept-stub",
            data_select=self.edge.source.number,
        )


def _pair(point: Point) -> str:
    return f"{point[0]:.1f},{point[1]:.1f}"


def _arrow_head(points: Sequence[Point], length: float) -> tuple[list[Point], Point]:
    """The head's corners, and where the line must stop so as not to blunt it."""
    x, y = tip = points[-1]
    behind = next((p for p in reversed(points) if math.dist(p, tip) > length), points[0])
    distance = math.dist(behind, tip) or 1.0
    dx, dy = (x - behind[0]) / distance * length, (y - behind[1]) / distance * length
    corners = [(x - dx + side * dy, y - dy - side * dx) for side in (0.45, -0.45)]
    return [tip, *corners], (x - 0.8 * dx, y - 0.8 * dy)


def _is_near(point: Point, box: Box, reach: Size) -> bool:
    (x, y), (left, top, width, height), (across, down) = point, box, reach
    return left - across < x < left + width + across and top - down < y < top + height + down


def _label_points(path: Sequence[Point]) -> list[Point]:
    """Best first: the middle, or on a long edge a point near the card that sends the gradient."""
    samples = [
        _bezier(path[at : at + 4], t / 12) for at in range(0, len(path) - 1, 3) for t in range(13)
    ][::-1]
    lengths = [0.0]
    for before, after in itertools.pairwise(samples):
        lengths.append(lengths[-1] + math.dist(before, after))
    wanted = min(lengths[-1] / 2, _LABEL_REACH)
    ranked = sorted(zip(samples, lengths), key=lambda pair: abs(pair[1] - wanted))
    return [point for point, _ in ranked]


def _bezier(controls: Sequence[Point], t: float) -> Point:
    weights = ((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3)
    return sum(w * p[0] for w, p in zip(weights, controls)), sum(
        w * p[1] for w, p in zip(weights, controls)
    )
