"""`cuda` is the version of CUDA that CuPy was built for, such as "12.9"; None without CuPy."""

from __future__ import annotations

import importlib

__all__ = ["cuda"]


def _cuda_version() -> str | None:
    try:
        number = importlib.import_module("cupy").cuda.driver.get_build_version()
    except ImportError:
        return None
    return f"{number // 1000}.{number % 1000 // 10}"


cuda = _cuda_version()
