"""Heat maps: orange is positive, blue is negative, and black or crimson is inf or NaN."""

from __future__ import annotations

import base64
import itertools
import struct
import zlib

import numpy as np

from adept.backend.base import HostArray, Shape
from adept.backend.devices import CPU
from adept.records.summary import Summary, block_shape, pool, usual_size
from adept.viz.draw.text import SMALL, width_of
from adept.viz.formatting.markup import Markup, coordinate, tag
from adept.viz.formatting.palette import paint
from adept.viz.formatting.wording import number
from adept.viz.layout.sheet import Box

_SHADES = 8
_ZERO, _BLUE, _ORANGE = (243, 242, 240), (32, 110, 200), (230, 118, 30)


def _shade(level: int) -> tuple[int, ...]:
    share, end = max(abs(level) - 0.5, 0) / (_SHADES - 0.5), _ORANGE if level > 0 else _BLUE
    return tuple(round(zero + (full - zero) * share) for zero, full in zip(_ZERO, end))


_RGB = [*map(_shade, range(-_SHADES, _SHADES + 1))]
_PALETTE = bytes(channel for rgb in [*_RGB, _ZERO] for channel in rgb)
COLOURS = [*("#{:02x}{:02x}{:02x}".format(*rgb) for rgb in _RGB), paint("not-finite")]
NOT_FINITE = len(COLOURS) - 1
# Text is white on the darkest cells.
TEXT_COLOURS = ["#ffffff" if at in (0, 1, NOT_FINITE) else "#1b2030" for at in range(len(COLOURS))]
LEGEND = {
    "positive": COLOURS[-2],
    "zero": COLOURS[_SHADES],
    "negative": COLOURS[0],
    "inf, NaN": COLOURS[-1],
}


def levels(grid: HostArray, peak: float) -> HostArray:
    """Each cell's place in COLOURS. Only an exact zero gets the colour of zero."""
    with np.errstate(all="ignore"):
        strength = np.minimum(np.maximum(np.ceil(abs(grid) / (peak or 1) * _SHADES), 1), _SHADES)
        shades: HostArray = np.sign(grid) * strength + _SHADES
    shades[~np.isfinite(grid)] = NOT_FINITE
    return shades.astype(np.uint8)


def vector_map(
    summary: Summary, x: float, y: float, width: float, height: float, most: Shape
) -> Markup:
    """A heat map of at most `most` cells, as one path per colour."""
    if not summary.has_thumbnail:
        return Markup()
    block, usual = block_shape(summary.grid.shape, most), usual_size(summary.mean, summary.std)
    grid = CPU._backend.run(pool, summary.grid, block, summary.by_extreme, usual)
    strokes: dict[int, str] = {}
    for row, cells in enumerate(levels(grid, summary.peak).tolist()):
        column = 0
        for level, run in itertools.groupby(cells):
            length = len(list(run))
            strokes[level] = strokes.get(level, "") + f"M{column} {row}h{length}v1h-{length}z"
            column += length
    scale = f"{width / grid.shape[1]:.3f} {height / grid.shape[0]:.3f}"
    return tag(
        "g",
        Markup(
            "".join([f'<path d="{d}" fill="{COLOURS[at]}"></path>' for at, d in strokes.items()])
        ),
        class_="adept-heat",
        transform=f"translate({coordinate(x)} {coordinate(y)}) scale({scale})",
        shape_rendering="crispEdges",
    )


def number_grid(
    summary: Summary, cells: HostArray, box: Box, digits: int, input_number: int | None
) -> Markup:
    """A few elements in full, each on a pale shade of its colour."""
    rows, columns = cells.shape
    width, height, drawn = box.width / columns, box.height / rows, []
    for (row, column), level in np.ndenumerate(levels(cells, 2 * summary.peak)):
        x, y, element = box.x + column * width, box.y + row * height, float(cells[row, column])
        texts = (number(element, few, whole=summary.whole_numbers) for few in range(digits, 0, -1))
        text = next((each for each in texts if width_of(each, SMALL) <= width - 5), "…")
        size = {"width": width - 1, "height": height - 1}
        place = {"x": x + width - 2.5, "y": y + height - 4, "text_anchor": "end"}
        drawn.append(tag("rect", x=x, y=y, **size, fill=COLOURS[level]))
        handle = None if input_number is None else f"{input_number} {row * columns + column}"
        ink = TEXT_COLOURS[level]
        drawn.append(tag("text", text, **place, font_size=SMALL, fill=ink, data_touch=handle))
    return tag("g", drawn, class_="adept-elements")


def image_url(cells: HostArray) -> str:
    """`levels` as a PNG with a pixel per cell, a tenth the size of the same in paths.

    Cells that are not finite are clear, and the image's background gives them the theme's colour.
    """

    def chunk(kind: bytes, data: bytes) -> bytes:
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    rows, columns = cells.shape
    png = (
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", columns, rows, 8, 3, 0, 0, 0))
        + chunk(b"PLTE", _PALETTE)
        + chunk(b"tRNS", b"\xff" * NOT_FINITE + b"\0")
        + chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row.tobytes() for row in cells)))
        + chunk(b"IEND", b"")
    )
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"
