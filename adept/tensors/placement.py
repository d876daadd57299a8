"""Moving tensors to the GPU, and exchanging them with other array libraries."""

__all__: list[str] = []


class PlacementMethods:
    __slots__ = ()
