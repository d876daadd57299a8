"""Backward in slow motion."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

from adept.capturing.evaluation.evaluator import EngineEvaluator
from adept.capturing.freezer import Freezer
from adept.capturing.freezing import add_present_values
from adept.capturing.locating import logs_behind
from adept.capturing.logs.log import Log, producer
from adept.capturing.logs.recorder import PassWriter
from adept.capturing.naming.namer import Namer
from adept.capturing.naming.variables import live_variables
from adept.capturing.stepping.recomputing import Recomputer
from adept.capturing.stepping.step import Step, meets, tensor_of
from adept.graph.state import unobserved
from adept.graph.values import GradientKey
from adept.records import breakpoints
from adept.records.flow import Flow
from adept.records.passes import Pass
from adept.records.tables import StepRecord, Value
from adept.tensors.differentiation import as_root, commit, start_pass
from adept.tensors.tensor import Tensor


class Stepper:
    """Runs backward from `loss` one op at a time: `next(stepper)`, or `for step in stepper`.

    No `.grad` changes until `commit()`. A loss that is not a scalar needs `gradient`.
    `len(stepper)` is the number of steps.
    """

    def __init__(self, loss: Tensor, gradient: Tensor | None = None) -> None:
        loss = as_root(loss)
        self._pass = start_pass([loss], [gradient], None, retain_graph=True, create_graph=False)
        loss._identity()  # so that its own value can be found
        self._pass.open()
        writer = PassWriter(Log(), self._pass)
        self._pass.listeners.append(writer)
        self._logged = writer.record
        self._running = self._pass.steps()
        self._position = 0

        plan, (root,) = self._pass.plan, self._pass.roots
        freezer = self._freezer = Freezer(Namer([node.call for node in plan], live_variables()))
        calls, logs = [], logs_behind(loss)
        for node in reversed(plan):
            entry = producer(logs, node.call.outputs[0])
            calls.append(freezer.call(node.call, entry.held if entry else (), stepped=True))
            freezer.add_saved(calls[-1], node.saved or {})
        roots = [freezer.value(root.value)]
        add_present_values(freezer)
        self._calls = Pass(calls=calls, values=(), roots=roots, names=freezer.names)
        self._evaluator = EngineEvaluator(freezer.ops, freezer.devices)
        self._values = Recomputer(self._calls.makers, self._evaluator)
        self._flow = Flow(roots, [freezer.data(self._logged.seeds[0], root.value.device)])
        # The versions of a leaf share one gradient.
        self._versions: dict[GradientKey, dict[Value, None]] = {root.key: {roots[0]: None}}
        for node in plan:
            for at in itertools.compress(itertools.count(), node.needs):
                version = freezer.value(node.call.inputs[at])
                self._versions.setdefault(node.target(at), {})[version] = None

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
        return self._shown(self._so_far().steps[self._position - 1])

    def _shown(self, step: StepRecord) -> Step:
        return Step(step, self._calls.names, self._evaluator, self._values.placed)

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
        stops: list[Callable[[StepRecord], bool]] = [breakpoints.non_finite] if non_finite else []
        if name is not None:
            stops.append(breakpoints.named(name, self._calls))
        if isinstance(condition, str):
            stops.append(breakpoints.named(condition, self._calls))
        elif callable(condition):
            stops.append(lambda step: meets(condition, self._shown(step)))
        elif condition is not None:
            raise TypeError(f"A condition is a function of a step, not {type(condition).__name__}.")
        if not stops:
            raise TypeError("run_until needs a condition, a name, or non_finite=True.")
        for step in self:
            if any(stop(self._flow.steps[self._position - 1]) for stop in stops):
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
        while len(self._logged.steps) < position:
            self._check_not_failed()
            next(self._running)
        if position == len(self) and not self._logged.ended:
            next(self._running, None)  # the leaves' hooks
        self._position = position

    def _so_far(self) -> Flow:
        logged, flow = self._logged.steps, self._flow
        fresh = range(len(flow.steps), len(logged))
        flow.add_steps([self._freezer.step(at + 1, logged[at]) for at in fresh])
        return flow

    def _check_not_failed(self) -> None:
        if self._logged.failure is not None:
            raise RuntimeError(f"This pass cannot go on, after {self._logged.failure.message}")

    def grad_of(self, tensor: Tensor) -> Tensor | None:
        """The sum of the gradients that have reached `tensor` up to the cursor, or None."""
        if hasattr(tensor, "_as_tensor"):
            tensor = as_root(tensor)
        if not isinstance(tensor, Tensor):
            raise TypeError(f"grad_of takes a tensor, not {type(tensor).__name__}.")
        key, arrivals = tensor._gradient_key(), self._so_far().arrivals
        for change in reversed(self._logged.changes):
            if change.key is key and min(change.steps_done + 1, len(self)) <= self._position:
                return Tensor._wrap(change.after, tensor._device)
        arrived = (
            each for value in self._versions.get(key, ()) for each in arrivals.get(value, ())
        )
        parts = [tensor_of(each.gradient) for each in arrived if each.step <= self._position]
        with unobserved():
            return functools.reduce(operator.add, parts) if parts else None

    def commit(self) -> None:
        """Finish the pass, add to `.grad` and free the graph, as `backward()` would. Only once."""
        if not self._pass.is_committed:
            self.seek(len(self))
            self._check_not_failed()
            commit(self._pass)
        self._pass.free()
