import copy
import inspect
import io
import pickle
from multiprocessing.reduction import ForkingPickler

import numpy as np
import pytest

import adept
from adept import nn, optim
from tests.ops.table import to_numpy

OPTIMIZERS = [
    "SGD(p, 0.1)",
    "SGD(p, np.float64(0.1), momentum=0.9, dampening=0.2, weight_decay=0.1)",
    "SGD(p, 0.1, momentum=0.9, nesterov=True, maximize=True)",
    "ASGD(p, 0.1, lambd=0.5, t0=2, weight_decay=0.1, maximize=True)",
    "Adam(p)",
    "Adam(p, 0.1, (0.5, 0.6), 1e-2, 0.1, amsgrad=True, maximize=True)",
    "AdamW(p, 0.1)",
    "AdamW([{'params': p[:1], 'lr': 0.3}, {'params': p[1:], 'weight_decay': 0}], 0.1)",
    "Adamax(p, 0.1, (0.5, 0.6), 1e-2, 0.1, maximize=True)",
    "NAdam(p, 0.1, weight_decay=0.1, momentum_decay=2, decoupled_weight_decay=True)",
    "RAdam(p, 0.1, weight_decay=0.1)",
    "RMSprop(p)",
    "RMSprop(p, 0.1, 0.8, 1e-2, 0.1, momentum=0.5, centered=True, maximize=True)",
    "Adadelta(p)",
    "Adadelta(p, 0.5, 0.7, 1e-2, 0.1, maximize=True)",
    "Adagrad(p)",
    "Adagrad(p, 0.1, 0.2, 0.1, 0.5, 1e-2, maximize=True)",
]
SHAPES = [(3, 4), (), (5,)]


def make(T, construct, device, dtype="float32"):
    rng = np.random.default_rng(0)
    p = [
        T.tensor(np.array(rng.standard_normal(shape), dtype), device=device, requires_grad=True)
        for shape in SHAPES
    ]
    return p, eval(f"T.optim.{construct}", {"T": T, "p": p, "np": np})


def backward(p, optimizer, step):
    optimizer.zero_grad()
    used = p[:2] if step % 3 == 1 else p  # the last one sometimes has no gradient
    sum(((each + step) ** 2).sin().sum() for each in used).backward()


def train(p, optimizer, steps):
    for step in steps:
        backward(p, optimizer, step)
        optimizer.step()


def everything(p, optimizer):
    states = optimizer.state_dict()["state"]
    found = {(at, name): value for at, state in states.items() for name, value in state.items()}
    found |= {(at, "weight"): each for at, each in enumerate(p)}
    found |= {(at, "grad"): each.grad for at, each in enumerate(p) if each.grad is not None}
    return {key: to_numpy(tensor) for key, tensor in found.items()}


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-3), ("float64", 1e-10)])
@pytest.mark.parametrize("construct", OPTIMIZERS)
def test_matches_pytorch(construct, dtype, tolerance, torch, device):
    ours, theirs = make(adept, construct, device, dtype), make(torch, construct, "cpu", dtype)
    steps = range(6 if dtype == "float64" else 3)
    train(*ours, steps), train(*theirs, steps)
    got, expected = everything(*ours), everything(*theirs)
    assert got.keys() == expected.keys()
    for key in expected:
        np.testing.assert_allclose(got[key], expected[key], tolerance, tolerance / 10, strict=True)
    assert ours[1].state_dict()["param_groups"] == theirs[1].state_dict()["param_groups"]
    assert repr(ours[1]) == repr(theirs[1])


@pytest.mark.parametrize(
    "name",
    ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta", "Adamax", "NAdam", "RAdam", "ASGD"],
)
def test_takes_pytorchs_arguments(name, torch):
    ours, theirs = (inspect.signature(getattr(T.optim, name)).parameters for T in (adept, torch))
    describe = lambda found: [(p.name, p.kind, p.default) for p in found.values()]  # noqa: E731
    assert describe(ours) == describe(theirs)


@pytest.mark.parametrize("construct", OPTIMIZERS)
def test_resumes_exactly_from_a_checkpoint(construct, device):
    p, optimizer = make(adept, construct, device)
    train(p, optimizer, range(3))
    file = io.BytesIO()
    adept.save({"weights": p, "optimizer": optimizer.state_dict()}, file)
    saved = adept.load(io.BytesIO(file.getvalue()), map_location="cpu")
    q, resumed = make(adept, construct, device)
    for parameter, value in zip(q, saved["weights"]):
        parameter.data.copy_(value.detach())
    resumed.load_state_dict(saved["optimizer"])
    twin = copy.deepcopy((p, optimizer))
    for each in ((p, optimizer), (q, resumed), twin):
        train(*each, range(3, 6))
    np.testing.assert_equal(everything(q, resumed), everything(p, optimizer))
    np.testing.assert_equal(everything(*twin), everything(p, optimizer))


@pytest.mark.parametrize("construct", OPTIMIZERS)
def test_a_step_overwrites_no_array(construct):
    p, optimizer = make(adept, construct, "cpu")
    for step in range(3):
        backward(p, optimizer, 0)
        state = [value for each in optimizer.state.values() for value in each.values()]
        snapshots = [tensor._frozen_array() for tensor in [*p, *state, *(each.grad for each in p)]]
        copies = copy.deepcopy(snapshots)
        with adept.record() as trace:
            optimizer.step()
        np.testing.assert_equal(snapshots, copies, f"step {step}")
        assert len(trace) == 0


@pytest.mark.parametrize("construct", OPTIMIZERS)
def test_a_step_does_not_wait_for_the_gpu(construct, gpu):
    p, optimizer = make(adept, construct, gpu)
    backward(p, optimizer, 0)
    before = adept.cuda.traffic()
    optimizer.step(), optimizer.step(), optimizer.zero_grad(set_to_none=False)
    assert adept.cuda.traffic() == before


@pytest.mark.parametrize("earlier_steps", [0, 2])
@pytest.mark.parametrize("construct", OPTIMIZERS)
def test_running_out_of_memory_at_any_point_changes_nothing(construct, earlier_steps):
    adept.cuda.simulate(1)
    p, optimizer = make(adept, construct, "cuda")
    train(p, optimizer, range(earlier_steps))
    backward(p, optimizer, 0)
    before, failures = everything(p, optimizer), 0
    while True:
        limit = adept.cuda.memory_allocated() + 512 * failures
        try:
            with adept.cuda.simulate(1, memory_limit=limit):
                optimizer.step()
            break
        except MemoryError:
            failures += 1
        np.testing.assert_equal(everything(p, optimizer), before)
    assert failures >= len(p)


def test_a_graph_built_before_a_step_keeps_its_values():
    w = adept.tensor(3.0, requires_grad=True)
    optimizer, loss = optim.SGD([w], lr=1), w * w

    def closure():
        (w * 2).backward()
        return "the loss"

    with adept.no_grad():
        assert optimizer.step(closure) == "the loss"
    assert (w.item(), adept.autograd.grad(loss, w)[0].item()) == (1, 6)


def test_state_follows_a_model_that_moves(device):
    layer = nn.Linear(2, 1)
    optimizer = optim.Adam(layer.named_parameters())
    layer(adept.ones(2)).backward()
    optimizer.step()
    layer.to(device, adept.float64)
    optimizer.step()
    mean = optimizer.state[layer.bias]["exp_avg"]
    assert (str(mean.device), mean.dtype) == (device, adept.float64)
    assert mean.item() == pytest.approx(0.19)
    assert optimizer.param_groups[0]["param_names"] == ["weight", "bias"]


def test_a_parameter_given_twice_is_updated_once():
    w = adept.tensor(3.0, requires_grad=True)
    with pytest.warns(UserWarning, match="twice"):
        optimizer = optim.SGD([w, w], lr=1)
    w.backward()
    optimizer.step()
    assert w.item() == 2


def sharing_values(T, device):
    whole = T.nn.Parameter(T.arange(6.0, device=device).reshape(2, 3))
    p = [T.nn.Parameter(whole.t()), whole, T.nn.Parameter(whole), T.nn.Parameter(whole[1, 1])]
    optimizer = T.optim.SGD(p, 0.01, momentum=0.5, weight_decay=0.1, foreach=False)
    for _ in range(3):
        optimizer.zero_grad()
        sum(each.square().sum() * (1 + at) for at, each in enumerate(p)).backward()
        optimizer.step()
    return np.concatenate([to_numpy(each).ravel() for each in p])


def test_parameters_that_share_values_each_update_them(torch, device):
    np.testing.assert_allclose(sharing_values(adept, device), sharing_values(torch, "cpu"), 1e-5)


def test_a_step_on_shared_memory_reaches_its_other_holders():
    layer = nn.Linear(1, 1).share_memory()
    nn.init.ones_(layer.bias)
    other = pickle.loads(ForkingPickler.dumps(layer.bias))
    layer(adept.ones(1)).backward()
    optim.SGD(layer.parameters(), lr=0.25).step()
    assert layer.bias.is_shared() and other.item() == 0.75


def test_a_subclass_written_for_pytorch_works():
    class Sign(optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        @adept.no_grad()
        def step(self):
            for group in self.param_groups:
                for p in group["params"]:
                    self.state[p]["count"] = self.state[p].get("count", 0) + 1
                    p.add_(p.grad.sign(), alpha=-group["lr"])

    w = adept.tensor(3.0, requires_grad=True)
    optimizer = Sign([w], 0.5)
    (w * w).backward()
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    assert (w.item(), optimizer.state[w]) == (2.5, {"count": 1})


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("SGD([])", ValueError, "ModuleList"),
        ("SGD(w)", TypeError, "list"),
        ("SGD({w})", TypeError, "order"),
        ("SGD(layer)", TypeError, r"model.parameters\(\)"),
        ("SGD(layer.parameters)", TypeError, r"model.parameters\(\)"),
        ("SGD([layer])", TypeError, r"model.parameters\(\)"),
        ("SGD([w * 2])", ValueError, "non-leaf"),
        ("SGD([w], lr=-1)", ValueError, "lr"),
        ("SGD([w], nesterov=True)", ValueError, "momentum"),
        ("SGD([{'params': w}, {'params': [w]}])", ValueError, "more than one"),
        ("Adam([w], betas=(0.9, 1))", ValueError, "betas"),
        ("Adam([w], differentiable=True)", NotImplementedError, "differentiable"),
    ],
)
def test_explains_bad_input(code, error, message):
    layer = nn.Linear(1, 1)
    with pytest.raises(error, match=message):
        eval(f"optim.{code}", {"optim": optim, "layer": layer, "w": layer.bias})


@pytest.mark.parametrize(
    ("construct", "message"),
    [("Adam(p[:2])", r"groups of \[2\]"), ("Adam(p[::-1])", "shape"), ("RMSprop(p)", "not Adam's")],
)
def test_a_state_dict_that_does_not_fit_changes_nothing(construct, message):
    ours, other = make(adept, "Adam(p, 0.5)", "cpu"), make(adept, construct, "cpu")
    train(*ours, range(2)), train(*other, range(1))
    before = everything(*ours)
    with pytest.raises(ValueError, match=message):
        ours[1].load_state_dict(other[1].state_dict())
    np.testing.assert_equal(everything(*ours), before)
    assert ours[1].param_groups[0]["lr"] == 0.5
