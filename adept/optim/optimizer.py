"""What all optimizers share: groups of parameters, and state for each parameter."""

from __future__ import annotations

import copy
import functools
import inspect
import warnings
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import Any, ClassVar, Self, TypeAlias

from adept.backend.foreign import type_name
from adept.graph.state import local, unobserved
from adept.nn.modules.module import Module, clear_gradients
from adept.tensors.placement import from_pytorch
from adept.tensors.tensor import Tensor

Parameters: TypeAlias = Iterable[Tensor] | Iterable[tuple[str, Tensor]] | Iterable[dict[str, Any]]

_living: weakref.WeakValueDictionary[int, Optimizer] = weakref.WeakValueDictionary()


def live_optimizers() -> list[Optimizer]:
    return list(_living.values())


class Optimizer:
    """The base class. A subclass passes its settings as `defaults` and defines `step`.

    `params` holds tensors, (name, tensor) pairs, or groups: dictionaries with "params" and any
    settings that differ for them.
    """

    # Single numbers in a state, which are read on every step.
    _on_host: ClassVar[tuple[str, ...]] = ("step", "mu_product")

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        optimizer = super().__new__(cls)  # here, since a copy is made without `__init__`
        _living[id(optimizer)] = optimizer
        for loop in local.state.loops:
            loop.on_optimizer(optimizer)
        return optimizer

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if inspect.isfunction(step := vars(cls).get("step")):
            cls.step = _announced(step)  # type: ignore[method-assign]

    def __init__(self, params: Parameters, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor):
            raise TypeError("An optimizer takes several tensors. Put a single one in a list.")
        if callable(params) and not isinstance(params, Iterable):
            raise TypeError("An optimizer takes parameters. Pass model.parameters().")
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[dict[str, Any]] = []
        given: list[Any] = _ordered(params)
        if not given:
            raise ValueError(
                "The optimizer got an empty parameter list. Layers kept in a plain list are not "
                "found: use nn.ModuleList. And model.parameters() can be read only once."
            )
        for group in given if isinstance(given[0], dict) else [{"params": given}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Optimize more parameters, with settings of their own where the group gives any."""
        if not isinstance(param_group, dict):
            raise TypeError(f"A parameter group is a dict, not {type(param_group).__name__}.")
        given = param_group["params"]
        taken = set(self._parameters())
        names: dict[Tensor, str | None] = {}
        for item in [given] if isinstance(given, Tensor) else _ordered(given):
            name, parameter = item if isinstance(item, tuple) else (None, item)
            _check_parameter(parameter)
            if parameter in taken:
                raise ValueError("A parameter appears in more than one parameter group.")
            if parameter in names:
                warnings.warn("A parameter was given twice. It is updated once.", stacklevel=2)
            names.setdefault(parameter, name)
        self._check_settings({**self.defaults, **param_group})
        param_group["params"] = list(names)
        if any(names.values()):
            param_group["param_names"] = list(names.values())
        for setting, default in self.defaults.items():
            param_group.setdefault(setting, default)
        self.param_groups.append(param_group)

    def _check_settings(self, settings: dict[str, Any]) -> None:
        """Raise if a group's settings make no sense."""

    def _parameters(self) -> list[Tensor]:
        return [parameter for group in self.param_groups for parameter in group["params"]]

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Forget the parameters' gradients, which backward would otherwise add to."""
        clear_gradients(self, self._parameters(), set_to_none)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters once."""
        raise NotImplementedError(f"{type(self).__name__} needs a step method.")

    def state_dict(self) -> dict[str, Any]:
        """The state and settings, with each parameter replaced by its number."""
        number = {parameter: at for at, parameter in enumerate(self._parameters())}
        return {
            "state": {number.get(key, key): state for key, state in self.state.items()},
            "param_groups": [
                {**group, "params": [number[parameter] for parameter in group["params"]]}
                for group in self.param_groups
            ],
        }

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take a copy of what `state_dict` gave. If this raises, the optimizer is unchanged."""
        if not {"state", "param_groups"} <= set(state_dict):
            raise KeyError("An optimizer's state dict has the keys 'state' and 'param_groups'.")
        saved_groups = state_dict["param_groups"]
        theirs = [len(group["params"]) for group in saved_groups]
        ours = [len(group["params"]) for group in self.param_groups]
        if theirs != ours:
            raise ValueError(
                f"The state dict has groups of {theirs} parameters, and the optimizer has {ours}."
            )
        numbers = [number for group in saved_groups for number in group["params"]]
        parameters = dict(zip(numbers, self._parameters()))
        state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        for key, saved in state_dict["state"].items():
            if key in parameters:
                own = {name: from_pytorch(value) for name, value in saved.items()}
                state[parameters[key]] = self._restored(own, parameters[key])
            else:
                state[key] = copy.deepcopy(saved)
        groups = [
            {**self.defaults, **group, **copy.deepcopy(saved), "params": group["params"]}
            for group, saved in zip(self.param_groups, saved_groups)
        ]
        for group in groups:
            self._check_settings(group)
        self.state, self.param_groups = state, groups

    def _restored(self, saved: dict[str, Any], parameter: Tensor) -> dict[str, Any]:
        """A copy of one parameter's state, on its device and in its dtype."""
        state = {}
        with unobserved():
            for name, value in saved.items():
                if not isinstance(value, Tensor):
                    state[name] = copy.deepcopy(value)
                elif name in self._on_host:
                    state[name] = value.to("cpu", copy=True)
                else:
                    dtype = parameter.dtype if value.dtype.is_floating_point else None
                    state[name] = value.to(parameter.device, dtype, copy=True)
        return state

    def __repr__(self) -> str:
        lines = [f"{type(self).__name__} ("]
        for number, group in enumerate(self.param_groups):
            lines += [*([""] if number else []), f"Parameter Group {number}"]
            lines += [f"    {key}: {group[key]}" for key in sorted(group) if key != "params"]
        return "\n".join([*lines, ")"])


def _announced(step: Callable[..., Any]) -> Callable[..., Any]:
    """So that a watch also sees the steps of a user's own optimizer."""

    @functools.wraps(step)
    def announced(self: Optimizer, /, *args: Any, **kwargs: Any) -> Any:
        loops = local.state.loops
        for loop in loops:
            loop.before_step(self)
        try:
            return step(self, *args, **kwargs)
        finally:
            for loop in loops:
                loop.after_step(self)

    return announced


def _ordered(items: Iterable[Any]) -> list[Any]:
    if isinstance(items, set):
        raise TypeError("A set's order changes between runs. Give the parameters as a list.")
    return list(items)


def _check_parameter(parameter: object) -> None:
    if not isinstance(parameter, Tensor):
        hint = " Pass model.parameters()." if isinstance(parameter, Module) else ""
        raise TypeError(f"An optimizer updates tensors, not {type_name(parameter)}.{hint}")
    if not parameter.is_leaf and not parameter.retains_grad:
        raise ValueError(
            "A computed (non-leaf) tensor cannot be optimized. Scale it or move it first, and "
            "call requires_grad_() last."
        )
