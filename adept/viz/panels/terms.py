"""The terms that add up to one element of a gradient."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.records.tables import Arrival, Value
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import parts
from adept.viz.panels.formulas import Formulas, gradient_symbol
from adept.viz.panels.parts import Panel, note, row

_MOST_TERMS = 10
_MOST_SENDERS = 4


class TermsPanel(Panel):
    def __init__(self, model: ViewModel, value: Value, stage: int, flat_index: int) -> None:
        self.model, self.value = model, value
        self.element = tuple(int(at) for at in np.unravel_index(flat_index, value.shape))
        self.arrivals = [a for a in model.flow.arrivals[value][:stage] if a.call is not None]

    def render(self) -> dict[str, Any]:
        symbol = gradient_symbol(self.model, self.model.name(self.value, 26))
        earlier = len(self.arrivals) - _MOST_SENDERS
        html = join(
            tag("p", f"{symbol} at {wording.index(self.element)}", class_="adept-formula"),
            None if self.arrivals else note("This is the seed: no op produced it."),
            note(f"After {wording.counted(earlier, 'earlier contribution')}:")
            if earlier > 0
            else None,
            (self._terms(arrival) for arrival in self.arrivals[-_MOST_SENDERS:]),
        )
        return {"html": html}

    def _terms(self, arrival: Arrival) -> Iterator[Markup]:
        model, call = self.model, arrival.call
        assert call is not None
        output, formulas = call.outputs[0], Formulas(model, call)
        yield note(f"From step {arrival.step}: {formulas.equation(arrival.position)}")
        ref = model.numbers.upstream(output)
        upstream = ref and model.numbers.array(ref)
        evaluator = model.record.evaluator if upstream else None
        factors = evaluator.factors(call, arrival.position, self.element) if evaluator else None
        if not upstream or factors is None:
            if model.numbers.is_summary(ref) or model.numbers.has_summarised_operand(call):
                yield note("Its terms cannot be listed, as only a summary of a factor was kept.")
                return
            yield note(
                "Its terms cannot be listed: it is a custom function, or numbers were not kept."
            )
            return
        backend = upstream[1]._backend
        found = backend.download(backend.run(_largest_terms, upstream[0], factors[0]))
        count, total, listed = int(found[0]), found[1], found[2:].reshape(3, -1).T.tolist()
        if not call.op.elementwise and any(math.isnan(factor) for _, _, factor in listed):
            yield note("Its terms cannot be told apart, because an operand holds an inf or NaN.")
            return
        shown = sorted(term for term in listed if term[2] != 0)
        number, rows = wording.number, []
        for at, gradient, factor in shown:
            where = wording.index(np.unravel_index(int(at), output.shape))
            rows.append(
                row(where, number(gradient), "×", number(factor), "=", number(gradient * factor))
            )
        if count > len(shown):
            rest = total - sum(gradient * factor for _, gradient, factor in shown)
            rows.append(
                row(f"{count - len(shown):,} smaller", "", "", "", "", number(rest), kind="future")
            )
        rows.append(
            row(
                f"sum of {count:,}",
                "",
                "",
                "",
                "",
                parts.toned(number(total), "accent"),
                kind="total",
            )
        )
        headings = [f"{formulas.name(output)} at", "upstream", "", "factor", "", "term"]
        yield parts.table(headings, rows, "terms")


def _largest_terms(xp: ArrayModule, upstream: Array, factors: Array) -> Array:
    """[count, total, positions..., upstreams..., factors...], so that one small copy serves."""
    upstream, factors = (array.ravel().astype(np.float64) for array in (upstream, factors))
    used = factors != 0
    terms = xp.where(used, upstream * factors, 0)
    size = xp.where(used, xp.where(xp.isfinite(terms), xp.abs(terms), np.inf), -1)
    top = xp.argsort(-size)[:_MOST_TERMS]
    totals = xp.stack([used.sum().astype(np.float64), terms.sum()])
    return xp.concatenate([totals, top.astype(np.float64), upstream[top], factors[top]])
