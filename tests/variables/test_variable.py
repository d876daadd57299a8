import copy
import operator

import numpy as np
import pytest

import adept
from adept import Variable, device_t


def variable(values, device="cpu"):
    return Variable(adept.tensor(values, device=device))


def test_it_is_a_new_leaf_on_the_same_data(device):
    x = adept.tensor([1.0, 2.0], device=device)
    v = Variable(x)
    (v * v).sum().backward()
    assert (v.grad().tolist(), x.requires_grad, x.grad) == ([2, 4], False, None)
    x[0] = 5
    v.data()[1] = 6
    assert v.data().tolist() == x.tolist() == [5, 6]
    assert not v.data().requires_grad


def test_it_cuts_the_tensors_history():
    x = adept.tensor([1.0], requires_grad=True)
    Variable(x * 2).sum().backward()
    assert x.grad is None and x.requires_grad
    assert not Variable(x, requires_grad=False).requires_grad and x.requires_grad


def test_the_gradient_starts_at_zeros_adds_up_and_resets(device):
    v, constant = variable([1.0, 2.0], device), Variable(adept.ones(2, device=device), False)
    assert (v.grad().tolist(), v.grad().properties()) == ([0, 0], v.properties())
    for _ in range(2):
        middle = v * 3
        (middle * constant).sum().backward()
    assert [x.grad().tolist() for x in (v, middle, constant)] == [[6, 6], [1, 1], [0, 0]]
    v.zero_grad()
    assert v.grad().tolist() == [0, 0]


def test_backward_needs_one_element():
    v = variable([[3.0]])
    (v * v).backward()
    assert v.grad().tolist() == [[6]]
    with pytest.raises(RuntimeError, match="one element"):
        variable([1.0, 2.0]).backward()


def test_gradients_match_pytorch(torch, device):
    def loss(a, b, dot):
        c = dot((a + 1) * a - 2 / a, b.clone() / 3).unsqueeze(0).squeeze(0).reshape([4])
        return (1 - c * c).mean() + (-a / a.sum()).mean() - 2 * b.sum()

    rng = np.random.default_rng(0)
    arrays = rng.uniform(1, 2, (2, 3)), rng.uniform(1, 2, (3, 2))
    ours = [variable(a, device) for a in arrays]
    theirs = [torch.tensor(a, requires_grad=True) for a in arrays]
    loss(*ours, Variable.dot).backward()
    loss(*theirs, torch.matmul).backward()
    for v, t in zip(ours, theirs):
        np.testing.assert_allclose(v.grad().tolist(), t.grad)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv"])
@pytest.mark.parametrize("other", [4, np.float32(4), adept.tensor([4.0])], ids=repr)
def test_numbers_and_tensors_go_on_either_side(name, other):
    function, v = getattr(operator, name), variable([2.0])
    assert function(v, other).data().item() == function(2, 4)
    assert function(other, v).data().item() == function(4, 2)
    assert v.data().item() == 2


def test_moves_are_in_place_and_take_the_gradient(simulated_gpus):
    x = adept.tensor([1.0, 2.0])
    v = Variable(x)
    moves = [(v.gpu, "cuda:0"), (lambda: v.to(device_t.GPU, 1), "cuda:1"), (v.cpu, "cpu")]
    for passes, (move, where) in enumerate(moves, 1):
        (v * v).sum().backward()
        move()
        assert str(v.data().device) == str(v.grad().device) == where
        assert v.grad().tolist() == [2 * passes, 4 * passes]
    assert x.device is device_t.CPU


def test_a_moved_result_keeps_its_history(gpu):
    v = variable([1.0, 2.0])
    y = v * v
    y.gpu()
    y.sum().backward()
    assert (str(y.grad().device), v.grad().tolist()) == (gpu, [2, 4])


def test_a_leaf_may_move_between_forward_and_backward(gpu):
    v = variable([1.0, 2.0])
    loss = (v * v).sum()
    v.gpu()
    loss.backward()
    assert (str(v.grad().device), v.grad().tolist()) == (gpu, [2, 4])


def test_a_failed_move_changes_nothing(simulated_gpus):
    v = variable([1.0])
    v.sum().backward()
    with pytest.raises(RuntimeError):
        v.gpu(7)
    assert v.device is v.grad().device is device_t.CPU


def test_it_runs_on_the_one_engine():
    w = variable([3.0])
    steps = list(adept.Stepper((w * w).sum()))
    assert [step.op for step in steps] == ["sum", "mul"]


def test_a_deep_copy_is_independent():
    v = variable([1.0])
    twin = copy.deepcopy(v)
    twin.sum().backward()
    assert (twin.grad().item(), v.grad().item()) == (1, 0)


def test_bad_input():
    with pytest.raises(TypeError, match="takes a tensor"):
        Variable([1.0])
    with pytest.raises(RuntimeError, match="floating-point"):
        variable([1])
    with pytest.raises(TypeError):
        variable([1.0]) + "1"
