import contextlib
import threading
import weakref

import pytest

import adept
from adept.autograd.graph import offload_activations, save_on_cpu, saved_tensors_hooks
from benchmarks.activation_memory import measure
from tests.autograd.helpers import assert_close, collector_off, explode, function, leaf
from tests.support.passes import pass_from

UNIT = 2**16


def counting(events, name=""):
    return saved_tensors_hooks(
        lambda t: events.append(f"pack{name}") or [t],
        lambda box: events.append(f"unpack{name}") or box[0],
    )


def saved_in(loss):
    return [data for step in pass_from(loss).steps for data in step.saved.values()]


def test_pack_once_and_unpack_on_each_read(device):
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    square = function(forward, lambda ctx, g: g * (ctx.saved_tensors[0] + ctx.saved_tensors[0]))
    events, x = [], leaf(0.5, device)
    with counting(events):
        y = square.apply(x).exp() + 1
    assert events == ["pack"] * 2
    y.backward(retain_graph=True)
    y.backward()
    assert events[2:] == ["unpack"] * 6
    assert_close(x.grad, 2 * (x * x).exp())


def test_the_innermost_pair_wins_and_other_threads_are_left_alone():
    events, x = [], leaf(1.0)
    with counting(events, " outer"):
        with counting(events, " inner"):
            x.exp()
        thread = threading.Thread(target=x.exp)
        thread.start()
        thread.join()
        x.exp()
    x.exp()
    assert events == ["pack inner", "pack outer"]


def test_second_derivatives_pass_through_packed_tensors():
    x = leaf(2.0)
    with saved_tensors_hooks(lambda t: t.tolist(), lambda n: adept.tensor(n, dtype=adept.float64)):
        y = (x * 1) ** 3
    adept.autograd.grad(y, x, create_graph=True)[0].backward()
    assert_close(x.grad, 12)


@pytest.mark.parametrize(
    ("pack", "unpack", "error"),
    [(explode, explode, "boom"), (lambda t: t, explode, "boom"),
     (lambda t: t, lambda t: 3, "must return a tensor"), (lambda t: t, lambda t: t[:1], "shape")],
)  # fmt: skip
def test_a_failing_hook_changes_nothing(pack, unpack, error):
    x = leaf([1.0, 2.0])
    with pytest.raises(Exception, match=error), saved_tensors_hooks(pack, unpack):
        (x.exp() + x).sum().backward()
    assert x.grad is None


def test_a_trace_holds_only_what_was_packed():
    x = leaf([1.0, 2.0])
    with collector_off(), adept.record():
        with saved_tensors_hooks(lambda t: t.half(), lambda t: t.double()):
            unsaved = x * 2
            saved = (unsaved + 1).square()
            loss = saved.sum()
        array = weakref.ref(unsaved._array)
        del unsaved
        assert array() is None
    with pytest.raises(RuntimeError, match="not kept"):
        pass_from(loss).value("unsaved")
    (data,) = [each for each in saved_in(loss) if each.rebuild]
    assert data.how == "packed"
    assert [each.used for each in data.footprint] == [4]
    assert_close(data.rebuild(), [3, 5])


def deep(device, layers=8):
    """Each activation takes one UNIT of bytes."""
    w = adept.eye(8, device=device).requires_grad_()
    h = adept.ones(2048, 8, device=device)
    for _ in range(layers):
        h = (h @ w.T).tanh()
    return w, h.sum()


@pytest.mark.parametrize("watching", [contextlib.nullcontext, adept.record])
@pytest.mark.parametrize(
    ("block", "resident"),
    [(save_on_cpu, 0), (lambda: offload_activations(0), 0),
     (lambda: offload_activations(3 * UNIT), 3), (offload_activations, 9)],
)  # fmt: skip
def test_offloading_frees_device_memory(block, resident, watching, gpu):
    w, loss = deep(gpu)
    loss.backward()
    expected = w.grad.tolist()
    start = adept.cuda.memory_allocated()
    with watching(), block():
        w, loss = deep(gpu)
    assert round((adept.cuda.memory_allocated() - start) / UNIT) == resident
    large = {each for each in saved_in(loss) if each.rebuild and each.footprint[0].used == UNIT}
    assert sorted((each.how, str(each.footprint[0].device)) for each in large) == (
        [("kept", gpu)] * resident + [("offloaded", "cpu")] * (9 - resident)
    )
    loss.backward()
    assert w.grad.tolist() == expected


def test_parameters_stay_and_each_activation_moves_once(gpu):
    before = adept.cuda.traffic()
    with offload_activations(0):
        deep(gpu)
    assert (adept.cuda.traffic() - before).downloaded_bytes == 9 * UNIT


def test_the_budget_is_free_again_after_backward(gpu):
    before = adept.cuda.traffic()
    with offload_activations(9 * UNIT):
        for _ in range(3):
            deep(gpu)[1].backward()
    assert (adept.cuda.traffic() - before).downloads == 0


def test_a_failed_allocation_offloads_and_retries():
    adept.cuda.simulate(1, memory_limit=8 * UNIT)
    with pytest.raises(MemoryError):
        deep("cuda", 20)
    with offload_activations():
        w, loss = deep("cuda", 20)
        with pytest.raises(MemoryError):
            adept.ones(4096, 1, device="cuda") * adept.ones(4096, device="cuda")
        w, loss = deep("cuda", 20)
    loss.backward()
    expected, loss = deep("cpu", 20)
    loss.backward()
    assert_close(w.grad, expected.grad, 1e-5)


def test_a_cpu_scalar_that_a_gpu_op_saves(gpu):
    x, scale = leaf([1.0, 2.0], gpu), leaf(3.0)
    with save_on_cpu():
        (x * scale).sum().backward()
    assert_close([x.grad, scale.grad], [[3, 3], 3])


@pytest.mark.parametrize(("budget", "error"), [(-1, ValueError), ("1GB", TypeError)])
def test_bad_budgets(budget, error):
    with pytest.raises(error, match="budget_bytes"):
        offload_activations(budget)


def test_savings_on_fifty_layers(gpu):
    plain = measure("plain", 512, 16)
    checkpointed = measure("checkpoint", 512, 16)
    assert checkpointed.peak < plain.peak / 2 and checkpointed.gradients == plain.gradients
    for way in ("save_on_cpu", "offload_activations"):
        offloaded = measure(way, 512, 16)
        assert offloaded.after_forward < plain.after_forward / 5
        assert offloaded.gradients == plain.gradients


def test_a_subclass_may_call_its_hooks_pack_and_unpack():
    class Doubling(saved_tensors_hooks):
        def __init__(self):
            super().__init__(self.pack, self.unpack)

        def pack(self, tensor):
            return [tensor]

        def unpack(self, packed):
            return packed[0] * 2

    x = adept.zeros(2, requires_grad=True)
    with Doubling():
        y = x.exp()
    y.sum().backward()
    assert x.grad.tolist() == [2, 2]
