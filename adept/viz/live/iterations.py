"""Cutting a training loop into iterations, each with a recording of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from adept.backend.devices import CPU
from adept.graph.backward import BackwardPass
from adept.graph.node import Call, clock
from adept.graph.recorder import PassListener, Recorder
from adept.graph.state import local
from adept.graph.values import Deferred, Held, Value
from adept.tensors.memory.release import is_released
from adept.tensors.tensor import Tensor
from adept.tracing.looking.measure import Placed
from adept.tracing.recording.log import Log
from adept.tracing.recording.recorder import PassWriter
from adept.tracing.recording.records import PassRecord
from adept.viz.live.draft import Draft
from adept.viz.live.layers import Layer


@dataclass(eq=False, slots=True)
class Iteration:
    """One backward pass that reached the model. It holds arrays, and computes nothing."""

    number: int
    backward: PassRecord
    drafts: Sequence[Draft]
    on_host: bool  # whether its losses and gradients all are
    losses: Sequence[Placed]
    # These three go by a parameter's position in the model.
    gradients: dict[int, Placed]  # of those that got one
    weights: Sequence[Placed]
    updated: Sequence[Placed] = ()  # the weights when the next iteration came

    def gradients_of(self, layer: Layer) -> list[Placed]:
        return [self.gradients[at] for at in layer.parameters if at in self.gradients]

    def has_moved(self, layer: Layer) -> bool:
        """Whether the layer was written to since. Held arrays never change, so `is` tells."""
        moved = False
        for at in layer.parameters if self.updated else ():
            (before, device), (after, new_device) = self.weights[at], self.updated[at]
            if device is not new_device or before.shape != after.shape:
                return False
            moved = moved or before is not after
        return moved


class IterationRecorder(Recorder):
    """Starts a new draft after each iteration, so that the old one is freed unless it is wanted."""

    def __init__(
        self, parameters: Sequence[Tensor], max_bytes: int, report: Callable[[Iteration], None]
    ) -> None:
        self.other_passes = 0  # those that reached none of the parameters
        self._count = 0
        self._parameters = parameters
        self._keys = [parameter._identity() for parameter in parameters]
        self._report: Callable[[Iteration], None] | None = report
        self._draft = self._previous = Draft(max_bytes)
        self._started = next(clock)  # when the draft did

    def close(self) -> None:
        """Let go of everything: the user's tensors keep this object alive."""
        self._parameters, self._keys, self._report = (), [], None
        self._draft = self._previous = Draft(0)

    def weights(self) -> list[Placed]:
        return [(parameter._held(), parameter._device) for parameter in self._parameters]

    def on_node(self, call: Call, held: Sequence[Held], context: Any) -> None:
        self._draft.add_op(call, held)

    def on_release(self, value: Value) -> None:
        self._draft.log().forget(value)

    def on_backward(self, backward: BackwardPass) -> PassListener | None:
        if self._report is None or backward.looking or local.state.running is not None:
            return None
        writer = _Writer(self, self._draft, backward)
        if backward.create_graph or backward.recorders:
            writer.derivative_recorders = (self,)
        return writer

    def end_pass(self, backward: BackwardPass, record: PassRecord) -> None:
        gradients, on_host = {}, True
        for at, key in enumerate(self._keys):
            gradient = backward.results.get(key)
            if gradient is not None:
                gradients[at] = gradient._held(), gradient._device
                on_host = on_host and gradient._device is CPU
        if not gradients or self._report is None:
            self.other_passes += 1
            self._draft.log()  # its rough count has room for the gradients of one pass only
            return
        drafts = [self._draft]
        # As in a GAN, one forward pass may serve two backward passes.
        if self._count and record.steps and record.steps[-1].call.order < self._started:
            drafts.append(self._previous)
        losses = []
        for root in record.roots:
            if loss := self._find(root):
                losses.append(loss)
                on_host = on_host and root.device is CPU
        weights = self.weights()
        iteration = Iteration(self._count, record, drafts, on_host, losses, gradients, weights)
        self._count, self._started = self._count + 1, next(clock)
        self._previous, self._draft = self._draft, Draft(self._draft.max_bytes)
        self._report(iteration)

    def _find(self, value: Value) -> Placed | None:
        tensor = None if value.identity is None else value.identity.tensor()
        if tensor is not None and not is_released(tensor) and tensor._current() is value:
            return tensor._held(), value.device
        record = self._draft.log().producers.get(value)
        if record is None:
            return None
        held = record.held[len(record.call.inputs) + record.call.outputs.index(value)]
        return None if isinstance(held, Deferred) else (held, value.device)


class _Writer(PassWriter):
    def __init__(self, recorder: IterationRecorder, draft: Draft, backward: BackwardPass) -> None:
        super().__init__(cast(Log, draft), backward)  # a writer only adds steps and passes
        self._recorder, self._draft, self._backward = recorder, draft, backward

    def on_end(self, failed_at: Call | None, error: BaseException | None) -> None:
        super().on_end(failed_at, error)
        if error is None:
            self._recorder.end_pass(self._backward, self.record)
        else:
            self._draft.log()
