"""Joining a loop's followers to what keeps its curves and finds its slips."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack

from adept.capturing.frameworks import ADEPT, framework_of
from adept.capturing.runs.engine import EngineFollower
from adept.capturing.runs.follower import Follower
from adept.capturing.runs.importing import AfterImport
from adept.capturing.runs.models import GivenLayer
from adept.diagnosis.loops.examiner import Examiner, Sighting
from adept.records.findings import Finding
from adept.records.iterations import Iteration, LayerInfo
from adept.records.passes import Pass
from adept.records.runs import LeafInfo, Objective, Run
from adept.viz.live.history import History


class EnoughSteps(BaseException):
    """Ends a script at `most_iterations`. It is no Exception, which the script might catch."""


class Session:
    """The `Audience` of a watch's followers."""

    def __init__(
        self, layers: Sequence[GivenLayer], max_bytes: int, after_iteration: Callable[[], None]
    ) -> None:
        self.run = Run()
        self._examiner = Examiner(self.run)
        self.history = History(self._examiner, max_bytes)
        self.is_closed = False
        self.most_iterations: int | None = None
        self._import: AfterImport | None = None
        self._given, self._max_bytes = layers, max_bytes
        self._after_iteration: Callable[[], None] | None = after_iteration
        self._followers: list[Follower] = []

    def start(self) -> None:
        self._add(EngineFollower(self, self._max_bytes))
        if "torch" not in sys.modules:
            self._import = AfterImport("torch", lambda: self._add_pytorch(has_begun=False))
        elif sys.modules["torch"] is not None:
            self._add_pytorch(has_begun=True)

    def _add_pytorch(self, *, has_begun: bool) -> None:
        if self._given and framework_of(self._given[0].parameters[0]) is ADEPT:
            return
        try:
            from adept.pytorch.loops.follower import TorchFollower

            follower = TorchFollower(self, self._max_bytes, has_begun=has_begun)
        except ImportError as error:  # the program may train with adept all the same
            warnings.warn(f"PyTorch is not watched. {error}", stacklevel=1)
        else:
            self._add(follower)

    def finish(self, is_complete: bool) -> None:
        followers, self._followers, self._after_iteration = self._followers, [], None
        if self._import is not None:
            self._import.cancel()
        self._import = None
        self.run.is_over, self.run.is_complete = True, is_complete
        with ExitStack() as stack:  # each is done, last first, even if one raises
            stack.callback(setattr, self, "_given", ())
            stack.callback(self.review)
            stack.callback(self.history.finish)
            for follower in followers:
                stack.callback(follower.close)
            for follower in followers:
                stack.callback(follower.stop)

    def close(self) -> None:
        self._examiner.forget_passes()
        self.history.kept, self.is_closed = None, True

    def catch_up(self) -> None:
        for follower in self._followers:
            follower.catch_up()
        self.history.catch_up()

    def sightings(self) -> list[Sighting]:
        if self._followers:
            self.catch_up()
            for follower in self._followers:
                follower.refresh()
            self.review()
        return self._examiner.sightings()

    def pass_for(self, finding: Finding | None) -> Pass | None:
        sightings = self.sightings()
        kept = self.history.kept
        if finding is None:
            if kept is None or kept.recording is None:
                return None
            own = (x.record() for x in sightings if x.iteration == kept.number)
            return next(own, None) or kept.recording.freeze()
        # Its message may have been brought up to date since.
        for each in sightings:
            known = each.report.finding
            if all(getattr(known, x) == getattr(finding, x) for x in ("kind", "cause", "source")):
                return each.record() or self.pass_for(None)
        raise ValueError("This is none of the watch's findings, or later iterations refuted it.")

    def counts(self, leaves: Iterable[LeafInfo]) -> bool:
        given = self.history.layers.given
        return given is None or not given.isdisjoint(leaves)

    def allow(self, count: int) -> None:
        if self.most_iterations is not None and count >= self.most_iterations:
            raise EnoughSteps

    def take(self, iteration: Iteration) -> None:
        self.history.add(iteration)
        self._examiner.take(iteration)
        if self._after_iteration is not None and not iteration.has_next:
            self._after_iteration()

    def take_unfinished(self, iteration: Iteration, has_raised: bool) -> None:
        self.history.add_unfinished(iteration, has_raised)

    def calm_below(self, objective: Objective) -> float:
        return self._examiner.calm_below(objective)

    def lull(self, objective: Objective) -> tuple[int, float]:
        if (until_sample := self.history.until_sample()) <= 1:
            return 0, 0
        unexamined, ceiling = self._examiner.lull(objective)
        allowed = (self.most_iterations or sys.maxsize) - self.run.iterations
        return min(until_sample, unexamined, allowed), ceiling

    def wants_weights(self) -> bool:
        return self.history.wants_weights(self.run.iterations)

    def wants_recording(self) -> bool:
        return self._examiner.wants_recording

    def review(self) -> None:
        self._examiner.review()

    def _add(self, follower: Follower) -> None:
        self._followers.append(follower)
        if self._given and framework_of(self._given[0].parameters[0]) is follower.framework:
            self.history.layers.give(
                [
                    LayerInfo(name, kind, [follower.leaf_of(each).info for each in parameters])
                    for name, kind, parameters in self._given
                ]
            )
        follower.start()
