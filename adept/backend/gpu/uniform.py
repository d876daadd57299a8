"""NumPy's uniform numbers, drawn on a GPU: the very bits that the host would have drawn.

PCG64's step is `state = state * MULTIPLIER + increment`, so any number of steps is one such step
too. Each thread jumps to its own words of the stream, and the host jumps past them all. A float64
takes a word. A float32 takes half of one, and the generator keeps the upper half for the next.
"""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from adept.backend.base import Array
from adept.backend.gpu.cuda import CudaKernel

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend

MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
THREADS, MOST_BLOCKS = 256, 2048
WORDS_EACH = 16  # for a thread at the least, so that its first jump is worth while

_STREAM = """
    template <bool> struct Drawn { using type = float; };
    template <> struct Drawn<true> { using type = double; };
    using Unit = Drawn<IS_DOUBLE>::type;

    struct uint128 { uint64 low, high; };
    struct Step { uint128 times, plus; };
    struct Stream {
      uint128 state;
      Step one, all_threads;
      uint64 has_spare, spare;
    };

    __device__ uint128 product(uint128 a, uint128 b) {
      return {a.low * b.low, __umul64hi(a.low, b.low) + a.low * b.high + a.high * b.low};
    }

    __device__ uint128 after(Step step, uint128 state) {
      const uint128 scaled = product(state, step.times);
      const uint64 low = scaled.low + step.plus.low;
      return {low, scaled.high + step.plus.high + (low < scaled.low)};
    }

    __device__ uint64 word_of(uint128 state) {
      const uint64 mixed = state.high ^ state.low, turn = state.high >> 58;
      return mixed >> turn | mixed << (-turn & 63);
    }

    __device__ float unit(uint64 half) { return float(uint32(half) >> 8) * (1.0f / 16777216); }

    // A fused multiply-add would round once where NumPy rounds twice.
    __device__ float stretched(float u, float by, float to) {
      return __fadd_rn(__fmul_rn(u, by), to);
    }
    __device__ double stretched(double u, double by, double to) {
      return __dadd_rn(__dmul_rn(u, by), to);
    }
"""

_LOOP = """
    const int64 thread = int64(blockIdx.x) * blockDim.x + threadIdx.x;
    uint128 state = stream.state;
    Step jump = stream.one;
    for (int64 steps = thread + 1; steps; steps >>= 1) {
      if (steps & 1) state = after(jump, state);
      jump = {product(jump.times, jump.times), after(jump, jump.plus)};
    }
    const int64 first = IS_DOUBLE ? 0 : stream.has_spare, each = IS_DOUBLE ? 1 : 2;
    if (first && thread == 0) use(0, unit(stream.spare));
    for (int64 i = first + thread * each; i < size; i += int64(gridDim.x) * blockDim.x * each) {
      const uint64 word = word_of(state);
      if (IS_DOUBLE) {
        use(i, double(word >> 11) * (1.0 / 9007199254740992));
      } else {
        use(i, unit(word));
        if (i + 1 < size) use(i + 1, unit(word >> 32));
      }
      state = after(stream.all_threads, state);
    }
"""


class UniformKernel:
    """It runs `statement` for each index `i` of an array `out`, with `u` the `i`th number drawn."""

    def __init__(self, name: str, parameters: str, statement: str) -> None:
        body = f"const auto use = [&](int64 i, Unit u) {{ {statement} }};{_LOOP}"
        self._kernel = CudaKernel(name, f"Stream stream, int64 size, {parameters}", body, _STREAM)

    def launch(
        self, gpu: GpuBackend, source: np.random.Generator, drawn_as: Any, out: Array, *others: Any
    ) -> None:
        """`source` ends as `source.random(out.size, drawn_as)` leaves it. Call it inside `run`."""
        if out.size:
            is_double = drawn_as is np.float64
            blocks = min(-(-out.size // (THREADS * WORDS_EACH * (2 - is_double))), MOST_BLOCKS)
            stream = _packed(_skip(source.bit_generator, out.size, is_double), blocks * THREADS)
            arguments = stream, out.size, out, *others
            self._kernel.launch(gpu, blocks, THREADS, *arguments, IS_DOUBLE=is_double)


@functools.lru_cache(maxsize=256)
def _jump(steps: int, increment: int) -> tuple[int, int]:
    """The multiplier and the increment of so many steps at once."""
    power = pow(MULTIPLIER, steps, (MULTIPLIER - 1) << 128)  # so that the division is exact
    return power % 2**128, (power - 1) // (MULTIPLIER - 1) * increment % 2**128


def _word_of(state: int) -> int:
    mixed, turn = (state >> 64 ^ state) % 2**64, state >> 122
    return (mixed >> turn | mixed << 64 - turn) % 2**64


def _skip(bits: np.random.BitGenerator, count: int, is_double: bool) -> Any:
    """Move past `count` numbers, and return the state that was before them."""
    with bits.lock:
        before = bits.state
        halves, increment = count - before["has_uint32"], before["state"]["inc"]
        times, plus = _jump(count if is_double else (halves + 1) // 2, increment)
        state = (before["state"]["state"] * times + plus) % 2**128
        after = {**before, "state": {"state": state, "inc": increment}}
        if not is_double:
            after["has_uint32"] = halves % 2
            if halves:  # it stays in the state, though it may have been used
                after["uinteger"] = _word_of(state) >> 32
        bits.state = after
    return before


def _packed(state: Any, threads: int) -> np.ndarray[Any, Any]:
    """A `Stream`."""
    increment = state["state"]["inc"]
    wide = state["state"]["state"], MULTIPLIER, increment, *_jump(threads, increment)
    halves = [half for each in wide for half in (each % 2**64, each >> 64)]
    return np.array([*halves, state["has_uint32"], state["uinteger"]], np.uint64)
