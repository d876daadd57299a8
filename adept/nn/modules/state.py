"""Reading a module's parameters and buffers out as a dictionary, and back in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from adept.graph.state import unobserved
from adept.nn.modules.tree import dotted
from adept.nn.parameter import Parameter
from adept.tensors.memory.writes import store
from adept.tensors.tensor import Tensor

if TYPE_CHECKING:
    from adept.nn.modules.module import Module


class IncompatibleKeys(NamedTuple):
    """The keys that only the module has, and those that only the state dict has."""

    missing_keys: list[str]
    unexpected_keys: list[str]

    def __repr__(self) -> str:
        if not self.missing_keys and not self.unexpected_keys:
            return "<All keys matched successfully>"
        return (
            f"IncompatibleKeys(missing_keys={self.missing_keys}, "
            f"unexpected_keys={self.unexpected_keys})"
        )


class Entry(NamedTuple):
    key: str
    owner: Module
    name: str
    tensor: Tensor | None  # None for a module's extra state


def entries(root: Module) -> Iterator[Entry]:
    """What a state dict holds. A tied tensor appears under each of its keys."""
    for path, owner in root.named_modules(remove_duplicate=False):
        for name, tensor in (*owner._parameters.items(), *owner._buffers.items()):
            if tensor is not None and name not in owner._non_persistent_buffers_set:
                yield Entry(dotted(path, name), owner, name, tensor)
        if hasattr(type(owner), "get_extra_state"):
            yield Entry(dotted(path, "_extra_state"), owner, "_extra_state", None)


def load(root: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    """Everything is checked and converted before anything is written."""
    if not isinstance(state, Mapping):
        raise TypeError(
            f"load_state_dict takes a dictionary, not {type(state).__name__}. "
            "For a file, pass adept.load(path)."
        )
    own = {entry.key: entry for entry in entries(root)}
    keys = IncompatibleKeys([k for k in own if k not in state], [k for k in state if k not in own])
    found = [(entry, state[key]) for key, entry in own.items() if key in state]
    problems = _key_problems(keys, state) if strict else []
    problems += filter(None, (_value_problem(entry, value) for entry, value in found))
    if problems:
        heading = f"Error(s) in loading state_dict for {type(root).__name__}, which is unchanged:"
        raise RuntimeError("\n\t".join([heading, *problems]))
    with unobserved():
        ready = [(entry, _converted(entry.tensor, value, assign)) for entry, value in found]
    for entry, value in ready:  # the users' code goes first, as only it can still fail
        if entry.tensor is None:
            entry.owner.set_extra_state(value)
    for entry, value in ready:
        if entry.tensor is not None and assign:
            setattr(entry.owner, entry.name, value)
        elif entry.tensor is not None:
            store(entry.tensor, value)
    return keys


def _converted(old: Tensor | None, new: Any, assign: bool) -> Any:
    if old is None:
        return new
    if not assign:
        return new.to(old)._held()
    return Parameter(new, old.requires_grad) if isinstance(old, Parameter) else new


def _key_problems(keys: IncompatibleKeys, state: Mapping[str, Any]) -> list[str]:
    problems = [
        f"{kind} key(s) in state_dict: {', '.join(map(repr, names))}."
        for kind, names in zip(("Missing", "Unexpected"), keys)
        if names
    ]
    for key in keys.unexpected_keys if keys.missing_keys else ():
        if isinstance(state[key], Mapping) and keys.missing_keys[0] in state[key]:
            problems.append(f"This looks like a whole checkpoint. Pass checkpoint[{key!r}].")
    return problems


def _value_problem(entry: Entry, value: Any) -> str | None:
    if entry.tensor is None:
        return None
    if not isinstance(value, Tensor):
        return f"{entry.key} must be a tensor, not {type(value).__name__}."
    if value.shape != entry.tensor.shape:
        return (
            f"size mismatch for {entry.key}: the state dict has shape {tuple(value.shape)}, "
            f"and the module has shape {tuple(entry.tensor.shape)}."
        )
    return None
