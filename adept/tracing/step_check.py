"""Comparing one step of a backward pass with finite differences."""

from __future__ import annotations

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
from adept.ops.linalg import Cholesky
from adept.tensors.differentiation import make_root
from adept.tensors.dispatch import apply
from adept.tensors.tensor import Tensor
from adept.tracing.records import StepRecord
from adept.tracing.snapshot import Snapshot

__all__ = ["InputCheck", "NotKeptError", "check_step"]

_MOST_ELEMENTS = 256  # of each input; each costs two runs of the op
_FEWEST_ELEMENTS = 2
_WORK = 10_000_000  # elements read and written, per input
_SECONDS = 3.0  # for the whole step, against an op that is slow for its size

# By the bytes of the coarsest dtype involved: the step, and the relative tolerance.
_PRECISION = {8: (1e-6, 1e-4), 4: (1e-3, 2e-2), 2: (3e-2, 1e-1)}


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

    At a kink, anything between the slopes on its two sides agrees. Raises NotKeptError if the
    step's inputs are gone. An error in the op's own forward or backward passes through.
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
        count = min(max(_WORK // max(self.size, 1), _FEWEST_ELEMENTS), _MOST_ELEMENTS, start.size)
        results: dict[bool, list[InputCheck]] = {kind: [] for kind in self.upstreams}
        deadline = time.monotonic() + seconds
        for done, flat in enumerate(self._sample(position, count)):
            if done >= _FEWEST_ELEMENTS and time.monotonic() > deadline:
                break
            sides = [self._slopes(position, start, flat, sign) for sign in (1, -1)]
            for kind, found in results.items():
                found += self._compare(position, flat, kind, sides)
        worst = [
            max(found, key=lambda each: (not each.agrees, each.absolute))._replace(
                checked=len(found)
            )
            for found in results.values()
            if found
        ]
        nothing = InputCheck(
            position, True, 0.0, 0.0, (), math.nan, math.nan, 0, self.coarsest.name
        )
        return next((each for each in worst if not each.agrees), worst[0] if worst else nothing)

    def _sample(self, position: int, count: int) -> list[int]:
        """Elements to try. The largest gradient is among them, as most others may be zero."""
        gradient = self.analytic[False][position]
        if not count:
            return []
        largest = int(np.abs(gradient).argmax())
        others = self.random.choice(gradient.size, count, replace=False).tolist()
        return list(dict.fromkeys([largest, *others]))[:count]

    def _slopes(
        self, position: int, start: HostArray, flat: int, sign: int
    ) -> tuple[list[HostArray], float]:
        """How each output changes per unit of one element, on one side; and the step taken."""
        x, values = self.operands[position], start.copy()
        size = abs(float(start[flat]))
        # A small value gets a small step, which keeps clear of a pole or an edge at zero.
        scale = max(size, 1e-3 if size and self.coarsest.itemsize == 8 else 1.0)
        values[flat] += sign * scale * _PRECISION[self.coarsest.itemsize][0]
        step = float(values[flat].astype(x._array.dtype) - start[flat])
        if isinstance(self.op, Cholesky):  # its gradient is for a matrix that stays symmetric
            *batch, row, column = element_index(flat, x.shape)
            if row != column:
                values.reshape(x.shape)[(*batch, column, row)] += step
                step *= 2
        moved = [
            shaped_like(values, x) if at == position else o for at, o in enumerate(self.operands)
        ]
        outputs = _run(self.op, moved)
        changes = [on_host(outputs[at]) for at in self.live]
        slopes = [
            np.where(new == old, 0, (new - old) / step) for new, old in zip(changes, self.centre)
        ]
        return slopes, abs(step)

    def _compare(
        self, position: int, flat: int, kind: bool, sides: Sequence[tuple[list[HostArray], float]]
    ) -> list[InputCheck]:
        upstream = self.upstreams[kind]
        right, left = (
            sum(float((u * s)[u != 0].sum()) for u, s in zip(upstream, slopes))
            for slopes, _ in sides
        )
        if not (math.isfinite(right) and math.isfinite(left)):
            return []  # there is no slope here to compare with
        analytic, numeric = float(self.analytic[kind][position][flat]), (right + left) / 2
        noise = self._rounding(upstream, sides[0][0], sides[1][0]) / sides[0][1]
        tolerance = _PRECISION[self.coarsest.itemsize][1] * abs(numeric) + noise
        agrees = min(left, right) - tolerance <= analytic <= max(left, right) + tolerance
        if agrees and abs(analytic - numeric) > tolerance:  # a kink
            numeric = min(max(analytic, min(left, right)), max(left, right))
        absolute = abs(analytic - numeric) if math.isfinite(analytic) else math.inf
        scale = max(abs(analytic), abs(numeric))
        relative = absolute / scale if 0 < absolute < math.inf else absolute
        element = element_index(flat, self.operands[position].shape)
        figures = absolute, relative, element, analytic, numeric
        return [InputCheck(position, agrees, *figures, 1, self.coarsest.name, kind)]

    def _rounding(
        self, upstream: Sequence[HostArray], right: Sequence[HostArray], left: Sequence[HostArray]
    ) -> float:
        """What rounding can do to the outputs that moved, or to one that should have."""
        total = 0.0
        for weights, centre, up, down in zip(upstream, self.centre, right, left):
            sizes = np.abs(weights * np.nan_to_num(centre, posinf=0, neginf=0))
            total += float(sizes[(up != 0) | (down != 0)].sum() + sizes.max(initial=0))
        return 8 * float(np.finfo(self.coarsest.name).eps) * total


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
