"""Which GPUs there are: the simulated ones if they are switched on, else CuPy's."""

from __future__ import annotations

import functools
import os
import threading
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend
    from adept.backend.gpu.simulated import SimulatedBackend

_OR_SIMULATE = "To try GPU code without one, call adept.cuda.simulate() first."


class Simulation(NamedTuple):
    gpus: int  # 0 when it is off
    memory_limit: int | None = None


class _Selection(threading.local):
    index = 0  # the GPU that a bare "cuda" means


selection = _Selection()
_simulation: Simulation | None = None  # None until the environment has been read


def simulation() -> Simulation:
    global _simulation
    if _simulation is None:
        text = os.environ.get("ADEPT_SIMULATE_GPUS", "").strip() or "0"
        if not text.isdecimal():
            raise ValueError(f"ADEPT_SIMULATE_GPUS must be a number of GPUs, not {text!r}.")
        _simulation = Simulation(int(text))
    return _simulation


def set_simulation(wanted: Simulation) -> None:
    global _simulation
    _simulation = wanted
    for index in range(wanted.gpus):
        _simulated(index).memory_limit = wanted.memory_limit
    if selection.index >= wanted.gpus:
        selection.index = 0


def count() -> int:
    return simulation().gpus or _probe()[0]


def backend(index: int) -> GpuBackend:
    """The backend of `cuda:<index>`. If there is none, the error says why."""
    simulated, present = simulation().gpus, count()
    if not present:
        raise RuntimeError(f"{_probe()[1]} {_OR_SIMULATE}")
    if index >= present:
        kind = "simulated GPU" if simulated else "GPU"
        there = f"one {kind}, cuda:0" if present == 1 else f"{present} {kind}s"
        there += f", cuda:0 to cuda:{present - 1}" if present > 1 else ""
        raise RuntimeError(
            f"There is no cuda:{index}: this machine has {there}. "
            f"adept.cuda.simulate({index + 1}) gives enough simulated ones."
        )
    return _simulated(index) if simulated else _real(index)


@functools.cache
def _simulated(index: int) -> SimulatedBackend:
    from adept.backend.gpu.simulated import SimulatedBackend

    return SimulatedBackend(index)


@functools.cache
def _real(index: int) -> GpuBackend:
    from adept.backend.gpu.cupy_backend import CupyBackend

    return CupyBackend(index)


def how_to_install_cupy(is_absent: bool = False) -> str:
    """Each CUDA has a CuPy package of its own, and two of them overwrite each other's files."""
    from importlib import metadata  # slow to import

    present = [] if is_absent else sorted(set(metadata.packages_distributions().get("cupy", ())))
    if len(present) > 1:
        return f"Run pip uninstall {' '.join(present)}, and install only one of them again."
    if present:
        return f"Run pip install '{present[0]}[ctk]>=14', and install no other CuPy beside it."
    return "Run pip install 'cupy-cuda13x[ctk]', or cupy-cuda12x if nvidia-smi shows CUDA 12."


@functools.cache
def _probe() -> tuple[int, str]:
    """How many real GPUs there are, and if none, why."""
    try:
        import cupy
    except ImportError as error:
        absent = isinstance(error, ModuleNotFoundError) and error.name == "cupy"
        state = "is not installed" if absent else f"failed to load ({str(error).strip()})"
        return 0, f"A GPU needs CuPy, which {state}. {how_to_install_cupy(absent)}"
    try:
        # Importing CuPy succeeds even with no driver. Counting is the first thing that fails.
        found, detail = cupy.cuda.runtime.getDeviceCount(), "it counts none"
    except RuntimeError as error:
        found, detail = 0, str(error)
    return found, (
        f"CuPy is installed, but found no NVIDIA driver with a GPU to use ({detail}). Install or "
        "update the driver, and check that nvidia-smi lists a GPU and that CUDA_VISIBLE_DEVICES "
        "does not hide it."
    )
