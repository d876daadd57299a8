"""Backward passes from several tensors, and gradients as return values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

from adept.graph.cuts import CutNote, note_cut
from adept.graph.node import clock
from adept.graph.sites import capture_site
from adept.graph.state import local
from adept.records.tables import WITH_GRAPH, WITHOUT_GRAPH
from adept.tensors.differentiation import as_list, run_backward, start_pass
from adept.tensors.tensor import Tensor

Tensors: TypeAlias = Tensor | Iterable[Tensor]
Seeds: TypeAlias = Tensor | Iterable[Tensor | None] | None


def _pair(tensors: Tensors, seeds: Seeds) -> tuple[list[Tensor], list[Tensor | None]]:
    roots = as_list(tensors)
    return roots, [None] * len(roots) if seeds is None else as_list(seeds)


def backward(
    tensors: Tensors,
    grad_tensors: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    inputs: Tensors | None = None,
) -> None:
    """`Tensor.backward` from several tensors at once, in one pass."""
    run_backward(*_pair(tensors, grad_tensors), inputs, retain_graph, create_graph)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Seeds = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` with respect to `inputs`, leaving every `.grad` alone.

    With `create_graph` they can be differentiated in turn. An input that the outputs do not
    depend on is an error, or None with `allow_unused`, or zeros with `materialize_grads`.
    """
    if not only_inputs:
        raise ValueError("only_inputs=False is not supported. Use backward() to fill .grad.")
    wanted = as_list(inputs)
    roots, seeds = _pair(outputs, grad_outputs)
    running = start_pass(roots, seeds, wanted, retain_graph, create_graph)
    note_cut(WITH_GRAPH if create_graph else WITHOUT_GRAPH, roots)
    running.run()
    gradients: list[Tensor | None] = []
    for position, tensor in enumerate(wanted):
        gradient = running.results.get(tensor._gradient_key())
        if gradient is None and materialize_grads:
            gradient = tensor.new_full(tensor.shape, 0, requires_grad=create_graph)
        elif gradient is None and not allow_unused:
            raise RuntimeError(
                f"The outputs do not depend on input {position}. "
                "Pass allow_unused=True to get None for it."
            )
        elif gradient is not None:
            # One tensor may be the gradient of several inputs, or the caller's own seed.
            gradient = gradient._frozen_copy()
            if gradient._requires_grad and not create_graph:
                gradient = gradient._wrap(gradient._array, gradient.device)
            if not create_graph:
                _note_constant(gradient)
        gradients.append(gradient)
    return tuple(gradients)


def _note_constant(gradient: Tensor) -> None:
    """So that a diagnosis can tell it from data, if a recorded loss goes on to use it."""
    state = local.state
    if state.recorders and state.grad_enabled:
        note = CutNote(WITHOUT_GRAPH, capture_site(), state.scope, True, next(clock))
        gradient._current_value().cut = note
