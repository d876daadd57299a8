import pytest

import adept
from adept import nn, viz
from tests.support import scenarios
from tests.viz.looking import all_text, ask, card, plain

pytestmark = pytest.mark.usefixtures("recording")


def test_cards_and_edges_show_devices_and_transfers(gpu):
    x = adept.ones(5, 4, requires_grad=True)
    moved = x.cuda()
    loss = (moved * moved).sum()
    before, after = viz.graph(loss, 0).svg(), viz.graph(loss).svg()
    assert [card(after, name)["device"] for name in ("x", "moved")] == ["cpu", "cuda:0"]
    assert ("simulated" in card(after, "moved")["device_text"]) == adept.cuda.is_simulated()
    assert f"→ {moved.device.label} · 80 B" in all_text(before)
    assert "← cpu · 80 B" in all_text(after)


def test_memory_by_device_and_step(gpu):
    x = adept.ones(5, 4, requires_grad=True)
    view = viz.backward(x.cuda().exp().sum())
    readouts = [
        plain(ask(view, f"backward:{step}")["memory"]).replace(" (simulated)", "")
        for step in (0, 3)
    ]
    assert readouts == [
        "cpu values 80 B · saved 0 B · gradients 0 B "
        "cuda:0 values 164 B · saved 80 B · gradients 4 B",
        "cpu values 80 B · saved 0 B · gradients 80 B "
        "cuda:0 values 164 B · saved 0 B · gradients 0 B",
    ]


def traffic_of_opening(loss):
    before = adept.cuda.traffic("cuda:0")
    viz.backward(loss)
    used = adept.cuda.traffic("cuda:0") - before
    return used.downloads, used.downloaded_bytes


def test_opening_fetches_in_batches(gpu):
    model = scenarios.make_transformer(adept, 50, 32, 4, blocks=6, length=8).cuda()
    downloads, _ = traffic_of_opening(model(adept.zeros(2, 8, dtype=adept.long).cuda()).mean())
    assert downloads <= 20  # for about 160 ops and 500 arrays


def test_opening_never_fetches_a_whole_large_tensor(gpu):
    model = nn.Sequential(nn.Linear(700, 700), nn.Tanh()).cuda()
    _, fetched = traffic_of_opening(model(adept.randn(700, 700, device="cuda")).mean())
    assert fetched < 700 * 700 * 4 / 5
