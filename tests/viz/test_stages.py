import pytest

import adept
from adept import viz
from tests.viz.looking import cards, scene


def cubed(create_graph, num_backwards=1):
    x = adept.tensor(2.0, requires_grad=True)
    with adept.record(num_backwards) as trace:
        y = (x * x * x).sin()
    (slope,) = adept.autograd.grad(y, x, create_graph=create_graph)
    return trace, x, y, slope


def test_a_backward_stage_is_a_graph_of_ordinary_ops():
    trace, _x, _y, slope = cubed(create_graph=False)
    svg = viz.graph(trace, stage=1).svg()
    assert {"cos", "mul", "add"} <= {each["op"] for each in cards(svg)}
    assert f"{slope.item():.4g}".replace("-", "−") in [each["value_text"] for each in cards(svg)]
    assert {"∂y/∂y", "∂y/∂(x * x)", "part of ∂y/∂x"} <= {each["name"] for each in cards(svg)}
    assert "cut:" not in svg
    assert scene(viz.backward(trace, stage=1))["mode"] == "forward"


def test_going_back_through_stage_1_is_the_second_derivative():
    trace, x, _y, slope = cubed(create_graph=True)
    view = viz.backward(trace, stage=1)
    view.step = view.steps
    view.select("x")
    assert view.selected.grad.item() == pytest.approx(adept.autograd.grad(slope, x)[0].item())


def test_bad_stages():
    trace, x, _y, _slope = cubed(create_graph=False)
    for open_it in (viz.graph, viz.backward):
        with pytest.raises((RuntimeError, IndexError, ValueError), match="stage"):
            open_it(trace, stage=2)
        with pytest.raises(TypeError, match="goes with a trace"):
            open_it(x, stage=1)
