import numpy as np
import pytest

import adept
from adept.tensors.placement import is_gpu_array


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_a_round_trip_through_numpy(dtype, shape):
    array = np.asarray(np.random.default_rng(0).integers(0, 2, shape), dtype).T
    np.testing.assert_array_equal(np.from_dlpack(adept.from_dlpack(array)), array, strict=True)


def test_exchange_with_pytorch_copies_both_ways(torch):
    theirs = torch.zeros(2)
    ours = adept.from_dlpack(theirs)
    theirs[0] = 1
    exported = torch.from_dlpack(ours.expand(2, 2))
    exported[0, 1] = 2
    assert (ours.tolist(), exported.tolist()) == ([0, 0], [[0, 2], [0, 0]])


def test_from_dlpack_of_a_tensor_is_a_separate_leaf(device):
    x = adept.zeros(2, device=device)
    x[0] = 1
    y = adept.from_dlpack(x)
    x[1] = 2
    assert (y.tolist(), y.device) == ([1, 0], x.device)


def test_crossing_devices_on_request(gpu):
    x = adept.from_dlpack(np.arange(3.0), device=gpu)
    assert x.__dlpack_device__() == (2, 0)
    assert np.from_dlpack(x, device="cpu").tolist() == [0, 1, 2]


def test_a_simulated_gpu_has_no_memory_to_export(simulated_gpus):
    with pytest.raises(BufferError, match=r"simulated.*\.cpu\(\)"):
        adept.ones(2).cuda().__dlpack__()


def test_what_cannot_be_exchanged():
    with pytest.raises(TypeError, match="not list"):
        adept.from_dlpack([1.0])
    with pytest.raises(TypeError, match="no dtype for complex128"):
        adept.from_dlpack(np.ones(2, complex))
    with pytest.raises(ValueError, match="always copies"):
        adept.from_dlpack(np.ones(2), copy=False)
    with pytest.raises(BufferError, match="copy"):
        np.from_dlpack(adept.ones(2), copy=False)


def test_host_data_is_no_gpu_array():
    assert not any(map(is_gpu_array, (1.0, [1.0], np.ones(2), np.ndarray)))


def test_exchange_with_cupy(gpu):
    if adept.cuda.is_simulated():
        pytest.skip("needs --device cuda")
    import cupy

    theirs = cupy.arange(6.0).reshape(2, 3).T
    ours = adept.from_dlpack(theirs)
    theirs += 1
    exported = cupy.from_dlpack(ours)
    exported *= 2
    assert ours.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert exported.tolist() == [[0, 6], [2, 8], [4, 10]]
