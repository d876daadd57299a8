"""Bad input raises what PyTorch raises, and says what is wrong."""

import pytest

import adept
import adept.nn.functional

# Each call is given F, a maker of float tensors by shape, and a maker of tensors from data.
CASES = {
    "has 3 features": lambda F, ones, t: F.linear(ones(2, 3), ones(4, 5)),
    "one element per row": lambda F, ones, t: F.linear(ones(2, 3), ones(4, 3), ones(5)),
    "one dtype": lambda F, ones, t: F.linear(ones(2, 3).double(), ones(4, 3)),
    "needs 3 input channels": lambda F, ones, t: F.conv2d(ones(1, 2, 4, 4), ones(1, 3, 2, 2)),
    "spans": lambda F, ones, t: F.conv1d(ones(1, 2), ones(1, 1, 3)),
    "stride of 1": lambda F, ones, t: F.conv1d(ones(1, 5), ones(1, 1, 3), None, 2, "same"),
    "N, C, H, W": lambda F, ones, t: F.conv2d(ones(4, 4), ones(1, 1, 2, 2)),
    "output_padding": lambda F, ones, t: F.conv_transpose1d(
        ones(1, 5), ones(1, 1, 3), None, 1, 0, 1
    ),
    "at most half": lambda F, ones, t: F.max_pool2d(ones(1, 4, 4), 2, padding=2),
    "cannot fit": lambda F, ones, t: F.avg_pool2d(ones(1, 2, 2), 3),
    "no mode 'linear'": lambda F, ones, t: F.interpolate(ones(1, 1, 2, 2), 3, mode="linear"),
    "either size": lambda F, ones, t: F.interpolate(ones(1, 1, 2)),
    "too much": lambda F, ones, t: F.pad(ones(1, 2), (2, 0), "reflect"),
    "ends in": lambda F, ones, t: F.layer_norm(ones(2, 3), (2,)),
    "into 2 groups": lambda F, ones, t: F.group_norm(ones(2, 3), 2),
    "more than 1 value": lambda F, ones, t: F.batch_norm(ones(1, 3), None, None, training=True),
    "running_mean to have": lambda F, ones, t: F.batch_norm(ones(2, 3), ones(2), ones(3)),
    "probability": lambda F, ones, t: F.dropout(ones(2), 1.5),
    "index 3": lambda F, ones, t: F.embedding(t([0, 3]), ones(3, 2)),
    "index -1": lambda F, ones, t: F.embedding(t([-1]), ones(3, 2)),
    "int32 ids": lambda F, ones, t: F.embedding(ones(1), ones(3, 2)),
    "num_classes - 1": lambda F, ones, t: F.one_hot(t([3]), 3),
    "0 to 2: index 3": lambda F, ones, t: F.cross_entropy(ones(2, 3), t([0, 3])),
    "0 to 2: index -1": lambda F, ones, t: F.nll_loss(ones(2, 3), t([0, -1])),
    "int64 class": lambda F, ones, t: F.cross_entropy(ones(2, 3), ones(2)),
    r"of shape \(2,\)": lambda F, ones, t: F.cross_entropy(ones(2, 3), t([0, 1, 2])),
    "along dimension 1": lambda F, ones, t: F.cross_entropy(ones(2, 3), t([[0], [1]])),
    "one shape": lambda F, ones, t: F.binary_cross_entropy(ones(2, 1), ones(2)),
    "reduction must be": lambda F, ones, t: F.mse_loss(ones(2), ones(2), reduction="average"),
    "approximate": lambda F, ones, t: F.gelu(ones(2), approximate="fast"),
    "floating-point": lambda F, ones, t: F.silu(t([1])),
}


def attempt(T, case, device):
    def ones(*shape):
        return T.ones(*shape, device=device)

    CASES[case](T.nn.functional, ones, lambda data: T.tensor(data, device=device))


@pytest.mark.parametrize("case", CASES)
def test_bad_input_is_explained(case, device, torch):
    with pytest.raises((RuntimeError, ValueError, IndexError)) as theirs:
        attempt(torch, case, "cpu")
    expected = RuntimeError if issubclass(theirs.type, RuntimeError) else theirs.type
    with pytest.raises(expected, match=case):
        attempt(adept, case, device)


def test_scores_are_refused_as_probabilities():
    with pytest.raises(RuntimeError, match="with_logits"):
        adept.nn.functional.binary_cross_entropy(adept.tensor([1.5]), adept.ones(1))


def test_a_failed_batch_norm_leaves_the_running_statistics():
    mean, var = adept.zeros(2), adept.ones(2)
    with pytest.raises(RuntimeError, match="one dtype"):
        adept.nn.functional.batch_norm(adept.ones(3, 2), mean, var, var.double(), training=True)
    assert (mean.tolist(), var.tolist()) == ([0, 0], [1, 1])
