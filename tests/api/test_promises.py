"""What the last release promised keeps working. Any other name may come and go."""

import inspect

import pytest

from tests.api import listing, promises


def test_everything_promised_still_works():
    promised = promises.read()
    assert {"adept.Tensor.sin", "adept.viz.Figure.save_steps", "%graph.-o"} <= set(promised)
    assert promises.broken(promised, listing.interface()) == []


def test_only_a_loss_is_reported():
    promised = {"m.f": "(x)", "m.g": "(x)", "m.h": ""}
    now = {"m.f": inspect.signature(lambda x, y=0: 0), "m.g": inspect.signature(lambda y: 0)}
    assert promises.broken(promised, now | {"m.new": None}) == [
        "m.g(x) is now (y)",
        "m.h is now gone",
    ]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(a)", "(a, b=None, *, c=0)"),
        ("(a)", "(a=1)"),
        ("(_0, b)", "(a, b)"),
        ("(*, a=1, b)", "(b, a=1)"),
        ("(*a)", "(*b, c=1, **d)"),
    ],
)
def test_a_wider_form_keeps_the_promise_and_the_way_back_breaks_it(old, new):
    assert promises.accepts(old, new) and not promises.accepts(new, old)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(a, b)", "(b, a)"),
        ("(a)", "(a, b)"),
        ("(a)", "(a, *, b)"),
        ("(a=1)", "(a=2)"),
        ("(a=1, b=1)", "(a=1, c=1, b=1)"),
        ("(*a)", "(b=1, *a)"),
        ("(a, /, **b)", "(a, /)"),
    ],
)
def test_a_changed_form_breaks_the_promise(old, new):
    assert not promises.accepts(old, new)
