"""What an HTML file holds in place of a kernel: canvases and answers, up to a size."""

from __future__ import annotations

import collections
import json
import math
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from adept.records.tables import Value
from adept.viz import ahead, search
from adept.viz.formatting import progress
from adept.viz.formatting.wording import counted
from adept.viz.panels import answers
from adept.viz.presentation import Presentation
from adept.viz.scene import folding
from adept.viz.scene.groups import Group

# In bytes of the file. Each part has its own room, so that none crowds out the others.
GROUP_BYTES, STEP_BYTES, ELEMENT_BYTES = 8_000_000, 10_000_000, 2_000_000
MOST_STEPS = 10_000
# These take more time than room.
_MOST_BINNED, _MOST_SLICES = 20_000_000, 500
_PER_BATCH = 64


class Archive:
    """Lines of JSON, compressed as they come. Each is a `Part` of extension/src/page.ts."""

    def __init__(self, shown: Presentation) -> None:
        self._model, self._directions = shown.model, [shown]
        if shown.model.has_backward:
            self._directions.append(shown.changed(backward=not shown.timeline.is_backward))
        self._packer, self._packed = zlib.compressobj(), bytearray()
        self._asked: set[str] = set()
        self._across: list[str] = []
        lacking = [self._add_groups(), *self._add_steps(), *self._add_elements()]
        omitted = ", ".join(filter(None, lacking))
        for each in self._directions:  # last, since making canvases may add groups
            targets = search.targets(each.model, each.outline, each.timeline.is_backward)
            note = omitted and f"Left out of this file: {omitted}."
            self._add(scene=each.for_browser(offline=True) | {"targets": targets, "omitted": note})
        self.content = bytes(self._packed + self._packer.flush())

    @property
    def _size(self) -> int:
        return len(self._packed) * 4 // 3  # as base64

    def _add(self, **part: Any) -> None:
        line = json.dumps(part, separators=(",", ":"), ensure_ascii=False) + "\n"
        self._packed += self._packer.compress(line.encode(errors="replace"))

    def _add_groups(self) -> str:
        """Outermost first, and single layers last. Says what is left out."""
        first, limit = self._directions[0], self._size + GROUP_BYTES
        waiting, layers = collections.deque([first.outline.root]), collections.deque[Group]()
        turns = progress.until(lambda: not (waiting or layers), "Groups", "group")
        for done, _ in enumerate(turns):
            if self._size > limit:
                return f"{len(first.outline.groups) - done:,} of the innermost groups"
            group = (waiting or layers).popleft()
            for shown in self._directions:
                canvas = shown.canvas(group).for_browser()
                self._add(mode=shown.mode, canvas=canvas)
                self._across += filter(None, (card["across"] for card in canvas["cards"]))
            for child in group.children:
                if isinstance(child, Group):
                    (waiting if folding.is_deep(child) else layers).append(child)
        return ""

    def _add_steps(self) -> list[str]:
        """Those of the group on show come first. The direction on show gets most of the room."""
        model, start, lacking = self._model, self._size, []
        for shown in self._directions:
            timeline, is_last = shown.timeline, shown is self._directions[-1]
            own = ahead.explain(shown.current, with_elements=False)
            self._add(answers=own)
            self._asked.update(own)
            steps = range(min(timeline.count, MOST_STEPS) + 1)
            questions = [
                each
                for question, value in zip(
                    ahead.about_steps(timeline, steps), ahead.focus_of(timeline, steps)
                )
                for each in (question, f"inspect:{model.value_ids[value]}")
            ]
            if shown is self._directions[0]:
                questions += self._across
                questions += [f"inspect:{at}" for at in range(len(model.value_ids))][
                    : 3 * MOST_STEPS
                ]
            limit = start + (STEP_BYTES if is_last else STEP_BYTES * 3 // 4)
            self._answer(questions, limit, "Steps")
            missing = self._missing(ahead.about_steps(timeline, range(timeline.count + 1)))
            if missing:
                lacking.append(f"the explanations of {counted(missing, f'{shown.mode} step')}")
        return lacking

    def _add_elements(self) -> list[str]:
        """The tensors on show come first, and then the others in the order of backward."""
        model, shown = self._model, self._directions[0]
        limit = self._size + ELEMENT_BYTES
        order = [*(card.value for card in shown.current.scene.cards), *model.record.values[::-1]]
        values = [value for value in dict.fromkeys(order) if math.prod(value.shape) != 1]
        grids = {value: list(answers.about_elements(model, value, 16)) for value in values}
        histograms, binned = {}, 0
        for value in sorted(values, key=lambda value: math.prod(value.shape)):
            binned += math.prod(value.shape) * 2 * len(grids[value])
            if binned <= _MOST_BINNED:
                histograms[value] = [each.replace("grid", "histogram") for each in grids[value]]
        questions = [q for value in values for q in (*grids[value], *histograms.get(value, ()))]
        self._answer([*questions, *self._slices(values)], limit, "Tensors")
        unseen = sum(self._missing(grids[value]) > 0 for value in values)
        unbinned = sum(v not in histograms and not self._missing(grids[v]) for v in values)
        return [
            f"the elements of {counted(unseen, 'tensor')}" * bool(unseen),
            f"the histograms of {counted(unbinned, 'large tensor')}" * bool(unbinned),
        ]

    def _slices(self, values: Iterable[Value]) -> list[str]:
        questions: list[str] = []
        for value in values:
            own = list(answers.about_slices(self._model, value))
            questions += own if len(questions) + len(own) <= _MOST_SLICES else ()
        return questions

    def _answer(self, questions: Sequence[str], limit: int, what: str) -> None:
        for batch in progress.counting(-(-len(questions) // _PER_BATCH), what, "batch"):
            if self._size > limit:
                return
            own = questions[batch * _PER_BATCH : (batch + 1) * _PER_BATCH]
            found = answers.prepare(self._model, own, math.inf, thorough=True, known=self._asked)
            self._add(answers=found)
            self._asked.update(found)

    def _missing(self, questions: Iterable[str]) -> int:
        return sum(question not in self._asked for question in questions)
