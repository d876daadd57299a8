import gc
import sys
from collections import defaultdict

import pytest

import adept
from adept.graph.state import local
from tests.support import emulation
from tests.support.needs import need_module

DEVICE_IDS = {"cpu": "cpu", "simulated": "cuda:0", "emulated": "kernels", "cuda": "real-cuda:0"}


@pytest.fixture(scope="session")
def torch():
    """PyTorch, as an oracle."""
    module = need_module("torch")
    module.set_num_threads(1)
    gc.collect()
    gc.freeze()
    return module


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        action="append",
        choices=list(DEVICE_IDS),
        help="where tests that take `device` run; may be repeated (default: cpu and simulated)",
    )
    parser.addoption(
        "--compile-kernels",
        action="store_true",
        help="have the CuPy dry run also compile every kernel, which is slow until they are cached",
    )
    parser.addoption(
        "--cases", type=int, metavar="N", help="run at most N cases of each test, evenly spread"
    )


def chosen_devices(config):
    return config.getoption("--device") or ["cpu", "simulated"]


def pytest_configure(config):
    if "cuda" in chosen_devices(config):
        try:
            with adept.cuda.simulate(0):
                adept.cuda.synchronize()
        except RuntimeError as error:
            raise pytest.UsageError(f"--device cuda needs a real GPU. {error}") from None
        adept.backends.cudnn.allow_tf32 = False  # the tolerances are float32's


def pytest_generate_tests(metafunc):
    marks = metafunc.definition.iter_markers("parametrize")
    own = {name.strip() for mark in marks for name in _names(mark.args[0])}
    if "device" in metafunc.fixturenames and "device" not in own:
        kinds = chosen_devices(metafunc.config)
        metafunc.parametrize("device", kinds, ids=DEVICE_IDS.get, indirect=True)


def pytest_collection_modifyitems(config, items):
    if most := config.getoption("--cases"):
        cases = defaultdict(list)
        for item in items:
            cases[item.nodeid.partition("[")[0]].append(item)
        items[:] = [item for each in cases.values() for item in each[:: -(-len(each) // most)]]


def pytest_collection_finish():
    gc.freeze()  # or each full collection would go through tens of thousands of tests


def _names(argnames):
    return argnames.split(",") if isinstance(argnames, str) else argnames


@pytest.fixture
def device(request):
    """Each device in turn: "cpu", then "cuda:0", which is one of two simulated GPUs."""
    if request.param == "cpu":
        return "cpu"
    if request.param == "emulated":
        return request.getfixturevalue("kernel_gpu")
    adept.cuda.simulate(2 if request.param == "simulated" else 0)
    return "cuda:0"


@pytest.fixture
def kernel_gpu(request):
    """The name "cuda:0", where hand-written kernels run: under `--device cuda` on a real GPU."""
    if "cuda" in chosen_devices(request.config):
        yield "cuda:0"
    else:
        with emulation.emulated_gpus():
            yield "cuda:0"


@pytest.fixture
def gpu(request):
    """The name "cuda:0": real under `--device cuda`, else one of two simulated GPUs."""
    if "cuda" not in chosen_devices(request.config):
        adept.cuda.simulate(2)
    return "cuda:0"


@pytest.fixture
def is_real(request):
    """Whether `gpu` and `kernel_gpu` are hardware."""
    return "cuda" in chosen_devices(request.config)


@pytest.fixture
def simulated_gpus():
    """Two simulated GPUs, whatever hardware there is."""
    adept.cuda.simulate(2)
    return "cuda:0", "cuda:1"


@pytest.fixture(autouse=True)
def simulation_starts_and_ends_off():
    with adept.cuda.simulate(0):
        yield


@pytest.fixture(autouse=True)
def thread_state_is_left_as_found():
    state = local.state
    before = {field: getattr(state, field) for field in state.__slots__}
    yield
    assert {field: getattr(state, field) for field in state.__slots__} == before


@pytest.fixture(autouse=True)
def pytorch_is_left_without_modes():
    yield
    torch = sys.modules.get("torch")
    assert torch is None or not torch._C._len_torch_function_stack()
