"""Ends the job in these processes, and leaves what a restart can go on from."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from stepwatch import _guard
from stepwatch._guard import Action, Cause, Plan
from stepwatch.repair import NeedsCheckpoint, Recovery
from stepwatch.torch._guard.ascend import Ascend
from stepwatch.torch._guard.channel import CommunicationError
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.faults import Faults
from stepwatch.torch._guard.incident import Incident, record
from stepwatch.torch._guard.mirror.mirror import Mirror
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.replicas import Replicas
from stepwatch.torch._guard.report import Report
from stepwatch.torch._guard.saving import Saver
from stepwatch.torch._guard.training import Training
from stepwatch.torch._guard.watchdog import Watchdog

_log = logging.getLogger("stepwatch")


@dataclass
class Stopper:
    """It needs no other rank, since they may be gone."""

    comm: Communicator
    replicas: Replicas
    training: Training
    faults: Faults
    progress: Progress
    incident: Incident
    mirror: Mirror
    saver: Saver | None
    ascend: Ascend
    watchdog: Watchdog
    has_stopped: bool = False

    def post(self) -> None:
        """Report this rank's faults."""
        reports = self.faults.take_reports(self.incident.step)
        self.incident.add(reports)
        for report in reports:
            self.comm.post(report)

    def break_off(self, error: BaseException | None) -> NoReturn:
        """Stop without the other ranks, and release any that wait for this one."""
        incident, comm = self.incident, self.comm
        incident.begin()
        incident.last_error = incident.last_error or error
        with contextlib.suppress(CommunicationError):
            self.post()
        self.ascend.stop()
        comm.abort()
        incident.add(comm.read_remaining_reports())
        incident.add([Report(rank, Cause.process_lost) for rank in comm.find_dead()])
        if incident.replay_error is not None:
            text = "stepwatch: the step could not run again on blank weights: %r"
            _log.error(text, incident.replay_error)
        self.stop(incident.plan(self.replicas.sets, is_broken=True), is_in_step=True)

    def stop(self, plan: Plan, *, is_in_step: bool) -> NoReturn:
        """Save what is safe, and raise."""
        incident, path, saved, self.has_stopped = self.incident, None, None, True
        self.watchdog.close()
        with contextlib.suppress(RuntimeError):
            if self.comm.rank not in plan.damaged:
                self.ascend.restart()
            if is_in_step:
                self.training.wrappers.rewind()
        recovery = incident.describe(plan, "stopped", incident.elapsed())
        is_fault = recovery.reason not in ("exception", "terminated") or plan.damaged
        try:
            self.mirror.settle()
            self.mirror.discard_after(plan.version)
            saved = self._save(plan, recovery if is_fault else None)
        except (OSError, RuntimeError) as error:
            _log.error("stepwatch: no last checkpoint: %s", error)
        if self.saver and saved is not None:
            path = self._keep(saved)
        recovery = dataclasses.replace(recovery, seconds=incident.elapsed(), checkpoint_step=saved)
        if is_fault:
            self.progress.recoveries.append(recovery)
            # A victim may not live to record it, so every rank does.
            is_hang = recovery.reason == "hang"
            record(
                recovery, recovery.ranks or [_guard.NO_RANK], "hang" if is_hang else "process_lost"
            )
            self.mirror.leave_word(json.dumps(vars(recovery)))
        if is_fault or path:
            _log.error("stepwatch: %s", recovery)
        if not any(self.mirror.steps()):
            self.mirror.mark_saved()
        self.mirror.close(is_needed=True)
        self.comm.prepare_restart()
        if (own := incident.own_exception) is not None:
            context = own.__context__
            try:
                raise own
            finally:
                # Raising it again would put the guard's own errors in its traceback.
                own.__context__ = context
        raise NeedsCheckpoint(recovery, path) from incident.last_error

    def _save(self, plan: Plan, recovery: Recovery | None) -> int | None:
        if self.saver is None:
            return None
        self.saver.wait_for_writer()
        if self.mirror.is_on and not self.replicas.exist:
            return self.saver.save_last_from_mirror(plan, recovery)
        if plan.action is Action.save_and_stop:
            return self.progress.next_step if self.saver.save_last(plan, recovery) else None
        self.saver.distrust_after(plan.trusted_until, and_present=True)
        return None

    def _keep(self, saved: int) -> Path:
        assert self.saver is not None
        self.mirror.mark_saved()
        return self.saver.checkpoints.path(saved)
