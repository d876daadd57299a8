"""The forward trace beside the backward one, in each of its formats."""

import csv
import io
import random
import re
import shutil
import subprocess
import xml.etree.ElementTree as ET

import pytest

import adept
from adept import nn, viz
from adept.records.formulas.tree import Symbol
from adept.viz.model.numbers import Numbers
from adept.viz.model.view_model import ViewModel
from adept.viz.table import latex
from adept.viz.table.traces import Row, Trace, Tracer
from tests.ops.table import load_rows, weighted_sum
from tests.support.needs import missing, need_module
from tests.support.passes import pass_from
from tests.viz.test_lesson_figures import mazur, survey

pytestmark = pytest.mark.usefixtures("recording")

HOSTILE = [
    *(r"\input{secret}", r"a}\end{document}", "100% & #1", "$x^2$_{", "~^^5cpar", "a\\", "[1em]"),
    *("<b>x</b>", "a|b", "*a*_b_`c`", "[a](b)", "&amp;", "a\\|b", "![a](b)", "~~a~~", "www.a.test"),
    *("=1+1", "+1", "-2+3", "@SUM(1,2)", '",=1', "a;=1+1", "\t=2", "1/2", "a\nb\x00"),
    *("θ₁₂", "größe", "é", "x\u0302", "two words", "损失", "🙂", "x²³", "ᵀᵀ", "a′′", "₁", "--``!`"),
]


def hostile():
    inputs = [adept.tensor(-1.5, requires_grad=True) for _ in HOSTILE]
    total = 0
    for tensor, name in zip(inputs, HOSTILE):
        tensor.name = name
        total = total + tensor**3
    return viz.graph(total)


def saved(figure, folder, kind):
    figure.save(folder / f"t.{kind}")
    return (folder / f"t.{kind}").read_text(encoding="utf-8-sig")


def traces(figure, folder):
    """The forward and the backward rows, as pairs of a formula and its amount."""
    _, *lines = csv.reader(io.StringIO(saved(figure, folder, "csv")))
    return [[tuple(line[at : at + 2]) for line in lines if any(line[at : at + 1])] for at in (0, 2)]


def compiled(source, folder):
    """The text of the PDF, and TeX's log."""
    if not shutil.which("pdflatex"):
        missing("needs pdflatex, which is not installed")
    (folder / "t.tex").write_text(source, encoding="ascii")
    command = [
        "pdflatex",
        "-interaction=nonstopmode",
        "-halt-on-error",
        "-no-shell-escape",
        "t.tex",
    ]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-2000:]
    pages = need_module("pypdf").PdfReader(folder / "t.pdf").pages
    return "".join("".join(page.extract_text().split()) for page in pages), run.stdout


def test_the_surveys_table(tmp_path):
    forward, backward = traces(viz.graph(survey()), tmp_path)
    assert forward == [
        *(("x₁", "2"), ("x₂", "5"), ("v₁ = log(x₁)", "0.6931"), ("v₂ = x₁ × x₂", "10")),
        *(("v₃ = sin(x₂)", "-0.9589"), ("v₄ = v₁ + v₂", "10.69"), ("y = v₄ − v₃", "11.65")),
    ]
    assert [(formula.replace("\u0304", "'"), amount) for formula, amount in backward] == [
        ("y' = 1", "1"),
        ("v'₄ += y' × 1", "1"),
        ("v'₃ += y' × (−1)", "-1"),
        ("v'₁ += v'₄ × 1", "1"),
        ("v'₂ += v'₄ × 1", "1"),
        ("x'₂ += v'₃ × cos(x₂)", "-0.2837"),
        ("x'₁ += v'₂ × x₂", "5"),
        ("x'₂ += v'₂ × x₁", "1.716"),
        ("x'₁ += v'₁ × (1 / x₁)", "5.5"),
    ]


def test_small_tensors_have_their_elements_and_large_ones_a_cards_words(tmp_path):
    forward, backward = traces(viz.graph(mazur(), digits=7), tmp_path)
    assert ("x", "[0.05, 0.1]") in forward and forward[-1][1] == "0.2983711"
    (to_w2,) = (amount for formula, amount in backward if formula.startswith("∂E/∂W₂"))
    assert to_w2 == "[[0.08216704, 0.08266763], [-0.02260254, -0.02274024]]"
    large = adept.ones(5, 4, requires_grad=True)
    forward, backward = traces(viz.graph(large.sum()), tmp_path)
    assert (forward[0][1], backward[-1][1]) == ("5×4: 1±0", "5×4: ‖4.5‖")


@pytest.mark.parametrize("example", [survey, mazur])
def test_a_worksheet_has_no_gradient_and_no_local_derivative(tmp_path, example):
    whole, sheet = (traces(viz.graph(example(), blank=each), tmp_path) for each in (False, True))
    assert sheet[0] == whole[0] and [amount for _, amount in sheet[1]] == [""] * len(whole[1])
    figure = viz.graph(example(), blank=True)
    texts = [saved(figure, tmp_path, kind) for kind in ("tex", "md")]
    for text in (*texts, *figure.table()._repr_mimebundle_().values()):
        assert not re.search(r"1\.716|2837|08217|cos", text)


def test_a_figure_of_one_step_has_the_gradients_up_to_it(tmp_path):
    _, backward = traces(viz.graph(survey(), 1), tmp_path)
    assert [amount for _, amount in backward] == ["1", "1", "-1", *[""] * 6]


def test_tensors_of_one_name_are_told_apart(tmp_path):
    h = adept.tensor(2.0, requires_grad=True)
    h.name = "x"
    for _ in range(2):
        h = h * h
    forward, _ = traces(viz.graph(h), tmp_path)
    assert forward[-1] == ("h⁽²⁾ = h⁽¹⁾ × h⁽¹⁾", "16")


def test_a_seed_and_hooks_have_rows(tmp_path):
    def doubled(grad):
        return grad * 2

    x = adept.ones(2, requires_grad=True)
    y = x * 3
    x.register_hook(doubled), y.register_hook(doubled)
    _, backward = traces(viz.graph(y, gradient=adept.tensor([1.0, 2.0])), tmp_path)
    assert [amount for _, amount in backward] == ["[1, 2]", "[2, 4]", "[6, 12]", "[12, 24]"]
    assert backward[0][0].endswith("= [1, 2]") and "the hook doubled" in backward[1][0]


def test_a_line_is_one_row(tmp_path):
    x = adept.tensor(1.0, requires_grad=True)
    s = 1 / (1 + (-x).exp())
    forward, backward = traces(viz.graph(s, steps="lines"), tmp_path)
    assert forward[1:] == [("s = 1 / (1 + exp(−x))", "0.7311")]
    assert [amount for _, amount in backward] == ["1", "0.1966"]


def test_a_leaf_alone(tmp_path):
    x = adept.tensor(2.0, requires_grad=True)
    assert traces(viz.graph(x), tmp_path) == [[("x", "2")], [("x\u0304 = 1", "1")]]


def test_too_many_rows_are_refused_before_any_is_made_and_a_part_is_not(tmp_path, monkeypatch):
    model = nn.Sequential(*(nn.Sequential(nn.Linear(2, 2), nn.Tanh()) for _ in range(130)))
    loss = model(adept.ones(2)).sum()
    forward, backward = traces(viz.graph(loss, inside="129"), tmp_path)
    assert len(forward) == 5 and len(backward) == 5 and "from outside" in backward[0][0]
    figure = viz.graph(loss)
    monkeypatch.delattr(Numbers, "prefetch")
    with pytest.raises(ValueError, match=r"522 rows.*limit is 500.*inside="):
        figure.save(tmp_path / "large.tex")
    assert not (tmp_path / "large.tex").exists()


def shown_names():
    return [" ".join(name.replace("\x00", "\ufffd").split()) for name in HOSTILE]


def test_names_stay_text_in_a_notebook_and_in_markdown(tmp_path):
    figure, markdown = hostile(), need_module("markdown_it").MarkdownIt()
    rendered = markdown.enable(["table", "strikethrough"]).render(saved(figure, tmp_path, "md"))
    shown = figure.table()._repr_mimebundle_()["text/html"]
    for page in (rendered, re.sub("<style>.*?</style>", "", shown)):
        table = ET.fromstring(page)
        assert [row[0].text for row in table.iter("tr")][1 : len(HOSTILE) + 1] == shown_names()
        tags = {each.tag for each in table.iter()}
        assert tags <= {"div", "table", "thead", "tbody", "tr", "th", "td", "span"}


@pytest.mark.parametrize("delimiter", ",;\t")
def test_a_spreadsheet_finds_no_formula(tmp_path, delimiter):
    text = saved(hostile(), tmp_path, "csv")
    for line in csv.reader(io.StringIO(text), delimiter=delimiter):
        for cell in line:
            assert not re.match(r"\s*[=+@-]", cell) or re.fullmatch(r"-[\d.]+", cell)
    names = [line[0] for line in csv.reader(io.StringIO(text))][1 : len(HOSTILE) + 1]
    assert "'1/2" in names and [name.replace("'", "") for name in names] == shown_names()


def test_names_stay_text_in_latex(tmp_path):
    text, log = compiled(saved(hostile(), tmp_path, "tex"), tmp_path)
    for name in (r"\input{secret}", r"a}\end{document}", "100%&#1", "[1em]", "<U+635F><U+5931>"):
        assert name in text
    assert "Missing character" not in (tmp_path / "t.log").read_text() and "Font Warning" not in log


def test_any_name_compiles(tmp_path):
    draw, letters = random.Random(0), [*map(chr, range(33, 127)), *"  ₁₂²⁽⁾ᵀ′αΩé\u0302损−×…"]
    names = ["".join(draw.choices(letters, k=draw.randint(1, 6))) for _ in range(600)]
    rows = [Row(Symbol(name), "=", Symbol(name), "1") for name in names]
    compiled(latex.document([Trace("forward", "value", rows)]), tmp_path)


def wide():
    a = adept.linspace(-1, 1, 16, dtype=adept.float64).reshape(4, 4).requires_grad_()
    return (a @ a).tanh().sum()


@pytest.mark.parametrize(
    ("example", "options", "expected"),
    [
        (survey, {}, "1.716"),
        (survey, {"blank": True}, "11.65"),
        (mazur, {"digits": 9}, "0.298371109"),
        (wide, {}, "0.8667"),
        (wide, {"digits": 15}, "0.866666666666667"),
    ],
)
def test_the_latex_fits_its_page(tmp_path, example, options, expected):
    text, log = compiled(saved(viz.graph(example(), **options), tmp_path, "tex"), tmp_path)
    assert expected in text and "Overfull" not in log


@pytest.mark.usefixtures("gpu")
def test_ops_formulas_compile(tmp_path):
    tables, rows = [], [row for row in load_rows() if row.variable_sizes()]
    for row in random.Random(0).sample(rows, 60):
        total = weighted_sum(adept, row.run(adept, row.tensors(adept, row.arrays())), 0)
        if total is not None:
            model = ViewModel(pass_from(total))
            tables.append(Tracer(model, model.record.calls, None).traces())
    lines = {latex._MATH.statement(r): r for each in tables for trace in each for r in trace.rows}
    compiled(latex.document([Trace("all", "value", list(lines.values()))]), tmp_path)
