"""One 16:9 slide per step, with the chain rule as its caption."""

from __future__ import annotations

import textwrap

from adept.records.folders import code_without_folders
from adept.records.sources import source_of
from adept.viz.canvas import ROOM, WHOLE_WIDTH
from adept.viz.draw.picture import document
from adept.viz.draw.text import fitted, label, width_of
from adept.viz.export.still import heading
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.formatting.palette import paint, resolve
from adept.viz.panels.answers import step_panel
from adept.viz.presentation import Presentation

WIDTH, HEIGHT = 1600, 900
_MARGIN, _TOP, _CAPTION = 56, 104, 230
_SMALLEST_SCALE, _LARGEST_SCALE = 1.35, 2.0  # which gives type of 15 to 22 px
_HEADING = 30
_CAPTION_LINES, _SMALLEST_CAPTION = 4, 15.0


def slide(shown: Presentation, step: int, theme: str, colour: str) -> str:
    timeline = shown.timeline
    panel = step_panel(shown.model, timeline.is_backward, step)
    shown.model.numbers.prefetch(panel.refs())
    room = WIDTH - 2 * _MARGIN

    lines = [] if shown.model.options.blank else panel.caption()
    if len(lines) > _CAPTION_LINES:
        more = len(lines) + panel.uncaptioned - _CAPTION_LINES + 1
        lines[_CAPTION_LINES - 1 :] = [f"and {more:,} more"]
    columns = int(room / width_of("0", _SMALLEST_CAPTION, mono=True))
    wrapped = [
        part for line in lines for part in textwrap.wrap(line, columns, subsequent_indent="  ")
    ]
    lines = wrapped if len(wrapped) <= _CAPTION_LINES else lines
    longest = max((width_of(line, 1, mono=True) for line in lines), default=1)
    size = max(min(26.0, room / longest), _SMALLEST_CAPTION)
    source = source_of(timeline.calls[step - 1].site) if step else None
    base = HEIGHT - _CAPTION
    content = join(
        label(fitted(panel.heading, room - 280, 38, bold=True), _MARGIN, 70, 38, bold=True),
        label(
            f"Step {step:,} of {timeline.count:,}", WIDTH - _MARGIN, 70, 26, "muted", anchor="end"
        ),
        _part_around(shown, step, colour),
        tag("rect", y=base, width=WIDTH, height=_CAPTION, fill=paint("page")),
        tag("path", d=f"M0 {base}h{WIDTH}", stroke=paint("line")),
        label(
            fitted(code_without_folders(source.text) if source else "", room, 21, mono=True),
            _MARGIN,
            base + 44,
            21,
            "muted",
            mono=True,
        ),
        (
            label(
                fitted(line, room + 1, size, mono=True),
                _MARGIN,
                base + 90 + 38 * row,
                size,
                mono=True,
                part="caption",
            )
            for row, line in enumerate(lines)
        ),
    )
    title = f"Step {step}: {panel.heading}"
    return resolve(document(content, WIDTH, HEIGHT, title, fits_window=True), theme)


def _part_around(shown: Presentation, step: int, colour: str) -> Markup:
    """The canvas that has the step's card. Of one that is too large, the part around that card."""
    call = shown.timeline.calls[step - 1] if step else None
    canvas = shown.canvas(shown.home(call)) if call else shown.current
    has_heading = canvas.group.kind != "root" or not canvas.model.is_lesson
    top = _TOP - 14 + _HEADING * has_heading
    room = WIDTH - _MARGIN, HEIGHT - _CAPTION - top - 8

    def scale_at(width: float) -> float:
        return min(have / need for have, need in zip(room, canvas.placement.size(width)))

    width = max((WHOLE_WIDTH + 140, WHOLE_WIDTH, ROOM.width), key=scale_at)
    layout, scale = canvas.layout(width), min(max(scale_at(width), _SMALLEST_SCALE), _LARGEST_SCALE)
    card = canvas.scene.card_of.get(call.outputs[0] if call else shown.model.record.roots[0])
    x, y, across, down = layout.boxes[card.number if card else -1]
    window = [have / scale for have in room]
    corner = [
        (size - seen) / 2 if size <= seen else min(max(middle - seen / 2, 0), size - seen)
        for size, seen, middle in zip(layout[:2], window, (x + across / 2, y + down / 2))
    ]
    picture = tag(
        "svg",
        canvas.picture.at(layout, step, colour),
        x=_MARGIN / 2,
        y=top,
        width=room[0],
        height=room[1],
        viewBox=" ".join(f"{each:.1f}" for each in (*corner, *window)),
    )
    words = tag("g", heading(canvas, 900)[0], transform=f"translate({_MARGIN - 25} 72) scale(1.6)")
    return join(words if has_heading else None, picture)
