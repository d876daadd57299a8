"""Graphs that are very wide or very deep open at the default depth."""

import runpy
from contextlib import ExitStack

import pytest

import adept
from adept import nn, viz
from tests.viz.looking import all_text, ask, cards, names, plain, step_text

pytestmark = pytest.mark.usefixtures("recording")
WIDE = 2100


class Bank(nn.Module):
    def __init__(self, leaves):
        super().__init__()
        self.items = nn.ParameterList(map(nn.Parameter, leaves))

    def forward(self):
        return adept.cat(list(self.items))


def leaves(count):
    return [adept.ones(2, requires_grad=True) for _ in range(count)]


@pytest.mark.parametrize(
    "join",
    [
        adept.cat,
        adept.stack,
        sum,
        lambda each: adept.cat(each).sum() + sum(each),
        lambda each: adept.cat([each[0], *(adept.ones(2) for _ in each)]),
        lambda each: adept.stack(adept.stack(each).unbind()),
        lambda each: Bank(each)(),
    ],
    ids=["cat", "stack", "sum", "twice", "constants", "unbind", "module"],
)
def test_wide_graphs_fold(join):
    assert 1 < len(cards(viz.graph(join(leaves(WIDE)).sum()).svg())) <= 40


def test_folded_leaves_open_and_can_be_found(tmp_path):
    many = leaves(WIDE)
    many[700].name = "needle"
    view = viz.backward((adept.cat(many) * adept.arange(2.0 * WIDE)).sum())
    assert {"leaves 1–500", "leaves 501–1000"} <= set(names(view))
    view.select("needle")
    view.step = view.steps
    assert "needle" in names(view) and view.selected.grad.tolist() == [1400, 1401]
    view.collapse("leaves 501–1000")
    assert "needle" not in names(view)
    for ending in ("html", "dot"):
        view.save(tmp_path / f"wide.{ending}")
    assert "one of 500" in (tmp_path / "wide.dot").read_text()


def test_folded_leaves_turn_red_for_one_that_is_hidden():
    many, scale = leaves(200), adept.ones(400)
    scale[2] = float("inf")
    svg = viz.graph((adept.cat(many) * scale).sum()).svg()
    first, second, *_ = (each for each in cards(svg) if each["op"] == "leaves")
    assert first["grad_text"] == second["grad_text"]
    drawn = {each.partition('"')[0]: each for each in svg.split('data-name="')}
    red = 'stroke="#c81552" stroke-width'
    assert red in drawn[first["name"]] and red not in drawn[second["name"]]


def nested(depth, op_at_each_level=True):
    (y,) = leaves(1)
    with ExitStack() as stack:
        for level in range(depth):
            stack.enter_context(adept.scope(f"s{level}"))
            y = y.sin() if op_at_each_level else y
        return y.sum()


@pytest.mark.parametrize("op_at_each_level", [True, False])
def test_deep_scopes_open_down_to_the_innermost_op(op_at_each_level):
    loss = nested(2000, op_at_each_level)
    view = viz.backward(loss)
    view.select("loss")
    assert "loss" in names(view)


def test_deeper_scopes_are_refused():
    with pytest.raises(ValueError, match="more than 2,000 deep"):
        viz.graph(nested(2001))


def test_layers_that_run_there_and_back_again():
    (y,) = leaves(1)
    for layer in [*range(600), *reversed(range(600))]:
        with adept.scope(f"layer{layer}"):
            y = y.sin()
    assert len(cards(viz.graph(y.sum()).svg())) <= 40


@pytest.mark.parametrize("line", ["+ w", ".add(w * 1)", ".add(adept.ones(2))"])
def test_one_expression_of_hundreds_of_lines(tmp_path, line):
    (tmp_path / "long.py").write_text("import adept\ny = (w\n" + f"{line}\n" * 400 + ").sum()")
    y = runpy.run_path(str(tmp_path / "long.py"), {"w": leaves(1)[0]})["y"]
    view = viz.backward(y)
    assert "Back through y" in step_text(view, 1) and view.steps > 400


def test_captions_count_what_they_leave_out(tmp_path):
    loss = adept.cat(leaves(100)).sum()
    assert "and 97 more" in all_text(viz.graph(loss).save_steps(tmp_path)[2].read_text())
    assert "and 94 more) →" in plain(ask(viz.backward(loss), "forward:1")["html"])
    roots = [each.exp().sum() for each in leaves(20)]
    adept.autograd.backward(roots)
    assert "and 12 more" in step_text(viz.backward(roots[0]), 0)
