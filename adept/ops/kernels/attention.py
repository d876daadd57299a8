"""Attention in one launch, and its gradients in two. `attention.cuh` has the method."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from adept.backend.base import Array, Shape
from adept.backend.gpu.cuda import CudaKernel, replaces
from adept.ops.layers.attention import Attention, AttentionBackward

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend

_MOST_PIECES = 4  # of a row; a thread has too few registers for more
_FEW_BLOCKS, _LONG_SWEEP = 16, 4096  # so few, each going through more rows, leave a GPU idle

_GIVEN = """Strided<const T, 4> query, Strided<const T, 4> key, Strided<const T, 4> value,
    Strided<const T, 4> added, Strided<const bool, 4> visible, Strided<const bool, 4> kept,
    double scale, double kept_scale, int64 tiles"""

_START = """
    __shared__ Tile room[2];
    const int64 at = blockIdx.x / tiles, first = blockIdx.x % tiles * TILE;
    const Head head{{query, at}, {key, at}, {value, at}, {added, at}, {visible, at}, {kept, at},
                    real(scale), real(kept_scale)};
"""

_KERNELS = {
    "attention": (
        "Strided<T, 4> out",
        """
        Row rows[EACH];
        Mine mixed[PIECES] = {};
        head.sweep<true>(first, rows, mixed, room);
        UNROLLED(piece, PIECES) EACH_OF_MINE(r, c) mixed[piece][r][c] *= rows[r].factor;
        store(Matrix<T>(out, at).from(first), mixed, 1);
        """,
    ),
    "attention_to_queries": (
        """Strided<const T, 4> grad, Strided<const T, 4> out, W* statistics,
        Strided<T, 4> to_query, Strided<T, 4> to_added""",
        """
        const auto above = Matrix<const T>(grad, at).from(first);
        const auto mixed = Matrix<const T>(out, at).from(first);
        const Matrix<T> to_scores(to_added, at);
        Row rows[EACH];
        Mine total[PIECES] = {};
        head.sweep<false>(first, rows, total, room);
        UNROLLED(r, EACH) {
          real sum = 0;
          for (int64 d = threadIdx.x; d < above.columns; d += 16)
            sum += above.or_zero(my_row(r), d) * mixed.or_zero(my_row(r), d);
          rows[r].mean_grad = row_sum(sum);
          if (!threadIdx.x && my_row(r) < above.rows)
            ((Row*)statistics)[at * head.query.rows + first + my_row(r)] = rows[r];
        }
        for (int64 start = 0; start < head.keys_for(first); start += TILE) {
          Mine scores, grads;
          dots(scores, head.query.from(first), head.key.from(start), room);
          dots(grads, above, head.value.from(start), room);
          EACH_OF_MINE(r, c) {
            const int64 i = first + my_row(r), j = start + my_column(c);
            const real weight = rows[r].weight(head.score(i, j, scores[r][c]));
            grads[r][c] = head.to_score(i, j, weight, grads[r][c], rows[r]);
            if (to_scores.has(i, j)) to_scores(i, j) = grads[r][c];
          }
          add_rows(total, grads, head.key.from(start), room);
        }
        store(Matrix<T>(to_query, at).from(first), total, head.scale);
        """,
    ),
    # Here a tile's rows are keys, and its columns queries.
    "attention_to_keys": (
        """Strided<const T, 4> grad, const W* statistics, Strided<T, 4> to_key,
        Strided<T, 4> to_value""",
        """
        const Matrix<const T> above(grad, at);
        const Row* rows = (const Row*)statistics + at * head.query.rows;
        Mine to_keys[PIECES] = {}, to_values[PIECES] = {};
        for (int64 start = CAUSAL ? first : 0; start < head.query.rows; start += TILE) {
          Mine weights, grads;
          dots(weights, head.key.from(first), head.query.from(start), room);
          dots(grads, head.value.from(first), above.from(start), room);
          UNROLLED(c, EACH) {
            const int64 i = start + my_column(c);
            const Row row = i < head.query.rows ? rows[i] : Row{};
            UNROLLED(r, EACH) {
              const int64 j = first + my_row(r);
              const real weight = row.weight(head.score(i, j, weights[r][c]));
              grads[r][c] = head.to_score(i, j, weight, grads[r][c], row);
              weights[r][c] = head.dropped(i, j, weight);
            }
          }
          add_rows(to_values, weights, above.from(start), room);
          add_rows(to_keys, grads, head.query.from(start), room);
        }
        store(Matrix<T>(to_key, at).from(first), to_keys, head.scale);
        store(Matrix<T>(to_value, at).from(first), to_values, 1);
        """,
    ),
}


@functools.cache
def _kernel(name: str) -> CudaKernel:
    parameters, body = _KERNELS[name]
    method = Path(__file__).with_suffix(".cuh").read_text()
    bounds = "THREADS, PIECES == 1 ? 2 : 1"  # one block computes while the other reads
    return CudaKernel(name, f"{_GIVEN}, {parameters}", _START + body, method, bounds)


class _Heads:
    """What all three kernels are given."""

    def __init__(
        self, gpu: GpuBackend, op: Attention, value: Array, mask: Array, key: Array, query: Array,
        kept: Array,
    ) -> None:  # fmt: skip
        self.gpu, self.op = gpu, op
        self.shape: Shape = (*query.shape[:-1], key.shape[-2])  # of the weights
        self.tile = 32 if query.itemsize == 8 else 64
        self.pieces = -(-max(query.shape[-1], value.shape[-1]) // self.tile)
        shorter, longer = sorted(self.shape[-2:])
        blocks = math.prod(self.shape[:-2]) * -(-shorter // self.tile)
        is_narrow = blocks < _FEW_BLOCKS and longer > _LONG_SWEEP
        self.fit = self.pieces <= _MOST_PIECES and query.ndim <= 4 and not is_narrow
        mask = None if mask is None else gpu.xp.broadcast_to(mask, self.shape)
        masks = (None, mask) if mask is not None and mask.dtype == bool else (mask, None)
        self.arrays = query, key, value, *masks, kept

    def launch(self, name: str, rows: int, *others: Array) -> None:
        """With a block for each tile of so many rows, in each head."""
        op, tiles = self.op, -(-rows // self.tile)
        _kernel(name).launch(
            self.gpu, math.prod(self.shape[:-2]) * tiles, (16, 16),
            *_in_4d(self.arrays), op.scale, op.kept_scale, tiles, *_in_4d(others),
            TILE=self.tile, PIECES=self.pieces, CAUSAL=op.is_causal,
        )  # fmt: skip

    def empty_like(self, x: Array, width: int) -> Array:
        """Heads that lie side by side in `x` do so here too, so that joining them takes no copy."""
        shape, strides = (*x.shape[:-1], width), self.gpu.strides(x)
        if x.ndim < 3 or strides[-3] >= strides[-2]:
            return self.gpu.xp.empty(shape, dtype=x.dtype)
        turned = *shape[:-3], shape[-2], shape[-3], width
        return self.gpu.xp.empty(turned, dtype=x.dtype).swapaxes(-2, -3)


def _in_4d(arrays: Sequence[Array]) -> list[Array]:
    return [x if x is None or x.ndim == 4 else x[(None,) * (4 - x.ndim)] for x in arrays]


@replaces(Attention)
def attention(
    gpu: GpuBackend, op: Attention, value: Array, mask: Array, key: Array, query: Array, kept: Array
) -> Any:
    heads = _Heads(gpu, op, value, mask, key, query, kept)
    if not heads.fit:
        return None
    out = heads.empty_like(query, value.shape[-1])
    heads.launch("attention", query.shape[-2], out)
    return out, gpu.xp.empty((0,), dtype=out.dtype)


@replaces(AttentionBackward)
def attention_backward(
    gpu: GpuBackend, op: AttentionBackward, grad: Array, value: Array, mask: Array, key: Array,
    query: Array, kept: Array, out: Array, weights: Array,
) -> Any:  # fmt: skip
    xp, heads = gpu.xp, _Heads(gpu, op.attention, value, mask, key, query, kept)
    if not heads.fit:
        return None
    to_value, to_key, to_query = (heads.empty_like(x, x.shape[-1]) for x in (value, key, query))
    to_mask = xp.zeros(heads.shape, dtype=out.dtype) if op.needs[1] else None
    statistics = xp.empty((*query.shape[:-1], 3), dtype=f"f{max(out.itemsize, 4)}")
    heads.launch("attention_to_queries", query.shape[-2], grad, out, statistics, to_query, to_mask)
    if op.needs[0] or op.needs[2]:
        heads.launch("attention_to_keys", key.shape[-2], grad, statistics, to_key, to_value)
    shares = zip((to_value, to_mask, to_key, to_query), op.needs)
    return tuple([each if needed else xp.empty((0,), dtype=out.dtype) for each, needed in shares])
