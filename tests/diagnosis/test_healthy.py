"""No false alarms, no side effects, and little traffic."""

import numpy as np
import pytest

import adept
from adept import nn
from adept.capturing.logs.bounded import BoundedLog
from adept.capturing.logs.recorder import LogRecorder
from adept.graph.state import changed_state
from adept.nn import functional as F
from adept.utils.checkpoint import checkpoint
from tests.cases.on_device import OnDevice
from tests.diagnosis.helpers import Net, assert_healthy, only, recorded_or_not, stack
from tests.support import scenarios


def tanh_mlp():
    layers = nn.Linear(2, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 4)
    return nn.Sequential(*layers), adept.randn(100, 2)


def relu_mlp():
    return nn.Sequential(stack(4, nn.ReLU), nn.Dropout(), nn.Linear(32, 4)), adept.randn(16, 32)


def one_sample():
    return nn.Sequential(stack(2, nn.ReLU), nn.Linear(32, 4)), adept.randn(1, 32)


def cnn():
    layers = (
        nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU(inplace=True), nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
        nn.Linear(128, 4),
    )  # fmt: skip
    return nn.Sequential(*layers), adept.randn(4, 1, 8, 8)


def transformer():
    model = scenarios.make_transformer(adept, vocab=4, width=16, heads=2, blocks=6, length=4)
    for parameter in model.parameters():
        if parameter.ndim > 1:
            nn.init.normal_(parameter, std=0.02)
    return model, adept.randint(4, (2, 4))


def masked_encoder():
    def compute(self, x):
        mask = nn.Transformer.generate_square_subsequent_mask(5).to(x.device)
        return self.encoder(x, mask)

    layer = nn.TransformerEncoderLayer(4, 2, 32, batch_first=True)
    return Net(compute, encoder=nn.TransformerEncoder(layer, 3)), adept.randn(3, 5, 4)


def recurrent(kind):
    def compute(self, x):
        return self.head(self.rnn(x)[0][-1])

    return Net(compute, rnn=kind(3, 8, 2), head=nn.Linear(8, 4)), adept.randn(30, 4, 3)


def rnn():
    return recurrent(nn.RNN)


def lstm():
    return recurrent(nn.LSTM)


def checkpointed():
    def compute(self, x):
        return checkpoint(self.body, x, use_reentrant=False)

    return Net(compute, body=stack(2, nn.ReLU, width=16)), adept.randn(16, 16)


def straight_through():
    def compute(self, x):
        h = self.layer(x)
        return h + (h.round() - h).detach()

    return Net(compute, layer=nn.Linear(4, 4)), adept.randn(8, 4)


MODELS = [
    tanh_mlp, relu_mlp, one_sample, cnn, transformer, masked_encoder, rnn, lstm, checkpointed,
    straight_through,
]  # fmt: skip


def classify(model, x):
    logits = model(x).flatten(0, -2)
    return F.cross_entropy(logits, adept.arange(len(logits), device=x.device) % 4)


@recorded_or_not
@pytest.mark.parametrize("name", ["neuron", "transformer", "recurrent", "scalar_mlp"])
def test_the_healthy_scenarios(name, context, device, monkeypatch):
    default_rng = np.random.default_rng
    for shift in range(3):
        adept.manual_seed(shift)
        monkeypatch.setattr(np.random, "default_rng", lambda s, by=shift: default_rng([s, by]))
        with context():
            loss, model = getattr(scenarios, name)(OnDevice(device))
        assert_healthy(loss, model)


@pytest.mark.parametrize("make", MODELS)
def test_healthy_models_throughout_training(make, device):
    model, x = make()
    model, x = model.to(device), x.to(device)
    optimizer = adept.optim.Adam(model.parameters(), lr=3e-3)
    for step in range(3):
        model.train(step != 1)
        assert_healthy(classify(model, x), model)
        with adept.record():
            loss = classify(model, x)
        for advance in (optimizer.zero_grad, loss.backward, optimizer.step):
            advance()
            assert adept.diagnose(loss, model) == []


@recorded_or_not
def test_truncated_backpropagation(context):
    model = Net(lambda self, state: self.cell(adept.ones(2, 3), state), cell=nn.GRUCell(3, 4))
    model.start = nn.Parameter(adept.zeros(2, 4))
    with context():
        state = model.start
        for chunk in range(3):
            state = model(model(state))
            loss = state.sum()
            if context is adept.record or not chunk:
                assert_healthy(loss, model)
            assert adept.diagnose(loss) == adept.diagnose(loss, model.cell) == []
            loss.backward()
            state = state.detach()


def test_a_gan():
    maker, judge = nn.Linear(2, 3), nn.Linear(3, 1)
    maker_steps, judge_steps = (adept.optim.SGD(m.parameters(), lr=0.1) for m in (maker, judge))
    with adept.record():
        for _ in range(3):
            fake = maker(adept.randn(8, 2))
            judge.zero_grad()
            loss = F.softplus(judge(fake.detach())).mean()
            loss.backward()
            judge_steps.step()
            assert_healthy(loss, judge)
            assert adept.why_no_grad(maker.weight, loss).cause == "detach"
            maker.zero_grad()
            loss = F.softplus(-judge(fake)).mean()
            loss.backward()
            maker_steps.step()
            assert_healthy(loss, maker)


def test_gradient_descent_by_hand():
    with adept.record():
        w = adept.ones(2, requires_grad=True)
        history = [w]
        for _ in range(3):
            loss = (w * w).sum()
            loss.backward()
            assert adept.diagnose(loss) == []
            w = (w - 0.1 * w.grad).detach().requires_grad_()
            history.append(w)


def test_a_hinge_that_is_satisfied_is_not_dead():
    model = nn.Linear(2, 1)
    assert_healthy((-5 - model(adept.randn(64, 2))).relu().mean(), model)


def test_one_small_factor_is_not_a_trend():
    first, second = stack(3, nn.Tanh), stack(3, nn.Tanh)
    assert adept.diagnose(second(first(adept.randn(8, 32)) * 1e-7).sum()) == []


def test_a_gradient_manager():
    model = nn.Linear(2, 1).requires_grad_(False)
    with adept.record(), adept.autograd.GradManager().attach(model.parameters()):
        assert_healthy(model(adept.ones(2)).sum(), model)


@pytest.mark.parametrize("name", ["nan_gradient", "vanishing", "missing_gradients"])
def test_diagnosing_changes_nothing_and_outlasts_the_step(name, device):
    with adept.record() as trace:
        loss, model = getattr(scenarios, name)(OnDevice(device))
        ops, random_state = len(trace), adept.get_rng_state()
        before = adept.diagnose(loss, model)
        assert len(trace) == ops and adept.equal(adept.get_rng_state(), random_state)
    assert all(parameter.grad is None for parameter in model.parameters())
    loss.backward()
    adept.optim.SGD(model.parameters(), lr=0.1).step()
    assert before and adept.diagnose(loss, model) == before


@pytest.mark.parametrize("is_broken", [False, True])
def test_a_gpu_sends_a_few_small_batches(is_broken, simulated_gpus):
    model = nn.Sequential(*(stack(1, nn.ReLU, 64, std=0.18) for _ in range(20))).cuda()
    with adept.record():
        out = model(adept.randn(64, 64).cuda())
        loss = (out.log() if is_broken else out).mean()
    before = adept.cuda.traffic(0)
    findings = adept.diagnose(loss, model)
    traffic = adept.cuda.traffic(0) - before
    assert only(findings).op == "log" if is_broken else findings == []
    assert traffic.syncs <= 10 and traffic.downloaded_bytes < 4096


def test_a_net_that_has_learnt_its_data_may_saturate():
    model, x = tanh_mlp()
    optimizer = adept.optim.Adam(model.parameters(), lr=0.03)
    for _ in range(300):
        optimizer.zero_grad()
        classify(model, x).backward()
        optimizer.step()
    assert (model[:4](x).abs() > 0.99).float().mean() > 0.6
    assert_healthy(classify(model, x), model)


@pytest.mark.parametrize("limits", [(0, 1000), (1 << 20, 4)])
def test_a_pass_that_was_not_kept_is_not_called_healthy(limits):
    with changed_state(recorders=(LogRecorder(BoundedLog(*limits, "Keep more.")),)):
        loss, model = scenarios.vanishing(adept)
        loss.backward()
    with pytest.raises(RuntimeError, match="Keep more"):
        adept.diagnose(loss, model)
