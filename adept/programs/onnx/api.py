"""`adept.onnx.export`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from adept.backend.files import File, is_file
from adept.graph.state import changed_state
from adept.nn.modules.module import Module
from adept.programs.trace import program_of, trace

if TYPE_CHECKING:
    from adept.programs.onnx.builder import Draft


def export(
    model: Callable[..., Any],
    args: Any,
    path: File,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    initializers: Mapping[str, Any] | None = None,
    opset_version: int = 18,
    dynamic_axes: Mapping[str, Mapping[int, str] | Sequence[int]] | None = None,
) -> None:
    """Trace `model(*args)` and write it as an ONNX model, to a path or a binary file.

    The model runs in the mode that it is in, so call `model.eval()` first for inference. Its
    running statistics are left alone. If anything fails, nothing is written. `dynamic_axes` lets
    sizes vary, as in `{"x": {0: "batch"}}`; the model then runs at several sizes.
    """
    # These import onnx, which is an extra. The first says so if it is missing.
    from adept.programs.onnx.model import draft_of  # isort: skip
    from adept.programs.onnx.dynamic.export import with_dynamic_axes
    from adept.programs.onnx.files import write_model

    if not is_file(path, "write"):
        raise TypeError(f"export writes to a path or a binary file, not {type(path).__name__}.")

    def draft_for(arguments: Any) -> Draft:
        program, members = program_of(trace(model, arguments)[0]), []
        if isinstance(model, Module):  # a part of a larger model names them as its state_dict does
            members = [*model.named_parameters(), *model.named_buffers()]
        names = {tensor._identity(): name for name, tensor in members}
        return draft_of(program, initializers, opset_version, input_names, output_names, names)

    args = tuple(args) if type(args) in (tuple, list) else (args,)
    with changed_state(buffers_frozen=True):
        draft = draft_for(args)
        if dynamic_axes:
            draft = with_dynamic_axes(draft, dynamic_axes, model, args, draft_for)
    write_model(draft, path)
