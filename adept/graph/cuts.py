"""Noting on each leaf the latest op that cut it off, so that no recording is needed to say why."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from adept.graph.node import Node, clock
from adept.graph.op import Op, View
from adept.graph.sites import Site, capture_site
from adept.graph.state import local
from adept.records.scopes import Scope

# A comparison or an `item()` is often just a look, and a later outright cut says more.
WEAK_CUT, STRONG_CUT = 1, 2


class CutNote(NamedTuple):
    by: Op | str  # an op, or the way in which the numbers left adept
    site: Site | None
    scope: Scope
    grad_enabled: bool
    order: int


def note_cut(by: Op | str, operands: Sequence[Any]) -> None:
    """`by` made something with no gradient from `operands`, of which some require one."""
    state = local.state
    if not state.grad_enabled:
        # Inference meets the same parameters again and again, and one note of that will do.
        for operand in operands:
            if getattr(operand, "_requires_grad", False):
                earlier = operand._value and operand._value.cut
                if earlier is None or earlier.grad_enabled:
                    break
        else:
            return
    is_detach = isinstance(by, View) and not by.differentiable
    is_computation = isinstance(by, Op) and not is_detach
    if state.running is not None or not (state.grad_enabled or is_computation):
        return  # adept's own bookkeeping, such as a state dict
    note = tuple.__new__(
        CutNote, (by, capture_site(), state.scope, state.grad_enabled, next(clock))
    )
    for operand in operands:
        if getattr(operand, "_requires_grad", False):
            if operand._node is None:
                (operand._value or operand._current_value()).cut = note
            else:
                _pass_back(note, operand._node, STRONG_CUT if is_detach else WEAK_CUT)


def _pass_back(note: CutNote, start: Node, strength: int) -> None:
    """Each node is visited at most once per strength, however many cuts follow it."""
    nodes = [start]
    for node in nodes:
        if node.cut_strength < strength and node.saved is not None:
            node.cut_strength = strength
            for value, receiver in zip(node.call.inputs, node.receivers):
                if isinstance(receiver, Node):
                    nodes.append(receiver)
                elif receiver is not None:
                    value.cut = note
