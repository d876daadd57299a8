"""Every name of PyTorch's that is not public and that recording needs. They are in 2.4 and 2.13."""

from __future__ import annotations

import operator
from typing import Any

import torch
import torch.utils._device

_missing: list[str] = []


def _find(path: str) -> Any:
    try:
        return operator.attrgetter(path)(torch)
    except AttributeError:
        _missing.append(f"torch.{path}")
        return None


def check_version() -> None:
    if torch.__version__ < "2.4":
        raise ImportError(f"adept needs PyTorch 2.4 or later, but this is {torch.__version__}.")
    if _missing:
        raise ImportError(
            f"adept cannot record PyTorch {torch.__version__}, which has no {_missing[0]}. "
            "Update adept, or install PyTorch 2.13."
        )


push_mode = _find("_C._push_on_torch_function_stack")
pop_mode = _find("_C._pop_torch_function_stack")
count_modes = _find("_C._len_torch_function_stack")
mode_at = _find("_C._get_function_stack_at")
without_modes = _find("_C.DisableTorchFunction")
count_dispatch_modes = _find("_C._len_torch_dispatch_stack")
is_transforming = _find("_C._are_functorch_transforms_active")
is_batched = _find("_C._functorch.is_legacy_batchedtensor")  # as `vectorize=True` makes them
is_tracing = _find("_C._is_tracing")
is_autocasting = _find("_C._is_any_autocast_enabled")
count_holders = getattr(torch._C, "_storage_Use_Count", None)  # 2.4 has it only with CUDA
norms_of = _find("_foreach_norm")

next_node_number = _find("_C._autograd._get_sequence_nr")
running_node = _find("_C._current_autograd_node")
running_pass = _find("_C._current_graph_task_id")  # -1 outside backward
after_this_pass = _find("autograd.Variable._execution_engine.queue_callback")
AccumulateGrad = _find("_C._functions.AccumulateGrad")
FunctionNode = _find("autograd.function.BackwardCFunction")

# What is patched while recording, as an owner and the name of its attribute.
MODULE_CALL = torch.nn.Module, "_call_impl"
FUNCTION_APPLY = _find("autograd.function._SingleLevelFunction"), "apply"
RUN_BACKWARD = torch.autograd, "_engine_run_backward"
BACKWARD_CODE = getattr(_find("autograd._engine_run_backward"), "__code__", None)
for _path in ("nn.Module._call_impl", "Tensor._version", "utils._device.CURRENT_DEVICE"):
    _find(_path)

version_of = operator.attrgetter("_version")
base_of = operator.attrgetter("_base")  # None unless it is a view
hooks_of = operator.attrgetter("_backward_hooks")
scale_of = operator.attrgetter("_scale")  # a GradScaler's tensor, once it has scaled something
node_number = operator.methodcaller("_sequence_nr")
function_of = operator.attrgetter("_forward_cls")


def results_of(node: Any) -> Any:
    """The shape, dtype and device of each result of a node's op. In 2.4 few nodes tell."""
    return getattr(node, "_input_metadata", ())


def has_default_device() -> bool:
    """From `set_default_device`, whose mode is then the lowest."""
    return torch.utils._device.CURRENT_DEVICE is not None


def storage_key(tensor: Any) -> int:
    """The same for all tensors in one piece of memory."""
    try:
        key: int = tensor.untyped_storage()._cdata
    except RuntimeError:  # a sparse tensor has none
        return id(tensor)
    return key


def saved_by(node: Any) -> list[Any]:
    """What a built-in node saved. To read it may run a checkpoint again, or raise if freed."""
    return [getattr(node, name) for name in dir(node) if name.startswith("_saved_")]
