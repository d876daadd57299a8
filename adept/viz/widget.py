"""The step-through widget: a thin shell that sends a Presentation and answers questions."""

from __future__ import annotations

import io
import json
import os
import tempfile
import threading
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import traitlets

from adept.records.collector import collector_paused
from adept.records.folders import without_folders
from adept.records.tables import Value
from adept.viz import ahead, assets, places, search, touching
from adept.viz.experiment import Experiment
from adept.viz.export import outputs, still
from adept.viz.figure import Figure, check_step
from adept.viz.model.numbers import Ref
from adept.viz.notebook.stills import WidgetWithStill
from adept.viz.panels import answers
from adept.viz.panels.curve import curve
from adept.viz.presentation import Presentation
from adept.viz.scene import folding
from adept.viz.scene.groups import Group
from adept.viz.sidebar import questions as sidebar
from adept.viz.table.table import WRITERS

Reply = dict[str, Any]
_TRAITS = {"step": "step", "selected": "_selected", "inside": "_inside"}


def _encode(shown: Presentation, experiment: Experiment, serial: int) -> bytes:
    """With its `serial`, a scene is news to the page even if Python has sent the same before."""
    own = {"serial": serial, "edition": experiment.edition}
    scene = shown.for_browser() | own | {"touch": touching.offer(shown.model, experiment)}
    return json.dumps(scene, separators=(",", ":"), check_circular=False).encode()


def _zipped_slides(figure: Figure) -> bytes:
    packed = io.BytesIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for path in figure.save_steps(folder):
            archive.write(path, path.name)
    return packed.getvalue()


def as_message(error: BaseException) -> str:
    """An error, for the page."""
    if isinstance(error, KeyboardInterrupt):
        return "Interrupted."
    quoted = isinstance(error, KeyError) and error.args
    return without_folders(str(error.args[0] if quoted else error)) or type(error).__name__


class BackwardView(WidgetWithStill):
    """Steps through a backward pass in a notebook. It is an ipywidget, and fits in their boxes.

    `step` is the cursor, from 0 (only the seed is set) to `steps`; it follows the browser both
    ways. Get a view from `%backward` or `adept.viz.backward`; the constructor is not public.
    """

    _esm = traitlets.Unicode(assets.read("widget.js")).tag(sync=True)
    _css = traitlets.Unicode(assets.styles()).tag(sync=True)
    _anywidget_id = traitlets.Unicode(f"{__name__}.BackwardView").tag(sync=True)
    _scene = traitlets.Bytes().tag(sync=True)  # JSON; as bytes it is not escaped a second time
    _selected = traitlets.Int(-1).tag(sync=True)
    _inside = traitlets.Int().tag(sync=True)  # the number of the group on show
    steps = traitlets.Int(read_only=True, help="How many steps the pass has.")
    step = traitlets.Int(help="How many steps have run.").tag(sync=True)

    def __init__(self, shown: Presentation, step: int = 0, /) -> None:
        self._presentation: Presentation | None = shown
        self._sent = shown  # what the page has, whose numbers are out of date during a drag
        self._experiment = Experiment(shown.model.original)
        self._colour, self._serial = "step", 0
        # With subshells, the browser's messages arrive on another thread than the user's code.
        self._lock = threading.RLock()
        super().__init__(_scene=_encode(shown, self._experiment, 0), _inside=shown.inside.number)
        self.set_trait("steps", shown.timeline.count)
        self.step = step
        self.on_msg(BackwardView._on_message)

    def add_traits(self, **traits: Any) -> None:
        """anywidget would make a class for each widget, to add traits that this one has."""
        if new := {name: trait for name, trait in traits.items() if not self.has_trait(name)}:
            super().add_traits(**new)

    @traitlets.validate("step")
    def _check_step(self, proposal: Any) -> int:
        try:
            check_step(proposal["value"], self.steps)
        except ValueError as error:
            raise traitlets.TraitError(str(error)) from None
        return int(proposal["value"])

    @property
    def _shown(self) -> Presentation:
        if self._presentation is None:
            raise RuntimeError("This view is closed. Open another with %backward.")
        if self._presentation.inside.number != self._inside:  # the page has gone elsewhere
            inside = self._presentation.outline.groups[self._inside]
            self._presentation = self._presentation.changed(inside=inside)
        if self._presentation.model.original is not self._experiment.record:
            self._presentation = self._presentation.with_numbers_of(self._experiment.record)
            self._inside = self._presentation.inside.number
        return self._presentation

    @property
    def selected(self) -> Any:
        """The selected tensor, whole, as it was in the forward pass; None if none is selected.

        Its `.grad` is the gradient at the current step. It raises if either was not kept whole.
        """
        if self._selected < 0:
            return None
        with self._lock:
            model = self._shown.model
            value = model.record.values[self._selected]
            stage = model.flow.stage_at(value, self.step) if self._shown.timeline.is_backward else 0
            own = model.numbers.array(Ref("value", value))
            gradient = model.numbers.array(Ref("gradient", value, stage)) if stage else None
        if own is None:
            raise RuntimeError(
                f"The value of {model.name(value)} was not kept whole. {model.record.advice}"
            )
        if stage and gradient is None:
            raise RuntimeError(
                f"The gradient of {model.name(value)} was not kept whole. {model.record.advice}"
            )
        if model.record.evaluator is None:
            raise RuntimeError("This pass's tensors are not to be had here. Use `Pass.value`.")
        return model.record.evaluator.tensor(model.name(value), own, gradient)

    def select(self, name: str) -> None:
        """Select a tensor by its name, or part of it, and show the group that it is in."""
        with self._lock:
            self._reveal(search.find(self._shown.model, name))

    def enter(self, path: str) -> None:
        """Show one group by itself, such as "blocks.3.attn"; or with "", the whole model."""
        with self._lock:
            group = folding.to_enter(self._shown.outline, path)
            self._enter(places.group_for(self._shown, {"group": group.number}))

    def expand(self, name: str) -> None:
        """Open a module, scope or other group in place, such as "blocks.0"."""
        with self._lock:
            self._expand(folding.named(self._shown.outline, name))

    def collapse(self, name: str) -> None:
        """Fold a module, scope or other group into one card."""
        with self._lock:
            self._collapse(folding.named(self._shown.outline, name))

    def set(self, name: str, value: Any) -> None:
        """Show the pass for another value of an input, such as "x1" or the element "W[0, 1]".

        The notebook's tensors stay as they are. It raises if the program would go another way.
        """
        self._touch(lambda experiment: experiment.set(name, value))

    def descend(self, rate: float) -> None:
        """Show the pass after a step of gradient descent on all the inputs that get a gradient."""
        shown = self._shown
        if shown.model.options.quiz and (not shown.timeline.is_backward or self.step < self.steps):
            raise ValueError("Descend would give answers away. Finish the quiz's last step first.")
        self._touch(lambda experiment: experiment.descend(rate))

    def reset(self) -> None:
        """Show the pass as it ran."""
        self._touch(Experiment.reset)

    def save(self, path: str | os.PathLike[str], *, theme: str = "light") -> None:
        """Save the picture as it is now: .svg, .dot, .html, .png or .pdf; or the pass: .adept."""
        with self._lock:
            is_table = Path(path).suffix.lower()[1:] in WRITERS
            Figure(self._shown, None if is_table else self.step, theme, self._colour).save(path)

    def close(self) -> None:
        """Remove the widget, and let go of the pass that it holds."""
        layout = self._trait_values.get("layout") if self.comm is not None else None
        super().close()
        self._presentation, self._scene = None, b""
        for name in ("_experiment", "_sent"):
            self.__dict__.pop(name, None)  # it may be closed twice
        if layout is not None:
            layout.close()

    def _stand_in(self) -> dict[str, str]:
        with self._lock:
            drawing = still.drawing(self._shown.still.current, None, "step")
            return outputs.stand_in(drawing, self._shown.description, self._still)

    def __repr__(self) -> str:
        shown = self._presentation
        return f"<BackwardView: {'closed' if shown is None else shown.description}>"

    def _show(self, shown: Presentation) -> None:
        self._serial += 1
        scene = _encode(shown, self._experiment, self._serial)
        turned = shown.timeline.is_backward != self._shown.timeline.is_backward
        with self.hold_sync():
            self._presentation = self._sent = shown
            self._scene, self._inside = scene, shown.inside.number
            self.set_trait("steps", shown.timeline.count)
            self.step = 0 if turned else self.step

    def _touch(self, change: Callable[[Experiment], None]) -> None:
        with self._lock, collector_paused():
            self._presentation = self._shown  # which raises if the view is closed
            change(self._experiment)
            self._show(self._shown)

    def _drag(self, request: Reply) -> Reply:
        """Until the drag ends, nothing is laid out again."""
        shown = self._shown if self._presentation is None else self._sent  # raises if closed
        experiment = self._experiment
        value = touching.asked_input(shown.model, experiment, request)
        try:
            experiment.set_element(value, request["element"], request["number"])
        finally:  # if the last value is refused, the page still needs all of the one before
            if request["isFinal"]:
                self._show(self._shown)
        if request["isFinal"]:
            return {}
        canvas = shown.canvas(shown.outline.groups[request["group"]])
        return {"frame": touching.frame(canvas, experiment, request, self._colour)}

    def _expand(self, groups: list[Group]) -> None:
        shown = self._shown
        opened = folding.expanded(shown.outline, shown.opened, groups)
        around = [set(shown.outline.ancestors(group)) for group in groups]
        inside = (
            shown.inside if any(shown.inside in each for each in around) else shown.outline.root
        )
        if opened != shown.opened or inside is not shown.inside:
            self._show(shown.changed(opened, inside=inside))

    def _enter(self, group: Group) -> None:
        self._show(self._shown.changed(inside=group))

    def _collapse(self, groups: list[Group]) -> None:
        shown = self._shown
        folded = shown.changed(folding.collapsed(shown.opened, groups))
        around = [
            each
            for each in (shown.inside, *shown.outline.ancestors(shown.inside))
            if each in groups
        ]
        self._show(folded.changed(inside=folded.home(around[-1])) if around else folded)

    def _reveal(self, value: Value) -> None:
        shown, model = self._shown, self._shown.model
        cards = shown.current.scene.cards
        if not any(card.value is value and card.group is None for card in cards):
            self._enter(places.group_with(shown, value))
        self._selected = model.value_ids[value]

    def _on_message(self, message: Reply, buffers: Any) -> None:
        """The browser's state comes this way too: its trait changes get lost after an await."""
        with self._lock:
            if "state" in message:
                self._take_state(message["state"], message["serial"])
                return
            reply: Reply = {"id": message["id"]}
            try:
                reply |= self._handle(message["request"])
            except (Exception, KeyboardInterrupt) as error:
                reply["error"] = as_message(error)
            content = reply.pop("content", None)
            plain = json.loads(json.dumps(reply))  # marimo would send Markup as an object
            self.send(plain, None if content is None else [content])

    def _take_state(self, state: Reply, serial: int) -> None:
        """It has only what the page changed, so that it cannot undo what Python just did."""
        self._colour = state.get("colour", self._colour)
        traits = {name: state[key] for key, name in _TRAITS.items() if key in state}
        if serial != self._serial:
            traits.pop("_inside", None)
        if "step" in traits:
            traits["step"] = min(traits["step"], self.steps)
        with self._lock_property(**traits), self.hold_trait_notifications():  # no echo
            for name, value in traits.items():
                setattr(self, name, value)

    def _handle(self, request: Reply) -> Reply:
        if request["kind"] == "set":
            with collector_paused():
                return self._drag(request)
        shown = self._shown
        model, groups = shown.model, shown.outline.groups
        commands: dict[str, Callable[[], None]] = {
            "collapse": lambda: self._collapse([groups[request["group"]]]),
            "descend": lambda: self.descend(request["rate"]),
            "reset": self.reset,
            "mode": lambda: self._show(shown.changed(backward=request["mode"] == "backward")),
        }
        kind = request["kind"]
        if kind == "ask":
            return {"answers": answers.answer(model, request["question"])}
        if kind == "curve":
            value = touching.asked_input(model, self._experiment, request)
            return {"html": curve(model, self._experiment, value, request["element"])}
        if kind == "sidebar":
            return {"answers": sidebar.answer(model, shown.outline, request["question"])}
        if kind == "canvases":
            group, held = places.group_for(shown, request["place"]), set(request["held"])
            wanted = shown.canvas(group).trail if request["withOuter"] else [group]
            canvases = [shown.canvas(x).for_browser() for x in wanted if x.number not in held]
            return {"group": group.number, "canvases": canvases}
        if kind == "explain":
            return {"answers": ahead.explain(shown.canvas(groups[request["group"]]))}
        if kind == "targets":
            return {"targets": search.targets(model, shown.outline, shown.timeline.is_backward)}
        if kind == "run":
            return {"step": search.run_until(model, request["condition"], request["step"])}
        if kind == "export":
            wanted = request["format"]
            step = None if wanted in WRITERS else request["step"]  # a table has all the steps
            figure = Figure(shown, step, "light", request["colour"])
            slides = {"zip": _zipped_slides, "deck": Figure._deck}.get(wanted)
            content = slides(figure) if slides else figure._encode(wanted)
            return {"content": content.encode() if isinstance(content, str) else content}
        commands[kind]()
        return {}
