import pytest

from adept.graph.state import local
from tests.support.needs import need_module


@pytest.fixture(scope="session")
def torch():
    """PyTorch, as an oracle."""
    module = need_module("torch")
    module.set_num_threads(1)
    return module


@pytest.fixture(params=["cpu"])
def device(request):
    return request.param


@pytest.fixture(autouse=True)
def thread_state_is_left_as_found():
    state = local.state
    before = {field: getattr(state, field) for field in state.__slots__}
    yield
    assert {field: getattr(state, field) for field in state.__slots__} == before
