import numpy as np
import pytest

import adept
from adept import nn
from tests.cases.on_device import OnDevice
from tests.diagnosis.helpers import culprit, only, recorded_or_not
from tests.support import scenarios

CAUSES = {
    "detached": "detach", "via_data": "data", "no_grad": "no_grad", "frozen": "frozen",
    "unused": "unused",
}  # fmt: skip


class Cutting(nn.Module):
    def __init__(self, cut):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3))
        self.head, self.cut = nn.Linear(3, 1), cut

    def forward(self, x):
        return self.head(self.cut(self.body, x) + x).sum()


def quietly(body, x):
    with adept.no_grad():
        h = body[0](x)
        return body[2](h)


CUTS = [
    (lambda f, x: f(x).detach(), "detach", "f(x).detach()"),
    (lambda f, x: f(x).detach().requires_grad_(), "detach", "f(x).detach()"),
    (lambda f, x: f(x).data * 2, "data", "f(x).data"),
    (quietly, "no_grad", "body[0](x)"),
    (lambda f, x: adept.tensor(f(x)), "rewrapped", "adept.tensor(f(x))"),
    (lambda f, x: adept.tensor(f(x), requires_grad=True), "rewrapped", "adept.tensor(f(x), req"),
    (lambda f, x: adept.Tensor([*f(x)[0]]), "rewrapped", "adept.Tensor([*f(x)[0]])"),
    (lambda f, x: adept.tensor([*f(x)[0]]), "rewrapped", "adept.tensor([*f(x)[0]])"),
    (lambda f, x: adept.tensor(np.sin(f(x).numpy())), "rewrapped", "f(x).numpy()"),
    (lambda f, x: f(x).sum().item(), "rewrapped", "f(x).sum().item()"),
    (lambda f, x: f(x).argmax(1, keepdim=True), "not_differentiable", "f(x).argmax(1"),
    (lambda f, x: (f(x) > 0).float(), "not_differentiable", "f(x) > 0"),
    (lambda f, x: f(x).long(), "not_differentiable", "f(x).long()"),
    (lambda f, x: f(x).round(), "not_differentiable", "f(x).round()"),
    (lambda f, x: adept.normal(f(x), 1.0), "not_differentiable", "adept.normal(f(x)"),
]


@recorded_or_not
@pytest.mark.parametrize("gives_model", [True, False])
def test_each_layer_of_the_scenario_gets_its_own_cause(gives_model, context, device):
    with context():
        loss, model = scenarios.missing_gradients(OnDevice(device))
    findings = adept.diagnose(loss, model if gives_model else None)
    assert [(f.kind, f.cause, f.names) for f in findings] == [
        ("no_grad", cause, (f"{layer}.weight", f"{layer}.bias")) for layer, cause in CAUSES.items()
    ]
    assert [culprit(finding) for finding in findings[:3]] == [
        "self.detached(x).detach()", "self.via_data(x).data", "self.no_grad(x)",
    ]  # fmt: skip


@recorded_or_not
def test_why_no_grad_before_and_after_backward(context, device):
    with context():
        loss, model = scenarios.missing_gradients(OnDevice(device))
    for advance in (loss.backward, adept.optim.SGD(model.parameters(), lr=1).step, None):
        for layer, cause in CAUSES.items():
            assert adept.why_no_grad(getattr(model, layer).weight, loss).cause == cause
        assert adept.why_no_grad(model.fine.weight, loss) is None
        if advance:
            advance()


@recorded_or_not
def test_a_list_of_tensors_that_is_copied_is_not_blamed_on_numpy(context):
    first, second = nn.Linear(2, 2), nn.Linear(2, 1)
    with context():
        loss = second(adept.tensor([*first(adept.ones(2))])).sum()
    (finding,) = adept.diagnose(loss, nn.ModuleList([first, second]))
    assert "cut off by copying into a new tensor" in finding.message


@recorded_or_not
@pytest.mark.parametrize(("cut", "cause", "text"), CUTS, ids=[row[2] for row in CUTS])
def test_a_cut_is_one_finding_with_its_line(cut, cause, text, context):
    model = Cutting(cut)
    with context():
        loss = model(adept.ones(2, 3))
    finding = only(adept.diagnose(loss, model))
    assert finding.cause == cause and culprit(finding).startswith(text), finding
    assert finding.names == tuple(name for name, _ in model.body.named_parameters("body"))
    assert adept.diagnose(loss) == [finding]


@pytest.mark.parametrize(
    ("cut", "cause"),
    [
        (lambda f, x: adept.from_numpy(f(x).detach().numpy()), "rewrapped"),
        (lambda f, x: f(x).max(1, keepdim=True).indices, "not_differentiable"),
        (lambda f, x: 1 if f(x).sum() > 0 else 2, "not_differentiable"),
        (lambda f, x: (f(x), 0)[1], "unused"),
    ],
)
def test_what_only_a_recording_shows(cut, cause):
    model = Cutting(cut)
    with adept.record():
        loss = model(adept.ones(2, 3))
    findings = adept.diagnose(loss, model)
    assert only(findings).cause == cause and findings[0].source.text


@recorded_or_not
@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda loss: loss.detach(), "detach"),
        (lambda loss: adept.tensor(loss.item(), requires_grad=True), "rewrapped"),
    ],
)
def test_a_loss_that_is_cut_off_altogether(spoil, cause, context):
    model = nn.Linear(2, 1)
    with context():
        loss = spoil(model(adept.ones(2)).sum())
        if context is adept.record:
            assert only(adept.diagnose(loss)).cause == cause
    assert only(adept.diagnose(loss, model)).cause == cause


def test_plain_tensors_are_named_by_their_variables():
    with adept.record():
        w = adept.ones(2, requires_grad=True)
        b = adept.ones(2, requires_grad=True)
        loss = ((w * 2).detach() + b).sum()
    assert only(adept.diagnose(loss)).names == ("w",)


@recorded_or_not
def test_initialising_and_logging_are_not_taken_for_cuts(context):
    with context():
        model = Cutting(lambda f, x: 0)
        for parameter in model.parameters():
            parameter.data.normal_()
        with adept.no_grad():
            model.body[0].weight.mul_(2)
        loss = model(adept.ones(2, 3))
        [parameter.norm().item() for parameter in model.parameters()]
    assert only(adept.diagnose(loss, model)).cause == "unused"


def test_a_loss_of_constants():
    assert "does not require grad" in only(adept.diagnose(adept.ones(2).sum())).message


def test_bad_arguments():
    model = nn.Linear(2, 2)
    out = model(adept.ones(2))
    with pytest.raises(RuntimeError, match="gradient="):
        adept.diagnose(out)
    with pytest.raises(TypeError, match="item"):
        adept.diagnose(out.sum().item())
    with pytest.raises(TypeError, match="Module"):
        adept.diagnose(out.sum(), model.parameters())
    with pytest.raises(TypeError, match="one of its parameters"):
        adept.why_no_grad(model, out.sum())
    assert adept.why_no_grad(model.bias, out, gradient=adept.ones(2)) is None


@recorded_or_not
def test_a_frozen_base_is_a_finding_only_if_it_should_learn(context):
    model = Cutting(lambda f, x: f(x))
    model.body.requires_grad_(False)
    with context():
        loss = model(adept.ones(2, 3))
    assert adept.diagnose(loss) == []
    assert only(adept.diagnose(loss, model)).cause == "frozen"


@recorded_or_not
def test_a_frozen_head_is_a_finding(context):
    model = Cutting(lambda f, x: f(x))
    model.head.requires_grad_(False)
    with context():
        loss = model(adept.ones(2, 3))
    assert only(adept.diagnose(loss)).names == ("head.weight", "head.bias")


def test_without_a_recording_unused_is_not_stated_as_certain():
    layer, head = nn.Linear(3, 3), nn.Linear(1, 1)
    loss = head(layer(adept.ones(2, 3)).max(1, keepdim=True).indices.float()).sum()
    message = adept.why_no_grad(layer.weight, loss).message
    assert "probably not used" in message and "Record the forward pass" in message
