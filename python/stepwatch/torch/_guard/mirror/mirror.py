"""One rank's part in the mirror."""

from __future__ import annotations

import contextlib
import functools
import logging
import sys
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any

from stepwatch._guard import Cause, MirrorSlot
from stepwatch._update_times import now
from stepwatch.torch._guard import trees
from stepwatch.torch._guard.checkpoint_history import VersionHistory
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.faults import decode
from stepwatch.torch._guard.mirror.arena import Arena
from stepwatch.torch._guard.mirror.finding import Finder, Stamp
from stepwatch.torch._guard.mirror.holders import Exchange, choose_holders
from stepwatch.torch._guard.mirror.versions import Packer, Version
from stepwatch.torch._guard.shared_state import SharedState

_log = logging.getLogger("stepwatch")
# Besides the two that take turns, a third holds a state that was found fit for a checkpoint.
_KEPT = 2


def _mib(size: int) -> str:
    return f"{size / 2**20:,.0f} MiB"


def _remove_unless_crashed(arena: Arena) -> None:
    """A program that has ended without closing its guard will not come back for the mirror."""
    if not hasattr(sys, "last_value"):
        arena.remove()


class Mirror:
    """While it is off, it does nothing. All ranks turn it on and off together."""

    def __init__(
        self,
        comm: Communicator,
        state: SharedState,
        arena: Arena,
        history: VersionHistory,
        is_sound: Callable[[], bool],
        worker: Mapping[str, Any] | None,
        timeout: float,
        *,
        lingers: bool,
        keeps: Callable[[], bool],
    ) -> None:
        """It `lingers` if a job that is started anew could use it, and `keeps` a third version."""
        self._comm = comm
        self._state = state
        self._arena = arena
        self._history = history
        self._is_sound = is_sound
        # Its peers are always on other hosts.
        self._worker = None if worker is None or worker["transport"] == "shm" else worker
        self._timeout = timeout
        self._lingers = lingers
        self._keeps = keeps
        self._packer = Packer(state)
        self._own: list[MirrorSlot] = []
        self._held: dict[int, list[MirrorSlot]] = {}
        self._exchange: Exchange | None = None
        self._lineage = 0
        self._attempted: int | None = None
        self._has_complained = False
        self.is_on = False
        weakref.finalize(self, _remove_unless_crashed, arena)

    def finder(self) -> Finder:
        """Return one for what this job or an earlier one has left."""
        with contextlib.suppress(OSError):
            self._arena.enter(make=False)
        return Finder(self._comm, self._arena, self._state, self._worker, self._timeout)

    def open(self, *, resumed: Stamp | None = None) -> str | None:
        """Turn it on, or else say why not. Of an earlier job's versions only `resumed` stays."""
        comm = self._comm
        holders = choose_holders(comm.hosts)
        names = {
            rank: [f"rank-{rank}.{one}" for one in range(2 + self._keeps())]
            for rank in comm.local_ranks
        }
        names |= {
            owner: [f"held-{owner}.{one}" for one in range(2)]
            for owner, holder in holders.items()
            if holder in comm.local_ranks
        }
        sizes = comm.gather(self._state.expected_bytes())
        need = sum(sizes[owner] * len(slots) for owner, slots in names.items())
        if obstacle := self._together(lambda: self._prepare(names, need)):
            return obstacle

        def open_slots() -> None:
            self._own = list(map(self._arena.slot, names[comm.rank]))
            owners = (owner for owner, holder in holders.items() if holder == comm.rank)
            self._held = {owner: list(map(self._arena.slot, names[owner])) for owner in owners}
            for slot in self._slots():
                if slot.stamp() != resumed:
                    slot.clear(0)

        if obstacle := self._together(open_slots):
            return obstacle
        (self._lineage,) = comm.all_max([time.time_ns()])
        holder = holders.get(comm.rank)
        self._exchange = Exchange(comm, holder, self._held, self._worker, self._timeout)
        self.is_on = True
        return None

    def _prepare(self, names: Mapping[int, list[str]], need: int) -> None:
        arena = self._arena
        arena.enter(make=True)
        if self._comm.rank != self._comm.local_ranks[0]:
            return
        arena.appoint_janitor(lingers=self._lingers)
        arena.sweep()
        arena.remove_all_but({name for slots in names.values() for name in slots})
        if need > (room := arena.room()):
            raise OSError(
                f"it needs about {_mib(need)} on the host of rank {self._comm.rank}, and "
                f"{arena.path.parent} has room for {_mib(room)}. Give that folder or the container "
                "more memory, name another folder as `mirror=`, or pass mirror=False"
            )

    def _together(self, work: Callable[[], None]) -> str | None:
        obstacle = None
        try:
            work()
        except (OSError, RuntimeError) as error:
            obstacle = str(error)
        (finder,) = self._comm.all_max([-1 if obstacle is None else self._comm.rank])
        if finder < 0:
            return None
        self.close(is_needed=False)
        return self._comm.broadcast(obstacle or "", finder)

    def _slots(self) -> list[MirrorSlot]:
        return [*self._own, *(slot for slots in self._held.values() for slot in slots)]

    def _older(self) -> int:
        return min(range(2), key=lambda number: self._own[number].stamp() or (-1, 0))

    def take(self, step: int, notes: Callable[[], dict[str, Any]] | None) -> None:
        """Take the version before this step, once. Without `notes`, only do the others' part."""
        if self._exchange is None or self._attempted == step:
            return
        self._attempted, number, rest = step, self._older(), None
        try:
            rest = self._begin(number, step, notes)
        finally:
            self._exchange.start(self._own[number], number, rest)

    def keep(self, step: int, notes: Callable[[], dict[str, Any]]) -> Version | None:
        """Take a version that stays until the next call."""
        if len(self._own) <= _KEPT or not self._fill(_KEPT, step, notes):
            return None
        self._own[_KEPT].seal()
        self._history.verified = step
        return Version(self._own[_KEPT])

    def _fill(self, number: int, step: int, notes: Callable[[], dict[str, Any]]) -> bool:
        if rest := self._begin(number, step, notes):
            rest()
        return self._own[number].stamp() is not None

    def _begin(
        self, number: int, step: int, notes: Callable[[], dict[str, Any]] | None
    ) -> Callable[[], None] | None:
        """Fill a slot. If a device is still copying, return what is left to do."""
        slot = self._own[number]
        slot.clear(0)
        self._history.forget(number)
        if notes is None:
            return None
        try:
            wait = self._packer.pack(slot, notes())
        except (RuntimeError, TypeError) as error:
            if decode(error).cause is not Cause.exception:
                raise
            if not self._has_complained:
                rank = self._comm.rank
                _log.error("stepwatch: rank %d has no mirror of step %d: %s", rank, step, error)
            self._has_complained = True
            return None
        if wait is None:
            self._commit(number, (step, self._lineage))
            return None
        return functools.partial(self._commit_after, wait, number, (step, self._lineage))

    def _commit_after(self, wait: Callable[[], None], number: int, stamp: Stamp) -> None:
        # The training thread meets the device's error too, and reports it.
        with contextlib.suppress(RuntimeError):
            wait()
            self._commit(number, stamp)

    def _commit(self, number: int, stamp: Stamp) -> None:
        # On an NPU this waits for the device, so a fault that the copy has met is known by now.
        whole_at = now()
        if self._is_sound():
            self._own[number].commit(stamp)
            self._history.note(number, stamp[0], whole_at)

    def finish(self) -> None:
        """Wait until the latest version is with its holder."""
        if self._exchange is not None:
            self._exchange.finish()

    def differs_from(self, step: int) -> bool:
        """Tell whether the weights are no longer those that this step began with."""
        for slot in self._own[:_KEPT]:
            if (stamp := slot.stamp()) and stamp[0] == step:
                then, present = Version(slot).parts(), self._state.parts()
                keys = (key for key in then if key[0] == "parameters")
                return any(
                    trees.checksum(then[key]) != trees.checksum(present[key]) for key in keys
                )
        return False

    def discard_after(self, last: int | None) -> None:
        """Drop the versions that may hold an error, or that belong to steps which are undone."""
        if last is None or not self.is_on:
            return
        for slot in self._slots():
            if (stamp := slot.stamp()) and stamp[0] > last:
                slot.clear(0)
        self._history.forget_after(last)
        self._lineage += 1
        if self._attempted is not None and self._attempted > last:
            self._attempted = None

    def on_host(self, step: int) -> dict[int, Version]:
        """Return by owner what this host has of one of this rank's versions, its own first."""
        stamps = [stamp for one in self._own if (stamp := one.stamp()) and stamp[0] == step]
        owners = sorted(self._arena.owners().items(), key=lambda one: one[1] != self._comm.rank)
        found: dict[int, Version] = {}
        for name, owner in owners if stamps else ():
            slot = self._arena.slot(name)
            if owner not in found and slot.stamp() == max(stamps) and slot.is_intact():
                found[owner] = Version(slot)
        return found

    def steps(self) -> list[int]:
        """Return those of the versions that take turns, the latest first."""
        return sorted({one[0] for slot in self._own[:_KEPT] if (one := slot.stamp())}, reverse=True)

    def settle(self) -> None:
        """Stop copying, for a job that is stopping."""
        if self._exchange is not None:
            self._exchange.close()
            self._exchange = None

    def leave_word(self, text: str) -> None:
        """Tell a job that resumes from here why this one has stopped."""
        if self.is_on:
            self._arena.leave_word(text)

    def take_word(self) -> str | None:
        """Return what an earlier job has left, together with all ranks."""
        comm = self._comm
        text = self._arena.take_word() if comm.rank == comm.local_ranks[0] else None
        (finder,) = comm.all_max([-1 if text is None else comm.rank])
        return None if finder < 0 else comm.broadcast(text or "", finder)

    def mark_saved(self) -> None:
        """Say that a checkpoint holds all that this does."""
        self._arena.mark_saved()

    def close(self, *, is_needed: bool) -> None:
        """Turn it off. It is removed unless a restart needs it."""
        self.settle()
        self._packer.close()
        self._own, self._held, self._attempted, self.is_on = [], {}, None, False
        self._history.forget_after(-1)
        self._arena.leave() if is_needed else self._arena.remove()
