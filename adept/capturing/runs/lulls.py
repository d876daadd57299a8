"""A quick loop's iterations that bring no news. Each is checked at once, and reported later.

After a matrix product the cache has none of our code, and a line takes several times as long. So a
pass in a lull is only held and checked. Of all but the last, nothing is left but their vitals.
"""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from time import monotonic
from typing import Any

from numpy import ndarray

from adept.backend.base import HostArray
from adept.backend.cpu import QUIET
from adept.backend.devices import CPU
from adept.capturing.logs.draft import Draft
from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.recorder import PassWriter, as_step, logged_step
from adept.capturing.runs.follower import Route
from adept.capturing.runs.recordings import Recordings
from adept.graph.backward import BackwardPass
from adept.graph.node import Call, Node, clock
from adept.graph.recorder import PassListener, Share
from adept.graph.sites import capture_site
from adept.graph.values import GradientKey
from adept.records.iterations import Iteration, Vitals
from adept.records.runs import Run, Update
from adept.records.vitals import squares_on_host
from adept.tensors.staleness import is_zeroed
from adept.tensors.tensor import Tensor

_LONGEST = 0.25  # seconds, so that the charts keep up
_MOST_BYTES = 32 << 20  # in a recording, as that of the iteration before the lull is held too


class Lull:
    """At most `count` passes along `route`. `long_way` ends it, and gives the usual listener."""

    def __init__(
        self,
        route: Route,
        count: int,
        ceiling: float,
        run: Run,
        recordings: Recordings,
        long_way: Callable[[BackwardPass], PassWriter],
    ) -> None:
        self.route, self.run, self.recordings, self.long_way = route, run, recordings, long_way
        self.keys = [leaf.identity for leaf in route.leaves]
        self.vitals: list[tuple[float, float]] = []
        self.last: _CalmPass | None = None
        self.ended, self.updates = next(clock), run.updates  # as of the last pass's end
        self.waiting: deque[Iteration] | None = None  # once it has ended
        self._count, self._ceiling, self._ends_at = count, ceiling, monotonic() + _LONGEST

    def listen(self, backward: BackwardPass) -> PassListener | None:
        """None unless it starts as the others did, from a loss that is no news."""
        if (
            self.waiting is not None
            or len(self.vitals) >= self._count
            or monotonic() > self._ends_at
        ):
            return None
        if backward.retain_graph or not backward.to_all_leaves or len(backward.roots) > 1:
            return None
        plan, root, draft = backward.plan, backward.roots[0].value, self.recordings.draft
        if backward.create_graph or not plan or plan[-1].call.order < self.ended:
            return None
        loss = None if root.identity is None else root.identity.tensor()
        if loss is None or loss._value is not root or loss._alias or root.device is not CPU:
            return None
        if root.shape or not -math.inf < (number := float(loss._array)) < self._ceiling:
            return None
        if not draft.is_within(_MOST_BYTES) or capture_site(4) != self.route.site:
            return None
        return _CalmPass(self, backward, draft, loss._array, number)

    def end(self, update: Update | None) -> deque[Iteration]:
        """Those that are yet to be reported. The optimizer's steps were all like `update`."""
        if self.waiting is None:
            found = deque(
                Iteration(None, vitals=Vitals(*each), has_next=True, update=update)
                for each in self.vitals
            )
            if self.last is not None:  # it may be the run's last, or the one before trouble
                self.last.complete(found[-1], self)
                found[-1].has_next = False
                found[-1].update = update if self.run.updates > self.updates else None
            self.waiting = found
        return self.waiting


class _CalmPass(PassListener):
    def __init__(
        self, lull: Lull, backward: BackwardPass, draft: Draft, loss: HostArray, number: float
    ) -> None:
        self._running: Any = lull, backward
        self._draft, self._loss, self._number, self._order = draft, loss, number, next(clock)
        self._steps: list[Any] = []
        self._weights: list[HostArray] = []
        self._gradients: list[HostArray] = []

    def on_step(self, node: Node, upstream: Sequence[Any], sent: Sequence[Share]) -> None:
        if type(upstream[0]) is ndarray:
            self._steps.append((node.call, upstream, sent, node.saved or {}, True))
        else:
            self._steps.append(logged_step(node, upstream, sent))

    def on_change(self, key: GradientKey, by: str, before: Tensor, after: Tensor) -> None:
        listeners = self._running[1].listeners
        writer = listeners[listeners.index(self)] = self._hand_over()
        writer.on_change(key, by, before, after)

    def on_end(self, failed_at: Call | None, error: BaseException | None) -> None:
        lull, backward = self._running
        if error is None and lull.waiting is None and self._hold(backward.results, lull.keys):
            squares = QUIET.copy().run(squares_on_host, self._gradients)
            if squares < math.inf:
                root = backward.roots[0]
                self._running, self._root = None, (root.value, root.seed._frozen_array())
                lull.last, lull.ended, lull.updates = self, next(clock), lull.run.updates
                lull.vitals.append((self._number, squares))
                lull.recordings.restart()
                return
        self._hand_over().on_end(failed_at, error)

    def _hold(self, results: dict[Any, Tensor], keys: list[Any]) -> bool:
        """Whether it reached the usual leaves, and they have no gradients yet."""
        if [*results] != keys:
            return False
        for key, gradient in results.items():
            leaf = key.tensor()
            if leaf is None or leaf._alias or not (leaf._device is gradient._device is CPU):
                return False
            if leaf._grad is not None and not is_zeroed(leaf._grad):
                return False
            self._weights.append(leaf._array)
            self._gradients.append(gradient._frozen_array())
        return True

    def _hand_over(self) -> PassWriter:
        lull, backward = self._running
        writer: PassWriter = lull.long_way(backward)
        writer.record.order, writer.record.site = self._order, lull.route.site
        for step in self._steps:
            writer.log.add_step(writer.record, as_step(step))
        return writer

    def complete(self, iteration: Iteration, lull: Lull) -> None:
        (value, seed), route = self._root, lull.route
        record = LoggedPass([value], [seed], self._order, route.site, True, ended=True)
        record.since = self._steps[-1][0].order
        for step in self._steps:
            self._draft.add_step(record, as_step(step))
        self._draft.add_pass(record, dict(zip(lull.keys, self._gradients)))
        infos = [leaf.info for leaf in route.leaves]
        iteration.recording = lull.recordings.cut_late(record, self._draft, lull.ended)
        iteration.losses = [(self._loss, CPU)]
        iteration.gradients = {info: (x, CPU) for info, x in zip(infos, self._gradients)}
        iteration.weights = {info: (x, CPU) for info, x in zip(infos, self._weights)}
