"""A log that keeps only the most recent ops, for a notebook that records all the time.

Exact accounts for each op would cost more than a small op itself. So records join a batch at a
rough size, and the batch is counted, and later falls out, as one.
"""

from __future__ import annotations

import itertools
import sys
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from typing import Any

from adept.capturing.frameworks import framework_of
from adept.capturing.logs.as_edits import EDITED, shares_as_edits
from adept.capturing.logs.batches import Batch, Spared
from adept.capturing.logs.entries import LoggedOp, LoggedPass, LoggedPrior, LoggedStep, Replace
from adept.capturing.logs.latest import Latest, Orders
from adept.capturing.logs.ledger import LEAST_SUMMARISED, Allocation, Ledger, resident
from adept.capturing.logs.log import Log, Uses, drop_array
from adept.capturing.logs.summarising import Summarised, Summariser, summarise_edited
from adept.graph.values import NOT_KEPT, Deferred, Held, Identity, Value

_LEAST_BATCHES = 256  # in a full log, so that a batch is a small part of it
# In a batch. A full log then frees objects as steadily as it makes them, and Python's collector,
# which starts once some hundreds more have been made than freed, seldom has to scan it.
_MOST_RECORDS = 48
_LEAST_FOR_SUMMARIES = 16 * 2**20  # bytes that the latest pass may take, however low the limit


def _without_array(held: Held, value: Any) -> Held:
    return NOT_KEPT if type(value) is Value else held


def rough_size(holdings: Iterable[Held]) -> int:
    """Too much rather than too little: an array counts at each use."""
    size = 0
    for held in holdings:
        if isinstance(held, Deferred):
            size += sum(array.nbytes for array, _ in held.resident())
        else:
            size += getattr(held, "nbytes", 0)
    return size


def _is_live_leaf(identity: Identity | None) -> bool:
    tensor = None if identity is None else identity.tensor()
    return tensor is not None and framework_of(tensor).is_leaf(tensor)


class BoundedLog(Log):
    """Oldest out first. A step that falls out keeps its place in its pass, but not its numbers.

    Passes that someone may open go last. To keep them, large arrays are replaced by summaries.

    It keeps at most `max_bytes`. Of more than `max_ops` ops, it keeps that many and the rest of
    the oldest one's batch.
    """

    is_bounded = True

    def __init__(self, max_bytes: int, max_ops: int, advice: str) -> None:
        super().__init__()
        self.max_bytes, self.max_ops = max_bytes, max_ops
        self.escapes, self.renorms = deque(maxlen=1000), deque(maxlen=1000)
        self._advice = advice
        self._lock = threading.RLock()  # a pass on another thread may write here too
        self._start()

    def _start(self) -> None:
        self._ledger = Ledger()
        self._latest, self._summariser = Latest(), Summariser()
        self._counted: deque[Batch] = deque()
        self._spared = Spared(())
        self._offloadable: set[Batch] = set()  # those whose arrays may move to the host
        self._batches_using = Uses[Batch]()
        self._backward_records = 0  # in those
        self._leeway = 0  # bytes beyond the limit, while a loop is writing to a large tensor
        self._evictions_due = 0  # before another search for such tensors
        self._is_torn = False  # whether an interrupt left the accounts half changed
        self._open_batch()

    @property
    def nbytes(self) -> int:
        """The bytes that only this log keeps alive, as of the last review."""
        with self._accounts():
            self._close_batch()
            return self._ledger.charged

    # The three that add spell `_accounts` out, as it would cost more than they do.

    def add_op(self, record: LoggedOp) -> None:
        with self._lock:
            try:
                batch = self._admit(rough_size(record.held), True)
                batch.ops.append(record)
                super().add_op(record)
                if batch.room < 0 or batch.places <= 0:
                    self._close_batch()
            except BaseException:
                self._is_torn = True
                raise

    def add_step(self, backward: LoggedPass, step: LoggedStep) -> None:
        held = [*step.upstream, *step.saved.values()]
        for sent in step.sent:
            held.append(sent.gradient)
        with self._lock:
            try:
                batch = self._admit(rough_size(held))
                if not (backward.steps or backward.is_inner):
                    self._latest.start(backward, self)
                batch.steps[backward].append(len(backward.steps))
                super().add_step(backward, step)
                if batch.room < 0 or batch.places <= 0:
                    self._close_batch()
            except BaseException:
                self._is_torn = True
                raise

    def add_pass(self, backward: LoggedPass) -> None:
        with self._lock:
            try:
                self._summariser.finish(backward)
                self._leeway = 0
                batch = self._admit(rough_size(backward.holdings()[0]))
                batch.passes.append(backward)
                super().add_pass(backward)
                if batch.room < 0 or batch.places <= 0:
                    self._close_batch()
            except BaseException:
                self._is_torn = True
                raise

    def add_priors(self, backward: LoggedPass, priors: dict[Value, LoggedPrior]) -> None:
        with self._accounts():
            batches = itertools.chain([self._batch], reversed(self._counted))
            holders = (each for each in batches if backward in each.passes)
            batch = next(holders, None) if backward.ended else None
            if batch is None and backward.ended:  # it has fallen out already
                return
            backward.priors = priors
            self._ledger.promised |= {
                (value, "sum"): on._backend.allocation(array)
                for value, prior in priors.items()
                for array, on in resident(prior.after, value)
            }
            if batch is self._batch:
                batch.room -= rough_size(held for prior in priors.values() for held in prior)
            elif batch is not None:
                self._count(batch)

    def forget(self, value: Value) -> None:
        with self._accounts():
            counted = self._batches_using.take(value, self._counted, lambda batch: batch.ops)
            for batch in (*counted, self._batch):
                for record in batch.ops:
                    drop_array(record, value)
            for batch in counted:
                self._count(batch)

    def trim(self) -> None:
        """Get within the limits, which may have changed. Call it between passes."""
        if self.catch_up:
            self.catch_up()
        with self._accounts():
            self._latest.pause()
            self._leeway = self._evictions_due = 0
            self._close_batch()
            self._ledger.promised.clear()
            for batch in self._counted:  # a checkpoint may now hold weights that have been replaced
                if batch.charge.is_recomputed and batch.is_within(self._latest.last_pass):
                    self._count(batch)
            self._review()
            self._evict_surplus()
            self._open_batch()

    def close(self) -> None:
        with self._lock:
            super().close()
            self._start()

    @contextmanager
    def _accounts(self) -> Iterator[None]:
        """A block that changes the accounts."""
        with self._lock:
            try:
                if self._is_torn:
                    self._mend()
                yield
            except BaseException:
                self._is_torn = True
                raise

    def _mend(self) -> None:
        """Work everything out afresh from the batches."""
        if self._batch not in self._counted:
            self._counted.append(self._batch)
        self._ledger.start_again()
        self._offloadable = set(self._counted)
        self._batches_using, self._spared = Uses(), Spared(())
        self.ops = deque(record for batch in self._counted for record in batch.ops)
        self.producers = {value: record for record in self.ops for value in record.call.outputs}
        self.passes = deque(backward for batch in self._counted for backward in batch.passes)
        for batch in self._counted:
            for backward, positions in batch.steps.items():
                positions[:] = [at for at in positions if at < len(backward.steps)]
            batch.charge = self._ledger.charge(*batch.holdings())
        self._backward_records = sum(batch.backward_records() for batch in self._counted)
        self._ledger.review()
        self._evict_surplus()
        self._open_batch()
        self._is_torn = False

    def _admit(self, size: int, is_op: bool = False) -> Batch:
        """The batch for the next record. One that is too large ends a batch of its own kind."""
        if size > self._batch.room:
            has_backward = bool(self._batch.steps or self._batch.passes)
            if self._is_torn or (has_backward if is_op else self._batch.ops):
                self._close_batch()
        batch = self._batch
        batch.room -= size
        batch.places -= 1
        return batch

    def _open_batch(self) -> None:
        room = min(self.max_bytes // _LEAST_BATCHES, self.max_bytes - self._ledger.charged)
        self._batch = Batch(room, min(self.max_ops // _LEAST_BATCHES + 1, _MOST_RECORDS))

    def _close_batch(self) -> None:
        if self._is_torn:
            self._mend()
        batch, ledger = self._batch, self._ledger
        if not (batch.ops or batch.steps or batch.passes):
            return
        self._counted.append(batch)
        self._backward_records += batch.backward_records()
        before = ledger.charged
        self._count(batch)
        is_large = ledger.charged - before >= LEAST_SUMMARISED
        if is_large and any(isinstance(held, EDITED) for held in batch.charge.movable):
            self._evictions_due = 0
        if batch.ops:
            ledger.promised.clear()
        else:
            self._promise_gradients(batch)
        if ledger.is_due(self.max_bytes):
            self._review()
        self._evict_surplus()
        self._open_batch()

    def _count(self, batch: Batch) -> None:
        """Charge for what a batch holds now, in place of what it held."""
        before, batch.charge = batch.charge, self._ledger.charge(*batch.holdings())
        self._ledger.release(before)
        if not all(isinstance(held, (*EDITED, Summarised)) for held in batch.charge.movable):
            self._offloadable.add(batch)
        elif self._offloadable:
            self._offloadable.discard(batch)

    def _promise_gradients(self, batch: Batch) -> None:
        """A leaf's gradient is about to be its `.grad`, and then is not the log's alone."""
        for step in batch.step_records():
            for position, gradient, _ in step.sent:
                leaf = step.call.inputs[position]
                if _is_live_leaf(leaf.identity) and not isinstance(gradient, Deferred):
                    self._ledger.promised[leaf.identity] = leaf.device._backend.allocation(gradient)
        for backward in batch.passes:
            for leaf, total in backward.sums.items():
                if _is_live_leaf(leaf.identity) and not isinstance(total, Deferred):
                    self._ledger.promised[leaf] = leaf.device._backend.allocation(total)

    def _review(self) -> None:
        ledger = self._ledger
        for batch in list(self._offloadable):
            if any(each.how != "kept" for each in batch.charge.movable):
                self._count(batch)
        ledger.review()

    def _evict_surplus(self) -> None:
        # With room for the next batch, which would otherwise have to be counted at every record.
        room = self.max_bytes - self.max_bytes // _LEAST_BATCHES
        while self._counted and self._has_too_many():
            self._evict()
        if self._ledger.charged <= room:
            return
        earlier = self._latest.earlier(self) if self.max_bytes else ()
        if earlier != self._spared.orders:
            self._spared = Spared(earlier)
        since_horizon, spared = [range(self._latest.horizon + 1, sys.maxsize)], self._spared
        latest: Orders | None = None
        while self._counted and self._ledger.charged > room:
            oldest = self._counted[spared.batches] if spared.batches < len(self._counted) else None
            if oldest is None or (self.max_bytes and oldest.is_within(since_horizon)):
                latest = latest or self._latest.orders(self)
                if oldest is None or oldest.is_within(latest):
                    self._shrink(latest)
                    return
            if oldest.is_within(earlier):
                spared.add(oldest)
            else:
                self._evict(past_spared=True)

    def _shrink(self, latest: Orders) -> None:
        """Make room although the oldest records may yet be opened."""
        wanted = [*self._spared.orders, *latest]
        while self._counted and self._surplus() > 0:
            if self._strip_all_but(wanted) or self._make_spared_small() or self._summarise():
                continue
            if self._ledger.charged <= _LEAST_FOR_SUMMARIES or self._surplus() <= self._leeway:
                return
            if self._evictions_due or not self._summarise_edited():
                if not self._thin():
                    self._evict()
                self._evictions_due = max(self._evictions_due - 1, 0)

    def _make_spared_small(self) -> bool:
        """Earlier passes are summarised before the latest, and may then take a part of the room."""
        if self._spared.is_small:
            return False
        batches = list(itertools.islice(self._counted, self._spared.batches))
        held = {each for batch in batches for each in batch.charge.allocations}
        if held and self._summarise(among=held):
            return True
        surplus = self._ledger.charge_for(held) - max(self.max_bytes, _LEAST_FOR_SUMMARIES) // 2
        aim = self._ledger.charged - surplus
        while self._spared.batches and self._ledger.charged > aim:
            self._evict()
        self._spared.is_small = True
        return surplus > 0

    def _surplus(self) -> int:
        """With some slack, so that the search for what can go is not made at every record."""
        return self._ledger.charged - (self.max_bytes - self.max_bytes // 16)

    def _strip_all_but(self, latest: Orders) -> bool:
        """Drop the arrays of ops that no pass will go through, oldest first, if there are any."""
        spans = *latest[:-1], latest[-1].start  # the forward pass only grows at its end
        new = itertools.takewhile(
            lambda batch: not batch.is_stripped and batch.wanted_for != spans,
            reversed(self._counted),
        )
        others = [batch for batch in new if batch.ops and not batch.is_within(latest)]
        if not others:
            self._counted[-1].wanted_for = spans
        for batch in reversed(others):
            if self._surplus() > 0:
                self.overflow_advice, batch.is_stripped = self._advice, True
                self.stripped_up_to = max(self.stripped_up_to, batch.ops[-1].call.order)
                for record in batch.ops:
                    record.replace_arrays(_without_array)
                self._count(batch)
        return bool(others)

    def _summarise(self, among: Set[Allocation] | None = None) -> bool:
        """Replace the largest arrays that only this log holds, if there are any."""
        ledger = self._ledger
        if not ledger.has_large(among):
            return False
        ledger.review()
        unwanted = ledger.take_large(self._surplus(), self._summariser.knows, among)
        edits = shares_as_edits(self.passes[-1], unwanted, ledger) if self.passes else ()
        self._replace(unwanted, self._summariser.replacer(unwanted, self.producers, edits))
        return True

    def _summarise_edited(self) -> bool:
        """Replace the versions of tensors that a loop writes to, if that makes room."""
        movable = (held for batch in self._counted for held in batch.charge.movable)
        edited = dict.fromkeys(held for held in movable if isinstance(held, EDITED))
        unwanted = {on._backend.allocation(x) for held in edited for x, on in held.resident()}
        if self._ledger.charge_for(unwanted) <= len(edited) * LEAST_SUMMARISED * 3 // 4:
            self._evictions_due = len(self._counted) // 2 + 1
            return False
        # This reads all of a tensor, so it is not done again until a good part has been written.
        largest = max(unwanted, key=lambda allocation: allocation[1])
        self._leeway = self._ledger.charge_for({largest}) + largest[1] // 4
        try:
            done = summarise_edited(edited)
        except MemoryError:  # looking on must not be what ends a run
            done = {}
        done = dict.fromkeys(edited, NOT_KEPT) | done
        self._replace(
            unwanted, lambda held, _: done.get(held, held) if isinstance(held, EDITED) else held
        )
        self._ledger.offer_again(unwanted)
        return True

    def _thin(self) -> bool:
        """Leave only the figures of the oldest summaries and small arrays, if there are any."""
        # Finding their holders takes a search of the log, so a good part of it goes at once.
        unwanted = self._ledger.take_oldest(self._ledger.charged // 4)
        if unwanted:
            holdings = (zip(*batch.holdings()) for batch in self._holders(unwanted))
            held = itertools.chain.from_iterable(holdings)
            thinner = self._summariser.thinner(held, unwanted, self.producers)
            self._replace(unwanted, thinner, is_thinning=True)
        return bool(unwanted)

    def _holders(self, unwanted: Set[Allocation]) -> deque[Batch]:
        holders, uses = deque[Batch](), self._ledger.uses(unwanted)
        for batch in reversed(self._counted):
            if uses <= 0:
                break
            if own := sum(key in unwanted for key in batch.charge.allocations):
                holders.appendleft(batch)
                uses -= own
        return holders

    def _replace(
        self, unwanted: Set[Allocation], replace: Replace, is_thinning: bool = False
    ) -> None:
        holders = self._holders(unwanted)
        summed = {
            backward
            for batch in holders
            for backward, positions in batch.steps.items()
            if self._summariser.add_up(backward, positions, replace, is_thinning) and backward.ended
        }
        for batch in holders:
            self.overflow_advice = self._advice
            batch.replace_arrays(replace)
            self._count(batch)
        for batch in self._counted if summed else ():
            if not summed.isdisjoint(batch.passes):
                self._count(batch)

    def _has_too_many(self) -> bool:
        # Steps count apart from ops, so that a graph which fits also fits with its backward.
        if self._backward_records > 2 * self.max_ops:
            return True
        surplus = len(self.ops) - self.max_ops
        return surplus > 0 and surplus >= len(self._counted[0].ops)

    def _evict(self, past_spared: bool = False) -> None:
        before = self._spared if past_spared else Spared(())
        batch = self._counted[before.batches]
        self.overflow_advice = self._advice
        for backward, positions in batch.steps.items():
            if backward not in batch.passes:  # else all of it goes
                for at in positions:
                    backward.steps[at] = backward.steps[at].without_arrays()
        del self._counted[before.batches]
        self._offloadable.discard(batch)
        self._batches_using.remove(batch, batch.ops)
        self._ledger.release(batch.charge)
        self._backward_records -= batch.backward_records()
        for record in batch.ops:
            self.lost_up_to = max(self.lost_up_to, record.call.order)
            for value in record.call.outputs:
                self.producers.pop(value, None)
        _remove(self.ops, before.ops, len(batch.ops))
        _remove(self.passes, before.passes, len(batch.passes))
        if self._spared.batches and not past_spared:
            self._spared.add(batch, -1)


def _remove(items: deque[Any], start: int, count: int) -> None:
    if count:
        items.rotate(-start)
        for _ in range(count):
            items.popleft()
        items.rotate(start)
