"""Reading a magic's line: a Python expression, then options."""

from __future__ import annotations

import re
from collections.abc import Mapping

from IPython.core.error import UsageError

_TOKEN = re.compile(r"""
    "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'      # a string
    | [()\[\]{}]
    | (?<!\S) (?: \#.* | --?[a-z][a-z-]* (?=[\s=]|$) )  # a comment, or what may be an option
""", re.VERBOSE)  # fmt: skip


def is_silenced(line: str) -> bool:
    """Whether it ends in a semicolon, but for a comment."""
    comments = (token.start() for token in _TOKEN.finditer(line) if token[0].startswith("#"))
    return line[: next(comments, None)].rstrip().endswith(";")


_SWITCHES = (
    "blank",
    "quiz",
)  # options that take no value


def split(line: str, options: Mapping[str, str]) -> tuple[str, dict[str, str]]:
    """The expression, and each option's text by its name. `options` maps flags to names."""
    pieces, name, start, depth = {}, "", 0, 0
    for token in _TOKEN.finditer(line):
        text = token[0]
        depth += (text in "([{") - (text in ")]}")
        if text.startswith("#"):
            line = line[: token.start()]
            break
        if depth == 0 and text.startswith("--") and text not in options:
            raise UsageError(f"Unknown option {text}. The options are {', '.join(options)}.")
        if depth == 0 and text in options:
            pieces[name] = line[start : token.start()]
            name, start = options[text], token.end()
    pieces[name] = line[start:].rstrip("; ")
    found = {name: text.strip().removeprefix("=").strip() for name, text in pieces.items()}
    expression = found.pop("")
    for name, text in found.items():
        if name in _SWITCHES:  # what follows one can only be the expression
            found[name], expression = "", f"{expression} {text}".strip()
        elif not text:
            raise UsageError(f"--{name} needs a value after it.")
    if not expression and found:  # the options came first
        last = list(found)[-1]
        head, _, tail = found[last].rpartition(" ")
        if head and tail.isidentifier() and last != "gradient":
            found[last], expression = head.strip(), tail
    return expression, found
