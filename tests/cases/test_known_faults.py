import numpy as np
import pytest

from tests.cases.on_device import OnDevice
from tests.ops.table import to_numpy
from tests.support.known_faults import CASES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.__name__)
def test_gives_pytorchs_answer(case, torch, device):
    for ours, theirs in zip(case(OnDevice(device)), case(torch), strict=True):
        if isinstance(theirs, torch.Tensor):
            ours, theirs = to_numpy(ours), to_numpy(theirs)
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        single = np.asarray(theirs).dtype == np.float32
        np.testing.assert_allclose(ours, theirs, rtol=1e-5 if single else 1e-10)
