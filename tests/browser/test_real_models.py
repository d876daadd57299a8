"""Folding, inspection and the rest, in real JupyterLab."""

import re

import pytest

from tests.browser.page import card, choose, expect, find, press


@pytest.fixture
def view(lab):
    return lab.view("loss, model = scenarios.transformer(adept)\nview = %backward loss\nview")


def is_in_sight(view, locator):
    view.page.wait_for_function("document.getAnimations().every(a => !a.transitionProperty)")
    stage, box = view.locator(".adept-stage").bounding_box(), locator.bounding_box()
    return all(
        stage[axis] <= box[axis] and box[axis] + box[size] <= stage[axis] + stage[size]
        for axis, size in (("x", "width"), ("y", "height"))
    )


def test_run_to_a_card_and_fold_a_frame(lab, view):
    card(view, "head.weight").click()
    view.get_by_role("button", name="Run to here").click()
    expect(card(view, "head.weight")).to_have_attribute("data-state", "receiving")
    lab.evaluate("view.expand('blocks.1')")
    expect(card(view, "blocks.1.attn")).to_be_attached()
    view.locator('.adept-group[data-name="blocks.1"] .adept-fold').first.dispatch_event("click")
    expect(card(view, "blocks.1.attn")).to_have_count(0)


def test_search_slices_hover_histogram_and_terms(lab, view):
    find(view, "blocks.0 scores div")
    expect(view.locator(".adept-selected")).to_have_attribute("data-name", "scores")
    assert is_in_sight(view, view.locator(".adept-selected"))
    view.get_by_role("tab", name="Value").click()
    view.get_by_label("Index in dimension 1").fill("2")
    view.locator("table.adept-cells tr").nth(3).locator("td").nth(5).hover()
    real = lab.evaluate("format(view.selected[0, 2, 3, 5].item(), '.5g')").strip("'")
    expect(view.locator(".adept-readout")).to_have_text(f"[0, 2, 3, 5] = {real.replace('-', '−')}")
    view.get_by_role("tab", name="Gradient").click()
    view.locator("table.adept-cells tr").nth(3).locator("td").nth(1).click()
    expect(view.locator(".adept-picked")).to_contain_text("[0, 2, 3, 1]")
    picked = view.locator(".adept-cells tr").nth(3).locator("td").nth(1)
    expect(picked.locator(".adept-chosen")).to_be_visible()
    expect(view.locator(".adept-terms")).to_contain_text("total")
    view.get_by_role("tab", name="Histogram").click()
    expect(view.locator(".adept-bins")).to_have_count(2)


def test_colour_and_forward_mode(view):
    tints = card(view, "loss").locator("[data-layer]:visible")
    expect(tints).to_have_count(0)
    choose(view, "Device")
    expect(tints).to_have_attribute("data-layer", "device")
    choose(view, "Forward")
    expect(card(view, "loss").locator(".adept-value")).to_have_text("pending")
    press(view, "End")
    expect(card(view, "loss").locator(".adept-value")).to_have_text(re.compile(r"\d\.\d+"))
    expect(view.locator(".adept-explanation")).to_contain_text("Forward to loss")


def test_steps_deep_in_a_long_pass_come_from_the_kernel(lab):
    view = lab.view("loss, _ = scenarios.recurrent(adept, 300)\nview = %backward loss\nview")
    lab.evaluate("setattr(view, 'step', 1000)")
    expect(view.locator(".adept-explanation h4")).to_contain_text("Back through h")
    # Quick presses, some of which have to ask the kernel: none may be lost.
    view.evaluate(
        """root => {
            for (let press = 0; press < 60; press++)
                root.dispatchEvent(new KeyboardEvent("keydown", {key: "ArrowLeft"}));
        }"""
    )
    assert view.get_attribute("data-step") == "940"
    lab.eventually("view.step", "940")
    expect(view.locator(".adept-explanation h4")).to_contain_text("Back through h")


def test_check_this_step(view):
    press(view, "ArrowRight")
    view.get_by_role("button", name="Check this step").click()
    expect(view.locator(".adept-reply")).to_contain_text("agrees with finite differences")


def test_the_banner_and_a_breakpoint_jump_to_the_step(lab):
    view = lab.view("loss, model = scenarios.nan_gradient(adept)\n%backward loss")
    view.get_by_role("button", name="Go to step 3").click()
    expect(view.locator(".adept-source mark")).to_have_text("h.sqrt()")
    find(view, "step.op == 'tanh'")
    expect(view).to_have_attribute("data-step", "6")


def test_after_over_the_panel_explains_the_folded_card(view):
    explanation = view.locator(".adept-explanation")
    press(view, "o", "o", "o", "o")
    expect(explanation).to_contain_text("All 26 ops in blocks.1")
    expect(explanation).to_contain_text("blocks.1.attn.qkv.weight")
    explanation.get_by_role("button", name="Last op").click()
    expect(explanation).to_contain_text("layer_norm")
    view.get_by_label("Follow the step").uncheck()
    press(view, "ArrowLeft")
    expect(explanation).to_contain_text("Op 25 of 26 in blocks.1")
    explanation.get_by_role("button", name="Open").click()
    expect(card(view, "blocks.1.attn")).to_be_attached()
    assert is_in_sight(view, view.locator(".adept-node[data-state=active]"))


def test_a_stack_of_blocks_opens_whole_and_the_toolbar_keeps_its_shape(lab):
    view = lab.view("loss, _ = scenarios.transformer(adept, 12)\n%backward loss")
    assert all(is_in_sight(view, each) for each in view.locator(".adept-node").all())
    counter = view.locator(".adept-counter")
    width = counter.bounding_box()["width"]
    press(view, "End")
    assert counter.bounding_box()["width"] == width
    assert view.locator(".adept-toolbar").bounding_box()["height"] < 50  # one row


def test_menus_stay_inside_a_narrow_view(view):
    view.evaluate("root => root.style.width = '400px'")
    left = view.bounding_box()["x"]
    for name in ("View", "Export"):
        view.get_by_role("button", name=name, exact=True).click()
        menu = view.locator(".adept-menu:visible").bounding_box()
        assert left <= menu["x"] <= left + 400 - menu["width"]
        view.page.keyboard.press("Escape")


def test_folded_leaves_open(lab):
    view = lab.view(
        "many = [adept.ones(2, requires_grad=True) for _ in range(2100)]\n"
        "%backward adept.cat(many).sum()"
    )
    press(view, "o", "o")
    expect(card(view, "leaves 1–500")).to_have_attribute("data-state", "receiving")
    card(view, "leaves 1–500").locator(".adept-fold").dispatch_event("click")
    expect(card(view, "leaves 51–100")).to_be_attached()
    press(view, "Backspace")
    expect(card(view, "leaves 51–100")).to_have_count(0)
