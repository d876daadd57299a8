"""An op's formula for one input, with the user's names and the call's constants in it."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Container
from typing import NamedTuple

from adept.backend.base import broadcast_axes
from adept.records.formulas.parsing import parse
from adept.records.formulas.simplifying import simplified
from adept.records.formulas.tree import (
    ABSENT,
    ZERO,
    Apply,
    Field,
    Gradient,
    Number,
    Symbol,
    Text,
    Tree,
    apply,
    nodes,
    rewritten,
    with_body,
)
from adept.records.ops import Role
from adept.records.phrases import grouped
from adept.records.tables import Arrival, Value

_MOST_TOLD_APART = 8  # operands; a custom function may have any number


class Naming(NamedTuple):
    root: Symbol  # what is differentiated
    name: Callable[[Value], str]
    order: Callable[[Value], int]  # in which they were made
    digits: int


class _Template(NamedTuple):
    tree: Tree
    keys: tuple[str | int, ...]  # of its fields, but for "grad"
    for_tensors: Tree | None  # simplified, which holds whenever all its fields are tensors


@functools.lru_cache(maxsize=1024)
def _template(text: str) -> _Template:
    tree = parse(text)
    keys = dict.fromkeys(x.key for x in nodes(tree) if isinstance(x, Field) and x.key != "grad")
    may_vanish = any(isinstance(x, Apply) and x.function == "grad" for x in nodes(tree))
    return _Template(tree, tuple(keys), None if may_vanish else simplified(tree))


class ShareFormula:
    """For what one call sent to one input. `reached` has the results that got a gradient."""

    def __init__(self, sent: Arrival, reached: Container[Value], naming: Naming) -> None:
        assert sent.call is not None
        self.sent, self.call, self._reached, self._naming = sent, sent.call, reached, naming
        op, call = sent.call.op, sent.call
        self.value: Value = call.inputs[sent.position]
        self.output = next((each for each in call.results if each in reached), call.outputs[0])
        self._operands = dict(zip(op.inputs, call.inputs)) | dict(zip(op.outputs, call.outputs))
        text = "" if op.is_a(Role.CUSTOM) else op.formula(sent.position)
        template = _template(text) if text else _Template(self._in_words(), (), None)
        fields = [self._operand(key) for key in template.keys]
        self._symbols = self._named(fields)
        self.root = self._symbols[naming.root.value]
        # `general` has the conditions that this call's numbers may make idle.
        if template.for_tensors and all(isinstance(each, Value) for each in fields):
            self.general = self._filled(template.for_tensors)
        else:
            self.general = simplified(self._filled(template.tree))

    def _in_words(self) -> Tree:
        op = self.call.op
        if not op.is_a(Role.CUSTOM):
            return apply("words", Text(f"what {op.name} makes of "), Field("grad"))
        named = zip(op.outputs, self.call.results)
        used = [name for name, value in named if value in self._reached][:4]
        listed: list[Tree] = [
            x for name in used for x in (Text(" and "), apply("grad", Field(name)))
        ]
        upstreams = listed[1:] or [Field("grad")]
        return apply("words", Text(f"what {op.name}.backward makes of "), *upstreams)

    def _operand(self, key: str | int) -> object:
        if isinstance(key, int):
            return self.call.inputs[key] if key < len(self.call.inputs) else str(key)
        return self._operands.get(key, self.call.op.arguments.get(key, key))

    def _named(self, fields: list[object]) -> dict[Value | None, Symbol]:
        """Tensors of one name get primes, in the order made: in `h = f(h)`, the new h has one."""
        root, name, order, _ = self._naming
        involved = {self.value, self.output, root.value, *fields}
        involved.update(itertools.islice(self._operands.values(), _MOST_TOLD_APART))
        symbols: dict[Value | None, Symbol] = {}
        taken: set[str] = set()
        for value in sorted([each for each in involved if isinstance(each, Value)], key=order):
            own = root if value is root.value else Symbol(name(value), value)
            symbols[value] = primed(own, taken)
            taken.add(symbols[value].name)
        if root.value is None:
            symbols[None] = primed(root, taken)
        return symbols

    def symbol(self, value: Value) -> Symbol:
        return self._symbols.get(value) or Symbol(self._naming.name(value), value)

    def gradient(self, value: Value) -> Gradient:
        return Gradient(self.root, self.symbol(value))

    def _filled(self, template: Tree) -> Tree:
        taken = {symbol.name for symbol in self._symbols.values()}

        def fill(tree: Tree) -> Tree:
            match tree:
                case Apply("grad", (Symbol(_, Value() as value),)):
                    return self.gradient(value) if value in self._reached else ZERO
                case Field("grad"):
                    return self.gradient(self.output)
                case Field(key):
                    return self._constant_or_tensor(self._operand(key))
                case Symbol(name, None) if name in taken and name not in ("pi", "mean", "i", "j"):
                    return Symbol(f"{name}₀")  # the formula's own n is not the user's
            return tree

        return rewritten(template, fill)

    def _constant_or_tensor(self, item: object) -> Tree:
        if isinstance(item, Value):
            return self.symbol(item)
        if isinstance(item, int | float):
            return Number(item + 0, self._naming.digits)
        return ABSENT if item is None else Text(str(item))

    @property
    def rule(self) -> Tree:
        """The local derivative of an elementwise op; for any other, what it computes."""
        return self.general

    def share(self) -> Tree:
        """All of what the input receives."""
        tree = self.rule
        if self.call.op.elementwise:
            tree = _times(self.gradient(self.output), tree)
            if not self.output.shape:
                return tree
        if axes := [Number(axis) for axis in summed_axes(self.sent)]:
            tree = with_body(tree, lambda body: apply("sum", body, apply("axes", *axes)))
        return with_elementwise_products(tree)


def primed(symbol: Symbol, taken: Container[str]) -> Symbol:
    while symbol.name in taken:
        symbol = Symbol(f"{grouped(symbol.name)}′", symbol.value)
    return symbol


def summed_axes(sent: Arrival) -> tuple[int, ...]:
    """Those over which the engine sums a share, because its input was broadcast."""
    assert sent.call is not None
    shape = sent.call.inputs[sent.position].shape
    axes = () if shape == sent.shape else broadcast_axes(shape, sent.shape)
    return tuple(axis for axis in axes if sent.shape[axis] != 1)


def _times(upstream: Tree, slope: Tree) -> Tree:
    def scaled(body: Tree) -> Tree:
        match body:
            case Apply("zero_where", (inner, condition)):
                return apply("zero_where", apply("*", upstream, inner), condition)
        return apply("*", upstream, body)

    return with_body(slope, scaled)


def with_elementwise_products(formula: Tree) -> Tree:
    """With ⊙ between two arrays, where × could be taken for a matrix product."""
    local_arrays: set[Tree] = set()

    def is_array(tree: Tree) -> bool:
        match tree:
            case Symbol(_, Value(shape=shape)) | Gradient(_, Symbol(_, Value(shape=shape))):
                return math.prod(shape) != 1
            case Apply(function, operands):
                return function not in ("count", "total") and any(map(is_array, operands))
        return tree in local_arrays

    def marked(tree: Tree) -> Tree:
        match tree:
            case Apply("*", (a, b)) if is_array(a) and is_array(b):
                return apply("⊙", a, b)
        return tree

    for tree in nodes(formula):
        match tree:
            case Apply("=", (name, meaning)) if is_array(meaning):
                local_arrays.add(name)
    return rewritten(formula, marked)
