"""Which ranks hold the same state, and whether they really do."""

from __future__ import annotations

import collections
import zlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from stepwatch.torch._guard import tensors
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.shared_state import SharedState

# By the name of each value.
Checksums = Mapping[str, int]


def agree_on_sets(comm: Communicator, replicas: Sequence[int], state: SharedState) -> list[int]:
    """Return for each rank the lowest of its replicas."""
    sets = comm.gather(min(replicas, default=comm.rank))
    prints = comm.gather(zlib.crc32(repr((sorted(replicas), state.shapes())).encode()))
    is_wrong = sorted(replicas) != [
        rank for rank in range(comm.size) if sets[rank] == sets[comm.rank]
    ]
    if comm.all_max([is_wrong])[0] or any(
        prints[rank] != prints[sets[rank]] for rank in range(comm.size)
    ):
        raise ValueError(
            "replicas must name each other and themselves, and have the same parameters"
        )
    return sets


def digest(checksums: Checksums) -> int:
    """Return one positive number for all of them."""
    text = tensors.from_bytes(repr(sorted(checksums.items())).encode())
    return tensors.checksum(text) >> 1 or 1


def first_difference(ours: Checksums, theirs: Checksums) -> str | None:
    """Name a value that differs, or that only one side has."""
    names = (name for name in (*ours, *theirs) if ours.get(name) != theirs.get(name))
    return next(names, None)


def find_odd(digests: Sequence[int], sets: Sequence[int]) -> dict[int, int]:
    """Return those that differ from most of their replicas, each with one of those. 0 is unknown.

    If any set has a difference and no majority, none is returned.
    """
    members: dict[int, list[int]] = {}
    for rank in filter(digests.__getitem__, range(len(sets))):
        members.setdefault(sets[rank], []).append(rank)
    odd: dict[int, int] = {}
    for ranks in members.values():
        ((common, count),) = collections.Counter(digests[rank] for rank in ranks).most_common(1)
        if 2 * count <= len(ranks):
            return {}
        witness = next(rank for rank in ranks if digests[rank] == common)
        odd |= {rank: witness for rank in ranks if digests[rank] != common}
    return odd


class Difference(NamedTuple):
    """Replicas that do not hold the same."""

    # Only the ranks that have compared their checksums can say what differs.
    text: str | None
    # Those that most of their replicas disagree with, if that explains it.
    odd: list[int]


class Replicas:
    """Compares their checksums, and keeps track of when that is due."""

    def __init__(
        self, comm: Communicator, sets: list[int], compare_every: int, timeout: float
    ) -> None:
        self._comm, self._timeout = comm, timeout
        self.compare_every = compare_every
        self._updates = 0
        self._differed_at: int | None = None
        # Whether ranks are equal only because one was copied.
        self.is_copied = False
        self.is_check_due = False
        # Whether they were still equal after an update in which the ranks had communicated.
        self.has_survived_exchange = False
        self.regroup(sets)

    def regroup(self, sets: list[int]) -> None:
        """Take these for the replicas. Each rank's is the lowest of its set."""
        sizes = collections.Counter(sets)
        self.sets = sets
        self.exist = len(sizes) < len(sets)
        self.has_lone_rank = 1 in sizes.values()
        self.has_peers = sizes[sets[self._comm.rank]] > 1
        # The lowest rank of each set saves what the set holds.
        self.writes_shard = sets[self._comm.rank] == self._comm.rank
        # Whether each rank's own updates have been seen to give the same.
        self.is_proven = not self.exist

    @property
    def have_differed(self) -> bool:
        """Whether the job has yet to get past a difference. If another comes, nothing will help."""
        return self._differed_at is not None

    @property
    def may_blame(self) -> bool:
        """Whether a difference shows a fault, and not that the program makes them differ."""
        return self.is_proven and not self.have_differed

    def note_update(self, step: int) -> None:
        """Make a check due every so often, after a repair, and after updates 1, 2, 4, 8 and so on.

        The first update alone would prove little: a scaler may skip it, or its rate be 0.
        """
        self._updates += 1
        is_early = self._updates < self.compare_every and self._updates.bit_count() == 1
        is_due = is_early or self.is_copied or step % self.compare_every == 0
        self.is_check_due = self.exist and (is_due or step == self._differed_at)
        self.is_copied = False

    def note_repair(self) -> None:
        """Note that ranks are now equal only because one was copied."""
        self.is_copied = True

    def note_difference(self, step: int) -> None:
        """Note that they differed before this step."""
        self._differed_at = max(step, self._differed_at or 0)

    def note_agreement(self, step: int) -> None:
        """Note that a full check before this step has found no difference."""
        self.is_check_due = False
        if not self.is_copied:
            self.is_proven = True
            if step >= (self._differed_at or 0):
                self._differed_at = None

    def compare(self, checksums: Checksums | None) -> Difference | None:
        """Look for a difference, together with all ranks. One without `checksums` is left out."""
        if not self.exist:
            return None
        digests = self._comm.gather(0 if checksums is None else digest(checksums), self._timeout)
        firsts: dict[int, int] = {}
        for rank, value in enumerate(digests):
            if value and digests[first := firsts.setdefault(self.sets[rank], rank)] != value:
                odd = find_odd(digests, self.sets)
                pairs = [sorted(pair) for pair in odd.items()] or [[first, rank]]
                texts = [self._describe(one, other, checksums or {}) for one, other in pairs]
                return Difference(next(filter(None, texts), None), sorted(odd))
        return None

    def _describe(self, first: int, second: int, ours: Checksums) -> str | None:
        channel = self._comm.channel(self._timeout)
        if channel.rank == second:
            channel.send_object(ours, first)
            name = channel.receive_object(first)
        elif channel.rank == first:
            name = first_difference(ours, channel.receive_object(second))
            channel.send_object(name, second)
        else:
            return None
        return f"{name} differs between ranks {first} and {second}"
