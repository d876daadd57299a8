"""Exporting slides to a folder that already has files."""

import io
import itertools
import os
import zipfile
from pathlib import Path

import pytest

import adept
from adept.viz.export import slides
from tests.viz.looking import request

RELEASED_SLIDE = Path(__file__).parents[2] / "docs/images/slide.svg"


def figure(ops):
    y = adept.ones((), requires_grad=True)
    for _ in range(ops):
        y = y.sin()
    return adept.viz.graph(y)


def contents(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def test_no_slide_of_an_earlier_export_is_left(tmp_path):
    figure(5).save_steps(tmp_path)
    (tmp_path / "step-100.svg").write_bytes(RELEASED_SLIDE.read_bytes())
    (tmp_path / "step-01.svg").chmod(0o600)
    written = figure(2).save_steps(tmp_path)
    assert sorted(tmp_path.iterdir()) == written and len(written) == 3
    assert all("of 2" in path.read_text() for path in written)
    assert written[1].stat().st_mode & 0o777 == 0o600


def test_other_files_stay(tmp_path):
    kept = figure(3).save_steps(tmp_path)[3].rename(tmp_path / "best.svg")
    (tmp_path / "step-07.svg").write_text("<svg>my own</svg>")
    (tmp_path / "step-08.svg").mkdir()
    (tmp_path / "step-09.svg").symlink_to(kept)
    figure(1).save(tmp_path / "step-10.svg")
    others = {name: content for name, content in contents(tmp_path).items() if name > "step-03"}
    figure(1).save_steps(tmp_path)
    assert kept.exists() and len(others) == 4 and others.items() <= contents(tmp_path).items()


def test_another_file_with_a_slides_name_is_not_replaced(tmp_path):
    figure(3).save_steps(tmp_path)[1].write_text("<svg>edited</svg>")
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match=r"step-01\.svg.*Move it"):
        figure(2).save_steps(tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
@pytest.mark.parametrize("owner, name", [(slides, "slide"), (os, "fsync"), (Path, "rename")])
@pytest.mark.parametrize("ops", [1, 3])
def test_an_export_that_stops_anywhere_changes_nothing(tmp_path, error, owner, name, ops):
    figure(2).save_steps(tmp_path)
    before, new, real = contents(tmp_path), figure(ops), getattr(owner, name)
    for at in itertools.count():
        calls = itertools.count()

        def stopping(*arguments, at=at, calls=calls):
            result = real(*arguments)
            if next(calls) == at:
                raise error
            return result

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(owner, name, stopping)
            try:
                written = new.save_steps(tmp_path)
                break
            except error:
                assert contents(tmp_path) == before
    assert at > ops and sorted(tmp_path.iterdir()) == written


def test_the_export_menu_gives_the_same_slides_in_one_file(tmp_path):
    out = adept.tensor(0.5, requires_grad=True).sin().exp()
    reply = request(adept.viz.backward(out), kind="export", format="zip", step=0, colour="step")
    archive = zipfile.ZipFile(io.BytesIO(reply["buffers"][0]))
    slides = {path.name: path.read_bytes() for path in adept.viz.graph(out).save_steps(tmp_path)}
    assert {name: archive.read(name) for name in archive.namelist()} == slides
