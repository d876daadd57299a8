"""A comparison in the viewer."""

import json
import xml.etree.ElementTree as ET

import pytest
from IPython.core.error import UsageError

import adept
from adept.viz.panels.answers import answer
from tests.comparison.pairs import compare, compare_models, transformers
from tests.support import models
from tests.viz.shell import magic, run


@pytest.fixture(scope="module")
def difference():
    adept.manual_seed(0)
    first, second = transformers(3)
    second.blocks[1].mlp[1].approximate = "tanh"
    return compare_models(first, second)


def differing(svg):
    nodes = ET.fromstring(svg).iterfind(".//*[@data-differs]")
    return {node.get("data-name"): node.get("data-differs") == "true" for node in nodes}


def test_cards_rows_and_bars_differ_from_the_origin_on(difference):
    cards = differing(adept.viz.graph(difference, inside="blocks.1.mlp").svg())
    assert [cards[f"blocks.1.mlp.{end}"] for end in ("0", "1.out", "2")] == [False, True, True]
    scene = json.loads(adept.viz.backward(difference)._scene)
    rows = [row for name, each in scene["sidebar"].items() if "rows" in name for row in each]
    tones = {row["path"]: row["sizes"][0][1][1] for row in rows}
    assert [tones[f"blocks.{at}"] for at in range(3)] == ["muted", "warn", "warn"]
    step = difference._comparison.origin.evidence.step
    assert max(bar["last"] for bar in scene["bars"] if bar["tone"] == "differs") == step
    assert f'data-goto="{step}"' in scene["banners"] and "approximate" in scene["banners"]
    assert scene["touch"] is None


def test_the_inspector_shows_both_tensors_and_their_difference(difference):
    model = adept.viz.backward(difference)._shown.model
    question = f"inspect:{model.value_ids[model.record.named('blocks.1.mlp.1.out')]}"
    html = answer(model, question)[question]["difference"]
    assert html.count("<img") == 6 and f"Most at {list(difference.origin.index)}" in html


@pytest.mark.parametrize("suffix", ["svg", "dot", "csv", "adept"])
def test_it_exports(difference, tmp_path, suffix):
    adept.viz.graph(difference).save(path := tmp_path / f"difference.{suffix}")
    if suffix == "adept":
        assert adept.diagnose(path)[0] == difference.origin
    else:
        assert {"svg": "approximate", "dot": "Δ", "csv": "gelu"}[suffix] in path.read_text()


def test_every_kind_of_result_opens_and_names_stay_text(tmp_path):
    x = adept.tensor([8.0, 9.0], requires_grad=True)
    x.name = "<b>&"
    for each in (
        compare(models.gan, models.two_layers),
        compare(lambda: x.sum(), lambda: x.sum()),
        compare(lambda: (x * x).sum(), lambda: (x * x.detach()).sum()),
        compare(lambda: x.sum(), lambda: x[:1].exp().sum()),
        adept.compare(x.tanh().sum(), adept.float64),
    ):
        assert ET.fromstring(adept.viz.graph(each).svg()).find(".//{*}b") is None
        view = adept.viz.backward(each)
        banners = json.loads(view._scene)["banners"]
        assert "<b>&" not in banners and "adept-banner" in banners
    view.save(tmp_path / "page.html")
    with pytest.raises(ValueError, match="no quiz"):
        adept.viz.backward(each, quiz=True)


def test_the_magic_shows_the_first_against_the_second(shell):
    run(
        shell,
        "x = adept.randn(9, requires_grad=True)\nnew = x.sigmoid().sum()\nold = x.tanh().sum()",
    )
    banner = json.loads(magic(shell, "%backward new --against old")._scene)["banners"]
    assert "new runs sigmoid" in banner and "old runs tanh" in banner
    assert "No op loses" in magic(shell, "%graph new --against adept.float64").svg()
    with pytest.raises(UsageError, match="needs a pass"):
        magic(shell, "%backward --against old")


def test_a_frame_s_title_ends_before_the_mark_of_its_card(difference):
    svg = ET.fromstring(adept.viz.graph(difference, depth=3).svg())
    titles = {
        each.get("data-name"): "".join(each.itertext())
        for each in svg.iterfind(".//*[@class='adept-group']")
    }
    assert titles["blocks.0.ln1"] == "ln1 · LayerNorm"
    assert titles["blocks.2.ln2"] == "ln2"


def test_a_banner_gives_the_default_of_an_argument_that_was_left_out(difference):
    assert "approximate is none in a and tanh in b" in difference.origin.message
