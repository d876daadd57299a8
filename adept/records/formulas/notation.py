"""Writing a tree out. Brackets come from precedence, here, for every notation alike."""

from __future__ import annotations

import enum
import functools
import math
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from adept.records.formulas.phrases import PHRASES
from adept.records.formulas.tree import (
    COMPARISONS,
    Apply,
    Gradient,
    Number,
    Symbol,
    Text,
    Tree,
)
from adept.records.phrases import grouped


class Binding(enum.IntEnum):
    """How tightly a piece holds together, loosest first."""

    WORDS = enum.auto()
    CHOICE = enum.auto()
    OR = enum.auto()
    AND = enum.auto()
    COMPARISON = enum.auto()
    SUM = enum.auto()
    PRODUCT = enum.auto()
    FRACTION = enum.auto()  # one factor, but no base for a power
    POWER = enum.auto()
    ATOM = enum.auto()


class Piece(NamedTuple):
    written: str
    binding: Binding = Binding.ATOM
    is_negative: bool = False  # it starts with a minus, so it cannot follow an operator
    is_open: bool = False  # it ends in a Σ, which would take in what follows


_RAISED = tuple("ᵀ²³")
_LETTER = re.compile(r"([^\W\d_])([₀-₉]*′*(?:⁽[⁰¹²³⁴-⁹]+⁾)?)")  # and its indices
_INFIX = {
    "or": ("or", Binding.OR), "and": ("and", Binding.AND), "=": ("=", Binding.COMPARISON),
    "<": ("<", Binding.COMPARISON), "<=": ("≤", Binding.COMPARISON),
    ">": (">", Binding.COMPARISON), ">=": ("≥", Binding.COMPARISON),
    "==": ("=", Binding.COMPARISON), "!=": ("≠", Binding.COMPARISON),
    "+": ("+", Binding.SUM), "-": ("−", Binding.SUM),
    "*": ("×", Binding.PRODUCT), "⊙": ("⊙", Binding.PRODUCT), "@": ("@", Binding.PRODUCT),
}  # fmt: skip
_PLAIN_INFIX = _INFIX.keys() - {"=", "and"}
_TOLD = {"words", "let", *PHRASES}


class Notation(ABC):
    """A subclass says how each form looks. `digits` says how a number reads."""

    def __init__(self, digits: Callable[[float, int], str]) -> None:
        self._digits = digits
        # Most of the leaves come again, in the same step or in the next.
        self._symbol = functools.lru_cache(256)(self._new_symbol)
        self._gradient = functools.lru_cache(256)(self._new_gradient)
        self._number = functools.lru_cache(256)(self._new_number)

    @abstractmethod
    def number(self, text: str) -> str: ...

    @abstractmethod
    def name(self, text: str) -> str: ...

    @abstractmethod
    def words(self, text: str) -> str: ...

    @abstractmethod
    def operator(self, sign: str, *, spaced: bool = True) -> str: ...

    @abstractmethod
    def row(self, *parts: str) -> str: ...

    @abstractmethod
    def brackets(self, inside: str, pair: str = "()") -> str: ...

    @abstractmethod
    def gradient(self, root: str, of: str) -> str: ...

    @abstractmethod
    def quotient(self, top: Piece, bottom: Piece) -> Piece: ...

    @abstractmethod
    def power(self, base: str, exponent: Piece) -> str: ...

    @abstractmethod
    def transposed(self, base: str) -> str: ...

    @abstractmethod
    def root(self, inside: str) -> str: ...

    @abstractmethod
    def summed(self, term: Piece, over: str) -> Piece: ...

    @abstractmethod
    def cases(self, branches: Sequence[tuple[str, str]], otherwise: str) -> Piece:
        """Each branch is a result and its condition."""

    def dotted(self, letter: str, indices: str) -> str:
        return self.name(unicodedata.normalize("NFC", f"{letter}\N{COMBINING DOT ABOVE}") + indices)

    def write(self, tree: Tree) -> str:
        return self.piece(tree).written

    def held(self, piece: Piece, least: int, *, follows: bool = False) -> str:
        """In brackets, unless it binds that tightly. `follows` is for a right-hand operand."""
        is_loose = piece.binding < least or (piece.is_negative if follows else piece.is_open)
        return self.brackets(piece.written) if is_loose else piece.written

    def piece(self, tree: Tree) -> Piece:
        if isinstance(tree, Apply):
            return self._applied(tree)
        if isinstance(tree, Symbol):
            return self._symbol("π" if tree.name == "pi" and tree.value is None else tree.name)
        if isinstance(tree, Number):
            return self._number(tree.value, tree.digits, math.copysign(1, tree.value))
        if isinstance(tree, Gradient):
            return self._gradient(tree.root.name, tree.of.name)
        return Piece(self.words(tree.text) if isinstance(tree, Text) else self.name(str(tree.key)))

    def _applied(self, tree: Apply) -> Piece:
        function, operands = tree.function, tree.operands
        if function in _PLAIN_INFIX and len(operands) == 2:
            return self._infix(function, *operands)
        if (told := sentence(tree)) is not None:
            parts = (self.words(x) if isinstance(x, str) else self.in_words(x) for x in told)
            return Piece(self.row(*parts), Binding.WORDS)
        return self._arithmetic(tree) or self._function(tree)

    def in_words(self, tree: Tree) -> str:
        """As a part of a sentence."""
        piece = self.piece(tree)
        is_loose = piece.binding < Binding.OR and not is_definition(tree)
        return self.brackets(piece.written) if is_loose else piece.written

    def _new_symbol(self, name: str) -> Piece:
        binding = Binding.POWER if name.endswith(_RAISED) else Binding.ATOM
        return Piece(self.name(name), binding if grouped(name) == name else Binding.CHOICE)

    def _new_gradient(self, root: str, of: str) -> Piece:
        names = self.name(differential(root)), self.name(differential(of))
        return Piece(self.gradient(*names), Binding.FRACTION)

    def _new_number(self, value: float, digits: int, sign: float) -> Piece:
        """`sign` keeps −0 apart from 0 in the cache."""
        text = self._digits(value, digits)
        is_negative = text.startswith("−")
        binding = Binding.FRACTION if is_negative or "e" in text else Binding.ATOM
        return Piece(self.number(text), binding, is_negative)

    def _arithmetic(self, tree: Apply) -> Piece | None:
        match tree.function, tree.operands:
            case "=", (a, b):
                sides = self.write(a), self.operator("="), self.write(b)
                return Piece(self.row(*sides), Binding.WORDS)
            case "and", (Apply(first, (_, b)) as low, Apply(second, (c, d))) if (
                b == c and first in COMPARISONS and second in COMPARISONS
            ):
                high = self.operator(_INFIX[second][0]), self.held(self.piece(d), Binding.SUM)
                return Piece(self.row(self.write(low), *high), Binding.COMPARISON)
            case function, (a, b) if function in _INFIX:
                return self._infix(function, a, b)
            case "neg", (a,):
                piece = self.piece(a)
                negated = self.held(piece, Binding.PRODUCT, follows=True)
                written = self.row(self.operator("−", spaced=False), negated)
                binding = Binding.PRODUCT if piece.binding == Binding.PRODUCT else Binding.FRACTION
                return Piece(written, binding, True, piece.is_open)
            case "/", (a, b):
                return self.quotient(self.piece(a), self.piece(b))
            case "**", (a, b):
                base = self.held(self.piece(a), Binding.ATOM)
                return Piece(self.power(base, self.piece(b)), Binding.POWER)
            case "T", (a,):
                return Piece(self.transposed(self.held(self.piece(a), Binding.ATOM)), Binding.POWER)
        return None

    def _infix(self, function: str, a: Tree, b: Tree) -> Piece:
        sign, binding = _INFIX[function]
        left, right, tighter = self.piece(a), self.piece(b), binding + 1
        is_comparison = binding == Binding.COMPARISON
        least = tighter if is_comparison or _mixes_products(function, a) else binding
        if binding == Binding.SUM:  # a Σ ends at the next + or −
            left = left._replace(is_open=False)
        first = self.held(left, least)
        least = binding if _regroups(function, b) else tighter
        second = self.held(right, least, follows=binding >= Binding.SUM)
        return Piece(
            self.row(first, self.operator(sign), second),
            binding,
            left.is_negative and first == left.written,
            right.is_open and second == right.written,
        )

    def _function(self, tree: Apply) -> Piece:
        match tree.function, tree.operands:
            case "aligned", (a, _):
                return self.piece(a)
            case "dot", (Symbol(name), _) if found := _LETTER.fullmatch(name):
                return Piece(self.dotted(*found.groups()))
            case "dot" | "slope", (Symbol(top), Symbol(bottom)):
                names = (self.name(differential(each)) for each in (top, bottom))
                return Piece(self.gradient(*names), Binding.FRACTION)
            case "sqrt", (a,):
                return Piece(self.root(self.write(a)), Binding.POWER)
            case "outer", (a, b) if _is_vector(a) and _is_vector(b):
                column = self.held(self.piece(a), Binding.FRACTION)
                row = self.write(Apply("T", (b,)))
                return Piece(self.row(column, self.words(" "), row), Binding.PRODUCT)
            case "abs", (a,):
                return Piece(self.brackets(self.write(a), "||"))
            case "part", (a, index):
                whole = self.held(self.piece(a), Binding.ATOM)
                return Piece(self.row(whole, self.brackets(self.write(index), "[]")))
            case "call", (Symbol(name), *operands):
                listed = [x for each in operands for x in (self.words(", "), self.write(each))]
                return Piece(self.row(self.name(name), self.brackets(self.row(*listed[1:]))))
            case "axes", _:
                return Piece(self.words(_axes(tree)))
            case "sum", (a, over):
                return self.summed(self.piece(a), _axes(over))
            case "if", (_, _, _):
                branches: list[tuple[str, str]] = []
                rest: Tree = tree
                while isinstance(rest, Apply) and (rest.function, len(rest.operands)) == ("if", 3):
                    condition, chosen, rest = rest.operands
                    branches.append((self.in_words(chosen), self.write(condition)))
                return self.cases(branches, self.in_words(rest))
        listed = []
        for operand in tree.operands:
            is_text = isinstance(operand, Text)
            piece = self.piece(operand)
            quoted = [self.words('"'), piece.written, self.words('"')] if is_text else None
            alone = len(tree.operands) == 1
            written = piece.written if alone else self.held(piece, Binding.CHOICE)
            listed += [self.words(", "), *(quoted or [written])]
        return Piece(self.row(self.name(tree.function), self.brackets(self.row(*listed[1:]))))


def differential(name: str) -> str:
    """What follows a ∂. Without brackets, ∂x² would be of a second derivative."""
    return f"({name})" if name.endswith(_RAISED) else grouped(name)


def is_definition(tree: Tree) -> bool:
    return isinstance(tree, Apply) and tree.function == "="


def sentence(tree: Tree) -> list[str | Tree] | None:
    """The words and the formulas between them, if `tree` is told in words."""
    told = _told(tree) if isinstance(tree, Apply) and tree.function in _TOLD else None
    if told is None:
        return None
    # A clause that only follows what it is about needs no brackets around that.
    opening = None if not told or isinstance(told[0], str) else sentence(told[0])
    goes_on = len(told) > 1 and isinstance(told[1], str) and told[1].startswith(",")
    return [*opening, *told[1:]] if opening and goes_on else told


def _told(tree: Tree) -> list[str | Tree] | None:
    match tree:
        case Apply("words", operands):
            return list(map(_worded, operands))
        case Apply("let", (body, *definitions)):
            return [body, *_defining(definitions)]
        case Apply(function, operands) if function in PHRASES:
            pieces = re.split(r"\{(\d)\}", PHRASES[function])
            if all(int(at) < len(operands) for at in pieces[1::2]):
                return [
                    _worded(operands[int(x)]) if at % 2 else x for at, x in enumerate(pieces) if x
                ]
    return None


def _worded(tree: Tree) -> str | Tree:
    if isinstance(tree, Apply) and tree.function == "axes":
        return _axes(tree)
    return tree.text if isinstance(tree, Text) else tree


def _defining(definitions: Sequence[Tree]) -> Iterator[str | Tree]:
    for at, definition in enumerate(definitions):
        yield ", where " if at == 0 else " and " if at == len(definitions) - 1 else ", "
        match definition:
            case Apply("=", (name, meaning)) if (told := sentence(meaning)) is not None:
                yield from (name, " is ", *told)
            case _:
                yield definition


def _is_vector(tree: Tree) -> bool:
    symbol = tree.of if isinstance(tree, Gradient) else tree
    return isinstance(symbol, Symbol) and symbol.value is not None and len(symbol.value.shape) == 1


def _outermost(tree: Tree) -> str:
    match tree:
        case Apply("aligned" | "neg", (inner, *_)):
            return _outermost(inner)
    return tree.function if isinstance(tree, Apply) else ""


def _mixes_products(function: str, operand: Tree) -> bool:
    """Python reads `a * b @ c` from the left, but people do not."""
    return function in "⊙@" and {function, _outermost(operand)} == {"⊙", "@"}


def _regroups(function: str, right: Tree) -> bool:
    """Whether `a ∘ (b ∘ c)` may be written without its brackets."""
    if function not in ("*", "⊙"):
        return function in ("+", "and", "or") and _outermost(right) == function
    allowed = {function, "⊙"}  # `g ⊙ 2 × x` would seem to take 2 for an array
    while isinstance(right, Apply) and right.function in (*allowed, "aligned") and right.operands:
        right = right.operands[0]
    return _outermost(right) not in ("*", "⊙", "@", "/")


def _axes(tree: Tree) -> str:
    if isinstance(tree, Symbol):
        return tree.name
    listed = tree.operands if isinstance(tree, Apply) else (tree,)
    axes = [each.value for each in listed if isinstance(each, Number)]
    if not axes:
        return "no axis"
    if axes == list(range(-len(axes), 0)):
        return "the last axis" if len(axes) == 1 else f"the last {len(axes)} axes"
    numbers = ", ".join(f"{axis:g}" for axis in axes).replace("-", "−")
    return f"axis {numbers}" if len(axes) == 1 else f"axes {numbers}"
