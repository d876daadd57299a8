"""Taking the folders out of text that is shown, since a page or a notebook gets passed on."""

from __future__ import annotations

import re

_PATH = re.compile(r"""
    (?: (?<=://) /+  # where an absolute path begins: in an address, or
      | (?: (?<![\w.…/\\<>)\]}]) | (?<=\\[nt]) | (?<=(?<![\w)\]])-[A-Za-z]) )  # also after a flag
        (?: ~?/ | [A-Za-z]:[/\\]+ | \\\\+(?=[\w.$-]+\\) ) )
    (?: (?: (?!\ ) (?: [^\s/\\'"] | (?<=\w)'(?=\w) | \ +(?=[^\s/\\~]) )+ [/\\]+ )+  # its folders
      | (?=[^\W\d]\w\w) )  # or it is just one
    (?P<last> [^/\\'"\n]*(?=['"]) | [^\s/\\'"]* )
""", re.VERBOSE)  # fmt: skip
_FILE_NAME = re.compile(r"\S\.[A-Za-z]")
STRING_OR_COMMENT = re.compile(r'''
    """[\s\S]*?""" | \'\'\'[\s\S]*?\'\'\' | "(?:\\.|[^"\\\n])*"? | '(?:\\.|[^'\\\n])*'? | \#.*
''', re.VERBOSE)  # fmt: skip


def without_folders(text: str) -> str:
    """`text`, with "…/x.npy" for "/home/ada/x.npy", and "…" for the path of a folder."""

    def brief(path: re.Match[str]) -> str:
        return f"…/{path['last']}" if _FILE_NAME.search(path["last"]) else "…"

    return _PATH.sub(brief, text)


def code_without_folders(code: str) -> str:
    """The same for the strings and comments in Python source. Elsewhere a slash divides."""
    if "/" not in code and "\\" not in code:
        return code
    return STRING_OR_COMMENT.sub(lambda found: without_folders(found[0]), code)
