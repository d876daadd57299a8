import pytest

import adept
from tests.compatibility.outcomes import outcome


@pytest.mark.parametrize(
    "arguments",
    [
        "t([1.0]), t([1.00001])",
        "t([1.0]), t([1.0001])",
        "t([1.0]).double(), t([1.00001]).double()",
        "t([1.0]).half(), t([1.001]).half()",
        "t([1.0]), t([1.1]), rtol=0, atol=0.2",
        "t([1.0]), t([1.1]), atol=0.2",
        "t([1.0]), t([1.0]).double()",
        "t([1.0]), t([1.00001]).double(), check_dtype=False",
        "t([1.0]), t(1.0)",
        "t([nan]), t([nan])",
        "t([nan, inf]), t([nan, inf]), equal_nan=True",
        "t(inf), t(-inf)",
        "t([2**60]), t([2**60 + 1])",
        "t([True]), t([False])",
        "T.ones(0), T.ones(0)",
        "T.ones(1, requires_grad=True), T.ones(1)",
        "np.ones(2), np.ones(2) + 1e-9",
        "t([1.0]), [1.0]",
        "t(1.0), 1.0",
        "1.0, 1.0 + 1e-9",
        "1, 1.0",
        "1, 2",
        "'a', 'a'",
        "{'a': [t(1), None]}, {'a': (t(1), None)}",
        "{'a': 1}, {'b': 1}",
        "[1, 2], [1]",
    ],
)
def test_assert_close_judges_as_pytorch_does(arguments, torch):
    code = f"T.testing.assert_close({arguments})"
    assert outcome(adept, code) is outcome(torch, code)


def test_assert_close_says_what_differs(gpu):
    x = adept.tensor([1.0, 2.0, 3.0])
    with pytest.raises(AssertionError, match=r"^step 1: 2 of 3 .* \(2,\), is 3.0 where 9.0.*'w'"):
        adept.testing.assert_close({"w": x}, {"w": x * x}, msg=lambda text: f"step 1: {text}")
    with pytest.raises(AssertionError, match="device"):
        adept.testing.assert_close(x, x.to(gpu))
    adept.testing.assert_close(x, x.to(gpu), check_device=False)
