import ipywidgets
import pytest

import adept


@pytest.fixture
def recording():
    with adept.record() as trace:
        yield trace


@pytest.fixture(autouse=True)
def close_widgets():
    yield
    ipywidgets.Widget.close_all()
