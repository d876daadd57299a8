import numpy as np
import pytest

import adept
from tests.ops.table import gradients, to_numpy, weighted_sum


@pytest.mark.parametrize("shape", [(3, 3), (2, 4, 2), (2, 4)])
@pytest.mark.parametrize("full", [True, False])
def test_svd_matches_pytorch(shape, full, torch, device):
    def figures(T, device):
        data = np.random.default_rng(0).standard_normal(shape)
        x = T.tensor(data, device=device, requires_grad=True)
        U, S, Vh = T.linalg.svd(x, full)
        u, vh = U[..., : min(shape[-2:])], Vh[..., : min(shape[-2:]), :]
        # Each pair of vectors may have either sign, and the further ones any direction.
        found = [S, u.square(), u @ vh, U.mT @ U, Vh @ Vh.mT]
        return found + gradients(T, weighted_sum(T, found[:3], 0), [x])

    for ours, theirs in zip(figures(adept, device), figures(torch, "cpu"), strict=True):
        np.testing.assert_allclose(to_numpy(ours), to_numpy(theirs), atol=1e-9, strict=True)
