"""Loops over a table's rows do work in proportion to the table. Work is counted in bytes."""

import contextlib
import itertools
import sys
import weakref

import numpy as np
import pytest

import adept
from adept.backend.gpu.simulated import SimulatedBackend
from adept.capturing.logs.bounded import BoundedLog
from adept.capturing.logs.recorder import LogRecorder
from adept.capturing.logs.summarising import Summarised, Summariser
from adept.graph.state import changed_state, unobserved
from adept.graph.values import fetch

ROWS, WIDTH = 120, 256
ROW_BYTES = 4 * WIDTH
# A quadratic loop allocates at least half a table, 60 rows, at each step.
BUDGET = 25 * ROWS * ROW_BYTES


@pytest.fixture
def allocated(simulated_gpus, monkeypatch):
    """The size of every array that the simulated GPU allocates. Summaries are counted apart."""
    sizes, summaries = [], set()
    reserve, smaller = SimulatedBackend.reserve, Summariser._smaller

    def summarise(*arguments):
        before, result = len(sizes), smaller(*arguments)
        if isinstance(result, Summarised):
            summaries.add(result)
            del sizes[before:]
        return result

    monkeypatch.setattr(Summariser, "_smaller", summarise)
    monkeypatch.setattr(
        SimulatedBackend, "reserve", lambda gpu, size: sizes.append(size) or reserve(gpu, size)
    )
    yield sizes
    assert len(summaries) <= ROWS // 10


def bounded():
    return changed_state(recorders=(LogRecorder(BoundedLog(40 * ROW_BYTES, 10_000, "")),))


def roomy():
    return changed_state(recorders=(LogRecorder(BoundedLog(1 << 28, 10_000, "")),))


def plain(table, row):
    for at in range(ROWS):
        table[at] = row * at


def from_earlier_rows(table, row):
    for at in range(1, ROWS):
        table[at] = table[at - 1] * row + row


def by_adding(table, row):
    for at in range(ROWS):
        table[at] += row


def by_row_views(table, row):
    for each in table:
        each.copy_(row)


def by_index_tensors(table, row):
    for at in range(1, ROWS):
        table[[at]] = table[[at - 1, at - 1]].sum(0) * row / 2 + row


def through_a_view(table, row):
    columns = table.T
    for at in range(ROWS):
        columns[:, at] = row * at


def through_a_reshape(table, row):
    for at in range(ROWS):
        table.view(-1)[at * WIDTH : (at + 1) * WIDTH] = row


def through_data(table, row):
    for at in range(1, ROWS):
        table.data[at] = table.data[at - 1] + row.data


def looking_at_each_row(table, row):
    for at in range(ROWS):
        table[at] = row
        table[at].detach().cpu().numpy()


FILLS = [
    plain, from_earlier_rows, by_adding, by_row_views, by_index_tensors, through_a_view,
    through_a_reshape, through_data, looking_at_each_row,
]  # fmt: skip


def filled(T, fill, device, requires_grad):
    table = T.zeros(ROWS, WIDTH, device=device)
    row = T.tensor(np.linspace(0, 1, WIDTH, dtype="f"), device=device, requires_grad=requires_grad)
    if fill is by_row_views and T is not adept:  # PyTorch refuses writes to what iteration gives
        fill = through_a_reshape
    fill(table, row)
    return table, row


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("recording", [contextlib.nullcontext, adept.record, bounded, roomy])
def test_filling_a_table(fill, requires_grad, recording, allocated):
    with recording():
        filled(adept, fill, "cuda:0", requires_grad)
    assert sum(allocated) < BUDGET


@pytest.mark.parametrize("fill", [fill for fill in FILLS if fill is not through_data])
@pytest.mark.parametrize("recording", [contextlib.nullcontext, adept.record, bounded, roomy])
def test_backward_of_a_filled_table(fill, recording, allocated, torch):
    with recording():
        table, row = filled(adept, fill, "cuda:0", True)
        loss = (table * table).sum()
        allocated.clear()
        loss.backward()
    assert sum(allocated) < BUDGET
    # With copies saved, PyTorch too lets a table be written to after an op has read a row.
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
        table, expected = filled(torch, fill, "cpu", True)
    (table * table).sum().backward()
    np.testing.assert_allclose(row.grad.cpu().numpy(), expected.grad.numpy(), rtol=1e-4)


@pytest.mark.parametrize("recording", [contextlib.nullcontext, adept.record, bounded])
@pytest.mark.parametrize(
    "pieces",
    [
        lambda x: [x[at] for at in range(ROWS)],
        lambda x: [x[at : at + 1, :] for at in range(ROWS)],
        lambda x: [x[[at]] for at in range(ROWS)],
        lambda x: [x.index_select(0, adept.tensor([at]).to(x.device)) for at in range(ROWS)],
        lambda x: x.unbind(),
        lambda x: x.split(1),
        iter,
    ],
)
def test_backward_of_a_loop_over_slices(pieces, recording, allocated):
    x = adept.ones(ROWS, WIDTH, device="cuda:0", requires_grad=True)
    with recording():
        sum((piece * 2).sum() for piece in pieces(x * 1)).backward()
    assert sum(allocated) < BUDGET
    assert (x.grad.cpu().numpy() == 2).all()


def test_the_recorded_gradients_of_a_fill_are_those_of_their_time():
    with adept.record() as trace:
        table, row = adept.zeros(4, 3), adept.ones(3, requires_grad=True)
        for at in range(4):
            table[at] = row
        (table * 2).sum().backward()
    writes = [step for step in trace._log.passes[0].steps if step.call.op.name == "write"]
    assert [fetch(step.upstream[0])[:, 0].tolist() for step in writes] == [
        [2] * left + [0] * (4 - left) for left in (4, 3, 2, 1)
    ]


def test_ordinary_gradients_are_recorded_as_plain_arrays():
    with adept.record() as trace:
        y = adept.ones(4, 3, requires_grad=True) * 2
        (y[0].sum() + y.sum()).backward()
    assert {type(step.upstream[0]) for step in trace._log.passes[0].steps} == {np.ndarray}


def test_an_old_recording_does_not_grow_with_later_writes(simulated_gpus):
    table, log = adept.zeros(ROWS, WIDTH, device="cuda:0"), BoundedLog(1 << 28, 10_000, "")
    with changed_state(recorders=(LogRecorder(log),)):
        table[0] = 1
    with unobserved():
        for at in range(10 * ROWS):
            table[at % ROWS] = at
    assert table.device._backend.allocated_bytes() < 5 * ROWS * ROW_BYTES
    recorded = table.device._backend.download(fetch(log.ops[-1].held[-1]))
    assert recorded.sum(1).tolist() == [WIDTH] + [0] * (ROWS - 1)


def calls_made(work):
    """Python calls, which count the work where a clock would be at the machine's mercy."""
    count = itertools.count()
    sys.setprofile(lambda *event: next(count))
    try:
        work()
    finally:
        sys.setprofile(None)
    return next(count)


def through_data(step):
    def rebind(w):
        w.data = step(w.data)
        return w

    return rebind


@pytest.mark.parametrize(
    "step",
    [
        through_data(lambda w: w.view(-1)),
        through_data(lambda w: w[None].T[:, 0]),
        lambda w: w.view(-1),
        lambda w: w[1:],
    ],
)
def test_writing_to_ever_more_views_of_views(step, device):
    def loop(turns):
        w = whole = adept.zeros(1000, device=device)
        for turn in range(turns):
            w = step(w)
            w[0] = turn
        assert w[0].item() == whole[1000 - len(w)].item() == turns - 1

    assert calls_made(lambda: loop(400)) < 5 * calls_made(lambda: loop(100))


def test_gradients_through_a_long_chain_of_views(device, torch):
    def gradient(T, **where):
        leaf = T.arange(200.0, **where).requires_grad_()
        whole = rest = leaf * 1
        for turn in range(80):
            rest = rest[1:]
            rest[0] = leaf[turn] * 3
        (rest.square().sum() + whole.sum()).backward()
        return leaf.grad.tolist()

    assert gradient(adept, device=device) == gradient(torch)


@pytest.mark.parametrize("recording", [adept.record, roomy])
def test_releasing_many_old_tensors(recording):
    def loop(turns):
        with recording():
            chain = [adept.ones(2, requires_grad=True)]
            for _ in range(turns):
                chain.append(chain[-1] + 1)
            arrays = [weakref.ref(each._array) for each in chain]
            for each in chain:
                each.release_data()
        assert not any(array() is not None for array in arrays)

    assert calls_made(lambda: loop(2000)) < 5 * calls_made(lambda: loop(500))
