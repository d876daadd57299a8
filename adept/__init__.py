"""A tensor and autograd engine whose backward pass you can watch."""

# ruff: noqa: F401
import importlib as _importlib
import typing as _typing
from math import e, inf, nan, pi

from adept import autograd
from adept.backend.devices import Device as device
from adept.backend.dtypes import DType as dtype
from adept.backend.dtypes import bool_ as bool
from adept.backend.dtypes import (
    finfo,
    float16,
    float32,
    float64,
    get_default_dtype,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    promote_types,
    set_default_dtype,
    uint8,
)
from adept.graph.grad_mode import (
    enable_grad,
    inference_mode,
    is_grad_enabled,
    no_grad,
    set_grad_enabled,
)
from adept.tensors.conversion import *
from adept.tensors.core import Size, is_tensor
from adept.tensors.creation import *
from adept.tensors.placement import *
from adept.tensors.pointwise import *
from adept.tensors.printing import set_printoptions
from adept.tensors.products import *
from adept.tensors.reductions import *
from adept.tensors.structure import *
from adept.tensors.tensor import Tensor
from adept.tracing import Stepper, record, scope

__version__ = "0.1.0"

half, float, double = float16, float32, float64
short, int, long = int16, int32, int64
newaxis = None

# Loaded on first use, so that `import adept` stays quick.
_SUBPACKAGES = ("cuda", "diagnosis", "linalg", "nn", "onnx", "optim", "random", "utils", "viz")
_LAZY_NAMES = {
    "diagnose": "adept.diagnosis",
    "why_no_grad": "adept.diagnosis",
    "save": "adept.serialization",
    "load": "adept.serialization",
    "Variable": "adept.variable",
    "Shape": "adept.variable",
    "TensorProperties": "adept.variable",
    "device_t": "adept.variable",
    "dtype_t": "adept.variable",
    "load_ipython_extension": "adept.viz.extension",
    "unload_ipython_extension": "adept.viz.extension",
}

if _typing.TYPE_CHECKING:
    from adept import cuda, diagnosis, linalg, nn, optim, random, utils, viz
    from adept.diagnosis import diagnose, why_no_grad
    from adept.serialization import load, save
    from adept.variable import Shape, TensorProperties, Variable, device_t, dtype_t
    from adept.viz.extension import load_ipython_extension, unload_ipython_extension
else:

    def __getattr__(name: str) -> _typing.Any:
        if name in _SUBPACKAGES:
            return _importlib.import_module(f"adept.{name}")
        if name in _LAZY_NAMES:
            return getattr(_importlib.import_module(_LAZY_NAMES[name]), name)
        raise AttributeError(f"module 'adept' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *_SUBPACKAGES, *_LAZY_NAMES})
