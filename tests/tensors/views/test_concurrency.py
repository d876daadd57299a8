"""Threads and processes that write to different parts of one tensor."""

import multiprocessing
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import adept
from adept import nn
from adept.tensors.memory.storage import WRITING

ROWS, WIDTH, TURNS = 4, 4000, 60

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def by_assigning(table, row, turn):
    table[row] = turn + 1.0


def by_adding(table, row, turn):
    table[row] += 1


def by_a_view(table, row, turn):
    table.view(-1).narrow(0, row * WIDTH, WIDTH).add_(1)


def by_index_add(table, row, turn):
    table.index_add_(0, adept.tensor([row]), adept.ones(1, WIDTH))


def by_scatter(table, row, turn):
    table.scatter_(0, adept.full((1, WIDTH), row), turn + 1.0)


def by_scatter_add(table, row, turn):
    table[:].scatter_add_(0, adept.full((1, WIDTH), row), adept.ones(1, WIDTH))


def by_index_put(table, row, turn):
    table.index_put_((adept.tensor([row]),), adept.ones(WIDTH), accumulate=True)


def by_a_mask(table, row, turn):
    table.masked_fill_(adept.arange(ROWS)[:, None] == row, turn + 1.0)


def by_an_optimizer(table, row, turn):
    weight = nn.Parameter(table[row])
    weight.grad = -adept.ones(WIDTH)
    adept.optim.SGD([weight], lr=1).step()


WRITES = [
    by_assigning, by_adding, by_a_view, by_index_add, by_scatter, by_scatter_add, by_index_put,
    by_a_mask, by_an_optimizer,
]  # fmt: skip


def fill(write, table, row, together):
    together.wait(60)
    for turn in range(TURNS):
        write(table, row, turn)
        table.clone()  # so that the next write has to copy


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("make", [adept.tensor, adept.from_numpy])
def test_threads_lose_no_write(write, make, eager_switching):
    table, together = make(np.zeros((ROWS, WIDTH), np.float32)), threading.Barrier(ROWS)
    with ThreadPoolExecutor(ROWS) as pool:
        list(pool.map(lambda row: fill(write, table, row, together), range(ROWS)))
    assert table.unique().tolist() == [TURNS]


@pytest.mark.parametrize("write", WRITES)
def test_processes_lose_no_write(write):
    context = multiprocessing.get_context("fork")
    table, together = adept.zeros(ROWS, WIDTH).share_memory_(), context.Barrier(ROWS)
    jobs = [context.Process(target=fill, args=(write, table, row, together)) for row in range(ROWS)]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    assert table.unique().tolist() == [TURNS]


def test_a_child_forked_during_another_threads_write_can_write():
    writing, forked = threading.Event(), threading.Event()

    def long_write():
        with WRITING:
            writing.set()
            forked.wait(0.2)

    thread = threading.Thread(target=long_write)
    thread.start()
    writing.wait()
    backward = adept.ones(2, requires_grad=True).sum().backward
    child = multiprocessing.get_context("fork").Process(target=backward, daemon=True)
    child.start()
    forked.set()
    child.join(60)
    thread.join()
    assert child.exitcode == 0
