"""A fused kernel: a short list of elementwise steps, to run as CUDA C++ or, simulated, in NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from adept.backend.base import ArrayModule

_SAME_NAME = ("cos", "cosh", "erf", "exp", "expm1", "log", "log1p", "sin", "sinh", "sqrt", "tanh")

# Each step that a kernel can take: its name in NumPy, and its C++, where `{r}` is f or d.
# The compiler would round `a * b + c` only once, and a recorded pass, whose steps run one by one,
# would then give other numbers. It leaves the `_rn` functions as they are. These give floats,
ARITHMETIC = {
    **{name: name + "({0})" for name in _SAME_NAME},
    "abs": "fabs({0})",
    "add": "__{r}add_rn({0}, {1})",
    "divide": "{0} / {1}",
    "maximum": "({0} != {0} || {0} > {1}) ? {0} : {1}",  # NaN wins, unlike in fmax
    "minimum": "({0} != {0} || {0} < {1}) ? {0} : {1}",
    "multiply": "__{r}mul_rn({0}, {1})",
    "negative": "-{0}",
    "square": "__{r}mul_rn({0}, {0})",
    "subtract": "__{r}sub_rn({0}, {1})",
    "where": "{0} ? {1} : {2}",
}
# and these booleans.
COMPARISONS = {
    "equal": "{0} == {1}",
    "greater": "{0} > {1}",
    "greater_equal": "{0} >= {1}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "not_equal": "{0} != {1}",
}
STEPS = ARITHMETIC | COMPARISONS
C_TYPES = {"bool": "bool", "float32": "float", "float64": "double"}


class Instruction(NamedTuple):
    name: str
    operands: tuple[int, ...]  # variables: the kernel's inputs are numbered first, then its steps
    dtype: str


class Kernel(NamedTuple):
    """Numbers are inputs, as arrays are, so a new learning rate needs no new kernel."""

    inputs: tuple[str, ...]  # their dtypes
    steps: tuple[Instruction, ...]
    outputs: tuple[int, ...]

    def dtype(self, variable: int) -> str:
        step = variable - len(self.inputs)
        return self.inputs[variable] if step < 0 else self.steps[step].dtype

    def source(self) -> str:
        """A C++ function for one element. It takes the inputs, then references to the outputs."""
        parameters = [f"{C_TYPES[dtype]} v{at}" for at, dtype in enumerate(self.inputs)]
        parameters += [f"{C_TYPES[self.dtype(at)]} &out{at}" for at in self.outputs]
        lines = [f"__device__ void fused({', '.join(parameters)}) {{"]
        for at, step in enumerate(self.steps, len(self.inputs)):
            kind, operands = C_TYPES[step.dtype], [f"v{each}" for each in step.operands]
            lines.append(f"  const {kind} v{at} = {STEPS[step.name].format(*operands, r=kind[0])};")
        lines += [f"  out{at} = v{at};" for at in self.outputs]
        return "\n".join([*lines, "}", ""])

    def evaluate(self, xp: ArrayModule, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """The outputs, by one call of an array function for each step."""
        variables = list(inputs)
        for step in self.steps:
            variables.append(getattr(xp, step.name)(*[variables[at] for at in step.operands]))
        return tuple(variables[at] for at in self.outputs)
