"""What a slide says under its picture: a step's formulas, and small tensors' numbers."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from adept.viz.draw.heatmap import COLOURS, TEXT_COLOURS, levels
from adept.viz.draw.readings import value_reading
from adept.viz.draw.text import fitted, label, width_of
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.formatting.palette import MONO, paint
from adept.viz.panels.working import Tile, Working

_LINES, _SMALLEST = 4, 15


class Block(NamedTuple):
    """Something drawn at the origin."""

    drawn: Markup
    width: float
    height: float


def _placed(block: Block, x: float, y: float) -> Markup:
    return tag("g", block.drawn, transform=f"translate({x:.1f} {y:.1f})")


def in_words(lines: list[str], uncaptioned: int, room: float) -> Block:
    if len(lines) > _LINES:
        lines = [*lines[: _LINES - 1], f"and {len(lines) + uncaptioned - _LINES + 1:,} more"]
    wrapped = [part for line in lines for part in _wrapped(line, room, _SMALLEST)]
    lines = wrapped if len(wrapped) <= _LINES else lines
    longest = max((width_of(line, 1, mono=True) for line in lines), default=1)
    size = max(min(26.0, room / longest), _SMALLEST)
    texts = (fitted(line, room + 1, size, mono=True) for line in lines)
    drawn = (
        label(x, 0, 26 + 38 * at, size, mono=True, part="caption") for at, x in enumerate(texts)
    )
    return Block(join(drawn), room, 38 * len(lines))


def with_numbers(
    workings: Sequence[Working], digits: int, room: float, heights: Sequence[float]
) -> Block | None:
    """In the first of `heights` that will do, as large as fits. Short of room, only results."""
    results = [each._replace(row=each.row[-1:], example=None) for each in workings]
    for shown in (workings, results):
        for height in heights:
            for size in (24, 21, 18, _SMALLEST):
                block = _flowed([_working(each, digits, room, size) for each in shown], room, size)
                if block.width <= room and block.height <= height:
                    return block
    return None


def _wrapped(line: str, room: float, size: float) -> list[str]:
    return textwrap.wrap(line, int(room / width_of("0", size, mono=True)), subsequent_indent="  ")


def _flowed(blocks: Sequence[Block], room: float, size: float) -> Block:
    """Side by side, in as many rows as it takes."""
    drawn, x, top, right, bottom = [], 0.0, 0.0, 0.0, 0.0
    for block in blocks:
        if x and x + block.width > room:
            x, top = 0.0, bottom + size * 0.6
        drawn.append(_placed(block, x, top))
        right, bottom = max(right, x + block.width), max(bottom, top + block.height)
        x += block.width + 3 * size
    return Block(join(drawn), right, bottom)


def _lines(text: str, room: float, size: float, colour: str) -> Block:
    lines, height = _wrapped(text, room, size), size * 1.5
    drawn = (
        label(line, 0, size + height * at, size, colour, mono=True, part="caption")
        for at, line in enumerate(lines)
    )
    width = max((width_of(line, size, mono=True) for line in lines), default=0)
    return Block(join(drawn), width, height * len(lines))


def _working(working: Working, digits: int, room: float, size: float) -> Block:
    pieces = [_piece(each, digits, size) for each in working.row]
    tallest, drawn, x = max((each.height for each in pieces), default=0), [], 0.0
    for piece in pieces:
        drawn.append(_placed(piece, x, (tallest - piece.height) / 2))
        x += piece.width + size * 0.6
    blocks = [_lines(working.formula, room, size, "ink"), Block(join(drawn), x, tallest)]
    if example := working.example:
        blocks.append(_lines(example.before + example.result + example.after, room, size, "muted"))
    drawn, y = [], 0.0
    for block in blocks:
        drawn.append(_placed(block, 0, y))
        y += block.height + size * 0.2
    return Block(join(drawn), max(block.width for block in blocks), y)


def _piece(piece: Tile | str, digits: int, size: float) -> Block:
    """A sign or a tensor, over a line for the tensor's name."""
    if isinstance(piece, str):
        name, body = "", _lone(piece, size, "muted")
    elif piece.is_small:
        name, body = piece.caption, _matrix(piece, digits, size)
    else:
        name, body = piece.caption, _lone(value_reading(piece.summary, digits), size, "ink")
    small = max(size * 0.8, _SMALLEST)
    width, height = max(body.width, width_of(name, small)), body.height + small * 1.3
    under = label(name, width / 2, height - small * 0.2, small, "muted", anchor="middle")
    return Block(
        join(_placed(body, (width - body.width) / 2, 0), under if name else None), width, height
    )


def _lone(text: str, size: float, colour: str) -> Block:
    drawn = label(text, 0, size * 1.05, size, colour, mono=True)
    return Block(drawn, width_of(text, size, mono=True), size * 1.4)


def _matrix(tile: Tile, digits: int, size: float) -> Block:
    assert tile.summary is not None
    grid, whole = tile.grid, tile.summary.whole_numbers
    texts = [wording.number(x, digits, whole=whole) for x in grid.ravel().tolist()]
    shades = levels(grid, 2 * tile.summary.peak).ravel().tolist()
    width, height = max(width_of(text, size, mono=True) for text in texts) + size * 0.7, size * 1.4
    drawn = []
    for at, (text, shade) in enumerate(zip(texts, shades)):
        row, column = divmod(at, grid.shape[1])
        x, y = column * width, row * height
        box = {"x": x + 1, "y": y + 1, "width": width - 2, "height": height - 2}
        outline = paint("accent") if at in tile.marked else None
        place = {"x": x + width - size * 0.35, "y": y + size * 1.05, "text_anchor": "end"}
        font = {"font_size": size, "font_family": MONO, "fill": TEXT_COLOURS[shade]}
        drawn.append(tag("rect", **box, fill=COLOURS[shade], stroke=outline, stroke_width=2))
        drawn.append(tag("text", text, **place, **font))
    return Block(join(drawn), width * grid.shape[1], height * len(grid))
