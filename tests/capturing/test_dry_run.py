"""A look runs users' code again, and afterwards the program goes on as if it had not."""

import random
import threading

import numpy as np
import pytest

import adept
from adept import nn
from adept.autograd import Function
from adept.autograd.graph import saved_tensors_hooks
from adept.utils.checkpoint import checkpoint
from tests.support.passes import check_step, pass_from


class World:
    """State that a hook might change."""

    def __init__(self):
        for seed in (adept.manual_seed, np.random.seed, random.seed):
            seed(0)
        self.generator, self.rng = adept.Generator(), np.random.default_rng(0)
        self.layer = nn.Linear(2, 2)
        self.layer.register_buffer("ema", adept.zeros(4))
        self.row, self.array = self.layer.ema[1:3], np.zeros(2, np.float32)
        self.adopted, self.shared = adept.from_numpy(self.array), adept.zeros(2).share_memory_()
        self.optimizer = adept.optim.Adam(self.layer.parameters())
        self.layer(adept.ones(2)).sum().backward()

    def state(self):
        layer = self.layer
        tensors = [layer.ema, self.row, self.array, self.adopted, self.shared, *layer.parameters()]
        tensors += [p.grad for p in layer.parameters() if p.grad is not None]
        tensors += [t for each in self.optimizer.state.values() for t in each.values()]
        tensors += [adept.rand(1), adept.rand(1, generator=self.generator), np.random.rand(1)]
        flags = layer.bias.requires_grad, self.shared.is_shared(), layer.weight.dtype
        flags += (layer.training,)
        return [each.tolist() for each in tensors], random.random(), self.rng.random(), flags

    def write_on(self):
        """Views and shared memory must still be connected."""
        self.row += 1
        self.adopted += 1


def backward_of_its_own(world):
    with adept.enable_grad():
        world.layer(adept.ones(2, dtype=world.layer.weight.dtype)).sum().backward()


EFFECTS = {
    "in place": lambda w: w.layer.ema.mul_(0.9).add_(1),
    "a part": lambda w: w.layer.ema.__setitem__(0, w.layer.ema[0] + 1),
    "a view": lambda w: w.row.add_(1),
    "data": lambda w: setattr(w.layer.bias, "data", w.layer.bias.data + 1),
    "a new buffer": lambda w: setattr(w.layer, "ema", w.layer.ema + 1),
    "an attribute": lambda w: w.layer.train(not w.layer.training),
    "loading": lambda w: w.layer.load_state_dict({"ema": w.layer.ema + 1}, strict=False),
    "reshaping": lambda w: w.shared.unsqueeze_(0),
    "through numpy": lambda w: w.layer.ema.numpy().__iadd__(1),
    "an adopted array": lambda w: w.adopted.add_(1),
    "shared memory": lambda w: w.shared.add_(1),
    "a gradient": lambda w: w.layer.bias.grad.mul_(2),
    "zero_grad": lambda w: w.layer.zero_grad(),
    "a backward": backward_of_its_own,
    "freezing": lambda w: w.layer.bias.requires_grad_(not w.layer.bias.requires_grad),
    "a cast": lambda w: w.layer.to(adept.half if w.layer.bias.itemsize == 8 else adept.double),
    "an optimizer": lambda w: w.optimizer.step(),
    "the default stream": lambda w: adept.rand(3),
    "seeding": lambda w: adept.manual_seed(adept.initial_seed() + 1),
    "a Generator": lambda w: adept.rand(3, generator=w.generator),
    "numpy's stream": lambda w: np.random.randn(3),
    "numpy's Generator": lambda w: w.rng.normal(),
    "random's stream": lambda w: random.gauss(),
}


def in_a_hook(effect, x):
    x.register_hook(lambda grad: (effect(), None)[1])
    return x * 2


def in_a_function(effect, x):
    class Custom(Function):
        forward = staticmethod(lambda ctx, x: (effect(), x * 2)[1])
        backward = staticmethod(lambda ctx, grad: (effect(), grad * 2)[1])

    return Custom.apply(x)


def in_a_checkpoint(effect, x):
    return checkpoint(lambda x: (effect(), x.exp())[1], x)


def in_an_unpack_hook(effect, x):
    with saved_tensors_hooks(lambda t: t, lambda t: (effect(), t)[1]):
        return x.exp()


def look(loss):
    adept.diagnose(loss)
    adept.viz.graph(loss)
    record = pass_from(loss)
    check_step(record, len(record.steps) - 1)


@pytest.mark.parametrize("effect", EFFECTS.values(), ids=EFFECTS)
@pytest.mark.parametrize("place", [in_a_hook, in_a_function, in_a_checkpoint, in_an_unpack_hook])
def test_a_program_ends_the_same_whether_or_not_it_is_looked_at(place, effect):
    def outcome(looks):
        world, calls = World(), []
        x = adept.ones(2, requires_grad=True)
        with adept.record():
            y = place(lambda: calls.append(effect(world)), x)
            loss, before = (y * y).sum(), len(calls)
        if looks:
            look(loss)
            assert len(calls) > before
        loss.backward()
        world.write_on()
        return world.state(), x.grad.tolist()

    assert outcome(looks=True) == outcome(looks=False)


def test_a_look_shows_the_noise_that_backward_will_draw():
    w = adept.zeros(3, requires_grad=True)
    w.register_hook(lambda grad: grad + adept.rand(3) + np.random.rand() + random.random())
    loss = w.sum()
    (change,) = pass_from(loss).changes
    loss.backward()
    assert change.after.array.tolist() == w.grad.tolist()


def test_what_a_hook_makes_during_a_look_stays_whole():
    kept, w = [], adept.ones(2, requires_grad=True)

    def keep(grad):
        kept.append(adept.zeros(2))
        kept[0][1] = 5
        kept.append(grad.clone().mul_(3))
        kept.append(nn.Sequential(nn.LayerNorm(2))[0].weight)

    w.register_hook(keep)
    adept.diagnose(w.sum())
    assert [each.tolist() for each in kept] == [[0, 5], [3, 3], [1, 1]]


def test_a_look_does_not_rewind_another_threads_draws():
    drawn = []

    def meanwhile(grad):
        thread = threading.Thread(target=lambda: drawn.append(adept.rand(4).tolist()))
        thread.start()
        thread.join()

    w = adept.ones(1, requires_grad=True)
    w.register_hook(meanwhile)
    adept.diagnose((w * 2).sum())
    assert drawn and adept.rand(4).tolist() not in drawn


def test_without_users_code_a_look_never_touches_the_global_streams(monkeypatch):
    monkeypatch.setattr(np.random, "get_state", None)
    monkeypatch.setattr(random, "getstate", None)
    assert adept.diagnose(adept.ones(2, requires_grad=True).exp().sum()) == []
