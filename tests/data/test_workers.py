import collections
import multiprocessing
import os
import random
import sys
import threading

import numpy as np
import pytest
import threadpoolctl

import adept
from adept.graph.state import local
from adept.utils import data
from adept.utils.data import DataLoader, transport

pytestmark = pytest.mark.usefixtures("segments")
each_method = pytest.mark.parametrize("method", ["fork", "spawn"])
where_forked = pytest.mark.skipif(sys.platform != "linux", reason="workers are forked on Linux")
SCALE = 1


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
    assert (
        epochs(num_workers=1, persistent_workers=True, multiprocessing_context="spawn") == expected
    )
    assert sorted(i for (indices, *_), _ in first for i in indices) == list(range(11))
    assert first[0][0][0] != second[0][0][0]
    for library in (2, 3):
        assert len({x for batch, _ in first + second for x in batch[library]}) == 22


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("library", range(3), ids=["adept", "numpy", "random"])
def test_each_librarys_seed_decides_its_own_draws(library, workers):
    loader = DataLoader(dataset_of(lambda i: draws()[library], 4), 2, num_workers=workers)

    def epoch(seed):
        adept.seed(), np.random.seed(), random.seed()
        [adept.manual_seed, np.random.seed, random.seed][library](seed)
        return [batch.tolist() for batch in loader]

    assert epoch(0) == epoch(0) != epoch(1)
    assert all(a.tolist() != b.tolist() for a, b in zip(loader, loader))


def test_a_generator_alone_decides_every_librarys_draws():
    def epoch(seed):
        generator = adept.Generator().manual_seed(seed)
        return list(DataLoader(dataset_of(lambda i: draws(), 2), None, generator=generator))

    assert epoch(0) == epoch(0) != epoch(1)


def test_a_table_leaves_numpys_and_randoms_streams_alone():
    np.random.seed(0), random.seed(0)
    list(DataLoader(data.TensorDataset(adept.ones(4)), shuffle=True))
    assert draws()[1:] == (np.random.RandomState(0).rand(), random.Random(0).random())


def test_a_generator_decides_the_order_and_spares_the_default_one():
    def order(seed):
        generator = adept.Generator().manual_seed(seed)
        return next(iter(DataLoader(range(50), 50, shuffle=True, generator=generator))).tolist()

    before = adept.get_rng_state().tolist()
    assert order(0) == order(0) != order(1)
    assert adept.get_rng_state().tolist() == before


def test_batches_of_any_size_stay_right_while_slots_are_reused(segments):
    sizes = np.random.default_rng(0).integers(0, 5000, 60).tolist()
    ragged = dataset_of(lambda i: (adept.full((2, sizes[i]), i).T, np.arange(i), str(i)), 60)
    kept = []
    for batch in DataLoader(ragged, None, num_workers=2):
        kept.append(batch)
        assert os.listdir(segments) == []
    for i, (filled, counted, text) in enumerate(kept):
        assert filled.tolist() == [[i, i]] * sizes[i] and not filled.is_shared()
        assert (counted.tolist(), text) == (list(range(i)), str(i))
    assert len(kept) == 60


def test_a_batchs_numbers_do_not_go_through_the_pipe():
    slots = [transport.new_slot()]
    outbox, inbox = transport.Outbox(slots, ()), transport.Inbox(0, slots, ())
    message = outbox.pack("batch", [adept.ones(100_000)])
    assert len(message) < 1000
    assert inbox.unpack(message)[1][0].sum().item() == 100_000


@pytest.mark.parametrize("dtype", ["?", "u1", ">i4", "f2", "f8", "c8"])
def test_arrays_of_any_layout_come_back_equal(dtype):
    whole = np.arange(24).astype(dtype).reshape(2, 3, 4)
    arrays = [whole, whole.T, whole[:, ::-2], whole[:0], whole[1, 1, 1, ...]]
    (batch,) = DataLoader([arrays], None, collate_fn=list, num_workers=1)
    for got, expected in zip(batch, arrays, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
        assert got.flags.writeable


@each_method
def test_a_local_class_comes_back_as_itself(method):
    Pair = collections.namedtuple("Pair", ["x", "y"])

    class Batch:
        def __init__(self, samples):
            self.pair = data.default_collate(samples)

    constructor = Batch.__init__
    pairs = dataset_of(lambda i: Pair(i, -i), 4)
    options = {"num_workers": 1, "multiprocessing_context": method}
    (batch,) = DataLoader(pairs, batch_sampler=[[3, 1]], collate_fn=Batch, **options)
    assert (type(batch), type(batch.pair), batch.pair.y.tolist()) == (Batch, Pair, [-3, -1])
    assert Batch.__init__ is constructor


@each_method
def test_workers_start_clean_after_the_gpu_has_and_under_a_recorder(gpu, method):
    if method == "fork" and not adept.cuda.is_simulated():
        pytest.skip("a fork cannot use a real GPU")
    table = adept.arange(4.0, device=gpu)
    probe = dataset_of(lambda i: (table[i], len(local_state().recorders), adept.tensor(0.5)), 4)
    adept.set_default_dtype(adept.float64)
    try:
        with adept.record():
            ((values, recorders, default),) = DataLoader(
                probe, 4, num_workers=1, multiprocessing_context=method
            )
    finally:
        adept.set_default_dtype(adept.float32)
    assert (str(values.device), values.tolist()) == (gpu, [0, 1, 2, 3])
    assert (recorders.tolist(), default.dtype) == ([0] * 4, adept.float64)


def local_state():
    return local.state


def test_cudas_refusal_of_a_fork_says_what_to_do():
    def collate(samples):
        raise RuntimeError("cudaErrorInitializationError: initialization error")

    with pytest.raises(RuntimeError, match='multiprocessing_context="spawn"'):
        list(DataLoader([1], collate_fn=collate, num_workers=1))


@pytest.mark.parametrize("options", [{}, {"num_workers": 1, "persistent_workers": True}])
def test_a_dataset_runs_in_the_grad_mode_of_each_loop(options):
    loader = DataLoader(dataset_of(lambda i: adept.is_grad_enabled(), 1), None, **options)
    for enabled in (False, True, False):
        with adept.set_grad_enabled(enabled):
            assert list(loader) == [enabled]


@each_method
def test_shared_tensors_and_multiprocessings_objects_are_not_copied(method):
    context = multiprocessing.get_context(method)
    visits, total = adept.zeros(4).share_memory(), context.Value("i")

    def visit(i):
        with total.get_lock():
            total.value += 1
        return visits[i].add_(1)

    options = {"num_workers": 2, "multiprocessing_context": context}
    batches = list(DataLoader(dataset_of(visit, 4), None, sampler=[3, 0, 3], **options))
    assert (visits.tolist(), total.value) == ([1, 0, 0, 2], 3)
    assert [batch.item() for batch in batches] == [1, 1, 2]


@each_method
def test_a_workers_writes_stay_its_own(method):
    table, counts = adept.arange(50_001), np.asfortranarray(np.zeros((300, 100)))

    def sample(i):
        counts[1, 0] += 1
        table[0] += 1
        return table[-1 - i].item(), table[0].item(), counts[1].sum().item()

    loader = DataLoader(dataset_of(sample, 4), None, num_workers=2, multiprocessing_context=method)
    assert list(loader) == [[50_000, 1, 1], [49_999, 1, 1], [49_998, 2, 2], [49_997, 2, 2]]
    assert table[0].item() == counts.sum() == 0


class Scaled:
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return index * SCALE


@where_forked
def test_workers_see_settings_made_at_run_time(monkeypatch):
    monkeypatch.setitem(globals(), "SCALE", 10)
    assert list(DataLoader(Scaled(), None, num_workers=1)) == [0, 10]


@where_forked
def test_a_mapped_file_is_not_copied(tmp_path):
    mapped = np.memmap(tmp_path / "rows", np.int32, "w+", shape=(100_000,))
    options = {"num_workers": 1, "persistent_workers": True}
    loader = DataLoader(dataset_of(lambda i: mapped[i].item(), 1), None, **options)
    assert list(loader) == [0]
    mapped[0] = 5
    assert list(loader) == [5]


@where_forked
def test_each_worker_has_its_own_place_in_an_open_file(tmp_path):
    (tmp_path / "bytes").write_bytes(bytes(range(9)))
    with open(tmp_path / "bytes", "rb", buffering=0) as file:
        file.read(1)
        loader = DataLoader(dataset_of(lambda i: file.read(1)[0], 4), None, num_workers=2)
        assert (list(loader), file.tell()) == ([1, 1, 2, 2], 1)


@where_forked
def test_a_worker_flushes_the_files_that_it_opened_and_no_others(tmp_path):
    def init(worker):
        data.get_worker_info().dataset.log = open(tmp_path / "worker", "w")  # noqa: SIM115

    dataset = dataset_of(lambda i: data.get_worker_info().dataset.log.write(str(i)), 3)
    with open(tmp_path / "parent", "w") as file:
        file.write("once")
        list(DataLoader(dataset, num_workers=1, worker_init_fn=init))
    assert [(tmp_path / name).read_text() for name in ("worker", "parent")] == ["012", "once"]


def test_workers_start_while_another_thread_draws_from_numpy():
    def collate(samples):
        return np.random.rand()

    generator = adept.Generator()
    loader = DataLoader([1], collate_fn=collate, num_workers=1, generator=generator, timeout=60)
    with np.random.get_bit_generator().lock:
        assert len(list(loader)) == 1


def test_a_worker_computes_on_one_thread():
    def threads(_):
        return {pool["num_threads"] for pool in threadpoolctl.threadpool_info()}

    with threadpoolctl.threadpool_limits(2):
        assert list(DataLoader(dataset_of(threads, 1), None, num_workers=1)) == [{1}]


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


def outcomes(loader):
    """Each batch as a list, or the type of what it raised."""
    batches, found = iter(loader), []
    for _ in range(20):
        try:
            found.append(next(batches).tolist())
        except StopIteration:
            break
        except Exception as error:
            found.append(type(error))
    return found


@pytest.mark.parametrize("workers", [0, 1])
def test_a_stream_goes_on_after_a_bad_batch(workers):
    class Parsed(data.IterableDataset):
        def __init__(self, text):
            self.text = text

        def __iter__(self):
            return map(int, self.text)

    def collate(samples):
        if 0 in samples or 9 in samples:
            raise StopIteration if 0 in samples else KeyError
        return adept.tensor(samples)

    def batches(stream):
        return outcomes(DataLoader(stream, 2, collate_fn=collate, num_workers=workers))

    assert batches(Parsed("123x56")) == [[1, 2], ValueError, [5, 6]]
    assert batches(Parsed("1239567")) == [[1, 2], KeyError, [5, 6], [7]]
    assert batches(Parsed("1034")) == [RuntimeError, [3, 4]]
    assert batches(Parsed("12") + Parsed(None) + Parsed("x34")) == [
        [1, 2],
        TypeError,
        ValueError,
        [3, 4],
    ]
    single = DataLoader(Parsed("1x3"), None, collate_fn=adept.tensor, num_workers=workers)
    assert outcomes(single) == [1, ValueError, 3]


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
        list(DataLoader([threading.Lock()], num_workers=1, multiprocessing_context="spawn"))
