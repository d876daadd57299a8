"""Running the rules as a loop goes on, and keeping each cause once with a pass that shows it."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from adept.diagnosis.loops import breakdown, order, settings, updates
from adept.diagnosis.loops.breakdown import Rise
from adept.diagnosis.loops.carried import find_carried
from adept.diagnosis.loops.jumps import Course
from adept.diagnosis.loops.passes import Examinations
from adept.diagnosis.loops.slips import Slip, at_iteration, called, slip
from adept.diagnosis.rules import findings_of
from adept.diagnosis.wording import located, number
from adept.records.collector import collector_paused
from adept.records.findings import Finding, Report
from adept.records.iterations import Iteration, Recording
from adept.records.passes import Pass
from adept.records.runs import LeafInfo, Objective, Run
from adept.records.sources import Source
from adept.records.tables import describe_error

Rule = Callable[[Run], Iterator[Slip]]

# What these find stays true. They read the latest stretch of events.
_ABOUT_EVENTS: Sequence[Rule] = (
    order.find_stale,
    order.find_dropped,
    order.find_leaked,
    order.find_idle_clips,
    order.find_early_schedules,
    updates.find_moving_frozen,
    updates.find_new_optimizers,
    settings.find_wrong_modes,
)
# What these find, a later iteration may refute.
_ABOUT_THE_WHOLE: Sequence[Rule] = (
    updates.find_idle_steps,
    updates.find_not_updated,
    settings.find_bad_schedules,
)
_MOST_FOLLOWED = 64  # objectives
_MOST_FINDINGS = 20  # each keeps a pass
_MOST_RECOVERED = 4  # rises that may come to nothing, as they often do in a noisy loss
_EAGERLY = 8  # objectives. Of later ones, as in a sweep, only the long ones are examined.


@contextlib.contextmanager
def _contained() -> Iterator[None]:
    """Examining a pass takes memory, and may run the user's code. The training must go on."""
    try:
        with collector_paused():
            yield
    except Exception as error:
        message = f"adept could not examine an iteration: {describe_error(error)}"
        warnings.warn(message, RuntimeWarning, stacklevel=1)


class Sighting(NamedTuple):
    """A finding, and the pass that is opened for it."""

    report: Report
    shown: Pass | Recording | None
    iteration: int | None  # of that pass
    leaves: frozenset[LeafInfo] = frozenset()

    @property
    def lacks_a_pass(self) -> bool:
        """Whether none has been recorded since it was first seen."""
        return self.iteration is None or self.iteration < (self.report.finding.iteration or 0)

    def record(self) -> Pass | None:
        """The pass, with this as its first finding."""
        if self.shown is None:
            return None
        record = self.shown if isinstance(self.shown, Pass) else self.shown.freeze()
        finding, evidence = self.report
        if self.leaves:
            born = {leaf.born for leaf in self.leaves}
            marked = [x for x in record.values if x.tensor and x.tensor.born in born]
            evidence = evidence._replace(values=marked)
        # The pass's own account of an inf or NaN would name a symptom.
        hidden = (finding.kind, "non_finite_value", "non_finite_grad")
        own = [x for x in findings_of(record) if x.finding.kind not in hidden]
        return dataclasses.replace(record, findings=[Report(finding, evidence), *own])


class _Followed:
    def __init__(self, examinations: Examinations) -> None:
        self.examinations, self.course = examinations, Course()
        self.passes = self.last_seen = 0
        self.first_loss: float | None = None
        self.rise: Rise | None = None
        self.rates = [math.inf, math.inf]  # as they were up to 8 and 16 iterations ago
        self.has_jumped = self.is_broken = self.is_uphill = False
        self.rises = 0

    @property
    def is_calm(self) -> bool:
        return self.rise is None and not self.is_broken


class Examiner:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.recorded: Iteration | None = None  # the latest that has a recording
        self._followed: dict[Objective | None, _Followed] = {}
        self._objectives = 0  # so far in all
        self._lasting: dict[object, Sighting] = {}
        self._passing: dict[object, Sighting] = {}

    @property
    def wants_recording(self) -> bool:
        """Whether the next pass may be examined, or a finding waits for one."""
        recent = [x for x in self._followed.values() if x.last_seen + 16 > self.run.iterations]
        if any(each.lacks_a_pass for each in self._lasting.values()):
            return True
        return any(x.examinations.is_due(x.passes) for x in recent if x.is_calm)

    def calm_below(self, objective: Objective) -> float:
        followed = self._follow(objective)
        return followed.course.ceiling if followed.is_calm else -math.inf

    def lull(self, objective: Objective) -> tuple[int, float]:
        """For so many of its passes, a loss under this is sure to be no news."""
        followed = self._follow(objective)
        examinations, (count, ceiling) = followed.examinations, followed.course.lull
        is_open = not all(lead.is_settled for lead in examinations.leads.values())
        if is_open or not followed.is_calm or any(x.lacks_a_pass for x in self._lasting.values()):
            return 0, 0
        return min(count, examinations.due - followed.passes), ceiling

    def sightings(self) -> list[Sighting]:
        """Each cause once, most serious first."""
        found = {**self._lasting}
        for followed in self._followed.values():
            for lead in followed.examinations.confirmed():
                sighting = Sighting(lead.report, lead.record, lead.report.finding.iteration)
                found.setdefault(_cause(lead.report.finding), sighting)
        told = {
            value.tensor.born
            for each in found.values()
            if each.report.finding.kind == "unregistered"
            for value in each.report.evidence.values
            if value.tensor
        }
        for key, each in self._passing.items():
            if told.isdisjoint(leaf.born for leaf in each.leaves):
                found[key] = each
        kinds = {each.report.finding.kind for each in found.values()}
        kept = [
            each for each in found.values() if kinds.isdisjoint(_causes_of(each.report.finding))
        ]
        return sorted(kept, key=lambda x: (not x.report.evidence.is_error, x.iteration or 0))

    def take(self, iteration: Iteration) -> None:
        """As soon as its backward has ended."""
        followed = self._followed.get(iteration.objective) or self._follow(iteration.objective)
        if iteration.recording is not None:
            self.recorded = iteration
            for key, each in self._lasting.items():
                if each.lacks_a_pass and iteration.number >= (each.report.finding.iteration or 0):
                    self._lasting[key] = _sighted(Slip(each.report, each.leaves), iteration)
            is_due = followed.examinations.is_due(followed.passes)
            if is_due and followed.is_calm and not iteration.is_partial:
                with _contained():
                    record = iteration.recording.freeze()
                    followed.examinations.examine(iteration, record, followed.passes)
        followed.passes, followed.last_seen = followed.passes + 1, iteration.number

    def is_broken(self, iteration: Iteration) -> bool:
        """Whether an inf or NaN in it would be no news."""
        return self._follow(iteration.objective).is_broken

    def take_loss(
        self, iteration: Iteration, loss: float, before: Iteration | None, is_last: bool
    ) -> Iteration | None:
        """For one in which all is finite. If the loss has jumped, it returns where that began.

        `is_last` says that the loop gave up at the sight of it.
        """
        followed = self._followed.get(iteration.objective) or self._follow(iteration.objective)
        if followed.first_loss is None:
            followed.first_loss = loss
        elif loss != followed.first_loss and iteration.objective is not None:
            iteration.objective.is_constant = False
        course = followed.course
        course.add(loss)
        if course.count == 2 and before is not None and not self.run.optimizers:
            followed.is_uphill = breakdown.step_of(before).is_uphill
        if not course.rise or followed.is_broken:
            followed.rise = None
            if before is not None and before.update and not course.count % 8:
                followed.rates = [before.update.rate, followed.rates[0]]
            return None
        if len(course.rise) == 1:
            followed.rise = self._rise(followed, iteration, before)
        rise = followed.rise
        if rise is None:
            return None
        is_thrown = len(course.rise) >= 2 and loss >= 10 and (rise.step.ratio or 0) > 0.5
        is_thrown |= rise.step.has_risen and loss > course.start
        is_thrown |= is_last and loss > 100 * course.level
        is_lost = course.is_runaway or course.is_stuck
        if not (is_lost or course.is_spike or is_thrown or followed.has_jumped):
            return None
        self._note_rise(followed, rise, None)
        return rise.iteration

    @_contained()
    def take_fault(
        self,
        iteration: Iteration,
        loss: float | None,
        bad: list[LeafInfo],
        before: Iteration | None,
    ) -> None:
        """For an objective's first with an inf or NaN, in its loss or the gradients of `bad`."""
        followed, at = self._follow(iteration.objective), iteration.number
        followed.is_broken, rise, course = True, followed.rise, followed.course
        recording = iteration.insist()
        record = recording.freeze() if recording else None
        step = breakdown.step_of(before)
        if rise and (followed.has_jumped or max(course.rise) > 1000 * course.level):
            self._note_rise(followed, rise, at)
            return
        weights = breakdown.weights_in(self.run, iteration, record)
        if found := breakdown.find_bad_weights(self.run, weights, at, before):
            is_earlier = before is not None and found.report.finding.iteration != at
            self._keep(found, before if is_earlier and before and before.recording else iteration)
        elif before is not None and 10 < (step.ratio or 0) < math.inf:
            self._note_rise(followed, self._rise(followed, iteration, before), at)
        else:
            own = findings_of(record) if record else ()
            reports = [x for x in own if x.finding.kind.startswith(("non_finite", "uninit"))]
            for each in reports:
                source = each.finding.source or _source_of(iteration)
                finding = dataclasses.replace(each.finding, iteration=at, source=source)
                self._note(Sighting(each._replace(finding=finding), record, at))
            if not reports:
                self._keep(self._unexplained(iteration, loss, bad), iteration)

    def take_last_update(self, last: Iteration) -> None:
        """No pass follows it that would show its harm."""
        if not self.is_broken(last):
            found = breakdown.find_bad_weights(self.run, last.updated, last.number + 1, last)
            if found and found.report.finding.iteration == last.number:
                self._keep(found, last)

    @_contained()
    def take_failure(self, iteration: Iteration) -> None:
        """Its backward found part of its graph freed."""
        assert iteration.recording is not None
        record = iteration.recording.freeze()
        for each in find_carried(record, iteration.since, None):
            self._note(Sighting(at_iteration(each, iteration.number), record, iteration.number))

    def review(self) -> None:
        """Run the rules about the loop."""
        for found in (each for rule in _ABOUT_EVENTS for each in rule(self.run)):
            self._keep(found, self.recorded)
        earlier, self._passing = self._passing, {}
        for found in (each for rule in _ABOUT_THE_WHOLE for each in rule(self.run)):
            key, new = _cause(found.report.finding), _sighted(found, self.recorded)
            if key in earlier and earlier[key].shown is not None:
                new = earlier[key]._replace(report=found.report)
            if len(self._passing) < _MOST_FINDINGS:
                self._passing[key] = new

    def forget_passes(self) -> None:
        """The findings stay."""
        bare = [each._replace(shown=None) for each in self.sightings()]
        self._lasting = {at: _without_values(each) for at, each in enumerate(bare)}
        self._passing, self._followed, self.recorded = {}, {}, None

    def _follow(self, objective: Objective | None) -> _Followed:
        followed = self._followed.get(objective)
        if followed is None:
            self._objectives += 1
            first = 0 if self._objectives <= _EAGERLY else 50
            followed = self._followed[objective] = _Followed(Examinations(self.run, first))
            if len(self._followed) > _MOST_FOLLOWED:
                oldest = self._followed.pop(next(iter(self._followed)))
                for lead in oldest.examinations.confirmed():
                    self._note(Sighting(lead.report, lead.record, lead.report.finding.iteration))
        return followed

    def _rise(self, followed: _Followed, iteration: Iteration, before: Iteration | None) -> Rise:
        step, known = breakdown.step_of(before, followed.rates[1]), followed.examinations
        step = step if step.ratio else step._replace(is_uphill=followed.is_uphill)
        followed.has_jumped, followed.rises = False, followed.rises + 1
        if followed.rises <= _MOST_RECOVERED or (
            followed.course.rise[:1] and followed.course.is_spike
        ):
            iteration.insist()
        return Rise(iteration, step, known.unscaled, known.usual_input)

    def _note_rise(self, followed: _Followed, rise: Rise, overflow: int | None) -> None:
        """A rise is told anew as it goes on. Only the first, or the first that lasts, is kept."""
        is_new, followed.has_jumped = not followed.has_jumped, True
        if is_new and rise.iteration.recording is not None:
            rise.input = breakdown.largest_input(rise.iteration.recording.freeze())
        found = breakdown.describe_rise(self.run, rise, followed.course, overflow)
        shown = rise.iteration if rise.iteration.recording else self.recorded
        key = "diverging", _source_of(rise.iteration)
        earlier = self._lasting.get(key)
        is_same = earlier is not None and earlier.report.finding.iteration == rise.iteration.number
        if found is None:
            if is_same:  # it was taken for a spike
                del self._lasting[key]
            return
        is_worse = earlier and found.report.evidence.is_error > earlier.report.evidence.is_error
        if earlier is None or is_same or is_worse:
            self._lasting[key] = _sighted(found, shown)
            if earlier and is_same and (earlier.iteration or 0) >= rise.iteration.number:
                self._lasting[key] = earlier._replace(report=found.report)

    def _unexplained(self, iteration: Iteration, loss: float | None, bad: list[LeafInfo]) -> Slip:
        source = _source_of(iteration)
        kind, title = "non_finite_grad", "A gradient is not finite"
        detail = f"backward{located(source)} sent inf or NaN to {called(self.run, bad)}"
        if loss is not None and not math.isfinite(loss):
            kind, title = "non_finite_value", "The loss is not finite"
            detail = f"backward{located(source)} started from {number(loss)}"
        detail += ", although the weights were finite. Look at this batch."
        return slip(kind, title, detail, iteration.number, source, self.run, bad, is_error=True)

    def _keep(self, found: Slip, iteration: Iteration | None) -> None:
        self._note(_sighted(found, iteration))

    def _note(self, sighting: Sighting) -> None:
        if len(self._lasting) < _MOST_FINDINGS:
            self._lasting.setdefault(_cause(sighting.report.finding), sighting)


def _source_of(iteration: Iteration) -> Source | None:
    return None if iteration.objective is None else iteration.objective.source


def _sighted(found: Slip, iteration: Iteration | None) -> Sighting:
    if iteration is None or iteration.recording is None:
        return Sighting(found.report, None, None, found.leaves)
    return Sighting(found.report, iteration.recording, iteration.number, found.leaves)


def _without_values(sighting: Sighting) -> Sighting:
    finding, evidence = sighting.report
    return sighting._replace(report=Report(finding, evidence._replace(values=())))


def _cause(finding: Finding) -> object:
    place = finding.source and (finding.source.file, finding.source.line)
    return finding.kind, finding.cause, finding.op, place


def _causes_of(finding: Finding) -> Sequence[str]:
    """The kinds of which this one would only be a symptom."""
    if finding.kind == "diverging":
        return "stale_grad", "schedule"
    if finding.kind in ("dead_units", "saturated", "vanishing", "exploding"):
        return "diverging", "non_finite_weight"
    return ("no_grad",) if finding.cause == "other_tensors" else ()
