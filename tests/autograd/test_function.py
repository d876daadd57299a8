import weakref

import pytest

import adept
from adept.autograd import Function
from adept.autograd.function import once_differentiable
from tests.autograd.helpers import assert_close, collector_off, explode, function, leaf, ramp
from tests.support.known_faults import case_function_returns_input
from tests.support.passes import pass_from


class Cube(Function):
    @staticmethod
    def forward(ctx, x, scale=1):
        ctx.save_for_backward(x)
        ctx.scale = scale
        return x * x * x * scale

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        return grad * 3 * x * x * ctx.scale, None


def saved_input_and_output(T):
    def forward(ctx, a, b):
        out = (a * b).exp()
        ctx.save_for_backward(a, None, b, out)
        return out

    def backward(ctx, grad):
        a, nothing, b, out = ctx.saved_tensors
        assert nothing is None
        return grad * out * b, grad * out * a

    a, b = leaf(ramp(2, 3), T=T), leaf(ramp(3), T=T)
    first = T.autograd.grad(
        function(forward, backward, T=T).apply(a * 1, b).sum(), [a, b], create_graph=True
    )
    (first[0].sum() + (first[1] * first[1]).sum()).backward()
    return [*first, a.grad, b.grad]


def setup_context_form(T):
    class Power(T.autograd.Function):
        @staticmethod
        def forward(x, n=3):
            return x**n

        @staticmethod
        def setup_context(ctx, inputs, output):
            ctx.save_for_backward(inputs[0])
            ctx.n = inputs[1]

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.n * ctx.saved_tensors[0] ** (ctx.n - 1), None

    x = leaf(ramp(3), T=T)
    (Power.apply(x) + Power.apply(x, n=2)).sum().backward()
    return [x.grad]


def unused_and_odd_outputs(T):
    seen = []

    def forward(ctx, x, materialize):
        ctx.set_materialize_grads(materialize)
        constant = x * 4
        ctx.mark_non_differentiable(constant)
        return x * 2, x * 3, constant, "text", x.long()

    def backward(ctx, *grads):
        seen.append(grads)
        return grads[0] * 2, None

    x = leaf(ramp(3), T=T)
    for materialize in (True, False):
        outputs = function(forward, backward, T=T).apply(x, materialize)
        assert outputs[3] == "text"
        seen.append([outputs[at].requires_grad for at in (0, 1, 2, 4)])
        (outputs[0] + outputs[2]).sum().backward()
    return [seen, x.grad]


def dirty(T):
    def forward(ctx, x):
        ctx.mark_dirty(x)
        x.mul_(x)
        ctx.save_for_backward(x)
        return x

    square_ = function(forward, lambda ctx, g: g * 2 * ctx.saved_tensors[0].sqrt(), T=T)
    x = leaf([1.0, 2.0, 3.0], T=T)
    whole, partly = x * 2, x * 3
    assert square_.apply(whole) is whole
    square_.apply(partly[1:])
    (whole + partly).sum().backward()
    return [whole, partly, x.grad]


def inner_graph(T):
    def forward(ctx, x):
        with T.enable_grad():
            inner = x.detach().requires_grad_()
            out = inner.tanh()
        ctx.save_for_backward(inner, out)
        return out.detach()

    def backward(ctx, grad):
        inner, out = ctx.saved_tensors
        return T.autograd.grad(out, inner, grad)

    x = leaf(ramp(3), T=T)
    (function(forward, backward, T=T).apply(x) * x).sum().backward()
    return [x.grad]


def needs_and_modes(T):
    seen = []

    def forward(ctx, a, b, n):
        seen.append([*ctx.needs_input_grad, T.is_grad_enabled()])
        return a * b

    def backward(ctx, grad):
        seen.append([*ctx.needs_input_grad, T.is_grad_enabled()])
        return grad, grad, None

    custom, x = function(forward, backward, T=T), leaf(2.0, T=T)
    custom.apply(x, x.detach(), 1).backward()
    T.autograd.grad(custom.apply(x.detach(), x, 1), x, create_graph=True)
    with T.no_grad():
        seen.append(custom.apply(x, x, 1).requires_grad)
    return seen


@pytest.mark.parametrize(
    "program",
    [saved_input_and_output, setup_context_form, unused_and_odd_outputs, dirty, inner_graph,
     needs_and_modes, case_function_returns_input],
)  # fmt: skip
def test_agrees_with_pytorch(program, torch):
    assert_close(program(adept), program(torch))


def test_runs_on_each_device(device):
    x = leaf([1.0, 2.0], device)
    y = Cube.apply(x, scale=2)
    assert y.grad_fn.name() == "CubeBackward"
    (first,) = adept.autograd.grad(y.sum(), x, create_graph=True)
    first.sum().backward()
    assert_close([first, x.grad], [[6, 24], [12, 24]])


def test_lists_of_tensors_in_and_out():
    def forward(ctx, parts, w):
        assert ctx.needs_input_grad == (True, False)
        return [part * 2 for part in parts], parts[0] * w

    def backward(ctx, doubled, last):
        assert isinstance(doubled, list)
        return [doubled[0] * 2 + last * 5, doubled[1] * 2], None

    a, b = leaf(1.0), leaf(2.0)
    doubled, last = function(forward, backward).apply([a, b], 5)
    (doubled[0] + 10 * doubled[1] + last).backward()
    assert_close([a.grad, b.grad], [7, 20])


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("wrap", [lambda grads: grads, lambda grads: (grads,)])
def test_a_list_as_the_only_argument(count, wrap):
    total = function(lambda ctx, parts: sum(parts), lambda ctx, g: wrap([g * 3] * count))
    parts = [leaf(1.0) for _ in range(count)]
    total.apply(parts).backward()
    assert_close([part.grad for part in parts], [3] * count)


@pytest.mark.parametrize(
    ("returned", "error", "message"),
    [
        (lambda g: g, RuntimeError, r"3 \(x, parts, n\), not 1"),
        (lambda g: (g, None, None, g), RuntimeError, "not 4"),
        (lambda g: (g[:2], None, None), RuntimeError, r"\(2,\) for argument 0 \(x\).*\(3,\)"),
        (lambda g: (g.sum(), None, None), RuntimeError, r"shape \(\) for argument 0"),
        (lambda g: (1.0, None, None), TypeError, r"float for argument 0 \(x\)"),
        (lambda g: (g, [g], None), RuntimeError, r"list of 1 for argument 1 \(parts\)"),
        (lambda g: (g, g, None), RuntimeError, "no list for argument 1"),
        (lambda g: (g, [g, g[:1]], None), RuntimeError, r"item 1 of argument 1 \(parts\)"),
        (lambda g: (g, None, g), RuntimeError, r"argument 2 \(n\), which is no tensor"),
        (lambda g: (g.to("cuda"), None, None), RuntimeError, r"on cuda:0.* argument 0 \(x\)"),
    ],
)
def test_wrong_gradients_name_the_class_and_argument(returned, error, message, gpu):
    bad = function(lambda ctx, x, parts, n: x * 1, lambda ctx, g: returned(g), "Bad")
    x = leaf(ramp(3))
    with pytest.raises(error, match=f"Bad.backward .*{message}"):
        (bad.apply(x, [x, x], 1) + x).sum().backward()
    assert x.grad is None


@pytest.mark.parametrize(("consistent", "dtype"), [(True, adept.float32), (False, adept.float64)])
def test_dtype_of_incoming_gradients(consistent, dtype):
    seen = []

    def forward(ctx, x):
        ctx.set_grad_in_dtype_consistent(consistent)
        return x * 1

    custom = function(forward, lambda ctx, g: seen.append(g.dtype) or g)
    x = adept.tensor(1.0, requires_grad=True)
    (custom.apply(x) * leaf(2.0)).backward()
    custom.apply(x).backward(leaf(1.0).detach())
    assert seen == [dtype, dtype]
    assert x.grad.dtype is adept.float32


@pytest.mark.parametrize("marked", [True, False])
def test_a_returned_input_is_a_new_tensor(marked):
    def forward(ctx, x):
        if marked:
            ctx.mark_not_inplace(x)
        return x

    x = leaf(1.0)
    h = x * 2
    history = h.grad_fn
    y = function(forward, lambda ctx, g: g * 10).apply(h)
    assert y is not h and h.grad_fn == history
    y.add_(1)
    (y + h).backward()
    assert_close([h, x.grad], [2, 22])


def test_wrong_uses_of_mark_dirty():
    def forward(ctx, x, give_back):
        ctx.mark_dirty(x.mul_(2))
        return x if give_back else x * 1

    custom, x = function(forward, explode), leaf(1.0)
    with pytest.raises(RuntimeError, match="Custom changed x in place, but that is a leaf"):
        custom.apply(x, True)
    assert x.item() == 1
    with pytest.raises(RuntimeError, match="also returns"):
        custom.apply(x * 1, False)


def test_other_misuse():
    x = leaf(1.0)
    with pytest.raises(TypeError, match="save_for_backward a int"):
        function(lambda ctx, x: ctx.save_for_backward(3), explode).apply(x)
    with pytest.raises(RuntimeError, match="only in its forward"):
        function(lambda ctx, x: x, lambda ctx, g: ctx.save_for_backward(g)).apply(x).backward()
    with pytest.raises(RuntimeError, match=r"Cube\.apply"):
        Cube()(x)
    with pytest.raises(NotImplementedError, match="Half has no backward"):
        type("Half", (Function,), {"forward": lambda ctx, x: x}).apply(x).backward()
    y = Cube.apply(x)
    y.backward()
    with pytest.raises(RuntimeError, match="freed what its Cube saved"):
        y.backward()


def test_once_differentiable():
    double = function(lambda ctx, x: x * 2, once_differentiable(lambda ctx, g: g * 2))
    x = leaf(3.0)
    (first,) = adept.autograd.grad(double.apply(x) ** 2, x, create_graph=True)
    assert first.item() == 24
    with pytest.raises(RuntimeError, match="once_differentiable"):
        first.backward()


def test_later_writes_do_not_reach_saved_tensors_or_shared_gradients():
    x = leaf([1.0, 2.0])
    h = x * 1
    y = Cube.apply(h)
    h[0] = 100
    scale = function(lambda ctx, t: t * 2, lambda ctx, g: g.mul_(2))
    (y + scale.apply(x)).sum().backward()
    assert_close(x.grad, [5, 14])


def test_each_call_is_one_op_with_its_name_and_source():
    x = leaf(2.0)
    with adept.record():
        y = Cube.apply(Cube.apply(x), 2)
    calls = pass_from(y).calls
    assert [call.op.name for call in calls] == ["Cube", "Cube"]
    assert calls[1].op.arguments == {"scale": 2}
    assert "def backward(ctx, grad):\n    (x,) = ctx.saved" in calls[0].op.code
    assert [step.op for step in adept.Stepper(y)] == ["Cube", "Cube"]


def test_failures_are_recorded():
    x = leaf(2.0)
    with adept.record() as trace:
        with pytest.raises(ValueError, match="boom"):
            function(explode, explode, "Early").apply(x)
        y = function(lambda ctx, x: x, explode, "Late").apply(x.exp()).tanh()
    assert trace._log.failure.call.op.name == "Early"
    backward = pass_from(y)
    assert [step.call.op.name for step in backward.steps] == ["tanh"]
    assert (backward.failure.call.op.name, backward.failure.message) == ("Late", "ValueError: boom")
    assert [call.op.name for call in backward.calls] == ["exp", "Late", "tanh"]


def test_traces_hold_no_tensors_and_there_are_no_cycles():
    def forward(ctx, x, options, get):
        ctx.x, ctx.out = x, x * options["w"] * get()
        ctx.save_for_backward(ctx.out)
        return ctx.out

    custom = function(forward, lambda ctx, g: (g, None, None))

    def run():
        x = leaf(2.0)
        w = x * 3
        y = custom.apply(x, {"w": w}, lambda: w)
        y.backward(retain_graph=True)
        return [weakref.ref(each) for each in (x, w, y, y._node)]

    with collector_off(), adept.record() as trace:
        assert [reference() for reference in run()] == [None] * 4
        assert len(trace) == 2


def test_private_looking_attributes_of_ctx_are_the_users():
    class Scale(Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx._kept, ctx._running, ctx._notes = 2, 3, 5
            return x * 1

        @staticmethod
        def backward(ctx, grad):
            return grad * ctx.saved_tensors[0] * ctx._kept * ctx._running * ctx._notes

    x = adept.ones(1, requires_grad=True)
    Scale.apply(x).backward()
    assert x.grad.item() == 30
