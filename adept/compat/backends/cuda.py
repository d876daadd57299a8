"""`matmul.allow_tf32` may be set. adept never uses TF32, so it changes nothing."""

from types import SimpleNamespace

__all__ = ["matmul"]

matmul = SimpleNamespace(allow_tf32=False)
