"""What the cards and ports of a scene are called, and what they say about themselves."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable

from adept.backend.dtypes import is_floating
from adept.records.data import DeviceName
from adept.records.ops import Role
from adept.records.tables import Call, Value
from adept.viz.draw.readings import gradient_reading
from adept.viz.formatting import wording
from adept.viz.model.memory import nbytes
from adept.viz.model.numbers import Ref
from adept.viz.model.symbols import is_unnamed
from adept.viz.model.view_model import ViewModel
from adept.viz.scene.folding import is_deep
from adept.viz.scene.groups import Group, Item
from adept.viz.scene.scene import Card, Edge, Port, Scene
from adept.viz.scene.timeline import CardPhase, cut_by

_LIBRARY = re.compile(r"^(adept|torch|F)\.(?=\w+\()")  # a card has better use for the room
_BACK = {"packed": "unpacked", "offloaded": "reloaded", "recomputed": "recomputed"}


def within(name: str, around: Iterable[Group]) -> str:
    """A path without the start that the groups around it, innermost first, already say.

    An index keeps the name of its list: "blocks.3.mlp.0" is "mlp.0", never "0".
    """
    for group in around:
        rest = name.removeprefix(group.name)
        if group.name and rest != name and rest[:1] in (".", "/") and not rest[1:2].isdigit():
            return rest[1:]
    return name


def full_name(model: ViewModel, item: Item, value: Value) -> str:
    return item.label if isinstance(item, Group) else model.name(value)


def title(scene: Scene, card: Card) -> str:
    around = list(scene.outline.ancestors((card.host or card).item))
    if card.host is not None and card.host.group is not None:
        around.insert(0, card.host.group)
    return _LIBRARY.sub("", within(full_name(scene.model, card.item, card.value), around))


def expression_text(scene: Scene, card: Card) -> str:
    """What follows a result's name, such as "= x₁ × x₂"."""
    if card.call is None or card.is_pill:
        return ""
    model = scene.model
    if not model.is_lesson and is_unnamed(model.record, card.value):
        return ""  # it goes by its source, or by its op
    written = model.expression(card.call, card.value)
    is_repeat = written.replace(" ", "") == model.name(card.value).replace(" ", "")
    return "" if is_repeat else f"= {written}"


def tag_text(scene: Scene, end: Card | Port) -> str:
    """For a port, or a tag that stands for a card further back."""
    if isinstance(end, Card):
        return title(scene, end)
    item = end.items[0]
    if isinstance(item, Call) and end.is_output:
        name = item.op.name
    else:
        name = full_name(scene.model, item, end.value)
    name = within(name, scene.outline.ancestors(item))
    return f"{name} and {len(end.items) - 1:,} more" if len(end.items) > 1 else name


def pill_text(scene: Scene, card: Card) -> str:
    ops = [(op, len(list(run))) for op, run in itertools.groupby(c.op.name for c in card.calls)]
    listed = ", ".join(op + f" ×{count}" * (count > 1) for op, count in ops)
    listed = listed if len(listed) <= 16 else f"{len(card.calls)} views"
    names = (scene.model.name(call.outputs[0]) for call in reversed(card.calls))
    variable = next((n for n in names if n.isidentifier() and n not in dict(ops)), None)
    return f"{variable} · {listed}" if variable else listed


def ops_in(model: ViewModel, card: Card, backward: bool) -> str:
    """Going backward only the ops that take a step count, unless none does."""
    if card.group is not None and card.group.kind == "leaves":
        return f"one of {card.group.cards:,}"
    steps = sum(map(model.flow.step_of.__contains__, card.calls)) if backward else 0
    return wording.counted(steps or len(card.calls), "op")


def progress(model: ViewModel, card: Card, phase: CardPhase) -> str:
    """How much of a gradient that comes in several parts is there."""
    expected = model.flow.expected(card.value)
    if expected < 2 or card.group is not None:
        return ""
    return f"{'some' if phase.is_outdated else f'{min(phase.stage, expected):,}'} of {expected:,}"


def error(model: ViewModel, card: Card) -> str | None:
    """What the card shows in place of numbers. A group whose forward raised has no result."""
    is_cut_short = card.calls and not model.has_backward
    return model.error_at(card.calls[-1] if is_cut_short else card.call)


def subtitle(model: ViewModel, card: Card, ops: str, phase: CardPhase | None) -> str:
    value, group = card.value, card.group
    if group is not None:
        parts = [ops if is_deep(group) else group.detail or ops]
        result = model.name(value)
        if result.isidentifier() and result != model.role(value) and group.kind != "module":
            parts[0] += f" → {result}"
    else:
        parts = [model.role(value)]
    if error(model, card) and not model.has_backward:
        return f"{parts[0]} · failed"
    received = phase and progress(model, card, phase)
    # Outside a lesson there is room for one of the two, and the count matters while it grows.
    if received and phase and (model.is_lesson or 0 < phase.stage < model.flow.expected(value)):
        shape = [wording.shape(value.shape)] * bool(value.shape and model.is_lesson)
        return " · ".join([*parts, *shape, f"{received} received"]) + precision(model, card)
    return " · ".join([*parts, wording.shape(value.shape)]) + precision(model, card)


def precision(model: ViewModel, card: Card) -> str:
    """The end of its subtitle in a pass of mixed precision: the dtype of its value."""
    dtype = card.value.dtype
    return f" · {dtype.name}" if model.mixes_floats and is_floating(dtype) else ""


def devices(model: ViewModel, card: Card) -> list[DeviceName]:
    """Those that it computes on or moves tensors between, in order of use."""
    if card.group is None or model.is_on_one_device:
        return [card.value.device]
    values = [
        value
        for call in card.calls
        for value in (*(call.tensors() if call.op.is_a(Role.TRANSFER) else ()), *call.outputs)
    ]
    return list(dict.fromkeys(value.device for value in values or card.group.leaves()))


def moved(calls: Iterable[Call]) -> list[int]:
    """The bytes of each transfer among these calls."""
    return [nbytes(call.outputs[0]) for call in calls if call.op.is_a(Role.TRANSFER)]


def transfers(model: ViewModel, card: Card) -> str:
    sizes = [] if card.group is None or model.is_on_one_device else moved(card.calls)
    if not sizes:
        return ""
    return f"{wording.counted(len(sizes), 'transfer')} · {wording.size_in_bytes(sum(sizes))}"


def badges(model: ViewModel, card: Card) -> list[tuple[int, str]]:
    """By backward step: where the value waits for backward, and what changed its gradient."""
    flow, value = model.flow, card.value
    notes: list[tuple[int, str]] = []
    if model.options.blank:
        return notes
    if value.prior is not None:
        amount = gradient_reading(model.numbers.summary(Ref("before", value)), model.digits)
        notes.append((0, f".grad {'already had' if value.prior.after else 'holds'} {amount}"))
    elif any(each.value.prior for each in card.docked):
        notes.append((0, ".grad was not cleared"))
    away = model.memory.saves.get(value)
    if away:
        step, how = away[0]
        waiting = "dropped" if how == "recomputed" else how
        notes += [(0, f"{waiting} until step {step}"), (step, f"{_BACK[how]} at step {step}")]
    if value in flow.changes:
        notes.append((flow.step_of_stage(value, flow.final_stage(value)), "changed by a hook"))
    return notes


def note(model: ViewModel, edge: Edge) -> tuple[str, str] | None:
    """What an edge always says, on the way there and on the way back: that tensors move between
    devices, or that the gradient is cut on purpose."""
    calls = list(dict.fromkeys(use.call for use in edge.uses))
    moves = [call for call in calls if call.op.is_a(Role.TRANSFER)]
    if moves and not edge.is_repeat:
        size = wording.size_in_bytes(sum(moved(moves)))
        sources, targets = (
            ", ".join(dict.fromkeys(value.device.label for value in values))
            for values in ([c.inputs[0] for c in moves], [c.outputs[0] for c in moves])
        )
        return f"→ {targets} · {size}", f"← {sources} · {size}"
    cut = cut_by(model, edge)
    if cut and (not calls[0].grad_enabled or calls[0].op.is_a(Role.DETACH, Role.REWRAP)):
        return (f"cut: {cut}",) * 2
    return None
