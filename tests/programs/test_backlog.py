"""A plain `record()` makes its nodes when asked for them. Nothing may depend on when that is."""

import contextlib
import gc
import random
import threading
import weakref

import pytest

import adept
from adept import nn
from adept.programs.program import Program
from adept.tracing import is_tracing
from tests.programs.samples import FOLLOWED, REFUSED_OR_FOLLOWED
from tests.support.workloads import small_mlp


def without_grad(a, b):
    with adept.no_grad():
        return a.add_(b)


def packed(a, b):
    with adept.autograd.graph.saved_tensors_hooks(lambda t: t.clone(), lambda t: t):
        return a * b


MOVES = [
    lambda a, b: a * b,
    lambda a, b: a + adept.arange(3),
    lambda a, b: a.double() + b,
    lambda a, b: a[[2, 0, 1]],
    lambda a, b: a.clone(),
    lambda a, b: a.detach(),
    lambda a, b: a.view(3),
    lambda a, b: a.add_(b),
    lambda a, b: a[1:].mul_(2),
    lambda a, b: a.data.mul_(b.data),
    lambda a, b: a.detach().uniform_(),
    lambda a, b: a.detach().requires_grad_(),
    lambda a, b: a.__setitem__(0, b[1]),
    lambda a, b: a.data.__setitem__(1, 5.0),
    lambda a, b: setattr(a, "data", b.data),
    lambda a, b: (a * b).sum().backward(retain_graph=True),
    lambda a, b: adept.autograd.grad((a * a).sum(), a, create_graph=True)[0],
    lambda a, b: a.grad,
    without_grad,
    packed,
]


def random_program(seed):
    def run(x, after_each=lambda: None):
        rng, tensors = random.Random(seed), [x, x * 2, x.detach() + 1]
        for _ in range(25):
            with contextlib.suppress(RuntimeError):  # such as a write to a leaf
                made = rng.choice(MOVES)(rng.choice(tensors), rng.choice(tensors))
                if made is not None and made.shape == (3,):
                    tensors[rng.randrange(3)] = made
            after_each()

    return run


def described(function, num_backwards=0):
    adept.manual_seed(0)
    x = adept.tensor([1.0, 2.0, 0.5], requires_grad=True)
    with adept.record(num_backwards) as traced:
        kept = function(x)
        text = str(traced)
    del kept
    return text


@pytest.mark.parametrize("seed", range(60))
def test_asking_all_the_time_gives_the_same_trace_as_asking_at_the_end(seed):
    run, probe = random_program(seed), adept.ones(1)
    assert described(run) == described(lambda x: run(x, lambda: is_tracing(probe)))


@pytest.mark.parametrize("function", FOLLOWED[:-1] + REFUSED_OR_FOLLOWED[:1])  # with no backward
def test_writes_are_followed_as_in_a_trace_with_stages(function):
    assert described(function) == described(function, num_backwards=1)


def test_inputs_are_those_of_when_the_block_ended():
    x, ids = adept.ones(3), adept.arange(2) + 1
    with adept.record() as traced:
        x[ids][[0]]
    expected = [traced.value_of(x), traced.value_of(ids)]
    del x, ids
    assert traced.graph().inputs == expected


def test_a_training_loop_makes_each_node_once_and_only_when_asked(monkeypatch):
    made, make = [], Program.instruction_for
    monkeypatch.setattr(Program, "instruction_for", lambda *a: made.append(1) or make(*a))
    step, _ = small_mlp(adept)
    with adept.record() as traced:
        for _ in range(5):
            with adept.scope("step"):
                step()
    assert traced.is_complete and not traced.is_expired and not made
    assert len(traced.graph().nodes) == len(traced.graph().nodes) == len(made) == len(traced)


def test_threads_that_ask_at_once_get_the_same_nodes():
    y = adept.ones(2)
    with adept.record() as traced:
        for _ in range(3000):
            y = -y
    counts = []
    threads = [
        threading.Thread(target=lambda: counts.append(len(traced.graph().nodes))) for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert counts == [3000] * 3


@pytest.mark.parametrize("asked", [False, True])
@pytest.mark.parametrize("num_backwards", [0, 1])
def test_dropping_a_trace_frees_it_without_the_collector(num_backwards, asked):
    model, x = nn.Sequential(nn.Linear(3, 2), nn.Tanh()), adept.ones(4, 3)
    optimizer = adept.optim.SGD(model.parameters(), lr=0.1)
    gc.disable()
    try:
        with adept.record(num_backwards) as traced:
            for _ in range(3):
                optimizer.zero_grad()
                model(x).sum().backward()
                optimizer.step()
        optimizer.zero_grad()
        if asked:
            traced.graph()
        parts = [traced, traced._program, traced._log, *(op.held[-1] for op in traced._log.ops)]
        references = [weakref.ref(part) for part in parts]
        del traced, parts
        assert [each() for each in references] == [None] * len(references)
    finally:
        gc.enable()
