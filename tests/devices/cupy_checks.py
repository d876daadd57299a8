"""Checks of the CuPy backend for the dry run, where copies move real bytes but kernels do not."""

import functools
import gc
import itertools
import sys
import threading
from importlib import metadata
from unittest import mock

import numpy as np
import pytest

import adept
from adept.backend.devices import resolve_device
from adept.backend.gpu import tf32
from adept.backend.gpu.usage import Traffic
from adept.tensors.placement import is_gpu_array
from tests.devices import kernel_cases
from tests.devices.fused import LAYERS, OPTIMIZERS
from tests.devices.launches import launches_and_syncs
from tests.support import cupy_dry_run

CHECKS = []
VALUES = [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]


def check(function):
    CHECKS.append(function)
    return function


@check
def devices_are_found_and_not_called_simulated():
    assert (adept.cuda.device_count(), adept.cuda.get_device_name(1)) == (2, "dry run")
    x = adept.tensor(VALUES, device="cuda:1")
    assert x.device.label == "cuda:1"
    assert not adept.cuda.is_simulated()
    with pytest.raises(RuntimeError, match="no cuda:2: this machine has 2 GPUs"):
        x.cuda(2)


@check
def values_survive_a_tour_of_the_devices():
    assert adept.tensor(VALUES).cuda().cuda(1).cpu().tolist() == VALUES


@check
def a_copy_between_gpus_is_direct_and_each_stream_waits_for_the_other():
    import cupy

    x = adept.tensor(VALUES, device="cuda:0")
    streams = []
    for index in range(2):
        with cupy.cuda.Device(index):
            streams.append(cupy.cuda.Stream(non_blocking=True).use())
    before = adept.cuda.traffic(0), adept.cuda.traffic(1)
    with cupy_dry_run.noting("eventRecord", "streamWaitEvent", "memcpyAsync") as calls:
        y = x.to("cuda:1")
    for index in range(2):
        with cupy.cuda.Device(index):
            cupy.cuda.Stream.null.use()
    source, target = (each.ptr for each in streams)
    written, copied = calls[0][2], calls[3][2]
    assert [call[:4] for call in calls if call[0] != "memcpyAsync"] == [
        ("eventRecord", 0, written, source),
        ("streamWaitEvent", 1, target, written),
        ("eventRecord", 1, copied, target),
        ("streamWaitEvent", 0, source, copied),
    ]
    assert (calls[2][0], calls[2][6]) == ("memcpyAsync", target)
    assert adept.cuda.traffic(0) == before[0]
    assert adept.cuda.traffic(1) - before[1] == Traffic(peer_copies=1, peer_bytes=24)
    assert (y._array.device.id, y.tolist(), cupy_dry_run.state.device) == (1, VALUES, 0)
    for part in (x.T, x[0, 1], x[:0], x[:1].expand(4, 3)):
        moved = part.to("cuda:1")._array
        assert (moved.shape, moved.flags.c_contiguous) == (part.shape, True)


@check
def gpus_that_are_not_peers_copy_through_the_host():
    x, before = adept.tensor(VALUES, device="cuda:0"), adept.cuda.traffic(1)
    with mock.patch.object(cupy_dry_run.state, "peer_access", 0):
        y = x.to("cuda:1")
    assert adept.cuda.traffic(1) - before == Traffic(uploads=1, uploaded_bytes=24)
    assert (y._array.device.id, y.tolist()) == (1, VALUES)


@check
def tf32_is_set_for_one_product_on_one_threads_handle():
    import cupy
    from cupy_backends.cuda.libs import cublas

    modes, products, handles = {}, [], itertools.count(1)

    def gemm(handle, *_):
        products.append(modes.get(handle, 0) == 3)
        if products[-1] and len(products) == 1:  # meanwhile
            other = threading.Thread(target=lambda: cupy.ones((2, 2)) @ cupy.ones((2, 2)))
            other.start()
            other.join()

    def used(action):
        products.clear()
        worker = threading.Thread(target=action)  # which has no handle yet
        worker.start()
        worker.join()
        assert not any(modes.values())
        return products

    library = dict.fromkeys(["gemmEx", "gemmStridedBatchedEx", "sgemmBatched"], gemm)
    library |= {"create": lambda: next(handles), "setMathMode": modes.__setitem__}
    library |= {"getMathMode": lambda handle: modes.get(handle, 0)}
    x, images = adept.ones(3, 3, device="cuda:1"), adept.ones(2, 2, 3, 3, device="cuda:1")
    with mock.patch.dict(vars(cublas), library), mock.patch.dict(tf32.settings, clear=True):
        assert used(lambda: x @ x) == [False]
        assert used(lambda: adept.nn.functional.conv2d(images, images, padding=1)) == [True, False]
        adept.set_float32_matmul_precision("high")
        for a, b in [(x, x), (images, images), (x, images)]:
            assert used(functools.partial(adept.matmul, a, b)) == [True, False]
        assert used(lambda: cupy.ones((2, 2), "f") @ cupy.ones((2, 2), "f")) == [False]


@check
def results_and_gradients_stay_on_the_operands_device():
    x = adept.tensor(VALUES, device="cuda:1", requires_grad=True)
    y = (x @ x.T).tanh()
    y.sum().backward()
    assert (y._array.device.id, x.grad._array.device.id) == (1, 1)
    assert cupy_dry_run.state.device == 0


@check
def synchronize_waits_for_the_device():
    before = cupy_dry_run.calls["deviceSynchronize"]
    adept.cuda.synchronize(1)
    assert cupy_dry_run.calls["deviceSynchronize"] == before + 1


@check
def memory_is_counted_per_device():
    gc.collect()
    adept.cuda.reset_peak_memory_stats(1)
    before = adept.cuda.memory_allocated(0), adept.cuda.memory_allocated(1)
    x = adept.zeros(1000, device="cuda:1")
    assert adept.cuda.memory_allocated(0) == before[0]
    assert adept.cuda.memory_allocated(1) == before[1] + 4096
    del x
    assert adept.cuda.memory_allocated(1) == before[1]
    assert adept.cuda.max_memory_allocated(1) == before[1] + 4096


@check
def the_cache_can_be_emptied():
    import cupy

    adept.zeros(1000, device="cuda:0")
    assert cupy.get_default_memory_pool().free_bytes() > 0
    gc.collect()
    adept.cuda.empty_cache()
    assert cupy.get_default_memory_pool().free_bytes() == 0


@check
def a_view_shares_its_allocation():
    backend = resolve_device("cuda:0")._backend
    x = adept.zeros(10, 10, device="cuda:0")
    for view in (x[3], x.T[1:], x[0].expand(4, 10), x.reshape(100)[:1]):
        assert backend.allocation(view._array) == (backend.allocation(x._array)[0], 400)
    assert backend.allocation((x + 1)._array) != backend.allocation(x._array)


@check
def running_out_of_memory_raises_our_error():
    import cupy

    pool = cupy.get_default_memory_pool()
    pool.set_limit(size=pool.total_bytes() + 2**16)
    try:
        with pytest.raises(adept.cuda.OutOfMemoryError, match="cuda:0 is out of memory"):
            adept.zeros(2**24, device="cuda")
        with pytest.raises(adept.cuda.OutOfMemoryError):
            adept.zeros(2**24).cuda()
    finally:
        pool.set_limit(size=0)


@check
def a_missing_library_is_explained():
    from cupy_backends.cuda import libs

    x = adept.tensor(VALUES, device="cuda")
    with (
        mock.patch.dict(sys.modules, {f"{libs.__name__}.cusolver": None}),
        mock.patch.dict(vars(libs)),
    ):
        del libs.cusolver
        own = metadata.packages_distributions()["cupy"][0]
        with pytest.raises(RuntimeError, match=rf"(?s)could not load a CUDA library.*'{own}\["):
            x.device._backend.run(lambda xp: xp.cholesky(x._array[:, :2]))


@check
def cupy_arrays_come_in_shared_or_copied():
    import cupy

    with cupy.cuda.Device(1):
        theirs = cupy.asarray(np.array(VALUES))
    assert is_gpu_array(theirs)
    ours = adept.from_dlpack(theirs)
    assert (str(ours.device), ours.dtype, ours.shape) == ("cuda:1", adept.float64, (2, 3))
    assert ours._live_array().data.ptr == theirs.data.ptr
    assert adept.from_dlpack(theirs, copy=True)._live_array().data.ptr != theirs.data.ptr
    assert adept.tensor(theirs)._live_array().data.ptr != theirs.data.ptr
    assert ours._array.device.id == adept.tensor(theirs).get_device() == 1
    moved = adept.tensor(theirs, adept.float32, "cuda:0", requires_grad=True)
    assert (moved._array.device.id, moved.dtype, moved.is_leaf) == (0, adept.float32, True)
    with adept.cuda.simulate(2), pytest.raises(RuntimeError, match="still holds tensors"):
        adept.zeros(1, device="cuda:1")


@check
def tensors_go_out_shared():
    import cupy

    ours = adept.tensor(VALUES, device="cuda:1")
    assert np.from_dlpack(ours, device="cpu").tolist() == VALUES
    with cupy.cuda.Device(1):
        theirs = cupy.from_dlpack(ours)
    assert (theirs.device.id, theirs.dtype, theirs.shape) == (1, np.float32, (2, 3))
    assert theirs.data.ptr == ours._live_array().data.ptr
    with cupy.cuda.Device(1):
        columns = cupy.from_dlpack(ours[:, 1:])
    assert (columns.data.ptr, columns.strides) == (theirs.data.ptr + 4, (12, 4))


@check
def bfloat16_is_stored_cast_and_exchanged():
    import cupy

    x = adept.tensor(VALUES, dtype=adept.bfloat16, device="cuda", requires_grad=True)
    assert x.tolist() == VALUES
    with adept.autocast("cuda", adept.bfloat16):
        (x[:1] @ adept.ones(3, 3, device="cuda")).sum().backward()
    assert x.grad.dtype is adept.bfloat16
    with mock.patch.object(cupy, "add") as add:  # no kernel runs here, so see what it is given
        x.device._backend.xp.add_at(x.grad._array, 0, 0.5)
    assert add.at.call_args.args[0].dtype == np.float32
    again = adept.from_dlpack(x.detach())
    assert again.dtype is adept.from_dlpack(cupy.from_dlpack(again)).dtype is adept.bfloat16


@check
def a_recorded_training_step_never_waits():
    w = adept.tensor(VALUES, device="cuda", requires_grad=True)
    x = adept.ones(4, 2, device="cuda")
    before = cupy_dry_run.calls["device_to_host"]
    with adept.record():
        (x @ w).relu().square().mean().backward()
        with adept.no_grad():
            w -= 0.1 * w.grad
    assert cupy_dry_run.calls["device_to_host"] == before


@check
def an_optimizer_launches_one_kernel_for_many_parameters():
    for make in OPTIMIZERS.values():
        for dtype in (adept.float32, adept.float64, adept.bfloat16):
            weights = with_gradients(10, dtype)
            groups = [{"params": w, "lr": n} for n, w in enumerate(weights, 1)]
            optimizer = make(adept.optim, groups)
            before = adept.cuda.traffic(1)
            for _ in range(2):
                assert launches_and_syncs(optimizer.step) == (1, 0), optimizer
            assert adept.cuda.traffic(1) == before
            assert {(w.dtype, w._array.device.id) for w in weights} == {(dtype, 1)}


def with_gradients(count, dtype=None):
    weights = [adept.ones(n + 1, 3, dtype=dtype, device="cuda:1") for n in range(count)]
    for w in weights:
        w.requires_grad_().grad = adept.ones_like(w)
    return weights


@check
def clipping_and_unscaling_launch_no_more_for_more_parameters():
    def count(weights):
        scaler, optimizer = adept.amp.GradScaler(), adept.optim.SGD(weights)
        scaler.scale(weights[0])
        return [
            launches_and_syncs(lambda: adept.nn.utils.clip_grad_norm_(weights, 1)),
            launches_and_syncs(lambda: adept.nn.utils.clip_grad_value_(weights, 1)),
            launches_and_syncs(lambda: scaler.unscale_(optimizer)),
        ]

    for dtype in (adept.float32, adept.bfloat16):
        found = count(with_gradients(80, dtype))
        assert found == count(with_gradients(2, dtype))
        assert [syncs for _, syncs in found] == [0, 0, 1]


@check
def uniform_numbers_take_one_launch_and_no_upload():
    for dtype in (adept.float16, adept.bfloat16, adept.float32, adept.float64):
        x, before = adept.ones(5, dtype=dtype, device="cuda:1"), adept.cuda.traffic(1)
        assert launches_and_syncs(x.uniform_) == launches_and_syncs(x.bernoulli_) == (1, 0)
        adept.nn.functional.dropout(x)
        assert (adept.cuda.traffic(1), x._array.device.id) == (before, 1)


@check
def the_kernels_launch_in_other_dtypes():
    """The op table's rows are float32 and short, and so compile only one form of each kernel."""
    rng = np.random.default_rng(0)
    cases = [(function, (2, 4, 3)) for function in kernel_cases.CASES.values()]
    cases += [kernel_cases.convolution(rng), kernel_cases.pooling(rng)]
    cases += [(kernel_cases.CASES["batch_norm"], (2, 2, 2**20)), (lambda T, x: x.sum(0), (300, 2))]
    for dtype in (adept.float16, adept.bfloat16, adept.float64):
        for function, shape in cases if dtype is adept.float16 else cases[:1]:
            cupy_dry_run.kernels.clear()
            x = adept.empty(shape, dtype=dtype, device="cuda:1", requires_grad=True)
            with mock.patch.object(x.device._backend.xp, "to_host", return_value=(0, 0)):
                out = function(adept, x)  # no kernel runs, so the labels' range is not real
            assert any(name.startswith("adept_") for name in cupy_dry_run.kernels)
            out.backward(adept.empty_like(out))
            assert (out.dtype, x.grad.dtype, x.grad._array.device.id) == (dtype, dtype, 1)


@check
def fused_layers_launch_few_kernels():
    def count(function, dtype):
        x = adept.ones(8, 6, dtype=dtype, device="cuda:1", requires_grad=True)
        results, seed = [], adept.ones_like(x)
        forward = launches_and_syncs(lambda: results.append(function(adept.nn.functional, x)))
        return forward, launches_and_syncs(lambda: results[0].backward(seed))

    for dtype in (adept.float32, adept.float64):
        found = {name: count(function, dtype) for name, (function, _, _) in LAYERS.items()}
        expected = {name: ((there, 0), (back, 0)) for name, (_, there, back) in LAYERS.items()}
        assert found == expected, {name: n for name, n in found.items() if n != expected[name]}


@check
def attention_takes_three_launches_and_an_lstm_step_five():
    for dtype in (adept.float32, adept.float64, adept.float16, adept.bfloat16):
        q, k, v = (
            adept.ones(2, 3, 4, 8, dtype=dtype, device="cuda:1", requires_grad=True)
            for _ in range(3)
        )
        seed = adept.ones_like(q)

        def attend(q=q, k=k, v=v, seed=seed):
            out = adept.nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            adept.autograd.grad(out, (q, k, v), seed)

        assert launches_and_syncs(attend) == (3, 0)

    def count(steps, dtype):
        lstm = adept.nn.LSTM(3, 4).to("cuda:1", dtype)
        x = adept.ones(steps, 2, 3, dtype=dtype, device="cuda:1")
        return launches_and_syncs(lambda: lstm(x)[0].sum().backward())[0]

    count(3, adept.float64)  # cuBLAS starts up
    for dtype, each in (adept.float32, 5), (adept.float16, 6), (adept.bfloat16, 21):
        assert (found := count(22, dtype) - count(12, dtype)) <= 10 * each, (dtype, found)
