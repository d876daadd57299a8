"""The calls that may have rounded more than their dtype says, because a GPU used TF32."""

from __future__ import annotations

import re
from collections.abc import Set

import numpy as np

from adept.records.ops import Role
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


def has_products(name: str, kinds: Set[str] = _PRODUCTS.keys()) -> bool:
    """Whether an op has any of these kinds. Without cuDNN, each kind is "matmul"."""
    return any(_PRODUCTS[kind].search(name) for kind in (_PRODUCTS if "matmul" in kinds else kinds))


def may_be_tf32(call: Call) -> bool:
    results = call.results if call.op.is_a(Role.TF32) else ()
    return any(x.dtype == np.float32 and x.device.type == "cuda" for x in results)
