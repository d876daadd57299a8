"""Reading and working the viewer in a browser."""

from tests.support.needs import need_module


def expect(locator):
    checker = need_module("playwright.sync_api").expect
    checker.set_options(timeout=30_000)
    return checker(locator)


def card(view, name):
    return view.locator(f'.adept-node[data-name="{name}"]').last


def grad(view, name):
    return card(view, name).locator(".adept-grad").text_content()


def press(view, *keys):
    view.focus()
    for key in keys:
        view.page.keyboard.press(key)


def choose(view, item):
    """From the View menu."""
    view.get_by_role("button", name="View", exact=True).click()
    view.locator(".adept-menu button:visible", has_text=item).click()


def find(view, text):
    """Type in the search box, and take the first match once all are known."""
    view.get_by_role("combobox").fill(text)
    expect(view.get_by_role("listbox")).to_have_attribute("aria-busy", "false")
    view.page.keyboard.press("Enter")


def frames(view):
    """Each card's (x, y, width) within the view."""
    return view.evaluate(
        """async root => {
            for (const _ of [0, 1, 2]) await new Promise(requestAnimationFrame);
            const origin = root.getBoundingClientRect();
            return [...root.querySelectorAll(".adept-node")].map(card => {
                const {e, f, a} = card.getScreenCTM();
                return [e - origin.x, f - origin.y, a * 100].map(Math.round);
            });
        }"""
    )
