"""Recording changes no bit of a PyTorch program, and its pass has PyTorch's own numbers."""

import ast
import contextlib
import inspect
import io
import os
import random
import subprocess
import sys
import threading
import traceback
import warnings
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import adept
from adept import viz
from adept.pytorch import calls, listening, table
from tests.pytorch.helpers import gradient_of, leaf, numbers, ops, recorded
from tests.pytorch.programs import PROGRAMS

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")

# The first really does broadcast two vectors, and the second's gradient for `gain` is wrong.
FINDINGS = {"broadcast": ["broadcast"], "custom_function": ["wrong_backward"]}
NEED_BACKWARD_FIRST = ["checkpoint_reentrant"] + ["compiled_module"] * (torch.__version__ >= "2.6")


def state_after(loss, leaves):
    return [
        numbers(loss),
        torch.get_rng_state().numpy(),
        *(numbers(x.grad) for x in leaves.values()),
    ]


@pytest.mark.parametrize("when", ["inside the block", "after the block", "after a look"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_no_bit_changes_and_shares_sum_to_grad(name, when):
    loss, leaves = PROGRAMS[name]()
    loss.backward()
    expected = state_after(loss, leaves)
    with adept.pytorch.record():
        loss, leaves = PROGRAMS[name]()
        if when == "inside the block":
            loss.backward()
    kept = None
    if when == "after a look" and name in NEED_BACKWARD_FIRST:
        with pytest.raises(RuntimeError, match=r"Call backward\(\) while recording, and look"):
            adept.capture(loss)
    elif when == "after a look":
        kept = adept.capture(loss)
    if when != "inside the block":
        loss.backward()
    kept = kept or adept.capture(loss)
    for found, wanted in zip(state_after(loss, leaves), expected, strict=True):
        assert found.tobytes() == wanted.tobytes()
    for tensor in leaves.values():
        np.testing.assert_allclose(gradient_of(kept, tensor), numbers(tensor.grad), 0, 1e-7)
    assert [finding.kind for finding in adept.diagnose(kept)] == FINDINGS.get(name, [])
    if when == "inside the block":
        kept.save(file := io.BytesIO())
        file.seek(0)
        assert viz.graph(adept.load_pass(file), depth=9).svg() == viz.graph(kept, depth=9).svg()


def random_program(seed):
    """Views, writes through them and broadcasts, on tensors that are aliased or copied."""
    rng, size = np.random.default_rng(seed), (4, 160)[seed % 2]
    torch.manual_seed(seed)
    leaves = [leaf(size, size), leaf(size)]
    pool = [leaves[0] * 1, leaves[0] + leaves[1]]
    for _ in range(12):
        a, b = (pool[rng.integers(len(pool))] for _ in range(2))
        row = int(rng.integers(size))
        match int(rng.integers(8)):
            case 0:
                pool.append(a + b)
            case 1:
                pool.append(a.t())
            case 2:
                a[row] = b[:, row] * 2
            case 3:
                a[row].add_(leaves[1])
            case 4:
                a.mul_(0.5)
            case 5:
                pool.append(a * (b > 0))
            case 6:
                pool.append(torch.cat([a, a])[::2])
            case 7:
                a.data.add_(1)
    return sum(each.sin().sum() for each in pool), leaves, pool


@pytest.mark.parametrize("seed", range(40))
def test_random_programs_of_views_and_writes(seed):
    loss, leaves, _ = random_program(seed)
    loss.backward()
    with adept.pytorch.record():
        again, same, pool = random_program(seed)
        again.backward()
    kept = adept.capture(again)
    assert torch.equal(loss, again)
    for tensor, other in zip(leaves, same):
        assert torch.equal(tensor.grad, other.grad)
        np.testing.assert_allclose(gradient_of(kept, other), numbers(other.grad), 1e-4, 1e-4)
    seen = [call.operand(0).placed()[0] for call in kept.calls if call.op.name == "sin"]
    for array, tensor in zip(seen, pool, strict=True):
        np.testing.assert_array_equal(array, numbers(tensor))


def test_cards_are_the_users_calls_with_their_names_paths_and_lines():
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(inplace=True), nn.Linear(4, 2))
    with adept.pytorch.record():
        batch = torch.randn(5, 3)
        scores = model(batch)
        with adept.scope("penalty"):
            size = scores.square().mean()
        loss = F.cross_entropy(scores, torch.tensor([0, 1, 1, 0, 1])) + size
    kept = adept.capture(loss)
    assert ops(kept) == ["linear", "relu", "linear", "square", "mean", "cross_entropy", "add"]
    assert [call.scope.path for call in kept.calls] == ["0", "1", "2", "penalty", "penalty", "", ""]
    assert kept.calls[0].site.source.text == "scores = model(batch)"
    np.testing.assert_array_equal(kept.value("batch"), batch.numpy())
    np.testing.assert_array_equal(kept.value("0.out"), numbers(model[0](batch)))  # before the ReLU
    assert kept.grad("2.weight").shape == (2, 4) and kept.grad("size") == 1
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_tensor_given_twice_gets_a_share_for_each_place_where_that_is_known():
    x = leaf(3, 3)
    first, second = recorded(lambda: (x @ x).sum()).steps[1].sent
    np.testing.assert_allclose(first.gradient.array, np.ones((3, 3)) @ numbers(x).T, 1e-5, 1e-6)
    np.testing.assert_allclose(second.gradient.array, numbers(x).T @ np.ones((3, 3)), 1e-5, 1e-6)
    step = recorded(lambda: F.linear(x, x).sum()).steps[1]
    assert len(step.sent) == 1 and step.call.op.formula(0) == ""


def test_picking_by_indices_has_its_formula():
    x = leaf(3, 4)
    step = recorded(lambda: x[torch.arange(3), torch.tensor([0, 1, 1])].sum()).steps[1]
    assert (step.call.op.name, step.call.op.formula(0)) == ("index", "added_where_read({grad})")


def test_the_upstream_of_a_result_leaves_out_what_its_own_call_sent_it():
    cell, x = nn.LSTMCell(3, 4), leaf(2, 3)
    kept = recorded(lambda: (lambda h, c: h.sum() + 3 * c.sum())(*cell(x)))
    assert [data.array[0, 0] for data in kept.steps[-1].upstream] == [1, 3]


@pytest.mark.parametrize("size", [3, 30_000])
def test_a_hook_that_writes_to_its_gradient_is_a_change(size):
    def program():
        h = x * 2
        h.register_hook(lambda grad: grad.clamp_(max=1))
        h.register_hook(lambda grad: None)
        return (h * 5).sum()

    x = leaf(size)
    kept = recorded(program)
    (change,) = kept.changes
    assert (change.before.array == 5).all() and (change.after.array == 1).all()
    assert (kept.grad("x") == 2).all()


def test_a_look_before_backward_leaves_no_mark():
    block = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.5))
    with adept.pytorch.record():
        h = checkpoint(block, leaf(8, 4), use_reentrant=False)
        h.retain_grad()
        loss = h.square().sum()
        before = [*map(torch.clone, block.buffers()), torch.get_rng_state()]
        np.testing.assert_array_equal(adept.capture(loss).grad("h"), 2 * numbers(h))
        assert all(map(torch.equal, before, [*block.buffers(), torch.get_rng_state()]))
        assert h.grad is None and block[0].weight.grad is None
        loss.backward()
    assert torch.equal(h.grad, 2 * h)


@pytest.mark.parametrize("after_backward", [False, True])
def test_a_look_undoes_what_custom_functions_and_hooks_do(after_backward):
    block = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4))
    optimizer = torch.optim.Adam(block.parameters())

    class Again(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            random.random(), np.random.rand()
            return block(x)

        @staticmethod
        def backward(ctx, grad):
            x = ctx.saved_tensors[0].detach().requires_grad_()
            with torch.enable_grad():
                block(x).backward(grad)
            return x.grad

    def state():
        tensors = [*block.state_dict().values(), *(each.grad for each in block.parameters())]
        streams = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
        return [each.tolist() for each in tensors], len(optimizer.state), streams

    block(torch.randn(8, 4)).pow(3).sum().backward()
    with adept.pytorch.record():
        x = leaf(8, 4) * 1
        x.register_hook(lambda grad: optimizer.step() or optimizer.zero_grad(set_to_none=False))
        loss = Again.apply(x).pow(3).mean()
        if after_backward:
            loss.backward()
        before = state()
        assert "no_grad" not in [each.kind for each in adept.diagnose(loss, block)]
        assert state() == before


def test_nested_reentrant_checkpoints_with_shared_weights():
    layer, x = nn.Linear(4, 4), leaf(2, 4)

    def inner(h):
        return layer(h).tanh()

    def outer(h):
        return checkpoint(inner, inner(h), use_reentrant=True) + h

    kept = recorded(lambda: checkpoint(outer, outer(x), use_reentrant=True).sum())
    assert ops(kept) == ["linear", "tanh", "linear", "tanh", "add"] * 2 + ["sum"]
    for tensor in (x, layer.weight):
        np.testing.assert_allclose(gradient_of(kept, tensor), numbers(tensor.grad), 1e-5, 1e-6)


def test_a_loss_from_before_recording_opens_with_what_autograd_has():
    x = leaf(3)
    loss = (x * 2).exp().sum()
    kept = adept.capture(loss)
    assert ops(kept) == ["MulBackward0", "ExpBackward0", "SumBackward0"]
    np.testing.assert_allclose(kept.grad("x"), 2 * np.exp(2 * numbers(x)), 1e-6)
    assert kept.calls[1].outputs[0].data.is_whole and not kept.calls[0].outputs[0].data.is_whole
    assert "%load_ext adept.pytorch" in kept.advice
    loss.backward()
    assert ops(adept.capture(loss)) == ops(kept) and "ExpBackward0" in viz.graph(loss).svg()
    with pytest.raises(RuntimeError, match=r"freed this graph.*adept\.pytorch\.record"):
        adept.diagnose(loss)


def test_a_failed_backward_opens_at_its_call():
    with adept.pytorch.record():
        h = leaf(3).exp()
        h.add_(1)
        loss = h.sum()
        with pytest.raises(RuntimeError, match="inplace operation"):
            loss.backward()
    failure = adept.capture(loss).failure
    assert failure.call.op.name == "exp" and "inplace operation" in failure.message
    assert failure.message.endswith("h.add_(1)")


def test_an_error_of_ours_stops_the_recording_and_not_the_training(monkeypatch):
    def train():
        torch.manual_seed(0)
        model = nn.Linear(3, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for _ in range(3):
            optimizer.zero_grad()
            model(torch.randn(4, 3)).square().sum().backward()
            optimizer.step()
        return model.weight

    expected = train()
    for module, name in [(calls, "claim"), (listening, "held_gradient"), (listening, "LoggedStep")]:
        with monkeypatch.context() as patch, warnings.catch_warnings(record=True) as said:
            warnings.simplefilter("always")
            patch.setattr(module, name, lambda *_: 1 / 0)
            with adept.pytorch.record():
                assert torch.equal(train(), expected)
        assert ["stopped recording" in str(each.message) for each in said] == [True]


def test_warnings_and_tracebacks_point_at_the_users_line():
    with adept.pytorch.record(), warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        line = sys._getframe().f_lineno
        torch.tensor(torch.ones(1))
        F.mse_loss(torch.ones(3, 1), torch.ones(3))
        with pytest.raises(RuntimeError) as raised:
            nn.Sequential(nn.Linear(2, 2))(torch.ones(3))
    assert [(each.filename, each.lineno - line) for each in said] == [(__file__, 1), (__file__, 2)]
    files = [entry.filename for entry in traceback.extract_tb(raised.tb)]
    assert files[-1].endswith("linear.py") and not any("adept/pytorch" in each for each in files)


def test_recording_resumes_after_an_optimizer_raises_and_sees_closures():
    model = nn.Linear(2, 1)
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=2)

    def closure():
        optimizer.zero_grad()
        losses.append(model(torch.ones(2)).square().sum())
        losses[-1].backward()
        return losses[-1]

    losses = []
    with adept.pytorch.record():
        with pytest.raises(ZeroDivisionError):
            optimizer.step(lambda: 1 / 0)
        closure()
        optimizer.step(closure)
        closure()
    assert len(losses) > 3
    assert all(ops(adept.capture(loss)) == ["linear", "square", "sum"] for loss in losses)


def test_an_argument_that_pytorch_hides_from_modes_still_counts():
    def program():
        return F.l1_loss(x, torch.zeros(2), weight=torch.tensor([1.0, 3.0]))

    x = torch.tensor([1.0, 2.0], requires_grad=True)
    with adept.pytorch.record():
        assert program() == 1.75
    with adept.viz.watch():
        for _ in range(8):
            loss = program()
            assert loss == 1.75
            loss.backward()


def test_no_other_function_hides_an_argument():
    hidden = set()
    for module in (F, torch.functional, nn.init):
        for function in ast.parse(inspect.getsource(module)).body:
            for call in ast.walk(function) if isinstance(function, ast.FunctionDef) else ():
                if isinstance(call, ast.Call) and "handle_torch_function" in ast.unparse(call.func):
                    given = [*call.args[2:], *(each.value for each in call.keywords)]
                    used = {getattr(x, "id", "") for each in given for x in ast.walk(each)}
                    own = {x.arg for x in (*function.args.args, *function.args.kwonlyargs)}
                    hidden |= {(function.name, name) for name in own - used}
    assert hidden <= {(f.__name__, name) for f, name in table.DROPPED.items()}


def test_other_modes_threads_and_recordings_are_left_alone():
    x, seen = leaf(2), []
    with adept.pytorch.record():
        with torch.device("cpu"), adept.pytorch.record():
            inner = x.exp().sum()
        torch.set_default_device("cpu")
        worker = threading.Thread(target=lambda: seen.append(torch._C._len_torch_function_stack()))
        worker.start(), worker.join()
        outer = inner * 2
    assert torch._C._len_torch_function_stack() == 1 and seen == [0]
    torch.set_default_device(None)
    assert ops(adept.capture(outer)) == ["exp", "sum", "mul"]
    with adept.record():
        plain = x.exp().sum()
    assert ops(adept.capture(plain)) == ["ExpBackward0", "SumBackward0"]


def test_a_watch_that_ends_while_it_records_leaves_nothing_wrapped():
    owners = torch.Tensor, torch.autograd, torch.amp.GradScaler, nn.Module, torch.optim.Optimizer
    functions = lambda: [x for each in owners for x in vars(each).values() if callable(x)]  # noqa: E731
    before = functions()
    with viz.watch():
        nn.Linear(2, 1)(torch.ones(2)).sum().backward()
    assert functions() == before


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:No backward pass ran")
def test_an_error_in_watching_is_told_once_and_never_raised(monkeypatch, capsys):
    monkeypatch.setattr("adept.pytorch.loops.follower.leaves_behind", None)
    w = leaf(2)
    with viz.watch():
        for _ in range(3):
            w.sum().backward()
    assert w.grad.tolist() == [3, 3] and capsys.readouterr().err.count("could not follow") == 1


def test_a_forked_child_does_not_record():
    with adept.pytorch.record(), warnings.catch_warnings(action="ignore"):
        if not (child := os.fork()):
            os._exit(torch._C._len_torch_function_stack())
        assert os.waitpid(child, 0)[1] == 0


def test_a_recorded_tensor_can_still_be_resized():
    with adept.pytorch.record():
        small, large = torch.ones(2) * 2, torch.ones(100_000) * 2
    assert small.resize_(10).shape == (10,) and large.resize_(200_000).shape == (200_000,)


def test_recorded_tensors_can_be_swapped():
    model, other = nn.Linear(3, 1, bias=False), nn.Parameter(torch.full((1, 3), 2.0))
    with adept.pytorch.record():
        model(torch.ones(3)).sum().backward()
        torch.utils.swap_tensors(model.weight, other)
        loss = model(torch.ones(3)).sum()
        loss.backward()
        own = weakref.ref(other)
        with pytest.raises(RuntimeError, match="weakref"):
            torch.utils.swap_tensors(model.weight, own())
    assert adept.capture(loss).value("weight").tolist() == [[2, 2, 2]]


@pytest.fixture
def swap_on_conversion():
    yield lambda: torch.__future__.set_swap_module_params_on_conversion(True)
    torch.__future__.set_swap_module_params_on_conversion(False)


@pytest.mark.parametrize("block", ["record", "late", "watch", "none"])
def test_a_model_can_be_swapped_after_its_block_and_after_a_look(block, swap_on_conversion):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4))
    blocks = {"watch": adept.viz.watch, "none": contextlib.nullcontext}
    with blocks.get(block, adept.pytorch.record)():
        for _ in range(30 if block == "watch" else 1):
            model.zero_grad()
            model(torch.randn(5, 3)).exp().sum().backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1)
        torch.utils.swap_tensors(model[0].bias, nn.Parameter(torch.zeros(4)))
        loss = model(torch.randn(5, 3)).exp().sum()
    if block == "late":
        loss.backward()
    assert adept.capture(loss, model).grad("0.weight").shape == (4, 3)
    del loss
    swap_on_conversion()
    model.double().load_state_dict(model.state_dict())
    kept = recorded(lambda: model(torch.randn(5, 3).double()).exp().sum())
    np.testing.assert_array_equal(kept.value("0.weight"), numbers(model[0].weight))


def test_a_model_that_was_never_called_can_be_swapped(swap_on_conversion):
    with adept.pytorch.record():
        teacher = nn.BatchNorm1d(3)
    swap_on_conversion()
    assert teacher.double().weight.dtype == torch.float64


def test_tensors_of_other_kinds_pass():
    x = torch.randn(4, dtype=torch.complex64, requires_grad=True)

    def program():
        torch.ones(2, device="meta").exp()
        torch.nested.nested_tensor([torch.ones(1), torch.ones(2)]).relu()
        torch.ones(2).to(torch.float8_e4m3fn).float()
        torch.zeros(0, 3).sum()
        nn.LazyLinear(2)(torch.ones(3))
        return torch.fft.fft(x.conj()).abs().sum()

    kept = recorded(program)
    np.testing.assert_array_equal(kept.grad("x"), torch.view_as_real(x.grad.resolve_conj()).numpy())
    assert "fft" in viz.graph(kept).svg()


def test_bad_input_is_refused_clearly():
    x = leaf(3)
    for error, words, attempt in [
        (RuntimeError, "needs a scalar", lambda: adept.capture(x * 2)),
        (ValueError, r"has shape \(2,\)", lambda: adept.capture(x * 2, gradient=torch.ones(2))),
        (TypeError, "one of PyTorch's", lambda: adept.capture(x * 2, gradient=adept.ones(3))),
        (TypeError, "both PyTorch's", lambda: adept.diagnose(x.sum(), adept.nn.Linear(1, 1))),
        (TypeError, "not torch.nn.*Linear", lambda: adept.diagnose(nn.Linear(1, 1))),
        (RuntimeError, "does not require grad", lambda: viz.graph(x.detach().sum())),
        (ValueError, "max_mib is a number", adept.pytorch.record(max_mib=-1).__enter__),
    ]:
        with pytest.raises(error, match=words):
            attempt()


def test_adept_alone_never_imports_pytorch():
    code = """
import sys, adept
with adept.record():
    loss = adept.nn.Linear(2, 1)(adept.ones(2)).sum()
adept.diagnose(loss), adept.viz.graph(loss).svg()
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
