import copy
import functools
import io

import numpy as np
import pytest

import adept
from adept import nn
from adept.tracing import trace
from tests.programs.samples import FOLLOWED, REFUSED_OR_FOLLOWED, last, traced_either_way


def example(device="cpu", requires_grad=True):
    return adept.tensor([1.0, 2.0, 0.5], device=device, requires_grad=requires_grad)


def another(device="cpu", requires_grad=True):
    return adept.tensor([-4.0, 7.0, 3.0], device=device, requires_grad=requires_grad)


def test_other_tensors_are_frozen(device):
    model = nn.Linear(3, 2).to(device)
    traced, _ = trace(model, example(device))
    expected = model(another(device)).tolist()
    with adept.no_grad():
        model.weight[0] = 5.0
        model.bias.zero_()
    assert traced.replay(another(device)).tolist() == expected


def test_an_earlier_clone_of_an_argument_is_a_constant():
    x = example(requires_grad=False)
    twin = x.clone()
    traced, _ = trace(lambda x: x.clone() - twin, x)
    assert traced.replay(x + 1).tolist() == [1, 1, 1]


def test_a_constant_keeps_its_digits_however_it_was_promoted():
    big = adept.tensor([2**40 + 1] * 3)
    traced, _ = trace(lambda x: (x * big, x.long() + big), example())
    assert traced.replay(another())[1].tolist() == (another().long() + big).tolist()


def test_arguments_and_results_keep_their_structure():
    def f(x, pair, scale):
        return {"sum": x + pair[0], "rest": (pair[1] * scale, x, "note")}

    traced, _ = trace(f, (example(), (example(), example()), 3))
    x = another()
    found = traced.replay(x, (x, x), 3)
    assert found["sum"].tolist() == [-8, 14, 6] and found["rest"][0].tolist() == [-12, 21, 9]
    assert found["rest"][1] is x and found["rest"][2] == "note"
    with pytest.raises(TypeError, match="Argument 2 is 4, but was traced as 3"):
        traced.replay(x, (x, x), 4)


def test_a_recorded_block_replays_from_its_inputs():
    x, w = example(), another()
    with adept.record() as traced:
        (x * w).sum()
    assert traced.replay(w, w).item() == 74


def test_a_replay_can_be_differentiated():
    class Double(adept.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return adept.tensor(x.numpy() * 2)

        @staticmethod
        def backward(ctx, grad):
            return grad * 10

    def f(x):
        with adept.no_grad():
            cut = x * 1
        return (Double.apply(x) * cut).sum()

    x = another()
    y = trace(f, example())[0].replay(x)
    y.backward()
    assert y.item() == 148 and x.grad.tolist() == [-40, 70, 30]


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("function", FOLLOWED)
def test_writes_without_history_are_followed(function, requires_grad):
    traced, _ = trace(function, example(requires_grad=requires_grad))
    x = another(requires_grad=requires_grad)
    np.testing.assert_allclose(traced.replay(x).tolist(), function(x).tolist(), rtol=1e-6)


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("function", REFUSED_OR_FOLLOWED)
def test_no_write_is_frozen_silently(function, requires_grad):
    traced, _ = trace(function, example(requires_grad=requires_grad))
    x = another(requires_grad=requires_grad)
    try:
        found = traced.replay(x)
    except RuntimeError as error:
        assert "samples.py, line" in str(error) and "cannot follow" in str(error)
    else:
        assert found.tolist() == function(x).tolist()


def test_inputs_of_another_kind_are_refused(gpu):
    traced, _ = trace(adept.exp, example())
    with pytest.raises(RuntimeError, match=r"shape \(3,\), but has shape \(4,\)"):
        traced.replay(adept.ones(4))
    with pytest.raises(RuntimeError, match=r"dtype .*float32, but has dtype .*float64"):
        traced.replay(example().double())
    with pytest.raises(RuntimeError, match="device cpu, but has device cuda:0"):
        traced.replay(example(gpu))
    with pytest.raises(TypeError, match="1 inputs, but got 2"):
        traced.replay(example(), example())


def test_what_depends_on_the_data_is_not_taken_on_trust():
    traced, _ = trace(lambda x: x[x > 0].mean(), example())
    with pytest.raises(RuntimeError, match=r"gave shape \(3,\) when it was traced"):
        traced.replay(another())


def test_replay_runs_the_ops_that_a_node_stands_for_if_there_are_any():
    def f(x, make):
        traced, y = adept.tracing.tracing_state(x), make(x)
        traced.set_value(y, traced.add_node("Neg", [traced.value_of(x)]))
        return y + 1

    assert trace(lambda x: f(x, adept.neg), example())[0].replay(another()).tolist() == [5, -6, -2]
    traced, _ = trace(lambda x: f(x, lambda x: adept.zeros(3)), example())
    with pytest.raises(RuntimeError, match="add_node"):
        traced.replay(another())


def test_an_embedding_that_shortens_its_rows_is_refused(device):
    model, ids = nn.Embedding(5, 3, max_norm=0.1).to(device), adept.tensor([0, 1], device=device)
    for _ in range(2):  # the second time, the rows are short already
        traced, _ = trace(model, ids)
        for use in (traced.export, functools.partial(traced.replay, ids + 2)):
            with pytest.raises(RuntimeError, match="cannot follow"):
                use()


class Halve(adept.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x)
        return x.div_(2)

    @staticmethod
    def backward(ctx, grad):
        return grad / 2


@pytest.mark.parametrize("requires_grad", [False, True])
def test_a_function_that_marks_its_input_dirty_is_followed(requires_grad, device):
    def model(x):
        y = x * 4
        Halve.apply(y)
        return y + 1

    traced, _ = trace(model, example(device, requires_grad))
    x = another(device)
    y = traced.replay(x)
    assert y.tolist() == [-7, 15, 7]
    assert adept.autograd.grad(y.sum(), x)[0].tolist() == [2, 2, 2]


VIEWS = {
    "slice": lambda y: y[1:],
    "element": lambda y: y[0],
    "view of a view": lambda y: y.view(3, 1).T[:, :2],
    "detached": lambda y: y.detach()[1:],
}


@pytest.mark.parametrize("as_block", [False, True])
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("view", VIEWS)
def test_so_is_one_that_marks_a_view_dirty(view, requires_grad, as_block, device):
    def model(x):
        y = x * 4
        part, other = VIEWS[view](y), y[:2]
        before = y.sin()
        Halve.apply(part)
        return y * before + part.sum() + other.sum()

    traced = traced_either_way(model, example(device, requires_grad), as_block)
    x = another(device, requires_grad)
    found, expected = last(traced.replay(x)), model(x)
    assert found.tolist() == expected.tolist()
    if requires_grad:
        slopes = [adept.autograd.grad(y.sum(), x)[0].tolist() for y in (found, expected)]
        assert slopes[0] == pytest.approx(slopes[1])


def _loaded(tensors):
    file = io.BytesIO()
    adept.save(tensors, file)
    file.seek(0)
    return adept.load(file)


SHARING = {
    "detached": lambda whole: (whole, whole[0].detach()),
    "loaded": lambda whole: _loaded((whole[:, 1:], whole[0])),
    "copied": lambda whole: copy.deepcopy((whole, whole[0])),
    "numpy": lambda whole: (whole, adept.from_numpy(whole.numpy()[0])),
}
WRITES = {
    "copy_": lambda tensor, x: tensor.copy_(x),
    "mul_": lambda tensor, x: tensor.mul_(x),
    "setitem": lambda tensor, x: tensor.__setitem__((..., 1), x),
    "out": lambda tensor, x: adept.mul(adept.ones(tensor.shape), x, out=tensor),
    "uniform_": lambda tensor, x: tensor.uniform_(),
}
READS = {"op": lambda tensor, x: tensor * x, "number": lambda tensor, x: x * max(tensor.tolist())}


@pytest.mark.parametrize("read", READS)
@pytest.mark.parametrize("write", WRITES)
@pytest.mark.parametrize("sharing", SHARING)
def test_what_was_written_through_another_tensor_is_no_constant(sharing, write, read):
    written, other = SHARING[sharing](adept.ones(2, 3))

    def function(x):
        WRITES[write](written, x)
        return READS[read](other, x)

    traced, _ = trace(function, adept.tensor(2.0))
    with pytest.raises(RuntimeError, match="cannot follow"):
        traced.replay(adept.tensor(5.0))


def test_a_write_leaves_the_rest_of_a_numpy_array_constant():
    written, other = map(adept.from_numpy, np.ones((2, 3), "float32"))
    traced, _ = trace(lambda x: written.copy_(x) + other, example(requires_grad=False))
    assert traced.replay(another(requires_grad=False)).tolist() == [-3, 8, 4]
