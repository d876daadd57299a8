import copy
import pickle

import numpy as np
import pytest
from scipy import stats

import adept
from tests.ops.table import to_numpy

N = 4000
WEIGHTS = [0.1, 0.0, 0.6, 0.3]
CONTINUOUS = {
    "rand": (lambda x, **g: adept.rand(N, device=x.device, **g), stats.uniform()),
    "rand_like": (adept.rand_like, stats.uniform()),
    "randn": (lambda x, **g: adept.randn(size=(N,), device=x.device, **g), stats.norm()),
    "randn_like": (adept.randn_like, stats.norm()),
    "normal": (lambda x, **g: adept.normal(2, 3, (N,), device=x.device, **g), stats.norm(2, 3)),
    "normal-mean": (lambda x, **g: adept.normal(x + 2, 3, **g), stats.norm(2, 3)),
    "normal-std": (lambda x, **g: adept.normal(std=x + 3, **g), stats.norm(0, 3)),
    "uniform_": (lambda x, **g: x.uniform_(-2, 3, **g), stats.uniform(-2, 5)),
    "normal_": (lambda x, **g: x.normal_(1, 0.5, **g), stats.norm(1, 0.5)),
    "exponential_": (lambda x, **g: x.exponential_(4, **g), stats.expon(scale=0.25)),
}
DISCRETE = {
    "randint": (lambda x, **g: adept.randint(4, (N,), device=x.device, **g), [0.25] * 4),
    "randint_like": (lambda x, **g: adept.randint_like(x, 1, 3, **g), [0, 0.5, 0.5]),
    "random_": (lambda x, **g: x.random_(2, **g), [0.5, 0.5]),
    "random_-bool": (lambda x, **g: x.bool().random_(**g), [0.5, 0.5]),
    "bernoulli": (lambda x, **g: adept.bernoulli(x + 0.2, **g), [0.8, 0.2]),
    "bernoulli_": (lambda x, **g: x.long().bernoulli_(0.9, **g), [0.1, 0.9]),
    "bernoulli_-tensor": (lambda x, **g: x.bernoulli_(x[:1] + 0.3, **g), [0.7, 0.3]),
    "multinomial": (lambda x, **g: x.new_tensor(WEIGHTS).multinomial(N, True, **g), WEIGHTS),
    "multinomial-first": (
        lambda x, **g: (x[:, None] + x.new_tensor(WEIGHTS)).multinomial(2, **g)[:, 0],
        WEIGHTS,
    ),
}
SAMPLERS = {name: sampler for name, (sampler, _) in (CONTINUOUS | DISCRETE).items()}
SAMPLERS["randperm"] = lambda x, **g: adept.randperm(N, device=x.device, **g)


@pytest.fixture(autouse=True)
def seeded():
    adept.manual_seed(0)


@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("dtype", [adept.float16, adept.float32, adept.float64], ids=str)
def test_continuous_distributions(name, dtype):
    sampler, distribution = CONTINUOUS[name]
    assert (
        stats.kstest(
            to_numpy(sampler(adept.zeros(N, dtype=dtype)).double()), distribution.cdf
        ).pvalue
        > 1e-3
    )


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_distributions(name):
    sampler, chances = DISCRETE[name]
    shares = np.bincount(to_numpy(sampler(adept.zeros(N)).long())) / N
    np.testing.assert_allclose(shares, chances, atol=0.03)
    assert (shares > 0).tolist() == [chance > 0 for chance in chances]


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_seed_decides_the_numbers_on_any_device(name, device):
    expected = SAMPLERS[name](adept.zeros(N))
    untouched = adept.get_rng_state()
    found = SAMPLERS[name](
        adept.zeros(N, device=device), generator=adept.Generator().manual_seed(0)
    )
    assert str(found.device) == device
    np.testing.assert_allclose(to_numpy(found), to_numpy(expected), atol=1e-6)
    assert adept.get_rng_state().tolist() == untouched.tolist()
    assert SAMPLERS[name](adept.zeros(N)).tolist() != expected.tolist()


def test_a_saved_state_resumes_the_stream():
    adept.random.manual_seed(-5)
    adept.rand(3)  # an odd count leaves half of a 64-bit word unused
    state = adept.get_rng_state()
    twins = [
        copy.deepcopy(adept.default_generator),
        pickle.loads(pickle.dumps(adept.default_generator)),
    ]
    expected = adept.rand(4).tolist()
    assert adept.seed() == adept.initial_seed()
    adept.set_rng_state(state)
    assert adept.initial_seed() == 2**64 - 5
    for generator in (None, adept.Generator().set_state(state), *twins):
        assert adept.rand(4, generator=generator).tolist() == expected


def test_rounding_never_reaches_the_upper_end():
    assert to_numpy(adept.rand(50_000, dtype=adept.half)).max() < 1
    assert to_numpy(adept.empty(N).uniform_(1e6, 1e6 + 1)).max() < 1e6 + 1


def test_draws_without_replacement_do_not_repeat():
    assert sorted(adept.randperm(50).tolist()) == list(range(50))
    for row in adept.tensor([WEIGHTS] * 50).multinomial(3).tolist():
        assert sorted(row) == [0, 2, 3]


@pytest.mark.parametrize("shape", [(), (0, 2)])
def test_small_shapes(shape):
    x = adept.zeros(shape)
    made = [
        adept.rand(shape),
        adept.randn(shape),
        adept.randint(2, shape),
        x.bernoulli(),
        x.bernoulli(0.5),
        adept.normal(x),
    ]
    made += [x.uniform_(1, 2), x.normal_(1, 2), x.bernoulli_(), x.random_(), x.exponential_()]
    assert {each.shape for each in made} == {shape}


def test_filling_a_view_writes_through(device):
    x = adept.zeros(2, 3, device=device)
    x[1].uniform_(1, 2)
    assert (x >= 1).tolist() == [[False] * 3, [True] * 3]


def test_filling_a_parameter_keeps_it_a_leaf():
    w = adept.zeros(3, requires_grad=True)
    with adept.no_grad():
        assert w.normal_() is w
    (w * w).sum().backward()
    assert w.is_leaf and w.grad.tolist() == (2 * w).tolist() != [0, 0, 0]


def test_overwritten_values_get_no_gradient():
    x = adept.ones(2, requires_grad=True)
    y, z = x * 2, x * 3
    y[:1].normal_()
    (y + z.uniform_()).sum().backward()
    assert x.grad.tolist() == [0, 2]


@pytest.mark.parametrize("gpus", [0, 2])
@pytest.mark.parametrize("seed_gpu", [adept.cuda.manual_seed, adept.cuda.manual_seed_all])
def test_seeding_a_gpu_leaves_the_cpus_stream(seed_gpu, gpus):
    adept.cuda.simulate(gpus)
    for run in range(3):
        adept.manual_seed(run)
        expected = adept.rand(2).tolist()
        adept.manual_seed(run)
        seed_gpu(0)
        assert adept.rand(2).tolist() == expected


def test_seeding_one_gpu_or_all(simulated_gpus):
    def draws(seed_gpu, run):
        adept.manual_seed(run)
        seed_gpu(7)
        return [adept.rand(1, device=each).item() for each in simulated_gpus]

    one, other = (draws(adept.cuda.manual_seed, run) for run in (1, 2))
    assert one[0] == other[0] and one[1] != other[1]
    assert draws(adept.cuda.manual_seed_all, 1) == draws(adept.cuda.manual_seed_all, 2)


def test_the_usual_pair_of_seeds_gives_one_stream(gpu):
    adept.manual_seed(3)
    expected = adept.rand(2).tolist()
    adept.manual_seed(3)
    adept.cuda.manual_seed_all(3)
    assert [adept.rand(1, device=each).item() for each in ("cpu", gpu)] == expected
