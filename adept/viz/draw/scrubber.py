"""The scrubber: the size of the gradient at each step, on a log scale, over the blocks' names."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from adept.viz.draw.text import width_of
from adept.viz.formatting import wording
from adept.viz.formatting.markup import printable
from adept.viz.model.differences import Differences, delta, strength
from adept.viz.model.view_model import ViewModel
from adept.viz.scene.outline import Outline
from adept.viz.scene.timeline import Timeline
from adept.viz.sidebar.tree import inner_rows

_MOST_BARS = 240
_LOWEST = 0.14  # of the full height; zero is lower still
_FEWEST_DECADES = 2.0  # so that small differences look small
_SHORT_PASS = 8
_MOST_BLOCKS = 120
_ENDING = re.compile(r"[./]|(?<=^iteration) |(?<=^iterations) ")  # a short name comes after it


def bars(timeline: Timeline) -> list[dict[str, Any]]:
    """Per bar: its last step, height, tone and tooltip. In a long pass a bar is several steps."""
    if timeline.model.differences is not None:
        return _difference_bars(timeline, timeline.model.differences)
    if timeline.is_backward and not timeline.model.options.quiz:
        norm, known, bad = timeline.model.numbers.step_sizes
    else:
        norm = np.ones(timeline.count)
        known = bad = np.zeros(timeline.count, dtype=bool)
    # The seed is 1 whatever the loss, so in a longer pass it would only flatten the rest.
    scaled = norm[1:] if timeline.count > _SHORT_PASS else norm
    usable = np.log10(scaled[np.isfinite(scaled) & (scaled > 0)])
    high = usable.max(initial=-math.inf)
    decades = max(high - usable.min(initial=math.inf), _FEWEST_DECADES)
    spans, found = list(_spans(timeline)), []
    starts = np.array([start for start, _, _ in spans], dtype=int)
    greatest = (np.maximum.reduceat(each, starts).tolist() for each in (norm, known, bad))
    for (_, stop, title), size, is_known, is_bad in zip(spans, *greatest):
        if not math.isfinite(size):
            height = 1.0
        elif size > 0:
            height = min(max(1 - (1 - _LOWEST) * (high - math.log10(size)) / decades, _LOWEST), 1)
        else:
            height = _LOWEST / 3
        if is_known:
            title += f", gradient norm {wording.number(size, 3)}"
        tone = "bad" if is_bad else "zero" if size == 0 else "plain"
        found.append(
            {"last": stop, "height": round(float(height), 3), "tone": tone, "title": title}
        )
    return found


def _spans(timeline: Timeline) -> Iterator[tuple[int, int, str]]:
    """Each bar's steps, and what to call them."""
    width = max(-(-timeline.count // _MOST_BARS), 1)
    for start in range(0, timeline.count, width):
        stop = min(start + width, timeline.count)
        if stop - start > 1:
            yield start, stop, f"Steps {start + 1:,} to {stop:,}"
        else:
            shown = timeline.model.flow.shown_output(timeline.calls[start])
            yield start, stop, f"Step {stop}: {timeline.model.name(shown, 40)}"


def _difference_bars(timeline: Timeline, differences: Differences) -> list[dict[str, Any]]:
    found = []
    for start, stop, title in _spans(timeline):
        twins = differences.of_calls(timeline.calls[start:stop])
        height = _LOWEST + (1 - _LOWEST) * strength(twins) if twins else _LOWEST / 3
        tone = "differs" if twins and twins.differs else "plain"
        title += f", {differences.quantity} {delta(twins)}" if twins else ", with no counterpart"
        found.append({"last": stop, "height": round(height, 3), "tone": tone, "title": title})
    return found


def blocks(model: ViewModel, outline: Outline, backward: bool) -> list[dict[str, Any]]:
    """What is named under the bars: the outermost groups, with any that dominates split up."""
    groups = inner_rows(outline.root)
    while (largest := max(groups, key=lambda group: group.ops, default=None)) is not None:
        inner = [each for each in inner_rows(largest) if each.ops]
        is_dominant = largest.ops > outline.root.ops * (0.2 if largest.repeats else 0.6)
        is_covered = 2 * sum(each.ops for each in inner) > largest.ops
        if not (is_dominant and is_covered and len(groups) + len(inner) <= _MOST_BLOCKS):
            break
        groups = [each for each in groups if each is not largest] + inner
    found = []
    for group in groups if len(groups) <= _MOST_BARS else ():
        extent = group.start, group.stop
        span = model.regions.span(*extent) if backward else (group.start + 1, group.stop)
        if span is not None and group.ops:
            names = dict.fromkeys([group.label, group.name, _ENDING.split(group.name)[-1]])
            steps = (
                f"steps {span[0]:,} to {span[1]:,}" if span[0] < span[1] else f"step {span[0]:,}"
            )
            found.append(
                {
                    "span": span,
                    "labels": [(printable(x), math.ceil(width_of(x, 11))) for x in names],
                    "title": printable(f"{group.label}: {steps}"),
                }
            )
    return sorted(found, key=lambda block: block["span"])
