"""Hand-written GPU kernels. Each replaces an op's `forward`, which remains its definition."""

from adept.ops.kernels import classification, normalization, softmax, windows

__all__ = ["classification", "normalization", "softmax", "windows"]
