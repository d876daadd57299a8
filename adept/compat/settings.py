"""The switches that PyTorch programs set first, as far as adept can honour them."""

import operator
import warnings

from adept.backend.devices import CPU, Device, DeviceLike, defaults, resolve_device
from adept.backend.gpu import discovery, tf32

_LEVELS = ("highest", "high", "medium")
_permitted = "highest"
_deterministic = False


def set_float32_matmul_precision(precision: str) -> None:
    """With "high" or "medium" in place of "highest", a GPU may multiply matrices in TF32."""
    global _permitted
    if precision not in _LEVELS:
        raise ValueError(f"precision is one of {', '.join(_LEVELS)}, not {precision!r}.")
    _permitted = precision
    tf32.settings["matmul"] = "ieee" if precision == "highest" else "tf32"


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` or `matmul.allow_tf32` last permitted."""
    if not tf32.is_allowed("matmul"):
        return "highest"
    return "medium" if _permitted == "medium" else "high"


def use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    """Ask for the same results from the same inputs, which the CPU always gives.

    A real GPU does not, so where there is one this raises, or with `warn_only` warns.
    """
    global _deterministic
    if mode and discovery.count() and not discovery.simulation().gpus:
        message = "On a GPU, sums over repeated indices can differ in their last bits between runs."
        if not warn_only:
            raise NotImplementedError(f"{message} To go on regardless, pass warn_only=True.")
        warnings.warn(message, stacklevel=2)
    _deterministic = bool(mode)


def are_deterministic_algorithms_enabled() -> bool:
    """What `use_deterministic_algorithms` was last asked for."""
    return _deterministic


def set_default_device(device: DeviceLike | None) -> None:
    """Choose where this thread's new tensors go. None means the CPU."""
    defaults.chosen = CPU if device is None else Device(device)


def get_default_device() -> Device:
    """Where new tensors go."""
    return resolve_device(None)


def set_num_threads(count: int) -> None:
    """Limit the threads of matrix products on the CPU. Other ops use only one."""
    from threadpoolctl import threadpool_limits  # slow to import

    if operator.index(count) < 1:
        raise RuntimeError(f"set_num_threads needs 1 or more, not {count}.")
    threadpool_limits(count, "blas")


def get_num_threads() -> int:
    """The threads that a matrix product on the CPU may use."""
    from threadpoolctl import threadpool_info

    pools = [pool for pool in threadpool_info() if pool["user_api"] == "blas"]
    return max((int(pool["num_threads"]) for pool in pools), default=1)
