import re

import pytest

import adept
from adept import nn
from adept.nn import functional as F
from tests.cases.on_device import OnDevice
from tests.diagnosis.helpers import culprit, only, recorded_or_not, stack
from tests.support import scenarios


def factor(finding):
    return float(re.search(r"factor of (\S+) per layer", finding.message)[1])


@recorded_or_not
def test_the_vanishing_scenario(context, device):
    with context():
        loss, model = scenarios.vanishing(OnDevice(device))
    finding = only(adept.diagnose(loss, model))
    assert finding.kind == "vanishing" and 0.1 < factor(finding) < 0.2
    assert "0.0.weight" in finding.names and "19.0.weight" not in finding.names


@pytest.mark.parametrize(("gain", "kind"), [(0.25, "vanishing"), (4, "exploding")])
def test_the_factor_and_the_start_are_exact(gain, kind, device):
    model = stack(14, nn.Identity, width=4, device=device)
    for number, layer in enumerate(model[::2]):
        layer.weight.data = adept.eye(4, device=device) * (gain if number < 10 else 1)
    finding = only(adept.diagnose(model(adept.ones(2, 4, device=device)).sum(), model))
    assert (finding.kind, factor(finding)) == (kind, gain)
    assert "from layer 18 " in finding.message and "over 9 layers" in finding.message


def test_weight_decay_does_not_hide_a_vanishing_gradient():
    loss, model = scenarios.vanishing(adept)
    loss = loss + 1e-3 * sum(each.square().sum() for each in model.parameters())
    assert only(adept.diagnose(loss, model)).kind == "vanishing"


@pytest.mark.parametrize("seed", range(5))
def test_large_weights_explode(seed):
    adept.manual_seed(seed)
    model = stack(8, nn.ReLU, width=64, std=1)
    assert only(adept.diagnose(model(adept.randn(32, 64)).mean())).kind == "exploding"


def test_a_recurrence_without_modules_explodes():
    w, h = (adept.eye(3) * 1.5).requires_grad_(), adept.ones(1, 3)
    for _ in range(40):
        h = h @ w.T
    assert factor(only(adept.diagnose(h.sum()))) == 1.5


def test_a_loop_without_weights_vanishes():
    y = adept.ones(3, requires_grad=True)
    for _ in range(12):
        y = y.sigmoid()
    assert only(adept.diagnose(y.sum())).kind == "vanishing"


@recorded_or_not
@pytest.mark.parametrize("count", [52, 64])
def test_dead_relus_are_counted(count, context, device):
    model = nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.Linear(64, 1)).to(device)
    model[0].bias.data[-count:] = -50
    with context():
        loss = model(adept.randn(64, 8, device=device)).mean()
    finding = only(adept.diagnose(loss, model))
    assert (finding.kind, finding.index) == ("dead_units", (0, 64 - count))
    assert f"{count} of the 64 units" in finding.message


def test_the_units_of_a_convolution_are_its_channels(device):
    model = nn.Sequential(nn.Conv2d(1, 10, 3), nn.BatchNorm2d(10), nn.ReLU()).to(device)
    model[1].bias.data[1:] = -50
    finding = only(adept.diagnose(model(adept.randn(2, 1, 8, 8, device=device)).mean()))
    assert "9 of the 10 units" in finding.message


@recorded_or_not
@pytest.mark.parametrize("activation", [nn.Tanh, nn.Sigmoid])
def test_saturated_units_are_counted(activation, context, device):
    model = nn.Sequential(nn.Linear(8, 32), activation(), nn.Linear(32, 1)).to(device)
    model[0].bias.data[8:] = 30
    with context():
        loss = model(adept.randn(16, 8, device=device) / 2).mean()
    finding = only(adept.diagnose(loss, model))
    assert (finding.kind, finding.index) == ("saturated", (0, 8)) and "75%" in finding.message


@pytest.mark.parametrize(
    "norm", [nn.BatchNorm1d(8), nn.InstanceNorm1d(8, affine=True), nn.GroupNorm(2, 8)], ids=repr
)
def test_dead_channels_behind_any_normalisation(norm):
    nn.init.constant_(norm.bias, -20)
    model = nn.Sequential(nn.Conv1d(2, 8, 3), norm, nn.ReLU())
    finding = only(adept.diagnose(model(adept.randn(4, 2, 12)).sum()))
    assert finding.kind == "dead_units" and "8 of the 8 units" in finding.message


def test_an_output_is_saturated_only_if_it_is_stuck():
    x = adept.randn(64, 1).sign() * 20
    w, right = adept.ones(1, 1, requires_grad=True), (x > 0).float()
    with adept.record():
        sure = F.mse_loss((x @ w).sigmoid(), right)
        stuck = F.mse_loss((x @ w).sigmoid(), 1 - right)
    assert adept.diagnose(sure) == []
    assert only(adept.diagnose(stuck)).kind == "saturated"


@recorded_or_not
@pytest.mark.filterwarnings("ignore:.*They are broadcast")
@pytest.mark.parametrize(
    ("criterion", "op"),
    [
        (lambda p, y: ((p - y) ** 2).mean(), "sub"),
        (lambda p, y: (y - p).abs().sum(), "sub"),
        (lambda p, y: -(y * p.log() + (1 - y) * (1 - p).log()).mean(), "mul"),
        (F.mse_loss, "mse_loss"),
    ],
)
def test_a_column_against_a_vector(criterion, op, context, device):
    model = nn.Linear(3, 1, device=device)
    with context():
        p = model(adept.randn(6, 3, device=device)).sigmoid()
        loss = criterion(p, adept.rand(6, device=device))
    finding = only(adept.diagnose(loss, model))
    assert (finding.kind, finding.op) == ("broadcast", op) and "(6, 6)" in finding.message


@recorded_or_not
@pytest.mark.parametrize(
    "compute",
    [
        lambda x, y: (x[:, None] - y).square().mean(),
        lambda x, y: (y.unsqueeze(1) - x).square().mean(),
        lambda x, y: (x.view(-1, 1) - x).abs().mean(),
        lambda x, y: (x.view(-1, 1) - y.view(1, -1)).abs().mean(),
        lambda x, y: (x.view(-1, 1) - y).abs().amin(1).mean(),
        lambda x, y: (x.view(1, -1) - y).abs().mean(),
        lambda x, y: (1 - x.unsqueeze(1) + y).relu().mean(),
        lambda x, y: (1 - x.view(-1, 1) + x).relu().mean(),
        lambda x, y: (x.view(5, 1) ** 2 + y**2 - 2 * x.view(5, 1) @ y.view(1, 5)).mean(),
    ],
)
def test_all_pairs_on_purpose_are_no_finding(compute, context):
    with context():
        loss = compute(adept.randn(5, requires_grad=True), adept.randn(5))
    assert adept.diagnose(loss) == []


@recorded_or_not
def test_a_visit_to_the_cpu(context, gpu):
    first, second = nn.Linear(3, 3, device=gpu), nn.Linear(3, 1, device=gpu)
    with context():
        h = first(adept.ones(2, 3).to(gpu))
        loss = second(h.cpu().tanh().to(gpu)).sum()
    finding = only(adept.diagnose(loss))
    assert (finding.kind, culprit(finding), finding.names) == ("transfer", "h.cpu()", ("h",))


def test_a_model_split_over_gpus_is_no_finding(simulated_gpus):
    with adept.record():
        h = adept.ones(2, 3)
        for place in (*simulated_gpus, simulated_gpus[0]):
            h = nn.Linear(3, 3, device=place)(h.to(place))
        loss = h.cpu().sum()
    assert adept.diagnose(loss) == []


@recorded_or_not
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("criterion", [nn.MSELoss, nn.L1Loss, nn.SmoothL1Loss, nn.HuberLoss])
def test_a_target_that_has_become_a_square(criterion, context):
    q, rewards = adept.randn(5, 1, requires_grad=True), adept.randn(5)
    with context():
        loss = criterion()(q, rewards + 0.9 * q.detach())
    finding = only(adept.diagnose(loss))
    assert finding.kind == "broadcast" and "computing the target" in finding.message
    scores = adept.randn(5, 5, requires_grad=True)
    assert adept.diagnose(nn.CrossEntropyLoss()(scores, adept.arange(5))) == []
