"""What a recording holds of PyTorch's tensors stays true, stays bounded, and needs no wait."""

import gc
import weakref

import numpy as np
import pytest
import torch
from torch import nn

import adept
from adept import viz
from adept.backend.devices import CPU
from adept.capturing.logs.partial_sums import PartialSums
from adept.capturing.logs.summarising import Summarised, fetch_summaries
from adept.pytorch import arrays, devices, memory, twins
from adept.pytorch.devices import TorchArray, holding_device
from adept.records.data import summary_of
from tests.pytorch.helpers import leaf, numbers, ops, recorded

WRITES = {
    "optimizer": lambda w: torch.optim.SGD([w], 1).step(),
    "fused optimizer": lambda w: torch.optim.Adam([w], 1, fused=True).step(),
    "data": lambda w: w.data.sub_(w.grad),
    "setitem": lambda w: w.data.__setitem__(0, 9),
    "out": lambda w: torch.exp(w.grad, out=w.data),
    "init": lambda w: nn.init.normal_(w),
    "numpy": lambda w: w.detach().numpy().fill(7),
    "foreach": lambda w: torch._foreach_zero_([w.data, w.grad]),
    "clipping": lambda w: nn.utils.clip_grad_norm_([w], 1e-3),
    "another backward": lambda w: w.sum().backward(),
}


@pytest.mark.parametrize("when", ["recording", "afterwards", "once captured"])
@pytest.mark.parametrize("size", [4, 40_000])
@pytest.mark.parametrize("write", WRITES)
def test_a_later_write_does_not_reach_the_pass(write, size, when):
    w = nn.Parameter(torch.randn(size))
    before = numbers(w)
    with adept.pytorch.record():
        loss = (w * w).sum()
        loss.backward()
        kept = adept.capture(loss) if when == "once captured" else None
        if when != "afterwards":
            WRITES[write](w)
    if when == "afterwards":
        WRITES[write](w)
    kept = kept or adept.capture(loss)
    np.testing.assert_array_equal(kept.value("w"), before)
    np.testing.assert_array_equal(kept.grad("w"), 2 * before)


@pytest.mark.parametrize("size", [4, 40_000])
def test_an_array_that_numpy_refills_has_its_numbers_of_each_time(size):
    buffer, w = np.ones(size, np.float32), leaf(1)
    x = torch.from_numpy(buffer)

    def program():
        first = x * w
        buffer[-1] = 2
        return (first + x * w + x).sum()

    kept = recorded(program)
    buffer[-1] = 3
    assert [v.data.array[-1] for v in kept.values if kept.title(v) == "x"] == [1, 2]


def test_a_write_that_nothing_saw_loses_the_value_and_shows_no_other():
    w = nn.Parameter(torch.ones(40_000))
    with adept.pytorch.record():
        loss = (w + 1).sum()
    with torch.no_grad():
        w += 1
    with pytest.raises(RuntimeError, match="overwritten"):
        adept.capture(loss).value("w")


@pytest.mark.parametrize("is_updated", [False, True])
def test_a_write_through_an_old_numpy_view_loses_the_value_and_shows_no_other(is_updated):
    w = nn.Parameter(torch.ones(40_000))
    view = w.detach().numpy()
    with adept.pytorch.record():
        loss = (w * w).sum()
        loss.backward()
        view[12_345] = 0
        if is_updated:
            torch.optim.SGD([w], 1).step()
        with pytest.raises(RuntimeError, match="overwritten"):
            adept.capture(loss).value("w")


def test_a_write_to_a_row_of_a_large_buffer_copies_none_of_it(monkeypatch):
    table, copies = torch.zeros(1000, 100), []
    monkeypatch.setattr(memory.Alias, "copy", copies.append)
    with adept.pytorch.record():
        for row in range(20):
            table[row] = table[row - 1] + 1
            table[row].mul_(2)
    assert copies == []


def test_what_does_not_fit_is_summarised_and_a_long_loop_stays_bounded():
    model = nn.Sequential(*(m for _ in range(6) for m in (nn.Linear(512, 512), nn.ReLU(True))))
    optimizer, x = torch.optim.SGD(model.parameters(), 0.01), torch.randn(256, 512)
    with adept.pytorch.record(max_mib=4):
        for _ in range(6):
            optimizer.zero_grad()
            loss = model(x).square().mean()
            loss.backward()
            first = numbers(model[0].weight), numbers(model[0].weight.grad)
            optimizer.step()
    (log,) = twins.twin_of(loss).logs
    kept = adept.capture(loss)
    assert log.nbytes <= 16 * 2**20 and len(log.passes) <= 2 and "incomplete" not in repr(kept)
    assert not all(value.data.is_whole for value in kept.values)
    weight = kept.named("0.weight")
    found = summary_of(weight.data), summary_of(kept.flow.gradient_data(weight, 1))
    np.testing.assert_allclose([each.norm for each in found], [*map(np.linalg.norm, first)], 1e-5)


def test_the_two_shares_of_a_tied_weight_are_not_added_up_again(monkeypatch):
    monkeypatch.setattr(PartialSums, "_plus", None)
    w, x = leaf(1024, 1024), torch.randn(2, 1024)
    kept = recorded(lambda: (x @ w @ w).sum(), max_mib=1)
    total = summary_of(kept.flow.gradient_data(kept.named("w"), 2))
    np.testing.assert_allclose(total.norm, np.linalg.norm(numbers(w.grad)), 1e-5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("way", ["plain", "padding_idx", "scale_grad_by_freq", "hook", "refilled"])
def test_a_tied_embedding_s_share_is_held_whole_by_its_rows(way, dtype):
    w, ids = nn.Parameter(torch.randn(2048, 256, dtype=dtype)), torch.tensor([[5, 1], [5, 2047]])
    options, sent = {way: True} if way == "scale_grad_by_freq" else {}, []
    with adept.pytorch.record(max_mib=64 if way in ("hook", "refilled") else 0.5):
        h = nn.functional.embedding(ids, w, 1 if way == "padding_idx" else None, **options)
        if way == "hook":
            h.grad_fn.register_hook(lambda shares, _: (shares[0] + 1,))
        loss = (h @ w.T).square().mean()
        if way == "refilled":
            ids.numpy()[0] = 9
        loss.backward(retain_graph=True)
    h.grad_fn.register_hook(lambda shares, _: sent.append(shares[0].float().numpy()))
    step = next(step for step in adept.capture(loss).steps if step.call.op.name == "embedding")
    loss.backward()
    np.testing.assert_array_equal(step.sent[0].gradient.array.astype(np.float32), sent[-1])


def test_the_recording_goes_with_its_tensors_and_keeps_none_alive():
    model = nn.Linear(3, 3)
    gc.disable()
    try:
        with adept.pytorch.record():
            h = model(torch.ones(3)).exp()
            loss = h.sum()
            loss.backward()
            collected = loss.detach()
        watched = weakref.ref(h), weakref.ref(twins.twin_of(loss).logs[0])
        del h, loss
        assert watched[0]() is None
    finally:
        gc.enable()
    gc.collect()
    assert watched[1]() is None and collected > 0


SAMPLES = {
    "normal": lambda: torch.randn(300, 170),
    "bfloat16": lambda: torch.randn(7, 300, 20).bfloat16(),
    "with NaNs": lambda: torch.randn(40, 900).log() / torch.randint(40, (40, 900)),
    "mask": lambda: torch.rand(5000) < 0.01,
    "ids": lambda: torch.randint(9, (90, 70)).t(),
}


@pytest.mark.parametrize("op", ["", "relu", "tanh"])
@pytest.mark.parametrize("sample", SAMPLES)
def test_a_summary_in_pytorchs_arithmetic_is_numpys_and_reads_no_number(sample, op):
    torch.manual_seed(0)
    tensor = SAMPLES[sample]()
    theirs = Summarised.of(TorchArray(tensor), holding_device(tensor.device), op)
    ours = Summarised.of(arrays.host_view(tensor), CPU, op)
    (found, clues), (expected, wanted) = fetch_summaries([theirs, ours])
    for field in ("grid", "mean", "std", "norm", "low", "high", "zeros", "infs", "nans"):
        np.testing.assert_allclose(getattr(found, field), getattr(expected, field), 1e-4, 1e-6)
    assert all(np.array_equal(clues[key], wanted[key]) for key in wanted)
    # A meta tensor has no numbers, so whatever would wait for one raises.
    ghost = tensor.to("meta")
    assert Summarised.of(TorchArray(ghost), holding_device(ghost.device), op).shape == tensor.shape


def test_a_pass_on_another_device_is_fetched_only_when_someone_looks(monkeypatch):
    """The CPU stands in for a GPU: its tensors are held and summarised as PyTorch's own."""
    downloads, download = [], devices.TorchBackend.download
    monkeypatch.setattr(memory, "_MOST_COPIED_AT_ONCE", -1)
    for module in (memory, twins):
        monkeypatch.setattr(module, "device_of", holding_device)
    monkeypatch.setattr(
        devices.TorchBackend, "download", lambda *args: downloads.append(1) or download(*args)
    )
    w, x = leaf(700, 700), torch.randn(700, 700)
    with adept.pytorch.record(max_mib=1):
        h = x
        for _ in range(5):
            h = (h * w).tanh()
        loss = h.sum()
        loss.backward()
    assert not downloads
    kept = adept.capture(loss)
    assert downloads and "incomplete" not in repr(kept) and "tanh" in viz.graph(kept).svg()
    weight = kept.named("w")
    total = summary_of(kept.flow.gradient_data(weight, 5))
    np.testing.assert_allclose(total.norm, np.linalg.norm(numbers(w.grad)), 1e-5)
    assert ops(kept)[:2] == ["mul", "tanh"]
