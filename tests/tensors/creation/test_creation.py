import contextlib
import pickle

import numpy as np
import pytest

import adept
from adept.graph.recorder import Recorder
from adept.graph.state import changed_state
from tests.ops.table import to_numpy

CALLS = [
    lambda T, d: T.tensor(3, device=d),
    lambda T, d: T.tensor([True, 2.5], device=d),
    lambda T, d: T.tensor([], device=d),
    lambda T, d: T.tensor(range(3), device=d),
    lambda T, d: T.tensor([np.float64(1), 2], device=d),
    lambda T, d: T.tensor([T.tensor(1.0), T.tensor(2)], device=d),
    lambda T, d: T.as_tensor(np.arange(3, dtype=np.int16), device=d),
    lambda T, d: T.as_tensor([1, 2], dtype=T.half, device=d),
    lambda T, d: T.from_numpy(np.ones((2, 1))).to(d),
    lambda T, d: T.zeros((), device=d),
    lambda T, d: T.zeros(size=[2, 0], dtype=T.bool, device=d),
    lambda T, d: T.ones(2, np.int64(3), dtype=int, device=d),
    lambda T, d: T.ones(T.Size([2]), requires_grad=True, device=d),
    lambda T, d: T.empty(2, 3, device=d).isnan() & False,
    lambda T, d: T.full((2,), 7, device=d),
    lambda T, d: T.full((2,), True, device=d),
    lambda T, d: T.full((2,), np.float64(0.5), device=d),
    lambda T, d: T.full((2,), T.tensor(1.5), device=d),
    lambda T, d: T.full((2,), -2.7, dtype=T.int8, device=d),
    lambda T, d: T.full((2,), -1, dtype=T.uint8, device=d),
    lambda T, d: T.full((2,), -T.inf, dtype=T.half, device=d),
    lambda T, d: T.full_like(T.arange(2, device=d), 2.5),
    lambda T, d: T.zeros_like(T.ones(2, device=d, requires_grad=True)),
    lambda T, d: T.ones_like(T.ones((), device=d), dtype=T.int32),
    lambda T, d: T.arange(2, device=d).new_ones(2, 3),
    lambda T, d: T.arange(2, device=d).new_zeros(()),
    lambda T, d: T.arange(2, device=d).new_full([1], 4, dtype=T.double),
    lambda T, d: T.arange(2, device=d).new_tensor([1.5]),
    lambda T, d: T.arange(5, device=d),
    lambda T, d: T.arange(end=3, device=d),
    lambda T, d: T.arange(0, device=d),
    lambda T, d: T.arange(3.0, device=d, requires_grad=True),
    lambda T, d: T.arange(10, -1, -3, device=d),
    lambda T, d: T.arange(0, 1, 0.1, device=d),
    lambda T, d: T.arange(1, 1.3, 0.1, dtype=T.double, device=d),
    lambda T, d: T.arange(0, 7, 2, dtype=T.float, device=d),
    lambda T, d: T.arange(T.tensor(4), device=d),
    lambda T, d: T.arange(np.int64(4), device=d),
    lambda T, d: T.arange(2**62, 2**62 + 3, device=d),
    lambda T, d: T.linspace(-T.pi, T.e, 7, device=d),
    lambda T, d: T.linspace(0, 1, steps=1, device=d),
    lambda T, d: T.linspace(0, 1, 0, device=d),
    lambda T, d: T.linspace(0, -10, 4, dtype=T.long, device=d),
    lambda T, d: T.logspace(-2, 2, 5, device=d),
    lambda T, d: T.logspace(0, 3, 4, base=2, dtype=T.double, device=d),
    lambda T, d: T.eye(3, device=d),
    lambda T, d: T.eye(2, 0, device=d),
    lambda T, d: T.eye(2, 3, dtype=T.bool, device=d),
    lambda T, d: T.stack(T.meshgrid(T.arange(2, device=d), T.arange(3, device=d), indexing="ij")),
    lambda T, d: T.stack(T.meshgrid([T.arange(n, device=d) for n in (2, 3, 4)], indexing="xy")),
    lambda T, d: T.meshgrid(T.ones((), device=d, requires_grad=True), indexing="xy")[0],
    lambda T, d: T.FloatTensor([[1, 2]]).to(d),
    lambda T, d: T.LongTensor([1, 2]).to(d),
    lambda T, d: T.DoubleTensor().to(d),
    lambda T, d: T.IntTensor(2, 3).to(d) * 0,
    lambda T, d: T.ByteTensor(T.Size([2])).to(d) * 0,
    lambda T, d: T.FloatTensor(np.ones(2)).to(d),
    lambda T, d: T.arange(2.0, device=d).type(T.LongTensor).to(d),
]
REFUSED = [
    lambda T: T.zeros(-1),
    lambda T: T.zeros(2.0),
    lambda T: T.zeros(),
    lambda T: T.ones(2, dtype="float32"),
    lambda T: T.ones(2, dtype=T.long, requires_grad=True),
    lambda T: T.zeros_like([1]),
    lambda T: T.full((1,), 300, dtype=T.uint8),
    lambda T: T.full((2,), 1e9, dtype=T.half),
    lambda T: T.full((1,), "1"),
    lambda T: T.from_numpy([1]),
    lambda T: T.arange(0, 1, 0),
    lambda T: T.arange(1, 0),
    lambda T: T.arange(T.inf),
    lambda T: T.linspace(0, 1, -1),
    lambda T: T.eye(-1),
    lambda T: T.meshgrid(T.ones(2, 2), indexing="ij"),
    lambda T: T.meshgrid(T.ones(2), T.arange(2), indexing="ij"),
    lambda T: T.meshgrid(T.ones(2), indexing="ji"),
    lambda T: T.FloatTensor(1.5),
    lambda T: T.rand(2, dtype=T.long),
    lambda T: T.randn_like(T.arange(2)),
    lambda T: T.randn(2, generator=3),
    lambda T: T.randint(3, 3, (2,)),
    lambda T: T.randint(0, 5, 3),
    lambda T: T.randint(0, 300, (2,), dtype=T.uint8),
    lambda T: T.randperm(300, dtype=T.uint8),
    lambda T: T.normal(0, -1, (2,)),
    lambda T: T.normal(T.ones(2), -T.ones(2)),
    lambda T: T.normal(T.ones(2), T.ones(3)),
    lambda T: T.bernoulli(T.tensor([1.5])),
    lambda T: T.ones(2).bernoulli_(2),
    lambda T: T.ones(2).uniform_(1, 0),
    lambda T: T.ones(2).exponential_(0),
    lambda T: T.ones(2, requires_grad=True).normal_(),
    lambda T: T.multinomial(T.ones(2), 3),
    lambda T: T.multinomial(T.zeros(2), 1),
    lambda T: T.multinomial(T.tensor([-1.0, 2.0]), 1),
    lambda T: T.multinomial(T.tensor([T.nan, 2.0]), 1),
    lambda T: T.set_rng_state(T.ones(3)),
    lambda T: T.set_rng_state(T.ones(3, dtype=T.uint8)),
]


def line(function):
    return f"line-{function.__code__.co_firstlineno}"


@pytest.mark.parametrize("call", CALLS, ids=line)
def test_matches_pytorch(call, device, torch):
    ours, theirs = call(adept, device), call(torch, "cpu")
    assert (str(ours.device), ours.requires_grad) == (device, theirs.requires_grad)
    np.testing.assert_allclose(to_numpy(ours), to_numpy(theirs), rtol=1e-6, strict=True)
    if not ours.dtype.is_floating_point:
        assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize("call", REFUSED, ids=line)
def test_bad_input_raises_as_in_pytorch(call, torch):
    with pytest.raises((RuntimeError, TypeError)) as theirs:
        call(torch)
    with pytest.raises(TypeError if theirs.type is TypeError else RuntimeError):
        call(adept)


@pytest.mark.parametrize("make", [adept.tensor, adept.Tensor, adept.DoubleTensor])
def test_arrays_are_copied(make):
    array = np.ones(2)
    x = make(array)
    array[0], x[1] = 5, 7
    assert (x.tolist(), array.tolist()) == ([1, 7], [5, 1])


def test_an_integer_range_needs_a_step_of_at_least_one():
    with pytest.raises(ValueError, match="step"):
        adept.arange(0, 2, 0.5, dtype=adept.long)


def test_as_tensor_keeps_history_and_tensor_does_not():
    x = adept.ones(2, requires_grad=True)
    assert adept.as_tensor(x) is x
    assert adept.as_tensor(x, adept.double).grad_fn is not None
    assert not adept.tensor(x).requires_grad


def test_recorders_hear_where_a_gradient_is_cut():
    heard = []

    class Listener(Recorder):
        def on_op(self, call, held):
            heard.append(call.op.name)

        def on_escape(self, value, how):
            heard.append(how)

    x = adept.ones((), requires_grad=True)
    with changed_state(recorders=(Listener(),)):
        adept.tensor(x), x.new_tensor(x), adept.tensor([x, x]), adept.full((1,), x)
    assert heard == ["tensor"] * 4 + ["item"]


def test_tensor_types_answer_isinstance():
    assert isinstance(adept.ones(1), adept.FloatTensor)
    assert not isinstance(adept.ones(1), adept.LongTensor)
    assert not isinstance([1], adept.LongTensor)
    assert pickle.loads(pickle.dumps(adept.LongTensor)) is adept.LongTensor


def test_the_default_dtype_applies():
    adept.set_default_dtype(adept.float64)
    try:
        made = [adept.zeros(1), adept.rand(1), adept.arange(1.0), adept.eye(1), adept.arange(2) / 2]
    finally:
        adept.set_default_dtype(adept.float32)
    assert {each.dtype for each in made} == {adept.float64}


def test_an_array_on_the_gpu_is_not_read_through_numpy(gpu, monkeypatch):
    class Foreign:
        def __dlpack_device__(self):
            return 2, 0  # CUDA memory, on the first GPU

    values = adept.arange(3, device=gpu)
    monkeypatch.setattr(values.device._backend, "from_dlpack", lambda array: values._array)
    x = adept.tensor(Foreign(), dtype=adept.float32, requires_grad=True)
    assert (str(x.device), x.dtype, x.requires_grad) == (gpu, adept.float32, True)
    assert x.tolist() == adept.as_tensor(Foreign(), device="cpu").tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("given", "kept"),
    [(name, name) for name in ("float32", "float64", "int32")]
    + [(name, "float32") for name in ("uint8", "int8", "int16", "uint16", "int64", "float16", "?")],
)
def test_the_dtype_of_a_tensor_made_from_a_buffer(given, kept):
    array = np.ones(2, given)
    for source in (array, array.data):
        centred = adept.Tensor(source) - 128
        assert (centred.dtype.name, centred.tolist()) == (kept, [-127, -127])


class Tagged(adept.Tensor):
    pass


@pytest.mark.parametrize("wrap", [adept.Tensor, Tagged, adept.FloatTensor, adept.ones(1).new])
@pytest.mark.parametrize("recording", [contextlib.nullcontext, adept.record])
def test_wrapping_a_tensor_keeps_its_graph_and_shares_its_values(wrap, recording):
    w = adept.ones(2, requires_grad=True)
    with recording():
        h = w * 2
        wrapped = wrap(h)
        h.mul_(3)
        (wrapped * wrap(w)).sum().backward()
    assert (wrapped.tolist(), w.grad.tolist()) == ([6, 6], [12, 12])
    assert wrap is not Tagged or type(wrapped) is Tagged
