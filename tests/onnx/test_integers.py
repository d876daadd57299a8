"""Integers stay exact beyond 2**53, and wrap around as they do in adept."""

import numpy as np
import pytest

import adept
from adept.tracing import trace

FUNCTIONS = {
    "sum": lambda a, b: (a.sum(), a.sum(0), a.sum(1, keepdim=True), a.nansum(), a.trace()),
    "prod": lambda a, b: (a.prod(), a.prod(1)),
    "scans": lambda a, b: (a.cumsum(1), a.cumprod(0), a.diff()),
    "matmul": lambda a, b: (a @ b, a[0] @ b[0], adept.addmm(a, a, b, alpha=3)),
    "einsum": lambda a, b: [adept.einsum(f"ij->{out}", a) for out in ("", "j", "ji")],
    "einsum of two": lambda a, b: [adept.einsum(f"ij,kj->{out}", a, b) for out in ("", "i", "ik")],
    "diagonal": lambda a, b: adept.einsum("ii->", a),
    "pow": lambda a, b: (a**0, a**3, a**6, a ** (b % 5), 3 ** (b % 40), a ** abs(b)),
    "extremes": lambda a, b: (a.max(), a.amin(0), *a.max(1), a.argmin(0), adept.maximum(a, b)),
    "order": lambda a, b: (*a.sort(1), a.median(), a > b, a == b, a.relu(), a.sign()),
    "division": lambda a, b: (a // b, a % b, a.fmod(b)),
    "scatter": lambda a, b: (a.scatter_add(1, b.long() % 5, a), a.index_add(0, b[0] % 5, a)),
}
RANGES = [(2**60, 2**60 + 99), (-(2**63), 2**63), (1, 2**32), (-(2**33), 2**33), (1, 2**13)]


@pytest.mark.parametrize("dtype", ["int64", "int32"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_are_exact(name, dtype, runtime):
    rng = np.random.default_rng(0)
    pairs = [
        [
            adept.tensor(x.astype(dtype) | (x.astype(dtype) == 0))
            for x in rng.integers(*r, (2, 5, 5))
        ]
        for r in RANGES
    ]
    content = trace(FUNCTIONS[name], pairs[0])[0].export()
    for pair in pairs:
        expected = FUNCTIONS[name](*pair)
        expected = [expected] if isinstance(expected, adept.Tensor) else expected
        found = runtime.run(content, *pair).values()
        assert [x.tolist() for x in found] == [x.tolist() for x in expected]
