"""Wrapping the parts of PyTorch that a loop calls, while any thread watches one."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch
from torch.compiler import is_compiling
from torch.optim import lr_scheduler
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from adept.graph.sites import capture_site
from adept.pytorch import swapping
from adept.pytorch.frames import hide_our_frames
from adept.pytorch.twins import twin_of

_CLIPPED_BY = ("norm", "value")


class _Thread(threading.local):
    followers: tuple[Any, ...] = ()


_thread, _lock, _users, _undo = _Thread(), threading.RLock(), set[Any](), ExitStack()


def add(follower: Any) -> None:
    with _lock:
        if not _users:
            _install()
        _users.add(follower)
    _thread.followers += (follower,)


def remove(follower: Any) -> None:
    _thread.followers = tuple(each for each in _thread.followers if each is not follower)
    with _lock:
        _users.discard(follower)
        if not _users:
            _undo.close()


def _install() -> None:
    nn, optimizer = torch.nn, torch.optim.Optimizer
    schedulers = [x for x in vars(lr_scheduler).values() if isinstance(x, type)]
    schedulers = [x for x in schedulers if issubclass(x, lr_scheduler.LRScheduler)]
    clips = [(x, f"clip_grad_{by}_") for x in (nn.utils, nn.utils.clip_grad) for by in _CLIPPED_BY]
    places: dict[str, list[tuple[Any, str]]] = {  # by the follower's method that runs the call
        "run_backward": [(torch.Tensor, "backward"), (torch.autograd, "backward")],
        "run_grad": [(torch.autograd, "grad")],
        "run_module": [(nn.Module, "__call__")],
        "run_train": [(nn.Module, "train")],
        "run_zero_grad": [(nn.Module, "zero_grad"), (optimizer, "zero_grad")],
        "run_clip": clips,
        "run_new_optimizer": [(optimizer, "__init__")],
        "run_new_scheduler": [(x, "__init__") for x in schedulers if "__init__" in vars(x)],
        "run_scheduler": [(x, "step") for x in schedulers if "step" in vars(x)],
        "run_scale": [(torch.amp.GradScaler, "scale")],
        "run_unscale": [(torch.amp.GradScaler, "unscale_")],
    }
    for method, own in places.items():
        for owner, name in own:
            _replace(owner, name, _through(method, getattr(owner, name)))
    swapping.begin()
    _undo.callback(swapping.end)
    _replace(nn.Parameter, "__new__", staticmethod(_with_site(nn.Parameter.__new__)))
    _undo.callback(register_optimizer_step_pre_hook(_before_step).remove)
    _undo.callback(register_optimizer_step_post_hook(_after_step).remove)


def _replace(owner: Any, name: str, ours: Any) -> None:
    before = vars(owner)[name]
    setattr(owner, name, ours)

    @_undo.callback
    def put_back() -> None:
        if vars(owner).get(name) is ours:  # else the program has wrapped it, and calls pass through
            setattr(owner, name, before)


def _through(method: str, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        call = original
        for follower in () if is_compiling() else _thread.followers:
            if not follower.is_busy:
                call = functools.partial(getattr(follower, method), call)
        try:
            return call(*args, **kwargs)
        except BaseException as error:
            hide_our_frames(error)
            raise

    return wrapper


def _with_site(original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def new(*args: Any, **kwargs: Any) -> Any:
        parameter = original(*args, **kwargs)
        if not is_compiling():
            twin_of(parameter).site = capture_site()
        return parameter

    return new


def _before_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    for follower in () if is_compiling() else _thread.followers:
        follower.begin_step(optimizer, len(args) + len(kwargs) > 1)


def _after_step(optimizer: Any, args: Any, kwargs: Any) -> None:
    for follower in () if is_compiling() else _thread.followers:
        follower.end_step(optimizer)


def _after_fork() -> None:
    """A loader's worker trains nothing."""
    for follower in _thread.followers:
        follower.pause_tape()
    _thread.followers = ()


os.register_at_fork(after_in_child=_after_fork)
