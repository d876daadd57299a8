"""Turning one call of PyTorch's into the entries that adept's own engine would have logged."""

from __future__ import annotations

import functools
import math
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from adept.capturing.frameworks import Framework
from adept.capturing.logs.entries import LoggedEscape, LoggedFailure, LoggedOp
from adept.capturing.logs.log import Log
from adept.capturing.naming.source import is_installed
from adept.graph.activations import Activation
from adept.graph.cuts import CutNote
from adept.graph.node import Call, clock
from adept.graph.sites import Site
from adept.graph.state import local
from adept.graph.values import NOT_KEPT, Held, Value
from adept.pytorch import private
from adept.pytorch.backlog import backlog
from adept.pytorch.describing import op_for
from adept.pytorch.devices import note_tf32
from adept.pytorch.matching import Given
from adept.pytorch.memory import Alias, hold, is_exposed, writes
from adept.pytorch.nodes import claim, ends_of, is_leaf, observe, remember
from adept.pytorch.ops import TorchOp
from adept.pytorch.signatures import Part, signature_of, tensors_in
from adept.pytorch.table import PARTIAL_WRITES, ROLES, Entry, Use, statistics_of, written_by
from adept.pytorch.twins import Twin, find_twin, new_value, twin_of
from adept.records.ops import Role
from adept.records.rounding import has_products
from adept.records.tables import WITHOUT_GRAPH, describe_error

Where = tuple[Site | None, Activation | None, int]

_Tensor, _FACTORY = torch.Tensor, Use.FACTORY
_NEW_LEAF = TorchOp("requires_grad_", ["x"], 1, roles=ROLES["requires_grad"], differentiable=False)
_CUTS = defaultdict(
    lambda: TorchOp("detach", ["x"], 1, roles=ROLES["detach"], differentiable=False),
    data=TorchOp("data", ["x"], 1, roles=ROLES["data"], differentiable=False),
    Parameter=TorchOp("Parameter", ["x"], 1, roles=ROLES["tensor"], differentiable=False),
    Variable=TorchOp("Variable", ["x"], 1, roles=ROLES["tensor"], differentiable=False),
)


def targets_of(entry: Entry, args: Any, kwargs: Any) -> tuple[list[Any], list[Any]]:
    """The tensors that a call will put its results in, and those that it will change besides."""
    targets = tensors_in(written_by(entry, args, kwargs))
    return targets, statistics_of(entry, args, kwargs) if entry.use is Use.SOMETIMES_WRITES else []


class Finished(NamedTuple):
    """A call that has run, with its numbers and its nodes. Logging it can wait."""

    call: Call
    held: list[Held]
    ends: Sequence[tuple[Any, int]]
    nodes: range  # their numbers

    def log(self, logs: tuple[Log, ...]) -> None:
        call, held, ends, nodes = self
        inputs: Any = call.inputs
        for value in claim(call, ends, nodes, logs) if ends else ():
            if value not in inputs and position_in(inputs, value) is None:
                held.insert(len(inputs), _held_for(value))
                inputs.append(value)  # it got there by another way than the arguments
                call.order = next(clock)
        for log in logs:
            log.add_op(LoggedOp(call, held.copy()))


_finished = functools.partial(tuple.__new__, Finished)  # with no Python call


class Pending:
    """A call that is about to run. Most of the work waits until it has."""

    __slots__ = ("args", "entry", "function", "kwargs", "random_state", "seen", "target", "where")

    def __init__(self, function: Any, entry: Entry, args: Any, kwargs: Any, where: Where) -> None:
        self.function, self.entry, self.where = function, entry, where
        self.args, self.kwargs = args, kwargs
        self.seen: dict[int, tuple[Value, Held]] | None = None
        self.target: Any = None
        self.random_state: tuple[Any, Any] | None = None
        if entry.may_draw and torch.is_grad_enabled() and (given := tensors_in(args)):
            self.random_state = given[0].device, _random_state(given[0].device)

    def before_write(self, targets: Sequence[Any], others: Sequence[Any], room: int) -> bool:
        """Hold what is about to be overwritten. It says whether the call is worth a record."""
        is_partial = self.entry.name in PARTIAL_WRITES
        # An update or an initialisation only makes a new version, and so does a write to many.
        is_init = getattr(self.function, "__module__", "") == "torch.nn.init"
        is_update = is_init or not torch.is_grad_enabled()
        is_recorded = len(targets) < 2 and not (is_update and any(x.requires_grad for x in targets))
        if targets and is_recorded:
            self.target = targets[0]
            self.kwargs = {name: x for name, x in self.kwargs.items() if name != "out"}
            if (base := private.base_of(self.target)) is not None and self._is_written_first():
                is_partial = is_partial or 4 * self.target.numel() < base.numel()
                offset = self.target.storage_offset() - base.storage_offset()
                part = Part(base, tuple(self.target.shape), self.target.stride(), offset)
                self.args, self.target = (part, *self.args[1:]), base
        if is_recorded:
            self.observe_now(0 if is_partial else math.inf)
        writes.announce([*targets, *others], room, is_partial=is_partial, site=self.where[0])
        return is_recorded

    def observe_now(self, affordable: float = math.inf) -> None:
        given = tensors_in([*self.args, *self.kwargs.values()])
        in_graph = torch.is_grad_enabled() and any(each.requires_grad for each in given)
        self.seen = {
            id(x): observe(x, in_graph, math.inf if in_graph else affordable) for x in given
        }
        for _, held in self.seen.values() if in_graph else ():
            if type(held) is Alias:
                held.is_wanted = True

    def _is_written_first(self) -> bool:
        """As opposed to a call such as `unsqueeze_`, which changes only the view."""
        reshapes = ("squeeze", "unsqueeze", "transpose", "t", "resize", "as_strided", "set")
        return bool(self.args) and self.args[0] is self.target and self.entry.word not in reshapes

    def finish(self, result: Any, nodes: range, logs: tuple[Log, ...]) -> Finished | None:
        """`nodes` are the numbers of those that it made. None if it gave no new tensor."""
        if self.target is not None:
            results = [self.target]
        elif not (results := [result] if type(result) is _Tensor else tensors_in(result)):
            return None
        tensors: list[Any] = []
        signature = signature_of(self.args, self.kwargs, tensors)
        site, activation, visit = self.where
        if not tensors or self.entry.use is _FACTORY:
            note_made(results, site)
            return None
        made_nodes = bool(nodes)
        if not made_nodes and self.target is None and _hands_back(tensors, results):
            return None

        op = self._op(signature, tensors, results)
        inputs, held = self._inputs(op, tensors, made_nodes, results[0])
        outputs, may_be_view = [], twin_of(tensors[0]).is_exposed
        for tensor in results:
            twin = find_twin(id(tensor))
            if twin is None:
                twin = Twin(tensor)
                # A loss that is detached after backward is being collected, perhaps for good.
                is_collected = (
                    not made_nodes and Role.DETACH in op.roles and logs and logs[0].passes
                )
                twin.logs = () if is_collected else logs
            elif made_nodes:
                twin.logs = logs
            # A view that is made without a gradient still says that it requires one.
            held.append(own := hold(tensor, 0 if self.seen and not made_nodes else math.inf))
            value = new_value(tensor, made_nodes and tensor.requires_grad, twin, own)
            outputs.append(value)
            remember(twin, tensor, value, own)
            twin.is_exposed = may_be_view and is_exposed(tensor)
            if type(own) is Alias:
                own.op, own.is_wanted = op.name, made_nodes
        scope, grad_enabled = local.state.scope, torch.is_grad_enabled()
        call = Call(op, inputs, outputs, site, scope, grad_enabled, activation, visit)
        return _finished((call, held, ends_of(results) if made_nodes else (), nodes))

    def fail(self, error: Exception, logs: tuple[Log, ...], framework: Framework) -> None:
        tensors: list[Any] = []
        signature = signature_of(self.args, self.kwargs, tensors)
        if tensors:
            op = op_for(self.function, signature, tensors, (), None)
            inputs, held = self._inputs(op, tensors, False, None)
            call = Call(op, inputs, (), self.where[0], local.state.scope, torch.is_grad_enabled())
            for log in logs:
                log.failure = LoggedFailure(call, describe_error(error), held, False, framework)

    def replay(
        self, result: Any, nodes: range, calls: deque[Call], logs: tuple[Log, ...]
    ) -> Call | None:
        """If it repeats the first of `calls`, which ran with no gradient, give that its nodes."""
        tensors: list[Any] = []
        results = tensors_in(result) if self.target is None else [self.target]
        signature = signature_of(self.args, self.kwargs, tensors)
        op = calls[0].op if calls else None
        if not isinstance(op, TorchOp) or op.signature != (self.function, signature):
            return None
        call = calls.popleft()
        for operand, value in zip(op.operands, call.inputs):
            if isinstance(operand, Given):
                tensor = tensors[operand.position]
                if is_leaf(tensor):  # the checkpoint has detached it from the original
                    twin_of(tensor).value = value
        call.grad_enabled = torch.is_grad_enabled()
        for tensor, value in zip(results, call.outputs):
            value.requires_grad = tensor.grad_fn is not None
            twin_of(tensor).value = value
        claim(call, ends_of(results), nodes, logs)
        return call

    def _op(self, signature: Any, tensors: Sequence[Any], results: Sequence[Any]) -> TorchOp:
        autocast = None
        if private.is_autocasting() and torch.is_autocast_enabled(kind := tensors[0].device.type):
            autocast = kind, torch.get_autocast_dtype(kind)
        op = op_for(self.function, signature, tensors, results, autocast)
        if tensors[0].is_cuda and has_products(op.name):
            note_tf32()
        if self.random_state is not None and op.like is None:
            device, state = self.random_state
            if state is None or not torch.equal(state, _random_state(device)):
                return op.with_random_state(state if device.type == "cpu" else None)
        return op

    def _inputs(
        self, op: TorchOp, tensors: Sequence[Any], made_nodes: bool, result: Any
    ) -> tuple[list[Any], list[Held]]:
        inputs, held, seen = [], [], self.seen
        # To read a few rows of a data set, a copy of it all would cost more than the call.
        affordable = math.inf if made_nodes or result is None else 8 * _size_of(result)
        for operand in op.operands:
            own = operand
            if type(operand) is Given:
                tensor = tensors[operand[0]]
                operand, own = seen[id(tensor)] if seen else observe(tensor, made_nodes, affordable)
                if made_nodes and type(own) is Alias:
                    own.is_wanted = True
            inputs.append(operand)
            held.append(own)
        return inputs, held


def _hands_back(tensors: Sequence[Any], results: Sequence[Any]) -> bool:
    """As `x.contiguous()` does, if it has nothing to do."""
    own = [results[0], *(each for each in results[1:] if each.requires_grad)]
    return any(x is each for x in tensors for each in own)


def _size_of(tensor: Any) -> int:
    return int(tensor.numel() * tensor.element_size())


def _held_for(value: Value) -> Held:
    tensor = None if value.identity is None else value.identity.tensor()
    found, held = (None, None) if tensor is None else observe(tensor, False)
    return held if found is value else NOT_KEPT


def _random_state(device: Any) -> Any:
    if device.type == "cpu":
        return torch.get_rng_state()
    read = getattr(getattr(torch, device.type, None), "get_rng_state", None)
    return None if read is None else read(device)


def position_in(inputs: Sequence[Any], value: Value, start: int = 0) -> int | None:
    """Where it is among a call's inputs, or else another version of the same leaf."""
    if value in inputs[start:]:
        return inputs.index(value, start)
    for at in range(start, len(inputs)):
        if type(inputs[at]) is Value and value.identity and inputs[at].identity is value.identity:
            return at
    return None


def note_made(tensors: Sequence[Any], site: Site | None) -> None:
    """Where a tensor was made gives it a name, unless a library made it, as a tokenizer does."""
    site = None if site is None or is_installed(site[0].co_filename) else site
    for tensor in tensors:
        if find_twin(id(tensor)) is None:
            Twin(tensor, site)


def note_escape(tensor: Any, how: str, site: Site | None, logs: Sequence[Log]) -> None:
    twin = find_twin(id(tensor))
    if tensor.requires_grad or (twin is not None and twin.value is not None):
        escape = LoggedEscape(observe(tensor, False, 0)[0], how, site, next(clock))
        for log in logs:
            log.escapes.append(escape)


def note_gradients(gradients: Sequence[Any], with_graph: bool, site: Site | None) -> None:
    """Of what `autograd.grad` gave, so that a diagnosis can tell it from data."""
    for gradient in gradients:
        value = observe(gradient, True, 0)[0]
        if not with_graph and torch.is_grad_enabled():
            value.cut = CutNote(WITHOUT_GRAPH, site, local.state.scope, True, next(clock))


def note_new_leaf(tensor: Any, source: Any, by: str, where: Where, logs: Sequence[Log]) -> None:
    """A tensor with no history has been made of `source`, or has lost its own, or has begun one."""
    backlog.give_twin(source)
    twin = find_twin(id(source))
    value = None if twin is None else twin.value
    if value is not None:
        backlog.catch_up()
    if value is None or not any(value in log.producers for log in logs):
        return
    after, held = observe(tensor)
    steps = []
    if value.requires_grad and after is not value:
        steps.append((_CUTS[by], new_value(tensor, False, None) if after.requires_grad else after))
    if after.requires_grad and after is not value:
        steps.append((_NEW_LEAF, after))
    for op, made in steps:
        scope, grad_enabled = local.state.scope, torch.is_grad_enabled()
        call = Call(op, [value], [value := made], where[0], scope, grad_enabled, *where[1:])
        for log in logs:
            log.add_op(LoggedOp(call, [held, held]))
    twin_of(tensor).logs = () if isinstance(tensor, torch.nn.Parameter) else tuple(logs)
