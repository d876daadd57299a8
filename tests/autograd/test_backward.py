import random
import threading
import weakref

import pytest

import adept
from tests.autograd.helpers import assert_close, collector_off, explode, function, leaf, ramp
from tests.support.passes import pass_from


def seeds_and_accumulation(T):
    x = leaf(ramp(3), T=T)
    y = x.exp()
    y.backward(leaf(ramp(3), T=T), retain_graph=True)
    held = x.grad
    y.sum().backward()
    x.backward(T.ones(3))
    return [x.grad, held is x.grad, x.grad.requires_grad]


def several_roots(T):
    x = leaf(ramp(3), T=T)
    h = x.tanh()
    total = (h * h).sum()
    T.autograd.backward([total, h, total], [None, x.detach(), None])
    return [x.grad]


def chosen_inputs(T):
    a, b = leaf(2.0, T=T), leaf(3.0, T=T)
    h = a * b
    (h * h).backward(inputs=[a, h, a])
    return [a.grad, b.grad, h.grad]


def grad_of_intermediates_and_roots(T):
    x, unused = leaf(2.0, T=T), leaf(1.0, T=T)
    h = x * x
    y = h * h * x
    found = T.autograd.grad(y, [h, x, y, unused, x], retain_graph=True, allow_unused=True)
    return [found, T.autograd.grad(y, unused, materialize_grads=True), x.grad]


def higher_orders(T):
    x = leaf(0.7, T=T)
    y, found = (x * x).tanh() / x, []
    for _ in range(4):
        (y,) = T.autograd.grad(y, x, create_graph=True)
        found.append(y)
    return found


def gradient_of_a_seed(T):
    x, v = leaf(ramp(3), T=T), leaf(ramp(3), T=T)
    (g,) = T.autograd.grad(x.exp(), x, v, create_graph=True)
    return T.autograd.grad((g * g).sum(), [x, v])


def backward_with_create_graph(T):
    x = leaf(2.0, T=T)
    (x**3).backward(create_graph=True)
    (x**2).backward(create_graph=True)
    return [x.grad, T.autograd.grad(x.grad, x)]


def hooks_in_order(T):
    seen, x = [], leaf(2.0, T=T)
    h = x * x
    h.retain_grad()
    h.register_hook(lambda g: g * 10)
    h.register_hook(lambda g: seen.append(g))
    h.register_hook(explode).remove()
    x.register_hook(lambda g: g + 1)
    y = h * h + h + x
    y.register_hook(lambda g: g * 2)
    y.backward(retain_graph=True)
    y.backward()
    return [seen, h.grad, x.grad]


def hooks_under_grad(T):
    x = leaf(2.0, T=T)
    h = x * x
    x.register_hook(lambda g: g * 3)
    h.register_hook(lambda g: g * 5)
    y = h * h
    return [T.autograd.grad(y, t, retain_graph=True) for t in (x, h)]


def hooks_and_writes(T):
    x = leaf(2.0, T=T)
    h = x * 1
    h.retain_grad()
    h.register_hook(lambda g: g + 1)
    h.mul_(3)
    h.register_hook(lambda g: g * 7)
    h.backward()
    return [x.grad, h.grad]


def a_hook_is_differentiated(T):
    x = leaf(2.0, T=T)
    h = x * x
    handle = h.register_hook(lambda g: g * x)
    (first,) = T.autograd.grad(h * h, x, create_graph=True)
    handle.remove()
    return [first, T.autograd.grad(first, x)]


def backward_inside_a_hook(T):
    x, other = leaf(2.0, T=T), leaf(3.0, T=T)
    side = other * other
    h = x * x
    h.register_hook(lambda g: side.backward())
    h.backward()
    return [x.grad, other.grad]


def frozen_after_the_forward_pass(T):
    a, b = leaf(2.0, T=T), leaf(3.0, T=T)
    y = a * b
    a.requires_grad_(False)
    y.backward()
    return [a.grad, b.grad]


def graphs_that_save_nothing_run_twice(T):
    x = leaf(ramp(3), T=T)
    y = (x + 1).sum()
    y.backward()
    y.backward()
    return [x.grad]


def gradients_are_not_shared(T):
    a, b, seed = leaf(ramp(3), T=T), leaf(ramp(3), T=T), T.ones(3, dtype=T.float64)
    (a + b).backward(seed)
    a.grad.mul_(2)
    b.grad[0] = 9
    return [a.grad, b.grad, seed]


def grad_modes(T):
    x, seen = leaf(1.0, T=T), []

    def note():
        y = x * 2
        seen.append([T.is_grad_enabled(), y.requires_grad, y.is_leaf])

    @T.no_grad()
    def generate():
        note()
        yield
        note()

    with T.no_grad():
        note()
        with T.enable_grad():
            y = x * x
        y.backward()
        T.enable_grad()(note)()
    for _ in generate():
        note()
    T.no_grad(note)()
    T.set_grad_enabled(False)(note)()
    note()
    with T.set_grad_enabled(False):
        note()
    T.set_grad_enabled(False)
    note()
    T.set_grad_enabled(True)
    T.inference_mode()(note)()
    return [seen, x.grad]


@pytest.mark.filterwarnings("ignore:Using backward")
@pytest.mark.parametrize(
    "program",
    [seeds_and_accumulation, several_roots, chosen_inputs, grad_of_intermediates_and_roots,
     higher_orders, gradient_of_a_seed, backward_with_create_graph, hooks_in_order,
     hooks_under_grad, hooks_and_writes, a_hook_is_differentiated, backward_inside_a_hook,
     frozen_after_the_forward_pass, graphs_that_save_nothing_run_twice, gradients_are_not_shared,
     grad_modes],
)  # fmt: skip
def test_agrees_with_pytorch(program, torch):
    assert_close(program(adept), program(torch))


def test_grad_gives_a_hooked_tensor_the_same_gradient_whatever_else_is_asked_for():
    x = leaf(2.0)
    h = x * x
    h.register_hook(lambda g: g * 5)
    assert_close(adept.autograd.grad(h * h, [h, x]), [40, 160])


def random_graph(T, seed):
    choose = random.Random(seed)
    tensors = [leaf(ramp(*shape), T=T) for shape in [(2, 3), (3,), (2, 1), (1,)]]
    for _ in range(12):
        a, b = choose.choices(tensors, k=2)
        made = choose.choice([a * b, a - b, (a + b.detach()).tanh(), a.sum() * b, a[-1:] + b])
        if choose.random() < 0.3:
            made.register_hook(lambda g: g * 0.5 + 1)
        if choose.random() < 0.3:
            made.retain_grad()
        tensors.append(made)
    roots = [each.sum() for each in choose.sample(tensors[4:], 3)]
    inputs = choose.sample(tensors, 3)
    if seed % 3 == 0:
        return [T.autograd.grad(roots, x, retain_graph=True, allow_unused=True) for x in inputs]
    T.autograd.backward(roots, inputs=inputs if seed % 3 == 1 else None)
    return [each.grad for each in tensors]


@pytest.mark.filterwarnings("ignore:The .grad attribute")
@pytest.mark.parametrize("seed", range(90))
def test_random_graphs_agree_with_pytorch(seed, torch):
    assert_close(random_graph(adept, seed), random_graph(torch, seed))


@pytest.mark.parametrize(
    "mistake",
    [lambda T, x: x.exp().backward(), lambda T, x: x.detach().sum().backward(),
     lambda T, x: x.exp().backward(T.ones(2)), lambda T, x: x.sum().backward(inputs=[]),
     lambda T, x: T.autograd.grad(x.sum(), x.detach()),
     lambda T, x: T.autograd.grad(x.sum(), leaf(1.0, T=T)),
     lambda T, x: T.autograd.backward([x.sum(), x.sum()], [None]),
     lambda T, x: x.detach().register_hook(print), lambda T, x: x.detach().retain_grad(),
     lambda T, x: (x.register_hook(lambda g: g[:1]), x.sum().backward()),
     lambda T, x: (x.register_hook(lambda g: g.float()), x.sum().backward()),
     lambda T, x: [T.autograd.grad(y, x) for y in [x.exp().sum()] * 2]],
)  # fmt: skip
def test_mistakes_raise_as_in_pytorch(mistake, torch):
    for T in (torch, adept):
        x = leaf(ramp(3), T=T)
        with pytest.raises(RuntimeError):
            mistake(T, x)
        assert x.grad is None


@pytest.mark.parametrize("where", ["leaf", "intermediate"])
def test_a_failed_pass_changes_no_grad(where):
    a, b, side = leaf(1.0), leaf(2.0), leaf(3.0)
    (a + side).backward()
    held, inner = a.grad, side * b
    early = b * 2
    late = early * a
    late.retain_grad()
    late.register_hook(lambda g: inner.backward())
    (b if where == "leaf" else early).register_hook(explode)
    with pytest.raises(ValueError, match="boom"):
        late.backward()
    assert a.grad is held
    assert_close([a.grad, side.grad, b.grad, late.grad], [1, 1, None, None])


def test_a_long_chain_runs_and_is_freed_without_recursion():
    with collector_off():
        x = y = leaf(1.0)
        first = None
        for _ in range(100_000):
            y = y + 1
            first = first or weakref.ref(y._node)
        y.backward()
        assert x.grad.item() == 1
        del y
        assert first() is None


@pytest.mark.parametrize("ending", ["nothing", "backward", "retain", "second", "error", "paused"])
def test_graphs_die_with_the_collector_off(ending):
    def run():
        x = leaf(ramp(3))
        h = x.exp()
        h.retain_grad()
        h.register_hook(explode if ending == "error" else lambda g: g * 2)
        y = (h[1:] * h[:2]).sum()
        if ending == "second":
            adept.autograd.grad(y, x, create_graph=True)[0].sum().backward()
        elif ending == "paused":
            next(adept.Stepper(y))
        elif ending != "nothing":
            try:
                y.backward(retain_graph=ending == "retain")
            except ValueError:
                assert ending == "error"
        return [weakref.ref(each) for each in (x, h, y, h._node, h._array)]

    with collector_off():
        assert [reference() for reference in run()] == [None] * 5


def test_grad_mode_is_per_thread_even_with_one_block_object():
    block, entered, leave, seen = adept.no_grad(), threading.Event(), threading.Event(), []

    def work():
        seen.append(adept.is_grad_enabled())
        with block:
            entered.set()
            leave.wait(30)
        seen.append(adept.is_grad_enabled())

    thread = threading.Thread(target=work)
    with adept.no_grad():
        with block:
            thread.start()
            entered.wait(30)
        assert not adept.is_grad_enabled()
        leave.set()
        thread.join()
    assert seen == [True, True]


def test_threads_add_to_one_grad_without_losing_any():
    w = leaf(ramp(20_000))

    def work():
        for _ in range(100):
            w.sum().backward()

    threads = [threading.Thread(target=work) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(w.grad.tolist()) == {400}


def test_looking_leaves_no_mark():
    w, x = leaf(3.0), leaf(2.0)

    def forward(ctx, t):
        with adept.enable_grad():
            ctx.inner = t.detach().requires_grad_()
            ctx.out = ctx.inner * w
        return ctx.out.detach()

    def backward(ctx, grad):
        adept.rand(3)
        ctx.out.backward(grad)
        return ctx.inner.grad

    y = function(forward, backward).apply(x)
    y.retain_grad()
    state = adept.get_rng_state().tolist()
    (step,) = pass_from(y).steps
    assert step.sent[0].gradient.array == 3
    assert adept.get_rng_state().tolist() == state
    assert_close([w.grad, x.grad, y.grad], [None] * 3)
    y.backward()
    assert_close([w.grad, x.grad], [2, 3])


def test_snapshots_take_handles_and_find_the_pass_with_their_seed(device):
    x, seed = leaf([1.0, 2.0], device), adept.tensor([1.0, 3.0], device=device)

    def halve(grad):
        return grad / 2

    x.register_hook(halve)
    with adept.record():
        y = x.exp()
        y.backward(seed)
    handle = type("Handle", (), {"_as_tensor": lambda self: y})()
    assert [change.by for change in pass_from(handle, seed).changes] == ["halve"]
    with pytest.raises(RuntimeError, match="freed"):
        pass_from(y, seed * 2)
