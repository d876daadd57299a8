"""Running one step's op afresh, to measure its slopes and how far rounding may move them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from adept.autograd.checks import element_index, on_host, shaped_like
from adept.autograd.dry_run import ForeignStream, dry_run, streams_behind
from adept.autograd.function_op import FunctionOp
from adept.autograd.nesting import leaves
from adept.backend.base import HostArray
from adept.backend.dtypes import coarsest, limits_of
from adept.backend.gpu.tf32 import full_precision
from adept.graph.backward import BackwardPass
from adept.graph.op import Op
from adept.graph.state import changed_state
from adept.ops.products.linalg import Cholesky, Eigh
from adept.records.tables import StepRecord
from adept.tensors.differentiation import make_root
from adept.tensors.dispatch import apply
from adept.tensors.tensor import Tensor

# By the coarsest dtype involved: the step, and the relative tolerance.
_PRECISION = {
    "float64": (1e-6, 1e-4),
    "float32": (1e-3, 2e-2),
    "float16": (3e-2, 1e-1),
    "bfloat16": (1e-1, 2e-1),
}

# How each output changes per unit of one element, on one side of it; and the step taken.
Side = tuple[list[HostArray], float]


def is_float(operand: Any) -> bool:
    return isinstance(operand, Tensor) and operand.dtype.is_floating_point


def _run(op: Op, operands: Sequence[Any], streams: Sequence[ForeignStream]) -> list[Tensor]:
    with dry_run(streams), full_precision():  # and so with the same random numbers each time
        # Copies, since a custom function may write to them.
        copies = [x.clone() if isinstance(x, Tensor) else x for x in operands]
        return leaves(
            Tensor, op.rerun(*copies) if isinstance(op, FunctionOp) else apply(op, *copies)
        )


class Trial:
    """The step's op run afresh, with its backward for two incoming gradients.

    The recorded one may hide a mistake: all ones hides a forgotten `grad *`, and zeros hide any.
    """

    def __init__(self, op: Op, step: StepRecord, operands: list[Any]) -> None:
        self.op, self.operands = op, operands
        sent = {each.position for each in step.sent}
        self.positions = [
            at
            for at, value in enumerate(step.call.inputs)
            if is_float(operands[at])
            and (at in sent or (value.requires_grad and self.op.takes_gradient(at)))
        ]
        is_custom = isinstance(self.op, FunctionOp)
        self.streams = streams_behind(self.op) if is_custom else []
        self.random = np.random.default_rng(0)
        inputs = {at: operands[at].detach().requires_grad_() for at in self.positions}
        with changed_state(grad_enabled=True):
            given = [inputs.get(at, x) for at, x in enumerate(operands)]
            outputs = _run(self.op, given, self.streams)
        self.live = [at for at, output in enumerate(outputs) if output.requires_grad]
        outputs = [outputs[at] for at in self.live]
        self.centre = [on_host(output) for output in outputs]
        self.coarsest = coarsest(t._array.dtype for t in (*outputs, *inputs.values()))
        self.step, self.tolerance = _PRECISION[self.coarsest.name]
        self.rounding = 8 * limits_of(self.coarsest).eps
        self.size = sum(x.numel() for x in (*operands, *outputs) if isinstance(x, Tensor))

        varied: list[HostArray] = [
            np.asarray(self.random.uniform(0.5, 1.5, each.shape)) for each in self.centre
        ]
        # Unused outputs stay unused, which a custom backward may rely on.
        came = [step.upstream[at] is not None for at in self.live]
        varied = [each * (used or not any(came)) for each, used in zip(varied, came)]
        came_in = self._recorded_upstream(step)
        # Here and below, by whether it is the recorded one.
        self.upstreams: dict[bool, list[HostArray]] = (
            {False: varied} if came_in is None else {True: came_in, False: varied}
        )
        # An output that is not finite, as under a mask of -inf, has no slope to measure.
        finite = [np.isfinite(each) for each in self.centre]
        self.is_finite = all(each.all() for each in finite)
        for recorded, upstream in self.upstreams.items():
            self.upstreams[recorded] = [np.where(at, u, 0.0) for at, u in zip(finite, upstream)]
        self.analytic = {
            recorded: _backward(outputs, upstream, inputs)
            for recorded, upstream in self.upstreams.items()
        }

    def _recorded_upstream(self, step: StepRecord) -> list[HostArray] | None:
        upstream = []
        for at, centre in zip(self.live, self.centre):
            data = step.upstream[at]
            placed = data and data.placed()
            if placed is None and data is not None:
                return None
            upstream.append(on_host(Tensor._wrap(*placed)) if placed else np.zeros(centre.shape))
        return upstream if all(np.isfinite(each).all() for each in upstream) else None

    def side(self, position: int, start: HostArray, flat: int, step: float) -> Side:
        """Move one element of an input, whose flat values are `start`, by about `step`."""
        x, values = self.operands[position], start.copy()
        values[flat] += step
        step = float(values[flat].astype(x._array.dtype) - start[flat])
        if isinstance(self.op, Cholesky | Eigh):  # the gradient is for a symmetric matrix
            *batch, row, column = element_index(flat, x.shape)
            if row != column:
                values.reshape(x.shape)[(*batch, column, row)] += step
                step *= 2
        moved = [
            shaped_like(values, x) if at == position else o for at, o in enumerate(self.operands)
        ]
        try:
            outputs = _run(self.op, moved, self.streams)
        except (ArithmeticError, AssertionError, RuntimeError, ValueError):  # outside its domain
            return [np.full(each.shape, math.nan) for each in self.centre], abs(step)
        changes = [on_host(outputs[at]) for at in self.live]
        slopes = [
            np.where(new == old, 0, (new - old) / step) for new, old in zip(changes, self.centre)
        ]
        return slopes, abs(step)

    def slope(self, recorded: bool, side: Side) -> float:
        return sum(float((u * s)[u != 0].sum()) for u, s in zip(self.upstreams[recorded], side[0]))

    def output_rounding(self, recorded: bool, sides: Sequence[Side]) -> float:
        """What rounding can do to the outputs that moved, or to one that should have."""
        sizes = [
            np.abs(weights * np.nan_to_num(centre, posinf=0, neginf=0))
            for weights, centre in zip(self.upstreams[recorded], self.centre)
        ]
        return self.rounding * _moved_total(sizes, sides)

    def inner_rounding(self, recorded: bool, sides: Sequence[Side]) -> float:
        """A small output may be the difference of numbers as large as the inputs, or as 1."""
        weights = [np.abs(each) for each in self.upstreams[recorded]]
        return self.rounding * self._input_scale * _moved_total(weights, sides)

    @functools.cached_property
    def _input_scale(self) -> float:
        return max([1.0, *(largest(on_host(x)) for x in self.operands if is_float(x))])

    def backward_rounding(self, recorded: bool, analytic: float, side: Side) -> float:
        """A backward such as `sigmoid(x) - 1` gives 0 or a multiple of the rounding of 1."""
        upstream = self.upstreams[recorded]
        error = self.rounding * max(map(largest, upstream))
        terms = sum(float(np.abs(u * s)[u != 0].sum()) for u, s in zip(upstream, side[0]))
        if terms > 100 * abs(self.slope(recorded, side)):
            return error * self._input_scale  # the outputs' slopes cancel, and leave their errors
        finest = error / (32 * self.size)  # as a mean would scale it
        return 0.0 if 0 < abs(analytic) < finest else error


def largest(array: HostArray) -> float:
    return float(np.abs(array[np.isfinite(array)]).max(initial=0))


def _moved_total(sizes: Sequence[HostArray], sides: Sequence[Side]) -> float:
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
        roots, wanted={x._gradient_key() for x in inputs.values()}, is_dry_run=True
    )
    with dry_run(streams_behind(backward.users_code())), full_precision():
        backward.run()
    found = {at: backward.results.get(x._gradient_key()) for at, x in inputs.items()}
    return {
        at: np.zeros(inputs[at].numel()) if gradient is None else on_host(gradient).ravel()
        for at, gradient in found.items()
    }
