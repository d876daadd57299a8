"""The function mode through which one thread's calls of PyTorch pass while it is recorded."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch.compiler import is_dynamo_compiling

from adept.capturing.frameworks import Framework
from adept.capturing.logs.log import Log
from adept.graph.activations import capture_visit
from adept.graph.node import Call, clock
from adept.graph.sites import capture_site
from adept.pytorch import private
from adept.pytorch.arrays import has_memory
from adept.pytorch.backlog import Job, backlog
from adept.pytorch.calls import (
    Finished,
    Pending,
    Where,
    note_escape,
    note_gradients,
    note_new_leaf,
    targets_of,
)
from adept.pytorch.frames import as_if_at, hide_our_frames, warn
from adept.pytorch.listening import Listener, begin_pass, name_of_hook
from adept.pytorch.memory import writes
from adept.pytorch.nodes import Tag, nodes_behind, observe, result_of, tag_of
from adept.pytorch.noting import Notes, plain_graph
from adept.pytorch.signatures import tensors_in
from adept.pytorch.sketches import sketch, sketch_of
from adept.pytorch.table import ESCAPES, Entry, Use, entry_for, with_dropped, written_by
from adept.pytorch.twins import fills, find_twin

_LOOK, _ASSIGN, _CALL, _GRAD = Use.LOOK, Use.ASSIGN, Use.CALL, Use.GRAD
_WITH_RESULTS = (Use.CALL, Use.WRITE, Use.SOMETIMES_WRITES, Use.FACTORY)
_FILLS = ("constant", "fill", "zero")
_has_cuda = torch.backends.cuda.is_built()
_NO_KEYWORDS: dict[str, Any] = {}


class _Thread(threading.local):
    # The session whose mode PyTorch has taken off the stack, to run a backward that it was given.
    waiting: Session | None = None


this_thread = _Thread()


class Session(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """PyTorch takes it off the stack while it handles a call, so the insides go unseen."""

    def __init__(self, framework: Framework) -> None:
        self.framework = framework
        self.logs: tuple[Log, ...] = ()
        self.room = 0  # bytes that may be copied before a write
        self.is_broken = False
        self.listener: Listener | Notes | None = None
        self.in_backward = False  # where only writes matter, and the calls of `replays`
        self.regions: list[list[Call]] = []  # of the reentrant checkpoints that are running
        self.replays: list[deque[Call]] = []  # the calls that those in backward have yet to repeat
        self.journal: contextlib.ExitStack | None = None  # in a dry run, how to undo its writes

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if is_dynamo_compiling():
            return function(*args, **(kwargs or {}))
        entry = entry_for(function)
        try:
            if entry.use is _LOOK:
                return function(*args, **(kwargs or _NO_KEYWORDS))
            if entry.use is _ASSIGN:
                return self._assign(function, entry.name, *args)
            if entry.use is _GRAD and (twin := find_twin(id(args[0]))) and twin.accumulation:
                twin.grad_was_read = True
                return function(*args)
            if entry.dropped:
                kwargs = with_dropped(function, entry.dropped, kwargs)
            if entry.use in _WITH_RESULTS:
                return self.run(function, entry, function, args, kwargs or _NO_KEYWORDS)
            return self._run_other(function, entry, args, kwargs or _NO_KEYWORDS)
        except BaseException as error:
            hide_our_frames(error)
            raise

    def guard(self, work: Callable[..., Any], *args: Any) -> None:
        """Do some of our own work. An error in it ends the recording, and not the program."""
        if not self.is_broken:
            try:
                with private.without_modes():
                    work(*args)
            except Exception as error:
                self.give_up(error)

    def give_up(self, error: Exception) -> None:
        self.is_broken = True
        if self.listener is not None:
            self.listener.unhook()
        warn(
            f"adept has stopped recording PyTorch, after an error of its own: {error!r}. Your "
            "program goes on unchanged. The next `record()` block starts again, as does "
            "`%reload_ext adept.pytorch`."
        )

    @property
    def can_see(self) -> bool:
        """Under a transform, a trace or another mode, tensors may be stand-ins."""
        return not (
            self.is_broken
            or private.is_transforming()
            or private.count_dispatch_modes()
            or private.is_tracing()
            or (
                _has_cuda
                and torch.cuda.is_initialized()
                and torch.cuda.is_current_stream_capturing()
            )
        )

    def run(self, function: Any, entry: Entry, compute: Any, args: Any, kwargs: Any) -> Any:
        """`compute` on these arguments, logged as a call of `function`."""
        if not self.can_see:
            return compute(*args, **kwargs)
        pending: Pending | None = None
        where = capture_visit(3)
        is_plain = (
            entry.use is _CALL
            and compute is function
            and not (
                entry.may_draw
                or self.in_backward
                or (kwargs and written_by(entry, args, kwargs) is not None)
            )
        )
        try:
            if not is_plain:
                with private.without_modes():
                    pending = self._before(function, entry, compute, args, kwargs, where)
            caller, first_node = as_if_at(where[0]), private.next_node_number()
        except Exception as error:
            self.give_up(error)
            return compute(*args, **kwargs)
        try:
            result = caller(compute, args, kwargs)
        except Exception as error:
            pending = Pending(function, entry, args, kwargs, where) if is_plain else pending
            if pending is not None and not self.in_backward:
                self.guard(pending.fail, error, self.logs, self.framework)
            raise
        try:
            if is_plain:
                may_sketch = backlog.patience <= 0 and not self.regions
                if may_sketch and sketch(self, function, args, kwargs, where, first_node, result):
                    return result
                pending = Pending(function, entry, args, kwargs, where)
            if pending is not None:
                with private.without_modes():
                    self._after(pending, result, range(first_node, private.next_node_number()))
        except Exception as error:
            self.give_up(error)
        return result

    def _after(self, pending: Pending, result: Any, nodes: range) -> None:
        call = None
        if self.in_backward:
            call = pending.replay(result, nodes, self.replays[-1], self.logs)
        elif finished := pending.finish(result, nodes, self.logs):
            call = self._log(finished)
        if call is not None and self.regions:
            self.regions[-1].append(call)

    def _log(self, finished: Finished) -> Call:
        call = finished.call
        op: Any = call.op
        # Other calls may use tensors that are not among their arguments, or share their nodes.
        if backlog.patience > 0 or op.run is None or op.function or private.is_autocasting():
            backlog.catch_up()
            finished.log(self.logs)
        else:
            work = functools.partial(self.guard, finished.log, self.logs)
            size = sum([getattr(each, "nbytes", 0) for each in finished.held])
            backlog.offer_call(Job(work, call.inputs, call.outputs, size), self.room)
        return call

    def _before(
        self, function: Any, entry: Entry, compute: Any, args: Any, kwargs: Any, where: Where
    ) -> Pending | None:
        """Of a call that may write, or draw random numbers. None if it needs no record."""
        pending = None
        if not self.in_backward or self.replays:
            pending = Pending(function, entry, args, kwargs, where)
        targets, others = targets_of(entry, args, kwargs)
        if compute is not function and pending is not None and not self.in_backward:
            pending.observe_now()  # it may write to its inputs
        if not (targets or others):
            return pending
        if type(self.listener) is Notes:
            self.listener.before_write()
        if entry.word in _FILLS and pending is not None and has_memory(targets[0]):
            fills[targets[0].untyped_storage()] = pending.where[0]
        if self.journal is not None:
            for each in (*targets, *others):
                self.journal.callback(self._restore, each, each.detach().clone())
        if pending is None:
            writes.announce([*targets, *others], self.room)
            return None
        return pending if pending.before_write(targets, others, self.room) else None

    def _restore(self, tensor: Any, before: Any) -> None:
        writes.announce([tensor], self.room)
        with contextlib.suppress(RuntimeError):  # it was the run's own, and has been resized
            tensor.data.copy_(before)

    def _before_inner_pass(self, roots: Sequence[Any]) -> None:
        """A custom function or a hook is about to add to `.grad` by a pass of its own."""
        if self.listener is not None:
            self.listener.note_missing_part()
        for node in nodes_behind([root.grad_fn for root in roots]):
            if type(node) is private.AccumulateGrad and (leaf := node.variable) is not None:
                if self.journal is not None:
                    self.journal.callback(setattr, leaf, "grad", leaf.grad)
                    leaf.grad = None
                elif leaf.grad is not None:
                    writes.announce([leaf.grad], self.room)

    def _assign(self, function: Any, name: str, tensor: Any, new: Any) -> None:
        if self.journal is not None:
            self.journal.callback(setattr, tensor, name, getattr(tensor, name))
        backlog.give_twin(tensor)
        function(tensor, new)
        if name == "data" and new.requires_grad:
            self.note_cut(tensor, new, name)

    def note_cut(self, tensor: Any, source: Any, by: str) -> None:
        """`tensor` has got the numbers of `source`, by a way that no mode sees as a call."""
        if self.can_see and not self.in_backward:
            self.guard(note_new_leaf, tensor, source, by, (capture_site(), None, 0), self.logs)

    def _run_other(self, function: Any, entry: Entry, args: Any, kwargs: Any) -> Any:
        use = entry.use
        if use is Use.GRAD:  # it warns unless it is a leaf's
            return as_if_at(capture_site())(function, args, kwargs)
        if use is Use.BACKWARD:
            before, this_thread.waiting = this_thread.waiting, self
            try:
                return function(*args, **kwargs)
            finally:
                this_thread.waiting = before
        where = capture_visit(3)
        if use is Use.HOOK:
            backlog.catch_up()
        if use is Use.DETACH and self.can_see and not self.in_backward:
            self.guard(observe, args[0], False)
        result = as_if_at(where[0])(function, args, kwargs)
        if self.can_see:
            self.guard(self._note, entry, where, *args, *kwargs.values())
        return result

    def _note(self, entry: Entry, where: Any, tensor: Any, *rest: Any) -> None:
        how = ESCAPES.get(entry.name)
        if how is not None and not self.in_backward:
            if own := sketch_of(tensor):
                own.escapes += ((how, where[0], next(clock)),)
            else:
                note_escape(tensor, how, where[0], self.logs)
        if how in ("numpy", "dlpack"):
            writes.announce([tensor], self.room)
        elif entry.use is Use.HOOK and not (tensor.is_leaf or self.in_backward):
            result_of(tensor.grad_fn, tensor.output_nr)  # which tags its node
            tag = tag_of(tensor.grad_fn)
            assert tag is not None
            tag.hooks += (name_of_hook(rest[0]),)
        elif entry.use in (Use.NEW_LEAF, Use.DETACH) and not self.in_backward:
            note_new_leaf(tensor, tensor, entry.name, where, self.logs)

    def backward(self, engine: Any, roots: Any, *args: Any, **kwargs: Any) -> Any:
        """Run autograd's engine, with its own arguments, and listen to it."""
        is_plain = self.can_see and not kwargs.keys() - {"allow_unreachable", "accumulate_grad"}
        if not (is_plain and len(args) >= 4 and len(tensors_in(roots)) == len(roots)):
            return engine(roots, *args, **kwargs)
        adds = kwargs.get("accumulate_grad", True)
        if self.in_backward:
            if is_replay := bool(self.replays and adds):
                self.guard(self._follow_replay, roots)
            elif adds:
                self.guard(self._before_inner_pass, roots)
            self.replays, outer = [], self.replays
            try:
                with self.entered():
                    return engine(roots, *args, **kwargs)
            finally:
                self.replays = outer[:-1] if is_replay else outer
        seeds, retains_graph, with_graph, inputs = args[:4]
        if backlog.patience <= 0 and adds and not (inputs or retains_graph or with_graph):
            self.guard(self._take_notes, roots, seeds, own := list[Any]())
            args = (tuple(own), *args[1:]) if own else args
        if self.listener is None:
            self.guard(self.listen, roots, seeds, not inputs, retains_graph, adds)
        results, failure, is_off = None, None, active_session() is not self
        try:
            if is_off:
                private.push_mode(self)
            self.in_backward = True
            results = engine(roots, *args, **kwargs)
        except BaseException as error:
            failure = error
            raise
        finally:
            if is_off:
                take_off(self)
            self.end_backward(failure, list(zip(inputs, results)) if results else ())
            del failure
        if not adds:
            self.guard(note_gradients, tensors_in(results), with_graph, capture_site())
        return results

    def _take_notes(self, roots: Sequence[Any], seeds: Sequence[Any], own: list[Any]) -> None:
        """If the pass is plain, `own` gets a seed for it that the program cannot write to."""
        is_plain = len(roots) == 1 and type(seed := seeds[0]) is torch.Tensor and self.logs
        if is_plain and not private.is_batched(seed) and (graph := plain_graph(roots[0])):
            own.append(seed.clone())
            root = sketch_of(roots[0]) or observe(roots[0])[0]
            self.listener = Notes(self, root, graph, own[0], capture_site())

    def listen(
        self, roots: Sequence[Any], seeds: Sequence[Any], to_all: bool, retains: bool, adds: bool
    ) -> None:
        is_valid = all(root.requires_grad for root in roots) and all(map(torch.is_tensor, seeds))
        is_valid = is_valid and not any(map(private.is_batched, seeds))
        if is_valid and self.logs:
            records = begin_pass(
                self.logs, self.framework, roots, capture_site(),
                to_all_leaves=to_all, retains_graph=retains,
            )  # fmt: skip
            self.listener = Listener(records, [root.grad_fn for root in roots], seeds, self.guard)
            backlog.patience -= 1
            self._prepare(self.listener, adds)

    def _prepare(self, listener: Listener, adds: bool) -> None:
        if adds:
            listener.before_adding(self.room)
        while listener.regions:
            node, tag = listener.regions.pop()
            listener.on_entry(node, functools.partial(self._start_replay, tag))

    def _start_replay(self, tag: Tag, came: Any) -> None:
        assert tag.region is not None
        self.replays.append(deque(tag.region))
        if active_session() is not self:
            private.push_mode(self)  # autograd takes it off again after this node

    def _follow_replay(self, roots: Sequence[Any]) -> None:
        nodes = [root.grad_fn for root in roots]
        if not isinstance(self.listener, Listener):
            return
        if all(node is None or tag_of(node) for node in nodes):
            self.listener.follow(nodes)
            self._prepare(self.listener, True)
        else:  # it did not do the same again, so its part of the pass is missing
            self.listener.note_missing_part()

    def end_backward(self, error: BaseException | None, results: Any = ()) -> None:
        listener, self.listener = self.listener, None
        self.in_backward, self.replays = False, []
        if listener is not None:
            listener.unhook()
            self.guard(listener.finish, error, results)

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        is_new = active_session() is not self
        if is_new:
            private.push_mode(self)
        try:
            yield
        finally:
            if is_new:
                take_off(self)


def active_session() -> Session | None:
    at, count = 0, private.count_modes()
    while at < count:
        if type(mode := private.mode_at(at)) is Session:
            return mode
        at += 1
    return None


def take_off(session: Any) -> int | None:
    """Remove it from this thread's modes, whatever others are above it. It gives its place."""
    if (count := private.count_modes()) == 1 and private.mode_at(0) is session:
        private.pop_mode()
        return 0
    modes = [private.pop_mode() for _ in range(count)][::-1]
    for mode in modes:
        if mode is not session:
            private.push_mode(mode)
    return modes.index(session) if session in modes else None


def put_back(session: Any, place: int) -> None:
    if private.count_modes() <= place:
        private.push_mode(session)
    else:
        above = private.pop_mode()
        put_back(session, place)
        private.push_mode(above)


@contextlib.contextmanager
def outside_any_session() -> Iterator[None]:
    session = active_session()
    place = None if session is None else take_off(session)
    try:
        yield
    finally:
        if session is not None and place is not None:
            put_back(session, place)
