"""What importing and installing adept gives."""

import importlib
import inspect
import subprocess
import sys
import types
import zipfile
from pathlib import Path

import pytest

from tests.api.listing import public_things
from tests.support.needs import need_module

ROOT = Path(__file__).parents[1]


def test_importing_loads_only_numpy():
    heavy = {
        "cupy",
        "scipy",
        "IPython",
        "anywidget",
        "graphviz",
        "onnx",
        "torch",
        "adept.viz",
        "adept.nn",
        "adept.tracing",
        "adept.backend.gpu.fusion",
        "adept.ops.layers",
        "adept.records.tables",
    }
    code = f"import adept, sys; print(sorted({heavy} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "[]\n"


def test_every_public_name_is_ours_and_has_a_docstring():
    undocumented, foreign = [], []
    for each, thing in public_things():
        if inspect.isclass(thing) or inspect.isfunction(thing):
            members = vars(thing).items() if inspect.isclass(thing) else ()
            found = {each: thing} | {
                f"{each}.{key}": getattr(thing, key)
                for key, member in members
                if not key.startswith("_") and isinstance(member, types.FunctionType | property)
            }
            undocumented += [key for key, item in found.items() if not inspect.getdoc(item)]
            foreign += [each] * (not thing.__module__.startswith("adept"))
    assert (undocumented, foreign) == ([], [])


def test_a_star_import_gives_functions_and_classes_but_no_modules():
    names = {}
    exec("from adept import *", names)
    assert {"tensor", "float32", "save", "Variable", "diagnose", "record"} <= set(names)
    assert [name for name, thing in names.items() if inspect.ismodule(thing)] == []


def test_tab_completion_offers_what_exists_and_hides_the_engine():
    import adept

    assert all(hasattr(adept, name) for name in dir(adept))
    assert {"nn", "viz", "autograd", "tracing", "serialization"} <= set(dir(adept))
    assert not {"backend", "graph", "ops", "tensors", "variable"} & set(dir(adept))


@pytest.mark.parametrize(
    "program",
    [
        "import adept.backends.cudnn as cudnn",
        "import adept.backends.cudnn; cudnn = adept.backends.cudnn",
        "from adept.backends import cudnn",
    ],
)
def test_a_front_can_be_the_first_import(program):
    check = "cudnn.benchmark = True; import adept; assert adept.backends.cudnn.benchmark"
    subprocess.run([sys.executable, "-c", f"{program}; {check}"], cwd=ROOT, check=True)


def test_every_front_imports_by_its_name_and_has_a_file_for_type_checkers():
    modules = {name: thing for name, thing in public_things() if inspect.ismodule(thing)}
    fronts = {name for name, module in modules.items() if ".compat." in module.__name__}
    assert all(importlib.import_module(name) is modules[name] for name in fronts)
    stubs = {}
    for path in (ROOT / "adept-stubs").rglob("*.pyi"):
        parts = path.relative_to(ROOT / "adept-stubs").with_suffix("").parts
        stubs[".".join(["adept", *parts]).removesuffix(".__init__")] = path.read_text()
    assert stubs == {name: f"from {modules[name].__name__} import *\n" for name in fronts}


def test_every_tensor_method_has_a_docstring():
    from adept import Tensor

    names = [name for name in dir(Tensor) if not name.startswith("_")]
    assert [name for name in names if not inspect.getdoc(getattr(Tensor, name))] == []


def test_the_wheel_has_the_front_end_and_nothing_but_adept(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    wheel = need_module("hatchling.build").build_wheel(str(tmp_path))
    files = set(zipfile.ZipFile(tmp_path / wheel).namelist())
    built = {f"adept/viz/static/{name}" for name in ("widget.js", "page.js", "viewer.css")}
    assert built | {"adept/py.typed", "adept-stubs/py.typed", "adept-stubs/version.pyi"} <= files
    assert {name.partition("/")[0].partition("-")[0] for name in files} == {
        "adept",
        "adept_autograd",
    }


def test_the_onnx_package_is_loaded_only_to_export():
    code = "import sys; from adept.onnx import NoOnnxForm, export; print('onnx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True) == "False\n"
