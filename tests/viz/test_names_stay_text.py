"""Whatever the user calls something, it is shown as that and instructs nothing."""

import random
import warnings
import xml.etree.ElementTree as ET

import pygraphviz
import pytest

import adept
from adept import nn, viz
from adept.diagnosis.case import PRODUCTS
from tests.viz.looking import all_text, ask, cards, plain, scene, step_text

pytestmark = pytest.mark.usefixtures("recording")
PIECES = [*"{}%\\\"'<>&`$()[]*|;#-/:", "{0}", "{grad}", "%s", "\\1", "\\N", "&lt;", "</b>", "1if"]


def function(name):
    methods = {
        "forward": staticmethod(lambda ctx, x: x * 2),
        "backward": staticmethod(lambda ctx, grad: grad * 2),
    }
    return type(name, (adept.autograd.Function,), methods)


@pytest.mark.parametrize("name", ["{a}{0}{", "}", "{grad}", "pi", "a-b**2"])
def test_a_functions_name_is_no_formula(name, tmp_path):
    loss = function(name).apply(adept.ones(2, requires_grad=True)).sum()
    assert f"what {name}.backward makes of ∂loss/" in step_text(viz.backward(loss), 2)
    viz.graph(loss).save(tmp_path / "graph.html")


@pytest.mark.parametrize("name", ["add", "mul", "softmax", "split", "transfer", *sorted(PRODUCTS)])
def test_a_function_may_have_the_name_of_an_op(name):
    layer, own = nn.Linear(4, 8), function(name)
    loss = own.apply(own.apply(layer(adept.randn(16, 4))).tanh() / 9).relu().add(1).sum()
    assert {each.kind for each in adept.diagnose(loss, layer)} <= {"saturated", "dead_units"}
    assert name in [each["op"] for each in cards(viz.graph(loss).svg())]


@pytest.mark.parametrize("seed", range(20))
def test_random_names(seed, tmp_path):
    name = "".join(random.Random(seed).choices(PIECES, k=3 + seed % 2 * 30))
    model = type(name, (nn.Sequential,), {})()
    model.add_module(name, type(name, (nn.Linear,), {})(2, 2))

    def hook(grad):
        return grad + 1

    hook.__name__ = name
    with warnings.catch_warnings(record=True, action="always") as caught:
        with viz.watch(model) as watch, adept.scope(name):
            h = function(name).apply(model(adept.ones(2))) * 0
            h.name = name
            h.register_hook(hook)
            loss = h.sqrt().sum()
            loss.backward()
        figure, view = viz.graph(loss, depth=9), viz.backward(loss, depth=9)
        figure.save(tmp_path / "graph.html")
        slides = [path.read_text() for path in figure.save_steps(tmp_path)]
    assert [str(each.message) for each in caught if "Syntax" in each.category.__name__] == []
    for svg in (figure.svg(), *slides):
        assert name in [each["name"] for each in cards(svg)]
    ET.fromstring(watch.svg())
    assert (tmp_path / "graph.html").read_text().count("</script") == 2
    drawn = pygraphviz.AGraph(string=figure.to_graphviz().source).draw(format="svg", prog="dot")
    assert name in all_text(drawn)
    assert any(f"what {name}.backward" in step_text(view, at) for at in range(1, view.steps + 1))
    assert ask(view, "inspect:0")


def test_a_banner_keeps_backticks():
    x = adept.zeros(2, requires_grad=True)
    x.name = "`x`"
    assert "`x`" in plain(scene(viz.backward(x.sqrt().sum()))["banners"])
