"""What gets passed on does not say where anything was kept."""

import base64
import json
import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import adept
from adept import nn, viz
from adept.records.folders import code_without_folders, without_folders
from tests.support.needs import need_module
from tests.viz.looking import ask, plain, request, scene, unpacked

pytestmark = pytest.mark.usefixtures("recording")

SCRIPT = """
import adept, numpy as np
class Logged(adept.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2
    @staticmethod
    def backward(ctx, grad):  # see FOLDER/notes.txt
        return grad * len("FOLDER")
h = Logged.apply(model(adept.tensor(np.load("FOLDER/x.npy"))))
loss = (h * 0 * adept.tensor(np.load('FOLDER/x.npy'))).sqrt().sum()  # as in FOLDER/paper.pdf
"""


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "acme corp" / "secret"
    folder.mkdir(parents=True)
    np.save(folder / "x.npy", np.ones(2, np.float32))
    (folder / "train.py").write_text(SCRIPT.replace("FOLDER", str(folder)))
    return folder


def run(folder, model=None):
    return runpy.run_path(str(folder / "train.py"), {"model": model or nn.Linear(2, 2)})["loss"]


def leaks(text, folder):
    pictures = re.findall(r"svg\+xml;base64,([\w+/=]+)", text)
    text += "".join(base64.b64decode(each).decode() for each in pictures)
    words = ["acme", "secret", folder.parents[1].name, str(Path(adept.__file__).parent)]
    return [word for word in [*words, sys.prefix + "/"] if word in text]


def everything(loss, out):
    """The text of each file, and of all that a widget holds and sends."""
    figure, view = viz.graph(loss, depth=9), viz.backward(loss)
    files = [out / f"graph.{ending}" for ending in ("svg", "html", "dot")]
    for path in files:
        figure.save(path)
    texts = [path.read_text() for path in [*files, *figure.save_steps(out / "slides")]]
    texts += [unpacked(texts[1])]
    texts += [str(figure._repr_mimebundle_()), str(view.get_state())]
    texts += [json.dumps(ask(view, f"backward:{step}")) for step in range(view.steps + 1)]
    return "\n".join(texts)


def test_no_export_or_widget_holds_a_folder(folder, tmp_path):
    text = everything(run(folder), tmp_path)
    assert leaks(text, folder) == []
    assert all(each in text for each in ("train.py, line 11", "…/x.npy", "is born in sqrt"))


@pytest.mark.parametrize("ending", ["png", "pdf"])
def test_nor_does_a_converted_picture(folder, tmp_path, ending):
    need_module("vl_convert")
    viz.graph(run(folder)).save(folder / f"graph.{ending}")
    assert leaks((folder / f"graph.{ending}").read_text("latin-1"), folder) == []


def test_nor_does_an_error_that_stopped_the_pass(folder, tmp_path):
    h = adept.ones(2, requires_grad=True) * 2
    h.register_hook(lambda grad: (folder / "missing.txt").read_text())
    text = everything(h.sum(), tmp_path)
    assert leaks(text, folder) == [] and "…/missing.txt" in text


def test_nor_does_the_reply_to_a_request(folder):
    view = viz.backward(run(folder))
    reply = request(view, kind="run", condition="int(step.source.file)", step=0)
    assert leaks(reply["error"], folder) == [] and "…/train.py" in reply["error"]


def test_nor_does_a_watch(folder):
    model = nn.Linear(2, 2)
    with viz.watch(model) as watch:
        run(folder, model).backward()
    text = f"{watch.svg()}{watch._repr_mimebundle_()}{watch.open().get_state()}"
    assert leaks(text, folder) == [] and "train.py" in text


def test_files_of_one_name_are_told_apart(tmp_path):
    y = adept.ones(2, requires_grad=True)
    for name, line in [("first", "y = (y * 0).sqrt()"), ("second", "y = y.sum()")]:
        (tmp_path / name).mkdir()
        (tmp_path / name / "model.py").write_text(line)
        y = runpy.run_path(str(tmp_path / name / "model.py"), {"y": y})["y"]
    view = viz.backward(y)
    assert "model.py (2), line 1" in ask(view, "backward:1")["html"]
    assert "model.py, line 1" in ask(view, "backward:2")["html"]
    assert "model.py, line 1" in plain(scene(view)["banners"])
    in_first = f"step.source.file == {str(tmp_path / 'first' / 'model.py')!r}"
    for condition in (in_first, "step.source.label == 'model.py'"):
        assert request(view, kind="run", condition=condition, step=0)["step"] == 2


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("No such file: '/home/ada/my data/x y.npy'", "No such file: '…/x y.npy'"),
        ("/home/o'hara/My Client/x.npy not found.", "…/x.npy not found."),
        ("Is a directory: '/home/ada/My Client'", "Is a directory: '…'"),
        ("from /a/b/x.py to ~/c/y.py", "from …/x.py to …/y.py"),
        (r"cannot open 'C:\\Users\\ada\\x.pt'", "cannot open '…/x.pt'"),
        (r"C:\Users\ada\x.pt, \\server\share\y.pt", "…/x.pt, …/y.pt"),
        ("file:///home/ada/x.html", "file://…/x.html"),
        ("root=/srv/client/ failed", "root=… failed"),
        ("sqlite:////home/ada/runs.db", "sqlite://…/runs.db"),
        ("zip:///srv/a.zip", "zip://…/a.zip"),
        ("'-I/home/ada/inc', '-L/srv/lib'", "'-I…', '-L…'"),
        ("'cp -r /secret', '~/client', '/runs.db'", "'cp -r …', '…', '…/runs.db'"),
    ],
)
def test_paths_in_messages(text, shown):
    assert without_folders(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "a / b/c",
        "f(x)/2/n",
        "encoder/layer/0",
        "https://example.org/a/b.html",
        "</b></script>",
        "∂out/∂w",
        "x-y/a/b",
        "total /n, 1 /255",
        "'/'.join(parts)",
    ],
)
def test_other_slashes_stay(text):
    assert without_folders(text) == text


def test_in_code_only_strings_and_comments_change():
    code = 'y = x /a/b * load(f"/home/{user}/x.pt")  # or /srv/ada/y.pt'
    assert code_without_folders(code) == 'y = x /a/b * load(f"…/x.pt")  # or …/y.pt'


def test_a_finding_displays_no_folder_but_knows_its_file(folder):
    (folder / "train.py").write_text("loss = (model.weight * 0).sqrt().sum()")
    finding = adept.diagnose(run(folder))[0]
    assert leaks(f"{finding!r} {finding.source} {finding.source!r}", folder) == []
    assert finding.source.file == str(folder / "train.py")
