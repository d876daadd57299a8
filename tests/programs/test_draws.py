import random

import numpy as np
import pytest

import adept
from adept import nn
from adept.tracing import trace
from adept.utils.checkpoint import checkpoint
from tests.programs.samples import DRAWS, STRAY_DRAWS, last, traced_either_way

either_way = pytest.mark.parametrize("as_block", [False, True])


@either_way
@pytest.mark.parametrize("name", DRAWS)
def test_replay_draws_what_the_code_would(name, as_block):
    traced = traced_either_way(DRAWS[name], adept.linspace(0.1, 0.9, 32), as_block)
    x = adept.linspace(0.8, 0.2, 32)
    for seed in (1, 2):
        adept.manual_seed(seed)
        expected = DRAWS[name](x).tolist()
        adept.manual_seed(seed)
        given = [x] * len(traced.graph().inputs)
        assert last(traced.replay(*given)).tolist() == expected


@pytest.mark.parametrize(
    "name, as_block",
    [(name, False) for name in STRAY_DRAWS] + [(x, True) for x in STRAY_DRAWS if x != "own numpy"],
)
def test_what_cannot_be_drawn_again_is_refused(name, as_block):
    traced = traced_either_way(STRAY_DRAWS[name], adept.ones(3), as_block)
    with pytest.raises(RuntimeError, match="cannot draw as the code would"):
        traced.replay(adept.ones(3))


def test_initial_weights_are_drawn_once():
    model = nn.Sequential()

    def lazy(x):
        if not len(model):
            model.append(nn.Linear(3, 3))
            model[0].bias = nn.Parameter(adept.randn(3) * 0.1)
        return model(x)

    x = adept.ones(3)
    assert trace(lazy, x)[0].replay(x * 2).tolist() == model(x * 2).tolist()


def test_a_custom_function_draws_for_itself():
    class Noisy(adept.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x + adept.randn_like(x)

    def function(x):
        return Noisy.apply(x) * adept.rand(3)

    traced, _ = trace(function, x := adept.ones(3))
    adept.manual_seed(1)
    expected = function(x).tolist()
    adept.manual_seed(1)
    assert traced.replay(x).tolist() == expected


def test_a_checkpoints_second_run_is_no_draw():
    def function(x):
        y = checkpoint(lambda x: nn.functional.dropout(x).square(), x)
        return y, adept.autograd.grad(y.sum(), x)[0], adept.rand(1)

    traced, _ = trace(function, x := adept.ones(50, requires_grad=True))
    y, slope, _ = traced.replay(x)
    assert slope.tolist() == (2 * y).tolist()


def test_a_draw_is_a_node_and_no_output():
    x = adept.ones(2)
    with adept.record() as traced:
        adept.rand(1)
        y = x + adept.randn(2)
    graph = traced.graph()
    assert [node.op for node in graph.nodes] == ["rand", "randn", "add"]
    assert graph.outputs == [traced.value_of(y)]


@pytest.mark.parametrize("name", ["randn_like", "normal_", "dropout", "multinomial", "bernoulli"])
def test_a_gpu_that_was_seeded_apart_draws_from_its_own_stream(name, gpu):
    x = adept.linspace(0.1, 0.9, 32, device=gpu)
    traced, _ = trace(DRAWS[name], x)
    found = []
    for seed, run in enumerate([DRAWS[name], traced.replay]):
        adept.manual_seed(seed)
        adept.cuda.manual_seed(7)
        found.append(run(x).tolist())
    assert found[0] == found[1]


@pytest.fixture(params=[np.random.MT19937, np.random.PCG64, np.random.Philox])
def global_bits(request):
    before = np.random.get_bit_generator()
    np.random.set_bit_generator(request.param(0))
    yield
    np.random.set_bit_generator(before)


@pytest.mark.parametrize(
    "draw", [np.random.rand, np.random.randn, random.random, lambda: random.gauss(0, 1)]
)
def test_every_global_draw_is_noticed_even_of_a_spare_normal_number(draw, global_bits):
    x = adept.ones(2)
    for _ in range(3):
        with adept.record() as traced:
            x + draw()
        with pytest.raises(RuntimeError, match="NumPy or Python's random"):
            traced.replay(x)


def test_global_streams_that_are_put_back_have_not_moved(global_bits):
    x = adept.ones(2)
    with adept.record() as traced:
        states = np.random.get_state(legacy=False), random.getstate()
        np.random.randn(), random.gauss(0, 1)
        np.random.set_state(states[0])
        random.setstate(states[1])
        x + 1
    assert traced.replay(x).tolist() == [2, 2]
