"""What the page needs in order to let the user drag and type inputs."""

from __future__ import annotations

import math
from typing import Any

from adept.records.rerun import obstacle, on_host
from adept.records.tables import Value
from adept.viz.experiment import Experiment, is_input
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import answers
from adept.viz.panels.curve import curve, input_name
from adept.viz.presentation import Presentation

_MOST_ELEMENTS = 16


def offer(model: ViewModel, experiment: Experiment) -> dict[str, Any] | None:
    """The small inputs by their numbers; None if this pass's cannot be changed."""
    if obstacle(experiment.original):
        return None
    inputs = {
        number: {
            "names": [input_name(model, value, at) for at in range(math.prod(value.shape))],
            "numbers": [str(each) for each in on_host(value.data).flat],
        }
        for value, number in model.value_ids.items()
        if is_input(model.record, value) and 0 < math.prod(value.shape) <= _MOST_ELEMENTS
    }
    return {"inputs": inputs, "isChanged": bool(experiment.inputs)}


def asked_input(model: ViewModel, experiment: Experiment, request: dict[str, Any]) -> Value:
    return experiment.input_with(model.record.values[request["value"]].id)


def frame(shown: Presentation, experiment: Experiment, request: dict[str, Any]) -> dict[str, Any]:
    """All that is in sight in the middle of a drag, and nothing else."""
    model, step = shown.model, request["step"]  # half a step short while a quiz asks
    value = model.record.values[request["value"]]
    questions = [f"{shown.mode}:{math.ceil(step)}", f"inspect:{request['value']}"]
    questions += answers.about_elements(model, value)
    return {
        "canvas": shown.current.glimpse(step, request["width"]),
        "answers": answers.prepare(model, questions, 1_000_000),
        "curve": curve(model, experiment, experiment.input_with(value.id), request["element"]),
    }
