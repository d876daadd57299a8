"""Running every rule over one backward pass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from adept.diagnosis.broadcast import find_broadcasts
from adept.diagnosis.case import Case
from adept.diagnosis.finding import Report
from adept.diagnosis.flow import find_trends
from adept.diagnosis.logits import find_non_logits
from adept.diagnosis.missing import find_missing
from adept.diagnosis.non_finite import find_non_finite
from adept.diagnosis.stale import find_stale
from adept.diagnosis.transfers import find_round_trips
from adept.diagnosis.units import find_stuck_units, find_zero_layers
from adept.diagnosis.unregistered import find_unregistered
from adept.graph.state import unobserved
from adept.tracing.looking.snapshot import Snapshot

if TYPE_CHECKING:
    from adept.nn.modules.module import Module


def examine(
    snapshot: Snapshot, model: Module | None = None, norms: Mapping[int, float] | None = None
) -> list[Report]:
    """The findings for a snapshot, most serious first.

    `norms`, if given, has the norm of each upstream and sent gradient array, by its `id`.
    """
    case = Case(snapshot, model, norms)
    with unobserved():
        non_finite = find_non_finite(case)
        return [
            *non_finite,
            *find_missing(case),
            *find_unregistered(case),
            *find_broadcasts(case),
            *find_non_logits(case),
            *find_stale(case),
            *([] if non_finite else _find_bad_scales(case)),
            *find_round_trips(case),
        ]


def _find_bad_scales(case: Case) -> list[Report]:
    """Badly scaled weights also leave units stuck, and that is not a second cause."""
    return find_trends(case) or find_stuck_units(case) or find_zero_layers(case)
