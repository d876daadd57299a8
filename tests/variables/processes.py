"""Running real processes, and seeing what they leave behind."""

import gc
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from pathlib import Path

import pytest

from adept.backend import shared_memory

ROOT = Path(__file__).parents[2]
PATIENCE = 120  # seconds, after which a test counts as hung
AS_SCRIPT = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"


@pytest.fixture
def segments(monkeypatch):
    """A directory that holds this test's segments alone. It must be empty at the end."""
    directory = tempfile.mkdtemp(prefix="adept-test-", dir=shared_memory.DIRECTORY)
    monkeypatch.setattr(shared_memory, "DIRECTORY", directory)
    monkeypatch.setenv("ADEPT_SHARED_MEMORY_DIR", directory)
    yield Path(directory)
    if os.listdir(directory):
        gc.collect()  # a class that the test defined may still hold a tensor
    left = os.listdir(directory)
    shared_memory._cleaners.pop(directory, None)  # which ends it
    shutil.rmtree(directory)
    assert left == []


def eventually_empty(directory):
    """Wait for a clean-up that goes on after its program has ended."""
    deadline = time.monotonic() + PATIENCE
    while os.listdir(directory) and time.monotonic() < deadline:
        time.sleep(0.02)
    return os.listdir(directory) == []


def start(source, *args, **options):
    """A Python process that runs `source`, with pipes for all three streams."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-u", "-W", "always", "-c", textwrap.dedent(source), *map(str, args)]
    return subprocess.Popen(command, cwd=ROOT, text=True, **pipes, **options)


def finish(process):
    """The output of a process that has to end well, and with nothing on stderr."""
    try:
        out, errors = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, "")
    return out.strip()


def run(source, *args):
    return finish(start(source, *args))
