import io
import sys

import numpy as np
import pytest

import adept
from adept import nn
from adept.onnx import NoOnnxForm
from adept.tracing import TracerWarning, trace, tracing_state
from adept.utils.checkpoint import checkpoint
from tests.programs.samples import FOLLOWED
from tests.support import workloads

pytestmark = [pytest.mark.usefixtures("runtime"), pytest.mark.filterwarnings("error")]


def noise(*shape, seed=0, requires_grad=False):
    values = np.random.default_rng(seed).standard_normal(shape).astype("float32")
    return adept.tensor(values, requires_grad=requires_grad)


def assert_close(found, *expected):
    for ours, tensor in zip(found.values(), expected, strict=True):
        np.testing.assert_allclose(ours, tensor.detach().cpu().numpy(), rtol=1e-4, atol=1e-4)


def names(items):
    return [each.name for each in items]


INPUTS = {
    "mlp": lambda seed: noise(2, 784, seed=seed),
    "cnn": lambda seed: noise(2, 1, 28, 28, seed=seed),
    "transformer": lambda seed: adept.tensor(np.random.default_rng(seed).integers(0, 256, (2, 64))),
}


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("name", INPUTS)
def test_workloads(name, training, runtime, tmp_path):
    model, path = getattr(workloads, name)(adept, batch=2)[1].train(training), tmp_path / "m.onnx"
    state = {key: tensor.tolist() for key, tensor in model.named_buffers()}
    adept.onnx.export(model, (INPUTS[name](1),), path, input_names=["x"], output_names=["scores"])
    assert {key: tensor.tolist() for key, tensor in model.named_buffers()} == state
    graph = runtime.load(path.read_bytes()).graph
    assert (names(graph.input), names(graph.output)) == (["x"], ["scores"])
    assert set(names(graph.initializer)) - set(state) == set(dict(model.named_parameters()))
    assert_close(runtime.run(path.read_bytes(), INPUTS[name](2)), model(INPUTS[name](2)))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers(kind, runtime):
    model, file = kind(3, 4, num_layers=2, bidirectional=True), io.BytesIO()
    adept.onnx.export(model, noise(5, 2, 3), file)
    out, state = model(x := noise(5, 2, 3, seed=1))
    states = state if kind is nn.LSTM else [state]
    assert_close(runtime.run(file.getvalue(), x), out, *states)
    assert set(names(runtime.load(file.getvalue()).graph.initializer)) == set(model.state_dict())


@pytest.mark.parametrize("is_computed", [False, True])
def test_a_backward_stage_adds_up_the_shares_of_a_recurrent_weight(is_computed, runtime):
    model = nn.LSTM(3, 4).requires_grad_(False)
    weight = noise(16, 4).requires_grad_()

    def run(x, weight):
        return adept.func.functional_call(model, {"weight_hh_l0": weight}, (x,))[0]

    traced, y = trace(run, (noise(3, 2, 3), weight * 1 if is_computed else weight), num_backwards=1)
    y.sum().backward()
    x, incoming = noise(3, 2, 3, seed=1), noise(*y.shape)
    found = runtime.run(traced.export(), x, weight, incoming)
    assert_close(found, y := run(x, weight), *adept.autograd.grad(y, weight, incoming))


@pytest.mark.parametrize("opset", [18, 21])
@pytest.mark.parametrize("name", INPUTS)
def test_a_backward_stage_gives_the_gradients(name, opset, runtime):
    model = getattr(workloads, name)(adept, batch=2)[1]
    traced, y = trace(model, INPUTS[name](1), num_backwards=1)
    y.square().mean().backward()  # the loss is no part of the trace
    x, incoming = INPUTS[name](2), noise(*y.shape) / y.numel() ** 0.5
    found = runtime.run(traced.export(opset=opset), x, incoming)
    model.zero_grad()
    (y := model(x)).backward(incoming)
    expected = {"output": y, **{f"grad_{n}": p.grad for n, p in model.named_parameters()}}
    assert set(found) == set(expected)
    assert_close(found, *[expected[key] for key in found])


def test_gradients_from_outside_are_inputs_in_the_order_of_the_outputs(runtime):
    def f(x):
        hidden = x.tanh()
        return hidden, hidden * x

    traced, (a, b) = trace(f, noise(3, requires_grad=True) * 2, num_backwards=1)
    (a[1:].sum() + (a * b).sum()).backward(retain_graph=True)
    assert traced.is_complete
    traced, (a, b) = trace(f, noise(3, requires_grad=True) * 2, num_backwards=1)
    (a * b).sum().backward()
    content = traced.export(input_names=["x"], output_names=["a", "b"])
    assert names(runtime.load(content).graph.input) == ["x", "grad_a", "grad_b"]
    x, seeds = noise(3, seed=1, requires_grad=True), [noise(3, seed=2), noise(3, seed=3)]
    assert_close(runtime.run(content, x, *seeds), *f(x), *adept.autograd.grad(f(x), x, seeds))


def test_hooks_and_checkpoints_are_part_of_a_stage(runtime):
    def f(x):
        y = checkpoint(lambda x: x.sin() * x, x, use_reentrant=False)
        y.register_hook(lambda grad: grad * 3)
        return y.exp()

    traced, y = trace(f, noise(3, requires_grad=True), 1)
    y.sum().backward()
    x, seed = noise(3, seed=1, requires_grad=True), noise(3, seed=2)
    assert_close(runtime.run(traced.export(), x, seed), f(x), *adept.autograd.grad(f(x), x, seed))


def test_a_recorded_block_exports_with_scopes_in_the_names(runtime, device):
    model, x = nn.Sequential(nn.Linear(3, 2), nn.Tanh()).to(device), noise(4, 3).to(device)
    with adept.record() as traced, adept.scope("net"):
        model(x)
    content = traced.export()
    graph = runtime.load(content).graph
    assert names(graph.node)[:2] == ["net/0/Gemm", "net/1/Tanh"]
    assert names(graph.initializer) == ["0.weight", "0.bias"]
    assert_close(runtime.run(content, x * 2), model(x * 2))


def test_initializers_can_be_replaced(runtime):
    traced, _ = trace(nn.Linear(2, 1), x := adept.ones(1, 2))
    content = traced.export({"weight": adept.tensor([[2.0, 3.0]]), "bias": np.array([1.0])})
    assert runtime.run(content, x)["output"].tolist() == [[6]]


@pytest.mark.parametrize("function", FOLLOWED)
def test_writes_without_history_are_followed(function, runtime):
    traced, _ = trace(function, noise(3, requires_grad=True))
    x = noise(3, seed=1, requires_grad=True) * 9
    assert_close(runtime.run(traced.export(), x), function(x))


class Softsign(adept.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return adept.tensor(x.numpy() / (1 + abs(x.numpy())))


def test_added_nodes_stand_for_python(runtime):
    def f(x):
        y = Softsign.apply(x).clamp(min=0) + 0.5 * Softsign.apply(x).clamp(max=0)
        if (traced := tracing_state(x)) is not None:
            inner = traced.add_node("Softsign", [traced.value_of(x)])
            traced.set_value(y, traced.add_node("LeakyRelu", [inner], alpha=0.5))
        return y * 2

    content = trace(f, noise(5))[0].export()
    kinds = [node.op_type for node in runtime.load(content).graph.node]
    assert kinds == ["Softsign", "LeakyRelu", "Constant", "Mul", "Identity"]
    assert_close(runtime.run(content, noise(5, seed=1)), f(noise(5, seed=1)))


def standing_in(kind, **attributes):
    def f(x):
        traced, y = tracing_state(x), x + 1
        traced.set_value(y, traced.add_node(kind, [traced.value_of(x)], **attributes))
        return y

    return f


@pytest.mark.parametrize(
    "model, options, error, message",
    [
        (adept.exp, {"opset_version": 9}, ValueError, "opset 9 is not supported. Choose 18 to"),
        (nn.Linear(2, 2), {"initializers": {"w": 1}}, ValueError, "'w'. There are: weight, bias"),
        (nn.Linear(2, 2), {"initializers": {"bias": [1]}}, ValueError, r"shape \(2,\), but"),
        (nn.Linear(2, 2), {"input_names": ["bias"]}, ValueError, "belongs to a parameter"),
        (adept.exp, {"input_names": ["a", "b"]}, ValueError, "2 names for 1 input"),
        (adept.exp, {"input_names": ["a"], "output_names": ["a"]}, ValueError, "given twice"),
        (adept.exp, {"input_names": "x"}, TypeError, "list of strings"),
        (lambda x: x.inverse(), {}, NoOnnxForm, r"^inv at test_export.py, line \d+ .*x.inverse"),
        (Softsign.apply, {}, NoOnnxForm, "^Softsign at test_export.py"),
        (standing_in("Rellu"), {}, NoOnnxForm, "no operator Rellu"),
        (standing_in("Relu", slope=2), {}, NoOnnxForm, "slope"),
        (standing_in("ReduceSum"), {}, NoOnnxForm, "set_value let it stand for"),
    ],
)
def test_a_failed_export_explains_and_leaves_the_file_alone(
    model, options, error, message, tmp_path
):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    with pytest.raises(error, match=message):
        adept.onnx.export(model, noise(2, 2), path, **options)
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() == b"old"


def test_what_the_export_rounds_is_warned_of():
    with pytest.warns(TracerWarning, match="no float64 Erf"):
        adept.onnx.export(lambda x: x.double().erf(), noise(3), io.BytesIO())


def test_missing_stages_are_warned_of():
    traced, _y = trace(adept.exp, noise(3, requires_grad=True), 1)
    with pytest.warns(TracerWarning, match="0 of the trace's 1 backward"):
        traced.export()


def test_a_mask_may_fill_any_number_of_elements_but_must_select_as_many_as_it_did(runtime):
    def fill(x):
        y = x.clone()
        y[y > 0] = 7.0
        return y

    x, other = adept.tensor([1.0, -1.0, -2.0]), adept.tensor([1.0, 2.0, -2.0])
    assert_close(runtime.run(trace(fill, x)[0].export(), other), fill(other))
    with pytest.raises(Exception, match=r"cannot be reshaped|selects another number"):
        runtime.run(trace(lambda x: x[x > 0].mean(), x)[0].export(), other)


def test_work_grows_in_step_with_the_number_of_ops():
    def calls(length):
        def unrolled(x):
            table = x.new_zeros(x.shape)
            for at in range(length):
                table[at] = (x[at] + table[at - 1]).tanh()
            return table

        count = 0

        def counter(frame, event, argument):
            nonlocal count
            count += 1

        sys.setprofile(counter)
        try:
            traced, y = trace(unrolled, noise(length, 2, requires_grad=True), 1)
            y.sum().backward()
            traced.export(), traced.replay(noise(length, 2)), str(traced)
        finally:
            sys.setprofile(None)
        return count

    calls(2)  # imports
    assert calls(80) < 4.3 * calls(20)


def test_a_gradient_managers_backward_is_a_stage(runtime):
    x = noise(3)
    manager = adept.autograd.GradManager().attach([x])
    with adept.record(num_backwards=1) as traced, manager:
        manager.backward(x.sin())
    other, seed = noise(3, seed=1), noise(3, seed=2)
    assert_close(runtime.run(traced.export(), other, seed), other.sin(), seed * other.cos())


def test_an_incoming_gradient_is_named_after_an_output_that_passes_it_on():
    traced, y = trace(lambda x: x.sin() + x.cos(), noise(2, requires_grad=True), num_backwards=1)
    y.square().sum().backward()
    model = pytest.importorskip("onnx").load_from_string(traced.export(output_names=["y"]))
    assert [each.name for each in model.graph.input] == ["input", "grad_y"]


def _in_half_precision(function, x):
    with adept.autograd.graph.saved_tensors_hooks(adept.Tensor.half, adept.Tensor.float):
        return function(x)


def _on_the_cpu(function, x):
    with adept.autograd.graph.save_on_cpu():
        return function(x)


@pytest.mark.parametrize("run", [checkpoint, _in_half_precision, _on_the_cpu])
def test_how_activations_are_saved_changes_neither_export_nor_replay(run, runtime, device):
    layer, large = nn.Linear(4, 4).to(device), adept.tensor([2**24 + 1], device=device)

    def block(x):
        y, table = layer(x), adept.full((3, 4), 0.1, device=device)
        table[0] = y[0]
        picked = y.detach()[adept.arange(3, device=device) > 0]
        return table + y[:0].sum(0), picked, x / large, large % 2

    example, x = noise(3, 4).to(device), noise(3, 4, seed=1).to(device)
    traced, _ = trace(lambda x: run(block, x), example)
    assert traced.export() == trace(block, example)[0].export()
    assert_close(runtime.run(traced.export(), x), *block(x))
    assert all(map(adept.equal, traced.replay(x), block(x)))
