"""Gradients that leave float16's range, in adept's passes and in PyTorch's."""

import contextlib
import importlib

import pytest

import adept
from tests.diagnosis.helpers import only
from tests.precision.helpers import fixed, waves


@pytest.fixture(params=["adept", "torch"])
def T(request):
    return adept if request.param == "adept" else request.getfixturevalue("torch")


def recording(T):
    return (adept if T is adept else importlib.import_module("adept.pytorch")).record()


def findings(T, factor=1.0, scale=None, dtype="float16", then=lambda h: h, context=None):
    nn = T.nn
    net = fixed(T, nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 3)))
    with context or recording(T):
        with T.autocast("cpu", getattr(T, dtype)):
            loss = nn.functional.mse_loss(then(net(waves(T, 6, 4))), waves(T, 6, 3)) * factor
        loss = T.amp.GradScaler("cpu", scale).scale(loss) if scale else loss
    return adept.diagnose(loss, net)


@pytest.mark.parametrize("factor, harm", [(1e-9, "all become 0"), (3e-7, "are off by")])
def test_an_underflow_is_named(T, factor, harm):
    finding = only(findings(T, factor))
    assert finding.kind == "half_underflow" and "0.weight" in " ".join(finding.names)
    assert harm in finding.message and "with a GradScaler" in finding.message
    assert "mse_loss" in finding.source.text


def test_an_underflow_is_found_with_no_recording():
    assert only(findings(adept, 1e-9, context=contextlib.nullcontext())).kind == "half_underflow"


def test_a_scale_that_is_too_small_is_named(T):
    assert "scale of 4 is not enough" in only(findings(T, 1e-9, scale=4.0)).message


@pytest.mark.parametrize("factor", [1e6, 1e8])
def test_an_overflow_is_named(T, factor):
    finding = findings(T, factor)[0]
    assert (finding.kind, finding.cause) == ("non_finite_grad", "half_overflow")
    assert "overflows float16" in finding.message


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"factor": 1e-4},
        {"factor": 1e-9, "scale": 2.0**16},
        {"factor": 1e-9, "dtype": "bfloat16"},
        {"factor": 1e7, "dtype": "bfloat16"},
        *({"scale": 2.0**power} for power in (10, 17, 18, 30)),  # the last are skipped steps
        {"scale": 2.0**17, "then": lambda h: (h * h + 1).log() + h},
        {"then": lambda h: h + 1e-9 * h.tanh()},
    ],
    ids=lambda options: "-".join(options) or "plain",
)
def test_healthy_training_has_no_finding(T, options):
    assert findings(T, **options) == []


@pytest.mark.parametrize("weight", [2.0**20, 3e6])
def test_a_weight_on_the_loss_is_no_scaler(T, weight):
    assert findings(T, T.tensor(weight))[0].cause == "half_overflow"


def test_a_scaler_is_known_at_any_scale_and_on_several_losses(T):
    assert findings(T, 1e6, scale=3.0) == []
    layer = fixed(T, T.nn.Linear(4, 1))
    with recording(T), T.autocast("cpu", T.float16):
        losses = [layer(waves(T, n, 4)).float().sum() for n in (2, 3)]
        loss = sum(T.amp.GradScaler("cpu", 2.0**20).scale(losses))
        for _ in range(9):
            loss = loss + 1
    assert adept.diagnose(loss) == []


def test_a_scaler_hides_no_real_fault(T):
    finding = only(findings(T, scale=16.0, then=lambda h: (h * (h > 0)).sqrt()))
    assert (finding.kind, finding.op, finding.cause) == ("non_finite_grad", "sqrt", None)
    assert only(findings(T, scale=16.0, then=lambda h: h.log())).kind == "non_finite_value"


def test_a_gradient_that_is_truly_0_or_fades_in_a_recurrence_is_no_underflow(T):
    rnn, adapter = fixed(T, T.nn.RNNCell(4, 4)), T.nn.Linear(4, 4)
    up = T.zeros(4, 4, requires_grad=True)
    with recording(T), T.autocast("cpu", T.float16):
        h = None
        for x in waves(T, 40, 2, 4):
            h = rnn(x, h)
        loss = (h + adapter(h) @ up).float().square().mean()
    assert "half_underflow" not in [each.kind for each in adept.diagnose(loss)]


def test_a_skipped_step_inside_a_fused_layer_is_no_finding(T):
    gru, head = fixed(T, T.nn.GRU(4, 4)), fixed(T, T.nn.Linear(4, 1))
    for power in range(12, 20):
        with recording(T), T.autocast("cpu", T.float16):
            loss = head(gru(waves(T, 9, 3, 4) * 8)[0]).float().mean()
            loss = T.amp.GradScaler("cpu", 2.0**power).scale(loss)
        assert "non_finite_grad" not in [each.kind for each in adept.diagnose(loss)]
