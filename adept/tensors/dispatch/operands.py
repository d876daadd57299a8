"""Bringing an op's operands to one device and one dtype."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from adept.backend.devices import CPU, Device, transfer
from adept.backend.dtypes import (
    INTEGER,
    DType,
    common_dtype,
    from_numpy_dtype,
    get_default_dtype,
    is_floating,
    is_real,
    wrap_integer,
)
from adept.backend.foreign import is_pytorch_tensor, refuse_pytorch, type_name
from adept.graph.op import Op, Promotion, ShapeError
from adept.tensors.core import TensorCore

_OPERAND_TYPES = (TensorCore, float, int, np.number, np.bool_, np.ndarray)


def is_operand(other: object) -> bool:
    """Whether an operator goes ahead, if only to raise: Python's own error says 'Tensor' twice."""
    return isinstance(other, _OPERAND_TYPES) or is_pytorch_tensor(other)


def plain(op: Op, operand: Any, like: TensorCore | None) -> Any:
    """`operand` as a tensor, a Python number or None."""
    if operand is None or isinstance(operand, TensorCore):
        return operand
    if isinstance(operand, np.generic) and is_real(operand.dtype):
        return operand.item()  # so that it does not widen the result, as NumPy would
    if isinstance(operand, int | float):
        return operand
    if isinstance(operand, np.ndarray) and like is not None:
        from_numpy_dtype(operand.dtype)
        return like._wrap(operand.copy(), CPU)
    raise TypeError(
        f"{op.name} takes tensors and numbers, not {type_name(operand, advise=False)}. "
        "Convert it with adept.tensor(...)."
    )


def result_type(*operands: Any) -> DType:
    """The dtype in which tensors and numbers would be added together."""
    refuse_pytorch("Arithmetic", *operands)
    arrays = [x._array if isinstance(x, TensorCore) else x for x in operands]
    return common_dtype(x.item() if isinstance(x, np.generic) else x for x in arrays)


def conform(op: Op, operands: Sequence[Any]) -> tuple[list[Any], Device]:
    """The arguments for `op.forward`, and the device that it runs on."""
    return _as_they_are(op, operands) or _converted(op, operands)


def _as_they_are(op: Op, operands: Sequence[Any]) -> tuple[list[Any], Device] | None:
    """A shortcut for the usual case, in which nothing has to be moved, cast or refused."""
    arrays: list[Any] = []
    device = dtype = None
    needs_float = op.promotion is Promotion.FLOAT or op.promotion is Promotion.SAME_FLOAT
    has_number = False
    exempt = op.unpromoted_positions
    for operand in operands:
        if isinstance(operand, TensorCore):
            if device is not None and operand._device is not device:
                return None
            device, operand = operand._device, operand._array
            if len(arrays) not in exempt:
                if dtype is not None and operand.dtype != dtype:
                    return None
                dtype = operand.dtype
        elif operand is not None:
            has_number = True
            needs_float = needs_float or type(operand) is not int or not 0 <= operand <= 127
        arrays.append(operand)
    if device is None or dtype is None:
        return None
    if (needs_float and not is_floating(dtype)) or (has_number and dtype.kind == "b"):
        return None
    return arrays, device


def _converted(op: Op, operands: Sequence[Any]) -> tuple[list[Any], Device]:
    device = common_device(op, operands)
    arrays = [
        transfer(x._array, x._device, device) if isinstance(x, TensorCore) else x for x in operands
    ]
    if op.promotion is Promotion.NONE:
        return arrays, device
    exempt = op.unpromoted_positions
    positions = [at for at, x in enumerate(arrays) if x is not None and at not in exempt]
    if not positions:
        return arrays, device
    common = _dtype_for(op, [arrays[at] for at in positions])
    dtype = common.numpy
    only_numbers = not any(isinstance(operands[at], TensorCore) for at in positions)
    for at in positions:
        if isinstance(operands[at], TensorCore):
            arrays[at] = device._backend.cast(arrays[at], dtype)
            continue
        if common._category == INTEGER:  # NumPy would refuse a number outside the dtype's range
            arrays[at] = wrap_integer(arrays[at], common)
        if only_numbers:
            arrays[at] = device._backend.run(lambda xp, n: xp.full((), n, dtype=dtype), arrays[at])
    return arrays, device


def common_device(op: Op, operands: Sequence[Any]) -> Device:
    tensors = [operand for operand in operands if isinstance(operand, TensorCore)]
    # A 0-d CPU tensor goes wherever it is needed, as a number does.
    devices = {t._device for t in tensors if t._device is not CPU or t._array.ndim}
    if len(devices) > 1:
        places = _listing([tensor._device.label for tensor in tensors])
        raise RuntimeError(
            f"{op.name} needs its operands on one device, but they are on {places}. "
            "Move them together with .to(device)."
        )
    return devices.pop() if devices else CPU


def _dtype_for(op: Op, arrays: Sequence[Any]) -> DType:
    dtype = common_dtype(arrays)
    if op.promotion is Promotion.FLOAT and not dtype.is_floating_point:
        return get_default_dtype()
    if op.promotion in (Promotion.SAME, Promotion.SAME_FLOAT):
        names = [str(array.dtype) for array in arrays if hasattr(array, "dtype")]
        if len(set(names)) > 1:
            raise RuntimeError(
                f"{op.name} needs operands of one dtype, but got {_listing(names)}. "
                "Convert with .float(), .double() or .to(dtype)."
            )
        if op.promotion is Promotion.SAME_FLOAT and not dtype.is_floating_point:
            raise RuntimeError(
                f"{op.name} needs floating-point operands, but got {dtype.name}. "
                "Convert with .float()."
            )
    return dtype


def explain(op: Op, operands: Sequence[Any], error: Exception) -> Exception:
    """The array library's complaint, in terms of the op and its operands."""
    others = [type(x).__name__ for x in operands if not isinstance(x, TensorCore)]
    if isinstance(error, AttributeError) and others:  # it took a number or None for an array
        return TypeError(f"{op.name} takes tensors, not {others[0]}. Use adept.tensor(...).")
    shapes = [operand._array.shape for operand in operands if isinstance(operand, TensorCore)]
    shown = ("shape " if len(shapes) == 1 else "shapes ") + _listing([str(s) for s in shapes])
    if isinstance(error, IndexError):
        return IndexError(f"{op.name} on a tensor of shape {shapes[0]}: {error}.")
    if isinstance(error, ValueError):
        own = None if isinstance(error, ShapeError) else op.explain_shapes(*shapes)
        return ShapeError(f"{op.name} cannot take {shown}: {own or str(error).rstrip('. ')}.")
    return error


def _listing(items: Sequence[str], most: int = 8) -> str:
    if len(items) > most:
        items = list(dict.fromkeys(items))[:most]
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"
