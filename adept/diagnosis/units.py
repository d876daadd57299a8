"""Units that let no gradient through: dead ReLUs, saturated units, and layers of zeros."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from adept.backend.base import Array, ArrayModule
from adept.backend.devices import CPU
from adept.diagnosis.case import PRODUCTS, Case
from adept.diagnosis.wording import counted, located
from adept.records.clues import FLAT_ENDS, RELUS, live_units, saturation
from adept.records.data import summary_of
from adept.records.findings import Evidence, Report, report
from adept.records.measure import Placed, download_together
from adept.records.ops import Role
from adept.records.tables import Call, Value

LEAST_ELEMENTS = 16
LEAST_SAMPLES = 8  # with fewer, a live ReLU may just happen to be off for them all
DEAD_SHARE, DEAD_SHARE_IF_NARROW, NARROW = 0.75, 0.9, 32
SATURATED_SHARE, SATURATED_SHARE_IF_TRAINED, TRAINED_PASSES = 0.6, 0.9, 20
LEAST_OUTPUT_LOSS = 0.1

_CHANNELS_FIRST = ("conv", "batch_norm", "group_norm", "instance_norm", "max_pool", "avg_pool")
_BETWEEN = ("add", "dropout", "max_pool", "avg_pool")
_UNDO_SIGMOID = ("binary_cross_entropy", "log")
_MOST_CALLS = 16  # of one layer, such as the time steps of a recurrent net


class Layer(NamedTuple):
    """The uses of one activation function on the results of one weight."""

    calls: list[Call]
    axis: int  # along which its units lie
    weight: Value

    @property
    def sample(self) -> list[Call]:
        return self.calls[:: -(-len(self.calls) // _MOST_CALLS)]


def find_stuck_units(case: Case) -> list[Report]:
    layers = _layers(case)
    dead, saturated = [], []
    for layer, (share, example) in zip(layers, download_together(list(map(_measure, layers)))):
        if layer.calls[0].op.name in RELUS:
            if share >= _dead_limit(layer):
                dead.append((layer, float(share), int(example)))
        elif share >= _saturated_limit(layer):
            saturated.append((layer, float(share), int(example)))
    if saturated:
        harmless = _Outputs(case)
        saturated = [each for each in saturated if not harmless.is_confident(each[0].calls[0])]
    return [_describe(case, found) for found in (dead, saturated) if found]


def find_zero_layers(case: Case) -> list[Report]:
    """A weight of zeros whose input is zero too: each keeps the other's gradient at 0."""
    calls = [call for op in PRODUCTS.intersection(case.by_op) for call in case.by_op[op]]
    for number in sorted(case.step_of[call] for call in calls if call in case.step_of):
        step = case.steps[number - 1]
        factors = [sent for sent in step.sent if sent.position < 2]
        if len(factors) < 2 or any(case.sent_norm(step, sent) for sent in factors):
            continue
        weight = case.weight_of(step.call)
        if weight is None or not case.upstream_norm(step) or not _is_all_zero(step.call):
            continue
        if not any(case.sent_norm(*arrival) for arrival in case.senders(weight)):
            return [_describe_zero_layer(case, step.call, weight)]
    return []


def _is_all_zero(call: Call) -> bool:
    factors = (summary_of(call.operand(at)) for at in (0, 1))
    return all(each is not None and 0 < each.size == each.zeros for each in factors)


def _describe_zero_layer(case: Case, call: Call, weight: Value) -> Report:
    source = case.source(call.site)
    evidence = Evidence(
        "A layer is stuck at zero",
        f"{case.name(weight)} is all 0, and so is its input{located(source)}, so the gradients of "
        "both are 0 and no update changes that. Start the weights from random numbers.",
        case.step_of[call],
        [call.outputs[0], weight],
    )
    return report(
        "dead_units", evidence, op=call.op.name, source=source, names=case.names([weight])
    )


def _layers(case: Case) -> list[Layer]:
    found: dict[object, Layer] = {}
    for op in (*RELUS, *FLAT_ENDS):
        calls = case.by_op.get(op, [])
        for call in calls[:: len(calls) // 2000 + 1]:
            output = call.outputs[0]
            if math.prod(output.shape) < LEAST_ELEMENTS or call not in case.step_of:
                continue
            weight, axis = _feeding_layer(case, call.inputs[0])
            clue = _clue(op, axis % len(output.shape))
            is_at_hand = output.data.array is not None or clue in (output.data.clues or ())
            if weight is not None and is_at_hand:
                key = (op, call.site, weight, output.shape, output.device)
                layer = found.setdefault(key, Layer([], axis % len(output.shape), weight))
                layer.calls.append(call)
    return sorted(found.values(), key=lambda layer: layer.calls[0].order)


def _feeding_layer(case: Case, value: Value) -> tuple[Value | None, int]:
    """The weight behind an activation, and the units' axis. A hinge or a penalty has none."""
    axis, queue = -1, [value]
    for each in queue:
        call = case.record.makers.get(each)
        if call is None or len(queue) > 12:
            continue
        if call.op.name.startswith(_CHANNELS_FIRST) and each.shape[:2] == value.shape[:2]:
            axis = 1
        if call.op.name in PRODUCTS:
            return case.weight_of(call), axis
        if call.op.name.startswith(_BETWEEN) or call.op.is_a(Role.VIEW, Role.NORMALISATION):
            queue += call.tensors()
    return None, axis


def _measure(layer: Layer) -> Placed:
    """The share that is stuck, and a dead unit or a position in the sampled outputs in a row."""
    op, output = layer.calls[0].op.name, layer.calls[0].outputs[0]
    datas, device = [call.outputs[0].data for call in layer.sample], output.data.device
    run, clue = device._backend.run, _clue(op, layer.axis)
    find, argument = (live_units, layer.axis) if op in RELUS else (saturation, op)
    found = [None if data.clues else run(find, data.array, argument) for data in datas]
    if any(data.clues for data in datas):  # which are on the host
        hosts = iter(download_together([(each, device) for each in found if each is not None]))
        found, device = [data.clues[clue] if data.clues else next(hosts) for data in datas], CPU
    if op in RELUS:
        return device._backend.run(_dead, found), device
    return device._backend.run(_saturated, found, math.prod(output.shape)), device


def _clue(op: str, axis: int) -> str | int:
    return axis if op in RELUS else "saturation"


def _dead(xp: ArrayModule, live: Sequence[Array]) -> Array:
    is_dead = xp.stack(live).sum(axis=0) == 0
    share = is_dead.sum().astype(np.float64) / is_dead.size
    return xp.stack([share, is_dead.argmax().astype(np.float64)])


def _saturated(xp: ArrayModule, saturations: Sequence[Array], size: int) -> Array:
    shares, firsts = (xp.stack(saturations)[:, column] for column in (0, 1))
    positions = xp.where(shares > 0, firsts + xp.arange(shares.size) * size, math.inf)
    return xp.stack([shares.sum() / shares.size, positions.min()])


def _dead_limit(layer: Layer) -> float:
    shape = layer.calls[0].outputs[0].shape
    units = shape[layer.axis]
    if len(layer.calls) * math.prod(shape) < LEAST_SAMPLES * units:
        return 1.0
    return DEAD_SHARE_IF_NARROW if units < NARROW else DEAD_SHARE


def _saturated_limit(layer: Layer) -> float:
    """A net that has fitted its data saturates many units on purpose."""
    note = layer.weight.tensor.accumulation if layer.weight.tensor else None
    is_trained = note is not None and note.passes > TRAINED_PASSES
    return SATURATED_SHARE_IF_TRAINED if is_trained else SATURATED_SHARE


class _Outputs:
    """Tells a classifier that is sure of itself from one that is stuck."""

    def __init__(self, case: Case) -> None:
        self._last_layer = max(
            (calls[-1].order for op, calls in case.by_op.items() if op in PRODUCTS), default=-1
        )
        self._last_log = max(
            (case.by_op[op][-1].order for op in _UNDO_SIGMOID if op in case.by_op), default=-1
        )
        loss = summary_of(case.record.roots[0].data)
        self._loss = 0.0 if loss is None else loss.whole_norm

    def is_confident(self, call: Call) -> bool:
        is_output = call.order > self._last_layer
        return is_output and (self._last_log > call.order or self._loss < LEAST_OUTPUT_LOSS)


def _describe(case: Case, found: list[tuple[Layer, float, int]]) -> Report:
    layer, share, example = found[0]
    calls, axis, _ = layer
    call, output = calls[0], calls[0].outputs[0]
    op, source = call.op.name, case.source(call.site)
    where = f"{case.layer_name(call)}{located(source)}"
    also = f", as in {counted(len(found) - 1, 'later layer')}" if len(found) > 1 else ""
    if op in RELUS:
        kind, units = "dead_units", output.shape[axis]
        index = tuple(example if each == axis else 0 for each in range(len(output.shape)))
        title = f"{share:.0%} of the ReLUs are dead"
        detail = (
            f"{round(share * units)} of the {counted(units, 'unit')} of {where} give 0 for every "
            f"input, so no gradient gets through them{also}. Lower the learning rate, check the "
            "initial weights and biases, or use LeakyReLU."
        )
    else:
        kind, (low, high) = "saturated", FLAT_ENDS[op]
        which, within = divmod(example, math.prod(output.shape))
        index = tuple(int(i) for i in np.unravel_index(within, output.shape))
        call = layer.sample[which]
        title = f"{share:.0%} of the {op} outputs are saturated"
        detail = (
            f"those of {where} lie below {low} or above {high}, where the slope is almost 0{also}. "
            "Normalise the inputs, or use smaller initial weights."
        )
    values = [call.outputs[0], *(layer.calls[0].outputs[0] for layer, _, _ in found[1:])]
    evidence = Evidence(title, detail, case.step_of[call], values)
    return report(kind, evidence, op=op, source=source, names=case.names(values), index=index)
