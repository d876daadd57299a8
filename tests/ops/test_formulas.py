"""The formula that the viewer shows, evaluated, is the gradient that the step sent."""

import functools

import numpy as np
import pytest

import adept
from adept.records.formulas.phrases import PHRASES
from adept.records.formulas.tree import Apply, nodes
from adept.viz.model.view_model import ViewModel
from adept.viz.panels.formulas import Formulas
from tests.ops.meanings import Meanings, on_host
from tests.ops.table import built_in_ops, gradients, load_rows, weighted_sum
from tests.support.passes import pass_from

pytestmark = pytest.mark.usefixtures("gpu")  # some rows move tensors there

ROWS = [row for row in load_rows() if row.variable_sizes()]


def shown(row):
    """The Formulas of each share. Higher orders go back through the ops that derivatives use."""
    with adept.record():
        tensors = row.tensors(adept, row.arrays())
        total = weighted_sum(adept, row.run(adept, tensors), 0)
        if total is None:
            return []
        first = gradients(adept, total, tensors, create_graph=True)
        roots = [total, weighted_sum(adept, first, 1)]
        if row.name.endswith("squared"):
            curved = weighted_sum(adept, [each.square() for each in first], 1)
            roots.append(weighted_sum(adept, gradients(adept, curved, tensors, True), 2))
        models = [ViewModel(pass_from(root)) for root in roots if root is not None]
    return [Formulas(m, sent) for m in models for step in m.flow.steps for sent in step.sent]


def undecided(formulas, shape):
    """Where a formula says nothing: at an inf or NaN that came in, or outside the op's domain."""
    flow, output = formulas.model.flow, formulas.output
    given = [value.data for value in formulas.call.tensors()]
    masks = [
        ~np.isfinite(on_host(each))
        for each in (*given, flow.gradient_data(output, flow.final_stage(output)))
    ]
    masks.append(np.isnan(on_host(output.data)))
    return functools.reduce(np.logical_or, (x for x in masks if x.shape in (shape, ())), False)


def assert_gives_the_gradient(formulas, is_smooth):
    """It returns the kind of op, and the functions, that the formula has."""
    meanings, tree = Meanings(formulas.model.record, formulas.sent), formulas.share()
    real, equation = on_host(formulas.sent.gradient), formulas.equation()
    with np.errstate(all="ignore"):
        found = np.asarray(meanings.evaluate(tree))
    if found.squeeze().shape == real.squeeze().shape:
        found = found.reshape(real.shape)
    found = np.broadcast_to(found, real.shape)
    if not is_smooth:
        found = np.where(undecided(formulas, real.shape), real, found)
    dtypes = [value.dtype for value in (*formulas.call.tensors(), formulas.output)]
    tolerance = max(1e-7, *(32 * np.finfo(each).eps for each in dtypes if each.kind == "f"))
    np.testing.assert_allclose(found, real, tolerance, tolerance, err_msg=equation.text)
    assert "None" not in equation.text and "<math>" in equation.html()
    return {type(meanings.op), *(x.function for x in nodes(tree) if isinstance(x, Apply))}


@functools.cache
def checked(row):
    return set().union(*(assert_gives_the_gradient(each, row.smooth) for each in shown(row)))


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_displayed_formulas_give_the_real_gradients(row):
    assert "words" not in checked(row)


def test_every_op_and_every_phrase_is_checked():
    seen = set().union(*map(checked, ROWS))
    unseen = (kind for kind in built_in_ops() - seen if not kind.has_parts)
    assert [kind.__name__ for kind in unseen if kind.differentiable] == []
    assert PHRASES.keys() - seen == set()
