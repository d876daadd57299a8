"""A trace as an ONNX model. Start with `api`; `forms/` says how each op is written."""
