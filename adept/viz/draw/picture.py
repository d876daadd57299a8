"""A picture at every step at once: fixed markup, and slots whose content depends on the step."""

from __future__ import annotations

import bisect
import functools
import operator
import re
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from adept.viz.formatting.markup import Markup, tag, translation
from adept.viz.formatting.palette import SANS, paint
from adept.viz.layout.sheet import Box

COLOUR_MODES = ("step", "gradient", "device")

SlotContents = list[tuple[float, str]]  # (from this step on, content), starting at step 0

# Users' text cannot pose as any of these, as its quotes and brackets are escaped.
_SLOT = re.compile(
    r'<g data-slot="(\d+)"(?: data-layer="(\w+)")?(?: data-with="([^"]*)")?></g>'
    r'|data-state-slot="(\d+)"'
)
_BLANK = re.compile(r'"\$(\d)"')
_SLOT_NUMBER = re.compile(r'data-slot="(\d+)"')
_PLACE = re.compile(r'data-place="(\d+)"')


class _Phase(Protocol):
    @property
    def step(self) -> float: ...


Phase = TypeVar("Phase", bound=_Phase)


class Arrangement(NamedTuple):
    """What differs between the layouts of a picture."""

    width: float
    height: float
    under: Markup  # frames, edges and ports
    over: Markup
    boxes: list[Box]  # by card


class Picture:
    def __init__(self, description: str, is_live: bool) -> None:
        """If it `is_live`, its numbers may change while it is on the page."""
        self.description, self._is_live = description, is_live
        self._live: dict[int, tuple[Sequence[Any], Callable[[Any], Markup], str | None]] = {}
        self.cards = Markup()  # each is drawn at the origin, and says which place is its own
        self.legend = ""  # for colouring by gradient size
        self.timelines: list[SlotContents] = []

    def timeline(self, changes: Iterable[tuple[float, str]]) -> int:
        """Register content by step. Of two changes at one step, the later counts."""
        timeline: SlotContents = []
        latest = None
        for change in sorted(dict(changes).items()):
            if change[1] != latest:
                timeline.append(change)
                latest = change[1]
        self.timelines.append(timeline)
        return len(self.timelines) - 1

    def slot(self, changes: Iterable[tuple[float, str]], layer: str | None = None) -> Markup:
        """A place for content that changes. With `layer`, it shows only in that colour mode."""
        number = self.timeline(changes)
        if len(self.timelines[number]) == 1 and layer is None:
            return Markup(self.timelines.pop()[0][1])
        return _slot(number, layer)

    def numbers_slot(
        self, phases: Sequence[Phase], draw: Callable[[Phase], Markup], layer: str | None = None
    ) -> Markup:
        """A slot whose content depends on the numbers of the pass."""
        if not self._is_live:
            return self.slot([(phase.step, draw(phase)) for phase in phases], layer)
        return _slot(self.numbers_timeline(phases, draw, layer), layer)

    def numbers_timeline(
        self, phases: Sequence[Phase], draw: Callable[[Phase], Markup], layer: str | None = None
    ) -> int:
        number = self.timeline([(phase.step, draw(phase)) for phase in phases])
        if self._is_live:
            self._live[number] = phases, draw, layer
        return number

    def patches(self, layout: Arrangement, step: float, colour: str) -> dict[int, str]:
        """Draw again the numbers that are in sight. By slot, what comes out otherwise now."""
        patches: dict[int, str] = {}
        in_sight = map(int, _SLOT_NUMBER.findall(layout.under + self.cards + layout.over))
        for number in filter(self._live.__contains__, in_sight):
            phases, draw, layer = self._live[number]
            if layer in (None, colour):
                begun = [phase for phase in reversed(phases) if phase.step <= step]
                content = draw(max(begun, key=operator.attrgetter("step")))
                if content != self._content(number, step):
                    patches[number] = content
        return patches

    def _content(self, slot: int, step: float) -> str:
        timeline = self.timelines[slot]
        return timeline[bisect.bisect(timeline, step, key=operator.itemgetter(0)) - 1][1]

    def at(
        self, layout: Arrangement, step: float, colour: str = "step", without: Container[int] = ()
    ) -> Markup:
        """The picture at one step, with no slots left, and `without` those cards."""

        def place(match: re.Match[str]) -> str:
            if int(match[1]) in without:
                return 'display="none"'
            return f'transform="{translation(*layout.boxes[int(match[1])][:2])}"'

        def fill(match: re.Match[str]) -> str:
            content = self._content(int(match[1] or match[4]), step)
            if match[4]:
                return f'data-state="{content}"'
            if match[3]:
                geometry = match[3].split(";")
                return _BLANK.sub(lambda blank: f'"{geometry[int(blank[1])]}"', content)
            return content if match[2] in (None, colour) else ""

        return Markup(_SLOT.sub(fill, layout.under + _PLACE.sub(place, self.cards) + layout.over))

    def for_browser(self, layouts: Iterable[Arrangement]) -> dict[str, Any]:
        """The markup with its slots, and their contents. Content that recurs is sent once."""
        fragments: dict[str, int] = {}
        timelines = [
            [(step, fragments.setdefault(content, len(fragments))) for step, content in timeline]
            for timeline in self.timelines
        ]
        return {
            "description": self.description,
            "cards": self.cards,
            "layouts": [layout._asdict() for layout in layouts],
            "timelines": timelines,
            "fragments": list(fragments),
        }


@functools.lru_cache(maxsize=1024)
def _slot(number: int, layer: str | None) -> Markup:
    in_layer = f' data-layer="{layer}"' if layer else ""
    return Markup(f'<g data-slot="{number}"{in_layer}></g>')


def placed_slot(timeline: int, *geometry: str) -> str:
    """A slot in one layout, for content that all share: its attributes "$0", "$1"... get these."""
    return f'<g data-slot="{timeline}" data-with="{";".join(geometry)}"></g>'


def document(
    content: Markup, width: float, height: float, title: str, *, fits_window: bool = False
) -> Markup:
    """A standalone SVG file with real text and no script. `resolve` gives it its colours."""
    width, height = round(width), round(height)
    return tag(
        "svg",
        tag("title", title),
        tag("rect", width=width, height=height, fill=paint("canvas")),
        content,
        xmlns="http://www.w3.org/2000/svg",
        width=width,
        height=height,
        viewBox=f"0 0 {width} {height}",
        font_family=SANS,
        role="img",
        style="max-width:100%;max-height:100%" if fits_window else None,
    )
