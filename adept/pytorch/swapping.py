"""Staying out of the way of `swap_tensors`, which refuses a tensor that has a weak reference.

Modules may convert and load their tensors with it. While adept is at work, it is kept from seeing
adept's references. Afterwards nothing is patched, so a module's tensors are found through their
module instead. Any other tensor has no such way back to it, and keeps its reference.
"""

from __future__ import annotations

import threading
import types
import weakref
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling
from torch.nn.modules import module as registration

from adept.pytorch import accumulation, private, twins
from adept.pytorch.backlog import backlog

_lock, _users, _hooks = threading.RLock(), 0, list[Any]()
_built = weakref.WeakValueDictionary[int, Any]()  # by id, since a module may define equality


def begin() -> None:
    global _users
    with _lock:
        _users += 1
        if _users == 1:
            vars(torch.utils)["weakref"] = types.SimpleNamespace(getweakrefs=_others_references)
            _hooks.append(registration.register_module_parameter_registration_hook(_note_owner))
            _hooks.append(registration.register_module_buffer_registration_hook(_note_owner))
            twins.unpark_all()


def end() -> None:
    global _users
    with _lock:
        _users -= 1
        if not _users:
            vars(torch.utils)["weakref"] = weakref
            while _hooks:
                _hooks.pop().remove()
            with private.without_modes():
                for module in (*twins.known_modules(), *_built.values()):
                    twins.park_members(module)
            for twin in twins.all_twins():
                accumulation.forget_tensors(twin)


def _others_references(tensor: Any) -> list[Any]:
    """To adept, a tensor that has been swapped is just a new version."""
    backlog.catch_up()  # whose nodes may hold it
    return [each for each in weakref.getweakrefs(tensor) if type(each) is not twins.Reference]


def _note_owner(module: Any, name: str, tensor: Any) -> None:
    """So that a module which is never called is known too."""
    if not is_dynamo_compiling():
        _built[id(module)] = module
