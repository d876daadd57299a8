"""The questions that the browser can ask about a pass. They do not depend on the folding.

backward:STEP, forward:STEP       the explanation of a step
across:FIRST:LAST                 those backward steps as one, for a folded card
inspect:VALUE                     what a tensor is, and where its gradient came from
grid:VALUE:STAGE[:WINDOW]         its elements; stage 0 is the value, others the gradient
histogram:VALUE:STAGE
terms:VALUE:STAGE:ELEMENT         what adds up to one element of the gradient
check:STEP                        the step against finite differences
listing:LISTING, margin:VISIT     a function's lines; their gradients in one call or turn
"""

from __future__ import annotations

import json
import math
from collections.abc import Container, Iterable, Iterator
from typing import Any

from adept.records.tables import Value
from adept.viz.model.numbers import Ref
from adept.viz.model.view_model import ViewModel
from adept.viz.panels import source
from adept.viz.panels.across import AcrossPanel
from adept.viz.panels.chain_rule import StepPanel
from adept.viz.panels.check import CheckPanel
from adept.viz.panels.forward import ForwardPanel
from adept.viz.panels.grid import GridPanel, HistogramPanel, Window
from adept.viz.panels.inspector import InspectorPanel
from adept.viz.panels.parts import Panel
from adept.viz.panels.quiz import QuizPanel
from adept.viz.panels.start import StartPanel
from adept.viz.panels.tangent import TangentPanel
from adept.viz.panels.terms import TermsPanel

Answers = dict[str, dict[str, Any]]
Captioned = StartPanel | StepPanel | ForwardPanel | TangentPanel

_PER_BATCH = 96
_READ_AHEAD = 16
# Panels on more elements than this are worked out only when asked for.
_HEAVY_PANEL = 3_000_000
_MOST_ELEMENTS = 40_000_000

_encoded = json.JSONEncoder(check_circular=False).encode


def step_panel(model: ViewModel, backward: bool, step: int) -> Captioned:
    if not backward:
        return TangentPanel(model, step) if model.tangents else ForwardPanel(model, step)
    if not step:
        return StartPanel(model)
    return (QuizPanel if model.options.quiz else StepPanel)(model, step)


def panel_for(model: ViewModel, question: str) -> Panel:
    kind, *texts = question.split(":")
    first, *rest = map(int, texts)
    if kind in ("backward", "forward"):
        return step_panel(model, kind == "backward", first)
    if kind == "across":
        return AcrossPanel(model, first, rest[0])
    if kind == "check":
        return CheckPanel(model, first)
    if kind == "listing":
        return source.ListingPanel(model.visits.listings[first])
    if kind == "margin":
        return source.MarginPanel(model, first)
    value = model.record.values[first]
    if kind == "inspect":
        return InspectorPanel(model, value)
    stage, *rest = rest
    gradient = Ref("gradient", value, stage) if stage else None
    if kind == "grid":
        return GridPanel(model, gradient or Ref("value", value), Window(*rest) if rest else None)
    if kind == "histogram":
        return HistogramPanel(model, Ref("value", value), gradient)
    if kind == "terms":
        return TermsPanel(model, value, stage, rest[0])
    raise ValueError(f"Unknown question {question!r}.")


def answer(model: ViewModel, question: str) -> Answers:
    """The answer; for a step also those to the next few, which will be asked soon."""
    panel = panel_for(model, question)
    model.numbers.prefetch(panel.refs())
    answers = {question: panel.render()}
    kind, _, number = question.partition(":")
    if kind in ("backward", "forward"):
        count = len(model.flow.steps if kind == "backward" else model.record.calls)
        following = range(int(number) + 1, min(int(number) + _READ_AHEAD, count) + 1)
        focus = f"inspect:{answers[question]['focus']}"
        answers |= prepare(
            model,
            [focus, *source.needed_by(model, question), *(f"{kind}:{step}" for step in following)],
            200_000,
        )
    return answers


def prepare(
    model: ViewModel,
    questions: Iterable[str],
    room: float,
    *,
    thorough: bool = False,
    known: Container[str] = (),
) -> Answers:
    """Answer questions in order, until the answers fill `room` bytes.

    Unless `thorough`, those that take much arithmetic are left for the kernel to be asked.
    """
    answers: Answers = {}
    questions = (each for q in questions for each in (q, *source.needed_by(model, q)))
    pending, effort = [each for each in dict.fromkeys(questions) if each not in known], 0
    for start in range(0, len(pending), _PER_BATCH):
        panels, refs = {}, []
        for question in pending[start : start + _PER_BATCH]:
            panel = panel_for(model, question)
            needed = [ref for ref in panel.refs() if ref is not None]
            elements = sum(math.prod(ref.value.shape) for ref in needed)
            if thorough or elements <= min(_HEAVY_PANEL, _MOST_ELEMENTS - effort):
                panels[question], effort = panel, effort + elements
                refs += needed
        model.numbers.prefetch(refs)
        for question, panel in panels.items():
            rendered = panel.render()
            room -= len(_encoded(rendered)) + len(question)
            if room < 0:
                return answers
            answers[question] = rendered
    return answers


def about_elements(model: ViewModel, value: Value, most_stages: int = 6) -> Iterator[str]:
    """The questions that a look at a tensor's elements starts with."""
    if math.prod(value.shape) != 1:
        number, final = model.value_ids[value], model.flow.final_stage(value)
        yield from (f"grid:{number}:{at}" for at in {0, final, *range(min(final, most_stages))})


def about_slices(model: ViewModel, value: Value) -> Iterator[str]:
    """Those for each matrix in a tensor, if it has few."""
    if len(value.shape) > 2 and math.prod(value.shape[:-2]) <= 16 and math.prod(value.shape) > 1:
        number, (rows, columns) = model.value_ids[value], value.shape[-2:]
        for top in range(0, math.prod(value.shape[:-1]), rows):
            for stage in {0, model.flow.final_stage(value)}:
                yield f"grid:{number}:{stage}:{top}:{top + rows}:0:{columns}"
