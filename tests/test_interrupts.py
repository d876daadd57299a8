"""Ctrl-C may land anywhere in a training step, and must leave adept fit for the next one."""

import itertools
import random
import sys

import pytest

import adept
from adept import nn
from adept.capturing.logs.bounded import BoundedLog
from adept.capturing.logs.recorder import LogRecorder
from adept.graph.state import ThreadState, changed_state, local
from adept.utils.checkpoint import checkpoint


def interrupted(work, moment):
    """Raise in `work`, where Python looks for signals: as a function starts or a built-in ends."""
    moments = itertools.count()

    def watch(frame, event, argument):
        if event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(watch)
        work()
    except KeyboardInterrupt as error:
        return error  # kept, with its frames, as a notebook keeps it
    finally:
        sys.setprofile(None)
    return next(moments) > moment  # true if it was raised, and dropped


def modes():
    return {field: getattr(local.state, field) for field in ThreadState.__slots__}


# Python drops an interrupt that lands in a finalizer, such as that of an unfinished generator.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


def test_the_modes_are_as_they_were():
    model, x = nn.Sequential(nn.BatchNorm1d(2), nn.Dropout()), adept.randn(4, 2)
    with adept.record():
        before = modes()
        for moment in itertools.count():
            error = interrupted(lambda: model(x).sum().backward(), moment)
            assert modes() == before
            if not error:
                break
    assert moment > 100


@pytest.mark.parametrize("has_grads", [False, True])
def test_backward_writes_every_grad_or_none(has_grads):
    outcomes = set()
    for moment in itertools.count():
        leaves = [adept.ones((), requires_grad=True) for _ in range(3)]
        if has_grads:
            (0 * sum(leaves)).backward()
        error = interrupted(sum(leaves).backward, moment)
        outcomes.add(tuple(0 if leaf.grad is None else leaf.grad.item() for leaf in leaves))
        if not error:
            break
    assert outcomes == {(0, 0, 0), (1, 1, 1)}


def test_an_optimizer_takes_a_whole_step_or_none():
    outcomes = set()
    for moment in itertools.count():
        weights = [adept.ones((), requires_grad=True) for _ in range(3)]
        weights[1].detach()  # so that it has a storage
        optimizer = adept.optim.SGD(weights, lr=1, momentum=0.5)
        sum(weights).backward()
        error = interrupted(optimizer.step, moment)
        outcomes.add((*(weight.item() for weight in weights), len(optimizer.state)))
        if not error:
            break
    assert outcomes == {(1, 1, 1, 0), (0, 0, 0, 3)}


@pytest.mark.parametrize("limits", [(40_000, 10_000), (1 << 30, 8)], ids=["bytes", "ops"])
def test_the_notebooks_recording_goes_on_within_its_limits(limits):
    w, log = adept.ones(1024, requires_grad=True), BoundedLog(*limits, "Raise the limit.")

    def train():
        w.grad = None
        (w * 2).tanh().sum().backward()
        log.trim()

    def contents():
        for _ in range(10):  # the interrupt's frames may hold a loss, and so its pass, for a while
            train()
        whole = [backward for backward in log.passes if backward.is_whole]
        return log.nbytes, len(log.ops), len(log.producers), len(whole)

    with changed_state(recorders=(LogRecorder(log),)):
        expected = contents()
        for moment in itertools.count():
            if not interrupted(train, moment):
                break
            assert contents() == expected
    assert moment > 100


def test_a_commit_that_is_tried_again_adds_once():
    for moment in itertools.count():
        w = adept.tensor(3.0, requires_grad=True)
        stepper = adept.Stepper(w * w)
        list(stepper)
        error = interrupted(stepper.commit, moment)
        stepper.commit()
        assert w.grad.item() == 6
        if not error:
            break
    assert moment > 20


def test_running_a_checkpoint_again_leaves_random_streams_and_buffers():
    count = adept.zeros(())

    def noisy(w):
        count.add_(1)
        return (w * adept.rand(2) * random.random()).sin()

    def state():
        return adept.get_rng_state().tolist(), random.getstate(), count.item(), modes()

    for moment in itertools.count():
        loss = checkpoint(noisy, adept.ones(2, requires_grad=True)).sum()
        adept.rand(5), random.random()
        before = state()
        error = interrupted(loss.backward, moment)
        assert state() == before
        if not error:
            break
    assert moment > 100


def test_an_interrupted_pass_is_not_the_one_to_look_at():
    def interrupt(grad):
        raise KeyboardInterrupt

    w = adept.ones(2, requires_grad=True)
    with adept.record():
        h = w * 2
        loss = h.sin().sum()
    with h.register_hook(interrupt), pytest.raises(KeyboardInterrupt):
        loss.backward(retain_graph=True)
    assert adept.diagnose(loss) == []
    assert "KeyboardInterrupt" not in adept.viz.graph(loss).svg()
