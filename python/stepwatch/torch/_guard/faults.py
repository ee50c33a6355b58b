"""Collects a rank's faults, and judges how old they are."""

from __future__ import annotations

import collections
import contextlib
import json
from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch.distributed as dist

from stepwatch import _guard
from stepwatch._guard import Age, Cause
from stepwatch._update_times import age_of, latest_update, now, npu
from stepwatch.torch._guard.checkpoint_history import CheckpointHistory
from stepwatch.torch._guard.own_state import OwnState

Stage = Literal["passes", "update", "other"]

NO_CHECKPOINT = -1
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


class Report(NamedTuple):
    """As in src/runtime/guard/plan.h, with a few words for people."""

    rank: int
    cause: Cause
    age: Age = Age.fresh
    is_half_updated: bool = False
    faults_in_step: int = 0
    clean_checkpoint: int = NO_CHECKPOINT
    is_in_passes: bool = False
    detail: str = ""

    def native(self) -> _guard.Report:
        """Return what the plan needs."""
        return _guard.Report(*self[:-1])

    def encode(self) -> str:
        """Return it as JSON, for a store that others can write to as well."""
        return json.dumps([self.rank, self.cause.name, self.age.name, *self[3:]])

    @classmethod
    def decode(cls, data: bytes, world_size: int) -> Report:
        """Return what `encode` was given, or raise ValueError."""
        match json.loads(data):
            case [
                int(rank),
                str(cause),
                str(age),
                bool(is_half_updated),
                int(faults),
                int(clean),
                bool(is_in_passes),
                str(detail),
            ] if 0 <= rank < world_size and cause in Cause.__members__ and age in Age.__members__:
                rest = is_half_updated, faults, clean, is_in_passes, _printable(detail)
                return cls(rank, Cause[cause], Age[age], *rest)
        raise ValueError("it is no report")


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else "?" for letter in text)


def decode(error: BaseException, stage: Stage = "other") -> Fault:
    """Return what an exception stands for, or any that it hides."""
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
    return _printable(line)


class Faults:
    """This rank's faults until they are reported, and what it takes to judge them."""

    def __init__(
        self, rank: int, own_state: OwnState, history: CheckpointHistory, *, writes_shard: bool
    ) -> None:
        self._rank = rank
        self._history = history
        self._writes_shard = writes_shard
        self._own_state = own_state
        self._pending: collections.deque[Fault] = collections.deque()
        self._counts: collections.Counter[int] = collections.Counter()
        self._memory = _guard.GuardedMemory()
        self._ranges: list[tuple[int, int]] = []
        self._donated_at = 0
        self.doubts_buffers = False
        # If they differ again before the next checkpoint, going back will not help.
        self.have_replicas_differed = False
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
        """Return how often this rank has reported memory faults in a step."""
        return self._counts[step]

    def replace_lost_pages(self) -> None:
        """Find them all now, on a rank that is about to be overwritten anyway."""
        self._memory.touch()
        self._memory.take()

    def note_donation(self) -> None:
        """From now on, an older error of this rank has reached others."""
        self._donated_at = now()

    def note_loading(self) -> None:
        """Note that the weights are those of a checkpoint."""
        latest_update.forget()
        self._donated_at = 0

    def take_reports(self, step: int) -> list[Report]:
        """Return a report for each fault since the last call."""
        faults = [Fault(one.cause, one.time, one.address) for one in self._memory.take()]
        while self._pending:
            faults.append(self._pending.popleft())
        causes = {fault.cause for fault in faults} - {Cause.failed_copy}
        if any(map(_guard.is_memory_fault, causes)):
            self._counts[step] += 1
        return [self._report(fault, step) for fault in faults]

    def _report(self, fault: Fault, step: int) -> Report:
        age, clean = Age.fresh, list(self._history)
        if _guard.needs_time_test(fault.cause):
            time = self._time_of(fault)
            age = age_of(time, latest_update.start, latest_update.end)
            if age is Age.fresh and time <= self._donated_at:
                age = Age.stale
            if not time or age is not Age.fresh or self._writes_shard:
                clean = self._history.before(time)
            # A snapshot of the buffers may hold the error.
            self.doubts_buffers |= bool(
                fault.address and self._own_state.has_buffer_at(fault.address)
            )
        if fault.cause is Cause.replicas_differ and self.have_replicas_differed:
            clean = []
        latest = max(clean, default=NO_CHECKPOINT)
        return Report(
            self._rank,
            fault.cause,
            age,
            fault.stage == "update",
            self._counts[step],
            latest,
            fault.stage == "passes",
            _detail_of(fault),
        )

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
