"""A call's arguments without its tensors' numbers: a cache's key, and a way to call it again."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import torch

_Tensor, _STRIDED = torch.Tensor, torch.strided
PLAIN = frozenset((
    bool, int, float, complex, str, type(None), type(...), torch.dtype, torch.device,
    torch.memory_format, torch.layout,
))  # fmt: skip

# Each argument becomes a pair of a marker and what it needs. A plain value's marker is its type.
Signature: TypeAlias = tuple[tuple[Any, ...], tuple[tuple[str, Any], ...]]


class Unknown(NamedTuple):
    """An argument that is not kept, since it may be large or hold tensors."""

    kind: str

    def __repr__(self) -> str:
        return self.kind


class Part(NamedTuple):
    """Stands in for a view that a call writes to: where that lies in its base."""

    base: Any
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


def signature_of(args: Sequence[Any], kwargs: Mapping[str, Any], tensors: list[Any]) -> Signature:
    """The tensors among the arguments are added to `tensors`, each once."""
    seen: dict[int, Any] = {}
    given = _encode(args, tensors, seen)
    return given, tuple(zip(kwargs, _encode(kwargs.values(), tensors, seen))) if kwargs else ()


def _encode(items: Iterable[Any], tensors: list[Any], seen: dict[int, Any]) -> tuple[Any, ...]:
    encoded = []
    for item in items:
        kind = type(item)
        if kind in PLAIN:
            encoded.append((kind, item))
        elif not isinstance(item, _Tensor):
            encoded.append(_encode_other(item, tensors, seen))
        elif (key := id(item)) in seen:
            encoded.append(seen[key])
        else:
            try:
                shape = item.shape if item.layout is _STRIDED else None
            except RuntimeError:  # it is nested, or a lazy module's
                shape = None
            seen[key] = own = _Tensor, (len(tensors), shape, item.dtype)
            encoded.append(own)
            tensors.append(item)
    return tuple(encoded)


def _encode_other(item: Any, tensors: list[Any], seen: dict[int, Any]) -> Any:
    kind = type(item)
    if kind is slice:
        item = item.start, item.stop, item.step
    if isinstance(item, list | tuple):
        marker = kind if kind in (list, slice, Part) else tuple
        return marker, _encode(item, tensors, seen)
    if isinstance(item, np.number | np.bool_):
        return type(item.item()), item.item()
    return (kind, item) if isinstance(item, enum.Enum) else (Unknown, Unknown(kind.__name__))


def arguments_from(
    signature: Signature, tensor: Callable[[int, Any, Any], Any]
) -> tuple[list[Any], dict[str, Any]]:
    """`tensor` makes each tensor from its position, shape and dtype."""

    def decode(encoded: Any) -> Any:
        marker, content = encoded
        if marker is _Tensor:
            return tensor(*content)
        if marker not in (list, tuple, slice, Part):
            return content
        items = list(map(decode, content))
        if marker is Part:
            return items[0].as_strided(*items[1:]) if isinstance(items[0], _Tensor) else items[0]
        return slice(*items) if marker is slice else marker(items)

    return list(map(decode, signature[0])), {name: decode(each) for name, each in signature[1]}


def leaves_of(signature: Signature) -> list[tuple[Any, Any]]:
    """Its markers and contents, with those in containers."""
    found = [*signature[0], *(each for _, each in signature[1])]
    for marker, content in found:
        if marker in (list, tuple, slice, Part):
            found += content
    return found


def kinds_of(signature: Signature) -> list[tuple[Any, Any]]:
    """The shape and dtype of each tensor, by position. One that is not strided has no shape."""
    slots = {
        content[0]: content[1:] for marker, content in leaves_of(signature) if marker is _Tensor
    }
    return [slots[at] for at in range(len(slots))]


def tensors_in(item: Any) -> list[Any]:
    if isinstance(item, _Tensor):
        return [item]
    if isinstance(item, list | tuple):
        return [tensor for each in item for tensor in tensors_in(each)]
    return []
