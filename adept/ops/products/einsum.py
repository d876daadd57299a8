"""Sums of products, written with a letter for each dimension.

The derivative for one operand is another einsum: swap its letters with those of the result.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, ShapeError, derivative
from adept.ops.dimensions import positions
from adept.ops.half import narrow, wide
from adept.ops.products.matmul import multiply_matrices

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


class Term(NamedTuple):
    """An array, and a different letter for each of its dimensions."""

    letters: str
    array: Array

    def sizes(self) -> dict[str, int]:
        return dict(zip(self.letters, self.array.shape))

    def arranged(self, letters: str) -> Array:
        return self.array.transpose([self.letters.index(letter) for letter in letters])

    def grouped(self, *groups: str) -> Array:
        """The array with one dimension for each group of letters."""
        sizes = self.sizes()
        shape = [math.prod([sizes[letter] for letter in group]) for group in groups]
        return self.arranged("".join(groups)).reshape(shape)

    def keeping(self, wanted: str) -> Term:
        """Summed over the letters that are not wanted."""
        axes = tuple([at for at, letter in enumerate(self.letters) if letter not in wanted])
        if not axes:
            return self
        dtype = None if self.array.dtype.kind == "f" else "int64"
        total = narrow(wide(self.array).sum(axis=axes, dtype=dtype), self.array)
        return Term(letters_among(self.letters, wanted), total)


def letters_among(letters: str, others: str) -> str:
    """The distinct `letters` that are also in `others`, in order."""
    return "".join([letter for letter in dict.fromkeys(letters) if letter in others])


def _term(xp: ArrayModule, letters: str, array: Array, sizes: dict[str, int]) -> Term:
    """An operand's diagonal where a letter repeats, less the dimensions that only broadcast."""
    distinct = letters_among(letters, letters)
    if distinct != letters:
        array = xp.einsum(f"{letters}->{distinct}", array)
    kept = "".join([letter for letter, n in zip(distinct, array.shape) if n == sizes[letter]])
    return Term(kept, array if kept == distinct else array.reshape([sizes[each] for each in kept]))


def _contract(xp: ArrayModule, a: Term, b: Term, wanted: str) -> Term:
    """The product of two terms as one batched matrix product, keeping only `wanted` letters."""
    a, b = a.keeping(wanted + b.letters), b.keeping(wanted + a.letters)
    shared = letters_among(a.letters, b.letters)
    batch = letters_among(shared, wanted)
    summed = "".join([letter for letter in shared if letter not in batch])
    rows = "".join([letter for letter in a.letters if letter not in shared])
    columns = "".join([letter for letter in b.letters if letter not in shared])
    left, right = a.grouped(batch, rows, summed), b.grouped(batch, summed, columns)
    product = multiply_matrices(xp, left, right) if summed else left * right
    letters, sizes = batch + rows + columns, a.sizes() | b.sizes()
    return Term(letters, product.reshape([sizes[letter] for letter in letters]))


def _cheapest_pair(terms: Sequence[Term], sizes: dict[str, int]) -> tuple[int, int]:
    """The two terms whose product takes the fewest multiplications, outer products last."""

    def cost(pair: tuple[int, int]) -> tuple[bool, int]:
        a, b = set(terms[pair[0]].letters), set(terms[pair[1]].letters)
        return bool(a and b and not a & b), math.prod([sizes[letter] for letter in a | b])

    return min(itertools.combinations(range(len(terms)), 2), key=cost)


class Einsum(Op):
    equation: str  # with "->", and with letters in place of any ellipsis

    def parts(self) -> tuple[list[str], str]:
        operands, result = self.equation.split("->")
        return operands.split(","), result

    def forward(self, xp: ArrayModule, *operands: Array) -> Array:
        subscripts, result = self.parts()
        sizes = letter_sizes(subscripts, [operand.shape for operand in operands])
        terms = [_term(xp, letters, x, sizes) for letters, x in zip(subscripts, operands)]
        while len(terms) > 1:
            first, second = (0, 1) if len(terms) == 2 else _cheapest_pair(terms, sizes)
            b, a = terms.pop(second), terms.pop(first)
            wanted = result + "".join([term.letters for term in terms])
            terms.append(_contract(xp, a, b, wanted))
        return terms[0].keeping(result).arranged(result)

    def transposed(self, position: int) -> str:
        """The equation that takes the gradient and the other operands to this one's gradient."""
        subscripts, result = self.parts()
        own = subscripts.pop(position)
        given = ",".join([result, *subscripts])
        return f"{given}->{letters_among(own, given)}"

    def saves(self, needs: tuple[bool, ...]) -> tuple[int, ...]:
        return tuple(at for at in range(len(needs)) if any(needs[:at] + needs[at + 1 :]))

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        (grad,), operands = grads, saved[:-1]
        assert grad is not None
        return [
            self._gradient(grad, operands, at) if needed else None
            for at, needed in enumerate(needs)
        ]

    def _gradient(self, grad: Tensor, operands: Sequence[Any], position: int) -> Tensor:
        equation, own = self.transposed(position), self.parts()[0][position]
        others = [*operands[:position], *operands[position + 1 :]]
        gradient = einsum_op(equation).apply(grad, *others)
        # Along a letter that only this operand had in full, every element gets the same.
        found = dict(zip(equation.split("->")[1], gradient.shape))
        full = dict(zip(own, operands[position].shape))
        full.update({letter: size for letter, size in found.items() if size != 1})
        if full != found:
            gradient = gradient.reshape([found.get(c, 1) for c in full]).expand(*full.values())
        return gradient if len(full) == len(own) else OnDiagonal(own).apply(gradient)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        others = "".join(f", {{{at}}}" for at in range(len(shapes)) if at != position)
        equation, own = self.transposed(position), self.parts()[0][position]
        formula = f"einsum('{equation}', {{grad}}{others})"
        if copied := [letter for letter in dict.fromkeys(own) if letter not in equation]:
            formula = f"copied_along({formula}, '{' and '.join(copied)}', '{own}')"
        return f"on_diagonal({formula}, '{own}')" if len(set(own)) < len(own) else formula


def letter_sizes(subscripts: Sequence[str], shapes: Sequence[Shape]) -> dict[str, int]:
    """The size that each letter stands for. Size 1 broadcasts, except within one operand."""
    sizes: dict[str, int] = {}
    for letters, shape in zip(subscripts, shapes):
        for letter, size in zip(letters, shape):
            known, first = sizes.get(letter, 1), shape[letters.index(letter)]
            if size != first or (size != known and 1 not in (size, known)):
                raise ShapeError(
                    f"in {','.join(subscripts)}, the letter {letter} stands for both "
                    f"size {known if size == first else first} and size {size}"
                )
            if known == 1:
                sizes[letter] = size
    return sizes


class EinsumOfTwo(Einsum):
    """The usual case, where the operands have names."""

    name = "einsum"

    def forward(self, xp: ArrayModule, a: Array, b: Array) -> Array:
        return super().forward(xp, a, b)


class Tensordot(EinsumOfTwo):
    promotion = Promotion.SAME


def einsum_op(equation: str) -> Einsum:
    return EinsumOfTwo(equation) if equation.count(",") == 1 else Einsum(equation)


class OnDiagonal(Op):
    """The transpose of taking a diagonal: what `einsum("i->ii")` would mean."""

    letters: str  # of the result

    def forward(self, xp: ArrayModule, x: Array) -> Array:
        distinct = letters_among(self.letters, self.letters)
        axes = [distinct.index(letter) for letter in self.letters]
        out = xp.zeros([x.shape[axis] for axis in axes], dtype=x.dtype)
        out[tuple([positions(xp, x.shape, axis) for axis in axes])] = x
        return out

    @derivative("diagonal_of({grad})")
    def grad_x(self, grad: Tensor) -> Tensor:
        return Einsum(f"{self.letters}->{letters_among(self.letters, self.letters)}").apply(grad)
