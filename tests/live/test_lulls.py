"""Calm iterations are reported late and together, and nobody who looks can tell."""

import contextlib
import gc
import math
import random
import weakref
from types import SimpleNamespace

import pytest

import adept
from adept import nn
from adept.capturing.runs import lulls
from adept.viz import watch
from adept.viz.live.session import EnoughSteps, Session
from tests.live.training import batch, network, train


@pytest.fixture(autouse=True)
def no_time_limit(monkeypatch):
    monkeypatch.setattr(lulls, "_LONGEST", math.inf)


def validate(it):
    it.model.eval()
    with adept.no_grad():
        it.model(batch(it.model))
    it.model.train()


def fail(gradient):
    raise ArithmeticError("from a hook")


def set_rate(rate):
    return lambda it: it.optimizer.param_groups[0].update(lr=rate)


def with_loss(change):
    return lambda it: setattr(it, "loss", change(it.loss, it.out))


# Each is done between the forward pass and backward.
EVENTS = {
    "nothing": lambda it: None,
    "nan gradient": with_loss(lambda loss, out: loss + (out * 0).sqrt().sum()),
    "inf loss": with_loss(lambda loss, out: loss + math.inf),
    "jump": with_loss(lambda loss, out: loss + 1000),
    "small jump": with_loss(lambda loss, out: loss + 3),
    "vector": with_loss(lambda loss, out: loss.reshape(1)),
    "other leaf": with_loss(lambda loss, out: loss + adept.ones((), requires_grad=True) * 0),
    "high rate": set_rate(1e4),
    "no rate": set_rate(0.0),
    "validation": validate,
    "dropout in validation": lambda it: adept.no_grad()(it.model)(batch(it.model)),
    "hook": lambda it: it.out.register_hook(lambda gradient: gradient * 2),
    "failing hook": lambda it: it.out.register_hook(fail),
    "hook that looks": lambda it: it.out.register_hook(lambda _: it.seen.append(it.w.losses)),
    "look": lambda it: it.seen.append((it.w.iterations, it.w.losses, it.w.findings)),
    "open": lambda it: it.seen.append(contents(it.w._pass_for(None))),
    "log": lambda it: it.w.log(own=1),
    "accumulation": lambda it: it.loss.backward(retain_graph=True),
    "freed graph": lambda it: it.loss.backward(),
    "freezing": lambda it: it.model[0].requires_grad_(False),
    "new optimizer": lambda it: setattr(it, "optimizer", adept.optim.Adam(it.model.parameters())),
    "break": lambda it: setattr(it, "stops", True),
    "zeros": lambda it: setattr(it, "set_to_none", False),
}


def contents(record):
    shares = [sent.gradient for step in record.steps for sent in step.sent]
    held = [each.array for each in (*(value.data for value in record.values), *shares)]
    arrays = [None if each is None else each.tobytes() for each in held]
    return [record.title(value) for value in record.values], len(record.steps), arrays


def observe(events, count):
    adept.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout(0.1), nn.Tanh(), nn.Linear(4, 1))
    it = SimpleNamespace(model=model, seen=[], stops=False, set_to_none=True)
    it.optimizer = adept.optim.SGD(model.parameters(), 0.02, momentum=0.5)
    with contextlib.suppress(RuntimeError), watch() as it.w:
        for number in range(count):
            it.optimizer.zero_grad(it.set_to_none)
            it.out = model(batch(model))
            it.loss = (it.out - 1).square().mean()
            EVENTS[events.get(number, "nothing")](it)
            if it.stops:
                break
            with contextlib.suppress(ArithmeticError):
                it.loss.backward()
            it.optimizer.step()
    w = it.w
    curves = w.iterations, w.losses, w.gradient_norms, w.update_ratios, w.logged
    passes = [contents(w._pass_for(each)) for each in (None, *w.findings)]
    return repr((curves, w.first_non_finite, w.findings, it.seen)), passes


def check_both_ways(monkeypatch, events, count):
    late = observe(events, count)
    monkeypatch.setattr(Session, "lull", lambda *_: (0, 0))
    assert late == observe(events, count)


@pytest.mark.parametrize("event", EVENTS)
def test_what_happens_in_a_lull_is_told_as_it_would_be_outside_one(monkeypatch, event):
    calm = []
    monkeypatch.setattr(lulls._CalmPass, "_hold", noting(lulls._CalmPass._hold, calm))
    check_both_ways(monkeypatch, {96: event}, 98)
    assert len(calm) > 40


def noting(function, calls):
    return lambda *args: calls.append(None) or function(*args)


@pytest.mark.parametrize("seed", range(12))
def test_so_is_any_mix_of_events(monkeypatch, seed):
    draw = random.Random(seed)
    count = draw.randrange(60, 130)
    events = {draw.randrange(30, count): draw.choice([*EVENTS]) for _ in range(4)}
    check_both_ways(monkeypatch, events, count)


@pytest.mark.parametrize("at", range(420, 470, 7))
def test_a_rise_from_a_loss_that_has_lately_fallen_keeps_its_iteration(at):
    levels = [50] * (at - 33) + [0.5] * 33 + [30] * 3
    spoil = {n: lambda loss, _, level=level: 0 * loss + level for n, level in enumerate(levels)}
    with watch() as w:
        train(network(), len(levels), spoil=spoil)
    (followed,) = w._session._examiner._followed.values()
    assert followed.rise.iteration.number == at
    assert followed.rise.iteration.recording.freeze().roots[0].data.array == 30


def test_a_limit_on_the_iterations_ends_a_lull():
    with pytest.raises(EnoughSteps), watch() as w:
        w._session.most_iterations = 95
        train(network(), 200)
    assert w.iterations == 95


def test_a_lull_holds_no_earlier_iteration_but_the_one_before_it():
    inputs = []
    model = network()
    model.register_forward_pre_hook(lambda _, given: inputs.append(weakref.ref(given[0]._array)))
    gc.disable()
    try:
        with watch():
            train(model, 175)
            assert sum(each() is not None for each in inputs[30:]) <= 2
    finally:
        gc.enable()
