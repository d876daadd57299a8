"""What a function mode does not see: modules, custom functions, the engine and optimizers.

They are wrapped while any thread records, and put back afterwards.
"""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch
import torch.utils.checkpoint
from torch.autograd.profiler import record_function
from torch.compiler import is_dynamo_compiling
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from adept.graph.node import Call
from adept.graph.sites import capture_site, is_ours
from adept.graph.state import changed_state, local
from adept.pytorch import accumulation, private, swapping
from adept.pytorch.calls import Pending, note_made
from adept.pytorch.frames import hide_our_frames
from adept.pytorch.memory import writes
from adept.pytorch.nodes import new_tag, remember, tag_of
from adept.pytorch.session import (
    Session,
    active_session,
    outside_any_session,
    put_back,
    take_off,
    this_thread,
)
from adept.pytorch.signatures import tensors_in
from adept.pytorch.table import entry_for
from adept.pytorch.twins import find_place, find_twin, name_members, name_scale
from adept.records.scopes import CUT_OFF_CHECKPOINT, Scope
from adept.records.tables import describe_error

# Any mode turns off their fast paths for inference, and the slow paths give other numbers.
WITH_FAST_PATHS = (
    torch.nn.TransformerEncoder, torch.nn.TransformerEncoderLayer, torch.nn.MultiheadAttention,
)  # fmt: skip

optimizers = weakref.WeakSet[Any]()  # that have been seen


class _Update(threading.local):
    """An optimizer's own arithmetic is of no interest, so its thread leaves the mode meanwhile."""

    left: tuple[Session, int, tuple[int, object]] | None = None  # with its place, and the frame


_update = _Update()
_module_call: Any = getattr(*private.MODULE_CALL, None)
_run_backward: Any = None
_lock, _users, _undo = threading.RLock(), 0, list[Callable[[], object]]()


def install() -> None:
    global _users, _module_call, _run_backward
    with _lock:
        _users += 1
        if _users == 1:
            _module_call = getattr(*private.MODULE_CALL)
            _run_backward = getattr(*private.RUN_BACKWARD)
            _patch(*private.MODULE_CALL, _call_module)
            _patch(*private.RUN_BACKWARD, _backward)
            _patch(*private.FUNCTION_APPLY, classmethod(_apply))
            _patch(torch.nn.Parameter, "__init__", _note_parameter)
            _wrap(torch.amp.GradScaler, "scale", _naming)
            _wrap(Optimizer, "zero_grad", _dropping_unseen)
            for name in ("__enter__", "__exit__"):  # every optimizer's step has one
                _wrap(record_function, name, _unseen)
            _patch(type(torch.autograd.Variable), "__call__", _note_variable)
            swapping.begin()
            _undo.append(swapping.end)
            _undo.append(register_optimizer_step_pre_hook(_before_update).remove)
            _undo.append(register_optimizer_step_post_hook(_after_update).remove)


def uninstall() -> None:
    global _users
    with _lock:
        _users -= 1
        while _undo and not _users:
            _undo.pop()()


def _patch(owner: Any, name: str, ours: Any) -> None:
    before = vars(owner).get(name)
    setattr(owner, name, ours)
    _undo.append(lambda: delattr(owner, name) if before is None else setattr(owner, name, before))


def _wrap(owner: Any, name: str, wrapper: Callable[[Any], Any]) -> None:
    """If a watch has wrapped it since, ours stays in between, where it does nothing."""
    before = vars(owner)[name]
    setattr(owner, name, ours := wrapper(before))
    _undo.append(lambda: setattr(owner, name, before) if vars(owner)[name] is ours else None)


def _after_fork() -> None:
    """A loader's worker would only fill a log that nobody can read."""
    while (session := active_session()) is not None:
        take_off(session)
    _update.left = None


os.register_at_fork(after_in_child=_after_fork)


def _call_module(module: Any, *args: Any, **kwargs: Any) -> Any:
    if is_dynamo_compiling():
        return _module_call(module, *args, **kwargs)
    if _update.left is not None:
        _end_failed_update()
    session, state = active_session(), local.state
    outer = state.scope
    try:
        if session is None:
            return _module_call(module, *args, **kwargs)
        if not session.in_backward:
            if (place := find_place(id(module))) is None:
                session.guard(name_members, module)
            state.scope = Scope(outer, place or find_place(id(module)) or type(module).__name__)
        if isinstance(module, WITH_FAST_PATHS) and not module.training:
            with outside_any_session():
                given = tensors_in([*args, *kwargs.values(), *module.parameters()])
                if not (torch.is_grad_enabled() and any(each.requires_grad for each in given)):
                    compute = lambda *_: _module_call(module, *args, **kwargs)  # noqa: E731
                    whole = _stand_in(type(module).__name__)
                    return session.run(whole, entry_for(whole), compute, given, {})
        return _module_call(module, *args, **kwargs)
    except BaseException as error:
        if session is not None and not session.in_backward and isinstance(error, Exception):
            session.guard(_note_refusal, session, module, args, error)
        hide_our_frames(error)
        raise
    finally:
        state.scope = outer


@functools.lru_cache(maxsize=256)
def _stand_in(name: str) -> Callable[..., Any]:
    """The function of a card for a whole module."""

    def module(*tensors: Any) -> Any:
        raise NotImplementedError

    module.__name__ = name
    return module


def _note_refusal(session: Session, module: Any, args: Any, error: Exception) -> None:
    """One of PyTorch's modules may check its input before it makes any call."""
    last, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    logged = session.logs[0].failure if session.logs else None
    if is_ours(last) and (logged is None or logged.message != describe_error(error)):
        whole = _stand_in(type(module).__name__)
        pending = Pending(whole, entry_for(whole), args, {}, (capture_site(), None, 0))
        pending.fail(error, session.logs, session.framework)


def _note_parameter(parameter: Any, *args: Any, **kwargs: Any) -> None:
    """Where it is made is the line to blame for its first values."""
    if not is_dynamo_compiling() and (session := active_session()) is not None:
        note_made([parameter], capture_site())
        session.note_cut(parameter, args[0] if args else None, "Parameter")


def _note_variable(kind: type, *args: Any, **kwargs: Any) -> Any:
    made = type.__call__(kind, *args, **kwargs)
    if args and not is_dynamo_compiling() and (session := active_session()) is not None:
        session.note_cut(made, args[0], "Variable")
    return made


def _naming(scale: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(scale)
    def named(scaler: Any, outputs: Any) -> Any:
        scaled = scale(scaler, outputs)
        if not is_dynamo_compiling():
            name_scale(scaler)
        return scaled

    return named


def _unseen(method: Callable[..., Any]) -> Callable[..., Any]:
    """For one that writes to no tensor, and takes several times as long through a mode."""

    @functools.wraps(method)
    def unseen(*args: Any) -> Any:
        is_alone = not is_dynamo_compiling() and private.count_modes() == 1
        if not (is_alone and type(session := private.mode_at(0)) is Session) or session.journal:
            return method(*args)
        try:
            private.pop_mode()
            return method(*args)
        finally:
            if not private.count_modes():
                private.push_mode(session)

    return unseen


def _dropping_unseen(zero_grad: Callable[..., Any]) -> Callable[..., Any]:
    drop = _unseen(zero_grad)

    @functools.wraps(zero_grad)
    def choose(optimizer: Any, set_to_none: bool = True) -> Any:
        return (drop if set_to_none else zero_grad)(optimizer, set_to_none)

    return choose


def _apply(function: Any, *args: Any, **kwargs: Any) -> Any:
    apply = super(private.FUNCTION_APPLY[0], function).apply
    session = None if is_dynamo_compiling() else active_session()
    try:
        if session is None or not session.can_see or session.journal is not None:
            return apply(*args, **kwargs)
        if function is torch.utils.checkpoint.CheckpointFunction:
            return _checkpoint(session, apply, args)
        with outside_any_session():
            return session.run(function, entry_for(function), apply, args, kwargs)
    except BaseException as error:
        hide_our_frames(error)
        raise


def _checkpoint(session: Session, apply: Any, args: Any) -> Any:
    """A reentrant one gets no card. Its calls get their nodes when backward runs them again."""
    if session.in_backward and not session.replays:
        return apply(*args)
    calls: list[Call] = []
    session.regions.append(calls)
    scope = local.state.scope
    if torch.is_grad_enabled() and not any(torch.is_tensor(x) and x.requires_grad for x in args):
        scope = Scope(scope, CUT_OFF_CHECKPOINT)
    try:
        with changed_state(scope=scope):
            result = apply(*args)
    finally:
        session.regions.pop()
    if session.regions:
        session.regions[-1] += calls
    session.guard(_tag_region, session, calls, tensors_in(result))
    return result


def _tag_region(session: Session, calls: list[Call], results: list[Any]) -> None:
    made = {value for call in calls for value in call.outputs}
    live = [(x, find_twin(id(x))) for x in results if x.grad_fn is not None]
    if not live or not all(twin and twin.value in made for _, twin in live):
        return  # its node will get a card of its own
    node = live[0][0].grad_fn
    tag = tag_of(node) or new_tag(node, calls[-1], session.logs)
    tag.region = calls
    for tensor, twin in live:
        assert twin is not None and twin.value is not None
        twin.value.requires_grad, tag.outputs[tensor.output_nr] = True, twin.value
        remember(twin, tensor, twin.value, twin.held and twin.held())


def _backward(*args: Any, **kwargs: Any) -> Any:
    session = None if is_dynamo_compiling() else active_session() or this_thread.waiting
    try:
        if session is None:
            return _run_backward(*args, **kwargs)
        return session.backward(_run_backward, *args, **kwargs)
    except BaseException as error:
        hide_our_frames(error)
        raise


def _before_update(optimizer: Any, args: Any, kwargs: Any) -> Any:
    if is_dynamo_compiling():
        return None
    if _update.left is not None:
        _end_failed_update()
    session = active_session() if _update.left is None else _update.left[0]
    if session is None:
        return None
    if session.journal is not None:  # a hook's step, whose writes are to be seen and undone
        state = {parameter: dict(own) for parameter, own in optimizer.state.items()}
        session.journal.callback(optimizer.state.update, state)
        session.journal.callback(optimizer.state.clear)
        return None
    session.guard(_announce, session, optimizer)
    if _update.left is not None or (place := take_off(session)) is None:
        return None  # an optimizer inside another
    step = sys._getframe(1)
    _update.left = session, place, (id(step), step.f_code)
    if len(args) == 1 and not kwargs:
        return None

    def recorded(closure: Any) -> Any:
        return _in_session(session, optimizer)(closure) if callable(closure) else closure

    if len(args) > 1:
        return (args[0], recorded(args[1]), *args[2:]), kwargs
    return args, {name: recorded(x) if name == "closure" else x for name, x in kwargs.items()}


@contextlib.contextmanager
def _in_session(session: Session, optimizer: Any) -> Iterator[None]:
    left, _update.left = _update.left, None
    session.guard(_announce, session, optimizer)
    try:
        with session.entered():
            yield
    finally:
        _update.left = left
        session.guard(_announce, session, optimizer)


def _announce(session: Session, optimizer: Any) -> None:
    optimizers.add(optimizer)
    parameters = []
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            if parameter.is_leaf and (grad := parameter.grad) is not None:
                parameters.append(parameter)
                if twin := find_twin(id(parameter)):
                    accumulation.note_used(grad, twin)
    writes.announce(parameters, session.room, site=capture_site())


def _after_update(optimizer: Any, args: Any, kwargs: Any) -> None:
    if not is_dynamo_compiling() and _update.left and _update.left[2][0] == id(sys._getframe(1)):
        end_update()


def _end_failed_update() -> None:
    """A step that raises never gets to its last hooks."""
    frame: Any = sys._getframe(1)
    while frame is not None and _update.left and (id(frame), frame.f_code) != _update.left[2]:
        frame = frame.f_back
    if frame is None:
        end_update()


def end_update() -> None:
    left, _update.left = _update.left, None
    if left is not None:
        put_back(left[0], min(left[1], private.count_modes()))
