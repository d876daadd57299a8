"""Comparing derivatives with finite differences."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from adept.autograd.forward_ad import dual_level, make_dual, unpack_dual
from adept.autograd.nesting import leaves, map_nested
from adept.autograd.passes import grad
from adept.backend.base import HostArray
from adept.backend.dtypes import limits_of
from adept.backend.foreign import refuse_pytorch, type_name
from adept.backend.gpu.tf32 import full_precision
from adept.graph.state import changed_state, unobserved
from adept.tensors.memory.writes import rebind
from adept.tensors.tensor import Tensor


class GradcheckError(RuntimeError):
    """A derivative disagrees with finite differences."""


def on_host(tensor: Tensor) -> HostArray:
    """A float64 copy of the values."""
    return np.array(
        tensor.device._backend.download(tensor._live_array()), dtype=np.float64, order="C"
    )


def shaped_like(host: HostArray, tensor: Tensor) -> Tensor:
    """A new tensor with these values, and the shape, dtype and device of `tensor`."""
    values = np.array(host, dtype=tensor._array.dtype).reshape(tensor._array.shape)
    return Tensor._wrap(tensor.device._backend.upload(values), tensor.device)


def element_index(flat: int, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(int(i) for i in np.unravel_index(flat, shape))


def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    fast_mode: bool = False,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    check_undefined_grad: bool = True,
    check_batched_grad: bool = False,
) -> bool:
    """Whether backward agrees with finite differences for each input that requires grad.

    Use float64 inputs. On a mismatch it raises GradcheckError, naming the input and the element,
    or returns False if not `raise_exception`. Two backward passes may differ by `nondet_tol`.
    `check_forward_ad` checks forward mode too.
    """
    arguments = _arguments(inputs)
    varied = {at: x for at, x in enumerate(_flat(arguments)) if _varies(x)}
    if not varied:
        raise ValueError("gradcheck needs an input that requires grad.")
    if not (check_forward_ad or check_backward_ad):
        raise ValueError("gradcheck needs check_forward_ad or check_backward_ad.")
    for at, x in varied.items():
        if x._array.dtype != np.float64:
            warnings.warn(
                f"Input {at} is {x.dtype.name}, too coarse for finite differences. Use float64.",
                stacklevel=2,
            )

    def run(x: Tensor | None = None, instead: Tensor | None = None) -> list[Tensor]:
        return _floats(func(*map_nested(Tensor, lambda t: instead if t is x else t, arguments)))

    try:
        with unobserved(), changed_state(grad_enabled=True), full_precision():
            if check_backward_ad:
                _check_backward(run, varied, eps, atol, rtol, nondet_tol)
            if check_forward_ad:
                _check_forward(run, varied, eps, atol, rtol)
    except GradcheckError:
        if raise_exception:
            raise
        return False
    return True


def gradgradcheck(
    func: Callable[..., Any],
    inputs: Any,
    grad_outputs: Any = None,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    fast_mode: bool = False,
) -> bool:
    """`gradcheck` for the gradients of `func`, by its inputs and then by `grad_outputs`."""
    arguments = _arguments(inputs)
    varied = [x for x in _flat(arguments) if _varies(x)]
    if not varied:
        raise ValueError("gradgradcheck needs an input that requires grad.")
    if grad_outputs is None:
        random = np.random.default_rng(0)  # not the user's stream
        with unobserved(), changed_state(grad_enabled=True):
            seeds = [
                shaped_like(random.uniform(-1, 1, out.numel()), out).requires_grad_()
                for out in _floats(func(*arguments))
            ]
    else:
        seeds = leaves(Tensor, _arguments(grad_outputs))

    def gradients(*_: Any) -> Any:
        pairs = [pair for pair in zip(_floats(func(*arguments)), seeds) if pair[0].requires_grad]
        roots, given = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        return grad(roots, varied, given, create_graph=True, materialize_grads=True)

    return gradcheck(
        gradients, (*arguments, *seeds), eps=eps, atol=atol, rtol=rtol,
        raise_exception=raise_exception, nondet_tol=nondet_tol,
    )  # fmt: skip


def _arguments(inputs: Any) -> tuple[Any, ...]:
    arguments = tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    refuse_pytorch("gradcheck", *arguments)
    return arguments


def _flat(arguments: Sequence[Any]) -> list[Any]:
    """The arguments, with the tensors of a list in its place."""
    return [each for argument in arguments for each in leaves(Tensor, argument) or [argument]]


def _varies(argument: Any) -> bool:
    return isinstance(argument, Tensor) and argument.requires_grad


def _floats(result: Any) -> list[Tensor]:
    tensors = leaves(Tensor, result)
    if not tensors:
        raise TypeError(f"The function must return tensors, not {type_name(result)}.")
    return [tensor for tensor in tensors if tensor.dtype.is_floating_point]


def _check_backward(
    run: Callable[[], list[Tensor]],
    varied: dict[int, Tensor],
    eps: float,
    atol: float,
    rtol: float,
    nondet_tol: float,
) -> None:
    outputs = run()
    # Outputs that are marked as constants are left out, unless that is all of them.
    chosen = [at for at, out in enumerate(outputs) if out.requires_grad] or range(len(outputs))
    tensors = list(varied.values())
    analytic = {at: _analytic(outputs[at], tensors, 1.0) for at in chosen}
    # With another seed, so that a backward which ignores its incoming gradient shows.
    scaled = {at: _analytic(outputs[at], tensors, -2.0) for at in chosen}
    sizes = [out.numel() for out in outputs]
    for column, (position, x) in enumerate(varied.items()):
        numeric = _numeric(run, x, eps, sizes)
        for at in chosen:
            found = analytic[at][column]
            _compare("backward", found, numeric[at], (at, outputs[at]), (position, x), atol, rtol)
            slack = max(nondet_tol, 16 * limits_of(x._array.dtype).eps)
            if not np.allclose(scaled[at][column], -2 * found, rtol=slack, atol=slack):
                raise GradcheckError(
                    f"The gradient of output {at} with respect to input {position} is not "
                    "proportional to the incoming gradient, or differs from one pass to the next."
                )


def _check_forward(
    run: Callable[..., list[Tensor]],
    varied: dict[int, Tensor],
    eps: float,
    atol: float,
    rtol: float,
) -> None:
    outputs = run()
    for position, x in varied.items():
        numeric = _numeric(run, x, eps, [out.numel() for out in outputs])
        found = [np.zeros_like(each) for each in numeric]
        for column, direction in enumerate(np.eye(x.numel())):
            with dual_level():
                for jacobian, out in zip(found, run(x, make_dual(x, shaped_like(direction, x)))):
                    if (tangent := unpack_dual(out).tangent) is not None:
                        jacobian[:, column] = on_host(tangent).ravel()
        for at, out in enumerate(outputs):
            _compare("forward mode", found[at], numeric[at], (at, out), (position, x), atol, rtol)


def _compare(
    mode: str,
    found: HostArray,
    expected: HostArray,
    output: tuple[int, Tensor],
    input: tuple[int, Tensor],
    atol: float,
    rtol: float,
) -> None:
    wrong = ~np.isclose(found, expected, rtol=rtol, atol=atol)
    if wrong.any():
        with np.errstate(invalid="ignore"):
            gap = np.where(wrong, np.abs(found - expected), -1)
        row, col = element_index(int(gap.argmax()), gap.shape)
        raise GradcheckError(
            f"Jacobian mismatch for output {output[0]} with respect to input {input[0]}: for "
            f"output element {element_index(row, output[1].shape)} and input element "
            f"{element_index(col, input[1].shape)}, {mode} gives {found[row, col]:.6g} and "
            f"finite differences give {expected[row, col]:.6g}. "
            f"{int(wrong.sum())} of {wrong.size} entries disagree."
        )


def _analytic(output: Tensor, inputs: Sequence[Tensor], scale: float) -> list[HostArray]:
    """Per input, the Jacobian, with a row for each element of the output."""
    jacobians = [np.zeros((output.numel(), x.numel())) for x in inputs]
    for row in range(output.numel() if output.requires_grad else 0):
        seed = np.zeros(output.numel())
        seed[row] = scale
        found = grad(output, inputs, shaped_like(seed, output), True, allow_unused=True)
        for jacobian, gradient in zip(jacobians, found):
            if gradient is not None:
                jacobian[row] = on_host(gradient).ravel()
    return jacobians


def _numeric(
    run: Callable[[], list[Tensor]], x: Tensor, eps: float, sizes: Sequence[int]
) -> list[HostArray]:
    """Per output, the Jacobian. `x` itself is moved, as the function may reach it by closure."""
    jacobians = [np.zeros((size, x.numel())) for size in sizes]
    start = on_host(x).ravel()
    before = x._array, x._alias, x._value

    def moved(column: int, by: float) -> list[HostArray]:
        values = start.copy()
        values[column] += by
        rebind(x, shaped_like(values, x))
        return [on_host(output).ravel() for output in run()]

    try:
        for column in range(start.size):
            for jacobian, up, down in zip(jacobians, moved(column, eps), moved(column, -eps)):
                with np.errstate(all="ignore"):
                    jacobian[:, column] = (up - down) / (2 * eps)
    finally:
        x._array, x._alias, x._value = before
    return jacobians
