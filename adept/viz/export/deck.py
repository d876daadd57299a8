"""Putting a new set of slides in a folder, in place of the set that was there."""

from __future__ import annotations

import re
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from adept.backend import files
from adept.viz.formatting import progress

_NAME = re.compile(r"step-\d{2,}\.svg")
# How the slides of every release begin.
_START = re.compile(
    rb'<svg [^>]*viewBox="0 0 1600 900"[^>]*style="max-width:100%;max-height:100%">'
    rb"<title>Step \d+: "
)


def write(folder: Path, count: int, draw: Callable[[int], str]) -> list[Path]:
    """Write `count` slides. After an error or an interrupt, the folder has the files it had."""
    digits = max(len(str(count - 1)), 2)
    paths = [folder / f"step-{step:0{digits}}.svg" for step in range(count)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        present = set(folder.iterdir())
        earlier = set(filter(_is_slide, present))
        work = Path(tempfile.mkdtemp(prefix=".slides-", dir=folder))
    except OSError as error:
        raise type(error)(
            f"Cannot use {str(folder)!r} as a folder: {error.strerror}. Choose another path."
        ) from None
    placed: list[Path] = []
    try:
        if in_the_way := (present - earlier).intersection(paths):
            raise FileExistsError(
                f"{str(min(in_the_way))!r} is not a slide as adept wrote it, so it stays. "
                "Move it, or choose another folder."
            )
        for step in progress.counting(count, "Slides", "slide"):
            draft = work / paths[step].name
            files.write(draft, draw(step))
            if paths[step] in earlier:
                shutil.copymode(paths[step], draft)
        for path in earlier:
            path.rename(work / f"{path.name}.old")
        for path in paths:
            placed.append(path)
            (work / path.name).rename(path)
    except BaseException:
        for path in placed:
            path.unlink(missing_ok=True)
        for aside in list(work.glob("*.old")):
            aside.rename(folder / aside.stem)
        shutil.rmtree(work)  # not in a `finally`: until here it may hold the only copy
        raise
    shutil.rmtree(work)
    return paths


def _is_slide(path: Path) -> bool:
    if not _NAME.fullmatch(path.name) or path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        return _START.match(file.read(1024)) is not None
