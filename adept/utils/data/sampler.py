"""The orders in which a loader visits a dataset.

Each draws all of an epoch's random numbers in `__iter__`, or a seed for them. Drawing them one at a
time would interleave them with the training loop's, differently for each number of workers.
"""

from __future__ import annotations

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any, Generic, TypeVar, cast

from adept.backend.devices import CPU
from adept.backend.dtypes import float64
from adept.graph.state import unobserved
from adept.tensors.creation import sampling
from adept.tensors.creation.data import tensor
from adept.tensors.creation.generator import Generator
from adept.tensors.structure.joining import cat
from adept.tensors.tensor import Tensor

Index = TypeVar("Index", covariant=True)
Item = TypeVar("Item")

_PART = 2**16  # indices


def check_count(name: str, count: Any, least: int = 1) -> int:
    if isinstance(count, bool) or not isinstance(count, numbers.Integral) or int(count) < least:
        raise ValueError(f"{name} must be an integer from {least} up, not {count!r}.")
    return int(count)


def permutation(n: int, generator: Generator | None) -> list[int]:
    with unobserved():
        order: list[int] = sampling.randperm(n, generator=generator, device=CPU).tolist()
    return order


def batched(items: Iterator[Item], size: int, drop_last: bool) -> Iterator[list[Item]]:
    """Not a generator, which would end at the first item that raises."""
    batches = iter(lambda: list(itertools.islice(items, size)), [])
    return filter(lambda batch: len(batch) == size or not drop_last, batches)


def count_batches(items: int, size: int, drop_last: bool) -> int:
    return items // size if drop_last else -(-items // size)


def _in_parts(
    draw: Callable[[int, Generator | None], Tensor],
    count: int,
    population: int,
    generator: Generator | None,
) -> Iterator[int]:
    """`count` draws. Programs ask for billions to loop for ever, so a long epoch comes in parts."""

    def listed(size: int, source: Generator | None) -> list[int]:
        with unobserved():
            return list(map(int, draw(size, source).tolist()))

    part = max(population, 1) * (1 + _PART // max(population, 1))  # whole rounds
    if count <= part:
        return iter(listed(count, generator))
    with unobserved():
        own = Generator().manual_seed(sampling.randint(2**62, (), generator=generator).item())
    parts = (listed(min(part, count - start), own) for start in range(0, count, part))
    return itertools.chain.from_iterable(parts)


class Sampler(Generic[Index]):
    """An order of indices. A subclass defines `__iter__`, and `__len__` if it can."""

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} needs an __iter__ method.")


class SequentialSampler(Sampler[int]):
    """Every index, in order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """`num_samples` indices at random; by default, each one once."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement must be True or False, not {replacement!r}.")
        self.data_source, self.replacement, self.generator = data_source, replacement, generator
        self._wanted = None if num_samples is None else check_count("num_samples", num_samples)
        self._population()

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives."""
        return self._wanted or len(self.data_source)

    def _population(self) -> int:
        if len(self.data_source) == 0:
            raise ValueError("The dataset is empty, so there is nothing to shuffle.")
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        population, count = self._population(), self.num_samples

        def draw(size: int, generator: Generator | None) -> Tensor:
            if self.replacement:
                return sampling.randint(0, population, (size,), generator=generator, device=CPU)
            rounds = [
                sampling.randperm(population, generator=generator, device=CPU)
                for _ in range(0, size, population)
            ]
            return cat(rounds)[:size]

        return _in_parts(draw, count, population, self.generator)

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """The given indices, in a random order."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        return (self.indices[at] for at in permutation(len(self), self.generator))

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """`num_samples` indices, each drawn with a chance in proportion to its weight."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        if not isinstance(replacement, bool):
            raise TypeError(f"replacement must be True or False, not {replacement!r}.")
        with unobserved():
            self.weights = tensor(weights, dtype=float64, device="cpu")
        if self.weights.ndim != 1:
            raise ValueError(f"weights must be one list, not of shape {tuple(self.weights.shape)}.")
        self.num_samples = check_count("num_samples", num_samples)
        self.replacement, self.generator = replacement, generator

    def __iter__(self) -> Iterator[int]:
        def draw(size: int, generator: Generator | None) -> Tensor:
            return self.weights.multinomial(size, self.replacement, generator=generator)

        population = len(self.weights) if self.replacement else len(self)
        return _in_parts(draw, len(self), population, self.generator)

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`."""

    def __init__(self, sampler: Iterable[int], batch_size: int, drop_last: bool) -> None:
        if not isinstance(drop_last, bool):
            raise ValueError(f"drop_last must be True or False, not {drop_last!r}.")
        self.sampler, self.drop_last = sampler, drop_last
        self.batch_size = check_count("batch_size", batch_size)

    def __iter__(self) -> Iterator[list[int]]:
        return batched(iter(self.sampler), self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return count_batches(len(cast(Sized, self.sampler)), self.batch_size, self.drop_last)
