import numpy as np
import pytest

import adept
from tests.ops.table import to_numpy


def rosenbrock(T, steps, device="cpu", **options):
    x, y = (
        T.tensor([at], dtype=T.float64, device=device, requires_grad=True) for at in (-1.2, 1.0)
    )
    optimizer = T.optim.LBFGS([x, y], **options)

    def closure():
        optimizer.zero_grad()
        loss = ((1 - x) ** 2 + 100 * (y - x * x) ** 2).sum()
        loss.backward()
        return loss

    losses = [optimizer.step(closure).item() for _ in range(steps)]
    return np.array([*losses, *to_numpy(x), *to_numpy(y)]), optimizer


@pytest.mark.parametrize(
    "options", [{"max_iter": 5}, {"lr": 0.3, "history_size": 3}, {"max_eval": 4}]
)
def test_without_a_line_search_it_follows_pytorch(torch, device, options):
    ours, theirs = rosenbrock(adept, 3, device, **options), rosenbrock(torch, 3, **options)
    np.testing.assert_allclose(ours[0], theirs[0], rtol=1e-5, atol=1e-9)


def test_the_line_search_never_goes_up_and_finds_the_minimum(device):
    figures, _ = rosenbrock(adept, 8, device, line_search_fn="strong_wolfe", max_iter=10)
    assert (np.diff(figures[:-2]) <= 0).all()
    np.testing.assert_allclose(figures[-2:], 1, atol=1e-4)


def test_the_closure_is_recorded_and_the_optimizers_arithmetic_is_not():
    with adept.record() as trace:
        rosenbrock(adept, 1, max_iter=3)
    assert len(trace) == 3 * 8 + 2  # three evaluations, and the two detaches that read the result


def test_its_state_can_be_saved(tmp_path):
    _, optimizer = rosenbrock(adept, 1, max_iter=4)
    adept.save(optimizer.state_dict(), tmp_path / "state")
    optimizer.load_state_dict(adept.load(tmp_path / "state"))
    assert len(optimizer.state_dict()["state"][0]["history"]) == 3


def test_bad_use():
    x = adept.ones(1, requires_grad=True)
    with pytest.raises(TypeError, match=r"step\(closure\)"):
        adept.optim.LBFGS([x]).step()
    with pytest.raises(ValueError, match="strong_wolfe"):
        adept.optim.LBFGS([x], line_search_fn="armijo")
