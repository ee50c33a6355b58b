"""Takes the ranks from a vote with reports to a definite state."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import time
import traceback
from collections.abc import Callable, Mapping
from typing import Any, NoReturn

import torch.distributed as dist

from stepwatch import _guard, _recorder, transport
from stepwatch._guard import Action, Cause, Plan
from stepwatch._update_times import latest_update
from stepwatch.repair import NeedsCheckpoint, Outcome, Recovery
from stepwatch.torch._guard.checkpoint_files import DamagedError
from stepwatch.torch._guard.communicator import CommunicationError, Communicator, restart_count
from stepwatch.torch._guard.drill import DrillError
from stepwatch.torch._guard.faults import Fault, Faults, Report, Stage, decode
from stepwatch.torch._guard.own_state import Snapshot
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.replicas import Checksums, Replicas
from stepwatch.torch._guard.saving import Saver
from stepwatch.torch._guard.state_copy import StateCopy
from stepwatch.torch._guard.training import Training

_log = logging.getLogger("stepwatch")
_numbers = itertools.count()

# How long a rank that has left collectives undone waits to see whether its peers need them.
_GRACE_SECONDS = 2


class Recoverer:
    """Holds the votes, and acts on them."""

    def __init__(
        self,
        comm: Communicator,
        replicas: Replicas,
        training: Training,
        faults: Faults,
        progress: Progress,
        saver: Saver | None,
        worker: Mapping[str, Any] | None,
        timeout: float,
    ) -> None:
        self._comm = comm
        self._replicas = replicas
        self._training = training
        self._faults = faults
        self._progress = progress
        self._saver = saver
        self._worker = worker
        self._timeout = timeout
        self.step = 0
        self.has_stopped = False
        # Of the recovery under way.
        self._reports: list[Report] = []
        self._began: float | None = None
        self._own_exception: BaseException | None = None
        self._last_error: BaseException | None = None
        self._replay_error: BaseException | None = None

    def note(self, error: BaseException, stage: Stage) -> bool:
        """Keep an exception for the next vote, and tell whether a memory fault is behind it."""
        self._began = self._began or time.monotonic()
        if isinstance(error, DrillError):
            return True
        if isinstance(error, CommunicationError):
            raise error
        fault = decode(error, stage)
        self._last_error = error
        if _guard.is_memory_fault(fault.cause):
            # Its frames hold the activations, for which the next try needs the room.
            traceback.clear_frames(error.__traceback__)
        if fault.cause is Cause.process_lost and stage != "update":
            raise CommunicationError(str(error)) from error
        if fault.cause is Cause.exception:
            # Such as the step's own check for NaN. If it is a bug, it comes again in the next try.
            if fault.stage == "passes" and not self._faults.is_memory_sound():
                return True
            self._own_exception = self._own_exception or error
        self._faults.add(fault)
        return _guard.is_memory_fault(fault.cause)

    def end_with(self, error: BaseException) -> NoReturn:
        """Stop for an exception that has ended the user's loop."""
        if self.note(error, "other"):
            self._faults.add(Fault(Cause.exception))
            self._own_exception = error
        self.vote()
        self._stop(self._plan(0), is_in_step=False)

    def _post(self) -> None:
        reports = self._faults.take_reports(self.step)
        if reports:
            self._began = self._began or time.monotonic()
            self._reports += reports
        for report in reports:
            self._comm.post(report)

    def release_peers(self, replay_collectives: Callable[[], None] = lambda: None) -> float:
        """Report a memory fault and release the peers. Return the vote's time-out."""
        while True:
            self._post()
            if self._faults.count_in(self.step) > _guard.MOST_FAULTS_IN_STEP:
                return _GRACE_SECONDS
            try:
                with self._comm.aborting_after(self._timeout):
                    self._training.reset_device()
                    replay_collectives()
                return self._timeout
            except Exception as error:
                if not _guard.is_memory_fault(decode(error).cause):
                    # On blank weights, an exception says nothing about the program.
                    self._last_error = self._replay_error = error
                    return _GRACE_SECONDS
                self.note(error, "other")

    def vote(self, timeout: float | None = None) -> bool:
        """Wait for all ranks, and tell whether any has posted a report."""
        self._post()
        reports = self._comm.vote(_GRACE_SECONDS if self._own_exception else timeout)
        if reports:
            self._began = self._began or time.monotonic()
            self._reports += reports
        return bool(reports)

    def find_difference(self, checksums: Checksums | None) -> bool:
        """Compare the replicas. If they differ, all ranks have a report of it afterwards."""
        # A rank with a fault may well differ, and says so itself at the next vote.
        difference = self._replicas.compare(checksums if self._faults.is_memory_sound() else None)
        if difference is None:
            return False
        if difference.text:
            self._faults.add(Fault(Cause.replicas_differ, text=difference.text))
        self.vote(self._timeout)
        self._faults.have_replicas_differed = True
        return True

    def _plan(self, round_: int, *, is_broken: bool = False) -> Plan:
        reports = [report.native() for report in self._reports]
        return _guard.make_plan(reports, self._replicas.sets, round_, is_broken)

    def recover(self, own: Snapshot, *, is_in_passes: bool) -> None:
        """Repair or roll back, or else raise. `own` is the rank's own state to go on from."""
        token = _recorder.range_start("recovery", domain="guard")
        try:
            for round_ in itertools.count():
                plan = self._plan(round_)
                if plan.action in (Action.stop, Action.save_and_stop):
                    self._stop(plan, is_in_step=is_in_passes)
                self._own_exception = None
                worker = self._worker_for(plan)
                copy = StateCopy(self._comm, self._training.shared, worker, self._timeout)
                with contextlib.closing(copy):
                    vote_timeout, checksums = self._try(plan, copy, own, is_in_passes)
                    has_reports = self.vote(vote_timeout)
                if not has_reports and not self.find_difference(checksums):
                    break
            self._conclude(plan, "redone" if is_in_passes else "rolled_forward", copy)
        finally:
            _recorder.range_end(token)

    def _worker_for(self, plan: Plan) -> Mapping[str, Any] | None:
        if self._worker is None or plan.avoids_transport:
            return None
        is_in_reach = self._worker["transport"] != "shm" or all(
            self._comm.is_on_one_host([victim, *donors]) for victim, donors in plan.donors.items()
        )
        return self._worker if is_in_reach else None

    def _try(
        self, plan: Plan, copy: StateCopy, own: Snapshot, is_in_passes: bool
    ) -> tuple[float, Checksums | None]:
        """Carry out a plan. Return how long to wait in the vote on it, and the new checksums."""
        is_victim, has_fault, checksums = self._comm.rank in plan.damaged, False, None
        try:
            if is_victim:
                self._faults.replace_lost_pages()
            if is_in_passes:
                self._undo_passes(own)
            if self._saver:
                self._saver.discard_after(plan.checkpoint if plan.reason else plan.trusted_until)
                if plan.action is Action.roll_back:
                    self._saver.go_back(plan.checkpoint)
                    return self._timeout, None
            copy.run(plan.donors)
            if is_victim:
                self._training.restore(own, with_buffers=not self._faults.doubts_buffers)
            if self._replicas.has_peers:
                checksums = self._training.shared.checksums(only_trained=True)
        except DamagedError as error:
            # The next plan takes the checkpoint before it.
            _log.error("stepwatch: %s", error)
            self._progress.history.forget([plan.checkpoint])
            self._faults.add(Fault(Cause.failed_copy, text=str(error)))
        except transport.TransportError as error:
            # A copy function's exception is in the text.
            fault = decode(error)
            has_fault = _guard.is_memory_fault(fault.cause)
            self._faults.add(
                fault if has_fault else dataclasses.replace(fault, cause=Cause.failed_copy)
            )
        except Exception as error:
            has_fault = self.note(error, "other")
        if has_fault:
            self.release_peers()
        if copy.has_left_peers_waiting(plan.donors):
            return _GRACE_SECONDS, None
        # A victim may first wait out a stopped donor.
        return self._timeout * (1 if is_victim else 2), checksums

    def _undo_passes(self, step_start: Snapshot) -> None:
        self._training.wrappers.rewind()
        # On gloo, reductions from before the fault may still be writing into their buckets.
        for group in self._training.wrappers.groups:
            if dist.get_backend(group) == "gloo":
                self._comm.wait(dist.barrier(group, async_op=True), self._timeout)
        self._training.restore(step_start)

    def _elapsed(self) -> float:
        return time.monotonic() - (self._began or time.monotonic())

    def _describe(self, plan: Plan, outcome: Outcome, seconds: float, **more: Any) -> Recovery:
        details = sorted(
            (
                one.cause is not Cause.replicas_differ,
                not _guard.is_memory_fault(one.cause),
                one.rank,
                one.detail,
            )
            for one in self._reports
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

    def _conclude(self, plan: Plan, outcome: Outcome, copy: StateCopy) -> None:
        nanos, size = self._comm.all_max([int(self._elapsed() * 1e9), copy.received], self._timeout)
        if plan.action is Action.roll_back:
            recovery = self._describe(
                plan, "rolled_back", nanos / 1e9, checkpoint_step=plan.checkpoint
            )
        else:
            donors = copy.choose(plan.donors)
            self._replicas.note_repair()
            recovery = self._describe(
                plan, outcome, nanos / 1e9, donors=donors, bytes=size, transport=copy.name
            )
            if any(self._comm.rank in some for some in donors.values()):
                self._faults.note_donation()
            if any(one.is_half_updated for one in self._reports if one.rank == self._comm.rank):
                latest_update.note_end()
            if self._faults.doubts_buffers:
                buffers = self._training.own.take()["buffers"]
                self._progress.own_state = self._progress.own_state | {"buffers": buffers}
        self._publish(recovery, [self._comm.rank] if self._comm.rank in plan.causes else [])
        if self._comm.rank == recovery.ranks[0]:
            _log.warning("stepwatch: %s", recovery)
        self._reports, self._began = [], None
        self._last_error = self._replay_error = None
        self._faults.doubts_buffers = False

    def _publish(self, recovery: Recovery, ranks: list[int]) -> None:
        self._progress.recoveries.append(recovery)
        number = restart_count() << 32 | next(_numbers)
        cost, outcome, reason = int(recovery.seconds * 1e9), recovery.outcome, recovery.reason
        for rank in ranks:
            cause = recovery.causes.get(rank, "process_lost")
            _recorder.report_recovery(
                number, recovery.step, rank, cost, recovery.bytes, cause, outcome, reason
            )

    def break_off(self, error: BaseException | None) -> NoReturn:
        """Stop without the other ranks, and release any that wait for this one."""
        self._began = self._began or time.monotonic()
        self._last_error = self._last_error or error
        with contextlib.suppress(CommunicationError):
            self._post()
        self._comm.abort()
        self._reports += self._comm.read_remaining_reports()
        self._reports += [Report(rank, Cause.process_lost) for rank in self._comm.find_dead()]
        if self._replay_error is not None:
            _log.error(
                "stepwatch: the step could not run again on blank weights: %r", self._replay_error
            )
        self._stop(self._plan(0, is_broken=True), is_in_step=True)

    def _stop(self, plan: Plan, *, is_in_step: bool) -> NoReturn:
        progress, path, self.has_stopped = self._progress, None, True
        if is_in_step:
            with contextlib.suppress(RuntimeError):
                self._training.wrappers.rewind()
        recovery = self._describe(plan, "stopped", self._elapsed())
        is_fault = recovery.reason not in ("exception", "terminated") or plan.damaged
        try:
            if self._saver and plan.action is Action.save_and_stop:
                path = self._saver.save_last(plan, recovery if is_fault else None)
            elif self._saver:
                self._saver.distrust_after(plan.trusted_until, and_present=True)
        except (OSError, RuntimeError) as error:
            _log.error("stepwatch: no last checkpoint: %s", error)
        saved = progress.next_step if path else None
        recovery = dataclasses.replace(recovery, seconds=self._elapsed(), checkpoint_step=saved)
        if is_fault:
            # A victim may not live to record it, so every rank does.
            self._publish(recovery, recovery.ranks or [-1])
        if is_fault or path:
            _log.error("stepwatch: %s", recovery)
        self._comm.prepare_restart()
        if self._own_exception is not None:
            context = self._own_exception.__context__
            try:
                raise self._own_exception
            finally:
                # Raising it again would put the guard's own errors in its traceback.
                self._own_exception.__context__ = context
        raise NeedsCheckpoint(recovery, path) from self._last_error
