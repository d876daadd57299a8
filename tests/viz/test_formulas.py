"""How formulas read. tests/ops/test_formulas.py checks that they are true."""

import random
import re
import xml.etree.ElementTree as ET

import numpy as np
import pytest

import adept
from adept import nn, viz
from adept.nn import functional as F
from adept.records.formulas.parsing import parse
from adept.records.formulas.simplifying import simplified
from adept.records.formulas.text import PlainText
from adept.records.formulas.tree import Number, Symbol, apply
from adept.viz.formatting import wording
from adept.viz.formatting.mathml import MathML
from adept.viz.model.view_model import ViewModel
from tests.ops.meanings import FUNCTIONS
from tests.records import files
from tests.viz.looking import all_text, plain, step_text

pytestmark = pytest.mark.usefixtures("recording")
TEXT, MATHML = PlainText(wording.number), MathML(wording.number)
VALUES = {"a": 1.3, "b": -0.7, "c": 2.1}


def random_tree(rng, depth):
    if not depth or rng.random() < 0.15:
        return rng.choice([*map(Symbol, VALUES), *map(Number, (0, 1, 2, -1, -2.5, 3))])
    function = rng.choice(["+", "-", "*", "⊙", "/", "**", "neg", "sqrt"])
    count = 1 if function in ("neg", "sqrt") else 2
    return apply(function, *(random_tree(rng, depth - 1) for _ in range(count)))


def value_of(tree):
    if isinstance(tree, Number | Symbol):
        return np.float64(tree.value if isinstance(tree, Number) else VALUES[tree.name])
    value = FUNCTIONS[tree.function](*map(value_of, tree.operands))
    return value if np.isfinite(value) and value else np.float64(np.nan if value else 0)


def read(text):
    """By the usual rules of precedence, which are Python's."""
    spelling = {"−": "-", "×": "*", "⊙": "*", "^": "**", "²": "**2", "³": "**3", "√": "sqrt"}
    code = re.sub(r"[\d.]+", r"N(\g<0>)", text.translate(str.maketrans(spelling)))
    names = {name: np.float64(value) for name, value in VALUES.items()}
    return eval(code, {"sqrt": np.sqrt, "N": np.float64, **names})


def as_seen(element):
    """MathML on one line. A row is invisible, so it groups nothing."""
    parts = [as_seen(child) for child in element]
    forms = {"mfrac": "(({})/({}))", "msup": "{}^({})", "msqrt": "√({})"}
    return (
        forms[element.tag].format(*parts)
        if element.tag in forms
        else element.text or "".join(parts)
    )


@pytest.mark.parametrize("seed", range(5))
def test_brackets_and_simplifying_keep_the_value(seed):
    rng, compared = random.Random(seed), 0
    for tree in (random_tree(rng, 4) for _ in range(200)):
        with np.errstate(all="ignore"):
            if np.isnan(expected := value_of(tree)):
                continue
            for each in (tree, simplified(tree)):
                for text in (TEXT.write(each), as_seen(ET.fromstring(MATHML.write(each)))):
                    assert read(text) == pytest.approx(expected, 1e-6, 1e-9), text
                    assert not re.search(r"[−+×⊙/] ?−", text), text
        compared += 1
    assert compared > 50


@pytest.mark.parametrize(
    "template, text",
    [
        ("2 * a**(2 - 1)", "2 × a"),
        ("3 * a**(3 - 1)", "3 × a²"),
        ("-1 * a**(-1 - 1)", "−a^(−2)"),
        ("a < 1 - 1e-6", "a < 1 − 1e−6"),
        ("(a @ b)ᵀ @ aᵀ", "(a @ b)ᵀ @ aᵀ"),
        ("1e-6**a", "(1e−6)^a"),
        ("a * sum(b, -1)", "a × (b, summed over the last axis)"),
        ("let(g + h, g=a, h=2 * b, unused=2 * c)", "a + h, where h = 2 × b"),
    ],
)
def test_templates(template, text):
    assert TEXT.write(simplified(parse(template))) == text


def formula_text(function, *values):
    """The step of `y = function(x)`."""
    x = adept.tensor(*values, requires_grad=True)
    y = function(x)
    loss = y.sum()
    x.name, y.name, loss.name = "x", "y", "loss"
    return step_text(viz.backward(loss), 2)


@pytest.mark.parametrize(
    "function, value, text",
    [
        (lambda x: x.clamp(0, 3), 2.772, "× (1 if 0 ≤ x ≤ 3, else 0) = 1 × 1 = 1"),
        (lambda x: x.clamp(max=2), 2.772, "× (1 if x ≤ 2, else 0) = 1 × 0 = 0"),
        (lambda x: x.clamp(0, 3), [2.772, 4], "at [0]: 1 × 1 = 1"),
        (lambda x: x.nan_to_num(), [2.772, 4], "⊙ (1 if x is finite, else 0)"),
        (F.relu6, [2.0, 7], "⊙ (1 if 0 < x < 6, else 0)"),
        (lambda x: x**2, 1.315, "∂loss/∂y × 2 × x = 1 × 2 × 1.315 = 1 × 2.63 = 2.63"),
        (lambda x: x**2, [1.315, 1], "at [0]: 1 × 2 × 1.315 = 2.63"),
        (lambda x: x**3, -2.0, "× 3 × x² = 1 × 3 × (−2)² = 1 × 12 = 12"),
        (lambda x: x**0, 0.0, "∂loss/∂y × 0 = 1 × 0 = 0"),
        (lambda x: x.norm(), [3.0, 4], "∂loss/∂y × (x / y) 1 upstream"),
        (lambda x: x.norm(), [0.0, 0], "∂loss/∂y × (x / y), or 0 if y = 0"),
        (lambda x: x.softmax(-1), [0.0, 1], "y ⊙ (∂loss/∂y − (∂loss/∂y ⊙ y, summed over the last"),
        (F.mish, 0.0, "where t = tanh(softplus(x)); that is 1 × 0.6 = 0.6"),
    ],
)
def test_steps_read_true(function, value, text):
    assert text in formula_text(function, value)


@pytest.mark.parametrize(
    "shape, text",
    [
        ((3,), "∂loss/∂x = ∂loss/∂y hᵀ"),
        ((4, 3), "∂loss/∂x = (∂loss/∂y)ᵀ @ h 1 1"),
        ((2, 4, 3), "∂loss/∂x = (∂loss/∂y)ᵀ @ h, summed over axis 0"),
    ],
)
def test_a_linear_layers_formula_fits_its_input(shape, text):
    h = adept.ones(shape)
    h.name = "h"
    assert text in formula_text(lambda x: F.linear(h, x), [[1.0, 2, 3], [4, 5, 6]])


@pytest.mark.parametrize("last, is_told", [(1, False), (-100, True)])
def test_ignored_targets_are_mentioned_only_if_there_are_any(last, is_told):
    target = adept.tensor([0, last])
    target.name = "t"
    text = formula_text(lambda x: nn.CrossEntropyLoss()(x, target), [[1.0, 2], [3, 4]])
    assert "((softmax(x) − one_hot(t)) / n)" in text
    assert ("or 0 if t = −100" in text, "where n = 2" in text) == (is_told, not is_told)


def test_no_two_things_in_a_formula_have_one_name():
    n = adept.tensor([1.0, 2.0], requires_grad=True)
    loss = n.var()
    loss = loss * 2
    view = viz.backward(loss)
    assert "∂loss′/∂loss = ∂loss′/∂loss′ × 2" in step_text(view, 1)
    assert "(n − mean(n)) / (n₀ − 1)), where n₀ = 2" in step_text(view, 2)
    a, b = adept.ones(2, requires_grad=True), adept.ones(2)
    a.name = b.name = "h"
    loss = (a * b).sum()
    assert re.search(r"∂loss/∂h = \S.* ⊙ h′", step_text(viz.backward(loss), 2))


@pytest.mark.parametrize("seed, text", [(1.0, "∂y/∂y = 1"), (2.0, "∂L/∂y = 2 L stands for")])
def test_a_roots_gradient_by_itself_is_only_ever_one(seed, text):
    x = adept.tensor(3.0, requires_grad=True)
    y = x * x
    assert text in step_text(viz.backward(y, adept.tensor(seed)), 0)


def test_a_root_that_is_no_scalar_is_not_what_is_differentiated():
    x = adept.ones(2, requires_grad=True)
    L = x.sin()
    assert "∂L′/∂x = ∂L′/∂L ⊙ cos(x)" in step_text(viz.backward(L, adept.ones(2)), 1)


def test_a_slide_has_all_of_a_long_formula(tmp_path):
    norm, activations = nn.LayerNorm(4), adept.randn(2, 4, requires_grad=True)
    loss = norm(activations).sum()
    last = viz.graph(loss, depth=9).save_steps(tmp_path)[-1].read_text()
    assert "mean is taken over the last axis 1 1" in " ".join(all_text(last).split())


LEAVES = ["{x}", "{grad}", "{out}", "{9}", "{no}", "1", "0", "1e999", "9" * 400, "'<b>'", "n"]
FORMS = [
    "-#", "#ᵀ", "# @ #", "# * #", "#**#", "# / #", "(#, #)", "#[#]", "# if # else #", "# < #",
    "let(#, n=#)", "let(#, **#)", "sum(#, #)", "sum(#)", "neg()", "T(#, #)", "aligned()",
    "words(#)", "zero_where(#)", "zero_where(#, # == #)", "count()", "grad(#)", "put_at(#)",
    "outer(#, #)", "axes(#)", "#.shape", "lambda: #", "# #", "-" * 200 + "#", "(" * 250 + "#",
]  # fmt: skip


@pytest.mark.parametrize("is_elementwise", [False, True])
@pytest.mark.parametrize("shape", [(), (2, 2)])
def test_any_formula_in_a_file_is_shown_and_never_run(is_elementwise, shape, tmp_path):
    path, mark = tmp_path / "pass.adept", tmp_path / "ran"
    adept.capture(adept.ones(shape, requires_grad=True).sin().sum()).save(path)
    tables, arrays = files.read(path)
    rng, templates = random.Random(0), [f"open({str(mark)!r}, 'w')"]
    for _ in range(60):
        template = "#"
        for pieces in (FORMS, FORMS + LEAVES, FORMS + LEAVES, LEAVES):
            template = re.sub("#", lambda _, among=pieces: f"({rng.choice(among)})", template)
        templates += [template] * (len(template) <= 1000)
    for template in templates:
        tables["ops"][0][6], tables["ops"][0][8] = is_elementwise, [template]
        model = ViewModel(adept.load_pass(files.write(path, tables, arrays)))
        markup = files.ask(model, "backward:2")["html"]
        ET.fromstring(f"<p>{markup}</p>")
        assert "∂" in plain(markup) and "<b>'" not in markup
    assert not mark.exists()


def test_a_rule_in_plain_words_is_shown_with_its_names():
    assert (
        TEXT.write(parse("{grad}, put back in the shape of {x}"))
        == "grad, put back in the shape of x"
    )
