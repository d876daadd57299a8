"""Gradients, new tensors and printing follow a tensor to wherever it is now."""

import pytest

import adept


@pytest.mark.parametrize("target", ["cuda:0", adept.float64])
@pytest.mark.parametrize("passes", [1, 2])
def test_a_leaf_moved_after_the_forward_pass_gets_its_gradient_there(gpu, target, passes):
    layer = adept.nn.Linear(2, 1)
    losses = [layer(adept.ones(3, 2)).sum() for _ in range(passes)]
    layer.to(target)
    for loss in losses:
        loss.backward()
    weight = layer.weight
    assert (weight.grad.device, weight.grad.dtype) == (weight.device, weight.dtype)
    assert weight.grad.tolist() == [[3 * passes] * 2]


@pytest.mark.parametrize(
    "create",
    [
        lambda x: adept.zeros_like(x),
        lambda x: adept.rand_like(x),
        lambda x: adept.bernoulli(x),
        lambda x: adept.tensor([0.0] * len(x), device=x.device),
        lambda x: adept.nn.functional.dropout(x),
    ],
)
def test_creating_a_tensor_offloads_activations_to_make_room(simulated_gpus, create):
    x = adept.ones(4096, device="cuda", requires_grad=True)
    backend = x.device._backend
    with adept.autograd.graph.offload_activations():
        y = x
        for _ in range(8):
            y = y.tanh()
        backend.memory_limit = backend.allocated_bytes()
        assert create(y).shape == x.shape
    assert backend.traffic.downloads > 0


def test_a_released_tensor_prints_what_is_left_of_it():
    y = adept.ones(2, 3, requires_grad=True) * 2
    y.release_data()
    assert repr(y) == f"{y}" == "tensor(<released>, size=(2, 3), grad_fn=<MulBackward>)"
    loss = adept.ones((), dtype=adept.float64)
    loss.release_data()
    assert repr(loss) == f"{loss}" == "tensor(<released>, size=(), dtype=adept.float64)"


def test_a_tensor_type_means_the_cpu_and_a_dtype_does_not(gpu):
    x = adept.ones(2, device=gpu)
    assert isinstance(x.type(adept.FloatTensor), adept.FloatTensor)
    assert isinstance(x.type(adept.LongTensor), adept.LongTensor)
    assert x.type(adept.int64).device == x.device
