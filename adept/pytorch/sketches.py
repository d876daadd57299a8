"""The least that a small call leaves behind in a quick loop: its arguments, numbers and nodes.

Its op is not looked up until the backlog catches up. Nor does its result get a Twin or a Value,
unless something other than a sketch asks for them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from numpy import ndarray

from adept.backend.base import HostArray
from adept.backend.devices import CPU
from adept.capturing.logs.entries import LoggedEscape
from adept.graph.node import Call, clock
from adept.graph.sites import Site
from adept.graph.state import local
from adept.graph.values import Value
from adept.pytorch import private
from adept.pytorch.arrays import NUMPY_DTYPES, TORCH_DTYPES
from adept.pytorch.backlog import backlog
from adept.pytorch.calls import Finished, Where
from adept.pytorch.describing import op_for
from adept.pytorch.matching import Given
from adept.pytorch.memory import bytes_of, is_exposed, version_of, writes
from adept.pytorch.nodes import observe, remember
from adept.pytorch.signatures import PLAIN, signature_of
from adept.pytorch.twins import Reference, Twin

if TYPE_CHECKING:
    from adept.pytorch.session import Session

_Tensor, _Parameter = torch.Tensor, torch.nn.Parameter


class Sketch:
    """It stands for its call in the backlog, and for its result among the inputs of others."""

    __slots__ = ("_call", "_result", "escapes", "inputs", "nbytes", "seen", "stamp", "tensor")

    _call: tuple[Any, ...]
    _result: tuple[Any, Any, bytes]  # its shape, dtype and numbers
    escapes: tuple[tuple[str, Site | None, int], ...]
    inputs: dict[Any, Any]  # with their numbers, unless they are sketches
    nbytes: int
    seen: tuple[Value, HostArray] | None
    stamp: tuple[int, int]  # the result's version, and the count of all writes
    tensor: Reference

    def observe(self) -> tuple[Value, HostArray]:
        """The result as it was made."""
        if self.seen is None:
            shape, dtype, raw = self._result
            held, tensor = ndarray(shape, NUMPY_DTYPES[dtype], raw), self.tensor()
            twin = Twin(tensor := _stand_in(held) if tensor is None else tensor)
            self.seen = Value(held, CPU, True, twin), held
            remember(twin, tensor, *self.seen)
            twin.logs, twin.writes = self._call[1], self.stamp[1]
            if version_of(tensor) != self.stamp[0]:
                twin.stamp = None
        return self.seen

    def work(self) -> None:
        self._call[0].guard(self._log)

    def _log(self) -> None:
        _, logs, function, arguments, keywords, where, scope, order, nodes, end = self._call
        value, result = self.observe()
        pairs = [x.observe() if own is None else (x, own) for x, own in self.inputs.items()]
        stand_ins = {source: _stand_in(held) for source, (_, held) in zip(self.inputs, pairs)}
        given = [stand_ins[x] if type(x) in (Sketch, Value) else x for x in arguments]
        count, tensors = len(given) - len(keywords), list[Any]()
        signature = signature_of(given[:count], dict(zip(keywords, given[count:])), tensors)
        op = op_for(function, signature, tensors, [_stand_in(result)], None)
        operands = [pairs[x.position] if type(x) is Given else (x, x) for x in op.operands]
        inputs, held = ([pair[at] for pair in operands] for at in (0, 1))
        call = Call(op, inputs, [value], where[0], scope, True, *where[1:])
        call.order = order
        Finished(call, [*held, result], [end], range(*nodes)).log(logs)
        for log in logs:
            log.escapes.extend(LoggedEscape(value, *each) for each in self.escapes)
        self.inputs, self._call = {}, ()  # or a long chain would be freed by recursion


def _stand_in(held: HostArray) -> Any:
    return torch.empty(held.shape, dtype=TORCH_DTYPES[held.dtype], device="cpu")


def sketch_of(tensor: Any) -> Sketch | None:
    """That of the call which made it, if it has no Twin yet and nothing has written to it."""
    own = backlog.sketches.get(id(tensor))
    if own is None or own.tensor() is not tensor or own.seen is not None:
        return None
    version, count = own.stamp
    return None if writes.since(tensor, count) or version != private.version_of(tensor) else own


def sketch(
    session: Session, function: Any, args: Any, kwargs: Any, where: Where, first: int, result: Any
) -> bool:
    """It needs one small result with a history, from small tensors and plain settings."""
    nodes = first, private.next_node_number()
    if type(result) is not _Tensor or nodes[1] == first or not torch.is_grad_enabled():
        return False
    if private.count_modes() or private.is_autocasting() or not (raw := bytes_of(result)):
        return False
    inputs: dict[Any, Any] = {}
    arguments, nbytes = [], len(raw)
    for item in (*args, *kwargs.values()) if kwargs else args:
        kind = type(item)
        if item is result:
            return False
        if kind is _Tensor and (source := sketch_of(item)):
            item, inputs[source] = source, None
        elif kind is _Tensor or kind is _Parameter:
            item, own = observe(item)
            if type(own) is not ndarray or not own.size:
                return False
            inputs[item] = own
            nbytes += own.nbytes
        elif kind not in PLAIN and not (kind is tuple and PLAIN.issuperset(map(type, item))):
            return False
        arguments.append(item)
    if (node := result.grad_fn) is None or result.is_nested:
        return False
    if private.base_of(result) is not None and is_exposed(result):
        return False
    made = Sketch()
    made.inputs, made.nbytes, made.escapes, made.seen = inputs, nbytes, (), None
    made.tensor, made.stamp = Reference(result), (private.version_of(result), writes.count)
    made._result = result.shape, result.dtype, raw
    made._call = (
        session, session.logs, function, arguments, tuple(kwargs), where, local.state.scope,
        next(clock), nodes, (node, result.output_nr),
    )  # fmt: skip
    backlog.offer_call(made, session.room)
    return True
