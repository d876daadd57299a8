"""Mixed precision, which adept does not do. Programs that can switch it off run with it off.

As in PyTorch, asking for it on "cuda" where there is no GPU switches it off, with a warning.
"""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self, TypeVar

from adept.backend.devices import DeviceLike
from adept.backend.dtypes import DType
from adept.backend.gpu import discovery

if TYPE_CHECKING:
    from adept.optim import Optimizer

__all__ = ["GradScaler", "autocast"]

Outputs = TypeVar("Outputs")


def _must_be_off(name: str, device: DeviceLike, enabled: bool) -> None:
    if enabled and str(device).startswith("cuda") and not discovery.count():
        warnings.warn(f"There is no GPU, so {name} is switched off.", stacklevel=3)
    elif enabled:
        raise NotImplementedError(
            f"adept has no automatic mixed precision. Pass enabled=False to {name}, and "
            "everything runs in the dtypes that the tensors have."
        )


class autocast(contextlib.ContextDecorator):
    """A block or function in which ops keep their dtypes. It needs `enabled=False`."""

    def __init__(
        self,
        device_type: str,
        dtype: DType | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        _must_be_off("autocast", device_type, enabled)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass


class GradScaler:
    """A loss scaler that is switched off, so its scale is 1. It needs `enabled=False`."""

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        _must_be_off("GradScaler", device, enabled)

    def is_enabled(self) -> bool:
        """False."""
        return False

    def get_scale(self) -> float:
        """1.0."""
        return 1.0

    def scale(self, outputs: Outputs) -> Outputs:
        """`outputs`, as they are."""
        return outputs

    def unscale_(self, optimizer: Optimizer) -> None:
        """Leave the gradients as they are, since they were not scaled."""

    def step(self, optimizer: Optimizer, *args: Any, **kwargs: Any) -> Any:
        """`optimizer.step(*args, **kwargs)`."""
        return optimizer.step(*args, **kwargs)

    def update(self, new_scale: float | None = None) -> None:
        """Leave the scale at 1."""

    def state_dict(self) -> dict[str, Any]:
        """An empty dictionary: there is no state."""
        return {}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take nothing from `state_dict`, so that a checkpoint made with scaling still loads."""
