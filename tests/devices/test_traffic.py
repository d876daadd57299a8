import contextlib

import pytest
from adept.cuda import Traffic

import adept
from tests.devices.training import Classifier

pytestmark = pytest.mark.usefixtures("simulated_gpus")


def traffic_of(action, device=0):
    before = adept.cuda.traffic(device)
    action()
    return adept.cuda.traffic(device) - before


def test_copies_and_waits_are_counted():
    x = adept.ones(10).cuda()
    assert traffic_of(adept.ones(10).cuda) == Traffic(uploads=1, uploaded_bytes=40)
    assert traffic_of(x.cpu) == Traffic(downloads=1, downloaded_bytes=40, syncs=1)
    assert traffic_of(x.sum().item) == Traffic(downloads=1, downloaded_bytes=4, syncs=1)
    assert traffic_of(adept.cuda.synchronize) == Traffic(syncs=1)
    assert traffic_of(lambda: x[x > 0]) == Traffic(syncs=1)


@pytest.mark.parametrize("context", [contextlib.nullcontext, adept.record])
def test_a_step_without_indices_never_touches_the_host(context):
    x, w = adept.ones(8, 4).cuda(), adept.ones(4, 2).cuda().requires_grad_()

    def step():
        with context():
            ((x @ w).tanh()[1:] - 0.5).square().mean().backward()
            w.data -= 0.1 * w.grad

    assert traffic_of(step) == Traffic()


@pytest.mark.parametrize("context", [contextlib.nullcontext, adept.record])
def test_a_training_step_waits_only_to_validate_tokens_and_labels(context):
    model = Classifier("cuda")
    with context():
        model.step()
        # Each check fetches the least and the greatest index.
        assert traffic_of(model.step) == Traffic(downloads=2, downloaded_bytes=32, syncs=2)


def test_stepping_through_backward_never_touches_the_host():
    with adept.record():
        loss = Classifier("cuda").loss()
    assert traffic_of(lambda: adept.Stepper(loss).commit()) == Traffic()


def test_training_gives_the_same_losses_as_on_the_cpu():
    here, there = Classifier("cpu"), Classifier("cuda:1")
    losses = [(here.step().item(), there.step().item()) for _ in range(5)]
    assert [a for a, _ in losses] == pytest.approx([b for _, b in losses], rel=1e-5)
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop"])
def test_modules_and_optimizers_wait_only_to_validate_labels(name):
    nn = adept.nn
    model = nn.Sequential(
        nn.Conv2d(1, 2, 3), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
        nn.Dropout(), nn.Linear(8, 3),
    ).cuda()  # fmt: skip
    optimizer = getattr(adept.optim, name)(model.parameters(), lr=0.1)
    images, labels = adept.randn(4, 1, 6, 6).cuda(), adept.tensor([0, 1, 2, 0]).cuda()

    def step():
        optimizer.zero_grad()
        nn.CrossEntropyLoss()(model(images), labels).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()

    assert [traffic_of(step).syncs for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("shape", [(3, 3), (8, 2), (2, 5), (3, 3, 3), (0, 2)])
@pytest.mark.parametrize("wrap", [False, True])
def test_filling_a_diagonal_needs_no_indices_from_the_host(gpu, shape, wrap, torch):
    x = adept.zeros(shape, device=gpu)
    traffic = x.device._backend.traffic
    before = traffic.syncs, traffic.uploads
    x.fill_diagonal_(2, wrap)
    assert (traffic.syncs, traffic.uploads) == before
    assert x.tolist() == torch.zeros(shape).fill_diagonal_(2, wrap).tolist()


@pytest.mark.parametrize(
    "bad",
    [
        lambda x: adept.bernoulli(x * 2),
        lambda x: adept.normal(x, -x),
        lambda x: adept.nn.functional.binary_cross_entropy(x * 2, x),
        lambda x: adept.nn.functional.binary_cross_entropy(x / 2, -x),
        lambda x: x.long() // (x * 0).long(),
        lambda x: x.long() % (x * 0).long(),
    ],
)
def test_bad_values_are_worth_a_wait(bad, gpu):
    with pytest.raises(RuntimeError, match=r"between 0 and 1|negative|zero"):
        bad(adept.ones(2, device=gpu))


def test_a_copy_between_gpus_leaves_the_host_out(simulated_gpus):
    x = adept.tensor([[1.0, 2.0], [3.0, 4.0]], device="cuda:0", requires_grad=True)
    before = adept.cuda.traffic(0), adept.cuda.traffic(1)
    y = x.T.to("cuda:1")
    y.backward(y.detach())
    for index in range(2):
        assert adept.cuda.traffic(index) - before[index] == Traffic(peer_copies=1, peer_bytes=16)
    assert y.T.tolist() == x.grad.tolist() == x.tolist()
