"""Rows of boxes, for random graphs."""

import itertools
import random

import pytest

from adept.viz.layout.columns import Block, Columns
from adept.viz.layout.ranks import Link, Order, rank
from adept.viz.layout.sheet import DIRECTIONS, Box, Sheet, turned


def random_graph(rng):
    blocks, frames, section = [], (), 0
    for at in range(rng.randint(1, 30)):
        if rng.random() < 0.15:
            frames, section = frames[: rng.randint(0, 2)] + (at,) * rng.randint(0, 1), section + 1
        height = rng.choice([22, 48, 72, 102])
        width, is_minor = rng.randint(40, 190), rng.random() < 0.2
        blocks.append(Block(width, height, min(height, 72) / 2, is_minor, frames, section))
    pairs = {
        (max(target - rng.choice([1, 1, 1, 2, 3, 6]), 0), target)
        for target in range(1, len(blocks))
        for _ in range(rng.choice([0, 1, 1, 2, 3]))
    }
    return blocks, [Link(*pair, rng.random() < 0.7) for pair in sorted(pairs)]


def points_on(path):
    for a, b, c, d in zip(path[::3], path[1::3], path[2::3], path[3::3]):
        for t in (step / 16 for step in range(17)):
            weights = (1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t * t * (1 - t), t**3
            yield [sum(w * p[axis] for w, p in zip(weights, (a, b, c, d))) for axis in (0, 1)]


def holds(outer, inner):
    return all(
        outer[axis] <= inner[axis]
        and inner[axis] + inner[axis + 2] <= outer[axis] + outer[axis + 2]
        for axis in (0, 1)
    )


@pytest.mark.parametrize("seed", range(60))
def test_nothing_overlaps_and_lines_join_their_boxes_past_all_others(seed):
    rng = random.Random(seed)
    (blocks, links), width = random_graph(rng), rng.choice([420, 780, 990])
    direction = rng.choice(DIRECTIONS) if seed % 3 == 0 else "LR"
    plan = Columns(
        [turned(block, direction) for block in blocks], links, 330, direction in ("TB", "BT")
    )
    sheet = Sheet(plan, width, 22, direction)
    page, (boxes, frames, paths) = Box(0, 0, sheet.width, sheet.height), sheet.finish()

    assert (sheet.width if direction in ("LR", "RL") else sheet.height) <= width
    assert [box[2:] for box in boxes] == [pytest.approx(block[:2]) for block in blocks]
    assert all(holds(page, box) for box in boxes)
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    for block, box in zip(blocks, boxes):
        around = [number for number, frame in frames if frame.overlaps(box)]
        assert around == list(block.frames)
    for (source, target, _), path in zip(links, paths):
        for end, box in ((path[0], boxes[source]), (path[-1], boxes[target])):
            assert box.overlaps(Box(end[0] - 0.1, end[1] - 0.1, 0.2, 0.2))
        insides = [Box(x + 1, y + 1, across - 2, down - 2) for x, y, across, down in boxes]
        for x, y in points_on(path):
            assert holds(page, Box(x, y, 0, 0))
            assert not any(holds(box, Box(x, y, 0, 0)) for box in insides)


@pytest.mark.parametrize("seed", range(30))
def test_in_a_forest_each_link_joins_neighbouring_ranks_whatever_the_order(seed):
    rng = random.Random(seed)
    count = rng.randint(2, 25)
    sources = [at for at in range(count - 1) if rng.random() < 0.9]
    links = tuple(Link(at, rng.randint(at + 1, count - 1), rng.random() < 0.5) for at in sources)
    leaves = [at for at in range(count) if all(link.target != at for link in links)]
    rng.shuffle(leaves)
    ranking = rank((0,) * count, links, Order(tuple(leaves)))
    assert all(ranking.ranks[link.target] == ranking.ranks[link.source] + 1 for link in links)
    assert len(set(zip(ranking.ranks, ranking.levels))) == count


def test_a_row_ends_where_fewest_lines_cross():
    chain = [Link(at, at + 1) for at in range(5)]
    skips = [Link(0, 3, False), Link(1, 3, False)]  # so the middle is a bad place
    plan = Columns([Block(132, 72, 36)] * 6, chain + skips, 330)
    assert plan.wrap(4 * 132 + 3 * 22, 22) == [range(4), range(4, 6)]
