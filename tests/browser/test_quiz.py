"""Predict, then check."""

import math
import re

import pytest

import adept
from tests.browser.page import card, choose, expect, grad, press
from tests.viz.test_lesson_figures import survey

# All that a student could read or hear, hidden or not, but for the drawing's coordinates.
EVERYTHING = """root => [document.title, ...[...root.querySelectorAll("*")]
    .flatMap(each => [...each.childNodes, ...each.attributes])
    .filter(({nodeName}) => /^(#text|title|alt|value|placeholder|aria-|data-)/.test(nodeName))
    .map(({nodeValue}) => nodeValue)].join(" ")"""


@pytest.fixture
def quiz(browser, tmp_path):
    page, errors = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: errors.append(error))

    def opened(make, **options):
        with adept.record():
            root = make()
        adept.viz.graph(root, quiz=True, **options).save(tmp_path / "quiz.html")
        page.goto((tmp_path / "quiz.html").as_uri())
        expect(page.locator("input.adept-answer")).to_be_visible()
        return page.locator(".adept-view")

    yield opened
    page.close()
    assert errors == []


def answer(view, text):
    """Whether it was right, and the reply."""
    view.locator("input.adept-answer").fill(text)
    view.page.keyboard.press("Enter")
    verdict = view.locator(".adept-verdict")
    return verdict.get_attribute("data-right") == "true", verdict.text_content()


def click(view, name):
    view.get_by_role("button", name=name, exact=True).click()


def test_the_survey_from_start_to_end(quiz):
    view = quiz(survey)
    expect(view.locator(".adept-question")).to_contain_text("Back through y = v₄ − v₃")
    expect(card(view, "v3").locator("input.adept-answer")).to_be_visible()
    press(view, "-", "7")
    expect(view.locator("input.adept-answer")).to_have_value("-7")
    assert answer(view, "1") == (False, "1 has the wrong sign. ")
    assert answer(view, "−1")[0]
    for text in ("1", "-0.28", "1.72"):  # the keyboard goes along from card to card
        view.page.keyboard.type(text)
        view.page.keyboard.press("Enter")
    expect(view.locator(".adept-toolbar")).to_contain_text("Step 5 of 5")
    expect(view.locator(".adept-score")).to_have_text("· 4 right so far")
    expect(card(view, "x1").locator("input.adept-answer")).to_be_focused()
    assert "0.5 is only what v₁ sends. x₁ is used twice" in answer(view, "0.5")[1]
    assert "value of x₁" in answer(view, "2")[1]
    assert "Type a number" in answer(view, "five")[1]
    view.locator("input.adept-answer").fill("11/2")
    click(view, "Check")
    expect(view.locator('.adept-verdict[data-right="true"]')).to_contain_text("5.5")
    expect(view.locator(".adept-score")).to_contain_text("5 of 5 right, 3 at the first try")
    assert grad(view, "x1") == "5.5"
    click(view, "Start again")
    expect(view.locator(".adept-toolbar")).to_contain_text("Step 1 of 5")
    assert grad(view, "x1") == "pending"


def test_show_me_and_going_back(quiz):
    view = quiz(survey)
    click(view, "Show me")
    assert grad(view, "v3") == "−1"
    expect(view.locator(".adept-rule")).to_be_visible()
    expect(view.locator("input.adept-answer")).to_have_count(0)
    press(view, "ArrowRight")
    expect(view.locator(".adept-score")).to_have_text("· 0 right so far")
    assert answer(view, "1")[0]
    click(view, "See why")
    expect(view.locator(".adept-rule h4")).to_contain_text("v₄")
    press(view, "Home", "End")
    expect(view.locator(".adept-toolbar")).to_contain_text("Step 3 of 5")
    choose(view, "Forward")
    press(view, "End")
    choose(view, "Backward")
    press(view, "End")
    expect(view.locator(".adept-toolbar")).to_contain_text("Step 3 of 5")
    expect(view.locator("input.adept-answer")).to_be_visible()


def scaled_tanh():
    x = adept.tensor(0.7, requires_grad=True)
    h = x.tanh()
    return h * -0.003  # x gets −0.0019042, with a local slope of 0.63474


@pytest.mark.parametrize(
    ("texts", "reply"),
    [
        ("-0.0019|−0.001904|-.0019042|-1.9e-3|−1.904E−3|-0,0019|- 1.9 × 10^-3", "Right"),
        ("-1.9×10⁻³|-19.04/10000|-0.003 * (1 - 0.6044^2)", "Right"),
        ("0.0019|1.904e-3", "wrong sign"),
        ("0.63|0.6347", "local slope without the upstream"),
        ("-0.003", "passes on the gradient of h"),
        ("-0.002|-0.00195|-0.001920", "more digits"),
        ("-0.003808", "constant factor"),
        ("0|7|nan|inf|1/0", "is not it"),
        ("|abc|1..2|(1|1 2|2e|<b>1</b>", "Type a number"),
    ],
)
def test_answers_as_students_type_them(quiz, texts, reply):
    view = quiz(scaled_tanh, step=1)
    for text in texts.split("|"):
        is_right, said = answer(view, text)
        assert reply in said, text
        assert is_right == (reply == "Right")
        if is_right:
            view.page.reload()


def chain():
    x = adept.tensor(0.83, requires_grad=True, dtype=adept.float64)
    with adept.scope("inner"):
        a = x * 1.37
        b = a.sin()
    c = b**3
    d = c.tanh()
    y = d.log()
    return y


def layers():
    adept.manual_seed(5)
    model = adept.nn.Sequential(adept.nn.Linear(2, 2), adept.nn.Tanh(), adept.nn.Linear(2, 1))
    x = adept.tensor([[0.4, -1.3]], requires_grad=True)
    return (model(x).sin() ** 3).sum()


def not_finite():
    x = adept.tensor(0.0, requires_grad=True)
    return (x.sqrt() * 0.0 + 1.5).log()


def look_everywhere(view):
    """What is on the page while the student tries all that there is to try."""
    return view.evaluate(
        """root => {
            const seen = [], look = () => seen.push((EVERYTHING)(root));
            const press = key => root.dispatchEvent(new KeyboardEvent("keydown", {key}));
            const clickAll = selector => root.querySelectorAll(selector).forEach(each => {
                each.dispatchEvent(new MouseEvent("click", {bubbles: true}));
                look();
            });
            clickAll("[aria-label='Colour by'] button");
            for (const key of ["End", "o", "u", "i", "/", ...Array(10).fill("ArrowDown")]) {
                press(key);
                look();
                clickAll("[role=tab]");
            }
            clickAll("[data-goto]");
            ["Escape", "End"].forEach(press);
            return seen.join(" ");
        }""".replace("EVERYTHING", EVERYTHING)
    )


@pytest.mark.parametrize(("make", "steps"), [(chain, "ops"), (chain, "lines"), (layers, "ops")])
def test_nothing_gives_the_answer_away(quiz, make, steps):
    view = quiz(make, steps=steps)
    count, checked = adept.viz.graph(make(), steps=steps).steps, 0
    shown = adept.viz.backward(make(), steps=steps, quiz=True)
    for step in range(1, count + 1):
        question = shown._handle({"kind": "ask", "question": f"backward:{step}"})
        exact = question["answers"][f"backward:{step}"]["quiz"]["answer"]
        before, places = look_everywhere(view), view.locator(".adept-bars i")
        assert len(set(places.evaluate_all("bars => bars.map(bar => bar.style.cssText)"))) == 1
        expect(view).to_have_attribute("data-step", str(step - 1))
        readings = [f"{abs(exact):.{digits}g}" for digits in (3, 4)]
        known = view.locator(".adept-grad, .adept-elements").all_text_contents()
        is_new = exact != 1 and not any(readings[1] in text for text in known)  # sums pass it on
        assert answer(view, repr(exact))[0]
        if is_new:
            checked += 1
            assert not set(readings) & set(re.findall(r"\d+\.\d+", before)), step
            assert readings[1] not in before
            assert readings[1] in view.evaluate(EVERYTHING)
    assert checked >= 3
    shown.close()


def test_a_nan_is_not_announced_and_can_be_the_answer(quiz):
    view = quiz(not_finite)
    for text in ("2/3", "0.67", "0"):
        assert "NaN" not in look_everywhere(view)
        assert view.locator(".adept-alert, .adept-banner, [data-tone=bad]").count() == 0
        assert answer(view, text)[0]
    assert not answer(view, "0")[0]
    assert answer(view, "NaN")[0]


def test_an_element_of_a_matrix(quiz):
    def make():
        W = adept.tensor([[1.0, 2.0], [3.0, 4.0]], requires_grad=True)
        z = W @ adept.tensor([0.5, 3.0])
        return z @ adept.tensor([7.0, 2.0])

    view = quiz(make, step=1)
    assert "W[0, 1]" in view.locator("input.adept-answer").get_attribute("aria-label")
    assert "transposed" in answer(view, "1")[1]
    assert answer(view, "21")[0]


def test_in_a_notebook(lab):
    view = lab.view(
        "x = adept.tensor(0.7, requires_grad=True)\nh = x.sin()\ny = h.exp()\n"
        "view = %backward y --quiz\nview"
    )
    assert answer(view, "1.904")[0]
    lab.eventually("view.step", "1")
    click(view, "Descend")
    expect(view.locator(".adept-message")).to_contain_text("Finish the quiz")
    exact = math.exp(math.sin(0.7)) * math.cos(0.7)
    assert f"{exact:.4g}" not in lab.page.content()
    card(view, "x").locator(".adept-value").click()
    expect(view.locator(".adept-curve")).to_contain_text("y = 1.904")
    assert view.locator(".adept-tangent").count() == 0
    assert f"{exact:.4g}" not in lab.page.content()
    box = card(view, "x").locator(".adept-value").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    lab.page.mouse.move(x, y)
    lab.page.mouse.down()
    lab.page.mouse.move(x + 30, y)
    expect(card(view, "x").locator(".adept-value")).to_have_text("1")
    exact = math.exp(math.sin(1)) * math.cos(1)
    assert f"{exact:.4g}" not in lab.page.content()
    lab.page.mouse.up()
    expect(view.get_by_role("button", name="Reset")).to_have_attribute("aria-disabled", "false")
    view.locator("input.adept-answer").fill(f"{exact:.3g}")
    view.page.keyboard.press("Enter")
    expect(view.locator(".adept-score")).to_contain_text("2 of 2 right")


def test_the_upstream_gradient_is_shown_as_its_hook_left_it(quiz):
    def make():
        x = adept.tensor(2.0, requires_grad=True)
        h = x * x
        h.register_hook(lambda gradient: gradient * 10)
        y = h * 3
        return y

    view = quiz(make)
    assert answer(view, "3")[0]
    assert grad(view, "h") == "30"
    expect(view.locator(".adept-question")).to_contain_text("the hook <lambda> changed it")
    assert "from before the hook" in answer(view, "12")[1]
    assert "one of the 2 shares that h sends" in answer(view, "60")[1]
    card(view, "h").click()
    expect(view.locator(".adept-inspector")).to_contain_text("from 3 to 30")
    assert answer(view, "120")[0]


def test_only_steps_that_are_done_have_links(quiz):
    view = quiz(survey, step=3)
    run, links = (
        view.get_by_role("button", name="Run to here"),
        view.locator(".adept-origin button"),
    )
    card(view, "x_2").click(position={"x": 8, "y": 8})
    expect(links).to_have_count(2)
    assert [link.is_enabled() for link in links.all()] == [True, False]
    expect(run).to_be_hidden()
    card(view, "v4").click()
    run.click()
    expect(view).to_have_attribute("data-step", "2")
