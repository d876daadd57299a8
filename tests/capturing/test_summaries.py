"""A pass that does not fit its recording keeps a summary of everything."""

import math
from contextlib import contextmanager

import numpy as np
import pytest

import adept
from adept import nn
from adept.autograd.graph import saved_tensors_hooks
from adept.capturing.logs import bounded, summarising
from adept.capturing.logs.bounded import BoundedLog
from adept.capturing.logs.recorder import LogRecorder
from adept.graph.state import changed_state
from adept.nn import functional as F
from adept.records.data import NotKeptError, summary_of
from adept.utils.checkpoint import checkpoint
from tests.records.files import reloaded
from tests.support import scenarios
from tests.support.passes import pass_from
from tests.tensors.views.test_linear_work import calls_made
from tests.viz.looking import all_text, ask, plain, step_text, value_number

TINY, AMPLE = 1000, 1 << 30


@contextmanager
def recording(max_bytes):
    log = BoundedLog(max_bytes, 10_000, "Raise the limit.")
    with changed_state(recorders=(LogRecorder(log),)):
        yield log


@pytest.fixture
def summarised(monkeypatch):
    """The shape of each array that gets summarised."""
    shapes, reduce = [], summarising._reduce
    monkeypatch.setattr(
        summarising, "_reduce", lambda xp, x, *rest: shapes.append(x.shape) or reduce(xp, x, *rest)
    )
    return shapes


def stack(depth, activation, device, std=None, bias=0.0):
    layers = [nn.Linear(96, 96) for _ in range(depth)]
    for layer in layers:
        nn.init.normal_(layer.weight, std=std or 0.12)
        nn.init.constant_(layer.bias, bias)
    model = nn.Sequential(*(each for layer in layers for each in (layer, activation())))
    return model.to(device), adept.randn(64, 96).to(device)


def plain_stack(*arguments, **options):
    def run(device):
        model, x = stack(*arguments, device, **options)
        return model(x).square().mean(), model

    return run


def transformer(device):
    model = scenarios.make_transformer(adept, 200, 64, 4, 2, 24).to(device)
    tokens, labels = (adept.randint(200, (4, 24)).to(device) for _ in range(2))
    return F.cross_entropy(model(tokens).flatten(0, 1), labels.flatten()), model


def ending(finish):
    def run(device):
        model, x = stack(2, nn.ReLU, device)
        return finish(model(x), model).mean(), model

    return run


def hooked(out, model):
    out.register_hook(lambda grad: grad / (grad * 0))
    return out * 2 + out


def rewritten(out, model):
    copy = out.clone()
    copy[:, :10] = 0
    copy[5] *= 2
    return copy[:, :48] * copy[:, 48:] + out[3, :48]


def recurrent(out, model):
    for _ in range(12):
        out = model[0](out).tanh()
    return out


def packed(out, model):
    with saved_tensors_hooks(lambda saved: saved.double(), lambda saved: saved.float()):
        return (model(out) + 1).square()


def behind(mode, cut):
    def run(device):
        model, x = stack(6, nn.Tanh, device)
        features = cut(mode(lambda: model[:10]((x - 1) / 2).sin())())
        return model[10:](features).square().mean(), model

    return run


def zeros(device):
    model, x = stack(2, nn.Identity, device)
    for parameter in model.parameters():
        nn.init.zeros_(parameter)
    return (model(x) - 1).square().mean(), model


PROGRAMS = {
    "healthy": (transformer, None),
    "tied": (ending(lambda out, model: (out @ model[0].weight + out).square()), None),
    "four parts": (ending(lambda out, _: out * 2 + out.sin() + out * out), None),
    "split": (ending(lambda out, _: math.prod(out.chunk(4, 1)) + out[:, :24]), None),
    "recurrent": (ending(recurrent), None),
    "checkpoint": (ending(lambda out, model: checkpoint(model, out.tanh()).square()), None),
    "packed": (ending(packed), None),
    "no_grad": (behind(adept.no_grad(), lambda features: features), "no_grad"),
    "detach": (behind(adept.enable_grad(), adept.Tensor.detach), "no_grad"),
    "rewritten": (ending(rewritten), None),
    "nan value": (ending(lambda out, _: (out - 0.5).log() * out), "non_finite_value"),
    "inf value": (ending(lambda out, _: (out * 100).exp() + out), "non_finite_value"),
    "nan gradient": (ending(lambda out, _: (out * 0).sqrt()), "non_finite_grad"),
    "hook": (ending(hooked), "non_finite_grad"),
    "vanishing": (plain_stack(10, nn.Sigmoid, std=0.05), "vanishing"),
    "exploding": (plain_stack(6, nn.Identity, std=1), "exploding"),
    "dead": (plain_stack(2, nn.ReLU, bias=-4.0), "dead_units"),
    "saturated": (plain_stack(2, nn.Tanh, std=3), "saturated"),
    "zeros": (zeros, "dead_units"),
}


def captured(program, max_bytes, device="cpu"):
    adept.manual_seed(0)
    with recording(max_bytes) as log:
        loss, model = program(device)
        loss.backward()
        adept.optim.SGD(model.parameters(), lr=0.1).step()
        model.zero_grad()
        log.trim()
        return adept.capture(loss, model)


def numbers(record):
    """Each value's data, and that of its gradient at each stage and of each part of it."""
    flow = record.flow
    for value in record.values:
        yield value.data
        for stage in range(1, flow.final_stage(value) + 1):
            yield flow.gradient_data(value, stage)
        yield from (arrival.gradient for arrival in flow.arrivals.get(value, ()))


def blamed(record):
    return [(f.kind, f.op, f.source, f.names, f.index) for f in adept.diagnose(record)]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_tiny_limit_gives_the_same_numbers_and_findings(name, device, simulated_gpus):
    program, fault = PROGRAMS[name]
    small, whole = (captured(program, limit, device) for limit in (TINY, AMPLE))
    assert sum(not data.is_whole for data in numbers(small)) >= 4
    for left, right in zip(numbers(small), numbers(whole), strict=True):
        got, wanted = summary_of(left), summary_of(right)
        for field in ("shape", "low", "high", "zeros", "infs", "nans"):
            assert getattr(got, field) == getattr(wanted, field)
        for field in ("mean", "std", "norm"):
            close = pytest.approx(getattr(wanted, field), rel=1e-4, abs=1e-5 * wanted.peak)
            assert getattr(got, field) == close
        np.testing.assert_allclose(got.grid, wanted.grid, rtol=1e-5, atol=1e-6 * wanted.peak)
    assert blamed(small) == blamed(whole)
    assert fault in [kind for kind, *_ in blamed(small)] if fault else not blamed(small)
    assert "not kept" not in all_text(adept.viz.graph(small, depth=9).svg())
    assert "incomplete" not in repr(small) + repr(reloaded(whole, max_mib=0))


@pytest.mark.parametrize("seed", range(8))
def test_every_partial_sum_is_right_whenever_its_parts_were_summarised(seed):
    def run(limit):
        random = np.random.default_rng(seed)
        adept.manual_seed(seed)
        with recording(limit) as log:
            tensors = [adept.randn(96, 96, requires_grad=True)]
            for a, b in random.integers(1000, size=(20, 2)):
                tensors.append((tensors[a % len(tensors)] * tensors[b % len(tensors)]).sin())
            loss = sum(each.mean() for each in tensors)
            del tensors
            loss.backward()
            log.trim()
            return [summary_of(data).norm for data in numbers(adept.capture(loss))]

    assert run(36_864 * (1 + 8 * seed)) == pytest.approx(run(AMPLE), rel=1e-4)


def unrolled(kind, spoil=lambda out: out):
    def run(device):
        model = kind(8, 32).to(device)
        return spoil(model(adept.randn(10, 16, 8).to(device))[0]).square().mean(), model

    return run


@pytest.mark.parametrize(
    ("program", "limit", "device"),
    [
        (unrolled(nn.LSTM), 1 << 17, "cpu"),
        (unrolled(nn.RNN, lambda out: (out[-1] - 0.5).log()), 1 << 16, "cuda"),
        *((PROGRAMS[name][0], 1 << 16, "cpu") for name in ("checkpoint", "dead", "nan gradient")),
    ],
)
def test_with_no_room_for_heat_maps_the_figures_stay(
    program, limit, device, simulated_gpus, monkeypatch
):
    whole = captured(program, AMPLE, device)
    monkeypatch.setattr(bounded, "_LEAST_FOR_SUMMARIES", 0)
    small = captured(program, limit, device)
    for record in (small, reloaded(small)):
        found = list(map(summary_of, numbers(record)))
        assert sum(not each.has_thumbnail for each in found) >= 4
        for got, wanted in zip(found, map(summary_of, numbers(whole)), strict=True):
            for field in ("shape", "low", "high", "zeros", "infs", "nans", "mean", "std", "norm"):
                close = pytest.approx(getattr(wanted, field), rel=1e-4, abs=1e-5 * wanted.peak)
                assert getattr(got, field) == close
    assert blamed(small) == blamed(whole)
    view = adept.viz.backward(small)
    assert "not kept" not in all_text(adept.viz.graph(small).svg()) + step_text(view, view.steps)
    bare = next(at for at, x in enumerate(small.values) if not summary_of(x.data).has_thumbnail)
    assert "Only these figures were kept" in plain(ask(view, f"grid:{bare}:0")["html"])


def test_what_was_taken_for_inference_leaves_no_blank_cards():
    (backbone, x), (head, _) = stack(2, nn.Tanh, "cpu"), stack(1, nn.Tanh, "cpu")
    with recording(1 << 20):
        with adept.no_grad():
            frames = [backbone(x * turn) for turn in range(20)]
        loss = head(adept.stack(frames)).sum()
        del frames
        loss.backward()
        record = adept.capture(loss, nn.ModuleList([backbone, head]))
    assert all(summary_of(data) for data in numbers(record))
    assert "no_grad" in [finding.kind for finding in adept.diagnose(record)]


def test_a_pass_that_lacks_numbers_says_so():
    model, x = stack(2, nn.Tanh, "cpu")
    record = adept.capture(model(x).sum())  # nothing saves what a tanh is given
    assert repr(record).endswith("5 steps; incomplete, with numbers missing for 2 of 10 tensors>")
    assert repr(reloaded(record)) == repr(record)


def test_a_file_keeps_whole_each_sum_that_the_pass_has_whole():
    with recording(TINY) as log:
        w = adept.randn(96, 96, requires_grad=True)
        loss = (w.sin() + w.cos() + w.tanh()).sum()
        loss.backward()
        log.trim()
    kept = adept.capture(loss)
    assert not all(part.is_whole for part in kept.flow.parts(kept.values[0], 3))
    np.testing.assert_array_equal(reloaded(kept).grad("w"), w.grad.numpy())
    assert "Raise the limit" not in reloaded(kept).advice


@pytest.mark.parametrize("then", ["", "w.grad.mul_(2)", "w.grad = None", "w.grad[7] = 1"])
@pytest.mark.parametrize("is_slice", [False, True])
def test_a_tied_weight_s_dense_share_is_had_from_its_total(summarised, is_slice, then):
    w, ids = adept.randn(1024, 96, requires_grad=True), adept.tensor([7, 1023, 7])

    def shares(max_bytes):
        w.grad = None
        with recording(max_bytes) as log:
            loss = F.linear(w[5:9] if is_slice else F.embedding(ids, w), w).square().mean()
            loss.backward()
            log.trim()
            count = summarised.count(w.shape)
            exec(then, {"w": w})
            log.trim()
        kept = adept.capture(loss)
        return count, kept.flow.parts(next(v for v in kept.values if v.shape == w.shape), 2)

    (_, expected), (count, found) = shares(AMPLE), shares(w.nbytes * 3 // 4)
    assert count == 0
    for part, whole in zip(found, expected, strict=True):
        np.testing.assert_array_equal(summary_of(part).grid, summary_of(whole).grid)
        assert summary_of(part).norm == pytest.approx(summary_of(whole).norm)
        if not then:
            np.testing.assert_array_equal(part.placed()[0], whole.placed()[0])


def test_the_elements_of_a_summary_are_refused():
    record = captured(PROGRAMS["tied"][0], TINY)
    for ask_for in (record.value, record.grad):
        with pytest.raises(NotKeptError, match="Raise the limit"):
            ask_for("0.weight")
    assert record.grad("0.bias").shape == (96,)


def test_a_selected_tensor_does_not_pass_off_a_summary_as_no_gradient():
    w = adept.randn(96, 96, requires_grad=True)
    with recording(TINY) as log:
        loss = (w * 2).sum()
        loss.backward()
        w.grad = None
        log.trim()
    view = adept.viz.backward(loss)
    view.select("w")
    assert view.selected.shape == w.shape
    view.step = view.steps
    with pytest.raises(RuntimeError, match="The gradient of w was not kept whole"):
        _ = view.selected


def test_the_panels_say_so_and_offer_nothing_that_needs_the_elements():
    view = adept.viz.backward(captured(PROGRAMS["tied"][0], TINY), depth=9)
    at, steps = value_number(view, "0.weight"), len(view._shown.model.flow.steps)
    for stage in (0, 2):
        grid = ask(view, f"grid:{at}:{stage}")
        assert "Only this summary" in plain(grid["html"]) and "rows" not in grid
    for question in (f"grid:{at}:0:0:8:0:8", f"histogram:{at}:2", f"terms:{at}:2:0"):
        assert "only a summary" in plain(ask(view, question)["html"]).lower()
    texts = [step_text(view, step) for step in range(1, steps + 1)]
    assert all("not kept" not in text for text in texts)
    assert "only a summary" in texts[-1] and "Check this step" not in texts[-1]
    view.close()


def test_a_gpu_is_not_waited_for_until_someone_looks(simulated_gpus, summarised):
    model, x = stack(4, nn.ReLU, "cuda")
    before = adept.cuda.traffic(0)
    with recording(TINY) as log:
        loss = model(x).tanh().mean()
        loss.backward()
        log.trim()
    assert summarised and adept.cuda.traffic(0) == before
    pass_from(loss)
    assert (adept.cuda.traffic(0) - before).downloads == 1


def test_a_pass_far_larger_than_the_limit_keeps_to_it(simulated_gpus):
    w, limit = adept.ones(1 << 16, device="cuda", requires_grad=True), 1 << 20
    start = adept.cuda.memory_allocated()
    with recording(limit) as log:
        y = w
        for _ in range(40):
            y = y * 1.01 + 1
            assert adept.cuda.memory_allocated() - start <= limit + 3 * w.nbytes  # the user's own
        loss = y.sum()
        del y
        loss.backward()
        log.trim()
    assert limit // 2 < log.nbytes <= limit
    assert all(summary_of(data) for data in numbers(pass_from(loss)))


def train(model, x, optimizer):
    optimizer.zero_grad()
    loss = model(x).square().mean()
    loss.backward()
    optimizer.step()
    return loss


def test_only_the_last_pass_of_a_loop_is_summarised(summarised):
    model = nn.Sequential(*(nn.Linear(128, 128) for _ in range(6)))
    x, optimizer = adept.randn(2, 128), adept.optim.SGD(model.parameters(), lr=0.1)
    with recording(3 * model[0].weight.nbytes) as log:
        for _ in range(10):
            loss = train(model, x, optimizer)
        assert summarised == []
        log.trim()
        assert 0 < len(summarised) < 6  # the weights before the step, and no more than need be
        assert all(summary_of(data) for data in numbers(pass_from(loss)))


def test_a_cell_that_is_run_again_does_not_summarise_its_last_gradients(summarised):
    model = nn.Sequential(*(nn.Linear(128, 128) for _ in range(6)))
    x, optimizer = adept.randn(2, 128), adept.optim.SGD(model.parameters(), lr=0.1)
    with recording(3 * model[0].weight.nbytes) as log:
        counts = []
        for _ in range(4):
            summarised.clear()
            loss = train(model, x, optimizer)
            log.trim()
            counts.append(len(summarised))
        assert counts == counts[:1] * 4 and is_complete(loss)


def test_the_accounts_of_a_long_pass_take_work_in_proportion():
    def run(length):
        y = adept.ones(4096, requires_grad=True)
        with recording(TINY):
            for _ in range(length):
                y = y.sin()
            y.sum().backward()

    assert calls_made(lambda: run(400)) < 4.5 * calls_made(lambda: run(100))


def is_complete(loss):
    return all(summary_of(data) for data in numbers(pass_from(loss)))


@pytest.mark.parametrize(("turns", "every"), [(1, 1), (6, 1), (9, 3)])
def test_both_losses_of_a_gan_keep_their_numbers(turns, every):
    (generator, z), (critic, x) = stack(3, nn.Tanh, "cpu"), stack(3, nn.Tanh, "cpu")
    with recording(1 << 18) as log:
        for turn in range(turns):
            critic_loss = (critic(x) - critic(generator(z).detach())).mean()
            critic_loss.backward()
            if turn % every == 0:
                generator_loss = critic(generator(z)).mean()
                generator_loss.backward()
        log.trim()
        assert is_complete(critic_loss) and is_complete(generator_loss)
        assert len(log.passes) <= 3


def test_the_last_step_outlasts_one_more_run_of_the_same_code():
    model, x = stack(4, nn.Tanh, "cpu")

    def evaluate():
        return model(x).square().mean()

    with recording(1 << 18):
        for _ in range(3):
            model.zero_grad()
            loss = evaluate()
            loss.backward()
        evaluate().item()
        assert is_complete(loss)


def test_a_loss_that_is_held_outlasts_a_later_loop_and_costs_it_nothing(summarised):
    model, x = stack(2, nn.Tanh, "cpu")
    optimizer = adept.optim.SGD(model.parameters(), lr=0.1)
    with recording(1 << 20) as log:
        first = train(stack(2, nn.Tanh, "cpu")[0], adept.randn(2000, 96), optimizer)
        log.trim()
        for turn in range(100):
            if turn == 5:
                summarised.clear()
            last = train(model, x, optimizer)
        assert summarised == [] and len(log.passes) < 10 and log.nbytes <= 1 << 20
        assert is_complete(first) and is_complete(last)
        assert [record.call.order for record in log.ops] == sorted(
            {record.call.order for record in log.producers.values()}
        )
        del first
        for _ in range(5):
            train(model, x, optimizer)
        assert all(record.call.outputs[0].shape != (2000, 96) for record in log.ops)


def test_a_checkpoint_lets_go_of_weights_that_were_replaced(simulated_gpus):
    model, x = stack(8, nn.Tanh, "cuda")
    with recording(AMPLE) as log:
        loss = checkpoint(model, x).sum()
        loss.backward()
        adept.optim.SGD(model.parameters(), lr=0.1).step()
        log.max_bytes = TINY
        log.trim()
        assert is_complete(loss)
    counted, before = log.nbytes, adept.cuda.memory_allocated()
    assert not any(data.is_whole for step in pass_from(loss).steps for data in step.saved.values())
    log.close()
    assert before - adept.cuda.memory_allocated() < 1.1 * counted


@pytest.mark.parametrize("in_a_later_cell", [False, True])
def test_running_the_model_afterwards_leaves_the_pass(in_a_later_cell, summarised):
    model, x = stack(4, nn.Tanh, "cpu")
    with recording(1 << 18) as log:
        loss = train(model, x, adept.optim.SGD(model.parameters(), lr=0.1))
        if in_a_later_cell:
            log.trim()
        with adept.set_grad_enabled(in_a_later_cell):
            for turn in range(40):
                if turn == 10:  # by now it is known to be inference
                    summarised.clear()
                model(adept.randn(100, 96))
        assert in_a_later_cell or (100, 96) not in summarised
        assert all(summary_of(data) for data in numbers(pass_from(loss)))


@pytest.mark.parametrize("is_frozen", [False, True])
def test_inference_that_forgot_no_grad_is_not_summarised(is_frozen, summarised):
    model, x = stack(2, nn.Tanh, "cpu")
    model.requires_grad_(not is_frozen)
    with recording(1 << 20) as log:
        for _ in range(100):
            model(x)
    assert summarised == [] and log.nbytes <= 1 << 20


def test_a_frozen_backbone_and_two_branches_keep_their_numbers():
    (backbone, x), (head, _) = stack(3, nn.Tanh, "cpu"), stack(3, nn.Tanh, "cpu")
    backbone.requires_grad_(False)
    with recording(TINY):
        features = backbone(x), backbone(-x)
        loss = (head(features[0]) * head(features[1])).sum()
        loss.backward()
        record = pass_from(loss)
    assert len(record.calls) > 24 and all(summary_of(data) for data in numbers(record))


def test_checkpointing_and_offloading_keep_their_gradients(simulated_gpus):
    model, x = stack(4, nn.Tanh, "cuda")
    with recording(TINY) as log:
        with adept.autograd.graph.offload_activations(0):
            hidden = model[:4](x)
        loss = adept.utils.checkpoint.checkpoint(model[4:], hidden).square().sum()
        loss.backward()
        log.trim()
        record = adept.capture(loss, model)
    assert all(map(summary_of, record.gradients)) and adept.diagnose(record) == []
    saved = [data for step in record.steps for data in step.saved.values()]
    assert any(data.how == "offloaded" and data.summary for data in saved)


def test_a_captured_pass_and_another_recording_keep_their_elements():
    model, x = stack(2, nn.Tanh, "cpu")
    with recording(AMPLE) as log:
        loss = model(x).sum()
        loss.backward()
        record = adept.capture(loss)
        with adept.record():
            other = model(x).sum()
            other.backward()
        log.max_bytes = TINY
        log.trim()
    log.close()
    assert all(data.is_whole for each in (record, pass_from(other)) for data in numbers(each))


def test_a_graph_that_was_retained_opens_with_whole_gradients():
    model, x = stack(2, nn.Tanh, "cpu")
    with recording(TINY):
        loss = model(x).square().sum()
        loss.backward(retain_graph=True)
        assert all(data.is_whole for data in pass_from(loss).gradients)


def test_a_watch_keeps_numbers_on_every_card():
    model, x = stack(4, nn.Tanh, "cpu")
    optimizer = adept.optim.SGD(model.parameters(), lr=0.1)
    with adept.viz.watch(model, max_mib=0.05) as watch:
        for _ in range(3):
            train(model, x, optimizer)
    svg = watch.graph(depth=9).svg()
    assert "Only a summary" in svg and "not kept" not in all_text(svg)
    watch.close()
