"""A layer's size arguments: one int for all the dimensions, or one for each."""

import operator
from collections.abc import Sequence

from adept.tensors.arguments import Sizes


def repeated(sizes: Sizes, count: int) -> tuple[int, ...]:
    return tuple(sizes) if isinstance(sizes, Sequence) else (operator.index(sizes),) * count
