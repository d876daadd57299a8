"""The canvases of a pass for one folding. Each is made when it is first wanted, and made to fit."""

from __future__ import annotations

import itertools
from collections.abc import Mapping

from adept.records.tables import Value
from adept.viz.canvas import ROOM, WHOLE_WIDTH, Canvas, laptop_width
from adept.viz.draw.placement import Placement, Room
from adept.viz.draw.shapes import Detail, is_small
from adept.viz.layout.ranks import LayoutTimeout
from adept.viz.model.view_model import ViewModel
from adept.viz.scene import folding
from adept.viz.scene.groups import Group, Item
from adept.viz.scene.outline import Outline
from adept.viz.scene.scene import Scene

_MOST_THAT_FIT = 60  # cards and pills
# To make room, cards give up their elements, then their heat maps, then their docked weights.
_DENSITIES = (
    (Detail.ELEMENTS, False),
    (Detail.HEAT_MAPS, False),
    (Detail.READINGS, False),
    (Detail.READINGS, True),
)
_MOST_KEPT = 256
_PAGE_HEIGHT = 1400


class Atlas:
    def __init__(
        self,
        model: ViewModel,
        outline: Outline,
        alerts: Mapping[Value, str],
        opened: folding.Opened,
        direction: str = "LR",
        height: float = ROOM.height,
    ) -> None:
        self.model, self.outline, self._alerts = model, outline, alerts
        self.opened, self.direction, self._height = opened, direction, height
        self.notice = ""
        self._placements: dict[Group, Placement] = {}
        self._canvases: dict[tuple[Group, bool], Canvas] = {}

    @classmethod
    def first(cls, model: ViewModel, alerts: Mapping[Value, str]) -> Atlas:
        """With no `depth`, as much is open as fits. A figure has a page's height for a lesson."""
        outline = Outline(model.record)
        depth, direction = model.options.depth, model.options.direction
        height = _PAGE_HEIGHT if model.options.is_figure and model.is_lesson else ROOM.height
        if depth is not None:
            return cls(model, outline, alerts, folding.to_depth(outline, depth), direction, height)
        # A lesson tries all its cards, but only once: dividing it just adds frames around them.
        everything = [frozenset(outline.root.walk())] * model.is_lesson
        while True:
            views, everything = [*dict.fromkeys(everything + folding.first_views(outline))], []
            for view, fewer in itertools.pairwise([*views, None]):
                atlas = cls(model, outline, alerts, view or frozenset(), direction, height)
                # Heat maps are worth more than open groups, unless too little would be left.
                is_needed = not fewer or model.is_lesson or folding.tells_nothing(outline, fewer)
                if atlas._fit(outline.root, may_be_compact=is_needed):
                    return atlas
            crowded = [outline.root, *filter(None, [folding.whole_model(outline)])]
            crowded.sort(key=lambda group: -len(group.children))
            if not any(map(outline.divide, crowded)):
                return atlas

    def refolded(self, opened: folding.Opened, model: ViewModel | None = None) -> Atlas:
        model = model or self.model
        return Atlas(model, self.outline, self._alerts, opened, self.direction, self._height)

    def canvas(self, group: Group, backward: bool) -> Canvas:
        if (group, backward) not in self._canvases:
            if len(self._canvases) >= _MOST_KEPT:
                self._canvases, self._placements = {}, {}
            trail = list(dict.fromkeys([*self.trail(group), group]))
            canvas = Canvas(self._placement(group), trail, self._alerts, backward)
            self._canvases[group, backward] = canvas
        return self._canvases[group, backward]

    def trail(self, item: Item) -> list[Group]:
        """The groups to enter, from the root on, to get to the canvas that has `item` on a card."""
        while True:
            found = folding.trail(self.outline, self.opened, item)
            unplaced = next((group for group in found if group not in self._placements), None)
            if unplaced is None:
                return found
            self._placement(unplaced)  # which may divide it, and so lengthen the trail

    def _placement(self, group: Group) -> Placement:
        body = folding.shown_body(group)
        while group not in self._placements and not self._fit(group, may_be_compact=True):
            # What the user has opened in place stays as it is, however large.
            is_as_asked = group is self.outline.root or self.opened.intersection(body.children)
            if is_as_asked or group in self.opened or not self.outline.divide(body):
                self._placements[group] = self._place_at_any_size(group)
        return self._placements[group]

    def _fit(self, group: Group, may_be_compact: bool) -> bool:
        """Place a group if there is room for it. A picture that runs downward has no limit."""
        room = Room(laptop_width(self.outline), self._height)
        body = folding.shown_body(group)
        if folding.count_cards(body, self.opened) > 2 * _MOST_THAT_FIT:
            return False
        parts = self.model, self.outline, self.opened, group
        scene = Scene(*parts)
        if sum(card.host is None for card in scene.cards) > _MOST_THAT_FIT:
            return False
        placement = None
        for detail, is_bare in _DENSITIES[: None if may_be_compact else 2]:
            if detail is Detail.ELEMENTS and not any(is_small(c.value) for c in scene.cards):
                continue
            if is_bare and not any(card.group and card.docked for card in scene.cards):
                break
            if placement is None or is_bare:
                scene = Scene(*parts, is_bare) if is_bare else scene
                placement = Placement(scene, self.direction, detail, room.height)
            else:
                placement.show(detail)
            if self.direction in ("TB", "BT") or placement.fits(room):
                self._placements[group] = placement
                return True
        return False

    def _place_at_any_size(self, group: Group) -> Placement:
        body = folding.shown_body(group)
        folding.check_size(body, self.opened)
        while True:
            scene = Scene(self.model, self.outline, self.opened, group)
            try:
                placement = Placement(scene, self.direction, Detail.ELEMENTS, _PAGE_HEIGHT)
                placement.size(WHOLE_WIDTH)  # so that Graphviz runs now
                return placement
            except LayoutTimeout as error:
                fewer = folding.halved(body, self.opened)
                if fewer == self.opened:
                    raise
                self.notice, self.opened = f"{error} The view is folded further instead.", fewer
