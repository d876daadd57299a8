"""Hand-written GPU kernels. Each replaces an op's `forward`, which remains its definition."""

from adept.ops.kernels import (  # noqa: F401
    attention,
    classification,
    normalization,
    recurrence,
    softmax,
    sums,
    windows,
)
