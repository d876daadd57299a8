"""Filling a log from the engine's ops and backward passes."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from numpy import ndarray

from adept.backend.base import Array, HostArray
from adept.capturing.logs.entries import (
    LoggedChange,
    LoggedEscape,
    LoggedFailure,
    LoggedOp,
    LoggedPass,
    LoggedRenorm,
    LoggedShare,
    LoggedStep,
)
from adept.capturing.logs.ledger import LEAST_FOR_FIGURES
from adept.capturing.logs.log import Log
from adept.capturing.logs.priors import priors_of
from adept.capturing.logs.summarising import summarise_packed
from adept.graph.backward import BackwardPass
from adept.graph.gradients import Patch
from adept.graph.node import Call, Node, clock
from adept.graph.recorder import PassListener, Recorder, Share
from adept.graph.sites import capture_site
from adept.graph.state import local
from adept.graph.values import GradientKey, Held, Value
from adept.ops.structure.writing import Write
from adept.records.tables import describe_error
from adept.tensors.memory.storage import freeze_lazily

if TYPE_CHECKING:
    from adept.tensors.tensor import Tensor


as_op = functools.partial(tuple.__new__, LoggedOp)  # `LoggedOp._make`, with no Python call
_as_sent = functools.partial(tuple.__new__, LoggedShare)
as_step = functools.partial(tuple.__new__, LoggedStep)


def start_recording(recorder: Recorder) -> None:
    local.state.recorders += (recorder,)


def stop_recording(recorder: Recorder) -> None:
    local.state.recorders = tuple(each for each in local.state.recorders if each is not recorder)


class LogRecorder(Recorder):
    """Writes to a log. Tensors hold this, and through it `owner`."""

    def __init__(self, log: Log, owner: object = None) -> None:
        self.log = log
        self.owner = owner
        self.keeps_everything = not log.is_bounded

    def on_op(self, call: Call, held: Sequence[Held]) -> None:
        if self.log.catch_up:
            self.log.catch_up()
        self.log.add_op(as_op((call, [*held])))

    def after_pack(
        self, call: Call, held: Sequence[Held], packed: list[Held], tensors: Sequence[Any]
    ) -> None:
        if self.log.is_bounded:
            summarise_packed(call, held, packed, tensors)

    def on_failure(self, call: Call, held: Sequence[Held], error: BaseException) -> None:
        self.log.failure = LoggedFailure(call, describe_error(error), held)

    def on_release(self, value: Value) -> None:
        self.log.forget(value)

    def on_escape(self, value: Value, how: str) -> None:
        self.log.escapes.append(LoggedEscape(value, how, capture_site(), next(clock)))

    def on_renorm(self, value: Value) -> None:
        self.log.renorms.append(LoggedRenorm(value, capture_site(), next(clock)))

    def on_backward(self, backward: BackwardPass) -> PassListener | None:
        if self.log.closed:
            return None
        if self.log.catch_up:
            self.log.catch_up()
        writer = PassWriter(self.log, backward)
        # Then the derivatives' ops are the forward pass of a second derivative.
        if backward.create_graph or backward.recorders:
            writer.derivative_recorders = (self,)
        return writer


def _planned(running: weakref.ref[BackwardPass]) -> list[Value] | None:
    backward = running()
    if backward is None:
        return None
    edges = (zip(node.call.inputs, node.needs) for node in backward.plan)
    return [value for pairs in edges for value, is_needed in pairs if is_needed]


class PassWriter(PassListener):
    """Turns a running pass into a LoggedPass."""

    def __init__(self, log: Log, backward: BackwardPass) -> None:
        self.log = log
        self._plan, self._results = backward.plan, backward.results
        order = next(clock)
        self.record = LoggedPass(
            roots=[root.value for root in backward.roots],
            seeds=[root.seed._frozen_array() for root in backward.roots],
            order=order,
            site=capture_site(),
            to_all_leaves=backward.to_all_leaves,
            since=backward.plan[-1].call.order if backward.plan else order,
            is_inner=local.state.running is not None,
            retains_graph=backward.retain_graph,
            planned=functools.partial(_planned, weakref.ref(backward)),
        )
        backward.before_commit.append(functools.partial(_note_priors, log, self.record))

    def on_step(
        self, node: Node, upstream: Sequence[Tensor | HostArray | None], sent: Sequence[Share]
    ) -> None:
        self.log.add_step(self.record, logged_step(node, upstream, sent))

    def on_change(self, key: GradientKey, by: str, before: Tensor, after: Tensor) -> None:
        done = len(self.record.steps)
        self.record.changes.append(
            LoggedChange(key, by, before._frozen_array(), after._frozen_array(), done)
        )

    def on_end(self, failed_at: Call | None, error: BaseException | None) -> None:
        if error is None and self.log.is_bounded:
            results = {key: each._frozen_array() for key, each in self._results.items()}
            self.record.sums = large_sums(self.record, results)
        self.note_end(failed_at, error)
        self.log.add_pass(self.record)

    def note_end(self, failed_at: Call | None, error: BaseException | None) -> None:
        record = self.record
        record.ended, record.planned = True, None
        if error is not None:
            record.failure = LoggedFailure(
                failed_at, describe_error(error), is_interrupt=not isinstance(error, Exception)
            )
            record.unreached = [node.call for node in self._plan[len(record.steps) :]]
        self._plan, self._results = [], {}


def logged_step(node: Node, upstream: Sequence[Any], sent: Sequence[Share]) -> LoggedStep:
    if type(upstream[0]) is ndarray:  # then they all are, and can be held as they come
        arrived, shares = upstream, [*map(_as_sent, sent)]
    else:
        arrived = [None if total is None else _for_trace(total, node) for total in upstream]
        shares = [
            LoggedShare(position, _for_trace(gradient, node.parent(position)), shape)
            for position, gradient, shape in sent
        ]
    return as_step((node.call, arrived, shares, node.saved or {}, True))


def _note_priors(log: Log, record: LoggedPass, totals: Sequence[tuple[Tensor, Tensor]]) -> None:
    if priors := priors_of(totals):
        log.add_priors(record, priors)


def large_sums(record: LoggedPass, results: Mapping[GradientKey, Array]) -> dict[Value, Held]:
    """Those of a pass's results that are large, and came in several parts."""
    large = {key: array for key, array in results.items() if array.nbytes >= LEAST_FOR_FIGURES}
    if not large:
        return {}
    parts: dict[Any, list[Value]] = {}
    for step in record.steps:
        for sent in step.sent:
            value = step.call.inputs[sent.position]
            key = value if value in large else value.identity
            if key in large:
                parts.setdefault(key, []).append(value)
    for change in record.changes:  # which has the sum as it was before
        parts.pop(change.key, None)
    return {
        values[0]: large[key]
        for key, values in parts.items()
        if len(values) > 1 and len(set(values)) == 1  # a leaf's versions share one result
    }


def _for_trace(gradient: Any, receiver: Node | None) -> Held:
    """A tensor or patch on its way to `receiver`, in a form that will never change."""
    if isinstance(gradient, Patch):
        return gradient.frozen()
    if gradient._alias is None:
        return gradient._array
    # A write's derivative edits its gradient in place. Holding it would cost a copy per write.
    edited = receiver is not None and isinstance(receiver.call.op, Write)
    return freeze_lazily(gradient) if edited else gradient._frozen_array()
