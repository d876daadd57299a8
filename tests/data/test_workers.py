import collections
import errno
import os
import random
import threading

import numpy as np
import pytest

import adept
from adept.graph.state import local
from adept.utils import data
from adept.utils.data import DataLoader, transport

pytestmark = pytest.mark.usefixtures("segments")


def dataset_of(function, size):
    """A dataset whose class, like one from a notebook's cell, cannot be imported."""

    class Made(data.Dataset):
        def __len__(self):
            return size

        def __getitem__(self, index):
            return function(index)

    return Made()


def draws():
    return adept.rand(()).item(), np.random.rand(), random.random()


def test_the_same_seed_gives_the_same_batches_with_any_number_of_workers():
    noisy = dataset_of(lambda i: (i, adept.rand(2), np.random.rand(), random.random()), 11)

    def epochs(**options):
        adept.manual_seed(1), np.random.seed(2), random.seed(3)
        loader = DataLoader(noisy, 2, shuffle=True, **options)
        return [[([t.tolist() for t in batch], draws()) for batch in loader] for _ in range(2)]

    first, second = expected = epochs()
    assert epochs(num_workers=1, prefetch_factor=1) == expected
    assert epochs(num_workers=3, persistent_workers=True) == expected
    assert sorted(i for (indices, *_), _ in first for i in indices) == list(range(11))
    assert first[0][0][0] != second[0][0][0]
    for library in (2, 3):
        assert len({x for batch, _ in first + second for x in batch[library]}) == 22


def test_a_generator_decides_the_order_and_spares_the_default_one():
    def order(seed):
        generator = adept.Generator().manual_seed(seed)
        return next(iter(DataLoader(range(50), 50, shuffle=True, generator=generator))).tolist()

    before = adept.get_rng_state().tolist()
    assert order(0) == order(0) != order(1)
    assert adept.get_rng_state().tolist() == before


def test_batches_of_any_size_stay_right_while_segments_are_reused(segments):
    sizes = np.random.default_rng(0).integers(0, 5000, 60).tolist()
    ragged = dataset_of(lambda i: (adept.full((2, sizes[i]), i).T, np.arange(i), str(i)), 60)
    kept, most = [], 0
    for batch in DataLoader(ragged, None, num_workers=2):
        kept.append(batch)
        most = max(most, len(os.listdir(segments)))
    for i, (filled, counted, text) in enumerate(kept):
        assert filled.tolist() == [[i, i]] * sizes[i] and not filled.is_shared()
        assert (counted.tolist(), text) == (list(range(i)), str(i))
    assert len(kept) == 60 and 1 <= most <= 10


def test_a_batchs_numbers_do_not_go_through_the_pipe():
    outbox, inbox = transport.Outbox(2, ()), transport.Inbox(0, 2, ())
    message = outbox.pack("batch", [adept.ones(100_000)])
    assert len(message) < 1000
    assert inbox.unpack(message)[1][0].sum().item() == 100_000


def test_a_local_class_comes_back_as_itself():
    Pair = collections.namedtuple("Pair", ["x", "y"])

    class Batch:
        def __init__(self, samples):
            self.pair = data.default_collate(samples)

    constructor = Batch.__init__
    pairs = dataset_of(lambda i: Pair(i, -i), 4)
    (batch,) = DataLoader(pairs, batch_sampler=[[3, 1]], collate_fn=Batch, num_workers=1)
    assert (type(batch), type(batch.pair), batch.pair.y.tolist()) == (Batch, Pair, [-3, -1])
    assert Batch.__init__ is constructor


def test_workers_start_clean_after_the_gpu_has_and_under_a_recorder(gpu):
    table = adept.arange(4.0, device=gpu)
    probe = dataset_of(lambda i: (table[i], len(local_state().recorders), adept.tensor(0.5)), 4)
    adept.set_default_dtype(adept.float64)
    try:
        with adept.record():
            ((values, recorders, default),) = DataLoader(probe, 4, num_workers=1)
    finally:
        adept.set_default_dtype(adept.float32)
    assert (str(values.device), values.tolist()) == (gpu, [0, 1, 2, 3])
    assert (recorders.tolist(), default.dtype) == ([0] * 4, adept.float64)


def local_state():
    return local.state


def test_a_shared_dataset_is_not_copied_to_the_workers():
    visits = adept.zeros(4).share_memory()
    list(DataLoader(dataset_of(lambda i: visits[i].add_(1), 4), sampler=[3, 0, 3], num_workers=1))
    assert visits.tolist() == [1, 0, 0, 2]


@pytest.mark.parametrize("room", ["plenty", "little", "none after all"])
def test_a_large_dataset_is_shared_if_it_fits_and_writes_stay_private(room, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, "full")

    if room == "little":
        monkeypatch.setattr(transport, "free_bytes", lambda: 1000)
    elif room != "plenty":
        monkeypatch.setattr(os, "posix_fallocate", full, raising=False)
    table, counts = adept.arange(50_001), np.asfortranarray(np.zeros((300, 100)))

    def sample(i):
        counts[1, 0] += 1
        table[0] += 1
        return table[-1 - i].item(), table[0].item(), counts[1].sum().item()

    dataset = dataset_of(sample, 4)
    assert (len(transport.Setup(dataset).message) < 50_000) == (room == "plenty")
    batches = list(DataLoader(dataset, None, num_workers=2))
    assert batches == [[50_000, 1, 1], [49_999, 1, 1], [49_998, 2, 2], [49_997, 2, 2]]
    assert table[0].item() == counts.sum() == 0


def test_worker_init_fn_runs_once_and_keeps_what_it_seeds():
    def init(worker):
        data.get_worker_info().dataset.tag = 10 + worker
        np.random.seed(worker)

    def sample(_):
        info = data.get_worker_info()
        return info.id, info.num_workers, info.dataset.tag, np.random.rand()

    loader = DataLoader(dataset_of(sample, 4), None, num_workers=2, worker_init_fn=init)
    expected = [np.random.RandomState(worker).rand(2) for worker in (0, 1)]
    assert list(loader) == [[w, 2, 10 + w, expected[w][n]] for n in (0, 1) for w in (0, 1)]
    assert data.get_worker_info() is None


@pytest.mark.parametrize(("workers", "drop_last"), [(0, False), (0, True), (2, False), (2, True)])
def test_a_stream(workers, drop_last):
    class Shards(data.IterableDataset):
        def __iter__(self):
            info = data.get_worker_info()
            return iter(range(9) if info is None else [range(2), range(2, 9)][info.id])

    options = {"num_workers": workers, "persistent_workers": workers > 0, "drop_last": drop_last}
    loader = DataLoader(Shards(), 2, **options)
    expected = [[0, 1], [2, 3], [4, 5], [6, 7], [8]][: 4 if drop_last else 5]
    assert [[batch.tolist() for batch in loader] for _ in range(2)] == [expected] * 2
    with pytest.raises(ValueError, match="own order"):
        DataLoader(Shards(), shuffle=True)


def test_persistent_workers_outlast_an_abandoned_epoch():
    pids = dataset_of(lambda i: (i, os.getpid()), 9)
    loader = DataLoader(pids, None, num_workers=2, persistent_workers=True)
    abandoned = iter(loader)
    first = next(abandoned)
    again = list(loader)
    assert [i for i, _ in again] == list(range(9)) and again[0] == first
    with pytest.raises(RuntimeError, match="took over"):
        next(abandoned)


def test_an_exception_comes_with_the_workers_traceback_and_spoils_one_batch():
    class Odd(Exception):
        def __init__(self, a, b):
            super().__init__(f"{a} and {b}")

    def brittle(i):
        if i == 1:
            return {}["missing"]
        if i == 2:
            raise Odd(1, 2)
        if i == 3:
            return threading.Lock()
        if i == 4:
            return adept.ones(1, requires_grad=True) * 2
        return i if i != 5 else next(iter([]))

    batches = iter(DataLoader(dataset_of(brittle, 7), None, num_workers=2))
    assert next(batches) == 0
    failures = [
        (KeyError, r'worker 1 raised KeyError(.|\n)*in brittle\n +return \{\}\["missing"\]'),
        (RuntimeError, "Odd: 1 and 2"),
        (TypeError, "pickle"),
        (RuntimeError, "detach"),
        (RuntimeError, "StopIteration"),
    ]
    for kind, message in failures:
        with pytest.raises(kind, match=message):
            next(batches)
    assert list(batches) == [6]


def test_a_failure_to_start():
    with pytest.raises(ZeroDivisionError, match="worker 0"):
        list(DataLoader([1], num_workers=1, worker_init_fn=lambda worker: 1 / 0))
    with pytest.raises(TypeError, match="cannot be sent to a worker"):
        list(DataLoader([threading.Lock()], num_workers=1))
