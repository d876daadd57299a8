"""Finding other sizes at which a model runs, and arguments of those sizes."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

from adept.autograd.nesting import leaves, map_nested
from adept.graph.state import changed_state, unobserved
from adept.programs.onnx.dynamic.refusal import refusal
from adept.tensors.creation.ranges import arange
from adept.tensors.tensor import Tensor

Axes: TypeAlias = dict[str, list[tuple[int, int]]]  # by name: which inputs, and their axes
Sizes: TypeAlias = dict[str, int]

_COUNT = 5


class Probes:
    """`ordinary` has five sets of sizes, all above 1, in which no size comes up twice."""

    def __init__(self, model: Callable[..., Any], args: Sequence[Any], axes: Axes) -> None:
        self._model, self._args, self._axes = model, args, axes
        self._tensors: list[Tensor] = leaves(Tensor, args, dicts=True)
        self._failure: Exception | None = None
        self._example = {name: self._size_of(name) for name in axes}
        alike: dict[int, list[str]] = {}
        for name, size in self._example.items():
            alike.setdefault(size, []).append(name)
        # Axes of different names may have to agree all the same, as those of ids and a mask do.
        for groups in ([[name] for name in axes], list(alike.values())):
            self._groups, self.ordinary = groups, self._find_ordinary(groups)
            if self.ordinary:
                return
        raise refusal(
            f"the model does not run at enough other sizes of {', '.join(axes)} ({self._failure})",
            "Take sizes from the input, as in x.view(x.shape[0], -1)",
        ) from self._failure

    def _size_of(self, name: str) -> int:
        sizes = {self._tensors[at].shape[axis] for at, axis in self._axes[name]}
        if len(sizes) > 1 or 0 in sizes:
            raise ValueError(
                f"The dynamic axes called {name!r} need one size above 0 in the example, "
                f"but have {sorted(sizes)}."
            )
        return sizes.pop()

    def arguments(self, sizes: Sizes) -> Any:
        """The example, cut short or repeated, so that ids and masks stay valid."""
        tensors = list(self._tensors)
        with unobserved():
            for name, size in sizes.items():
                for at, axis in self._axes[name]:
                    rows = arange(size, device=tensors[at].device) % self._example[name]
                    tensors[at] = tensors[at].index_select(axis, rows)
            made = iter([each.detach().clone() for each in tensors])

        def resized(old: Tensor) -> Tensor:
            return next(made).requires_grad_(old.requires_grad)

        return map_nested(Tensor, resized, self._args, dicts=True)

    def _runs(self, sizes: Sizes) -> bool:
        try:
            with changed_state(recorders=()), warnings.catch_warnings(action="ignore"):
                self._model(*self.arguments(sizes))
        except MemoryError:
            raise
        except Exception as error:  # there is no result at these sizes for the export to match
            self._failure = self._failure or error
            return False
        return True

    def _workable(self, group: list[str], sizes: Iterable[int], rest: Sizes) -> Iterator[Sizes]:
        options = ({**rest, **dict.fromkeys(group, size)} for size in sizes)
        return filter(self._runs, options)

    def _find_ordinary(self, groups: list[list[str]]) -> list[Sizes]:
        found: list[Sizes] = [{} for _ in range(_COUNT)]
        for turn, group in enumerate(groups):
            size = self._example[group[0]]
            # Uneven, so that no rounded division looks like a straight line or a constant.
            above = [size + 1, size + 2, size + 4, size * 3 // 2 + 6, size * 2 + 7]
            below = [size // 2, size // 3, *(size - step for step in (1, 2, 4, 7, 0, 3, 5))]
            wanted = [*above, *below, *(size * times for times in range(2, 7))]
            usable = self._workable(group, dict.fromkeys(x for x in wanted if x > 1), self._example)
            chosen = [each[group[0]] for each in itertools.islice(usable, _COUNT)]
            if len(chosen) < _COUNT:
                return []
            for at, sizes in enumerate(found):  # each group in an order of its own
                sizes.update(dict.fromkeys(group, chosen[(at * (turn % 4 + 1) + turn) % _COUNT]))
        return found if len(groups) == 1 or all(map(self._runs, found)) else []

    def extremes(self) -> Iterator[Sizes]:
        """Each axis at its smallest, where `squeeze()` and broadcasting act otherwise."""
        rest = self.ordinary[0]
        for group in self._groups:
            size = self._example[group[0]]
            small = sorted({*range(1, min(size, 9)), *(2**k for k in range(size.bit_length()))})
            yield from itertools.islice(self._workable(group, small, rest), 1)
        if len(self._groups) > 1:
            yield from filter(self._runs, [dict.fromkeys(rest, 1)])
