"""One group at a time: what its canvas shows, and that it fits."""

import itertools
import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import adept
from adept import nn, viz
from adept.viz.canvas import ROOM, WHOLE_WIDTH
from adept.viz.layout.sheet import Box
from tests.support import models, scenarios
from tests.viz.looking import SVG, all_text, card, cards, names, number

pytestmark = pytest.mark.usefixtures("recording")


def of_class(svg, kind):
    return [each for each in ET.fromstring(svg).iter(f"{SVG}g") if each.get("class") == kind]


def ports(svg):
    return [each.find(f"{SVG}text").text for each in of_class(svg, "adept-port")]


def box_of(pill):
    dx, dy = map(float, pill.get("transform").removeprefix("translate(")[:-1].split())
    x, y, *size = (float(pill[0].get(key)) for key in ("x", "y", "width", "height"))
    return Box(x + dx, y + dy, *size)


def every_canvas(shown):
    """Making a canvas may add groups."""
    seen, waiting = set(), [shown.outline.root]
    while waiting:
        yield (canvas := shown.canvas(waiting.pop()))
        inner = {each.group for each in canvas.scene.cards} | set(canvas.scene.frames)
        waiting += sorted(inner - seen - {None}, key=lambda group: group.number)
        seen |= inner


@pytest.mark.parametrize("model", models.MODELS)
def test_every_group_fits_and_every_step_has_a_card(model):
    shown = viz.backward(model())._shown
    for canvas in every_canvas(shown):
        width = WHOLE_WIDTH if len(shown.outline.groups) == 1 else ROOM.width
        size = canvas.placement.size(width)
        assert size.width <= width and size.height <= ROOM.height, canvas.group.path
    for call in shown.timeline.calls:
        own = shown.canvas(shown.home(call)).scene.card_of[call.outputs[0]]
        assert call in own.calls and (own.group is None or len(own.calls) <= 3)


@pytest.mark.parametrize("model", [models.gpt, models.resnet, models.two_layers, models.gan])
def test_no_label_covers_a_card_or_another_label(model):
    shown, labelled = viz.backward(model())._shown, 0
    for step, call in enumerate(shown.timeline.calls, 1):
        canvas = shown.canvas(shown.home(call))
        layout = canvas.layout(ROOM.width)
        labels = [
            box_of(pill)
            for group in of_class(
                f'<g xmlns="{SVG[1:-1]}">{canvas.picture.at(layout, step)}</g>', "adept-edge-label"
            )
            for pill in group.findall(f"{SVG}g")
        ]
        labelled += bool(labels)
        outlined = [x._replace(y=x.y - 1, height=x.height + 2) for x in layout.boxes]
        assert not any(label.overlaps(box) for label in labels for box in outlined)
        assert not any(a.overlaps(b) for a, b in itertools.combinations(labels, 2))
    assert labelled > shown.timeline.count / 2


def test_a_group_has_ports_pills_and_docked_weights():
    loss = models.gpt()
    svg = viz.graph(loss, inside="blocks.1.attn").svg()
    assert ports(svg) == ["ln1", "add"]
    assert "GPT › blocks.1 › attn · Attention" in all_text(svg).replace("blocks ×3 › ", "")
    assert card(svg, "blocks.1.attn.qkv")["name_text"] == "qkv"
    assert (card(svg, "q")["text"], card(svg, "q")["op"]) == ("q · 3 views", "transpose")
    weight = card(svg, "blocks.1.attn.qkv.weight")
    norm = np.linalg.norm(adept.capture(loss).grad("blocks.1.attn.qkv.weight"))
    assert (weight["name_text"], weight["state"]) == ("weight", "done")
    assert number(weight["grad_text"].strip("‖")) == pytest.approx(norm, rel=0.06)


def test_exactly_one_card_is_active_at_each_step_although_pills_interleave():
    figure = viz.graph(models.gpt(), inside="blocks.1.attn")
    canvas = figure._shown.current
    first, last = canvas.for_browser()["span"]
    for step in range(first, last + 1):
        assert canvas.picture.at(canvas.layout(), step).count('data-state="active"') == 1


def test_entering_and_leaving():
    view = viz.backward(scenarios.transformer(adept, 4)[0])
    whole = names(view)
    view.step = 30
    view.enter("blocks.2.mlp")
    assert {"blocks.2.mlp.0", "blocks.2.mlp.0.weight"} <= set(names(view))
    view.enter("blocks.2.mlp.0")  # in a layer, its weights have cards of their own
    assert all(each.host is None for each in view._shown.current.scene.cards)
    view.enter("")
    assert (names(view), view.step) == (whole, 30)
    with pytest.raises(KeyError, match=r"Try 'blocks\.2"):
        view.enter("block.2")
    with pytest.raises(TypeError, match="goes by a string"):
        view.enter(2)
    assert names(view) == whole


def test_in_a_lesson_every_tensor_keeps_its_card():
    W = adept.ones(5, 3, requires_grad=True)
    flat = W.t().reshape(15)
    assert all("value_text" in each for each in cards(viz.graph(flat.sum()).svg()))


def test_a_figure_of_a_lesson_is_whole_although_the_widget_must_fold_it():
    loss = models.by_hand()
    assert {"centred", "probs", "gain"} <= {each["name"] for each in cards(viz.graph(loss).svg())}
    assert len(names(viz.backward(loss))) < len(cards(viz.graph(loss).svg()))


@pytest.mark.parametrize("layers", [0, 1])
def test_each_used_result_of_an_op_has_a_card(layers):
    matrix = adept.tensor([[3.0, 0.0], [4.0, 5.0]], requires_grad=True)
    left, singular, right = adept.linalg.svd(nn.Linear(2, 2)(matrix) if layers else matrix)
    total = singular.sum()
    svg = viz.graph(total + 2 * left.sum()).svg()
    found = {each["name"]: each for each in cards(svg)}
    assert (found["singular"]["grad_text"], found["left"]["grad_text"]) == ("‖1.4‖", "‖4‖")
    assert "right" not in found and right.shape == (2, 2)
    edges = {(each.get("data-from"), each.get("data-to")) for each in of_class(svg, "adept-edge")}
    assert (found["singular"]["card"], found["total"]["card"]) in edges
    assert (found["left"]["card"], found["total"]["card"]) not in edges


@pytest.mark.parametrize("turns", [50, 300])
def test_a_shared_weight_never_shows_an_outdated_count_or_sum(turns):
    shown = viz.backward(scenarios.recurrent(adept, turns)[0])._shown
    flow, canvas = shown.model.flow, shown.current
    (w_rec,) = (value for value in flow.arrivals if shown.model.name(value) == "w_rec")
    exact = 0
    for step in range(1, shown.timeline.count, 7 if turns == 50 else 4):
        body = canvas.picture.at(canvas.layout(), step)
        text = card(f'<g xmlns="{SVG[1:-1]}">{body}</g>', "w_rec")["text"]
        stage = flow.stage_at(w_rec, step)
        if 0 < stage < turns and "adding up" not in text:
            norm = np.linalg.norm(flow.gradient(w_rec, stage)[0])
            assert f"{stage} of {turns}" in text
            assert number(re.search("‖(.*)‖", text)[1]) == pytest.approx(norm, rel=0.06)
            exact += 1
    assert exact > (20 if turns == 50 else 0)


def test_a_folded_card_and_its_edges_tell_of_every_device_and_byte(gpu):
    class Far(nn.Module):
        def forward(self, a, b):
            return (a.to(gpu) * b.to(gpu)).sum().cpu()

    x = adept.ones(128, requires_grad=True)
    with adept.scope("near"):
        a, b = x.exp(), x.sin()
    with adept.scope("far"):
        loss = Far()(a, b)
    svg = viz.graph(loss, 0, depth=0).svg()
    assert card(svg, "far")["device"] == "cpu cuda:0"
    assert "3 transfers · 1 KiB" in card(svg, "far")["text"]
    assert re.search(r"→ cuda:0( \(simulated\))? · 1 KiB", all_text(svg))


def chain(length):
    y = adept.tensor(0.5, requires_grad=True)
    for _ in range(length):
        y = y.sin()
    return y


def test_a_large_figure_is_a_page_and_not_a_strip():
    root = ET.fromstring(viz.graph(chain(400), depth=9).svg())
    assert 0.5 < float(root.get("width")) / float(root.get("height")) < 3
