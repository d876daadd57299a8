"""`register_backward_hook` gives PyTorch's numbers, or says that it cannot."""

import numpy as np
import pytest

import adept
from adept import nn
from tests.ops.table import to_numpy
from tests.support.passes import pass_from

pytestmark = pytest.mark.filterwarnings("ignore:Using a non-full backward hook")

IMAGES = (2, 3, 4, 4)


def hooked(T, make, shape, hook):
    """Every gradient after a pass with `hook` on the last layer. The input has another use."""
    rng = np.random.default_rng(0)
    model = T.nn.Sequential(*make(T.nn)).double()
    x = T.tensor(rng.normal(size=shape), requires_grad=True)
    for parameter in model.parameters():
        parameter.data = T.tensor(rng.normal(size=parameter.shape))
    model[-1].register_backward_hook(hook)
    y = model(x * 1)
    ((y * T.tensor(rng.normal(size=y.shape))).sum() + x.square().sum()).backward()
    return [x.grad, *(each.grad for each in model.parameters())]


def assert_same(ours, theirs):
    for mine, expected in zip(ours, theirs, strict=True):
        assert (mine is None) == (expected is None)
        if mine is not None:
            np.testing.assert_allclose(to_numpy(mine), to_numpy(expected), 1e-8, 1e-10, strict=True)


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda nn: [nn.ReLU()], IMAGES),
        (lambda nn: [nn.Conv2d(3, 2, 3), nn.ReLU(inplace=True)], IMAGES),
        (lambda nn: [nn.Conv2d(3, 2, 3, padding="same")], IMAGES),
        (lambda nn: [nn.ConvTranspose2d(3, 2, 3, bias=False)], IMAGES),
        (lambda nn: [nn.BatchNorm2d(3).eval()], IMAGES),
        (lambda nn: [nn.LayerNorm(4)], IMAGES),
        (lambda nn: [nn.MaxPool2d(2)], IMAGES),
        (lambda nn: [nn.Linear(3, 4)], (2, 3)),
        (lambda nn: [nn.Linear(3, 4, bias=False)], (2, 3)),
    ],
)
def test_it_reads_and_replaces_what_pytorchs_does(make, shape, torch):
    def outcome(T):
        seen = []

        def hook(module, grad_input, grad_output):
            seen.extend([*grad_input, *grad_output])
            return tuple(None if each is None else each.clamp(min=0) for each in grad_input)

        return hooked(T, make, shape, hook) + seen

    assert_same(outcome(adept), outcome(torch))


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda nn: [nn.Linear(4, 2)], IMAGES),
        (lambda nn: [nn.Linear(4, 2), nn.ReLU(inplace=True)], IMAGES),
        (lambda nn: [nn.Conv2d(3, 2, 3)], IMAGES[1:]),
        (lambda nn: [nn.Sequential(nn.Tanh(), nn.Softsign())], IMAGES),
    ],
)
def test_where_pytorch_ends_on_another_op_only_grad_output_is_given(make, shape, torch):
    ours, theirs = [], []
    hooked(adept, make, shape, lambda module, into, out: ours.extend(out))
    hooked(torch, make, shape, lambda module, into, out: theirs.extend(out))
    assert_same(ours, theirs)
    for use in (lambda into: into[0], len, list, lambda into: (adept.zeros(shape),)):
        with pytest.raises(NotImplementedError, match="register_full_backward_hook"):
            hooked(adept, make, shape, lambda module, into, out, use=use: use(into))


def test_a_replacement_as_for_the_full_hook_is_refused():
    with pytest.raises(RuntimeError, match=r"tuple of 3.*register_full_backward_hook"):
        hooked(adept, lambda nn: [nn.Linear(3, 4)], (2, 3), lambda module, into, out: into[:1])


def test_a_recorded_pass_has_the_replacement_as_a_hooks_change():
    def guided(module, grad_input, grad_output):
        return (grad_input[0].clamp(min=0),)

    relu, x = nn.ReLU(), adept.ones(2, requires_grad=True)
    relu.register_backward_hook(guided)
    with adept.record():
        h = x * 2
        loss = (relu(h) * adept.tensor([-1.0, 3])).sum() + h.sum()
        loss.backward()
    assert x.grad.tolist() == [2, 8]
    (change,) = pass_from(loss).changes
    assert change.by == "guided"
    assert (change.before.array.tolist(), change.after.array.tolist()) == ([0, 4], [1, 4])
