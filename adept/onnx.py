"""Export to ONNX. It needs the `onnx` package: `pip install "adept-autograd[onnx]"`."""

from adept.programs.onnx.api import export
from adept.programs.onnx.wires import NoOnnxForm

__all__ = ["NoOnnxForm", "export"]
