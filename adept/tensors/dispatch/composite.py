"""Running a composite op: as one, or as its parts for whoever follows them."""

from __future__ import annotations

from typing import Any

from adept.graph.composite import Composite, leave_room
from adept.graph.recorder import join_tapes, open_tapes
from adept.graph.state import local
from adept.tensors.dispatch.general import apply


def parts_are_followed(*operands: Any) -> bool:
    """Whether someone records ops on these tensors."""
    if open_tapes:
        join_tapes(operands)
    recorders = local.state.recorders
    return bool(recorders) and any(each.follows_parts for each in recorders)


def apply_whole(op: Composite, *operands: Any) -> Any:
    """`apply`, such that the node can be opened later."""
    leave_room()
    return apply(op, *operands)
