import functools

import numpy as np
import pytest

from tests.cases.on_device import OnDevice
from tests.support import workloads

SMALL = {
    workloads.tiny_ops: {"length": 30},
    workloads.small_mlp: {},
    workloads.mlp: {"batch": 16},
    workloads.cnn: {"batch": 4},
    workloads.transformer: {"batch": 1},
}


def loss_curve(workload, framework):
    step, _ = workload(framework, **SMALL[workload])
    return np.array([step() for _ in range(20)])


reference_curve = functools.cache(loss_curve)


@pytest.mark.parametrize("workload", workloads.WORKLOADS, ids=lambda workload: workload.__name__)
def test_follows_pytorchs_loss_curve(workload, torch, device):
    ours, theirs = loss_curve(workload, OnDevice(device)), reference_curve(workload, torch)
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)
    if workload is not workloads.tiny_ops:  # which has no optimizer
        assert theirs[-1] < 0.99 * theirs[0], "a flat curve would show nothing about the updates"
