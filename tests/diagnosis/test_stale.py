import pytest

import adept
from adept import nn
from tests.diagnosis.helpers import culprit, only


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
