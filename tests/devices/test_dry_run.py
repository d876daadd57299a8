"""The real CuPy, with no GPU under it. See dry_run.py, which runs once for all these tests."""

import importlib.util
import json
import subprocess
import sys

import pytest

from adept.backend.array_api import FUNCTIONS, KEYWORDS, METHODS, UFUNCS
from tests.devices import cupy_checks, probes
from tests.support.needs import missing


@pytest.fixture(scope="module")
def report(pytestconfig):
    if sys.platform != "linux":
        pytest.skip("the dry run works only on Linux")
    if importlib.util.find_spec("cupy") is None:
        missing("needs cupy, which is not installed")
    flags = ["--compile"] if pytestconfig.getoption("--compile-kernels") else []
    command = [sys.executable, "-m", "tests.devices.dry_run", *flags]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "RuntimeWarning" not in done.stderr
    return json.loads(done.stdout)


def outcomes(report, part, names=None):
    simulated, cupy = report["simulated"][part], report["cupy"][part]
    assert simulated
    return [(name, simulated[name], cupy[name]) for name in names or simulated]


def test_every_row_runs_on_cupy(report):
    errors = {
        name: simulated.get("error") or cupy["error"]
        for name, simulated, cupy in outcomes(report, "rows")
        if "error" in simulated or "error" in cupy
    }
    assert not errors, "\n".join(f"{name}: {error}" for name, error in errors.items())


@pytest.mark.parametrize("quality", ["ops", "waits"])
def test_rows_have_the_same_shapes_dtypes_and_waits_as_on_the_simulation(report, quality):
    differing = [
        (name, simulated.get(quality), cupy.get(quality))
        for name, simulated, cupy in outcomes(report, "rows")
        if simulated.get(quality) != cupy.get(quality)
    ]
    assert differing == []


def test_what_the_simulation_accepts_cupy_does_alike(report):
    found = outcomes(report, "probes", probes.ALIKE)
    assert [each for each in found if "refused" in each[1] or each[1] != each[2]] == []


def test_what_cupy_refuses_the_simulation_refuses(report):
    found = outcomes(report, "probes", probes.REFUSED)
    assert [each for each in found if "refused" not in each[1] or "refused" not in each[2]] == []


def test_what_cupy_lets_slip_the_simulation_refuses(report):
    found = outcomes(report, "probes", probes.TRAPS)
    assert [each for each in found if "refused" not in each[1] or "refused" in each[2]] == []


@pytest.mark.parametrize("name", [check.__name__ for check in cupy_checks.CHECKS])
def test_the_cupy_backend(report, name):
    assert report["checks"][name] is None, report["checks"][name]


def test_every_listed_name_and_keyword_is_probed():
    for name in (*FUNCTIONS, *METHODS):
        using = " ".join(probe for probe in probes.ALIKE if f"{name}(" in probe)
        assert using, name
        if name == "add" or name not in UFUNCS:  # ufuncs share their keywords
            assert [k for k in KEYWORDS.get(name, ()) if f"{k}=" not in using] == [], name
