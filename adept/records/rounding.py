"""The calls that may have rounded more than their dtype says, because a GPU used TF32."""

from __future__ import annotations

import re

import numpy as np

from adept.records.tables import Call

TF32_EPS = 2.0**-10

# By the op's name, which may be PyTorch's. Those of linear algebra have products in derivatives.
_PRODUCTS = {
    "conv": re.compile("conv"),
    "rnn": re.compile("lstm|gru|rnn"),
    "matmul": re.compile(
        "linear|mm$|mv$|matmul|dot$|inner|outer|einsum|attention|cdist|inv|solve|cholesky"
    ),
}


def tf32_kind(call: Call) -> str | None:
    """Which TF32 setting it follows, if it multiplies float32 matrices on a GPU."""
    if not any(x.dtype == np.float32 and x.device.type == "cuda" for x in call.results):
        return None
    return next((kind for kind, name in _PRODUCTS.items() if name.search(call.op.name)), None)
