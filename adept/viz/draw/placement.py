"""Where everything in a scene goes, at any width."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from adept.viz.draw import labels
from adept.viz.draw.shapes import ROW, CardShape, Detail
from adept.viz.draw.text import PILL_HEIGHT, SMALL, fitted, pill_width, width_of
from adept.viz.layout.columns import SPACING, Block, Columns
from adept.viz.layout.ranks import Link, Order
from adept.viz.layout.sheet import Box, Point, Sheet, turned
from adept.viz.scene.groups import Group
from adept.viz.scene.scene import Card, Edge, Port, Scene

TAG_HEIGHT, TAG_TIP = 22.0, 9.0
_NARROWEST_GAP = 22.0
_DENSEST = 0.9  # margins and lines take the rest of a room, so Graphviz is spared any fuller one
_DIRECTED = ("sub", "div", "pow")  # whose operands one could take for each other
_WIDEST_TAG = 110.0
_LONGEST_COLUMN = 6000.0  # when the picture runs downward


class Room(NamedTuple):
    width: float
    height: float


class Stub(NamedTuple):
    """The tag that stands for the source of a long edge."""

    edge: Edge


class Note(NamedTuple):
    """The words that an edge always has on it."""

    edge: Edge
    texts: tuple[str, str]  # going forward, and once the gradient has come back


Part = Card | Port | Stub | Note


class Layout(NamedTuple):
    width: float
    height: float
    boxes: dict[Part, Box]
    frames: list[tuple[Group, Box]]
    paths: dict[Edge, list[Point]]  # Bézier control points, from source to target


class Placement:
    def __init__(self, scene: Scene, direction: str, detail: Detail, height: float) -> None:
        """`height` is that of the room, which no column should exceed."""
        self.scene, self.direction, self._height = scene, direction, height
        shown = [card for card in scene.cards if card.host is None]
        self.devices = list(dict.fromkeys(d for c in shown for d in labels.devices(scene.model, c)))
        has_chips = scene.model.is_lesson or len(self.devices) > 1
        self.shapes = {card: CardShape(scene, card, has_chips) for card in shown}
        self.notes = {
            edge: Note(edge, texts)
            for edge in scene.edges
            if (texts := labels.note(scene.model, edge))
        }
        ends: dict[Port | Stub, Card | Port] = {port: port for port in scene.ports}
        ends |= {Stub(edge): edge.source for edge in scene.edges if edge.is_stub}
        self.tags = {
            part: fitted(labels.tag_text(scene, end), _WIDEST_TAG, SMALL)
            for part, end in ends.items()
        }
        self._parts: list[Part] = [*shown, *self.tags, *self.notes.values()]
        number = {part: at for at, part in enumerate(self._parts)}
        links: list[Link] = []
        self._links_of: dict[Edge, range] = {}
        for edge in scene.edges:
            source: Part = Stub(edge) if edge.is_stub else edge.source
            stops = [source, *filter(None, [self.notes.get(edge)]), edge.target]
            is_main = isinstance(source, Card) and bool(source.calls)
            self._links_of[edge] = range(len(links), len(links) + len(stops) - 1)
            links += [Link(number[a], number[b], is_main) for a, b in itertools.pairwise(stops)]
        self._links, self._is_upright = links, direction in ("TB", "BT")
        self.show(detail)

    def show(self, detail: Detail) -> None:
        """Start again, with cards that show this much."""
        self.is_crowded = detail is Detail.READINGS
        for shape in self.shapes.values():
            shape.show(detail)
        self._turned = [turned(block, self.direction) for block in self._blocks()]
        self._plan: Columns | None = None
        self._sheets: dict[float, Sheet] = {}
        self._layouts: dict[float, Layout] = {}

    @property
    def _columns(self) -> Columns:
        if self._plan is None:
            tallest = _LONGEST_COLUMN if self._is_upright else self._height - 40
            self._plan = Columns(
                self._turned, self._links, tallest, self._is_upright, self._order()
            )
        return self._plan

    def fits(self, room: Room) -> bool:
        if self._area(_NARROWEST_GAP) > _DENSEST * room.width * room.height:
            return False
        width, height = self.size(room.width)
        return width <= room.width and height <= room.height

    def _area(self, gap: float) -> float:
        """What the boxes take with the room around them, however they stand."""
        return sum([(x.width + gap) * (x.height + SPACING) for x in self._turned])

    def size(self, width: float) -> Room:
        placed = self._layouts.get(width) or self._sheet(width)
        return Room(placed.width, placed.height)

    def layout(self, width: float) -> Layout:
        if width not in self._layouts:
            self._layouts[width] = self._laid_out(self._sheet(width))
            del self._sheets[width]
        return self._layouts[width]

    def _laid_out(self, sheet: Sheet) -> Layout:
        placed = sheet.finish()
        boxes = dict(zip(self._parts, placed.boxes))
        for card in self.shapes:
            x, y, across, down = boxes[card]
            for rows, dock in enumerate(reversed(card.docked), 1):
                boxes[dock] = Box(x, y + down - ROW * rows, across, ROW)
        paths = {}
        for edge, links in self._links_of.items():
            paths[edge] = path = list(placed.paths[links[0]])
            for beyond in (placed.paths[at] for at in links[1:]):  # straight on under a note
                path += [path[-1], beyond[0], *beyond]
        frames = [(self.scene.frames[at], box) for at, box in placed.frames]
        return Layout(sheet.width, sheet.height, boxes, frames, paths)

    def _sheet(self, width: float) -> Sheet:
        if width not in self._sheets:
            self._sheets[width] = self._wrapped(width)
        return self._sheets[width]

    def _wrapped(self, width: float) -> Sheet:
        if self._is_upright:
            return Sheet(self._columns, _LONGEST_COLUMN, 2 * PILL_HEIGHT, self.direction)
        if self.scene.model.is_lesson:  # there, what an edge carries should sit on it
            gap = pill_width("−0." + "0" * self.scene.model.digits) + 8
            if self._area(gap) <= (width + gap) * self._height:
                sheet = Sheet(self._columns, width, gap, self.direction)
                if sheet.height <= self._height:
                    return sheet
        return Sheet(self._columns, width, _NARROWEST_GAP, self.direction)

    def _order(self) -> Order:
        """In a lesson leaves stand as they were made, and operands as written where it matters."""
        if not self.scene.model.is_lesson:
            return Order()
        cards = list(enumerate(self.shapes))
        born = {
            at: card.value.tensor.born if card.value.tensor else card.value.id
            for at, card in cards
            if not card.calls
        }
        directed = (at for at, card in cards if card.call and card.call.op.name in _DIRECTED)
        return Order(tuple(sorted(born, key=born.__getitem__)), tuple(directed))

    def _blocks(self) -> list[Block]:
        blocks = list(map(self._block, self._parts))
        if not self.scene.frames:
            return blocks
        numbers = {group: at for at, group in enumerate(self.scene.frames)}
        users: dict[Card | Port, Card | Port] = {}
        for edge in self.scene.edges:
            users.setdefault(edge.source, edge.target)
        places = [self._place(part, users) for part in self._parts]
        in_time = sorted(range(len(blocks)), key=lambda at: places[at][:2])
        for section, (frames, run) in enumerate(
            itertools.groupby(in_time, lambda at: places[at][2])
        ):
            for at in run:
                around = tuple(numbers[group] for group in frames)
                blocks[at] = blocks[at]._replace(frames=around, section=section)
        return blocks

    def _place(
        self, part: Part, users: dict[Card | Port, Card | Port]
    ) -> tuple[float, int, list[Group]]:
        """When it comes in time, how deep, and in which frames. A leaf waits for its first use."""
        scene = self.scene
        if isinstance(part, Stub | Note):
            return self._place(part.edge.target, users)
        frames = scene.frames_of(part) if isinstance(part, Card) else []
        if isinstance(part, Card) and part.calls:
            return scene.outline.position[part.calls[0]], len(frames), frames
        if part not in users:
            return (frames[-1].start if frames else math.inf), len(frames), frames
        time, _, inner = self._place(users[part], users)
        if inner[: len(frames)] != frames:  # it is first used outside its own group
            return frames[-1].stop - 0.5, len(frames), frames
        return (inner[len(frames)].start if inner != frames else time), len(frames), frames

    def _block(self, part: Part) -> Block:
        if isinstance(part, Card):
            shape = self.shapes[part]
            is_minor = not part.calls and not self.scene.model.is_lesson
            return Block(shape.width, shape.height, min(shape.body, 72) / 2, is_minor)
        if isinstance(part, Note):
            return Block(max(map(pill_width, part.texts)), PILL_HEIGHT, PILL_HEIGHT / 2)
        width = math.ceil(width_of(self.tags[part], SMALL) + 10 + TAG_TIP)
        return Block(width, TAG_HEIGHT, TAG_HEIGHT / 2, is_minor=True)
