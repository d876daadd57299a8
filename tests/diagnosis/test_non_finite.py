import math
import pickle

import pytest

import adept
from adept import nn
from adept.diagnosis.rules import findings_of
from adept.nn import functional as F
from tests.cases.on_device import OnDevice
from tests.diagnosis.helpers import culprit, only, recorded_or_not
from tests.support import scenarios
from tests.support.passes import pass_from

VALUE, GRAD = "non_finite_value", "non_finite_grad"


class Broken(adept.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return grad / 0


def attend(x, mask):
    scores = x * x[:, None]
    return scores.masked_fill(mask, -math.inf).softmax(-1)


def hooked(x):
    h = x * 2
    h.register_hook(lambda grad: grad / 0)
    return h.sum()


def diagonal(x):
    return adept.eye(3, device=x.device) == 1


def entropy(x):
    logp = x.masked_fill(x < 0, -math.inf).log_softmax(0)
    return (logp.exp() * logp).sum()


# x is [2, 0, -1]. Each row: the loss, then the kind, op, example element and part of the message.
FAULTS = {
    "log": (lambda x: (x.log() * 2).sum(), VALUE, "log", (2,), "x[2] is -1, which log turns"),
    "log of 0": (lambda x: x.abs().log().sum(), VALUE, "log", (1,), "into -inf"),
    "division": (lambda x: (1.5 + x / x).mean(), VALUE, "div", (1,), "epsilon"),
    "overflow": (
        lambda x: ((e := (x * 99).exp()) / e.sum()).sum(), VALUE, "exp", (0,), "NaN in div",
    ),
    "half": (lambda x: (x * 1e5).half().float().sum(), VALUE, "cast", (0,), "wider dtype"),
    "empty": (lambda x: x[x > 5].mean(), VALUE, "mean", (), "empty"),
    "one sample": (lambda x: x[:1].std(), VALUE, "std", (), "two elements"),
    "masked row": (
        lambda x: attend(x, (x == 0)[:, None]).square().sum(),
        VALUE, "softmax", (1, 0), "whole row",
    ),
    "beside a mask": (
        lambda x: attend(x.sqrt(), diagonal(x)).square().sum(), VALUE, "sqrt", (2,), "is -1",
    ),
    "entropy": (entropy, VALUE, "masked_fill", (2,), "NaN in mul"),
    "norm": (lambda x: (x * x).sqrt().sum(), GRAD, "sqrt", (1,), "NaN in mul at step 3"),
    "acos": (lambda x: x.clamp(-1, 0).acos().sum(), GRAD, "acos", (2,), "slope of acos at -1"),
    "late mask": (lambda x: x.sqrt().where(x > 0, 0).sum(), GRAD, "sqrt", (2,), "mask the input"),
    "late mask of log": (lambda x: x.log().where(x > 0, 0).sum(), GRAD, "log", (1,), "mask the"),
    "late mask of div": (lambda x: (x[:1] / x).where(x != 0, 0).sum(), GRAD, "div", (1,), "mask"),
    "through a slice": (lambda x: x[1:2].sqrt().sum(), GRAD, "sqrt", (0,), "gradient of x"),
    "broadcast": (
        lambda x: (x[1:2] ** (1 + x.detach() / 2)).sum(), GRAD, "pow", (0,), "[2] is 0.5",
    ),
    "scalar": (lambda x: x[1] ** 0.5, GRAD, "pow", (), "infinite"),
    "custom": (lambda x: Broken.apply(x).sum(), GRAD, "Broken", (0,), "Broken.backward"),
    "hook": (hooked, GRAD, None, (0,), "the hook <lambda>"),
    "sum": (lambda x: (x[1] * 3e38 + x[1] * 3e38), GRAD, None, (1,), "a sum of gradients"),
}  # fmt: skip

HARMLESS = {
    "mask": lambda x: attend(x, diagonal(x)).square().sum(),
    "value that is replaced": lambda x: (x + 1 / x.detach()).where(x != 0, 0).sum(),
    "gradient that relu stops": lambda x: x.relu().sqrt().sum(),
    "large gradient": lambda x: (x * 1e30).sum(),
}


@recorded_or_not
def test_the_scenario_blames_sqrt_and_its_line(context, device):
    with context():
        loss, model = scenarios.nan_gradient(OnDevice(device))
    finding = only(adept.diagnose(loss, model))
    assert (finding.kind, finding.op, finding.source.text) == (GRAD, "sqrt", "r = h.sqrt()")
    assert set(finding.names) == {name for name, _ in model.encoder.named_parameters("encoder")}
    assert f"h{list(finding.index)} is 0" in finding.message
    assert "becomes NaN in mul at step 4" in finding.message
    assert str(finding).endswith("\n    r = h.sqrt()\n        ^^^^^^^^")
    assert pickle.loads(pickle.dumps(finding)) == finding
    evidence = only(findings_of(pass_from(loss))).evidence
    assert evidence.step == 3 and evidence.is_error


@recorded_or_not
@pytest.mark.filterwarnings("ignore:std of 1")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_one_finding(fault, context, device):
    compute, kind, op, index, words = FAULTS[fault]
    x = adept.tensor([2.0, 0.0, -1.0], device=device, requires_grad=True)
    with context():
        loss = compute(x)
    finding = only(adept.diagnose(loss))
    assert (finding.kind, finding.op, finding.index) == (kind, op, index), finding
    assert words in finding.message


@recorded_or_not
@pytest.mark.parametrize("case", HARMLESS)
def test_what_harms_nothing_is_no_finding(case, context, device):
    with context():
        loss = HARMLESS[case](adept.tensor([2.0, 0.0, -1.0], device=device, requires_grad=True))
    assert adept.diagnose(loss) == []


def test_a_hook_that_cleans_the_gradient_leaves_no_finding():
    x = adept.zeros(2, requires_grad=True)
    x.register_hook(lambda grad: grad.nan_to_num(0, 0, 0))
    assert adept.diagnose(x.sqrt().sum()) == []


def test_a_nan_from_preparing_the_data_is_traced_there(device):
    model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1)).to(device)
    with adept.record():
        data = adept.ones(5, 2, device=device)
        data = (data - data.mean(0)) / data.std(0)
        for _ in range(2):
            loss = model(data).sum()
            loss.backward()
    finding = only(adept.diagnose(loss, model))
    assert culprit(finding) == "(data - data.mean(0)) / data.std(0)"
    assert "data.std(0)[0] is 0" in finding.message and len(finding.names) == 3


@recorded_or_not
def test_parameters_that_are_nan_already_are_one_finding(context):
    model = nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))
    for parameter in model.parameters():
        parameter.data.fill_(math.nan)
    with context():
        loss = F.mse_loss(model(adept.ones(3, 2)), adept.ones(3, 1))
    assert "earlier update" in only(adept.diagnose(loss, model)).message


def test_two_causes_are_two_findings_and_a_loop_is_one():
    x = adept.zeros(2, requires_grad=True)
    loss = sum(x.sqrt().sum() for _ in range(5)) + (x + 1).acos().sum()
    assert sorted(finding.op for finding in adept.diagnose(loss)) == ["acos", "sqrt"]


def test_a_bad_starting_gradient_is_blamed():
    x = adept.ones(2, requires_grad=True)
    finding = only(adept.diagnose(x * 2, gradient=adept.tensor([1, math.nan])))
    assert finding.index == (1,) and "gradient=" in finding.message
