"""Turning what a loop does into a `Run` and its iterations, whatever the framework."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from adept.capturing.frameworks import ADEPT, Framework
from adept.capturing.naming.variables import Variables, live_variables, outer_variables
from adept.capturing.runs.gradients import Gradients
from adept.capturing.runs.leaves import Labeller, Leaf
from adept.capturing.runs.modes import Modes
from adept.capturing.runs.recordings import Recordings
from adept.graph.node import clock
from adept.graph.sites import Site, capture_site
from adept.graph.values import Value, births
from adept.records.iterations import Iteration
from adept.records.measure import Placed
from adept.records.runs import LeafInfo, Objective, OptimizerInfo, Run, SchedulerInfo, Update
from adept.records.sources import Source

_MOST_DEAD = 2000  # parameters that are remembered once they are gone
_MOST_OF_A_KIND = 64  # objectives, and optimizers that are gone
_NEXT_TO_NOTHING = 1e-4  # of the highest learning rate
_NEAR_FRAMES = 3  # in which a model may have its name
_NO_LIMIT = 1e6  # whoever clips to this only wants to know the norm


class Audience(Protocol):
    """What a follower reports to."""

    run: Run

    def counts(self, leaves: Iterable[LeafInfo]) -> bool:
        """Whether a pass that reached these is an iteration."""

    def allow(self, count: int) -> None:
        """So many iterations or steps have run, and another is about to. It may end the run."""

    def take(self, iteration: Iteration) -> None: ...

    def take_unfinished(self, iteration: Iteration, has_raised: bool) -> None: ...

    def calm_below(self, objective: Objective) -> float:
        """Up to this, its next loss would be no news."""

    def lull(self, objective: Objective) -> tuple[int, float]:
        """Of so many more of its iterations, with losses under this, only the last is looked at."""

    def wants_weights(self) -> bool:
        """Whether the next iteration's layers may be measured."""

    def wants_recording(self) -> bool:
        """Whether the next iteration may be examined."""

    def review(self) -> None:
        """The run's events are about to be replaced."""


@dataclass(slots=True)
class _Optimizer:
    info: OptimizerInfo
    leaves: list[Leaf] = field(default_factory=list)


@dataclass(slots=True)
class _Objective:
    info: Objective
    oldest: Leaf  # of those that it reaches, which stands for the model
    is_settled: bool = False  # whether that has been the same twice
    order: int = -1  # when its latest pass ended
    updates: int = 0  # how many there had been by then


class Route(NamedTuple):
    """Where a pass started, and what it reached."""

    site: Site | None
    leaves: Sequence[Leaf]
    objective: _Objective
    counts: bool  # as an iteration


class Follower:
    """A `LoopListener`, but for what takes a framework's own code. Its subclasses add that."""

    def __init__(self, audience: Audience, max_bytes: int, framework: Framework = ADEPT) -> None:
        self.audience, self.run, self.framework = audience, audience.run, framework
        self.recordings = Recordings(max_bytes, framework)
        self._has_raised = False
        self.leaves: dict[Any, Leaf] = {}
        self.modes = Modes(self.run, self._known_leaves_of)
        self.gradients = Gradients(self.run, self._end_stretch, self.modes.updated)
        self.unscaled_loss: Any = None
        self.steady: Route | None = None  # that of the latest pass, unless it met new leaves
        self._labeller = Labeller(self.run)
        self._optimizers = weakref.WeakKeyDictionary[Any, _Optimizer]()
        self._objectives: dict[tuple[Source | None, int], list[_Objective]] = {}
        self._steps: list[Any] = []  # the optimizers that are in one, outermost first
        self._stepped: Callable[[], Any] = lambda: None  # the latest to have stepped
        self._update: Update | None = None  # its step, or an earlier one just like it
        self._latest: Iteration | None = None
        self._weighed: Sequence[Leaf] = ()  # those whose weights it has

    def start(self) -> None:
        raise NotImplementedError

    def stop(self) -> None:
        raise NotImplementedError

    def leaf_of(self, tensor: Any) -> Leaf:
        raise NotImplementedError

    def find_leaf(self, tensor: Any) -> Leaf | None:
        raise NotImplementedError

    def adopt(self, key: Any, leaf: Leaf) -> Leaf:
        self.leaves[key] = leaf
        self.run.leaves.append(leaf.info)
        return leaf

    def here(self) -> Source | None:
        return self._labeller.source(capture_site())

    # Backward

    def before_backward(self) -> None:
        self.audience.allow(self.run.iterations)
        self.gradients.pace()
        if self.gradients.is_following:
            self.gradients.look()

    def end_backward(
        self, leaves: Sequence[Leaf], site: Site | None, make: Callable[[], Iteration]
    ) -> Objective:
        """`leaves` are those that it reached, from the loss on."""
        run, steady = self.run, self.steady
        if steady is None or steady.site != site or steady.leaves != leaves:
            steady = self._meet(leaves, site)
        objective = steady.objective
        for leaf in leaves:
            leaf.info.passes += 1
        objective.info.passes += 1
        since = objective.order if run.updates > objective.updates else -1
        objective.order, objective.updates = next(clock), run.updates
        run.passes += 1
        if steady.counts:
            if self.modes.unexplained:
                self.modes.explain(self.recordings.draft.log())
            iteration = make()
            iteration.number, iteration.objective = run.iterations, objective.info
            iteration.since, iteration.is_scaled = since, self.unscaled_loss is not None
            run.iterations += 1
            self._weigh(iteration, leaves if iteration.gradients else ())
            self.audience.take(iteration)
            iteration.recover = None
        self.unscaled_loss = None
        return objective.info

    def _meet(self, leaves: Sequence[Leaf], site: Site | None) -> Route:
        for depth, leaf in enumerate(leaves):
            leaf.info.depth = depth
            if not leaf.info.passes:
                leaf.info.first_iteration = self.run.iterations
        new = [leaf for leaf in leaves if leaf.info.passes < 2]
        # An input that wants a gradient is mostly used once, and needs no name.
        self._label([x for x in new if not x.info.model and (x.info.passes or x.info.is_parameter)])
        self._labeller.find_attributes(
            [x for x in new if x.info.passes and not x.info.is_parameter]
        )
        models = len({leaf.info.model for leaf in leaves})
        oldest = min(leaves, key=lambda leaf: leaf.info.born)
        objective = self._objective(self._labeller.source(site), models, oldest)
        infos = objective.info.leaves = {leaf.info for leaf in leaves}
        route = Route(site, leaves, objective, self.audience.counts(infos))
        self.steady = None if new else route
        return route

    def after_commit(self, leaves: Sequence[Leaf], objective: Objective) -> None:
        """The pass's gradients are in `.grad`."""
        if self.gradients.is_following:
            self.gradients.added(leaves, objective)

    def end_unfinished(self, loss: Value | None = None) -> None:
        """Backward from `loss` raises on a freed graph; or with None, the loop is over."""
        self.catch_up()
        iteration = None if self._has_raised else self.recordings.unfinished(loss, capture_site())
        if iteration is None:
            return
        self._has_raised, iteration.number = loss is not None, self.run.iterations
        if self._latest is not None and self.recordings.repeats_last_loss(iteration):
            iteration.objective = self._latest.objective
        self._weigh_again({})
        self.audience.take_unfinished(iteration, self._has_raised)

    def catch_up(self) -> None:
        """Report the iterations that have been held back."""

    def refresh(self) -> None:
        """Bring the run up to date, for its rules."""
        if any(each.passes and not (each.optimizer or each.has_moved) for each in self.run.leaves):
            for optimizer in self.framework.optimizers():  # one that the block has not used
                groups = vars(optimizer).get("param_groups", ())
                if any(self.find_leaf(each) for group in groups for each in group["params"]):
                    self._optimizer(optimizer)
        if self.gradients.is_following and not self._steps:
            self.gradients.look()
        for leaf in self.leaves.values():
            info, tensor = leaf.info, leaf.tensor()
            info.is_alive = tensor is not None
            if tensor is not None:
                info.is_frozen = not tensor.requires_grad
                info.size = info.size or leaf.size()  # a lazy one had none
                if not (info.has_moved or info.is_used or info.is_frozen):
                    info.has_moved = leaf.has_moved()
        self._labeller.note_modes()

    def close(self) -> None:
        """Let go of everything: the user's tensors may keep this object alive."""
        try:
            if self.modes.unexplained:
                self.modes.explain(self.recordings.draft.log())
            self.end_unfinished()
            self._weigh_again({})
            self.refresh()
        finally:
            self.recordings.close()
            self._optimizers.clear()
            self.steady = None
            self.leaves, self._objectives, self._latest, self._weighed = {}, {}, None, ()
            del self.audience

    # The rest of the loop

    def on_optimizer(self, optimizer: Any) -> None:
        info = self._optimizer(optimizer, with_leaves=False).info
        info.source, info.born = self.here(), next(births)

    def before_step(self, optimizer: Any) -> None:
        self._steps.append(optimizer)
        gradients, is_known = self.gradients, self._stepped() is optimizer
        if len(self._steps) > 1 or (is_known and self.run.passes and not gradients.is_following):
            return
        self.catch_up()
        own = self._optimizer(optimizer)
        self.audience.allow(own.info.steps)
        if not own.info.steps:
            gradients.follow()
        elif not self.run.passes:
            gradients.pace()
        if gradients.is_following:
            gradients.look(own.leaves)
        gradients.stepping = own.info

    def after_step(self, optimizer: Any) -> None:
        if not self._steps or self._steps.pop() in self._steps:  # a subclass called its base
            return
        if self.count_usual_step(optimizer):
            return
        self.catch_up()
        own, source = self._optimizer(optimizer), self.here()
        self._note_step(optimizer, own.info, source)
        if self._steps:
            return
        self.gradients.stepping = None
        if self.gradients.is_following:
            self.gradients.stepped(own.leaves, own.info, source)
        if self.modes.is_resting:
            self.modes.updated(own.leaves)

    def count_usual_step(self, optimizer: Any) -> bool:
        """The short way, if it is like the one before and nothing looks at it closely."""
        update = self._update
        if update is None or self._stepped() is not optimizer or self.gradients.is_following:
            return False
        if self.modes.is_resting or update.optimizer.slowed or _rate(optimizer) != update.rate:
            return False
        update.optimizer.steps += 1
        self.run.updates += update.rate != 0
        if self._latest is not None:
            self._latest.update = update
        return True

    def before_zero_grad(self, owner: Any) -> None:
        if not self.gradients.is_following:
            return
        self.gradients.look()
        if hasattr(owner, "param_groups"):
            info = self._optimizer(owner).info
            info.clears, info.cleared_at = info.clears + 1, self.here()

    def after_zero_grad(self) -> None:
        if self.gradients.is_following:
            self.gradients.look(source=self.here())

    def before_clip(self, parameters: Sequence[Any], limit: float) -> None:
        if self.gradients.is_following and limit < _NO_LIMIT:
            leaves = [self.leaf_of(each) for each in parameters]
            self.gradients.look(leaves)
            self.gradients.add("clip", self.here(), leaves)

    def after_clip(self) -> None:
        self.gradients.rewritten()

    def on_scheduler(self, scheduler: Any, has_stepped: bool) -> None:
        optimizer, kind = self._optimizer(scheduler.optimizer).info, type(scheduler).__name__
        info = optimizer.scheduler = optimizer.scheduler or SchedulerInfo(kind)
        if not has_stepped:
            info.kind, info.source = kind, self.here()
            return
        info.steps += 1
        if len(info.rates) < 3:
            info.stepped_at = self.here()
            info.rates.add(_rate(scheduler.optimizer))
        if self.gradients.is_following:
            self.gradients.add("schedule", self.here(), (), optimizer)

    def on_scale(self, loss: Any) -> None:
        self.catch_up()
        self.unscaled_loss = loss

    def on_unscale(self, optimizer: Any) -> None:
        if self.gradients.is_following:
            self.gradients.add("unscale", self.here(), self._optimizer(optimizer).leaves)

    def on_mode(self, module: Any, is_training: bool) -> None:
        self.catch_up()
        if self.gradients.is_following and not any(each.steps for each in self.run.optimizers):
            self.gradients.look()  # for an update by hand, which belongs to the mode before
        self.modes.switched(module, is_training, self.here())

    def on_forward(self, module: Any, grad_enabled: bool) -> None:
        if not (grad_enabled and module.training):
            self.catch_up()
            self.modes.called(module, grad_enabled, self.here())

    def _note_step(self, optimizer: Any, info: OptimizerInfo, source: Source | None) -> None:
        rate, eps = _rate(optimizer), optimizer.param_groups[0].get("eps")
        iteration = max(self.run.iterations - 1, 0)
        update = Update(iteration, source, info, rate, eps if isinstance(eps, float) else None)
        if not info.steps:
            kept = (name for state in optimizer.state.values() for name in state)
            info.first_step, info.has_state = update, any(name != "step" for name in kept)
        info.steps += 1
        info.highest_rate = max(info.highest_rate, rate)
        info.lowest_rate = min(info.lowest_rate, rate)
        if rate < info.highest_rate * _NEXT_TO_NOTHING:
            info.slow_steps, info.slowed = info.slow_steps + 1, info.slowed or update
        else:
            info.slow_steps, info.slowed = 0, None
        self.run.updates += rate != 0
        self._stepped, self._update = weakref.ref(optimizer), update
        if self._latest is not None:
            self._latest.update = update

    def _optimizer(self, optimizer: Any, with_leaves: bool = True) -> _Optimizer:
        own = self._optimizers.get(optimizer)
        if own is None:
            own = self._optimizers[optimizer] = _Optimizer(OptimizerInfo(type(optimizer).__name__))
            self.run.optimizers.append(own.info)
        groups = optimizer.param_groups if with_leaves else ()
        if with_leaves and sum([len(group["params"]) for group in groups]) != len(own.leaves):
            own.leaves = [self.leaf_of(each) for group in groups for each in group["params"]]
            own.info.leaves = frozenset(each.info for each in own.leaves)
            self._label([leaf for leaf in own.leaves if not leaf.info.path])
            for leaf in own.leaves:
                leaf.info.optimizer = own.info
        return own

    def _objective(self, source: Source | None, models: int, oldest: Leaf) -> _Objective:
        alike = self._objectives.setdefault((source, models), [])
        for each in reversed(alike):
            if each.oldest is oldest:
                each.is_settled = True
                return each
        if alike and not alike[-1].is_settled:  # all its leaves are new at each pass
            alike[-1].oldest = oldest
            return alike[-1]
        alike.append(_Objective(Objective(source), oldest))
        self.run.objectives.append(alike[-1].info)
        del alike[:-_MOST_OF_A_KIND], self.run.objectives[:-_MOST_OF_A_KIND]
        self.gradients.follow()
        return alike[-1]

    def _label(self, leaves: Sequence[Leaf]) -> None:
        variables: Variables = {}
        for namespace in itertools.islice(outer_variables(), _NEAR_FRAMES if leaves else 0):
            named = {name: held for name, held in namespace.items() if name != "self"}
            variables = live_variables(named) | variables
        for leaf in leaves:
            self._labeller.label(leaf, variables)

    def _known_leaves_of(self, module: Any) -> Iterator[Leaf]:
        return filter(None, (self.find_leaf(each) for _, each in module.named_parameters()))

    def _weigh(self, iteration: Iteration, leaves: Sequence[Leaf]) -> None:
        weights = iteration.weights or {x.info: placed for x in leaves if (placed := x.weights())}
        self._weigh_again(weights)
        iteration.weights, self._latest, self._weighed = weights, iteration, leaves

    def _weigh_again(self, known: Mapping[LeafInfo, Placed]) -> None:
        """Give the latest iteration its weights as they are now."""
        if self._latest is None or not self._weighed:
            return
        before = self._latest.weights
        self._latest.updated = {
            leaf.info: placed
            for leaf in self._weighed
            if leaf.info in before and (placed := known.get(leaf.info) or leaf.weights())
        }

    def _end_stretch(self) -> None:
        self.refresh()
        self.audience.review()
        run = self.run
        self.leaves = {key: leaf for key, leaf in self.leaves.items() if leaf.info.is_alive}
        dead = [each for each in run.leaves if not each.is_alive and each.path][-_MOST_DEAD:]
        run.leaves = [*dead, *(each for each in run.leaves if each.is_alive)]
        alive = {each.info for each in self._optimizers.values()}
        gone = [each for each in run.optimizers if each not in alive]
        forgotten = set(gone[:-_MOST_OF_A_KIND])
        run.optimizers = [each for each in run.optimizers if each not in forgotten]


def _rate(optimizer: Any) -> float:
    groups = optimizer.param_groups
    if len(groups) == 1 and type(rate := groups[0].get("lr")) is float:
        return rate
    rates = [group.get("lr") for group in groups]
    return max([float(rate) for rate in rates if rate is not None], default=math.nan)
