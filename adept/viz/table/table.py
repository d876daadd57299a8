"""The table that users get."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from adept.viz.table import html, latex, text
from adept.viz.table.traces import Trace

WRITERS = {"tex": latex.document, "md": text.markdown, "csv": text.spreadsheet}


class Table:
    """The forward trace beside the backward one. A notebook displays it, and `print` too.

    Get one from `Figure.table`; the constructor is not public.
    """

    def __init__(self, traces: Sequence[Trace], /) -> None:
        self._traces = traces

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/html": str(html.html(self._traces)), "text/plain": repr(self)}

    def __repr__(self) -> str:
        return text.plain(self._traces)
