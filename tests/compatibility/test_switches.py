"""The settings that PyTorch programs make, and the questions that they ask, before they start."""

import re
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import adept
from tests.compatibility.outcomes import outcome
from tests.support.needs import need_module

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # PyTorch's, on cuda.amp


@pytest.mark.parametrize(
    ("autocast", "scaler"),
    [
        ("T.autocast('cpu', T.float16, {})", "T.amp.GradScaler('cpu', {})"),
        ("T.amp.autocast(device_type='cuda', {})", "T.GradScaler({})"),
        ("T.cuda.amp.autocast({})", "T.cuda.amp.GradScaler(256.0, {})"),
    ],
)
def test_mixed_precision_can_be_switched_off(autocast, scaler, torch, gpu):
    def train(T):
        w = T.ones(2, 2, requires_grad=True)
        optimizer = T.optim.SGD([w], 0.125)
        block, scaling = (outcome(T, each.format("enabled=False")) for each in (autocast, scaler))
        with block:
            loss = (w @ w).sum()
        scaling.scale(loss).backward()
        scaling.unscale_(optimizer)
        scaling.step(optimizer)
        scaling.update()
        scaling.load_state_dict(scaling.state_dict())
        return w.tolist(), block(lambda: 3)(), scaling.get_scale(), scaling.is_enabled()

    assert train(adept) == train(torch)


def test_matmul_precision_is_remembered_and_changes_no_result():
    x = adept.linspace(0, 1, 64).view(8, 8)
    exact = x @ x
    try:
        adept.set_float32_matmul_precision("medium")
        with pytest.raises(ValueError, match="highest"):
            adept.set_float32_matmul_precision("low")
        assert adept.get_float32_matmul_precision() == "medium"
        assert adept.equal(x @ x, exact)
    finally:
        adept.set_float32_matmul_precision("highest")


def test_new_tensors_go_to_the_default_device(gpu):
    adept.set_default_device(gpu)
    try:
        model = adept.nn.Sequential(adept.nn.LazyLinear(3), adept.nn.BatchNorm1d(3))
        x = adept.randn(4, 2)
        adept.nn.init.orthogonal_(adept.empty(2, 2))
        loader = adept.utils.data.DataLoader(adept.utils.data.TensorDataset(x), 4, shuffle=True)
        model(next(iter(loader))[0]).sum().backward()
        made = [*model.state_dict().values(), adept.tensor([1]), adept.arange(2), adept.eye(2)]
        assert {str(each.device) for each in made} == {gpu} == {str(adept.get_default_device())}
        with adept.device("cpu"):
            assert adept.ones(1).is_cpu
            with adept.device(gpu):
                assert adept.ones(1).is_cuda and adept.ones(1, device="cpu").is_cpu
        assert adept.from_numpy(x.cpu().numpy()).is_cpu and adept.get_rng_state().is_cpu
        with ThreadPoolExecutor() as pool:
            assert pool.submit(adept.ones, 1).result().is_cpu
    finally:
        adept.set_default_device(None)
    assert adept.ones(1).is_cpu


def test_a_memory_format_is_a_hint_and_is_never_claimed():
    x = adept.randn(2, 3, 4, 5)
    last = {"memory_format": adept.channels_last}
    for y in x.to(**last), x.contiguous(**last), x.clone(**last):
        assert y.equal(x) and y.is_contiguous() and not y.is_contiguous(**last)
    assert x.permute(0, 3, 1, 2).is_contiguous(**last)
    assert adept.zeros_like(x, memory_format=adept.preserve_format).shape == x.shape


def test_determinism_is_not_promised_on_a_real_gpu(monkeypatch):
    monkeypatch.setattr("adept.backend.gpu.discovery.count", lambda: 1)
    with pytest.raises(NotImplementedError, match="warn_only"):
        adept.use_deterministic_algorithms(True)
    assert not adept.are_deterministic_algorithms_enabled()
    with pytest.warns(UserWarning, match="last bits"):
        adept.use_deterministic_algorithms(True, warn_only=True)
    adept.use_deterministic_algorithms(False)


def test_the_cuda_version_is_cupys():
    need_module("cupy")
    assert re.fullmatch(r"1\d\.\d+", adept.version.cuda)


def test_there_is_no_cuda_version_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert adept.version.cuda is None


def test_programs_can_choose_their_device(gpu):
    assert not adept.backends.mps.is_available()
    assert adept.accelerator.current_accelerator().type == "cuda"
