"""A table as a LaTeX document, in ASCII, for the packages and fonts that every TeX has."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Sequence

from adept.records.formulas.notation import Binding, Piece
from adept.viz.table.bars import Barred, RowText
from adept.viz.table.traces import Amount, Trace

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma "
    "sigma tau upsilon phi chi psi omega"
)
_GREEK_CAPITALS = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_SIGNS = {
    **{a: f"\\{b}" for a, b in zip("αβγδεζηθικλμνξπρςστυφχψω", _GREEK.split(), strict=True)},
    **{a: f"\\{b}" for a, b in zip("ΓΔΘΛΞΠΣΥΦΨΩ", _GREEK_CAPITALS.split(), strict=True)},
    **{sign: sign for sign in "+=<>|*"},
    "−": "-", "×": r"\times", "⊙": r"\odot", "·": r"\cdot", "±": r"\pm", "≤": r"\le", "≥": r"\ge",
    "≠": r"\ne", "≈": r"\approx", "…": r"\ldots", "∂": r"\partial", "∇": r"\nabla", "‖": r"\|",
    "√": r"\surd", "→": r"\to", "′": "{}'", "ᵀ": r"{}^\top", "@": r"\mathbin{@}",
    "+=": r"\mathrel{{+}{=}}",
}  # fmt: skip
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0304\u0307\u0308\u030a\u030c\u0327", "`'^~=.\"rvc"))
_SCRIPTS = re.compile("([₀-₉]+|[⁰¹²³⁴-⁹⁽⁾]+)")
# A word, a subscript, a superscript, a space that no sign accounts for, or any other character.
_PARTS_OF_NAME = re.compile(
    r"[^\W_₀-₉⁰¹²³⁴-⁹ᵀ][^ ₀-₉⁰¹²³⁴-⁹⁽ᵀ]*|[₀-₉]+|[⁰¹²³⁴-⁹⁽⁾]+|(?<![−+×⊙@]) (?![−+×⊙@])|\S"
)
_LETTERS = re.compile(".[\u0300-\u036f]*", re.DOTALL)  # each with its accents
_LONGEST_UNDER_ROOT = 60  # of LaTeX; what is under the sign cannot wrap

# In characters: the text of a page upright and of one on its side, and the least for a formula.
_UPRIGHT, _SIDEWAYS, _LEAST_FORMULA = 98, 144, 26
_GAP, _TO_FILL_IN = 3, 14


def _text(text: str) -> str:
    """For text mode. No character of `text` can act as a command."""
    pieces = []
    for at, piece in enumerate(_SCRIPTS.split(unicodedata.normalize("NFC", text))):
        if at % 2:
            digits = unicodedata.normalize("NFKC", piece)
            pieces.append(f"${{}}{'_' if '₀' <= piece[0] <= '₉' else '^'}{{{digits}}}$")
        else:
            pieces += map(_character, _LETTERS.findall(piece))
    return "".join(pieces)


def _character(character: str) -> str:
    if character in _SIGNS:
        return f"${{{_SIGNS[character]}}}$"
    if character.isascii() and (character.isalnum() or character in " .,:;()/"):
        return character
    if character in "[]-'!?":
        return f"{{{character}}}{{}}"  # no optional argument, and no ligature
    if character == "_":
        return r"\_"
    if len(character) == 1 and "!" <= character <= "~":  # only the typewriter font has them all
        return rf"\texttt{{\char{ord(character)}}}"
    letter, *marks = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    codes = "".join(f"<U+{ord(each):04X}>" for each in character)
    return r"\ss{}" if character == "ß" else rf"\texttt{{{codes}}}"


class _Math(Barred):
    """Brackets keep their size and quotients their line, so that a long formula can wrap."""

    def number(self, text: str) -> str:
        if not re.fullmatch(r"[\d.e−]+", text):
            return self.words(text)
        mantissa, _, exponent = text.replace("−", "-").partition("e")
        return rf"{mantissa}{{\cdot}}10^{{{exponent}}}" if exponent else mantissa

    def name(self, text: str) -> str:
        pieces = []
        for piece in _PARTS_OF_NAME.findall(text):
            if piece in _SIGNS or (len(piece) == 1 and piece.isascii() and piece.isalnum()):
                pieces.append(f"{_SIGNS.get(piece, piece)} ")
            elif _SCRIPTS.fullmatch(piece):
                pieces.append(_text(piece).strip("$"))
            else:
                pieces.append(rf"\text{{{_text(piece)}}}")
        return "".join(pieces).strip()

    def words(self, text: str) -> str:
        return r"\ \allowbreak ".join(
            rf"\text{{{_text(word)}}}" if word else "" for word in text.split(" ")
        )

    def operator(self, sign: str, *, spaced: bool = True) -> str:
        return self.words(f" {sign} ") if sign.isalpha() else _SIGNS[sign]

    def row(self, *parts: str) -> str:
        return " ".join(parts)

    def barred(self, stem: str, indices: str) -> str:
        bar = r"\bar" if len(stem) == 1 else r"\overline"
        return f"{bar}{{{self.name(stem)}}}{self.name(indices)}"

    def dotted(self, letter: str, indices: str) -> str:
        return rf"\dot{{{self.name(letter)}}}{self.name(indices)}"

    def gradient(self, root: str, of: str) -> str:
        return rf"\partial {root} / \partial {of}"

    def quotient(self, top: Piece, bottom: Piece) -> Piece:
        above = self.held(top, Binding.PRODUCT)
        below = self.held(bottom, Binding.FRACTION, follows=True)
        is_negative = top.is_negative and above == top.written
        return Piece(rf"{above} \mathbin{{/}} {below}", Binding.PRODUCT, is_negative)

    def power(self, base: str, exponent: Piece) -> str:
        return f"{base} {{}}^{{{exponent.written}}}"

    def transposed(self, base: str) -> str:
        return rf"{base} {{}}^\top "

    def root(self, inside: str) -> str:
        is_short = len(inside) <= _LONGEST_UNDER_ROOT
        return rf"\sqrt{{{inside}}}" if is_short else rf"\surd ({inside})"


_MATH, _PLAIN = _Math(), RowText()


def _amount(amount: Amount) -> str:
    if isinstance(amount, str):
        return f"${_MATH.number(amount)}$" if amount else r"\rule[-2pt]{6em}{.3pt}\rule{0pt}{4ex}"
    rows = r" \\ ".join(" & ".join(map(_MATH.number, row)) for row in amount.rows)
    columns = "@{}" + "r" * len(amount.rows[0]) + "@{}"
    return rf"$\left[\begin{{array}}{{{columns}}} {rows} \end{{array}}\right]$"


def _amount_width(amount: Amount) -> int:
    def width(text: str) -> int:
        return len(text) + 2 * ("e" in text)

    if isinstance(amount, str):
        return width(amount) or _TO_FILL_IN
    return sum(max(map(width, column)) + 2 for column in zip(*amount.rows))


def _formula_widths(traces: Sequence[Trace], page: int) -> list[int] | None:
    """What each column of formulas gets, if the numbers leave them enough."""
    room = page - sum(
        max(len(trace.amounts), *(_amount_width(row.amount) for row in trace.rows)) + 2 * _GAP
        for trace in traces
    )
    wanted = [max(len(_PLAIN.statement(row)) for row in trace.rows) + 6 for trace in traces]
    least = max(_LEAST_FORMULA, max(wanted) // 3 if page == _UPRIGHT else 0)
    most = next((n for n in range(page, 0, -1) if sum(min(n, each) for each in wanted) <= room), 0)
    return [min(most, each) for each in wanted] if most >= least else None


def _longtable(traces: Sequence[Trace], page: int) -> str:
    widths = _formula_widths(traces, page) or [_LEAST_FORMULA] * len(traces)
    columns = r" @{\qquad} ".join(
        rf">{{\raggedright\arraybackslash}}m{{{width / page:.2f}\linewidth}} r" for width in widths
    )
    lines = [
        rf"\begin{{longtable}}{{@{{}} {columns} @{{}}}}",
        " & ".join(f"{trace.heading} & {trace.amounts}" for trace in traces) + r" \\ \hline",
        r"\noalign{\smallskip} \endhead",
    ]
    for line in itertools.zip_longest(*(trace.rows for trace in traces)):
        cells = (
            f"${_MATH.statement(row)}$ & {_amount(row.amount)}" if row else " & " for row in line
        )
        lines.append(" & ".join(cells) + r" \\ \noalign{\smallskip}")
    return "\n".join([*lines, r"\end{longtable}"])


def document(traces: Sequence[Trace]) -> str:
    """If the numbers are too wide even for a page on its side, one trace follows the other."""
    page = _UPRIGHT if _formula_widths(traces, _UPRIGHT) else _SIDEWAYS
    tables = [traces] if _formula_widths(traces, page) else [[trace] for trace in traces]
    lines = [
        r"\documentclass{article}",
        rf"\usepackage[a4paper,margin=15mm{',landscape' * (page == _SIDEWAYS)}]{{geometry}}",
        r"\usepackage{amsmath,array,longtable}",
        r"\pagestyle{empty}",
        r"\begin{document}",
        r"\small",
        *(_longtable(each, page) for each in tables),
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"
