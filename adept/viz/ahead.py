"""The questions that are answered before the page asks them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from adept.records.tables import Value
from adept.viz.canvas import Canvas
from adept.viz.panels import answers
from adept.viz.scene import folding
from adept.viz.scene.timeline import Timeline

_ROOM = 1_000_000
_ROOM_PER_CARD = 5_000


def explain(canvas: Canvas, *, with_elements: bool = True, first_steps: int = 0) -> answers.Answers:
    """All that stepping through a canvas's cards takes; then the pass's `first_steps`."""
    timeline, cards = canvas.timeline, canvas.scene.cards
    steps = {0}
    for card in cards:
        is_deep = card.group is not None and folding.is_deep(card.group)
        for first, last in timeline.runs(card):
            steps.update((first, last) if is_deep else range(first, last + 1))
    values = [*focus_of(timeline, sorted(steps)), *(card.value for card in cards)]
    questions = [
        *about_steps(timeline, sorted(steps)),
        *filter(None, map(canvas.across, cards)),
        *(f"inspect:{canvas.model.value_ids[value]}" for value in values),
    ]
    if with_elements:
        questions += [q for value in values for q in answers.about_elements(canvas.model, value)]
    early = range(min(first_steps, timeline.count) + 1)
    questions += about_steps(timeline, early)
    further = focus_of(timeline, (step for step in early if step not in steps))
    questions += (f"inspect:{canvas.model.value_ids[each]}" for each in further)
    return answers.prepare(canvas.model, questions, max(_ROOM, _ROOM_PER_CARD * len(cards)))


def about_steps(timeline: Timeline, steps: Iterable[int]) -> Iterator[str]:
    return (f"{'backward' if timeline.is_backward else 'forward'}:{step}" for step in steps)


def focus_of(timeline: Timeline, steps: Iterable[int]) -> list[Value]:
    """The tensors that the inspector shows at these steps."""
    return [answers.step_panel(timeline.model, timeline.is_backward, at).focus for at in steps]
