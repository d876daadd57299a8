"""The older spellings of `adept.amp`, which name no device."""

from __future__ import annotations

from adept.backend.dtypes import DType, float16
from adept.compat import amp

__all__ = ["GradScaler", "autocast"]


class autocast(amp.autocast):
    """`adept.autocast("cuda", ...)`. It needs `enabled=False`."""

    def __init__(
        self, enabled: bool = True, dtype: DType | None = float16, cache_enabled: bool = True
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """`adept.amp.GradScaler("cuda", ...)`. It needs `enabled=False`."""

    def __init__(
        self,
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        schedule = init_scale, growth_factor, backoff_factor, growth_interval
        super().__init__("cuda", *schedule, enabled)
