"""Telling PyTorch's objects from adept's, which have the same names, without importing it."""

from __future__ import annotations

import sys


def is_pytorch_tensor(obj: object) -> bool:
    return isinstance(obj, getattr(sys.modules.get("torch"), "Tensor", ()))


def type_name(obj: object, *, advise: bool = True) -> str:
    """For a message that something else was wanted: "a tensor, not Tensor" would say nothing."""
    name = type(obj).__name__
    if is_pytorch_tensor(obj):
        return f"PyTorch {name}" + " (convert it with adept.tensor)" * advise
    return f"PyTorch {name}" if type(obj).__module__.startswith("torch.") else name


def refuse_pytorch(name: str, *arguments: object) -> None:
    """For arguments that need not be tensors, where PyTorch's would be taken for something else."""
    for each in arguments:
        if is_pytorch_tensor(each):
            raise TypeError(f"{name} takes adept's tensors, not a {type_name(each)}.")
