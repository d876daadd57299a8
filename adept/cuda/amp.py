"""The older spellings of `adept.amp`, which name no device."""

from __future__ import annotations

from typing import Any

from adept import amp
from adept.backend.dtypes import DType

__all__ = ["GradScaler", "autocast"]


class autocast(amp.autocast):
    """`adept.autocast("cuda", ...)`. It needs `enabled=False`."""

    def __init__(
        self, enabled: bool = True, dtype: DType | None = None, cache_enabled: bool = True
    ) -> None:
        super().__init__("cuda", dtype, enabled, cache_enabled)


class GradScaler(amp.GradScaler):
    """`adept.amp.GradScaler("cuda", ...)`. It needs `enabled=False`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__("cuda", *args, **kwargs)
