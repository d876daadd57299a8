"""A figure of a small graph determines the function, and has every number of its backward pass."""

import random
import xml.etree.ElementTree as ET

import pytest

import adept
from adept import viz
from adept.nn import functional as F
from tests.viz.looking import SVG, all_text, card, cards, number

pytestmark = pytest.mark.usefixtures("recording")


def survey():
    """The running example of Baydin and others' survey of automatic differentiation."""
    x1, x_2 = adept.tensor(2.0, requires_grad=True), adept.tensor(5.0, requires_grad=True)
    v1 = x1.log()
    v2 = x1 * x_2
    v3 = x_2.sin()
    v4 = v1 + v2
    y = v4 - v3
    return y


def mazur():
    """Mazur's two layers of two units."""
    x, target = (adept.tensor(each, dtype=adept.float64) for each in ([0.05, 0.1], [0.01, 0.99]))
    W1 = adept.tensor([[0.15, 0.2], [0.25, 0.3]], dtype=adept.float64, requires_grad=True)
    W2 = adept.tensor([[0.4, 0.45], [0.5, 0.55]], dtype=adept.float64, requires_grad=True)
    h = (W1 @ x + 0.35).sigmoid()
    out = (W2 @ h + 0.6).sigmoid()
    E = (0.5 * (target - out) ** 2).sum()
    return E


def heading(svg, name):
    found = card(svg, name)
    return f"{found['name_text']} {found.get('expression_text', '')}".strip()


def top(svg, name):
    return float(card(svg, name)["transform"].split()[1].rstrip(")"))


def edge_labels(svg):
    groups = (g for g in ET.fromstring(svg).iter(f"{SVG}g") if g.get("class") == "adept-edge-label")
    return [text.text for group in groups for text in group.iter(f"{SVG}text")]


@pytest.mark.parametrize("seed", range(25))
def test_a_small_figure_has_a_label_for_every_edge(seed):
    rng = random.Random(seed)
    with adept.record():
        made = [adept.tensor(rng.uniform(-9, 9), requires_grad=True) for _ in range(2)]
        for _ in range(rng.randint(1, 9)):
            made.append(rng.choice([adept.mul, adept.sub])(made[-1], rng.choice(made)))
    for options in ({}, {"blank": True}, {"direction": "TB"}, {"wrt": made[1]}):
        figure = viz.graph(made[-1], **options)
        canvas = figure._shown.current
        carrying = [
            edge
            for edge in canvas.scene.edges
            if any(phase.carried for phase in canvas.timeline.edge_phases(edge))
        ]
        assert len(edge_labels(figure.svg())) == len(carrying) > 0


def test_the_surveys_figure():
    svg = viz.graph(survey()).svg()
    assert [heading(svg, name) for name in ("x1", "x_2", "v1", "v2", "y")] == [
        *("x₁", "x₂", "v₁ = log(x₁)", "v₂ = x₁ × x₂", "y = v₄ − v₃")
    ]
    assert [card(svg, name)["grad_text"] for name in ("x1", "x_2")] == ["5.5", "1.716"]
    assert sorted(edge_labels(svg)) == sorted(["0.5", "5", "2", "−0.2837", "1", "1", "1", "−1"])
    assert top(svg, "x1") < top(svg, "x_2") and top(svg, "v4") < top(svg, "v3")
    assert sorted(edge_labels(viz.graph(survey(), 1).svg())) == ["1", "−1"]


def test_inputs_stand_in_the_order_that_they_were_made():
    c, b, a = (adept.tensor(float(n), requires_grad=True) for n in range(3))
    svg = viz.graph(adept.stack([a, c, b]).sum()).svg()
    assert top(svg, "c") < top(svg, "b") < top(svg, "a")


@pytest.mark.parametrize(
    ("compute", "expected"),
    [
        (lambda x: x * 2, "x × 2"),
        (lambda x: 1 - x, "1 − x"),
        (lambda x: 2 / x, "2 / x"),
        (lambda x: x**3, "x³"),
        (lambda x: x * -0.25, "x × (−0.25)"),
        (lambda x: x * x, "x ⊙ x"),
        (lambda x: x.T, "xᵀ"),
        (lambda x: F.linear(x, x), "x @ xᵀ"),
        (lambda x: x[:, 1], "x[:, 1]"),
        (lambda x: x[1:, ::2], "x[1:, ::2]"),
        (lambda x: x.sum(), "sum(x)"),
        (lambda x: x.sum(1), "sum(x, dim=1)"),
        (lambda x: x.softmax(0), "softmax(x, dim=0)"),
        (lambda x: x.clamp(max=0.5), "clamp(x, None, 0.5)"),
        (lambda x: x.max(1).values, "max(x, dim=1)[0]"),
    ],
)
def test_a_card_has_its_constants_and_operands_in_order(compute, expected):
    x = adept.ones(2, 2, requires_grad=True)
    a = compute(x)
    a.name = "a"
    assert heading(viz.graph(a.sum()).svg(), "a") == f"a = {expected}"


def test_a_long_unnamed_result_gets_a_short_name_that_others_use():
    weight, value = adept.tensor(2.0, requires_grad=True), adept.tensor(3.0)
    y = (weight * value + 1).tanh()
    svg = viz.graph(y).svg()
    assert heading(svg, "weight * value") == "u₁ = weight × value"
    assert heading(svg, "y") == "y = tanh(u₁ + 1)"


def test_small_tensors_show_their_numbers():
    svg = viz.graph(mazur()).svg()
    assert "0.05 0.1" in card(svg, "x")["text"] and "±" not in all_text(svg)
    assert "0.08217 0.08267 −0.0226 −0.02274" in card(svg, "W2")["text"]
    large = adept.ones(5, 4, requires_grad=True)
    assert card(viz.graph(large.sum()).svg(), "large")["value_text"] == "1±0"


def test_digits():
    svg = viz.graph(mazur(), digits=9).svg()
    assert card(svg, "E")["value_text"] == "0.298371109"
    w5, *_, slope = map(number, card(svg, "W2")["text"].partition("2×2 ")[2].split()[:6:5])
    assert w5 - 0.5 * slope == pytest.approx(0.35891648, abs=5e-9)
    for wrong in (0, 18, 2.5, "4", True):
        with pytest.raises(ValueError, match="digits is how many"):
            viz.graph(mazur(), digits=wrong)


def test_a_worksheet_gives_no_gradient_away(tmp_path):
    figure = viz.graph(survey(), blank=True, color_by="gradient")
    slides = [path.read_text() for path in figure.save_steps(tmp_path)]
    for text in (figure.svg(), figure.to_graphviz().source, *slides):
        assert "11.65" in text or text in slides
        assert not any(f">{each}<" in text or f" {each}" in text for each in ("1.716", "−0.2837"))
    assert all(not each.get("grad_text") for each in cards(figure.svg()))
    assert "0.08217" not in viz.graph(mazur(), blank=True).svg()
    with pytest.raises(ValueError, match="would give the gradients away"):
        figure.save(tmp_path / "sheet.html")


def test_an_expression_of_several_lines_gets_a_short_name_too():
    a, b = adept.tensor(1.0, requires_grad=True), adept.tensor(2.0)
    y = (a * (a + b).sin()
         + b * (a - b).cos()).tanh()  # fmt: skip
    assert heading(viz.graph(y).svg(), "y") == "y = tanh(v₁ + v₂)"
