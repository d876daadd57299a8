"""Wherever PyTorch gives a result for a mixture of dtypes, adept gives the same."""

import itertools
import operator

import numpy as np
import pytest

import adept
from tests.ops.table import to_numpy

DTYPES = ["bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]
NUMBERS = [
    True,
    3,
    -2,
    300,
    2.5,
    np.float64(1.5),
    np.float32(0.5),
    np.float16(2),
    np.int64(2),
    np.uint8(3),
]
OPERATORS = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
    "eq",
    "lt",
    "ge",
]
BINARY = {
    **{name: lambda T, a, b, name=name: getattr(operator, name)(a, b) for name in OPERATORS},
    **{
        name: lambda T, a, b, name=name: getattr(T, name)(a, b)
        for name in (
            "fmod",
            "atan2",
            "logaddexp",
            "maximum",
            "minimum",
            "logical_xor",
            "clamp",
            "isclose",
        )
    },
    "trunc": lambda T, a, b: T.div(a, b, rounding_mode="trunc"),
    "alpha": lambda T, a, b: T.add(a, b, alpha=2),
    "addcmul": lambda T, a, b: T.addcmul(a, a, b, value=2),
    "where": lambda T, a, b: T.where(a == 1, a, b),
    "masked_fill": lambda T, a, b: a.masked_fill(a == 1, b),
    "iadd": lambda T, a, b: operator.iadd(a.clone(), b),
    "itruediv": lambda T, a, b: operator.itruediv(a.clone(), b),
}
UNARY = """
abs sign neg reciprocal square sqrt rsqrt exp exp2 expm1 log log1p log2 log10 erf tanh sigmoid
logit relu floor ceil trunc round frac sin cos tan asin acos atan sinh cosh atanh deg2rad isnan
isinf isfinite isposinf logical_not bitwise_not nan_to_num
"""


def disagreement(torch, device, function, *operands):
    def run(T, device):
        return function(
            T, *[T.tensor(x, device=device) if isinstance(x, np.ndarray) else x for x in operands]
        )

    try:
        expected = to_numpy(run(torch, "cpu"))
    except (RuntimeError, TypeError, AttributeError):
        return None
    try:
        found = to_numpy(run(adept, device))
    except Exception as error:
        return operands, error
    tolerance = 4e-3 if found.dtype == np.float16 else 1e-5 if found.dtype.kind == "f" else 0
    same = found.dtype == expected.dtype and found.shape == expected.shape
    if same and np.allclose(found, expected, tolerance, 0, equal_nan=True):
        return None
    return operands, found, expected


def arrays(values):
    return [np.array(each).astype(dtype) for dtype in DTYPES for each in (values, values[-1])]


@pytest.mark.parametrize("name", BINARY)
def test_two_operands(name, device, torch):
    left, right = arrays([1, 5, 3]), arrays([3, 1, 2])
    pairs = [*itertools.product(left, right + NUMBERS), *itertools.product(NUMBERS, right)]
    if name in ("iadd", "itruediv"):
        pairs = [(a, b) for a, b in pairs if np.ndim(a) >= np.ndim(b)]
    found = [disagreement(torch, device, BINARY[name], *pair) for pair in pairs]
    assert [each for each in found if each] == []


@pytest.mark.parametrize("name", UNARY.split())
def test_one_operand(name, device, torch):
    found = [
        disagreement(torch, device, lambda T, x: getattr(T, name)(x), x)
        for x in arrays([-3, 0, 7, 1])
    ]
    assert [each for each in found if each] == []


def test_promote_types_and_result_type(torch):
    for a, b in itertools.product(DTYPES, DTYPES):
        ours, theirs = (
            [
                T.promote_types(getattr(T, a), getattr(T, b)),
                T.result_type(T.ones(1, dtype=getattr(T, a)), T.ones((), dtype=getattr(T, b))),
                T.result_type(T.ones(1, dtype=getattr(T, a)), 1.0),
            ]
            for T in (adept, torch)
        )
        assert [f"torch.{dtype.name}" for dtype in ours] == [str(dtype) for dtype in theirs]


@pytest.mark.parametrize(
    "function",
    [
        lambda T, x: x * 1e-3 * 1e5,
        lambda T, x: 1e5 * (x / 1e5),
        lambda T, x: (x * -4).sigmoid(),
        lambda T, x: x.addcmul(x * 200, x * 200, value=1e-3),
    ],
)
def test_float16_overflows_only_if_the_result_does(function, device, torch):
    x = np.array([1, 3], dtype=np.float16)
    assert function(torch, torch.tensor(x)).isfinite().all()
    assert disagreement(torch, device, function, x) is None


@pytest.mark.parametrize("dtype", DTYPES[1:])
def test_limits(dtype, torch):
    info = "finfo" if "float" in dtype else "iinfo"
    ours, theirs = (getattr(T, info)(getattr(T, dtype)) for T in (adept, torch))
    assert vars(ours) == {field: getattr(theirs, field) for field in vars(ours)}
    with pytest.raises(TypeError):
        (adept.iinfo if info == "finfo" else adept.finfo)(getattr(adept, dtype))


@pytest.mark.parametrize("dtype", [adept.float32, adept.float64, adept.int64])
def test_float16_takes_a_scale_that_it_could_not_hold(dtype, device):
    scale = adept.tensor(100_000, dtype=dtype, device=device)
    small = adept.tensor([0.001], dtype=adept.float16, device=device, requires_grad=True)
    large = adept.tensor([100.0], dtype=adept.float16, device=device)
    results = small * scale, scale * small, small.clone().mul_(scale), scale / large, large / scale
    assert {each.dtype for each in results} == {adept.float16}
    assert [each.item() for each in results] == pytest.approx([100, 100, 100, 1e3, 1e-3], 1e-2)
    (small * scale * 0.001).sum().backward()
    assert small.grad.item() == pytest.approx(100, 1e-2)
