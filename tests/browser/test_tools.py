"""The row of tools: search, menus and full screen; and the keys."""

import pytest

import adept
from adept import nn
from tests.browser.page import choose, expect, find, press

TRANSFORMER = "loss, model = scenarios.transformer(adept, 3)\nview = %backward loss\nview"


@pytest.fixture
def view(lab):
    return lab.view(TRANSFORMER)


def test_search_lists_matches_which_the_arrows_walk(lab, view):
    keys, options = lab.page.keyboard, view.get_by_role("option")
    wanted = options.filter(has_text="blocks.1.attn")
    press(view, "/")
    keys.type("softm")
    expect(options.first).to_contain_text("1 of 3")
    for _ in range(options.all_inner_texts().index(wanted.inner_text())):
        keys.press("ArrowDown")
    expect(wanted).to_have_attribute("aria-selected", "true")
    keys.press("Enter")
    expect(options.first).to_be_hidden()
    expect(view.locator(".adept-explanation h4")).to_contain_text("softmax")
    expect(view.locator(".adept-inspector h4")).to_contain_text("blocks.1.attn")


def test_enter_again_goes_on_and_round(lab, view):
    find(view, "softmax")
    steps = [int(view.get_attribute("data-step"))]
    for _ in range(3):
        lab.page.keyboard.press("Enter")
        steps.append(int(view.get_attribute("data-step")))
    assert [step - steps[0] for step in steps] == [0, 26, 52, 0]


def test_a_conditions_error_goes_after_a_success(lab, view):
    matches = view.locator(".adept-matches")
    for text, error in [("zebra", "Nothing in this pass matches"), ("step.oops", "AttributeError")]:
        view.get_by_role("combobox").fill(text)
        lab.page.keyboard.press("Enter")
        expect(matches).to_contain_text(error)
    find(view, "step.op == 'gelu'")
    expect(view.locator(".adept-explanation h4")).to_contain_text("gelu")
    expect(matches).to_be_hidden()
    expect(view.locator(".adept-message")).to_be_empty()


def test_an_empty_box_offers_the_next_nan(lab):
    view = lab.view("loss, model = scenarios.nan_gradient(adept)\n%backward loss")
    for step in ("3", "4"):
        view.get_by_role("combobox").click()
        view.get_by_role("option", name="The next inf or NaN gradient").click()
        expect(view).to_have_attribute("data-step", step)


def test_menus_take_the_arrow_keys(lab, view):
    view.get_by_role("button", name="View", exact=True).focus()
    for key in [*["ArrowDown"] * 5, "ArrowUp", "ArrowRight", "Enter"]:
        lab.page.keyboard.press(key)
    expect(view).to_have_attribute("data-colour", "gradient")
    expect(view).to_have_attribute("data-step", "0")
    expect(view.get_by_role("menu").first).to_be_hidden()


def test_escape_gives_the_keys_back_from_any_control(lab, view):
    press(view, *["ArrowRight"] * 2)
    controls = [
        view,
        view.get_by_role("combobox"),
        view.get_by_role("slider"),
        view.get_by_role("button", name="Export"),
        view.get_by_role("tab", name="Value"),
        view.locator(".adept-grid"),
    ]
    for control in controls:
        control.focus()
        lab.page.keyboard.press("Escape")
        assert view.evaluate("root => document.activeElement === root.closest('.jp-Cell')")
    active = "jupyterapp.shell.currentWidget.content.activeCellIndex"
    before = lab.page.evaluate(active)
    lab.page.keyboard.press("k")
    assert lab.page.evaluate(active) == before - 1


def test_full_screen_gives_the_room_to_the_drawing(lab, view):
    stage = view.locator(".adept-stage")
    before = stage.bounding_box()["height"]
    view.get_by_role("button", name="Full screen").click()
    leave = view.get_by_role("button", name="Leave full screen")
    expect(leave).to_be_visible()
    assert view.bounding_box()["height"] == lab.page.evaluate("innerHeight")
    assert stage.bounding_box()["height"] > 0.5 * view.bounding_box()["height"]
    leave.click()
    expect(stage).to_have_css("height", f"{before:g}px")


def test_banners_leave_the_widget_its_height_and_open(lab):
    view = lab.view(
        "_, model = scenarios.transformer(adept, 3)\n"
        "model.blocks[1].attn.register_forward_hook(lambda _, __, out: (out * 0).sqrt())\n"
        "%backward model(adept.zeros(2, 8, dtype=adept.int64)).sum()"
    )
    stage = view.locator(".adept-stage").bounding_box()["height"]
    view.locator(".adept-banner [data-more]").click()
    view.locator(".adept-banner").get_by_role("button", name="blocks.0.attn.qkv.bias").click()
    expect(view.locator(".adept-inspector h4")).to_contain_text("blocks.0.attn.qkv.bias")
    assert view.bounding_box()["height"] <= 760
    assert view.locator(".adept-stage").bounding_box()["height"] >= stage


def test_forward_is_in_the_view_menu(view):
    choose(view, "Forward")
    expect(view).to_have_attribute("data-mode", "forward")
    find(view, "gelu")
    expect(view.locator(".adept-explanation h4")).to_contain_text("gelu")


def test_search_finds_unused_parameters_and_keeps_a_number_with_its_word(browser, tmp_path):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.cell, self.spare = nn.Linear(4, 4), nn.Linear(4, 1)

        def forward(self, h):
            for _ in range(4):
                h = (self.cell(h).tanh() + h).sin()
            return h.sum()

    with adept.record():
        model = Net()
        loss = model(adept.ones(4))
    adept.viz.graph(loss).save(tmp_path / "net.html")
    with browser.new_page(offline=True) as page:
        page.goto((tmp_path / "net.html").as_uri())
        box, labels = page.get_by_role("combobox"), page.locator("[role=option] b")
        box.fill("iteration 4")
        expect(labels).to_have_text(["iteration 4"])
        box.fill("tanh 4")
        expect(labels.first).to_contain_text("tanh")
        box.fill("spare")
        expect(labels).to_contain_text(["spare.weight", "spare.bias"])
        box.press("Enter")
        expect(page.locator(".adept-parameters").get_by_text("spare.weight")).to_be_visible()
