"""From a captured site to the line, the sub-expression and the syntax around it."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import re
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from types import CodeType
from typing import Any

from adept.graph.sites import Site
from adept.records.folders import code_without_folders
from adept.records.sources import UNKNOWN, Source

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


@dataclass(eq=False)
class Syntax:
    """A parsed file."""

    lines: list[str]
    parents: dict[ast.AST, ast.AST] = field(default_factory=dict)
    by_end: dict[tuple[Any, Any], list[ast.expr | ast.stmt]] = field(default_factory=dict)
    ends: set[tuple[Any, Any]] = field(default_factory=set)  # of nodes of every kind

    def text_of(self, node: ast.expr | ast.stmt) -> str:
        """The node's source, on one line, to serve as a name."""
        pieces = [line.encode() for line in self.lines[node.lineno - 1 : node.end_lineno]]
        text = pieces[0][node.col_offset : node.end_col_offset if len(pieces) == 1 else None]
        if len(pieces) > 1:
            # Unparsing drops the comments between the lines. A sum of hundreds is too deep for it.
            with suppress(RecursionError):
                return code_without_folders(ast.unparse(node))
            text += " …".encode()
        return code_without_folders(text.decode(errors="replace"))


@functools.lru_cache(maxsize=1024)
def is_installed(file: str) -> bool:
    """Whether it belongs to a library or to Python, rather than to the user's own project."""
    return "-packages" + os.sep in file or file.startswith(("<frozen", _STANDARD_LIBRARY))


@functools.lru_cache(maxsize=256)
def positions(code: CodeType) -> list[tuple[Any, Any, Any, Any]]:
    return list(code.co_positions())


@functools.lru_cache(maxsize=64)
def _parse(text: str) -> Syntax:
    syntax = Syntax(text.split("\n"))
    try:
        with warnings.catch_warnings(action="ignore"):  # the user has seen these already
            tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return syntax
    for node in ast.walk(tree):
        for child in ast.iter_child_nodes(node):
            syntax.parents[child] = node
        syntax.ends.add((getattr(node, "end_lineno", None), getattr(node, "end_col_offset", None)))
        if isinstance(node, ast.expr | ast.AugAssign):
            syntax.by_end.setdefault((node.end_lineno, node.end_col_offset), []).append(node)
    return syntax


def _cell(file: str) -> str | None:
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    if not shell:
        return None
    if numbered := re.match(r"<ipython-input-(\d+)-", file):
        return f"Cell [{numbered[1]}]"
    if hasattr(shell.compile, "format_code_name"):
        known = shell.compile.format_code_name(file)
        return f"Cell {known[1].removeprefix('In')}" if isinstance(known, tuple) else None
    # IPython 7 does not say which cell a kernel's file is, but its history has the same text.
    text = "".join(linecache.getlines(file)).rstrip("\n")
    cells = shell.history_manager.input_hist_parsed[:0:-1]
    if not text or text not in cells:
        return None
    latest = shell.displayhook.exec_result or shell.last_execution_result
    return f"Cell [{(latest.execution_count or len(cells)) - cells.index(text)}]"


class SourceReader:
    """Resolves sites, reading each file once. Files of one name are numbered in `sites`' order."""

    def __init__(self, sites: Iterable[Site | None] = ()) -> None:
        self._namesakes: dict[str, list[str]] = {}
        self._cell = functools.cache(_cell)
        for file in {site[0].co_filename: None for site in sites if site}:
            self._label(file)
        self._files: dict[str, Syntax] = {}
        # By id, because code objects from different files can be equal. The site is kept so
        # that the id stays taken.
        self._found: dict[tuple[int, int], tuple[Site, Source, ast.AST | None]] = {}

    def syntax(self, site: Site) -> Syntax:
        file = site[0].co_filename
        if file not in self._files:
            linecache.checkcache(file)  # it may have been edited and reloaded
            self._files[file] = _parse("".join(linecache.getlines(file)))
        return self._files[file]

    def source(self, site: Site | None) -> Source:
        return UNKNOWN if site is None else self._resolve(site)[1]

    def node(self, site: Site | None) -> ast.AST | None:
        """The expression, or augmented assignment, that was running."""
        return None if site is None else self._resolve(site)[2]

    def _label(self, file: str) -> str:
        if cell := self._cell(file):
            return cell
        name = os.path.basename(file) or UNKNOWN.file
        namesakes = self._namesakes.setdefault(name, [])
        if file not in namesakes:
            namesakes.append(file)
        return name if file == namesakes[0] else f"{name} ({namesakes.index(file) + 1})"

    def _resolve(self, site: Site) -> tuple[Site, Source, ast.AST | None]:
        code, offset = site
        key = id(code), offset
        if key not in self._found:
            first, last, start, stop = positions(code)[offset // 2]
            first = first or code.co_firstlineno
            syntax = self.syntax(site)
            is_edited = stop and syntax.ends and (last, stop) not in syntax.ends  # since it ran
            line = syntax.lines[first - 1] if first <= len(syntax.lines) and not is_edited else ""
            text, span = _mark(line, start, stop if last == first else None)
            file = code.co_filename
            function = "" if code.co_name == "<module>" else _short(code.co_qualname)
            source = Source(
                file=file,
                line=first,
                text=text,
                span=span,
                function=function,
                label=self._label(file),
            )
            candidates = syntax.by_end.get((last, stop), [])
            # For a method called on a later line, Python reports only the part from its name on.
            exact = [n for n in candidates if (n.lineno, n.col_offset) == (first, start)]
            calls = [n for n in candidates if isinstance(n, ast.Call)]
            self._found[key] = site, source, next(iter(exact or calls[-1:]), None)
        return self._found[key]


def _mark(line: str, start: int | None, stop: int | None) -> tuple[str, tuple[int, int]]:
    """The stripped line, and the byte offsets that Python reports as positions in it."""
    text, indent, raw = line.strip(), len(line) - len(line.lstrip()), line.encode()
    if start is None:
        return text, (0, 0)
    left, right = (len(raw[:at].decode(errors="ignore")) - indent for at in (start, stop))
    return text, (max(left, 0), max(min(right, len(text)), 0))


def _short(qualified: str) -> str:
    """ "Net.forward" from "make.<locals>.Net.forward"; comprehensions go by their function."""
    parts = qualified.split(".")
    while parts and parts[-1].startswith("<") and parts[-1] != "<lambda>":
        parts.pop()
    return ".".join(parts).rpartition("<locals>.")[2]
