import math
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

import adept
from adept.autograd import GradKey, GradManager
from adept.autograd.graph import saved_tensors_hooks
from adept.graph.backward import FreedGraphError
from adept.graph.state import local
from tests.autograd.helpers import assert_close, collector_off, explode, function, leaf, ramp
from tests.support.passes import pass_from


def plain(values, device="cpu"):
    return adept.tensor(values, dtype=adept.float64, device=device)


def test_matches_backward_through_views_writes_and_broadcasting(device):
    def model(x, w):
        h = (x @ w).tanh() + w[0]
        h[0] = h[1] * x[1, :2]
        h[:, 1].mul_(3)
        return (h * h.detach()).sum()

    tracked = leaf(ramp(2, 3), device), leaf(ramp(3, 2), device)
    model(*tracked).backward()
    attached = plain(ramp(2, 3), device), plain(ramp(3, 2), device)
    with GradManager().attach(attached) as manager:
        loss = model(*attached)
        assert not loss.requires_grad
        manager.backward(loss)
    assert_close([t.grad for t in attached], [t.grad for t in tracked])


def test_only_attached_tensors_get_gradients_and_they_add_up():
    x, other = plain([1.0, 2.0]), leaf(3.0)
    manager = GradManager().attach([x])
    for dy in (None, plain([10.0, 100.0])):
        manager.record()
        manager.backward(x * x * other, dy)
        x -= 1
    assert_close([x.grad, other.grad], [[6, 612], None])


def test_attachments_are_weak_and_the_tape_is_freed():
    with collector_off():
        x = plain(1.0)
        with GradManager().attach(x) as manager:
            h = x.exp()
            y = h + 1
        references = [weakref.ref(x), weakref.ref(h._array)]
        del x, h
        assert [reference() for reference in references] == [None, None]
        assert manager.attached_tensors() == [] and y.item() == math.e + 1


def test_intermediates_and_earlier_work():
    x = plain(2.0)
    with GradManager() as manager:
        constant = x * x
        manager.attach(x)
        y = x * x
        manager.attach(y)
        with adept.no_grad():
            unseen = x * x
        manager.backward(y * y + constant + unseen)
    assert_close([y.grad, x.grad], [8, 32])


def test_misuse():
    x, manager = plain(1.0), GradManager()
    with pytest.raises(TypeError, match="floating-point"):
        manager.attach([x, adept.tensor(1)])
    with pytest.raises(TypeError, match="callback"):
        manager.attach(x, [3])
    assert manager.attached_tensors() == []
    with pytest.raises(RuntimeError, match="only while recording"):
        manager.backward(x)
    with manager.attach(x):
        with pytest.raises(RuntimeError, match="already recording"):
            manager.record()
        with pytest.raises(RuntimeError, match="shape"):
            manager.backward(x * 2, plain([1.0, 2.0]))
        with pytest.raises(RuntimeError, match="only while recording"):
            manager.backward(x * 2)


def test_callbacks_chain_once_on_the_sum_and_change_only_grad():
    seen, x = [], plain(2.0)

    def double(tensor, grad):
        seen.append((tensor is y, grad.item()))
        return grad.mul_(2)

    with adept.record(), GradManager().attach(x) as manager:
        y = x * x
        manager.attach(y, [double, lambda tensor, grad: grad + 1])
        z = y * y
        manager.backward(z)
    assert seen == [(True, 8)]
    assert_close([y.grad, x.grad], [17, 32])
    changes = pass_from(z).changes
    assert [(c.by, c.before.array, c.after.array) for c in changes] == [
        ("double", 8, 16),
        ("<lambda>", 16, 17),
    ]


@pytest.mark.parametrize("callback", [explode, lambda tensor, grad: grad.sum()])
def test_a_failing_callback_releases_and_changes_no_grad(callback):
    a, b = plain([1.0]), plain([2.0])
    manager = GradManager().attach(a).attach(b, callback)
    with adept.record():
        manager.record()
        y = a * b
        with pytest.raises(Exception, match=r"boom|shape"):
            manager.backward(y)
    assert a.grad is None and b.grad is None
    assert pass_from(y).failure is not None
    with manager:
        pass


def test_an_outer_manager_records_an_inner_backward(device):
    x = plain(0.5, device)
    outer, inner = GradManager().attach(x), GradManager().attach(x)
    with outer:
        with inner:
            inner.backward(x.cos())
        assert_close(x.grad, -math.sin(0.5))
        outer.backward(x.grad)
    assert_close(x.grad, -math.sin(0.5) - math.cos(0.5))


def test_three_levels_through_a_custom_function():
    def forward(ctx, x):
        assert ctx.needs_input_grad == (True,)
        ctx.save_for_backward(x)
        return x**4

    fourth = function(forward, lambda ctx, g: g * 4 * ctx.saved_tensors[0] ** 3)
    x = plain(2.0)
    managers, found = [GradManager().attach(x) for _ in range(3)], []
    for manager in managers:
        manager.record()
    y = fourth.apply(x)
    for manager in reversed(managers):
        manager.backward(y)
        y, x.grad = x.grad, None
        found.append(y.item())
    assert found == [32, 48, 48]


def test_joined_managers_do_not_see_each_others_backward():
    x = plain(3.0)
    a, b, c = (GradManager().attach(x) for _ in range(3))
    with a | b | c:
        y = x * x
        c.backward(y)
        b.backward(y)
        assert x.grad.item() == 12
        a.backward(x.grad)
    assert x.grad.item() == 12


def test_a_gradient_penalty_inside_a_recording():
    w, x = plain(3.0), leaf(2.0)
    with GradManager().attach(w) as manager:
        (slope,) = adept.autograd.grad(w * x * x, x, create_graph=True)
        manager.backward(slope * slope)
    assert_close(w.grad, 96)


def test_saved_tensors_are_packed_once_for_all_graphs():
    packed, x = [], leaf(1.0)
    a, b = GradManager().attach(x), GradManager().attach(x)
    with a | b:
        with saved_tensors_hooks(lambda t: packed.append(t) or t, lambda t: t * 2):
            y = x.exp()
        a.backward(y)
    assert len(packed) == 1
    assert_close(x.grad, 2 * math.e)


def test_threads_do_not_disturb_each_other():
    shared, barrier, found = plain(5.0), threading.Barrier(2, timeout=30), {}

    def work(n):
        x = plain(n)
        with GradManager().attach(x) as manager:
            barrier.wait()
            y = x * x * shared
            barrier.wait()
            manager.backward(y)
        found[n] = x.grad.item()

    threads = [threading.Thread(target=work, args=(n,)) for n in (1.0, 2.0)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == {1: 10, 2: 20}


def test_a_key_with_suppression():
    got, x, key = [], plain(2.0), GradKey("first")
    key.name = "second"
    assert "second" in repr(key) and not key.is_attached_to(x)
    key.attach(x, got.append)
    key.enter()
    key.suppress()
    key.suppress()
    key.resume()
    constant = x * x
    key.resume()
    with pytest.raises(RuntimeError, match="suppress"):
        key.resume()
    y = constant * x
    assert [key.is_attached_to(t) for t in (x, y, constant)] == [True, True, False]
    key.backward([y, x], [plain(10.0), plain(1.0)])
    key.exit()
    assert_close([got, x.grad], [[41], None])


def test_a_closure_works_once_also_after_exit_and_after_looking():
    got, x = [], plain(3.0)
    with GradKey("key") as key:
        key.attach(x, lambda grad: got.append(grad))
        y = x * x
        closure = key.get_backward_closure([y])
    assert [step.call.op.name for step in pass_from(y).steps] == ["mul"]
    assert got == []
    closure([plain(2.0)])
    assert_close(got, [12])
    with pytest.raises(RuntimeError, match="only once"):
        closure([plain(2.0)])


def test_the_viewer_opens_a_managers_pass():
    x = plain([1.0, 2.0])
    with GradManager().attach(x, lambda tensor, grad: grad * 2) as manager:
        y = x.exp() * 3
        before = pass_from(y)
        assert [step.call.op.name for step in before.steps] == ["mul", "exp"]
        assert x.grad is None and len(before.changes) == 1
        manager.backward(y)
    assert_close(x.grad, before.changes[0].after.array)
    with pytest.raises(FreedGraphError, match="manager has released"):
        pass_from(y)


def round_under_no_grad(y):
    with adept.no_grad():
        y.round_()


def fill_under_no_grad(y):
    with adept.no_grad():
        y[0], y[1] = 1, 3


@pytest.mark.parametrize(
    "write",
    [
        lambda y: y.data.round_(),
        lambda y: y.detach().round_(),
        lambda y: setattr(y, "data", y.data.round()),
        round_under_no_grad,
        fill_under_no_grad,
    ],
)
def test_a_write_of_values_alone_keeps_the_history(write, device):
    x = plain([0.4, 1.4], device)
    with GradManager().attach(x) as manager:
        y = x * 2
        write(y)
        manager.backward(y * y)
    assert_close(x.grad, [4, 12])


def test_an_attached_weight_of_a_loss_is_refused_rather_than_left_out():
    x, weight = plain([0.5]), plain([2.0])
    with GradManager().attach(weight), pytest.raises(RuntimeError, match="no derivative"):
        adept.nn.functional.binary_cross_entropy(x, x, weight)


def read_while_suppressed(key, view):
    key.suppress()
    view + 1
    key.resume()


def read_unobserved(key, view):
    adept.testing.assert_close(view, view)


@pytest.mark.parametrize("read", [read_while_suppressed, read_unobserved])
def test_a_view_keeps_its_history_wherever_it_is_first_read_after_a_write(read):
    x = plain([1.0, 2.0])
    with GradKey() as key:
        key.attach(x)
        y = x * 1
        view = y[:1]
        y.mul_(2)
        read(key, view)
        key.backward([view * 1])
    assert_close(x.grad, [2, 0])


def test_a_modules_backward_hook_sees_an_attached_input():
    x, module = plain([1.0, 2.0]), adept.nn.ReLU()
    module.register_full_backward_hook(lambda module, inputs, outputs: (3 * inputs[0],))
    with GradManager().attach(x) as manager:
        manager.backward(module(x))
    assert_close(x.grad, [3, 3])


@pytest.mark.parametrize("requires_grad", [False, True])
def test_an_intermediates_hook_and_retain_grad_count(requires_grad):
    x = adept.ones(1, requires_grad=requires_grad)
    with GradManager().attach(x) as manager:
        h = x * 2
        h.register_hook(lambda grad: -grad)
        h.register_hook(lambda grad: grad * 100).remove()
        kept = h * 3
        kept.retain_grad()
        manager.backward(kept * 5)
    assert (x.grad.item(), kept.grad.item()) == (-30, 5)


def test_the_hook_of_a_tensor_that_was_computed_before_it_was_attached():
    h = adept.ones(1, requires_grad=True) * 2
    h.register_hook(lambda grad: -grad)
    with GradManager().attach(h) as manager:
        manager.backward(h * 3)
    assert h.grad.item() == -3


class Double(adept.autograd.Function):
    forward = staticmethod(lambda ctx, x: x * 2)
    backward = staticmethod(lambda ctx, grad: grad * 2)


def written_into_zeros(x):
    out = adept.zeros(1)
    out[:] = x
    return out * 2


@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize(
    "double", [lambda x: x * 2, lambda x: x[:] * 2, written_into_zeros, Double.apply]
)
def test_work_on_other_threads_is_recorded(double, requires_grad):
    x = adept.ones(1, requires_grad=requires_grad)
    with ThreadPoolExecutor(1) as pool:
        with GradManager().attach(x) as manager:
            manager.backward(pool.submit(double, x).result() * x)
        assert pool.submit(lambda: local.state.recorders).result() == ()
    assert x.grad.item() == 4


@pytest.mark.parametrize("attached", ["first", "before recording", "while recording"])
def test_a_gradient_through_ops_that_were_not_seen_is_refused(attached):
    x, manager = adept.ones(1, requires_grad=True), GradManager()
    if attached == "first":
        manager.attach(x)
    if attached != "while recording":
        h = x.exp() + 1
        manager.attach(x)
    with manager:
        if attached == "while recording":
            h = x.exp() + 1
            manager.attach(x)
        with pytest.raises(RuntimeError, match=r"This exp used an attached tensor.*detach"):
            manager.backward(h * x)
    assert x.grad is None
    with manager:
        manager.backward(h.detach() * x)
    assert x.grad.item() == h.item()


def test_what_is_meant_to_be_a_constant_is_not_refused():
    x, other = adept.ones(1, requires_grad=True), adept.ones(1, requires_grad=True)
    manager, state = GradManager().attach(x), other * 2
    for _ in range(2):  # the state is carried from one recording to the next
        with manager:
            state = state * x
            manager.backward(state)
    assert x.grad.item() == 4
    with GradKey() as key:
        key.attach(other)
        key.suppress()
        constant = other * 3
        key.resume()
        key.backward(constant * other)
    assert other.grad.item() == 3
