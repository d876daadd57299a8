import itertools
import re
import subprocess
import sys
import xml.etree.ElementTree as ET

import numpy as np
import pygraphviz
import pytest

import adept
from adept.viz import graph
from adept.viz.draw.picture import document
from adept.viz.draw.text import label
from adept.viz.export import still
from adept.viz.formatting.palette import resolve
from adept.viz.layout import dot_runner, ranks
from tests.support import scenarios
from tests.support.needs import need_module
from tests.viz.looking import SVG, all_text, card, cards, number

pytestmark = pytest.mark.usefixtures("recording")
SCENARIOS = [
    "neuron",
    "nan_gradient",
    "vanishing",
    "missing_gradients",
    "transformer",
    "recurrent",
    "scalar_mlp",
]
HOSTILE = '<script>alert("x")</script> & ]]> \\N \x00 data-state-slot="0"'


@pytest.fixture
def out():
    return scenarios.neuron(adept)[0]


def test_the_neuron_at_each_step(out):
    expected = [
        {"out": ("done", "1"), "h": ("pending", "pending"), "x": ("constant", "none")},
        {"out": ("active", "1"), "h": ("receiving", "−0.5"), "w": ("receiving", "0.3799")},
        {"h": ("active", "−0.5"), "z": ("receiving", "−0.4278"), "w": ("partial", "0.3799")},
        {"b": ("receiving", "−0.4278"), "w * x": ("receiving", "−0.4278")},
        {"w * x": ("active", "−0.4278"), "w": ("receiving", "−0.4757"), "b": ("done", "−0.4278")},
    ]
    for step, states in enumerate(expected):
        svg = graph(out, step).svg()
        assert {
            name: (card(svg, name)["state"], card(svg, name)["grad_text"]) for name in states
        } == states
    assert "1 of 2 received" in card(graph(out, 2).svg(), "w")["text"]
    assert card(graph(out).svg(), "w")["state"] == "done"
    assert [card(svg, "h")[key] for key in ("op", "device", "value_text")] == [
        "tanh",
        "cpu",
        "0.3799",
    ]


def test_the_layout_is_the_same_at_every_step(out):
    places = {
        tuple(each["transform"] for each in cards(graph(out, step).svg())) for step in range(5)
    }
    assert len(places) == 1


@pytest.mark.parametrize("shape", [(), (2, 3)])
def test_pending_zero_and_absent_gradients_differ(shape):
    zeroed, later = (adept.ones(shape, requires_grad=True) for _ in range(2))
    constant = adept.zeros(shape)
    svg = graph((later.exp() + zeroed * constant).sum(), step=3).svg()
    texts = [card(svg, name)["grad_text"] for name in ("later", "zeroed", "constant")]
    assert texts == ["pending", "all 0" if shape else "0", "none"]


@pytest.mark.parametrize("seed", range(10))
def test_cards_show_the_gradients_that_backward_computes(seed):
    rng = np.random.default_rng(seed)
    tensors = [adept.tensor(rng.uniform(-1, 1), requires_grad=True) for _ in range(3)]
    for _ in range(10):
        a, b = (tensors[at] for at in rng.integers(len(tensors), size=2))
        tensors.append([adept.mul, adept.sub, lambda a, b: a.tanh()][rng.integers(3)](a, b))
    for at, tensor in enumerate(tensors):
        tensor.name = f"t{at}"
        tensor.retain_grad()
    svg = graph(tensors[-1]).svg()
    tensors[-1].backward()
    shown = {each["name"]: number(each["grad_text"]) for each in cards(svg)}
    real = {tensor.name: tensor.grad.item() for tensor in tensors if tensor.grad is not None}
    assert shown == pytest.approx(real, rel=1e-3, abs=1e-7)


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("direction", ["LR", "TB"])
def test_the_svg_stands_alone_and_nothing_overlaps_or_is_cropped(name, direction):
    svg = graph(getattr(scenarios, name)(adept)[0], 1, direction=direction).svg()
    assert not re.search(r"<script|foreignObject|var\(|<style|href=|data-slot", svg)
    root = ET.fromstring(svg)
    boxes = []
    for group in root.iter(f"{SVG}g"):
        if group.get("class") == "adept-node":
            x, y = map(float, re.findall(r"[\d.]+", group.get("transform")))
            frame = next(r for r in group.iter(f"{SVG}rect") if r.get("class") == "adept-frame")
            boxes.append((x, y, x + float(frame.get("width")), y + float(frame.get("height"))))
    assert max(box[2] for box in boxes) < float(root.get("width"))
    assert max(box[3] for box in boxes) < float(root.get("height"))
    for a, b in itertools.combinations(boxes, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


def test_names_and_source_stay_text(tmp_path):
    x = adept.tensor(1.0, requires_grad=True)
    x.name = HOSTILE
    with adept.scope(HOSTILE):
        y = (x * len("<script>")).exp()
    figure = graph(y * 2)
    readable = HOSTILE.replace("\x00", "\ufffd")
    for svg in [figure.svg(), *(path.read_text() for path in figure.save_steps(tmp_path))]:
        assert card(svg, readable)["op"] == "leaf"
        assert "<script" not in svg
    figure.save(tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text().count("<script") == 2  # the data and the viewer
    drawn = pygraphviz.AGraph(string=figure.to_graphviz().source).draw(format="svg", prog="dot")
    assert readable in all_text(drawn).replace("\N{NO-BREAK SPACE}", " ")


def test_themes_and_colourings_differ(out):
    options = [{}, {"theme": "dark"}, {"color_by": "gradient"}, {"color_by": "device"}]
    assert len({graph(out, **each).svg() for each in options}) == 4


def test_saves_every_format(out, tmp_path):
    need_module("vl_convert")
    starts = {
        "svg": b"<svg",
        "dot": b"digraph",
        "html": b"<!doctype",
        "png": b"\x89PNG",
        "PDF": b"%PDF",
    }
    for ending, start in starts.items():
        graph(out).save(tmp_path / f"graph.{ending}")
        assert (tmp_path / f"graph.{ending}").read_bytes().startswith(start)
    assert len(list(tmp_path.iterdir())) == len(starts)
    assert "grad −0.4757" in graph(out).to_graphviz().source


def test_a_sign_that_the_font_lacks_leaves_the_rest_of_a_png_line_alone():
    need_module("vl_convert")

    def drawn(text):
        line = label(text, 0, 14, 12.5)
        return still.png(resolve(document(line, 100, 20, ""), "light"))

    start = "the signs at the end of this line lie outside"
    assert drawn(f"{start} ⊙ x₁ ‖ ẋ x̂") == drawn(start) != drawn(start[1:])


def test_png_without_its_extra_says_what_to_install(out, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "vl_convert", None)
    with pytest.raises(ImportError, match="pip install vl-convert-python"):
        graph(out).save(tmp_path / "graph.png")
    assert not list(tmp_path.iterdir())


def test_slides_are_16_by_9_with_the_chain_rule(out, tmp_path):
    paths = graph(out).save_steps(tmp_path / "new" / "slides")
    assert [path.name for path in paths] == [f"step-0{step}.svg" for step in range(5)]
    last = paths[-1].read_text()
    assert ET.fromstring(last).get("viewBox") == "0 0 1600 900"
    assert "∂out/∂w += ∂out/∂(w × x) × x = −0.4278 × 2 = −0.8556" in all_text(last)


def test_a_long_export_shows_progress(out, tmp_path, capsys, monkeypatch):
    graph(out).save_steps(tmp_path)
    assert capsys.readouterr().out == ""
    monkeypatch.setattr("adept.viz.formatting.progress._PATIENCE", 0)
    graph(out).save_steps(tmp_path)
    assert re.search(r"Slides: 100%.* 5/5", capsys.readouterr().out)
    graph(out).save(tmp_path / "page.html")
    assert "Steps" in capsys.readouterr().out
    adept.viz.backward(out)
    assert capsys.readouterr().out == ""


def test_progress_leaves_no_thread_and_no_start_method():
    code = (
        "import multiprocessing, threading; from adept.viz.formatting import progress;"
        "assert list(progress.counting(2, 'Slides', 'slide')) == [0, 1];"
        "assert threading.active_count() == 1; multiprocessing.set_start_method('spawn')"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_path_that_cannot_be_written_says_so_and_leaves_nothing(out, tmp_path):
    with pytest.raises(FileNotFoundError, match="There is no folder"):
        graph(out).save(tmp_path / "missing" / "graph.svg")
    (tmp_path / "folder.svg").mkdir()
    with pytest.raises(OSError, match="Choose another path"):
        graph(out).save(tmp_path / "folder.svg")
    with pytest.raises(ValueError, match=r"End it in one of \.svg"):
        graph(out).save(tmp_path / "graph.gif")
    assert [path.name for path in tmp_path.iterdir()] == ["folder.svg"]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"step": 5}, "steps 0 to 4"),
        ({"step": -1}, "steps 0 to 4"),
        ({"theme": "blue"}, "light, dark"),
        ({"direction": "up"}, "LR, TB"),
        ({"depth": -1}, "0 or more"),
        ({"color_by": "red"}, "step, gradient, device"),
        ({"step": True}, "steps 0 to 4"),
    ],
)
def test_bad_options(out, options, message):
    with pytest.raises(ValueError, match=message):
        graph(out, **options)


def test_needs_no_other_program_and_prints_nothing(tmp_path):
    code = (
        "import adept, sys; x = adept.tensor(2.0, requires_grad=True);"
        "adept.viz.graph(x * x).svg();"
        "assert not {'anywidget', 'IPython'} & set(sys.modules)"
    )
    done = subprocess.run(
        [sys.executable, "-c", code], env={"PATH": str(tmp_path)}, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_without_graphviz_it_says_what_to_install(out, monkeypatch, tmp_path):
    ranks.rank.cache_clear()
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RuntimeError, match="pip install -U pygraphviz"):
        graph(out)


def test_an_installed_dot_stands_in_for_pygraphviz(monkeypatch, tmp_path):
    (tmp_path / "dot").write_text('#!/bin/sh\necho "called with $1"\n')
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setitem(sys.modules, "pygraphviz", None)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert dot_runner.run_dot("digraph {}") == "called with -Tplain\n"


def test_numpy_integers_serve_as_step_and_depth(out, tmp_path):
    figure = graph(out, np.int64(2), np.int64(1))
    assert figure.svg() == graph(out, 2, 1).svg()
    figure.save(tmp_path / "page.html")
