"""The models of `gpu_workloads.py`: their numbers, and what a step of each asks of a GPU."""

import numpy as np
import pytest

import adept
from tests.ops.table import to_numpy
from tests.support.gpu_workloads import GPU_WORKLOADS, gpt_with_dropout


@pytest.mark.parametrize("workload", [w for w in GPU_WORKLOADS if w is not gpt_with_dropout])
def test_loss_and_gradients_match_pytorch(workload, kernel_gpu, torch):
    def results(T, device):
        loss_of_a_batch, model = workload(T, device, "small")
        # In float32, rounding would decide some of the ReLUs.
        model.double().register_forward_pre_hook(
            lambda _, given: given[0].double() if given[0].is_floating_point() else None
        )
        loss = loss_of_a_batch()
        loss.backward()
        return {"loss": loss} | {name: p.grad for name, p in model.named_parameters()}

    ours, theirs = results(adept, kernel_gpu), results(torch, "cpu")
    assert ours.keys() == theirs.keys()
    for name in ours:
        mine, expected = to_numpy(ours[name]), to_numpy(theirs[name])
        np.testing.assert_allclose(mine, expected, 1e-8, 1e-11, err_msg=name)
