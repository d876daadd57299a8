"""Finding a tensor by name, and a step by a condition."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from adept.records import breakpoints
from adept.records.passes import Pass
from adept.records.tables import StepRecord, Value, describe_error
from adept.viz.model.view_model import ViewModel


def find(model: ViewModel, text: str, after: int) -> Value:
    """The next tensor after number `after` with this name; failing that, with it in its name."""
    values, wanted = model.record.values, text.strip().casefold()
    names = [model.name(value).casefold() for value in values]
    matches = [at for at, name in enumerate(names) if name == wanted]
    matches = matches or [at for at, name in enumerate(names) if wanted in name]
    if not matches:
        raise KeyError(f"No tensor in this graph has {text!r} in its name.")
    return values[next((at for at in matches if at > after), matches[0])]


def run_to(model: ViewModel, until: str, text: str, step: int) -> int:
    """The first step after `step` at which a breakpoint of the "Run to" menu holds."""
    steps, record = model.flow.steps, model.record
    later = range(step + 1, len(steps) + 1)
    if until == "non_finite":
        hits, what = (
            (at for at in later if model.numbers.step_sizes.bad[at - 1]),
            "an inf or NaN gradient",
        )
    else:
        stops = breakpoints.named(text.strip(), record) if until == "name" else _meets(text, record)
        hits = (at for at in later if stops(steps[at - 1]))
        what = f"the name {text!r}" if until == "name" else "that condition true"
    found = next(hits, None)
    if found is None:
        raise LookupError(f"No step after step {step} has {what}.")
    return found


def _meets(text: str, record: Pass) -> Callable[[StepRecord], bool]:
    """An expression in `step`, which may also use the notebook's variables."""
    evaluator = record.evaluator
    if evaluator is None:
        raise ValueError("This pass's tensors are not to be had here, so run to a name instead.")
    try:
        code = compile(text.strip(), "<condition>", "eval")
    except SyntaxError as error:
        raise ValueError(f"The condition is not a Python expression: {error.msg}.") from None
    names = dict(vars(sys.modules["__main__"]))

    def holds(step: Any) -> bool:
        try:
            return bool(eval(code, names | {"step": step}))
        except Exception as error:
            raise ValueError(
                f"The condition raised at {step.name}: {describe_error(error)}"
            ) from None

    return lambda step: evaluator.meets(holds, step, record.names)
