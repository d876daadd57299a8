"""One 16:9 slide per step, with the chain rule as its caption."""

from __future__ import annotations

from adept.records.folders import code_without_folders
from adept.records.sources import source_of
from adept.viz.draw.picture import document
from adept.viz.draw.text import fitted, label, width_of
from adept.viz.formatting.markup import join, tag
from adept.viz.formatting.palette import paint, resolve
from adept.viz.panels.answers import step_panel
from adept.viz.presentation import Presentation

WIDTH, HEIGHT = 1600, 900
_MARGIN, _TOP, _CAPTION = 56, 104, 230
_LARGEST_SCALE = 2.0
_CAPTION_LINES = 4


def slide(shown: Presentation, step: int, theme: str, colour: str) -> str:
    picture, timeline = shown.picture, shown.timeline
    panel = step_panel(shown.model, timeline.is_backward, step)
    shown.model.numbers.prefetch(panel.refs())
    room, stage = WIDTH - 2 * _MARGIN, HEIGHT - _TOP - _CAPTION
    scale = min(room / picture.width, (stage - 16) / picture.height, _LARGEST_SCALE)
    left, top = (WIDTH - picture.width * scale) / 2, _TOP + (stage - picture.height * scale) / 2

    lines = panel.caption()
    if len(lines) > _CAPTION_LINES:
        more = len(lines) + panel.uncaptioned - _CAPTION_LINES + 1
        lines[_CAPTION_LINES - 1 :] = [f"and {more:,} more"]
    longest = max((width_of(line, 1, mono=True) for line in lines), default=1)
    size = max(min(26.0, room / longest), 15.0)
    source = source_of(timeline.calls[step - 1].site) if step else None
    base = HEIGHT - _CAPTION
    content = join(
        label(fitted(panel.heading, room - 280, 38, bold=True), _MARGIN, 70, 38, bold=True),
        label(
            f"Step {step:,} of {timeline.count:,}", WIDTH - _MARGIN, 70, 26, "muted", anchor="end"
        ),
        tag(
            "g",
            picture.at(step, colour),
            transform=f"translate({left:.1f} {top:.1f}) scale({scale:.4f})",
        ),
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
