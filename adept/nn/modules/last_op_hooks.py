"""`register_backward_hook`, which shows the gradients of the last op that a module ran.

PyTorch splits many layers into other ops than adept does. So a hook can read only what is known to
be the same in both, and the rest raises.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from adept.graph.hooks import check_replacement, hook_name
from adept.graph.node import Node
from adept.graph.state import local
from adept.nn.modules.backward_hooks import Gradients
from adept.tensors.memory.writes import hooks_of
from adept.tensors.tensor import Tensor

if TYPE_CHECKING:
    from adept.nn.modules.module import Module

# Each is one op in PyTorch too, with the same operands.
_SAME_OPS = {
    "relu", "relu6", "leaky_relu", "elu", "selu", "gelu", "silu", "mish", "hardtanh", "hardswish",
    "softplus", "sigmoid", "logsigmoid", "tanh", "softmax", "log_softmax", "batch_norm",
    "layer_norm", "group_norm", "max_pool2d", "max_pool3d", "avg_pool2d", "avg_pool3d",
    "adaptive_avg_pool2d", "adaptive_max_pool2d",
}  # fmt: skip


class _Withheld(Sequence[Any]):
    """In place of a tuple of gradients of which only the first few, if any, are known."""

    def __init__(self, name: str, module: Module, known: Gradients = ()) -> None:
        self._name, self._module, self._known = name, module, known

    def error(self) -> NotImplementedError:
        return NotImplementedError(
            f"register_backward_hook cannot give PyTorch's {self._name} for this "
            f"{type(self._module).__name__}: it depends on which op PyTorch runs last. Use "
            "register_full_backward_hook, which is about the module's own inputs and outputs."
        )

    def __getitem__(self, at: Any) -> Any:
        if isinstance(at, int) and 0 <= at < len(self._known):
            return self._known[at]
        raise self.error()

    def __len__(self) -> int:
        raise self.error()

    def __repr__(self) -> str:
        return f"<{self._name}: use register_full_backward_hook to see it>"


def _is_same_op(node: Node) -> bool:
    op: Any = node.call.op
    shapes = [each.shape for each in node.call.tensors()]
    if op.name == "linear":
        return len(shapes[0]) == len(shapes[1]) == 2
    if getattr(op, "products", None) == "conv":
        return len(shapes[0]) == len(shapes[1])  # with a batch
    return op.name in _SAME_OPS


def _may_be_view(node: Node | None) -> bool:
    """Whether PyTorch may hold its result as a view, a write to which becomes another op."""
    while node is not None and node.call.op.name in ("add", "sub", "mul", "div", "dropout"):
        node = node.parent(0)
    return node is not None and node.call.op.name != "cat" and not _is_same_op(node)


def _operands(module: Module, node: Node) -> list[int] | None:
    """The node's operands in the order of PyTorch's last op, if that is known to be the same."""
    is_own = node.call.scope is local.state.scope and module.forward.__module__.startswith("adept.")
    if not is_own or not _is_same_op(node):
        return None
    if getattr(module, "inplace", False) and _may_be_view(node.parent(0)):
        return None
    if getattr(module, "padding", None) == "same" and not all(n % 2 for n in module.kernel_size):
        return None  # PyTorch pads one end first
    if node.call.op.name == "linear":
        return [0, 1] if node.call.inputs[2] is None else [2, 0, 1]
    return list(range(len(node.call.inputs)))[:3]  # running statistics are not among them


def hook_last_op(module: Module, hook: Callable[..., Any], result: Any) -> None:
    """Have backward call `hook` after the op that made the first tensor in the module's result."""
    output = result
    while isinstance(output, Mapping | tuple | list) and output:
        tensors = output.values() if isinstance(output, Mapping) else ()
        output = next((x for x in tensors if isinstance(x, Tensor)), None) if tensors else output[0]
    if not isinstance(output, Tensor):
        raise _Withheld("gradients", module).error()
    if not output._wants_gradient() or (output._node is None and not output._is_on_tape()):
        return
    node, value = output._node, output._current_value()
    order = None if node is None else _operands(module, node)
    name = "" if node is None else node.call.op.name
    is_first = name not in ("chunk", "split", "unbind") and (
        node is None or node.call.outputs[0] is value or node.call.op.has_parts
    )
    is_alone = output is result and (node is None or len(node.call.results) == 1)

    def turned(at: int, gradient: Tensor | None) -> Tensor | None:
        return gradient.T if gradient is not None and name == "linear" and at == 1 else gradient

    def after_op(upstream: Tensor, shares: list[Tensor | None]) -> None:
        known = (upstream,) if is_first else ()
        grad_output = known if known and is_alone else _Withheld("grad_output", module, known)
        if order is None:
            withheld = _Withheld("grad_input", module)
            returned = hook(module, withheld, grad_output)
            if returned is not None and returned is not withheld:
                raise withheld.error()
            return
        grad_input = tuple(turned(at, shares[at]) for at in order)
        returned = hook(module, grad_input, grad_output)
        returned = grad_input if returned is None else returned
        if isinstance(returned, Tensor) or len(returned) != len(order):
            raise RuntimeError(
                f"The hook {hook_name(hook)} must return None or a tuple of {len(order)}: one for "
                "each operand of the module's last op. With register_full_backward_hook it would "
                "be one for each of the module's inputs."
            )
        for at, old, new in zip(order, grad_input, returned):
            if old is not None:
                shares[at] = turned(at, check_replacement(hook, old, new))

    after_op.__name__ = hook_name(hook)
    hooks_of(output).after_op.append(after_op)
