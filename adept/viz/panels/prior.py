"""What `.grad` held before the pass, for the table of where a gradient comes from."""

from __future__ import annotations

from adept.records.tables import Value
from adept.viz.formatting.markup import Markup
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels.parts import amount, row


def prior_rows(model: ViewModel, value: Value, *, is_complete: bool) -> list[Markup]:
    if value.prior is None:
        return []
    before = amount(model.numbers.summary(Ref("before", value)), model.digits)
    if value.prior.after is None:
        return [row("in .grad now; looking adds nothing", "", before)]
    after = (
        amount(model.numbers.summary(Ref("after", value)), model.digits)
        if is_complete
        else "pending"
    )
    return [
        row("already in .grad", "", before),
        row(".grad after this pass", "", after, kind="total"),
    ]
