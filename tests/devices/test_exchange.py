import ctypes

import numpy as np
import pytest

import adept
from adept.tensors.placement import is_gpu_array


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int64", "float16", "float64"])
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_a_round_trip_through_numpy(dtype, shape):
    array = np.asarray(np.random.default_rng(0).integers(0, 2, shape), dtype).T
    np.testing.assert_array_equal(np.from_dlpack(adept.from_dlpack(array)), array, strict=True)


def test_exchange_with_pytorch_shares_memory_both_ways(torch):
    theirs = torch.zeros(2, 3)
    ours = adept.from_dlpack(theirs[:, 1:].T)
    theirs[0, 1] = 1
    ours[1, 0] = 2
    torch.from_dlpack(ours[0])[1] = 3
    assert theirs.tolist() == [[0, 1, 2], [0, 3, 0]]
    assert ours.tolist() == [[1, 3], [2, 0]]


def test_a_read_only_array_is_never_written_through():
    array = np.zeros(2)
    array.flags.writeable = False
    adept.from_dlpack(array).add_(1)
    assert array.tolist() == [0, 0]


@pytest.mark.parametrize("copy", [None, False, True])
def test_from_dlpack_copies_only_on_request(copy, device):
    for source in (adept.zeros(2, device=device), np.zeros(2)):
        taken = adept.from_dlpack(source, copy=copy)
        source[1] = 2
        assert taken.tolist() == [0, 0 if copy else 2]


def says_it_is_a_copy(capsule):
    signature = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    address = signature(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    return bool(ctypes.c_uint64.from_address(address + 24).value & 2)


def test_the_copied_flag_is_true(gpu):
    x, options = adept.zeros(2), {"max_version": (1, 0)}
    assert says_it_is_a_copy(np.zeros(2).__dlpack__(copy=True, **options))  # the probe works
    assert not says_it_is_a_copy(x.__dlpack__(**options))
    assert says_it_is_a_copy(x.__dlpack__(copy=True, **options))
    assert says_it_is_a_copy(x.to(gpu).__dlpack__(dl_device=(1, 0), **options))
    for unshareable in (x[::-1], x.expand(2, 2)):
        assert says_it_is_a_copy(unshareable.__dlpack__(**options))


def test_no_gradient_is_lost_through_dlpack():
    x = adept.ones(2, requires_grad=True)
    with pytest.raises(BufferError, match="detach"):
        np.from_dlpack(x)
    with pytest.raises(BufferError, match="detach"):
        adept.from_dlpack(x)
    assert np.from_dlpack(x.detach()).tolist() == [1, 1]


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
    with pytest.raises(ValueError, match="only be copied"):
        adept.from_dlpack(np.ones(2)[::-1], copy=False)
    with pytest.raises(BufferError, match="copy"):
        np.from_dlpack(adept.ones(2)[::-1], copy=False)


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
    assert ours.tolist() == exported.tolist() == theirs.tolist() == [[2, 8], [4, 10], [6, 12]]
