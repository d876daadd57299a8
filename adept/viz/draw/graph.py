"""Drawing a whole scene."""

from __future__ import annotations

import math
from collections.abc import Mapping

from adept.records.tables import Value
from adept.viz.draw.cards import CardDrawing, card_size, fold_icon
from adept.viz.draw.edges import EdgeDrawing, notes, stub_size
from adept.viz.draw.picture import Picture
from adept.viz.draw.text import fitted, label, pill_width
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.formatting.palette import paint
from adept.viz.scene.groups import Group
from adept.viz.scene.layout import Box, Layout, Size, lay_out
from adept.viz.scene.scene import Card, Edge, Scene
from adept.viz.scene.timeline import Timeline


def place(scene: Scene, direction: str) -> Layout:
    model = scene.model
    sizes: dict[Card | Edge, Size] = {card: card_size(model, card) for card in scene.cards}
    sizes |= {edge: stub_size(model, edge) for edge in scene.edges if edge.is_stub}
    texts = {edge: notes(model, edge) + notes(model, edge, backward=True) for edge in scene.edges}
    lengths = {edge: max(map(pill_width, each)) + 8 for edge, each in texts.items() if each}
    return lay_out(scene, sizes, lengths, direction)


def draw(timeline: Timeline, layout: Layout, alerts: Mapping[Value, str]) -> Picture:
    """`alerts` has the colour for each value that a diagnosis points at."""
    scene, model = timeline.scene, timeline.model
    cards = [CardDrawing(timeline, card, layout.boxes[card]) for card in scene.cards]
    edges = [EdgeDrawing(timeline, edge, layout) for edge in scene.edges]
    parts: list[CardDrawing | EdgeDrawing] = [*cards, *edges]
    model.numbers.prefetch(ref for part in parts for ref in part.refs())

    summaries = [card.gradient(phase) for card in cards for phase in card.phases]
    norms = [each.norm for each in summaries if each and 0 < each.norm < math.inf]
    least, most = min(norms, default=1), max(norms, default=1)
    low, high = math.log10(least), math.log10(most)

    def strength(norm: float) -> float:
        return min((math.log10(norm) - low) / (high - low), 1) if high > low else 1

    worst_last = sorted(alerts.items(), key=lambda alert: alert[1] == "bad")
    alerted = {scene.card_of[v]: colour for v, colour in worst_last if v in scene.card_of}
    names = ", ".join(model.name(root, 40) for root in model.record.roots[:3])
    what = "Backward from" if timeline.is_backward else "The ops behind"
    picture = Picture(
        layout.width, layout.height, f"{what} {names}: {wording.counted(timeline.count, 'step')}"
    )
    picture.body = join(
        (_frame(group, layout.boxes[group]) for group in scene.frames),
        (edge.draw_line(picture) for edge in edges),
        (card.draw(picture, strength, alerted.get(card.card)) for card in cards),
        (edge.draw_labels(picture) for edge in edges),
    )
    if norms:
        ends = (wording.number(end, 2) for end in (least, most))
        picture.legend = "Gradient norm, on a log scale: pale is {}, deep is {}".format(*ends)
    return picture


def _frame(group: Group, box: Box) -> Markup:
    """The outline of an open group."""
    x, y, width, height = box
    detail = f" · {group.detail}" if group.detail not in group.label else ""
    return tag(
        "g",
        tag(
            "rect",
            x=x,
            y=y,
            width=width,
            height=height,
            rx=12,
            fill=paint("muted"),
            fill_opacity=0.05,
            stroke=paint("line"),
        ),
        fold_icon(x + 9, y + 6, plus=False, data_collapse=group.number),
        label(
            fitted(group.label + detail, width - 34, 11, bold=True),
            x + 26,
            y + 15.5,
            11,
            "muted",
            bold=True,
        ),
        class_="adept-group",
        data_name=group.name,
    )
