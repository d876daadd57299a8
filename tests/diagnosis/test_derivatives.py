"""Losses that hold derivatives."""

import pytest

import adept
from adept import nn
from adept.autograd import grad
from adept.nn import functional as F
from tests.diagnosis.helpers import Net, assert_healthy, culprit, mlp, only, recorded_or_not


def slope(y, x, **options):
    return grad(y.sum(), x, **options)[0]


@recorded_or_not
@pytest.mark.parametrize(("order", "activation"), [(1, nn.Tanh), (2, nn.Tanh), (1, nn.ReLU)])
def test_biases_may_drop_out_of_a_derivative(order, activation, context):
    model, x = mlp(1, 1, activation), adept.randn(32, 1, requires_grad=True)
    with context():
        u = model(x)
        for _ in range(order):
            u = slope(u, x, create_graph=True)
        loss = (u - x.cos()).square().mean()
    assert_healthy(loss, model)
    assert "derivatives in the loss do not" in adept.why_no_grad(model[2].bias, loss).message


def test_logging_the_function_does_not_explain_its_bias():
    model, x = mlp(1, 1), adept.randn(32, 1, requires_grad=True)
    with adept.record():
        u = model(x)
        u.mean().item()
        assert_healthy(slope(u, x, create_graph=True).square().mean(), model)


@recorded_or_not
def test_an_unused_layer_beside_a_derivative_is_still_found(context):
    model = Net(lambda self, x: self.used(x), used=mlp(1, 1), spare=nn.Linear(1, 1))
    x = adept.randn(32, 1, requires_grad=True)
    with context():
        loss = slope(model(x), x, create_graph=True).square().mean()
    assert only(adept.diagnose(loss, model)).names == ("spare.weight", "spare.bias")


TERMS = {
    "residual": lambda u, du: (du + u).square().mean(),
    "beside a boundary term": lambda u, du: (du - 1).square().mean() + u[0].square().sum(),
    "penalty": lambda u, du: u.mean() + 10 * (du.norm(dim=1) - 1).square().mean(),
    "loss function": lambda u, du: F.mse_loss(du, u),
    "in a loss function's first operand": lambda u, du: F.mse_loss(du + u, adept.ones(32, 1)),
    "alone": lambda u, du: du.square().mean(),
}


@pytest.mark.parametrize("term", TERMS.values(), ids=TERMS)
def test_a_forgotten_create_graph(term):
    model, x = mlp(1, 1), adept.randn(32, 1, requires_grad=True)
    with adept.record():
        for _ in range(2):
            u = model(x)
            loss = term(u, slope(u, x, retain_graph=True))
            finding = only(adept.diagnose(loss, model))
            assert (finding.kind, finding.cause, finding.op) == ("no_grad", "no_grad", "grad")
            assert culprit(finding) == "grad(y.sum(), x, **options)"
            assert finding.names == tuple(name for name, _ in model.named_parameters())
            assert adept.diagnose(loss) == [finding]
            loss = term(u, slope(u, x, create_graph=True))
            assert_healthy(loss, model)
            loss.backward()


@recorded_or_not
def test_why_a_loss_of_constant_derivatives_trains_nothing(context):
    model, x = mlp(1, 1), adept.randn(32, 1, requires_grad=True)
    with context():
        loss = slope(model(x), x).square().mean()
    assert "without create_graph=True" in adept.why_no_grad(model[0].weight, loss).message
    assert "create_graph=True" in only(adept.diagnose(loss)).message


def adversarial_example(model, x):
    return model(x + 0.1 * slope(model(x), x)).square().mean()


def first_order_step(model, x):
    weight = model[2].weight
    adapted = weight - 0.1 * slope(model(x), weight)
    return F.linear(model[:2](x), adapted, model[2].bias).square().mean()


def first_order_steps_of_a_bias(model, x):
    bias = model[2].bias
    for _ in range(2):
        bias = bias - 0.1 * slope((model[:2](x) @ model[2].weight.T + bias).square(), bias)
    return (model[:2](x) @ model[2].weight.T + bias).square().mean()


def adversarial_logits(model, x):
    logits, labels = adept.cat([model(x), model(-x)], 1), adept.randint(2, (32,))
    push = slope(F.cross_entropy(logits, labels), logits, retain_graph=True)
    return F.cross_entropy(logits + push, labels)


def importance_as_a_weight(model, x):
    return F.binary_cross_entropy_with_logits(model(x), (x > 0).float(), slope(model(x), x).abs())


def importance_as_a_factor(model, x):
    return (slope(model(x), x).square() * model(x)).mean()


def detached_on_purpose(model, x):
    return F.mse_loss(model(x), slope(model(x), x).detach())


def known_slope_as_a_target(model, x):
    return F.mse_loss(model(x), slope(x.sin(), x))


@pytest.mark.parametrize(
    "compute",
    [
        adversarial_example, first_order_step, importance_as_a_factor, detached_on_purpose,
        known_slope_as_a_target, first_order_steps_of_a_bias, adversarial_logits,
        importance_as_a_weight,
    ],
)  # fmt: skip
def test_a_gradient_that_is_meant_to_be_a_constant(compute):
    model = mlp(1, 1)
    with adept.record():
        loss = compute(model, adept.randn(32, 1, requires_grad=True))
    assert_healthy(loss, model)
