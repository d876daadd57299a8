"""What a module holds: parameters, buffers and other modules, each under a name."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, cast

from adept.backend.foreign import type_name
from adept.compat.missing import advice
from adept.graph.state import local
from adept.nn.parameter import Buffer, Parameter
from adept.records.scopes import Place
from adept.tensors.memory.journal import remember_entries
from adept.tensors.tensor import Tensor

if TYPE_CHECKING:
    from adept.nn.modules.module import Module

_TABLES = ("_parameters", "_buffers", "_modules")


class ModulePlace(Place):
    __slots__ = ("module",)

    def __init__(self, module: object) -> None:
        super().__init__(type(module).__name__)
        self.module = weakref.ref(module)  # traces hold places, and must not keep models alive


def is_held_at(place: Place | None, member: object) -> bool:
    """Whether the module that gave `member` its place still exists, and still has it there."""
    if place is None or not isinstance(place.parent, ModulePlace):
        return False
    holder = place.parent.module()
    tables = () if holder is None else (vars(holder).get(table, ()) for table in _TABLES)
    return any(place.name in table and table[place.name] is member for table in tables)


def move_into(parent: Place, name: str, place: Place, module: object) -> None:
    """Give a module's `place` its position in a tree, unless it has one elsewhere."""
    if not is_held_at(place, module):
        ancestor: Place | None = parent
        while ancestor is not None and ancestor is not place:
            ancestor = ancestor.parent
        if ancestor is None:  # else this would close a circle
            place.parent, place.name = parent, name


def dotted(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


class ModuleTree:
    """The part of `Module` that registers members and walks through them."""

    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Any]  # modules, or None
    _non_persistent_buffers_set: set[str]

    def __init__(self) -> None:
        vars(self).update(_parameters={}, _buffers={}, _modules={})
        if local.state.journal is not None:
            local.state.journal.add(self, lambda: None)  # it is new, so nothing is to be undone
        self._non_persistent_buffers_set = set()

    def _remember(self) -> None:
        """Call this before changing an attribute or a member, which a dry run takes back."""
        journal, attributes = local.state.journal, vars(self)
        if journal is not None and self not in journal and "_modules" in attributes:
            for table in (attributes, *[attributes[name] for name in _TABLES]):
                remember_entries(table)

    @functools.cached_property
    def _place(self) -> Place:
        return ModulePlace(self)

    def _adopt(self, name: str, member: ModuleTree | Tensor | None) -> None:
        """Give a member the name that the viewer shows, unless it already has one elsewhere."""
        if isinstance(member, Tensor):
            identity = member._identity()
            if not is_held_at(identity.place, member):
                identity.place = Place("", self._place, name)
        elif member is not None:
            move_into(self._place, name, member._place, member)

    def _register(self, table: str, name: str, member: Any, kind: type[Any]) -> None:
        what = table.strip("_s")
        if table not in vars(self):
            raise AttributeError(
                f"Call super().__init__() in {type(self).__name__}.__init__ before assigning "
                f"the {what} {name!r}."
            )
        if not isinstance(name, str):
            raise TypeError(f"A {what}'s name is a string, not {type(name).__name__}.")
        if not name or "." in name:
            raise KeyError(f"A {what}'s name cannot be empty or contain '.', as {name!r} does.")
        if member is not None and not isinstance(member, kind):
            wanted = {Parameter: "an nn.Parameter", Tensor: "a tensor"}.get(kind, "an nn.Module")
            raise TypeError(
                f"The {what} {name!r} must be {wanted} or None, not {type_name(member)}."
            )
        if name not in vars(self)[table] and hasattr(self, name):
            raise KeyError(f"{type(self).__name__} already has an attribute {name!r}.")
        self._remember()
        vars(self)[table][name] = member
        self._adopt(name, member)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, as assigning it does. None reserves the name."""
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add a tensor that is not trained but moves with the module; saved if `persistent`."""
        self._register("_buffers", name, tensor, Tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule, as assigning it does."""
        self._register("_modules", name, module, ModuleTree)

    def register_module(self, name: str, module: Module | None) -> None:
        """Another name for `add_module`."""
        self.add_module(name, module)

    def __getattr__(self, name: str) -> Any:
        attributes = self.__dict__
        if "_modules" in attributes:
            for table in _TABLES:
                if name in attributes[table]:
                    return attributes[table][name]
        forgot = "" if "_modules" in attributes else ". Does its __init__ call super().__init__()?"
        hint = forgot or advice(type(self), name)
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        self._remember()
        attributes = vars(self)
        if isinstance(value, Parameter):
            self._vacate(name, keep=("_parameters",))
            self.register_parameter(name, value)
        elif name in attributes.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, ModuleTree):
            self._vacate(name, keep=("_modules",))
            self._register("_modules", name, value, ModuleTree)
        elif name in attributes.get("_modules", ()):
            self._register("_modules", name, value, ModuleTree)
        elif isinstance(value, Buffer):
            self._vacate(name, keep=("_buffers",))
            self.register_buffer(name, value, value.persistent)
        elif name in attributes.get("_non_persistent_buffers_set", ()):
            self.register_buffer(name, value, False)
        elif name in attributes.get("_buffers", ()):
            self.register_buffer(name, value)
        else:
            object.__setattr__(self, name, value)

    def _vacate(self, name: str, keep: tuple[str, ...] = ()) -> None:
        vars(self).pop(name, None)
        vars(self).get("_non_persistent_buffers_set", set()).discard(name)
        for table in _TABLES:
            if table not in keep:
                vars(self).get(table, {}).pop(name, None)

    def __delattr__(self, name: str) -> None:
        self._remember()
        if any(name in vars(self).get(table, ()) for table in _TABLES):
            self._vacate(name)
        else:
            object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        members = [name for table in _TABLES for name in vars(self).get(table, ())]
        return sorted({*super().__dir__(), *filter(str.isidentifier, members)})

    def __getstate__(self) -> dict[str, Any]:
        # A copy is the root of a tree of its own.
        return {name: value for name, value in vars(self).items() if name != "_place"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for table in _TABLES:
            for name, member in state.get(table, {}).items():
                # One that is not yet restored is an owner of ours, which we refer back to.
                if not isinstance(member, ModuleTree) or "_modules" in vars(member):
                    self._adopt(name, member)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The immediate submodules, each once, with their names."""
        seen = {id(None)}
        for name, child in self._modules.items():
            if id(child) not in seen:
                seen.add(id(child))
                yield name, child

    def children(self) -> Iterator[Module]:
        """The immediate submodules, each once."""
        return (child for _, child in self.named_children())

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all those inside it, outermost first, with their dotted paths."""
        memo, module = set() if memo is None else memo, cast("Module", self)
        if module in memo:
            return
        if remove_duplicate:
            memo.add(module)
        yield prefix, module
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(memo, dotted(prefix, name), remove_duplicate)

    def modules(self) -> Iterator[Module]:
        """This module and all those inside it, each once."""
        return (module for _, module in self.named_modules())

    def _named_members(
        self,
        get_members_fn: Callable[[Any], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        seen: set[Tensor] = set()
        owners: Iterable[tuple[str, ModuleTree]] = [(prefix, self)]
        if recurse:
            owners = self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
        for path, module in owners:
            for name, tensor in get_members_fn(module):
                if tensor is not None and tensor not in seen:
                    if remove_duplicate:
                        seen.add(tensor)
                    yield dotted(path, name), tensor

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters with their dotted paths. A tied one appears once."""
        return self._named_members(
            lambda m: m._parameters.items(),
            prefix=prefix,
            recurse=recurse,
            remove_duplicate=remove_duplicate,
        )

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """The parameters, as an optimizer takes them. A tied one appears once."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers with their dotted paths."""
        return self._named_members(
            lambda m: m._buffers.items(),
            prefix=prefix,
            recurse=recurse,
            remove_duplicate=remove_duplicate,
        )

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """The buffers, such as a batch norm's running statistics."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def _find(self, target: str, table: str) -> Any:
        path, _, name = target.rpartition(".")
        owner = self.get_submodule(path)
        member = getattr(owner, table).get(name)
        if member is None:
            raise AttributeError(f"{type(owner).__name__} has no {table.strip('_s')} {name!r}.")
        return member

    def get_submodule(self, target: str) -> Module:
        """The module at a dotted path such as "blocks.0.attn"."""
        return cast("Module", self._find(target, "_modules") if target else self)

    def get_parameter(self, target: str) -> Parameter:
        """The parameter at a dotted path such as "head.weight"."""
        return cast(Parameter, self._find(target, "_parameters"))

    def get_buffer(self, target: str) -> Tensor:
        """The buffer at a dotted path such as "norm.running_mean"."""
        return cast(Tensor, self._find(target, "_buffers"))
