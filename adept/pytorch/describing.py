"""Making the op for a call. Calls with one signature share it."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx.operator_schemas import get_signature_for_torch_op

from adept.backend.dtypes import from_numpy_dtype
from adept.graph.op import Op
from adept.ops.conversion import Cast, Transfer
from adept.ops.structure.shape import Contiguous
from adept.pytorch import table
from adept.pytorch.arrays import NUMPY_DTYPES
from adept.pytorch.devices import device_of
from adept.pytorch.matching import Given, Match, match, shapes_before_sum
from adept.pytorch.ops import TorchOp
from adept.pytorch.signatures import Part, Signature, Unknown, arguments_from, kinds_of, leaves_of
from adept.records.ops import Role

_MOST_OPS = 4096
_LONGEST_SETTING = 60
_PLAIN = int, float, str, type(None)
_ops: dict[object, TorchOp] = {}


def op_for(
    function: Any,
    signature: Signature,
    tensors: Sequence[Any],
    results: Sequence[Any],
    autocast: tuple[str, Any] | None,
) -> TorchOp:
    """`function` may be the class of a custom one. With no `results`, the call has failed."""
    key = function, signature, autocast, tensors[0].is_cpu, len(results) and results[0].dtype
    op = _ops.get(key)
    if op is None or len(op.outputs) != len(results):
        if len(_ops) > _MOST_OPS:
            _ops.clear()
        op = _ops[key] = _describe(function, signature, tensors, results, autocast)
        op.signature = function, signature
    return op


def _describe(
    function: Any,
    signature: Signature,
    tensors: Sequence[Any],
    results: Sequence[Any],
    autocast: Any,
) -> TorchOp:
    entry, leaves = table.entry_for(function), leaves_of(signature)
    is_custom = isinstance(function, type)
    markers = [marker for marker, _ in leaves]
    found = None
    if entry.word in table.CONVERSIONS and results and not is_custom:
        found = _conversion(tensors[0], results[0])
    elif entry.word == "contiguous":  # adept's function would hand back its stand-in
        found = Match(Contiguous(), [Given(0)])
    elif not (is_custom or Part in markers or Unknown in markers):
        found = match(entry, signature)
    unsummed = None
    if found is not None and _fits(found, results):
        unsummed = shapes_before_sum(found, tensors, results[0].shape) if results else {}
    found = None if unsummed is None else found
    operands = found.operands if found else [Given(at) for at in range(len(tensors))]
    is_plain = all(each.dtype in NUMPY_DTYPES for each in (*tensors, *results))
    can_run = (
        is_plain and Unknown not in markers and all(x is not None for x, _ in kinds_of(signature))
    )
    run = _runner(function, signature, operands, autocast) if can_run else None
    if found:
        op = TorchOp(found.op.name, found.op.inputs, len(results), run, found.op)
    else:
        op = _unmatched(function, entry, signature, run, results)
    op.operands, op.unsummed = operands, unsummed or {}
    return op


def _fits(found: Match, results: Sequence[Any]) -> bool:
    given = [each for each in found.operands if isinstance(each, Given)]
    is_distinct = len(set(given)) == len(given) or found.op.name in table.KEEP_EDGES_IN_ORDER
    return is_distinct and len(results) in (0, len(found.op.outputs))


def _conversion(tensor: Any, result: Any) -> Match | None:
    op: Op
    if tensor.dtype not in NUMPY_DTYPES or result.dtype not in NUMPY_DTYPES:
        return None
    if result.device != tensor.device:
        op = Transfer(device_of(tensor.device), device_of(result.device))
    else:
        op = Cast(from_numpy_dtype(NUMPY_DTYPES[result.dtype]))
    return Match(op, [Given(0)])


def _unmatched(
    function: Any, entry: table.Entry, signature: Signature, run: Any, results: Sequence[Any]
) -> TorchOp:
    is_custom = isinstance(function, type)
    names, settings, defaults = _name_arguments(
        function.forward if is_custom else function, signature
    )
    name, roles = entry.word, table.ROLES.get(entry.word, frozenset())
    if name in ("as_tensor", "asarray") and "x0" in names:  # in a list, and so no argument itself
        roles = table.ROLES["tensor"]
    if any(marker is Part for marker, _ in signature[0]):
        name = entry.name.removeprefix("__").replace("__", "_")
    elif entry.word == "getitem":  # by a mask, or by several tensors
        name = "index"
    elif entry.counterpart is not None or entry.word in table.CONVERSIONS:
        # The diagnoses would expect the operands of adept's op with this name.
        folder = "torch.linalg" if entry.name.startswith("linalg_") else "torch"
        name = f"{folder}.{name}" if name in _op_names() or name != entry.op_names[0] else name
    is_cut = not roles.isdisjoint((Role.DETACH, Role.REWRAP, Role.NEW_LEAF))
    has_floats = not results or any(x.is_floating_point() or x.is_complex() for x in results)
    op = TorchOp(name, names, len(results), run, roles=roles)
    vars(op).update(differentiable=has_floats and not is_cut)
    op.settings, vars(op)["defaults"] = settings, tuple(defaults.items())
    if is_custom:
        op.name_after(function)
    if name == "dropout" and isinstance(rate := settings.get("p"), float) and rate < 1:
        op.settings, op.templates = {"scale": 1 / (1 - rate)}, ["mask * {scale}"]
        vars(op).update(elementwise=True)
    return op


def _op_names() -> set[str]:
    kinds = [Op]
    for kind in kinds:
        kinds += kind.__subclasses__()
    return {kind.name for kind in kinds[1:]}


def _name_arguments(
    function: Any, signature: Signature
) -> tuple[list[str], dict[str, Any], dict[str, str]]:
    """A name for each tensor, the other arguments that are not the defaults, and the defaults."""
    args, kwargs = arguments_from(signature, lambda at, *_: Given(at))
    parameters: list[inspect.Parameter] = []
    with contextlib.suppress(TypeError, ValueError):  # a built-in function does not say
        listed = inspect.signature(function).parameters.values()
        parameters = [each for each in listed if each.name != "ctx"]
    positional = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    positional += [f"arg{at}" for at in range(len(positional), len(args))]
    defaults = {each.name: each.default for each in parameters}
    names = [f"x{at}" for at in range(len(kinds_of(signature)))]
    settings = {}
    for name, given in reversed([*zip(positional, args), *kwargs.items()]):
        if isinstance(given, Given):
            names[given.position] = name
            continue
        is_short = "Given(" not in (text := repr(given)) and len(text) <= _LONGEST_SETTING
        if is_short and (name == "p" or given is not defaults.get(name)):
            settings[name] = given
    if not parameters and settings:
        defaults = _built_in_defaults(function, len(args), kwargs)
    known = {name for name in settings if isinstance(defaults.get(name, ...), _PLAIN)}
    return names, dict(reversed(settings.items())), {name: str(defaults[name]) for name in known}


def _built_in_defaults(function: Any, count: int, kwargs: Any) -> dict[str, Any]:
    """Also by position, as "arg1". Only those on which its overloads agree."""
    found: dict[str, Any] = {}
    for overload in get_signature_for_torch_op(function) or ():
        if kwargs.keys() <= overload.parameters.keys() and count <= len(overload.parameters):
            for at, each in enumerate(overload.parameters.values()):
                for name in (each.name, f"arg{at}"):
                    found[name] = (
                        each.default if found.get(name, each.default) == each.default else ...
                    )
    return found


def _runner(
    function: Any, signature: Signature, operands: Sequence[Any], autocast: tuple[str, Any] | None
) -> Callable[..., Any]:
    entry = table.entry_for(function)
    is_custom = isinstance(function, type)
    is_transfer = entry.word in ("to", "cuda", "cpu", "type_as")

    def run(*given: Any) -> Any:
        pairs = [(x.position, own) for x, own in zip(operands, given) if isinstance(x, Given)]
        known = dict(reversed(pairs))
        floats = [x.dtype for x in known.values() if x.is_floating_point()]

        def tensor(at: int, shape: Any, dtype: Any) -> Any:
            if at not in known:  # its numbers do not matter
                wanted = floats[0] if floats and dtype.is_floating_point else dtype
                return torch.ones(shape, dtype=wanted)
            # One that was given twice may be two operands.
            turn = next((n for n, (position, _) in enumerate(pairs) if position == at), None)
            return known[at] if turn is None else pairs.pop(turn)[1]

        args, kwargs = arguments_from(signature, tensor)
        mixing = (
            contextlib.nullcontext() if autocast is None else torch.autocast("cpu", autocast[1])
        )
        with mixing:
            result = (function.apply if is_custom else function)(*args, **kwargs)
        is_in_place = result is None or any(marker is Part for marker, _ in signature[0])
        return known[0] if is_in_place else result.cpu() if is_transfer else result

    return run
