"""The statement that ran an op, and the headers around it. No other source is taken."""

from __future__ import annotations

import ast
import functools
import re
from collections.abc import Iterator

from adept.capturing.naming.source import SourceReader, Syntax, positions
from adept.graph.sites import Site
from adept.records.folders import STRING_OR_COMMENT, code_without_folders
from adept.records.sources import Extent, Statement

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_CLAUSE = re.compile(r"\s*(else|finally)\s*:")


def read_statement(sources: SourceReader, site: Site) -> tuple[Statement | None, Extent]:
    first, last, start, stop = positions(site[0])[site[1] // 2]
    if not sources.source(site).text or start is None:
        return None, (0, 0, 0, 0)
    return _statements_of(sources.syntax(site)).at(first, start, last, stop)


class _Statements:
    """Makes each statement of a file once, however many sites and passes it has."""

    def __init__(self, syntax: Syntax) -> None:
        self._syntax = syntax
        self._statements: dict[ast.AST, Statement] = {}
        self._headers: dict[tuple[ast.AST, str], Statement] = {}
        self._by_line: dict[int, list[ast.stmt]] = {}  # those with some of their own text on it
        for node in syntax.parents:
            if isinstance(node, ast.stmt):
                for line in range(node.lineno, _end(node)[0] + 1):
                    self._by_line.setdefault(line, []).append(node)

    def at(self, first: int, start: int, last: int, stop: int) -> tuple[Statement | None, Extent]:
        syntax, on_line = self._syntax, self._by_line.get(first, ())
        around = (node for node in on_line if (node.lineno, node.col_offset) <= (first, start))
        node = max(around, key=lambda node: (node.lineno, node.col_offset), default=None)
        if node is None:
            return None, (0, 0, 0, 0)
        if node not in self._statements:
            self._statements[node] = self._statement(node, _own_text(syntax, node))
        left, right = (
            len(code_without_folders(_up_to(syntax, *at))) for at in ((first, start), (last, stop))
        )
        return self._statements[node], (first, left, last, right)

    def _statement(self, node: ast.AST, text: str) -> Statement:
        lines = enumerate(code_without_folders(text).split("\n"), _start(node)[0])
        kept = tuple((at, line.rstrip()) for at, line in lines if line.strip()[:1] not in ("", "#"))
        around = None if isinstance(node, _FUNCTIONS) else self._around(node)
        return Statement(kept, around, isinstance(node, _LOOPS))

    def _around(self, node: ast.AST) -> Statement | None:
        """The header of the block that `node` is in. A chain of `elif` is too deep to recur on."""
        syntax, blocks = self._syntax, []
        while not isinstance(parent := syntax.parents[node], ast.Module):
            blocks.append((parent, _block_of(parent, node)))
            if isinstance(parent, _FUNCTIONS) or (parent, "body") in self._headers:
                break
            node = parent
        header = None
        for parent, block in reversed(blocks):
            if (parent, "body") not in self._headers:
                text = STRING_OR_COMMENT.sub(_blanked, _own_text(syntax, parent))
                self._headers[parent, "body"] = self._statement(parent, text)
            if (parent, block) not in self._headers:
                self._headers[parent, block] = self._clause(parent, block)
            header = self._headers[parent, block]
        return header

    def _clause(self, parent: ast.AST, block: str) -> Statement:
        """An `else:` or `finally:`, which has no node. An `elif` is a header by itself."""
        header, first = self._headers[parent, "body"], getattr(parent, block)[0]
        if self._syntax.lines[first.lineno - 1].lstrip().startswith("elif"):
            return header
        for at in range(first.lineno, 0, -1):
            if found := _CLAUSE.match(self._syntax.lines[at - 1]):
                return Statement(((at, found[0]),), header)
        return header


_statements_of = functools.lru_cache(maxsize=64)(_Statements)


def _block_of(parent: ast.AST, node: ast.AST) -> str:
    later = (name for name in ("finalbody", "orelse") if getattr(parent, name, None))
    return next(
        (name for name in later if _start(getattr(parent, name)[0]) <= _start(node)), "body"
    )


def _start(node: ast.AST) -> tuple[int, int]:
    placed = getattr(node, "pattern", node)  # a `case` has no position of its own
    return getattr(placed, "lineno", 0), getattr(placed, "col_offset", 0)


def _inner(node: ast.AST) -> Iterator[ast.AST]:
    children = ast.iter_child_nodes(node)
    return (child for child in children if isinstance(child, ast.stmt | ast.match_case))


def _end(node: ast.AST) -> tuple[int, int]:
    """Where a statement's own text ends: for a header, that is where its block begins."""
    first = next(_inner(node), None)
    if first is None:
        return getattr(node, "end_lineno", 0), getattr(node, "end_col_offset", 0)
    if decorators := getattr(first, "decorator_list", None):
        return decorators[0].lineno, 0
    return (_start(first)[0], 0) if isinstance(first, ast.match_case) else _start(first)


def _up_to(syntax: Syntax, line: int, offset: int) -> str:
    return syntax.lines[line - 1].encode()[:offset].decode(errors="ignore")


def _own_text(syntax: Syntax, node: ast.AST) -> str:
    """Its lines, less any other statement that shares the first or last of several."""
    (first, start), (last, stop) = _start(node), _end(node)
    lines, is_header = syntax.lines[first - 1 : last], any(_inner(node))
    ending = _up_to(syntax, last, stop)
    if is_header or (last > first and lines[-1][len(ending) :].lstrip().startswith(";")):
        lines[-1] = ending
    if last > first and isinstance(node, ast.stmt):
        before = _up_to(syntax, first, start)
        lines[0] = re.sub(r"\S", " ", before) + lines[0][len(before) :]
    return "\n".join(lines)


def _blanked(found: re.Match[str]) -> str:
    """A header ran no op, so it keeps no comment, and no string but the name of a scope."""
    if found[0].startswith("#"):
        return ""
    if found.string.endswith("adept.scope(", 0, found.start()):
        return found[0]
    return '"…"' + "\n" * found[0].count("\n")
