"""The notebook's recording keeps to its limits. The simulated GPU says what is really alive."""

import gc
import sys
import threading
from contextlib import contextmanager

import pytest

import adept
from adept.capturing.logs.bounded import BoundedLog
from adept.capturing.logs.recorder import LogRecorder
from adept.graph.backward import FreedGraphError
from adept.graph.state import changed_state
from tests.support.passes import pass_from

SIZE = 4096
ARRAY = 4 * SIZE  # bytes
SLACK = 4 * ARRAY  # the GPU rounds each loss and seed up to 512 bytes


@pytest.fixture(autouse=True)
def no_collector(simulated_gpus):
    gc.collect()
    gc.disable()
    yield
    gc.enable()


@contextmanager
def recording(max_bytes=1 << 30, max_ops=10_000):
    log = BoundedLog(max_bytes, max_ops, "Raise the limit.")
    with changed_state(recorders=(LogRecorder(log),)):
        yield log


def freed_by_closing(log):
    """The bytes that only the log kept alive."""
    before = adept.cuda.memory_allocated()
    log.close()
    return before - adept.cuda.memory_allocated()


def weight(size=SIZE):
    return adept.ones(size, device="cuda", requires_grad=True)


def train(w):
    loss = ((w * 2).tanh() * w).sum()
    loss.backward()
    with adept.no_grad():
        w -= 0.01 * w.grad
    w.grad = None
    return loss


@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize("holds_losses", [False, True])
def test_values_and_gradients_fill_the_limit_and_no_more(holds_losses, hooked):
    w, limit, losses = weight(), 64 * ARRAY, []
    if hooked:
        w.register_hook(lambda grad: grad * 0.5)
    start = adept.cuda.memory_allocated()
    with recording(limit) as log:
        for _ in range(40):
            losses = [*(losses if holds_losses else ()), train(w)]
            log.trim()
            assert adept.cuda.memory_allocated() - start <= limit + SLACK
    counted = log.nbytes
    assert limit * 3 // 4 < counted <= limit
    charged = log._ledger._uses.keys() - log._ledger._exempt
    rounding = sum(-size % 512 for _, size in charged)
    assert freed_by_closing(log) == pytest.approx(counted + rounding, abs=512)


def test_the_limit_holds_within_one_long_cell():
    w, limit = weight(), 64 * ARRAY
    start = adept.cuda.memory_allocated()
    adept.cuda.reset_peak_memory_stats()
    with recording(limit):
        for _ in range(100):
            train(w)
    assert adept.cuda.max_memory_allocated() - start <= limit + 12 * ARRAY  # and one step's own


def test_a_model_larger_than_the_limit_does_not_count():
    layer = adept.nn.Linear(256, 256).cuda()
    with recording(layer.weight.nbytes // 4) as log:
        loss = layer(adept.ones(1, 256, device="cuda")).sum()
        loss.backward()
        log.trim()
    assert log.overflow_advice is None
    assert log.passes[0].is_whole
    assert freed_by_closing(log) < layer.weight.nbytes // 4


def test_a_dataset_that_only_a_loader_touched_does_not_count():
    samples, w = adept.ones(256, 256, device="cuda"), weight(256)
    data = adept.utils.data
    with recording(samples.nbytes // 2) as log:
        rows = iter(data.DataLoader(data.TensorDataset(samples), batch_size=None))
        for _ in range(3):
            (next(rows)[0] * w).sum().backward()
        log.trim()
    assert log.overflow_advice is None


def test_what_the_user_drops_starts_to_count():
    with recording(4 * ARRAY) as log:
        kept = [adept.ones(SIZE, device="cuda")]
        kept += [kept[0] + at for at in range(16)]
        log.trim()
        assert log.overflow_advice is None
        kept.clear()
        log.trim()
    assert 0 < freed_by_closing(log) <= 4 * ARRAY


def test_the_oldest_ops_go_first():
    x = adept.ones(SIZE, device="cuda")
    with recording(max_ops=5) as log:
        for number in range(20):
            x + number
    assert [record.call.inputs[1] for record in log.ops] == [15, 16, 17, 18, 19]
    assert freed_by_closing(log) == 5 * ARRAY


def test_a_large_op_limit_is_always_kept_and_barely_passed():
    x, kept = adept.ones(2), []
    with recording(max_ops=2000) as log:
        for number in range(5000):
            x + number
            kept.append(len(log.ops))
    assert min(kept[2000:]) >= 2000 and max(kept) <= 2020
    assert [record.call.inputs[1] for record in log.ops] == list(range(5000 - kept[-1], 5000))


def test_small_arrays_that_are_counted_together_keep_to_the_limit():
    w, limit = weight(128), 1 << 20
    with recording(limit) as log:
        for _ in range(500):
            train(w)
        log.trim()
    counted = log.nbytes
    assert limit * 3 // 4 < counted <= limit
    assert all(step.kept for backward in list(log.passes)[1:] for step in backward.steps)
    assert counted <= freed_by_closing(log) <= counted + 500 * 3 * 512  # scalars are rounded up


def test_passes_on_other_threads_share_the_log():
    with recording(max_ops=600) as log:
        losses = [adept.ones(2, requires_grad=True).exp().sum() for _ in range(4)]
    failures = []

    def differentiate(loss):
        try:
            for _ in range(500):
                loss.backward(retain_graph=True)
        except Exception as error:
            failures.append(error)

    threads = [threading.Thread(target=differentiate, args=(loss,)) for loss in losses]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert failures == [] and len(log.passes) == pytest.approx(400, abs=10)


def test_a_graph_that_fits_the_op_limit_fits_with_its_backward():
    w = weight()
    with recording(max_ops=3) as log:
        (w * 2).tanh().sum().backward()
    assert (len(log.ops), log.passes[0].is_whole, log.overflow_advice) == (3, True, None)


def test_a_freed_graph_that_fell_out_says_so_and_an_unfreed_one_opens():
    w = weight()
    with recording(16 * ARRAY):
        freed, unfreed = train(w), (w * w).tanh().sum()
        for _ in range(5):
            train(w)
        with pytest.raises(FreedGraphError, match=r"fallen out.*Raise the limit"):
            pass_from(freed)
        assert pass_from(unfreed).is_whole


def test_the_limit_is_not_blamed_when_no_pass_started_from_the_tensor():
    w = weight()
    with recording(16 * ARRAY) as log:
        for _ in range(6):
            inner = (w * w).sum()
            inner.exp().backward()
        assert log.overflow_advice
        with pytest.raises(FreedGraphError, match="no recorded pass started from this tensor"):
            pass_from(inner)


def test_released_values_stop_counting():
    w = weight()
    with recording() as log:
        y = w + 1
        (y + 1).sum()
        y.release_data()
        log.trim()
    counted = log.nbytes
    assert counted == ARRAY + 4
    assert freed_by_closing(log) == pytest.approx(counted, abs=512)


def test_an_activation_that_is_offloaded_late_counts_once():
    def counted(budget):
        w = weight()
        with recording() as log, adept.autograd.graph.offload_activations(budget):
            y = w
            for _ in range(8):
                y = y.tanh()
            y.sum().backward()
        del y
        log.trim()
        return log.nbytes

    assert counted(2 * ARRAY) == counted(None)


def test_python_objects_stop_piling_up_at_the_op_limit():
    w = adept.ones(2, requires_grad=True)

    def objects_after(steps):
        for _ in range(steps):
            train(w).item()
        log.trim()
        return len(gc.get_objects())

    with recording(max_ops=50) as log:
        assert objects_after(1100) == pytest.approx(objects_after(500), abs=50)


def test_counting_a_checkpoint_runs_no_op_on_a_view_that_it_captured():
    table = weight() * 1
    view = table[:]
    with recording() as log:
        loss = adept.utils.checkpoint.checkpoint(lambda x: (x * view).sin(), weight() * 2).sum()
        table.mul_(2)
        recorded = len(log.ops)
        log.trim()
        assert len(log.ops) == recorded
        loss.backward()
    assert log.passes[0].is_whole
