"""One backward pass of a training run, with the numbers that tell how the run is going."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from adept.records.measure import Placed
from adept.records.passes import Pass
from adept.records.runs import LeafInfo, Objective, Update


class LayerInfo(NamedTuple):
    """The parameters that one module owns."""

    name: str
    kind: str  # the module's class; empty for a parameter that stands alone
    parameters: Sequence[LeafInfo]


class Recording(Protocol):
    """An iteration's pass. Few are ever looked at, so it is frozen only on request."""

    @property
    def nbytes(self) -> int: ...

    def freeze(self) -> Pass: ...


class Vitals(NamedTuple):
    loss: float | None
    squares: float  # of all the gradients; the sum may overflow although each is finite


@dataclass(eq=False, slots=True)
class Iteration:
    """It holds arrays, and computes nothing.

    Where they are costly to keep, as in PyTorch, most iterations have only their `vitals`.
    """

    recording: Recording | None
    losses: Sequence[Placed] = ()
    gradients: Mapping[LeafInfo, Placed] = field(default_factory=dict)
    on_host: bool = True  # whether its losses and gradients all are
    vitals: Vitals | None = None
    is_partial: bool = False  # whether its forward pass began before the recording did
    has_next: bool = False  # whether it was held back with later ones, which come at once
    recover: Callable[[], Recording | None] | None = None  # may make a recording, until it is over
    number: int = 0
    objective: Objective | None = None
    since: int = -1  # calls of a lower order ran before an earlier pass and the update after it
    is_scaled: bool = False  # by a GradScaler, which expects some gradients to overflow
    weights: Mapping[LeafInfo, Placed] = field(default_factory=dict)  # of those with gradients
    updated: Mapping[LeafInfo, Placed] = field(default_factory=dict)  # when the next one came
    update: Update | None = None  # the optimizer's step after it

    def insist(self) -> Recording | None:
        """Its recording, which is worth some trouble."""
        recover, self.recover = self.recover, None
        self.recording = self.recording or (recover() if recover else None)
        return self.recording

    def has_moved(self, leaves: Sequence[LeafInfo]) -> bool:
        """Whether any was written to since. Held arrays never change, so `is` tells."""
        moved = False
        for leaf in leaves:
            if leaf not in self.updated:
                return False
            (before, device), (after, new_device) = self.weights[leaf], self.updated[leaf]
            if device is not new_device or before.shape != after.shape:
                return False
            moved = moved or before is not after
        return moved
