"""Hand-written GPU kernels. Each replaces an op's `forward`, which remains its definition."""

from adept.ops.kernels import attention, classification, normalization, recurrence, softmax, windows

__all__ = ["attention", "classification", "normalization", "recurrence", "softmax", "windows"]
