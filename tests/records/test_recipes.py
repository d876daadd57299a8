"""Every built-in op can be saved, and run again from a file."""

from pathlib import Path

import numpy as np
import pytest

import adept
from adept.capturing.evaluation import recipes
from adept.graph.fields import fields_of
from adept.graph.op import Op
from adept.ops.layers.normalization import Normalization
from adept.ops.structure.joining import Join
from adept.viz.model.view_model import ViewModel
from tests.ops.table import gradients, load_rows, weighted_sum
from tests.records import files

ROWS = [row for row in load_rows() if row.variable_sizes()]


def subclasses(kind):
    for each in kind.__subclasses__():
        yield from (each, *subclasses(each))


def test_every_op_with_a_derivative_has_a_recipe():
    built_in = {kind for kind in subclasses(Op) if kind.__module__.startswith("adept.ops.")}
    with_steps = {kind for kind in built_in if kind.differentiable and not kind.has_parts}
    assert with_steps - {Join, Normalization} == set(recipes.CLASSES.values())


def test_recipes_mean_what_they_meant():
    """Files hold these. An op whose arguments change needs a new name, and the old one kept."""
    now = {
        " ".join([name, *(field.name for field in fields_of(kind))])
        for name, kind in recipes.CLASSES.items()
    }
    assert now == set(Path(__file__).with_name("recipes.txt").read_text().splitlines())


def shares(kept):
    """What each step sends to each input for an upstream of ones."""
    with np.errstate(all="ignore"):
        for step in kept.steps:
            for sent in step.sent if len(step.call.results) == 1 else ():
                placed = kept.evaluator.vjp(step.call, sent.position, None)
                yield placed and placed[1]._backend.download(placed[0])


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.name)
def test_an_op_and_its_derivative_run_again(row, gpu):
    tensors = row.tensors(adept, row.arrays())
    with adept.record():
        loss = weighted_sum(adept, row.run(adept, tensors), 0)
        slopes = gradients(adept, loss, tensors, create_graph=True)
        total = weighted_sum(adept, [loss, *slopes, adept.ones(1, requires_grad=True).double()], 1)
    kept = adept.capture(total)
    loaded = files.reloaded(kept)
    model = ViewModel(loaded)
    assert [step.call.op.name for step in loaded.steps if not model.can_run(step.call)] == []
    for step, original in zip(loaded.steps, kept.steps, strict=True):
        op, expected = loaded.evaluator.ops[step.call.op], kept.evaluator.ops[original.call.op]
        assert type(op) is type(expected)
    for found, expected in zip(shares(loaded), shares(kept), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12)
