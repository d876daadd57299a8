"""PyTorch's devices as adept's, so that a summary is made where its tensor is, with no wait."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from adept.backend.base import Array, Backend, HostArray
from adept.backend.devices import CPU, Device
from adept.pytorch import private
from adept.pytorch.arrays import NUMPY_DTYPES, TORCH_DTYPES, from_host, host_view


def _plain(item: Any) -> Any:
    if type(item) in (tuple, list):
        return type(item)(map(_plain, item))
    return item.tensor if type(item) is TorchArray else item


def _lifted(function: Callable[..., Any]) -> Callable[..., TorchArray]:
    return lambda *args: TorchArray(function(*map(_plain, args)))


def _reduction(function: Callable[..., Any]) -> Callable[..., TorchArray]:
    def reduce(self: TorchArray, axis: Any = None, dtype: Any = None) -> TorchArray:
        given = self if dtype is None else self.astype(dtype)
        tensor = given.tensor.reshape(-1) if axis is None else given.tensor
        return TorchArray(function(tensor, 0 if axis is None else axis))

    return reduce


class TorchArray:
    """A tensor in NumPy's spelling, as far as summaries use it."""

    __slots__ = ("__weakref__", "allocation", "tensor")
    __array_ufunc__ = None  # so that NumPy's numbers leave their operators to this class

    def __init__(self, tensor: Any, allocation: tuple[int, int] | None = None) -> None:
        self.tensor, self.allocation = tensor, allocation

    shape = property(lambda self: tuple(self.tensor.shape))
    dtype = property(lambda self: NUMPY_DTYPES[self.tensor.dtype])
    ndim = property(lambda self: self.tensor.ndim)
    size = property(lambda self: self.tensor.numel())
    itemsize = property(lambda self: self.tensor.element_size())
    nbytes = property(lambda self: self.tensor.nbytes)
    T = property(_lifted(torch.t))

    reshape, ravel = _lifted(torch.reshape), _lifted(torch.ravel)
    min, max, sum, any = map(_reduction, (torch.amin, torch.amax, torch.sum, torch.any))
    argmax = _reduction(lambda x, axis: (x.byte() if x.dtype is torch.bool else x).argmax(axis))

    def astype(self, dtype: Any) -> TorchArray:
        wanted = TORCH_DTYPES[np.dtype(dtype)]
        lacks_it = wanted is torch.float64 and self.tensor.is_mps
        return TorchArray(self.tensor.to(torch.float32 if lacks_it else wanted, copy=True))

    def copy(self, order: str = "C") -> TorchArray:
        return TorchArray(self.tensor.clone(memory_format=torch.contiguous_format))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or"):
    _operator = getattr(operator, f"__{_name}__")
    setattr(TorchArray, f"__{_name}__", _lifted(_operator))
    setattr(TorchArray, f"__r{_name}__", _lifted(lambda a, b, op=_operator: op(b, a)))
for _name in ("neg", "abs", "invert", "lt", "le", "gt", "ge", "eq", "ne", "getitem"):
    setattr(TorchArray, f"__{_name}__", _lifted(getattr(operator, f"__{_name}__")))


def _joining(join: Callable[..., Any]) -> Callable[..., TorchArray]:
    def joined(arrays: Sequence[TorchArray], axis: int = 0) -> TorchArray:
        return TorchArray(join(_plain(arrays), axis))

    return joined


class TorchBackend(Backend):
    def __init__(self, device: Any) -> None:
        self._device = device
        alike = ("abs", "isfinite", "isinf", "isnan", "sqrt", "where")
        self.xp = SimpleNamespace(
            **{name: _lifted(getattr(torch, name)) for name in alike},
            maximum=_lifted(torch.clamp_min),  # which takes a number without uploading it
            minimum=_lifted(torch.clamp_max),
            arange=_lifted(functools.partial(torch.arange, device=device)),
            concatenate=_joining(torch.cat),
            stack=_joining(torch.stack),
        )

    def run(self, function: Callable[..., Any], *args: Any) -> Any:
        try:
            with private.without_modes(), torch.no_grad():
                return function(self.xp, *args)
        except torch.cuda.OutOfMemoryError as error:
            raise MemoryError(str(error)) from None

    def upload(self, host: HostArray) -> Array:
        return self.run(lambda xp: TorchArray(from_host(host).to(self._device)))

    def download(self, array: Array) -> HostArray:
        host: HostArray = self.run(lambda xp: host_view(array.tensor.to("cpu", copy=True)))
        return host

    def allocation(self, array: Array) -> tuple[int, int]:
        found: tuple[int, int] = array.allocation or (id(array), array.nbytes)
        return found

    def from_dlpack(self, source: Any) -> Array:
        return TorchArray(torch.from_dlpack(source))


@functools.cache
def holding_device(device: Any) -> Device:
    """The device whose arrays are TorchArrays. There is one for the CPU too."""
    made = object.__new__(Device)
    made.type, made.index, made._backend = device.type, device.index, TorchBackend(device)
    return made


def device_of(device: Any) -> Device:
    """That of a Value. On the CPU its numbers come as NumPy's arrays."""
    return CPU if device.type == "cpu" else holding_device(device)


tf32_seen: set[str] = set()  # the kinds of product that were allowed TF32 at some call on a GPU


def note_tf32() -> None:
    cuda, cudnn = torch.backends.cuda, torch.backends.cudnn
    if hasattr(cudnn, "conv"):  # since 2.9, where the older flags raise once these are set
        flags = [each.fp32_precision == "tf32" for each in (cuda.matmul, cudnn.conv, cudnn.rnn)]
    else:
        flags = [cuda.matmul.allow_tf32, cudnn.allow_tf32, cudnn.allow_tf32]
    tf32_seen.update(itertools.compress(("matmul", "conv", "rnn"), flags))
