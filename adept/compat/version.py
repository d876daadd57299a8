"""`cuda` is the version of CUDA that CuPy was built for, such as "12.9"; None without CuPy."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

from adept.compat.missing import no_attribute

__all__ = ["cuda"]

cuda: str | None


def _cuda_version() -> str | None:
    try:
        number = importlib.import_module("cupy").cuda.driver.get_build_version()
    except ImportError:
        return None
    return f"{number // 1000}.{number % 1000 // 10}"


if not TYPE_CHECKING:  # when asked, so that `import adept` does not load CuPy

    def __getattr__(name: str) -> str | None:
        if name != "cuda":
            no_attribute("adept.version", name)
        return _cuda_version()

    def __dir__() -> list[str]:
        return __all__
