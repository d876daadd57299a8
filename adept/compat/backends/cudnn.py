"""adept does not use cuDNN, but its convolutions and RNNs on a GPU follow cuDNN's TF32 flags."""

import contextlib
from collections.abc import Iterator

from adept.backend.gpu import tf32
from adept.compat.backends import precision

__all__ = [
    "allow_tf32", "benchmark", "conv", "deterministic", "enabled", "flags", "fp32_precision",
    "is_available", "rnn", "version",
]  # fmt: skip

benchmark = deterministic = False
allow_tf32: bool
enabled: bool
fp32_precision: str


class _Conv:
    fp32_precision = precision.fp32_precision("conv")


class _Rnn:
    fp32_precision = precision.fp32_precision("rnn")


conv, rnn = _Conv(), _Rnn()
precision.give_properties(
    __name__,
    allow_tf32=precision.allow_tf32("conv", "rnn"),
    enabled=property(lambda _: tf32.uses_cudnn, lambda _, on: setattr(tf32, "uses_cudnn", on)),
    fp32_precision=precision.fp32_precision("cudnn"),
)


def is_available() -> bool:
    """False."""
    return False


def version() -> None:
    """None."""


@contextlib.contextmanager
def flags(
    enabled: bool = False,
    benchmark: bool = False,
    benchmark_limit: int = 10,
    deterministic: bool = False,
    allow_tf32: bool = True,
    **others: object,
) -> Iterator[None]:
    """A block with this `enabled` and `allow_tf32`. The other flags change nothing."""
    was_enabled, before = tf32.uses_cudnn, dict(tf32.settings)
    tf32.uses_cudnn = enabled
    tf32.settings.update(dict.fromkeys(("conv", "rnn"), "tf32" if allow_tf32 else "ieee"))
    try:
        yield
    finally:
        tf32.uses_cudnn = was_enabled
        for kind in ("conv", "rnn"):
            del tf32.settings[kind]
            tf32.settings.update({kind: before[kind]} if kind in before else {})
