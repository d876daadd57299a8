"""Parametrizations, weight and spectral norm, pruning, and averaged weights."""

import copy
import importlib

import numpy as np
import pytest

import adept
from adept import nn
from adept.nn.utils import parametrizations, parametrize, prune
from adept.utils.checkpoint import checkpoint
from tests.ops.table import to_numpy

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")  # PyTorch's, on the older forms

CHANGES = [
    "U.weight_norm(m)",
    "U.weight_norm(m, 'bias', None); step(); U.remove_weight_norm(m, 'bias')",
    "U.parametrizations.weight_norm(m, dim=1)",
    "U.parametrizations.weight_norm(m); step(); P.remove_parametrizations(m, 'weight')",
    "U.spectral_norm(m); fix(m)",
    "U.spectral_norm(m, n_power_iterations=2); fix(m); step(); U.remove_spectral_norm(m)",
    "U.parametrizations.spectral_norm(m); fix(m)",
    "U.parametrizations.spectral_norm(m, 'bias', dim=0)",
    "P.register_parametrization(m, 'weight', Exp()); m.weight = m.weight + 1",
    "for each in Exp(), T.nn.Tanh(): P.register_parametrization(m, 'weight', each)",
    "P.register_parametrization(m, 'bias', T.nn.Tanh()); P.remove_parametrizations(m, 'bias', 0)",
    "prune.l1_unstructured(m, 'weight', 0.3); prune.ln_structured(m, 'weight', 1, 2, -2)",
    "prune.ln_structured(m, 'weight', 0.4, 1, 0); prune.l1_unstructured(m, 'weight', 0.5)",
    "for _ in 1, 2: prune.ln_structured(m, 'weight', 1, 2, 0)",
    "prune.identity(m, 'bias'); prune.custom_from_mask(m, 'bias', m.bias > 0)",
    "prune.l1_unstructured(m, 'weight', 4, m.weight.cos()); step(); prune.remove(m, 'weight')",
    "m.bias.data /= 2\nfor _ in 1, 2: prune.global_unstructured("
    "[(m, 'weight'), (m, 'bias')], prune.L1Unstructured, amount=0.3)",
]


def fix(T, module):
    for _, tensor in sorted(module.state_dict().items()):
        tensor.copy_((T.arange(1, tensor.numel() + 1).double() ** 1.5).sin().view(tensor.shape))


@pytest.mark.parametrize("change", CHANGES)
def test_training_matches_pytorch(change, torch, device):
    def run(T, device):
        class Exp(T.nn.Module):
            forward, right_inverse = staticmethod(T.exp), staticmethod(lambda x: x.abs().log())

        def step():
            m.zero_grad()
            m(T.ones(3, 2, device=device).double().cumsum(0)).sin().sum().backward()
            T.optim.SGD(m.parameters(), 0.1).step()

        m = T.nn.ConvTranspose1d(3, 2, 2, device=device, dtype=T.float64)
        fix(T, m)
        names = {"T": T, "U": T.nn.utils, "P": T.nn.utils.parametrize, "m": m, "Exp": Exp}
        names["prune"] = importlib.import_module(f"{T.__name__}.nn.utils.prune")
        exec(change, names | {"step": step, "fix": lambda m: fix(T, m)})
        step()
        step()
        state = {name: to_numpy(tensor) for name, tensor in m.state_dict().items()}
        return state, (repr(m), list(state), [name for name, _ in m.named_parameters()])

    ours, theirs = run(adept, device), run(torch, "cpu")
    assert ours[1] == theirs[1]
    adept.testing.assert_close(ours[0], theirs[0])


def test_a_parametrization_is_cached_on_request_and_a_copy_keeps_its_own():
    layer = parametrize.register_parametrization(nn.Linear(2, 2), "weight", nn.Softplus())
    twin, original = copy.deepcopy(layer), layer.parametrizations.weight.original
    with parametrize.cached():
        assert layer.weight is layer.weight is not twin.weight
    assert layer.weight is not layer.weight
    with pytest.raises(RuntimeError, match="right_inverse"):
        layer.weight = adept.ones(2, 2)
    parametrize.remove_parametrizations(layer, "weight")
    assert type(layer) is nn.Linear and layer.weight is original
    assert adept.equal(twin.weight, layer.weight)


@pytest.mark.parametrize("normalize", [parametrizations.spectral_norm, nn.utils.spectral_norm])
def test_spectral_norm_converges_also_under_a_checkpoint(normalize):
    adept.manual_seed(0)
    layer = normalize(nn.Linear(4, 3), n_power_iterations=50)
    checkpoint(layer, adept.ones(4)).sum().backward()
    assert adept.linalg.matrix_norm(layer.weight, 2).item() == pytest.approx(1, 1e-3)


def test_random_pruning_takes_what_was_asked():
    layer = prune.random_structured(nn.Linear(4, 5), "weight", 2, 0)
    prune.random_unstructured(layer, "weight", 0.25)
    (hook,) = layer._forward_pre_hooks.values()
    assert (layer.weight_mask.sum().item(), len(hook), prune.is_pruned(layer)) == (9, 2, True)


@pytest.mark.parametrize(
    "bad",
    [
        lambda m: prune.l1_unstructured(m, "weight", 1.5),
        lambda m: prune.l1_unstructured(m, "weight", 7),
        lambda m: prune.l1_unstructured(m, "wieght", 1),
        lambda m: prune.ln_structured(m, "bias", 1, 2, 0),
        lambda m: prune.custom_from_mask(m, "weight", adept.ones(2)),
        lambda m: prune.remove(m, "weight"),
        lambda m: parametrize.register_parametrization(m, "weight", nn.Flatten(0)),
        lambda m: parametrize.remove_parametrizations(m, "weight"),
        lambda m: nn.utils.spectral_norm(m, n_power_iterations=0),
    ],
)
def test_bad_input_changes_nothing(bad):
    layer = nn.Linear(2, 3)
    before = copy.deepcopy(layer.state_dict())
    with pytest.raises(ValueError):
        bad(layer)
    adept.testing.assert_close(layer.state_dict(), before)


@pytest.mark.parametrize("kind", [None, "avg_fn", "multi_avg_fn"])
def test_averaged_weights_match_pytorch(kind, torch, device):
    def run(T, device):
        swa, net = T.optim.swa_utils, T.nn.BatchNorm1d(2).to(device)
        options = {kind: getattr(swa, f"get_ema_{kind}")(0.7), "use_buffers": True} if kind else {}
        averaged, x = swa.AveragedModel(net, **options), T.arange(6.0, device=device).view(3, 2)
        for turn in range(3):
            net(x * turn).exp().sum().backward()
            T.optim.SGD(net.parameters(), 0.1).step()
            averaged.update_parameters(net)
        before = copy.deepcopy(averaged.state_dict())
        swa.update_bn([(x, 0), (x * x, 1)], averaged)
        states = before, averaged.state_dict()
        return [{k: to_numpy(v) for k, v in s.items() if "batches" not in k} for s in states]

    adept.testing.assert_close(run(adept, device), run(torch, "cpu"))


@pytest.mark.parametrize("kind", [None, "matrix_exp", "cayley", "householder"])
@pytest.mark.parametrize("shape", [(3, 3), (4, 2), (2, 2, 4)])
def test_an_orthogonal_weight_trains_as_pytorchs(kind, shape, torch, device):
    def trained(T, device):
        rng, layer = np.random.default_rng(0), T.nn.Module()
        layer.weight = T.nn.Parameter(T.tensor(rng.normal(size=shape), device=device))
        T.nn.utils.parametrizations.orthogonal(layer, orthogonal_map=kind)
        seen, optimizer = [layer.weight], T.optim.SGD(layer.parameters(), 0.3)
        base = layer.parametrizations.weight[0].base  # its further columns are random
        base.data = T.tensor(np.linalg.qr(rng.normal(size=base.shape))[0], device=device)
        for _ in range(2):
            (layer.weight * T.tensor(rng.normal(size=shape), device=device)).sum().backward()
            optimizer.step()
        return [*seen, layer.weight, *layer.state_dict().values()]

    for ours, theirs in zip(trained(adept, device), trained(torch, "cpu"), strict=True):
        np.testing.assert_allclose(to_numpy(ours), to_numpy(theirs), atol=1e-9, strict=True)
