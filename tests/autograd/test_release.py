import weakref

import pytest

import adept
from tests.autograd.helpers import assert_close, function, leaf
from tests.support.passes import pass_from


@pytest.mark.parametrize(
    "use",
    [lambda t: t + 1, lambda t: t.tolist(), lambda t: t[0], lambda t: t.detach(),
     lambda t: t.add_(1), lambda t: t.__setitem__(0, 1), lambda t: adept.tensor(t),
     lambda t: function(lambda ctx, x: x, None).apply(t)],
)  # fmt: skip
def test_reading_a_released_tensor_raises(use, device):
    y = leaf([1.0, 2.0], device) * 2
    y.release_data()
    y.release_data()
    assert (y.shape, y.dtype, y.requires_grad) == ((2,), adept.float64, True)
    with pytest.raises(RuntimeError, match="release_data"):
        use(y)


def test_saved_tensors_and_the_graph_survive(device):
    x = leaf([1.0, 2.0], device)
    h = x * 3
    y = h * h
    h.release_data()
    y.release_data()
    y.backward(adept.tensor([1.0, 1.0], device=device))
    assert_close(x.grad, [18, 36])


def test_memory_is_freed_also_while_recording():
    x = leaf([1.0, 2.0])
    with adept.record():
        unsaved = x * 3
        saved = unsaved + 1
        loss = (saved * saved).sum()
    array = weakref.ref(unsaved._array)
    unsaved.release_data()
    saved.release_data()
    assert array() is None
    record = pass_from(loss)
    with pytest.raises(RuntimeError, match="not kept"):
        record.value("unsaved")
    assert_close(record.value("saved"), [4, 7])


def test_new_data_makes_it_readable_again():
    x = leaf([1.0])
    x.release_data()
    x.data = adept.tensor([5.0], dtype=adept.float64)
    (x * x).backward()
    assert_close(x.grad, [10])


def test_held_tensors_are_refilled():
    a, b, c, d = (adept.tensor(n, dtype=adept.float64) for n in (2.0, 3.0, 5.0, 7.0))

    def product():
        return a * b * c * d

    def forward(ctx, x):
        ctx.hold_tensors([(a,), {"key": [b]}, lambda: c * d])
        ctx.save_for_backward(x)
        out = x * product()
        a.release_data()
        return out

    def backward(ctx, grad):
        with pytest.raises(RuntimeError, match="release_data"):
            product()
        ctx.restore_held_tensors()
        assert ctx.saved_tensors[0].item() == 1
        return grad * product()

    x = leaf(1.0)
    h = x * 1
    y = function(forward, backward).apply(h)
    for tensor in (b, c, d, h):
        tensor.release_data()
    y.backward()
    assert x.grad.item() == 210
