"""What Tab shows is what is promised."""

import anywidget

from adept import nn, viz


def public(thing):
    return {name for name in dir(thing) if not name.startswith("_")}


def test_the_package():
    assert public(viz) == {"BackwardView", "Figure", "Watch", "backward", "graph", "watch"}
    assert all(getattr(viz, name).__doc__ for name in public(viz))


def test_the_objects():
    model = nn.Linear(1, 1)
    loss = model.weight.sum()
    view = viz.backward(loss)
    assert isinstance(view, viz.BackwardView)
    assert public(view) - public(anywidget.AnyWidget()) == {
        "step", "steps", "selected", "select", "expand", "collapse", "save",
    }  # fmt: skip
    assert public(viz.graph(loss)) == {"steps", "svg", "to_graphviz", "save", "save_steps"}
    assert public(viz.watch(model)) == {
        "iterations", "first_non_finite", "losses", "gradient_norms", "update_ratios",
        "open", "graph", "svg", "save", "close",
    }  # fmt: skip
