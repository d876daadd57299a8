import pytest

import adept
from adept import viz
from tests.support import scenarios
from tests.viz.looking import plain, request, scene, step_text

pytestmark = pytest.mark.usefixtures("recording")


@pytest.mark.parametrize("name", ["neuron", "transformer", "scalar_mlp"])
def test_a_healthy_graph_has_no_banner_and_no_mark(name):
    loss, _ = getattr(scenarios, name)(adept)
    assert scene(viz.backward(loss))["banners"] == ""
    assert "adept-alert" not in viz.graph(loss).svg()


def test_the_nan_banner_leads_to_the_sqrt_and_the_path_is_marked():
    loss, _ = scenarios.nan_gradient(adept)
    view = viz.backward(loss)
    assert "Go to step 3" in plain(scene(view)["banners"])
    assert "h.sqrt()" in step_text(view, 3)
    assert viz.graph(loss).svg().count("adept-alert") >= 2


@pytest.mark.parametrize(
    "until, text, step, reply",
    [
        ("non_finite", "", 0, 3),
        ("non_finite", "", 3, 4),
        ("name", "encoder.0", 0, 7),
        ("condition", "step.op == 'tanh' and step.upstream.isnan().any()", 0, 6),
        ("name", "nothing", 2, "No step after step 2 has the name 'nothing'."),
        ("condition", "step.", 0, "The condition is not a Python expression"),
        ("condition", "oops", 0, "NameError: name 'oops' is not defined"),
    ],
)
def test_breakpoints(until, text, step, reply):
    view = viz.backward(scenarios.nan_gradient(adept)[0])
    got = request(view, kind="run", until=until, text=text, step=step)
    assert got["step"] == reply if isinstance(reply, int) else reply in got["error"]
