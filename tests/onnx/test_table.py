"""Every row of the op table, in ONNX Runtime and replayed, on other data than were traced."""

import importlib
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import adept
import adept.ops
from adept.graph.op import Op
from adept.onnx import NoOnnxForm
from adept.tensors.creation.noise import Draw
from tests.ops.table import load_rows, to_numpy

pytestmark = [
    pytest.mark.usefixtures("gpu"),
    pytest.mark.filterwarnings("ignore::adept.tracing.TracerWarning"),
]

NO_FORM = {"inv", "solve", "cholesky", "svd", "slogdet", "logdet", "pinv", "qr", "eigh"}
NO_FORM |= {"erfc", "erfinv", "ndtri", "lgamma", "digamma", "polygamma"}
# They return a tensor that they changed out of the trace's sight.
UNSEEN_WRITES = {"F.embedding-max_norm", "F.batch_norm-running"}
# These seed the generator in order to compare with PyTorch.
SEEDED = {"F.dropout", "F.dropout1d", "F.dropout2d", "F.dropout-squared"}
NOT_EXPORTED = {
    "F.one_hot-inferred": "can differ from run to run",
    "repeat_interleave-counts": "can differ from run to run",
    "masked_select-0d": "can differ from run to run",
    "nonzero-0d": "selected nothing",
}
# ONNX leaves open the sign of a zero, and what MaxPool and LogSoftmax make of NaN and inf.
LEFT_OPEN = {
    ("logit-edges", np.float32),
    ("logit-edges", np.float64),
    ("log_softmax-not-finite", np.float64),
    ("F.max_pool2d-ties", np.float32),
    ("F.max_pool2d-ties", np.float64),
}
ROWS = load_rows()


def seeds_for(tensors, rng):
    return [
        adept.tensor(rng.uniform(0.5, 1.5, tuple(t.shape)), dtype=t.dtype, device=t.device)
        for t in tensors
    ]


def differentiate(outputs, leaves, order):
    """The seeds and the results of up to `order` backward passes, each through the last."""
    rng, stages = np.random.default_rng(1), []
    for _ in range(order):
        roots = list({id(y._current_value()): y for y in outputs if y.grad_fn is not None}.values())
        if not roots:
            break
        seeds = seeds_for(roots, rng)
        found = adept.autograd.grad(roots, leaves, seeds, create_graph=True, allow_unused=True)
        outputs = [gradient for gradient in found if gradient is not None]
        if outputs:
            stages.append((seeds, outputs))
    return stages


def traced_run(row, arrays):
    """The trace, and all its inputs and outputs."""
    tensors = row.tensors(adept, arrays)
    leaves = [x for x in tensors if x.requires_grad]
    order = len(differentiate(row.run(adept, tensors), leaves, 2))
    trace, outputs = adept.tracing.trace(lambda *xs: row.run(adept, xs), tensors, order)
    stages = differentiate(outputs, leaves, order)
    assert trace.is_complete
    given = {x._current_value(): x for x in tensors + [s for seeds, _ in stages for s in seeds]}
    inputs = [given[value._origin] for value in trace.graph().inputs]
    return trace, inputs, outputs + [g for _, gradients in stages for g in gradients]


def outline(trace):
    return [(node.op, [value.shape for value in node.outputs]) for node in trace.graph().nodes]


def assert_same(found, expected):
    assert len(found) == len(expected)
    for ours, tensor in zip(found, expected):
        wanted = to_numpy(tensor)
        assert (ours.shape, ours.dtype) == (wanted.shape, wanted.dtype)
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(ours, wanted)
        else:
            tolerance = 1e-2 if wanted.dtype == np.float16 else 2e-4
            np.testing.assert_allclose(ours, wanted, rtol=tolerance, atol=tolerance)


def other_arrays(row, dtype):
    rng = np.random.default_rng(5)
    made = [each.make(rng) for each in row.data]
    return [array.astype(dtype) if array.dtype == np.float64 else array for array in made]


def check_row(row, dtype, runtime):
    trace, inputs, outputs = traced_run(row, row.arrays(dtype))
    other, *ends = traced_run(row, other_arrays(row, dtype))
    if outline(other) == outline(trace) and row.name not in NOT_EXPORTED:  # nothing is guarded
        inputs, outputs = ends
    if row.name in UNSEEN_WRITES | SEEDED:
        for use in (trace.export, lambda: trace.replay(*inputs[: len(row.data)])):
            with pytest.raises(
                RuntimeError, match="cannot draw" if row.name in SEEDED else "follow"
            ):
                use()
        return
    replayed = trace.replay(*inputs[: len(row.data)])
    assert_same([to_numpy(y) for y in replayed], outputs[: len(replayed)])
    if row.name in NOT_EXPORTED:
        with pytest.raises(NoOnnxForm, match=NOT_EXPORTED[row.name]):
            trace.export()
        return
    try:
        content = trace.export()
    except NoOnnxForm as error:
        assert re.match(r"\w+", str(error))[0] in NO_FORM, error
        return
    found = list(runtime.run(content, *inputs).values())
    if (row.name, dtype) in LEFT_OPEN:
        pairs = zip(found, map(to_numpy, outputs), strict=True)
        found = [np.where(np.isfinite(wanted), ours, wanted) for ours, wanted in pairs]
    assert_same(found, outputs)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_row_and_its_two_derivatives_agree_with_onnx_runtime(row, runtime):
    check_row(row, np.float32, runtime)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_row_in_float64(row, runtime):
    check_row(row, np.float64, runtime)


def test_the_ops_without_a_form_are_those_that_the_docs_list(runtime):
    from adept.programs.onnx.forms.lookup import form

    for module in pkgutil.walk_packages(adept.ops.__path__, "adept.ops."):
        importlib.import_module(module.name)
    kinds = [Op]
    for kind in kinds:
        kinds += kind.__subclasses__()
    own = [k for k in kinds if hasattr(k, "forward") and k.__module__.startswith("adept.ops")]
    own += [kind for kind in kinds if issubclass(kind, Draw) and not kind.__subclasses__()]
    # A trace has the parts of these ops instead, and the derivatives of those.
    whole = tuple(kind.name for kind in own if kind.has_parts)
    own = [kind for kind in own if kind.name.removesuffix("_backward") not in whole]
    assert {kind.name for kind in own if form.dispatch(kind) is form.dispatch(Op)} == NO_FORM
    page = (Path(__file__).parents[2] / "docs" / "traces.md").read_text()
    assert all(f"`{name}`" in page for name in NO_FORM)
