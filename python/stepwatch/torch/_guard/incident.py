"""What is known of the faults that are being dealt with, and the account of what became of them."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterable, Sequence
from typing import Any

from stepwatch import _guard, _recorder
from stepwatch._guard import Cause, Plan
from stepwatch.repair import Outcome, Recovery
from stepwatch.torch._guard.communicator import restart_count
from stepwatch.torch._guard.report import Report

_numbers = itertools.count()


class Incident:
    """It lasts from the first sign of a fault until all ranks have agreed on the result."""

    def __init__(self) -> None:
        self.step = 0
        self.clear()

    def clear(self) -> None:
        """Be ready for the next."""
        self.reports: list[Report] = []
        self._began: float | None = None
        # One that is no fault of a device, and that this rank raises again in the end.
        self.own_exception: BaseException | None = None
        self.last_error: BaseException | None = None
        self.replay_error: BaseException | None = None
        # Their frames hold sends and receives that the peers still count on.
        self.held_errors: list[BaseException] = []

    def begin(self) -> None:
        """Start the clock, unless it runs."""
        self._began = self._began or time.monotonic()

    def add(self, reports: Sequence[Report]) -> None:
        """Take them into account."""
        if reports:
            self.begin()
            self.reports += reports

    def elapsed(self) -> float:
        """Return the seconds since it began."""
        return time.monotonic() - (self._began or time.monotonic())

    def plan(self, sets: Sequence[int], round_: int = 0, *, is_broken: bool = False) -> Plan:
        """Return what all ranks with the same reports will do."""
        return _guard.make_plan([one.native() for one in self.reports], sets, round_, is_broken)

    def describe(self, plan: Plan, outcome: Outcome, seconds: float, **more: Any) -> Recovery:
        """Return the account, with the most telling of the reports' details."""
        details = sorted(
            (
                one.cause not in (Cause.replicas_differ, Cause.corrupted, Cause.hang),
                not _guard.is_memory_fault(one.cause),
                one.rank,
                one.detail,
            )
            for one in self.reports
            if one.detail
        )
        return Recovery(
            step=self.step,
            causes={rank: cause.name for rank, cause in plan.causes.items()},
            outcome=outcome,
            seconds=seconds,
            reason=plan.reason and plan.reason.name,
            detail=details[0][-1] if details else "",
            **more,
        )


def record(recovery: Recovery, ranks: Iterable[int], unknown_cause: str = "") -> None:
    """Add a row for each of these ranks to the job's recording, if it has one."""
    number = restart_count() << 32 | next(_numbers)
    cost, outcome, reason = int(recovery.seconds * 1e9), recovery.outcome, recovery.reason
    for rank in ranks:
        cause = recovery.causes.get(rank, unknown_cause)
        _recorder.report_recovery(
            number, recovery.step, rank, cost, recovery.bytes, cause, outcome, reason
        )
