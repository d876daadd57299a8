"""Cutting a stream of ops into one recording for each iteration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from adept.backend.devices import CPU
from adept.capturing.frameworks import Framework
from adept.capturing.freezing import Excerpt
from adept.capturing.logs.draft import Draft
from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.log import producer
from adept.capturing.naming.variables import Variables, live_variables
from adept.capturing.runs.unfinished import array_of, last_loss, outline
from adept.graph.node import clock
from adept.graph.sites import Site
from adept.graph.values import Value
from adept.records.iterations import Iteration
from adept.records.passes import Pass


class _Names:
    """The caller's variables: as they are while the loop runs, and then as they were at its end."""

    last: Variables | None = None

    def now(self) -> Variables:
        return live_variables() if self.last is None else self.last


@dataclass(eq=False, slots=True)
class DraftRecording:
    backward: LoggedPass
    drafts: Sequence[Draft]
    names: _Names
    variables: Variables | None = None  # as at the first look

    @property
    def nbytes(self) -> int:
        return self.drafts[0].nbytes

    def freeze(self) -> Pass:
        logs = [draft.log() for draft in self.drafts]
        self.variables = self.variables or self.names.now()
        return Excerpt(self.backward, logs, self.variables).freeze()


class Recordings:
    """Starts a new draft after each iteration, so that the old one is freed unless it is wanted."""

    def __init__(self, max_bytes: int, framework: Framework) -> None:
        self._framework = framework
        self.draft = self._previous = Draft(max_bytes)
        self._names = _Names()
        self._last: LoggedPass | None = None
        self._started = next(clock)  # when the draft did

    def close(self) -> None:
        self.draft = self._previous = Draft(0)
        self._names.last, self._names, self._last = live_variables(), _Names(), None

    def restart(self) -> None:
        self.draft = Draft(self.draft.max_bytes)

    def cut(self, backward: LoggedPass) -> DraftRecording:
        drafts = [self.draft]
        # As in a GAN, one forward pass may serve two backward passes.
        if self._last and backward.steps and backward.steps[-1].call.order < self._started:
            drafts.append(self._previous)
        self._last, self._started = backward, next(clock)
        self._previous, self.draft = self.draft, Draft(self.draft.max_bytes)
        return DraftRecording(backward, drafts, self._names)

    def cut_late(self, backward: LoggedPass, draft: Draft, ended: int) -> DraftRecording:
        """For a pass within `draft`, after which there was only a `restart`."""
        self._last, self._started, self._previous = backward, ended, draft
        return DraftRecording(backward, [draft], self._names)

    def unfinished(self, loss: Value | None = None, site: Site | None = None) -> Iteration | None:
        """From `loss`, or from the latest one since the last backward pass."""
        drafts = [self.draft, self._previous][: 1 + (self._last is not None)]
        loss = loss or last_loss(self.draft.log())
        if loss is None:
            return None
        logs = [draft.log() for draft in drafts]
        backward = outline(logs, loss, site, self._last)
        backward.framework = self._framework
        losses = [(on._backend.download(x), CPU) for x, on in filter(None, [array_of(logs, loss)])]
        recording = DraftRecording(backward, drafts, self._names)
        return Iteration(recording, losses, since=self._started)

    def repeats_last_loss(self, iteration: Iteration) -> bool:
        """Whether an unfinished iteration's loss is from the same place as the one before."""
        assert isinstance(iteration.recording, DraftRecording)
        made = producer([self.draft.log()], iteration.recording.backward.roots[0])
        steps = self._last.steps[:3] if self._last else []  # it may have been scaled since
        return made is not None and any(step.call.site == made.call.site for step in steps)
