import sys
import warnings

import ipywidgets
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import adept
from tests.viz.shell import run


@pytest.fixture
def recording():
    with adept.record() as trace:
        yield trace


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # the shell replaces it
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.display_formatter.active_types = shell.display_formatter.format_types
    run(shell, "%load_ext adept\nimport adept")
    yield shell
    shell.run_line_magic("unload_ext", "adept")
    InteractiveShell.clear_instance()


@pytest.fixture(autouse=True)
def close_widgets():
    yield
    with warnings.catch_warnings(action="ignore"):  # ipywidgets 7 has no close_all
        for widget in list(ipywidgets.Widget.widgets.values()):
            widget.close()
