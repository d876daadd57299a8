"""A loaded pass shows what the captured one did."""

import contextlib
import io
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import adept
from adept import nn, viz
from adept.autograd.graph import save_on_cpu, saved_tensors_hooks
from adept.records.data import NotKeptError, summary_of
from adept.viz.model.view_model import ViewModel
from tests.records import files
from tests.records.files import ask, everything, reloaded
from tests.support import scenarios
from tests.viz.looking import all_text, card, cards, plain, request, scene

SAMPLE = Path(__file__).with_name("format-1.adept")


def neuron():
    with adept.record():
        return adept.capture(scenarios.neuron(adept)[0])


@pytest.mark.parametrize("recording", [adept.record, contextlib.nullcontext])
@pytest.mark.parametrize(
    "build",
    [
        scenarios.neuron,
        scenarios.nan_gradient,
        scenarios.vanishing,
        scenarios.missing_gradients,
        lambda T: scenarios.transformer(T, blocks=1),
        lambda T: scenarios.recurrent(T, steps=6),
    ],
)
def test_scenarios(build, recording):
    with recording():
        loss, model = build(adept)[:2]
    kept = adept.capture(loss, model if isinstance(model, nn.Module) else None)
    assert everything(reloaded(kept)) == everything(kept)


def test_hooks_checkpoints_and_devices_need_no_gpu(gpu):
    kept = files.mixed("cuda")
    content, expected = files.as_bytes(kept), everything(kept)
    assert "cuda:0" in expected[0] and kept.findings and kept.changes
    del kept
    adept.cuda.simulate(0)
    loaded = adept.load_pass(io.BytesIO(content))
    assert everything(loaded) == expected
    assert everything(reloaded(loaded)) == expected


@pytest.mark.parametrize(
    "saving", [save_on_cpu, lambda: saved_tensors_hooks(lambda t: t.double(), lambda t: t.float())]
)
def test_saved_tensors_that_went_elsewhere(saving, gpu, tmp_path):
    w = adept.randn(5, device="cuda", requires_grad=True)
    with saving():
        loss = (w.exp() * w).sum()
    figure = viz.graph(loss)
    figure.save(tmp_path / "x.adept")
    assert everything(adept.load_pass(tmp_path / "x.adept")) == everything(adept.capture(loss))


def test_a_second_derivative():
    with adept.record():
        w = adept.tensor([1.0, 2], requires_grad=True)
        (slope,) = adept.autograd.grad(nn.functional.gelu(w**3).sum(), w, create_graph=True)
        kept = adept.capture((slope * slope).sum())
    assert kept.pass_titles and kept.gradient_names
    assert everything(reloaded(kept)) == everything(kept)


class Fragile(adept.autograd.Function):
    @staticmethod
    def forward(ctx, x, fails):
        ctx.fails = fails
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        if ctx.fails:
            raise OSError("no /home/ada/table.npy")
        return gradient * 2, None


def test_a_pass_that_failed_and_no_folder_in_the_file():
    with adept.record():
        w = adept.ones(2, requires_grad=True)
        loss = Fragile.apply(w * len("/home/ada/x.npy"), True).sum()
    kept = adept.capture(loss)
    assert kept.failure is not None
    assert everything(reloaded(kept)) == everything(kept)
    content = files.as_bytes(kept)
    assert b"/home/ada" not in content and str(Path(__file__).parent).encode() not in content
    assert reloaded(kept).calls[0].site.source.file == "test_saving.py"


def test_a_custom_function_keeps_its_source_and_is_not_offered():
    with adept.record():
        loss = Fragile.apply(adept.ones(2, requires_grad=True), False).sin().sum()
    model = ViewModel(reloaded(adept.capture(loss)))
    built_in, custom = (plain(ask(model, f"backward:{step}")["html"]) for step in (2, 3))
    assert "Check this step" in built_in and "agrees" in ask(model, "check:2")["html"]
    assert "Check this step" not in custom and "gradient * 2" in custom
    assert "cannot be run here" in ask(model, "check:3")["html"]


def test_another_process_needs_no_model_and_opens_no_source_file(tmp_path):
    kept = files.mixed()
    kept.save(tmp_path / "x.adept")
    (tmp_path / "files.py").write_text("raise SystemExit('imported')\n" * 200)
    program = """
import os, sys, adept
opened = []
sys.addaudithook(lambda event, args: event == "open" and opened.append(str(args[0])))
print(adept.viz.graph("x.adept").svg(), *adept.diagnose("x.adept"), sep="\\n")
assert "torch" not in sys.modules
assert not {"files.py", os.path.abspath("files.py")} & set(opened)
"""
    done = subprocess.run(
        [sys.executable, "-c", program],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(Path(adept.__file__).parents[1]), "PYTHONUTF8": "1"},
        capture_output=True,
        encoding="utf-8",
    )
    assert done.stderr == ""
    assert done.stdout == "\n".join([viz.graph(kept).svg(), *map(str, adept.diagnose(kept)), ""])


def test_the_sample_of_format_1_opens():
    """It is `files.mixed("cuda")` with `max_mib=0.001`. Never write it again: add another."""
    loaded = adept.load_pass(SAMPLE)
    model = ViewModel(loaded)
    assert repr(loaded).startswith("<Pass from loss: 22 steps; incomplete")
    assert [(f.kind, f.op, f.source.label) for f in adept.diagnose(loaded)][:1] == [
        ("non_finite_grad", "sqrt", "files.py")
    ]
    np.testing.assert_array_equal(loaded.value("row")[1], [0, 0, 0])
    assert card(viz.graph(loaded, depth=9).svg(), "h")["device"] == "cuda:0"
    summarised = [value for value in loaded.values if value.data.summary]
    assert summarised and all(value.data.summary.grid.shape[1] == 30 for value in summarised)
    np.testing.assert_array_equal(loaded.grad("table").sum(1), [32, 32] + [0] * 30)
    assert all(step.call.op in loaded.evaluator.ops for step in loaded.steps)
    assert "agrees" in ask(model, "check:1")["html"]
    everything(loaded)


def test_the_sample_with_loops_and_an_earlier_gradient_opens():
    """It is `files.looped()`."""
    loaded = adept.load_pass(SAMPLE.with_name("format-1-loops.adept"))
    np.testing.assert_array_equal(loaded.grad("w"), files.looped().grad("w"))
    inner, turn = loaded.calls[-3].turn
    outer, outer_turn = inner.within
    assert (inner.header, turn, outer.turns, outer_turn) == ("for _ in range(4)", 4, 3, 3)
    assert ".grad already had ‖1.4‖" in all_text(viz.graph(loaded).svg())
    everything(loaded)


def test_arrays_and_their_views_are_stored_once():
    with adept.record():
        w = adept.randn(200, 300, requires_grad=True)
        x = adept.ones(1, 300)
        loss = (x @ w.T).sum() + w.reshape(300, 200)[0].sum().detach()
    kept = adept.capture(loss)
    assert len(files.as_bytes(kept)) < 2.2 * w.numel() * 4  # its value and its gradient
    np.testing.assert_array_equal(reloaded(kept).value("w.T"), w.detach().numpy().T)
    np.testing.assert_array_equal(reloaded(kept).grad("w"), kept.grad("w"))


def test_small_arrays_share_an_entry(tmp_path):
    with adept.record():
        x = adept.tensor(0.5, requires_grad=True)
        y = x * 1
        for _ in range(1000):
            y = (y + x).sin()
    kept = adept.capture(y)
    kept.save(tmp_path / "x.adept")
    assert len(files.read(tmp_path / "x.adept")[1]) == 1
    assert adept.load_pass(tmp_path / "x.adept").grad("x") == kept.grad("x")


def row_by_row(turns, device):
    adept.manual_seed(0)
    with adept.record():
        x = adept.randn(turns, 256, device=device, requires_grad=True)
        out = adept.zeros(turns, 256, device=device)
        for turn in range(turns):
            out[turn] = x[turn].sin()
        loss = (out * out).sum()
    return adept.capture(loss)


def test_a_loop_over_rows_takes_room_in_proportion_to_its_turns(device):
    short, long = row_by_row(30, device), row_by_row(120, device)
    assert len(files.as_bytes(long)) < 5 * len(files.as_bytes(short))
    for loaded in (reloaded(short), reloaded(reloaded(short))):
        pairs = [(a.data, b.data) for a, b in zip(loaded.values, short.values, strict=True)]
        for found, expected in (*pairs, *zip(loaded.gradients, short.gradients, strict=True)):
            assert found.is_whole == (expected.placed() is not None)
            if found.is_whole:
                array, on = expected.placed()
                np.testing.assert_array_equal(found.placed()[0], on._backend.download(array))
        assert viz.graph(loaded).svg() == viz.graph(short).svg()


def test_scopes_nested_beyond_the_recursion_limit():
    with adept.record(), contextlib.ExitStack() as stack:
        for _ in range(1500):
            stack.enter_context(adept.scope("s"))
        loss = adept.ones(2, requires_grad=True).sum()
    assert reloaded(adept.capture(loss)).calls[0].scope.path == "/".join("s" * 1500)


def tied_weights(device):
    adept.manual_seed(0)
    with adept.record():
        w = adept.randn(128, 128, device=device, requires_grad=True)
        x = adept.randn(64, 128, device=device)
        h = (x @ w).tanh() @ w
        big = adept.zeros(160, 128, device=device, requires_grad=True)
        loss = h.mean() + big.sqrt().sum()
    return adept.capture(loss)


def test_with_no_room_every_card_keeps_its_numbers(device):
    kept = tied_weights(device)
    small = reloaded(kept, max_mib=0)
    assert len(files.as_bytes(kept, max_mib=0)) < len(files.as_bytes(kept)) / 4
    assert cards(viz.graph(small).svg()) == cards(viz.graph(kept).svg())
    assert adept.diagnose(small) == adept.diagnose(kept) != []
    assert small.value("loss") == kept.value("loss")
    with pytest.raises(NotKeptError, match="max_mib=0"):
        small.grad("w")
    w = small.named("w")
    total = summary_of(small.flow.gradient_data(w, 2))
    assert total.norm == pytest.approx(np.linalg.norm(kept.grad("w")), rel=1e-5)
    step = next(small.flow.step_of[call] for call in small.calls if call.op.name == "matmul")
    assert "Check this step" not in ask(ViewModel(small), f"backward:{step}")["html"]
    assert everything(reloaded(small)) == everything(small)


def test_what_a_finding_points_at_is_kept_whole_first():
    kept = tied_weights("cpu")
    small = reloaded(kept, max_mib=0.25)
    np.testing.assert_array_equal(small.grad("big"), kept.grad("big"))
    np.testing.assert_array_equal(small.value("big"), kept.value("big"))
    with pytest.raises(NotKeptError):
        small.value("x")  # although it is smaller


@pytest.mark.parametrize("max_mib", [-1, float("nan"), "1", True])
def test_a_bad_limit_leaves_the_old_file(max_mib, tmp_path):
    (tmp_path / "x.adept").write_text("old")
    with pytest.raises(ValueError, match="max_mib"):
        neuron().save(tmp_path / "x.adept", max_mib=max_mib)
    assert (tmp_path / "x.adept").read_text() == "old"


def test_a_graph_too_large_for_the_header_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("adept.backend.array_files._LARGEST_HEADER", 500)
    with pytest.raises(ValueError, match="Capture a shorter pass"):
        neuron().save(tmp_path / "x.adept")
    assert not list(tmp_path.iterdir())


def test_an_interrupted_save_leaves_the_old_file(tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    (tmp_path / "x.adept").write_text("old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        neuron().save(tmp_path / "x.adept")
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("x.adept", "old")]


def test_views_and_figures_write_a_pass_and_take_its_path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    kept = neuron()
    view = viz.backward(kept)
    view.save("~/view.adept")
    viz.graph("~/view.adept").save(tmp_path / "figure.adept")
    loaded = viz.backward(tmp_path / "figure.adept")
    assert scene(loaded) == scene(view) | {"touch": None}  # a file has no branches to check
    assert request(loaded, kind="run", condition="step.op == 'tanh'", step=0)["step"] == 2
    loaded.select("h")
    loaded.selected.zero_()
    assert loaded.selected.item() == kept.value("h") != 0
    with pytest.raises(TypeError, match="takes no gradient="):
        viz.graph("~/view.adept", gradient=adept.tensor(1.0))
    with pytest.raises(FileNotFoundError, match="absent"):
        adept.diagnose(tmp_path / "absent.adept")
    view.close()
    loaded.close()


def test_a_watch_writes_the_iteration_that_went_wrong(tmp_path):
    model = nn.Linear(2, 1)
    with viz.watch(model) as watch:
        for scale in (1.0, 0.0, 1.0):
            model.zero_grad()
            (model(adept.ones(2)) * scale).square().sqrt().sum().backward()
    watch.save(tmp_path / "x.adept")
    assert [finding.op for finding in adept.diagnose(tmp_path / "x.adept")] == ["sqrt"]
    assert viz.graph(tmp_path / "x.adept").svg() == watch.graph().svg()
    assert "NaN" in all_text(watch.graph().svg())


def test_a_sum_that_a_step_received_whole_is_whole_although_its_parts_are_not():
    with adept.record():
        y = adept.randn(200, 200, requires_grad=True) * 2
        kept = adept.capture((y.sin() + y.cos() + y.tanh()).sum())
    loaded = reloaded(kept, max_mib=1.55)
    assert not all(part.is_whole for part in loaded.flow.parts(loaded.named("y"), 3))
    np.testing.assert_array_equal(loaded.grad("y"), kept.grad("y"))


def test_a_limit_is_not_blamed_for_what_was_never_recorded():
    w = adept.randn(200, 200, requires_grad=True)
    loaded = reloaded(adept.capture(((w + 1) + 2).sum()), max_mib=0)
    with pytest.raises(NotKeptError, match="already lacked"):
        loaded.value("w + 1")


def test_each_modules_result_has_a_name():
    model, x = nn.Sequential(nn.Linear(2, 3), nn.ReLU(), nn.Linear(3, 3)), adept.randn(4, 2)
    with adept.record():
        kept = adept.capture(model(x).sum())
    for record in (kept, reloaded(kept)):
        for count in (1, 2, 3):
            np.testing.assert_array_equal(
                record.value(f"{count - 1}.out"), model[:count](x).numpy()
            )
        assert record.grad("2.out").tolist() == [[1] * 3] * 4


def test_a_pass_is_not_saved_as_a_picture_or_as_text(tmp_path):
    with pytest.raises(ValueError, match=r"viz\.graph"):
        neuron().save(tmp_path / "p.html")
    with pytest.raises(TypeError, match="binary file"):
        neuron().save(io.StringIO())
    assert not list(tmp_path.iterdir())
