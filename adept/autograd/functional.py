"""Derivatives of a function at a point: Jacobians, Hessians, and their products with vectors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from adept.autograd.passes import grad
from adept.backend.foreign import type_name
from adept.graph.grad_mode import enable_grad
from adept.graph.op import ShapeError
from adept.tensors.structure.joining import stack
from adept.tensors.tensor import Tensor

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]

Tensors: TypeAlias = Tensor | tuple[Tensor, ...]


def _as_tuple(tensors: Any, what: str) -> tuple[Tensor, ...]:
    listed = tensors if isinstance(tensors, tuple) else (tensors,)
    for each in listed:
        if not isinstance(each, Tensor):
            raise TypeError(
                f"{what} must be a tensor or a tuple of tensors, not {type_name(each)}."
            )
    return listed


def _like(model: Any, items: Sequence[Any]) -> Any:
    """A tuple if `model` is one, else the only item."""
    return tuple(items) if isinstance(model, tuple) else items[0]


class _Evaluation:
    """A function's outputs at fresh copies of its inputs, ready to be differentiated."""

    def __init__(
        self, func: Callable[..., Any], inputs: Tensors, create_graph: bool, strict: bool
    ) -> None:
        self.given, self.create_graph, self.strict = inputs, create_graph, strict
        # Copies, so that a tensor passed twice counts as two inputs.
        self.inputs = [
            x.clone() if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in _as_tuple(inputs, "inputs")
        ]
        self.result = func(*self.inputs)
        self.outputs = _as_tuple(self.result, "The function's result")

    def pull(
        self,
        outputs: Sequence[Tensor],
        seeds: Sequence[Tensor | None],
        inputs: Sequence[Tensor],
        create_graph: bool,
    ) -> list[Tensor]:
        """The vector-Jacobian product, with zeros for inputs that play no part."""
        live = [pair for pair in zip(outputs, seeds) if pair[0].requires_grad]
        found: Sequence[Tensor | None] = [None] * len(inputs)
        if live:
            roots, given = zip(*live)
            found = grad(roots, inputs, given, True, create_graph, allow_unused=True)
        if self.strict and (len(live) < len(outputs) or any(each is None for each in found)):
            raise RuntimeError(
                "An output of the function, or of its derivative, is independent of an input. "
                "Pass strict=False to get zeros there."
            )
        return [x.new_zeros(x.shape) if g is None else g for x, g in zip(inputs, found)]

    def finish(self, model: Any, tensors: Sequence[Tensor]) -> Any:
        return _like(model, [t if self.create_graph else t.detach() for t in tensors])


def _vectors(v: Tensors | None, partners: Sequence[Tensor], kind: str) -> tuple[Tensor, ...]:
    if v is None:
        if len(partners) != 1 or partners[0].numel() != 1:
            raise RuntimeError(f"v can be left out only for a single {kind} with one element.")
        return (partners[0].new_ones(partners[0].shape),)
    vectors = _as_tuple(v, "v")
    shapes, wanted = ([tuple(t.shape) for t in each] for each in (vectors, partners))
    if shapes != wanted:
        raise ShapeError(f"v must have the shapes of the {kind}s, {wanted}, not {shapes}.")
    return vectors


@enable_grad()
def vjp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and `v` times its Jacobian there: one backward pass."""
    at = _Evaluation(func, inputs, create_graph, strict)
    product = at.pull(at.outputs, _vectors(v, at.outputs, "output"), at.inputs, create_graph)
    return at.finish(at.result, at.outputs), at.finish(inputs, product)


@enable_grad()
def jvp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """`func(*inputs)`, and its Jacobian there times `v`: how the outputs change along `v`."""
    at = _Evaluation(func, inputs, create_graph, strict)
    vectors = _vectors(v, at.inputs, "input")
    # u·J is linear in u, so differentiating it with respect to any u gives J·v.
    probes = [out.new_zeros(out.shape).requires_grad_() for out in at.outputs]
    product = at.pull(at.pull(at.outputs, probes, at.inputs, True), vectors, probes, create_graph)
    return at.finish(at.result, at.outputs), at.finish(at.result, product)


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """The derivative of each output element by each input element, a backward pass per row.

    Its shape is the output's followed by the input's. Tuples of outputs and of inputs give
    nested tuples, outputs first. `vectorize` and `strategy` are only hints.
    """
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"strategy is 'reverse-mode' or 'forward-mode', not {strategy!r}.")
    at = _Evaluation(func, inputs, create_graph, strict)
    blocks = []
    for output in at.outputs:
        flat = output.reshape(-1)
        rows = [at.pull([flat[i]], [None], at.inputs, create_graph) for i in range(len(flat))]
        block = []
        for position, x in enumerate(at.inputs):
            whole = stack([row[position] for row in rows]) if rows else x.new_zeros(0)
            block.append(whole.reshape((*output.shape, *x.shape)))
        blocks.append(at.finish(inputs, block))
    return _like(at.result, blocks)


def _gradient_of(func: Callable[..., Any], model: Tensors, strict: bool) -> Any:
    """A function that gives the gradient of `func`, and a list that receives its value."""
    values: list[Tensor] = []

    def gradient(*inputs: Tensor) -> Any:
        at = _Evaluation(func, inputs, True, strict)
        if isinstance(at.result, tuple) or at.result.numel() != 1:
            raise RuntimeError("The function must return one tensor with a single element.")
        values.append(at.result)
        return _like(model, at.pull(at.outputs, [None], at.inputs, True))

    return gradient, values


def hessian(
    func: Callable[..., Any],
    inputs: Tensors,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """The second derivatives of a scalar function: the Jacobian of its gradient."""
    gradient, _ = _gradient_of(func, inputs, strict)
    return jacobian(gradient, inputs, create_graph, strict, vectorize, outer_jacobian_strategy)


def vhp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The value of a scalar function, and `v` times its Hessian."""
    gradient, values = _gradient_of(func, inputs, strict)
    product = vjp(gradient, inputs, v, create_graph, strict)[1]
    return values[0] if create_graph else values[0].detach(), product


def hvp(
    func: Callable[..., Any],
    inputs: Tensors,
    v: Tensors | None = None,
    create_graph: bool = False,
    strict: bool = False,
) -> tuple[Any, Any]:
    """The value of a scalar function, and its Hessian times `v`. `vhp` is quicker."""
    gradient, values = _gradient_of(func, inputs, strict)
    product = jvp(gradient, inputs, v, create_graph, strict)[1]
    return values[0] if create_graph else values[0].detach(), product
