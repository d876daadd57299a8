"""Noting an iteration's calls so cheaply that every iteration can afford it.

A tape holds no result. If the iteration goes wrong, its calls run again and are recorded, before
the update has changed the weights. Nothing that the program can see is written to.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch.compiler import is_compiling

from adept.capturing.logs.entries import LoggedPass
from adept.capturing.logs.log import Log
from adept.graph.sites import capture_site
from adept.graph.state import changed_state
from adept.pytorch import private, recording
from adept.pytorch.arrays import has_memory
from adept.pytorch.calls import Pending, targets_of
from adept.pytorch.frames import as_if_at, hide_our_frames
from adept.pytorch.loops.leaves import leaves_behind
from adept.pytorch.session import outside_any_session
from adept.pytorch.signatures import tensors_in
from adept.pytorch.table import Use, entry_for, with_dropped
from adept.pytorch.twins import Reference, place_of
from adept.records.scopes import ROOT_SCOPE, Scope

_MOST_CALLS = 20_000
_REPEATED = (Use.CALL, Use.WRITE, Use.SOMETIMES_WRITES, Use.FACTORY)
_Tensor = torch.Tensor


class _Result(NamedTuple):
    """Stands for a tensor that a call on the tape gave."""

    tensor: Reference
    requires_grad: bool


class Tape(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        self.modules: Any = None  # the innermost that is running, with those around it
        self.clear()

    def clear(self) -> None:
        self.calls: list[tuple[Any, ...]] = []
        self._results: dict[int, _Result] = {}
        self._random: list[Any] = []

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if is_compiling():
            return function(*args, **kwargs)
        entry, site = entry_for(function), capture_site(1)
        use = entry.use
        if entry.dropped:
            kwargs = with_dropped(function, entry.dropped, kwargs)
        try:
            if use not in _REPEATED or len(self.calls) >= _MOST_CALLS or not _is_plain(kwargs):
                return as_if_at(site)(function, args, kwargs)
            if not self.calls:
                self._random = _random_states()
            given = self._noted(args), kwargs and dict(zip(kwargs, self._noted(kwargs.values())))
            result = as_if_at(site)(function, args, kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise
        made = []
        for tensor in (result,) if type(result) is _Tensor else tensors_in(result):
            made.append(own := _Result(Reference(tensor), tensor.requires_grad))
            if use is not Use.WRITE or id(tensor) in self._results:
                self._results[id(tensor)] = own
        modes = torch.is_grad_enabled(), private.is_autocasting() and _autocasts()
        self.calls.append((function, given, made, site, self.modules, modes))
        return result

    def _noted(self, items: Any) -> list[Any]:
        noted = []
        for item in items:
            own: Any = self._results.get(id(item))
            # A custom function gives a gradient to what its forward made without one.
            if own and own.tensor() is item and own.requires_grad == item.requires_grad:
                item = own
            elif type(item) in (list, tuple) and item and type(item[0]) is not int:
                item = type(item)(self._noted(item))
            noted.append(item)
        return noted

    @property
    def has_graph(self) -> bool:
        return any(each.requires_grad for call in reversed(self.calls) for each in call[2])

    def run_again(self, log: Log, loss: Any = None, site: Any = None) -> LoggedPass | None:
        """Record the calls, and then backward from `loss`; None if that now has another value.

        Without `loss`, only the calls are recorded.
        """
        if torch.distributed.is_available() and torch.distributed.is_initialized():
            return None  # the other processes would not join in
        recording.start(log)
        try:
            with _drawing_again(self._random):
                with outside_any_session():
                    again = _Replay(log).run(self.calls)
                (noted,) = self._noted([loss])
                root = again.get(id(noted))
                return None if root is None else _backward(log, root, loss, site)
        finally:
            recording.stop(log)


class _Replay:
    def __init__(self, log: Log) -> None:
        self._log, self._again = log, dict[int, Any]()  # by the id of a `_Result`
        self._foreign: set[int] = set()  # the memory of the program's own tensors
        self._scopes: dict[int, Scope] = {}

    def run(self, calls: Sequence[tuple[Any, ...]]) -> dict[int, Any]:
        for function, (args, kwargs), made, site, modules, (grad_enabled, casts) in calls:
            with changed_state(scope=self._scope(modules)), contextlib.ExitStack() as stack:
                stack.enter_context(torch.set_grad_enabled(grad_enabled))
                for kind, dtype in casts or ():
                    stack.enter_context(torch.autocast(kind, dtype, cache_enabled=False))
                result = self._call(function, self._real(args), self._real(kwargs), site)
            self._again.update(zip(map(id, made), tensors_in(result)))
        return self._again

    def _call(self, function: Any, args: Any, kwargs: Any, site: Any) -> Any:
        entry = entry_for(function)
        targets, statistics = targets_of(entry, args, kwargs)
        if any(map(self._is_foreign, targets)):
            return targets[0]  # that write has been done
        copies = {id(x): x.detach().clone() for x in statistics if self._is_foreign(x)}
        args = tuple(copies.get(id(x), x) for x in args)
        kwargs = {name: copies.get(id(x), x) for name, x in kwargs.items()}
        pending = Pending(function, entry, args, kwargs, (site, None, 0))
        is_logged = not targets or pending.before_write(targets, (), 0)
        first_node = private.next_node_number()
        result = function(*args, **kwargs)
        nodes = range(first_node, private.next_node_number())
        if is_logged and (finished := pending.finish(result, nodes, (self._log,))):
            finished.log((self._log,))
        return result

    def _real(self, item: Any) -> Any:
        if type(item) is _Result:
            return self._again[id(item)]
        if type(item) in (list, tuple):
            return type(item)(map(self._real, item))
        if type(item) is dict:
            return {name: self._real(each) for name, each in item.items()}
        if not isinstance(item, _Tensor):
            return item
        if has_memory(item):
            self._foreign.add(private.storage_key(item))
        if item.grad_fn is None:
            return item
        return self._again.setdefault(id(item), item.detach().requires_grad_())  # its graph is gone

    def _is_foreign(self, tensor: Any) -> bool:
        return not has_memory(tensor) or private.storage_key(tensor) in self._foreign

    def _scope(self, modules: Any) -> Scope:
        if modules is not None and id(modules) not in self._scopes:
            self._scopes[id(modules)] = Scope(self._scope(modules[1]), place_of(modules[0]))
        return ROOT_SCOPE if modules is None else self._scopes[id(modules)]


def _backward(log: Log, root: Any, loss: Any, site: Any) -> LoggedPass | None:
    with private.without_modes():
        now, before = (float(each.detach().sum()) for each in (root, loss))
        leaves = leaves_behind([root], False)
        is_same = math.isclose(now, before, rel_tol=1e-3) or repr(now) == repr(before)
        if not (is_same and root.numel() == 1) or any(map(private.hooks_of, leaves)):
            return None
    torch.autograd.grad(root, leaves, allow_unused=True)
    backward = log.passes[-1]
    backward.to_all_leaves, backward.site = True, site
    return backward


def _is_plain(kwargs: Any) -> bool:
    """A generator of the program's own must not draw again, and a transform has stand-ins."""
    return not (private.is_transforming() or (kwargs and kwargs.get("generator") is not None))


def _autocasts() -> list[tuple[str, Any]]:
    kinds = [kind for kind in ("cpu", "cuda") if torch.is_autocast_enabled(kind)]
    return [(kind, torch.get_autocast_dtype(kind)) for kind in kinds]


def _random_states() -> list[Any]:
    on_gpu = [torch.cuda.get_rng_state()] if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *on_gpu]


@contextlib.contextmanager
def _drawing_again(states: Sequence[Any]) -> Iterator[None]:
    def use(given: Sequence[Any]) -> None:
        for put, state in zip((torch.set_rng_state, torch.cuda.set_rng_state), given):
            put(state)

    now = _random_states()
    try:
        use(states)
        yield
    finally:
        use(now)
