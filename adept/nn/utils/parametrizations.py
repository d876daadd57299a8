"""Weight normalization, spectral normalization and orthogonality, as parametrizations."""

from __future__ import annotations

from adept import linalg
from adept.backend.base import Shape
from adept.graph.state import local, uncast, unobserved
from adept.nn.functional.similarity import normalize
from adept.nn.modules.module import Module
from adept.nn.utils.parametrize import M, register_parametrization
from adept.tensors.arguments import dimension
from adept.tensors.creation.ranges import eye
from adept.tensors.structure.joining import cat
from adept.tensors.tensor import Tensor

__all__ = ["orthogonal", "spectral_norm", "weight_norm"]


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = dim

    def _lengths(self, weight: Tensor) -> Tensor:
        if self.dim is None or self.dim == -1:  # as in PyTorch, -1 also means the whole
            return weight.norm()
        others = [at for at in range(weight.ndim) if at != dimension(self.dim, weight.ndim)]
        return weight.norm(2, others, keepdim=True) if others else weight.abs()

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return weight_v * (weight_g / self._lengths(weight_v))

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return self._lengths(weight), weight


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Train the weight as a length and a direction for each slice along `dim`, or for the whole."""
    return register_parametrization(module, name, _WeightNorm(dim), unsafe=True)


class PowerIteration:
    """Tracks a weight's first singular vectors `u` and `v`, with `dim` as the rows."""

    def __init__(self, module: Module, turns: int, eps: float, dim: int | None) -> None:
        if turns < 1:
            raise ValueError(f"n_power_iterations must be 1 or more, not {turns}.")
        self.turns, self.eps = turns, eps
        self.dim = int(getattr(module, "_transposed", False)) if dim is None else dim

    def _matrix(self, weight: Tensor) -> Tensor:
        return weight.movedim(self.dim, 0).reshape(weight.shape[self.dim], -1)

    def guesses(self, weight: Tensor) -> list[Tensor]:
        with unobserved():
            noise = [weight.new_empty(size).normal_() for size in self._matrix(weight).shape]
            return [normalize(each, dim=0, eps=self.eps) for each in noise]

    def refine(self, weight: Tensor, u: Tensor, v: Tensor, rows_first: bool) -> None:
        if local.state.buffers_frozen:
            return
        for recorder in local.state.recorders:
            recorder.before_unseen_write(u)
            recorder.before_unseen_write(v)
        with unobserved():
            matrix = self._matrix(weight)
            steps = [(u, matrix, v), (v, matrix.T, u)][:: 1 if rows_first else -1]
            for target, operator, source in steps * self.turns:
                target.copy_(normalize(operator @ source, dim=0, eps=self.eps))

    def normalized(self, weight: Tensor, u: Tensor, v: Tensor) -> Tensor:
        return weight / (self._matrix(weight) * u.unsqueeze(1) * v).sum()


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, iteration: PowerIteration) -> None:
        super().__init__()
        self._iteration = iteration
        if weight.ndim > 1:
            for name, vector in zip(("_u", "_v"), iteration.guesses(weight)):
                self.register_buffer(name, vector)
            for _ in range(15):
                iteration.refine(weight, self._u, self._v, rows_first=True)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return normalize(weight, dim=0, eps=self._iteration.eps)
        if self.training:
            self._iteration.refine(weight, self._u, self._v, rows_first=True)
        return self._iteration.normalized(weight, self._u, self._v)

    def right_inverse(self, value: Tensor) -> Tensor:
        return value


def spectral_norm(
    module: M,
    name: str = "weight",
    n_power_iterations: int = 1,
    eps: float = 1e-12,
    dim: int | None = None,
) -> M:
    """Divide the weight by its largest singular value, which each use in training refines."""
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor):
        raise ValueError(f"{type(module).__name__} has no parameter or buffer {name!r}.")
    iteration = PowerIteration(module, n_power_iterations, eps, dim)
    return register_parametrization(module, name, _SpectralNorm(weight, iteration))


class _Orthogonal(Module):
    """A fixed orthogonal `base`, turned by a rotation that is made from the parameter."""

    def __init__(self, kind: str, shape: Shape) -> None:
        super().__init__()
        self._kind, self.shape = kind, shape
        self.register_buffer("base", None)

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[-2] < x.shape[-1]:
            return self.forward(x.mT).mT
        with uncast():
            turn = self._turn(x, eye(x.shape[-2], dtype=x.dtype, device=x.device))
        result: Tensor = self.base @ turn[..., : x.shape[-1]]
        return result

    def _turn(self, x: Tensor, identity: Tensor) -> Tensor:
        first = identity[:, : x.shape[-1]]
        if self._kind == "householder":  # all the reflections at once
            normals = x.tril(-1) + first
            products = normals.mT @ normals
            steps = linalg.solve((products.triu() + products.triu(1)) / 2, normals.mT @ first)
            return (first - normals @ steps) * x.diagonal(0, -2, -1).int().unsqueeze(-2)
        lower = x.tril() @ first.T
        skew = lower - lower.mT
        if self._kind == "cayley":
            return linalg.solve(identity - skew / 2, identity + skew / 2)
        return linalg.matrix_exp(skew)

    def right_inverse(self, value: Tensor) -> Tensor:
        if value.shape != self.shape:
            raise ValueError(f"The weight has shape {tuple(self.shape)}, not {tuple(value.shape)}.")
        tall = value.mT if value.shape[-2] < value.shape[-1] else value
        rest = tall.new_empty(*tall.shape[:-1], tall.shape[-2] - tall.shape[-1]).normal_()
        q, r = linalg.qr(cat([tall.detach(), rest], -1))
        self.base = q * r.diagonal(0, -2, -1).sign().unsqueeze(-2)
        identity: Tensor = eye(*value.shape[-2:], dtype=value.dtype, device=value.device)
        return value.new_zeros(value.shape) - identity


def orthogonal(
    module: M,
    name: str = "weight",
    orthogonal_map: str | None = None,
    *,
    use_trivialization: bool = True,
) -> M:
    """Keep the weight's rows or its columns orthonormal, whichever are fewer."""
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor) or weight.ndim < 2:
        raise ValueError(f"{type(module).__name__} has no matrix or batch of matrices {name!r}.")
    kind = orthogonal_map or ("matrix_exp" if len({*weight.shape[-2:]}) == 1 else "householder")
    if kind not in ("matrix_exp", "cayley", "householder"):
        raise ValueError(
            f"orthogonal_map is 'matrix_exp', 'cayley' or 'householder', not {kind!r}."
        )
    if not use_trivialization:
        raise NotImplementedError("adept's orthogonal needs use_trivialization=True.")
    return register_parametrization(module, name, _Orthogonal(kind, weight.shape), unsafe=True)
