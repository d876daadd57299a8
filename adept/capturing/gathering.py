"""Gathering the Facts around a pass, from the logs and from the models that are alive."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence

from adept.capturing.frameworks import framework_of, is_module, is_parameter, value_of
from adept.capturing.freezer import Freezer
from adept.capturing.logs.entries import LoggedOp, LoggedPass
from adept.capturing.logs.log import Log, previous_backward, producer
from adept.graph.node import Call
from adept.graph.values import Identity, Value
from adept.nn.modules.module import Module
from adept.records import tables
from adept.records.facts import Container, Escape, Facts, InnerPass, LooseItem, ModelInfo, Named
from adept.records.ops import Role
from adept.records.scopes import Place, Scope
from adept.tensors.tensor import Tensor

_MOST_EARLIER_CALLS = 5000  # from before the previous backward
_MOST_INNER_PASSES = 5000


def gather_facts(
    backward: LoggedPass,
    logs: Sequence[Log],
    given: Sequence[Value],
    freezer: Freezer,
    called: Sequence[Module],
    model: Module | None,
    asked: Tensor | None,
) -> Facts:
    """`given` are the values that went into the pass's own calls, which `freezer` already has."""
    own = list(freezer.calls)
    end = _end(backward, logs, own)
    horizon = previous_backward(logs, backward.steps[-1].call.order if backward.steps else end)
    escapes = [each for log in logs for each in reversed(log.escapes) if horizon < each.order < end]
    inner = list(itertools.islice(_inner_passes(logs, end), _MOST_INNER_PASSES))
    starts = [*given, *(each.value for each in escapes), *(r for p in inner for r in p.roots)]
    history = _history(logs, starts, horizon, freezer.calls)
    makers, escaped = {}, {each.value for each in escapes}
    for call, held in history:
        beyond = [x for x in call.outputs if x not in freezer.values]
        beyond = [x for x in beyond if x in escaped or not x.requires_grad]
        freezer.names.earlier.update(dict.fromkeys(beyond, call))
        frozen = freezer.call(call, held)
        makers.update(dict.fromkeys(frozen.outputs, frozen))

    models = called if model is None else [model]
    parameters = {value_of(p).identity for each in models for _, p in each.named_parameters()}
    strays = [
        tensor
        for value in given
        if value.identity and value.identity not in parameters
        if is_parameter(tensor := value.identity.tensor())
    ]
    wanted = {*parameters, *([] if asked is None else [value_of(asked).identity])}
    wanted.difference_update(value.identity for value in given)
    optimizers = backward.framework.optimizers() if strays else ()
    optimized = {p for each in optimizers for p in _held_by(each)}
    return Facts(
        end=end,
        horizon=horizon,
        last_backward=previous_backward(logs, end),
        model=None if model is None else _model_info(model, freezer, bool(strays)),
        called=[_model_info(each, freezer, bool(strays) and model is None) for each in called],
        optimized={_recorded(each, freezer).key for each in strays if each in optimized},
        makers=makers,
        escapes=[Escape(freezer.value(e.value), e.how, freezer.site(e.site)) for e in escapes],
        beside=[freezer.call(call) for call in _last_uses(logs, wanted, horizon, end)],
        inner_passes=[_inner_pass(each, freezer) for each in inner],
        stepped_earlier={
            freezer.calls[call] for call in _stepped_earlier(logs, horizon, freezer.calls)
        },
        later_passes=_later_passes(backward, logs),
        is_recorded_whole=_is_recorded_whole(backward, logs, horizon),
    )


def _end(backward: LoggedPass, logs: Sequence[Log], own: Sequence[Call]) -> int:
    root = backward.roots[0]
    entry = producer(logs, root)
    maker = entry.call if entry else next((c for c in reversed(own) if root in c.outputs), None)
    return backward.order if maker is None else maker.order


def _history(
    logs: Sequence[Log], starts: Iterable[Value], horizon: int, known: Collection[Call]
) -> list[LoggedOp]:
    """The recorded calls behind `starts`, in forward order."""
    found: dict[Call, LoggedOp] = {}
    queue, earlier = list(starts), 0
    for value in queue:
        entry = producer(logs, value)
        if entry is None or entry.call in found or entry.call in known:
            continue
        earlier += entry.call.order < horizon
        if entry.call.order > horizon or earlier <= _MOST_EARLIER_CALLS:
            found[entry.call] = entry
            queue += entry.call.tensors()
    return sorted(found.values(), key=lambda entry: entry.call.order)


def _inner_passes(logs: Sequence[Log], end: int) -> Iterator[LoggedPass]:
    for log in logs:
        before = (each for each in reversed(log.passes) if each.order < end)
        yield from itertools.takewhile(lambda each: not each.to_all_leaves, before)


def _inner_pass(backward: LoggedPass, freezer: Freezer) -> InnerPass:
    reached = {step.call.inputs[sent.position] for step in backward.steps for sent in step.sent}
    return InnerPass(
        [freezer.value(root) for root in backward.roots],
        {freezer.value(value).key for value in reached},
        freezer.site(backward.site),
        backward.order,
    )


def _last_uses(
    logs: Sequence[Log], wanted: set[Identity | None], horizon: int, end: int
) -> list[Call]:
    """Of each tensor in `wanted`, by a call that a gradient could pass. In forward order."""
    found = []
    for log in reversed(logs):
        for call, _ in reversed(log.ops):
            if not wanted or call.order <= horizon:
                break
            if call.order < end and call.grad_enabled and call.op.differentiable:
                used = wanted.intersection([value.identity for value in call.tensors()])
                found += [call] * bool(used)
                wanted -= used
    return found[::-1]


def _stepped_earlier(logs: Sequence[Log], horizon: int, calls: Iterable[Call]) -> set[Call]:
    """Of the calls whose results were detached, those that an earlier backward went through."""
    if horizon < 0:
        return set()
    detached = (call.inputs[0] for call in calls if Role.DETACH in call.op.roles)
    entries = (producer(logs, value) for value in detached)
    old = {entry.call for entry in entries if entry and entry.call.order < horizon}
    old.intersection_update(calls)
    oldest = min((call.order for call in old), default=horizon)
    passes = (each for log in logs for each in log.passes if oldest < each.order <= horizon)
    return {step.call for each in passes for step in each.steps if step.call in old}


def _later_passes(backward: LoggedPass, logs: Sequence[Log]) -> list[int] | None:
    orders = [each.order for log in logs for each in log.passes]
    return [at for at in orders if at > backward.order] if backward.order in orders else None


def _is_recorded_whole(backward: LoggedPass, logs: Sequence[Log], horizon: int) -> bool:
    ends = [*(step.call.outputs[0] for step in backward.steps[-1:]), *backward.roots]
    has_lost_some = any(log.lost_up_to > horizon for log in logs)
    return not has_lost_some and all(producer(logs, value) for value in ends)


def called_models(backward: LoggedPass) -> list[Module]:
    """The outermost modules that the pass goes through, in forward order."""
    outermost: dict[Scope, Place | None] = {}
    for scope in dict.fromkeys(step.call.scope for step in reversed(backward.steps)):
        unseen = []
        while scope.parent is not None and scope not in outermost:
            unseen.append(scope)
            scope = scope.parent
        place = outermost.get(scope)
        for each in reversed(unseen):
            place = place or (each.label if isinstance(each.label, Place) else None)
            outermost[each] = place
    modules = [_module_at(place) for place in dict.fromkeys(outermost.values())]
    return [module for module in modules if module is not None]


def _module_at(place: Place | None) -> Module | None:
    reference = getattr(place, "module", None)
    module: Module | None = None if reference is None else reference()
    return module


def _held_by(optimizer: object) -> Iterator[Tensor]:
    return (each for group in getattr(optimizer, "param_groups", ()) for each in group["params"])


def _recorded(tensor: object, freezer: Freezer) -> tables.Value:
    return freezer.value(value_of(tensor))


def _named(parameters: Iterable[tuple[str, Tensor]], freezer: Freezer) -> list[Named]:
    return [(name, _recorded(parameter, freezer)) for name, parameter in parameters]


def _model_info(model: Module, freezer: Freezer, with_containers: bool) -> ModelInfo:
    containers = []
    # An attribute may well hide `modules` or `parameters`.
    for _, module in model.named_modules() if with_containers else ():
        for attribute, held in vars(module).items():
            if items := list(_loose_items(module, attribute, held, freezer)):
                kinds = type(held).__name__, isinstance(held, dict)
                owner = type(module).__name__, module.training
                containers.append(Container(*owner, attribute, *kinds, items))
    return ModelInfo(_named(model.named_parameters(), freezer), containers)


def _loose_items(
    owner: Module, attribute: str, held: object, freezer: Freezer
) -> Iterator[LooseItem]:
    if not isinstance(held, list | tuple | dict) or attribute in ("_parameters", "_modules"):
        return
    for key, item in held.items() if isinstance(held, dict) else enumerate(held):
        if is_module(item):
            named = _named(item.named_parameters(f"{attribute}[{key!r}]"), freezer)
            holds_owner = any(each is owner for _, each in item.named_modules())
            place = framework_of(item).place_of(item)
            yield LooseItem(named, True, _is_registered(place), item.training, holds_owner)
        elif is_parameter(item):
            named = _named([(f"{attribute}[{key!r}]", item)], freezer)
            who = value_of(item).identity
            yield LooseItem(named, False, who is not None and _is_registered(who.place))


def _is_registered(place: Place | None) -> bool:
    return place is not None and _module_at(place.parent) is not None
