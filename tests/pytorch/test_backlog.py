"""A quick loop's turns are logged late or never, and nobody who looks can tell."""

import contextlib
import functools
import itertools
import signal
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import adept
from adept import viz
from adept.pytorch import backlog, noting, private, sketches, twins
from tests.pytorch.helpers import leaf, numbers
from tests.pytorch.programs import PROGRAMS
from tests.pytorch.test_capture import random_program

pytestmark = pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")

TURNS = 24


@contextlib.contextmanager
def patience(passes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(backlog, "_PATIENCE", passes)
        yield


def contents(loss):
    """All that its pass shows, with every number."""
    kept = adept.capture(loss)
    shares = [sent.gradient for step in kept.steps for sent in step.sent]
    held = [each.array for each in (*(value.data for value in kept.values), *shares)]
    arrays = [None if each is None else each.tobytes() for each in held]
    return viz.graph(kept, depth=9).svg(), [f.message for f in adept.diagnose(kept)], arrays


def both_ways(program, passes):
    found = []
    for each in (10**9, passes):
        with patience(each), adept.pytorch.record():
            loss = program()
        found.append(contents(loss))
    return found


# PyTorch runs compiled code under a dispatch mode the first time, so two runs are not alike.
@pytest.mark.parametrize("name", [*sorted(PROGRAMS.keys() - {"compiled_module"}), 0, 2, 4, 6])
def test_a_pass_that_is_logged_late_is_the_same(name):
    def program():
        torch.manual_seed(0)
        loss, *_ = PROGRAMS[name]() if name in PROGRAMS else random_program(name)
        loss.backward()
        return loss

    at_once, late = both_ways(program, 0)
    assert late == at_once


def train(after_turn=lambda **_: None, turns=TURNS, is_plain=False):
    """In a plain loop every call is sketched. The other has writes and random numbers too."""
    torch.manual_seed(0)
    middle = [nn.Tanh()] * 3 if is_plain else [nn.BatchNorm1d(20), nn.ReLU(True), nn.Dropout()]
    model = nn.Sequential(nn.Linear(3, 20), *middle, nn.Linear(20, 20))
    optimizer, data = torch.optim.Adam(model.parameters(), 0.01), torch.randn(64, 3)
    for turn in range(turns):
        optimizer.zero_grad()
        h = model(data[turn % 8 :: 8])
        loss = F.cross_entropy(model[4](h), torch.arange(8))
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.1)
        optimizer.step()
        after_turn(turn=turn, loss=loss, h=h, model=model)
    return loss


@pytest.mark.parametrize("is_plain", [False, True])
def test_the_turns_that_nothing_leads_to_are_never_logged(is_plain):
    def program():
        return train(lambda loss, h, **_: (loss.item(), h.argmax(1)), is_plain=is_plain)

    at_once, late = both_ways(program, 3)
    assert late == at_once
    with patience(3), adept.pytorch.record():
        loss = program()
    (log,) = twins.twin_of(loss).logs
    assert 3 < len(log.passes) <= 3 + backlog._SPARE_PASSES


def test_a_loop_with_several_losses_keeps_the_latest_of_each():
    def program(which):
        torch.manual_seed(0)
        weights, losses = [torch.randn(3, requires_grad=True) for _ in range(3)], [None] * 3
        for turn in range(TURNS):
            for at, w in enumerate(weights):
                w.grad, losses[at] = None, (w * turn).sin().sum()
                losses[at].backward()
        return losses[which]

    for which in range(3):
        at_once, late = both_ways(functools.partial(program, which), 3)
        assert late == at_once
    with patience(3), adept.pytorch.record():
        loss = program(0)
    assert len(twins.twin_of(loss).logs[0].passes) <= 3 + 3 + backlog._SPARE_PASSES


def test_the_results_of_a_plain_loop_get_no_twins_until_someone_looks():
    found = []
    with patience(3), adept.pytorch.record():
        train(lambda h, **_: found.append(twins.find_twin(id(h)) is not None), is_plain=True)
    assert found == [True] * 3 + [False] * (TURNS - 3)


@pytest.mark.parametrize("is_plain", [False, True])
@pytest.mark.parametrize("turn", [4, 11])
@pytest.mark.parametrize("kept", ["loss", "h", "h.detach()", "loss.item()"])
def test_what_the_program_keeps_of_an_earlier_turn_still_opens(turn, kept, is_plain):
    def program():
        own = []
        keep = lambda **names: names["turn"] == turn and own.append(eval(kept, names))  # noqa: E731
        train(keep, is_plain=is_plain)
        if kept == "loss":
            return own[0]
        return ((own[0].detach() if kept == "h" else own[0]) * leaf(1)).sum()

    at_once, late = both_ways(program, 3)
    assert late == at_once


def look_in_inference_mode():
    with torch.inference_mode():
        backlog.backlog.catch_up()


@pytest.mark.parametrize("target", ["h", "view", "turned"])
@pytest.mark.parametrize(
    "change",
    [
        "x.data = x.data * 3",
        "x.data.mul_(3)",
        "x.detach().numpy()[...] = 3",
        "with torch.no_grad(): x.mul_(3)",
        "with torch.no_grad(): w.mul_(3)",
        "w.data.mul_(3)",
        "x is turned or x.mul_(3)",
        "x is h and x.detach_()",
        "x is h and nn.Parameter(x)",
        "x.register_hook(lambda gradient: gradient * 3)",
        "x.retain_grad()",
        "h = torch.tensor(x.tolist()).sum() + w",
        "look_in_inference_mode()",
    ],
)
def test_a_sketched_result_may_be_changed_before_its_next_use(target, change):
    def program():
        torch.manual_seed(0)
        w = torch.randn(3, 4, requires_grad=True)
        h = (w + 1) + 2
        names = {"w": w, "h": h, "view": h.view(4, 3), "turned": w.t()}
        names["x"] = names[target]
        exec(change, globals(), names)
        loss = names["h"].sin().sum() + names["view"].cos().sum() + names["turned"].exp().sum()
        loss.backward()
        return loss

    at_once, late = both_ways(program, 0)
    assert late == at_once


def test_an_interrupt_while_an_earlier_turn_is_logged_spares_the_latest(monkeypatch):
    def interrupt(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    def program():
        loss = train(turns=5, is_plain=True)  # the last two wait
        monkeypatch.setattr(sketches, "op_for", interrupt)
        with contextlib.suppress(KeyboardInterrupt):
            backlog.backlog.catch_up()
        return loss

    at_once, late = both_ways(program, 3)
    assert late == at_once and sketches.op_for is not interrupt


def test_another_thread_can_look_while_the_loop_waits():
    found = []

    def look(turn, loss, model, **_):
        if turn == TURNS - 1:
            thread = threading.Thread(target=lambda: found.append(adept.capture(loss)))
            thread.start()
            thread.join()
            found.append(numbers(model[0].weight.grad))

    with patience(3), adept.pytorch.record():
        train(look)
    kept, clipped = found
    gradient = kept.grad("0.weight")
    np.testing.assert_allclose(gradient / abs(gradient).max(), clipped / abs(clipped).max(), 1e-4)


def test_no_later_write_reaches_a_gradient_that_waits():
    def program():
        w, seed = leaf(3).detach().fill_(1).requires_grad_(), torch.ones(3)
        h = w * 2
        y = h + 1
        h.grad_fn.register_prehook(lambda came: (came[0].mul_(5),))
        y.backward(seed)
        seed.zero_(), w.grad.zero_()
        return y

    at_once, late = both_ways(program, 0)
    assert late == at_once


def test_a_backward_that_fails_late_in_a_loop_opens_at_its_call():
    with patience(3), adept.pytorch.record():
        train(turns=12)
        h = leaf(3).exp()
        loss = h.sum()
        h.add_(1)
        with pytest.raises(RuntimeError, match="inplace"):
            loss.backward()
    failure = adept.capture(loss).failure
    assert failure.call.op.name == "exp" and failure.message.endswith("h.add_(1)")


@pytest.mark.parametrize("set_to_none", [False, True])
def test_clearing_gradients_reaches_no_pass_and_leaves_the_modes_as_they_were(set_to_none):
    w = nn.Parameter(torch.ones(40_000))
    optimizer = torch.optim.SGD([w], 1)
    with adept.pytorch.record():
        loss = (w * w).sum()
        loss.backward()
        optimizer.zero_grad(set_to_none=set_to_none)
        with torch.device("cpu"):
            optimizer.zero_grad(set_to_none)
            assert private.count_modes() == 2
        assert private.count_modes() == 1
    assert (adept.capture(loss).grad("w") == 2).all()


def test_forward_passes_alone_do_not_pile_up():
    w = leaf(64, 64)
    with patience(0), adept.pytorch.record(max_mib=4):
        for _ in range(200):
            (w @ w).exp()
            assert backlog.backlog._nbytes <= 2**19


def test_an_error_in_catching_up_stops_the_recording_and_not_the_training(monkeypatch):
    expected = train().item()
    monkeypatch.setattr(noting, "_Afterwards", None)
    warns = pytest.warns(RuntimeWarning, match="stopped recording")
    with warns as seen, patience(3), adept.pytorch.record():
        loss = train()
    assert len(seen) == 1 and loss.item() == expected


@pytest.mark.parametrize("nth", range(0, 14, 2))
def test_ctrl_c_while_catching_up_loses_no_call(nth, monkeypatch):
    with patience(10**9), adept.pytorch.record():
        loss = train(is_plain=True)
    wanted, handler, calls = contents(loss), signal.getsignal(signal.SIGINT), itertools.count()
    observe = sketches.Sketch.observe

    def interrupted(sketch):
        if next(calls) == nth:
            signal.raise_signal(signal.SIGINT)
        return observe(sketch)

    with patience(3), adept.pytorch.record():
        loss = train(is_plain=True)
        monkeypatch.setattr(sketches.Sketch, "observe", interrupted)
        with pytest.raises(KeyboardInterrupt):
            backlog.backlog.catch_up()
    assert contents(loss) == wanted and signal.getsignal(signal.SIGINT) is handler
