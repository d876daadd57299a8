"""Hooks that may replace the shares which an op sends, as `register_backward_hook`'s do.

Listeners get the op's own shares, and hear of a change once the sum that it went into is complete.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from adept.graph.gradients import Patch, fit
from adept.graph.hooks import GradientHooks, hook_name
from adept.graph.node import Node
from adept.graph.state import unobserved
from adept.graph.values import GradientKey

if TYPE_CHECKING:
    from adept.graph.backward import BackwardPass
    from adept.tensors.tensor import Tensor

Edits: TypeAlias = "dict[GradientKey, list[tuple[str, Tensor]]]"  # a hook's name, and what it added


def edit_shares(
    backward: BackwardPass,
    node: Node,
    upstream: Sequence[Any],
    gradients: Sequence[Any],
    edits: Edits,
) -> dict[int, Tensor]:
    """By position, the shares as the node's hooks leave them."""
    hooks, needs = node.hooks or {}, backward.needs_of(node)
    edited: dict[int, Tensor] = {}
    for value, arrived in zip(node.call.outputs, upstream):
        for hook in hooks[value].after_op if value in hooks and arrived is not None else ():
            before = {
                at: edited[at] if at in edited else fit(share, x, node.parent(at))
                for at, (share, x) in enumerate(zip(gradients, node.call.inputs))
                if share is not None and needs[at] and not isinstance(share, Patch)
            }
            shares: list[Any] = [None] * len(needs)
            for at, share in before.items():
                shares[at] = share._frozen_copy()
            hook(arrived._frozen_copy(), shares)
            for at, share in before.items():
                edited[at] = after = shares[at]._frozen_copy()
                if backward.listeners and not after.equal(share):
                    with unobserved():
                        edit = hook_name(hook), after - share
                    edits.setdefault(node.target(at), []).append(edit)
                    if parent := node.parent(at):  # so that it takes the general step
                        parent.hooks = parent.hooks or {node.call.inputs[at]: GradientHooks()}
    return edited


def tell_of_edits(backward: BackwardPass, key: GradientKey, total: Tensor, edits: Edits) -> None:
    if own := edits.pop(key, None):
        with unobserved():
            before = total - sum(change for _, change in own)
        for listener in backward.listeners:
            listener.on_change(key, own[0][0], before, total)
