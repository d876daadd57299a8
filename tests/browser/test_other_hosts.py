"""The stepper and a watch in hosts other than JupyterLab 4 in Chromium."""

import contextlib
import json
import secrets
import shutil

import pytest

from adept.viz.formatting.palette import stylesheet
from tests.browser.conftest import PRELUDE
from tests.browser.page import expect, grad, press
from tests.support import jupyter
from tests.support.needs import missing, need_module

STEPPER = """
with adept.record():
    out, _ = scenarios.neuron(adept)
adept.viz.backward(out)
"""
WATCH = """
from tests.live.training import network, train
model = network()
with adept.viz.watch(model) as w:
    train(model, 5)
"""


def write_notebook(path, *sources):
    cell = {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    cells = [{**cell, "source": source} for source in sources]
    notebook = {"cells": cells, "metadata": {"kernelspec": kernel}}
    path.write_text(json.dumps({**notebook, "nbformat": 4, "nbformat_minor": 4}))


@contextlib.contextmanager
def opened(browser, folder, command, route):
    """The page of a server. Both take {port} and {token}."""
    known = {"port": jupyter.free_port(), "token": secrets.token_hex(8)}
    with (
        jupyter.serving(folder, [each.format(**known) for each in command], known["port"]),
        browser.new_context(viewport={"width": 1280, "height": 1400}) as context,
    ):
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.goto(f"http://127.0.0.1:{known['port']}/{route.format(**known)}", timeout=120_000)
        yield page


def check_both_widgets(page):
    view = page.locator(".adept-view").first
    view.wait_for()
    press(view, "End")
    assert grad(view, "w") == "−0.4757"
    expect(view.locator(".adept-node").last).to_be_in_viewport(ratio=1)
    view.get_by_text("Check this step").click()
    expect(view).to_contain_text("finite differences")
    view.get_by_role("button", name="Export").click()
    with page.expect_download() as download:  # which only the kernel can make
        view.get_by_role("menuitem", name="SVG").click()
    assert download.value.suggested_filename.endswith(".svg")
    expect(page.locator(".adept-watch-heading")).to_have_text("Sequential finished · 5 iterations")
    expect(page.get_by_role("img", name="Gradient norm by iteration")).to_be_visible()
    expect(page.locator(".adept-still").filter(visible=True)).to_have_count(0)


def check_the_watch_opens(page):
    expect(page.locator(".adept-still")).to_have_count(2)
    page.get_by_role("button", name="Open iteration 4").click()
    expect(page.locator(".adept-view")).to_have_count(2)


def is_dark(page):
    return (
        page.locator(".adept-view").first.evaluate("view => getComputedStyle(view).colorScheme")
        == "dark"
    )


def test_voila(browser, tmp_path):
    need_module("voila")
    write_notebook(tmp_path / "voila.ipynb", PRELUDE, STEPPER, WATCH)
    command = ["voila", "voila.ipynb", "--no-browser", "--port={port}", "--token={token}"]
    with opened(browser, tmp_path, [*command, "--theme=dark"], "?token={token}") as page:
        check_both_widgets(page)
        check_the_watch_opens(page)
        assert is_dark(page)


def test_marimo(browser, tmp_path):
    need_module("marimo")
    cells = ("import adept\nfrom tests.support import scenarios", STEPPER, WATCH, "w.graph()")
    script = "import marimo\napp = marimo.App(width='full')\n"
    for cell in cells:
        script += "@app.cell\ndef _():\n" + "".join(f"    {line}\n" for line in cell.splitlines())
    (tmp_path / "app.py").write_text(script)
    (tmp_path / "pyproject.toml").write_text("[tool.marimo.display]\ntheme = 'dark'")
    command = ["marimo", "run", "app.py", "--headless", "--port={port}", "--token-password={token}"]
    with opened(browser, tmp_path, command, "?access_token={token}") as page:
        check_both_widgets(page)
        assert is_dark(page)
        expect(page.locator("img.adept-figure")).to_be_visible()
        expect(page.get_by_text("Open iteration 4 in another cell")).to_be_visible()


def test_firefox(server, tmp_path):
    """Playwright drives only its own build of Firefox, so this uses Mozilla's driver."""
    driver, marionette = (
        need_module("marionette_driver"),
        need_module("marionette_driver.marionette"),
    )
    binary = shutil.which("firefox-esr") or shutil.which("firefox") or missing("needs Firefox")
    write_notebook(server.folder / "firefox.ipynb", PRELUDE, STEPPER, WATCH)
    firefox = marionette.Marionette(
        bin=binary,
        headless=True,
        port=jupyter.free_port(),
        workspace=str(tmp_path),
        gecko_log=str(tmp_path),
    )

    def until(expression):
        script = f"const $ = css => document.querySelector(css); return {expression}"
        return driver.Wait(firefox, timeout=90).until(
            lambda _: firefox.execute_script(script, sandbox=None), message=expression
        )

    try:
        firefox.start_session()
        firefox.set_window_rect(width=1280, height=1800)
        firefox.navigate(f"{server.url}/doc/tree/firefox.ipynb?token={server.token}")
        until(
            f"window.jupyterapp && {jupyter.KERNEL}?.status === 'idle' && !$('#jupyterlab-splash')"
        )
        until("Boolean(jupyterapp.commands.execute('notebook:run-all-cells'))")
        until("$('.adept-watch-heading')?.textContent.includes('finished · 5 iterations')")
        until("$('.adept-view')").send_keys(driver.keys.Keys.END)
        until("$('.adept-node[data-name=w] .adept-grad').textContent === '−0.4757'")
        until("$('.adept-still') && !$('.adept-still').checkVisibility()")
        until("$('.adept-watch button')").click()
        until("document.querySelectorAll('.adept-view').length === 2")
    finally:
        firefox.quit(clean=True, in_app=False)


@pytest.mark.colab
def test_notebook_6_with_ipywidgets_7(browser, tmp_path):
    cell = "x = adept.tensor([0.0, 4.0], requires_grad=True)\nloss = x.sqrt().sum()\n"
    write_notebook(
        tmp_path / "classic.ipynb", PRELUDE, STEPPER, WATCH, cell + "print(adept.diagnose(loss))"
    )
    command = ["notebook", "--no-browser", "--allow-root", "--port={port}", "--ip=127.0.0.1"]
    route = "notebooks/classic.ipynb?token={token}"
    with opened(browser, tmp_path, [*command, "--NotebookApp.token={token}"], route) as page:
        page.wait_for_function("window.Jupyter?.notebook?.kernel?.widget_manager")
        page.wait_for_function("Jupyter.notebook.kernel.info_reply.status")
        page.evaluate("Jupyter.notebook.execute_all_cells()")
        check_both_widgets(page)
        check_the_watch_opens(page)
        expect(page.locator(".output_stdout")).to_contain_text("Cell [4], line 2")


@pytest.mark.parametrize(
    "page_markup, dark",
    [
        ("<html theme=dark><body>", True),
        ("<html theme=light><body>", False),
        ("<body class=vscode-dark>", True),
        ("<body class=vscode-high-contrast>", True),
        ("<body class='vscode-high-contrast vscode-high-contrast-light'>", False),
    ],
)
def test_the_themes_of_colab_and_vs_code(browser, page_markup, dark):
    with browser.new_context() as context:
        page = context.new_page()
        page.set_content(
            f"{page_markup}<style>{stylesheet()}</style><p class='adept-view adept-themed'>"
        )
        assert is_dark(page) == dark
