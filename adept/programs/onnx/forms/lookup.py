"""Finding an op's ONNX form, by its class or else by the nearest base class that has one.

    register({activations.Silu: lambda op, x: x * x.op("Sigmoid")})

A longer form is a function under `@form.register`, with `op` annotated by its class. A form takes
what `forward` takes, promoted in the same way, with a `Wire` for each tensor or number. It returns
a wire per output and cache. The exporter gives each its recorded shape and dtype, settles empty
results by itself, and drops what nothing reads. The graph is `ox` of any wire. A draw may have no
operand, so its form is given the graph first.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from adept.graph.op import Op
from adept.programs.onnx.wires import NoOnnxForm, Wire

Form: TypeAlias = Callable[..., Wire | tuple[Wire, ...]]


@functools.singledispatch
def form(op: Op, *inputs: Any) -> Any:
    raise NoOnnxForm(
        "ONNX has no operator for it. Leave it out of the trace, or stand an operator in for "
        "it with add_node and set_value"
    )


def register(table: Mapping[type[Op], Form]) -> None:
    for kind, its_form in table.items():
        form.register(kind, its_form)


def operator(kind: str) -> Form:
    """The form of an op that is one ONNX operator."""
    return lambda op, first, *others: first.op(kind, *others)
