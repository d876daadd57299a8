"""Gradients that were derived by hand, with mistakes planted in them."""

import random

import numpy as np
import pytest

import adept
import adept.nn.functional as F

ROWS = 6


def network(seed=0, dtype=adept.float32, scale=1.0, device="cpu"):
    """An MLP with batch norm and cross-entropy, written out. Returns its tensors by name."""
    adept.manual_seed(seed)
    sizes = (9, 4), (12, 8), (8, 9), (8,), (8,), (8,), (9,)
    C, W1, W2, b1, gain, shift, b2 = (
        (adept.randn(size, dtype=dtype) / 2).to(device).requires_grad_() for size in sizes
    )
    X, Y = adept.randint(0, 9, (ROWS, 3)).to(device), adept.randint(0, 9, (ROWS,)).to(device)
    emb = C[X]
    flat = emb.view(ROWS, -1)
    before = flat @ W1 + b1
    mean = before.mean(0, keepdim=True)
    centred = before - mean
    variance = (centred**2).mean(0, keepdim=True)
    inverse = (variance + 1e-5) ** -0.5
    raw = centred * inverse
    pre = gain * raw + shift
    h = pre.tanh()
    logits = h @ W2 + b2
    counts = (logits - logits.max(1, keepdim=True).values).exp()
    probs = counts * counts.sum(1, keepdim=True) ** -1
    loss = -probs.log()[range(ROWS), Y].mean() * scale
    return locals()


def by_hand(tensors, **slips):
    """Its backward in NumPy. A slip takes a gradient's parts and their sum, and errs."""
    t = {name: x.detach().cpu().numpy() for name, x in tensors.items() if adept.is_tensor(x)}
    grads = {}

    def d(name, *parts):
        shape = t[name].shape
        summed = [p.sum(0).reshape(shape) if p.shape != shape else p for p in parts]
        grads[name] = slips[name](parts, sum(summed)) if name in slips else sum(summed)
        return grads[name]

    ones = np.eye(9, dtype=t["probs"].dtype)[t["Y"]]
    dlogits = d("logits", (t["probs"] - ones) / ROWS * tensors["scale"])
    d("b2", dlogits)
    d("W2", t["h"].T @ dlogits)
    dh = d("h", dlogits @ t["W2"].T)
    dpre = d("pre", (1 - t["h"] ** 2) * dh)
    d("shift", dpre)
    d("gain", dpre * t["raw"])
    draw = d("raw", dpre * t["gain"])
    dinverse = d("inverse", draw * t["centred"])
    dvariance = d("variance", -0.5 * t["inverse"] ** 3 * dinverse)
    dcentred = d("centred", draw * t["inverse"], 2 * t["centred"] * dvariance / ROWS)
    dmean = d("mean", -dcentred)
    dbefore = d("before", dcentred, np.ones_like(dcentred) * dmean / ROWS)
    d("b1", dbefore)
    d("W1", t["flat"].T @ dbefore)
    dflat = d("flat", dbefore @ t["W1"].T)
    demb = d("emb", dflat.reshape(t["emb"].shape))
    dC = np.zeros_like(t["C"])
    np.add.at(dC, t["X"], demb)
    d("C", dC)
    return grads


def check(tensors, grads):
    return adept.check_grads(tensors["loss"], {tensors[name]: g for name, g in grads.items()})


def causes(result):
    return {finding.names[0]: finding.cause for finding in result}


def own(result):
    return {name: cause for name, cause in causes(result).items() if cause != "inherited"}


INNER = ["logits", "h", "pre", "raw", "inverse", "variance", "centred", "before", "flat", "emb"]
LEAVES = ["b2", "W2", "shift", "gain", "W1", "C"]
SLIPS = {
    "sign": (INNER + LEAVES, lambda parts, total: -total),
    "factor": (INNER + LEAVES, lambda parts, total: total * ROWS),
    "transpose": (["W1", "W2", "C"], lambda parts, total: total.T),
    "broadcast": (["b2", "shift", "gain", "inverse", "mean"], lambda parts, total: parts[0]),
    "overwritten": (["centred", "before"], lambda parts, total: parts[-1]),
    "value": (INNER + LEAVES, lambda parts, total: total + np.roll(total, 1) / 50),
}


@pytest.mark.parametrize("dtype", [adept.float32, adept.float64])
@pytest.mark.parametrize("scale", [1.0, 1e-20, 1e12])
def test_rounding_is_no_mistake(dtype, scale):
    for seed in range(6):
        tensors = network(seed, dtype, scale)
        result = check(tensors, by_hand(tensors))  # the gradient of b1 is nothing but rounding
        assert result == []
        assert len(result.right) == 18


@pytest.mark.parametrize("cause", SLIPS)
def test_a_planted_mistake_is_named_and_the_rest_inherit_it(cause):
    names, slip = SLIPS[cause]
    for seed, name in enumerate(names):
        scale = random.Random(seed).choice([1.0, 1e-15])
        tensors = network(seed, scale=scale)
        result = check(tensors, by_hand(tensors, **{name: slip}))
        assert own(result) == {name: cause}
        assert result[0].names == (name,)
        assert len(result) > 1 or name not in INNER or cause == "broadcast"


@pytest.mark.parametrize("seed", range(25))
def test_a_second_mistake_is_named_too(seed):
    draw, planted = random.Random(seed), {}
    while len(planted) < 2:
        cause = draw.choice(list(SLIPS))
        name = draw.choice([each for each in SLIPS[cause][0] if each not in ("inverse", "mean")])
        planted[name] = cause
    tensors = network(seed)
    grads = by_hand(tensors, **{name: SLIPS[cause][1] for name, cause in planted.items()})
    true = by_hand(tensors)
    if set(planted.values()) == {"sign"}:  # the second may undo the first
        planted = {name: "sign" for name in planted if not np.allclose(grads[name], true[name])}
    assert own(check(tensors, grads)) == planted


def test_a_mistake_is_inherited_through_gradients_that_are_not_given():
    tensors = network()
    grads = by_hand(tensors, h=SLIPS["value"][1], C=SLIPS["sign"][1])
    result = check(tensors, {name: grads[name] for name in ("C", "W1", "h", "W2")})
    assert list(causes(result).items()) == [("h", "value"), ("W1", "inherited"), ("C", "sign")]
    assert result.right == ("W2",)


def test_one_factor_in_every_weight_is_one_mistake():
    tensors = network()
    grads = by_hand(tensors, logits=SLIPS["factor"][1])
    result = check(tensors, {name: grads[name] for name in LEAVES})
    assert len(result) == 6
    assert own(result) == {"b2": "factor"}
    assert "6 times too large" in result[0].message
    assert "check logits" in result[0].message


def test_like_mistakes_are_apart_if_a_right_gradient_clears_what_they_share():
    tensors = network()
    grads = by_hand(tensors, W2=SLIPS["sign"][1], gain=SLIPS["sign"][1])
    assert causes(check(tensors, {name: grads[name] for name in LEAVES})) == {
        "W2": "sign",
        "gain": "sign",
    }


def test_assigning_through_a_repeated_index():
    tensors = network()
    dC = np.zeros((9, 4), np.float32)
    dC[tensors["X"].numpy()] += by_hand(tensors)["emb"]
    (finding,) = check(tensors, {"C": dC})
    assert finding.cause == "overwritten"
    assert "np.add.at" in finding.message


def test_a_gradient_that_should_cancel_is_still_checked():
    tensors = network()
    assert causes(check(tensors, {"b1": np.full(8, 1e-3, np.float32)})) == {"b1": "value"}


def test_on_a_gpu(gpu):
    tensors = network(device=gpu)
    grads = by_hand(tensors, pre=SLIPS["sign"][1])
    result = check(tensors, {name: adept.tensor(g).to(gpu) for name, g in grads.items()})
    assert own(result) == {"pre": "sign"}


def survey():
    x1, x2 = adept.tensor(2.0, requires_grad=True), adept.tensor(5.0, requires_grad=True)
    v1 = x1.log()
    v2 = x1 * x2
    v3 = x2.sin()
    y = v1 + v2 - v3
    return y, x1


def test_floats_may_be_rounded():
    y, _ = survey()
    result = adept.check_grads(y, x1=5.5, x2=1.716, v3=-1)
    assert repr(result) == "All 3 gradients are right: v3, x2 and x1."
    assert adept.check_grads(y, x2=1.72) == []
    for wrong in (1.718, 2.0, 1.8, float("nan"), float("inf")):
        assert len(adept.check_grads(y, x2=wrong)) == 1


def test_what_it_prints():
    y, _ = survey()
    assert str(adept.check_grads(y, x1=0.5, x2=2.284, v3=1.0, v2=1)).splitlines() == [
        "3 of 4 gradients are wrong.",
        "Mistake at v3, back through sub: its gradient has the wrong sign.",
        "    y = v1 + v2 - v3",
        "        ^^^^^^^^^^^^",
        "Mistake at x1, back through log: its gradient is only what v1 sends. x1 is used twice, "
        "and v2 sends it a gradient too: the shares add up, with += and not =.",
        "    v1 = x1.log()",
        "         ^^^^^^^^",
        "Wrong only by inheritance: x2.",
        "Right: v2.",
    ]


def test_the_halves_of_the_chain_rule_and_shapes():
    x = adept.tensor([[0.5, -1.0], [2.0, 0.3]], requires_grad=True)
    h = x.tanh()
    weights = adept.tensor([[2.0, 3.0], [5.0, 7.0]])
    loss = (h * weights).sum()
    true = (1 - h**2) * weights
    claims = {"no_upstream": 1 - h**2, "no_slope": weights, "transpose": true.T}
    for cause, claim in {**claims, "shape": true.view(4), "factor": true * 0.37}.items():
        assert causes(adept.check_grads(loss, x=claim)) == {"x": cause}
    assert causes(adept.check_grads(loss, x=1.0)) == {"x": "shape"}


def test_fused_layers_against_a_forward_pass_in_float64():
    for seed in range(10):
        adept.manual_seed(seed)
        x, Y = adept.randn(64, 20), adept.randint(0, 10, (64,))
        layer = adept.nn.Linear(20, 10)
        W, b = layer.weight, layer.bias
        loss = F.cross_entropy(F.batch_norm(layer(x), None, None, training=True) * 8, Y)
        twin = [each.detach().double().requires_grad_() for each in (W, b)]
        z = F.linear(x.double(), *twin)
        z = (z - z.mean(0)) / (z.var(0, unbiased=False) + 1e-5).sqrt()
        dW, db = adept.autograd.grad(F.cross_entropy(z * 8, Y), twin)
        assert adept.check_grads(loss, W=dW, b=db) == []  # by the caller's own names
        assert causes(adept.check_grads(loss, W=dW * 64 / 63)) == {"W": "factor"}


def test_through_several_results_and_a_custom_function():
    class Twice(adept.autograd.Function):
        forward = staticmethod(lambda ctx, x: 2 * x)
        backward = staticmethod(lambda ctx, grad: 2 * grad)

    x = adept.tensor([3.0, 1.0, 2.0], requires_grad=True)
    doubled = Twice.apply(x)
    ranked = doubled.sort().values
    loss = (ranked * adept.tensor([1.0, 2.0, 4.0])).sum()
    result = adept.check_grads(loss, ranked=[1, 2, 5], doubled=[5, 1, 2], x=[10, 2, 4])
    assert causes(result) == {"ranked": "value", "doubled": "inherited", "x": "value"}
    assert result[0].index == (2,)
    assert "ranked may be all that is behind this" in result[2].message


def test_it_changes_nothing_and_works_after_backward_and_on_a_file(tmp_path):
    with adept.record():
        tensors = network()
        grads = by_hand(tensors, pre=SLIPS["sign"][1], W1=SLIPS["transpose"][1])
        state = adept.get_rng_state()
        before = causes(check(tensors, grads))
        assert tensors["W1"].grad is None
        assert adept.equal(state, adept.get_rng_state())
        tensors["loss"].backward()
        adept.optim.SGD([tensors["W1"]], lr=1).step()
    assert causes(check(tensors, grads)) == before
    kept = adept.capture(tensors["loss"])
    kept.save(tmp_path / "pass.adept")
    assert causes(adept.check_grads(kept, {tensors[n]: g for n, g in grads.items()})) == before
    assert causes(adept.check_grads(tmp_path / "pass.adept", **grads)) == before
    assert not [each for each in adept.diagnose(kept) if each.kind == "wrong_grad"]
    with pytest.raises(TypeError, match="only by name"):
        adept.check_grads(tmp_path / "pass.adept", {tensors["h"]: grads["h"]})


def test_bad_input():
    y, x1 = survey()
    constant = adept.tensor(3.0)
    for error, words, call in [
        (TypeError, "needs gradients", lambda: adept.check_grads(y)),
        (TypeError, "which tensor", lambda: adept.check_grads(y, [5.5])),
        (TypeError, "not NoneType", lambda: adept.check_grads(y, x1=None)),
        (TypeError, "not str", lambda: adept.check_grads(y, x1="5.5")),
        (TypeError, "of x1 must be", lambda: adept.check_grads(y, x1=[[1], [1, 2]])),
        (TypeError, "name or a tensor", lambda: adept.check_grads(y, {1: 5.5})),
        (TypeError, "float", lambda: adept.check_grads(3.0, x1=5.5)),
        (KeyError, "Did you mean 'x1'", lambda: adept.check_grads(y, dx1=5.5)),
        (ValueError, "Two gradients", lambda: adept.check_grads(y, {x1: 5.5}, x1=5.5)),
        (ValueError, "no tensor of this pass", lambda: adept.check_grads(y, {constant: 1})),
        (ValueError, "does not require", lambda: adept.check_grads(y * constant, constant=1)),
        (RuntimeError, "gradient=dy", lambda: adept.check_grads(y * adept.ones(2), x1=1)),
    ]:
        with pytest.raises(error, match=words):
            call()
    y.backward()
    with pytest.raises(RuntimeError, match="before backward, or record it"):
        adept.check_grads(y, x1=5.5)


def test_a_hook_is_named():
    def tenfold(gradient):
        return gradient * 10

    x = adept.tensor(2.0, requires_grad=True)
    h = x * x
    h.register_hook(tenfold)
    y = h * 3
    assert not adept.check_grads(y, h=30.0, x=120.0)
    found = adept.check_grads(y, h=3.0, x=12.0)
    assert [each.cause for each in found] == ["hook", "inherited"]
    assert "is right before the hook tenfold" in str(found[0])
    for wrong in ({"h": 7.0}, {"x": 12.0}):
        assert "of h is changed by the hook tenfold" in str(adept.check_grads(y, **wrong)[0])


def test_one_op_may_send_two_shares():
    x = adept.tensor(0.7, requires_grad=True)
    h = x * x
    y = h + x * 5
    assert "is only one of the 2 shares that h sends" in str(adept.check_grads(h, x=0.7)[0])
    assert "lacks one of the 2 shares that h sends" in str(adept.check_grads(y, x=5.7)[0])
