"""Going from group to group: by hand, with the step, by links, and from Python."""

import pytest

import adept
from tests.browser.page import card, expect, find, frames, press
from tests.support import scenarios

# Each block has 26 steps, and those of blocks.5 are 4 to 29.
TRANSFORMER = "loss, model = scenarios.transformer(adept, 6)\nview = %backward loss\nview"


@pytest.fixture
def view(lab):
    return lab.view(TRANSFORMER)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / "transformer.html"
    with adept.record():
        adept.viz.graph(scenarios.transformer(adept, 6)[0]).save(path)
    return path


@pytest.fixture
def offline(browser, exported):
    page = browser.new_page(offline=True)
    errors = []
    page.on("pageerror", errors.append)
    page.goto(exported.as_uri())
    yield page.locator(".adept-view")
    page.close()
    assert errors == []


@pytest.fixture(params=["view", "offline"])
def either(request):
    return request.getfixturevalue(request.param)


def shows(view, path, step=None):
    expect(view).to_have_attribute("data-inside", path)
    if step is not None:
        expect(view).to_have_attribute("data-step", str(step))


def test_entering_and_going_up(either):
    view = either
    card(view, "blocks").locator(".adept-fold").click()
    card(view, "blocks.2").dblclick()
    shows(view, "blocks.2", 0)
    card(view, "blocks.2.attn").click()
    press(view, "Enter")
    shows(view, "blocks.2.attn")
    press(view, "Backspace")
    expect(view.locator(".adept-landed")).to_have_attribute("data-name", "blocks.2.attn")
    view.locator(".adept-breadcrumb button").first.click()
    shows(view, "")
    view.page.keyboard.press("ArrowRight")  # the keys are still the viewer's
    shows(view, "", 1)


def test_step_goes_in_over_stays_and_out_leaves(either):
    view = either
    press(view, *["ArrowRight"] * 11)
    shows(view, "blocks.5.attn", 11)
    press(view, "u")
    shows(view, "blocks.5", 28)
    expect(view.locator(".adept-context")).to_contain_text("All 19 ops")
    press(view, "o", "o")
    shows(view, "blocks", 55)
    press(view, "i")
    shows(view, "blocks.3", 56)
    press(view, "Home")
    shows(view, "", 0)
    view.get_by_label("Follow the step").click()
    for _ in range(11):
        view.page.keyboard.press("ArrowRight")
    shows(view, "", 11)
    view.get_by_label("Follow the step").click()
    shows(view, "blocks.5.attn", 11)


@pytest.mark.parametrize(
    "text, path, name",
    [
        ("blocks.2 softmax", "blocks.2.attn", "weights"),
        ("1.attn.qkv.bias", "blocks.1.attn", "blocks.1.attn.qkv.bias"),
        ("Attention", "blocks.5", "blocks.5.attn"),
        ('-inf")).softmax(', "blocks.5.attn", "weights"),
    ],
)
def test_search_lands_on_the_card(either, text, path, name):
    either.get_by_label("Follow the step").uncheck()
    find(either, text)
    shows(either, path)
    expect(either.locator(".adept-landed")).to_have_attribute("data-name", name)


def test_a_port_leads_to_the_card_outside(either):
    find(either, "softmax")
    shows(either, "blocks.5.attn")
    either.locator(".adept-port").first.click()
    shows(either, "blocks.5")
    expect(either.locator(".adept-landed")).to_have_attribute("data-name", "blocks.5.ln1")


def test_a_file_offers_only_what_it_can_do(offline):
    find(offline, "softmax")
    expect(offline.locator(".adept-cells")).to_be_visible()
    for offer in ("Check this step", "terms", "zoom in", "Export"):
        assert offer not in offline.inner_text()


def test_a_banner_lands_on_its_card_every_time(lab):
    view = lab.view(
        "_, model = scenarios.transformer(adept, 6)\n"
        "model.blocks[3].attn.qkv.register_forward_hook(lambda _, __, out: (out * 0).sqrt())\n"
        "%backward model(adept.zeros(2, 8, dtype=adept.int64)).sum()"
    )
    for _ in range(2):
        view.locator(".adept-banner").get_by_role("button", name="in blocks.3.attn").first.click()
        expect(view.locator(".adept-breadcrumb")).to_contain_text("blocks.3 › attn")
        expect(view.locator(".adept-landed")).to_have_attribute("data-state", "active")
        view.locator(".adept-breadcrumb button").first.click()
        shows(view, "")


def test_python_and_the_page_follow_each_other(lab, view):
    lab.evaluate("view.enter('blocks.3.attn')")
    shows(view, "blocks.3.attn", 0)
    lab.evaluate("setattr(view, 'step', 11)")
    shows(view, "blocks.5.attn", 11)
    lab.eventually("view._shown.inside.path", "'blocks.5.attn'")
    lab.evaluate(
        "view.save('a.svg'), adept.viz.graph(loss, 11, inside='blocks.5.attn').save('b.svg')"
    )
    assert (lab.server.folder / "a.svg").read_text() == (lab.server.folder / "b.svg").read_text()
    lab.evaluate("setattr(view, 'step', 40), view.enter('')")
    shows(view, "", 40)
    lab.evaluate("view.select('blocks.0.mlp.0.weight')")
    shows(view, "blocks.0.mlp")
    expect(view.locator(".adept-selected")).to_have_attribute("data-name", "blocks.0.mlp.0.weight")
    lab.evaluate("view.expand('blocks')")
    expect(card(view, "blocks.4")).to_be_attached()
    lab.evaluate("view.collapse('blocks')")
    expect(card(view, "blocks")).to_be_attached()


def test_entering_keeps_the_users_height_and_zoom(offline):
    stage = offline.locator(".adept-stage")
    stage.evaluate("stage => stage.style.height = '500px'")
    press(offline, "-")
    offline.page.wait_for_function("document.getAnimations().length === 0")
    scale = frames(offline)[0][2]
    find(offline, "softmax")
    shows(offline, "blocks.5.attn")
    assert (stage.bounding_box()["height"], frames(offline)[0][2]) == (500, scale)


def test_with_a_busy_kernel_stepping_goes_on_in_the_nearest_canvas(lab):
    view = lab.view(TRANSFORMER.replace("6", "24"))
    lab.start("import time\nwith view._lock:\n    while True: time.sleep(0.05)")
    lab.wait_until("busy")
    press(view, "End", *["ArrowLeft"] * 12)
    expect(view).to_have_attribute("data-step", "617")
    expect(view.locator(".adept-node[data-state=active]")).to_have_count(1)
    assert view.get_attribute("data-inside") != "blocks.0.attn"
    lab.interrupt()
    shows(view, "blocks.0.attn", 617)
    expect(view.locator(".adept-message")).to_be_empty()
