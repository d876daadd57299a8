import gc
import math
import subprocess
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import adept
from adept import nn
from adept.autograd import GradManager
from adept.records.data import summary_of
from adept.utils.checkpoint import checkpoint
from adept.viz import watch
from adept.viz.live.history import BATCH
from tests.live.training import batch, by_hand, infinite_loss, nan_gradient, network, train


def flat(tensors):
    return np.concatenate([t.detach().cpu().numpy().ravel() for t in tensors]).astype(np.float64)


def with_optimizer(name):
    def make(model):
        optimizer = getattr(adept.optim, name)(model.parameters(), lr=0.05)
        return lambda _: (optimizer.step(), optimizer.zero_grad())

    return make


def through_data(model):
    for parameter in model.parameters():
        parameter.data -= 0.1 * parameter.grad
        parameter.grad.zero_()


def one_element(model):
    with adept.no_grad():
        for parameter in model.parameters():
            parameter.view(-1)[0] += 0.25
    model.zero_grad()


UPDATES = {
    "SGD": with_optimizer("SGD"),
    "Adam": with_optimizer("Adam"),
    "by hand": lambda model: by_hand,
    "through data": lambda model: through_data,
    "one element": lambda model: one_element,
}


@pytest.mark.parametrize("how", UPDATES)
def test_the_curves_match_an_unwatched_run_whose_results_are_the_same(device, how):
    model, norms, ratios = network(device), [], []
    update = UPDATES[how](model)

    def measured(model):
        layer = list(model[0].parameters())
        before = flat(layer)
        norms.append(np.linalg.norm(flat(p.grad for p in layer)))
        update(model)
        ratios.append(np.linalg.norm(flat(layer) - before) / np.linalg.norm(before))

    losses = flat(train(model, 45, measured))
    twin = network(device)
    with watch(twin) as w:
        train(twin, 45, UPDATES[how](twin))

    assert np.array_equal(flat(twin.parameters()), flat(model.parameters()))
    assert (w.iterations, w.first_non_finite) == (45, None)
    assert w.losses == list(enumerate(losses))
    assert list(w.gradient_norms) == ["0", "2"]
    for curve, expected in ((w.gradient_norms["0"], norms), (w.update_ratios["0"], ratios)):
        assert [at for at, _ in curve[:4] + curve[-1:]] == [0, 1, 2, 3, 44]
        assert [value for _, value in curve] == pytest.approx(
            [expected[at] for at, _ in curve], rel=1e-4
        )


@pytest.mark.parametrize("spoiler", [nan_gradient, infinite_loss])
@pytest.mark.parametrize("at", [0, BATCH - 1, BATCH, 57, 69])
def test_the_first_non_finite_iteration_is_exact_and_opens_with_its_values(device, spoiler, at):
    model, weights = network(device), []

    def update(model):
        weights.append(flat([model[2].weight]))
        by_hand(model)

    with watch(model) as w:
        train(model, 70, update, {at: spoiler, at + 1: spoiler})
    assert w.first_non_finite == at
    view = w.open()
    view.select("2.weight")
    view.step = view.steps
    assert np.array_equal(flat([view.selected]), weights[at])
    assert np.isnan(flat([view.selected.grad])).all() == (spoiler is nan_gradient)
    view.close()


def test_a_healthy_run_opens_its_last_iteration_whatever_ran_afterwards():
    model = network()
    with watch(model) as w:
        losses = train(model, 5)
        with adept.no_grad():
            model(batch(model))
    train(model, 2)
    view = w.open()
    view.select("loss")
    assert (w.iterations, view.selected.item()) == (5, losses[-1].item())
    assert w.graph().steps == view.steps
    view.close()


@pytest.mark.parametrize(
    ("dtype", "scale"),
    [
        ("float32", 1e-30),
        ("float32", 1e30),
        ("float64", 1e-200),
        ("float64", 1e200),
        ("float16", 1e3),
    ],
)
def test_extreme_gradients_are_measured_and_are_not_faults(device, dtype, scale):
    model = nn.ParameterDict({"w": nn.Parameter(adept.zeros(4))}).to(device, getattr(adept, dtype))
    with watch(model) as w:
        (model["w"] * scale).sum().backward()
    assert w.first_non_finite is None
    assert w.gradient_norms["w"][0][1] / scale == pytest.approx(2, rel=1e-3)
    assert "nan" not in w.svg()


def test_accumulated_gradients_still_give_update_ratios():
    model = network()
    with watch(model) as w:
        for iteration in range(400):
            model(batch(model)).square().mean().backward()
            if iteration % 4 == 3:
                by_hand(model, 0.01)
    iterations = [at for at, _ in w.update_ratios["0"]]
    assert sum(at > 200 for at in iterations) >= 10
    assert all(at % 4 == 3 for at in iterations if at > 200)


def test_two_models_that_take_turns_are_both_measured_and_share_a_forward_pass():
    both = nn.ModuleDict({"maker": nn.Linear(4, 4), "judge": nn.Linear(4, 1)})
    with watch(both) as w:
        for _ in range(100):
            fake = both["maker"](batch(both)).exp() + 1
            both["judge"](fake.detach()).square().mean().backward()
            by_hand(both["judge"], 0.001)
            fake.square().mean().backward()
            by_hand(both["maker"], 0.001)
    assert all(sum(at > 100 for at, _ in curve) >= 4 for curve in w.update_ratios.values())
    view = w.open()
    view.select("fake")
    assert np.array_equal(flat([view.selected]), flat([fake]))
    view.close()


def test_other_ways_to_run_backward_count_once_and_looking_does_not():
    model = network()
    manager = GradManager().attach(list(model.parameters()))
    x = batch(model).requires_grad_()
    with watch(model) as w:
        adept.autograd.grad(model(x).sum(), list(model.parameters()))
        checkpoint(model, x).sum().backward()
        with manager:
            manager.backward(model(x).sum())
        model(x).backward(adept.ones(8, 1))
        adept.viz.graph(model(x).sum())
        adept.autograd.grad(model(x).sum(), [x])
    assert [loss for _, loss in w.losses] == pytest.approx([model(x).sum().item()] * 4)


def test_a_gpu_is_asked_in_batches(simulated_gpus):
    model = network("cuda")
    with watch(model):
        train(model, 2 * BATCH)  # the first passes are examined
        before = adept.cuda.traffic(0)
        train(model, 4 * BATCH)
        assert (adept.cuda.traffic(0) - before).syncs <= 2 * 4


def test_a_batch_on_a_gpu_holds_no_more_than_the_limit(simulated_gpus):
    adept.cuda.reset_peak_memory_stats(0)
    model = network("cuda", width=128)
    with watch(model, max_mib=0.5):
        train(model, 2 * BATCH)
    assert adept.cuda.max_memory_allocated(0) < 2 * 2**20


def test_memory_stops_growing(monkeypatch):
    monkeypatch.setattr("adept.viz.live.series.MOST_POINTS", 8)  # so that the curves fill soon
    model, sizes = nn.Linear(4, 1), []
    with watch(model) as w:
        tracemalloc.start()
        for stretch in range(6):
            train(model, 400, spoil={300: infinite_loss} if stretch == 0 else None)
            gc.collect()
            sizes.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert w.first_non_finite == 300
    # From the second on, two calls of `train` are remembered: the fault's and the latest.
    # A leak shows in both spans. Any table of the process that is resized shows in only one.
    growth = min(sizes[3] - sizes[1], sizes[5] - sizes[3])
    assert growth < 800 * 16  # less than a number for each iteration


def test_ops_without_a_backward_do_not_pile_up(simulated_gpus):
    model = network("cuda", width=64)
    with watch(model, max_mib=1) as w:
        with adept.no_grad():
            for _ in range(100):
                model(batch(model, 256))
        assert adept.cuda.memory_allocated(0) < 1.5 * 2**20
        losses = train(model, 1)
    view = w.open()
    view.select("loss")
    assert view.selected.item() == losses[0].item()
    view.close()


def test_values_beyond_the_limit_say_how_to_keep_them():
    model = network(width=64)
    with watch(model, max_mib=0) as w:
        train(model, 3)
    view = w.open()
    view.select("out")
    with pytest.raises(RuntimeError, match="max_mib"):
        _ = view.selected
    assert len(w.losses) == 3
    view.close()


def test_the_users_tensors_keep_no_recording_alive():
    model = network()
    inputs = [batch(model)]
    array = weakref.ref(inputs[0]._array)
    with watch(model) as w:
        loss = model(inputs.pop()).sum()
        loss.backward()
    assert array() is not None
    w.close()
    assert array() is None
    assert len(w.losses) == 1
    with pytest.raises(RuntimeError, match="closed"):
        w.open()


@pytest.mark.parametrize(
    ("error", "state"), [(KeyboardInterrupt, "interrupted"), (KeyError, "stopped by KeyError")]
)
def test_an_error_passes_through_and_leaves_the_run_so_far(device, error, state):
    def fail(grad):
        raise error

    model = network(device)
    with pytest.raises(error), watch(model) as w:
        train(model, 9, spoil={7: lambda loss, out: (out.register_hook(fail), loss)[1]})
    assert f"{state} · 7 iterations" in w.svg()
    assert w.graph().steps == 6


def test_a_loop_can_stop_at_the_fault(device):
    model = network(device)
    with watch(model) as w:
        while w.first_non_finite is None:
            train(model, 1, spoil={0: nan_gradient} if w.iterations == 3 else None)
    assert w.iterations == 4
    assert math.isnan(w.gradient_norms["0"][-1][1])


@pytest.mark.parametrize(
    ("given", "error", "words"),
    [
        (nn.Linear, TypeError, "the class Linear"),
        (nn.Linear(1, 1).parameters(), TypeError, "not generator"),
        (nn.ReLU(), ValueError, "ReLU has no parameters"),
    ],
)
def test_what_is_not_a_model_is_refused(given, error, words):
    with pytest.raises(error, match=words):
        watch(given)


def test_misuse_says_what_to_do(tmp_path):
    model = network()
    with pytest.raises(ValueError, match="max_mib"):
        watch(model, max_mib=-1)
    with pytest.raises(RuntimeError, match="inside `with"):
        watch(model).open()
    with pytest.warns(UserWarning, match="No backward pass ran"), watch(model) as w:
        model(batch(model))
    with pytest.raises(RuntimeError, match="No backward pass ran"):
        w.open()
    with pytest.raises(RuntimeError, match="one `with` block"), w:
        pass
    with pytest.raises(ValueError, match="svg, png, pdf"):
        w.save(tmp_path / "run.txt")
    with pytest.warns(UserWarning, match="reached no parameter"), watch(model):
        train(network(), 1)


def test_a_script_prints_nothing_loads_no_widgets_and_saves(tmp_path):
    script = f"""
import sys, adept
from tests.live.training import network, train
model = network()
with adept.viz.watch(model) as w:
    train(model, 3)
w.save({str(tmp_path / "run.svg")!r})
assert not {{"anywidget", "IPython"}} & set(sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert "3 iterations" in (tmp_path / "run.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("max_mib", [256, 0.3])
def test_a_gradient_that_came_in_parts_keeps_its_sum_within_any_limit(max_mib):
    layer, x = nn.Linear(256, 256), adept.randn(4, 256)
    with watch(layer, max_mib=max_mib) as w:
        for _ in range(4):  # the last one is not examined, so only the look makes its log
            layer.zero_grad()
            layer(layer(layer(x))).sum().backward()
    record = w._pass_for(None)
    weight = record.named("weight")
    total = summary_of(record.flow.gradient_data(weight, 3))
    assert total.norm == pytest.approx(layer.weight.grad.norm().item(), rel=1e-4)
    assert all(x.gradient.is_whole for x in record.flow.arrivals[weight]) == (max_mib > 1)
