"""The diagnoses and the viewer's panels, on passes that PyTorch ran."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import Variable
from torch.utils.checkpoint import checkpoint

import adept
from adept import viz
from adept.records.ops import Role
from tests.pytorch.helpers import leaf, numbers, ops, recorded
from tests.records import files
from tests.viz.looking import all_text, plain


def without_grad(h):
    with torch.no_grad():
        return h * 2


CUTS = {
    "detach": lambda h: h.detach(),
    "data": lambda h: h.data,
    "no_grad": without_grad,
    "rewrapped": lambda h: torch.tensor(h.tolist()),
    "not_differentiable": lambda h: (h > 0).float(),
}


@pytest.mark.parametrize("cause", CUTS)
@pytest.mark.parametrize("after_backward", [False, True])
def test_a_cut_keeps_its_cause_and_line(cause, after_backward):
    model = nn.ModuleDict({"body": nn.Linear(3, 4), "head": nn.Linear(4, 1)})
    with adept.pytorch.record():
        loss = model["head"](CUTS[cause](model["body"](torch.randn(8, 3)))).square().mean()
        if after_backward:
            loss.backward()
    (finding,) = adept.diagnose(loss, model)
    assert (finding.cause, finding.names) == (cause, ("body.weight", "body.bias"))
    assert finding.source.file == __file__ and "adept." not in finding.message
    assert adept.why_no_grad(model["body"].weight, loss).cause == cause
    assert adept.why_no_grad(model["head"].weight, loss) is None


def test_a_derivative_without_its_graph_is_found():
    model, x = nn.Sequential(nn.Linear(1, 8), nn.Tanh(), nn.Linear(8, 1)), leaf(5, 1)
    with adept.pytorch.record():
        u = model(x)
        (slope,) = torch.autograd.grad(u.sum(), x, retain_graph=True)
        loss = (slope - 1).square().mean() + u.square().mean()
    (finding,) = adept.diagnose(loss)
    assert "create_graph=True" in finding.message and "autograd.grad" in finding.source.text


def assigned(h, target):
    target.data = h
    return target


@pytest.mark.parametrize(
    "cause, text, cut",
    [
        ("detach", "h.detach_()", lambda h: h.detach_()),
        ("rewrapped", "nn.Parameter(h)", lambda h: nn.Parameter(h)),
        ("rewrapped", "Variable(h)", lambda h: Variable(h)),
        ("rewrapped", "Variable(h, ", lambda h: Variable(h, requires_grad=True)),
        ("rewrapped", "as_tensor([", lambda h: torch.as_tensor([*h[0]])),
        ("data", "target.data = h", lambda h: assigned(h, torch.zeros(8, 4))),
        ("data", "target.data = h", lambda h: assigned(h, nn.Parameter(torch.zeros(8, 4)))),
    ],
)
def test_a_cut_that_makes_no_call_keeps_its_cause(cause, text, cut):
    body, head = nn.Linear(3, 4), nn.Linear(4, 1)
    with adept.pytorch.record():
        loss = head(cut(body(torch.randn(8, 3)))).square().mean()
    finding = adept.why_no_grad(body.weight, loss)
    assert finding.cause == cause and text in finding.source.text
    assert ("without Variable()" in finding.message) == text.startswith("Variable")


def test_a_result_from_before_the_recording_is_taken_for_no_parameter():
    log_p, log_alpha = leaf(8, 3).log_softmax(1), leaf(1)
    with adept.pytorch.record():
        loss = (log_alpha * (log_p - 1).detach()).mean()
    assert adept.diagnose(loss) == []


def test_an_update_by_assigning_data_is_no_cut():
    model, x = nn.Linear(3, 1), torch.randn(8, 3)
    with adept.pytorch.record():
        for _ in range(3):
            model.zero_grad()
            loss = model(Variable(x)).square().mean()
            loss.backward()
            for p in model.parameters():
                p.data = p - 0.1 * p.grad
    assert not adept.diagnose(loss, model)
    assert ops(adept.capture(loss)) == ["linear", "square", "mean"]


@pytest.mark.filterwarnings("ignore:None of the inputs")
def test_a_reentrant_checkpoint_with_no_input_to_differentiate_is_named():
    model = nn.ModuleDict({"body": nn.Linear(3, 4), "head": nn.Linear(4, 1)})
    with adept.pytorch.record():
        loss = model.head(checkpoint(model.body, torch.randn(8, 3), use_reentrant=True)).sum()
    (finding,) = adept.diagnose(loss, model)
    assert finding.names == ("body.weight", "body.bias") and "no_grad" not in finding.message
    assert "use_reentrant=False" in finding.message and "checkpoint(" in finding.source.text


def test_a_weight_that_is_no_leaf_is_found():
    with adept.pytorch.record():
        w = torch.randn(3, requires_grad=True) * 0.1
        loss = w.square().sum()
    assert adept.why_no_grad(w, loss).cause == "not_a_leaf"


def test_a_hook_that_makes_a_nan_is_named():
    def spoil(grad):
        return grad / 0 * 0

    with adept.pytorch.record():
        h = leaf(3).exp()
        h.register_hook(spoil)
        loss = h.sum()
    assert "the hook spoil" in adept.diagnose(loss)[0].message


def test_pytorchs_own_functions_and_scripted_modules_are_left_alone():
    scripted, x = torch.jit.script(nn.Sequential(nn.Linear(3, 3))), leaf(3)
    with adept.pytorch.record():
        torch.autograd.functional.jacobian(torch.sin, x, vectorize=True)
        loss = torch.distributions.Beta(scripted(x).exp(), 2.0).rsample().sum()
    assert adept.diagnose(loss) == adept.diagnose(loss) == []


def test_a_nan_is_traced_to_its_call():
    with adept.pytorch.record():
        x = torch.tensor([4.0, 0.0], requires_grad=True)
        root = x.sqrt()
        loss = (root * root).sum()
    (finding,) = adept.diagnose(loss)
    assert (finding.op, finding.index, finding.source.text) == ("sqrt", (1,), "root = x.sqrt()")


@pytest.mark.parametrize("clear", [None, "to None", "to zero", "through data"])
def test_a_forgotten_zero_grad_is_found(clear):
    model = nn.Linear(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    with adept.pytorch.record():
        for _ in range(3):
            loss = model(torch.randn(8, 3)).square().mean()
            loss.backward()
            optimizer.step()
            if clear == "through data":
                [parameter.grad.data.zero_() for parameter in model.parameters()]
            elif clear:
                optimizer.zero_grad(set_to_none=clear == "to None")
    assert [finding.kind for finding in adept.diagnose(loss)] == ["stale_grad"] * (not clear)


CALLS = {
    "dropout": lambda x: F.dropout(x, 0.5),
    "scaled_dot_product_attention": lambda x: F.scaled_dot_product_attention(x, x, x, None, 0.3),
    "layer_norm": lambda x: F.layer_norm(x, (4,)),
    "batch_norm": lambda x: F.batch_norm(x, torch.zeros(3), torch.ones(3), training=True),
    "gru": lambda x: nn.GRU(4, 2)(x)[0],
    "mul_": lambda x: (lambda h: (h[0].mul_(x[1]), h)[1])(x * 1),
}


@pytest.mark.parametrize("name", CALLS)
def test_terms_and_checks_run_the_call_again_with_its_own_random_numbers(name):
    torch.manual_seed(0)
    x = leaf(2, 3, 4)
    kept = recorded(lambda: CALLS[name](x).sin().sum())
    (step,) = [each for each in kept.steps if each.call.op.name == name]
    state = torch.get_rng_state()
    checks = kept.evaluator.check(kept, step)
    assert checks and all(
        each.agrees and each.checked and each.dtype == "float64" for each in checks
    )
    sent = step.sent[0]
    factors, _ = kept.evaluator.factors(step.call, sent.position, (0, 1, 2), 0)
    total = (factors * step.upstream[0].array).sum()
    np.testing.assert_allclose(total, sent.gradient.array[0, 1, 2], 1e-3, 1e-5)
    assert torch.equal(state, torch.get_rng_state())


class WrongCube(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x**3

    @staticmethod
    def backward(ctx, grad):
        return grad * 2 * ctx.saved_tensors[0] ** 2


cube = WrongCube.apply  # bound before any recording


def test_a_custom_function_shows_its_backward_and_fails_its_check():
    x = leaf(3)
    kept = recorded(lambda: cube(x).sum())
    assert "grad * 2 * ctx" in plain(files.panels(kept)["backward:2"]["html"])
    assert [each.agrees for each in kept.evaluator.check(kept, kept.steps[1])] == [False]


def test_a_step_has_adepts_formula_and_gives_pytorchs_tensors():
    model, x = nn.Linear(3, 2), torch.randn(4, 3)
    with adept.pytorch.record():
        h = model(x)
        loss = h.tanh().sum()
    assert "@ weight" not in (
        step := plain(files.panels(adept.capture(loss))["backward:3"]["html"])
    )
    assert "@ x" in step and "Check this step" in step
    view = viz.backward(loss)
    view.select("h")
    assert torch.equal(view.selected, h)


def test_lessons_take_pytorchs_tensors():
    with adept.pytorch.record():
        x1, x2 = (torch.tensor(each, requires_grad=True) for each in (2.0, 5.0))
        y = x1.log() + x1 * x2 - x2.sin()
    assert not adept.check_grads(y, x1=torch.tensor(5.5), x2=2 - np.cos(5))
    assert adept.check_grads(y, {x1: -5.5})[0].names == ("x1",)
    assert "5.5" in viz.graph(y, wrt=x1).svg()
    view = viz.backward(y)
    view.set("x1", 4.0)
    view.step = view.steps
    view.select("x1")
    assert view.selected.grad == 5.25 and numbers(x1) == 2


def test_mixed_precision_shows_each_dtype():
    model = nn.Linear(4, 4)

    def program():
        with torch.autocast("cpu", dtype=torch.bfloat16):
            return F.mse_loss(model(torch.randn(2, 4)), torch.zeros(2, 4))

    kept = recorded(program)
    assert [str(call.outputs[0].dtype) for call in kept.calls] == ["bfloat16", "float32"]
    assert kept.calls[0].op.formula(1)
    assert "bfloat16" in viz.graph(kept, depth=9).svg()


def test_devices_and_transfers_are_shown(tmp_path):
    """The meta device stands in for a GPU."""
    w, x = torch.ones(3, device="meta", requires_grad=True), torch.ones(3)
    recorded(lambda: (x.to("meta") * w).sum()).save(tmp_path / "moved.adept")
    kept = adept.load_pass(tmp_path / "moved.adept")
    assert kept.calls[0].op.is_a(Role.TRANSFER) and str(kept.named("w").device) == "meta"
    assert "transfer(x, device=meta)" in all_text(viz.graph(kept).svg())
