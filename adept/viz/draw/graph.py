"""Drawing a whole scene."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping

from adept.records.rerun import MOST_CALLS
from adept.records.tables import Value
from adept.viz.draw import labels
from adept.viz.draw.cards import CardDrawing
from adept.viz.draw.edges import EdgeDrawing
from adept.viz.draw.marks import fold_icon
from adept.viz.draw.nodes import NodeDrawing
from adept.viz.draw.picture import Arrangement, Picture
from adept.viz.draw.placement import TAG_TIP, Layout, Placement, Stub
from adept.viz.draw.shapes import CardShape
from adept.viz.draw.slim import DockDrawing, PillDrawing
from adept.viz.draw.text import SMALL, fitted, label, pill_width
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.formatting.palette import paint
from adept.viz.layout.sheet import Box
from adept.viz.model.numbers import Numbers
from adept.viz.scene.groups import Group
from adept.viz.scene.scene import Card, Port
from adept.viz.scene.timeline import Timeline

_UNDER_A_TITLE = 32
_BAND = 200  # labels look for what they might cover only in the bands of this height around them


class Drawing:
    """The cards are drawn once, and the rest for each width that is asked for."""

    def __init__(
        self, timeline: Timeline, placement: Placement, alerts: Mapping[Value, str]
    ) -> None:
        """`alerts` has the colour for each value that a diagnosis points at."""
        self._placement, self._scene, self._model = placement, timeline.scene, timeline.model
        scene, model = timeline.scene, timeline.model
        alerts = {} if model.options.blank else alerts
        worst_last = sorted(alerts.items(), key=lambda alert: alert[1] == "bad")
        alerted = {scene.card_of[v]: colour for v, colour in worst_last if v in scene.card_of}
        cards = [
            _drawing_for(timeline, each, alerted.get(each.card) or alerts.get(each.card.value))
            for shape in placement.shapes.values()
            for each in (shape, *shape.docked)
        ]
        self._deltas = {x.card: x.delta for x in cards if isinstance(x, CardDrawing) and x.delta}
        self._edges = [EdgeDrawing(timeline, edge, placement) for edge in scene.edges]
        self._refs = [ref for card in cards for ref in card.refs()]
        self._refs += [ref for edge in self._edges for ref in edge.refs()]
        model.numbers.prefetch(self._refs)

        summaries = [card.gradient(phase) for card in cards for phase in card.phases]
        norms = [each.norm for each in summaries if each and 0 < each.norm < math.inf]
        least, most = min(norms, default=1), max(norms, default=1)
        low, high = math.log10(least), math.log10(most)

        def strength(norm: float) -> float:
            return min(max(math.log10(norm) - low, 0) / (high - low), 1) if high > low else 1

        names = ", ".join(model.name(root, 40) for root in model.record.roots[:3])
        what = "Backward from" if timeline.is_backward else "The ops behind"
        what = "Forward mode to" if timeline.derivative == "tangent" else what
        inside = f", inside {scene.group.path}" * bool(scene.group.path)
        description = f"{what} {names}{inside}: {wording.counted(timeline.count, 'step')}"
        self.picture = Picture(description, is_live=len(model.original.calls) <= MOST_CALLS)
        self.picture.cards = join(card.draw(self.picture, strength) for card in cards)
        for edge in self._edges:
            edge.draw(self.picture)
        if norms and not model.options.quiz:
            ends = (wording.number(end, 2) for end in (least, most))
            self.picture.legend = "Gradient norm, on a log scale: pale is {}, deep is {}".format(
                *ends
            )
        self._arranged: dict[tuple[float, float], Arrangement] = {}

    def arranged(self, width: float) -> Arrangement:
        size = self._placement.size(width)
        if size not in self._arranged:
            layout = self._placement.layout(width)
            under = join(
                (self._frame(*each, layout) for each in layout.frames),
                (edge.place_line(layout) for edge in self._edges),
                (self._tag(part, layout.boxes[part]) for part in self._placement.tags),
            )
            exact = map(layout.boxes.__getitem__, self._scene.cards)
            boxes = [
                Box(round(x, 1), round(y, 1), round(w, 1), round(h, 1)) for x, y, w, h in exact
            ]
            over, bottom = self._edge_labels(layout)
            height = max(size.height, math.ceil(bottom) + 2)
            self._arranged[size] = Arrangement(size.width, height, under, over, boxes)
        return self._arranged[size]

    def patches(
        self, numbers: Numbers, layout: Arrangement, step: float, colour: str
    ) -> dict[int, str]:
        """The slots in sight that other `numbers` would fill otherwise. Nothing moves."""
        numbers.prefetch(self._refs)
        model = self._model
        own, model.numbers = model.numbers, numbers
        try:
            return self.picture.patches(layout, step, colour)
        finally:
            model.numbers = own

    def _edge_labels(self, layout: Layout) -> tuple[Markup, float]:
        """With how far down a lesson's reach."""
        bands: dict[int, list[Box]] = collections.defaultdict(list)
        headings = [box._replace(height=18, width=min(box.width, 150)) for _, box in layout.frames]
        everything = [*layout.boxes.values(), *headings]
        for box in everything:
            bands[int(box.y // _BAND)].append(box)
        taken: dict[Card | Port, list[Box]] = {}  # the edges of one card are active together
        drawn = []
        for each in self._edges:
            target = each.edge.target
            if self._scene.model.is_lesson:  # there they stay, so that all must keep apart
                taken[target] = everything
            elif target not in taken:
                band = int(layout.boxes[target].y // _BAND)
                taken[target] = [box for at in range(band - 3, band + 3) for box in bands[at]]
            drawn.append(each.place_labels(self.picture, layout, taken[target]))
        return join(drawn), max([box.y + box.height for box in everything])

    def _tag(self, part: Port | Stub, box: Box) -> Markup:
        """A port; or what stands for the source of a long edge."""
        (x, y, width, height), model = box, self._scene.model
        end = part.edge.source if isinstance(part, Stub) else part
        leads_to = end.value
        if isinstance(end, Card):
            tooltip = f"From {labels.tag_text(self._scene, end)}, further back"
        elif end.is_output:
            use = next(edge.uses[0] for edge in self._scene.edges if edge.target is end)
            leads_to = model.flow.shown_output(use.call)
            tooltip = f"{model.name(end.value, 60)} goes on to {labels.tag_text(self._scene, end)}"
        else:
            tooltip = f"{model.name(end.value, 60)} comes from {labels.tag_text(self._scene, end)}"
        tip = f"l{TAG_TIP:g} {height / 2:g}l-{TAG_TIP:g} {height / 2:g}"
        return tag(
            "g",
            tag("title", tooltip),
            tag(
                "path",
                d=f"M{x:.1f} {y:.1f}h{width - TAG_TIP:g}{tip}H{x:.1f}z",
                fill=paint("quiet"),
                stroke=paint("edge"),
            ),
            label(self._placement.tags[part], x + 7, y + height / 2 + 4, SMALL),
            class_="adept-stub" if isinstance(end, Card) else "adept-port",
            data_select=end.number if isinstance(end, Card) else None,
            data_reveal=None if isinstance(end, Card) else model.value_ids[leads_to],
        )

    def _frame(self, group: Group, box: Box, layout: Layout) -> Markup:
        """The outline of an open group, in one row."""
        x, y, width, height = box
        detail = f" · {group.detail}" if group.detail not in group.label else ""
        name = labels.within(group.label, self._scene.outline.ancestors(group)) + detail
        end = x + width
        for card, text in self._deltas.items():  # the mark of a card just under the title
            own = layout.boxes[card]
            if x <= own.x < x + width and y < own.y < y + _UNDER_A_TITLE:
                end = min(end, own.x + own.width - pill_width(text))
        size = {"x": x, "y": y, "width": width, "height": height, "rx": 11}
        return tag(
            "g",
            tag("rect", **size, fill=paint("muted"), fill_opacity=0.05, stroke=paint("line")),
            fold_icon(x + 8, y + 4.5, plus=False, data_collapse=group.number),
            label(
                fitted(name, end - x - 30, SMALL, bold=True),
                x + 24,
                y + 14,
                SMALL,
                "muted",
                bold=True,
            ),
            class_="adept-group",
            data_name=group.name,
        )


def _drawing_for(timeline: Timeline, shape: CardShape, alert: str | None) -> NodeDrawing:
    kind = DockDrawing if shape.card.host else PillDrawing if shape.card.is_pill else CardDrawing
    return kind(timeline, shape, alert)
