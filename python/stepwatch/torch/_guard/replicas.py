"""Which ranks hold the same state, and whether they really do."""

from __future__ import annotations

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
    shapes = [(name, tensors.local(one).shape, one.dtype) for name, one in state.parameters.items()]
    sets = comm.gather(min(replicas, default=comm.rank))
    prints = comm.gather(zlib.crc32(repr((sorted(replicas), shapes)).encode()))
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


class Difference(NamedTuple):
    """Two replicas that do not hold the same."""

    # Only those two ranks can say what differs.
    text: str | None


class Replicas:
    """Compares their checksums, and keeps track of when that is due."""

    def __init__(self, comm: Communicator, sets: list[int], timeout: float) -> None:
        self.sets = sets
        self._comm, self._timeout = comm, timeout
        self.has_peers = sets.count(sets[comm.rank]) > 1
        # The lowest rank of each set saves what the set holds.
        self.writes_shard = sets[comm.rank] == comm.rank
        self._exist = len(set(sets)) < len(sets)
        self._updates = 0
        self._is_copied = False
        self.is_check_due = False
        # Whether each rank's own updates have been seen to give the same.
        self.is_proven = not self._exist

    def note_update(self) -> None:
        """Make a check due after updates 1, 2, 4, 8 and so on, and the one that follows a repair.

        The first update alone would prove little: a scaler may skip it, or its rate be 0.
        """
        self._updates += 1
        self.is_check_due = self._exist and (self._is_copied or self._updates.bit_count() == 1)
        self._is_copied = False

    def note_repair(self) -> None:
        """Note that ranks are now equal only because one was copied."""
        self._is_copied = True

    def note_agreement(self) -> None:
        """Note that a full check has found no difference."""
        self.is_check_due = False
        self.is_proven |= not self._is_copied

    def compare(self, checksums: Checksums | None) -> Difference | None:
        """Look for a difference, together with all ranks. One without `checksums` is left out."""
        if not self._exist:
            return None
        digests = self._comm.gather(0 if checksums is None else digest(checksums), self._timeout)
        firsts: dict[int, int] = {}
        for rank, value in enumerate(digests):
            if value and digests[first := firsts.setdefault(self.sets[rank], rank)] != value:
                return Difference(self._describe(first, rank, checksums or {}))
        return None

    def _describe(self, first: int, second: int, ours: Checksums) -> str | None:
        comm, timeout = self._comm, self._timeout
        if comm.rank == second:
            comm.send_object(ours, first, timeout)
            name = comm.receive_object(first, timeout)
        elif comm.rank == first:
            name = first_difference(ours, comm.receive_object(second, timeout))
            comm.send_object(name, second, timeout)
        else:
            return None
        return f"{name} differs between ranks {first} and {second}"
