"""Layers that compare vectors."""

from __future__ import annotations

from adept.nn import functional as F
from adept.nn.modules.module import Module
from adept.tensors.tensor import Tensor

__all__ = ["CosineSimilarity"]


class CosineSimilarity(Module):
    """The cosine of the angle between vectors that lie along `dim`."""

    def __init__(self, dim: int = 1, eps: float = 1e-8) -> None:
        super().__init__()
        self.dim, self.eps = dim, eps

    def forward(self, x1: Tensor, x2: Tensor) -> Tensor:
        return F.cosine_similarity(x1, x2, self.dim, self.eps)
