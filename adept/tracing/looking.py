"""Running a pass just to look at it."""

from __future__ import annotations

from adept.graph.backward import BackwardPass, Root
from adept.graph.state import unobserved
from adept.tracing.log import Log, PassWriter
from adept.tracing.records import PassRecord


def dry_pass(root: Root) -> PassRecord:
    """What backward from `root` would do. It frees nothing, and no recorder hears of it."""
    backward = BackwardPass([root], retain_graph=True)
    writer = PassWriter(Log(), backward)
    backward.listeners.append(writer)
    try:
        with unobserved():
            backward.run()
    except Exception:
        if writer.record.failure is None:  # otherwise it is in the record, to be shown
            raise
    return writer.record
