"""Which of someone's gradients are wrong, why, and which only inherit a mistake."""

from __future__ import annotations

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from adept.backend.base import HostArray
from adept.backend.dtypes import coarsest
from adept.diagnosis.by_hand.mistakes import Mistakes, hooks_on
from adept.diagnosis.by_hand.replay import Belief, Replay
from adept.diagnosis.by_hand.result import CheckedGrads
from adept.diagnosis.by_hand.shares import Share, broadcasts_to, on_host, recorded_share, summed_to
from adept.diagnosis.by_hand.tolerance import Claim, largest
from adept.diagnosis.wording import element, listed
from adept.records.data import NotKeptError
from adept.records.findings import Evidence, Report, report
from adept.records.passes import Pass
from adept.records.phrases import shorten
from adept.records.rounding import may_be_tf32
from adept.records.tables import Arrival, Value


class Verdict(NamedTuple):
    cause: str
    story: str
    arrival: Arrival | None = None  # the last, unless another is to blame
    factor: float | None = None


def check(record: Pass, given: Mapping[Value, tuple[str, HostArray]]) -> CheckedGrads:
    """`given` has what to call each value, and the gradient that is claimed for it."""
    with np.errstate(all="ignore"):
        return _Check(record, given).run()


class _Check:
    def __init__(self, record: Pass, given: Mapping[Value, tuple[str, HostArray]]) -> None:
        self._record, self._flow, self._replay = record, record.flow, Replay(record)
        self._names = {value: name for value, (name, _) in given.items()}
        self._true = {value: self._true_gradient(value) for value in given}
        dtype = coarsest(each.dtype for each in self._flow.arrivals)
        if any(map(may_be_tf32, record.calls)):
            dtype = coarsest([dtype, np.dtype(np.float16)])  # which has as many bits
        self._claims = {
            value: Claim(x.reshape(value.shape) if _are_lone(x, value) else x, dtype)
            for value, (_, x) in given.items()
        }
        self._order = sorted(given, key=self._completion)
        self._cleared: set[Value] = set()  # not given, but a right gradient came of it
        self._suspected: dict[tuple[str, str], dict[Value, Value]] = {}

    def run(self) -> CheckedGrads:
        if all(self._claims[value].matches(self._true[value]) for value in self._order):
            return CheckedGrads(self._record, [], [self._names[value] for value in self._order])
        verdicts = {value: self._judge(value) for value in self._order}
        right = [value for value, verdict in verdicts.items() if verdict is None]
        for value in right:
            if not self._claims[value].is_rounding(self._true[value]):  # 0 survives most mistakes
                self._cleared.update(self._unchecked_before(value, self._cleared))
        reports = [
            self._report(value, self._traced(value, verdict))
            for value, verdict in verdicts.items()
            if verdict is not None
        ]
        return CheckedGrads(self._record, reports, [self._names[value] for value in right])

    def _name(self, value: Value) -> str:
        return self._names.get(value) or shorten(self._record.title(value), 40)

    def _completion(self, value: Value) -> tuple[int, int]:
        last = self._flow.arrivals[value][-1]
        return last.step, last.position

    def _true_gradient(self, value: Value) -> HostArray:
        name, stage = self._names[value], self._flow.final_stage(value)
        if not stage:
            why = "no path leads to it" if value.requires_grad else "it does not require grad"
            raise ValueError(f"Backward gives {name} no gradient to compare with: {why}.")
        true = on_host(self._flow.gradient(value, stage))
        if true is None:
            raise NotKeptError(f"The gradient of {name} was not kept whole. {self._record.advice}")
        return true

    def _judge(self, value: Value) -> Verdict | None:
        replay, claim, true = self._replay, self._claims[value], self._true[value]
        replay.run_to(self._completion(value)[0])
        claim.terms = replay.terms(value)
        if claim.matches(true):
            replay.adopt(value, Belief(None, frozenset()))
            return None
        culprits = replay.culprits(value)
        blamed = listed([self._names[each] for each in sorted(culprits, key=self._completion)])
        shares = replay.shares(value) if culprits else None
        if shares and claim.matches(np.asarray(sum(share.amount for share in shares))):
            replay.adopt(value, Belief(claim.array, culprits))
            return Verdict("inherited", f"follows correctly from the wrong gradient of {blamed}.")
        verdict = shares and self._recognised(value, shares)
        if verdict:
            verdict = verdict._replace(story=f"{verdict.story} It also inherits from {blamed}.")
        verdict = verdict or self._before_hooks(value)
        verdict = verdict or self._recognised(value, self._true_shares(value))
        if not verdict:
            verdict = self._unrecognised(value)
            if culprits:
                doubt = "does not explain" if shares else "may be all that is behind"
                story = f"{verdict.story} The wrong gradient of {blamed} {doubt} this."
                verdict = verdict._replace(story=story)
        if value in self._flow.changes and verdict.cause != "hook":
            verdict = self._with_hooks(verdict, value)
        is_reshaped = verdict.cause == "shape" and claim.array.size == true.size
        gradient = claim.array.reshape(value.shape) if is_reshaped else claim.array
        replay.adopt(value, Belief(gradient, frozenset([value])))
        return verdict

    def _before_hooks(self, value: Value) -> Verdict | None:
        changes = self._flow.changes.get(value)
        before = on_host(changes[0].before.placed()) if changes else None
        if before is None or not self._claims[value].matches(before):
            return None
        hooks = hooks_on(self._record, value)
        return Verdict("hook", f"is right before {hooks}, but backward uses the changed gradient.")

    def _with_hooks(self, verdict: Verdict, value: Value) -> Verdict:
        note = f"The gradient of {self._name(value)} is changed by {hooks_on(self._record, value)}."
        return verdict._replace(story=f"{verdict.story} {note}")

    def _true_shares(self, value: Value) -> list[Share]:
        arrivals = self._flow.arrivals[value]
        if value in self._flow.changes:
            return [Share(arrivals[-1], self._true[value], None)]
        return [share for each in arrivals if (share := recorded_share(self._record, each))]

    def _recognised(self, value: Value, shares: Sequence[Share]) -> Verdict | None:
        claim, mistakes = self._claims[value], Mistakes(self._record, value, shares, self._name)
        total, shape = mistakes.total, claim.array.shape
        if shape != total.shape:
            return self._misshapen(value, total)
        found = next((each for each in mistakes if claim.matches(each.gives)), None)
        # Below a mean the upstream gradient is 1/n, and to leave that out is to forget the mean.
        if found is None or (found.cause == "no_upstream" and total.size > 1):
            verdict = self._scaled(value, mistakes)
            if verdict or found is None:
                return verdict
        factor = -1.0 if claim.matches(-total) else None
        return Verdict(found.cause, found.story, found.arrival, factor)

    def _scaled(self, value: Value, mistakes: Mistakes) -> Verdict | None:
        claim, total = self._claims[value], mistakes.total
        unit = total / (largest(total) or 1)  # whose squares do not underflow
        factor = float(np.sum(claim.array * unit) / np.sum(total * unit))
        if not (factor and math.isfinite(factor)) or claim.is_rounding(total):
            return None
        count = max(abs(factor), 1 / abs(factor))
        whole = math.copysign(round(count) ** (1 if abs(factor) > 1 else -1), factor)
        if claim.matches(whole * total, abs(whole) * claim.terms):
            return Verdict("factor", self._about_factor(value, whole), mistakes.main, whole)
        is_telling = len(np.unique(total[total != 0])) > 1  # any number is a multiple of another
        if is_telling and claim.matches(factor * total, abs(factor) * claim.terms):
            return Verdict(
                "factor", f"is {factor:.5g} times what it should be.", mistakes.main, factor
            )
        return None

    def _about_factor(self, value: Value, factor: float) -> str:
        count = round(max(abs(factor), 1 / abs(factor)))
        story = f"is {count:,} times too {'large' if abs(factor) > 1 else 'small'}"
        story += ", and has the wrong sign." if factor < 0 else "."
        steps = self._flow.steps[: self._completion(value)[0]]
        tensors = (tensor for step in steps for tensor in step.call.tensors())
        for each in sorted(tensors, key=lambda tensor: not self._name(tensor).isidentifier()):
            if each.shape and count in (each.shape[0], math.prod(each.shape)):
                unit = "rows" if len(each.shape) > 1 and each.shape[0] == count else "elements"
                advice = "Is a mean's division missing?"
                if abs(factor) < 1:
                    advice = "Is a mean's division done twice, or does a mean stand for a sum?"
                return f"{story} {self._name(each)} has {count:,} {unit}. {advice}"
        return story

    def _misshapen(self, value: Value, total: HostArray) -> Verdict | None:
        claim, name = self._claims[value], self._names[value]
        shape = claim.array.shape
        if total.shape != value.shape:
            return None
        has = f"has shape {shape}, and {name} has {value.shape}"
        if total.ndim > 1 and claim.matches(total.swapaxes(-1, -2)):
            return Verdict("transpose", f"is transposed. It {has}.")
        if claim.array.size == total.size:
            is_right = claim.changed(claim.array.reshape(value.shape)).matches(total)
            return Verdict("shape", f"{has}. Its numbers are right.") if is_right else None
        if not broadcasts_to(value.shape, shape):
            return None
        spread = next((each for each in self._flow.arrivals[value] if each.shape == shape), None)
        if not (spread or claim.changed(summed_to(claim.array, value.shape)).matches(total)):
            return None
        padded = (0,) * (len(shape) - total.ndim) + value.shape
        axes = [str(axis) for axis, size in enumerate(shape) if size != padded[axis]]
        story = (
            f"lacks a sum over {'axis' if len(axes) == 1 else 'axes'} {listed(axes, 8)}. It {has}. "
            f"{name} was broadcast, so the gradients of all its copies add up."
        )
        return Verdict("broadcast", story, spread)

    def _unrecognised(self, value: Value) -> Verdict:
        claim, true, name = self._claims[value], self._true[value], self._names[value]
        if claim.array.shape != value.shape:
            return Verdict("shape", f"has shape {claim.array.shape}, and {name} has {value.shape}.")
        index = self._worst(value)
        assert index is not None
        figures = f"is {claim.array[index]:.6g}, and should be {true[index]:.6g}."
        if true.size == 1:
            return Verdict("value", figures)
        wrong = f"{claim.differs(true).sum():,} of {true.size:,} elements"
        return Verdict("value", f"differs in {wrong}. For {element(name, index)} it {figures}")

    def _worst(self, value: Value) -> tuple[int, ...] | None:
        claim, true = self._claims[value], self._true[value]
        if claim.array.shape != value.shape:
            return None
        gaps = np.where(claim.differs(true), np.abs(claim.array - true), -1)
        return tuple(map(int, np.unravel_index(gaps.argmax(), value.shape)))

    def _unchecked_before(self, value: Value, known: Container[Value]) -> Iterator[Value]:
        """What went into this gradient and was not given, nearest first, up to `known`."""
        queue, seen = [value], {value}
        for each in queue:
            for call in (a.call for a in self._flow.arrivals.get(each, ()) if a.call):
                for result in call.results:
                    if result not in seen and result not in self._names:
                        seen.add(result)
                        queue += [result] * (result not in known)
                        yield result

    def _traced(self, value: Value, verdict: Verdict) -> Verdict:
        """The mistake may lie in a gradient that was not given, and have spread from there."""
        if verdict.factor is None and verdict.cause != "value":
            return verdict
        alike = self._suspected.setdefault((verdict.cause, f"{verdict.factor or 0:.3g}"), {})
        suspects = []
        for each in self._unchecked_before(value, self._cleared):
            if each in alike:
                first, fork = self._names[alike[each]], self._name(each)
                if verdict.factor is not None:
                    story = f"is off by the same factor as {first}'s, and both come from {fork}'s."
                    return Verdict("inherited", story)
                story = f"It may share its mistake with {first}: check {fork} too."
                return verdict._replace(story=f"{verdict.story} {story}")
            if each not in self._cleared and each not in self._record.roots:
                suspects.append(each)
        alike.update(dict.fromkeys(suspects, value))
        names = [name for name in map(self._record.title, suspects[:40]) if name.isidentifier()]
        if not suspects:
            return verdict
        if hooked := next((each for each in suspects if each in self._flow.changes), None):
            verdict = self._with_hooks(verdict, hooked)
        advice = f": check {listed(list(dict.fromkeys(names))[:3])} too." if names else "."
        return verdict._replace(
            story=f"{verdict.story} The mistake may be in an earlier step{advice}"
        )

    def _report(self, value: Value, verdict: Verdict) -> Report:
        arrival, name = verdict.arrival or self._flow.arrivals[value][-1], self._names[value]
        call, is_own = arrival.call, verdict.cause != "inherited"
        title = f"{name} only inherits a mistake"
        if is_own:
            title = f"Mistake at {name}" + (f", back through {call.op.name}" if call else "")
        evidence = Evidence(title, f"its gradient {verdict.story}", arrival.step, [value], True)
        return report(
            "wrong_grad",
            evidence,
            cause=verdict.cause,
            op=call.op.name if call else None,
            source=call.site.source if is_own and call and call.site else None,
            names=[name],
            index=self._worst(value),
        )


def _are_lone(given: HostArray, value: Value) -> bool:
    """A float will do for a tensor of one element."""
    return given.size == 1 == math.prod(value.shape)
