"""Forward mode has no rules of its own, yet agrees with reverse mode for every op."""

import numpy as np
import pytest

import adept
from adept.capturing.directions import direction_in
from adept.viz.model.view_model import ViewModel
from adept.viz.options import Options
from adept.viz.panels.answers import step_panel
from tests.ops.table import gradients, load_rows, to_numpy, weighted_sum
from tests.support.passes import pass_from

pytestmark = pytest.mark.usefixtures("gpu")  # some rows move tensors there

ROWS = [row for row in load_rows() if row.variable_sizes()]


@pytest.mark.parametrize(("number", "row"), list(enumerate(ROWS)), ids=[row.name for row in ROWS])
def test_a_tangent_is_the_gradient_along_it(number, row):
    with adept.record():
        tensors = row.tensors(adept, row.arrays(), ("cpu", "cpu", "cuda")[number % 3])
        total = weighted_sum(adept, row.run(adept, tensors), 0)
        if total is None:
            return
        record = pass_from(total)
        expected = gradients(adept, total, tensors)
    for leaf, gradient in zip([each for each in tensors if each.requires_grad], expected):
        tangent = np.random.default_rng(0).normal(size=tuple(leaf.shape))
        with np.errstate(all="ignore"):
            along = (to_numpy(gradient) * tangent).sum()
        if not np.isfinite(along) or not along:
            continue
        direction = direction_in(record, leaf, tangent)
        model = ViewModel(record, Options(wrt=direction, steps=("ops", "lines")[number % 2]))
        array, device = model.tangents.of(record.roots[0])
        narrowest = max(np.finfo(x.dtype).eps for x in record.values if x.dtype.kind == "f")
        assert device._backend.download(array) == pytest.approx(
            along, max(1e-8, 100 * float(narrowest))
        )
        for step in range(min(len(model.record.calls), 3) + 1):
            assert step_panel(model, False, step).caption()
        for step in range(len(model.flow.steps) + 1):
            assert "{" not in "".join(step_panel(model, True, step).caption())
