import json
import re

import pytest

from tests.browser.conftest import PRELUDE
from tests.browser.page import expect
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

    cell.get_by_role("button", name=f"Open iteration {fault}").first.click()
    cell.locator(".adept-view").get_by_text("sqrt").first.wait_for(state="attached")
    assert "Step 0 of 10" in lab.view("w.open()").locator(".adept-counter").inner_text()

    lab.command("docmanager:save")
    (server.folder / "watched.ipynb").write_bytes((server.folder / lab.name).read_bytes())
    reopened = jupyter.Notebook(browser, server, "watched.ipynb")
    reopened.page.get_by_alt_text(f"Iteration {fault} went non-finite").wait_for()
    reopened.context.close()


LOOP = """
import pathlib, time, ipywidgets
from IPython.display import clear_output
from tests.live.training import network, train
model = network()
{before}
with adept.viz.watch(model) as w:
    for turn in range({turns}):
        train(model, 1)
        {each}
"""


def loop(each="pass", turns=5, before=""):
    return LOOP.format(each=each, turns=turns, before=before)


def saved_outputs(notebook):
    notebook.command("docmanager:save")
    return json.loads((notebook.server.folder / notebook.name).read_text())["cells"][-1]["outputs"]


@pytest.mark.parametrize(
    "each",
    [
        "clear_output(wait=True); print('turn', turn)",
        "clear_output(); print('turn', turn)",
        "with log: clear_output(wait=True); print('turn', turn)",
    ],
)
def test_the_charts_outlive_clear_output_and_show_once(lab, each):
    cell = lab.run(loop(each, before="log = ipywidgets.Output(); display(log)"))
    expect(cell.locator(".adept-watch-heading")).to_have_text("Sequential finished · 5 iterations")
    expect(cell.get_by_text("turn 4")).to_be_visible()
    pictures = [each for each in saved_outputs(lab) if "image/svg+xml" in each.get("data", {})]
    assert len(pictures) == 1 and "finished · 5 iterations" in str(pictures)


@pytest.fixture(scope="module")
def strict_server(browser, tmp_path_factory):
    """It drops messages beyond 50 a second, which even a slow machine can send."""
    limit = "--ZMQChannelsWebsocketConnection.iopub_msg_rate_limit=50"
    with jupyter.Server(tmp_path_factory.mktemp("strict"), options=[limit]) as server:
        yield server


def test_the_end_of_a_run_arrives_although_the_server_dropped_it(browser, strict_server):
    notebook = jupyter.Notebook(browser, strict_server)
    notebook.run(PRELUDE)
    wait = 'while not pathlib.Path("flood").exists(): time.sleep(0.01)'
    flood = f"{wait}\n        for _ in range(100): bar.value += 1"
    cell = notebook.start(loop(flood, before="bar = ipywidgets.IntText()"))
    # At the server's notice JupyterLab discards all that it has yet to handle, even a new widget.
    cell.locator(".adept-watch-heading").wait_for()
    (strict_server.folder / "flood").touch()
    expect(cell.get_by_text("IOPub message rate exceeded").first).to_be_visible()
    expect(cell.locator(".adept-watch-heading")).to_contain_text("finished · 5 iterations")
    assert "finished · 5 iterations" in str(saved_outputs(notebook))
    notebook.close()


def test_running_the_cell_again_frees_the_old_run_but_not_one_that_is_held(lab):
    before = "import weakref; runs = globals().get('runs', [])"
    cell = lab.run(loop(before=before) + "runs.append(weakref.ref(w))\nheld = runs[0]()")
    for _ in range(3):
        lab.command("notebook:run-cell")
    assert lab.evaluate("[run() is not None for run in runs]") == "[True, False, False, True]"
    assert lab.evaluate("held.graph().steps == w.graph().steps") == "True"
    expect(cell.locator(".adept-watch")).to_be_visible()


def test_a_run_that_is_cut_off_leaves_its_charts_so_far(lab):
    cell = lab.start(loop("time.sleep(0.05)", turns=10**6))
    cell.get_by_role("img", name="Gradient norm by iteration").wait_for()
    assert "Gradient norm" in str(saved_outputs(lab))
    # In this order: a restart would cancel what a new page asks of a busy kernel, as a page error.
    lab.restart()
    lab.page.reload()
    lab.wait_until("idle")
    charts = lab.page.get_by_alt_text("Sequential · training")
    expect(charts).to_be_visible()
    own_cell = lab.page.locator(".jp-Cell", has=charts)  # earlier tests left other widgets
    absent = own_cell.get_by_text(re.compile("model not found|Loading widget"))
    expect(absent.last).to_be_attached()
    expect(absent.filter(visible=True)).to_have_count(0)
