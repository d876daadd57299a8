"""A formula on one line of plain text, for slides and screen readers."""

from __future__ import annotations

from collections.abc import Sequence

from adept.records.formulas.notation import Binding, Notation, Piece

_RAISED = {"2": "²", "3": "³"}


class PlainText(Notation):
    def number(self, text: str) -> str:
        return text

    def name(self, text: str) -> str:
        return text

    def words(self, text: str) -> str:
        return text

    def operator(self, sign: str, *, spaced: bool = True) -> str:
        return f" {sign} " if spaced else sign

    def row(self, *parts: str) -> str:
        return "".join(parts)

    def brackets(self, inside: str, pair: str = "()") -> str:
        return f"{pair[0]}{inside}{pair[1]}"

    def gradient(self, root: str, of: str) -> str:
        return f"∂{root}/∂{of}"

    def quotient(self, top: Piece, bottom: Piece) -> Piece:
        # A gradient has a stroke of its own.
        above = self.held(top, Binding.POWER if _ends_in_gradient(top) else Binding.PRODUCT)
        least = Binding.POWER if bottom.written.startswith("∂") else Binding.FRACTION
        below = self.held(bottom, least, follows=True)
        return Piece(f"{above} / {below}", Binding.PRODUCT, above.startswith("−"))

    def power(self, base: str, exponent: Piece) -> str:
        return base + (_RAISED.get(exponent.written) or f"^{self.held(exponent, Binding.ATOM)}")

    def transposed(self, base: str) -> str:
        return f"{base}ᵀ"

    def root(self, inside: str) -> str:
        return f"√({inside})"

    def summed(self, term: Piece, over: str) -> Piece:
        return Piece(
            self.held(term, Binding.OR) + self.words(f", summed over {over}"), Binding.WORDS
        )

    def cases(self, branches: Sequence[tuple[str, str]], otherwise: str) -> Piece:
        when, comma, other = map(self.words, (" if ", ", ", "else "))
        listed = "".join(chosen + when + condition + comma for chosen, condition in branches)
        return Piece(listed + other + otherwise, Binding.CHOICE)


def _ends_in_gradient(piece: Piece) -> bool:
    return "/∂" in piece.written.rpartition(" ")[2] and not piece.written.endswith(")")
