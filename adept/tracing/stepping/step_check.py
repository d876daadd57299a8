"""Comparing one step of a backward pass with finite differences."""

from __future__ import annotations

import functools
import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from adept.autograd.checks import element_index, on_host, shaped_like
from adept.autograd.function_op import FunctionOp
from adept.autograd.nesting import leaves
from adept.autograd.rehearsal import rehearsal
from adept.backend.base import HostArray
from adept.graph.backward import BackwardPass
from adept.graph.op import Op
from adept.graph.state import changed_state, unobserved
from adept.graph.values import NotKeptError, Value, fetch
from adept.ops.pointwise.rounding import Staircase
from adept.ops.pointwise.sampling import Normal
from adept.ops.products.linalg import Cholesky
from adept.tensors.differentiation import make_root
from adept.tensors.dispatch import apply
from adept.tensors.tensor import Tensor
from adept.tracing.looking.snapshot import Snapshot
from adept.tracing.recording.records import StepRecord
from adept.tracing.stepping.slopes import FRACTIONS, Bounds, bounds

__all__ = ["InputCheck", "NotKeptError", "check_step"]

_MOST_ELEMENTS = 256  # of each input; each costs two runs of the op
_FEWEST_ELEMENTS = 2
_WORK = 10_000_000  # elements read and written, per input
_MOST_DOUBTS = 4  # elements that agree only within rounding, and get a closer look
_SECONDS = 3.0  # for the whole step, against an op that is slow for its size

# By the bytes of the coarsest dtype involved: the step, and the relative tolerance.
_PRECISION = {8: (1e-6, 1e-4), 4: (1e-3, 2e-2), 2: (3e-2, 1e-1)}
_LONGEST_STEP = 0.05  # relative to the element, or to 1

# How each output changes per unit of one element, on one side of it; and the step taken.
_Side = tuple[list[HostArray], float]


class InputCheck(NamedTuple):
    """How the gradient for one input compares, at the element where it is furthest off."""

    position: int  # among the step's inputs
    agrees: bool
    absolute: float
    relative: float
    element: tuple[int, ...]
    analytic: float  # from the step's backward
    numeric: float  # from finite differences
    checked: int  # how many elements were compared: a sample of a large input
    dtype: str  # the precision of the comparison
    # False if it agrees for the gradient that came in, and the figures are for another one.
    recorded_upstream: bool = True


def check_step(snapshot: Snapshot, step_index: int) -> list[InputCheck]:
    """Check `snapshot.backward.steps[step_index]`: one result per input that gets a gradient.

    At a kink, anything between the slopes on its two sides agrees, and so does a gradient
    too small to show through the op's rounding. Raises NotKeptError if the step's inputs are gone.
    An error in the op's own forward or backward passes through.
    """
    steps = snapshot.backward.steps
    if not 0 <= step_index < len(steps):
        raise IndexError(f"There is no step {step_index}: this pass has {len(steps)}.")
    step = steps[step_index]
    with unobserved(), rehearsal(), np.errstate(all="ignore"):
        recorded = _operands(snapshot, step)
        try:
            trial = _Trial(step, [_widened(operand) for operand in recorded])
        except (RuntimeError, TypeError):  # it may mix its inputs with float32 tensors of its own
            trial = _Trial(step, recorded)
        seconds = _SECONDS / max(len(trial.positions), 1)
        return [trial.check(position, seconds) for position in trial.positions]


def _operands(snapshot: Snapshot, step: StepRecord) -> list[Any]:
    operands = []
    for position, item in enumerate(step.call.inputs):
        if isinstance(item, Value):
            array = snapshot.operand(step.call, position)
            if array is None:
                raise NotKeptError(
                    f"This {step.call.op.name} cannot be checked, as the values of "
                    f"{snapshot.namer.name(item)} were not kept. {snapshot.advice}"
                )
            item = Tensor._wrap(array, item.device)
        operands.append(item)
    return operands


def _is_float(operand: Any) -> bool:
    return isinstance(operand, Tensor) and operand.dtype.is_floating_point


def _widened(operand: Any) -> Any:
    return operand.double() if _is_float(operand) else operand


def _run(op: Op, operands: Sequence[Any]) -> list[Tensor]:
    # Copies, since a custom function may write to them; and the same random numbers each time.
    copies = [x.clone() if isinstance(x, Tensor) else x for x in operands]
    with rehearsal():
        return leaves(
            Tensor, op.rerun(*copies) if isinstance(op, FunctionOp) else apply(op, *copies)
        )


class _Trial:
    """The step's op run afresh, with its backward for two incoming gradients.

    The recorded one may hide a mistake: all ones hides a forgotten `grad *`, and zeros hide any.
    """

    def __init__(self, step: StepRecord, operands: list[Any]) -> None:
        self.op, self.operands = step.call.op, operands
        sent = {each.position for each in step.sent}
        self.positions = [
            at
            for at, value in enumerate(step.call.inputs)
            if _is_float(operands[at])
            and (at in sent or (value.requires_grad and self.op.takes_gradient(at)))
        ]
        self.random = np.random.default_rng(0)
        inputs = {at: operands[at].detach().requires_grad_() for at in self.positions}
        with changed_state(grad_enabled=True):
            outputs = _run(self.op, [inputs.get(at, x) for at, x in enumerate(operands)])
        self.live = [at for at, output in enumerate(outputs) if output.requires_grad]
        outputs = [outputs[at] for at in self.live]
        self.centre = [on_host(output) for output in outputs]
        self.coarsest = min(
            (t._array.dtype for t in (*outputs, *inputs.values())),
            default=np.dtype(float),
            key=lambda dtype: dtype.itemsize,
        )
        self.step, self.tolerance = _PRECISION[self.coarsest.itemsize]
        self.rounding = 8 * float(np.finfo(self.coarsest.name).eps)
        self.size = sum(x.numel() for x in (*operands, *outputs) if isinstance(x, Tensor))

        varied: list[HostArray] = [
            np.asarray(self.random.uniform(0.5, 1.5, each.shape)) for each in self.centre
        ]
        # Unused outputs stay unused, which a custom backward may rely on.
        came = [step.upstream[at] is not None for at in self.live]
        varied = [each * (used or not any(came)) for each, used in zip(varied, came)]
        recorded = self._recorded_upstream(step)
        self.upstreams: dict[bool, list[HostArray]] = (
            {False: varied} if recorded is None else {True: recorded, False: varied}
        )
        # An output that is not finite, as under a mask of -inf, has no slope to measure.
        finite = [np.isfinite(each) for each in self.centre]
        self.is_finite = all(each.all() for each in finite)
        for kind, upstream in self.upstreams.items():
            self.upstreams[kind] = [np.where(at, u, 0.0) for at, u in zip(finite, upstream)]
        self.analytic = {
            kind: _backward(outputs, upstream, inputs) for kind, upstream in self.upstreams.items()
        }

    def _recorded_upstream(self, step: StepRecord) -> list[HostArray] | None:
        upstream = []
        for at, centre in zip(self.live, self.centre):
            held, device = step.upstream[at], step.call.outputs[at].device
            array = fetch(held)
            if array is None and held is not None:
                return None
            upstream.append(
                np.zeros(centre.shape) if array is None else on_host(Tensor._wrap(array, device))
            )
        return upstream if all(np.isfinite(each).all() for each in upstream) else None

    def check(self, position: int, seconds: float) -> InputCheck:
        x = self.operands[position]
        start = on_host(x).ravel()
        affordable = _WORK // max(self.size, 1) - len(FRACTIONS)  # less one closer look
        count = min(max(affordable, _FEWEST_ELEMENTS), _MOST_ELEMENTS, start.size)
        results: dict[bool, dict[int, InputCheck]] = {kind: {} for kind in self.upstreams}
        halfway = time.monotonic() + seconds / 2
        for done, flat in enumerate(self._sample(position, count)):
            if done >= _FEWEST_ELEMENTS and time.monotonic() > halfway:
                break
            sides = self._both_sides(position, start, flat)
            for kind, found in results.items():
                if check := self._compare(position, flat, kind, sides):
                    found[flat] = check
        for found in results.values():
            if wrong := self._confirmed(found, start, halfway + seconds / 2):
                return wrong
        for found in results.values():
            if found:
                worst = max(found.values(), key=lambda each: each.absolute)
                return worst._replace(checked=len(found))
        return InputCheck(position, True, 0.0, 0.0, (), math.nan, math.nan, 0, self.coarsest.name)

    def _confirmed(
        self, found: dict[int, InputCheck], start: HostArray, deadline: float
    ) -> InputCheck | None:
        """The worst element that is still wrong at a closer look. Updates `found` on the way."""
        doubts = [flat for flat, check in found.items() if check.relative > self.tolerance]
        doubts.sort(key=lambda flat: (found[flat].agrees, -found[flat].absolute))
        for done, flat in enumerate(doubts):
            first, is_late = found[flat], time.monotonic() > deadline
            if first.agrees and (is_late or done >= _MOST_DOUBTS):
                break
            closer = None if done and is_late else self._look_closer(first, start, flat)
            if closer is not None and not closer.agrees:
                return closer._replace(checked=len(found))
            if closer is not None:
                found[flat] = closer
            elif not first.agrees:
                del found[flat]
        return None

    def _sample(self, position: int, count: int) -> list[int]:
        """Elements to try. The largest gradient is among them, as most others may be zero."""
        gradient = self.analytic[False][position]
        if not count or isinstance(self.op, Normal):  # a draw has no slope
            return []
        largest = int(np.abs(gradient).argmax())
        others = self.random.choice(gradient.size, count, replace=False).tolist()
        return list(dict.fromkeys([largest, *others]))[:count]

    def _usual_step(self, value: float) -> float:
        # A small value gets a small step, which keeps clear of a pole or an edge at zero.
        return self.step * max(abs(value), 1e-3 if value and self.coarsest.itemsize == 8 else 1.0)

    def _steps(self, start: HostArray, flat: int) -> list[float]:
        """Shorter ones for an op that bends within the usual step, longer for one that is flat."""
        size = abs(float(start[flat]))
        usual, longest = self._usual_step(size), _LONGEST_STEP * max(size, 1.0)
        scale = min(size or _largest(start) or 1.0, 1.0)
        steps = [max(self.step * scale, 16 * self.rounding * size)]
        if isinstance(self.op, Staircase):  # from afar, its stairs look like a slope
            return steps
        if steps[0] > usual / 10:
            steps = []
        elif steps[0] < usual / 1000:
            steps.append(math.sqrt(steps[0] * usual))
        steps.append(usual)
        while steps[-1] < longest:
            steps.append(min(steps[-1] * 100, longest))
        return steps

    def _both_sides(self, position: int, start: HostArray, flat: int) -> list[_Side]:
        """At the usual step, or the shortest if that leaves the op's domain."""
        step = self._usual_step(float(start[flat]))
        sides = [self._side(position, start, flat, sign * step) for sign in (1, -1)]
        if all(math.isfinite(self._slope(False, side)) for side in sides):
            return sides
        step = self._steps(start, flat)[0]
        return [self._side(position, start, flat, sign * step) for sign in (1, -1)]

    def _side(self, position: int, start: HostArray, flat: int, step: float) -> _Side:
        x, values = self.operands[position], start.copy()
        values[flat] += step
        step = float(values[flat].astype(x._array.dtype) - start[flat])
        if isinstance(self.op, Cholesky):  # its gradient is for a matrix that stays symmetric
            *batch, row, column = element_index(flat, x.shape)
            if row != column:
                values.reshape(x.shape)[(*batch, column, row)] += step
                step *= 2
        moved = [
            shaped_like(values, x) if at == position else o for at, o in enumerate(self.operands)
        ]
        try:
            outputs = _run(self.op, moved)
        except (ArithmeticError, AssertionError, RuntimeError, ValueError):  # outside its domain
            return [np.full(each.shape, math.nan) for each in self.centre], abs(step)
        changes = [on_host(outputs[at]) for at in self.live]
        slopes = [
            np.where(new == old, 0, (new - old) / step) for new, old in zip(changes, self.centre)
        ]
        return slopes, abs(step)

    def _slope(self, kind: bool, side: _Side) -> float:
        return sum(float((u * s)[u != 0].sum()) for u, s in zip(self.upstreams[kind], side[0]))

    def _compare(
        self, position: int, flat: int, kind: bool, sides: Sequence[_Side]
    ) -> InputCheck | None:
        """A first look, at one step size."""
        right, left = (self._slope(kind, side) for side in sides)
        if not (math.isfinite(right) and math.isfinite(left) and sides[0][1] > 0):
            return None  # there is no slope here to compare with
        if not (self.is_finite or math.isfinite(self.analytic[kind][position][flat])):
            return None
        noise = self._output_rounding(kind, sides) / sides[0][1]
        known = Bounds(min(left, right), max(left, right), noise)
        return self._judged(position, flat, kind, (right + left) / 2, known)

    def _look_closer(self, first: InputCheck, start: HostArray, flat: int) -> InputCheck | None:
        """Try longer and longer steps until one decides. None if no slope can be measured."""
        position, kind, check = first.position, first.recorded_upstream, None
        finer: list[Bounds] = []
        for step in self._steps(start, flat):
            right, left = (
                [self._side(position, start, flat, sign * step * part) for part in FRACTIONS]
                for sign in (1, -1)
            )
            slopes = [[self._slope(kind, side) for side in sides] for sides in (right, left)]
            shortest = min(right[-1][1], left[-1][1])
            if not (np.isfinite(slopes).all() and shortest):
                continue
            least = self._output_rounding(kind, [*right, *left]) / shortest
            most = least + self._inner_rounding(kind, [*right, *left]) / shortest
            known = bounds(slopes[0], slopes[1], least, most)
            if known is None:
                continue
            numeric = (slopes[0][0] + slopes[1][0]) / 2
            if not all(map(known.overlap, finer)):
                break  # this step is too long to see the slope here
            finer.append(known)
            error = known.error + self._backward_rounding(first, right[0])
            check = self._judged(position, flat, kind, numeric, known._replace(error=error))
            if not check.agrees or known.high - known.low < self.tolerance * abs(numeric):
                break
        return check

    def _judged(
        self, position: int, flat: int, kind: bool, numeric: float, known: Bounds
    ) -> InputCheck:
        analytic = float(self.analytic[kind][position][flat])
        known = known._replace(error=known.error + self.tolerance * abs(numeric))
        agrees = known.hold(analytic)
        if agrees and abs(analytic - numeric) > known.error:  # a kink
            numeric = min(max(analytic, known.low), known.high)
        absolute = abs(analytic - numeric) if math.isfinite(analytic) else math.inf
        scale = max(abs(analytic), abs(numeric))
        relative = absolute / scale if 0 < absolute < math.inf else absolute
        element = element_index(flat, self.operands[position].shape)
        figures = absolute, relative, element, analytic, numeric
        return InputCheck(position, agrees, *figures, 1, self.coarsest.name, kind)

    def _output_rounding(self, kind: bool, sides: Sequence[_Side]) -> float:
        """What rounding can do to the outputs that moved, or to one that should have."""
        sizes = [
            np.abs(weights * np.nan_to_num(centre, posinf=0, neginf=0))
            for weights, centre in zip(self.upstreams[kind], self.centre)
        ]
        return self.rounding * _moved_total(sizes, sides)

    def _inner_rounding(self, kind: bool, sides: Sequence[_Side]) -> float:
        """A small output may be the difference of numbers as large as the inputs, or as 1."""
        weights = [np.abs(each) for each in self.upstreams[kind]]
        return self.rounding * self._input_scale * _moved_total(weights, sides)

    @functools.cached_property
    def _input_scale(self) -> float:
        return max([1.0, *(_largest(on_host(x)) for x in self.operands if _is_float(x))])

    def _backward_rounding(self, check: InputCheck, side: _Side) -> float:
        """A backward such as `sigmoid(x) - 1` gives 0 or a multiple of the rounding of 1."""
        upstream = self.upstreams[check.recorded_upstream]
        error = self.rounding * max(map(_largest, upstream))
        terms = sum(float(np.abs(u * s)[u != 0].sum()) for u, s in zip(upstream, side[0]))
        if terms > 100 * abs(self._slope(check.recorded_upstream, side)):
            return error * self._input_scale  # the outputs' slopes cancel, and leave their errors
        finest = error / (32 * self.size)  # as a mean would scale it
        return 0.0 if 0 < abs(check.analytic) < finest else error


def _largest(array: HostArray) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def _moved_total(sizes: Sequence[HostArray], sides: Sequence[_Side]) -> float:
    """The sum over the output elements that moved, and the largest of all."""
    total = 0.0
    for at, each in enumerate(sizes):
        moved = np.any([slopes[at] != 0 for slopes, _ in sides], axis=0)
        total += float(np.asarray(each)[moved].sum() + each.max(initial=0))
    return total


def _backward(
    outputs: Sequence[Tensor], upstream: Sequence[HostArray], inputs: dict[int, Tensor]
) -> dict[int, HostArray]:
    roots = [make_root(out, shaped_like(u, out)) for out, u in zip(outputs, upstream)]
    backward = BackwardPass(
        roots, wanted={x._gradient_key() for x in inputs.values()}, looking=True
    )
    with rehearsal():
        backward.run()
    found = {at: backward.results.get(x._gradient_key()) for at, x in inputs.items()}
    return {
        at: np.zeros(inputs[at].numel()) if gradient is None else on_host(gradient).ravel()
        for at, gradient in found.items()
    }
