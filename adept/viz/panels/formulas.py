"""An op's formulas, with the user's names or with numbers in them."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping, Sequence

from adept.records.formulas.notation import sentence
from adept.records.formulas.shares import Naming, ShareFormula, primed
from adept.records.formulas.simplifying import simplified
from adept.records.formulas.tree import (
    FALSE,
    TRUE,
    Apply,
    Gradient,
    Number,
    Symbol,
    Tree,
    apply,
    nodes,
    rewritten,
)
from adept.records.tables import Arrival, Value
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Content, Markup, join, tag
from adept.viz.formatting.mathml import MathML
from adept.viz.model.expressions import as_text
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel

_NAME_WIDTH, _EXPRESSION_WIDTH, _ROOT_WIDTH = 32, 26, 14
_THAT_IS = "; that is "  # "…, where u = 3 = 0.5" would read as if it were about u
_CAVEATS = ("zero_where", "count")  # their conditions are shown only if they can matter


_MATHML = MathML(wording.constant)


def reading(value: float, digits: int = 4) -> Number:
    """A tensor's element, as its card has it."""
    text = wording.number(value, digits).replace("−", "-")
    return Number(float(text) if value else value, digits)  # 0 keeps its sign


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
    return Gradient(primed(root, {name}), Symbol(name, value))


class Formulas(ShareFormula):
    """A share's formula, without the conditions that its numbers make idle."""

    def __init__(self, model: ViewModel, sent: Arrival) -> None:
        def name(value: Value) -> str:
            return model.name(value, _EXPRESSION_WIDTH if "(" in model.name(value) else _NAME_WIDTH)

        self.model, ids = model, model.value_ids
        naming = Naming(root_symbol(model), name, lambda value: ids.get(value, -1), model.digits)
        super().__init__(sent, model.flow.arrivals, naming)
        self._conditions = [
            tree.operands[-1 if tree.function == "zero_where" else 0]
            for tree in nodes(self.general)
            if isinstance(tree, Apply) and tree.function in _CAVEATS and tree.operands
        ]

    def refs(self) -> Iterator[Ref]:
        """The tensors whose numbers `rule` looks at."""
        return (Ref("value", value) for each in self._conditions for value in tensors_in(each))

    @functools.cached_property
    def rule(self) -> Tree:
        if not self._conditions:
            return self.general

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
        return with_values(rule, known)


def with_values(tree: Tree, known: Mapping[Value, Tree]) -> Tree:
    return rewritten(tree, lambda x: known[x.value] if isinstance(x, Symbol) and x.value else x)


def tensors_in(tree: Tree) -> list[Value]:
    return [x.value for x in nodes(tree) if isinstance(x, Symbol) and x.value is not None]
