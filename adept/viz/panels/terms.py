"""The terms that add up to one element of a gradient."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.records.data import Data
from adept.records.formulas.tree import Gradient, Number, Symbol, Text
from adept.records.phrases import grouped
from adept.records.tables import Arrival, Value
from adept.viz.draw.readings import NOT_KEPT
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Content, Markup, join, tag
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import parts
from adept.viz.panels.formulas import Equation, gradient_of, reading
from adept.viz.panels.parts import Panel, row

_MOST_TERMS = 10  # from one result of one step
_MOST_SENDERS = 8


class TermsPanel(Panel):
    """Whatever is not listed term by term has a row of its own, so the rows give the total."""

    def __init__(self, model: ViewModel, value: Value, stage: int, flat_index: int) -> None:
        self.model, self.value, self.stage = model, value, stage
        self.element = tuple(int(at) for at in np.unravel_index(flat_index, value.shape))
        self.arrivals = model.flow.arrivals[value][:stage]
        self.changes = model.flow.changes[value] if stage > len(self.arrivals) else []

    def render(self) -> dict[str, Any]:
        flow, value = self.model.flow, self.value
        total = self._element_of(flow.gradient_data(value, self.stage))
        gradient = gradient_of(self.model, value)
        element = Symbol(grouped(gradient.of.name) + wording.index(self.element), value)
        left = Gradient(gradient.root, element)
        result: Number | Text = (
            Text(NOT_KEPT) if total is None else reading(total, self.model.digits)
        )
        so_far = " so far" * (self.stage < flow.final_stage(value))
        headings = ["at", "upstream", "", "factor", "", "term"]
        last = self._line(f"total{so_far}", total, "total")
        table = parts.table(headings, [*self._rows(), last], "terms")
        return {"html": join(Equation(left, [result]).html(so_far), table)}

    def _rows(self) -> Iterator[Markup]:
        earlier = max(len(self.arrivals) - _MOST_SENDERS, 0)
        if earlier:
            so_far = self._element_of(self.model.flow.gradient_data(self.value, earlier))
            yield self._line(wording.counted(earlier, "earlier contribution"), so_far)
        for arrival in self.arrivals[earlier:]:
            yield from self._from(arrival)
        for change in self.changes:
            before, after = map(self._element_of, (change.before, change.after))
            difference = None if before is None or after is None else after - before
            what = f"The hook {change.by} changed {self._amount(before)} to {self._amount(after)}"
            yield self._line(what, difference)

    def _element_of(self, data: Data) -> float | None:
        placed = data.placed()
        if placed is None:
            return None
        array, backend = placed[0], placed[1]._backend
        return float(backend.download(backend.run(lambda xp: array[(*self.element, None)]))[0])

    def _from(self, arrival: Arrival) -> Iterator[Markup]:
        model, call, sent = self.model, arrival.call, self._element_of(arrival.gradient)
        if call is None:
            yield self._line("The seed", sent)
            return
        statement = model.record.names.statement(model.flow.shown_output(call))
        step = parts.link(f"step {arrival.step:,}", data_goto=arrival.step)
        cell = tag("td", "From ", step, f": {statement}", colspan=6, title=statement)
        yield tag("tr", cell, class_="adept-sender")
        found = {
            result: self._terms(arrival, at)
            for at, result in enumerate(call.results)
            if result in model.flow.arrivals
        }
        if why := next((each for each in found.values() if isinstance(each, str)), None):
            yield self._line(why, sent)
            return
        count, total = 0, 0.0
        for result, terms in found.items():
            assert isinstance(terms, _Terms)
            name = grouped(model.name(result, 8)) if len(found) > 1 else ""
            yield from self._listed(terms, name, result)
            count, total = count + terms.count, total + terms.total
        if not count:
            yield self._line("no term reaches this element", 0.0)
        if sent is not None and self._amount(sent) != self._amount(total):
            if not math.isfinite(sent - total):
                yield self._line("from an inf or NaN", sent)
            elif not math.isclose(sent, total, rel_tol=1e-4):
                yield self._line("rounding", sent - total)
        if count > 1 and len(self.arrivals) + len(self.changes) > 1:
            yield self._line(f"sum of these {count:,}", total if sent is None else sent, "subtotal")

    def _terms(self, arrival: Arrival, result: int) -> _Terms | str:
        """Those that come through one of the sender's results, or why they are not listed."""
        model, call = self.model, arrival.call
        assert call is not None
        ref = model.numbers.upstream(call.outputs[result])
        upstream = ref and model.numbers.array(ref)
        evaluator = model.record.evaluator if upstream else None
        where = arrival.position, self.element, result
        factors = evaluator.factors(call, *where) if evaluator else None
        if not upstream or factors is None:
            if model.numbers.is_summary(ref) or model.numbers.has_summarised_operand(call):
                return "Its terms cannot be listed, as only a summary of a factor was kept"
            return "Its terms cannot be listed: it is a custom function, or numbers were not kept"
        backend = upstream[1]._backend
        terms = _Terms(backend.download(backend.run(_largest_terms, upstream[0], factors[0])))
        if not call.op.elementwise and any(math.isnan(factor) for _, _, factor in terms.largest):
            return "Its terms cannot be told apart, because an operand holds an inf or NaN"
        return terms

    def _listed(self, terms: _Terms, name: str, result: Value) -> Iterator[Markup]:
        for at, gradient, factor in terms.largest:
            where = wording.index(np.unravel_index(int(at), result.shape)) if result.shape else ""
            first, second, term = map(self._amount, (gradient, factor, gradient * factor))
            yield row(name + where, first, "×", second, "=", term)
        if more := terms.count - len(terms.largest):
            yield self._line(wording.counted(more, "smaller term"), terms.rest)

    def _amount(self, number: float | None) -> str:
        return NOT_KEPT if number is None else wording.number(number, self.model.digits)

    def _line(self, label: Content, amount: float | None, kind: str = "other") -> Markup:
        cells = tag("td", label, colspan=5), tag("td", self._amount(amount))
        return tag("tr", cells, class_=f"adept-{kind}")


class _Terms:
    def __init__(self, found: Array) -> None:
        self.count, self.total, self.rest = int(found[0]), float(found[1]), float(found[2])
        self.largest = sorted(term for term in found[3:].reshape(3, -1).T.tolist() if term[2] != 0)


def _largest_terms(xp: ArrayModule, upstream: Array, factors: Array) -> Array:
    """[count, total, rest, positions..., upstreams..., factors...], so one small copy serves."""
    upstream, factors = (array.ravel().astype(np.float64) for array in (upstream, factors))
    used = factors != 0
    terms = xp.where(used, upstream * factors, 0)
    size = xp.where(used, xp.where(xp.isfinite(terms), xp.abs(terms), np.inf), -1)
    order = xp.argsort(-size)
    top, rest = order[:_MOST_TERMS], terms[order[_MOST_TERMS:]]
    totals = xp.stack([used.sum().astype(np.float64), terms.sum(), rest.sum()])
    return xp.concatenate([totals, top.astype(np.float64), upstream[top], factors[top]])
