"""Permission to round float32 matrix products more coarsely. adept never makes use of it."""

_LEVELS = ("highest", "high", "medium")
_permitted = "highest"


def set_float32_matmul_precision(precision: str) -> None:
    """Permit "high" or "medium" precision in place of "highest". Results stay at "highest"."""
    global _permitted
    if precision not in _LEVELS:
        raise ValueError(f"precision is one of {', '.join(_LEVELS)}, not {precision!r}.")
    _permitted = precision


def get_float32_matmul_precision() -> str:
    """What `set_float32_matmul_precision` last permitted."""
    return _permitted
