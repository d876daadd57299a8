import numpy as np
import pytest

import adept
from adept import distributions
from tests.ops.table import gradients, to_numpy

DATA = np.random.default_rng(0).uniform(0.1, 0.9, (2, 3))
CASES = {
    "normal": (lambda D, x: D.Normal(x, x[0] + 1), DATA[::-1].copy()),
    "uniform": (lambda D, x: D.Uniform(-x, 2.0), DATA),
    "bernoulli": (lambda D, x: D.Bernoulli(x), DATA.round()),
    "bernoulli-logits": (lambda D, x: D.Bernoulli(logits=x), DATA.round()),
    "categorical": (lambda D, x: D.Categorical(x), np.array([[2, 0], [1, 1]])),
    "categorical-logits": (lambda D, x: D.Categorical(logits=x), np.array([2, 0])),
}


@pytest.mark.parametrize("name", CASES)
def test_numbers_gradients_and_shapes_match_pytorch(name, torch, device):
    make, value = CASES[name]

    def figures(T, device):
        x = T.tensor(DATA, device=device, requires_grad=True)
        d = make(T.distributions, x)
        found = [d.log_prob(T.tensor(value, device=device)), d.entropy()]
        if name.startswith(("normal", "categorical")):
            found.append(T.distributions.kl_divergence(d, make(T.distributions, x * x)))
        found += gradients(T, sum(each.square().sum() for each in found), [x])
        draws = [to_numpy(d.sample(shape)) for shape in [(), (4, 1)]]
        return [to_numpy(each) for each in found], [(each.shape, each.dtype) for each in draws]

    (ours, our_draws), (theirs, their_draws) = figures(adept, device), figures(torch, "cpu")
    assert our_draws == their_draws
    for mine, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(mine, expected, rtol=1e-9, strict=True)


@pytest.mark.parametrize("name", CASES)
def test_draws_have_the_distributions_entropy(name):
    adept.manual_seed(0)
    d = CASES[name][0](distributions, adept.tensor(DATA))
    assert adept.allclose(-d.log_prob(d.sample((20_000,))).mean(0), d.entropy(), atol=0.03)


def test_only_rsample_has_a_gradient():
    d = distributions.Normal(adept.zeros(2, requires_grad=True), 1)
    assert (d.rsample().requires_grad, d.sample().requires_grad) == (True, False)


@pytest.mark.parametrize(
    "make",
    [
        lambda: distributions.Normal(0.0, -1.0),
        lambda: distributions.Uniform(1.0, 0.0),
        lambda: distributions.Bernoulli(1.5),
        lambda: distributions.Categorical(),
        lambda: distributions.Categorical(logits=adept.tensor([0.0, adept.nan])),
    ],
)
def test_bad_parameters(make):
    with pytest.raises(ValueError):
        make()


def test_programs_can_choose_their_device(gpu):
    assert not adept.backends.mps.is_available()
    assert adept.accelerator.current_accelerator().type == "cuda"
