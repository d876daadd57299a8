"""One of PyTorch's calls as an op of adept's, whose forward and backward run PyTorch.

So all that explains a step, from its terms to its check by finite differences, works unchanged.
"""

from __future__ import annotations

import contextlib
import copy
import inspect
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion
from adept.pytorch import private
from adept.pytorch.arrays import from_host, host_view, readable
from adept.pytorch.signatures import tensors_in
from adept.records.ops import Role
from adept.tensors.dispatch import apply_many
from adept.tensors.tensor import Tensor

_VIEW_NODES = re.compile(
    r"(View|UnsafeView|Reshape\w*|T|Transpose|Permute|Expand|Squeeze|Unsqueeze|Select|Slice|Alias"
    r"|AsStrided)Backward\d*"
)


class TorchOp(Op):
    """`run` takes a PyTorch tensor, a number or None for each input, and gives the results."""

    promotion = Promotion.NONE
    is_opaque = True

    def __init__(
        self,
        name: str,
        inputs: Sequence[str],
        results: int,
        run: Callable[..., Sequence[Any]] | None = None,
        like: Op | None = None,
        **traits: Any,
    ) -> None:
        self.run, self.like = run, like  # `like` is adept's own op for it
        self.signature: object = None
        self.operands: Sequence[Any] = ()  # per input, a Given, a number or None
        self.random_state: Any = None  # from before the call, if it drew numbers
        self.templates: Sequence[str] = ()  # of the formulas, if there is no `like`
        # By position, a share's shape before PyTorch summed it over broadcast axes.
        self.unsummed: Mapping[int, Shape] = {}
        self.settings: dict[str, Any] = {}
        self.function: Any = None  # the class, for a custom one
        self.name_results(results)
        # Other ops have these on their classes.
        vars(self).update(name=name, inputs=tuple(inputs), differentiable=True)
        if like is not None:
            shared = "outputs", "roles", "variant", "defaults", "elementwise", "differentiable"
            vars(self).update({trait: getattr(like, trait) for trait in shared})
        vars(self).update(traits)

    def name_after(self, function: Any) -> None:
        """A custom function. One of PyTorch's own, such as a sampler, is not run or doubted."""
        vars(self)["name"] = function.__name__
        if function.__module__.partition(".")[0] == "torch":
            self.run = None
        else:
            self.function, vars(self)["roles"] = function, frozenset({Role.CUSTOM})

    def name_results(self, count: int) -> None:
        vars(self)["outputs"] = ("out",) if count == 1 else tuple(f"out_{n}" for n in range(count))

    @staticmethod
    def of_node(node: Any, inputs: int, results: int) -> TorchOp:
        """For a node whose call was not seen. It goes by the node's name, and cannot run."""
        op = TorchOp(node.name().rpartition("::")[2], [f"x{at}" for at in range(inputs)], results)
        if isinstance(node, private.FunctionNode):
            op.name_after(private.function_of(node))
        elif inputs == 1 and _VIEW_NODES.fullmatch(op.name):
            # The last is what a view gets after a write to its base.
            name = "view" if op.name == "AsStridedBackward0" else op.name
            vars(op).update(name=name, roles=frozenset({Role.VIEW}))
        return op

    @property
    def is_view(self) -> bool:
        return Role.VIEW in self.roles

    def with_random_state(self, state: Any) -> TorchOp:
        """None stands for the state of another device than the CPU, where it would run again."""
        own = copy.copy(self)
        own.random_state = state
        own.run = None if state is None else self.run
        return own

    def arguments(self) -> dict[str, Any]:
        return self.settings if self.like is None else self.like.arguments()

    def takes_gradient(self, position: int) -> bool:
        return self.differentiable if self.like is None else self.like.takes_gradient(position)

    def formulas(self, positions: Sequence[int], shapes: Sequence[Shape]) -> list[str]:
        if self.like is not None and len(shapes) == len(self.operands):
            return self.like.formulas(positions, shapes)
        return [self.formula(position, shapes) for position in positions]

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return self.templates[position] if position < len(self.templates) else ""

    def backward_source(self) -> str:
        try:
            return (
                textwrap.dedent(inspect.getsource(self.function.backward)) if self.function else ""
            )
        except (OSError, TypeError):
            return ""

    def forward(self, xp: ArrayModule, *operands: Array) -> Any:
        with self._as_it_ran():
            results = self._call(
                [from_host(x) if isinstance(x, np.ndarray) else x for x in operands]
            )
            arrays = tuple(np.array(host_view(readable(each).cpu())) for each in results)
        return arrays[0] if len(arrays) == 1 else arrays

    def saves(self, needs: tuple[bool, ...]) -> tuple[int, ...]:
        return tuple(range(len(needs)))

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        """The shares are the results of another such op, so they can be differentiated in turn."""
        count, wanted = len(needs), [at for at, needed in enumerate(needs) if needed]

        def shares(*given: Any) -> Any:
            operands, is_nested = list(given[:count]), any(map(_requires_grad, given))
            for at in wanted:
                operands[at] = operands[at].requires_grad_().view_as(operands[at])
            pairs = zip(self._call(operands), given[count:])
            live = [(out, grad.to(out)) for out, grad in pairs if grad is not None]
            live = [(out, grad) for out, grad in live if out.requires_grad]
            return torch.autograd.grad(
                [out for out, _ in live],
                [operands[at] for at in wanted],
                [grad for _, grad in live],
                create_graph=is_nested,
                materialize_grads=True,
            )

        derivative = TorchOp(f"{self.name}_backward", (), len(wanted), shares)
        derivative.random_state, derivative.function = self.random_state, self.function
        found = apply_many(derivative, *saved[:count], *grads)
        by_position = dict(zip(wanted, found if isinstance(found, tuple) else [found]))
        return [by_position.get(at) for at in range(count)]

    def _call(self, operands: Sequence[Any]) -> list[Any]:
        assert self.run is not None
        # Copies, since it may write to them.
        return tensors_in(self.run(*[x.clone() if torch.is_tensor(x) else x for x in operands]))

    @contextlib.contextmanager
    def _as_it_ran(self) -> Iterator[None]:
        from adept.pytorch.dry_runs import leaving_no_mark  # its session makes these ops

        with (
            leaving_no_mark() if self.function else private.without_modes(),
            torch.random.fork_rng(devices=[]),
            torch.inference_mode(False),
            torch.enable_grad(),
            warnings.catch_warnings(action="ignore"),  # the user has seen them
            sdpa_kernel(SDPBackend.MATH),  # the others have no second derivative
        ):
            if self.random_state is not None:
                torch.set_rng_state(self.random_state)
            yield


def _requires_grad(operand: Any) -> bool:
    return bool(torch.is_tensor(operand) and operand.requires_grad)
