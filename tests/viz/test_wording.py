import math
import random

import pytest

from adept.viz.formatting import wording


@pytest.mark.parametrize("seed", range(20))
def test_numbers_in_one_go_read_as_each_alone(seed):
    rng = random.Random(seed)
    values = [rng.uniform(-1, 1) * 10.0 ** rng.randint(-120, seed % 8) for _ in range(200)]
    values += [-0.0, math.inf, -math.inf, *[math.nan] * (seed % 5 == 0)]
    each = [wording.number(x, 5) for x in values]
    assert wording.numbers(values, 5, whole=False).split() == each
