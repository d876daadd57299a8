"""What a release offered keeps working, and nothing becomes public by accident."""

import pytest

from tests.api import listing, promises


@pytest.fixture(scope="module")
def interface():
    return listing.interface()


@pytest.fixture(scope="module")
def promised():
    return promises.read(promises.FILE.read_text(encoding="utf-8"))


def test_everything_listed_still_works(promised, interface):
    broken = promises.broken(promised, interface)
    assert not broken, "\n".join(broken)


def test_everything_public_is_listed(promised, interface):
    unlisted = [f"{name} {text}" for name, text in interface.items() if promised.get(name) != text]
    assert not unlisted, "\n".join([*unlisted, f"Hide these, or promise them: {promises.COMMAND}"])


def test_members_of_other_libraries_are_not_promised(interface):
    assert {"adept.Size.numel", "adept.viz.BackwardView.step"} <= set(interface)
    assert not {"adept.Size.count", "adept.viz.BackwardView.observe"} & set(interface)


def test_a_subclass_must_keep_what_it_inherits():
    before = {"m.A": "class", "m.A.f": "def (x)", "m.B": "class < m.A", "m.B.f": "def (x)"}
    listed = promises.write(before)
    assert "m.B.f" not in listed and promises.read(listed) == before
    after = before | {"m.B.f": "def (y)"}
    assert promises.broken(promises.read(listed), after) == ["m.B.f: was def (x), is def (y)"]
    assert promises.broken({"m.g": "attribute"}, after) == ["m.g: was attribute, is gone"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def (a)", "def (a, b=None, *, c=0)"),
        ("def (a)", "def (a=1)"),
        ("def (a, /)", "def (b)"),
        ("def (*, a=1, b)", "def (b, a=1)"),
        ("def (*a)", "def (*b, c=1, **d)"),
        ("read-only", "attribute"),
        ("class < Exception", "class (a) < ValueError Exception"),
    ],
)
def test_a_wider_form_keeps_the_promise_and_the_way_back_breaks_it(old, new):
    assert promises.keeps(old, new) and not promises.keeps(new, old)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("def (a)", "def (b)"),
        ("def (a, b)", "def (b, a)"),
        ("def (a)", "def (a, b)"),
        ("def (a)", "def (a, *, b)"),
        ("def (a=1)", "def (a=2)"),
        ("def (a=1, b=1)", "def (a=1, c=1, b=1)"),
        ("def (*a)", "def (b=1, *a)"),
        ("def (a, /, **b)", "def (a, /)"),
        ("def ()", "attribute"),
        ("class () < ValueError", "class () < TypeError"),
    ],
)
def test_a_changed_form_breaks_the_promise(old, new):
    assert not promises.keeps(old, new)
