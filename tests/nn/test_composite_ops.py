"""Attention and the LSTM's step run as one op each, and open into the parts that define them."""

import contextlib
import ctypes.util
import gc

import numpy as np
import pytest

import adept
from adept import nn
from adept.backend.cpu import CpuBackend
from adept.backend.devices import resolve_device
from adept.backend.gpu import simulated
from adept.backend.gpu.fusion import lazy_aware
from adept.nn import functional as F
from adept.nn.functional import attention
from adept.nn.utils.rnn import pack_padded_sequence
from adept.utils.checkpoint import checkpoint
from tests.ops.meanings import on_host
from tests.ops.table import to_numpy, weighted_sum
from tests.support import emulation

attend = F.scaled_dot_product_attention


@pytest.fixture(params=["cpu", "gpu", "kernel_gpu"])
def place(request, monkeypatch):
    if request.param == "cpu":
        return "cpu"
    device = request.getfixturevalue(request.param)
    if request.param == "kernel_gpu" and resolve_device(device)._backend.simulated:
        # On a GPU all kernels share one exp and one tanh. Here NumPy's would differ from C's.
        for name in "exp", "tanh":
            monkeypatch.setattr(CpuBackend.xp, name, from_c_library(name))
            own = lazy_aware(**{name: simulated._function(name)})
            monkeypatch.setattr(simulated.SimulatedBackend.xp, name, getattr(own, name))
    return device


def from_c_library(name):
    function = getattr(ctypes.CDLL(ctypes.util.find_library("m")), f"{name}f")
    function.restype, function.argtypes = ctypes.c_float, [ctypes.c_float]
    return lambda x, **out: np.positive(
        np.vectorize(function, [np.float32])(x).astype(x.dtype), **out
    )


def leaf(rng, shape, device, dtype=adept.float32, wanted=True):
    return adept.tensor(rng.standard_normal(shape)).to(device, dtype).requires_grad_(wanted)


def attention_case(seed, device, dtype=adept.float32, most=6):
    """A function of no arguments that gives the results, and the leaves."""
    rng = np.random.default_rng(seed)

    def chance(p=0.3):
        return bool(rng.random() < p)

    batch = [(), (2,), (2, 2), (2, 2), (2, 2), (2, 1, 2)][seed % 6]
    queries, keys, width, wide = (int(n) for n in rng.integers(1, most, 4))
    options = {
        "is_causal": chance(),
        "dropout_p": 0.3 * chance(),
        "scale": 0.4 if chance() else None,
    }
    shared = batch
    if batch and chance():
        shared = batch[1:] if chance(0.5) else (*batch[:-1], 1)
        options["enable_gqa"] = len(shared) == len(batch)
    shapes = (*batch, queries, width), (*shared, keys, width), (*shared, keys, wide)
    is_turned = [len(shape) > 2 and chance(0.5) for shape in shapes]
    leaves = [
        leaf(rng, np.empty(shape).swapaxes(0, -2).shape if turned else shape, device, dtype, wanted)
        for shape, turned, wanted in zip(shapes, is_turned, (chance(0.8), chance(0.8), True))
    ]
    if chance(0.15):
        leaves, is_turned, keys = [leaves[0].requires_grad_()] * 3, is_turned[:1] * 3, queries
    mask, mask_shape = None, [(queries, keys), (*batch, 1, keys), (*batch, queries, keys)][seed % 3]
    if chance(0.7):
        hidden = rng.random(mask_shape) < 0.3
        hidden[..., 0, :] |= chance(0.5)  # a query that sees nothing
        mask = adept.tensor(~hidden, device=device)
        if chance(0.6):
            added = np.where(hidden, -np.inf, rng.standard_normal(mask_shape))
            mask = adept.tensor(added).to(device, dtype).requires_grad_(chance(0.5))

    def run():
        given = map(lambda x, turned: x.transpose(0, -2) if turned else x, leaves, is_turned)
        return [attend(*given, mask, **options)]

    return run, [x for x in (*leaves, mask) if x is not None and x.requires_grad]


def lstm_case(seed, device, dtype=adept.float32):
    rng = np.random.default_rng(seed)
    bias, both, projects, is_packed, has_state, drops = (rng.random(6) < 0.5).tolist()
    adept.manual_seed(seed)
    batch = () if seed % 4 == 3 and not is_packed else (3,)
    x = leaf(rng, (4, *batch, 3), device, dtype)
    if seed % 3 == 2:
        cell = nn.LSTMCell(3, 5, bias).to(device, dtype)
        first = leaf(rng, (*batch, 5), device, dtype)

        def unrolled():
            state = (first, first) if has_state else None
            for row in x:
                state = cell(row, state)
            return state[1:] if both else state

        return unrolled, [x, *[first] * has_state, *cell.parameters()]
    model = nn.LSTM(3, 5, 2, bias, False, 0.3 * drops, both, 2 * projects).to(device, dtype)
    state = [leaf(rng, (2 + 2 * both, *batch, n), device, dtype) for n in (2 if projects else 5, 5)]

    def run():
        given = pack_padded_sequence(x, [2, 4, 1], enforce_sorted=False) if is_packed else x
        output, final = model(given, state if has_state else None)
        return [output.data if is_packed else output, *final]

    return run, [x, *state * has_state, *model.parameters()]


def everything(case, way="plainly"):
    """The results, the gradients and the next random number."""
    run, leaves = case
    adept.manual_seed(0)
    for each in leaves:
        each.grad = None
    with adept.record() if "recorded" in way else contextlib.nullcontext():
        results = checkpoint(run) if "checkpointed" in way else run()
        loss = weighted_sum(adept, results, 0)
        if "twice" in way:
            slopes = adept.autograd.grad(loss, leaves, create_graph=True)
            loss = loss + weighted_sum(adept, slopes, 1)
        if "looked at" in way:
            adept.capture(loss)
        if "stepped" in way:
            adept.Stepper(loss).commit()
        else:
            with adept.record() if "from backward on" in way else contextlib.nullcontext():
                loss.backward()
    found = [*results, *(each.grad for each in leaves), adept.rand(1, device=loss.device)]
    return [to_numpy(each.double()) for each in found]


def assert_identical(ours, theirs):
    for mine, expected in zip(ours, theirs, strict=True):
        np.testing.assert_array_equal(mine, expected)


@pytest.mark.parametrize(
    "make, seed", [*[(attention_case, n) for n in range(6)], *[(lstm_case, n) for n in (1, 2, 3)]]
)
def test_no_bit_depends_on_who_looks(make, seed, place):
    case = make(seed, place)
    plain = everything(case)
    for way in "recorded", "looked at", "stepped", "from backward on", "checkpointed":
        assert_identical(everything(case, way), plain)
    assert_identical(everything(case, "recorded, checkpointed"), plain)
    assert_identical(everything(case, "twice, recorded"), everything(case, "twice"))


@pytest.mark.parametrize("place", ["kernel_gpu"], indirect=True)
def test_nor_if_the_compiler_joins_products_and_sums(place, monkeypatch):
    monkeypatch.setattr(emulation, "options", emulation.CONTRACTING)
    case = lstm_case(1, place)
    assert_identical(everything(case, "recorded"), everything(case))


@pytest.mark.parametrize("dtype", [adept.float16, adept.bfloat16])
@pytest.mark.parametrize("make", [attention_case, lstm_case])
def test_nor_does_one_under_autocast(make, dtype, place):
    run, leaves = make(4, place)
    case = adept.autocast(adept.device(place).type, dtype)(run), leaves
    assert_identical(everything(case, "recorded"), everything(case))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("make", [attention_case, lstm_case])
def test_a_look_shows_the_parts_that_a_recording_would(make, seed, device):
    def steps(block):
        run, _ = make(seed, device)
        adept.manual_seed(0)
        with block:
            loss = weighted_sum(adept, run(), 0)
        return adept.capture(loss).steps

    def turn(call):
        return call.turn and call.turn[1]

    for opened, recorded in zip(
        steps(contextlib.nullcontext()), steps(adept.record()), strict=True
    ):
        ours, theirs = opened.call, recorded.call
        assert (ours.op.name, ours.op.formulas) == (theirs.op.name, theirs.op.formulas)
        assert (ours.site.source, turn(ours)) == (theirs.site.source, turn(theirs))
        for mine, expected in zip(opened.sent, recorded.sent, strict=True):
            np.testing.assert_array_equal(on_host(mine.gradient), on_host(expected.gradient))


def by_parts(monkeypatch):
    monkeypatch.setattr(attention, "_fits_one_op", lambda *_: False)


@pytest.mark.parametrize(
    "dtype, seed, most, tolerance",
    [
        *[(adept.float64, seed, 80, 1e-11) for seed in (0, 1, 2, 3, 4)],
        (adept.float32, 6, 150, 2e-4),
        (adept.float16, 8, 20, 2e-2),
        (adept.bfloat16, 9, 20, 1e-1),
    ],
)
def test_attention_kernels_give_what_the_parts_do(
    dtype, seed, most, tolerance, kernel_gpu, monkeypatch
):
    case = attention_case(seed, kernel_gpu, dtype, most)
    ours = everything(case)
    by_parts(monkeypatch)
    for mine, expected in zip(ours, everything(case), strict=True):
        np.testing.assert_allclose(mine, expected, tolerance, tolerance)


@pytest.mark.parametrize("queries, keys", [(1, 5000), (5000, 2)])
def test_one_block_is_not_left_to_do_all_of_a_long_attention(queries, keys):
    def case(device):
        rng = np.random.default_rng(0)
        leaves = [leaf(rng, (rows, 3), device, adept.float64) for rows in (queries, keys, keys)]
        return lambda: [attend(*leaves)], leaves

    with emulation.emulated_gpus():
        for mine, expected in zip(everything(case("cuda")), everything(case("cpu")), strict=True):
            np.testing.assert_allclose(mine, expected, 1e-9, 1e-12)
    assert not any("attention" in name for name in emulation.launched)


def test_a_mask_of_the_least_float_is_no_mask_of_minus_infinity(kernel_gpu, monkeypatch):
    rng = np.random.default_rng(0)
    leaves = [leaf(rng, (2, 3, 4), kernel_gpu) for _ in range(3)]
    mask = adept.full((3, 3), np.finfo("f").min, device=kernel_gpu).tril()
    case = (lambda: [attend(*leaves, mask)]), leaves
    ours = everything(case)
    by_parts(monkeypatch)
    for mine, expected in zip(ours, everything(case), strict=True):
        np.testing.assert_allclose(mine, expected, 1e-5, 1e-5)


@pytest.mark.parametrize("names", ["bias_hh", "weight_hh bias_hh", "weight_ih bias_ih"])
def test_no_kernel_reads_past_the_end_of_a_parameter_that_is_too_small(names, kernel_gpu):
    cell = nn.LSTMCell(3, 4).to(kernel_gpu)
    for name in names.split():
        setattr(cell, name, nn.Parameter(getattr(cell, name)[:8]))
    with pytest.raises(RuntimeError, match="cannot"):
        cell(adept.ones(2, 3, device=kernel_gpu))


def test_a_gpu_keeps_no_weights_for_backward(simulated_gpus):
    x = adept.ones(2, 256, 4, device="cuda", requires_grad=True)
    gc.collect()
    before = adept.cuda.memory_allocated()
    out = attend(x, x, x, is_causal=True)
    assert adept.cuda.memory_allocated() - before <= out.numel() * 4 + 1024


def test_the_gradient_of_a_cell_includes_what_comes_through_the_hidden_state(torch):
    def gradients(T):
        cell, x = T.nn.LSTMCell(2, 3), T.tensor([[1.0, -2.0]])
        for number, parameter in enumerate(cell.parameters()):
            values = np.random.default_rng(number).standard_normal(tuple(parameter.shape), "f")
            parameter.data = T.tensor(values)
        first = cell(x)
        hidden, last = cell(x, first)
        first[1].retain_grad()
        (asked,) = T.autograd.grad(hidden.sum(), last, retain_graph=True)
        hidden.sum().backward()
        return to_numpy(asked), to_numpy(first[1].grad)

    np.testing.assert_allclose(gradients(adept), gradients(torch), 1e-5, 1e-7)


@pytest.mark.parametrize("way", ["recorded", "stepped", "after a second derivative"])
def test_backward_frees_an_op_that_it_opened(way):
    x = adept.randn(2, 3, requires_grad=True)
    out = attend(x, x, x)
    loss = out.sum()
    if way == "after a second derivative":
        adept.autograd.grad(loss, x, create_graph=True)
    with adept.record() if way == "recorded" else contextlib.nullcontext():
        adept.Stepper(loss).commit() if way == "stepped" else loss.backward()
    with pytest.raises(RuntimeError, match="freed"):
        out.sum().backward()


def test_a_recurrent_weight_may_be_sliced_as_well(device):
    model = nn.GRU(2, 2).to(device, adept.float64)
    x = adept.randn(3, 1, 2, dtype=adept.float64, device=device)

    def loss(weight):
        output, _ = adept.func.functional_call(model, {"weight_hh_l0": weight}, (x,))
        return output.sum() + weight[0].sum()

    weight = model.weight_hh_l0.detach().requires_grad_()
    assert adept.autograd.gradcheck(loss, weight) and adept.autograd.gradgradcheck(loss, weight)


@pytest.mark.parametrize("dim", [0, 1, 2])
def test_the_gradients_of_pieces_go_back_to_their_places(dim, device):
    x = adept.randn(4, 4, 4, device=device, requires_grad=True)
    before = (slice(None),) * dim
    for keys in (
        range(4),
        [slice(0, 1), slice(1, 4)],
        [0, 1, 3],
        [slice(0, 3), slice(2, 4)],
        [1, 0],
    ):
        seeds = [adept.randn_like(x[*before, key]) for key in keys]
        expected = np.zeros(x.shape, "f")
        for key, seed in zip(keys, seeds):
            expected[*before, key] += to_numpy(seed)
        (found,) = adept.autograd.grad([x[*before, key] for key in keys], x, seeds)
        np.testing.assert_array_equal(to_numpy(found), expected)


def test_a_look_shows_an_op_that_cannot_be_opened(tmp_path):
    factors, lstm = iter(range(1, 9)), nn.LSTM(2, 2)

    def fickle(x):
        return lstm(attend(*[x * next(factors)] * 3))[0]

    loss = lstm(checkpoint(fickle, adept.randn(2, 2, requires_grad=True)))[0].sum()
    kept = adept.capture(loss)
    assert "CheckpointError" in kept.failure.message
    assert "sigmoid" in [step.call.op.name for step in kept.steps]
    adept.viz.graph(kept).save(tmp_path / "failed.svg")
    kept.save(tmp_path / "failed.adept")


def test_an_inf_is_found_in_one_steps_share_of_a_weight():
    lstm, state = nn.LSTM(3, 4), (adept.full((1, 2, 4), 1e25), adept.zeros(1, 2, 4))
    nn.init.zeros_(lstm.weight_hh_l0)
    finding, *_ = adept.diagnose(lstm(adept.ones(3, 2, 3), state)[0].sum() * 1e20)
    assert "inf is born in linear: the gradient of weight_hh_l0" in str(finding)
    assert "1st turn" in str(finding)
