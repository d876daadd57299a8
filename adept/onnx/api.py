"""`adept.onnx.export`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from adept.graph.state import changed_state
from adept.nn.modules.module import Module
from adept.tracing.programs.trace import program_of, trace
from adept.utils.files import File, is_file, write


def export(
    model: Callable[..., Any],
    args: Any,
    path: File,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    initializers: Mapping[str, Any] | None = None,
    opset_version: int = 18,
) -> None:
    """Trace `model(*args)` and write it as an ONNX model, to a path or a binary file.

    The model runs once, in the mode that it is in, so call `model.eval()` first for inference.
    Its running statistics are left alone. If anything fails, nothing is written.
    """
    from adept.onnx.model import model_bytes  # imports onnx, which is an extra

    if not is_file(path, "write"):
        raise TypeError(f"export writes to a path or a binary file, not {type(path).__name__}.")
    with changed_state(buffers_frozen=True):
        traced, _ = trace(model, args)
    members = []
    if isinstance(model, Module):  # a part of a larger model names them as its own state_dict does
        members = [*model.named_parameters(), *model.named_buffers()]
    names = {tensor._identity(): name for name, tensor in members}
    ends = input_names, output_names
    content = model_bytes(program_of(traced), initializers, opset_version, *ends, names)
    write(path, content)
