"""A GPU draws uniform numbers itself: the host's own, by the kernels' real source."""

import random
import threading
from unittest import mock

import numpy as np
import pytest

import adept
import adept.nn.functional as F
from adept.backend.gpu import uniform
from adept.utils.checkpoint import checkpoint
from tests.support import emulation

FLOATS = [adept.float16, adept.bfloat16, adept.float32, adept.float64]
SIZES = [0, 1, 1, 2, 3, 4, 511, 512, 513, 4095, 4096, 4097, 8191, 8192, 8193, 30001]
RANGES = [(0, 1), (-1, 1), (0.1, 0.3), (-3.3, 1e3), (2, 2), (1000, 1001), (0.999, 1.0007)]


def bits(tensor):
    return tensor.dtype, tensor.shape, tensor.detach().cpu().double().numpy().tobytes()


def state_of(generator):
    return generator._stream.bit_generator.state


@pytest.mark.parametrize("most_blocks", [2, uniform.MOST_BLOCKS])
def test_rand_is_numpys_stream_and_leaves_its_state(most_blocks, kernel_gpu):
    rng = random.Random(most_blocks)
    for _ in range(20):
        seed = rng.getrandbits(64)
        ours, numpys = adept.Generator().manual_seed(seed), np.random.default_rng(seed)
        for _ in range(8):
            size, name = rng.choice(SIZES), rng.choice(["float32", "float32", "float64"])
            with mock.patch.object(uniform, "MOST_BLOCKS", most_blocks):
                x = adept.rand(size, generator=ours, dtype=getattr(adept, name), device=kernel_gpu)
            assert x.cpu().numpy().tobytes() == numpys.random(size, name).tobytes()
            assert state_of(ours) == numpys.bit_generator.state


def program(seed, device):
    """Each kind of draw, among those that the host makes, and the state after each."""
    rng = random.Random(seed)
    adept.manual_seed(seed)
    for _ in range(60):
        shape = rng.choice([(), (0,), (1,), (3, 7), (2, 5, 3), (2, 2051)])
        x = adept.ones(shape, dtype=rng.choice(FLOATS), device=device)
        p = rng.choice([0, 0.1, 0.5, 1, rng.random()])
        draw = rng.choice([
            lambda x, p: x.uniform_(*rng.choice(RANGES)),
            lambda x, p: x.uniform_(*sorted([rng.gauss(), rng.gauss()])),
            lambda x, p: adept.rand_like(x),
            lambda x, p: x.bernoulli_(p),
            lambda x, p: x.to(rng.choice([adept.bool, adept.int64])).bernoulli_(p),
            lambda x, p: adept.bernoulli(x * p),
            lambda x, p: F.dropout(x, p),
            lambda x, p: F.dropout2d(x.reshape(1, x.numel(), 1, 1).expand(-1, -1, 2, 2), p),
            lambda x, p: adept.randn_like(x),
            lambda x, p: adept.randint(9, x.shape, device=device),
        ])  # fmt: skip
        yield bits(draw(x, p)), adept.get_rng_state().tolist()


@pytest.mark.parametrize("seed", range(5))
def test_every_draw_is_the_cpus_bit_for_bit(seed, kernel_gpu):
    assert list(program(seed, kernel_gpu)) == list(program(seed, "cpu"))


@pytest.mark.parametrize("size", [2**32 + 1, 2**40])
def test_the_host_jumps_far(size):
    ours, numpys = np.random.PCG64(1), np.random.PCG64(1)
    uniform._skip(ours, size, True)
    assert ours.state == numpys.advance(size).state


@pytest.mark.parametrize("gpus", [emulation.emulated_gpus, adept.cuda.simulate])
def test_nothing_is_uploaded(gpus):
    with gpus():
        x, before = adept.ones(100, device="cuda"), adept.cuda.traffic()
        F.dropout(adept.rand_like(x).uniform_(1, 2).bernoulli_(0.5))
        assert adept.cuda.traffic() == before


def test_a_draw_that_fails_uses_no_numbers():
    with emulation.emulated_gpus(), adept.cuda.simulate(memory_limit=2**24):
        x, before = adept.ones(3, device="cuda"), adept.get_rng_state()
        for error, draw in [
            (RuntimeError, lambda: x.uniform_(1, 0)),
            (RuntimeError, lambda: x.long().uniform_()),
            (RuntimeError, lambda: x.bernoulli_(2)),
            (MemoryError, lambda: adept.rand(2**24, device="cuda")),
        ]:
            with pytest.raises(error):
                draw()
        assert adept.equal(adept.get_rng_state(), before)


def test_a_checkpoint_a_recording_and_a_replay_see_the_same_masks(kernel_gpu):
    def layers(x):
        return F.dropout(F.dropout(x, 0.25).square(), 0.5)

    def recorded(x):
        with adept.record():
            return layers(x)

    def run(function, device):
        x = adept.arange(33.0, device=device, requires_grad=True)
        adept.manual_seed(0)
        (y := function(x)).sum().backward()
        return bits(y), bits(x.grad), adept.get_rng_state().tolist()

    expected = run(layers, "cpu")
    trace, _ = adept.tracing.trace(layers, adept.ones(33, device=kernel_gpu))
    for function in (layers, recorded, trace.replay, lambda x: checkpoint(layers, x)):
        assert run(function, kernel_gpu) == expected


def test_threads_share_out_the_stream(kernel_gpu):
    generator, found = adept.Generator().manual_seed(0), []

    def work(device):
        for _ in range(50):
            found.extend(adept.rand(3, generator=generator, device=device).tolist())

    threads = [threading.Thread(target=work, args=[x]) for x in (kernel_gpu, kernel_gpu, "cpu")]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sorted(found) == sorted(np.random.default_rng(0).random(450, np.float32).tolist())
