"""What `check_grads` returns, in the viewer."""

import json

import adept
from tests.viz.shell import magic, run

PROGRAM = """
x = adept.tensor(2.0, requires_grad=True)
a = x * 3
b = a.sin()
y = b * 5
result = checked = adept.check_grads(y, b=5, a=-5 * a.cos(), x=-15 * a.cos())
"""


def test_it_opens_at_the_first_mistake(shell):
    checked = run(shell, PROGRAM)["checked"]
    for view in (adept.viz.backward(checked), magic(shell, "%backward checked")):
        assert view.step == 2
        banners = json.loads(view._scene)["banners"]
        assert banners.count("adept-banner") == 1
        assert "Mistake at a, back through sin" in banners
    assert "adept-alert" in adept.viz.graph(checked).svg()
    assert shell.display_formatter.format(checked)[0]["text/plain"] == repr(checked)


def test_with_no_mistake_it_opens_at_the_start(shell, tmp_path):
    run(shell, PROGRAM)
    assert magic(shell, "%backward adept.check_grads(y, b=5)").step == 0
    magic(shell, "%backward checked").save(tmp_path / "checked.adept")
    assert [each.cause for each in adept.diagnose(tmp_path / "checked.adept")] == ["sign"]
