"""Runs that go wrong late, and what else a watch without a model does."""

import math

import numpy as np
import pytest

import adept
from adept.viz import watch
from tests.live import sick_loops
from tests.live.correct_loops import LOOPS, descend, regression, sgd, with_modes
from tests.live.test_charts import outputs, texts  # noqa: F401
from tests.live.training import network, train
from tests.support.needs import need_module

LATE = 40


def run(torch, spoil, steps=LATE + 3, at=LATE, stop_at=None):
    """Returns the losses, then all of the model's state and the next random number."""
    torch.manual_seed(0)
    (x, y), model, losses = regression(torch), with_modes(torch.nn), []
    optimizer = sgd(torch, model, lr=0.01)
    for step in range(steps):
        out = model(x + 0.1 * torch.randn(32, 4))
        loss = (out - y).square().mean() + (spoil(out) if step == at else 0)
        losses.append(loss.item())
        if stop_at and not losses[-1] < stop_at:
            break
        descend(optimizer, loss)
    state = [*model.state_dict().values(), torch.rand(1)]
    return losses, [each.detach().numpy().tobytes() for each in state]


SPOILERS = {
    "non_finite_value": (lambda out: (out - 99).log().mean(), "log"),
    "non_finite_grad": (lambda out: (out * 0).sqrt().sum(), "sqrt"),
    "diverging": (lambda out: 1000 + 0 * out.sum(), None),
}


@pytest.mark.parametrize("kind", SPOILERS)
def test_the_iteration_that_went_wrong_opens_and_no_bit_changes(framework, kind):
    spoil, op = SPOILERS[kind]
    with watch() as w:
        losses, state = run(framework, spoil)
    assert state == run(framework, spoil)[1]
    (finding,) = w.findings
    assert (finding.kind, finding.op, finding.iteration) == (kind, op, LATE)
    for record in (w._pass_for(finding), w._pass_for(None)):
        np.testing.assert_equal(record.roots[0].data.array.item(), losses[LATE])
    assert op is None or f".{op}()" in finding.source.text


@pytest.mark.parametrize("kind", ["non_finite_value", "diverging"])
def test_a_loop_that_stops_before_backward_keeps_its_last_forward_pass(framework, kind):
    with watch() as w:
        losses, _ = run(framework, SPOILERS[kind][0], stop_at=100)
    assert [(each.kind, each.iteration) for each in w.findings] == [(kind, LATE)]
    assert (w.iterations, w.losses[-1][0]) == (LATE, LATE)
    np.testing.assert_equal(w._pass_for(None).roots[0].data.array.item(), losses[-1])
    assert w.graph().svg()


@pytest.mark.parametrize("kind", SPOILERS)
def test_a_quick_loop_of_pytorchs_is_still_stopped_at_the_right_iteration(kind, monkeypatch):
    torch, spoil = need_module("torch"), SPOILERS[kind][0]
    monkeypatch.setattr("adept.pytorch.loops.coasting._FIRST_TAPED", 4)
    monkeypatch.setattr("adept.pytorch.loops.coasting._LEAST_PER_CALL", math.inf)
    with watch() as w:
        losses, state = run(torch, spoil, 60, at=57)
    assert state == run(torch, spoil, 60, at=57)[1]
    assert [(each.kind, each.iteration) for each in w.findings] == [(kind, 57)]
    assert w.losses[:57] == list(enumerate(losses[:57])) and w.iterations == 60
    assert w.graph(finding=w.findings[0]).svg()


def test_pytorch_is_left_as_it_was_even_after_an_error():
    torch = need_module("torch")
    owners = torch.Tensor, torch.nn.Module, torch.nn.Parameter, torch.optim.Optimizer
    before = [dict(vars(each)) for each in owners]
    with pytest.raises(ZeroDivisionError), watch(), watch():
        run(torch, lambda out: 1 / 0, at=5)
    assert [dict(vars(each)) for each in owners] == before
    assert not torch._C._len_torch_function_stack()


def test_pytorchs_own_modes_and_lazy_layers_are_undisturbed():
    torch = need_module("torch")
    model = torch.nn.LazyLinear(1)
    optimizer = sgd(torch, model)
    with watch() as w:
        for _ in range(6):
            with torch.device("cpu"):
                with torch.no_grad():
                    model(torch.ones(2))
                loss = model(torch.ones(2)).square().sum()
            descend(optimizer, loss)
    assert w.graph().steps and not torch._C._len_torch_function_stack()


def test_both_frameworks_give_a_model_the_same_curves(framework):
    x, y = regression(framework)
    model = framework.nn.Linear(4, 1, bias=False)
    framework.nn.init.ones_(model.weight)
    optimizer, weights = sgd(framework, model, lr=0.1), np.ones(4)
    with watch(model) as w:
        for _ in range(2):
            (model(x) - y).square().mean().backward()
        optimizer.step()
    gradient = np.linalg.norm(2 * x.numpy().T @ (x.numpy() @ weights - y.numpy()[:, 0]) / 32)
    assert w.gradient_norms == {
        "weight": [(0, pytest.approx(gradient)), (1, pytest.approx(gradient))]
    }
    assert w.update_ratios == {"weight": [(1, pytest.approx(0.2 * gradient / 2))]}


@pytest.mark.parametrize(
    ("loop", "layers"),
    [
        ("plain_tensors_by_hand", ["w", "b"]),
        ("wasserstein_gan", ["maker.0", "maker.1", "maker.4", "judge.0", "judge.2"]),
        ("adversarial_training", ["0", "1", "4"]),
    ],
)
def test_without_a_model_the_layers_are_whatever_is_trained(loop, layers):
    with watch() as w:
        LOOPS[loop](adept)
    assert list(w.gradient_norms) == layers


def test_the_users_own_curves_are_drawn_and_bad_ones_change_nothing():
    model = network()
    with watch() as w:
        for epoch in range(3):
            train(model, 4)
            w.log(validation=adept.tensor(1 / (1 + epoch)), **{"<b>": epoch})
        for bad in ("0.5", adept.ones(2), None):
            with pytest.raises(TypeError, match="one number for other"):
                w.log(validation=1, other=bad)
    assert w.logged["<b>"] == [(3, 0), (7, 1), (11, 2)] and len(w.logged["validation"]) == 3
    assert {"validation", "<b>"} <= set(texts(w.svg()))


def test_a_banner_comes_while_the_loop_runs_and_opens_its_pass(outputs):  # noqa: F811
    with watch() as w:
        sick_loops.CASES["never_cleared_by_hand"](adept)
        box = outputs[0]
        w._view.show(w._board())
        assert "Old gradients were not cleared" in box.children[0].body
    w._view._on_message(box.children[0], {"kind": "open", "finding": 0}, None)
    assert box.children[1]._shown.banners.findings[0].finding == w.findings[0]
    found = w.findings
    w.close()
    assert w.findings == found


def test_only_a_finding_of_its_own_opens():
    with watch() as w:
        train(network(), 2)
    x = adept.zeros(1, requires_grad=True)
    with pytest.raises(ValueError, match="none of the watch's findings"):
        w.open(adept.diagnose(x.sqrt().sum())[0])
    with pytest.raises(TypeError, match="not int"):
        w.open(0)
