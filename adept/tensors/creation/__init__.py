"""Making tensors."""

from adept.tensors.creation.filled import FilledMethods, full, ones, tensor, zeros

__all__ = ["full", "ones", "tensor", "zeros"]


class CreationMethods(FilledMethods):
    __slots__ = ()
