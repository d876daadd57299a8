import pytest

import adept
from adept.autograd import detect_anomaly, set_detect_anomaly
from tests.cases.on_device import OnDevice
from tests.diagnosis.helpers import only
from tests.support import scenarios


def raises():
    try:
        adept.zeros(2, requires_grad=True).sqrt().sum().backward()
    except RuntimeError as error:
        return "born in sqrt" in str(error)
    return False


def test_it_raises_what_diagnose_finds_and_writes_no_grad(device):
    with detect_anomaly():
        loss, model = scenarios.nan_gradient(OnDevice(device))
        finding = only(adept.diagnose(loss))
        with pytest.raises(RuntimeError) as caught:
            loss.backward()
    assert str(caught.value) == str(finding) and "r = h.sqrt()" in str(finding)
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_forward_origin_is_named_also_by_grad():
    x = adept.tensor([-1.0], requires_grad=True)
    with detect_anomaly(), pytest.raises(RuntimeError, match="NaN is born in log"):
        adept.autograd.grad((x.log() * x).sum(), x)


def test_a_mask_passes_and_gradients_are_the_same(device):
    loss, model = scenarios.transformer(OnDevice(device), blocks=1)
    (expected,) = adept.autograd.grad(loss, model.positions, retain_graph=True)
    with detect_anomaly():
        loss.backward()
    assert adept.equal(model.positions.grad, expected)


def test_the_failed_pass_stays_in_a_recording():
    with adept.record():
        loss, _model = scenarios.nan_gradient(adept)
    with detect_anomaly(), pytest.raises(RuntimeError, match="sqrt"):
        loss.backward()
    assert only(adept.diagnose(loss)).op == "sqrt"


def test_switching_on_and_off():
    assert not raises() and detect_anomaly()(raises)()
    with detect_anomaly():
        with set_detect_anomaly(False):
            assert not raises()
        with detect_anomaly():
            late = adept.zeros(2, requires_grad=True).sqrt().sum()
        assert raises()
    late.backward()
    set_detect_anomaly(True)
    try:
        assert raises()
    finally:
        set_detect_anomaly(False)
    assert not raises() and not detect_anomaly(check_nan=False)(raises)()
