import contextlib
import itertools
import random
import weakref

import numpy as np
import pytest

import adept
from adept import nn
from adept.autograd import GradManager
from adept.autograd.graph import save_on_cpu
from adept.graph.state import local
from adept.utils.checkpoint import CheckpointError, checkpoint, checkpoint_sequential
from tests.autograd.helpers import assert_close, collector_off, function, leaf, ramp
from tests.support.passes import pass_from


def directly(run, *args, **kwargs):
    return run(*args, **kwargs)


def random_masks(call, x, w):
    def block(h):
        return (h * w * (adept.rand_like(h) > 0.5)).tanh() * adept.rand_like(h)

    return call(block, call(block, x)) * adept.rand_like(x)


def captured_only(call, x, w):
    h = x.exp()
    return call(lambda: (h * w).tanh() * h)


def nested(call, x, w):
    return call(lambda a: call(lambda b: (b * w).tanh(), a.exp()).square() * a, x)


def containers(call, x, w):
    def block(parts, *, named):
        return {"out": (parts[0] * parts[1]).tanh() * named["w"], "n": 3}

    return call(block, [x, x], named={"w": w})["out"]


def writes_inside(call, x, w):
    def block(h):
        h.mul_(w)
        h[0] = h[1] * h[2]
        return h.tanh()

    return call(block, x * 2)


def written_afterwards(call, x, w):
    h, mask = x * 2, adept.ones_like(x) * 3
    out = call(lambda a: (a * w * (mask + 1)).tanh(), h)
    h.add_(1)
    mask[0] = 0
    w.data.mul_(5)
    return out


def lazy_cache(call, x, w):
    cache = []

    def block(h):
        if not cache:
            cache.append(adept.ones_like(h) * adept.ones_like(h) * 2)
        return (h * cache[0] * w).tanh()

    return call(block, x)


def custom_inside(call, x, w):
    def forward(ctx, a):
        ctx.save_for_backward(a, a * 0 + 2)
        return a * a

    square = function(forward, lambda ctx, g: g * ctx.saved_tensors[0] * ctx.saved_tensors[1])
    return call(lambda h: square.apply(h * w).tanh(), x)


def gradient_inside(call, x, w):
    def block(h):
        return adept.autograd.grad((h * w).tanh().sum(), h, create_graph=True)[0].exp()

    return call(block, x)


@pytest.mark.parametrize("watching", [contextlib.nullcontext, adept.record, save_on_cpu])
@pytest.mark.parametrize(
    "program",
    [random_masks, captured_only, nested, containers, writes_inside, written_afterwards,
     lazy_cache, custom_inside, gradient_inside],
)  # fmt: skip
def test_same_first_and_second_derivatives(program, watching, device):
    def run(call):
        adept.manual_seed(0)
        x, w = leaf(ramp(8), device), leaf(ramp(8)[::-1], device)
        with watching():
            out = program(call, x, w)
        first = adept.autograd.grad(out.sum(), [x, w], create_graph=True)
        (first[0] * first[1]).sum().backward()
        return [out, *first, x.grad, w.grad, adept.rand(1)]

    assert_close(run(checkpoint), run(directly))


def test_runs_again_once_per_pass_with_buffers_frozen():
    runs, x = [], leaf(ramp(3))

    def block(h):
        runs.append(local.state.buffers_frozen)
        return h.exp().tanh().exp()

    loss = checkpoint(block, x, use_reentrant=False).sum()
    assert runs == [False]
    loss.backward(retain_graph=True)
    loss.backward()
    assert runs == [False, True, True]


def test_activations_are_dropped_and_the_viewer_recomputes_them_after_a_step():
    arrays, x, w = [], leaf([1.0, 2.0]), leaf(2.0)

    def block(h):
        inner = (h * w).exp()
        arrays.append(weakref.ref(inner._array))
        return inner.sum()

    with collector_off(), adept.record():
        loss = checkpoint(block, x * 1)
        assert arrays[0]() is None
        loss.backward()
        expected = (x * w).exp()
        w.data.add_(1)
        (data,) = pass_from(loss).steps[1].saved.values()
        assert data.array is None and data.how == "recomputed"
        assert_close(data.rebuild(), expected)
        assert [array() for array in arrays] == [None]
        assert sorted(each.used for each in data.footprint) == [8, 16]  # old w, and x


def test_makes_no_cycles():
    with collector_off():
        x = leaf(1.0)
        y = checkpoint(lambda h, x=x: (h * x).exp(), x * 2)
        y.backward(retain_graph=True)
        references = [weakref.ref(each) for each in (x, y, y._node)]
        del x, y
        assert [reference() for reference in references] == [None] * 3


def test_under_a_gradient_manager():
    x = adept.tensor([0.5, 1.0], dtype=adept.float64)
    with GradManager().attach(x) as manager:
        manager.backward(checkpoint(lambda h: (h * h).exp(), x))
    assert_close(x.grad, 2 * x * (x * x).exp())


def test_a_function_that_does_something_else_the_second_time():
    steps, x = [adept.tanh, adept.exp], leaf(1.0)
    y = checkpoint(lambda h: steps.pop()(h), x)
    with pytest.raises(CheckpointError, match="did not repeat its exp"):
        y.backward()
    assert x.grad is None


def test_sequential():
    x = leaf(0.5)
    checkpoint_sequential([adept.tanh] * 5, 2, x).backward()
    assert_close(x.grad, adept.autograd.grad(x.tanh().tanh().tanh().tanh().tanh(), x)[0])
    with pytest.raises(ValueError, match="segments"):
        checkpoint_sequential([adept.tanh], 2, x)


@pytest.mark.parametrize(("early_stop", "finished"), [(True, 1), (False, 2)])
def test_pytorchs_options_do_not_reach_the_function(early_stop, finished):
    ends = []

    def block(x, **kwargs):
        y = x.exp() + 1
        ends.append(kwargs)
        return y

    x = adept.zeros(2, requires_grad=True)
    options = {"early_stop": early_stop, "determinism_check": "default", "debug": False}
    checkpoint(block, x, **options).sum().backward()
    assert ends == [{}] * finished and x.grad.tolist() == [1, 1]
    with pytest.raises(NotImplementedError, match="debug"):
        checkpoint(block, x, debug=True)


def in_shared_memory():
    return leaf([1.0, 2.0]).clone().share_memory_()


def in_a_written_table():
    table = adept.zeros(4, 2, dtype=adept.float64)
    table[0] = leaf([1.0, 2.0])
    return table[0]


# Whoever holds one of these gets a copy, which must not be taken for a changed tensor.
held_by_copying = pytest.mark.parametrize("make", [in_shared_memory, in_a_written_table])


@held_by_copying
def test_a_function_may_save_an_argument_that_is_held_by_copying(make):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    square = function(forward, lambda ctx, grad: 2 * grad * ctx.saved_tensors[0])
    x = make()
    assert_close(adept.autograd.grad(checkpoint(square.apply, x).sum(), x)[0], [2, 4])


@held_by_copying
def test_a_captured_tensor_that_is_held_by_copying_is_seen_as_it_was(make):
    x, captured = leaf([1.0, 1.0]), make()
    loss = checkpoint(lambda x: (x + captured).square(), x).sum()
    captured.data.zero_()
    loss.backward()
    assert_close(x.grad, [4, 6])


def noise_sources():
    generator, rng, own = adept.Generator(), np.random.default_rng(0), random.Random(0)
    return {
        "default": lambda: adept.rand(3),
        "Generator": lambda: adept.rand(3, generator=generator),
        "new Generator": lambda: adept.rand(
            3, generator=adept.Generator().manual_seed(next(SEEDS))
        ),
        "numpy": lambda: adept.tensor(np.random.rand(3)),
        "numpy's Generator": lambda: adept.tensor(rng.random(3)),
        "random": random.random,
        "Random": lambda: own.random(),
    }


SEEDS = itertools.count()


@pytest.mark.parametrize("source", noise_sources())
@pytest.mark.parametrize("nested", [False, True])
def test_backward_uses_the_noise_that_forward_drew(source, nested):
    def outcome(run):
        global SEEDS
        SEEDS, draw = itertools.count(), noise_sources()[source]
        for seed in (adept.manual_seed, np.random.seed, random.seed):
            seed(0)
        w = adept.ones(3, requires_grad=True)

        def noisy(w):
            return (w * draw()).sin()

        loss = run(lambda w: run(noisy, noisy(w)).exp() if nested else noisy(w), w).sum()
        between = draw() + adept.zeros(3)
        loss.backward()
        SEEDS = itertools.count()  # a counter is not a stream, and is not put back
        return [each.tolist() for each in (w.grad, between, draw() + adept.zeros(3))]

    assert outcome(checkpoint) == outcome(lambda function, w: function(w))


class PowerIteration(nn.Module):
    """Its result depends on a buffer that each call moves on, as spectral norm's does."""

    def __init__(self, in_place=True):
        super().__init__()
        self.register_buffer("u", adept.ones(3))
        self.in_place = in_place

    def forward(self, x):
        if self.in_place:
            self.u.mul_(2)[0] += 1
        else:
            self.u = self.u * 2
        return (x * self.u).sin()


def test_a_buffer_that_the_function_updates_is_seen_as_it_was_and_updated_once():
    def outcome(run):
        layer, x = PowerIteration(), adept.ones(3, requires_grad=True)
        run(layer, run(layer, x)).sum().backward()
        return x.grad.tolist(), layer.u.tolist()

    assert outcome(checkpoint) == outcome(lambda layer, x: layer(x))


def test_a_tensor_that_only_the_first_run_initialises():
    scale, fresh, x = adept.zeros(3), [True], adept.ones(3, requires_grad=True)

    def layer(x):
        if fresh and fresh.pop():
            scale.add_(2)
        return (x * scale).sin()

    checkpoint(layer, x).sum().backward()
    assert adept.allclose(x.grad, 2 * adept.tensor(2.0).cos())


def test_other_numbers_in_the_second_run_are_refused(device):
    steps, x = itertools.count(1), adept.ones(40, 40, device=device, requires_grad=True)
    loss = checkpoint(lambda x: (x * next(steps)).sin(), x).sum()
    with pytest.raises(CheckpointError, match="got other numbers"):
        loss.backward()
    assert x.grad is None
    layer = PowerIteration(in_place=False)
    with pytest.raises(CheckpointError, match="update buffers in place"):
        checkpoint(layer, adept.ones(3, requires_grad=True)).sum().backward()
    assert layer.u.tolist() == [2, 2, 2]
