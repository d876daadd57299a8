import math
import random
import re
from unittest import mock
from xml.etree import ElementTree

import pytest

from adept import nn
from adept.viz import watch
from adept.viz.live import widget
from adept.viz.live.charts import Curve, Run, line_chart
from adept.viz.live.scales import Scale
from adept.viz.live.series import MOST_POINTS, Series
from tests.live.training import batch, nan_gradient, network, train


def texts(svg):
    return [node.text for node in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_a_series_is_bounded_and_keeps_its_mean_and_spikes():
    series, draw = Series(), random.Random(0)
    values = [draw.random() for _ in range(20_000)]
    values[12_345] = 50
    for iteration, value in enumerate(values):
        series.add(iteration, value)
    points = series.points.values()
    assert MOST_POINTS / 2 <= len(points) <= MOST_POINTS
    assert sum(p.mean * p.readings for p in points) == pytest.approx(sum(values))
    assert (min(p.low for p in points), max(p.high for p in points)) == (min(values), 50)


def test_a_long_tail_of_nan_does_not_blur_what_came_before():
    series = Series()
    for iteration in range(5000):
        series.add(iteration, iteration if iteration < 20 else math.nan)
    *finite, (at, last) = series.pairs()
    assert finite == [(n, n) for n in range(20)]
    assert at == 20 and math.isnan(last)


@pytest.mark.parametrize("log", [True, False])
def test_any_values_fit_a_scale_that_has_distinct_marks(log):
    draw = random.Random(1)
    for _ in range(1000):
        first = 10 ** draw.uniform(-323, 308) * (1 if log else draw.choice([-1, 1]))
        factor = draw.choice([1, 1 + 10 ** draw.uniform(-9, 2), 10 ** draw.uniform(-60, 60)])
        values = [v for v in (first, first * factor) if math.isfinite(v)]
        scale = Scale(values, log=log)
        assert all(0 <= scale.place(value) <= 1 for value in values)
        marks = [text for _, text in scale.ticks(5)]
        assert len(set(marks)) == len(marks) <= 7, values
        assert marks or not 1e-250 < abs(first) < 1e250, values


@pytest.mark.parametrize("depth", [1, 2, 6, 7, 50])
def test_every_layer_is_named_in_both_charts(depth):
    model = network(depth=depth)
    with watch(model) as w:
        train(model, 30, spoil={4: nan_gradient})
    svg = w.svg(theme="dark")
    shown = texts(svg)
    assert all(shown.count(f"{2 * n} · Linear") == 2 for n in range(depth))
    assert any(text.startswith("Iteration 4 went non-finite") for text in shown if text)
    assert "var(" not in svg and not re.search(r' (d|[xy][12]?)="[^"]*(nan|inf)', svg)


def test_names_stay_text_and_idle_layers_are_listed():
    name = "<b>&"
    model = nn.ModuleDict({name: nn.Linear(4, 1), "spare": nn.Linear(4, 1)})
    with watch(model) as w:
        (model[name](batch(model)).sum() - 100).backward()
    shown = texts(w.svg())
    assert f"{name} · Linear" in shown
    assert shown[-1].endswith("No gradient reached layer spare.")


@pytest.fixture
def outputs(monkeypatch):
    """What a notebook would have been given to display, with a clock that stands still."""
    shown = []

    class Handle:
        def update(self, bundle, raw):
            shown[1] = bundle

    monkeypatch.setattr("IPython.get_ipython", lambda: mock.Mock(parent_header=None))
    monkeypatch.setattr(widget, "display_live", lambda box, _: shown.append(box))
    monkeypatch.setattr("adept.viz.live.watch.time.monotonic", lambda: 1.0)
    monkeypatch.setattr(widget, "display", lambda item, **_: shown.append(item) or Handle())
    return shown


def test_updates_are_throttled_but_the_fault_and_the_end_are_sent(outputs):
    model, headings = network(), []
    with pytest.raises(KeyboardInterrupt), watch(model) as w:
        panel = outputs[0].children[0]
        panel.observe(lambda change: headings.append(change.new), "heading")
        train(model, 50, spoil={30: nan_gradient})
        raise KeyboardInterrupt
    assert [re.search("<span>(.*)</span>", heading)[1] for heading in headings] == [
        "training · 1 iteration",
        "training · 31 iterations",
        "interrupted · 50 iterations",
    ]
    assert panel.action == "Open iteration 30"
    assert outputs[1]["image/svg+xml"] == w.svg()
    w.close()
    assert panel.comm is None


def test_a_block_without_backward_says_so_in_the_widget(outputs):
    with watch(network()) as w:
        pass
    panel = outputs[0].children[0]
    assert "No backward pass ran" in panel.body and not panel.action
    w.close()


def drawn(values):
    """A loss chart's marks by their text, the heights of each stretch of its line, and its dot."""
    series = Series()
    for iteration, value in enumerate(values):
        series.add(iteration, value)
    body = line_chart("Loss", [Curve("", series)], Run(len(values), None), 500, 180).body
    chart = ElementTree.fromstring(f"<g>{body}</g>")
    marks = {
        text.text: float(text.get("y"))
        for text in chart.iter("text")
        if text.get("text-anchor") == "end"
    }
    line = next(path for path in chart.iter("path") if path.get("fill") == "none")
    stretches = [
        [float(y) for y in re.findall(r" ([\d.]+)", part)] for part in line.get("d").split("M")[1:]
    ]
    return marks, stretches, float(chart.find(".//circle").get("cy"))


def test_the_last_reading_is_labelled_at_its_own_height():
    marks, (line,), dot = drawn([100.0] * 999 + [1.5])
    assert marks["1.5"] == pytest.approx(dot, abs=5)
    assert dot > line[-1] + 50  # the last point is a mean


def test_zeros_lie_in_a_lane_of_their_own_under_a_log_scale():
    marks, (before, zeros, after), _ = drawn([1.0, 0.1, 0.0, 0.0, 0.5])
    assert zeros == pytest.approx([marks["0"]] * 2, abs=5)
    assert min(zeros) > max(before + after) + 8
    assert "0" not in drawn([1.0, 0.1])[0]


def test_a_mean_with_zeros_in_it_stays_above_their_lane():
    marks, (line,), dot = drawn([1.0, 0.0, 0.0, 0.0] * 250 + [0.5])
    assert dot < max(line) < marks["0"] - 11
