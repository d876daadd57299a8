"""Which of a log's records someone may still open: the latest pass, and the forward ops since."""

from __future__ import annotations

import itertools

from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.log import Log, previous_backward
from adept.graph.node import Call
from adept.graph.recorder import open_tapes
from adept.graph.values import Identity
from adept.records.scopes import Place

_MOST_WITNESSES = 8


class Latest:
    """It works things out only when asked, which a log that has room never does."""

    def __init__(self) -> None:
        self.backward: LoggedPass | None = None
        self._last_forward = -1  # the order of the last op that a pass may go through
        self._read_up_to = -1
        self._with_grad: list[Identity] = []  # some leaves that had a `.grad` at the pause
        self._sites: set[object] | None = None  # of the pass's calls
        self._is_superseded = self._is_final = False

    def start(self, backward: LoggedPass) -> None:
        self.backward, self._sites = backward, None
        self._is_superseded = self._is_final = False

    def pause(self) -> None:
        """The program has stopped, so this pass was not just one more turn of a loop."""
        self._is_superseded, self._is_final = False, True
        last_steps = self.backward.steps[-_MOST_WITNESSES:] if self.backward else []
        inputs = (value.identity for step in last_steps for value in step.call.tensors())
        self._with_grad = [who for who in inputs if who and _has_grad(who)]

    def span(self, log: Log) -> range:
        """The orders of those records. It is empty if there are none."""
        self._catch_up(log)
        backward = self.backward
        if backward is None:
            return range(self._last_forward + 1)
        start = backward.order if self._is_superseded else previous_backward([log], backward.since)
        return range(start + 1, max(backward.order, self._last_forward) + 1)

    def _catch_up(self, log: Log) -> None:
        calls = (record.call for record in reversed(log.ops))
        new = list(itertools.takewhile(lambda call: call.order > self._read_up_to, calls))
        for call in reversed(new):
            self._read_up_to = call.order
            if _is_forward(call):
                self._last_forward = call.order
                self._is_superseded = self._is_superseded or self._repeats(call)

    def _repeats(self, call: Call) -> bool:
        """Whether a loop has come round to the code that the pass went through."""
        backward = self.backward
        if backward is None or call.order < backward.order:
            return False
        # After a pause, only `zero_grad` tells another step from a look at what the model does.
        if self._is_final and all(map(_has_grad, self._with_grad)):
            return False
        if not backward.ended or backward.retains_graph:
            return False
        if self._sites is None:
            self._sites = {_place(step.call) for step in backward.steps}
        return _place(call) in self._sites


def _is_forward(call: Call) -> bool:
    """A frozen layer is a part of the picture too."""
    is_layer = call.grad_enabled and isinstance(call.scope.label, Place)
    return is_layer or call.outputs[0].requires_grad or bool(open_tapes)


def _has_grad(who: Identity) -> bool:
    tensor = who.tensor()
    return tensor is not None and tensor._grad is not None


def _place(call: Call) -> object:
    return call.site and (id(call.site[0]), call.site[1])
