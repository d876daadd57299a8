"""Which products may use TF32, on a simulated GPU that rounds as it does. For cuBLAS, see the
dry run's checks."""

import copy
from unittest import mock

import numpy as np
import pytest

import adept
import adept.nn.functional as F
from adept import backends, nn
from adept.backend.gpu import tf32
from adept.backend.gpu.simulated import SimulatedBackend
from adept.backend.gpu.simulated_array import call
from adept.records.rerun import check_rerun
from tests.support.passes import check_step


@pytest.fixture(autouse=True)
def products():
    """For each product on a GPU, whether it was in TF32."""
    found, exact = [], SimulatedBackend.xp.matmul

    def rounded(x):
        return ((x.view(np.uint32) + 0x1000) & 0xFFFFE000).view(np.float32)

    def matmul(a, b, **options):
        found.append(a.dtype == np.float32 and tf32.is_allowed_now())
        return exact(*[call("tf32", rounded, x) if found[-1] else x for x in (a, b)], **options)

    with (
        adept.cuda.simulate(),
        mock.patch.object(SimulatedBackend.xp, "matmul", matmul),
        mock.patch.dict(tf32.settings, clear=True),
        mock.patch.object(tf32, "uses_cudnn", True),
        mock.patch.object(tf32, "used", set()),
    ):
        yield found


LAYERS = {
    "matmul": [(nn.Linear, 3, 3), (nn.LSTMCell, 3, 3), (nn.GRUCell, 3, 3)],
    "conv": [(nn.Conv1d, 2, 2, 2), (nn.ConvTranspose1d, 2, 2, 2)],
    "rnn": [(nn.RNN, 3, 3), (nn.GRU, 3, 3), (nn.LSTM, 3, 3, 2)],
}


@pytest.mark.parametrize(
    ("setting", "kinds"),
    [
        ("", "conv rnn"),
        ("backends.cudnn.allow_tf32 = False", ""),
        ("backends.cuda.matmul.allow_tf32 = True", "matmul conv rnn"),
        ("adept.set_float32_matmul_precision('high'); backends.cudnn.allow_tf32 = False", "matmul"),
        ("backends.cudnn.enabled = False", ""),
        ("backends.fp32_precision = 'ieee'", ""),
        ("backends.cudnn.conv.fp32_precision = 'ieee'", "rnn"),
    ],
)
def test_forward_and_backward_follow_their_flag(setting, kinds, products):
    exec(setting)
    for kind, layers in LAYERS.items():
        for layer, *sizes in layers:
            products.clear()
            y = layer(*sizes).cuda()(adept.ones(2, 3, device="cuda", requires_grad=True))
            (y[0] if isinstance(y, tuple) else y).sum().backward()
            assert set(products) == {kind in kinds}, layer


def test_opening_an_lstms_steps_changes_no_bit_of_its_gradients():
    model, x = nn.LSTM(4, 4).cuda(), adept.randn(3, 2, 4, device="cuda")
    weights = list(model.parameters())
    found = [
        [g.tolist() for g in adept.autograd.grad(model(x)[0].sum(), weights, create_graph=opens)]
        for opens in (False, True)
    ]
    assert found[0] == found[1]


def test_the_flags_read_as_pytorchs_do(torch):
    names = ["", ".cuda.matmul", ".cudnn", ".cudnn.conv", ".cudnn.rnn"]

    def precisions(T):
        return [eval(f"T.backends{name}.fp32_precision", {"T": T}) for name in names]

    for T in (adept, torch):
        assert (T.backends.cuda.matmul.allow_tf32, T.backends.cudnn.allow_tf32) == (False, True)
        assert T.get_float32_matmul_precision() == "highest"
    for name in names[:3]:
        for value in ("ieee", "tf32", "none"):
            for T in (adept, torch):
                exec(f"T.backends{name}.fp32_precision = {value!r}", {"T": T})
            assert precisions(adept) == precisions(torch)
    with pytest.raises(RuntimeError, match="'ieee'"):
        backends.cudnn.conv.fp32_precision = "fast"
    with backends.cudnn.flags(enabled=True, allow_tf32=False):
        assert not backends.cudnn.allow_tf32
    backends.cuda.matmul.allow_tf32 = True
    assert (backends.cudnn.allow_tf32, adept.get_float32_matmul_precision()) == (True, "high")


def make_model(seed):
    adept.manual_seed(seed)
    layers = nn.Conv2d(2, 6, 3), nn.BatchNorm2d(6), nn.ReLU(), nn.Conv2d(6, 4, 3), nn.Tanh()
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(64, 3)), adept.randn(5, 2, 8, 8)


def pass_of(model, x, device):
    with adept.record():
        loss = copy.deepcopy(model).to(device)(x.to(device)).square().mean()
    return adept.capture(loss)


@pytest.mark.parametrize("seed", range(3))
def test_compare_puts_tf32_down_to_rounding_and_still_finds_a_fault(seed, products):
    backends.cuda.matmul.allow_tf32 = seed == 0
    model, x = make_model(seed)
    here, there = pass_of(model, x, "cpu"), pass_of(model, x, "cuda")
    assert any(products)
    for difference in (
        adept.compare(here, there),
        adept.compare(there, here),
        adept.compare(there, adept.float64),
    ):
        assert difference.origin is None
        assert "does matter" not in str(difference)
    model[1].eps = 1e-3
    assert adept.compare(here, pass_of(model, x, "cuda")).origin.op == "batch_norm"


@pytest.mark.parametrize("is_allowed", [False, True])
def test_only_a_product_that_may_be_in_tf32_is_excused_also_in_a_file(is_allowed, tmp_path):
    backends.cuda.matmul.allow_tf32 = is_allowed
    model, x, right = nn.Linear(8, 8), adept.randn(5, 8), SimulatedBackend.xp.matmul
    with mock.patch.object(SimulatedBackend.xp, "matmul", lambda *a, **k: right(*a, **k) * 1.001):
        pass_of(model, x, "cuda").save(tmp_path / "there.adept")
    tf32.used.clear()
    origin = adept.compare(
        pass_of(model, x, "cpu"), adept.load_pass(tmp_path / "there.adept")
    ).origin
    assert (origin and origin.op) == (None if is_allowed else "linear")


def test_pytorchs_flags_are_noted(torch):
    from adept.pytorch import devices

    with mock.patch.object(devices, "tf32_seen", set()) as seen:
        with torch.backends.cudnn.flags(allow_tf32=False):
            devices.note_tf32()
        assert not seen
        with torch.backends.cudnn.flags(allow_tf32=True):
            devices.note_tf32()
        assert seen == {"conv", "rnn"}


def test_checks_and_reruns_see_through_tf32():
    backends.cuda.matmul.allow_tf32 = True
    record = pass_of(*make_model(0), "cuda")
    check_rerun(record, [])
    for at, step in enumerate(record.steps):
        if step.call.op.name in ("conv2d", "linear"):
            assert all(each.agrees for each in check_step(record, at))

    x, w = adept.rand(1, 2, 4, device="cuda") / 8, adept.rand(2, 2, 3, device="cuda") / 8
    with pytest.warns(UserWarning, match="float64"):
        assert adept.autograd.gradcheck(F.conv1d, (x.requires_grad_(), w), eps=1e-3)

    a, b = adept.randn(9, 8, device="cuda"), adept.randn(8, 7, device="cuda", requires_grad=True)
    with adept.record():
        loss = (a @ b).square().sum()
    by_hand = 2 * a.cpu().T @ a.cpu() @ b.detach().cpu()
    assert not list(adept.check_grads(loss, b=by_hand))
    assert list(adept.check_grads(loss, b=by_hand / 2))
