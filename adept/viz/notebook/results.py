"""What becomes of a magic's result, and of a view that a cell ends in."""

from __future__ import annotations

import ast
import dis
import re
import sys
import traceback
from typing import Any

from adept.viz.notebook.reruns import on_rerun
from adept.viz.widget import BackwardView

_OUTPUT_NAMES = re.compile(r"_{1,3}|_\d+")
_OPENS_A_VIEW = re.compile(r"get_ipython\(\)\.run_line_magic\('backward'|[\w.]*\b(backward|open)\(")


def is_dropped() -> bool:
    """Whether the running magic is on a line of its own, other than the cell's last."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    caller = next((f.f_back for f in frames if f.f_code.co_name == "run_line_magic"), None)
    if caller is None:
        return False
    later = (each for each in dis.get_instructions(caller.f_code) if each.offset > caller.f_lasti)
    return next(later).opname == "POP_TOP"


def close_result_on_rerun(shell: Any, outcome: Any) -> None:
    """If the cell's last statement opened it; and not once it has been given a name."""
    view = outcome and outcome.result
    if not isinstance(view, BackwardView):
        return
    statements = shell.compile.ast_parse(shell.transform_cell(outcome.info.raw_cell)).body

    def close() -> None:
        names = (name for name, item in list(shell.user_ns.items()) if item is view)
        if all(map(_OUTPUT_NAMES.fullmatch, names)):
            view.close()

    if _OPENS_A_VIEW.match(ast.unparse(statements[-1])):
        on_rerun(shell, close)
