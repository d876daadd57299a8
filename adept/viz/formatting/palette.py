"""Colours by role. No meaning rests on telling red from green, or on colour alone."""

from __future__ import annotations

import functools
import re

# role: (light, dark)
_ROLES = {
    "page": ("#ffffff", "#17181d"),
    "canvas": ("#fafafc", "#111216"),
    "card": ("#ffffff", "#1f2128"),
    "quiet": ("#f4f5f7", "#1a1b21"),
    "ink": ("#1b2030", "#e8eaf0"),
    "muted": ("#626b7e", "#9ba3b4"),
    "line": ("#d5d9e0", "#3a3e4a"),
    "edge": ("#aab1c0", "#5b6273"),
    "chip": ("#e9ecf1", "#2e313b"),
    "accent": ("#6644f5", "#a993ff"),
    "on-accent": ("#ffffff", "#16102e"),
    "accent-soft": ("#b3a4fb", "#6a5bb0"),
    "accent-wash": ("#f1eeff", "#292344"),
    "mark": ("#e0d9ff", "#43397a"),
    "bad": ("#c81552", "#ff7aa5"),
    "bad-soft": ("#f3b9cc", "#7a3048"),
    "bad-wash": ("#fff0f4", "#361722"),
    "warn": ("#7a5200", "#f2c661"),
    "warn-soft": ("#fbd97e", "#7a5f1c"),
    "warn-wash": ("#fff6e0", "#33290f"),
    "not-finite": ("#1b2030", "#b8004a"),
    "gpu0": ("#07704f", "#5fdcb0"),
    "gpu0-wash": ("#d9f5ea", "#14382d"),
    "gpu1": ("#8a4b00", "#ffbd70"),
    "gpu1-wash": ("#ffe9cf", "#42290c"),
    "gpu2": ("#0b5cab", "#86c0ff"),
    "gpu2-wash": ("#dcecff", "#132d4a"),
}
THEMES = {
    theme: {role: colours[column] for role, colours in _ROLES.items()}
    for column, theme in enumerate(("light", "dark"))
}

# No font is embedded, so these all have the widths that `draw.text` assumes.
SANS = "Helvetica, Arial, 'Liberation Sans', sans-serif"
MONO = "Menlo, 'DejaVu Sans Mono', Consolas, 'Liberation Mono', monospace"

DARK_PAGES = (
    'body[data-jp-theme-light="false"]',
    "body.vscode-dark",
    "body.vscode-high-contrast:not(.vscode-high-contrast-light)",  # the light one has both
    'html[data-theme="dark"]',
    'html[theme="dark"]',  # Colab
    "body.theme-dark",  # Voilà
    ".marimo .dark",
)


@functools.cache
def paint(role: str) -> str:
    """A colour that follows the page's theme, until `resolve` fixes it."""
    return f"var(--adept-{role})"


def resolve(markup: str, theme: str) -> str:
    """`markup` with plain colours. Users' text cannot match, as its quotes are escaped."""
    colours = THEMES[theme]
    return re.sub(
        r'(fill|stroke)="var\(--adept-([\w-]+)\)"', lambda m: f'{m[1]}="{colours[m[2]]}"', markup
    )


def variables(theme: str) -> str:
    """The declarations behind `paint`."""
    return "".join(f"--adept-{role}:{colour};" for role, colour in THEMES[theme].items())


def stylesheet() -> str:
    """The variables behind `paint`, for light and dark pages."""
    light, dark = variables("light"), variables("dark")
    in_dark = ",".join(f"{page} .adept-themed" for page in DARK_PAGES)
    fonts = f"--adept-sans:{SANS};--adept-mono:{MONO};"
    return f".adept-themed{{{light}{fonts}color-scheme:light}}{in_dark}{{{dark}color-scheme:dark}}"
