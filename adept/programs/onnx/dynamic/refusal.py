"""The error for a model that is not the same at every size."""

from __future__ import annotations

from adept.programs.onnx.wires import NoOnnxForm


def refusal(reason: str, advice: str = "Write that part another way") -> NoOnnxForm:
    return NoOnnxForm(
        f"The export would be wrong at other sizes: {reason}. {advice}, or leave that axis out "
        "of dynamic_axes."
    )
