"""adept's own side of following a loop. Every iteration is recorded."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Sequence
from typing import Any

from numpy import ndarray

from adept.backend.devices import CPU
from adept.capturing.logs.draft import Draft
from adept.capturing.logs.entries import LoggedEscape, LoggedPass
from adept.capturing.logs.recorder import PassWriter, as_step, start_recording, stop_recording
from adept.capturing.logs.summarising import summarise_packed
from adept.capturing.runs.follower import Audience, Follower, Route
from adept.capturing.runs.leaves import GradState, Leaf
from adept.capturing.runs.lulls import Lull
from adept.capturing.runs.unfinished import array_of
from adept.graph.backward import BackwardPass
from adept.graph.node import Call, Node, clock
from adept.graph.recorder import PassListener, Recorder, Share
from adept.graph.sites import capture_site
from adept.graph.state import local
from adept.graph.values import Held, Identity, Value
from adept.nn.parameter import Parameter, is_lazy
from adept.records.iterations import Iteration
from adept.records.measure import Placed, norms
from adept.records.runs import LeafInfo
from adept.tensors.memory.release import is_released
from adept.tensors.staleness import is_zeroed
from adept.tensors.tensor import Tensor

_AFTER_A_FAILED_LULL = 32  # passes before another is tried


class EngineLeaf(Leaf):
    """A held array never changes, so another array means another value."""

    def __init__(self, identity: Identity, like: Tensor) -> None:
        info = LeafInfo(identity.born, like._array.size, like.dtype.name, identity.is_parameter)
        info.was_trained = identity.accumulation is not None
        super().__init__(identity, info)
        self._weights = self._grad = _reference(None)
        self.has_moved()

    def tensor(self) -> Tensor | None:
        tensor = self.identity.tensor()
        return None if tensor is None or is_released(tensor) else tensor

    def weights(self) -> Placed | None:
        tensor = self.identity.tensor()
        if tensor is not None and tensor._alias is None and type(tensor) is Parameter:
            return tensor._array, tensor._device
        tensor = self.tensor()
        return (
            None if tensor is None or is_lazy(tensor) else (tensor._frozen_array(), tensor._device)
        )

    def has_moved(self) -> bool:
        placed = self.weights()
        if placed is None or placed[0] is self._weights():
            return False
        self._weights = _reference(placed[0])
        return True

    def has_grad(self) -> bool:
        return self._gradient() is not None

    def note_grad(self) -> None:
        grad = self._gradient()
        self._grad = _reference(None if grad is None else grad._frozen_array())

    def grad_state(self) -> GradState:
        grad = self._gradient()
        if grad is None or is_zeroed(grad):
            return "cleared"
        array = grad._frozen_array()
        if array is self._grad():
            return "same"
        if not norms([(array, grad._device)])[0]:
            return "cleared"
        self._grad = _reference(array)
        return "changed"

    def _gradient(self) -> Tensor | None:
        tensor = self.identity.tensor()
        grad = None if tensor is None else tensor._grad
        return None if grad is None or is_released(grad) else grad


def _reference(array: Any) -> Any:
    return (lambda: None) if array is None else weakref.ref(array)


class EngineFollower(Follower, Recorder):
    def __init__(self, audience: Audience, max_bytes: int) -> None:
        super().__init__(audience, max_bytes)
        self._is_open = False
        self._lull: Lull | None = None
        self._lulls_from = 0  # this pass

    def start(self) -> None:
        self._is_open = True
        start_recording(self)
        local.state.loops += (self,)

    def stop(self) -> None:
        self._is_open = False
        stop_recording(self)
        local.state.loops = tuple(each for each in local.state.loops if each is not self)

    def find_leaf(self, tensor: Tensor) -> Leaf | None:
        return self.leaves.get(tensor._identity())

    def leaf_of(self, tensor: Tensor) -> Leaf:
        identity = tensor._identity()
        return self.leaves.get(identity) or self.adopt(identity, EngineLeaf(identity, tensor))

    def on_node(self, call: Call, held: Sequence[Held], context: Any) -> None:
        self.recordings.draft.add_op(call, held)

    def on_op(self, call: Call, held: Sequence[Held]) -> None:
        self.recordings.draft.add_op(call, held)

    def on_escape(self, value: Value, how: str) -> None:
        self.recordings.draft.add_escape(LoggedEscape(value, how, capture_site(), next(clock)))

    def after_pack(
        self, call: Call, held: Sequence[Held], packed: list[Held], tensors: Sequence[Any]
    ) -> None:
        summarise_packed(call, held, packed, tensors)

    def on_release(self, value: Value) -> None:
        self.recordings.draft.log().forget(value)

    def on_freed_graph(self, loss: Tensor) -> None:
        self.end_unfinished(loss._current_value())

    def on_backward(self, backward: BackwardPass) -> PassListener | None:
        if not self._is_open or backward.is_dry_run or local.state.running is not None:
            return None
        if self._lull is not None and (listener := self._lull.listen(backward)) is not None:
            return listener
        self.catch_up()
        self.before_backward()
        return self._writer(backward)

    def _writer(self, backward: BackwardPass) -> PassWriter:
        self.catch_up()
        writer = _Writer(self, backward)
        if backward.create_graph or backward.recorders:
            writer.derivative_recorders = (self,)
        return writer

    def catch_up(self) -> None:
        if (lull := self._lull) is None:
            return
        route, waiting = lull.route, lull.end(self._update)
        if len(lull.vitals) < 2:
            self._lulls_from = self.run.passes + _AFTER_A_FAILED_LULL
        self._weighed = () if waiting else self._weighed
        while waiting:
            self.end_backward(route.leaves, route.site, waiting.popleft)
        route.objective.order, route.objective.updates = lull.ended, lull.updates
        self._lull = None  # only now, so that Ctrl-C loses none

    def _begin_lull(self, route: Route) -> None:
        count, ceiling = self.audience.lull(route.objective.info)
        if count > 1 and route.counts and not self.modes.is_resting:
            self._lull = Lull(route, count, ceiling, self.run, self.recordings, self._writer)

    def end_pass(self, backward: BackwardPass, record: LoggedPass, draft: Draft) -> None:
        """For one that did not fail."""
        leaves, gradients, results, on_host = [], {}, {}, True
        for key, gradient in backward.results.items():
            array = results[key] = gradient._frozen_array()
            if type(key) is Identity:
                leaf = self.leaves.get(key) or self.adopt(key, EngineLeaf(key, gradient))
                leaves.append(leaf)
                gradients[leaf.info] = array, gradient._device
                on_host = on_host and gradient._device is CPU
        draft.add_pass(record, results)
        self.catch_up()
        latest, steady = self.recordings.draft, self.steady
        if backward.create_graph and not backward.to_all_leaves:  # a derivative
            for leaf in leaves:
                leaf.info.is_differentiated = True
            self.run.passes += bool(leaves)
        elif leaves:
            make = functools.partial(self._iteration, record, gradients, on_host)
            objective = self.end_backward(leaves, record.site, make)
            if backward.is_committed:  # as a gradient manager's is by now
                self.after_commit(leaves, objective)
            elif self.gradients.is_following:
                backward.after_commit.append(
                    functools.partial(self.after_commit, leaves, objective)
                )
            elif steady and steady is self.steady and self.run.passes >= self._lulls_from:
                self._begin_lull(steady)
        if self.recordings.draft is latest:
            latest.log()  # its rough count has room for the gradients of one pass only

    def _iteration(
        self, record: LoggedPass, gradients: dict[LeafInfo, Placed], on_host: bool
    ) -> Iteration:
        scaled, losses = self.unscaled_loss, []
        is_scaled = scaled is not None and isinstance(scaled, Tensor)
        for root in [scaled._current_value()] if is_scaled else record.roots:
            if loss := self._find(root):
                losses.append(loss)
                on_host = on_host and loss[1] is CPU
        return Iteration(self.recordings.cut(record), losses, gradients, on_host)

    def _find(self, value: Value) -> Placed | None:
        tensor = None if value.identity is None else value.identity.tensor()
        if tensor is not None and not is_released(tensor) and tensor._current_value() is value:
            return tensor._frozen_array(), value.device
        return array_of([self.recordings.draft.log()], value)


class _Writer(PassWriter):
    """Writes to a draft, and leaves to that what only a look needs."""

    log: Any

    def __init__(self, follower: EngineFollower, backward: BackwardPass) -> None:
        draft: Any = follower.recordings.draft
        PassWriter.__init__(self, draft, backward)
        self._follower, self._backward = follower, backward

    def on_step(self, node: Node, upstream: Sequence[Any], sent: Sequence[Share]) -> None:
        if type(upstream[0]) is ndarray:
            step = as_step((node.call, upstream, sent, node.saved or {}, True))
            self.log.add_step(self.record, step)
        else:
            super().on_step(node, upstream, sent)

    def on_end(self, failed_at: Call | None, error: BaseException | None) -> None:
        self.note_end(failed_at, error)
        if error is None:
            self._follower.end_pass(self._backward, self.record, self.log)
        else:
            self.log.add_pass(self.record, {})
            self.log.log()
