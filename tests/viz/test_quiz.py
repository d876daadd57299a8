"""A quiz's questions, and its still pictures. tests/browser/ answers them."""

import base64
import json

import pytest
from IPython.core.error import UsageError

import adept
from tests.support import models
from tests.viz.shell import magic, run


def sigmoid():
    x = adept.tensor(1.0, requires_grad=True)
    s = 1 / (1 + (-x).exp())
    y = s * 3
    return y


def questions(root, **options):
    view = adept.viz.backward(root, quiz=True, **options)
    asked = (f"backward:{step}" for step in range(1, view.steps + 1))
    return [view._handle({"kind": "ask", "question": q})["answers"][q]["quiz"] for q in asked]


def test_a_line_is_one_question(recording):
    _, last = questions(sigmoid(), steps="lines")
    assert (last["name"], last["reading"]) == ("∂y/∂x", "0.5898")
    slopes = [gives for gives, story in last["mistakes"] if "without the upstream" in story]
    assert slopes == pytest.approx([0.19661], abs=1e-5)


def test_the_heading_has_the_expression_once(recording):
    x = adept.tensor(1.0, requires_grad=True)
    v1 = x.sin() * 2
    named, unnamed = questions(v1)
    assert "<code>v₁ = " in named["html"]
    assert "<code>sin(x)</code>" in unnamed["html"]


@pytest.mark.parametrize("steps", ["ops", "lines"])
@pytest.mark.parametrize("make", [models.by_hand, models.vae, models.gan])
def test_every_step_of_a_model_has_a_question(make, steps, recording):
    found = questions(make(), steps=steps)
    assert all("answer" in each for each in found)
    json.dumps(found, allow_nan=False)


def test_its_pictures_are_the_worksheet(recording, tmp_path):
    y = sigmoid()
    figure, worksheet = adept.viz.graph(y, quiz=True), adept.viz.graph(y, blank=True)
    assert "0.5898" in adept.viz.graph(y).svg()
    assert figure.svg() == worksheet.svg()
    assert figure.to_graphviz().source == worksheet.to_graphviz().source
    assert "0.5898" not in "".join(path.read_text() for path in figure.save_steps(tmp_path))
    figure.save(tmp_path / "table.csv")
    assert "0.5898" not in (tmp_path / "table.csv").read_text() + repr(figure.table())
    view = adept.viz.backward(y, quiz=True)
    view.step = view.steps
    view.save(tmp_path / "view.svg")
    assert "0.5898" not in (tmp_path / "view.svg").read_text()
    for text in view._stand_in().values():
        encoded = text.partition("base64,")[2].partition('"')[0]
        assert "0.5898" not in text + base64.b64decode(encoded).decode()


def test_a_blank_page_points_to_the_quiz(recording, tmp_path):
    with pytest.raises(ValueError, match="quiz=True"):
        adept.viz.graph(sigmoid(), blank=True).save(tmp_path / "page.html")
    adept.viz.graph(sigmoid(), blank=True, quiz=True).save(tmp_path / "page.html")


def test_the_magics(shell, tmp_path):
    run(shell, "x = adept.tensor(2.0, requires_grad=True)\ny = x.sin()")
    for line in ("%backward y --quiz", "%backward --quiz y"):
        assert json.loads(magic(shell, line)._scene)["isQuiz"]
    assert "0.4161" not in magic(shell, "%graph y --quiz -o quiz.html").svg()
    assert (tmp_path / "quiz.html").exists()
    with pytest.raises(UsageError, match="no wrt"):
        shell.run_line_magic("backward", "y --quiz --wrt x")


@pytest.mark.parametrize("steps", ["ops", "lines"])
def test_a_hook_is_named_on_both_sides(recording, steps):
    def tenfold(gradient):
        return gradient * 10

    x = adept.tensor(2.0, requires_grad=True)
    h = x * x
    h.register_hook(tenfold)
    y = h * 3
    first, second = questions(y, steps=steps)
    assert (first["answer"], second["answer"]) == (3, 120)
    assert "before the hook tenfold?" in first["html"] and "30" not in first["html"]
    assert first["mistakes"][0] == (30, "is right after the hook tenfold. What is it before?")
    assert "the hook tenfold changed it, from 3 to 30" in second["html"]
    assert second["mistakes"][0] == (12, "uses the upstream gradient from before the hook tenfold.")


def test_a_bias_is_not_asked_for_if_it_gets_the_upstream_gradient(recording):
    layer = adept.nn.Linear(2, 2)
    assert "weight" in questions(layer(adept.randn(1, 2)).sin().sum())[-1]["name"]
    assert "bias" in questions(layer(adept.randn(3, 2)).sin().sum())[-1]["name"]


def test_descend_waits_for_the_last_step(recording):
    view = adept.viz.backward(sigmoid(), quiz=True)
    view.step = view.steps - 1
    with pytest.raises(ValueError, match="Finish the quiz"):
        view.descend(0.5)
    view.step = view.steps
    view.descend(0.5)
    view.select("x")
    assert view.selected.item() == pytest.approx(1 - 0.5 * 0.5898, abs=1e-4)
