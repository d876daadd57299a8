"""Reading a module's parameters and buffers out as a dictionary, and back in."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from adept.backend.foreign import type_name
from adept.graph.state import unobserved
from adept.nn.modules.rollback import Snapshot, overrides, whole_or_nothing
from adept.nn.parameter import Parameter, is_lazy
from adept.tensors.memory.writes import store
from adept.tensors.placement import from_pytorch
from adept.tensors.tensor import Tensor

if TYPE_CHECKING:
    from adept.nn.modules.module import Module

EXTRA_STATE = "_extra_state"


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


def own_tensors(module: Module) -> dict[str, Tensor]:
    """The parameters and persistent buffers, without those of the children."""
    return {
        name: tensor
        for name, tensor in (*module._parameters.items(), *module._buffers.items())
        if tensor is not None and name not in module._non_persistent_buffers_set
    }


def add_child(child: Module, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
    size = len(destination)
    returned = child.state_dict(destination=destination, prefix=prefix, keep_vars=keep_vars)
    if returned is not destination and len(destination) == size and isinstance(returned, Mapping):
        # It filled a dictionary of its own, which PyTorch would drop without a word.
        destination.update({prefix + key.removeprefix(prefix): returned[key] for key in returned})


def load(root: Module, state: Mapping[str, Any], strict: bool, assign: bool) -> IncompatibleKeys:
    if not isinstance(state, Mapping):
        raise TypeError(
            f"load_state_dict takes a dictionary, not {type(state).__name__}. "
            "For a file, pass adept.load(path)."
        )
    metadata = getattr(state, "_metadata", {})
    # A copy, since a module may rename its keys.
    entries: Any = OrderedDict(
        (key, from_pytorch(state[key])) for key in state if isinstance(key, str)
    )
    entries._metadata = metadata

    def through_tree(visit: Callable[..., None]) -> IncompatibleKeys:
        keys = IncompatibleKeys([], [key for key in state if not isinstance(key, str)])
        problems: list[str] = []
        waiting = [(root, entries, "")]  # a nested function that recurs would be a cycle
        while waiting:
            module, own, prefix = waiting.pop()
            settings = dict(metadata.get(prefix[:-1], {}))
            if assign:
                settings["assign_to_params_buffers"] = True
            visit(module, own, prefix, settings, True, *keys, problems)
            by_child = _by_child(own, prefix)
            for name, child in reversed(module._modules.items()):
                if child is not None:
                    waiting.append((child, by_child[name], f"{prefix}{name}."))
        problems[:0] = _key_problems(keys, state) if strict else []
        if problems:
            name = type(root).__name__
            heading = f"Error(s) in loading state_dict for {name}, which is unchanged:"
            raise RuntimeError("\n\t".join([heading, *problems]))
        return keys

    def load_one(module: Module, own: dict[str, Any], prefix: str, *rest: Any) -> None:
        if prefix + EXTRA_STATE in own:
            before.keep_extra_state(module)
        module._load_from_state_dict(own, prefix, *rest)

    before = Snapshot(root, writes_values=True)
    # Other processes may see a write before it is undone, so fail first where that can be known.
    if not any(overrides(module, "_load_from_state_dict") for module in before.modules):
        through_tree(check_own)
    for key, value in entries.items():
        if not assign and isinstance(value, Tensor) and before.holds(value) and not is_lazy(value):
            entries[key] = value._frozen_copy()  # it might be overwritten before its turn
    return whole_or_nothing(before, lambda: through_tree(load_one))


def _by_child(entries: dict[str, Any], prefix: str) -> dict[str, dict[str, Any]]:
    groups: dict[str, dict[str, Any]] = defaultdict(dict)
    for key, value in entries.items():
        name, dot, _ = key.removeprefix(prefix).partition(".")
        if dot and key.startswith(prefix):
            groups[name][key] = value
    return groups


def check_own(
    module: Module,
    entries: dict[str, Any],
    prefix: str,
    settings: dict[str, Any],
    strict: bool,
    missing_keys: list[str],
    unexpected_keys: list[str],
    problems: list[str],
) -> None:
    """Add to the three lists whatever keeps `entries` from fitting this one module."""
    tensors = own_tensors(module)
    for name, tensor in tensors.items():
        key = prefix + name
        if key in entries and (problem := _value_problem(key, tensor, entries[key])):
            problems.append(problem)
    if not strict:
        return
    has_extra_state = hasattr(type(module), "set_extra_state")
    expected = dict.fromkeys([*tensors, *([EXTRA_STATE] if has_extra_state else [])])
    missing_keys += [prefix + name for name in expected if prefix + name not in entries]
    for key in entries:
        name, dot, _ = key.removeprefix(prefix).partition(".")
        is_known = module._modules.get(name) is not None if dot else name in expected
        if key.startswith(prefix) and not is_known:
            unexpected_keys.append(key)


def load_own(module: Module, entries: dict[str, Any], prefix: str, assign: bool) -> None:
    """Take those of `entries` that fit this one module."""
    for name, old in own_tensors(module).items():
        new = entries.get(prefix + name)
        if not isinstance(new, Tensor) or is_lazy(new):
            continue
        if is_lazy(old):
            old.materialize(new.shape)
        if new.shape != old.shape:
            continue
        if not assign:
            with unobserved():
                store(old, new.to(old)._compact()._array)
        elif isinstance(old, Parameter):
            setattr(module, name, Parameter(new, old.requires_grad))
        else:
            setattr(module, name, new)
    if prefix + EXTRA_STATE in entries and hasattr(type(module), "set_extra_state"):
        module.set_extra_state(entries[prefix + EXTRA_STATE])


def _key_problems(keys: IncompatibleKeys, state: Mapping[str, Any]) -> list[str]:
    problems = [
        f"{kind} key(s) in state_dict: {', '.join(map(repr, names))}."
        for kind, names in zip(("Missing", "Unexpected"), keys)
        if names
    ]
    for key in keys.unexpected_keys if keys.missing_keys else ():
        if isinstance(state.get(key), Mapping) and keys.missing_keys[0] in state[key]:
            problems.append(f"This looks like a whole checkpoint. Pass checkpoint[{key!r}].")
    return problems


def _value_problem(key: str, tensor: Tensor, value: Any) -> str | None:
    if not isinstance(value, Tensor):
        return f"{key} must be a tensor, not {type_name(value)}."
    if is_lazy(tensor):
        return None
    if is_lazy(value):
        return f"{key} has no values: it is from a lazy module that had not been called yet."
    if value.shape != tensor.shape:
        return (
            f"size mismatch for {key}: the state dict has shape {tuple(value.shape)}, "
            f"and the module has shape {tuple(tensor.shape)}."
        )
    return None
