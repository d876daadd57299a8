"""A plain pass takes shortcuts that one with `create_graph` does not. The numbers are the same."""

import numpy as np
import pytest

import adept
from adept.backend.cpu import CpuBackend
from adept.graph.op import Op
from tests.ops.table import gradients, load_rows, to_numpy, weighted_sum
from tests.support import workloads


@pytest.mark.parametrize("row", load_rows(), ids=lambda row: row.name)
def test_a_plain_pass_gives_the_gradients_of_a_followed_one(row, device, gpu):
    for dtype, tolerance in ((np.float64, 1e-12), (np.float32, 1e-5)):
        found = []
        for create_graph in (False, True):
            tensors = row.tensors(adept, row.arrays(dtype), device)
            total = weighted_sum(adept, row.run(adept, tensors), 0)
            found.append(gradients(adept, total, tensors, create_graph))
        for plain, followed in zip(*found):
            assert (plain.dtype, plain.device) == (followed.dtype, followed.device)

            np.testing.assert_allclose(to_numpy(plain), to_numpy(followed), tolerance, tolerance)


def test_sums_of_gradients_grow_in_place_without_touching_what_was_sent(device):
    x = adept.ones(3, device=device, requires_grad=True)
    y, seed = x * 1, adept.ones(3, device=device)
    y.retain_grad()
    (y + y + y + y + x + x).backward(seed)
    assert (seed.tolist(), y.grad.tolist(), x.grad.tolist()) == ([1] * 3, [4] * 3, [6] * 3)


def test_a_derivative_on_arrays_is_silent_about_overflow():
    x = adept.tensor(0.0, requires_grad=True)
    x.log().backward()
    assert x.grad.item() == float("inf")
    assert type(x.grad._array) is np.ndarray


def test_an_op_that_takes_a_shortcut_has_one_output_and_plain_rules():
    families = [Op]
    for op in families:
        families += op.__subclasses__()
        if op.on_arrays or op.fuses:
            assert (op.outputs, op.derive) == (("out",), Op.derive), op
        if op.on_arrays:
            assert (op.backward, op.caches) == (Op.backward, ()), op


def test_array_calls_grow_linearly_with_the_graph(monkeypatch):
    calls, run = [], CpuBackend.run
    for name in ("run", "run_fused"):
        monkeypatch.setattr(CpuBackend, name, lambda *args: calls.append(1) or run(*args))

    def count(length):
        step, _ = workloads.tiny_ops(adept, length)
        calls.clear()
        step()
        return len(calls)

    assert count(300) - count(200) == count(200) - count(100) == 5 * 100
