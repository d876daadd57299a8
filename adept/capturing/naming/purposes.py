"""What the user's code does with a number that it reads, as far as its source tells."""

from __future__ import annotations

import ast
import functools
from collections.abc import Iterable, Iterator

from adept.capturing.naming.source import SourceReader
from adept.graph.sites import Site

_READERS = {"item", "tolist", "numpy"}
_CONVERTERS = {"bool", "float", "format", "int", "repr", "round", "str"}
_LOG_LEVELS = {"debug", "info", "warning", "error", "critical"}
_PASSING_ON = (ast.FormattedValue, ast.JoinedStr, ast.BinOp, ast.UnaryOp, ast.Tuple, ast.keyword)


class Purposes:
    """Where there is no source, or any doubt, every answer is no."""

    def __init__(self, op_sites: Iterable[Site | None] = ()) -> None:
        self._reader, self._op_sites = SourceReader(), op_sites

    @functools.cached_property
    def _ops(self) -> set[ast.AST | None]:
        return {self._reader.node(site) for site in self._op_sites}

    def outwards(self, site: Site | None) -> Iterator[ast.AST]:
        """The expression that was running, and then all that encloses it."""
        node = self._reader.node(site)
        while site is not None and node is not None:
            yield node
            node = self._reader.syntax(site).parents.get(node)

    def is_only_shown(self, site: Site | None) -> bool:
        """Whether the number goes into `print` or a logger, and nowhere else."""
        for node in self.outwards(site):
            if _shows(node):
                return True
            if not _passes_on(node) or node in self._ops:
                break
        return False

    def is_kept(self, site: Site | None) -> bool:
        """Whether the number may be used later: it is neither only shown, nor thrown away."""
        after = (node for node in self.outwards(site) if not _passes_on(node) or node in self._ops)
        return not (self.is_only_shown(site) or isinstance(next(after, None), ast.Expr))

    def is_collected(self, site: Site | None) -> bool:
        """Whether it is only appended to a list, or added to a total."""
        match next((node for node in self.outwards(site) if not _passes_on(node)), None):
            case ast.AugAssign() | ast.Call(func=ast.Attribute(attr="append")):
                return True
        return False

    def goes_into_call(self, site: Site | None) -> bool:
        """Whether the number is at once an operand of an op, or an argument of some `a.f(...)`."""
        for depth, node in enumerate(self.outwards(site)):
            if node in self._ops or isinstance(getattr(node, "func", None), ast.Attribute):
                return True
            if depth and not (_passes_on(node) or isinstance(node, ast.Slice | ast.List)):
                break
        return False

    def is_check(self, site: Site | None) -> bool:
        """Whether it is read for an `assert`, or for an `if` that only raises."""
        if site is None or site[0].co_name == "<lambda>":
            return False
        line = self._reader.source(site).line
        around = [
            node
            for node in self._reader.syntax(site).parents
            if isinstance(node, ast.stmt) and node.lineno <= line <= (node.end_lineno or 0)
        ]
        latest = max((node.lineno for node in around), default=0)
        return bool(around) and all(_only_raises(node) for node in around if node.lineno == latest)


def _shows(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id="print")):
            return True
        case ast.Call(func=ast.Attribute(value=ast.Name(id=name) | ast.Attribute(attr=name)) as f):
            return f.attr in _LOG_LEVELS and name.lower().endswith(("log", "logger", "logging"))
    return False


def _passes_on(node: ast.AST) -> bool:
    match node:
        case ast.Call(func=ast.Name(id=name)):
            return name in _CONVERTERS
        case ast.Call(func=ast.Attribute(value=ast.Constant(), attr="format")):
            return True
        case ast.Call(func=ast.Attribute(attr=name)):
            return name in _READERS
    return isinstance(node, _PASSING_ON)


def _only_raises(node: ast.stmt) -> bool:
    match node:
        case ast.Assert() | ast.Raise() | ast.If(body=[ast.Raise()], orelse=[]):
            return True
    return False
