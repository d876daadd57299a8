"""A line's derivative as a template, put together from those of its ops by the chain rule."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from adept.backend.base import broadcast_axes
from adept.records.formulas.parsing import parse, unparse
from adept.records.formulas.simplifying import simplified
from adept.records.formulas.tree import (
    ABSENT,
    ONE,
    ZERO,
    Apply,
    Field,
    Number,
    Symbol,
    Text,
    Tree,
    apply,
    nodes,
    rewritten,
)
from adept.records.tables import Arrival, Call, Value
from adept.viz.model.expressions import written_out
from adept.viz.model.lines.line_op import LineOp

_LARGEST = 60  # nodes; a longer formula explains nothing


class _Term(NamedTuple):
    """A product, kept in factors so that signs and constants can be collected."""

    coefficient: float = 1
    above: tuple[Tree, ...] = ()
    below: tuple[Tree, ...] = ()

    def times(self, other: _Term) -> _Term:
        return _Term(
            self.coefficient * other.coefficient, self.above + other.above, self.below + other.below
        )


def template(op: LineOp, position: int) -> str:
    """As `OpInfo.formulas` has them."""
    tree = _Chain(op).share(op.operands[position])
    if tree is not None:
        return unparse(tree)
    if op.elementwise:
        return f"the slope of {{{op.outputs[0]}}} in {{{op.inputs[position]}}}"
    return f"{{grad}}, taken back through {op.name}"


class _Chain:
    def __init__(self, op: LineOp) -> None:
        self._op, self._last = op, op.calls[-1]
        self._fields = dict(zip(op.operands, op.inputs)) | dict(zip(self._last.outputs, op.outputs))
        self._inner = written_out(op, lambda value: Field(self._fields[value]))
        self._gradients: dict[Value, list[_Term]] = {}
        for name, value in zip(op.outputs, self._last.results):
            upstream = Field("grad") if len(op.outputs) == 1 else apply("grad", Field(name))
            self._gradients[value] = [_Term(1, () if op.elementwise else (upstream,))]

    def share(self, operand: Value) -> Tree | None:
        """None if it would be too long, or an op has no formula."""
        if self._inner is None:
            return None
        behind, path = {operand}, []
        for step in reversed(self._op.steps):
            for sent in reversed(step.sent):
                if step.call.inputs[sent.position] in behind:
                    behind.update(step.call.results)
                    path.append(sent)
        uses = sum(each.call.inputs[each.position] is operand for each in path if each.call)
        for sent in reversed(path):
            call = sent.call
            assert call is not None
            if not call.op.formula(sent.position):
                return None
            value, terms = call.inputs[sent.position], self._sent(call, sent)
            axes = [Number(n) for n in broadcast_axes(value.shape, sent.shape) if sent.shape[n] > 1]
            # The step's own Arrival tells of a sum that comes last.
            if axes and not self._op.elementwise and (value is not operand or uses > 1):
                terms = [_term(apply("sum", _sum(terms), apply("axes", *axes)))]
            self._gradients[value] = [*terms, *self._gradients.get(value, ())]
            if sum(1 for _ in nodes(_sum(self._gradients[value]))) > _LARGEST:
                return None
        return _sum(self._gradients.get(operand, ()))

    def _sent(self, call: Call, sent: Arrival) -> list[_Term]:
        op = call.op
        operands = dict(zip(op.inputs, call.inputs)) | dict(zip(op.outputs, call.outputs))
        reached = next((x for x in call.results if x in self._gradients), call.outputs[0])
        upstream = self._gradients.get(reached, [])

        def fill(tree: Tree) -> Tree:
            match tree:
                case Field("grad") if call is not self._last:
                    return _sum(upstream)
                case Field("grad"):
                    return tree
                case Field(int(at)):
                    return self._operand(call.inputs[at] if at < len(call.inputs) else at)
                case Field(str(name)):
                    return self._operand(operands.get(name, op.arguments.get(name, name)))
                case Apply("grad", (Symbol(_, Value() as result),)):
                    return _sum(self._gradients.get(result, ()))
            return tree

        def named(tree: Tree) -> Tree:
            if not (isinstance(tree, Symbol) and tree.value):
                return tree
            if tree.value in self._fields:
                return Field(self._fields[tree.value])
            return (self._inner or {}).get(tree.value, Symbol(tree.name))

        formula = simplified(rewritten(rewritten(parse(op.formula(sent.position)), fill), named))
        if not op.elementwise:
            return [_term(formula)]
        if len(upstream) > 1 and _term(formula)[1:] != ((), ()):
            upstream = [_term(_sum(upstream))]
        return [each.times(_term(formula)) for each in upstream]

    @staticmethod
    def _operand(item: object) -> Tree:
        if isinstance(item, Value):
            return Symbol("saved", item)
        if isinstance(item, int | float):
            return Number(item + 0)
        return ABSENT if item is None else Text(str(item))


def _term(tree: Tree) -> _Term:
    match tree:
        case Number(value):
            return _Term(value)
        case Apply("neg", (a,)):
            return _Term(-1).times(_term(a))
        case Apply("*" | "⊙", (a, b)):
            return _term(a).times(_term(b))
        case Apply("/", (a, b)):
            return _term(a).times(_Term(1, (), (b,)))
    return _Term(1, (tree,))


def _product(factors: Sequence[Tree]) -> Tree:
    product = factors[0] if factors else ONE
    for factor in factors[1:]:
        product = apply("*", product, factor)
    return product


def _sum(terms: Sequence[_Term]) -> Tree:
    """With like terms collected: `x * x` has the slope 2 × x."""
    collected: dict[tuple[tuple[Tree, ...], tuple[Tree, ...]], float] = {}
    for coefficient, above, below in terms:
        collected[above, below] = collected.get((above, below), 0) + coefficient
    total: Tree | None = None
    for (above, below), coefficient in collected.items():
        size = [Number(abs(coefficient))] * (abs(coefficient) != 1)
        tree = _product([*size, *above])
        tree = apply("/", tree, _product(below)) if below else tree
        if total is None:
            total = apply("neg", tree) if coefficient < 0 else tree
        else:
            total = apply("-" if coefficient < 0 else "+", total, tree)
    return ZERO if total is None else total
