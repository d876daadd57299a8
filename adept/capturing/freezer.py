"""Turning the engine's live objects into records, each once."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

from numpy import can_cast, ndarray

from adept.autograd.function_op import FunctionOp
from adept.backend.devices import Device
from adept.backend.dtypes import is_floating
from adept.capturing.frameworks import ADEPT, Framework, framework_of
from adept.capturing.logs import entries
from adept.capturing.logs.as_edits import as_edit
from adept.capturing.logs.summarising import Summarised, fetch_summaries
from adept.capturing.naming.namer import Namer
from adept.capturing.naming.source import is_installed
from adept.capturing.naming.statements import read_statement
from adept.graph import node, sites, values as live
from adept.graph.op import Op
from adept.records.data import NOT_KEPT, Allocation, Data, DeviceName
from adept.records.ops import OpInfo, Role
from adept.records.rounding import has_products
from adept.records.scopes import Place, Scope
from adept.records.sources import Site
from adept.records.tables import (
    Accumulation,
    Arrival,
    Call,
    Change,
    CutNote,
    StepRecord,
    TensorInfo,
    Value,
)

_ALIGNED = 4  # the last bits of an id are 0, so whole ids collide in a dict
_arrival: Callable[[tuple[Any, ...]], Arrival] = functools.partial(tuple.__new__, Arrival)


class LazyNames:
    """Names that are worked out when asked for, from what the Namer noted at capture."""

    def __init__(self, namer: Namer) -> None:
        self._namer = namer
        self.originals: list[live.Value] = []  # by id
        self.given: dict[live.Value, str | None] = {}  # these could change, so they are noted
        self.earlier: dict[live.Value, node.Call] = {}  # made by calls that the Namer lacks

    def name(self, value: Value) -> str:
        original = self.originals[value.id]
        maker = self.earlier.get(original)
        namer = self._namer if maker is None else Namer([maker], {})
        return self.given.get(original) or namer.found(original)

    def statement(self, value: Value) -> str:
        return self._namer.statement(self.originals[value.id], self.name(value))


class Freezer:
    def __init__(self, namer: Namer, framework: Framework = ADEPT) -> None:
        self.namer, self.framework = namer, framework
        self._keep, self._tf32 = framework.keeper(), framework.tf32_products()
        self.values: dict[live.Value, Value] = {}
        self.calls: dict[node.Call, Call] = {}
        self.ops: dict[OpInfo, Op] = {}
        self.devices: dict[DeviceName, Device] = {}
        self.from_users_code: list[Data] = []  # these might not give the same numbers later
        self.summarised: dict[Data, Summarised] = {}
        self.names = LazyNames(namer)
        self._originals = self.names.originals
        self._tensors: dict[live.Identity, TensorInfo] = {}
        self._promoted: dict[Call, dict[int, Any]] = {}
        self._homes: dict[live.Identity, Device] = {}
        self._data: dict[int, Data] = {}  # by the id of what is held, less the `_ALIGNED` bits
        self._deferred: list[live.Held] = []  # which keeps their ids taken
        self._infos: dict[object, OpInfo] = {}
        self._plain_ops: dict[type[Op], OpInfo] = {}  # alike in every step, as most are
        self._sites: dict[tuple[int, int], Site] = {}
        self._library_sites: dict[object, Site] = {}
        self._bodies: dict[int, int] = {}
        self._scopes: dict[Scope, Scope] = {}
        self._places: dict[Place, Place] = {}
        self._device_names: dict[Device, DeviceName] = {}

    def value(self, value: live.Value, is_result: bool = False) -> Value:
        """Nothing needs to be known about the tensor of a differentiable call's result."""
        frozen = self.values.get(value)
        if frozen is not None:
            return frozen
        device = self._device_names.get(value.device) or self._device_name(value.device)
        frozen = self.values[value] = Value(
            len(self._originals), value.shape, value.array_dtype, device, value.requires_grad
        )
        self._originals.append(value)
        identity = value.identity
        if identity is not None:
            if identity.name or identity.place:
                self.names.given[value] = self.namer.given(value)
            if not is_result or identity.place or identity in self._tensors:
                frozen.tensor = self._tensors.get(identity) or self._tensor(identity, value.device)
        if value.cut is not None:
            by, site, scope, grad_enabled, order = value.cut
            op = by if isinstance(by, str) else self._op(by, None)
            frozen.cut = CutNote(op, self.site(site), self.scope(scope), grad_enabled, order)
        return frozen

    def call(self, call: node.Call, held: Sequence[live.Held] = (), stepped: bool = False) -> Call:
        """`held` has the arrays of its inputs then outputs. Freeze calls in forward order."""
        if call in self.calls:
            return self.calls[call]
        known, op, site = self.values, call.op, call.site
        inputs, outputs = [], []
        for x in call.inputs:
            inputs.append(known.get(x) or self.value(x) if type(x) is live.Value else _plain(x))
        for x in call.outputs:
            outputs.append(self.value(x, op.differentiable))
        frozen = self.calls[call] = Call(
            (stepped and self._plain_ops.get(type(op)))
            or self._op(op, inputs if stepped else None),
            tuple(inputs),
            tuple(outputs),
            site and (self._sites.get((id(site[0]), site[1])) or self._site_of(call, site)),
            self._scopes.get(call.scope) or self.scope(call.scope),
            call.grad_enabled,
            call.order,
        )
        self._add_arrays(frozen, enumerate(held))
        if call.promoted:
            self._promoted[frozen] = call.promoted
        return frozen

    def add_saved(self, call: Call, saved: Mapping[int, live.Held]) -> None:
        """A node saves an operand as its op saw it, and a conversion may have changed numbers."""
        if promoted := self._promoted.get(call):
            for at in promoted.keys() & saved.keys():
                data = self.data(saved[at], self._originals[call.inputs[at].id].device)
                call.seen = {**(call.seen or {}), at: data}
            saved = {at: held for at, held in saved.items() if at not in promoted}
        self._add_arrays(call, saved.items())

    def fill_promoted(self) -> None:
        """An operand's own numbers give those that its op saw, and vice versa if none were lost."""
        for call, promoted in self._promoted.items():
            for at, dtype in promoted.items():
                value, seen = call.inputs[at], call.operand(at)
                if value.data.is_whole and (seen is value.data or not seen.is_whole):
                    call.seen = {**(call.seen or {}), at: _converted(value.data, dtype)}
                elif seen.is_whole and not value.data.is_whole and can_cast(value.dtype, dtype):
                    value.data = _converted(seen, value.dtype)

    def _add_arrays(self, call: Call, held: Iterable[tuple[int, live.Held]]) -> None:
        operands = (*call.inputs, *call.outputs)
        for at, array in held:
            value = operands[at]
            if type(value) is not Value or value.data.array is array or array is live.NOT_KEPT:
                continue
            data = self.data(array, self._originals[value.id].device)
            if value.data is NOT_KEPT or self._completes(data, value):
                value.data = data
            elif value.data is not data and data not in self.summarised:
                call.seen = {at: data, **(call.seen or {})}

    def _completes(self, data: Data, value: Value) -> bool:
        """Whether these are all the numbers of a value that so far has only a summary."""
        is_own = data.is_whole if data.array is None else data.array.dtype == value.dtype
        return is_own and value.data in self.summarised

    def step(self, number: int, step: entries.LoggedStep) -> StepRecord:
        call, arrived, shares, held_for_it, kept = step
        frozen, inputs, known, data = self.calls[call], call.inputs, self._data, self.data
        upstream: list[Data | None] = []
        sent, saved = [], {}
        for held in arrived:
            found = known.get(id(held) >> _ALIGNED)
            if found is None and held is not None:
                found = data(held, call.outputs[len(upstream)].device)
            upstream.append(found)
        for at, held, shape in shares:
            sent.append(_arrival((number, data(held, inputs[at].device), frozen, at, shape)))
        if held_for_it:
            operands = (*inputs, *call.outputs)
            for at, held in held_for_it.items():
                if type(operands[at]) is live.Value:
                    saved[at] = data(held, operands[at].device)
        return StepRecord(frozen, tuple(upstream), tuple(sent), saved, kept)

    def change(self, change: entries.LoggedChange) -> Change:
        """Freeze the calls first, so that its tensor is known."""
        key, by, before, after, steps_done = change
        if isinstance(key, live.Identity):
            arrays = (self.data(held, self._homes[key]) for held in (before, after))
            return Change(self._tensors[key], by, next(arrays), next(arrays), steps_done)
        arrays = (self.data(held, key.device) for held in (before, after))
        return Change(self.value(key), by, next(arrays), next(arrays), steps_done)

    def data(self, held: live.Held, device: Device) -> Data:
        key = id(held) >> _ALIGNED
        found = self._data.get(key)
        if found is not None:
            return found
        if self._keep is not None and (kept := self._keep(held, device))[0] is not held:
            self._deferred.append(held)
            data = self._data[key] = self.data(*kept)
            return data
        if type(held) is ndarray or not isinstance(held, live.Deferred):
            data = self._data[key] = Data(held, device)
            return data
        self._deferred.append(held)
        if held is live.NOT_KEPT:
            data = NOT_KEPT
        elif type(held) is Summarised:
            footprint = [Allocation(DeviceName.of(on), *rest) for on, rest in held.footprint]
            data = Data(None, device, how=held.how, footprint=footprint)
            self.summarised[data] = held
        else:
            footprint = [
                Allocation(DeviceName.of(on), *on._backend.allocation(array), array.nbytes)
                for array, on in held.resident()
            ]
            data = Data(None, device, rebuild=held.fetch, how=held.how, footprint=footprint)
            data.as_edit = functools.partial(as_edit, held)
            if held.calls is not None:
                self.from_users_code.append(data)
        self._data[key] = data
        return data

    def fill_summaries(self) -> None:
        """Call it last. It takes one copy from each device."""
        found = fetch_summaries(list(self.summarised.values()))
        for data, (summary, clues) in zip(self.summarised, found):
            data.summary, data.clues, data.norm = summary, clues, summary.whole_norm

    def known_data(self, held: live.Held) -> Data | None:
        data = self._data.get(id(held) >> _ALIGNED)
        return None if data is NOT_KEPT else data

    def site(self, site: sites.Site | None) -> Site | None:
        if site is None:
            return None
        if is_installed(site[0].co_filename):
            return self._library_sites.get(site) or self._library_sites.setdefault(
                site, self._new_site(site)
            )
        key = id(site[0]), site[1]  # the reader keeps the code, and so its id
        if key not in self._sites:
            self._sites[key] = self._new_site(site)
        return self._sites[key]

    def _site_of(self, call: node.Call, site: sites.Site) -> Site | None:
        """Inside a library it has the user's nearest line with it, and so is shared less."""
        if not is_installed(site[0].co_filename):
            return self.site(site)
        step = call.activation and call.activation.called_from()
        while step and (is_installed(file := step[1][0].co_filename) or sites.IS_OURS[file]):
            step = step[0].called_from()
        key = id(site[0]), site[1], step and id(step[1][0]), step and step[1][1]
        if key not in self._library_sites:
            own = self._new_site(site)
            caller = self.namer.sources.source(step[1]) if step else None
            self._library_sites[key] = replace(own, source=replace(own.source, caller=caller))
        return self._library_sites[key]

    def _new_site(self, site: sites.Site) -> Site:
        body = self._bodies.setdefault(id(site[0]), len(self._bodies))
        source = self.namer.sources.source(site)
        return Site(source, site[0].co_qualname, body, *read_statement(self.namer.sources, site))

    def scope(self, scope: Scope) -> Scope:
        for each in _unseen(scope, self._scopes):
            label = each.label if isinstance(each.label, str) else self.place(each.label)
            self._scopes[each] = Scope(each.parent and self._scopes[each.parent], label)
        return self._scopes[scope]

    def place(self, place: Place) -> Place:
        for each in _unseen(place, self._places):
            parent = each.parent and self._places[each.parent]
            self._places[each] = Place(each.kind, parent, each.name, self.namer.owner_of(each))
        return self._places[place]

    def _device_name(self, device: Device) -> DeviceName:
        name = self._device_names[device] = DeviceName.of(device)
        self.devices[name] = device
        return name

    def _tensor(self, identity: live.Identity, device: Device) -> TensorInfo:
        place = identity.place and self.place(identity.place)
        info = self._tensors[identity] = TensorInfo(self.site(identity.site), identity.born, place)
        self._homes[identity], info.is_parameter = device, identity.is_parameter
        tensor, last = identity.tensor(), identity.accumulation
        if last is not None:
            site = self.site(last.site)
            info.accumulation = Accumulation(
                last.passes, last.stale_updates, site, last.order, False, 0
            )
        if tensor is not None:
            info.is_alive = True
            framework = framework_of(tensor)
            framework.describe(tensor, identity, info)
            info.filled_at = self.site(framework.filled_at(tensor)) if info.is_parameter else None
        return info

    def _op(self, op: Op, inputs: Sequence[Any] | None) -> OpInfo:
        """With `inputs`, it has the formulas for them."""
        kind, shapes = type(op), None
        if inputs is not None and kind.formula is not Op.formula:
            shapes = tuple([(x.shape, _is_float(x)) if type(x) is Value else None for x in inputs])
        try:
            arguments = op if op.is_opaque else tuple(vars(op).values())
            key: object = kind, arguments, inputs is None, shapes
            info = self._infos.get(key)
        except TypeError:  # an argument such as a slice
            key = kind, repr(vars(op)), inputs is None, shapes
            info = self._infos.get(key)
        if info is None:
            info = self._infos[key] = _describe(op, inputs, self._tf32)
            self.ops[info] = op
            if not vars(op) and inputs is not None and shapes is None:
                self._plain_ops[kind] = info
        return info


def _describe(op: Op, inputs: Sequence[Any] | None, tf32: Set[str]) -> OpInfo:
    formulas: list[str] = []
    if inputs is not None and Role.CUSTOM not in op.roles:
        is_fixed = type(op).formula is Op.formula  # then calls of all dtypes share this
        all_shapes = [getattr(x, "shape", ()) for x in inputs]
        places = range(len(inputs))
        wanted = [
            at for at in places if op.takes_gradient(at) and (is_fixed or _is_float(inputs[at]))
        ]
        found = dict(zip(wanted, op.formulas(wanted, all_shapes)))
        formulas = [found.get(at, "") for at in places]
    arguments = op.arguments() | dict(op.variant)
    if isinstance(op, FunctionOp):  # its others may be as large as arrays
        arguments = {name: x for name, x in arguments.items() if isinstance(x, int | float | str)}
    return OpInfo(
        op.name,
        op.inputs,
        op.outputs,
        len(op.caches),
        op.roles | {Role.TF32} if has_products(op.name, tf32) else op.roles,
        op.differentiable,
        op.elementwise,
        {name: x if type(x) in (int, float) else str(x) for name, x in arguments.items()},
        tuple(formulas),
        op.backward_source(),
        dict(op.defaults),
    )


def _converted(data: Data, dtype: Any) -> Data:
    def rebuild() -> Any:
        placed = data.placed()
        return placed and placed[1]._backend.cast(placed[0], dtype)

    return Data(None, data.device, rebuild)


def _is_float(operand: Any) -> bool:
    return type(operand) is Value and is_floating(operand.dtype)


def _plain(operand: Any) -> Any:
    """An op that failed may have been given anything."""
    is_plain = operand is None or isinstance(operand, int | float)
    return operand if is_plain else type(operand).__name__


def _unseen(item: Any, seen: dict[Any, Any]) -> list[Any]:
    """A scope or place, and those around it that are not in `seen`, outermost first."""
    chain = []
    while item is not None and item not in seen:
        chain.append(item)
        item = item.parent
    return chain[::-1]
