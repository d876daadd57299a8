"""Where the time goes, by op."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Self

from adept.graph.node import Call, Node
from adept.graph.recorder import PassListener, Recorder
from adept.graph.state import changed_state, local
from adept.tensors.grad_fn import GradFn

__all__ = ["profile"]


class Total(NamedTuple):
    key: str
    count: int  # type: ignore[assignment]
    self_cpu_time_total: float  # microseconds


class Totals(list[Total]):
    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        """As text, sorted by "count" or else by time. A `row_limit` of -1 shows all."""
        rows = sorted(self, key=itemgetter(1 if sort_by == "count" else 2), reverse=True)
        lines = [f"{key:<32}{total:>14,.0f}{count:>10,}" for key, count, total in rows]
        return "\n".join(
            [
                f"{'op':<32}{'host time, us':>14}{'calls':>10}",
                *lines[: None if row_limit < 0 else row_limit],
            ]
        )


class _Clock(Recorder, PassListener):
    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = defaultdict(list)
        self._since = time.perf_counter()

    def _lap(self, name: str) -> None:
        before, self._since = self._since, time.perf_counter()
        self.seconds[name].append(self._since - before)

    def on_op(self, call: Call, held: Sequence[Any]) -> None:
        self._lap(call.op.name)

    def on_backward(self, backward: Any) -> PassListener | None:
        return self if self in local.state.recorders else None  # its nodes outlast the block

    def on_step(self, node: Node, upstream: Sequence[Any], sent: Sequence[Any]) -> None:
        self._lap(GradFn(node).name())


class profile:
    """Times a block's ops and derivatives on the host, each from the end of the one before."""

    def __init__(self, enabled: bool = True, *, use_cuda: bool = False) -> None:
        if enabled and use_cuda:
            raise NotImplementedError("This profiler times only the host. Leave out use_cuda.")
        self._enabled = enabled

    def __enter__(self) -> Self:
        self._clock = _Clock()
        self._block = changed_state(
            recorders=local.state.recorders + (self._clock,) * self._enabled
        )
        self._block.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._block.__exit__()

    def key_averages(self) -> Totals:
        """A row for each op and each derivative, with `key`, `count` and `self_cpu_time_total`."""
        return Totals(Total(k, len(s), 1e6 * sum(s)) for k, s in self._clock.seconds.items())
