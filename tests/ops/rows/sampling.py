"""Distributions with only one outcome, so that PyTorch's random numbers do not matter."""

from tests.ops.table import Row, exactly, real

ROWS = [
    Row("bernoulli", lambda T, p: T.bernoulli(p), exactly([[0, 1], [1, 0]]), smooth=False),
    Row("normal", lambda T, mean, std: T.normal(mean, std), real(2), exactly([0, 0]), smooth=False),
    Row(
        "multinomial", lambda T, p: p.multinomial(3, True), exactly([[0, 2], [5, 0]]), smooth=False
    ),
]
