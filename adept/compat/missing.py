"""Telling a name that only PyTorch has from a slip of the keyboard."""

from __future__ import annotations

import functools
import os
import sys
from types import ModuleType
from typing import Any, NoReturn

from adept.tensors.absent import Absent
from adept.tensors.tensor import Tensor

# `python -m tests.api.pytorch_names` writes the file: a module or class, then its names.
_ONLY_IN_PYTORCH: dict[str, list[str]] = {}
with open(os.path.join(os.path.dirname(__file__), "pytorch_names.txt"), encoding="utf-8") as _file:
    for _owner, _, _names in (line.partition(" ") for line in _file):
        _ONLY_IN_PYTORCH.setdefault(_owner, []).append(_names)

_twins: dict[type, str] = {}  # PyTorch's name for a class


@functools.cache
def _lacking(theirs: str) -> frozenset[str]:
    return frozenset("".join(_ONLY_IN_PYTORCH.get(theirs, ())).split())


def _advice(theirs: str, name: str) -> str:
    if name not in _lacking(theirs):
        return ""
    return (
        f". PyTorch has {theirs}.{name}, and adept does not. To watch this program's backward "
        "pass, keep `import torch` and run `%load_ext adept.pytorch`."
    )


def advice(cls: type, name: str) -> str:
    """A sentence to end an error with if PyTorch's class has this name; else nothing."""
    return "".join(_advice(_twins[base], name) for base in cls.__mro__ if base in _twins)


def no_attribute(module: str, name: str) -> NoReturn:
    hint = _advice(module.replace("adept", "torch", 1), name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}{hint}")


def explain_class(cls: type[Any], theirs: str) -> None:
    """Make the class's AttributeErrors end with `advice`. `Module` does so itself."""

    def __getattr__(self: Any, name: str) -> Any:
        if mixed_in := getattr(super(cls, self), "__getattr__", None):
            return mixed_in(name)
        try:
            return object.__getattribute__(self, name)  # again, for a property's own error
        except AttributeError as error:
            error.args = (f"{error}{advice(type(self), name)}",)
            raise

    _twins[cls] = theirs
    if cls is Tensor:
        for name in _lacking(theirs).difference(type.__dir__(cls)):
            setattr(cls, name, Absent(name, advice))
    elif not issubclass(cls, Tensor) and not hasattr(cls, "__getattr__"):
        cls.__getattr__ = __getattr__


def explain_missing_names(module: str) -> None:
    """Do so for a module, its classes, and the submodules that it has imported."""
    members = vars(sys.modules[module])
    public = module.replace(".compat", "")
    members.setdefault("__getattr__", functools.partial(no_attribute, public))
    for name, member in list(members.items()):
        if isinstance(member, type):
            if (theirs := f"torch{public.removeprefix('adept')}.{name}") in _ONLY_IN_PYTORCH:
                explain_class(member, theirs)
        elif isinstance(member, ModuleType) and member.__name__ == f"{module}.{name}":
            explain_missing_names(member.__name__)
