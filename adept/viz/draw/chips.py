"""A device's name, on its colour."""

from __future__ import annotations

from adept.records.data import DeviceName
from adept.viz.draw.text import SMALL, label, width_of
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.formatting.palette import paint


def device_colours(device: DeviceName) -> tuple[str, str]:
    """Ink and background."""
    role = f"gpu{(device.number or 0) % 3}"
    return ("muted", "chip") if device.type == "cpu" else (role, f"{role}-wash")


def _text(device: DeviceName) -> str:
    return f"{device} simulated" if device.simulated else str(device)


def chip_width(device: DeviceName) -> float:
    return round(width_of(_text(device), SMALL) + 10)


def chip(device: DeviceName, x: float, y: float) -> Markup:
    width, (ink, wash) = chip_width(device), device_colours(device)
    return join(
        tag("rect", x=x, y=y, width=width, height=14, rx=7, fill=paint(wash)),
        label(_text(device), x + width / 2, y + 10.8, SMALL, ink, anchor="middle", part="device"),
    )


def html_chip(device: DeviceName) -> Markup:
    ink, wash = map(paint, device_colours(device))
    return tag("span", _text(device), class_="adept-chip", style=f"color:{ink};background:{wash}")
