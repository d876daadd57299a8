"""Modules that only hold other modules, or parameters."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from adept.backend.foreign import type_name
from adept.nn.modules.module import Module
from adept.nn.parameter import Parameter
from adept.tensors.tensor import Tensor

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]


class _Container(Module):
    _table = "_modules"

    @property
    def _members(self) -> dict[str, Any]:
        members: dict[str, Any] = getattr(self, self._table)
        return members

    def _checked(self, member: Any) -> Any:
        if member is None or isinstance(member, Module):
            return member
        hint = ""
        if isinstance(member, type):
            hint = f" Make one by calling it: {member.__name__}(...)."
        elif isinstance(member, list):
            hint = " Unpack a list with *."
        raise TypeError(f"{type(self).__name__} holds modules, not {member!r}.{hint}")

    def _put(self, name: str, member: Any) -> None:
        self.add_module(name, self._checked(member))

    def __len__(self) -> int:
        return len(self._members)


class _List(_Container):
    def __iter__(self) -> Iterator[Any]:
        return iter(self._members.values())

    def _position(self, index: int) -> int:
        position = operator.index(index)
        if not -len(self) <= position < len(self):
            raise IndexError(f"Index {position} is out of range for {len(self)} members.")
        return position % len(self)

    def _renumber(self, members: list[Any]) -> None:
        members = [self._checked(member) for member in members]
        self._members.clear()
        self.extend(members)

    def _subset(self, members: dict[str, Any]) -> Self:
        return type(self)(members.values())  # type: ignore[call-arg]

    def __getitem__(self, index: int | slice) -> Any:
        if isinstance(index, slice):
            return self._subset(dict(list(self._members.items())[index]))
        return next(itertools.islice(self._members.values(), self._position(index), None))

    def __setitem__(self, index: int, member: Any) -> None:
        self._put(list(self._members)[self._position(index)], member)

    def __delitem__(self, index: int | slice) -> None:
        members = list(self)
        del members[index]
        self._renumber(members)

    def __iadd__(self, members: Iterable[Any]) -> Self:
        return self.extend(members)

    def __add__(self, members: Iterable[Any]) -> Self:
        return self._subset({str(at): each for at, each in enumerate([*self, *members])})

    def append(self, member: Any, /) -> Self:
        """Add one at the end."""
        # A slice of a Sequential keeps its names, so the next number may be taken.
        numbers = map(str, itertools.count(len(self)))
        self._put(next(name for name in numbers if name not in self._members), member)
        return self

    def extend(self, members: Iterable[Any], /) -> Self:
        """Add several at the end."""
        for member in [self._checked(member) for member in members]:
            self.append(member)
        return self

    def insert(self, index: int, member: Any, /) -> Self:
        """Add one before `index`, and number them all afresh."""
        members = list(self)
        members.insert(index, member)
        self._renumber(members)
        return self

    def pop(self, key: int | slice) -> Any:
        """Remove one and return it."""
        member = self[key]
        del self[key]
        return member


class _Dict(_Container):
    def __getitem__(self, key: str) -> Any:
        return self._members[key]

    def __setitem__(self, key: str, member: Any) -> None:
        self._put(key, member)

    def __delitem__(self, key: str) -> None:
        del self._members[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def keys(self) -> Iterable[str]:
        """The names."""
        return self._members.keys()

    def values(self) -> Iterable[Any]:
        """The members."""
        return self._members.values()

    def items(self) -> Iterable[tuple[str, Any]]:
        """The names and members."""
        return self._members.items()

    def pop(self, key: str) -> Any:
        """Remove one and return it."""
        return self._members.pop(key)

    def clear(self) -> None:
        """Remove them all."""
        self._members.clear()

    def update(self, members: Mapping[str, Any] | Iterable[tuple[str, Any]], /) -> None:
        """Add or replace several."""
        for key, member in {k: self._checked(v) for k, v in dict(members).items()}.items():
            self[key] = member


class _OfParameters(_Container):
    _table = "_parameters"

    def _checked(self, member: Any) -> Any:
        if member is None or isinstance(member, Parameter):
            return member
        if isinstance(member, Tensor):
            return Parameter(member)
        raise TypeError(f"{type(self).__name__} holds tensors, not {type_name(member)}.")

    def _put(self, name: str, member: Any) -> None:
        self.register_parameter(name, self._checked(member))

    def _child_reprs(self) -> list[str]:
        return [f"  ({name}): {_summary(member)}" for name, member in self._members.items()]


def _summary(parameter: Parameter | None) -> str:
    if parameter is None:
        return "None"
    size = "x".join(map(str, parameter.shape))
    where = "" if parameter.device.type == "cpu" else f" ({parameter.device.label})"
    return f"Parameter containing: [{parameter.dtype} of size {size}{where}]"


class Sequential(_List):
    """Runs modules one after another. Give them in order, or as one dictionary of names."""

    def __init__(self, *args: Any) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], dict):
            for name, module in args[0].items():
                self._put(name, module)
        else:
            self.extend(args)

    def _subset(self, members: dict[str, Any]) -> Self:
        return type(self)(members)

    def forward(self, input: Any) -> Any:
        for module in self._modules.values():
            input = module(input)
        return input


class ModuleList(_List):
    """A list of modules. Unlike those in a plain list, they are trained, moved and saved."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        self.extend(() if modules is None else modules)

    def _child_reprs(self) -> list[str]:
        lines, start = [], 0
        for text, run in itertools.groupby(map(repr, self)):
            count = len(list(run))
            span = f"({start}-{start + count - 1}): {count} x" if count > 1 else f"({start}):"
            lines.append(f"{span} {text}")
            start += count
        return lines


class ModuleDict(_Dict):
    """A dictionary of modules. Unlike those in a plain one, they are trained, moved and saved."""

    def __init__(self, modules: Mapping[str, Module] | None = None) -> None:
        super().__init__()
        self.update({} if modules is None else modules)


class ParameterList(_OfParameters, _List):
    """A list of parameters. A plain tensor that is put in becomes one."""

    def __init__(self, values: Iterable[Tensor] | None = None) -> None:
        super().__init__()
        self.extend(() if values is None else values)


class ParameterDict(_OfParameters, _Dict):
    """A dictionary of parameters. A plain tensor that is put in becomes one."""

    def __init__(self, parameters: Mapping[str, Tensor] | None = None) -> None:
        super().__init__()
        if parameters is not None:
            self.update(parameters)

    def update(self, members: Mapping[str, Any] | Iterable[tuple[str, Any]], /) -> None:
        """Add or replace several. As in PyTorch, those of a plain dict go in sorted by name."""
        super().update(sorted(members.items()) if type(members) is dict else members)
