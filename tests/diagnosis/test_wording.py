"""What findings call things, in both frameworks."""

import importlib

import pytest

import adept


@pytest.fixture(params=["adept", "torch"])
def T(request):
    return adept if request.param == "adept" else request.getfixturevalue("torch")


def recording(T):
    return (adept if T is adept else importlib.import_module("adept.pytorch")).record()


def unrolled(T, odd):
    h = T.ones(2, requires_grad=True)
    with recording(T):
        for _ in range(1):
            for layer in range(2):
                for t in range(12):
                    h = (h * (odd if (layer, t) == (1, 10) else 1.0)).sqrt() + 1
        return adept.capture(h.sum())


def test_the_turns_in_which_the_numbers_go_wrong_are_named(T):
    turns = 'the 11th turn of "for t in range(12)", in the 2nd turn of "for layer in range(2)".'
    for odd in 0.0, -1.0:
        assert adept.diagnose(unrolled(T, odd))[0].message.endswith(turns)
    assert turns in adept.compare(unrolled(T, 1.0), unrolled(T, 2.0)).origin.message


def test_a_term_that_became_a_number_goes_by_its_source(T):
    w = T.ones(2, requires_grad=True)
    with recording(T):
        loss = w.square().sum() + w.abs().sum().item()
    assert "w.abs().sum() is turned into a plain Python number" in adept.diagnose(loss)[0].message


def test_pytorch_s_defaults_are_told_and_saved(torch, tmp_path):
    x, F = torch.linspace(-1, 2, 24).view(1, 2, 3, 4).requires_grad_(), torch.nn.functional
    with recording(torch):
        for function, name, given, usual in [
            (F.normalize, "dim", 2, 1),
            (lambda x, **k: F.scaled_dot_product_attention(x, x, x, **k), "is_causal", True, False),
        ]:
            adept.capture(function(x, **{name: given}).sum()).save(tmp_path / "b.adept")
            origin = adept.compare(function(x).sum(), tmp_path / "b.adept").origin
            assert f"{name} is {usual} in " in origin.message


@pytest.mark.parametrize("factor, kinds", [(0, ["non_finite_grad"]), (1, [])])
def test_an_old_nan_is_no_news_when_a_loop_ends(factor, kinds, torch, monkeypatch):
    monkeypatch.setattr("adept.pytorch.loops.coasting._LEAST_PER_CALL", 1e9)  # every loop is quick
    layer = torch.nn.Linear(3, 1)
    optimizer = torch.optim.SGD(layer.parameters(), 0.1)
    monkeypatch.setattr("__main__.earlier", layer.bias * torch.nan, raising=False)
    with adept.viz.watch() as watch:
        for _ in range(100):
            optimizer.zero_grad()
            loss = ((layer(torch.ones(3)).square() + 1) * factor).sqrt().sum()
            loss.backward()
            optimizer.step()
    assert [each.kind for each in watch.findings] == kinds
