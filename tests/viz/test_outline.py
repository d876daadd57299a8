import pytest

import adept
from adept import nn
from adept.viz.scene.groups import Group, is_leaves
from adept.viz.scene.outline import Outline
from tests.support import scenarios

pytestmark = pytest.mark.usefixtures("recording")


def outline_of(loss):
    return Outline(adept.capture(loss))


def labels(group):
    return [child.label for child in group.children if isinstance(child, Group)]


def at(outline, path):
    return next(group for group in outline.groups if group.path == path)


def sequential(layers=10):
    model = nn.Sequential(*(m for _ in range(layers) for m in (nn.Linear(2, 2), nn.ReLU())))
    return model(adept.ones(2)).sum()


def many_leaves(count=2100):
    return adept.cat([adept.ones(1, requires_grad=True) for _ in range(count)]).sum()


def few_lines():
    a, b, c, d = (adept.tensor(float(n), requires_grad=True) for n in range(1, 5))
    e = (a * b + c).tanh()
    f = (e * e - d).exp()
    g = (f / b + e).sin()
    return (g * g + f).sqrt()


LOSSES = {
    "sequential": sequential,
    "leaves": many_leaves,
    "some leaves": lambda: many_leaves(30),
    "lines": few_lines,
    "transformer": lambda: scenarios.transformer(adept, blocks=14)[0],
    "recurrent": lambda: scenarios.recurrent(adept, 50)[0],
    "scalars": lambda: scenarios.scalar_mlp(adept)[0],
    "lstm": lambda: nn.LSTM(3, 4, 2)(adept.randn(20, 2, 3))[0].sum(),
}


def check_whole(outline):
    groups = list(outline.root.walk())
    assert sorted(group.number for group in groups) == list(range(len(outline.groups)))
    assert all(outline.groups[group.number] is group for group in groups)
    assert len({group.path for group in groups}) == len(groups)

    def flat(group):
        for child in group.children:
            assert outline.parents[child] is group
            if isinstance(child, Group):
                assert child.depth == group.depth + 1
            yield from flat(child) if isinstance(child, Group) else [child]

    for group in groups:
        items = list(flat(group))
        assert group.cards == len(items) == len(set(items))
        assert [x for x in items if not is_leaves(x)] == outline.calls[group.start : group.stop]


@pytest.mark.parametrize("name", LOSSES)
def test_any_group_divides_until_it_is_small_and_the_tree_stays_whole(name):
    outline = outline_of(LOSSES[name]())
    known, cards = [(group, group.path) for group in outline.groups], outline.root.cards
    for group in outline.groups:  # which grows
        count = len(group.children)
        while outline.divide(group):
            assert len(group.children) < count
            count = len(group.children)
        assert len(group.children) == count <= 4
    check_whole(outline)
    assert [(group, group.path) for group in outline.groups[: len(known)]] == known
    assert outline.root.cards == cards


def test_stretches_say_what_is_in_them():
    outline = outline_of(scenarios.transformer(adept, blocks=20)[0])
    blocks = at(outline, "blocks")
    assert outline.divide(blocks)
    assert labels(blocks) == ["blocks.0–4", "blocks.5–9", "blocks.10–14", "blocks.15–19"]
    outline, line = outline_of(few_lines()), few_lines.__code__.co_firstlineno
    assert outline.divide(outline.root)
    assert labels(outline.root) == [f"lines {line + 2}–{line + 3}", f"lines {line + 4}–{line + 5}"]


def test_paths_name_modules_their_later_calls_and_turns():
    model = nn.ModuleDict({"lstm": nn.LSTM(3, 3), "head": nn.Linear(3, 3)})
    outline = outline_of(model["head"](model["head"](model["lstm"](adept.ones(20, 2, 3))[0])).sum())
    assert {"", "head", "head (2)", "lstm/iteration 7"} <= {each.path for each in outline.groups}
