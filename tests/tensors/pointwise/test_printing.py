import numpy as np
import pytest

import adept


@pytest.fixture(autouse=True)
def default_options(torch):
    yield
    for T in (adept, torch):
        T.set_printoptions(profile="default")


def samples():
    rng = np.random.default_rng(0)
    shapes = [
        (),
        (0,),
        (0, 3),
        (1,),
        (5,),
        (11,),
        (40,),
        (3, 4),
        (2, 3, 2),
        (1001,),
        (40, 40),
        (9, 2, 70),
    ]
    for shape in shapes:
        for dtype in ("float32", "float64", "float16", "int64", "uint8", "bool"):
            yield np.asarray(rng.uniform(0, 90, shape)).astype(dtype)
        for scale in (1e-6, 1, 1e4, 1e10):
            values = np.asarray(rng.standard_normal(shape) * scale, dtype=np.float32)
            yield from (values, np.asarray(values.round()))
    for other in (0, 1, 0.5, -100, 1e-9):
        yield np.array([np.nan, other, -np.inf, np.inf, -0.0], dtype=np.float32)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"profile": "short"},
        {"precision": 8, "linewidth": 40},
        {"threshold": 5, "edgeitems": 1},
        {"sci_mode": True},
        {"sci_mode": False},
    ],
    ids=str,
)
def test_tensors_print_as_in_pytorch(options, torch):
    for T in (adept, torch):
        T.set_printoptions(**options)
    for array in samples():
        ours, theirs = (
            repr(T.tensor(array, requires_grad=array.dtype == np.float64)) for T in (adept, torch)
        )
        assert ours == theirs.replace("torch.", "adept.")


def test_a_computed_tensor_names_its_op():
    assert repr(adept.ones(2, requires_grad=True) * 2) == "tensor([2., 2.], grad_fn=<MulBackward>)"


def test_only_what_shows_leaves_the_gpu(simulated_gpus, monkeypatch):
    x = adept.arange(250_000).reshape(500, 500)
    on_gpu = x.to("cuda:1")
    backend, fetched = on_gpu.device._backend, []
    download = backend.download
    monkeypatch.setattr(backend, "download", lambda a: fetched.append(a.size) or download(a))
    text = repr(on_gpu)
    assert fetched == [36]
    assert text.startswith(repr(x)[:-1])
    assert text.endswith("device='cuda:1 (simulated)')")


@pytest.mark.parametrize("options", [{"profile": "long"}, {"precision": 2, "edgeitems": -1}])
def test_bad_options_change_nothing(options):
    with pytest.raises(ValueError):
        adept.set_printoptions(**options)
    assert repr(adept.tensor(0.5)) == "tensor(0.5000)"
