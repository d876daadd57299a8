"""Graphviz places empty boxes; the drawing is ours. No user's text ever reaches it."""

from __future__ import annotations

import functools
import json
import math
import signal
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import graphviz

from adept.viz.scene import dot_runner
from adept.viz.scene.groups import Group
from adept.viz.scene.scene import Card, Edge, Scene

Point = tuple[float, float]
Size = tuple[float, float]

DIRECTIONS = ("LR", "TB", "RL", "BT")
TIME_LIMIT = 8.0  # seconds
MARGIN = 20.0
_GAP = 68.0  # between columns: room for a gradient's label
_NEIGHBOURING = 70.0  # columns are this much further apart at most where their cards are narrow
_SURELY_QUICK = 130  # boxes and edges


class LayoutTimeout(TimeoutError):
    pass


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


@dataclass
class Layout:
    width: float
    height: float
    boxes: dict[Card | Edge | Group, Box]  # an edge's is that of its stub
    paths: dict[Edge, list[Point]]  # Bézier control points, from source to target


def lay_out(
    scene: Scene, sizes: Mapping[Card | Edge, Size], lengths: Mapping[Edge, float], direction: str
) -> Layout:
    """`lengths` has the room that some edges need for their labels."""
    names: dict[Card | Edge | Group, str] = {card: f"c{card.number}" for card in scene.cards}
    names |= {edge: f"s{edge.number}" for edge in scene.edges if edge.is_stub}
    names |= {group: f"cluster{group.number}" for group in scene.frames}
    source = _dot_source(scene, sizes, lengths, names, direction)
    placed = _run(source, len(sizes) + len(scene.edges) > _SURELY_QUICK)

    left, bottom, right, top = _floats(placed["bb"])
    splines = {
        edge["id"]: [_floats(p) for p in edge["pos"].split()] for edge in placed.get("edges", ())
    }
    for x, y in (point for spline in splines.values() for point in spline):
        left, bottom, right, top = min(left, x), min(bottom, y), max(right, x), max(top, y)

    def point(x: float, y: float) -> Point:
        return x - left + MARGIN, top - y + MARGIN

    objects = {each["name"]: each for each in placed["objects"]}
    boxes: dict[Card | Edge | Group, Box] = {}
    for item, name in names.items():
        if isinstance(item, Group):
            x0, y0, x1, y1 = _floats(objects[name]["bb"])
            boxes[item] = Box(*point(x0, y1), x1 - x0, y1 - y0)
        else:
            (x, y), (width, height) = _floats(objects[name]["pos"]), sizes[item]
            boxes[item] = Box(*point(x - width / 2, y + height / 2), width, height)
    paths = {edge: [point(*p) for p in splines[f"e{edge.number}"]] for edge in scene.edges}
    if direction == "LR":
        _straighten(paths, boxes)
    return Layout(right - left + 2 * MARGIN, top - bottom + 2 * MARGIN, boxes, paths)


def _straighten(paths: dict[Edge, list[Point]], boxes: Mapping[Card | Edge | Group, Box]) -> None:
    """Between neighbouring columns, go straight from side to side, as networks are drawn."""
    for edge in paths:
        source, target = boxes[edge if edge.is_stub else edge.source], boxes[edge.target]
        start, end = source.x + source.width, target.x
        if not 0 < end - start < _GAP + _NEIGHBOURING:
            continue
        first, last = source.y + source.height / 2, target.y + target.height / 2
        lean = math.tanh((last - first) / 250) * 0.36  # so that the ends fan out
        first += 0 if edge.is_stub else lean * source.height
        last -= lean * target.height
        paths[edge] = [
            (start + (end - start) * t / 3, first + (last - first) * t / 3) for t in range(4)
        ]


def _floats(text: str) -> list[float]:
    return [float(number) for number in text.split(",")]


def _dot_source(
    scene: Scene,
    sizes: Mapping[Card | Edge, Size],
    lengths: Mapping[Edge, float],
    names: Mapping[Card | Edge | Group, str],
    direction: str,
) -> str:
    graph = graphviz.Digraph(
        graph_attr={"rankdir": direction, "ranksep": f"{_GAP / 72:.3f}", "nodesep": "0.28"},
        node_attr={"shape": "box", "fixedsize": "true", "label": ""},
        edge_attr={"dir": "none"},
    )
    graphs = {
        group: graphviz.Digraph(names[group], graph_attr={"margin": "24"}) for group in scene.frames
    }
    graphs[scene.outline.root] = graph
    for item, (width, height) in sizes.items():
        parent = scene.frame_around((item if isinstance(item, Card) else item.target).item)
        graphs[parent].node(names[item], width=f"{width / 72:.4f}", height=f"{height / 72:.4f}")
    for group in reversed(scene.frames):
        graphs[scene.frame_around(group)].subgraph(graphs[group])
    for edge in scene.edges:
        source = names[edge if edge.is_stub else edge.source]
        # Heavy edges come out straight: keep the chain of computed values in line.
        weight = "4" if edge.source.calls and not edge.is_stub else "1"
        ranks = math.ceil(lengths.get(edge, 1) / _GAP) if direction in ("LR", "RL") else 1
        graph.edge(
            source, names[edge.target], id=f"e{edge.number}", weight=weight, minlen=str(ranks)
        )
    return str(graph.source)


@functools.lru_cache(maxsize=16)
def _run(source: str, may_be_slow: bool) -> Any:
    if not may_be_slow:
        return json.loads(dot_runner.run_dot(source))
    # Graphviz holds the GIL and ignores interrupts, but a process can be killed.
    command = [sys.executable, "-P", dot_runner.__file__]
    try:
        done = subprocess.run(
            command, input=source, capture_output=True, text=True, timeout=TIME_LIMIT
        )
    except subprocess.TimeoutExpired:
        raise LayoutTimeout(f"The layout took more than {TIME_LIMIT:g} s.") from None
    if done.returncode == -signal.SIGINT:
        raise KeyboardInterrupt
    if done.returncode:
        reason = done.stderr.strip().rpartition("\n")[2].removeprefix("RuntimeError: ")
        raise RuntimeError(f"The layout failed. {reason}")
    return json.loads(done.stdout)
