"""The bars of the scrubber: the size of the gradient at each step, on a log scale."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from adept.viz.formatting import wording
from adept.viz.scene.timeline import Timeline

_MOST_BARS = 240
_LOWEST = 0.14  # of the full height; zero is lower still
_FEWEST_DECADES = 2.0  # so that small differences look small
_SHORT_PASS = 8


def bars(timeline: Timeline) -> list[dict[str, Any]]:
    """Per bar: its last step, height, tone and tooltip. In a long pass a bar is several steps."""
    if timeline.is_backward:
        norm, known, bad = timeline.model.numbers.step_sizes
    else:
        norm = np.ones(timeline.count)
        known = bad = np.zeros(timeline.count, dtype=bool)
    # The seed is 1 whatever the loss, so in a longer pass it would only flatten the rest.
    scaled = norm[1:] if timeline.count > _SHORT_PASS else norm
    usable = np.log10(scaled[np.isfinite(scaled) & (scaled > 0)])
    high = usable.max(initial=-math.inf)
    decades = max(high - usable.min(initial=math.inf), _FEWEST_DECADES)
    width = max(-(-timeline.count // _MOST_BARS), 1)
    found = []
    for start in range(0, timeline.count, width):
        stop = min(start + width, timeline.count)
        size = float(norm[start:stop].max())
        if not math.isfinite(size):
            height = 1.0
        elif size > 0:
            height = min(max(1 - (1 - _LOWEST) * (high - math.log10(size)) / decades, _LOWEST), 1)
        else:
            height = _LOWEST / 3
        if stop - start > 1:
            title = f"Steps {start + 1:,} to {stop:,}"
        else:
            shown = timeline.model.flow.shown_output(timeline.calls[start])
            title = f"Step {stop}: {timeline.model.name(shown, 40)}"
        if known[start:stop].any():
            title += f", gradient norm {wording.number(size, 3)}"
        tone = "bad" if bad[start:stop].any() else "zero" if size == 0 else "plain"
        found.append(
            {"last": stop, "height": round(float(height), 3), "tone": tone, "title": title}
        )
    return found
