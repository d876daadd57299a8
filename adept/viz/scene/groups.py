"""A part of the graph that can fold into one card."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from adept.records.tables import Call, Value

Item: TypeAlias = "Group | Call | Value"  # a Value is a leaf of the graph
Kind: TypeAlias = Literal[
    "root", "scope", "module", "run", "function", "loop", "turn", "stretch", "leaves"
]


@dataclass(eq=False, slots=True)
class Group:
    name: str  # what `expand` and `collapse` take
    kind: Kind
    children: list[Item]
    detail: str = ""  # a module's class or a loop's header; like groups have the same
    repeats: int = 0  # how many like parts it consists of, if it does
    is_whole_model: bool = False  # an outermost module, which has no path
    title: str = ""  # its label, where the usual one would mislead
    line: int = 0  # of a loop
    # The outline fills these in.
    number: int = 0
    path: str = ""  # what `enter` takes; no other group has it
    depth: int = 0
    start: int = 0  # its calls, as a range of the record's
    stop: int = 0
    cards: int = 0  # with everything in it expanded

    @property
    def label(self) -> str:
        if self.title:
            return self.title
        if self.repeats:
            return f"{self.name} ×{self.repeats}"
        return f"{self.name}: {self.detail}" if self.name.isdigit() else self.name

    @property
    def is_stretch(self) -> bool:
        """Whether it is there only to make room."""
        return self.kind in ("stretch", "leaves")

    @property
    def ops(self) -> int:
        return self.stop - self.start

    def walk(self) -> Iterator[Group]:
        """This group and all those in it, outer before inner."""
        stack = [self]
        while stack:
            group = stack.pop()
            yield group
            for child in reversed(group.children):
                if type(child) is Group:
                    stack.append(child)

    def leaves(self) -> list[Value]:
        found, stack = [], [self]
        while stack:
            group = stack.pop()
            found += [each for each in group.children if isinstance(each, Value)]
            inner = (each for each in reversed(group.children) if isinstance(each, Group))
            stack += [each for each in inner if each.kind == "leaves" or each.cards > each.ops]
        return found


def is_leaves(item: Item) -> bool:
    """Whether it is a leaf, or a group of nothing else. Those come last among their siblings."""
    return isinstance(item, Value) or (isinstance(item, Group) and item.kind == "leaves")


def first_call(item: Item) -> Call:
    while isinstance(item, Group):
        item = item.children[0]
    assert isinstance(item, Call)
    return item


def last_call(item: Item) -> Call:
    while isinstance(item, Group):
        item = next(child for child in reversed(item.children) if not is_leaves(child))
    assert isinstance(item, Call)
    return item
