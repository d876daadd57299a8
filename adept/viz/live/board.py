"""The charts of a run and the words above them, as the widget's markup or as one SVG file."""

from __future__ import annotations

import functools
import math
import textwrap
from collections.abc import Sequence

from adept.diagnosis.loops.examiner import Sighting
from adept.records.folders import code_without_folders
from adept.viz import assets
from adept.viz.draw.picture import document
from adept.viz.draw.text import label
from adept.viz.formatting import wording
from adept.viz.formatting.markup import Markup, join, tag
from adept.viz.formatting.palette import SANS
from adept.viz.live.charts import MOST_LINES, Chart, Curve, Run, heat_chart, line_chart
from adept.viz.live.history import Fault, History
from adept.viz.panels.parts import link

_COLUMN = 500


class Board:
    def __init__(
        self,
        history: History,
        sightings: Sequence[Sighting],
        model: str,
        state: str,
        problem: str | None,
    ) -> None:
        self._history, self._sightings, self._model = history, sightings, model
        self._run = _run_of(history)
        self._status = f"{state} · {wording.counted(history.count, 'iteration')}"
        self._alert: tuple[str, str, str] | None = None  # role, title, text
        if history.fault is not None:
            title = f"Iteration {history.fault.iteration:,} went non-finite"
            self._alert = "bad", title, _describe(history.fault)
        elif problem is not None:
            self._alert = "warn", "Nothing to show", problem

    @property
    def description(self) -> str:
        titles = [self._alert[1]] if self._alert else []
        titles += [each.report.evidence.title for each in self._sightings]
        return ". ".join([f"{self._model} · {self._status}", *titles])

    def heading(self) -> Markup:
        return join(tag("b", self._model), " ", tag("span", self._status))

    def html(self, has_buttons: bool = True) -> Markup:
        banner = None
        if self._alert is not None:
            role, title, text = self._alert
            words = tag("p", tag("b", title), " ", text)
            banner = tag("div", words, class_=f"adept-banner adept-{role}")
        findings = (_banner(x, at if has_buttons else None) for at, x in enumerate(self._sightings))
        banner = join(banner, findings)
        if not self._history.count:
            return banner
        # The browser cannot tell its width while the cell runs, so its style sheet chooses.
        charts = (
            _inline(self._wide_loss, "adept-watch-wide"),
            _inline(self._loss(_COLUMN), "adept-watch-narrow"),
            *map(_inline, [*self._layers, *self._logged]),
        )
        footer = tag("div", tag("p", self._footnote()), class_="adept-footer")
        return join(banner, tag("div", charts, class_="adept-watch-charts"), footer)

    def above_a_pass(self) -> Markup:
        """The widget's look, for the top of an exported page."""
        toolbar = tag("div", self.heading(), class_="adept-toolbar")
        panel = tag(
            "div", toolbar, self.html(False), class_="adept-watch", style="margin-bottom:16px"
        )
        return join(tag("style", Markup(assets.read("watch.css"))), panel)

    def drawing(self) -> str:
        """The SVG file, before it has a theme."""
        parts, y = [label(f"{self._model} · {self._status}", 14, 24, 13, bold=True)], 32.0
        alerts = [(self._alert[0], ". ".join(self._alert[1:]))] if self._alert else []
        alerts += [(_tone(x), f"{x.report.finding.message}{_when(x)}") for x in self._sightings]
        for role, text in alerts:
            for line in textwrap.wrap(text, 140):
                parts.append(label(line, 14, y + 12, 12.5, role))
                y += 18
            y += 4
        if self._history.count:
            logged = self._logged
            pairs = (logged[at : at + 2] for at in range(0, len(logged), 2))
            for row in ([self._wide_loss], self._layers, *pairs):
                for at, chart in enumerate(row):
                    parts.append(tag("g", chart.body, transform=f"translate({at * _COLUMN} {y})"))
                y += row[0].height
            parts.append(label(self._footnote(), 14, y + 8, 10.5, "muted"))
        return document(join(parts), 2 * _COLUMN, y + 18, self.description)

    def _loss(self, width: float) -> Chart:
        return line_chart("Loss", [Curve("", self._history.loss)], self._run, width, 180)

    @functools.cached_property
    def _wide_loss(self) -> Chart:
        return self._loss(2 * _COLUMN)

    @functools.cached_property
    def _logged(self) -> list[Chart]:
        own = self._history.logged.items()
        return [line_chart(name, [Curve("", x)], self._run, _COLUMN, 160) for name, x in own]

    @functools.cached_property
    def _layers(self) -> list[Chart]:
        layers = [x for x in self._history.layers.all if x.gradient_norm.latest is not None]
        groups = {
            "Gradient norm": [Curve(each.title, each.gradient_norm) for each in layers],
            "Update-to-weight ratio": [Curve(each.title, each.update_ratio) for each in layers],
        }
        if len(layers) > MOST_LINES:
            return [heat_chart(*group, self._run, _COLUMN) for group in groups.items()]
        return [line_chart(*group, self._run, _COLUMN, 220) for group in groups.items()]

    def _footnote(self) -> str:
        layers = self._history.layers.all
        idle = [each.name for each in layers if each.gradient_norm.latest is None]
        note = "Every iteration is checked for inf and NaN; the layers are measured at some."
        if self._run.iterations < self._history.count:
            note += " Nothing was finite after these charts end."
        if 0 < len(idle) < len(layers):
            note += f" No gradient reached {_listed(idle)}."
        return note


def _run_of(history: History) -> Run:
    """All the iterations, less a long tail in which nothing was finite."""
    count = max(history.count, (history.jump or 0) + 1)  # it may have stopped before backward
    if history.fault is None:
        return Run(count, history.jump)
    count = max(count, history.fault.iteration + 1)
    curves = [history.loss, *history.logged.values()]
    curves += [s for each in history.layers.all for s in (each.gradient_norm, each.update_ratio)]
    if any(s.latest is not None and math.isfinite(s.latest) for s in curves):
        return Run(count, history.fault.iteration)
    end = max([history.fault.iteration, *(at for s in curves for at in s.faults.values())])
    return Run(min(end + end // 10 + 2, count), history.fault.iteration)


def _banner(sighting: Sighting, position: int | None) -> Markup:
    (finding, evidence), action = sighting.report, None
    line = finding.source and finding.source.text and code_without_folders(finding.source.text)
    told = tag("b", f"{evidence.title}:"), " ", evidence.detail, _when(sighting)
    if position is not None and sighting.shown is not None:
        action = link(f"Show iteration {sighting.iteration:,}", data_finding=position)
    words = tag("p", told, tag("code", line) if line else None)
    return tag("div", words, action, class_=f"adept-banner adept-{_tone(sighting)}")


def _tone(sighting: Sighting) -> str:
    return "bad" if sighting.report.evidence.is_error else "warn"


def _when(sighting: Sighting) -> str:
    first = sighting.report.finding.iteration
    return "" if first is None else f" First seen at iteration {first:,}."


def _inline(chart: Chart, css_class: str | None = None) -> Markup:
    return tag(
        "svg",
        chart.body,
        class_=css_class,
        viewBox=f"0 0 {chart.width:g} {chart.height:g}",
        font_family=SANS,
        role="img",
        aria_label=f"{chart.title} by iteration",
    )


def _describe(fault: Fault) -> str:
    if fault.loss is not None and not math.isfinite(fault.loss):
        return f"The loss was {wording.number(fault.loss)}, so look in the forward pass."
    loss = "" if fault.loss is None else f", although the loss was {wording.number(fault.loss)}"
    where = _listed([layer.name for layer in fault.layers]) if fault.layers else "a tensor"
    return f"Backward sent inf or NaN to {where}{loss}."


def _listed(names: list[str]) -> str:
    if len(names) == 1:
        return f"layer {names[0]}"
    *first, last = names if len(names) <= 4 else [*names[:3], f"{len(names) - 3:,} more"]
    return f"layers {', '.join(first)} and {last}"
