"""A plain pass takes fast paths that one with `create_graph` does not. The numbers are the same."""

import collections
import gc
import itertools
import sys

import numpy as np
import pytest

import adept
from adept.graph.node import reachable
from adept.graph.op import Op
from adept.graph.recorder import Recorder
from adept.graph.state import changed_state
from adept.graph.values import Value
from adept.ops.pointwise.arithmetic import Add, Mul
from adept.ops.pointwise.unary import Tanh
from tests.ops.table import gradients, load_rows, to_numpy, weighted_sum
from tests.support import workloads


@pytest.mark.parametrize(
    "row", [row for row in load_rows() if row.variable_sizes()], ids=lambda row: row.name
)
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
            assert op.backward is Op.backward, op


def _history(row, intercept):
    """All that the graph and a recorder hold after a row has run, as plain values."""
    calls, recorder = [], Recorder()
    recorder.on_op = lambda call, held: calls.append((call, held))
    tensors = row.tensors(adept, row.arrays(np.float32), "cpu")
    adept.manual_seed(0)
    with changed_state(recorders=(recorder,), intercept=intercept):
        total = weighted_sum(adept, row.run(adept, tensors), 0)

    def describe(x):
        return (x.shape, x.dtype, x.requires_grad, bool(x.identity)) if type(x) is Value else x

    def place(call):  # an instruction's offset moves when Python specialises it
        code, offset = call.site
        return code, list(code.co_positions())[offset // 2]

    recorded = [
        (type(call.op), place(call), [*map(describe, (*call.inputs, *call.outputs))], len(held))
        for call, held in calls
    ]
    nodes = [
        (type(node.call.op), node.needs, list(map(type, node.receivers)), list(node.saved))
        for node in reachable([getattr(total, "_node", None)])
    ]
    return repr((recorded, nodes, total))


@pytest.mark.parametrize("row", load_rows(), ids=lambda row: row.name)
def test_the_fast_path_of_apply_builds_what_the_general_one_does(row, gpu):
    assert _history(row, None) == _history(row, tuple)  # any intercept forces the general one


def test_work_grows_linearly_with_the_graph():
    def count(length):
        step, _ = workloads.tiny_ops(adept, length)
        step()
        calls = itertools.count()
        gc.collect()  # so that no other test's finalizer is counted
        sys.setprofile(lambda *_: next(calls))
        try:
            step()
        finally:
            sys.setprofile(None)
        return next(calls)

    assert count(300) - count(200) == count(200) - count(100) > 0


def test_each_forward_and_each_derivative_runs_once():
    step, calls = workloads.tiny_ops(adept, 100)[0], collections.Counter()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.update([frame.f_code]))
    try:
        step()
    finally:
        sys.setprofile(None)
    methods = Mul.forward, Mul.grad_a, Mul.grad_b, Add.forward, Add.grad_a, Add.grad_b
    assert [calls[each.__code__] for each in (*methods, Tanh.forward, Tanh.grad_x)] == [100] * 8


def test_stacking_ever_more_tensors_leaves_no_cache_behind():
    x = adept.ones(1, requires_grad=True)
    for count in range(1, 20):
        node = adept.stack([x] * count)._node
    assert not node.call.op._saves


def test_a_graph_keeps_few_objects_for_the_collector_to_scan():
    x = adept.ones(3, requires_grad=True)
    gc.collect()
    gc.disable()  # a scan would stop tracking some
    try:
        before, y = len(gc.get_objects()), x
        for _ in range(1000):
            y = y + x
        made = len(gc.get_objects()) - before
    finally:
        gc.enable()
    assert made < 6100  # a Value, a Call and a Node, and their inputs, outputs and receivers


@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (5, 1), (7, 4), (2, 3, 4), (2**14 + 1, 2)])
def test_sums_over_rows_are_numpys(shape):
    array = np.random.default_rng(0).standard_normal(shape)
    array.flat[:1] = np.inf
    for dims, keepdim in itertools.product([(0,), (0, 1)], [False, True]):
        for x in (array, array.T):
            found = adept.tensor(x).sum(dims, keepdim).numpy()
            np.testing.assert_allclose(found, x.sum(dims, keepdims=keepdim), 1e-9, strict=True)


@pytest.mark.parametrize("seed", range(12))
def test_a_few_rows_of_a_large_table_get_the_gradient_of_a_whole_one(seed):
    rng = np.random.default_rng(seed)
    table = adept.tensor(rng.standard_normal((400, 3)), requires_grad=True)
    shapes, is_tied, padding = [(), (0,), (5,), (2, 3)], seed % 2, [None, 1, 2][seed % 3]
    lookups = [adept.tensor(rng.integers(0, 4, shapes[at])) for at in rng.integers(0, 4, 5)]
    with adept.record():
        rows = [adept.nn.functional.embedding(ids, table, padding) for ids in lookups]
        loss = sum((each @ table.T if is_tied else each).sin().sum() for each in rows)
        (whole,) = adept.autograd.grad(loss, table, create_graph=True)
        loss.backward()
    np.testing.assert_allclose(table.grad.numpy(), whole.detach().numpy(), 1e-12, 1e-12)
    steps = [x for x in adept.capture(loss).steps if x.call.op.name == "embedding"]
    assert [step.sent[0].gradient.array for step in steps] == [None] * 5  # no table for each lookup


@pytest.mark.parametrize("fill", [0.0, -0.0, 3, True, -np.inf, np.nan, 1e-50, -2.5])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_filling_a_large_tensor_gives_numpys_bits(dtype, fill):
    rng = np.random.default_rng(0)
    array = rng.choice([np.inf, -np.inf, np.nan, -0.0, 1.5, -7], (3, 40, 30)).astype(dtype)
    for shape in ((40, 30), (3, 1, 1), (), (2, 3, 40, 30)):
        mask = np.asarray(rng.random(shape) < 0.5)
        x, chosen = adept.tensor(array).transpose(1, 2).mT, adept.tensor(mask)
        wanted = np.where(mask, dtype(fill), array).tobytes()
        assert x.masked_fill(chosen, fill).numpy().tobytes() == wanted
        assert adept.where(~chosen, x, fill).numpy().tobytes() == wanted


@pytest.mark.parametrize("ignored", [-100, -1, 0, 2, 7])
def test_a_label_is_ignored_wherever_it_lies_among_the_others(ignored):
    scores = np.random.default_rng(0).standard_normal((6, 4))
    logs = scores - np.log(np.exp(scores).sum(axis=1, keepdims=True))
    for labels in ([1, 2, 3, 1, 3, 2], [1, 3, ignored, 1, ignored, 0]):
        x = adept.tensor(scores, requires_grad=True)
        loss = adept.nn.functional.cross_entropy(x, adept.tensor(labels), ignore_index=ignored)
        loss.backward()
        counted = [(at, label) for at, label in enumerate(labels) if label != ignored]
        assert loss.item() == pytest.approx(-np.mean([logs[each] for each in counted]))
        assert x.grad.numpy().any(axis=1).tolist() == [label != ignored for label in labels]
