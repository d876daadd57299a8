import re

import pytest

import adept
from adept import viz
from tests.support import scenarios
from tests.viz.looking import plain, scene, step_text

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
    assert "Back through r sqrt" in step_text(view, 3)
    assert viz.graph(loss).svg().count("adept-alert") >= 2


def test_a_banner_names_the_block_and_lists_what_it_counts():
    _, model = scenarios.transformer(adept)
    model.blocks[1].attn.register_forward_hook(lambda _, __, out: (out * 0).sqrt())
    view = viz.backward(model(adept.zeros(2, 8, dtype=adept.int64)).sum())
    banners, affected = scene(view)["banners"], view._shown.banners.findings[0].finding.names
    assert re.search(r"Go to step \d+ in blocks\.1", plain(banners))
    assert re.search(rf"data-more[^>]*>{len(affected)} parameters<", banners)
    listed = re.findall(r'data-reveal="(\d+)">([^<]*)<', banners)
    assert tuple(name for _, name in listed) == affected
    shown = view._shown.model
    assert all(shown.name(shown.record.values[int(at)]) == name for at, name in listed)


def test_and_so_many_more_opens():
    model = adept.nn.Sequential(*(adept.nn.Linear(2, 2) for _ in range(20)))
    model[19].register_forward_pre_hook(lambda _, inputs: inputs[0].detach())
    view = viz.backward(model(adept.ones(2)).sum())
    banners = scene(view)["banners"]
    assert re.search(r"data-more[^>]*>36 more<", banners) and "18.bias" in plain(banners)
