import contextlib

import pytest

import adept
from adept import nn
from tests.diagnosis.helpers import culprit, only, recorded_or_not


def by_hand(model):
    with adept.no_grad():
        for parameter in model.parameters():
            parameter -= 0.1 * parameter.grad


def through_data(model):
    for parameter in model.parameters():
        parameter.data -= 0.1 * parameter.grad.data


def optimizer(model):
    adept.optim.SGD(model.parameters(), lr=0.1).step()


def clipped(model):
    nn.utils.clip_grad_norm_(model.parameters(), 0.01)
    optimizer(model)


UPDATES = [optimizer, clipped, by_hand, through_data]
CLEARINGS = [
    lambda model: model.zero_grad(),
    lambda model: model.zero_grad(set_to_none=False),
    lambda model: [parameter.grad.zero_() for parameter in model.parameters()],
    lambda model: [parameter.grad.data.zero_() for parameter in model.parameters()],
]


def forward(model):
    return model(adept.ones(2, device=model.weight.device)).square().sum()


@pytest.mark.parametrize("update", UPDATES)
def test_a_forgotten_zero_grad(update, device):
    model = nn.Linear(2, 1, device=device)
    for _ in range(3):
        with adept.record():
            loss = forward(model)
        loss.backward()
        update(model)
    for finding in (only(adept.diagnose(loss, model)), only(adept.diagnose(forward(model)))):
        assert (finding.kind, culprit(finding)) == ("stale_grad", "loss.backward()")
        assert set(finding.names) == {"weight", "bias"} and "2 earlier updates" in finding.message
    model.zero_grad()
    assert adept.diagnose(forward(model), model) == []


@pytest.mark.parametrize("shared", [False, True])
@pytest.mark.parametrize("clear", CLEARINGS)
@pytest.mark.parametrize("update", UPDATES)
def test_accumulating_before_a_step_is_no_finding(update, clear, shared):
    model = nn.Linear(2, 1).share_memory() if shared else nn.Linear(2, 1)
    with adept.record():
        for _ in range(3):
            for _ in range(3):
                loss = forward(model)
                loss.backward()
                assert adept.diagnose(loss, model) == []
            update(model)
            assert adept.diagnose(forward(model), model) == []
            clear(model)


@pytest.mark.parametrize("update", UPDATES)
def test_clamping_between_passes_is_no_update(update):
    model = nn.Linear(2, 1)
    with adept.record():
        for _ in range(2):
            model.zero_grad()
            for _ in range(3):
                loss = forward(model)
                loss.backward()
                for parameter in model.parameters():
                    parameter.data.clamp_(-0.1, 0.1)
                assert adept.diagnose(loss, model) == []
            update(model)


def gan_findings(context, forgets=None, detaches=True, set_to_none=True):
    """What is found, for each loss that can be diagnosed, after every statement of the loop."""
    gan = nn.ModuleDict({"G": nn.Linear(2, 3), "D": nn.Linear(3, 1)})
    optimizers = {name: adept.optim.SGD(part.parameters(), lr=0.1) for name, part in gan.items()}
    losses, found = {}, []

    def look():
        for name, loss in losses.items():
            found.extend(adept.diagnose(loss) + adept.diagnose(loss, gan[name]))

    def clear(name):
        if name != forgets:
            optimizers[name].zero_grad(set_to_none)
        look()

    def add(name, loss):
        losses[name] = loss
        look()
        loss.backward(retain_graph=True)
        look()
        if context is contextlib.nullcontext:
            del losses[name]

    with context():
        for _ in range(4):
            clear("D")
            add("D", -gan.D(adept.randn(8, 3)).mean())
            fake = gan.G(adept.randn(8, 2))
            add("D", gan.D(fake.detach() if detaches else fake).mean())
            optimizers["D"].step()
            clear("G")
            add("G", -gan.D(fake).mean())
            optimizers["G"].step()
            look()
    return found


@recorded_or_not
@pytest.mark.parametrize("detaches", [True, False])
@pytest.mark.parametrize("set_to_none", [True, False])
def test_a_gan_may_add_to_gradients_that_it_clears_before_use(context, detaches, set_to_none):
    assert gan_findings(context, None, detaches, set_to_none) == []


@recorded_or_not
@pytest.mark.parametrize("forgets", ["G", "D"])
def test_a_gan_that_forgets_zero_grad(context, forgets):
    found = gan_findings(context, forgets)
    assert {finding.kind for finding in found} == {"stale_grad"}
    assert {name.split(".")[0] for name in found[-2].names} == {forgets}


def test_a_gan_blames_the_backward_of_the_loss_that_is_diagnosed():
    G, D = nn.Linear(2, 2), nn.Linear(2, 1)
    with adept.record():
        for _ in range(2):
            fake = G(adept.randn(8, 2))
            dl = D(fake.detach()).mean()
            dl.backward()
            optimizer(D)
            G.zero_grad()
            D(fake).mean().backward()
            optimizer(G)
    assert culprit(only(adept.diagnose(dl, D))) == "dl.backward()"


def test_a_recorded_backward_is_blamed_before_the_update():
    model = nn.Linear(2, 1)
    forward(model).backward()
    optimizer(model)
    with adept.record():
        loss = forward(model)
        assert adept.diagnose(loss) == []
        loss.backward()
    assert "1 earlier update" in only(adept.diagnose(loss)).message


def test_a_saliency_map_after_training_is_no_finding():
    model, x = nn.Linear(2, 1), adept.ones(2, requires_grad=True)
    forward(model).backward()
    optimizer(model)
    with adept.record():
        score = model(x).sum()
        score.backward()
    assert adept.diagnose(score) == adept.diagnose(score, model) == []
