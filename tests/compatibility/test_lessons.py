"""Corners of PyTorch that its lessons show."""

import pytest

import adept
from adept import nn
from adept.autograd import GradcheckError, gradcheck


def test_what_an_op_saved_can_be_read():
    a, b = adept.tensor([1.0, 2], requires_grad=True), adept.tensor([3.0, 4], requires_grad=True)
    y = a * b
    z = y.exp()
    assert y.grad_fn._saved_self.equal(a) and y.grad_fn._saved_other.equal(b)
    assert z.grad_fn._saved_result.equal(z) and not hasattr(y.grad_fn, "_saved_result")
    z.sum().backward()
    with pytest.raises(RuntimeError, match="freed"):
        y.grad_fn._saved_self  # noqa: B018


@pytest.mark.parametrize("slope", [2, 3])
def test_gradcheck_checks_forward_mode(slope):
    class Double(adept.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        jvp = staticmethod(lambda ctx, tangent: slope * tangent)

    x = adept.ones(2, dtype=adept.float64, requires_grad=True)
    options = {"check_forward_ad": True, "check_backward_ad": False}
    if slope == 2:
        assert gradcheck(
            lambda a, b: Double.apply(a) * b[0], (x, [x.detach().exp().requires_grad_()]), **options
        )
    else:
        with pytest.raises(
            GradcheckError, match="forward mode gives 3 and finite differences give 2"
        ):
            gradcheck(Double.apply, x, **options)


def test_the_profiler_counts_only_its_block():
    x = adept.ones(2, requires_grad=True)
    with adept.autograd.profiler.profile() as profile:
        (x + x + x).sum().backward()
        later = x.neg().sum()
    later.backward()
    totals = profile.key_averages()
    counts = {"add": 2, "sum": 2, "neg": 1, "SumBackward": 1, "AddBackward": 2}
    assert {row.key: row.count for row in totals} == counts
    assert len(totals.table(sort_by="self_cpu_time_total", row_limit=2).splitlines()) == 3


def test_scatter_gives_each_device_its_chunk(gpu):
    (x, n), (y, _) = nn.parallel.scatter((adept.arange(3), 7), ["cpu", gpu])
    assert (x.tolist(), y.tolist(), n, x.is_cpu, y.is_cuda) == ([0, 1], [2], 7, True, True)
