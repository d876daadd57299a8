"""Functions, methods, operators and in-place forms all agree, and refuse bad input."""

import inspect
import operator

import numpy as np
import pytest

import adept
from adept.tensors.pointwise import arithmetic, comparison, logic, selection, trigonometry, unary
from tests.ops.table import to_numpy

MODULES = arithmetic, comparison, logic, selection, trigonometry, unary
NAMES = sorted({name for module in MODULES for name in module.__all__} - {"relu_", "where"})


def operands(T, name, device="cpu"):
    required = [
        parameter.name
        for parameter in inspect.signature(getattr(adept, name)).parameters.values()
        if parameter.default is parameter.empty or (parameter.name == "min" and name[:2] == "cl")
    ]
    values = {"mask": [True, False, True], "value": 4.0}
    rows = (
        [[1, 6, 3], [2, 1, 3], [1, 2, 2]]
        if "bitwise" in name
        else [[0.2, 0.7, 0.5], [0.4, 0.3, 0.5], [1.0, 2, 3]]
    )
    return {key: T.tensor(values.get(key, row), device=device) for key, row in zip(required, rows)}


def same(ours, theirs):
    if isinstance(theirs, bool):
        assert ours is theirs
    else:
        np.testing.assert_allclose(to_numpy(ours), to_numpy(theirs), rtol=1e-5, strict=True)


@pytest.mark.parametrize("name", NAMES)
def test_every_form_matches_pytorch(name, device, torch):
    ours, theirs = operands(adept, name, device), operands(torch, name)
    expected = getattr(torch, name)(**theirs)
    same(getattr(adept, name)(**ours), expected)
    (x, *rest), (y, *others) = ours.values(), theirs.values()
    same(getattr(x, name)(*rest), expected)
    if "out" in inspect.signature(getattr(adept, name)).parameters:
        out = getattr(adept, name)(**ours).new_empty(0)
        assert getattr(adept, name)(**ours, out=out) is out
        same(out, expected)
    assert hasattr(x, f"{name}_") == hasattr(y, f"{name}_")
    if hasattr(y, f"{name}_"):
        view = x[1:]
        assert getattr(x, f"{name}_")(*rest) is x
        same(view, getattr(y, f"{name}_")(*others)[1:])


@pytest.mark.parametrize(
    "name", ["add", "sub", "mul", "floordiv", "mod", "pow", "and", "or", "xor", "lshift", "rshift"]
)
def test_reflected_and_augmented_operators(name, device):
    plain, augmented = getattr(operator, f"__{name}__"), getattr(operator, f"__i{name}__")
    x = adept.tensor([1, 2, 5], device=device)
    for left in (7, np.int32(7)):
        assert plain(left, x).tolist() == [plain(7, each) for each in (1, 2, 5)]
    assert augmented(x, 3) is x
    assert x.tolist() == [plain(each, 3) for each in (1, 2, 5)]
    with pytest.raises(TypeError):
        plain(x, None)


def test_unary_operators():
    x = adept.tensor([-1, 2])
    assert +x is x
    assert [abs(x).tolist(), (-x).tolist(), (~x).tolist()] == [[1, 2], [1, -2], [0, -3]]


def test_where_with_only_a_condition(device):
    found = adept.where(adept.tensor([[0, 1], [1, 0]], device=device) > 0)
    assert [each.tolist() for each in found] == [[0, 1], [1, 0]]


def test_numbers_beyond_a_dtype():
    half = adept.ones(1, dtype=adept.half)
    assert adept.where(half < 0, half, -1e9).item() == -adept.inf
    with pytest.raises(OverflowError):
        adept.arange(2) + 2**70


def test_relu_in_place_as_a_function():
    x = adept.tensor([-1.0, 2.0])
    assert adept.relu_(x) is x and x.tolist() == [0, 2]


def test_equal_looks_at_shapes():
    assert adept.equal(adept.ones(2), adept.ones(2))
    assert not adept.equal(adept.ones(2), adept.ones(1))


def test_a_masked_gradient_hides_inf_and_nan():
    x = adept.tensor([-1.0, -1.0, 1.0] * 2000, requires_grad=True)
    upstream = adept.tensor([adept.inf, adept.nan, -2.0] * 2000)
    for y in (x.relu(), x.clamp(0), x.where(x > 0, 0), x.masked_fill(x < 0, 0)):
        assert adept.autograd.grad(y, x, upstream)[0].tolist() == [0, 0, -2] * 2000


@pytest.mark.parametrize("dtype", [np.bool_, np.int8, np.int64, np.float16, np.float32, np.float64])
def test_clearing_large_strided_tensors(dtype, device):
    rng = np.random.default_rng(0)
    array, mask = rng.uniform(-9, 9, (40, 60)).astype(dtype), rng.random((2, 1, 40)) < 0.5
    x, m = adept.tensor(array, device=device).transpose(0, 1), adept.tensor(mask, device=device)
    np.testing.assert_array_equal(
        to_numpy(x.masked_fill(m, 0)), np.where(mask, dtype(0), array.T), strict=True
    )
    np.testing.assert_array_equal(
        to_numpy(x.where(m, False)), np.where(mask, array.T, dtype(0)), strict=True
    )


REFUSED = {
    "bool - bool": lambda T, x, n: (x > 0) - (x > 1),
    "-bool": lambda T, x, n: -(x > 0),
    "+bool": lambda T, x, n: +(x > 0),
    "bool // bool": lambda T, x, n: (x > 0) // (x > 0),
    "float & float": lambda T, x, n: x & x,
    "~float": lambda T, x, n: ~x,
    "int | float": lambda T, x, n: n | 0.5,
    "int // 0": lambda T, x, n: n // 0,
    "int % zeros": lambda T, x, n: n % (n - n),
    "int ** -1": lambda T, x, n: n**-1,
    "int /= 2": lambda T, x, n: n.div_(2),
    "float alpha": lambda T, x, n: n.add_(n, alpha=0.5),
    "rounding_mode": lambda T, x, n: x.div_(2, rounding_mode="up"),
    "no bounds": lambda T, x, n: x.clamp_(),
    "bound too large": lambda T, x, n: n.byte().clamp(0, 300),
    "fill too large": lambda T, x, n: x.half().masked_fill(x > 0, -1e9),
    "infinite integer": lambda T, x, n: n.masked_fill_(x > 0, -T.inf),
    "several fills": lambda T, x, n: x.masked_fill_(x > 0, x),
    "float mask": lambda T, x, n: x.masked_fill_(x, 0),
    "float condition": lambda T, x, n: T.where(x, x, x),
    "one choice": lambda T, x, n: T.where(x > 0, x),
    "isclose dtypes": lambda T, x, n: T.allclose(x, x.double()),
    "isclose number": lambda T, x, n: T.isclose(x, 1.0),
    "tolerance": lambda T, x, n: T.isclose(x, x, -1),
    "broadcast": lambda T, x, n: T.maximum(x, T.ones(3)),
    "eq None": lambda T, x, n: T.eq(x, None),
    "logic on None": lambda T, x, n: T.logical_or(x, None),
    "list": lambda T, x, n: T.exp([1.0]),
    "out with a gradient": lambda T, x, n: T.exp(T.ones(2, requires_grad=True), out=x),
    "out of integers": lambda T, x, n: T.exp(x, out=n),
}


@pytest.mark.parametrize("case", REFUSED)
def test_bad_input_raises_as_in_pytorch_and_changes_nothing(case, torch):
    with pytest.raises((RuntimeError, TypeError)) as theirs:
        REFUSED[case](torch, torch.tensor([1.0, 2.0]), torch.tensor([1, 2]))
    x, n = adept.tensor([1.0, 2.0]), adept.tensor([1, 2])
    with pytest.raises(TypeError if theirs.type is TypeError else RuntimeError):
        REFUSED[case](adept, x, n)
    assert x.tolist() == n.tolist() == [1, 2]
