"""A training run, as one record for each backward pass that reached the model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from adept.records.measure import Placed
from adept.records.passes import Pass


class LayerInfo(NamedTuple):
    """The parameters that one module owns."""

    name: str
    kind: str  # the module's class; empty for a parameter that stands alone
    parameters: Sequence[int]  # their positions in the model


class Recording(Protocol):
    """An iteration's pass. Few are ever looked at, so it is frozen only on request."""

    @property
    def nbytes(self) -> int: ...

    def freeze(self) -> Pass: ...


@dataclass(eq=False, slots=True)
class Iteration:
    """One backward pass that reached the model. It holds arrays, and computes nothing."""

    number: int
    recording: Recording
    on_host: bool  # whether its losses and gradients all are
    losses: Sequence[Placed]
    # These three go by a parameter's position in the model.
    gradients: dict[int, Placed]  # of those that got one
    weights: Sequence[Placed]
    updated: Sequence[Placed] = ()  # the weights when the next iteration came

    def gradients_of(self, positions: Sequence[int]) -> list[Placed]:
        return [self.gradients[at] for at in positions if at in self.gradients]

    def has_moved(self, positions: Sequence[int]) -> bool:
        """Whether any was written to since. Held arrays never change, so `is` tells."""
        moved = False
        for at in positions if self.updated else ():
            (before, device), (after, new_device) = self.weights[at], self.updated[at]
            if device is not new_device or before.shape != after.shape:
                return False
            moved = moved or before is not after
        return moved
