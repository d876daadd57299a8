"""Pruning: before each call, a layer's `weight` becomes `weight_orig * weight_mask`.

An `amount` is a count, or as a float a fraction, of what has not been pruned yet.
"""

from __future__ import annotations

import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from adept.backend.foreign import refuse_pytorch
from adept.graph.state import unobserved
from adept.nn.modules.module import Module
from adept.nn.utils.parametrize import M
from adept.nn.utils.weight_hooks import WeightHook, parameter_of
from adept.tensors.arguments import dimension
from adept.tensors.creation.sampling import rand
from adept.tensors.structure.joining import cat
from adept.tensors.tensor import Tensor

__all__ = [
    "BasePruningMethod", "CustomFromMask", "L1Unstructured", "LnStructured", "PruningContainer",
    "RandomStructured", "RandomUnstructured", "custom_from_mask", "global_unstructured", "identity",
    "is_pruned", "l1_unstructured", "ln_structured", "random_structured", "random_unstructured",
    "remove",
]  # fmt: skip


class BasePruningMethod(WeightHook):
    """Subclass it with `compute_mask` and `PRUNING_TYPE`, and call `apply(module, name, ...)`."""

    # What `compute_mask` is shown of a pruned tensor: the elements that are left, in a row, if
    # "unstructured"; the slices along `self.dim` that are left, if "structured"; all, if "global".
    PRUNING_TYPE: ClassVar[str]
    _suffixes = ("orig", "mask")

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with 0 where `t` is to be pruned."""
        raise NotImplementedError(f"{type(self).__name__} needs a compute_mask method.")

    def _compute(self, module: Module, *members: Tensor) -> Tensor:
        return members[0] * members[1]

    def _narrowed(self, scores: Tensor, mask: Tensor) -> Tensor:
        """`mask`, with this method applied to what it leaves."""
        if self.PRUNING_TYPE == "unstructured":
            left: Any = mask != 0
        elif self.PRUNING_TYPE == "structured":
            dim = dimension(vars(self)["dim"], mask.ndim)
            left = (*[slice(None)] * dim, _slices(mask, dim).any(1))
        else:
            left = ...
        mask = mask.clone()
        mask[left] = self.compute_mask(scores[left], mask[left].clone()).to(mask)
        return mask

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> BasePruningMethod:
        """Prune further, by the weight's values or by `importance_scores`. Returns the hook."""
        method, earlier = cls(*args, **kwargs), BasePruningMethod._on(module, name)
        method._tensor_name = name
        with unobserved():
            scores, mask = _scores_and_mask(module, name, importance_scores)
            mask = method._narrowed(scores, mask) if earlier else method.compute_mask(scores, mask)
            mask = mask.to(scores.device, _original(module, name).dtype)
        if earlier is None:
            method._attach(module, name, parameter_of(module, name), mask)
        else:
            method = PruningContainer(*earlier._methods(), method)
            (key,) = [key for key, each in module._forward_pre_hooks.items() if each is earlier]
            module._module_hooks[key] = module._module_hooks[key]._replace(function=method)
            setattr(module, f"{name}_mask", mask)
        method(module, ())
        return method

    def _methods(self) -> tuple[BasePruningMethod, ...]:
        return (self,)


class PruningContainer(BasePruningMethod):
    """The hook of a tensor that was pruned several times. It lists the methods."""

    def __init__(self, *methods: BasePruningMethod) -> None:
        self._pruning_methods, self._tensor_name = methods, methods[0]._tensor_name

    def _methods(self) -> tuple[BasePruningMethod, ...]:
        return self._pruning_methods

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __len__(self) -> int:
        return len(self._pruning_methods)


def _original(module: Module, name: str) -> Tensor:
    return parameter_of(module, f"{name}_orig" if BasePruningMethod._on(module, name) else name)


def _scores_and_mask(module: Module, name: str, scores: Tensor | None) -> tuple[Tensor, Tensor]:
    refuse_pytorch("Pruning", scores)
    weight = _original(module, name)
    is_pruned = BasePruningMethod._on(module, name) is not None
    mask = getattr(module, f"{name}_mask") if is_pruned else weight.new_ones(weight.shape)
    if scores is not None and scores.shape != weight.shape:
        raise ValueError(f"The importance scores need the shape {tuple(weight.shape)} of {name}.")
    return weight * mask if scores is None else scores.to(weight.device), mask


def _slices(tensor: Tensor, dim: int) -> Tensor:
    """A row for each slice along `dim`."""
    if tensor.ndim < 2:
        raise ValueError("Structured pruning needs a tensor with 2 or more dimensions.")
    return tensor.movedim(dim, 0).flatten(1)


class _Lowest(BasePruningMethod):
    """Prunes the elements, or the slices, that have the lowest `_ranks`."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        if not 0 <= amount <= (amount if isinstance(amount, numbers.Integral) else 1):
            raise ValueError(f"amount is a count, or a fraction from 0.0 to 1.0, not {amount}.")
        self.amount = amount

    def _ranks(self, t: Tensor) -> Tensor:
        """In a shape that broadcasts to that of `t`."""
        raise NotImplementedError

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        ranks, amount = self._ranks(t), self.amount
        count = (
            int(amount) if isinstance(amount, numbers.Integral) else round(amount * ranks.numel())
        )
        if count > ranks.numel():
            raise ValueError(f"amount={amount} is more than the {ranks.numel()} that are left.")
        kept = default_mask.new_ones(ranks.numel())
        kept[ranks.flatten().argsort()[:count]] = 0
        return default_mask * kept.reshape(ranks.shape)


class L1Unstructured(_Lowest):
    """Prunes the elements that are nearest to 0."""

    def _ranks(self, t: Tensor) -> Tensor:
        return t.abs()


class RandomUnstructured(_Lowest):
    """Prunes elements at random."""

    def _ranks(self, t: Tensor) -> Tensor:
        return rand(t.shape, device=t.device)


class LnStructured(_Lowest):
    """Prunes the slices along `dim` that have the smallest `n`-norm."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.n, self.dim = n, dim

    def _ranks(self, t: Tensor) -> Tensor:
        norms = _slices(t, self.dim).norm(self.n, 1)
        return norms.reshape(-1, *[1] * (t.ndim - 1)).movedim(0, self.dim)


class RandomStructured(LnStructured):
    """Prunes slices along `dim` at random."""

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount, 1, dim)

    def _ranks(self, t: Tensor) -> Tensor:
        return rand(super()._ranks(t).shape, device=t.device)


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is 0."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        refuse_pytorch("Pruning", mask)
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != t.shape:
            raise ValueError(f"The mask needs the shape {tuple(t.shape)} of the tensor.")
        return default_mask * self.mask.to(default_mask)


def identity(module: M, name: str) -> M:
    """Prune nothing yet, as before loading the state of a pruned module."""
    return l1_unstructured(module, name, 0)


def l1_unstructured(
    module: M, name: str, amount: float, importance_scores: Tensor | None = None
) -> M:
    """Prune the elements that are nearest to 0."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_unstructured(module: M, name: str, amount: float) -> M:
    """Prune elements at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def ln_structured(
    module: M, name: str, amount: float, n: float, dim: int, importance_scores: Tensor | None = None
) -> M:
    """Prune the slices along `dim` that have the smallest `n`-norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def random_structured(module: M, name: str, amount: float, dim: int) -> M:
    """Prune slices along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def custom_from_mask(module: M, name: str, mask: Tensor) -> M:
    """Prune where `mask` is 0."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several (module, name) as if they were one tensor."""
    if pruning_method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"{pruning_method.__name__} is not an unstructured method.")
    chosen, given = [(module, name) for module, name in parameters], importance_scores or {}
    with unobserved():
        parts = [_scores_and_mask(*each, given.get(each)) for each in chosen]
        scores, mask = (cat([x.flatten() for x in each]) for each in zip(*parts))
        masks = (
            pruning_method(**kwargs)._narrowed(scores, mask).split([x.numel() for x, _ in parts])
        )
    for (module, name), (like, _), mask in zip(chosen, parts, masks):
        custom_from_mask(module, name, mask.reshape(like.shape))


def remove(module: M, name: str) -> M:
    """Make the pruning permanent: the weight is a parameter again, with its zeros."""
    BasePruningMethod._detach(module, name)
    return module


def is_pruned(module: Module) -> bool:
    """Whether any tensor in the module, or in those inside it, is being pruned."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
