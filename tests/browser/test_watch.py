from tests.support import jupyter

TRAINING = """
import pathlib, time
from tests.live.training import nan_gradient, network, train
model = network()
with adept.viz.watch(model) as w:
    while not pathlib.Path("go-on").exists():
        train(model, 1)
        time.sleep(0.01)
    train(model, 3, spoil={1: nan_gradient})
"""


def test_watching_a_run_opening_its_fault_and_reading_it_without_a_kernel(lab, browser, server):
    cell = lab.start(TRAINING)
    heading = cell.locator(".adept-watch-heading")
    cell.get_by_role("img", name="Gradient norm by iteration").wait_for()
    first = heading.inner_text()
    assert "training" in first
    heading.filter(has_not_text=first).wait_for()
    assert not cell.locator(".adept-watch button").is_visible()

    (server.folder / "go-on").touch()
    heading.filter(has_text="finished").wait_for()
    fault = f"{int(lab.evaluate('w.first_non_finite')):,}"
    assert f"Iteration {fault} went non-finite" in cell.locator(".adept-watch").inner_text()
    still = cell.locator(".adept-still img")
    still.wait_for(state="attached")
    assert not still.is_visible()

    cell.get_by_role("button", name=f"Open iteration {fault}").click()
    cell.locator(".adept-view").get_by_text("sqrt").first.wait_for(state="attached")
    assert "Step 0 of 10" in lab.view("w.open()").locator(".adept-counter").inner_text()

    lab.command("docmanager:save")
    (server.folder / "watched.ipynb").write_bytes((server.folder / lab.name).read_bytes())
    reopened = jupyter.Notebook(browser, server, "watched.ipynb")
    reopened.page.get_by_alt_text(f"Iteration {fault} went non-finite").wait_for()
    reopened.context.close()
