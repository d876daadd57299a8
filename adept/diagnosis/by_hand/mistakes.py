"""The usual mistakes in a gradient, and what each would make of it. The quiz looks for them too."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from adept.backend.base import HostArray
from adept.diagnosis.by_hand.shares import Share, on_host, pushed_back, summed_to
from adept.diagnosis.by_hand.tolerance import largest
from adept.diagnosis.wording import listed
from adept.records.passes import Pass
from adept.records.tables import Arrival, Value

_MOST_PATHS = 16  # that are each tried as the one that went wrong


class Mistake(NamedTuple):
    cause: str
    gives: HostArray
    story: str  # what follows the wrong gradient in a sentence. It has none of the true numbers.
    arrival: Arrival  # the share that it spoils


def hooks_on(record: Pass, value: Value) -> str:
    """Those that changed its gradient, as in "the hook clip"."""
    names = list(dict.fromkeys(change.by for change in record.flow.changes[value]))
    return f"the hook{'s' * (len(names) > 1)} {listed(names)}"


class Mistakes:
    """Those in adding up `shares` to the gradient of `value`, likeliest first."""

    def __init__(
        self, record: Pass, value: Value, shares: Sequence[Share], name: Callable[[Value], str]
    ) -> None:
        self._record, self._value, self._shares, self._name = record, value, shares, name
        self.total = np.asarray(sum(share.amount for share in shares))
        self.main = max(shares[::-1], key=lambda share: largest(share.amount)).arrival
        self._suspects = shares[::-1][:_MOST_PATHS]

    def __iter__(self) -> Iterator[Mistake]:
        total, main = self.total, self.main
        yield from self._paths_left_out()
        yield Mistake("sign", -total, "has the wrong sign.", main)
        if total.ndim > 1:
            story = "is transposed: its rows and columns are swapped."
            yield Mistake("transpose", total.swapaxes(-1, -2), story, main)
        for share in self._suspects:
            for cause, amount, story in self._in_one_share(share):
                if amount.shape == share.amount.shape:
                    yield Mistake(cause, total - share.amount + amount, story, share.arrival)
                    if cause == "no_upstream" and len(self._shares) > 1:
                        alone = f"{story} Then the shares of the other uses add to that."
                        yield Mistake(cause, amount, alone, share.arrival)

    def _sender(self, share: Share) -> str:
        call = share.arrival.call
        return "the seed" if call is None else self._name(self._record.flow.shown_output(call))

    def _sent(self, share: Share) -> str:
        """One op may send several, as x * x does."""
        count = sum(each.arrival.call is share.arrival.call for each in self._shares)
        which = "what" if count == 1 else f"one of the {count:,} shares that"
        return f"{which} {self._sender(share)} sends"

    def _paths_left_out(self) -> Iterator[Mistake]:
        shares, count = self._shares, len(self._shares)
        if count < 2:
            return
        ever = self._record.flow.expected(self._value)  # a quiz asks before all have come
        uses = f"{self._name(self._value)} is used {'twice' if ever == 2 else f'{ever:,} times'}"
        rule = "the shares add up, with += and not =."
        for share in self._suspects:
            others = [each for each in shares if each is not share]
            senders = list(dict.fromkeys(map(self._sender, others)))
            also = f"{listed(senders)} {'sends' if len(senders) == 1 else 'send'} it a gradient too"
            if self._sender(share) in senders:
                also = "each use sends it a gradient"
            story = f"is only {self._sent(share)}. {uses}, and {also}: {rule}"
            yield Mistake("overwritten", share.amount, story, shares[-1].arrival)
        for share in self._suspects if count > 2 else ():
            story = f"lacks {self._sent(share)}. {uses}, and {rule}"
            yield Mistake("overwritten", self.total - share.amount, story, share.arrival)
        latest = itertools.accumulate(share.amount for share in self._suspects[: count - 2])
        for share, amount in itertools.islice(zip(self._suspects, latest), 1, None):
            story = f"lacks all that came before {self._sent(share)}. {uses}, and {rule}"
            yield Mistake("overwritten", amount, story, share.arrival)

    def _in_one_share(self, share: Share) -> Iterator[tuple[str, HostArray, str]]:
        (arrival, amount, upstream), sender = share, self._sender(share)
        call, shape, own = arrival.call, self._value.shape, self._name(self._value)
        if len(self._shares) > 1:
            yield "sign", -amount, f"has the wrong sign on {self._sent(share)}."
        if call is None or upstream is None or upstream.shape != call.outputs[0].shape:
            return
        if call.op.elementwise:
            slope = pushed_back(self._record, arrival, [np.ones(upstream.shape)])
            if slope is not None:
                yield (
                    "no_upstream",
                    summed_to(slope, shape),
                    "has the local slope without the upstream gradient. "
                    f"The chain rule multiplies it by the gradient of {sender}.",
                )
            yield (
                "no_slope",
                summed_to(upstream, shape),
                f"passes on the gradient of {sender} as it is. "
                "The chain rule multiplies it by the local slope.",
            )
        if arrival.shape != shape and upstream.size:
            whole = pushed_back(self._record, arrival, [upstream])
            if whole is not None and whole.size > amount.size:
                first = (0,) * (whole.ndim - len(shape)) + tuple(map(slice, shape))
                yield (
                    "broadcast",
                    np.asarray(whole[first]),
                    f"has the gradient of one copy only. {own} was broadcast in {sender}, so "
                    "the gradients of all its copies add up.",
                )
        if (written := self._rows_overwritten(share)) is not None:
            yield (
                "overwritten",
                written,
                f"keeps one share for each row. {sender} picks some rows of {own} more than once, "
                "and their shares add up: assigning through an index, even with +=, keeps the "
                "last. Use a loop, index_add_ or np.add.at.",
            )

    def _rows_overwritten(self, share: Share) -> HostArray | None:
        call, shape = share.arrival.call, self._value.shape
        assert call is not None and share.upstream is not None
        indices = [each for each in call.tensors() if each is not self._value]
        if call.op.name not in ("index", "embedding") or len(indices) != 1:
            return None
        rows = on_host(indices[0].data.placed()) if indices[0].dtype.kind in "iu" else None
        if rows is None or share.upstream.shape != rows.shape + shape[1:]:
            return None
        if np.abs(rows + 0.5).max(initial=0) > shape[0]:  # it picks along another axis
            return None
        written = np.zeros(shape)
        written[rows.astype(np.int64)] = share.upstream
        return written
