"""An op's formulas, with the user's names or with numbers in them."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

from adept.backend.base import broadcast_axes
from adept.records.formulas.notation import sentence
from adept.records.formulas.parsing import parse
from adept.records.formulas.simplifying import simplified
from adept.records.formulas.tree import (
    ABSENT,
    FALSE,
    TRUE,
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
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Content, Markup, join, tag
from adept.viz.formatting.mathml import MathML
from adept.viz.model.expressions import as_text
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel

_NAME_WIDTH, _EXPRESSION_WIDTH, _ROOT_WIDTH = 32, 26, 14
_MOST_TOLD_APART = 8  # operands; a custom function may have any number
_THAT_IS = "; that is "  # "…, where u = 3 = 0.5" would read as if it were about u
_CAVEATS = ("zero_where", "count")  # their conditions are shown only if they can matter


_MATHML = MathML(wording.constant)


def reading(value: float, digits: int = 4) -> Number:
    """A tensor's element, as its card has it."""
    return Number(
        float(wording.number(value, digits).replace("−", "-")) if value else value, digits
    )


class Equation:
    """Such as "∂loss/∂z = ∂loss/∂h × (1 − h²) = −0.5 × 0.8556". Each side equals the one before."""

    def __init__(self, left: Tree, sides: Sequence[Tree], adds: bool = False) -> None:
        """`adds` is for one share of several."""
        self._left = left
        self._sides: list[tuple[str, Tree]] = []
        self.text, sign = as_text(left), "+=" if adds else "="
        for text, side in {as_text(side): side for side in sides}.items():
            self._sides.append((sign, side))
            self.text += f"{sign}{text}" if sign == _THAT_IS else f" {sign} {text}"
            sign = _THAT_IS if _is_told(side) else "="

    def html(self, *after: Content, **data: int | str) -> Markup:
        typeset: list[Content] = []
        before = _MATHML.write(self._left)
        for sign, side in self._sides:
            if sign == _THAT_IS:
                typeset += [sign, _MATHML.flowing(side)]
            else:
                typeset.append(_MATHML.flowing(side, join(before, _MATHML.operator(sign))))
            before = tag("mspace")  # with nothing in front, a sign would lose its spacing
        shown = tag("span", typeset, role="math", aria_label=self.text)
        return tag("p", shown, *after, class_="adept-formula", **data)


def _is_told(tree: Tree) -> bool:
    return sentence(tree) is not None or (isinstance(tree, Apply) and tree.function == "sum")


def root_symbol(model: ViewModel) -> Symbol:
    """What is differentiated: the root, if its own gradient is 1; else some L that lies beyond."""
    root, *others = model.record.roots
    seed = model.numbers.summary(Ref("gradient", root, 1)) if root in model.flow.arrivals else None
    if others or math.prod(root.shape) != 1 or (seed is not None and seed.item != 1):
        return Symbol("L")
    return Symbol(model.name(root, _ROOT_WIDTH), root)


def gradient_of(model: ViewModel, value: Value, width: int = 26) -> Gradient:
    root, name = root_symbol(model), model.name(value, width)
    if root.value is value:
        return Gradient(root, root)
    return Gradient(_primed(root, {name}), Symbol(name, value))


def _primed(symbol: Symbol, taken: set[str]) -> Symbol:
    name = symbol.name
    while name in taken:
        name = f"{grouped(name)}′"
    return Symbol(name, symbol.value)


def summed_axes(sent: Arrival) -> tuple[int, ...]:
    """Those over which the engine sums a share, because its input was broadcast."""
    assert sent.call is not None
    axes = broadcast_axes(sent.call.inputs[sent.position].shape, sent.shape)
    return tuple(axis for axis in axes if sent.shape[axis] != 1)


class Formulas:
    """Those for what one call sent to one input."""

    def __init__(self, model: ViewModel, sent: Arrival) -> None:
        assert sent.call is not None
        self.model, self.sent, self.call = model, sent, sent.call
        self.value: Value = self.call.inputs[sent.position]
        self.output = model.flow.shown_output(self.call)
        op, call = self.call.op, self.call
        self._operands = dict(zip(op.inputs, call.inputs)) | dict(zip(op.outputs, call.outputs))
        if op.is_a(Role.CUSTOM):
            self._template: Tree = apply(
                "words", Text(f"what {op.name}.backward makes of "), *self._upstreams()
            )
        else:
            unknown = apply("words", Text(f"what {op.name} makes of "), Field("grad"))
            template = op.formula(sent.position)
            self._template = parse(template) if template else unknown
        self._symbols = self._named()
        self.root = self._symbols[root_symbol(model).value]
        self.general = self._fill()  # with the caveats that `rule` may drop

    def _upstreams(self) -> list[Tree]:
        named = zip(self.call.op.outputs, self.call.results)
        used = [name for name, value in named if value in self.model.flow.arrivals][:4]
        listed: list[Tree] = [
            x for name in used for x in (Text(" and "), apply("grad", Field(name)))
        ]
        return listed[1:] or [Field("grad")]

    def _operand(self, key: str | int) -> object:
        if isinstance(key, int):
            return self.call.inputs[key] if key < len(self.call.inputs) else str(key)
        return self._operands.get(key, self.call.op.arguments.get(key, key))

    def _named(self) -> dict[Value | None, Symbol]:
        """Tensors of one name get primes, in the order made: in `h = f(h)`, the new h has one."""
        model, root = self.model, root_symbol(self.model)
        fields = (self._operand(x.key) for x in nodes(self._template) if isinstance(x, Field))
        involved = {self.value, self.output, root.value, *fields}
        involved.update(itertools.islice(self._operands.values(), _MOST_TOLD_APART))
        symbols: dict[Value | None, Symbol] = {}
        taken: set[str] = set()
        values = (each for each in involved if isinstance(each, Value))
        for value in sorted(values, key=lambda each: model.value_ids.get(each, -1)):
            width = _EXPRESSION_WIDTH if "(" in model.name(value) else _NAME_WIDTH
            own = root if value is root.value else Symbol(model.name(value, width), value)
            symbols[value] = _primed(own, taken)
            taken.add(symbols[value].name)
        symbols.setdefault(root.value, _primed(root, taken))
        return symbols

    def symbol(self, value: Value) -> Symbol:
        return self._symbols.get(value) or Symbol(self.model.name(value, _NAME_WIDTH), value)

    def gradient(self, value: Value) -> Gradient:
        return Gradient(self.root, self.symbol(value))

    def _fill(self) -> Tree:
        taken = {symbol.name for symbol in self._symbols.values()}

        def fill(tree: Tree) -> Tree:
            match tree:
                case Field("grad"):
                    return self.gradient(self.output)
                case Field(key):
                    return self._constant_or_tensor(self._operand(key))
                case Symbol(name, None) if name in taken and name not in ("pi", "mean", "i", "j"):
                    return Symbol(f"{name}₀")  # the formula's own n is not the user's
                case Apply("grad", (Symbol(_, Value() as value),)):
                    return self.gradient(value) if value in self.model.flow.arrivals else ZERO
            return tree

        return simplified(rewritten(self._template, fill))

    def _constant_or_tensor(self, item: object) -> Tree:
        if isinstance(item, Value):
            return self.symbol(item)
        if isinstance(item, int | float):
            return Number(item + 0, self.model.digits)
        return ABSENT if item is None else Text(str(item))

    def refs(self) -> Iterator[Ref]:
        """The tensors whose numbers `rule` looks at."""
        for tree in nodes(self.general):
            if isinstance(tree, Apply) and tree.function in _CAVEATS and tree.operands:
                condition = tree.operands[-1 if tree.function == "zero_where" else 0]
                yield from (Ref("value", value) for value in tensors_in(condition))

    @functools.cached_property
    def rule(self) -> Tree:
        """The local derivative of an elementwise op; for any other, what it computes."""

        def without_caveat(tree: Tree) -> Tree:
            match tree:
                case Apply("zero_where", (body, condition)):
                    return apply("zero_where", body, rewritten(condition, self._decided))
                case Apply("count", (condition, size)):
                    return apply("count", rewritten(condition, self._decided), size)
            return tree

        decided = rewritten(self.general, without_caveat)
        return decided if decided == self.general else simplified(decided)

    def _decided(self, tree: Tree) -> Tree:
        match tree:
            case Apply("==" | "!=" as test, (compared, Number(number))):
                match compared:
                    case Symbol(_, Value() as value) | Apply(
                        "aligned", (Symbol(_, Value() as value), _)
                    ) if self._lacks(value, number):
                        return FALSE if test == "==" else TRUE
        return tree

    def _lacks(self, value: Value, number: float) -> bool:
        summary = self.model.numbers.summary(Ref("value", value))
        if summary is None:
            return False
        return not summary.zeros if number == 0 else number < summary.low or number > summary.high

    def share(self) -> Tree:
        """All of what the input receives."""
        tree = self.rule
        if self.call.op.elementwise:
            tree = times(self.gradient(self.output), tree)
        if axes := [Number(axis) for axis in summed_axes(self.sent)]:
            tree = with_body(tree, lambda body: apply("sum", body, apply("axes", *axes)))
        return with_elementwise_products(tree)

    def equation(self, *more_sides: Tree) -> Equation:
        adds = self.model.flow.expected(self.value) > 1
        return Equation(self.gradient(self.value), [self.share(), *more_sides], adds)

    def slope_with(self, numbers: Mapping[Value, float]) -> Tree | None:
        """The local derivative with those numbers for its tensors, if it is plain arithmetic."""
        rule = self.rule
        for tree in nodes(rule):
            if _is_told(tree) or (isinstance(tree, Apply) and tree.function == "if"):
                return None
        if not numbers.keys() >= set(tensors_in(rule)):
            return None
        known = {value: reading(number, self.model.digits) for value, number in numbers.items()}
        return rewritten(rule, lambda x: known[x.value] if isinstance(x, Symbol) and x.value else x)


def times(upstream: Tree, slope: Tree) -> Tree:
    def scaled(body: Tree) -> Tree:
        match body:
            case Apply("zero_where", (inner, condition)):
                return apply("zero_where", apply("*", upstream, inner), condition)
        return apply("*", upstream, body)

    return with_body(slope, scaled)


def tensors_in(tree: Tree) -> list[Value]:
    return [x.value for x in nodes(tree) if isinstance(x, Symbol) and x.value is not None]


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
