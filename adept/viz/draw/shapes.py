"""What each card has room for, and so how large it is. Both directions of travel share this."""

from __future__ import annotations

import math

from adept.records.data import DeviceName
from adept.viz.draw import labels
from adept.viz.draw.chips import chip_width
from adept.viz.draw.text import SMALL, fitted, width_of
from adept.viz.scene.folding import is_deep
from adept.viz.scene.scene import Card, Scene
from adept.viz.scene.timeline import CardPhase

PAD, ROW, MAP_HEIGHT, FOLD_ICON = 8.0, 15.0, 21.0, 15.0
_NARROWEST, _NARROWEST_SCALAR = 132.0, 112.0
_WIDEST_NAME, _WIDEST_DOCKED, _WIDEST_SUBTITLE = 128.0, 84.0, 190.0
_FULL, _COMPACT, _PILL, _FAILED = 72.0, 48.0, 22.0, 96.0
_READING = 54.0  # a gradient's, at most


class CardShape:
    def __init__(self, scene: Scene, card: Card, is_compact: bool, has_chip: bool) -> None:
        """A compact card has no heat maps."""
        model = scene.model
        self.card, self.is_compact = card, is_compact
        self.is_scalar = math.prod(card.value.shape) == 1
        self.is_deep = card.group is not None and (
            is_deep(card.group) or card.group.kind == "leaves"
        )
        self.devices = labels.devices(model, card)
        self.chip = self.devices[0] if has_chip and len(self.devices) == 1 else None
        self.device_rows: list[list[DeviceName]] = []
        if len(self.devices) > 1:
            self.device_rows = [self.devices[at : at + 2] for at in range(0, len(self.devices), 2)]
        self.transfers = labels.transfers(model, card)
        self.badges = labels.badges(model, card)
        self.docked = [CardShape(scene, each, is_compact, False) for each in card.docked]
        self.title = labels.pill_text(scene, card) if card.is_pill else labels.title(scene, card)
        if card.is_pill:
            self.title = fitted(self.title, _WIDEST_NAME, SMALL)
            self.width, self.body = math.ceil(width_of(self.title, SMALL)) + 2 * PAD, _PILL
            self.height = self.body
        elif card.host is not None:
            self.title = fitted(self.title, _WIDEST_DOCKED, SMALL)
            expected = model.flow.expected(card.value)
            count = labels.progress(model, card, CardPhase(0, "partial", expected))
            texts = width_of(self.title, SMALL) + (width_of(count, SMALL) + 4 if count else 0)
            self.width, self.height = 2 * PAD + 14 + texts + _READING, ROW
        else:
            self._measure(scene)

    def _measure(self, scene: Scene) -> None:
        model, card = scene.model, self.card
        heading = min(width_of(self.title, 12.5, bold=True), _WIDEST_NAME) - 3
        heading += FOLD_ICON * self.is_deep + (chip_width(self.chip) + 6 if self.chip else 0)
        ops = labels.ops_in(model, card, backward=False)  # the longer of the two directions'
        stages = (0, model.flow.expected(card.value) - 1, model.flow.expected(card.value))
        lines = [labels.subtitle(model, card, ops, CardPhase(0, "", stage)) for stage in stages]
        second = min(max(width_of(line, SMALL) for line in lines) - 3, _WIDEST_SUBTITLE)
        notes = [self.transfers, *(text for _, text in self.badges)]
        inner = max(
            heading,
            second,
            *(width_of(text, SMALL) for text in notes),
            *(sum(chip_width(device) + 3 for device in row) - 7 for row in self.device_rows),
            *(dock.width - 2 * PAD for dock in self.docked),
        )
        least = _NARROWEST_SCALAR if self.is_scalar and self.is_compact else _NARROWEST
        self.width, self.body = max(least, math.ceil(inner) + 2 * PAD), _FULL
        if model.error_at(card.call):
            self.width, self.body, self.is_compact = max(self.width, 250), _FAILED, False
        elif self.is_compact:
            self.body = _COMPACT
        rows = len(self.device_rows) + bool(self.transfers) + bool(self.badges) + len(self.docked)
        self.height = self.body + ROW * rows
        for dock in self.docked:
            dock.width = self.width
