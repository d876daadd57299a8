"""Following a loop of PyTorch's.

Recording every call would make a small model several times slower. So only the iterations that will
be examined are recorded. The others go on a `Tape`, and are measured through their leaves. Where
even that would be felt, and all is calm, the follower coasts: for a while it only collects losses.
"""

from __future__ import annotations

import functools
import math
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from adept.backend.devices import CPU
from adept.capturing.logs.entries import LoggedPass
from adept.capturing.runs.follower import Audience, Follower
from adept.capturing.runs.leaves import Leaf
from adept.graph.sites import Site, capture_site
from adept.pytorch import private
from adept.pytorch.backlog import backlog
from adept.pytorch.frames import warn
from adept.pytorch.framework import PYTORCH
from adept.pytorch.loops import hooks
from adept.pytorch.loops.coasting import (
    Coast,
    Looked,
    Pace,
    bad_loss_in_a_variable,
    is_the_main_one,
    look_at,
)
from adept.pytorch.loops.leaves import TorchLeaf, kept_of, leaves_behind, sum_of_norms
from adept.pytorch.loops.observer import Observer
from adept.pytorch.patches import WITH_FAST_PATHS
from adept.pytorch.session import active_session
from adept.pytorch.signatures import tensors_in
from adept.pytorch.twins import find_twin, name_members, name_scale, twin_of
from adept.records.iterations import Iteration, Vitals
from adept.records.tables import describe_error

_FIRST_RECORDED = 3  # passes
_MOST_EVALUATIONS = 4  # that are recorded between two of them
_LONGEST_PRELUDE = 48  # calls
_STALE_GRAPH = ("a second time", "modified by an inplace operation")

Call = Callable[..., Any]


class TorchFollower(Follower):
    """Each `run_` method is given one of PyTorch's functions, and the program's arguments to it."""

    def __init__(self, audience: Audience, max_bytes: int, *, has_begun: bool = True) -> None:
        """Without `has_begun`, the program may well be preparing its data for a long time yet."""
        private.check_version()
        super().__init__(audience, max_bytes, PYTORCH)
        self.is_busy = False  # inside a call of which nothing more is to be told
        self._has_begun = has_begun
        self._is_free = active_session() is not None  # all is recorded anyway, as in a notebook
        self._tapes_prelude = True  # what comes before the model, unless that loads each sample
        self._observer = Observer(self.recordings)
        self._tape = self._observer.tape
        self._is_continued = False  # whether the pass before was recorded too
        self._passes = self._evaluations = self._depth = 0
        self._models = weakref.WeakSet[Any]()  # the outermost that were called
        self._looked: Looked | None = None  # the pass that is running, if it ended a coast
        self._coast: Coast | None = None
        self._pace = Pace()
        self._step_frame: object = None
        self._has_warned = False
        self._first_node = private.next_node_number()

    def start(self) -> None:
        hooks.add(self)
        if self._has_begun:
            self._record(True)
        else:
            self._resume_tape()

    def stop(self) -> None:
        try:  # in this order, as a recording wraps some of the same functions
            self.pause_tape()
            self._observer.record(None)
        finally:
            hooks.remove(self)

    def close(self) -> None:
        self._guard(self.catch_up)
        if self._tape.has_graph:
            self._guard(self._observer.run_again)  # it may have stopped at its last loss
        elif self._pace.is_quick:
            self._guard(self._look_at_the_end)
        self._tape.clear()
        with PYTORCH.unobserved():
            super().close()

    def catch_up(self) -> None:
        coast = self._coast
        if coast is None:
            return
        losses, coast.losses, coast.room = coast.losses, [], coast.room - len(coast.losses)
        for count, loss in enumerate(losses, 1):
            has_next = count < len(losses)
            bare = functools.partial(Iteration, None, vitals=Vitals(loss, 0), has_next=has_next)
            self.end_backward(coast.route.leaves, coast.route.site, bare)
            if self._latest is not None:
                self._latest.update = self._update

    def refresh(self) -> None:
        with private.without_modes():
            super().refresh()

    def find_leaf(self, tensor: Any) -> Leaf | None:
        return self.leaves.get(find_twin(id(tensor)))

    def leaf_of(self, tensor: Any) -> Leaf:
        leaf = self.leaves.get(twin_of(tensor))
        if leaf is None:
            with private.without_modes():
                leaf = TorchLeaf(tensor)
            self.adopt(leaf.identity, leaf)
        return leaf

    def _label(self, leaves: Sequence[Leaf]) -> None:
        for model in list(self._models) if leaves else ():  # it may have gained a layer
            name_members(model)
        super()._label(leaves)

    # Forward

    def run_module(self, call: Call, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        if self._coast is not None:
            if module in self._models and module.training and torch.is_grad_enabled():
                return self._busy(call, module, *args, **kwargs)
            self._end_coast()
        tape, is_off = self._tape, False
        if not self._depth:
            is_off = self._before_model(module)
        elif not module.training:
            is_off = isinstance(module, WITH_FAST_PATHS)
        is_off = is_off and self._observer.is_taping
        if is_off:
            self.pause_tape()
        outer, depth = tape.modules, self._depth
        try:
            tape.modules, self._depth = (module, outer), depth + 1
            return call(module, *args, **kwargs)
        finally:
            tape.modules, self._depth = outer, depth
            if is_off and tape.calls:
                self._resume_tape()

    def _before_model(self, module: Any) -> bool:
        """Returns whether the call is to stay off the tape."""
        grad_enabled = torch.is_grad_enabled()
        if len(self._tape.calls) > _LONGEST_PRELUDE and not self._tape.has_graph:
            self._tapes_prelude = False
        if module not in self._models:
            self._models.add(module)
            self._guard(name_members, module)
        if not (grad_enabled and module.training):
            self._guard(self.on_forward, module, grad_enabled)
        if not grad_enabled:
            self._evaluations += 1
            is_wanted = self._observer.log is not None or bool(self.modes.unexplained)
            self._record(is_wanted and self._evaluations <= _MOST_EVALUATIONS)
            if not self._tape.has_graph:
                self._tape.clear()
            return True
        if self._observer.log is None and (self._evaluations or not self._has_begun):
            self._tapes_prelude |= not self._has_begun
            self._has_begun, self._evaluations = True, 0
            self._record(self._wants_recording())
        self._resume_tape()
        return not module.training and isinstance(module, WITH_FAST_PATHS)

    # Backward

    def run_backward(self, call: Call, *args: Any, **kwargs: Any) -> Any:
        if (coast := self._coast) is not None:
            is_usual = len(args) == 1 and not kwargs and capture_site() == coast.route.site
            if is_usual and type(args[0]) is torch.Tensor and args[0].numel() == 1:
                return self._run_coasting(call, args[0], coast)
            self._end_coast()
        roots = _argument(args, kwargs, 0, "tensors")
        inputs = _argument(args, kwargs, 4, "inputs") if kwargs else None
        return self._run_pass(call, args, kwargs, roots, inputs, adds=True)

    def run_grad(self, call: Call, *args: Any, **kwargs: Any) -> Any:
        self._end_coast()
        roots, inputs = _argument(args, kwargs, 0, "outputs"), _argument(args, kwargs, 1, "inputs")
        if not _argument(args, kwargs, 4, "create_graph"):
            return self._run_pass(call, args, kwargs, roots, inputs, adds=False)
        for tensor in tensors_in(inputs):
            if not isinstance(tensor, torch.nn.Parameter):
                self._guard(self._note_differentiated, tensor)
        return self._busy(call, *args, **kwargs)

    def _note_differentiated(self, tensor: Any) -> None:
        for each in leaves_behind([tensor], False):
            self.leaf_of(each).info.is_differentiated |= not isinstance(each, torch.nn.Parameter)

    def _run_pass(
        self, call: Call, args: Any, kwargs: Any, given: Any, inputs: Any, *, adds: bool
    ) -> Any:
        roots = [given] if type(given) is torch.Tensor else tensors_in(given)
        if not roots or private.is_transforming() or private.running_pass() != -1:
            return call(*args, **kwargs)
        self.pause_tape()
        self._forget_failed_step()
        begun = self._guard(self._begin_pass, roots, inputs, adds)
        try:
            results = self._busy(call, *args, **kwargs)
        except RuntimeError as error:
            if self._observer.log is not None and any(each in str(error) for each in _STALE_GRAPH):
                self._guard(self._end_failed_pass, roots[0])
            raise
        if begun is not None:
            pairs = None if adds else dict(zip(map(id, tensors_in(inputs)), results))
            self._guard(self._end_pass, roots, *begun, pairs)
        calls = len(self._tape.calls)
        self._tape.clear()
        self._passes, self._evaluations = self._passes + 1, 0
        self._record(self._wants_recording())
        self._consider_coasting(calls)
        if self._tapes_prelude and not self.run.optimizers:
            self._resume_tape()
        return results

    def _begin_pass(self, roots: list[Any], inputs: Any, adds: bool) -> tuple[Any, ...]:
        self.before_backward()
        tensors = leaves_behind(roots, self.gradients.is_following)
        if inputs is not None and (wanted := set(map(id, tensors_in(inputs)))):
            tensors = [each for each in tensors if id(each) in wanted]
        priors = None
        if self._observer.log is not None or self.audience.wants_weights():
            held = [each for each in tensors if adds and each.grad is not None]
            priors = {id(each): each.grad.detach().clone() for each in held}
        return tensors, priors, capture_site()

    def _end_pass(
        self,
        roots: list[Any],
        tensors: list[Any],
        priors: dict[int, Any] | None,  # None unless the layers are to be measured
        site: Site | None,
        results: dict[int, Any] | None,  # of `grad`, which leaves `.grad` alone
    ) -> None:
        backlog.catch_up()
        found = [(x, x.grad if results is None else results.get(id(x))) for x in tensors]
        found = [(x, gradient) for x, gradient in found if gradient is not None]
        if not found:
            return
        leaves, losses = [self.leaf_of(x) for x, _ in found], roots
        if torch.is_tensor(self.unscaled_loss):
            losses = [self.unscaled_loss]

        def make() -> Iteration:
            loss = sum([x.item() if not x.ndim else x.detach().sum().item() for x in losses]).real
            vitals = Vitals(float(loss), sum_of_norms([gradient for _, gradient in found]))
            iteration = Iteration(None, vitals=vitals)
            if priors is not None or not math.isfinite(loss + vitals.squares):
                before = priors or {}
                own = [g - before[id(x)] if id(x) in before else g for x, g in found]
                kept = [kept_of(gradient, priors is not None) for gradient in own]
                iteration.gradients = {leaf.info: x for leaf, x in zip(leaves, kept)}
            if self._observer.log is not None and self._observer.log.passes:
                iteration.recording = self.recordings.cut(backward := self._observer.log.passes[-1])
                iteration.is_partial = not self._is_continued and _has_unseen_calls(backward)
            elif self._looked is not None:
                iteration.recording, iteration.is_partial = self._looked, True
            elif len(roots) == 1:
                iteration.recover = lambda: self._observer.run_again(roots[0], site)
            return iteration

        objective = self.end_backward(leaves, site, make)
        if results is None:
            self.after_commit(leaves, objective)

    def _end_failed_pass(self, loss: Any) -> None:
        self.end_unfinished(PYTORCH.value_of(loss))

    # Coasting

    def _consider_coasting(self, calls: int) -> None:
        """After an ordinary pass. It waits for one that needs no second look at its weights."""
        pace, route, latest = self._pace, self.steady, self._latest
        pace.note_pass(calls)
        is_needed = self._observer.log or self.gradients.is_following or self.modes.is_resting
        if is_needed or self._passes < pace.coasts_from or not pace.is_quick or self._steps:
            return
        if route and route.counts and latest and not (latest.gradients or latest.is_scaled):
            ceiling = self.audience.calm_below(route.objective.info)
            if ceiling > 0 and is_the_main_one(route, self.run.passes):
                self._coast = Coast.along(route, self._passes, ceiling)

    def _run_coasting(self, call: Call, loss: Any, coast: Coast) -> None:
        number = loss.item()
        self.audience.allow(self.run.iterations + len(coast.losses))
        if not -math.inf < number <= coast.ceiling:
            self._end_coast(after_trouble=True)
            self._looked = self._guard(look_at, loss)
            try:
                self._run_pass(call, (loss,), {}, loss, None, adds=True)
            finally:
                self._looked = None
            return
        self._busy(call, loss)
        if not coast.has_sound_gradient():
            self._end_coast(after_trouble=True)
            tensors = [each for leaf in coast.route.leaves if (each := leaf.tensor()) is not None]
            self._guard(self._end_pass, [loss], tensors, None, coast.route.site, None)
            self._record(True)
            return
        coast.losses.append(number)
        if len(coast.losses) >= coast.room:
            self._end_coast()

    def _end_coast(self, *, after_trouble: bool = False) -> None:
        if self._coast is not None:
            self._passes += len(self._coast.losses)
            self._guard(self.catch_up)
            self._coast = None
            self._pace.start_again(self._passes, after_trouble)

    def _look_at_the_end(self) -> None:
        if (loss := bad_loss_in_a_variable(self._first_node)) is not None:
            losses = [(np.array(loss.item()), CPU)]
            last = Iteration(look_at(loss), losses, number=self.run.iterations)
            self.audience.take_unfinished(last, False)

    # The rest of the loop

    def begin_step(self, optimizer: Any, has_closure: bool) -> None:
        if self._coast is not None:
            if self._stepped() is optimizer and not has_closure:
                return
            self._end_coast()
        self.pause_tape()
        self._forget_failed_step()
        if not self._steps:
            self._step_frame = id(frame := sys._getframe(2)), frame.f_code
        self._guard(self.before_step, optimizer)

    def end_step(self, optimizer: Any) -> None:
        if self._coast is not None:
            if not self.count_usual_step(optimizer) and self._update is not None:
                self._note_step(optimizer, self._update.optimizer, self._update.source)
            return
        self._guard(self.after_step, optimizer)
        if self._tapes_prelude and not self._steps:
            self._resume_tape()

    def _forget_failed_step(self) -> None:
        """A step that raises never gets to its last hooks."""
        frame: Any = sys._getframe(1) if self._steps else None
        while frame is not None and (id(frame), frame.f_code) != self._step_frame:
            frame = frame.f_back
        if frame is None:
            self._steps, self.gradients.stepping = [], None

    def run_zero_grad(self, call: Call, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (self.gradients.is_following or self._observer.is_taping):
            return call(owner, *args, **kwargs)
        was_taping = self._observer.is_taping
        self.pause_tape()
        self._guard(self.before_zero_grad, owner)
        result = self._busy(call, owner, *args, **kwargs)
        self._guard(self.after_zero_grad)
        if was_taping:
            self._resume_tape()
        return result

    def run_clip(self, call: Call, /, parameters: Any, *args: Any, **kwargs: Any) -> Any:
        if not self.gradients.is_following:
            return call(parameters, *args, **kwargs)
        listed = [parameters] if torch.is_tensor(parameters) else list(parameters)
        limit = next(iter(args), kwargs.get("max_norm", kwargs.get("clip_value", math.inf)))
        if isinstance(limit, int | float) and all(map(torch.is_tensor, listed)):
            self._guard(self.before_clip, listed, limit)
        result = self._busy(call, listed or parameters, *args, **kwargs)
        self._guard(self.after_clip)
        return result

    def run_train(self, call: Call, module: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = self._busy(call, module, *args, **kwargs)
        if not module.training:
            self._end_coast()
        self._guard(self.on_mode, module, module.training)
        return result

    def run_new_optimizer(self, call: Call, optimizer: Any, /, *args: Any, **kwargs: Any) -> None:
        call(optimizer, *args, **kwargs)
        self._guard(self.on_optimizer, optimizer)

    def run_new_scheduler(self, call: Call, scheduler: Any, /, *args: Any, **kwargs: Any) -> None:
        self._busy(call, scheduler, *args, **kwargs)
        self._guard(self.on_scheduler, scheduler, False)

    def run_scheduler(self, call: Call, scheduler: Any, /, *args: Any, **kwargs: Any) -> Any:
        result = self._busy(call, scheduler, *args, **kwargs)
        self._guard(self.on_scheduler, scheduler, True)
        return result

    def run_scale(self, call: Call, scaler: Any, /, outputs: Any) -> Any:
        if scaler.is_enabled():
            self.on_scale(outputs)
        scaled = call(scaler, outputs)
        name_scale(scaler)
        return scaled

    def run_unscale(self, call: Call, scaler: Any, /, optimizer: Any) -> None:
        if scaler.is_enabled():
            self._guard(self.on_unscale, optimizer)
        call(scaler, optimizer)

    # What sees the calls

    def _wants_recording(self) -> bool:
        return self._passes < _FIRST_RECORDED or self._is_free or self.audience.wants_recording()

    def _record(self, is_wanted: bool) -> None:
        """Start, stop, or go on with a new draft."""
        before, log = self._observer.log, self.recordings.draft.log() if is_wanted else None
        if before is log:
            return
        # Inside a step or a custom function, the recording's mode is to be put back afterwards.
        is_held = self._steps or (before is not None and active_session() is None)
        if is_held:
            log = before and self.recordings.draft.log()
        self._observer.record(log)
        self._is_continued = before is not None or not self._passes

    def _resume_tape(self) -> None:
        if self._coast is None:
            self._observer.resume_tape()

    def pause_tape(self) -> None:
        self._observer.pause_tape()

    def _busy(self, call: Call, /, *args: Any, **kwargs: Any) -> Any:
        before, self.is_busy = self.is_busy, True
        try:
            return call(*args, **kwargs)
        finally:
            self.is_busy = before

    def _guard(self, work: Call, *args: Any) -> Any:
        """Do some of our own work, unseen. An error in it must not end the training."""
        before, self.is_busy = self.is_busy, True
        modes = [private.pop_mode() for _ in range(private.count_modes())]
        try:
            return work(*args)
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                warn(f"adept could not follow part of this loop: {describe_error(error)}")
            return None
        finally:
            for mode in reversed(modes):
                private.push_mode(mode)
            self.is_busy = before


def _argument(args: Sequence[Any], kwargs: Any, position: int, name: str) -> Any:
    return args[position] if position < len(args) else kwargs.get(name)


def _has_unseen_calls(backward: LoggedPass) -> bool:
    return any(step.call.site is None for step in backward.steps)
