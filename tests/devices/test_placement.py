import threading

import numpy as np
import pytest

import adept


def test_moving_there_and_back(gpu):
    x = adept.tensor([1.0, 2.0])
    y = x.cuda()
    assert (y.is_cuda, y.is_cpu, y.get_device(), str(y.device)) == (True, False, 0, gpu)
    assert (x.is_cuda, x.is_cpu, x.get_device()) == (False, True, -1)
    assert y.cuda() is y
    assert y.to("cuda") is y
    assert y.cpu().tolist() == [1.0, 2.0]


def test_cuda_refuses_the_cpu(gpu):
    with pytest.raises(RuntimeError, match=r"Use \.cpu\(\)"):
        adept.ones(1).cuda("cpu")


def test_a_moved_tensor_shares_no_writes(gpu):
    x = adept.zeros(3)
    x[0] = 1  # from here on, x is written in place
    y = x.cuda()
    y[1] = 2
    z = y.cpu()
    x[0], y[2] = 7, 3
    assert (x.tolist(), y.tolist(), z.tolist()) == ([7, 0, 0], [1, 2, 3], [1, 2, 0])


def test_a_gradient_travels_back_through_every_device(simulated_gpus):
    x = adept.tensor([1.0, 2.0], requires_grad=True)
    w = adept.tensor([3.0, 4.0], device="cuda:1", requires_grad=True)
    (x.cuda().square().cuda(1) * w).sum().backward()
    assert (x.grad.tolist(), x.grad.device) == ([6.0, 16.0], x.device)
    assert (w.grad.tolist(), w.grad.device) == ([1.0, 4.0], w.device)


def test_mixed_devices_name_the_op_and_each_device(simulated_gpus):
    with pytest.raises(RuntimeError, match=r"mul .* cpu and cuda:1 \(simulated\)"):
        adept.ones(2) * adept.ones(2, device="cuda:1")
    with pytest.raises(RuntimeError, match=r"add .* cuda:0 .* and cuda:1"):
        adept.ones((), device="cuda:0") + adept.ones(2, device="cuda:1")


def test_a_0d_cpu_tensor_goes_anywhere(gpu):
    scale = adept.tensor(2.0, requires_grad=True)
    y = adept.tensor([1.0, 3.0], device=gpu) * scale
    y.sum().backward()
    assert (y.tolist(), str(y.device)) == ([2.0, 6.0], gpu)
    assert (scale.grad.item(), scale.grad.device) == (4.0, scale.device)


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_out_of_range_raises_and_changes_nothing(device, index):
    x = adept.zeros(3, device=device)
    for key in (index, [0, index], adept.tensor([0, index], device=device)):
        with pytest.raises(IndexError):
            x[key]
        with pytest.raises(IndexError):
            x[key] = 1
    assert x.tolist() == [0, 0, 0]


def test_numpy_needs_a_move_to_the_host_first(gpu):
    with pytest.raises(TypeError, match=r"\.cpu\(\)"):
        np.asarray(adept.ones(2, device=gpu))


def test_the_current_gpu_is_per_thread(simulated_gpus):
    adept.cuda.set_device("cuda:1")
    assert (adept.cuda.current_device(), adept.ones(1).cuda().get_device()) == (1, 1)
    seen = []
    thread = threading.Thread(target=lambda: seen.append(adept.ones(1).cuda().get_device()))
    thread.start()
    thread.join()
    assert seen == [0]
    with pytest.raises(RuntimeError, match="no cuda:2"):
        adept.cuda.set_device(2)
    with pytest.raises(ValueError, match="Expected a GPU"):
        adept.cuda.set_device("cpu")
    assert adept.cuda.current_device() == 1


@pytest.mark.parametrize("seed", [adept.cuda.manual_seed, adept.cuda.manual_seed_all])
def test_a_seed_gives_the_same_numbers_on_every_device(gpu, seed):
    adept.manual_seed(3)
    expected = adept.randn(4).tolist()
    seed(3)
    assert adept.randn(4, device=gpu).tolist() == expected
