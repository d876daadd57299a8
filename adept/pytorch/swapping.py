"""Staying out of the way of `swap_tensors`, which refuses a tensor that has a weak reference.

Modules may convert and load their tensors with it. While adept is at work, it is kept from seeing
adept's references. Afterwards nothing is patched, so a module's tensors are found through their
module instead. Any other tensor has no such way back to it, and keeps its reference.
"""

from __future__ import annotations

import gc
import threading
import types
import weakref
from typing import Any

import torch

from adept.pytorch import accumulation, private, twins
from adept.pytorch.backlog import backlog

_lock, _users = threading.RLock(), 0


def begin() -> None:
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            vars(torch.utils)["weakref"] = types.SimpleNamespace(getweakrefs=_others_references)
            twins.unpark_all()


def end() -> None:
    global _users
    with _lock:
        _users -= 1
        if not _users:
            vars(torch.utils)["weakref"] = weakref
            with private.without_modes():
                for module in _modules():
                    twins.park_members(module)
            for twin in twins.all_twins():
                accumulation.forget_tensors(twin)


def _others_references(tensor: Any) -> list[Any]:
    """To adept, a tensor that has been swapped is just a new version."""
    backlog.catch_up()  # whose nodes may hold it
    return [each for each in weakref.getweakrefs(tensor) if type(each) is not twins.Reference]


def _modules() -> list[Any]:
    """To find those that were never called takes a search, which few programs have a use for."""
    if torch.__future__.get_swap_module_params_on_conversion():
        return [each for each in gc.get_objects() if issubclass(type(each), torch.nn.Module)]
    return twins.known_modules()
