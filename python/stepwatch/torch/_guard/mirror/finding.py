"""Finds a version that every rank can have, on whichever hosts its parts now are."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from stepwatch._guard import MirrorSlot
from stepwatch.torch._guard import background
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.mirror.arena import Arena
from stepwatch.torch._guard.mirror.versions import Version
from stepwatch.torch._guard.shared_state import SharedState
from stepwatch.torch._guard.state_copy import StateCopy

Stamp: TypeAlias = tuple[int, int]
_NOBODY = -1


class Finder:
    """All ranks make the same calls of it."""

    def __init__(
        self,
        comm: Communicator,
        arena: Arena,
        state: SharedState,
        worker: Mapping[str, Any] | None,
        timeout: float,
    ) -> None:
        self._comm = comm
        self._state = state
        self._worker = worker
        self._timeout = timeout
        # Those of this rank, and its share of those whose owners are on other hosts.
        self._slots: list[tuple[int, MirrorSlot]] = []
        local = comm.local_ranks
        for name, owner in arena.owners().items():
            keeper = owner if owner in local else local[owner % len(local)]
            if keeper == comm.rank and owner < comm.size:
                with contextlib.suppress(RuntimeError):
                    self._slots.append((owner, arena.slot(name)))
        self.received = 0

    def stamps(self) -> Iterator[Stamp]:
        """Yield each that any rank has seen, the latest first."""
        left = {stamp for _, slot in self._slots if (stamp := slot.stamp())}
        while (step := self._greatest(one for one, _ in left)) != _NOBODY:
            stamp = step, self._greatest(lineage for one, lineage in left if one == step)
            left.discard(stamp)
            yield stamp

    def _greatest(self, values: Iterator[int]) -> int:
        return self._comm.all_max([max(values, default=_NOBODY)], self._timeout)[0]

    def _version_of(self, owner: int, stamp: Stamp) -> Version | None:
        found = (slot for one, slot in self._slots if (one, slot.stamp()) == (owner, stamp))
        return next((Version(slot) for slot in found if slot.is_intact()), None)

    def load(
        self, stamp: Stamp, *, is_needed: bool, accepts: Callable[[dict[str, Any]], bool]
    ) -> dict[str, Any] | None:
        """Put a version into the state of each rank that needs it, and return its notes.

        If one cannot have it or does not accept its notes, nothing changes and all return None.
        """
        comm = self._comm
        own = self._version_of(comm.rank, stamp) if is_needed else None
        lacks = comm.gather(is_needed and own is None, self._timeout)
        missing = [rank for rank, is_lacking in enumerate(lacks) if is_lacking]
        copies = {rank: self._version_of(rank, stamp) for rank in missing if rank != comm.rank}
        offers = [comm.rank if copies.get(rank) else _NOBODY for rank in missing]
        givers = dict(zip(missing, missing and comm.all_max(offers, self._timeout), strict=True))
        if _NOBODY in givers.values():
            return None
        # Two ranks may each have what the other needs.
        jobs = [
            background.start(functools.partial(self._give, owner, version))
            for owner, version in copies.items()
            if version and givers[owner] == comm.rank
        ]
        try:
            if comm.rank in givers:
                return self._take(givers[comm.rank], accepts)
            notes = own.notes if own else {}
            if not self._do_all_accept(own is None or accepts(notes)):
                return None
            if own:
                self.received = self._state.load(own.describe())
            return notes
        finally:
            background.finish(jobs)

    def _do_all_accept(self, accepts: bool) -> bool:
        return not self._comm.all_max([not accepts], self._timeout)[0]

    def _give(self, owner: int, version: Version) -> None:
        channel = self._comm.channel_of(owner, self._timeout)
        channel.send_object(version.notes, owner)
        if channel.receive_object(owner):
            with contextlib.closing(StateCopy(channel, self._worker)) as copy:
                copy.give(version, [owner])
                channel.receive_object(owner)

    def _take(self, giver: int, accepts: Callable[[dict[str, Any]], bool]) -> dict[str, Any] | None:
        channel = self._comm.channel_of(self._comm.rank, self._timeout)
        notes: dict[str, Any] = channel.receive_object(giver)
        is_accepted = self._do_all_accept(accepts(notes))
        channel.send_object(is_accepted, giver)
        if not is_accepted:
            return None
        with contextlib.closing(StateCopy(channel, self._worker)) as copy:
            try:
                copy.take(self._state, [giver])
            finally:
                channel.send_object(None, giver)
            self.received = copy.received
        return notes
