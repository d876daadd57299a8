import json
import re

import numpy as np
import pytest

import adept
from adept import viz
from adept.records.summary import summarise
from adept.viz.formatting import wording
from adept.viz.notebook.tensor_display import as_html
from adept.viz.panels.answers import answer
from tests.ops.table import load_rows, weighted_sum
from tests.support import scenarios
from tests.support.passes import pass_from
from tests.viz.looking import ask, card, plain, request, step_text, value_number

pytestmark = pytest.mark.usefixtures("recording")


def test_scalar_steps_are_spelled_out():
    view = viz.backward(scenarios.neuron(adept)[0])
    assert (
        "∂out/∂z = ∂out/∂h × (1 − h²) = −0.5 × (1 − 0.3799²) = −0.5 × 0.8556 = −0.4278"
        in step_text(view, 2)
    )
    assert "× x = −0.4278 × 2 = −0.8556 so far 0.3799 → −0.4757 x needs no gradient" in step_text(
        view, 4
    )
    assert "z = w * x + b" in str(ask(view, "listing:0")["lines"])
    origin = dict(ask(view, f"inspect:{value_number(view, 'w')}")["origin"])
    assert "out = h * w 1 0.3799 w * x 4 −0.8556 ∂out/∂w −0.4757" in plain(origin[4])
    assert "w * x 4 pending" in plain(origin[1])


def test_tensor_steps_show_formula_shapes_and_the_sum_over_broadcast_axes():
    x, w, b = (adept.ones(shape, requires_grad=True) for shape in [(5, 3), (3, 4), (4,)])
    y = x @ w
    z = y * b
    loss = z.sum()
    view = viz.backward(loss)
    assert "∂loss/∂b = ∂loss/∂z ⊙ y, summed over axis 0" in step_text(view, 2)
    assert re.search(r"product 5×4 → sum over axis 0 → (\S+ ){4}to b \(4,\)", step_text(view, 2))
    assert "at [0, 0]: 1 × 3 = 3 , one of the 5 terms" in step_text(view, 2)
    assert "∂loss/∂w = xᵀ @ ∂loss/∂y" in step_text(view, 3)
    assert f"xᵀ 3×5 @ upstream 5×4 = {'5 ' * 12}to w 3×4" in step_text(view, 3)


def test_a_rebound_name_is_told_apart():
    h = adept.tensor([1.0, 4.0], requires_grad=True)
    h = h.sqrt()
    assert "⊙ (1 / (2 × h′))" in step_text(viz.backward(h.sum()), 2)


@pytest.mark.parametrize("start", range(8))
def test_every_op_in_the_table_can_be_shown(start, device, gpu):
    seen = set()
    for row in load_rows()[start::8]:
        total = weighted_sum(adept, row.run(adept, row.tensors(adept, row.arrays(), device)), 0)
        if total is None:
            continue
        subject = viz.api.ViewModel(pass_from(total))
        for step, record in enumerate(subject.flow.steps, 1):
            kind = (
                type(record.call.op),
                tuple(len(getattr(x, "shape", ())) for x in record.call.inputs),
            )
            if kind in seen:
                continue
            seen.add(kind)
            text = plain(viz.panels.answers.panel_for(subject, f"backward:{step}").render()["html"])
            assert "not kept" not in text, row.name
            assert not re.search(r"∂[^{]{0,40}\{\w+\}", text), row.name
            for sent in record.sent:
                value = record.call.inputs[sent.position]
                if all(value.shape):
                    question = f"terms:{subject.value_ids[value]}:{subject.flow.expected(value)}:0"
                    assert "From step" in plain(answer(subject, question)[question]["html"])
    assert seen


@pytest.mark.parametrize("seed", range(20))
def test_downsampling_never_hides_a_nan_and_zooming_finds_it(seed, device):
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers(1, [9, 70, 400][-1 - seed % 3 :]))
    data = rng.standard_normal(shape)
    where = tuple(rng.integers(0, shape).tolist())
    data[where] = np.nan
    x = adept.tensor(data, device=device, requires_grad=True)
    view = viz.backward(x.sum())
    assert card(viz.graph(x.sum()).svg(), "x")["value_text"].endswith("NaN")
    question = f"grid:{value_number(view, 'x')}:0"
    grid = ask(view, question)
    while True:
        row, column = divmod(grid["texts"].split().index("NaN"), len(grid["columns"]))
        row, column = grid["rows"][row], grid["columns"][column]
        if not grid["pooled"]:
            break
        grid = ask(view, ":".join(map(str, [question, *row[2:], *column[2:]])))
    assert tuple(json.loads(f"[{', '.join(filter(None, [row[0], column[0]]))}]")) == where


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_statistics_are_those_of_the_finite_elements(scale, device):
    data = np.random.default_rng(0).standard_normal((40, 70)).astype(np.float32) * np.float32(scale)
    data[0, :4] = [0, np.inf, -np.inf, np.nan]
    tensor = adept.tensor(data, device=device)
    found, finite = summarise(tensor._array, tensor.device), data[np.isfinite(data)].astype(float)
    expected = [finite.mean(), finite.std(), np.linalg.norm(finite), finite.min(), finite.max()]
    np.testing.assert_allclose(
        [found.mean, found.std, found.norm, found.low, found.high], expected, 1e-4
    )
    assert (found.zeros, found.infs, found.nans) == (1, 2, 1)


def test_the_histogram_counts_every_finite_element(device):
    x = adept.tensor([0.0, 0.0, 1.0, 24.0, float("inf")], device=device, requires_grad=True)
    view = viz.backward(x.sum())
    markup = ask(view, f"histogram:{value_number(view, 'x')}:0")["html"]
    assert [int(n) for n in re.findall(r'title="(\d+) from', markup)] == [2, 1, *[0] * 21, 1]


@pytest.mark.parametrize(
    "value, text",
    [
        (-0.47571, "−0.4757"),
        (-0.0, "0"),
        (12345.6, "12346"),
        (1.5e-7, "1.5e−7"),
        (2e9, "2e9"),
        (-np.inf, "−inf"),
    ],
)
def test_numbers(value, text):
    assert wording.number(value) == text


def test_forward_mode_has_the_same_layout():
    view = viz.backward(scenarios.neuron(adept)[0])
    boxes = view._shown.current.layout().boxes
    view.step = 3
    request(view, kind="mode", mode="forward")
    assert (view._shown.current.layout().boxes, view.step) == (boxes, 0)
    assert "h = tanh(z) = tanh(0.4) = 0.3799" in plain(ask(view, "forward:3")["html"])
    (svg,) = request(view, kind="export", format="svg", step=2, colour="step")["buffers"]
    assert [card(svg, name)["value_text"] for name in ("z", "h")] == ["0.4", "pending"]


def test_going_forward_no_tab_is_blank():
    view = viz.backward(scenarios.neuron(adept)[0])
    made, given = (ask(view, f"inspect:{value_number(view, name)}")["forward"] for name in "hx")
    assert "It is made by tanh, at step 3 . from shape z scalar" in plain(made["origin"])
    assert "no gradient yet" in made["gradient"] and "does not require grad" in given["gradient"]
    assert plain(given["origin"]) == "value 2 It is given: no op of this pass makes it."


def test_the_gradients_elements_come_with_their_norm():
    x = adept.tensor([1.0, 1.0, 1.0], requires_grad=True)
    loss = (x * adept.tensor([3.0, 0.0, -4.0])).sum()
    view = viz.backward(loss)
    text = plain(ask(view, f"grid:{value_number(view, 'x')}:1")["html"])
    assert text.endswith("norm 5 · min −4 · max 3 · 1 of 3 zero")


def test_an_infinite_slope_elsewhere_does_not_enter_an_elements_terms(device):
    x = adept.tensor([0.0, 4.0], device=device, requires_grad=True)
    view = viz.backward(x.sqrt().sum())
    terms = [plain(ask(view, f"terms:{value_number(view, 'x')}:1:{at}")["html"]) for at in (0, 1)]
    assert terms[0].endswith("[0] 1 × inf = inf total inf")
    assert terms[1].endswith("[1] 1 × 0.25 = 0.25 total 0.25")


def test_a_downsampled_map_keeps_the_look_of_the_whole_and_what_is_rare(device):
    def grid(data):
        tensor = adept.tensor(data, device=device)
        return summarise(tensor._array, tensor.device).grid

    noise = np.random.default_rng(0).standard_normal((256, 384))
    assert (grid(np.maximum(noise, 0)) == 0).mean() == pytest.approx(0.5, abs=0.06)
    causal = np.tile(np.triu(np.full((8, 8), -np.inf), 1) + 1, (32, 1))
    assert np.isinf(grid(causal)).mean() == pytest.approx(28 / 64, abs=0.1)
    one = np.arange(noise.size).reshape(noise.shape) == 12345
    assert np.isinf(grid(np.where(one, np.inf, noise))).sum() == 1
    assert grid(one * 3.0).sum() == 3
    assert grid(np.where(one, -9.0, noise)).min() == -9


@pytest.mark.parametrize("offset", [0, 1e4])
def test_statistics_of_a_large_finite_tensor(offset, device):
    data = np.random.default_rng(0).standard_normal((300, 400)).astype(np.float32) + np.float32(
        offset
    )
    data[5, :3] = offset
    tensor = adept.tensor(data, device=device).T
    found, wide = summarise(tensor._live_array(), tensor.device), data.astype(float)
    expected = [wide.mean(), wide.std(), np.linalg.norm(wide), wide.min(), wide.max()]
    np.testing.assert_allclose(
        [found.mean, found.std, found.norm, found.low, found.high], expected, 1e-3
    )
    assert (found.zeros, found.is_finite) == (0 if offset else 3, True)


def test_an_expression_is_bracketed_in_a_formula_however_it_is_spaced():
    a = adept.tensor([1.0, 2.0], requires_grad=True)
    loss = (a+1).log().sum()  # fmt: skip
    assert "⊙ (1 / (a + 1))" in step_text(viz.backward(loss), 2)


def test_a_numbered_layer_does_not_read_as_a_bare_number():
    model = adept.nn.Sequential(adept.nn.Linear(2, 2), adept.nn.Tanh())
    with adept.record():
        loss = model(adept.ones(2)).sum()
    assert "layer 1 · test_explanations.py" in ask(viz.backward(loss), "backward:2")["html"]


def test_large_integers_are_exact_or_marked_as_rounded():
    shown = plain(as_html(adept.tensor([2**53 - 1, 2**53 + 1])))
    assert "9007199254740991 ≈9.007e15" in shown
    assert "9007199254740993" in shown and "9007199254740992" not in shown
