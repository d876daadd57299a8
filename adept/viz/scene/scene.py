"""The cards and edges for one state of folding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from adept.records.tables import Call, Value
from adept.viz.model.view_model import ViewModel
from adept.viz.scene.folding import Opened, visible
from adept.viz.scene.groups import Group, Item
from adept.viz.scene.outline import Outline

# Longer edges make the layout slow and the picture a tangle.
_LONGEST_EDGE = 6


@dataclass(eq=False)
class Card:
    number: int
    item: Item
    value: Value  # the one it shows
    calls: Sequence[Call]

    @property
    def group(self) -> Group | None:
        return self.item if isinstance(self.item, Group) else None

    @property
    def call(self) -> Call | None:
        return self.item if isinstance(self.item, Call) else None


class Use(NamedTuple):
    """One value going into one call."""

    value: Value
    call: Call
    position: int


@dataclass(eq=False)
class Edge:
    number: int
    source: Card
    target: Card
    uses: list[Use] = field(default_factory=list)
    is_stub: bool = False  # drawn from a tag with the source's name, next to the target


class Scene:
    def __init__(self, model: ViewModel, outline: Outline, opened: Opened) -> None:
        self.model, self.outline, self.opened = model, outline, opened
        self.cards: list[Card] = []
        self.card_of: dict[Value, Card] = {}
        for item in visible(outline, opened):
            self._add_card(item)
        self.edges = self._find_edges()
        self._choose_outputs()
        self._cut_long_edges()
        around = {group for card in self.cards for group in outline.ancestors(card.item)}
        self.frames = [group for group in outline.groups[1:] if group in around]
        models = [group for group in outline.root.children if isinstance(group, Group)]
        if len(models) == 1 and models[0].is_whole_model and models[0] in around:
            self.frames.remove(models[0])  # a frame around nearly everything says nothing

    def frame_around(self, item: Item) -> Group:
        """The innermost frame that an item is drawn in; the root if there is none."""
        parent = self.outline.parents[item]
        return parent if parent.depth > 1 or parent in self.frames else self.outline.root

    def _add_card(self, item: Item) -> None:
        if isinstance(item, Group):
            calls = self.outline.calls[item.start : item.stop]
            leaves = item.leaves()
        else:
            calls, leaves = ([item], []) if isinstance(item, Call) else ([], [item])
        shown = self.model.flow.shown_output(calls[-1]) if calls else leaves[0]
        card = Card(len(self.cards), item, shown, calls)
        self.cards.append(card)
        self.card_of.update(dict.fromkeys(leaves, card))
        self.card_of.update({value: card for call in calls for value in call.outputs})

    def _find_edges(self) -> list[Edge]:
        edges: dict[tuple[Card, Card], Edge] = {}
        for target in self.cards:
            for call in target.calls:
                for position, value in enumerate(call.inputs):
                    source = self.card_of[value] if isinstance(value, Value) else target
                    if source is not target:
                        if (source, target) not in edges:
                            edges[source, target] = Edge(len(edges), source, target)
                        edges[source, target].uses.append(Use(value, call, position))
        return list(edges.values())

    def _choose_outputs(self) -> None:
        """A folded card shows the last of its values that is used outside, gradients first."""
        leaving: dict[Card, list[Value]] = {}
        for root in self.model.record.roots:
            leaving.setdefault(self.card_of[root], []).append(root)
        for edge in self.edges:
            leaving.setdefault(edge.source, []).extend(use.value for use in edge.uses)
        arrivals, ids = self.model.flow.arrivals, self.model.value_ids
        makers = self.model.record.makers
        for card, values in leaving.items():
            if card.group is not None:
                card.value = max(
                    values, key=lambda value: (value in makers, value in arrivals, ids[value])
                )

    def _cut_long_edges(self) -> None:
        # Distance from the end, with each card as close to its first use as it can be. Edges
        # are in the time order of their targets, so backwards every target is final in its turn.
        distance = dict.fromkeys(self.cards, 0)
        for edge in reversed(self.edges):
            distance[edge.source] = max(distance[edge.source], distance[edge.target] + 1)
        for edge in self.edges:
            edge.is_stub = distance[edge.source] - distance[edge.target] > _LONGEST_EDGE
