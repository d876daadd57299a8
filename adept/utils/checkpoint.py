"""Trading time for memory: computing activations again in backward instead of saving them."""

from __future__ import annotations

import contextlib
import weakref
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from adept.autograd.dry_run import ForeignStream, NotedDraws, Position, dry_run, streams_behind
from adept.autograd.fingerprints import Fingerprint, differing, fingerprint
from adept.autograd.nesting import leaves, map_nested
from adept.backend.base import Array
from adept.backend.devices import Device
from adept.compat.missing import explain_missing_names as _explain_missing_names
from adept.graph.node import Call
from adept.graph.recorder import Recorder
from adept.graph.saving import Packer, is_parameter
from adept.graph.state import changed_state, local
from adept.graph.values import NOT_KEPT, Deferred, Held, Value, fetch
from adept.tensors.core import new_epoch
from adept.tensors.dispatch.composite import parts_are_followed
from adept.tensors.memory.release import is_released
from adept.tensors.memory.writes import store
from adept.tensors.staleness import Stamp, is_unchanged, stamp
from adept.tensors.tensor import Tensor

__all__ = ["CheckpointError", "checkpoint", "checkpoint_sequential"]

Result = TypeVar("Result")
Block: TypeAlias = contextlib.AbstractContextManager[Any]
Key: TypeAlias = tuple[Any, int, int]  # a kind of call, which one of that kind, and a position

_TAKEN = object()  # in place of a recomputed array that has been handed out


class CheckpointError(RuntimeError):
    """A checkpointed function did something else when it ran again."""


def checkpoint(
    function: Callable[..., Result],
    *args: Any,
    use_reentrant: bool | None = None,
    context_fn: Callable[[], tuple[Block, Block]] | None = None,
    preserve_rng_state: bool = True,
    early_stop: bool = True,
    determinism_check: str = "default",
    debug: bool = False,
    **kwargs: Any,
) -> Result:
    """`function(*args, **kwargs)`, saving nothing in between: backward runs it again.

    The second run draws the same random numbers, sees the values that the first saw, and leaves
    every tensor as it was. If it still computes other numbers, backward raises. Gradients also
    reach tensors that it captured. `use_reentrant` chooses between two of PyTorch's methods; here
    both values give this one. `context_fn` returns two context managers, for the first run and for
    the second. With `early_stop`, the second ends once it has what backward needs.
    `determinism_check` and `debug` take only their defaults.
    """
    if not callable(function):
        raise TypeError(f"checkpoint takes a function first, not {type(function).__name__}.")
    if determinism_check != "default" or debug:
        raise NotImplementedError("checkpoint takes determinism_check and debug only as defaults.")
    first, again = context_fn() if context_fn else (contextlib.nullcontext(),) * 2
    if not local.state.grad_enabled:
        return function(*args, **kwargs)
    region = _Region(function, (args, kwargs), again, preserve_rng_state, early_stop)
    run = _FirstRun(region)
    autocast = region.autocast.afresh()
    with changed_state(pack=run, intercept=run.note, draws=run.draws, autocast=autocast), first:
        result = function(*args, **kwargs)
    run.finish(leaves(Tensor, (args, kwargs, result), dicts=True))
    return result


def checkpoint_sequential(
    functions: Iterable[Callable[[Any], Any]],
    segments: int,
    input: Any,
    use_reentrant: bool | None = None,
    *,
    preserve_rng_state: bool = True,
) -> Any:
    """Run layers in order, in `segments` stretches. All but the last are checkpointed."""
    layers = list(functions)
    if not 1 <= segments <= len(layers):
        raise ValueError(f"segments must be from 1 to the {len(layers)} layers, not {segments}.")

    def run(start: int, stop: int, x: Any) -> Any:
        for layer in layers[start:stop]:
            x = layer(x)
        return x

    size = len(layers) // segments
    last = size * (segments - 1)
    for start in range(0, last, size):
        input = checkpoint(run, start, start + size, input, preserve_rng_state=preserve_rng_state)
    return run(last, len(layers), input)


class _SavedInput(NamedTuple):
    """What the second run needs of a tensor that the first was given."""

    held: Held
    device: Device
    requires_grad: bool

    def rebuild(self) -> Tensor:
        tensor = Tensor._wrap(fetch(self.held), self.device)
        if not self.requires_grad:
            return tensor
        with changed_state(grad_enabled=True, pack=None, intercept=None):
            return tensor.requires_grad_().clone()  # not a leaf, as the function may write to it

    def put_back(self, tensor: Tensor | None) -> None:
        if tensor is not None and not is_released(tensor) and tensor.device is self.device:
            array = tensor._live_array()
            if (array.shape, array.dtype) == (self.held.shape, self.held.dtype):
                store(tensor, self.held)

    def is_current(self, tensor: Tensor) -> bool:
        """It runs no op, as reading a stale view would: a recording asks in mid-count."""
        alias = tensor._alias
        if is_released(tensor) or (alias is not None and alias.version != alias.storage.version):
            return False
        return tensor._array is self.held and tensor._requires_grad == self.requires_grad


class _Region:
    """One checkpointed call, with all that is needed to make it again."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Any,
        block: Block,
        same_random: bool,
        stops_early: bool,
    ) -> None:
        self.function, self.block, self.stops_early = function, block, stops_early
        self.same_random, self.autocast = same_random, local.state.autocast.afresh()
        self.draws: list[Any] = []  # where adept's generators stood at each draw
        self.streams: dict[ForeignStream, Position] = {}  # where the others that it used started
        self.keys: dict[Key, Fingerprint] = {}
        self.captured: dict[int, tuple[weakref.ref[Tensor], _SavedInput]] = {}
        self.written: list[tuple[weakref.ref[Tensor], _SavedInput]] = []  # by the function itself
        state, known = local.state, {}
        self.witness = Recorder()  # so that both runs take composite ops in the same way
        self.witness.follows_parts = parts_are_followed(*leaves(Tensor, arguments, dicts=True))
        for tensor in leaves(Tensor, arguments, dicts=True):
            if id(tensor) not in known:
                seen = tensor if state.intercept is None else state.intercept([tensor])[0]
                held = (
                    seen._frozen_array()
                    if state.pack is None
                    else state.pack.pack(seen._frozen_array(), seen)
                )
                known[id(tensor)] = _SavedInput(held, seen.device, seen._requires_grad)
        self.inputs = list(known.values())
        self.arguments = map_nested(Tensor, lambda t: known[id(t)], arguments, dicts=True)

    def recompute(self, keys: Collection[Key]) -> dict[Key, Array]:
        # A tensor that the function writes to starts as it did. But if it only initialised that
        # tensor, the second run will not write to it again.
        for written in (self.written, []) if self.written else ([],):
            found = self._run_again(keys, written)
            wrong = differing(self.keys, found) if self.same_random else []
            if not wrong:
                return found
        raise CheckpointError(
            f"When checkpoint ran {self.name} again, its {wrong[0][0][0]} got other numbers, so "
            "the gradient would be wrong. Pass what changes between the runs as an argument, "
            "draw from an adept.Generator, and update buffers in place."
        )

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    def _run_again(
        self, keys: Collection[Key], written: Sequence[tuple[weakref.ref[Tensor], _SavedInput]]
    ) -> dict[Key, Array]:
        run = _SecondRun(keys, self.stops_early)
        rebuilt = {id(each): each.rebuild() for each in self.inputs}
        args, kwargs = map_nested(_SavedInput, lambda x: rebuilt[id(x)], self.arguments, dicts=True)
        # Captured tensors that have changed since, as weights do at an optimizer's step.
        stand_ins = {
            id(tensor): (tensor, was.rebuild())
            for tensor, was in self._changed()
            if tensor is not None
        }

        def substitute(operands: Sequence[Any]) -> tuple[Any, ...]:
            return tuple(stand_ins[id(x)][1] if id(x) in stand_ins else x for x in operands)

        # With any recorder present, ops that need no gradient also come to the packer.
        mode = changed_state(
            grad_enabled=True,
            recorders=(self.witness,),
            pack=run,
            intercept=substitute,
            autocast=self.autocast.afresh(),
        )
        with dry_run(self.streams, self.draws):
            for stream, position in self.streams.items() if self.same_random else ():
                stream.seek(position)
            for reference, was in written:
                was.put_back(reference())
            with mode, self.block, contextlib.suppress(_StopRecomputation):
                self.function(*args, **kwargs)
        return run.found

    def resident(self) -> list[tuple[Array, Device]]:
        arrays: list[tuple[Array, Device]] = []
        for was in (*self.inputs, *(was for _, was in (*self._changed(), *self.written))):
            is_deferred = isinstance(was.held, Deferred)
            arrays += was.held.resident() if is_deferred else [(was.held, was.device)]
        return arrays

    def _changed(self) -> list[tuple[Tensor | None, _SavedInput]]:
        found = [(reference(), was) for reference, was in self.captured.values()]
        return [(t, was) for t, was in found if t is None or not was.is_current(t)]


class _Run(Packer):
    """Names each saved array in a way that both runs agree on.

    Calls are counted per kind, so that extra work in the first run, such as filling a cache,
    does not shift the rest.
    """

    def __init__(self) -> None:
        self._counts: Counter[Any] = Counter()

    def _number(self, kind: Any) -> tuple[Any, int]:
        self._counts[kind] += 1
        return kind, self._counts[kind]

    def _number_call(self, call: Call) -> tuple[Any, int]:
        inputs = [(x.shape, x.requires_grad) for x in call.inputs if type(x) is Value]
        return self._number((call.op.name, call.grad_enabled, *inputs))

    def _key_of_argument(self, tensor: Tensor) -> Key:
        """For an argument of a checkpoint inside this one."""
        return *self._number(("checkpoint", tensor._array.shape)), 0


class _FirstRun(_Run):
    def __init__(self, region: _Region) -> None:
        super().__init__()
        self.region = region
        self.draws = NotedDraws()
        self._epoch = new_epoch()
        code = region.function, region.arguments
        self._streams = {stream: stream.position() for stream in streams_behind(code)}
        self._outer = local.state.intercept
        self._seen: dict[int, tuple[weakref.ref[Tensor], _SavedInput, Stamp]] = {}

    def pack(self, held: Held, tensor: Tensor) -> Held:
        return self._defer(self._key_of_argument(tensor), held, tensor)

    def pack_call(
        self, call: Call, held: Sequence[Held], operands: Sequence[Any], saved: Collection[int]
    ) -> list[Held]:
        number = self._number_call(call)
        packed = [NOT_KEPT if isinstance(x, Tensor) else each for x, each in zip(operands, held)]
        for at in saved:
            if isinstance(operands[at], Tensor):
                packed[at] = self._defer((*number, at), held[at], operands[at])
        return packed

    def _defer(self, key: Key, held: Held, tensor: Tensor) -> Held:
        if is_parameter(tensor):
            return held
        self.region.keys[key] = fingerprint(fetch(held), tensor.device)
        return _Recomputed(self.region, key, tensor._array.shape)

    def note(self, operands: Sequence[Any]) -> tuple[Any, ...]:
        """Remember each tensor as first used. Those that outlive the run came from outside it."""
        used = tuple(operands) if self._outer is None else self._outer(operands)
        for given, tensor in zip(operands, used):
            if isinstance(tensor, Tensor) and id(given) not in self._seen:
                was = _SavedInput(tensor._frozen_array(), tensor.device, tensor._requires_grad)
                reference = weakref.ref(given, _forget(self, id(given)))
                self._seen[id(given)] = reference, was, stamp(given)
        return used

    def finish(self, passed: Sequence[Tensor]) -> None:
        region, results = self.region, {id(tensor) for tensor in passed}
        region.draws = self.draws.states if region.same_random else []
        region.streams = {each: at for each, at in self._streams.items() if each.position() != at}
        for key, (reference, was, at_first) in list(self._seen.items()):
            tensor = reference()
            if tensor is None or key in results:
                continue
            if is_unchanged(tensor, at_first):
                region.captured[key] = weakref.ref(tensor), was
            elif tensor._epoch < self._epoch:
                region.written.append((weakref.ref(tensor), was))
        self._seen.clear()


def _forget(run: _FirstRun, key: int) -> Callable[[Any], None]:
    reference = weakref.ref(run)

    def forget(_: Any) -> None:
        alive = reference()
        if alive is not None:
            alive._seen.pop(key, None)

    return forget


class _StopRecomputation(BaseException):
    """Ends the second run early. It is no Exception, which the function might catch."""


class _SecondRun(_Run):
    def __init__(self, keys: Collection[Key], stops_early: bool) -> None:
        super().__init__()
        self.keys, self.stops_early = keys, stops_early
        self.found: dict[Key, Array] = {}

    def pack(self, held: Held, tensor: Tensor) -> Held:
        self._take({self._key_of_argument(tensor): held})
        return held

    def pack_call(
        self, call: Call, held: Sequence[Held], operands: Sequence[Any], saved: Collection[int]
    ) -> list[Held]:
        number = self._number_call(call)
        self._take({(*number, at): each for at, each in enumerate(held)})
        return list(held)

    def _take(self, offered: dict[Key, Held]) -> None:
        self.found.update({key: fetch(held) for key, held in offered.items() if key in self.keys})
        if self.stops_early and len(self.found) == len(self.keys):
            raise _StopRecomputation


class _Recomputed(Deferred):
    how = "recomputed"

    def __init__(self, region: _Region, key: Key, shape: tuple[int, ...]) -> None:
        self.region, self.key, self.shape = region, key, shape
        self.calls = region.function

    def fetch(self) -> Array:
        """A pass runs the function once, and takes each array as its node's turn comes."""
        running, region = local.state.running, self.region
        if running is not None and region not in running.scratch:
            running.scratch[region] = region.recompute(set(region.keys))
        ready = {self.key: _TAKEN} if running is None else running.scratch[region]
        array, ready[self.key] = ready.get(self.key), _TAKEN
        if array is _TAKEN:
            array = region.recompute([self.key]).get(self.key)
        if getattr(array, "shape", None) != self.shape:
            raise CheckpointError(
                f"When checkpoint ran {region.name} again, it did not repeat its {self.key[0][0]} "
                f"with a tensor of shape {self.shape}. It must run the same ops both times."
            )
        return array

    def resident(self) -> list[tuple[Array, Device]]:
        return self.region.resident()


_explain_missing_names(__name__)
