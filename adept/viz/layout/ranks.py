"""Graphviz puts empty boxes in columns and in order. No user's text ever reaches it."""

from __future__ import annotations

import functools
import itertools
import signal
import subprocess
import sys
from typing import NamedTuple

import numpy as np

from adept.viz.layout import dot_runner

TIME_LIMIT = 8.0  # seconds
_SURELY_QUICK = 130  # boxes and links


class LayoutTimeout(TimeoutError):
    pass


class Link(NamedTuple):
    source: int
    target: int
    is_main: bool = True  # these come out short and straight


class Order(NamedTuple):
    """What must be in order, from the top down."""

    boxes: tuple[int, ...] = ()  # where they share a rank
    links_to: tuple[int, ...] = ()  # the links to each of these boxes


class Ranking(NamedTuple):
    ranks: list[int]  # of each box
    levels: list[float]  # of each box; within a rank, the least is on top
    passing: list[list[float]]  # each link's level at every rank from its source's to its target's


@functools.lru_cache(maxsize=256)
def rank(sections: tuple[int, ...], links: tuple[Link, ...], order: Order) -> Ranking:
    """`sections` has a number for each box. Those with a higher one get later ranks.

    Sizes play no part, so like blocks share a ranking.
    """
    lines = _dot_lines(sections, links) + [f"n{at}[ordering=in]" for at in order.links_to]
    ranking = _ranked(lines, len(sections), links)
    piles: dict[int, list[int]] = {}
    for at in order.boxes:
        piles.setdefault(ranking.ranks[at], []).append(at)
    if all(pile == sorted(pile, key=ranking.levels.__getitem__) for pile in piles.values()):
        return ranking
    chains = ("->".join(f"n{at}" for at in pile) for pile in piles.values() if len(pile) > 1)
    lines += [f"{{rank=same;{chain}[style=invis]}}" for chain in chains]
    return _ranked(lines, len(sections), links)


def _ranked(lines: list[str], count: int, links: tuple[Link, ...]) -> Ranking:
    placed = _run("\n".join(["digraph{", *lines, "}"]), count + len(links) > _SURELY_QUICK)
    # The lines are "node name x y ..." and "edge tail head count x y x y ... style colour".
    rows = [line.split() for line in placed.splitlines()]
    nodes = {row[1]: (float(row[2]), -float(row[3])) for row in rows if row[0] == "node"}
    routes = {(row[1], row[2]): row[4:-2] for row in reversed(rows) if row[0] == "edge"}
    centres = [nodes[f"n{at}"] for at in range(count)]
    xs = sorted({x for x, _ in centres})
    rank_at = {x: at for at, x in enumerate(xs)}
    ranks = [rank_at[x] for x, _ in centres]
    passing = []
    for source, target, _ in links:
        levels = [centres[source][1], centres[target][1]]
        if between := xs[ranks[source] + 1 : ranks[target]]:
            route = [*map(float, routes[f"n{source}", f"n{target}"])]
            along, across = zip(*sorted(zip(route[::2], route[1::2])))
            levels[1:1] = (-np.interp(between, along, across)).tolist()
        passing.append(levels)
    return Ranking(ranks, [y for _, y in centres], passing)


def _dot_lines(sections: tuple[int, ...], links: tuple[Link, ...]) -> list[str]:
    # Where each box leads to just one other, no link passes a rank, so none needs a route.
    is_tree = len({link.source for link in links}) == len(links) and len(set(sections)) == 1
    lines = [
        f"rankdir=LR;splines={'none' if is_tree else 'polyline'}",
        'node[shape=box fixedsize=true label=""];edge[dir=none]',
        *(f"n{at}" for at in range(len(sections))),
        *(f"n{source}->n{target}{'[weight=4]' * is_main}" for source, target, is_main in links),
    ]
    within = [link for link in links if sections[link.source] == sections[link.target]]
    sources, targets = {link.source for link in within}, {link.target for link in within}
    following = dict(itertools.pairwise(sorted(set(sections))))
    for at, section in enumerate(sections if following else ()):
        if at not in targets:
            lines.append(f"start{section}->n{at}[weight=0 style=invis]")
        if at not in sources and section in following:
            lines.append(f"n{at}->start{following[section]}[weight=0 style=invis]")
    return lines


def _run(source: str, may_be_slow: bool) -> str:
    if not may_be_slow:
        return dot_runner.run_dot(source)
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
    return done.stdout
