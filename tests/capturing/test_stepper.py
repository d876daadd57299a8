import contextlib

import pytest

import adept
from adept.records import breakpoints
from tests.cases.on_device import OnDevice
from tests.support import scenarios
from tests.support.passes import pass_from


def neuron(device="cpu"):
    x = adept.tensor(2.0, device=device)
    w = adept.tensor(-0.5, device=device, requires_grad=True)
    b = adept.tensor(1.4, device=device, requires_grad=True)
    z = w * x + b
    h = z.tanh()
    with adept.scope("loss"):
        out = h * w
    return out, w, b


@pytest.mark.parametrize("context", [adept.record, contextlib.nullcontext])
def test_a_step_is_one_op_and_leaves_take_none(context, device):
    with context():
        out, _, _ = neuron(device)
    stepper = adept.Stepper(out)
    steps = list(stepper)
    assert len(stepper) == 4 and next(stepper, None) is None
    assert [(step.op, step.name, step.scope) for step in steps] == [
        ("mul", "out", "loss"), ("tanh", "h", ""), ("add", "z", ""), ("mul", "w * x", ""),
    ]  # fmt: skip
    source = steps[0].source
    assert (source.file, source.text) == (__file__, "out = h * w")
    assert source.line == neuron.__code__.co_firstlineno + 7
    assert steps[0].upstream.item() == 1 and steps[0].upstream.device == out.device
    sent = {each.name: each.item() for each in steps[0].contributions}
    assert sent == pytest.approx({"h": -0.5, "w": 0.379949})
    assert [each.name for each in steps[3].contributions] == ["w"]


def test_grad_of_follows_the_cursor(device):
    out, w, b = neuron(device)
    stepper = adept.Stepper(out)
    assert stepper.grad_of(w) is None and stepper.grad_of(out).item() == 1
    stepper.seek(4)
    assert stepper.grad_of(w).item() == pytest.approx(-0.4757, abs=1e-4)
    stepper.back()
    assert stepper.position == 3 and stepper.grad_of(w).item() == pytest.approx(0.379949)
    stepper.seek(0)
    stepper.back()
    assert stepper.position == 0 and stepper.grad_of(b) is None
    assert w.grad is None and b.grad is None


def test_each_step_runs_when_asked_and_only_once():
    x, calls = adept.ones(2, requires_grad=True), []
    h = x * 2
    h.register_hook(lambda grad: calls.append("h"))
    x.register_hook(lambda grad: calls.append("x") or grad * 10)
    stepper = adept.Stepper(h.sum())
    next(stepper)
    assert calls == [] and adept.is_grad_enabled()
    for position in (2, 0, 2):
        stepper.seek(position)
    assert stepper.grad_of(x).tolist() == [20, 20]
    stepper.commit()
    assert calls == ["h", "x"] and x.grad.tolist() == [20, 20]


def test_commit_adds_once_and_frees_as_backward_does(device):
    loss, model = scenarios.transformer(OnDevice(device), blocks=1)
    loss.backward(retain_graph=True)
    once = [parameter.grad.clone() for parameter in model.parameters()]
    stepper = adept.Stepper(loss)
    stepper.seek(5)
    stepper.commit()
    stepper.commit()
    assert all(adept.equal(p.grad, 2 * grad) for p, grad in zip(model.parameters(), once))
    with pytest.raises(RuntimeError, match="freed"):
        loss.backward()


def test_an_abandoned_stepper_leaves_the_graph_usable():
    out, w, _ = neuron()
    list(adept.Stepper(out))
    out.backward()
    assert w.grad.item() == pytest.approx(-0.4757, abs=1e-4)


def test_a_root_that_is_not_a_scalar_needs_a_gradient():
    x = adept.ones(2, requires_grad=True)
    with pytest.raises(RuntimeError, match="gradient="):
        adept.Stepper(x * 2)
    adept.Stepper(x * 2, gradient=adept.tensor([1.0, 3.0])).commit()
    assert x.grad.tolist() == [2, 6]


def test_a_variable_stands_for_its_tensor():
    w = adept.Variable(adept.ones(2), requires_grad=True)
    stepper = adept.Stepper((w * 3).sum())
    stepper.seek(len(stepper))
    assert stepper.grad_of(w).tolist() == [3, 3]


def test_a_failed_pass_cannot_be_committed():
    x = adept.ones(2, requires_grad=True)
    h = x * 2
    h.register_hook(lambda grad: 1 / 0)
    stepper = adept.Stepper((h + x).sum())
    with pytest.raises(ZeroDivisionError):
        list(stepper)
    with pytest.raises(RuntimeError, match="ZeroDivisionError"):
        stepper.commit()
    assert x.grad is None


def test_bad_arguments():
    stepper = adept.Stepper(neuron()[0])
    with pytest.raises(IndexError, match="0 to 4"):
        stepper.seek(5)
    for call in (stepper.seek, stepper.grad_of, stepper.run_until):
        with pytest.raises(TypeError):
            call(1.5)
    with pytest.raises(TypeError, match="non_finite"):
        stepper.run_until()
    assert stepper.position == 0


def test_run_until_a_non_finite_gradient(device):
    stepper = adept.Stepper(scenarios.nan_gradient(OnDevice(device))[0])
    assert stepper.run_until(non_finite=True).op == "sqrt" and stepper.position == 3
    healthy = adept.Stepper(neuron(device)[0])
    assert healthy.run_until(non_finite=True) is None and healthy.position == 4


@pytest.mark.parametrize(
    ("name", "position"),
    [("r", 3), ("tanh", 6), ("head.bias", 2), ("encoder", 5), ("encoder.0", 7), ("enc", None)],
)
def test_run_until_a_name(name, position):
    loss, _model = scenarios.nan_gradient(adept)
    for run in (lambda s: s.run_until(name), lambda s: s.run_until(name=name)):
        stepper = adept.Stepper(loss)
        assert (run(stepper) and stepper.position) == position


def test_run_until_a_condition_goes_on_from_the_cursor():
    stepper = adept.Stepper(neuron()[0])
    names = [stepper.run_until(lambda step: step.upstream < 0).name for _ in range(2)]
    assert names == ["h", "z"]


def test_breakpoints_work_on_recorded_steps():
    with adept.record():
        loss, _ = scenarios.nan_gradient(adept)
        loss.backward()
    record = pass_from(loss)
    steps, is_r = record.steps, breakpoints.named("r", record)
    assert [breakpoints.non_finite(step) for step in steps] == [False] * 2 + [True] * 5
    assert [step.call.op.name for step in steps if is_r(step)] == ["sqrt"]
