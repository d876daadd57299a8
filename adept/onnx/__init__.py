"""Export to ONNX. It needs the `onnx` package: `pip install "adept-autograd[onnx]"`."""

from adept.onnx.api import export
from adept.ops.onnx_form import NoOnnxForm

__all__ = ["NoOnnxForm", "export"]
