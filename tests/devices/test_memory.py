import gc

import pytest
from adept.cuda import OutOfMemoryError, memory_allocated

import adept
from tests.devices.training import Classifier


@pytest.fixture(autouse=True)
def no_garbage():
    """Arrays that earlier tests left in cycles must not be freed in the middle of a count."""
    gc.collect()


def leave_room(nbytes):
    adept.cuda.simulate(2, memory_limit=memory_allocated() + nbytes)


def test_memory_follows_the_arrays_that_are_alive(gpu):
    adept.cuda.reset_peak_memory_stats()
    start = memory_allocated()
    x = adept.zeros(1000, device=gpu)
    views = x[10:], x.reshape(10, 100).T, x.expand(3, 1000), x[0]
    assert memory_allocated() - start == 4096
    y = x + 1
    del x, y
    assert memory_allocated() - start == 4096
    del views
    adept.cuda.empty_cache()
    assert memory_allocated() == start
    assert adept.cuda.max_memory_allocated() - start == 8192
    adept.cuda.reset_peak_memory_stats()
    assert adept.cuda.max_memory_allocated() == start


def test_each_gpu_has_its_own_memory(simulated_gpus):
    start = memory_allocated(0), memory_allocated(1)
    x = adept.ones(1, device="cuda:1")
    assert (memory_allocated(0), memory_allocated(x.device)) == (start[0], start[1] + 512)


def test_training_does_not_leak(gpu):
    model = Classifier(gpu)
    model.step()
    start = memory_allocated()
    for _ in range(3):
        model.step()
    assert memory_allocated() == start


@pytest.mark.parametrize(
    "allocate",
    [
        lambda x: adept.ones(10**13, device="cuda"),
        lambda x: adept.ones(2000).cuda(),
        lambda x: x[:, None] * x,
    ],
    ids=["creation", "upload", "op"],
)
def test_running_out_says_so_and_frees_what_it_took(simulated_gpus, allocate):
    x = adept.ones(100, device="cuda")
    start = memory_allocated()
    leave_room(4096)
    with pytest.raises(OutOfMemoryError, match=r"cuda:0 \(simulated\) is out of memory") as caught:
        allocate(x)
    assert isinstance(caught.value, RuntimeError)
    assert isinstance(caught.value, MemoryError)
    assert memory_allocated() == start
    assert (x + 1).sum().item() == 200


def state_of(model):
    return [(p.tolist(), p.grad if p.grad is None else p.grad.tolist()) for p in model.parameters]


@pytest.mark.parametrize("earlier_passes", [0, 1])
def test_running_out_at_any_point_leaves_parameters_and_grad(simulated_gpus, earlier_passes):
    model, untroubled = Classifier("cuda"), Classifier("cuda")
    for _ in range(earlier_passes):
        model.loss().backward()
        untroubled.loss().backward()
    untroubled.loss().backward()
    before, failures = state_of(model), set()
    for room in range(0, 2**20, 2048):
        stage = "forward"
        leave_room(room)
        try:
            loss = model.loss()
            stage = "backward"
            loss.backward()
            break
        except OutOfMemoryError:
            failures.add(stage)
            loss = None
            assert state_of(model) == before
    assert failures == {"forward", "backward"}
    assert state_of(model) == state_of(untroubled)


@pytest.mark.parametrize("room", range(0, 3 * 4096, 4096))
def test_running_out_while_adding_to_grad_changes_none(simulated_gpus, room):
    leaves = [adept.ones(1024, device="cuda", requires_grad=True) for _ in range(3)]
    for leaf in leaves:
        leaf.grad = adept.ones(1024, device="cuda")
    loss = sum(leaf.sum() for leaf in leaves)
    leave_room(room + 1024)  # enough for the pass itself, and for fewer than three sums
    with pytest.raises(OutOfMemoryError):
        loss.backward()
    assert [set(leaf.grad.tolist()) for leaf in leaves] == [{1}] * 3


def test_running_out_in_a_write_changes_nothing(simulated_gpus):
    x = adept.ones(1024, device="cuda")
    leave_room(0)
    with pytest.raises(OutOfMemoryError):
        x += 1
    with pytest.raises(OutOfMemoryError):
        x[0] = 5
    assert set(x.tolist()) == {1}


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_running_out_in_an_optimizer_step_moves_no_parameter(simulated_gpus, name):
    model = Classifier("cuda")
    optimizer = getattr(adept.optim, name)(model.parameters, lr=0.1)
    model.loss().backward()
    before = state_of(model)
    for room in range(0, 2**20, 512):
        leave_room(room)
        try:
            optimizer.step()
            break
        except OutOfMemoryError:
            assert state_of(model) == before
    assert room > 0
    assert state_of(model) != before
