import pytest

import adept
from adept import nn
from adept.tracing import is_tracing, trace, tracing_state


def ops(traced, stage=None):
    return [node.op for node in traced.graph().nodes if stage in (None, node.stage)]


def test_scopes_join_and_the_root_cannot_be_popped():
    x = adept.ones(2)
    with adept.record() as traced:
        traced.push_scope("outer")
        y = x + 1
        traced.push_scope("inner")
        with adept.scope("block"):
            y = y * 2
            with pytest.raises(RuntimeError, match="'outer/inner/block' was not entered"):
                traced.pop_scope()
        traced.pop_scope()
        traced.pop_scope()
        y.exp()
        with pytest.raises(RuntimeError, match="root scope"):
            traced.pop_scope()
        traced.push_scope("left open")  # the block's end closes it
    assert [node.scope for node in traced.graph().nodes] == ["outer", "outer/inner/block", ""]
    with pytest.raises(RuntimeError, match="only while the trace is recording"):
        traced.push_scope("late")


def test_inputs_were_made_outside_and_outputs_are_unused():
    def shifted(t):
        return t + adept.arange(3)

    x, w = adept.ones(3) * 2, adept.ones(3, requires_grad=True)
    with adept.record() as traced:
        before = [traced.value_of(x), traced.value_of(w)]
        x = shifted(x * w)[[0, 1]] - adept.ones(2)
        total, top = x.sum(), x.max()
    graph = traced.graph()
    assert graph.inputs == before
    assert graph.outputs == [traced.value_of(total), traced.value_of(top)]
    assert ops(traced) == ["mul", "add", "index", "sub", "sum", "max"]
    assert graph.nodes[0].source.text.startswith("x = shifted")


def test_inputs_are_told_by_when_they_were_made_and_not_where():
    def made():
        return adept.ones(2)

    x = made()
    with adept.record() as traced:
        x * made()
    assert traced.graph().inputs == [traced.value_of(x)]


def test_a_graph_describes_its_values():
    layer, x = nn.Linear(3, 2), adept.ones(4, 3)
    with adept.record() as traced:
        y = layer(x) * 2
        added = traced.add_node("Relu", [traced.value_of(y)])
        assert (added.shape, added.dtype, added.device, added.name) == (None,) * 4
        traced.set_value(y, added)
    linear, mul, relu = traced.graph().nodes
    assert mul.inputs == [*linear.outputs, 2] and relu.outputs == [added]
    assert (added.shape, added.dtype, added.device) == ((4, 2), adept.float32, x.device)
    assert repr(linear.inputs[1]) == "<GraphValue weight: float32[2, 3] cpu>"
    assert traced.graph() == traced.graph()


def test_a_trace_with_no_ops_yet_is_true():
    trace(lambda x: x + 1 if tracing_state(x) else pytest.fail("taken for None"), adept.ones(1))


def test_printing_lists_a_node_a_line(device):
    model = nn.Sequential(nn.Linear(3, 2)).to(device)
    traced, _ = trace(lambda x: model(x).sum(1) > 0, adept.ones(4, 3, device=device))
    assert str(traced).replace(model[0].weight.device.label, "D").splitlines() == [
        "stage 0",
        "  input %0: float32[4, 3] D",
        "  constant %1: float32[2, 3] D  # 0.weight",
        "  constant %2: float32[2] D  # 0.bias",
        "  %3: float32[4, 2] D = linear(%0, %1, %2)  # 0",
        "  %4: float32[4] D = sum(%3, dims=(1,), keepdim=False)",
        "  %5: bool[4] D = gt(%4, 0)",
        "  return %5",
    ]


def test_stages_are_recorded_when_backward_runs_and_only_once():
    x = adept.tensor([1.0, 2.0], requires_grad=True)
    with adept.record(num_backwards=2) as traced:
        y = x.sin().sum()
    assert not traced.is_complete and ops(traced, 1) == []
    (slope,) = adept.autograd.grad(y, x, create_graph=True)
    assert ops(traced, 1) == ["expand", "cos", "mul"]
    adept.autograd.grad(y, x, create_graph=True)  # the first derivative again
    assert not traced.is_complete and len(ops(traced)) == 5
    slope.sum().backward(retain_graph=True)  # it starts outside the trace
    assert traced.is_complete and ops(traced, 2) == ["mul", "sin", "neg", "mul"]
    text = str(traced)
    slope.sum().backward()
    assert str(traced) == text
    assert x.grad.tolist() == pytest.approx((-2 * x.sin()).tolist())


def test_a_backward_inside_the_block_is_a_stage_too():
    x = adept.ones(2, requires_grad=True)
    with adept.record(2) as traced:
        (slope,) = adept.autograd.grad(x.exp().sum(), x, create_graph=True)
        slope.mean().backward()
    assert traced.is_complete
    assert (ops(traced, 0), ops(traced, 1)) == (["exp", "sum"], ["expand", "mul", "mean"])


def test_a_backward_through_something_else_is_no_stage():
    x = adept.ones(2, requires_grad=True)
    other = x.sum()
    with adept.record(1) as traced:
        y = x.exp()
        other.backward()
    assert not traced.is_complete
    y.sum().backward()
    assert ops(traced, 1) == ["mul"]


def test_a_backward_that_fails_is_no_stage():
    x = adept.ones(2, requires_grad=True)
    traced, y = trace(lambda x: x.exp().sum(), x, 1)
    with x.register_hook(lambda grad: 1 / 0), pytest.raises(ZeroDivisionError):
        y.backward(retain_graph=True)
    assert not traced.is_complete
    y.backward()
    assert traced.is_complete and ops(traced, 1) == ["expand", "mul"]


def test_an_incomplete_trace_expires_with_its_graph():
    x = adept.ones(2, requires_grad=True)
    traced, y = trace(adept.exp, x, num_backwards=1)
    assert not traced.is_expired
    del y
    assert traced.is_expired and not traced.is_complete
    assert str(traced) == repr(traced) == "<expired Trace>"
    for method, args in [
        ("graph", ()), ("replay", (x,)), ("value_of", (x,)), ("pop_scope", ()), ("export", ()),
        ("push_scope", ("a",)), ("add_node", ("Relu", [])), ("set_value", (x, None)),
    ]:  # fmt: skip
        with pytest.raises(RuntimeError, match="has expired"):
            getattr(traced, method)(*args)


def test_it_expires_when_backward_frees_what_a_later_stage_needs():
    traced, y = trace(lambda x: x.exp().sum(), adept.ones(2, requires_grad=True), 2)
    y.backward()
    assert traced.is_expired


@pytest.mark.parametrize("num_backwards", [0, 1])
def test_a_complete_trace_never_expires(num_backwards):
    traced, y = trace(lambda x: x.exp().sum(), adept.ones(2, requires_grad=True), num_backwards)
    y.backward()
    del y
    assert traced.is_complete and not traced.is_expired


def test_tracing_state_is_the_innermost_trace_that_has_seen_a_tensor():
    x, other = adept.ones(2), adept.ones(2)
    assert not is_tracing() and tracing_state(x) is None
    with adept.record() as outer:
        y = x + 1
        with adept.record() as inner:
            z = x * 2
            assert tracing_state(z) is inner and tracing_state(y) is outer
        assert is_tracing() and is_tracing(other, y) and not is_tracing(other)
    assert not is_tracing(y)


def test_bad_arguments_are_explained():
    x = adept.ones(2)
    with pytest.raises(ValueError, match="cannot be negative"):
        adept.record(-1)
    with pytest.raises(TypeError, match="num_backwards is an int"):
        adept.record(1.5)
    with pytest.raises(ValueError, match="same tensor"):
        trace(adept.add, (x, x))
    with pytest.raises(TypeError, match="must return a tensor"):
        trace(lambda x: None, x)
    with adept.record() as first:
        foreign = first.value_of(x + 1)
    with pytest.raises(ValueError, match="no part in the trace"):
        first.value_of(adept.ones(1))
    with adept.record() as traced:
        with pytest.raises(TypeError, match="value_of"):
            traced.add_node("Relu", [x])
        with pytest.raises(ValueError, match="another trace"):
            traced.add_node("Relu", [foreign])
        with pytest.raises(ValueError, match=r"shape \(3,\)"):
            traced.set_value(adept.ones(3), traced.value_of(x))
