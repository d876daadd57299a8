"""`diagnose` and `why_no_grad`."""

from __future__ import annotations

from typing import Any

from adept.autograd.tape import Tape
from adept.diagnosis.case import Case
from adept.diagnosis.finding import Finding
from adept.diagnosis.missing import explain_one
from adept.diagnosis.rules import examine
from adept.graph.backward import FreedGraphError
from adept.graph.node import clock, reachable
from adept.graph.values import NOT_KEPT
from adept.nn.modules.module import Module
from adept.tensors.differentiation import as_root
from adept.tensors.tensor import Tensor
from adept.tracing.looking.snapshot import Snapshot, logs_behind, take_snapshot
from adept.tracing.naming.variables import live_variables
from adept.tracing.recording.records import PassRecord, Sent, StepRecord


def diagnose(
    loss: Tensor, model: Module | None = None, *, gradient: Tensor | None = None
) -> list[Finding]:
    """What is wrong with the gradients of `loss`, most serious first; empty when healthy.

    It finds infs and NaNs, parameters with no gradient, vanishing and exploding gradients, stuck
    units, suspicious broadcasts, a forgotten `zero_grad` and needless moves between devices.
    `model` says which parameters should learn. A `loss` that is not a scalar needs `gradient`.
    Nothing changes. Call it before `backward()`, or at any time if the pass was recorded.
    """
    if model is not None and not isinstance(model, Module):
        raise TypeError(f"model must be an nn.Module or None, not {type(model).__name__}.")
    snapshot = _snapshot(as_root(loss), gradient)
    findings = [each.finding for each in examine(snapshot, model)]
    failure = snapshot.backward.failure
    if failure is not None and not findings:
        where = "" if failure.call is None else f" in {failure.call.op.name}"
        raise RuntimeError(f"Backward fails{where}, with {failure.message}")
    if not findings and not snapshot.backward.is_whole:  # an empty list would mean healthy
        raise FreedGraphError(
            "Backward has freed this graph, and too little of its recording is left to judge it. "
            f"Run the forward pass again and diagnose before backward. {snapshot.advice}"
        )
    return findings


def why_no_grad(
    parameter: Tensor, loss: Tensor, *, gradient: Tensor | None = None
) -> Finding | None:
    """Why backward from `loss` gives `parameter` no gradient, or None if it gives one."""
    if not isinstance(parameter, Tensor) and not hasattr(parameter, "_as_tensor"):
        hint = " Pass one of its parameters." if isinstance(parameter, Module) else ""
        raise TypeError(f"why_no_grad takes a tensor, not {type(parameter).__name__}.{hint}")
    parameter, loss = as_root(parameter), as_root(loss)
    try:
        snapshot = _snapshot(loss, gradient)
    except FreedGraphError:
        snapshot = _outline(loss)
    if snapshot.backward.failure is not None:
        snapshot = _outline(loss)
    found = explain_one(Case(snapshot), parameter)
    return None if found is None else found.finding


def _snapshot(loss: Tensor, gradient: Any) -> Snapshot:
    if loss.requires_grad or any(isinstance(each, Tape) for each in loss._recorders):
        return take_snapshot(loss, gradient)
    return _outline(loss)


def _outline(loss: Tensor) -> Snapshot:
    """Where gradients would go, without their numbers. Even a freed graph still shows that."""
    loss._identity()
    backward = PassRecord([loss._current()], [NOT_KEPT], next(clock), None, to_all_leaves=True)
    for node in reachable([loss._node]):
        call = node.call
        wanted = [at for at, needed in enumerate(node.needs) if needed]
        sent = [Sent(at, NOT_KEPT, call.inputs[at].shape) for at in wanted]
        backward.steps.append(StepRecord(call, [NOT_KEPT] * len(call.outputs), sent, {}, False))
    return Snapshot(backward, logs_behind(loss), live_variables())
