"""What each card has room for, and so how large it is. Both directions of travel share this."""

from __future__ import annotations

import enum
import math

from adept.records.data import DeviceName
from adept.records.summary import matrix_shape
from adept.records.tables import Value
from adept.viz.draw import labels
from adept.viz.draw.chips import chip_width
from adept.viz.draw.readings import MOST_ACROSS
from adept.viz.draw.text import SMALL, fitted, width_of
from adept.viz.scene.folding import is_deep
from adept.viz.scene.scene import Card, Scene
from adept.viz.scene.timeline import CardPhase

PAD, ROW, MAP_HEIGHT, FOLD_ICON = 7.0, 15.0, 21.0, 15.0
_NARROWEST, _NARROWEST_SCALAR = 130.0, 112.0
_WIDEST_NAME, _WIDEST_DOCKED, _WIDEST_SUBTITLE = 128.0, 118.0, 190.0
_FULL, _COMPACT, _PILL, _FAILED = 72.0, 48.0, 22.0, 96.0
_DIGIT, _WIDEST_EXPRESSION = 6.2, 190.0
GRID_TOP, CELL_HEIGHT = 34.0, 15.0
_READING = 54.0  # a gradient's, at most


class Detail(enum.Enum):
    """The most that a card shows of a tensor."""

    ELEMENTS = enum.auto()  # if it is small; else a heat map
    HEAT_MAPS = enum.auto()
    READINGS = enum.auto()


def is_small(value: Value) -> bool:
    """Whether it has several elements, and at most four rows of four."""
    return math.prod(value.shape) > 1 and max(grid_shape(value)) <= MOST_ACROSS


def grid_shape(value: Value) -> tuple[int, int]:
    """A vector stands upright, as it does on paper."""
    return (value.shape[0], 1) if len(value.shape) == 1 else matrix_shape(value.shape)


class CardShape:
    """What a card says. Unless it is a pill or docked, `show` gives it a size."""

    def __init__(self, scene: Scene, card: Card, has_chip: bool) -> None:
        self.card, self._model = card, (model := scene.model)
        self.cell = _DIGIT * (model.digits + 4) + 8  # with a sign, a point and two leading zeros
        self.expression = labels.expression_text(scene, card)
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
        self.docked = [CardShape(scene, each, False) for each in card.docked]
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
            self._widest_line = self._measure_lines()

    def _measure_lines(self) -> float:
        model, card = self._model, self.card
        heading = min(width_of(self.title, 12.5, bold=True), _WIDEST_NAME) - 3
        if self.expression and model.is_lesson:
            heading += min(width_of(self.expression, 12.5), _WIDEST_EXPRESSION) + 3
        heading += FOLD_ICON * self.is_deep + (chip_width(self.chip) + 6 if self.chip else 0)
        ops = labels.ops_in(model, card, backward=False)  # the longer of the two directions'
        expected = model.flow.expected(card.value)
        stages = (0, expected - 1, expected) if expected > 1 else (0,)
        lines = [labels.subtitle(model, card, ops, CardPhase(0, "", stage)) for stage in stages]
        widest = _WIDEST_SUBTITLE + width_of(labels.precision(model, card), SMALL)
        notes = [self.transfers, *[text for _, text in self.badges]]
        return max(
            heading,
            min(max([width_of(line, SMALL) for line in lines]) - 3, widest),
            *[width_of(text, SMALL) for text in notes],
            *[sum(chip_width(device) + 3 for device in row) - 7 for row in self.device_rows],
            *[dock.width - 2 * PAD for dock in self.docked],
        )

    def show(self, detail: Detail) -> None:
        """Take the size that this much detail needs."""
        model, card = self._model, self.card
        if card.is_pill:
            return
        self.is_compact = detail is Detail.READINGS
        has_grid = detail is Detail.ELEMENTS and is_small(card.value)
        self.grid = grid_shape(card.value) if has_grid else None
        rows, columns = self.grid or (0, 0)
        # The gradient is under the value, rather than beside it. A constant has none to show.
        self.is_stacked = columns > 2 or (columns > 1 and not card.value.requires_grad)
        inner = max(
            self._widest_line,
            self.cell * columns * (1 if self.is_stacked else 2) + 6 * (not self.is_stacked),
            self.is_scalar
            * ((50 if model.tangents else 34) + 7.6 * (model.digits + 5))
            * (2 if self.is_compact and model.digits > 4 else 1),
        )
        least = _NARROWEST_SCALAR if self.is_scalar and self.is_compact else _NARROWEST
        self.width, self.body = max(least, math.ceil(inner) + 2 * PAD), _FULL
        if labels.error(model, card):
            self.width, self.body, self.is_compact = max(self.width, 250), _FAILED, False
        elif self.is_compact:
            self.body = _COMPACT
        elif self.grid:
            self.body = GRID_TOP + (CELL_HEIGHT * rows + 17) * (
                1 + (self.is_stacked and card.value.requires_grad)
            )
        extra = len(self.device_rows) + bool(self.transfers) + bool(self.badges) + len(self.docked)
        self.height = self.body + ROW * extra
        for dock in self.docked:
            dock.width = self.width
