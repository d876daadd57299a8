"""Counting the bytes that only a log keeps alive."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence, Set
from typing import Any, NamedTuple, TypeAlias

from adept.capturing.frameworks import by_framework
from adept.graph.values import Deferred, Held, Identity, Value
from adept.records.measure import Placed

Allocation: TypeAlias = tuple[int, int]  # as `Backend.allocation` gives it: identity and bytes

LEAST_SUMMARISED = 1 << 14  # bytes; a summary takes up to 12 KiB
LEAST_FOR_FIGURES = 1 << 10  # as a last resort; the objects around them take nearly as much
_MOST_EXCESS = 1 << 24  # bytes that are summarised beyond need, rather than smaller arrays


class Charge(NamedTuple):
    allocations: Collection[Allocation] = ()
    movable: Sequence[Deferred] = ()  # what may yet be offloaded, and so come to hold other memory
    is_recomputed: bool = False  # whether some of it is left to a checkpoint


def resident(held: Held, value: Value) -> list[Placed]:
    """The arrays that a log keeps alive by holding this for `value`."""
    if not isinstance(held, Deferred):
        return [(held, value.device)]
    return held.resident() + ([] if held.spare is None else resident(held.spare, value))


class Ledger:
    """Views of one allocation count once, and what the user's tensors hold does not count."""

    def __init__(self) -> None:
        self._uses: dict[Allocation, int] = {}
        self._tensors: set[Identity] = set()  # those that were seen, and may still be alive
        self._survivors = 0  # how many the last review found alive
        self._exempt: set[Allocation] = set()  # what those held
        self._large: dict[Allocation, None] = {}  # not summarised yet; oldest first
        self._sizeable: dict[Allocation, None] = {}  # not reduced to their figures yet; likewise
        self._unreviewed = 0
        self.promised: dict[object, Allocation] = {}  # gradients on their way to a `.grad`
        self.charged = 0

    def start_again(self) -> None:
        """Drop every charge. The tensors that were seen stay known."""
        self._uses, self._large, self._exempt, self.charged = {}, {}, set(), 0
        self._sizeable = {}

    def charge(self, arrays: Sequence[Held], owners: Sequence[Any]) -> Charge:
        """Count arrays, each of which belongs to a Value. What else is among them is skipped."""
        identities = {value.identity for value in owners if type(value) is Value}
        self._tensors.update([who for who in identities if who and who.tensor() is not None])
        allocations: set[Allocation] = set()
        movable, is_recomputed = [], False
        for held, value in dict(zip(map(id, arrays), zip(arrays, owners))).values():
            if isinstance(held, Deferred):
                parts = resident(held, value)
                allocations.update(on._backend.allocation(array) for array, on in parts)
                is_recomputed = is_recomputed or held.how == "recomputed"
                if held.how == "kept":
                    movable.append(held)
            elif type(value) is Value and held is not None:
                allocations.add(value.device._backend.allocation(held))
        for key in allocations:
            uses = self._uses[key] = self._uses.get(key, 0) + 1
            if uses == 1:
                self.charged += key[1]
                self._unreviewed += key[1]
                if key[1] >= LEAST_FOR_FIGURES:
                    self._sizeable[key] = None
                    if key[1] >= LEAST_SUMMARISED:
                        self._large[key] = None
        return Charge(tuple(allocations), movable, is_recomputed)

    def release(self, charge: Charge) -> None:
        for key in charge.allocations:
            uses = self._uses.pop(key)
            if uses > 1:
                self._uses[key] = uses - 1
                continue
            if key[1] >= LEAST_FOR_FIGURES:
                self._large.pop(key, None)
                self._sizeable.pop(key, None)
            if key in self._exempt:
                self._exempt.remove(key)
            else:
                self.charged -= key[1]

    def uses(self, allocations: Set[Allocation]) -> int:
        """By how many charges each is held, in all."""
        return sum(self._uses.get(key, 0) for key in allocations)

    def charge_for(self, allocations: Set[Allocation]) -> int:
        return sum(size for _, size in allocations - self._exempt)

    def take_oldest(self, nbytes: int) -> set[Allocation]:
        """Enough of what figures might replace to make up `nbytes`. None comes twice."""
        taken = set()
        for key in (key for key in self._sizeable if key not in self._exempt):
            if nbytes <= 0:
                break
            taken.add(key)
            nbytes -= key[1]
        for key in taken:
            del self._sizeable[key]
        return taken

    def has_large(self, among: Set[Allocation] | None) -> bool:
        """Whether something is charged for that a summary might replace."""
        return (
            not (self._large.keys() if among is None else self._large.keys() & among)
            <= self._exempt
        )

    def take_large(
        self, nbytes: int, is_first: Callable[[Allocation], bool], among: Set[Allocation] | None
    ) -> set[Allocation]:
        """Enough of those to make up `nbytes`: the first, then the largest. None comes twice."""
        # Of equal ones the newest, as a pass ends at an embedding's gradient, which is mostly 0.
        keys = [k for k in reversed(self._large) if among is None or k in among]
        keys = [key for key in keys if key not in self._exempt]
        first = set(filter(is_first, keys))
        keys.sort(key=lambda key: (key not in first, -key[1]))
        taken = set()
        for at, key in enumerate(keys):
            if nbytes <= 0:
                break
            is_too_much = key[1] > nbytes + _MOST_EXCESS and key not in first
            if not is_too_much or sum(size for _, size in keys[at:] if size < key[1]) < nbytes:
                taken.add(key)
                del self._large[key]
                nbytes -= key[1]
        return taken

    def offer_again(self, allocations: Set[Allocation]) -> None:
        """Some that were taken in vain may have gained other holders since."""
        in_use = (key for key in allocations if key in self._uses)
        self._large |= dict.fromkeys(key for key in in_use if key[1] >= LEAST_SUMMARISED)

    def is_due(self, max_bytes: int) -> bool:
        """Whether so much is new since the last review that it is time for another."""
        return 16 * self._unreviewed > max_bytes or len(self._tensors) > 2 * self._survivors + 4096

    def review(self) -> None:
        """Stop counting what the user's tensors hold, and start on what they have dropped."""
        alive = {who: tensor for who in self._tensors if (tensor := who.tensor()) is not None}
        held: set[Allocation] = set()
        for framework, tensors in by_framework(alive.values()).items():
            # No op need have seen a view's base, as when a loader hands out slices of a dataset.
            alive |= (bases := framework.bases(tensors))
            held |= framework.allocations([*tensors, *bases.values()])
        self._tensors, self._survivors = set(alive), len(alive)
        self.charged += sum(size for _, size in self._exempt)
        self._exempt = {key for key in (*held, *self.promised.values()) if key in self._uses}
        self.charged -= sum(size for _, size in self._exempt)
        self._unreviewed = 0
