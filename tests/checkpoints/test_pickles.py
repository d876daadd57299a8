"""Tensors that were pickled by an earlier release. A pickle names the code that rebuilds it."""

import pickle
from pathlib import Path

import adept
from adept import nn

SAMPLE = Path(__file__).with_name("pickles") / "0.1.0.pickle"


def test_pickled_tensors_of_the_first_release_load():
    stored = pickle.loads(SAMPLE.read_bytes())
    weight = stored["state"]["weight"]
    assert (type(weight), weight.tolist(), weight.dtype) == (adept.Tensor, [[1, 2]], adept.float32)
    parameter = stored["parameter"]
    assert (type(parameter), parameter.name, parameter.requires_grad) == (nn.Parameter, "w", True)
    assert (parameter.tolist(), parameter.grad.tolist()) == ([1, 2], [2, 4])
    assert (type(stored["buffer"]), stored["buffer"].persistent) == (nn.Buffer, False)
    assert stored["plain"] == (adept.Size([2, 3]), adept.int16, adept.device("cuda:1"))
    assert type(stored["plain"][0]) is adept.Size


def test_a_pickled_bfloat16_tensor_loads():
    tensor, dtype = pickle.loads(SAMPLE.with_name("bfloat16.pickle").read_bytes())
    assert tensor.dtype is dtype is adept.bfloat16 and tensor.tolist() == [1.5, -(2.0**100)]


def test_a_random_state_of_the_first_release_resumes_its_stream():
    stored = pickle.loads(SAMPLE.read_bytes())
    generator = adept.Generator().set_state(stored["random state"])
    assert generator.initial_seed() == 7
    assert adept.equal(adept.rand(4, generator=generator), stored["next draws"])


def test_a_random_state_with_a_gpus_own_stream_resumes_both(gpu):
    stored = pickle.loads(SAMPLE.with_name("gpu_stream.pickle").read_bytes())
    adept.set_rng_state(stored["random state"])
    assert adept.equal(adept.get_rng_state(), stored["random state"])
    assert [adept.rand(2, device=each).tolist() for each in ("cpu", gpu)] == stored["next draws"]
