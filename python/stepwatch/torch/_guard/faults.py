"""Collects a rank's faults, and judges how old they are."""

from __future__ import annotations

import collections
import contextlib
from dataclasses import dataclass
from typing import Literal

import torch.distributed as dist

from stepwatch import _guard
from stepwatch._guard import Age, Cause
from stepwatch._update_times import age_of, latest_update, now, npu
from stepwatch.torch._guard.checkpoint_history import CheckpointHistory, VersionHistory
from stepwatch.torch._guard.own_state import OwnState
from stepwatch.torch._guard.replicas import Replicas
from stepwatch.torch._guard.report import NO_CHECKPOINT, Report, printable

Stage = Literal["passes", "update", "other"]

# A time that is further ahead than this is by another clock.
_CLOCK_SLACK_MICROS = 1_000_000


@dataclass(frozen=True)
class Fault:
    """Why this rank cannot simply go on."""

    cause: Cause
    time: int | None = None
    address: int | None = None
    text: str = ""
    stage: Stage = "other"


def chain_of(error: BaseException) -> list[BaseException]:
    """Return an exception, and all that it hides."""
    chain = [error]
    for one in chain:
        members = getattr(one, "exceptions", ())
        for inner in (
            one.__cause__,
            one.__context__,
            *(members if isinstance(members, tuple) else ()),
        ):
            if isinstance(inner, BaseException) and not any(inner is known for known in chain):
                chain.append(inner)
    return chain


def decode(error: BaseException, stage: Stage = "other") -> Fault:
    """Return what an exception stands for, or any that it hides."""
    chain = chain_of(error)
    text = "\n".join(f"{type(one).__name__}: {one}" for one in chain)
    encoded = text.encode(errors="replace")
    cause = _guard.decode_exception(encoded)
    if cause is Cause.exception and isinstance(error, dist.DistNetworkError):
        cause = Cause.process_lost
    # Ctrl-C is never the result of bad values.
    return Fault(
        cause,
        _guard.decode_error_time(encoded),
        None,
        text,
        stage if isinstance(error, Exception) or stage == "update" else "other",
    )


def _detail_of(fault: Fault) -> str:
    line = (
        fault.text.partition("\n")[0][:200] if fault.address is None else f"at {fault.address:#x}"
    )
    return printable(line)


class Faults:
    """This rank's faults until they are reported, and what it takes to judge them."""

    def __init__(
        self,
        rank: int,
        own_state: OwnState,
        replicas: Replicas,
        history: CheckpointHistory,
        versions: VersionHistory,
    ) -> None:
        self._rank = rank
        self._history = history
        self._versions = versions
        self._replicas = replicas
        self._own_state = own_state
        self._pending: collections.deque[Fault] = collections.deque()
        self._counts: collections.Counter[int] = collections.Counter()
        self._memory = _guard.GuardedMemory()
        self._ranges: list[tuple[int, int]] = []
        self._donated_at = 0
        self.doubts_buffers = False
        latest_update.forget()

    def add(self, fault: Fault) -> None:
        """Keep it for the next report. For any thread."""
        self._pending.append(fault)

    def guard(self, ranges: list[tuple[int, int]]) -> None:
        """Survive SIGBUS in this memory, and no other."""
        if ranges is not self._ranges:
            self._memory.guard(ranges)
            self._ranges = ranges

    def is_memory_sound(self) -> bool:
        """Tell whether no memory fault waits to be reported."""
        causes = [fault.cause for fault in self._pending.copy()]
        return not self._memory.has_fault() and not any(map(_guard.is_memory_fault, causes))

    def count_in(self, step: int) -> int:
        """Return how often this rank has reported faults of its device in a step."""
        return self._counts[step]

    def replace_lost_pages(self) -> None:
        """Find them all now, on a rank that is about to be overwritten anyway."""
        self._memory.touch()
        self._memory.take()

    def note_donation(self) -> None:
        """From now on, an older error of this rank has reached others."""
        self._donated_at = now()

    def note_loading(self) -> None:
        """Note that the weights are those of a checkpoint, or of the mirror."""
        latest_update.forget()
        self._donated_at = 0

    def take_reports(self, step: int) -> list[Report]:
        """Return a report for each fault since the last call."""
        faults = [Fault(one.cause, one.time, one.address) for one in self._memory.take()]
        while self._pending:
            faults.append(self._pending.popleft())
        causes = {fault.cause for fault in faults} - {Cause.failed_copy}
        if any(_guard.is_memory_fault(one) or _guard.is_interruption(one) for one in causes):
            self._counts[step] += 1
        return [self._report(fault, step) for fault in faults]

    def _report(self, fault: Fault, step: int) -> Report:
        age, checkpoints, versions = Age.fresh, list(self._history), self._versions.steps()
        if _guard.needs_time_test(fault.cause):
            time = self._time_of(fault)
            age = age_of(time, latest_update.start, latest_update.end)
            if age is Age.fresh and time <= self._donated_at:
                age = Age.stale
            if not time or age is not Age.fresh or self._replicas.writes_shard:
                checkpoints = self._history.before(time)
            versions = self._versions.before(time)
            # A snapshot of the buffers may hold the error.
            self.doubts_buffers |= bool(
                fault.address and self._own_state.has_buffer_at(fault.address)
            )
        elif fault.cause is Cause.failed_copy:
            versions = []
        elif fault.cause in (Cause.replicas_differ, Cause.corrupted) and fault.stage != "passes":
            checkpoints, versions = self._verified(fault.cause, step)
        return Report(
            self._rank,
            fault.cause,
            age,
            fault.stage == "update",
            self._counts[step],
            max(checkpoints, default=NO_CHECKPOINT),
            fault.stage == "passes",
            max(versions, default=NO_CHECKPOINT),
            _detail_of(fault),
        )

    def _verified(self, cause: Cause, step: int) -> tuple[list[int], list[int]]:
        """Return the checkpoints and versions that replicas which differ can go back to."""
        if self._replicas.have_differed:
            return [], []
        # A rank that is known to be the odd one can be copied over, which beats a long way back.
        first = step - 2 * self._replicas.compare_every if cause is Cause.corrupted else 0
        return [one for one in self._history if one >= first], self._versions.verified_steps()

    @staticmethod
    def _time_of(fault: Fault) -> int:
        """Return it if it is by this rank's clock, and else 0."""
        time = fault.time or 0
        if fault.cause is Cause.poisoned_page and npu():
            return 0
        # A device that has just failed may not tell the time.
        with contextlib.suppress(RuntimeError):
            if time > now() + _CLOCK_SLACK_MICROS:
                return 0
        return max(time, 0)
