"""Simulated GPUs that run the hand-written kernels: their own CUDA source, compiled for the host.

This checks values, indices and barriers. That NVRTC accepts the source is for the dry run to check.
"""

import contextlib
import ctypes
import functools
import hashlib
import math
import os
import shutil
import subprocess
import threading
from pathlib import Path
from unittest import mock

import numpy as np

import adept
from adept.backend.gpu.simulated import SimulatedBackend
from tests.support.needs import missing

HEADER = Path(__file__).with_name("cuda_on_host.h")
CACHE = Path(__file__).parents[2] / ".pytest_cache" / "kernels"
MOST_BLOCKS, MOST_THREADS = (2**31 - 1, 65535, 65535), (1024, 1024, 64)
# As NVRTC does, these make one multiply-add of a product and a sum, if the CPU has one.
CONTRACTING = "-O2 -fno-semantic-interposition -march=native -ffp-contract=fast"

options = ""  # further ones for the compiler
launched = []  # the names of the kernels that have run since `emulated_gpus` was entered
_one_at_a_time = threading.Lock()


@functools.cache
def compiled(source, name, options):
    compiler = shutil.which("g++") or missing("needs g++")
    waits = "__syncthreads" in source or "__shfl" in source
    program = f"{HEADER.read_text()}\n{source}\nENTRY({name}, {int(waits)})  // {options}\n"
    library = CACHE / f"{hashlib.sha256(program.encode()).hexdigest()[:32]}.so"
    if not library.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        draft = library.with_suffix(f".{os.getpid()}")
        flags = "-x c++ -std=c++17 -shared -fPIC -pipe -nostdlib -fno-exceptions -fno-gnu-unique"
        flags += f" {options}"
        command = [compiler, *flags.split(), "-o", draft, "-", "-lm", "-lc", "-lgcc"]
        done = subprocess.run(command, input=program, text=True, capture_output=True)
        assert done.returncode == 0, done.stderr
        draft.replace(library)
    run = ctypes.CDLL(str(library)).run
    run.restype = ctypes.c_char_p
    return run


def launch_source(gpu, source, name, blocks, threads, arguments):
    blocks, threads = (*blocks, 1, 1)[:3], (*threads, 1, 1)[:3]
    assert all(0 < n <= most for n, most in zip(blocks + threads, MOST_BLOCKS + MOST_THREADS))
    assert math.prod(threads) <= 1024
    assert sum(-(-len(each) // 8) * 8 for each in arguments) <= 4096, "the arguments are too large"
    launched.append(name)
    count = len(arguments)
    with _one_at_a_time:
        error = compiled(source, name, options)(
            (ctypes.c_uint * 6)(*blocks, *threads),
            (ctypes.c_char_p * count)(*arguments),
            (ctypes.c_long * count)(*map(len, arguments)),
        )
    assert error is None, f"{name}: {error.decode()}"


def _spoiled(empty):
    """`xp.empty`, with values that show if a kernel leaves any of them."""

    def function(*args, **kwargs):
        array = empty(*args, **kwargs)
        if hasattr(array, "_data"):
            array._data[...] = 123 if array.dtype.kind in "biu" else np.nan
        return array

    return function


@contextlib.contextmanager
def emulated_gpus():
    launched.clear()
    xp = SimulatedBackend.xp
    with (
        adept.cuda.simulate(2),
        mock.patch.multiple(SimulatedBackend, runs_cuda=True, launch_source=launch_source),
        mock.patch.multiple(xp, empty=_spoiled(xp.empty), empty_like=_spoiled(xp.empty_like)),
    ):
        yield
