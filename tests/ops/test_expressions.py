"""Expressions are in the user's terms, for every op."""

import re

import pytest

import adept
from adept.nn import functional as F
from adept.viz.model.expressions import as_text, expression
from tests.ops.table import load_rows, weighted_sum
from tests.support.passes import pass_from

pytestmark = pytest.mark.usefixtures("gpu")  # some rows move tensors there

INTERNAL = re.compile(
    r"Region|Ellipsis|slice\(|object at|adept\.|\b(key|path|regions?|vectors|widths|by_matmul)="
    r"|weighted=|(pool|conv)\w*\(.*\bsize="
)


@pytest.mark.parametrize("row", load_rows(), ids=lambda row: row.name)
def test_no_expression_shows_an_ops_insides(row):
    with adept.record():
        total = weighted_sum(adept, row.run(adept, row.tensors(adept, row.arrays())), 0)
        calls = () if total is None else pass_from(total).calls
    for call in calls:
        assert not INTERNAL.search(as_text(expression(lambda _: "x", call, call.results[0])))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("y = x[1:, ::2]", "x[1:, ::2]"),
        ("y = x[:, i]", "x[:, i]"),
        ("y = x[0, 1:, i]", "x[0, 1:, i]"),
        ("y = x[i, :, i]", "x[i, :, i]"),
        ("y = x[m, i]", "x[m, i]"),
        ("y = x[m, 1:]", "x[m, 1:]"),
        ("y = x.chunk(2, 1)[1]", "x[:, 1:2]"),
        ("y = x.index_select(1, i)", "index_select(x, i, dim=1)"),
        ("y = F.pad(x, (1, 2, 0, 3))", "pad(x, pad=(1, 2, 0, 3), value=0)"),
        ("y = x * 1; y[1:] = 5", "x with [1:] = 5"),
        ("y = x.index_fill(1, i, 7)", "x with [:, i] = 7"),
        ("y = x * 1; y.mT[0] = 5", "x with 5 written through a view"),
    ],
)
def test_parts_are_spelled_as_in_the_program(code, expected):
    names = {"F": F, "x": adept.ones(2, 2, 2, requires_grad=True), "i": adept.tensor([1])}
    with adept.record():
        exec(code, names | {"m": adept.eye(2).bool()}, names)
        call = pass_from(names["y"].sum()).calls[-2]
    by_kind = {"f": "x", "i": "i", "b": "m"}
    assert as_text(expression(lambda x: by_kind[x.dtype.kind], call, call.results[0])) == expected
