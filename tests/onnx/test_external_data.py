import io
import pathlib

import numpy as np
import pytest

import adept
from adept import nn


@pytest.fixture(autouse=True)
def small_files(runtime, monkeypatch):
    monkeypatch.setattr("adept.programs.onnx.files.MOST_BYTES", 10_000)


class Large(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(3, 300), nn.Linear(300, 70)
        self.table = adept.randn(70, 40).T  # a constant, and not contiguous

    def forward(self, x):
        return self.second(self.first(x)) @ self.table.T


@pytest.mark.parametrize("dynamic_axes", [None, {"input": [0]}])
def test_weights_beyond_the_limit_go_beside_the_model(dynamic_axes, runtime, tmp_path):
    path, x = tmp_path / "model.onnx", adept.randn(2, 3)
    for model in (Large(), Large()):  # the second replaces both files
        adept.onnx.export(model, x, path, dynamic_axes=dynamic_axes)
        assert sorted(each.name for each in tmp_path.iterdir()) == ["model.onnx", "model.onnx.data"]
        assert path.stat().st_size < 10_000
        runtime.onnx.checker.check_model(path, full_check=True)
        (found,) = runtime.session(path).run(None, {"input": x.numpy()})
        np.testing.assert_allclose(found, model(x).tolist(), atol=1e-4)


def test_what_has_no_folder_is_refused():
    file, x = io.BytesIO(), adept.randn(2, 3)
    with pytest.raises(ValueError, match=r"Give adept\.onnx\.export a path"):
        adept.onnx.export(Large(), x, file)
    with pytest.raises(ValueError, match=r"Give adept\.onnx\.export a path"):
        adept.tracing.trace(Large(), x)[0].export()
    assert not file.getvalue()


@pytest.mark.parametrize("is_first", [False, True])
def test_a_failure_leaves_the_folder_as_it_was(is_first, tmp_path, monkeypatch):
    path, x, replace = tmp_path / "model.onnx", adept.randn(2, 3), pathlib.Path.replace
    if not is_first:
        adept.onnx.export(Large(), x, path)
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}

    def interrupted(source, target):
        if target == path:
            raise KeyboardInterrupt
        return replace(source, target)

    monkeypatch.setattr(pathlib.Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        adept.onnx.export(Large(), x, path)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == before
