"""Slips in putting a model together."""

import pytest

import adept
from adept import nn
from adept.distributions import Bernoulli, Normal
from adept.nn import functional as F
from tests.diagnosis.helpers import Net, assert_healthy, culprit, mlp, only, recorded_or_not


@recorded_or_not
@pytest.mark.parametrize(
    ("container", "name", "remedy"),
    [
        (lambda layer: [layer], "layers[0].weight", "nn.ModuleList"),
        (lambda layer: {0: layer}, "layers[0].weight", "nn.ModuleDict"),
    ],
)
def test_layers_in_a_plain_container(container, name, remedy, context):
    layers = container(nn.Linear(4, 4))
    model = Net(lambda self, x: self.head(self.layers[0](x)), layers=layers, head=mlp())
    with context():
        loss = model(adept.randn(8, 4)).sum()
    finding = only(adept.diagnose(loss, model))
    assert (finding.kind, finding.names[0]) == ("unregistered", name) and remedy in finding.message
    assert adept.diagnose(loss) == [finding]
    model.registered = layers[0]
    assert_healthy(loss, model)


def judged_by(judge):
    model = Net(lambda self, x: self.judges[0](self.maker(x)), maker=mlp(4, 4), judges=[judge])
    return model(adept.randn(8, 4)).sum(), model


@recorded_or_not
@pytest.mark.parametrize(
    "adopt", [lambda judge: adept.optim.SGD(judge.parameters()), nn.Sequential, nn.Module.eval]
)
def test_a_module_that_is_in_a_list_on_purpose(adopt, context):
    judge = mlp()
    with context():
        loss, model = judged_by(judge)
    _optimizer = adept.optim.SGD(model.parameters())
    assert only(adept.diagnose(loss)).kind == "unregistered"
    _keeper = adopt(judge)
    assert_healthy(loss, model)


@pytest.mark.parametrize("attribute", ["modules", "parameters", "children"])
@pytest.mark.parametrize("is_given", [False, True])
def test_a_list_that_hides_a_method(attribute, is_given):
    layers = {attribute: [nn.Linear(4, 4)]}
    model = Net(lambda self, x: self.head(getattr(self, attribute)[0](x)), head=mlp(), **layers)
    with adept.record():
        loss = model(adept.randn(8, 4)).sum()
    finding = only(adept.diagnose(loss, model if is_given else None))
    assert (finding.kind, finding.names[0]) == ("unregistered", f"{attribute}[0].weight")


@recorded_or_not
@pytest.mark.parametrize("dtype", [adept.int8, adept.bool])
def test_a_parameter_that_can_have_no_gradient_is_no_finding(dtype, context):
    table = nn.Parameter(adept.eye(4).to(dtype), requires_grad=False)
    model = Net(lambda self, x: self.head(x @ self.table.float()), head=mlp(), table=table)
    with context():
        loss = model(adept.randn(8, 4)).sum()
    assert_healthy(loss, model)
    assert "can have no gradient" in adept.why_no_grad(table, loss).message


def test_a_listed_module_that_is_updated_by_hand():
    judge = mlp()
    with adept.record():
        loss, model = judged_by(judge)
        loss.backward()
    assert only(adept.diagnose(loss)).kind == "unregistered"
    with adept.no_grad():
        for parameter in judge.parameters():
            parameter -= 0.1 * parameter.grad
    assert_healthy(loss, model)


def test_a_penalty_may_list_the_parameters_of_another_module():
    layer = nn.Linear(4, 4)
    penalty = Net(lambda self, x: (self.weights[0] * x).square().sum(), weights=[layer.weight])
    assert_healthy(penalty(adept.ones(4)), penalty)
    penalty.weights = [nn.Parameter(adept.ones(4))]
    assert "nn.ParameterList" in only(adept.diagnose(penalty(adept.ones(4)))).message


def test_a_list_that_refers_to_the_outer_module_hides_nothing():
    model = Net(lambda self, x: self.judge(self.maker(x)), maker=mlp(4, 4), judge=mlp())
    model.maker.outer = [model]
    assert_healthy(model(adept.randn(8, 4)).sum(), model.maker)


@recorded_or_not
@pytest.mark.parametrize(
    ("activation", "criterion"),
    [(nn.Softmax(1), F.cross_entropy), (nn.Sigmoid(), F.binary_cross_entropy_with_logits)],
)
def test_probabilities_in_place_of_logits(activation, criterion, context):
    model, x, target = mlp(), adept.randn(8, 4), adept.rand(8, 3).softmax(1)
    with context():
        wrong, right = (
            criterion(activation(model(x)).view(8, 3), target),
            criterion(model(x), target),
        )
    finding = only(adept.diagnose(wrong))
    assert (finding.kind, culprit(finding)) == ("not_logits", "activation(model(x))")
    assert_healthy(right, model)


@recorded_or_not
@pytest.mark.parametrize(
    "criterion", [lambda out, y: F.binary_cross_entropy(out.softmax(1), y), F.cross_entropy]
)
def test_a_softmax_over_one_output(criterion, context):
    model = mlp(4, 1)
    with context():
        loss = criterion(model(adept.randn(8, 4)), adept.rand(8, 1))
    finding = only(adept.diagnose(loss, model))
    assert finding.cause == "not_differentiable" and "over a single class" in finding.message
    loss.backward()
    assert not any(parameter.grad.any() for parameter in model.parameters())


def test_attention_over_one_token_is_no_finding():
    def compute(self, x):
        return (self.q(x) @ self.k(x).mT).softmax(-1) @ self.v(x)

    model = Net(compute, q=nn.Linear(4, 4), k=nn.Linear(4, 4), v=nn.Linear(4, 4))
    assert_healthy(model(adept.randn(2, 1, 4)).sum(), model)


@recorded_or_not
def test_weights_that_all_start_at_zero(context, device):
    model, x = mlp().to(device), adept.randn(8, 4, device=device)
    for layer in (model[2], model[0]):
        with context():
            assert_healthy((model(x) - 1).square().mean(), model)  # one layer of zeros recovers
        nn.init.zeros_(layer.weight)
        nn.init.zeros_(layer.bias)
    with context():
        finding = only(adept.diagnose((model(x) - 1).square().mean(), model))
    assert (finding.kind, finding.names) == ("dead_units", ("2.weight",))


@recorded_or_not
@pytest.mark.parametrize(
    "draw", [lambda h: Normal(h, 1.0).sample(), lambda h: Bernoulli(logits=h).sample()]
)
def test_sample_in_place_of_rsample(draw, context):
    model = Net(lambda self, x: self.b(draw(self.a(x))), a=mlp(4, 4), b=mlp())
    with context():
        finding = only(adept.diagnose(model(adept.randn(8, 4)).sum()))
    assert "by .sample()" in finding.message and ".rsample()" in finding.message


@recorded_or_not
def test_a_weight_that_was_scaled_after_it_required_grad(context):
    with context():
        w = adept.randn(3, requires_grad=True) * 0.1
        leaf = adept.ones(3, requires_grad=True)
        h = leaf * 2
        loss = (w * h).sum()
    finding = adept.why_no_grad(w, loss)
    assert (finding.cause, finding.op, finding.names) == ("not_a_leaf", "mul", ("w",))
    assert adept.why_no_grad(h, loss) is None
    w.retain_grad()
    assert adept.why_no_grad(w, loss) is None
