import pytest

import adept
from adept.autograd import GradcheckError, functional, gradcheck, gradgradcheck
from tests.autograd.helpers import assert_close, function, leaf, ramp


def vector(a, b):
    return (a * b).tanh(), a.sum(0).exp()


def scalar(a, b):
    return (a * b).tanh().sum() * b[0]


CALLS = {
    "jacobian": lambda F, a, b, **k: F.jacobian(vector, (a, b), **k),
    "jacobian of one": lambda F, a, b, **k: F.jacobian(lambda x: x.exp() * x[0], a, **k),
    "same input twice": lambda F, a, b, **k: F.jacobian(lambda x, y: x * y * y, (b, b), **k),
    "hessian": lambda F, a, b, **k: F.hessian(scalar, (a, b), **k),
    "hessian of a line": lambda F, a, b, **k: F.hessian(lambda x: (x * 2).sum(), b, **k),
    "vjp": lambda F, a, b, **k: F.vjp(vector, (a, b), (a, b), **k),
    "vjp of a scalar": lambda F, a, b, **k: F.vjp(scalar, (a, b), **k),
    "jvp": lambda F, a, b, **k: F.jvp(vector, (a, b), (a * 2, b), **k),
    "jvp of a constant": lambda F, a, b, **k: F.jvp(lambda x: (x * x, a.detach()), b, b, **k),
    "hvp": lambda F, a, b, **k: F.hvp(scalar, (a, b), (a, b), **k),
    "vhp": lambda F, a, b, **k: F.vhp(scalar, (a, b), (a, b), **k),
}


def flatten(result):
    return [t for each in result for t in flatten(each)] if isinstance(result, tuple) else [result]


@pytest.mark.parametrize("create_graph", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_agrees_with_pytorch(name, create_graph, torch, device):
    def run(T, device):
        a, b = leaf(ramp(2, 3), device, T), leaf(ramp(3), device, T)
        result = CALLS[name](T.autograd.functional, a, b, create_graph=create_graph)
        assert create_graph or not any(t.requires_grad for t in flatten(result))
        (sum((t * t).sum() for t in flatten(result)) + a.sum() + b.sum()).backward()
        return [result, a.grad, b.grad]

    assert_close(run(adept, device), run(torch, "cpu"))


def test_works_under_no_grad_and_on_empty_tensors():
    with adept.no_grad():
        assert_close(functional.jacobian(lambda x: x * x, adept.tensor(3.0)), 6)
    assert functional.jacobian(lambda x: x[:0], adept.ones(2)).shape == (0, 2)


def test_mistakes():
    x = leaf(ramp(3))
    with pytest.raises(RuntimeError, match="independent"):
        functional.jacobian(lambda a, b: a, (x, x), strict=True)
    with pytest.raises(RuntimeError, match="single element"):
        functional.hessian(adept.exp, x)
    with pytest.raises(RuntimeError, match="left out"):
        functional.vjp(adept.exp, x)
    with pytest.raises(RuntimeError, match="shapes"):
        functional.jvp(adept.exp, x, x[:2])
    with pytest.raises(TypeError, match="not list"):
        functional.jacobian(adept.exp, [1.0])


def square(backward):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    return function(forward, lambda ctx, g: backward(g, *ctx.saved_tensors)).apply


def test_gradcheck_passes_and_leaves_its_inputs_alone(device):
    a, b = leaf(ramp(2, 3), device), leaf(ramp(3), device)
    row = a[0]
    assert gradcheck(vector, (a, b)) and gradgradcheck(vector, (a, b))
    assert gradcheck(lambda parts, n: parts[0] * parts[1] * n, ([a * 2, row], 3))
    assert gradgradcheck(lambda x: x * 2, a, leaf(ramp(2, 3), device))
    assert_close([a, a.grad], [ramp(2, 3), None])
    a.data.zero_()
    assert_close(row, [0, 0, 0])


@pytest.mark.parametrize(
    ("wrong", "message"),
    [(square(lambda g, x: g * x), r"input 1.*element \(2,\), backward gives 2 .* give 4"),
     (square(lambda g, x: (g != 0) * 2 * x), "not proportional"),
     (square(lambda g, x: g * float("nan")), "nan"), (lambda x: x.detach(), "mismatch")],
)  # fmt: skip
def test_gradcheck_says_what_is_wrong(wrong, message):
    with pytest.raises(GradcheckError, match=message):
        gradcheck(lambda n, x: wrong(x), (1, leaf(ramp(3))))
    assert gradcheck(wrong, leaf(ramp(3)), raise_exception=False) is False


def test_gradgradcheck_finds_a_backward_that_cannot_be_differentiated():
    cut, x = square(lambda g, x: g * 2 * x.detach()), leaf(ramp(3))
    assert gradcheck(cut, x)
    assert not gradgradcheck(cut, x, raise_exception=False)


def test_gradcheck_wants_float64_that_requires_grad():
    with pytest.raises(ValueError, match="requires grad"):
        gradcheck(adept.exp, adept.ones(2))
    with pytest.warns(UserWarning, match="float64"):
        gradcheck(adept.exp, adept.ones(2, requires_grad=True), raise_exception=False)
