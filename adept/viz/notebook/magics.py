"""`%backward` and `%graph`, and the recording behind them."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import traitlets
from IPython.core.compilerop import CachingCompiler
from IPython.core.error import UsageError
from IPython.core.magic import Magics, line_magic, magics_class, needs_local_scope, no_var_expand
from IPython.display import display

from adept.capturing.forward import excerpt_of_failure
from adept.capturing.freezing import Excerpt
from adept.capturing.logs.bounded import BoundedLog
from adept.capturing.naming.variables import Variables, live_variables
from adept.comparison.api import compare_against
from adept.diagnosis.api import check_model
from adept.records.collector import collector_paused
from adept.records.passes import Pass
from adept.viz.api import comparison_in, opening_step, pass_of, present, seed_of
from adept.viz.figure import Figure
from adept.viz.notebook.arguments import is_silenced, split
from adept.viz.notebook.errors import Errors, where
from adept.viz.notebook.reruns import on_rerun
from adept.viz.notebook.results import is_dropped
from adept.viz.options import Options
from adept.viz.presentation import Presentation
from adept.viz.widget import BackwardView

_ADVICE = "To keep more, raise `%config Adept.max_mib` or `%config Adept.max_ops`."
_VIEW_OPTIONS = {
    "-g": "gradient",
    "--gradient": "gradient",
    "-d": "depth",
    "--depth": "depth",
    "--inside": "inside",
    "--digits": "digits",
    "--direction": "direction",
    "--stage": "stage",
    "--model": "model",
    "--quiz": "quiz",
    "--steps": "steps",
    "--against": "against",
    "--wrt": "wrt",
    "--tangent": "tangent",
}
_FIGURE_OPTIONS = {
    "-o": "output",
    "--output": "output",
    "-s": "step",
    "--step": "step",
    "--theme": "theme",
    "--blank": "blank",
    "--color-by": "color-by",
}


@contextmanager
def _as_usage_errors() -> Iterator[None]:
    """Our errors say what to do, and a traceback through adept would only bury that."""
    try:
        yield
    except (TypeError, ValueError, RuntimeError, OSError, ImportError) as error:
        raise UsageError(str(error)) from None
    except KeyboardInterrupt:
        raise UsageError("Interrupted. Fewer open levels, as with -d 1, are quicker.") from None


@magics_class
class Adept(Magics):
    """Records what adept computes, for `%backward` and `%graph`."""

    max_mib = traitlets.Float(
        256, min=0, help="MiB of values and gradients that the recording alone may keep alive."
    ).tag(config=True)
    max_ops = traitlets.Int(100_000, min=0, help="How many ops the recording keeps.").tag(
        config=True
    )

    def __init__(self, shell: Any) -> None:
        self.log = BoundedLog(0, 0, _ADVICE)
        self.errors = Errors(self.log)
        self._last_opened: Callable[[], Pass | None] = lambda: None
        super().__init__(shell)
        self._apply_limits()

    @traitlets.observe("max_mib", "max_ops")
    def _apply_limits(self, change: object = None) -> None:
        self.log.max_bytes = int(min(sys.maxsize, self.max_mib * 2**20))  # it may be inf
        self.log.max_ops = self.max_ops
        self.log.trim()

    @no_var_expand
    @needs_local_scope
    @line_magic
    def backward(self, line: str, local_ns: Mapping[str, Any] | None = None) -> BackwardView:
        """Step through a backward pass. Looking changes no `.grad` and frees nothing.

        %backward loss          the pass from a tensor; any expression will do
        %backward loss --model net   also report each parameter of net that gets no gradient
        %backward y -g v        from a tensor that is not a scalar, starting with gradient v
        %backward               the last pass that ran
        %backward "bad.adept"   a saved pass, or a captured one
        %backward result        what adept.check_grads returned, at the first mistake
        %backward a --against b    coloured by difference from another loss, pass or dtype
        %backward y --quiz      ask for each step's gradient before showing it
        %backward trace --stage 1    back through a trace's backward: a second derivative
        %backward y --wrt x1    forward mode from x1; for a whole tensor, add --tangent v

        -d N opens N levels of modules and scopes. --direction is LR, TB, RL or BT.
        --steps lines makes one step of each source line or scope.
        """
        expression, options = split(line, _VIEW_OPTIONS)
        root = self._evaluate(expression, local_ns)
        shown = self._present(expression, root, options, local_ns, to_step=True)
        with _as_usage_errors(), collector_paused():
            view = BackwardView(shown, opening_step(root, shown))
        if is_dropped():
            on_rerun(self.shell, view.close)
            if not is_silenced(line):
                display(view)
        return view

    @no_var_expand
    @needs_local_scope
    @line_magic
    def graph(self, line: str, local_ns: Mapping[str, Any] | None = None) -> Figure | None:
        """The still picture of a backward pass.

        %graph loss                 show it
        %graph loss -o graph.svg    save it too: .svg, .dot, .html, .png, .pdf or .adept
        %graph loss -o trace.tex    save its table: .tex, .md or .csv
        %graph loss -s 2            as it is after step 2
        %graph                      the last pass that ran; after an error, the graph up to it

        It takes the options of %backward, --theme light or dark, and --color-by step, gradient or
        device.
        """
        expression, options = split(line, _VIEW_OPTIONS | _FIGURE_OPTIONS)
        root = self._evaluate(expression, local_ns)
        shown = self._present(expression, root, options, local_ns, to_step=False)
        step = self._evaluate(options.get("step"), local_ns)
        with _as_usage_errors():
            theme, colour = options.get("theme", "light"), options.get("color-by", "step")
            figure = Figure(shown, step, theme, colour, follows_page="theme" not in options)
            if "output" in options:
                assert self.shell is not None
                figure.save(self.shell.var_expand(options["output"]).strip("\"'"))
        if is_silenced(line):
            return None
        if is_dropped() and "output" not in options:
            display(figure)
        return figure

    def _present(
        self,
        expression: str,
        root: Any,
        options: Mapping[str, str],
        names: Mapping[str, Any] | None,
        *,
        to_step: bool,
    ) -> Presentation:
        gradient, depth, stage, digits, model = (
            self._evaluate(options.get(name), names)
            for name in ("gradient", "depth", "stage", "digits", "model")
        )
        wrt, tangent = options.get("wrt"), self._evaluate(options.get("tangent"), names)
        if isinstance(root, str | os.PathLike | Pass):  # its tensors have names, not variables
            wrt = wrt and wrt.strip("'\"")
        else:
            wrt = self._evaluate(wrt, names)
        other = self._evaluate(options.get("against"), names)
        variables = live_variables(self._namespace(names))
        with _as_usage_errors(), collector_paused():
            if "against" in options:
                if not expression:
                    raise UsageError("--against needs a pass, as in `%backward a --against b`.")
                root, other = (
                    pass_of(x, gradient, None, to_step=True, variables=variables)
                    if getattr(x, "requires_grad", False)
                    and (gradient is not None or x.numel() == 1)
                    else x
                    for x in (root, other)
                )
                gradient = None
                root = compare_against(root, other, expression, options["against"])
            if expression:
                seed, steps_back = seed_of(root, gradient, wrt), to_step or wrt is not None
                record = pass_of(
                    root, seed, stage, to_step=steps_back, variables=variables, model=model
                )
                self._last_opened = weakref.ref(record)
            elif gradient is not None:
                raise UsageError("-g needs a tensor to start from, as in `%backward y -g v`.")
            elif stage is not None:
                raise UsageError("--stage needs a trace, as in `%backward trace --stage 1`.")
            else:
                record = self._latest(variables, model, to_step=to_step)
            asked = Options(
                depth=depth,
                direction=options.get("direction", "LR"),
                inside=options.get("inside", "").strip("'\""),
                digits=Options.digits if digits is None else digits,
                steps=options.get("steps", "ops").strip("'\""),
                blank="blank" in options and "quiz" not in options,
                quiz="quiz" in options,
                is_figure=not to_step,
                comparison=comparison_in(root),
            )
            return present(record, asked, wrt, tangent)

    def _latest(self, variables: Variables, model: Any, *, to_step: bool) -> Pass:
        """What a bare magic opens. It prints what that is, where one might expect another."""
        log, failure = self.log, self.log.failure
        if log.catch_up:
            log.catch_up()
        if not to_step and self.errors.is_latest:
            assert failure is not None and failure.call is not None
            record = excerpt_of_failure(log, variables).freeze()
            what = f"the way to the error in {where(failure.call.site)}"
            caption = self.errors.caption(failure, failure.call.order, what)
        elif log.passes:
            last = log.passes[-1]
            check_model(model, model)
            record = Excerpt(last, [log], variables).freeze(model)
            what = f"the last backward pass, from {where(last.site)}"
            caption = self.errors.caption(last.failure, last.order, what)
        elif opened := self._last_opened():
            record, caption = opened, "No backward pass has run. This is the last that you opened."
        else:
            raise UsageError(
                "No backward pass is in the recording. Name a tensor, as in `%backward loss`. "
                + (log.overflow_advice or "")
            )
        if caption:
            print(caption)
        return record

    def _namespace(self, names: Mapping[str, Any] | None) -> dict[str, Any]:
        assert self.shell is not None
        return {**self.shell.user_ns, **(names or {})}

    def _evaluate(self, text: str | None, names: Mapping[str, Any] | None) -> Any:
        if not text:
            return None
        if text.endswith(".adept"):  # a path, which needs no quotes after -o either
            return text
        assert self.shell is not None
        try:
            # Cached like a cell, so that ops in the expression have their source.
            file = CachingCompiler().cache(text, self.shell.displayhook.prompt_count)
            return eval(compile(text, file, "eval"), self._namespace(names))
        except SyntaxError:
            raise UsageError(f"{text!r} is not a Python expression. See `%backward?`.") from None
        except NameError as error:
            raise UsageError(
                f"{error}. Check the spelling, or run the cell that defines it."
            ) from None
