"""Asking for a GPU that is not there. Each case is a fresh process with a stand-in for CuPy."""

import os
import subprocess
import sys

import pytest

import adept
from adept.backend.gpu.discovery import how_to_install_cupy

NO_CUPY = "import sys; sys.modules['cupy'] = None"
COUNTING = """
import sys, types
def getDeviceCount():
    {}
space = types.SimpleNamespace
sys.modules["cupy"] = space(cuda=space(runtime=space(getDeviceCount=getDeviceCount)))
"""
ASK = """
import adept
print(adept.cuda.is_available(), adept.cuda.device_count())
try:
    adept.ones(1, device="cuda:1")
except RuntimeError as error:
    print(error)
"""


def output_of(code, simulate=""):
    environment = {**os.environ, "ADEPT_SIMULATE_GPUS": simulate}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "setup, expected",
    [
        (NO_CUPY, ["False 0", "CuPy, which is not installed", "cupy-cuda13x[ctk]"]),
        (
            COUNTING.format("raise RuntimeError('cudaErrorInsufficientDriver')"),
            ["False 0", "no NVIDIA driver", "cudaErrorInsufficientDriver", "nvidia-smi"],
        ),
        (COUNTING.format("return 1"), ["True 1", "no cuda:1: this machine has one GPU, cuda:0"]),
    ],
    ids=["no-cupy", "no-driver", "no-such-index"],
)
def test_the_error_says_what_is_missing(setup, expected):
    output = output_of(setup + ASK)
    assert [part for part in [*expected, "adept.cuda.simulate("] if part not in output] == []


@pytest.mark.parametrize(
    "present, advice",
    [
        (["cupy-cuda12x"], "pip install 'cupy-cuda12x[ctk]>=14', and install no other"),
        (["cupy-cuda13x", "cupy-cuda12x"], "pip uninstall cupy-cuda12x cupy-cuda13x"),
    ],
)
def test_the_advice_never_adds_a_second_cupy(monkeypatch, present, advice):
    monkeypatch.setattr("importlib.metadata.packages_distributions", lambda: {"cupy": present})
    assert advice in how_to_install_cupy()


def test_the_environment_switches_the_simulation_on_without_loading_cupy():
    code = "import adept, sys; print(adept.ones(1).cuda(1), 'cupy' in sys.modules)"
    assert output_of(code, "2") == "tensor([1.], device='cuda:1 (simulated)') False\n"
    assert "ADEPT_SIMULATE_GPUS must be a number of GPUs, not 'yes'" in output_of(code, "yes")


def test_the_simulation_is_off_until_asked_for_and_can_be_switched_off():
    assert not adept.cuda.is_simulated()
    with adept.cuda.simulate(3):
        assert (adept.cuda.is_available(), adept.cuda.device_count()) == (True, 3)
        assert "Simulated" in adept.cuda.get_device_name(2)
        adept.cuda.set_device(2)
        with adept.cuda.simulate(1):
            assert adept.cuda.current_device() == 0
            with pytest.raises(RuntimeError, match="has one simulated GPU"):
                adept.ones(1, device="cuda:2")
        assert adept.cuda.current_device() == 2
        left = adept.ones(2, device="cuda")
    assert not adept.cuda.is_simulated()
    assert (left + 1).cpu().tolist() == [2, 2]  # its tensors can still be fetched


@pytest.mark.parametrize(
    "arguments, error",
    [
        ({"count": -1}, ValueError),
        ({"count": "2"}, TypeError),
        ({"memory_limit": -1}, ValueError),
        ({"memory_limit": "1GB"}, TypeError),
    ],
)
def test_bad_arguments_leave_the_simulation_off(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        adept.cuda.simulate(**arguments)
    assert not adept.cuda.is_simulated()
