"""A tensor and autograd engine whose backward pass you can watch."""

# `name as name` tells type checkers that a name is public.
import importlib as _importlib
import typing as _typing
from inspect import ismodule as _is_module
from math import e as e, inf as inf, nan as nan, pi as pi

from adept.backend import devices as _devices, dtypes as _dtypes
from adept.backend.dtypes import (
    bfloat16 as bfloat16,
    finfo as finfo,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    get_default_dtype as get_default_dtype,
    iinfo as iinfo,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    promote_types as promote_types,
    set_default_dtype as set_default_dtype,
    uint8 as uint8,
)
from adept.compat import (
    MODULES as _FRONTS,
    accelerator as accelerator,
    amp as amp,
    backends as backends,
    compiler as compiler,
    cuda as cuda,
    distributed as distributed,
    functional as functional,
    fx as fx,
    hub as hub,
    jit as jit,
    multiprocessing as multiprocessing,
    random as random,
    version as version,
)
from adept.compat.amp import GradScaler as GradScaler, autocast as autocast
from adept.compat.amp.autocast_mode import (
    clear_autocast_cache as clear_autocast_cache,
    get_autocast_cpu_dtype as get_autocast_cpu_dtype,
    get_autocast_dtype as get_autocast_dtype,
    get_autocast_gpu_dtype as get_autocast_gpu_dtype,
    is_autocast_cache_enabled as is_autocast_cache_enabled,
    is_autocast_cpu_enabled as is_autocast_cpu_enabled,
    is_autocast_enabled as is_autocast_enabled,
    set_autocast_cache_enabled as set_autocast_cache_enabled,
    set_autocast_dtype as set_autocast_dtype,
    set_autocast_enabled as set_autocast_enabled,
)
from adept.compat.compiler import compile as compile
from adept.compat.in_place import *
from adept.compat.internals import _C as _C, _assert as _assert
from adept.compat.missing import explain_class as _explain_class, no_attribute as _no_attribute
from adept.compat.settings import (
    are_deterministic_algorithms_enabled as are_deterministic_algorithms_enabled,
    get_default_device as get_default_device,
    get_float32_matmul_precision as get_float32_matmul_precision,
    get_num_threads as get_num_threads,
    set_default_device as set_default_device,
    set_float32_matmul_precision as set_float32_matmul_precision,
    set_num_threads as set_num_threads,
    use_deterministic_algorithms as use_deterministic_algorithms,
)
from adept.graph.anomaly import Checker as _Checker
from adept.graph.grad_mode import (
    enable_grad as enable_grad,
    inference_mode as inference_mode,
    is_grad_enabled as is_grad_enabled,
    no_grad as no_grad,
    set_grad_enabled as set_grad_enabled,
)
from adept.tensors.conversion import *
from adept.tensors.core import Size as Size, is_tensor as is_tensor
from adept.tensors.creation.data import *
from adept.tensors.creation.filled import *
from adept.tensors.creation.generator import *
from adept.tensors.creation.ranges import *
from adept.tensors.creation.sampling import *
from adept.tensors.creation.triangles import *
from adept.tensors.dispatch.operands import result_type as result_type
from adept.tensors.formats import *
from adept.tensors.grad_fn import GradFn as _GradFn
from adept.tensors.placement import *
from adept.tensors.pointwise.arithmetic import *
from adept.tensors.pointwise.comparison import *
from adept.tensors.pointwise.logic import *
from adept.tensors.pointwise.selection import *
from adept.tensors.pointwise.special import *
from adept.tensors.pointwise.trigonometry import *
from adept.tensors.pointwise.unary import *
from adept.tensors.printing import set_printoptions as set_printoptions
from adept.tensors.products.contractions import *
from adept.tensors.products.factors import *
from adept.tensors.products.matmul import *
from adept.tensors.products.square import *
from adept.tensors.products.vectors import *
from adept.tensors.reductions.counting import *
from adept.tensors.reductions.histograms import *
from adept.tensors.reductions.integration import *
from adept.tensors.reductions.ordering import *
from adept.tensors.reductions.runs import *
from adept.tensors.reductions.searching import *
from adept.tensors.reductions.softmaxes import *
from adept.tensors.reductions.spread import *
from adept.tensors.reductions.statistics import *
from adept.tensors.reductions.sums import *
from adept.tensors.structure.diagonals import *
from adept.tensors.structure.gathering import *
from adept.tensors.structure.joining import *
from adept.tensors.structure.reordering import *
from adept.tensors.structure.shape import *
from adept.tensors.structure.splitting import *
from adept.tensors.tensor import Tensor as Tensor

__version__ = "0.2.0"

device = _devices.Device
dtype = _dtypes.DType
bool = _dtypes.bool_
half, float, double = float16, float32, float64
short, int, long = int16, int32, int64
newaxis = None

_explain_class(Tensor, "torch.Tensor")
_explain_class(Generator, "torch.Generator")
_explain_class(dtype, "torch.dtype")
_explain_class(_GradFn, "torch.autograd.graph.Node")

# Loaded on first use, so that `import adept` stays quick.
_SUBPACKAGES = (
    "autograd", "diagnosis", "distributions", "func", "linalg", "nn", "onnx", "optim",
    "pytorch", "serialization", "special", "testing", "tracing", "utils", "viz",
)  # fmt: skip
_LAZY_NAMES = {
    "Stepper": "adept.tracing",
    "record": "adept.tracing",
    "scope": "adept.tracing",
    "capture": "adept.diagnosis.api",
    "compare": "adept.comparison.api",
    "load_pass": "adept.diagnosis.api",
    "Pass": "adept.records.passes",
    "check_grads": "adept.diagnosis",
    "diagnose": "adept.diagnosis",
    "why_no_grad": "adept.diagnosis",
    "vmap": "adept.func",
    "save": "adept.serialization",
    "load": "adept.serialization",
    "Variable": "adept.variable",
    "Shape": "adept.variable",
    "TensorProperties": "adept.variable",
    "device_t": "adept.variable",
    "dtype_t": "adept.variable",
}
_Checker.create = lambda: _importlib.import_module("adept.diagnosis.api").anomaly_checker()
_IPYTHON_HOOKS = ("load_ipython_extension", "unload_ipython_extension")

if _typing.TYPE_CHECKING:
    from adept import (
        autograd as autograd,
        diagnosis as diagnosis,
        distributions as distributions,
        func as func,
        linalg as linalg,
        nn as nn,
        onnx as onnx,
        optim as optim,
        pytorch as pytorch,
        serialization as serialization,
        special as special,
        testing as testing,
        tracing as tracing,
        utils as utils,
        viz as viz,
    )
    from adept.comparison.api import compare as compare
    from adept.diagnosis import (
        check_grads as check_grads,
        diagnose as diagnose,
        why_no_grad as why_no_grad,
    )
    from adept.diagnosis.api import capture as capture, load_pass as load_pass
    from adept.func import vmap as vmap
    from adept.records.passes import Pass as Pass
    from adept.serialization import load as load, save as save
    from adept.tracing import Stepper as Stepper, record as record, scope as scope
    from adept.variable import (
        Shape as Shape,
        TensorProperties as TensorProperties,
        Variable as Variable,
        device_t as device_t,
        dtype_t as dtype_t,
    )
    from adept.viz.notebook.extension import (
        load_ipython_extension as load_ipython_extension,
        unload_ipython_extension as unload_ipython_extension,
    )
else:
    # No subpackages: `from adept import *` would load the viewer, and hide Python's `random`.
    __all__ = sorted(
        {name for name, thing in globals().items() if name[0] != "_" and not _is_module(thing)}
        | set(_LAZY_NAMES)
    )

    def __getattr__(name: str) -> _typing.Any:
        if name in _SUBPACKAGES:
            return _importlib.import_module(f"adept.{name}")
        if name in _LAZY_NAMES:
            globals()[name] = getattr(_importlib.import_module(_LAZY_NAMES[name]), name)
            return globals()[name]
        if name in _IPYTHON_HOOKS:
            return getattr(_importlib.import_module("adept.viz.notebook.extension"), name)
        _no_attribute(__name__, name)

    def __dir__() -> list[str]:
        # Not the engine's own packages.
        fronts = {module.__name__.split(".")[2] for module in _FRONTS}
        return sorted([*__all__, *fronts, *_SUBPACKAGES, *_IPYTHON_HOOKS, "__version__"])
