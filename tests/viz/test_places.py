"""Every step, tensor and group has a card to go to: in a notebook, and in an HTML file."""

import json

import pytest

import adept
from adept import viz
from adept.viz.export import archive
from tests.support import scenarios
from tests.viz.looking import request, scene, unpacked

pytestmark = pytest.mark.usefixtures("recording")

GRAPHS = {"transformer": (3,), "recurrent": (30,), "scalar_mlp": ((3, 4, 2),), "nan_gradient": ()}


def build(name):
    return getattr(scenarios, name)(adept, *GRAPHS[name])[0]


def runs(card, step):
    first, last = card["span"] or (0, 0)
    return step in (card["steps"] or range(first, last + 1))


@pytest.mark.parametrize("name", GRAPHS)
def test_the_kernel_has_a_canvas_for_every_place(name):
    view = viz.backward(build(name))
    held = {0: scene(view)}

    def cards_for(**place):
        reply = request(view, kind="canvases", place=place, held=list(held), withOuter=True)
        assert not {canvas["group"] for canvas in reply["canvases"]} & set(held)
        held.update({canvas["group"]: canvas for canvas in reply["canvases"]})
        assert set(held[reply["group"]]["trail"]) <= set(held)
        return [card for card in held[reply["group"]]["cards"] if not card["deep"]]

    for step in range(1, view.steps + 1):
        assert any(runs(card, step) for card in cards_for(step=step))
    for target in request(view, kind="targets")["targets"]:
        for value in target["items"] if target["kind"] == "tensor" else ():
            assert any(value in card["values"] for card in cards_for(value=value)), target


@pytest.mark.parametrize("name", GRAPHS)
def test_the_steps_of_the_cards_on_show_need_no_kernel(name):
    first = scene(viz.backward(build(name)))
    for card in first["cards"]:
        for step in card["steps"] or card["span"] or ():
            assert f"inspect:{first['answers'][f'backward:{step}']['focus']}" in first["answers"]


def test_a_late_report_from_the_page_does_not_undo_enter():
    view = viz.backward(build("transformer"))
    view.enter("blocks.1")
    late = view._inside
    view.enter("blocks.2.attn")
    for serial, path in [(1, "blocks.2.attn"), (2, "blocks.1")]:
        view._handle_custom_msg({"state": {"inside": late}, "serial": serial}, [])
        assert view._shown.inside.path == path


def saved(name, path):
    figure = viz.graph(build(name))
    figure.save(path)
    parts = [json.loads(line) for line in unpacked(path.read_text()).split("\n")[:-1]]
    return figure, parts, [part["scene"] for part in parts if "scene" in part]


@pytest.mark.parametrize("name", GRAPHS)
def test_a_file_has_every_group_and_step_both_ways(name, tmp_path):
    figure, parts, scenes = saved(name, tmp_path / "page.html")
    answered = {question for part in parts for question in part.get("answers", ())}
    assert [each["mode"] for each in scenes] == ["backward", "forward"]
    for each in scenes:
        groups = {part["canvas"]["group"] for part in parts if part.get("mode") == each["mode"]}
        assert groups == {group.number for group in figure._shown.outline.root.walk()}
        assert {f"{each['mode']}:{step}" for step in range(each["steps"] + 1)} <= answered
        assert each["omitted"] == ""


def test_a_file_keeps_to_its_size_and_says_what_it_left_out(tmp_path, monkeypatch):
    for room in ("GROUP_BYTES", "STEP_BYTES", "ELEMENT_BYTES"):
        monkeypatch.setattr(archive, room, 20_000)
    figure, parts, (first, _) = saved("transformer", tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 600_000
    groups = len(list(figure._shown.outline.root.walk()))
    groups -= sum(part.get("mode") == "backward" for part in parts)
    steps = {f"backward:{step}" for step in range(first["steps"] + 1)}
    steps -= {question for part in parts for question in part.get("answers", ())}
    for lack in (
        f"{groups} of the innermost groups",
        f"{len(steps)} backward steps",
        "elements of",
    ):
        assert lack in first["omitted"]
