"""Many parameters in a few launches: the kernels' own source gives the CPU's numbers."""

import math

import numpy as np
import pytest

import adept
from adept.backend.gpu.foreach import CHUNK
from tests.devices.fused import OPTIMIZERS
from tests.support import emulation

SHAPES = [(), (0,), (1,), (3, 5), (2, 0, 2), (257,), (CHUNK,), (CHUNK + 1,), (2, CHUNK + 9)]


def make_weights(places, count):
    """On these devices and in these dtypes by turns."""
    rng = np.random.default_rng(0)
    return [
        adept.tensor(rng.normal(size=SHAPES[at % len(SHAPES)]), requires_grad=True, **place)
        for at, place in zip(range(count), places * count)
    ]


def give_gradients(weights, seed):
    """Some get none, so that their steps fall behind, and some get one that is not contiguous."""
    rng = np.random.default_rng(seed)
    for w in weights:
        grad = adept.tensor(rng.normal(size=w.shape[::-1]), w.dtype, w.device)
        grad = grad.permute(*range(w.ndim)[::-1])
        w.grad = [None, grad, grad.contiguous(), grad.contiguous()][rng.integers(4)]


def assert_alike(found, expected, ulps=10):
    for a, b in zip(found, expected, strict=True):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        tolerance = ulps * adept.finfo(a.dtype).eps
        assert adept.allclose(a.cpu().double(), b.double(), tolerance, tolerance)


def everything(optimizer):
    weights = [w for group in optimizer.param_groups for w in group["params"]]
    return weights + [x for w in weights for _, x in sorted(optimizer.state.get(w, {}).items())]


def train(name, places, count=20, steps=3):
    weights = make_weights(places, count)
    groups = [{"params": weights[:7], "lr": 0.03}, {"params": weights[7:]}]
    optimizer = OPTIMIZERS[name](adept.optim, groups)
    for step in range(steps):
        give_gradients(weights, step)
        optimizer.step()
    return optimizer


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_rule_gives_the_cpus_numbers(name, kernel_gpu):
    found, expected = (
        everything(train(name, [{"device": device, "dtype": adept.float32}], steps=7))
        for device in (kernel_gpu, "cpu")
    )
    assert_alike(found, expected, 50)


def test_more_parameters_than_a_launch_takes_in_any_dtype_and_on_any_device(kernel_gpu):
    dtypes = [adept.float32, adept.float64, adept.bfloat16, adept.float32]
    last = f"cuda:{adept.cuda.device_count() - 1}"
    found, expected = (
        everything(train("adam", [{"device": a, "dtype": b} for a, b in zip(each, dtypes)], 200, 2))
        for each in ([kernel_gpu, last, kernel_gpu, "cpu"], ["cpu"] * 4)
    )
    assert_alike(found, expected)


def test_a_step_takes_few_launches_though_the_parameters_have_views():
    with emulation.emulated_gpus():
        weights = [adept.full((3,), float(n), device="cuda").requires_grad_() for n in range(200)]
        views = [w.detach()[1:] for w in weights]
        for n, w in enumerate(weights):
            w.grad = adept.full_like(w, n)
        adept.optim.SGD(weights, lr=0.5).step()
        assert len(emulation.launched) == 3
        assert [view.tolist() for view in views] == [[n / 2] * 2 for n in range(200)]


def test_the_updates_of_parameters_that_share_values_add_up(kernel_gpu):
    flat = adept.zeros(4, device=kernel_gpu)
    weights = [adept.nn.Parameter(part) for part in (flat[:3], flat[2:], flat)]
    for w in weights:
        w.grad = adept.ones_like(w)
    adept.optim.SGD(weights, lr=1).step()
    assert flat.tolist() == [-2, -2, -3, -2]


def test_state_that_a_rule_no_longer_uses_is_kept(kernel_gpu):
    optimizer = train("amsgrad", [{"device": kernel_gpu, "dtype": adept.float32}], 9)
    before = {w: state["max_exp_avg_sq"].tolist() for w, state in optimizer.state.items()}
    for group in optimizer.param_groups:
        group["amsgrad"] = False
    optimizer.step()
    assert {w: state["max_exp_avg_sq"].tolist() for w, state in optimizer.state.items()} == before


@pytest.mark.parametrize("failure", ["memory", "a state of another shape"])
def test_a_step_that_fails_changes_nothing(failure):
    with emulation.emulated_gpus():
        optimizer = train("adam", [{"device": "cuda", "dtype": adept.float32}])
        last = optimizer.param_groups[1]["params"][-3]
        last.grad = adept.ones_like(last)
        if failure != "memory":
            optimizer.state[last]["exp_avg"] = adept.zeros(7, device="cuda")
        before = [x.tolist() for x in everything(optimizer)]
        room = adept.cuda.memory_allocated() + 2**17 if failure == "memory" else None
        with adept.cuda.simulate(2, memory_limit=room), pytest.raises((MemoryError, ValueError)):
            optimizer.step()
        assert [x.tolist() for x in everything(optimizer)] == before


@pytest.mark.parametrize("limit", [0.5, 1e6])
@pytest.mark.parametrize("clip", ["clip_grad_norm_", "clip_grad_value_"])
def test_clipping_gives_the_cpus_numbers(clip, limit, kernel_gpu):
    def clipped(device):
        dtypes = [adept.float32, adept.float16, adept.float32]
        places = [{"device": a, "dtype": b} for a, b in zip([device, device, "cpu"], dtypes)]
        weights = make_weights([*places, places[0]], 40)
        give_gradients(weights, 0)
        norm = getattr(adept.nn.utils, clip)(weights, limit)
        return [x for x in (norm, *[w.grad for w in weights]) if x is not None]

    assert_alike(clipped(kernel_gpu), clipped("cpu"))


@pytest.mark.parametrize("last", [3e38, math.inf, -math.inf, math.nan])
def test_unscaling_finds_one_element_that_overflowed(last, kernel_gpu):
    weights = [adept.zeros(CHUNK + 1, device=kernel_gpu, requires_grad=True) for _ in range(3)]
    for w in weights:
        w.grad = adept.full_like(w, 2.0**127)
    weights[1].grad[-1] = last
    scaler = adept.amp.GradScaler(init_scale=2.0**127)
    scaler.scale(weights[0])
    scaler.step(adept.optim.SGD(weights, lr=1))
    assert set(weights[2].grad.tolist()) == {1}
    assert set(weights[2].tolist()) == {-1 if math.isfinite(last) else 0}
