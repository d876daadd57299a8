"""The simulation's strictness, without CuPy. The dry run holds the same probes to the real one."""

import copy
import pickle

import pytest

import adept
from adept.backend.gpu.simulated_array import NotOnGpuError
from tests.devices.probes import ALIKE, REFUSED, TRAPS, run_probe

pytestmark = pytest.mark.usefixtures("simulated_gpus")


def refuses(probe):
    return "refused" in run_probe(probe, lambda: 0)


def test_it_runs_what_is_safe_on_a_gpu():
    assert [probe for probe in ALIKE if refuses(probe)] == []


def test_it_refuses_the_rest():
    assert [probe for probe in REFUSED + TRAPS if not refuses(probe)] == []


def test_arithmetic_must_select_its_gpu_first():
    array = adept.ones(2, device="cuda:1")._array
    with pytest.raises(NotOnGpuError, match=r"inside backend\.run"):
        array + array


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_tensor_stays_on_its_gpu(duplicate):
    twin = duplicate(adept.tensor([1.0, 2.0], device="cuda:1"))
    assert ((twin * 2).tolist(), twin.device.label) == ([2, 4], "cuda:1 (simulated)")
