"""Backward in slow motion."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

from adept.graph.state import unobserved
from adept.graph.values import GradientKey, Held
from adept.tensors.differentiation import as_root, commit, start_pass
from adept.tensors.tensor import Tensor
from adept.tracing.naming.namer import Namer
from adept.tracing.naming.variables import live_variables
from adept.tracing.recording.log import Log
from adept.tracing.recording.recorder import PassWriter
from adept.tracing.stepping import breakpoints
from adept.tracing.stepping.step import Step, held_tensor


class Stepper:
    """Runs backward from `loss` one op at a time: `next(stepper)`, or `for step in stepper`.

    No `.grad` changes until `commit()`. A loss that is not a scalar needs `gradient`.
    `len(stepper)` is the number of steps.
    """

    def __init__(self, loss: Tensor, gradient: Tensor | None = None) -> None:
        self._pass = start_pass([loss], [gradient], None, retain_graph=True, create_graph=False)
        writer = PassWriter(Log(), self._pass)
        self._pass.listeners.append(writer)
        self._record = writer.record
        self._running = self._pass.steps()
        self._namer = Namer([node.call for node in self._pass.plan], live_variables())
        # Per tensor: gradients by step and input, in order. The seed is there from the start.
        self._arrivals: dict[GradientKey, dict[tuple[int, int], Held]] = {
            self._pass.roots[0].key: {(0, 0): self._record.seeds[0]}
        }
        self._position = 0
        self._indexed = 0  # how many steps those cover

    def __len__(self) -> int:
        return len(self._pass.plan)

    def __repr__(self) -> str:
        return f"<Stepper after step {self._position} of {len(self)}>"

    @property
    def position(self) -> int:
        """How many steps lie behind the cursor. At 0 only the loss has a gradient."""
        return self._position

    def __iter__(self) -> Iterator[Step]:
        return self

    def __next__(self) -> Step:
        if self._position == len(self):
            raise StopIteration
        self.seek(self._position + 1)
        return Step(self._record.steps[self._position - 1], self._namer)

    def run_until(
        self,
        condition: Callable[[Step], Any] | str | None = None,
        *,
        name: str | None = None,
        non_finite: bool = False,
    ) -> Step | None:
        """Step on to the first step that meets any breakpoint, and return it; None at the end.

        `condition` is a function of the step. `name`, which may also come first, is that of a
        tensor, an op or a scope. `non_finite` stops at a gradient that has an inf or NaN.
        """
        stops: list[breakpoints.Breakpoint] = [breakpoints.non_finite] if non_finite else []
        if name is not None:
            stops.append(breakpoints.named(name))
        if isinstance(condition, str):
            stops.append(breakpoints.named(condition))
        elif condition is not None:
            stops.append(breakpoints.meets(condition))
        if not stops:
            raise TypeError("run_until needs a condition, a name, or non_finite=True.")
        for step in self:
            record = self._record.steps[self._position - 1]
            if any(stop(record, self._namer) for stop in stops):
                return step
        return None

    def back(self) -> None:
        """Move the cursor back one step, if there is one."""
        self.seek(max(self._position - 1, 0))

    def seek(self, position: int) -> None:
        """Move the cursor to just after step `position`. No step ever runs twice."""
        position = operator.index(position)
        if not 0 <= position <= len(self):
            raise IndexError(f"There is no step {position}: this pass has 0 to {len(self)}.")
        while len(self._record.steps) < position:
            self._check_not_failed()
            next(self._running)
        if position == len(self) and not self._record.ended:
            next(self._running, None)  # the leaves' hooks
        self._position = position

    def _index_arrivals(self) -> None:
        for done in range(self._indexed + 1, len(self._record.steps) + 1):
            node, sent = self._pass.plan[done - 1], self._record.steps[done - 1].sent
            for each in sent:
                arrivals = self._arrivals.setdefault(node.target(each.position), {})
                arrivals[done, each.position] = each.gradient
            self._indexed = done

    def _check_not_failed(self) -> None:
        if self._record.failure is not None:
            raise RuntimeError(f"This pass cannot go on, after {self._record.failure.message}")

    def grad_of(self, tensor: Tensor) -> Tensor | None:
        """The sum of the gradients that have reached `tensor` up to the cursor, or None."""
        if hasattr(tensor, "_as_tensor"):
            tensor = as_root(tensor)
        if not isinstance(tensor, Tensor):
            raise TypeError(f"grad_of takes a tensor, not {type(tensor).__name__}.")
        key, value = tensor._gradient_key(), tensor._current()
        for change in reversed(self._record.changes):
            if change.key is key and min(change.steps_done + 1, len(self)) <= self._position:
                return held_tensor(change.after, value)
        self._index_arrivals()
        total = None
        with unobserved():
            for (done, _), held in self._arrivals.get(key, {}).items():
                if done <= self._position:
                    part = held_tensor(held, value)
                    total = part if total is None else total + part
        return total

    def commit(self) -> None:
        """Finish the pass, add to `.grad` and free the graph, as `backward()` would. Only once."""
        if not self._pass.is_committed:
            self.seek(len(self))
            self._check_not_failed()
            commit(self._pass)
        for node in self._pass.plan:
            node.free()
