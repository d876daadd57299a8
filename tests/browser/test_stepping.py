"""The widget in real JupyterLab: keys in, numbers out."""

import base64

import pytest

import adept
from tests.browser.page import card, choose, expect, frames, grad, press
from tests.support import scenarios
from tests.viz.looking import number

NEURON = """x = adept.tensor(2.0)
w = adept.tensor(-0.5, requires_grad=True)
b = adept.tensor(1.4, requires_grad=True)
z = w * x + b
h = z.tanh()
out = h * w
view = %backward out
view"""


@pytest.fixture
def view(lab):
    return lab.view(NEURON)


def test_the_keys_step_through_the_neuron(view):
    expect(view).to_have_attribute("data-step", "0")
    assert [grad(view, name) for name in ("out", "w", "x")] == ["1", "pending", "none"]
    places = frames(view)
    press(view, "ArrowRight")
    assert (grad(view, "h"), grad(view, "w")) == ("−0.5", "0.3799")
    expect(card(view, "w")).to_contain_text("1 of 2 received")
    expect(card(view, "out")).to_have_attribute("data-state", "active")
    press(view, "End")
    assert (grad(view, "w"), grad(view, "b")) == ("−0.4757", "−0.4278")
    expect(view.locator(".adept-source mark")).to_have_text("w * x")
    expect(view.locator(".adept-formulas")).to_contain_text("×2=−0.8556so far 0.3799 → −0.4757")
    shares = view.locator(".adept-edge-label").all_text_contents()
    assert sorted(shares) == sorted(["−0.8556", "0.3799", "−0.5", *["−0.4278"] * 3])
    assert frames(view) == places
    press(view, "ArrowLeft")
    assert grad(view, "w") == "0.3799"
    press(view, "Home", " ")
    expect(view).to_have_attribute("data-step", "4")
    expect(view.get_by_role("button", name="Play")).to_be_visible()


def test_the_page_places_edges_and_their_labels_as_a_figure_does(lab):
    view = lab.view("out, _ = scenarios.neuron(adept)\n%backward out")
    press(view, "ArrowRight", "ArrowRight")
    with adept.record():
        out, _ = scenarios.neuron(adept)
    canvas = adept.viz.backward(out)._shown.current
    figures = [canvas.picture.at(layout, 2) for layout in canvas._layouts()]
    placed = view.locator(".adept-edge :is(path, polygon), .adept-edge-label > g").evaluate_all(
        """parts => parts.map(part => [...part.attributes].find(
            each => ["d", "points", "transform"].includes(each.name)).value)"""
    )
    assert len(placed) > 2 * len(canvas.scene.edges)
    assert any(all(f'="{each}"' in figure for each in placed) for figure in figures)


def test_buttons_and_the_scrubber(view):
    for name, step in [("Step", 1), ("Last step", 4), ("Back", 3), ("First step", 0)]:
        view.get_by_role("button", name=name, exact=True).click()
        expect(view).to_have_attribute("data-step", str(step))
    view.locator(".adept-bars i").nth(2).click()
    expect(view.get_by_role("slider")).to_have_attribute("aria-valuenow", "3")
    expect(view.locator(".adept-spoken")).to_contain_text("Step 3 of 4. Back through z")


def test_the_gradient_travels_along_the_edge(view):
    view.evaluate(
        """root => new MutationObserver(() => {
            const dot = root.querySelector(".adept-pulse");
            if (dot) root.dataset.pulses ??= dot.getAnimations().length;
        }).observe(root.querySelector("svg[role=group]"), {childList: true, subtree: true})"""
    )
    press(view, "ArrowRight")
    expect(view).to_have_attribute("data-pulses", "1")


def test_step_and_selection_reach_python_and_back(lab, view):
    press(view, "ArrowRight", "ArrowRight")
    card(view, "w").click()
    expect(view.locator(".adept-origin")).to_contain_text("out = h * w10.3799")
    expect(card(view, "x")).to_have_class("adept-node adept-faded")
    lab.eventually("view.step, view.selected.item(), w.grad", "(2, -0.5, None)")
    lab.evaluate("setattr(view, 'step', 4)")
    expect(view).to_have_attribute("data-step", "4")
    lab.run("import asyncio\nawait asyncio.sleep(0)")
    press(view, "ArrowLeft")
    lab.eventually("view.step", "3")


def test_stepping_needs_no_kernel(lab, view):
    lab.start("import time\nwhile True: time.sleep(0.05)")
    press(view, "End")
    assert grad(view, "w") == "−0.4757"
    expect(view.locator(".adept-formulas")).to_contain_text("−0.8556")
    lab.interrupt()


def test_the_export_button_gives_the_same_svg(lab, view):
    press(view, "ArrowRight", "ArrowRight")
    view.get_by_role("button", name="Export").click()
    with lab.page.expect_download() as download:
        view.get_by_role("menuitem", name="SVG").click()
    lab.evaluate("adept.viz.graph(out, 2).save('expected.svg')")
    assert download.value.path().read_bytes() == (lab.server.folder / "expected.svg").read_bytes()


def test_widgets_on_one_page_do_not_clash(lab):
    cell = lab.run(NEURON + "\ndisplay(view, adept.viz.backward(z * 2))")
    first, second = cell.locator(".adept-view").nth(0), cell.locator(".adept-view").nth(1)
    press(second, "End")
    assert (grad(first, "w"), grad(second, "w")) == ("pending", "4")
    assert cell.locator(".adept-view [id]").count() == 0


def test_pan_zoom_and_fit_leave_the_wheel_to_the_notebook(lab, view):
    mouse, start = lab.page.mouse, frames(view)[0]
    card(view, "z").hover()
    taken = view.locator(".adept-stage").evaluate(
        """stage => [false, true].map(ctrlKey => !stage.dispatchEvent(
            new WheelEvent("wheel", {deltaY: -40, ctrlKey, cancelable: true, bubbles: true})))"""
    )
    assert taken == [False, True]
    zoomed = frames(view)[0]
    assert zoomed[2] > 1.2 * start[2]
    box = view.locator(".adept-stage").bounding_box()
    mouse.move(box["x"] + 300, box["y"] + 8)
    mouse.down()
    mouse.move(box["x"] + 350, box["y"] + 8)
    mouse.up()
    assert frames(view)[0][0] == pytest.approx(zoomed[0] + 50, abs=1)
    choose(view, "Fit")
    lab.page.wait_for_function("document.getAnimations().every(a => !a.transitionProperty)")
    assert frames(view)[0] == pytest.approx(start, abs=1)


def test_cards_can_be_selected_by_keyboard(view):
    press(view, "ArrowDown", "ArrowDown")
    expect(view.locator(".adept-selected")).to_have_attribute("data-name", "h")
    expect(view.locator(".adept-spoken")).to_contain_text("Selected: h, = tanh(z), cpu, tanh")
    press(view, "Escape")
    expect(view.locator(".adept-selected")).to_have_count(0)


def test_it_follows_the_theme(lab, view):
    name = card(view, "h").locator(".adept-name")
    expect(name).to_have_css("fill", "rgb(27, 32, 48)")
    lab.set_theme("dark")
    expect(name).to_have_css("fill", "rgb(232, 234, 240)")
    lab.set_theme("light")


def test_a_figure_follows_the_theme_unless_it_is_given_one(lab, view):
    pictures = [lab.run(f"%graph out {option}").locator("img") for option in ("", "--theme light")]

    def corners():
        """How bright each picture is on the screen, at its top left."""
        shots = [base64.b64encode(picture.screenshot()).decode() for picture in pictures]
        read = """async shot => {
            const image = Object.assign(new Image(), {src: `data:image/png;base64,${shot}`});
            await image.decode();
            const pen = new OffscreenCanvas(9, 9).getContext("2d");
            pen.drawImage(image, 0, 0);
            return pen.getImageData(4, 4, 1, 1).data[0];
        }"""
        return [lab.page.evaluate(read, shot) for shot in shots]

    assert corners() == [0xFA, 0xFA]
    lab.set_theme("dark")
    in_dark = corners()
    lab.set_theme("light")
    assert in_dark == [0x11, 0xFA]


def test_names_stay_text(lab):
    name = "<img src=x onerror=alert(1)>"
    view = lab.view(
        f"t = adept.ones(2, requires_grad=True)\nt.name = {name!r}\n%backward (t * t).sum()"
    )
    press(view, "End")
    expect(view.locator(".adept-inspector h4")).to_contain_text(name)
    assert view.locator("img[src=x]").count() == 0


@pytest.mark.parametrize("name, arguments", [("scalar_mlp", ()), ("recurrent", (5,))])
def test_scenarios_show_the_steppers_numbers_at_every_step(lab, name, arguments):
    view = lab.view(f"loss, _ = scenarios.{name}(adept, *{arguments})\n%backward loss")
    stepper = adept.Stepper(getattr(scenarios, name)(adept, *arguments)[0])
    for step in stepper:
        press(view, "ArrowRight")
        expect(view.locator(".adept-explanation h4")).to_contain_text(step.op)
        if name == "scalar_mlp":
            shown = view.locator(".adept-formulas math:last-child > mn").all_text_contents()
            assert [number(text) for text in shown] == pytest.approx(
                [c.item() for c in step.contributions], 1e-3
            )
        else:
            shown = view.locator(".adept-node[data-state=active] .adept-grad").text_content()
            assert number(shown.strip("‖")) == pytest.approx(step.upstream.norm().item(), 0.05)
    expect(view).to_have_attribute("data-step", str(len(stepper)))
    assert not view.locator(".adept-node[data-state=pending]").count()
