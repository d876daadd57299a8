"""A pass has each tensor's own numbers, although an op converted them to another dtype."""

import contextlib
import itertools

import numpy as np
import pytest

import adept
from adept import nn, viz
from adept.autograd.graph import save_on_cpu
from adept.utils.checkpoint import checkpoint
from adept.viz.model.view_model import ViewModel
from tests.records.files import ask, everything, reloaded
from tests.viz.looking import card

GIVEN = [
    np.array([1001, 257]),
    np.array([100_000, 2**24 + 1]),
    np.array([True, False]),
    np.array([0.1, 0.2], np.float32),
    np.array(0.1),
]
OPS = {"mul": adept.mul, "add": adept.add, "maximum": adept.maximum}
DTYPES = [adept.bfloat16, adept.float16, adept.float32, adept.float64]


def same(found, wanted):
    return found.dtype == wanted.dtype and found.tobytes() == wanted.tobytes()


@pytest.mark.parametrize("recording", [adept.record, contextlib.nullcontext])
@pytest.mark.parametrize("saving", [contextlib.nullcontext, save_on_cpu])
@pytest.mark.parametrize("op", OPS)
def test_an_operand_keeps_its_dtype_and_numbers(op, saving, recording, device):
    for given, dtype in itertools.product(GIVEN, DTYPES):
        if op == "mul" and not given.ndim and recording is not adept.record:
            continue  # half precision is scaled by way of a cast, which only a recording sees
        w = adept.tensor([1e-3, 2e-3], dtype=dtype, device=device, requires_grad=True)
        n = adept.tensor(given, device=device if given.ndim else "cpu")
        with recording(), saving():
            loss = OPS[op](w, n).sum()
        kept = adept.capture(loss)
        assert same(kept.value("n"), given) and same(reloaded(kept).value("n"), given)
        loss.backward()
        np.testing.assert_array_equal(kept.grad("w").astype(float), w.grad.tolist())


@pytest.mark.parametrize("op", OPS)
def test_a_recording_has_them_after_the_tensor_is_overwritten(op):
    w = adept.ones(2, dtype=adept.bfloat16, requires_grad=True)
    with adept.record():
        n = adept.tensor([1001, 257])
        loss = checkpoint(lambda w: OPS[op](w, n), w, use_reentrant=False).sum()
        loss.backward()
        n.zero_()
    kept = adept.capture(loss)
    assert same(kept.value("n"), GIVEN[0])


@pytest.mark.parametrize("op", OPS)
def test_the_step_still_works_with_what_the_op_saw(op):
    with adept.record():
        w = adept.tensor(3.0, requires_grad=True)
        n = adept.tensor(2**24 + 1)
        loss = OPS[op](w, n)
    kept = adept.capture(loss)
    assert card(viz.graph(kept).svg(), "n")["value_text"] == "16777217"
    assert "agrees" in ask(ViewModel(kept), "check:1")["html"]
    assert everything(reloaded(kept)) == everything(kept)


def test_with_no_recording_a_tensor_that_is_gone_is_known_only_if_nothing_was_lost():
    w = adept.ones(2, requires_grad=True)
    kept = adept.capture((w * adept.tensor([True, False]) * adept.tensor([2**24 + 1, 3])).sum())
    mask, numbers = (value for value in kept.values if value.dtype.kind != "f")
    assert same(mask.data.placed()[0], GIVEN[2]) and not numbers.data.has_numbers


def test_an_integer_that_overflows_half_precision_is_not_called_infinite():
    with adept.record():
        w = adept.ones(2, dtype=adept.float16, requires_grad=True)
        n = adept.tensor([100_000, 3])
        loss = (w * n).sum()
    (finding,) = adept.diagnose(loss)
    assert finding.op == "mul" and "n[0] is inf" not in finding.message


def test_a_models_input_is_there_although_autocast_converted_it():
    model, x = nn.Linear(4, 4), adept.full((1, 4), 1.001)
    with adept.record(), adept.autocast("cpu", dtype=adept.bfloat16):
        loss = model(x).sum()
    assert same(adept.capture(loss, model).value("x"), x.numpy())
