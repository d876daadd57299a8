"""What the diagnoses need to know besides the pass itself, as it was at capture."""

from __future__ import annotations

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from adept.records.sources import Site
from adept.records.tables import Call, Key, Value

Named: TypeAlias = tuple[str, Value]


class LooseItem(NamedTuple):
    """A module or parameter in a plain list or dict."""

    parameters: Sequence[Named]
    is_module: bool
    is_registered: bool  # as a part of some module
    is_training: bool = True
    holds_owner: bool = False  # whether the module with the list is a part of it


class Container(NamedTuple):
    """A module's plain list, tuple or dict that has modules or parameters in it."""

    owner: str  # the module's class
    owner_is_training: bool
    attribute: str
    kind: str  # its type's name
    is_mapping: bool
    items: Sequence[LooseItem]


class ModelInfo(NamedTuple):
    parameters: Sequence[Named]
    containers: Sequence[Container] = ()  # looked for only if the pass trains a stray parameter


class Escape(NamedTuple):
    """A tensor's numbers were taken out of the engine."""

    value: Value
    how: str
    site: Site | None


class InnerPass(NamedTuple):
    """A call of `autograd.grad` on the way to the loss."""

    roots: Sequence[Value]
    reached: Set[Key]
    site: Site | None
    order: int


@dataclass(frozen=True)
class Facts:
    end: int  # when the loss was computed, as near as is known
    horizon: int = -1  # when the previous backward ran; what came before is an earlier iteration's
    last_backward: int = -1  # before the loss; after `horizon` if old calls are used again
    model: ModelInfo | None = None  # the one that the user says should learn
    called: Sequence[ModelInfo] = ()  # the outermost modules on the way, in forward order
    optimized: Set[Key] = frozenset()  # the pass's leaves that some optimizer holds
    # What led up to the pass's own calls, as far as it was recorded.
    makers: Mapping[Value, Call] = field(default_factory=dict)
    escapes: Sequence[Escape] = ()  # in this iteration, latest first
    beside: Sequence[Call] = ()  # this iteration's last uses of tensors that the pass lacks
    inner_passes: Sequence[InnerPass] = ()  # latest first
    stepped_earlier: Set[Call] = frozenset()  # those of `makers` that an earlier backward ran
    later_passes: Sequence[int] | None = None  # when each ran; None if this one was not recorded
    is_recorded_whole: bool = False
