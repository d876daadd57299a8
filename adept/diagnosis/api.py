"""From tensors to findings. It is the one part of the diagnoses that knows the engine."""

from __future__ import annotations

import os
from typing import TypeAlias

from adept.backend.files import File, is_file, with_home
from adept.capturing.checking import CheckingRecorder
from adept.capturing.evaluation.loaded import LoadedEvaluator
from adept.capturing.locating import locate_or_outline, outline
from adept.diagnosis.case import Case
from adept.diagnosis.missing import explain_one
from adept.diagnosis.non_finite import find_non_finite
from adept.diagnosis.rules import findings_of
from adept.graph.backward import FreedGraphError
from adept.nn.modules.module import Module
from adept.records.collector import collector_paused
from adept.records.data import NotKeptError
from adept.records.file.reading import read_pass
from adept.records.findings import Finding
from adept.records.passes import Pass
from adept.tensors.differentiation import as_root
from adept.tensors.tensor import Tensor

Captured: TypeAlias = Pass | str | os.PathLike[str]


def capture(loss: Tensor, model: Module | None = None, gradient: Tensor | None = None) -> Pass:
    """The backward pass from `loss`, as a record that never changes. Nothing else changes either.

    `model` and `gradient` are as for `diagnose`. Call it before `backward()`, or at any time if the
    pass was recorded.
    """
    _check_model(model)
    with collector_paused():
        record = locate_or_outline(as_root(loss), gradient).freeze(model, for_good=True)
        findings_of(record)
    return record


def load_pass(path: File) -> Pass:
    """The pass that `Pass.save` wrote. It needs no GPU and no model, and loading runs no code.

    A file that is damaged, foreign or from a newer release raises a RuntimeError.
    """
    if not is_file(path, "read"):
        raise TypeError(f"load_pass takes a path or a binary file, not {type(path).__name__}.")
    return read_pass(with_home(path), LoadedEvaluator)


def captured(given: object, **settled: object) -> Pass | None:
    """The pass that a user has given in place of a loss, if any. It takes none of `settled`."""
    if not isinstance(given, Pass | str | os.PathLike):
        return None
    for name, option in settled.items():
        if option is not None:
            raise TypeError(f"A pass is settled when it is captured, so it takes no {name}= here.")
    return given if isinstance(given, Pass) else load_pass(given)


def diagnose(
    loss: Tensor | Captured, model: Module | None = None, *, gradient: Tensor | None = None
) -> list[Finding]:
    """What is wrong with the gradients of `loss`, most serious first; empty when healthy.

    It finds infs and NaNs, parameters with no gradient, vanishing and exploding gradients, stuck
    units, suspicious broadcasts, a forgotten `zero_grad` and needless moves between devices.
    `model` says which parameters should learn. A `loss` that is not a scalar needs `gradient`.
    Nothing changes. Call it before `backward()`, or at any time if the pass was recorded.
    It also takes a captured pass, or the path of a saved one.
    """
    _check_model(model)
    with collector_paused():
        given = captured(loss, model=model, gradient=gradient)
        record = given or locate_or_outline(as_root(loss), gradient).freeze(model)
        findings, failure = [each.finding for each in findings_of(record)], record.failure
    if failure is not None and not findings:
        where = "" if failure.call is None else f" in {failure.call.op.name}"
        which = "Backward" if record.seeds else "The forward pass"
        raise RuntimeError(f"{which} fails{where}, with {failure.message}")
    if not findings and not record.is_whole:  # an empty list would mean healthy
        if given:
            raise NotKeptError(f"Too little of this pass was kept to judge it. {record.advice}")
        raise FreedGraphError(
            "Backward has freed this graph, and too little of its recording is left to judge it. "
            f"Run the forward pass again and diagnose before backward. {record.advice}"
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
        record, value = locate_or_outline(loss, gradient).freeze_with(parameter)
    except FreedGraphError:
        record, value = outline(loss).freeze_with(parameter)
    if record.failure is not None:
        record, value = outline(loss).freeze_with(parameter)
    found = explain_one(Case(record), value)
    return None if found is None else found.finding


def anomaly_checker() -> CheckingRecorder:
    def check(record: Pass) -> None:
        if reports := find_non_finite(Case(record)):
            raise RuntimeError(str(reports[0].finding))

    return CheckingRecorder(check)


def _check_model(model: object) -> None:
    if model is not None and not isinstance(model, Module):
        raise TypeError(f"model must be an nn.Module or None, not {type(model).__name__}.")
