"""Making a Pass of a logged one: the calls that it went through, and enough context."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from adept.capturing.frameworks import framework_of, value_of
from adept.capturing.freezer import Freezer
from adept.capturing.gathering import called_models, gather_facts
from adept.capturing.invocations import invocations_of
from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.log import Log, previous_backward, producer, was_stripped
from adept.capturing.loops.turns import turns_of
from adept.capturing.naming.gradients import gradient_names, pass_titles
from adept.capturing.naming.namer import Namer
from adept.capturing.naming.variables import Variables
from adept.capturing.parameters import list_parameters
from adept.capturing.reads import reads_of
from adept.graph.backward import BackwardPass
from adept.graph.node import Call
from adept.graph.values import Value
from adept.records import tables
from adept.records.data import NOT_KEPT, Data, measure
from adept.records.ops import Role
from adept.records.passes import Pass
from adept.records.scopes import Place

if TYPE_CHECKING:
    from adept.nn.modules.module import Module
    from adept.tensors.tensor import Tensor

# Ops that no gradient passes through are context. A little is shown whole. Of more, only what
# explains something is: a gradient that was cut off, a frozen layer, a move between devices,
# or what a module made of its input's dtype.
_SMALL_CONTEXT = 24
_MOST_CONTEXT = 2000
_ORDER = operator.attrgetter("order")


class Excerpt:
    """A logged pass and the logs around it. It is to be frozen before the program goes on."""

    def __init__(self, backward: LoggedPass, logs: Sequence[Log], variables: Variables) -> None:
        self._backward, self._logs, self._variables = backward, logs, variables

    def freeze(self, model: Module | None = None, *, for_good: bool = False) -> Pass:
        """With `for_good`, what users' code would have to rebuild is fetched now."""
        with self._backward.framework.unobserved():
            record, freezer = self._freeze(model, None)
            if for_good:
                _fetch_now(freezer.from_users_code)
        return record

    def freeze_with(self, tensor: Tensor) -> tuple[Pass, tables.Value]:
        """The pass, and its record of a tensor that may have no part in it."""
        with self._backward.framework.unobserved():
            record, freezer = self._freeze(None, tensor)
            return record, freezer.value(value_of(tensor))

    def _freeze(self, model: Module | None, asked: Tensor | None) -> tuple[Pass, Freezer]:
        backward, logs = self._backward, self._logs
        backward.framework.note_variables([model])
        steps = list(backward.steps)
        saved = {step.call: step.saved for step in steps}
        own = sorted([*saved, *backward.unreached], key=_ORDER)
        given = _given(own, backward.roots)
        context = self._context(own, given)
        calls = sorted([*own, *context], key=_ORDER) if context else own
        given = _given(calls, backward.roots) if context else given
        origins = {value: entry.call for value in given if (entry := producer(logs, value))}
        freezer = Freezer(Namer([*calls, *origins.values()], self._variables), backward.framework)
        if asked is not None:
            freezer.value(value_of(asked))

        frozen = []
        for call, turn, invocation in zip(calls, turns_of(calls), invocations_of(calls)):
            entry, held = producer(logs, call.outputs[0]), saved.get(call)
            frozen.append(each := freezer.call(call, entry.held if entry else (), held is not None))
            each.turn, each.invocation = turn, invocation
            if held:
                freezer.add_saved(each, held)
        roots = [freezer.value(root) for root in backward.roots]
        for value, call in origins.items():
            in_scope = call.scope.parent is not None
            freezer.values[value].earlier = tables.Earlier(
                call.op.name, call.op.differentiable, in_scope
            )
        # The freezer met them in this order, unless it has others as well.
        has_others = asked is not None or any(op.caches for op in freezer.ops)
        values = _shown_values(frozen, roots) if has_others else list(freezer.values.values())
        failure = None
        if backward.failure is not None:
            failed = backward.failure.call
            failure = tables.Failure(
                freezer.call(failed) if failed else None, backward.failure.message
            )
        record = Pass(
            calls=frozen,
            values=values,
            roots=roots,
            names=freezer.names,
            seeds=[freezer.data(s, root.device) for s, root in zip(backward.seeds, backward.roots)],
            steps=[freezer.step(number, step) for number, step in enumerate(steps, 1)],
            changes=[freezer.change(change) for change in backward.changes],
            failure=failure,
            site=freezer.site(backward.site),
            to_all_leaves=backward.to_all_leaves,
            advice=self._advice(),
            evaluator=backward.framework.evaluator(freezer.ops, freezer.devices),
        )
        add_present_values(freezer)
        record.gradient_names = gradient_names(record, logs, freezer)
        record.pass_titles = pass_titles(record, logs, freezer)
        called = called_models(backward)
        if backward.seeds:
            record.facts = gather_facts(backward, logs, given, freezer, called, model, asked)
        models = called + ([] if model is None else [model])
        record.parameters = list_parameters(models, freezer, values)
        # Late, since the facts are about the calls that the freezer does not have yet.
        record.reads = reads_of(backward, calls, given, logs, freezer)
        with_priors = _add_priors(record, backward, freezer)
        if freezer.summarised:
            _add_sums(record, backward, freezer)
            freezer.fill_summaries()
        _drop_zero_priors(with_priors)
        return record, freezer

    def _advice(self) -> str:
        overflows = [log.overflow_advice for log in self._logs if log.overflow_advice]
        framework = self._backward.framework
        otherwise = framework.why_not_seen if self._logs else framework.how_to_record
        return overflows[0] if overflows else otherwise

    def _context(self, own: Sequence[Call], given: Sequence[Value]) -> list[Call]:
        if not own or not any(producer(self._logs, value) for value in given):
            return []
        horizon = previous_backward(self._logs, own[0].order)
        context = self._history(own[::-1], lambda call: call.order > horizon)
        if len(context) <= _SMALL_CONTEXT and not any(_is_in_module(call) for call in own):
            return context
        telling: set[Call] = set()
        downstream: set[Value] = set()
        for call in sorted(context, key=lambda call: call.order):
            is_cast_inside = Role.CAST in call.op.roles and _is_in_module(call)  # as by autocast
            if (
                Role.TRANSFER in call.op.roles
                or is_cast_inside
                or any(v.requires_grad or v.is_member or v in downstream for v in call.tensors())
            ):
                telling.add(call)
                downstream.update(call.outputs)
        return self._history(own[::-1], telling.__contains__) if telling else []

    def _history(self, calls: Sequence[Call], accept: Callable[[Call], bool]) -> list[Call]:
        seen, queue = set(calls), list(calls)
        for call in queue:
            for value in call.tensors():
                entry = producer(self._logs, value)
                if entry is None or entry.call in seen or value.is_member:
                    continue
                if was_stripped(self._logs, entry):  # its card would be blank
                    continue
                is_wanted = Role.NEW_LEAF not in entry.call.op.roles and accept(entry.call)
                if is_wanted and len(queue) - len(calls) < _MOST_CONTEXT:
                    seen.add(entry.call)
                    queue.append(entry.call)
        return queue[len(calls) :]


def _given(calls: Sequence[Call], roots: Sequence[Value]) -> list[Value]:
    """What goes into the calls, or is a root, and is made by none of them."""
    made: set[Value] = set()
    given: dict[Value, None] = {}
    for call in calls:  # in forward order, so a value is made before it is used
        for operand in call.inputs:
            if type(operand) is Value and operand not in made:
                given[operand] = None
        made.update(call.outputs)
    return list(given | {root: None for root in roots if root not in made})


def _shown_values(
    calls: Sequence[tables.Call], roots: Sequence[tables.Value]
) -> list[tables.Value]:
    operands = [x for call in calls for x in (*call.inputs, *call.results)]
    return [x for x in dict.fromkeys([*operands, *roots]) if type(x) is tables.Value]


def _is_in_module(call: Call) -> bool:
    return isinstance(call.scope.label, Place)


def add_present_values(freezer: Freezer) -> None:
    """What no log or node kept may still be in its tensor."""
    for value, frozen in freezer.values.items():
        if frozen.data.array is not None or value.identity is None or frozen.data.is_whole:
            continue
        tensor = value.identity.tensor()
        held = None if tensor is None else framework_of(tensor).present(tensor, value)
        if held is not None:
            frozen.data = freezer.data(held, value.device)
    freezer.fill_promoted()


def _add_priors(record: Pass, backward: LoggedPass, freezer: Freezer) -> list[tables.Value]:
    by_tensor = {value.identity: (value, prior) for value, prior in backward.priors.items()}
    found = []
    for value, frozen in freezer.values.items() if by_tensor else ():
        if value.identity not in by_tensor or frozen not in record.flow.arrivals:
            continue
        owner, (before, after) = by_tensor[value.identity]
        # All the versions of a leaf add to its `.grad`.
        if value is owner or (record.is_leaf(frozen) and value.shape == owner.shape):
            total = None if after is None else freezer.data(after, owner.device)
            frozen.prior = tables.Prior(freezer.data(before, owner.device), total)
            found.append(frozen)
    return found


def _drop_zero_priors(values: Sequence[tables.Value]) -> None:
    """A recording knows only the usual ways to clear `.grad`."""
    measure(value.prior.before for value in values if value.prior)
    for value in values:
        if value.prior and value.prior.before.norm == 0:
            value.prior = None


def _add_sums(record: Pass, backward: LoggedPass, freezer: Freezer) -> None:
    """The engine added up the parts of each gradient while they were all whole."""
    flow = record.flow
    versions = Counter(value.key for value in flow.arrivals)
    totals = {freezer.value(v): freezer.data(held, v.device) for v, held in backward.sums.items()}
    for step in record.steps:
        totals |= {v: total for v, total in zip(step.call.outputs, step.upstream) if total}
    for value, arrivals in flow.arrivals.items():
        if len(arrivals) == 1 or all(each.gradient.is_whole for each in arrivals):
            continue
        sums = value.gradient_sums = {}
        if value not in flow.changes:
            sums[len(arrivals)] = totals.get(value, NOT_KEPT)
        elif flow.changes[value][0].key is value or versions[value.key] == 1:
            sums[len(arrivals)] = flow.changes[value][0].before
    for (original, count), held in backward.partial_sums.items():
        if known := freezer.value(original).gradient_sums:
            known[count] = freezer.data(held, original.device)


def _fetch_now(datas: Sequence[Data]) -> None:
    with BackwardPass([], is_dry_run=True).inside():  # in which a checkpoint runs only once
        for data in datas:
            assert data.rebuild is not None
            data.array, data.rebuild = data.rebuild(), None
