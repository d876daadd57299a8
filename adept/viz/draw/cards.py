"""Drawing a card: a tensor, or a folded group with its output."""

from __future__ import annotations

import functools
import math
import re
import textwrap
from collections.abc import Iterator

from adept.backend.dtypes import is_floating
from adept.records.summary import Summary
from adept.viz.draw import labels
from adept.viz.draw.chips import chip, chip_width
from adept.viz.draw.heatmap import number_grid, vector_map
from adept.viz.draw.marks import empty_slot, fold_icon, reading_label
from adept.viz.draw.nodes import NodeDrawing, of_gradient, of_stage, of_value
from adept.viz.draw.readings import value_reading
from adept.viz.draw.shapes import CELL_HEIGHT, FOLD_ICON, GRID_TOP, MAP_HEIGHT, PAD, ROW
from adept.viz.draw.text import SMALL, fitted, is_norm, label, pill, pill_width, width_of
from adept.viz.formatting.markup import Content, Markup, join, tag, translation
from adept.viz.formatting.palette import paint
from adept.viz.layout.sheet import Box
from adept.viz.model.numbers import Ref
from adept.viz.scene.timeline import CardPhase

_MAP_CELLS = (6, 14)
_HOW_TO_READ = "\nThe value, with mean ± spread; then the {}, with its ‖norm‖"


class CardDrawing(NodeDrawing):
    def _more_in_tooltip(self) -> str:
        second = "tangent" if self.timeline.derivative == "tangent" else "gradient"
        return "" if self.shape.is_scalar else _HOW_TO_READ.format(second)

    def _backing(self) -> Content:
        shape = self.shape
        size = {"width": self.width, "height": shape.height, "rx": self.radius}
        offsets = [3] * shape.is_deep + [0] * bool(shape.docked)
        sheets = [
            tag("rect", x=at, y=at, **size, fill=paint("card"), stroke=paint("line"))
            for at in offsets
        ]
        return tag("g", sheets, data_place=self.card.number) if sheets else None

    def _content(self) -> Content:
        return (
            self._heading(),
            self._picture.slot([(x.step, self._second_line(x)) for x in self._changes(of_stage)]),
            self._changing(self._value, of_value),
            self._changing(self._gradient, of_gradient) if self.timeline.derivative else None,
            self._notes(),
            self._difference(),
        )

    def _difference(self) -> Markup | None:
        """On its top edge, so that the layout is that of any other view."""
        if not self.delta:
            return None
        place = translation(self.width - pill_width(self.delta) / 2 - 4, -5.5)
        return tag("g", pill(self.delta, place, "warn"), class_="adept-delta")

    def _heading(self) -> Markup:
        shape, group = self.shape, self.card.group
        left, right = PAD + FOLD_ICON * shape.is_deep, self.width - PAD + 3
        device = shape.chip
        right -= chip_width(device) + 3 if device else 0
        after = left + width_of(shape.title, 12.5, bold=True) + 3
        expression = fitted(shape.expression, right - after, 12.5)
        if width_of(shape.expression, 12.5) > right - after and not self.model.is_lesson:
            expression = ""  # the tooltip has it
        return join(
            fold_icon(PAD, 6, plus=True, data_enter=group.number)
            if group and shape.is_deep
            else None,
            label(
                fitted(shape.title, right - left, 12.5, bold=True),
                left,
                16,
                12.5,
                bold=True,
                part="name",
            ),
            label(expression, after, 16, 12.5, "muted", part="expression") if expression else None,
            chip(device, right + 3, 4) if device else None,
        )

    def _second_line(self, phase: CardPhase) -> Markup:
        counted = phase if self.timeline.is_backward else None
        text = fitted(
            labels.subtitle(self.model, self.card, self.ops, counted),
            self.width - 2 * PAD + 3,
            SMALL,
        )
        return label(text, PAD, 29.5, SMALL, "muted", part="op")

    def _value(self, phase: CardPhase) -> Markup:
        call = self.card.call
        if phase.state == "failed" and (error := labels.error(self.model, self.card)):
            return self._error(error)
        summary = self.model.numbers.summary(Ref("value", self.card.value))
        if not phase.has_value:
            return self._half("value", None, "pending", "muted")
        # An inf that no diagnosis objects to is most likely a mask.
        is_bad = summary is not None and (summary.nans or (summary.infs and self.alert == "bad"))
        colour = "muted" if summary is None else "bad" if is_bad else "ink"
        text = value_reading(summary, self.model.digits)
        if call is not None and call.op.name == "masked_fill" and not is_bad:
            text = text.replace(" inf", " masked")
        return self._half("value", summary, text, colour)

    def _gradient(self, phase: CardPhase) -> Markup:
        if phase.state == "failed" and labels.error(self.model, self.card):
            return Markup()
        return self._half(
            self.timeline.derivative, self.gradient(phase), *self._gradient_text(phase)
        )

    def _half(self, part: str, summary: Summary | None, text: str, colour: str) -> Markup:
        """The value or the gradient: a row for a scalar, a heat map over a reading otherwise."""
        shape, right, first = self.shape, self.width - PAD, part == "value"
        if shape.is_scalar and not shape.is_compact:
            y = 64 if not first else 48 if self.timeline.derivative else 56
            reading = reading_label(text, right, y, 12.5, colour, part, mono=True)
            if not text:  # to be filled in
                left = PAD + width_of(part, SMALL) + 9
                reading = empty_slot(left, y - 12, right - left, 16, "pending")
            elif text == "?":  # for the quiz's box
                box = {"x": PAD + 30, "y": y - 13, "width": right - PAD - 26, "height": 19}
                reading = tag("foreignObject", "", **box, class_="adept-answer-place")
            return join(label(part, PAD, y, SMALL, "muted"), self._handle(reading, part))
        if shape.grid:
            return self._elements(part, summary, text, colour)
        width = (self.width - 2 * PAD - 6) / 2 if self.timeline.derivative else right - PAD
        x = PAD if first else right - width
        if first and width_of(text, SMALL) + self._widest_gradient > self.width - 2 * PAD + 3:
            text = value_reading(summary, self.model.digits, is_brief=True) if "±" in text else text
        text = fitted(text, width + (13 if first else 5), SMALL)
        reading = reading_label(
            text, x - 1 if first else right + 2, shape.body - 5, SMALL, colour, part, first
        )
        if shape.is_compact:
            return (
                self._handle(reading, part)
                if text
                else empty_slot(x, shape.body - 16, width, 13, text)
            )
        if summary is None or (summary.size and not summary.has_thumbnail):
            return join(empty_slot(x, GRID_TOP, width, MAP_HEIGHT, text), reading)
        key = part, summary
        if key not in self._maps:
            self._maps[key] = vector_map(summary, x, GRID_TOP, width, MAP_HEIGHT, _MAP_CELLS)
        return join(self._maps[key], reading)

    @functools.cached_property
    def _widest_gradient(self) -> float:
        texts = (self._gradient_text(phase)[0] for phase in self.phases)
        return max(width_of(text, SMALL, mono=is_norm(text)) for text in texts)

    def _input_number(self, part: str) -> int | None:
        """The page lets the user drag the value of an input."""
        value = self.card.value
        is_own = part == "value" and self.card.item is value and is_floating(value.dtype)
        return self.model.value_ids[value] if is_own else None

    def _handle(self, reading: Markup, part: str) -> Markup:
        number = self._input_number(part) if self.shape.is_scalar else None
        return reading if number is None else tag("g", reading, data_touch=f"{number} 0")

    def _elements(self, part: str, summary: Summary | None, text: str, colour: str) -> Markup:
        """A small tensor's numbers, over a caption."""
        shape, is_gradient = self.shape, part != "value"
        rows, columns = shape.grid or (1, 1)
        inner, height = self.width - 2 * PAD, rows * CELL_HEIGHT
        width = inner if shape.is_stacked else (inner - 6) / 2
        x, y = PAD, GRID_TOP
        if is_gradient and shape.is_stacked and not self.card.value.requires_grad:
            return reading_label(text, x + width, y + height + 12, SMALL, colour, part)
        if is_gradient:
            x, y = (x, y + height + 17) if shape.is_stacked else (x + width + 6, y)
        base = y + height + 12
        if summary is None:
            numbers = empty_slot(x, y, width, height, text)
        else:
            cells = summary.grid.reshape(rows, columns)
            numbers = number_grid(
                summary,
                cells,
                Box(x, y, width, height),
                self.model.digits,
                self._input_number(part),
            )
        # Beside the elements, a mean and a spread would say nothing.
        text = "" if summary is not None and colour == "ink" else text
        has_room = width_of(text, SMALL, mono=True) + width_of(part, SMALL) + 4 <= width
        return join(
            numbers,
            label(part, x, base, SMALL, "muted") if has_room else None,
            reading_label(text, x + width + 2, base, SMALL, colour, part) if text else None,
        )

    def _error(self, message: str) -> Markup:
        message = re.sub(r"(?<=\d,) (?=\d)", "\N{NO-BREAK SPACE}", message)  # shapes stay whole
        lines = textwrap.wrap(
            message, int((self.width - 2 * PAD) / 5.6), max_lines=4, placeholder="…"
        )
        return join(
            label(line, PAD, 46 + 14 * row, SMALL, "bad", part="error")
            for row, line in enumerate(lines)
        )

    def _notes(self) -> Iterator[Markup]:
        """The rows between its numbers and its weights."""
        shape, top = self.shape, self.shape.body
        for row in shape.device_rows:
            left = PAD - 2
            for device in row:
                yield chip(device, left, top - 1)
                left += chip_width(device) + 3
            top += ROW
        if shape.transfers:
            yield label(shape.transfers, PAD, top + 10.5, SMALL, "muted", part="transfers")
            top += ROW
        if self.timeline.is_backward and shape.badges:
            notes = [(step, self._badge(text, top)) for step, text in shape.badges]
            yield self._picture.slot([(0, ""), *notes])

    def _badge(self, text: str, top: float) -> Markup:
        size = {"width": math.ceil(width_of(text, SMALL)) + 8, "height": ROW - 2, "rx": 4}
        return tag(
            "g",
            tag("rect", x=PAD - 4, y=top, **size, fill=paint("warn-wash")),
            label(text, PAD, top + 10.5, SMALL, "warn"),
            class_="adept-badge",
        )
