"""adept does not use cuDNN. Its flags may be set, and change nothing."""

__all__ = ["allow_tf32", "benchmark", "deterministic", "enabled", "is_available"]

allow_tf32 = benchmark = deterministic = enabled = False


def is_available() -> bool:
    """False."""
    return False
