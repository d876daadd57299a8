"""The outline, the Parameters table, the scrubber's blocks and the source, as a user works them."""

import pytest

import adept
from tests.browser.page import expect, press
from tests.support import scenarios
from tests.viz.looking import number


def row(view, path):
    return view.locator(f'.adept-outline [data-path="{path}"]')


def column(view, index):
    return view.locator(f".adept-parameters [data-row] > :nth-child({index})").all_text_contents()


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / "graph.html"
    with adept.record():
        loss, model = scenarios.transformer(adept, blocks=3)
    model.spare = adept.nn.Linear(2, 2)
    adept.viz.graph(loss).save(path)
    return path


@pytest.fixture
def view(browser, exported):
    page = browser.new_page(offline=True, viewport={"width": 1042, "height": 800})
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(exported.as_uri())
    yield page.locator(".adept-view")
    page.close()
    assert errors == []


def test_the_outline_and_the_scrubber_follow_the_step(view):
    expect(row(view, "head")).to_contain_text("pending")
    view.locator(".adept-blocks button", has_text="blocks.1").click()
    press(view, "ArrowRight")
    expect(view.locator(".adept-blocks [aria-current]")).to_have_text("blocks.1")
    current = view.locator(".adept-outline [aria-current]")
    expect(current).to_have_attribute("data-path", "blocks.1.mlp.2")
    expect(row(view, "blocks.0")).to_contain_text("pending")
    expect(row(view, "blocks.2")).not_to_contain_text("pending")
    press(view, "End")
    expect(current).to_have_attribute("data-path", "tokens")
    expect(row(view, "blocks.1.mlp")).to_have_count(0)


def test_a_click_on_a_line_goes_to_its_step_in_the_same_block(view):
    view.locator(".adept-blocks button", has_text="blocks.1").click()
    earlier = view.locator(".adept-line", has_text="self.attn(")
    expect(view.locator(".adept-source mark")).to_have_text("x + self.mlp(self.ln2(x))")
    expect(earlier.locator("b")).to_be_empty()
    earlier.click()
    expect(view.locator(".adept-source mark")).to_have_text("x + self.attn(self.ln1(x))")
    expect(earlier.locator("b")).to_contain_text("‖")
    expect(view.locator(".adept-blocks [aria-current]")).to_have_text("blocks.1")


def test_the_table_sorts_as_of_the_current_step(view):
    row(view, "spare").click()
    expect(view.locator(".adept-parameters .adept-focused")).to_contain_text("spare.weight")
    view.get_by_role("button", name="Gradient", exact=True).click()
    press(view, *["ArrowRight"] * 3)
    assert set(column(view, 1)[:2]) == {"head.weight", "head.bias"}
    assert column(view, 5)[:3] == ["done", "done", "pending"]
    for keys in (["ArrowRight"] * 40, ["ArrowLeft"] * 9, ["End"]):
        press(view, *keys)
        sizes = [number(text) if text else -1 for text in column(view, 4)]
        assert sizes == sorted(sizes, reverse=True) and len(set(sizes)) > 10
    view.get_by_role("button", name="State", exact=True).click()
    assert column(view, 5)[:3] == ["unused", "unused", "done"]


def test_it_folds_away_in_a_narrow_cell(view):
    view.page.set_viewport_size({"width": 700, "height": 800})
    expect(row(view, "head")).to_be_hidden()
    view.get_by_role("button", name="Outline", exact=True).click()
    expect(row(view, "head")).to_be_visible()
    view.get_by_role("button", name="Hide", exact=True).click()
    expect(row(view, "head")).to_be_hidden()


def test_rows_are_entered_by_click_and_by_key(lab):
    view = lab.view("loss, model = scenarios.transformer(adept, 3)\nview = %backward loss\nview")
    row(view, "blocks").locator(".adept-twist").click()
    row(view, "blocks.1").click()
    shown = view.locator(".adept-outline [aria-selected=true]")
    expect(shown).to_have_attribute("data-path", "blocks.1")
    for key in ["ArrowRight", "ArrowRight", "ArrowDown", "Enter"]:
        view.page.keyboard.press(key)
    expect(shown).to_have_attribute("data-path", "blocks.1.attn")
    expect(view).to_have_attribute("data-step", "0")
    row(view, "blocks.1.ln2").click()
    expect(shown).to_have_attribute("data-path", "blocks.1")
    view.get_by_role("tab", name="Parameters").click()
    view.locator('.adept-parameters [data-name="blocks.0.attn.qkv.weight"]').click()
    expect(view.locator(".adept-inspector h4")).to_contain_text("blocks.0.attn.qkv.weight")
    view.get_by_role("tab", name="Outline").click()
    expect(shown).to_have_attribute("data-path", "blocks.0.attn")


def test_a_long_table_is_fetched_and_only_its_rows_in_sight_are_drawn(lab):
    view = lab.view(
        "model = adept.nn.Sequential(*[adept.nn.Linear(2, 2) for _ in range(700)])\n"
        "%backward model(adept.ones(2)).sum()"
    )
    press(view, "End")
    expect(view.locator(".adept-outline [aria-current]")).to_have_attribute("data-path", "0")
    expect(view.locator(".adept-outline [aria-current]")).to_be_in_viewport()
    view.get_by_role("tab", name="Parameters").click()
    expect(view.locator(".adept-parameters [data-row]").first).to_contain_text("0.weight")
    view.locator(".adept-parameters [role=rowgroup]").press("End")
    expect(view.locator(".adept-parameters [data-row]").last).to_contain_text("699.bias")
    assert len(column(view, 1)) < 40
