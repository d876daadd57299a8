"""Turning a list of samples into a batch."""

from __future__ import annotations

import copy
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np

from adept.backend.devices import CPU
from adept.backend.dtypes import from_numpy_dtype, is_real
from adept.backend.foreign import is_pytorch_tensor
from adept.graph.op import ShapeError
from adept.tensors.core import new_leaf
from adept.tensors.creation.data import as_tensor
from adept.tensors.placement import from_pytorch
from adept.tensors.structure.joining import stack
from adept.tensors.tensor import Tensor


def default_collate(batch: Sequence[Any]) -> Any:
    """Stack samples along a new first dimension, inside any tuples, lists and dicts.

    Tensors, also PyTorch's, NumPy arrays and numbers become tensors; Python floats become float64.
    Strings stay.
    """
    if len(batch) == 0:
        raise ValueError("A batch needs at least one sample.")
    first = batch[0]
    if isinstance(first, str | bytes):
        return batch
    if isinstance(first, Tensor) or is_pytorch_tensor(first):
        _check_shapes([getattr(sample, "shape", first.shape) for sample in batch])
        return stack([from_pytorch(sample) for sample in batch])
    if isinstance(first, np.ndarray | np.generic | int | float):
        if isinstance(first, np.ndarray):
            _check_shapes([np.shape(sample) for sample in batch])
        array = np.array(batch, order="C")
        dtype = from_numpy_dtype(array.dtype.newbyteorder("="))
        return new_leaf(array.astype(dtype.numpy, copy=False), CPU)
    if isinstance(first, Mapping):
        return _like(first, {key: default_collate([s[key] for s in batch]) for key in first})
    if isinstance(first, Sequence):
        if any(len(sample) != len(first) for sample in batch):
            lengths = sorted({len(sample) for sample in batch})
            raise RuntimeError(f"The samples have different lengths, {lengths}. {_PAD}")
        return _like(first, [default_collate(column) for column in zip(*batch)])
    raise TypeError(
        f"A batch cannot be made of {type(first).__name__}. Have the dataset return tensors, "
        "arrays, numbers or strings, in any tuples, lists and dicts, or pass a collate_fn."
    )


def default_convert(data: Any) -> Any:
    """One sample, with tensors that share its NumPy arrays' memory. `batch_size=None` uses it."""
    if isinstance(data, np.ndarray | np.generic) and is_real(data.dtype):
        return as_tensor(data, device=CPU)
    if isinstance(data, Mapping):
        return _like(data, {key: default_convert(value) for key, value in data.items()})
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        return _like(data, [default_convert(item) for item in data])
    return from_pytorch(data)


_PAD = "Make them alike in the dataset, or pass a collate_fn that pads them."


def _check_shapes(shapes: Sequence[tuple[int, ...]]) -> None:
    for at, shape in enumerate(shapes):
        if shape != shapes[0]:
            raise ShapeError(
                f"Sample 0 of this batch has shape {tuple(shapes[0])}, but sample {at} has "
                f"{tuple(shape)}. {_PAD}"
            )


def _like(container: Any, contents: Any) -> Any:
    """`contents` in the same kind of container where that can be. A plain tuple becomes a list."""
    if isinstance(container, MutableMapping):
        twin = copy.copy(container)
        twin.update(contents)
        return twin
    if isinstance(container, tuple) and hasattr(container, "_fields"):
        return type(container)(*contents)
    return contents
