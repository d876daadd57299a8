"""The viewer as one HTML file, which needs no kernel and no network."""

from __future__ import annotations

import json

from adept.viz import assets, search
from adept.viz.formatting.markup import Markup, tag
from adept.viz.presentation import Presentation


def html(shown: Presentation, step: int | None, theme: str, colour: str) -> str:
    directions = [shown]
    if shown.model.has_backward:
        directions.append(shown.changed(backward=not shown.timeline.is_backward))
    scenes = [
        each.for_browser(offline=True)
        | {"targets": search.targets(each.model, each.outline, each.timeline.is_backward)}
        for each in directions
    ]
    data = json.dumps({"scenes": scenes, "step": step or 0, "colour": colour})
    head = tag(
        "head",
        Markup('<meta charset="utf-8"><meta name="viewport" content="width=device-width">'),
        tag("title", shown.description),
        tag("style", Markup(assets.styles() + "body{margin:16px;background:var(--adept-page)}")),
    )
    body = tag(
        "body",
        # With no "<" in it, nothing in the data can end the element.
        tag(
            "script", Markup(data.replace("<", "\\u003c")), type="application/json", id="adept-data"
        ),
        tag("script", Markup(assets.read("page.js")), type="module"),
        class_="adept-themed",
    )
    return f"<!doctype html>{tag('html', head, body, lang='en', data_theme=theme)}"
