"""The ONNX forms of matrix products and their relatives."""

from __future__ import annotations

import string

from adept.ops.products import distances, einsum, linalg, matmul
from adept.ops.reductions.spread import Norm
from adept.ops.structure.diagonals import Diagonal
from adept.programs.onnx.forms.lookup import form, operator, register
from adept.programs.onnx.wires import NoOnnxForm, Wire


@form.register
def _cdist(op: distances.Cdist, a: Wire, b: Wire) -> Wire:
    if op.by_matmul:
        squares = (a * a).sum([-1]) + (b * b).sum([-1]).moveaxis(-1, -2)
        return (squares - 2 * (a @ b.moveaxis(-1, -2))).maximum(0).sqrt()
    differences = a[..., :, None, :] - b[..., None, :, :]
    norms: Wire = form(Norm((differences.ndim - 1,), False, op.p), differences)
    return norms


@form.register
def _einsum(op: einsum.Einsum, *operands: Wire) -> Wire:
    subscripts, result = op.parts()
    sizes = einsum.letter_sizes(subscripts, [operand.shape for operand in operands])
    whole = [x.expand([sizes[c] for c in own]) for x, own in zip(operands, subscripts)]
    if not whole[0].is_float:  # what only one operand sums over may go through float64
        whole = [x.cast("int64") for x in whole]
        for at, own in enumerate(subscripts):
            others = "".join([*subscripts[:at], *subscripts[at + 1 :], result])
            for letter in sorted(set(own) - set(others)):
                whole.append(whole[0].full([sizes[letter]], 1))
                subscripts = [*subscripts, letter]
    # Runtimes know lower-case letters best, and want a letter for a 0-d operand too.
    letters = [*sizes, *([] if all(subscripts) else ["1"])]
    if len(letters) > len(string.ascii_lowercase):
        raise NoOnnxForm("it has more than 26 letters")
    equation = ",".join(own or "1" for own in subscripts) + "->" + result
    equation = equation.translate(dict(zip(map(ord, letters), string.ascii_lowercase)))
    first, *rest = [x.at_least_1d() for x in whole]
    return first.op("Einsum", *rest, equation=equation)


@form.register
def _on_diagonal(op: einsum.OnDiagonal, x: Wire) -> Wire:
    distinct = einsum.letters_among(op.letters, op.letters)
    positions = form(einsum.Einsum(f"{op.letters}->{distinct}"), x.ox.positions(x.ox.shape))
    return x.placed(positions, x.ox.shape)


@form.register
def _addmm(op: matmul.Addmm, bias: Wire, a: Wire, b: Wire) -> Wire:
    out = a @ b if op.alpha == 1 else (a @ b) * op.alpha
    return out if op.beta == 0 else out + (bias if op.beta == 1 else bias * op.beta)


register({
    linalg.Det: operator("Det"),
    matmul.Matmul: operator("MatMul"),
    matmul.Outer: lambda op, a, b: a[:, None] * b,
    matmul.Trace: lambda op, x: form(Diagonal(0, 0, 1), x).sum(),
})  # fmt: skip
