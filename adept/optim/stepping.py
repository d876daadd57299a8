"""Applying an update rule to every parameter, all or nothing."""

from __future__ import annotations

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, TypeAlias

import numpy as np

from adept.backend.base import Array
from adept.backend.devices import CPU, Device, run_each, transfer
from adept.backend.dtypes import bfloat16
from adept.graph.grad_mode import enable_grad
from adept.graph.state import local
from adept.nn.parameter import is_lazy
from adept.ops.half import narrow, wide
from adept.ops.structure.regions import WHOLE, follow
from adept.optim.optimizer import Optimizer
from adept.optim.rules import Rule, State
from adept.tensors.memory.journal import remember_entries
from adept.tensors.memory.storage import WRITING, Storage
from adept.tensors.memory.writes import store
from adept.tensors.staleness import note_used
from adept.tensors.tensor import Tensor

_NOT_NEGATIVE = (
    "lr", "eps", "momentum", "weight_decay", "alpha", "lr_decay", "initial_accumulator_value",
    "momentum_decay",
)  # fmt: skip

_ALREADY_PLAIN = {float, int, bool, list, type(None)}

Drafts: TypeAlias = dict[Storage, tuple[Storage, Array]]  # each with the values it started from
Batch: TypeAlias = list[tuple[Tensor, SimpleNamespace]]  # parameters, with their settings


class RuleOptimizer(Optimizer):
    """An optimizer whose step is one of `rules`. It works on arrays, so nothing is recorded."""

    _rule: ClassVar[Rule]
    _state_names: ClassVar[tuple[str, ...]]  # what the rule may keep; "step" has steps counted

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update each parameter that has a gradient. If memory runs out, nothing has changed.

        `closure`, if given, is called first to compute the loss, which is returned.
        """
        loss = None
        if closure is not None:
            with enable_grad():
                loss = closure()
        with WRITING:
            self._step_all()
        return loss

    def _step_all(self) -> None:
        updates, on_gpus = [], []
        drafts: Drafts = {}
        for group in self.param_groups:
            settings = SimpleNamespace(
                **{k: v if type(v) in _ALREADY_PLAIN else _plain(v) for k, v in group.items()}
            )
            for parameter in group["params"]:
                if parameter._grad is None:
                    continue
                if parameter._device is not CPU:
                    on_gpus.append((parameter, settings))
                elif parameter._alias is None:
                    values, state = self._update(parameter, parameter._array, settings)
                    updates.append((parameter, values, state))
                else:
                    values, state = self._update(parameter, _drafted(parameter, drafts), settings)
                    updates.append((parameter, _redraft(parameter, values, drafts), state))
        for batch in _apart(on_gpus) if on_gpus else ():
            updates += self._update_together(batch, drafts)
        try:
            self._write(updates, drafts)
        except KeyboardInterrupt:
            self._write(updates, drafts)  # the whole step, rather than part of it
            raise

    def _write(self, updates: Sequence[tuple[Tensor, Array, State]], drafts: Drafts) -> None:
        for storage, (draft, before) in drafts.items():
            storage.update((), draft.array, before)
        if local.state.journal is not None:
            remember_entries(self.state)
            for table in self.state.values():
                remember_entries(table)
        for parameter, values, state in updates:
            note_used(parameter)
            if values is not None:
                store(parameter, values)
            for name, array in state.items():
                device = CPU if name in self._on_host else parameter._device
                _keep(self.state[parameter], name, array, device)

    def _update(
        self, parameter: Tensor, weight: Array, settings: SimpleNamespace
    ) -> tuple[Array, State]:
        """The new values and new state of a parameter on the CPU."""
        grad, state, step = self._read(parameter, weight)
        if own := self._own_settings(parameter, step, settings):
            settings = SimpleNamespace(**vars(settings), **own)
        rule = type(self)._rule
        if weight.dtype == bfloat16.numpy:
            rule = functools.partial(_in_float32, rule)
        if weight.shape:
            values = CPU._backend.run(rule, weight, grad, state, step, settings)
        else:
            values = CPU._backend.run(_on_one_number, rule, weight, grad, state, step, settings)
        return values, self._counted(state, step, own)

    def _update_together(self, batch: Batch, drafts: Drafts) -> list[tuple[Tensor, Array, State]]:
        """Parameters on GPUs, which share no values, with their new values and new states."""
        calls, rules = [], {}
        for parameter, settings in batch:
            weight = _drafted(parameter, drafts)
            grad, state, step = self._read(parameter, weight)
            own = self._own_settings(parameter, step, settings)
            if (key := (id(settings), step, *own.values(), *state)) not in rules:
                rules[key] = _BoundRule(type(self)._rule, list(state), step, settings, own)
            calls.append((parameter._device, (rules[key], (weight, grad, *state.values()))))
        updates = []
        for (parameter, _), (_, (rule, _)), (values, *kept) in zip(batch, calls, run_each(calls)):
            state = self._counted(dict(zip(rule.gives, kept)), rule.step, rule.own)
            updates.append((parameter, _redraft(parameter, values, drafts), state))
        return updates

    def _own_settings(
        self, parameter: Tensor, step: int, settings: SimpleNamespace
    ) -> dict[str, float]:
        """Further settings for the rule. Each parameter keeps those `_on_host` in its state."""
        return {}

    def _counted(self, state: State, step: int, own: dict[str, float]) -> State:
        """`state`, with the numbers that stay on the host."""
        if "step" in self._state_names:
            state["step"] = np.array(step, dtype=np.float32)
        for name in own:
            if name in self._on_host:
                state[name] = np.array(own[name], dtype=np.float32)
        return state

    def _read(self, parameter: Tensor, weight: Array) -> tuple[Array, State, int]:
        """The parameter's gradient, its state, and the number of this step."""
        assert parameter._grad is not None
        grad = parameter._grad._live_array()
        if grad.shape != weight.shape or grad.dtype != weight.dtype:
            raise RuntimeError(
                f"A {weight.dtype} parameter of shape {weight.shape} has a {grad.dtype} gradient "
                f"of shape {grad.shape}. After changing its .data, run backward afresh."
            )
        step, state = 1, {}
        for name, kept in self.state.get(parameter, {}).items():
            if name == "step":
                step = int(kept._live_array() if isinstance(kept, Tensor) else kept) + 1
            elif name in self._state_names and kept is not None:
                state[name] = _beside(parameter, kept)
        return grad, state, step

    def _check_settings(self, settings: dict[str, Any]) -> None:
        for name in _NOT_NEGATIVE:
            if name in self.defaults and not settings[name] >= 0:
                raise ValueError(f"{name} must be 0 or more, not {settings[name]}.")
        betas = settings.get("betas", (0, 0))
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ValueError(f"betas must be two numbers from 0 up to but not 1, not {betas}.")
        if not 0 <= settings.get("rho", 0) <= 1:
            raise ValueError(f"rho must be from 0 to 1, not {settings['rho']}.")
        if settings.get("nesterov") and (not settings["momentum"] or settings["dampening"]):
            raise ValueError("nesterov=True needs a momentum, and no dampening.")
        for name in ("capturable", "differentiable"):
            if settings.get(name):
                raise NotImplementedError(f"adept's optimizers do not support {name}=True.")

    def _restored(self, saved: dict[str, Any], parameter: Tensor) -> dict[str, Any]:
        if saved and not any(name in self._state_names for name in saved if name != "step"):
            raise ValueError(
                f"The state dict holds {', '.join(saved)}, which is not {type(self).__name__}'s "
                "state. Load it into the kind of optimizer that saved it."
            )
        for name, value in () if is_lazy(parameter) else saved.items():
            is_array = name not in self._on_host and isinstance(value, Tensor)
            if is_array and value.shape != parameter.shape:
                raise ValueError(
                    f"The state dict has {name} of shape {tuple(value.shape)} for a parameter of "
                    f"shape {tuple(parameter.shape)}. Give the parameters in the same order."
                )
        return super()._restored(saved, parameter)


def _plain(setting: Any) -> Any:
    """Python numbers only: a schedule may hand over NumPy's, which would widen the dtype."""
    if type(setting) is tuple:
        return [_plain(each) for each in setting]
    return setting.item() if isinstance(setting, (np.generic, np.ndarray, Tensor)) else setting


def _beside(parameter: Tensor, kept: Tensor) -> Array:
    """The state's array, following a parameter that has been moved or converted since."""
    if kept._device is parameter._device and kept._array.dtype is parameter._array.dtype:
        return kept._live_array()
    array = transfer(kept._live_array(), kept._device, parameter._device)
    return parameter._device._backend.cast(array, parameter._array.dtype)


def _keep(state: dict[str, Any], name: str, array: Array, device: Device) -> None:
    kept = state.get(name)
    if isinstance(kept, Tensor) and kept._device is device and kept._array.dtype == array.dtype:
        store(kept, array)
    else:
        state[name] = Tensor._wrap(array, device)


def _drafted(parameter: Tensor, drafts: Drafts) -> Array:
    """Its values. If they may be shared they are a draft's, which each sharer's update adds to."""
    if (alias := parameter._alias) is None:
        return parameter._array
    storage = alias.storage
    if storage not in drafts:
        before = storage.freeze(storage.array) if storage.is_exposed() else storage.array
        drafts[storage] = Storage(before, parameter._device), before
    array = drafts[storage][0].array
    return parameter._device._backend.run(follow, array, alias.path) if alias.path else array


def _redraft(parameter: Tensor, values: Array, drafts: Drafts) -> Array | None:
    """Put a parameter's new values in its draft. If it has none, they are returned."""
    if (alias := parameter._alias) is None or alias.storage not in drafts:
        return values
    draft = drafts[alias.storage][0]
    if alias.path:
        draft.write(alias.path, WHOLE, values, ())
    else:
        draft.replace(values)
    return None


def _apart(parameters: Batch) -> list[Batch]:
    """In as few batches as keep apart those that may share values."""
    batches: dict[int, Batch] = defaultdict(list)
    sharers: Counter[int] = Counter()
    for parameter, settings in parameters:
        owner = id(parameter if parameter._alias is None else parameter._alias.storage)
        batches[sharers[owner]].append((parameter, settings))
        sharers[owner] += 1
    return list(batches.values())


@dataclasses.dataclass(eq=False)
class _BoundRule:
    """A rule with only arrays for arguments and results, which is where fusion looks."""

    rule: Rule
    takes: list[str]  # the names of the state before
    step: int
    settings: SimpleNamespace
    own: dict[str, float]
    gives: Sequence[str] = ()  # and after, once it has been called

    def __call__(self, xp: Any, weight: Array, grad: Array, *kept: Array) -> tuple[Array, ...]:
        state = dict(zip(self.takes, kept))
        settings = SimpleNamespace(**vars(self.settings), **self.own)
        values = self.rule(xp, weight, grad, state, self.step, settings)
        self.gives = list(state)
        return values, *state.values()


def _in_float32(
    rule: Rule, xp: Any, weight: Array, grad: Array, state: State, step: int, settings: Any
) -> Array:
    """A rule for bfloat16, in which the weight and the state are rounded once a step."""
    state.update({name: wide(array) for name, array in state.items()})
    values = rule(xp, wide(weight), wide(grad), state, step, settings)
    state.update({name: narrow(array, weight) for name, array in state.items()})
    return narrow(values, weight)


def _on_one_number(
    xp: Any, rule: Rule, weight: Array, grad: Array, state: State, step: int, settings: Any
) -> Array:
    """NumPy turns 0-d results into scalars, which a rule could not write to."""
    state.update({name: array.reshape(1) for name, array in state.items()})
    values = rule(xp, weight.reshape(1), grad.reshape(1), state, step, settings)
    state.update({name: array.reshape(()) for name, array in state.items()})
    return values.reshape(())
