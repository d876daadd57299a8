"""What the op table cannot say: narrow dtypes, refusals, and the shape of the graph."""

import math

import numpy as np
import pytest

import adept
from tests.ops.table import Spy, to_numpy
from tests.support import known_faults

FAULTS = [
    "matmul_1d", "matmul_batch_broadcast", "topk_routing", "max_ties", "norm_std_at_zero",
    "prod_with_zeros", "float32_promoted",
]  # fmt: skip


@pytest.mark.parametrize("name", FAULTS)
def test_known_faults(name, torch):
    case = getattr(known_faults, f"case_{name}")
    for ours, theirs in zip(case(adept), case(torch), strict=True):
        if not isinstance(ours, bool):
            ours, theirs = to_numpy(ours), to_numpy(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=1e-6, strict=True)


HALF = [
    "x.sum(0)", "x.mean(0)", "x.mean()", "x.nanmean()", "x.var()", "x.std()", "x.norm()",
    "x.norm(3, 0)", "x.logsumexp(0)", "x.softmax(0)[:9]", "x.log_softmax(0)[0]", "x.cumsum(0)[-1]",
    "x.amax()", "x.max(0).values", "x.median()", "x.T @ x", "T.einsum('ij->j', x)", "x[:9].prod(0)",
    "x[:9].cumprod(0)", "T.cdist(x[:30], -x[:3])",
]  # fmt: skip


@pytest.mark.parametrize("code", HALF)
def test_float16_is_accumulated_in_float32(code, device):
    data = np.random.default_rng(0).uniform(0.5, 1.25, (40_000, 2)).astype(np.float16)
    found = []
    for dtype in (adept.float16, adept.float64):
        x = adept.tensor(data, dtype=dtype, device=device, requires_grad=True)
        y = eval(code, {"T": adept, "x": x})
        (y.double().sum() * 256).backward()
        assert y.dtype == x.grad.dtype == dtype
        found.append((to_numpy(y), to_numpy(x.grad)))
    for half, exact in zip(*found):
        np.testing.assert_allclose(half, exact, rtol=1e-2, atol=2e-3 * np.abs(exact).max())


@pytest.mark.parametrize("name", ["sum", "prod", "cumsum", "cumprod", "mean", "softmax"])
def test_dtype_argument_casts_first(name, device, torch):
    for dtype in ["float64"] if name in ("mean", "softmax") else ["float64", "int8"]:
        ours, theirs = (
            getattr(T.tensor([100, 101, 3], device=on), name)(0, dtype=getattr(T, dtype))
            for T, on in ((adept, device), (torch, "cpu"))
        )
        np.testing.assert_allclose(to_numpy(ours), to_numpy(theirs), rtol=1e-12, strict=True)


REFUSED = [
    "T.sum([v, v])", "T.max(1, 2)", "T.softmax(m.tolist(), 0)", "T.det([[1.0]])", "m.mv([1, 2, 3])",
    "T.bincount([1])", "T.einsum('i,i', v, 2)", "T.linalg.solve(v.outer(v), [1, 2, 3])",
    "m.sum(2)", "m.sum((0, -2))", "m.sum(dim=0, axis=0)", "m.prod((0, 1))", "m.max((0, 1))",
    "m.max(keepdim=True)", "m.max(m, keepdim=True)", "m.median(keepdim=True)", "m.softmax(2)",
    "m.softmax()", "m.topk(4)", "m.topk(-1)", "m.kthvalue(0)", "m.diff(-1)", "m.sum().diff()",
    "m.var(unbiased=True, correction=1)", "m.norm('two')", "v.norm('nuc')",
    "empty.max()", "empty.max(0)", "empty.amax()", "empty.amin(0)", "empty.argmax()",
    "empty.argmin(0)", "empty.median(0)", "empty.norm(inf)", "empty.norm(-1)",
    "ints.mean()", "ints.nanmean()", "ints.var()", "ints.norm()", "ints.softmax(0)",
    "(v > 0).argmax()", "v.bincount()", "(-ints).bincount()", "ints.bincount(m)",
    "ints.bincount(minlength=-1)",
    "m.mm(v)", "m.mm(m)", "m.bmm(m.T)", "m[None].bmm(m.T.expand(2, 3, 2))", "m.mv(m)", "v.dot(m)",
    "v.dot(v[:2])", "v.dot(ints)", "m.outer(v)", "v.trace()", "m[None] @ m", "m[:, None] @ m[:1]",
    "T.addmm(v, m, m.T)", "T.addmm(m[:, :2, None], m, m.T)", "T.cdist(m, m.T)", "T.cdist(m, m, -1)",
    "T.cdist(m, m, compute_mode='fast')", "T.tensordot(m, m, 1)", "T.tensordot(m, m, 3)",
    "T.einsum('i', m)", "T.einsum('ii', m)", "T.einsum('ij,jk', m, m)", "T.einsum('i,j', v)",
    "T.einsum('i->j', v)", "T.einsum('i->ii', v)", "T.einsum('1', v)", "T.einsum('..i', m)",
    "T.einsum('i')", "T.einsum(v, [52])",
    "m.inverse()", "v.det()", "ints.outer(ints).det()", "v.outer(v).half().inverse()",
    "T.linalg.solve(v.outer(v), m)", "T.linalg.norm(m[None], 1)", "T.linalg.norm(v, 'fro')",
    "T.linalg.norm(m, 3)", "T.linalg.matrix_norm(v)", "T.linalg.matrix_power(m, 2)",
]  # fmt: skip


def run(T, code, device="cpu"):
    v = T.tensor([1.0, 2.0, 4.0], device=device)
    names = {"v": v, "m": T.stack([v, -v]), "ints": v.long(), "empty": v[:0]}
    return eval(code, {"T": T, "inf": math.inf, **names})


@pytest.mark.parametrize("code", REFUSED)
def test_bad_input_raises_what_pytorch_raises(code, device, torch):
    kinds = (RuntimeError, IndexError, TypeError, ValueError)
    with pytest.raises(kinds) as theirs:
        run(torch, code)
    with pytest.raises(next(kind for kind in kinds if isinstance(theirs.value, kind))):
        run(adept, code, device)


@pytest.mark.parametrize(
    "code",
    [
        "v.outer(v).inverse()",
        "T.linalg.solve(v.outer(v), v)",
        "T.linalg.cholesky(-v.outer(v))",
        "T.linalg.cholesky(v.outer(v) * (inf - inf))",
    ],
)
def test_unsuitable_matrices_raise(code, device):
    with pytest.raises(adept.linalg.LinAlgError, match="a matrix that is not"):
        run(adept, code, device)


@pytest.mark.parametrize("code", ["v[:1].var()", "v[0].std()", "empty.var()"])
def test_too_few_elements_warn_at_the_callers_line(code, device):
    with pytest.warns(UserWarning, match="correction=0") as caught:
        assert math.isnan(run(adept, code, device).item())
    assert caught[0].filename == "<string>"


def test_variance_survives_a_large_mean(device):
    assert adept.tensor([1e7, 1e7 + 1, 1e7 + 3], device=device).var().item() == pytest.approx(7 / 3)


def test_a_singular_matrix_leaves_the_rest_of_a_batch_alone(device):
    x = adept.tensor([[[1.0, 2], [2, 4]], [[2, 0], [0, 4]]], device=device, requires_grad=True)
    y = x.logdet()
    y.sum().backward()
    assert y[0].item() == -math.inf
    np.testing.assert_allclose(to_numpy(x.grad[1]), [[0.5, 0], [0, 0.25]], rtol=1e-6)


def test_results_have_pytorchs_field_names():
    x = adept.tensor([[1.0, 5.0], [4.0, 2.0]])
    top = x.max(1)
    assert (top.values.tolist(), top.indices.tolist()) == ([5, 4], [1, 0])
    assert x.slogdet().logabsdet.item() == pytest.approx(math.log(18))
    assert (x.aminmax().min.item(), x.aminmax().max.item()) == (1, 5)


def test_results_share_no_memory_with_the_input(device):
    x = adept.tensor(2.0, device=device)
    for result in (x.max(0).values, x.sort().values, x.cumsum(0), x.sum(), x.median()):
        result += 1
    assert x.item() == 2


@pytest.mark.parametrize(
    "code",
    [
        "m.softmax(1)", "m.log_softmax(1)", "m.logsumexp(1)", "m.var()", "m.std(1)", "m.norm()",
        "m.max()", "m.max(1)", "m.topk(1)", "m.prod()", "m.mm(m)", "m.addmm(m, m)", "m.det()",
        "T.einsum('ij,jk,kl', m, m, m)", "T.einsum('ij,jk', m, m)", "T.tensordot(m, m)",
        "T.cdist(m, m)",
    ],
)  # fmt: skip
def test_one_call_is_one_node_with_its_name(code):
    m, spy = adept.tensor([[1.0, 2.0], [3.0, 5.0]], requires_grad=True), Spy()
    with spy.watching():
        eval(code, {"T": adept, "m": m})
    assert [call.op.name for call, _ in spy.seen] == [code[2 : code.index("(")]]


@pytest.mark.parametrize("code", ["x @ w", "w @ x.mT"])
def test_a_shared_weight_needs_no_gradient_per_sample(code):
    x, w, spy = adept.ones(8, 2, 16), adept.ones(16, 16, requires_grad=True), Spy()
    with spy.watching():
        eval(code, {"x": x, "w": w}).sum().backward()
    assert w.grad.unique().tolist() == [16]
    assert max(math.prod(call.outputs[0].shape) for call, _ in spy.seen) == w.numel()
