"""Tools around training: `data` loads batches, and `checkpoint` trades time for memory."""

import importlib as _importlib
import typing as _typing

__all__ = ["checkpoint", "data"]  # loaded on first use

if _typing.TYPE_CHECKING:
    from . import checkpoint, data
else:

    def __getattr__(name: str) -> _typing.Any:
        if name in __all__:
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
