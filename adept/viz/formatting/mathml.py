"""A formula typeset by the browser."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence

from adept.records.formulas.notation import Binding, Notation, Piece, sentence
from adept.records.formulas.tree import Tree
from adept.viz.formatting.markup import Markup, escape, join, tag

_HAT = "\N{COMBINING CIRCUMFLEX ACCENT}"
_TALL = ("<mfrac", "<munder", "<mtable", "<msqrt")


class MathML(Notation):
    """Each method gives one element, so that it can be the part of a fraction or a power."""

    def flowing(self, tree: Tree, before: str = "") -> Iterator[Markup]:
        """HTML that can wrap, which a `math` element cannot. `before` goes in front, as MathML."""
        told = sentence(tree)
        for part in [tree] if told is None else told:
            if isinstance(part, str):
                yield join(tag("math", before) if before else None, part)
            else:
                yield _around(
                    "math", before, self.write(part) if told is None else self.in_words(part)
                )
            before = ""

    def number(self, text: str) -> str:
        return Markup(f"<mn>{escape(text)}</mn>")

    def name(self, text: str) -> str:
        return _name(text)

    def dotted(self, letter: str, indices: str) -> str:
        dot = tag("mover", tag("mi", letter), tag("mo", "\N{DOT ABOVE}"), accent="true")
        return self.row(dot, tag("mtext", indices))

    def words(self, text: str) -> str:
        return _words(text)

    def operator(self, sign: str, *, spaced: bool = True) -> str:
        return _operator(sign)

    def row(self, *parts: str) -> str:
        return _around("mrow", *parts)

    def brackets(self, inside: str, pair: str = "()") -> str:
        stretchy = None if any(each in inside for each in _TALL) else "false"
        return self.row(_bracket(pair[0], stretchy), inside, _bracket(pair[1], stretchy))

    def gradient(self, root: str, of: str) -> str:
        partial = _words("∂")
        return _around("mfrac", self.row(partial, root), self.row(partial, of))

    def quotient(self, top: Piece, bottom: Piece) -> Piece:
        if any(each in top.written for each in _TALL[:3]):  # two storeys are enough
            over = self.held(top, Binding.PRODUCT)
            under = self.held(bottom, Binding.FRACTION, follows=True)
            stroke = tag("mo", "/", stretchy="false", lspace=".25em", rspace=".25em")
            is_negative = top.is_negative and over == top.written
            return Piece(self.row(over, stroke, under), Binding.PRODUCT, is_negative)
        return Piece(tag("mfrac", top.written, bottom.written), Binding.FRACTION)

    def power(self, base: str, exponent: Piece) -> str:
        return _around("msup", base, exponent.written)

    def transposed(self, base: str) -> str:
        return tag("msup", base, tag("mtext", "T"))

    def root(self, inside: str) -> str:
        return tag("msqrt", inside)

    def summed(self, term: Piece, over: str) -> Piece:
        sign = tag("munder", tag("mo", "∑"), self.words(over.removeprefix("the ")))
        written = self.row(sign, self.held(term, Binding.PRODUCT, follows=True))
        return Piece(written, Binding.FRACTION, is_open=True)

    def cases(self, branches: Sequence[tuple[str, str]], otherwise: str) -> Piece:
        rows = [(chosen, self.row(self.words("if "), condition)) for chosen, condition in branches]
        rows.append((otherwise, self.words("otherwise")))
        table = tag("mtable", (tag("mtr", (tag("mtd", cell) for cell in row)) for row in rows))
        return Piece(self.row(tag("mo", "{"), table), Binding.FRACTION, is_open=True)


def _around(name: str, *elements: str) -> Markup:
    """`tag`, for content that is all finished. A formula has dozens, so the difference shows."""
    return Markup(f"<{name}>{''.join(elements)}</{name}>")


@functools.lru_cache(maxsize=1024)
def _name(text: str) -> str:
    if len(text) == 2 and text.endswith(_HAT):
        return tag("mover", tag("mi", text[0]), tag("mo", _HAT), accent="true")
    if len(text) > 1 and len(text.rstrip("′")) == 1:  # a lone letter stays italic
        return tag("mrow", tag("mi", text[0]), tag("mtext", text[1:]))
    return tag("mi", text)


@functools.lru_cache(maxsize=256)
def _words(text: str) -> str:
    return tag("mtext", text.replace(" ", "\N{NO-BREAK SPACE}"))


@functools.cache
def _operator(sign: str) -> str:
    if sign.isalpha():
        return _words(f" {sign} ")
    if sign in ("@", "+="):  # the browser does not know how to space these
        return tag("mo", sign, lspace=".25em", rspace=".25em")
    return tag("mo", sign)


@functools.cache
def _bracket(sign: str, stretchy: str | None) -> str:
    return tag("mo", sign, stretchy=stretchy)
