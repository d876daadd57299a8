"""Finding the pass from one of PyTorch's tensors: a recorded one, or else a dry run."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch

from adept.capturing.frameworks import Framework
from adept.capturing.freezing import Excerpt
from adept.capturing.logs.entries import LoggedPass, LoggedPrior, LoggedShare, LoggedStep
from adept.capturing.logs.log import Log, producer
from adept.capturing.logs.summarising import Summarised
from adept.capturing.naming.variables import Variables
from adept.graph.node import clock
from adept.graph.op import ShapeError
from adept.graph.values import NOT_KEPT, Value, fetch
from adept.pytorch import private
from adept.pytorch.backlog import backlog
from adept.pytorch.calls import position_in
from adept.pytorch.dry_runs import leaving_no_mark
from adept.pytorch.gradients import held_gradient
from adept.pytorch.listening import Listener, begin_pass
from adept.pytorch.memory import hold
from adept.pytorch.nodes import nodes_behind, observe, result_of, tag_of
from adept.pytorch.session import active_session, outside_any_session
from adept.pytorch.signatures import tensors_in
from adept.pytorch.twins import live_tensors, twin_of

_BACKWARD_FIRST = (
    "so it cannot be looked at before backward. Call backward() while recording, and look "
    "afterwards."
)


def find_pass(
    framework: Framework, loss: Any, gradient: Any, variables: Variables, may_run: bool
) -> Excerpt:
    private.check_version()
    if not torch.is_tensor(loss):
        raise TypeError(
            f"Backward starts from a tensor, such as a loss, not {type(loss).__name__}."
        )
    running = active_session()
    backlog.catch_up()
    with outside_any_session(), private.without_modes():
        value = observe(loss)[0]
        tags = [tag for node in nodes_behind([loss.grad_fn]) if (tag := tag_of(node))]
        own = (*twin_of(loss).logs, *(log for tag in tags for log in tag.logs))
        logs = list(dict.fromkeys([*own, *(running.logs if running else ())]))
        logs = [log for log in logs if not log.closed and (log in own or log.passes)]
        if not may_run:
            outline = _outline(framework, loss, value)
            if not outline.steps and (entry := producer(logs, value)):
                outline.unreached = [entry.call]  # so that the way to it is shown
            return Excerpt(outline, logs, variables)
        seed = _seed_for(loss, gradient)
        recorded = list(_recorded_passes(value, None if gradient is None else seed, logs))[::-1]
        for backward in recorded:
            is_complete = backward.to_all_leaves and backward.is_whole and len(backward.roots) == 1
            if is_complete and not (backward.retains_graph and _has_summaries(backward)):
                return Excerpt(backward, logs, variables)
        if not loss.requires_grad:
            raise RuntimeError(
                "This tensor does not require grad, so there is nothing to differentiate. Give an "
                "input requires_grad=True, and compute it outside no_grad() and without detach()."
            )
        if seed is None:
            raise RuntimeError(
                f"Backward needs a scalar, but this tensor has shape {value.shape}. Reduce it, as "
                "with .sum(), or pass gradient= (in a magic: -g) with that shape."
            )
    with outside_any_session():
        looked = _dry_run(framework, loss, seed, recorded)
    if looked is None:
        looked = recorded[0] if recorded else _outline(framework, loss, value)
    elif recorded and recorded[0].to_all_leaves:  # the same pass, which has changed `.grad`
        looked.priors = recorded[0].priors
    return Excerpt(looked, logs, variables)


def _seed_for(loss: Any, gradient: Any) -> Any:
    if gradient is None:
        return torch.ones_like(loss) if math.prod(loss.shape) == 1 else None
    if not torch.is_tensor(gradient):
        kind = f"{type(gradient).__module__}.{type(gradient).__name__}".removeprefix("builtins.")
        raise TypeError(f"gradient= must be one of PyTorch's tensors, as the loss is, not {kind}.")
    if gradient.shape != loss.shape:
        raise ShapeError(
            f"gradient= has shape {tuple(gradient.shape)}, but the tensor has shape "
            f"{tuple(loss.shape)}."
        )
    return gradient.detach().to(loss, copy=True)


def _recorded_passes(value: Value, seed: Any, logs: Sequence[Log]) -> Iterator[LoggedPass]:
    for backward in (each for log in logs for each in list(log.passes)):
        is_interrupted = backward.failure is not None and backward.failure.is_interrupt
        is_refused = backward.failure is not None and "a second time" in backward.failure.message
        if is_interrupted or is_refused or value not in backward.roots:
            continue
        if backward.failure is None and not any(step.kept for step in backward.steps[-1:]):
            continue
        used = fetch(backward.seeds[backward.roots.index(value)])
        if seed is None or (used is not None and _is_equal(used, fetch(hold(seed)), value)):
            yield backward


def _is_equal(a: Any, b: Any, value: Value) -> bool:
    download = value.device._backend.download
    return np.array_equal(download(a), download(b))


def _has_summaries(backward: LoggedPass) -> bool:
    shares = (sent.gradient for step in backward.steps for sent in step.sent)
    return any(type(getattr(held, "spare", None) or held) is Summarised for held in shares)


def _outline(framework: Framework, loss: Any, value: Value) -> LoggedPass:
    """Where gradients would go, without their numbers. Even a freed graph still shows that."""
    backward = LoggedPass([value], [NOT_KEPT], next(clock), None, True, framework=framework)
    targets: dict[Any, dict[Value, None]] = {}
    for node in nodes_behind([loss.grad_fn]):
        tag = tag_of(node)
        if tag is not None and tag.region is not None:
            backward.to_all_leaves = False  # what is inside it has no nodes
        elif tag is not None and tag.outputs:
            targets.setdefault(tag.call, {}).update(dict.fromkeys(tag.targets()))
    for call in sorted(targets, key=lambda each: -each.order):
        wanted = {position_in(call.inputs, each) for each in targets[call]}
        sent = [
            LoggedShare(at, NOT_KEPT, x.shape) for at, x in enumerate(call.inputs) if at in wanted
        ]
        backward.steps.append(LoggedStep(call, [NOT_KEPT] * len(call.outputs), sent, {}, False))
    return backward


def _dry_run(
    framework: Framework, loss: Any, seed: Any, recorded: Sequence[LoggedPass]
) -> LoggedPass | None:
    """None if backward has freed the graph, or a recorded pass has to do."""
    nodes = list(nodes_behind([loss.grad_fn]))
    if any(node.name() == "CheckpointFunctionBackward" for node in nodes):
        if recorded:
            return None
        raise RuntimeError(
            f"This graph has a checkpoint with use_reentrant=True, {_BACKWARD_FIRST}"
        )
    leaves = [node.variable for node in nodes if type(node) is private.AccumulateGrad]
    leaves = [leaf for leaf in leaves if leaf.requires_grad] or [loss]
    log, results, failure = Log(), [], None
    retained = [(x, x.grad) for x in live_tensors() if x.retains_grad]
    records = begin_pass([log], framework, [loss], None, to_all_leaves=True, retains_graph=True)
    listener = Listener(records, [loss.grad_fn], [seed], _unguarded)
    try:
        with leaving_no_mark({leaf.device.index for leaf in leaves if leaf.is_cuda}) as session:
            session.listener = listener
            _unguarded(_note_saved, listener, nodes)
            results = torch.autograd.grad(loss, leaves, seed, True, allow_unused=True)
    except Exception as error:
        if "a second time" in str(error):
            return None
        if "donated buffers" in str(error):
            raise RuntimeError(f"This graph is compiled, {_BACKWARD_FIRST}") from None
        failure = error
    finally:
        listener.unhook()
        for tensor, grad in retained:
            tensor.grad = grad
    listener.finish(failure, list(zip(leaves, results)))
    record = listener.records[log]
    for leaf, value in listener.leaves.values():
        if leaf.grad is not None:
            record.priors[value] = LoggedPrior(held_gradient(leaf.grad), None)
    return record


def _unguarded(work: Any, *args: Any) -> None:
    with private.without_modes():
        work(*args)


def _note_saved(listener: Listener, nodes: Sequence[Any]) -> None:
    """Of a call that was not recorded, there is still what its node saved."""
    for node in nodes:
        tag = tag_of(node)
        if tag is None or tag.logs or tag.call not in listener.turns:
            continue
        operands = [*tag.call.inputs, *tag.call.outputs]
        with contextlib.suppress(RuntimeError):  # backward will say what is wrong
            for tensor in tensors_in(private.saved_by(node)):
                if tensor.grad_fn is not None and tag_of(tensor.grad_fn) is not None:
                    value = result_of(tensor.grad_fn, tensor.output_nr)
                    if value in operands:
                        listener.turns[tag.call].saved[operands.index(value)] = hold(tensor)
