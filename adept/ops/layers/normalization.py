"""Layer, RMS, group and batch norm. They differ only in which elements share their statistics."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, cast

from adept.backend.base import Array, ArrayModule, Shape
from adept.graph.op import Op, Promotion, derivative, filled
from adept.ops.dimensions import total, total_of_products
from adept.ops.half import narrow, wide, wide_tensor
from adept.records.ops import Role

if TYPE_CHECKING:
    from adept.graph.gradients import Gradient
    from adept.tensors.tensor import Tensor

Results = tuple[Array, ...]


def _count(shape: Shape, dims: Shape) -> int:
    return math.prod([shape[dim] for dim in dims])


def per_channel(values: Tensor, ndim: int) -> Tensor:
    """A tensor or array of one number per channel, shaped to broadcast over (N, C, ...)."""
    return values.reshape(*values.shape, *[1] * (ndim - 2)) if ndim > 2 else values


def channel_sums(tensor: Tensor) -> Tensor:
    return tensor.sum((0, *range(2, tensor.ndim)))


def _channel_formula(formula: str, ndim: int, *per_channel: str) -> str:
    """With those operands aligned to the channels, and the `{other_axes}` filled in."""
    aligned = {name: f"aligned({{{name}}}, {tuple(range(1, ndim - 1))})" for name in per_channel}
    return filled(formula, other_axes=(0, *range(2, ndim)), **aligned)


class Normalization(Op):
    """`normalized * weight + bias`, where `normalized` is `(x - mean) * inv_std`."""

    roles = frozenset({Role.NORMALISATION})
    promotion = Promotion.SAME_FLOAT
    unpromoted = ("weight", "bias")  # they may be float32 for an input in half precision
    caches: ClassVar[tuple[str, ...]] = ("mean", "inv_std")
    statistics = ("mean", "inv_std", "variance")
    centers: ClassVar[bool] = True  # if not, `mean` is 0
    eps: float

    def dims(self, ndim: int) -> Shape:
        """The dimensions of the grouped input over which the statistics are taken."""
        raise NotImplementedError

    def grouped(self, x: Any) -> Any:
        """An array or tensor like the input, in the shape that `dims` and the caches refer to."""
        return x

    def aligned(self, parameter: Any, ndim: int) -> Any:
        """The weight or bias, shaped to broadcast over the input."""
        return per_channel(parameter, ndim)

    def other_dims(self, ndim: int) -> Shape:
        """The dimensions of the input along which the weight and the bias are repeated."""
        return (0, *range(2, ndim))

    def forward(self, xp: ArrayModule, x: Array, weight: Array, bias: Array) -> Results:
        values = self.grouped(wide(x))
        dims = self.dims(values.ndim)
        count = _count(values.shape, dims)
        if self.centers:
            mean = total(xp, values, dims) / count
            values = values - mean
        variance = total_of_products(xp, values, values, dims) / count
        inv_std = 1 / xp.sqrt(variance + self.eps)
        if self.centers:
            values *= inv_std
        else:
            values, mean = values * inv_std, xp.zeros_like(variance)
        out = values.reshape(x.shape)
        if weight is not None:
            out *= self.aligned(weight, x.ndim)
        if bias is not None:
            out += self.aligned(bias, x.ndim)
        return (narrow(out, x), mean, inv_std, variance)[: 1 + len(self.caches)]

    def average(self, tensor: Tensor) -> Tensor:
        """Of a grouped tensor, over the elements that share their statistics."""
        return tensor.mean(self.dims(tensor.ndim), keepdim=True)

    def normalized(self, x: Tensor, mean: Tensor, inv_std: Tensor) -> tuple[Tensor, Tensor]:
        """Grouped, with `inv_std`. Caches have no history, so a second derivative needs others."""
        values = self.grouped(wide_tensor(x))
        if not x._wants_gradient():
            return (values - mean) * inv_std, inv_std
        centered = values - self.average(values) if self.centers else values
        inv_std = 1 / (self.average(centered.square()) + self.eps).sqrt()
        return centered * inv_std, inv_std

    def summed(self, gradient: Tensor) -> Tensor:
        """The transpose of `aligned`."""
        dims = self.other_dims(gradient.ndim)
        return gradient.sum(dims) if dims else gradient

    @derivative(
        "let((g - {mean_of_g} - x̂ * mean(g * x̂)) / σ, g={grad} * {weight}, x̂=({centered}) / σ, "
        "σ=sqrt(mean(({centered})**2) + {eps}), mean={mean})"
    )
    def grad_x(
        self, grad: Tensor, x: Tensor, weight: Tensor | None, mean: Tensor, inv_std: Tensor
    ) -> Tensor:
        return NormalizationBackward(self, False).results(grad, x, weight, mean, inv_std)[0]

    @derivative("sum({grad} * normalized({x}), {other_axes})")
    def grad_weight(self, grad: Tensor, x: Tensor, mean: Tensor, inv_std: Tensor) -> Tensor:
        return self.summed(grad * _shaped(self.normalized(x, mean, inv_std)[0], x.shape))

    @derivative("sum({grad}, {other_axes})")
    def grad_bias(self, grad: Tensor) -> Tensor:
        return self.summed(wide_tensor(grad))

    def backward(
        self, grads: Sequence[Tensor | None], saved: Sequence[Any], needs: Sequence[bool]
    ) -> Sequence[Gradient | None]:
        """The op behind `grad_x` gives the other two on its way, though without their history."""
        grad, (x, weight, _, _, mean, inv_std) = grads[0], saved[:6]
        if not needs[0] or grad is None or grad._wants_gradient() or x._wants_gradient():
            return super().backward(grads, saved, needs)
        op = NormalizationBackward(self, needs[1] or needs[2])
        return op.results(grad, x, weight, mean, inv_std)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        return self.written_out(super().formula(position, shapes), len(shapes[0]))

    def written_out(self, formula: str, ndim: int) -> str:
        """`formula`, with the parts filled in that differ among the norms."""
        formula = filled(
            formula,
            mean_of_g="mean(g)" if self.centers else 0,
            centered="{x} - mean({x})" if self.centers else "{x}",
        )
        return self.with_axes(formula, ndim)

    def with_axes(self, formula: str, ndim: int) -> str:
        formula = filled(formula, mean=f"mean_over({self.dims(ndim)})")
        return _channel_formula(formula, ndim, "weight")


def _shaped(tensor: Tensor, shape: Shape) -> Tensor:
    return tensor if tensor.shape == shape else tensor.reshape(shape)


class NormalizationBackward(Op):
    """`inv_std * (h - mean(h) - normalized * mean(h * normalized))`, where `h` is `g * weight`.

    Normalizing undoes any shift or stretch of its input, so those parts of `h` are taken out.
    """

    promotion = Promotion.NONE
    outputs = ("out", "weight_sums", "bias_sums")  # of `g * normalized`, and of `g`
    statistics = outputs[1:]
    constant_outputs = (1, 2)
    norm: Normalization
    with_sums: bool  # if not, they are empty

    def results(self, *operands: Tensor | None) -> Sequence[Tensor]:
        return cast("Sequence[Tensor]", self.apply(*operands))

    def forward(
        self, xp: ArrayModule, g: Array, x: Array, weight: Array, mean: Array, inv_std: Array
    ) -> Results:
        norm, g = self.norm, wide(g)
        values = norm.grouped(wide(x))
        spare = xp.empty_like(values)
        centered = xp.subtract(values, mean, out=spare) if norm.centers else values
        dims, others = norm.dims(values.ndim), norm.other_dims(x.ndim)
        out = xp.multiply(norm.grouped(g), inv_std, out=xp.empty_like(values)).reshape(x.shape)
        sums = [xp.empty((0,), dtype=out.dtype)] * 2
        if self.with_sums:
            products = total_of_products(xp, out, centered.reshape(x.shape), others, keepdim=False)
            sums = [products, total(xp, g, others, keepdim=False)]
        if weight is not None:
            out *= norm.aligned(weight, x.ndim)
        out, count = norm.grouped(out), _count(values.shape, dims)
        stretch = total_of_products(xp, out, centered, dims) * inv_std * (inv_std / count)
        undone = xp.multiply(centered, stretch, out=spare)
        if norm.centers:
            undone += total(xp, out, dims) / count
        out -= undone
        return narrow(out.reshape(x.shape), x), *sums

    def _projected(self, grad: Tensor, x: Tensor, mean: Tensor, inv_std: Tensor) -> Tensor:
        """With no weight the op is symmetric, and so its own transpose."""
        return NormalizationBackward(self.norm, False).results(grad, x, None, mean, inv_std)[0]

    @derivative("{weight} * p")
    def grad_g(
        self, grad: Sequence[Tensor], x: Tensor, weight: Tensor | None, mean: Tensor,
        inv_std: Tensor,
    ) -> Tensor:  # fmt: skip
        projected = self._projected(grad[0], x, mean, inv_std)
        return projected if weight is None else projected * self.norm.aligned(weight, x.ndim)

    @derivative(
        "-(x̂ * mean({grad} * {out}) + {out} * mean({grad} * x̂) + p * mean({g} * {weight} * x̂)) / σ"
    )
    def grad_x(
        self, grad: Sequence[Tensor], g: Tensor, x: Tensor, weight: Tensor | None, mean: Tensor,
        inv_std: Tensor, out: Tensor,
    ) -> Tensor:  # fmt: skip
        norm, projected = self.norm, self._projected(grad[0], x, mean, inv_std)
        h = g if weight is None else g * norm.aligned(weight, x.ndim)
        u, h, out, projected = (norm.grouped(wide_tensor(t)) for t in (grad[0], h, out, projected))
        normalized, inv_std = norm.normalized(x, mean, inv_std)
        share = normalized * norm.average(u * out) + out * norm.average(u * normalized)
        return _shaped(-inv_std * (share + projected * norm.average(h * normalized)), x.shape)

    @derivative("sum({g} * p, {other_axes})")
    def grad_weight(
        self, grad: Sequence[Tensor], g: Tensor, x: Tensor, mean: Tensor, inv_std: Tensor
    ) -> Tensor:
        return self.norm.summed(g * self._projected(grad[0], x, mean, inv_std))

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        centered = "{grad} - mean({grad})" if self.norm.centers else "{grad}"
        formula = (
            f"let({super().formula(position, shapes)}, "
            f"p=({centered} - x̂ * mean({{grad}} * x̂)) / σ, "
            "x̂=({centered}) / σ, σ=sqrt(mean(({centered})**2) + {eps}), mean={mean})"
        )
        return filled(self.norm.written_out(formula, len(shapes[1])), **self.norm.arguments())


class LayerNorm(Normalization):
    normalized_shape: Shape

    def dims(self, ndim: int) -> Shape:
        return tuple(range(ndim - len(self.normalized_shape), ndim))

    def aligned(self, parameter: Any, ndim: int) -> Any:
        return parameter

    def other_dims(self, ndim: int) -> Shape:
        return tuple(range(ndim - len(self.normalized_shape)))

    def with_axes(self, formula: str, ndim: int) -> str:
        last = tuple(range(-len(self.normalized_shape), 0))
        return filled(formula, mean=f"mean_over({last})", other_axes=self.other_dims(ndim))


class RmsNorm(LayerNorm):
    centers = False


class GroupNorm(Normalization):
    num_groups: int

    def dims(self, ndim: int) -> Shape:
        return (2,)

    def grouped(self, x: Any) -> Any:
        return x.reshape(x.shape[0], self.num_groups, math.prod(x.shape[1:]) // self.num_groups)

    def with_axes(self, formula: str, ndim: int) -> str:
        return super().with_axes(filled(formula, mean="mean_in_groups({num_groups})"), ndim)


class BatchNorm(Normalization):
    """In training, by the statistics of the batch."""

    variant = (("training", "True"),)
    caches = ("mean", "inv_std", "variance")  # the last for the running statistics

    def dims(self, ndim: int) -> Shape:
        return self.other_dims(ndim)


class FixedBatchNorm(Op):
    """In evaluation, by given statistics: a scale and a shift for each channel."""

    name = "batch_norm"
    variant = (("training", "False"),)
    roles = frozenset({Role.NORMALISATION})
    promotion = Promotion.SAME_FLOAT
    unpromoted = ("weight", "bias", "mean", "var")
    fuses = True
    eps: float

    def forward(
        self, xp: ArrayModule, x: Array, weight: Array, bias: Array, mean: Array, var: Array
    ) -> Array:
        scale = (1 if weight is None else weight) / xp.sqrt(wide(var) + self.eps)
        out = wide(x) - per_channel(mean, x.ndim)
        out *= per_channel(scale, x.ndim)
        if bias is not None:
            out += per_channel(bias, x.ndim)
        return narrow(out, x)

    @derivative("{grad} * {weight} / sqrt({var} + {eps})")
    def grad_x(self, grad: Tensor, weight: Tensor | None, var: Tensor) -> Tensor:
        scale = (1 if weight is None else weight) / (var + self.eps).sqrt()
        return grad * per_channel(scale, grad.ndim)

    @derivative("sum({grad} * (({x} - {mean}) / sqrt({var} + {eps})), {other_axes})")
    def grad_weight(self, grad: Tensor, x: Tensor, mean: Tensor, var: Tensor) -> Tensor:
        return channel_sums(grad * (x - per_channel(mean, x.ndim))) / (var + self.eps).sqrt()

    @derivative("sum({grad}, {other_axes})")
    def grad_bias(self, grad: Tensor) -> Tensor:
        return channel_sums(grad)

    def formula(self, position: int, shapes: Sequence[Shape]) -> str:
        formula = super().formula(position, shapes)
        return _channel_formula(formula, len(shapes[0]), "weight", "mean", "var")


class InstanceNorm(GroupNorm):
    """Each channel is a group."""


class FixedInstanceNorm(FixedBatchNorm):
    name = "instance_norm"
