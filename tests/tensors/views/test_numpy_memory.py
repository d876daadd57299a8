"""Tensors share memory with NumPy, and what was saved or recorded stays as it was."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import adept
from adept import nn
from adept.capturing.logs.bounded import BoundedLog
from adept.capturing.logs.recorder import LogRecorder
from adept.graph.state import changed_state
from adept.graph.values import fetch
from adept.tensors.memory.exposed import is_exposed
from tests.support.passes import pass_from

LAYOUTS = {
    "whole": lambda a: a,
    "transposed": lambda a: a.T,
    "with gaps": lambda a: a[1:, ::2],
    "column": lambda a: a[:, 1],
    "0-d": lambda a: a[1, 1, ...],
}


@pytest.mark.parametrize("part", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("wrap", ["from_numpy", "as_tensor", "from_dlpack"])
def test_an_array_is_adopted_with_its_strides(wrap, part, torch):
    def outcome(T):
        array = np.arange(15.0).reshape(3, 5)
        x = getattr(T, wrap)(part(array))
        array *= 2
        x += 1
        x.reshape(-1)[0] = -1  # a view only if the strides allow it
        x.numpy()[...] *= 3
        return array.tolist(), x.tolist(), x.stride(), x.is_contiguous()

    assert outcome(adept) == outcome(torch)


def test_arrays_that_cannot_be_shared_are_copied():
    base = np.arange(4.0)
    frozen = base.view()
    frozen.flags.writeable = False
    tensors = [adept.from_numpy(each) for each in (frozen, base[::-1], base.astype(">f8"))]
    tensors.append(adept.as_tensor(base, adept.float32))
    for tensor in tensors:
        tensor += 1
    assert [tensor.sum().item() for tensor in tensors] == [10] * 4
    assert base.tolist() == [0, 1, 2, 3]


def test_a_file_that_is_mapped_is_written_to(tmp_path):
    mapped = np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, (2,))
    x = adept.from_numpy(mapped)
    copy = x.clone()
    x += 1
    mapped.flush()
    assert (np.load(tmp_path / "a.npy").tolist(), copy.tolist()) == ([1, 1], [0, 0])


def test_sharing_lasts_as_long_as_any_derived_array():
    x = adept.zeros(2, 2)
    row = x.numpy().T[0]
    x += 1
    row[1] = 5
    assert (row.tolist(), x.tolist()) == ([1, 5], [[1, 1], [5, 1]])
    del row
    assert not is_exposed(x)
    assert x.tolist() == [[1, 1], [5, 1]]


def test_windows_follow_a_write_from_outside():
    array = np.zeros(4)
    windows = adept.from_numpy(array).unfold(0, 3, 1)
    array[1] = 1
    assert windows.tolist() == [[0, 1, 0], [1, 0, 0]]


def test_an_optimizer_and_backward_write_where_numpy_looks():
    array = np.ones(2, np.float32)
    w = nn.Parameter(adept.from_numpy(array))
    optimizer = adept.optim.SGD([w], lr=0.25)
    w.sum().backward()
    grad = w.grad.numpy()
    w.sum().backward()
    optimizer.step()
    assert (grad.tolist(), array.tolist()) == ([2, 2], [0.5, 0.5])


@pytest.mark.parametrize("exposed_first", [False, True])
def test_saved_and_recorded_values_stay_right(exposed_first):
    x, w = adept.ones(2), adept.ones(2, requires_grad=True)
    array = x.numpy() if exposed_first else None
    with adept.record():
        first = (w * x).sum()
        array = x.numpy()
        array[:] = 3
        loss = first + (w * x).sum()
    array[:] = 9
    record = pass_from(loss)
    products = [call for call in record.calls if call.op.name == "mul"]
    assert [call.inputs[1].data.array.tolist() for call in products] == [[1, 1], [3, 3]]
    loss.backward()
    assert w.grad.tolist() == [4, 4]


@pytest.mark.parametrize("keeps_array", [False, True])
def test_an_unrecorded_graph_never_shows_later_numbers(keeps_array):
    b = adept.ones(2, requires_grad=True)
    loss = (b + 1).sum()
    array = b.numpy()
    array[:] = 7
    if not keeps_array:
        del array
    with pytest.raises(RuntimeError, match="not kept"):
        pass_from(loss).value("b")


def test_a_look_through_numpy_is_no_write():
    model = nn.Linear(2, 1)
    with adept.record():
        for _ in range(2):  # gradients that are accumulated on purpose, and logged
            h = model(adept.ones(2))
            view = h.view(-1)
            view.register_hook(lambda grad: grad * grad.numpy().size * 2)
            h.register_hook(lambda grad: grad.numpy().sum() and None)
            logged = [each.numpy() for each in (h, model.weight)]
            loss = view.sum()
            loss.backward()
            logged.append(model.weight.grad.numpy())
    assert model.bias.grad.item() == 4
    assert len(pass_from(loss).changes) == 1
    assert adept.diagnose(loss, model) == []


def test_a_hook_may_write_to_its_gradient_through_numpy():
    def double(grad):
        grad.numpy()[:] *= 2

    w, seed = adept.ones(2, requires_grad=True), adept.ones(2)
    w.register_hook(double)
    (w + 0).backward(seed)
    assert (w.grad.tolist(), seed.tolist()) == ([2, 2], [1, 1])


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_unchanged_data_is_copied_once():
    x, w = adept.from_numpy(np.ones((500, 500), np.float32)), adept.ones(500, requires_grad=True)
    assert peak_of(lambda: [x @ w for _ in range(20)]) < 2 * x.nbytes


@pytest.mark.parametrize("key", [slice(3, 5), [3, 4]], ids=["slice", "indices"])
def test_a_batch_of_a_large_array_costs_the_batch(key):
    array, w = np.ones((2000, 500), np.float32), adept.ones(500, requires_grad=True)
    data, log = adept.from_numpy(array), BoundedLog(1 << 28, 1000, "")

    def train():
        for _ in range(5):
            (data[key] @ w).sum().backward()
            data[0] = 2

    assert peak_of(train) < array.nbytes / 10
    with changed_state(recorders=(LogRecorder(log),)):
        assert peak_of(train) < array.nbytes / 10
    array[:] = 0
    batches = [fetch(held[0]) for call, held in log.ops if call.op.name == "matmul"]
    assert [batch.sum() for batch in batches] == [1000] * 5


def test_a_recording_can_replay_slices_of_a_large_array():
    array, w = np.ones((2000, 500), np.float32), adept.ones(500)
    data = adept.from_numpy(array)
    with adept.record() as trace:
        totals = [data[row] @ w for row in range(3)]
    assert [each.item() for each in trace.replay(data * 2, w)] == [1000] * len(totals)


def test_sharing_makes_no_cycles():
    gc.disable()
    try:
        x = adept.ones(3)
        array = x.numpy()
        alive = [weakref.ref(each) for each in (x, array, x._live_array())]
        del x, array
        assert [each() for each in alive] == [None] * 3
    finally:
        gc.enable()
