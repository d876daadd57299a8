"""The two panels under the graph."""

import pytest

from tests.browser.page import expect, press

MODEL = """
w = adept.randn({size}, {size}, requires_grad=True)
h = adept.ones(2, {size})
for _ in range(6):
    h = (h @ w).tanh()
loss = h.sum()
view = %backward loss
view.step = view.steps
view.select("w")
view
"""


def is_in_sight(locator):
    """Whether no scrolling box around it, within the widget, hides any of it."""
    return locator.evaluate(
        """element => {
            const own = element.getBoundingClientRect();
            for (let box = element; !box.matches(".adept-view"); box = box.parentElement) {
                const {top, bottom, left, right} = box.getBoundingClientRect();
                const hides = own.top < top - 1 || own.bottom > bottom + 1
                    || own.left < left - 1 || own.right > right + 1;
                if (hides && getComputedStyle(box).overflow !== "visible") return false;
            }
            return own.width > 0;
        }"""
    )


@pytest.mark.parametrize("size", [12, 24])  # a table, and a heat map
def test_the_cursor_and_the_picked_element_stay_in_sight(lab, size):
    view = lab.view(MODEL.format(size=size))
    grid = view.locator(".adept-grid")
    expect(grid).to_contain_text("norm")
    grid.focus()
    for key in ["Shift+ArrowDown", "Shift+ArrowRight"] * (size - 1):
        lab.page.keyboard.press(key)
    assert is_in_sight(view.locator(".adept-cursor"))
    lab.page.keyboard.press("Enter")
    total = view.locator(".adept-terms .adept-total td").last
    expect(total).to_be_visible()
    assert is_in_sight(total) and is_in_sight(view.locator(".adept-chosen"))
    real = float(lab.evaluate("view.selected.grad[-1, -1].item()"))
    assert float(total.text_content().replace("−", "-")) == pytest.approx(real, 1e-3)
    view.get_by_label("Close the terms").click()
    expect(view.locator(".adept-chosen")).to_have_count(0)


def test_formulas_are_in_sight_and_legible(lab):
    view = lab.view(
        "net = adept.nn.Sequential(adept.nn.Linear(4, 4), adept.nn.LayerNorm(4), adept.nn.GELU())\n"
        "x = adept.randn(2, 3, 4, requires_grad=True)\n"
        "h = net(x)\nh = h.softmax(-1)\nh = h.log()\nloss = h.mean()\n%backward loss -d 9"
    )
    for step in range(1, 7):
        press(view, "ArrowRight")
        expect(view).to_have_attribute("data-step", str(step))
        panels = view.locator(".adept-panels")
        assert panels.bounding_box()["height"] <= 236
        assert all(map(is_in_sight, panels.locator(".adept-formula").first.locator("math").all()))
        sizes = panels.evaluate(
            """root => [...root.querySelectorAll("*")]
                .map(element => parseFloat(getComputedStyle(element).fontSize))"""
        )
        assert min(sizes) >= 11
