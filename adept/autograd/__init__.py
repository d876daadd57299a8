"""Gradients beyond `tensor.backward()`."""

import sys as _sys

from adept.autograd import checks as _checks, forward_ad, function, functional, graph, profiler
from adept.autograd.checks import GradcheckError, gradcheck, gradgradcheck
from adept.autograd.function import Function
from adept.autograd.managers import GradKey, GradManager
from adept.autograd.passes import backward, grad
from adept.autograd.variable import Variable
from adept.compat.missing import explain_missing_names as _explain_missing_names
from adept.graph.anomaly import detect_anomaly, set_detect_anomaly
from adept.graph.grad_mode import enable_grad, no_grad, set_grad_enabled

__all__ = [
    "Function", "GradKey", "GradManager", "GradcheckError", "Variable", "backward",
    "detect_anomaly", "enable_grad", "forward_ad", "function", "functional", "grad", "gradcheck",
    "gradgradcheck", "graph", "no_grad", "profiler", "set_detect_anomaly", "set_grad_enabled",
]  # fmt: skip

_sys.modules[f"{__name__}.gradcheck"] = _checks  # in PyTorch it is a module too
_explain_missing_names(__name__)
