"""Scaling the loss up, so that small gradients do not vanish in float16."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.backend.devices import run_each, sum_each
from adept.backend.dtypes import float16, float32
from adept.backend.foreign import is_pytorch_tensor, type_name
from adept.compat.amp.autocast_mode import lacks_gpu
from adept.graph.state import local
from adept.ops.half import narrow, wide
from adept.records.measure import download_together
from adept.records.ops import LOSS_SCALE
from adept.tensors.creation.filled import full
from adept.tensors.memory.writes import store
from adept.tensors.tensor import Tensor

if TYPE_CHECKING:
    from adept.optim import Optimizer

__all__ = ["GradScaler"]

Outputs = TypeVar("Outputs")


def _in_float32(number: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.float32(number))


def _checked_scale(scale: Any) -> float:
    number = _in_float32(float(scale))
    if not 0 <= number < math.inf:  # backing off for long enough ends at 0
        raise ValueError(f"A loss scale is positive and fits in float32, which {scale} does not.")
    return number


def _times(factor: float, xp: ArrayModule, grad: Array) -> tuple[Array]:
    return (narrow(wide(grad) * factor, grad),)


def _zero_if_finite(xp: ArrayModule, grad: Array) -> tuple[Array]:
    return (wide(grad) * 0.0,)


class GradScaler:
    """Multiplies the loss by a scale, and divides the gradients by it before the optimizer's step.

    A step whose gradients overflowed is skipped, and the scale is multiplied by `backoff_factor`.
    After `growth_interval` good steps in a row, it is multiplied by `growth_factor`.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = enabled and not lacks_gpu("GradScaler", str(device))
        if self._enabled and not (growth_factor > 1 and 0 < backoff_factor < 1):
            raise ValueError(
                "growth_factor must be above 1 and backoff_factor between 0 and 1, "
                f"not {growth_factor} and {backoff_factor}."
            )
        self._scale = _checked_scale(init_scale) if self._enabled else 1.0
        self._growth_factor, self._backoff_factor = growth_factor, backoff_factor
        self._growth_interval, self._growth_tracker = growth_interval, 0
        self._has_scaled = False
        # Since the last update, by the optimizer's id.
        self._overflowed: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Outputs) -> Outputs:
        """A tensor times the scale, or each of several."""
        if not self._enabled:
            return outputs
        if isinstance(outputs, Tensor):
            self._has_scaled = True
            for loop in local.state.loops:
                loop.on_scale(outputs)
            loss_scale = full((), self._scale, dtype=float32, device=outputs.device)
            loss_scale.name = LOSS_SCALE
            return cast(Outputs, outputs * loss_scale)
        if (
            not isinstance(outputs, Iterable)
            or isinstance(outputs, str)
            or is_pytorch_tensor(outputs)
        ):
            raise ValueError(f"scale takes a tensor, or several, not {type_name(outputs)}.")
        scaled: Any = map(self.scale, outputs)
        return cast(Outputs, type(outputs)(scaled) if isinstance(outputs, list | tuple) else scaled)

    def unscale_(self, optimizer: Optimizer) -> None:
        """Divide the optimizer's gradients by the scale now, as before clipping them."""
        if not self._enabled:
            return
        if not self._has_scaled:
            raise RuntimeError("Nothing has been scaled. Call scaler.scale(loss).backward() first.")
        if id(optimizer) in self._overflowed:
            called = "step()" if id(optimizer) in self._stepped else "unscale_()"
            raise RuntimeError(
                f"{called} has already been called for this optimizer. Call update() first."
            )
        grads = _gradients(optimizer)
        if any(grad.dtype is float16 for grad in grads):
            raise ValueError(
                "float16 gradients cannot be unscaled, as they would vanish. Keep the parameters "
                "in float32, and let autocast convert them."
            )
        for loop in local.state.loops:
            loop.on_unscale(optimizer)
        inverse = _in_float32(1 / self._scale) if self._scale else math.inf
        unscale = functools.partial(_times, inverse)
        unscaled = run_each([(g.device, (unscale, [g._live_array()])) for g in grads])
        zeros = sum_each([(g.device, (_zero_if_finite, [g._live_array()])) for g in grads])
        is_finite = not any(download_together([(x[None], home) for x, home in zeros]))
        for grad, (array,) in zip(grads, unscaled):
            grad._announce_read("GradScaler")
            store(grad, array)
        self._overflowed[id(optimizer)] = not (self._scale and is_finite)

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """Unscale, then `optimizer.step(...)` unless a gradient has an inf or a NaN."""
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if "closure" in kwargs or any(map(callable, args)):
            raise RuntimeError("A GradScaler takes no closure, whose gradients it could not check.")
        if id(optimizer) in self._stepped or id(optimizer) not in self._overflowed:
            if not _gradients(optimizer):
                raise RuntimeError("None of this optimizer's parameters has a gradient.")
            self.unscale_(optimizer)
        result = None if self._overflowed[id(optimizer)] else optimizer.step(*args, **kwargs)
        self._stepped.add(id(optimizer))
        return result

    def update(self, new_scale: float | Tensor | None = None) -> None:
        """End the iteration, and adjust the scale or set it."""
        if not self._enabled:
            return
        if new_scale is not None:
            self._scale = _checked_scale(new_scale)
        elif not self._overflowed:
            raise RuntimeError("No gradients have been checked. Call step() before update().")
        elif any(self._overflowed.values()):
            self._scale, self._growth_tracker = _in_float32(self._scale * self._backoff_factor), 0
        elif self._growth_tracker + 1 != self._growth_interval:
            self._growth_tracker += 1
        else:
            grown, self._growth_tracker = _in_float32(self._scale * self._growth_factor), 0
            self._scale = grown if math.isfinite(grown) else self._scale
        self._overflowed, self._stepped = {}, set()

    def is_enabled(self) -> bool:
        """Whether it scales. If not, its methods only pass things on."""
        return self._enabled

    def get_scale(self) -> float:
        """What the loss is multiplied by."""
        return self._scale

    def get_growth_factor(self) -> float:
        """What the scale is multiplied by after `growth_interval` good steps."""
        return self._growth_factor

    def set_growth_factor(self, new_factor: float) -> None:
        """See `get_growth_factor`."""
        self._growth_factor = new_factor

    def get_backoff_factor(self) -> float:
        """What the scale is multiplied by after a skipped step."""
        return self._backoff_factor

    def set_backoff_factor(self, new_factor: float) -> None:
        """See `get_backoff_factor`."""
        self._backoff_factor = new_factor

    def get_growth_interval(self) -> int:
        """How many good steps in a row make the scale grow."""
        return self._growth_interval

    def set_growth_interval(self, new_interval: int) -> None:
        """See `get_growth_interval`."""
        self._growth_interval = new_interval

    def state_dict(self) -> dict[str, Any]:
        """The scale and its schedule, under PyTorch's keys. Empty if it is switched off."""
        return {key: getattr(self, name) for key, name in _STATE.items() if self._enabled}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Go on from a `state_dict()`. A scaler that is switched off takes nothing from it."""
        if not self._enabled:
            return
        if missing := [key for key in _STATE if key not in state_dict]:
            raise RuntimeError(
                f"The state dict lacks {', '.join(missing)}. That of a GradScaler that was "
                "switched off is empty."
            )
        state = {**state_dict, "scale": _checked_scale(state_dict["scale"])}
        vars(self).update({name: state[key] for key, name in _STATE.items()})


_STATE = {
    key: f"_{key.lstrip('_')}"
    for key in ("scale", "growth_factor", "backoff_factor", "growth_interval", "_growth_tracker")
}


def _gradients(optimizer: Optimizer) -> list[Tensor]:
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    return list(dict.fromkeys(each.grad for each in parameters if each.grad is not None))
