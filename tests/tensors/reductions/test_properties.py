"""Seeded random calls, against PyTorch."""

import random

import numpy as np
import pytest

import adept
from tests.ops.table import Data, Row, real
from tests.ops.test_table import assert_same, results


def compare(row, device, torch, order):
    arrays = row.arrays()
    ours, theirs = (
        results(adept, row, arrays, device, order),
        results(torch, row, arrays, "cpu", order),
    )
    for mine, expected in zip(ours, theirs):
        assert_same(mine, expected, 1e-9)


def random_einsum(rng):
    sizes = {letter: rng.choice([1, 2, 3, 3]) for letter in "abcDE"}
    terms, shapes = [], []
    for _ in range(rng.randint(1, 4)):
        own = {letter: 1 if rng.random() < 0.15 else size for letter, size in sizes.items()}
        letters = rng.choices(list(sizes), k=rng.randint(0, 3))
        shape = [own[letter] for letter in letters]
        if rng.random() < 0.3:
            at = rng.randint(0, len(letters))
            letters.insert(at, "...")
            shape[at:at] = rng.choice([[], [2], [1], [3, 2], [3, 1]])
        terms.append("".join(letters))
        shapes.append(shape)
    equation = ",".join(terms)
    if rng.random() < 0.7:
        used = [each for each in [*sizes, "..."] if each in equation]
        equation += "->" + "".join(rng.sample(used, rng.randint(0, len(used))))
    return equation, shapes


@pytest.mark.parametrize("seed", range(10))
def test_random_einsums(seed, device, torch):
    rng = random.Random(seed)
    for _ in range(15):
        equation, shapes = random_einsum(rng)
        data = [real(*shape) for shape in shapes]
        compare(Row("", lambda T, *xs, e=equation: T.einsum(e, *xs), *data), device, torch, 2)


SEVERAL = ["sum", "mean", "amax", "amin", "logsumexp", "norm", "any", "all"]
ONE = ["prod", "max", "min", "median", "argmax", "argmin"]
ALONG = ["cumsum", "cumprod", "softmax", "log_softmax", "sort", "argsort", "diff"]


@pytest.mark.parametrize("name", SEVERAL + ONE + ALONG)
def test_random_shapes_full_of_ties_and_zeros(name, device, torch):
    rng = random.Random(name)
    for _ in range(20):
        shape = [rng.randint(1, 6) for _ in range(rng.randint(1, 4))]
        dims = [d - rng.choice([0, len(shape)]) for d in rng.sample(range(len(shape)), len(shape))]
        options = {"dim": dims[: rng.randint(1, len(dims))] if name in SEVERAL else dims[0]}
        if name not in ALONG:
            options["keepdim"] = rng.random() < 0.5
        if name == "norm":
            options["p"] = rng.choice([1, 2, 3, np.inf])
        if "sort" in name:
            options.update(stable=True, descending=rng.random() < 0.5)
        data = Data(lambda numbers, s=shape: numbers.integers(-2, 3, s[::-1]).astype(np.float64))

        def function(T, x, options=options):
            return getattr(x.permute(*reversed(range(x.ndim))), name)(**options)

        compare(Row("", function, data), device, torch, 1)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("kind", ["distinct", "ties", "nan", "mostly nan"])
def test_topk_is_the_start_of_a_stable_sort(kind, largest, device):
    rng = np.random.default_rng(0)
    data = rng.integers(0, 200, (600, 3)) if kind == "ties" else rng.random((600, 3))
    if "nan" in kind:
        data[rng.random(data.shape) < (0.005 if kind == "nan" else 0.99)] = np.nan
    x = adept.tensor(data, device=device)
    order = x.argsort(0, descending=largest)
    for k in (0, 1, 2, 7, 50, 600):
        assert x.topk(k, 0, largest).indices.tolist() == order[:k].tolist()
