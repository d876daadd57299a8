"""Dragging and typing inputs, in real JupyterLab."""

from tests.browser.page import card, expect, press

PROGRAM = """
x = adept.tensor(2.0, requires_grad=True)
W = adept.tensor([1.0, 3.0], requires_grad=True)
y = (W * x).sum() if x > 1.5 else x
view = %backward y
view
"""


def test_drag_type_descend_and_reset(lab):
    view, mouse = lab.view(PROGRAM), lab.page.mouse
    result = card(view, "y").locator(".adept-value")
    press(view, "End")
    box = card(view, "x").locator(".adept-value").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    mouse.move(x, y)
    mouse.down()
    mouse.move(x + 50, y, steps=5)
    expect(result).to_have_text("10")
    expect(view.locator(".adept-curve")).to_contain_text("slope 4")
    mouse.move(x - 100, y)
    expect(view.locator(".adept-message")).to_contain_text("another branch")
    mouse.move(x + 100, y)
    mouse.up()
    expect(result).to_have_text("12")
    expect(view.get_by_role("button", name="Reset")).to_have_attribute("aria-disabled", "false")
    expect(view).to_have_attribute("data-step", "2")

    card(view, "W").locator("[data-touch]").last.click()
    lab.page.keyboard.type("5")
    lab.page.keyboard.press("Enter")
    expect(result).to_have_text("18")
    view.get_by_role("button", name="Descend").click()
    expect(result).to_have_text("12.96")
    view.get_by_role("button", name="Reset").click()
    expect(result).to_have_text("8")
    assert lab.evaluate("x.item(), W.tolist(), x.grad") == "(2.0, [1.0, 3.0], None)"
