"""Writing a row, with a bar over a tensor for its gradient."""

from __future__ import annotations

import re
from abc import abstractmethod

from adept.records.formulas.notation import Piece
from adept.records.formulas.text import PlainText
from adept.records.formulas.tree import Gradient, Tree
from adept.viz.formatting import wording
from adept.viz.table.traces import Row

_INDEXED = re.compile(r"(\S+?)([₀-₉]*(?:⁽[⁰¹²³⁴-⁹]+⁾)?)")


def stem_and_indices(name: str) -> tuple[str, str]:
    found = _INDEXED.fullmatch(name)
    return (found[1], found[2]) if found else (name, "")


class RowText(PlainText):
    def __init__(self) -> None:
        super().__init__(wording.constant)

    def statement(self, row: Row) -> str:
        if row.right is None:
            return self.write(row.left)
        return self.row(self.write(row.left), self.operator(row.sign), self.write(row.right))


class Barred(RowText):
    @abstractmethod
    def barred(self, stem: str, indices: str) -> str: ...

    def piece(self, tree: Tree) -> Piece:
        if isinstance(tree, Gradient):
            return Piece(self.barred(*stem_and_indices(tree.of.name)))
        return super().piece(tree)
