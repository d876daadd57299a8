"""Finding a tensor by name, and a step by a condition."""

from __future__ import annotations

from adept.graph.values import Value
from adept.viz.model.subject import Subject


def find(subject: Subject, text: str, after: int) -> Value:
    """The next tensor after number `after` with this name; failing that, with it in its name."""
    values, wanted = subject.snapshot.values, text.strip().casefold()
    names = [subject.name(value).casefold() for value in values]
    matches = [at for at, name in enumerate(names) if name == wanted]
    matches = matches or [at for at, name in enumerate(names) if wanted in name]
    if not matches:
        raise KeyError(f"No tensor in this graph has {text!r} in its name.")
    return values[next((at for at in matches if at > after), matches[0])]


def run_to(subject: Subject, until: str, text: str, step: int) -> int:
    raise NotImplementedError
