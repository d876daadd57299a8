"""The recording of one iteration, which nobody is likely to look at."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from numpy import ndarray

from adept.capturing.logs.bounded import BoundedLog, rough_size
from adept.capturing.logs.entries import (
    LoggedEscape,
    LoggedOp,
    LoggedPass,
    LoggedPrior,
    LoggedShare,
    LoggedStep,
)
from adept.capturing.logs.recorder import large_sums
from adept.graph.node import Call
from adept.graph.values import GradientKey, Held, Value

_MOST_OPS = 100_000
_MOST_ESCAPES = 1000
_ADVICE = "To keep more, raise `max_mib` in `adept.viz.watch`."


class Draft:
    """Plain lists, until someone looks or a rough count says that they may hold too much.

    Then it becomes a BoundedLog, whose exact accounts are too slow to keep for every iteration.
    """

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self._rough_bytes = 0  # counts an array at each use, and as much again for its gradient
        self._ops: list[tuple[Call, Sequence[Held]]] = []
        self._passes: dict[LoggedPass, Mapping[GradientKey, Held]] = {}  # with their results
        self._escapes: list[LoggedEscape] = []
        self._log: BoundedLog | None = None

    @property
    def nbytes(self) -> int:
        return self._rough_bytes if self._log is None else self._log.nbytes

    def is_within(self, nbytes: int) -> bool:
        """Whether it is plain lists that hold no more than this."""
        return self._log is None and self._rough_bytes <= nbytes

    def add_op(self, call: Call, held: Sequence[Held]) -> None:
        if self._log is not None:
            self._log.add_op(LoggedOp(call, [*held]))
            return
        self._ops.append((call, held))
        size = 512  # for the call itself, so that tiny ops cannot pile up either
        for each in held:
            size += (
                each.nbytes if type(each) is ndarray else 0 if each is None else rough_size([each])
            )
        self._rough_bytes += 2 * size
        if self._rough_bytes > self.max_bytes:
            self.log()

    def add_escape(self, escape: LoggedEscape) -> None:
        is_rough = self._log is None and len(self._escapes) < _MOST_ESCAPES
        (self._escapes if is_rough else self.log().escapes).append(escape)

    def add_step(self, backward: LoggedPass, step: LoggedStep) -> None:
        """Its shares may be plain tuples. They are looked at only once there is a log."""
        if self._log is not None:
            self._log.add_step(backward, step._replace(sent=[*map(LoggedShare._make, step.sent)]))
        else:
            backward.steps.append(step)
            self._passes[backward] = {}

    def add_pass(self, backward: LoggedPass, results: Mapping[GradientKey, Held]) -> None:
        if self._log is not None:
            backward.sums = large_sums(backward, results)
            self._log.add_pass(backward)
        elif backward.steps:
            self._passes[backward] = results

    def add_priors(self, backward: LoggedPass, priors: dict[Value, LoggedPrior]) -> None:
        if self._log is not None:
            self._log.add_priors(backward, priors)
            return
        backward.priors = priors
        self._rough_bytes += rough_size(held for prior in priors.values() for held in prior)
        if self._rough_bytes > self.max_bytes:
            self.log()

    def log(self) -> BoundedLog:
        if self._log is None:
            log = self._log = BoundedLog(self.max_bytes, _MOST_OPS, _ADVICE)
            ops, passes, self._ops, self._passes = self._ops, self._passes, [], {}
            log.escapes.extend(self._escapes)
            self._escapes = []
            for call, held in ops:
                log.add_op(LoggedOp(call, [*held]))
            for backward, results in passes.items():
                steps, backward.steps = backward.steps, []
                for step in steps:
                    self.add_step(backward, step)
                if backward.ended:
                    self.add_pass(backward, results)
        return self._log
