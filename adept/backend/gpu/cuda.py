"""Kernels written by hand in CUDA C++, and the table of the ops that they run.

    SCALE = CudaKernel(
        "scale",
        "const T* x, T* out, int64 size, double by",
        "FOR_EACH(i, size) out[i] = wide<T>(x[i]) * wide<T>(by);",
    )
    SCALE.launch(gpu, *one_thread_each(x.size), x, out, x.size, 2.0)

| parameter | takes |
| --- | --- |
| `const T* x` | an array, which is copied first unless it is C-contiguous; None is a null pointer |
| `T* out` | a C-contiguous array to write, or None |
| `Strided<const T, 3> x`, `Strided<T, 3> out` | an array of that rank, uncopied: `x(i, j, k)` |
| `int64 n`, `double eps`, `bool flag` | a number |
| `Table table`, of any other type | a NumPy array, whose bytes are passed by value |

A capital letter stands for the dtype of its arrays. `prelude.cuh` has what every kernel may use.
"""

from __future__ import annotations

import functools
import math
import re
import struct
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from adept.backend.base import Array, Shape
from adept.backend.gpu.fusion import unfused

if TYPE_CHECKING:
    from adept.backend.gpu.base import GpuBackend

Function = TypeVar("Function", bound=Callable[..., Any])

# Other dtypes have NumPy's names in the prelude.
_C_NAMES = {"float32": "float", "float64": "double"}
_NUMBERS = {"bool": "?", "int32": "i", "int64": "q", "uint64": "Q", "float": "f", "double": "d"}
_PARAMETER = re.compile(r"(Strided<)?(const )?(\w+)(\*)?(?:, (\d+)>)? (\w+)(?:,\s*|$)")
_MOST_BLOCKS = 1 << 16  # enough to fill any GPU; each thread then takes several elements

# By an op's `forward`, so a class that inherits it inherits the kernel.
_REPLACEMENTS: dict[Callable[..., Any], Callable[..., Any]] = {}


def replaces(kind: Any) -> Callable[[Function], Function]:
    """Have a GPU call `function(gpu, op, *operands)` instead of the `forward` of this class of op.

    It gives the same results, or None to decline. Half precision reaches it as it is.
    """

    def register(function: Function) -> Function:
        _REPLACEMENTS[kind.forward] = function
        return function

    return register


def run_replacement(gpu: GpuBackend, op: Any, operands: list[Any]) -> Any:
    """What the op's kernels make of these arrays and numbers, or None if `forward` must run."""
    function = _REPLACEMENTS.get(type(op).forward)
    if function is None or not gpu.runs_cuda:
        return None
    return gpu.run(lambda xp: unfused(functools.partial(function, gpu), op, *operands))


def one_thread_each(count: int) -> tuple[int, int]:
    """The blocks, and the threads in each, for a kernel that loops with `FOR_EACH(i, count)`."""
    return min(-(-count // 256), _MOST_BLOCKS), 256


def is_contiguous(gpu: GpuBackend, array: Array) -> bool:
    """Whether the elements lie in row-major order, with no gaps."""
    step = 1
    for size, stride in zip(array.shape[::-1], gpu.strides(array)[::-1]):
        if size > 1 and stride != step:
            return not array.size
        step *= size
    return True


class _Parameter(NamedTuple):
    name: str
    type: str
    is_array: bool
    is_const: bool
    rank: int | None  # of a strided array


@functools.cache
def _prelude() -> str:
    return Path(__file__).with_name("prelude.cuh").read_text()


@functools.cache
def _c_name(dtype: np.dtype[Any]) -> str:
    return _C_NAMES.get(dtype.name, dtype.name)


class CudaKernel:
    """It is compiled at its first launch, for each choice of dtypes and constants.

    `bounds` are the arguments of its `__launch_bounds__`, which limit its registers.
    """

    def __init__(
        self, name: str, parameters: str, body: str, preamble: str = "", bounds: str = ""
    ) -> None:
        self.bounds = bounds
        self.name, self.body, self.preamble = f"adept_{name}", body, preamble
        self.signature = " ".join(parameters.split())
        self._sources: dict[tuple[Any, ...], str] = {}

    @functools.cached_property
    def _parameters(self) -> list[_Parameter]:
        if _PARAMETER.sub("", self.signature):
            raise ValueError(f"cannot read the parameters of {self.name}: {self.signature}")
        return [
            _Parameter(name, kind, bool(star or strided), bool(const), int(rank) if rank else None)
            for strided, const, kind, star, rank, name in _PARAMETER.findall(self.signature)
        ]

    def launch(
        self, gpu: GpuBackend, blocks: int | Shape, threads: int | Shape, *arguments: Any,
        **constants: int,
    ) -> None:  # fmt: skip
        """Call it inside `gpu.run`. `constants` are compiled in. With no blocks, nothing runs."""
        blocks = blocks if isinstance(blocks, tuple) else (blocks,)
        threads = threads if isinstance(threads, tuple) else (threads,)
        if not math.prod(blocks):
            return
        types: dict[str, str] = {}
        packed, copies = [], []
        for parameter, argument in zip(self._parameters, arguments, strict=True):
            if not parameter.is_array:
                code = _NUMBERS.get(parameter.type)
                packed.append(struct.pack(code, argument) if code else argument.tobytes())
            elif argument is None:
                packed.append(bytes(8 + 16 * (parameter.rank or 0)))
            else:
                self._check_dtype(parameter, _c_name(argument.dtype), types)
                if parameter.rank is None and not is_contiguous(gpu, argument):
                    if not parameter.is_const:
                        raise TypeError(f"{self.name} needs a contiguous {parameter.name}")
                    copies.append(argument := argument.copy(order="C"))  # held until the launch
                packed.append(self._pack(gpu, parameter, argument))
        source = self.source(types, constants, is_wide=math.prod(threads) > 256)
        gpu.launch_source(source, self.name, blocks, threads, packed)

    def _check_dtype(self, parameter: _Parameter, found: str, types: dict[str, str]) -> None:
        kind = parameter.type
        wanted = types.setdefault(kind, found) if len(kind) == 1 else kind
        if found != wanted:
            raise TypeError(f"{self.name} needs {parameter.name} in {wanted}, not {found}")

    def _pack(self, gpu: GpuBackend, parameter: _Parameter, array: Array) -> bytes:
        if parameter.rank is None:
            return struct.pack("Q", gpu.address(array))
        if array.ndim != parameter.rank:
            raise TypeError(f"{self.name} needs {parameter.rank} dimensions in {parameter.name}")
        strides = [0 if size == 1 else step for size, step in zip(array.shape, gpu.strides(array))]
        layout = *array.shape, *strides
        return struct.pack(f"Q{len(layout)}q", gpu.address(array), *layout)

    def source(self, types: dict[str, str], constants: dict[str, int], is_wide: bool) -> str:
        """The whole program. A letter that only null pointers have stands for float."""
        key = *types.items(), *constants.items(), is_wide
        if key not in self._sources:
            # Unless the compiler is told, it may take more registers than so many threads have.
            bounds = f"__launch_bounds__({self.bounds or 1024}) " if is_wide or self.bounds else ""
            letters = sorted({each.type for each in self._parameters if len(each.type) == 1})
            lines = [
                _prelude(),
                *[f"using {letter} = {types.get(letter, 'float')};" for letter in letters],
                *[f"constexpr int64 {name} = {int(value)};" for name, value in constants.items()],
                self.preamble,
                f'extern "C" __global__ void {bounds}{self.name}({self.signature}) {{',
                self.body,
                "}",
            ]
            self._sources[key] = "\n".join(lines)
        return self._sources[key]
