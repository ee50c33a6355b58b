"""Takes the ranks from a vote with reports to a definite state."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import logging
import traceback
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import torch.distributed as dist

from stepwatch import _guard, _recorder, transport
from stepwatch._guard import Action, Cause, Plan
from stepwatch._update_times import latest_update
from stepwatch.repair import Outcome, Recovery
from stepwatch.torch import _devices
from stepwatch.torch._guard.ascend import Ascend
from stepwatch.torch._guard.channel import CommunicationError
from stepwatch.torch._guard.checkpoint_files import DamagedError
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.drill import DrillError
from stepwatch.torch._guard.faults import Fault, Faults, Stage, chain_of, decode
from stepwatch.torch._guard.incident import Incident, record
from stepwatch.torch._guard.mirror.mirror import Mirror
from stepwatch.torch._guard.own_state import Snapshot
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.replicas import Checksums, Replicas
from stepwatch.torch._guard.saving import Saver
from stepwatch.torch._guard.state_copy import StateCopy
from stepwatch.torch._guard.stopping import Stopper
from stepwatch.torch._guard.training import Training

_log = logging.getLogger("stepwatch")

# How long a rank that has left collectives undone waits to see whether its peers need them.
_GRACE_SECONDS = 2


@dataclass
class Recoverer:
    """Holds the votes, and acts on them."""

    comm: Communicator
    replicas: Replicas
    training: Training
    faults: Faults
    progress: Progress
    incident: Incident
    mirror: Mirror
    saver: Saver | None
    ascend: Ascend
    stopper: Stopper
    worker: Mapping[str, Any] | None
    timeout: float
    # Whether the latest recovery has put the job at the start of the step under way.
    has_undone_step: bool = False
    _must_reset_device: bool = False
    _restored_bytes: int = 0

    def note(self, error: BaseException, stage: Stage) -> bool:
        """Keep an exception for the next vote, and tell whether a device's fault is behind it."""
        incident = self.incident
        incident.begin()
        if isinstance(error, CommunicationError):
            raise error
        fault = decode(error, stage)
        is_drill = any(isinstance(one, DrillError) for one in chain_of(error))
        if not is_drill:
            incident.last_error = error
        if _guard.is_interruption(fault.cause) and not self.ascend.is_present:
            fault = dataclasses.replace(fault, cause=Cause.process_lost)
        is_of_device = _guard.is_memory_fault(fault.cause) or _guard.is_interruption(fault.cause)
        if is_of_device or is_drill:
            self._release_frames(error)
        if is_drill:
            return True
        if fault.cause is Cause.force_stop and self.ascend.is_stopped:
            return False
        if fault.cause is Cause.process_lost and stage != "update":
            raise CommunicationError(str(error)) from error
        if fault.cause is Cause.exception:
            # Such as the step's own check for NaN. If it is a bug, it comes again in the next try.
            if fault.stage == "passes" and not self.faults.is_memory_sound():
                return True
            incident.own_exception = incident.own_exception or error
        self.faults.add(fault)
        return is_of_device

    def _release_frames(self, error: BaseException) -> None:
        if _devices.accelerator():
            # They hold the activations, for which the next try needs the room.
            traceback.clear_frames(error.__traceback__)
        else:
            self.incident.held_errors.append(error)

    def end_with(self, error: BaseException) -> NoReturn:
        """Stop for an exception that has ended the user's loop."""
        if self.note(error, "other"):
            self.faults.add(Fault(Cause.exception))
            self.incident.own_exception = error
        self.vote()
        self.stopper.stop(self.incident.plan(self.replicas.sets), is_in_step=False)

    def release_peers(self, replay_collectives: Callable[[], None] | None = None) -> float:
        """Report a device's fault, and release peers that wait. Return the vote's time-out."""
        if self.ascend.is_present:
            self.stopper.post()
            self._must_reset_device = True
            if replay_collectives:
                self.ascend.stop_all()
            return self.timeout
        while True:
            self.stopper.post()
            if self.faults.count_in(self.incident.step) > _guard.MOST_FAULTS_IN_STEP:
                return _GRACE_SECONDS
            try:
                with self.comm.aborting_after(self.timeout):
                    self.training.reset_device()
                    if replay_collectives:
                        replay_collectives()
                return self.timeout
            except Exception as error:
                if not _guard.is_memory_fault(decode(error).cause):
                    # On blank weights, an exception says nothing about the program.
                    self.incident.last_error = self.incident.replay_error = error
                    return _GRACE_SECONDS
                self.note(error, "other")

    def vote(self, timeout: float | None = None, *, flag: bool = False) -> bool:
        """Wait for all ranks, and tell whether any has posted a report."""
        self.stopper.post()
        reports = self.comm.vote(_GRACE_SECONDS if self.incident.own_exception else timeout, flag)
        self.incident.add(reports)
        return bool(reports)

    def find_difference(self, checksums: Checksums | None, *, may_blame: bool = True) -> bool:
        """Compare the replicas. If they differ, all ranks have a report of it afterwards."""
        # A rank with a fault may well differ, and says so itself at the next vote.
        difference = self.replicas.compare(checksums if self.faults.is_memory_sound() else None)
        if difference is None:
            return False
        step = self.progress.next_step
        odd = difference.odd if may_blame and self.replicas.may_blame else []
        if self.comm.rank in odd:
            self.faults.add(Fault(Cause.corrupted, text=difference.text or ""))
        elif difference.text and not odd:
            self.faults.add(Fault(Cause.replicas_differ, text=difference.text))
        self.vote(self.timeout)
        self.replicas.note_difference(step)
        return True

    def _plan(self, round_: int) -> Plan:
        """Count on replicas only where their state is known to be whole, and the same as ours."""
        sets, is_update_broken = self.replicas.sets, self.progress.is_in_update
        if self.replicas.exist:
            is_unknown = (
                self.training.update_communicates and not self.replicas.has_survived_exchange
            )
            is_any_unknown = self.comm.all_max([is_unknown], self.timeout)[0]
            if is_any_unknown or (is_update_broken and self.mirror.is_on):
                sets = list(range(self.comm.size))
        return self.incident.plan(sets, round_)

    def recover(self, own: Snapshot, *, is_in_passes: bool) -> None:
        """Repair or go back, or else raise. `own` is the rank's own state to go on from."""
        token = _recorder.range_start("recovery", domain="guard")
        self.has_undone_step = False
        self.training.user_loop.forget_weights()
        try:
            for round_ in itertools.count():
                plan = self._plan(round_)
                if plan.action in (Action.stop, Action.save_and_stop):
                    self.stopper.stop(plan, is_in_step=is_in_passes)
                self.incident.own_exception = None
                self.mirror.finish()
                with contextlib.closing(self._copy_for(plan)) as copy:
                    vote_timeout, checksums = self._try(plan, copy, own, is_in_passes)
                    has_reports = self.vote(vote_timeout)
                if not has_reports and not self.find_difference(checksums, may_blame=False):
                    break
            self._conclude(plan, "redone" if is_in_passes else "rolled_forward", copy)
        finally:
            _recorder.range_end(token)

    def _copy_for(self, plan: Plan) -> StateCopy:
        worker = None if plan.avoids_transport else self.worker
        if worker and worker["transport"] == "shm":
            pairs = plan.donors.items()
            is_in_reach = all(self.comm.is_on_one_host([victim, *some]) for victim, some in pairs)
            worker = worker if is_in_reach else None
        return StateCopy(self.comm.channel(self.timeout), worker)

    def _restart_devices(self) -> bool:
        """Tell whether all ranks can use theirs."""
        if not self.ascend.is_present:
            return True
        if fault := self.ascend.restart_all(lambda: self.training.shared.parts().values()):
            self.faults.add(fault)
        return not self.comm.all_max([fault is not None], self.timeout)[0]

    def _try(
        self, plan: Plan, copy: StateCopy, own: Snapshot, is_in_passes: bool
    ) -> tuple[float, Checksums | None]:
        """Carry out a plan. Return how long to wait in the vote on it, and the new checksums."""
        is_victim, has_fault, checksums = self.comm.rank in plan.damaged, False, None
        is_rollback = plan.action is Action.roll_back
        self.mirror.discard_after(-1 if is_rollback else plan.version)
        if not self._restart_devices():
            return self.timeout, None
        try:
            if self._must_reset_device:
                self._must_reset_device = False
                self.training.reset_device()
            if is_victim:
                self.faults.replace_lost_pages()
            if is_in_passes:
                self.undo_passes(own)
            self.training.wrappers.drop_gathered_weights()
            if self.saver:
                self.saver.discard_after(self._last_to_keep(plan))
                if is_rollback:
                    self.saver.go_back(plan.checkpoint)
                    return self.timeout, None
            if plan.action is Action.restore:
                self._restore(plan, is_in_passes)
                return self.timeout, None
            copy.run(self.training.shared, plan.donors)
            if is_victim:
                self.training.restore(own, with_buffers=not self.faults.doubts_buffers)
            if self.replicas.has_peers:
                checksums = self.training.shared.checksums(only_trained=True)
        except DamagedError as error:
            # The next plan takes the checkpoint before it.
            _log.error("stepwatch: %s", error)
            self.progress.history.forget([plan.checkpoint])
            self.faults.add(Fault(Cause.failed_copy, text=str(error)))
        except transport.TransportError as error:
            # A copy function's exception is in the text.
            fault = decode(error)
            has_fault = _guard.is_memory_fault(fault.cause)
            self.faults.add(
                fault if has_fault else dataclasses.replace(fault, cause=Cause.failed_copy)
            )
        except Exception as error:
            has_fault = self.note(error, "other")
        if has_fault:
            self.release_peers()
        if copy.has_left_peers_waiting(plan.donors):
            return _GRACE_SECONDS, None
        # A victim may first wait out a stopped donor.
        return self.timeout * (1 if is_victim else 2), checksums

    @staticmethod
    def _last_to_keep(plan: Plan) -> int | None:
        if plan.action is Action.roll_back:
            return plan.checkpoint
        limits = plan.trusted_until, plan.version if plan.action is Action.restore else None
        return min((one for one in limits if one is not None), default=None)

    def _restore(self, plan: Plan, is_in_passes: bool) -> None:
        progress, finder = self.progress, self.mirror.finder()
        assert plan.version is not None
        is_redo = progress.step_start is not None and plan.version == self.incident.step
        is_needed = self.comm.rank in plan.damaged or not (is_redo and is_in_passes)
        notes = None
        for stamp in finder.stamps():
            if (notes := finder.load(stamp, is_needed=is_needed, accepts=bool)) is not None:
                break
        if notes is None or stamp[0] != plan.version:
            if self.comm.rank in plan.damaged or not plan.damaged:
                text = f"the mirror of step {plan.version} is incomplete or damaged"
                self.faults.add(Fault(Cause.failed_copy, text=text))
            return
        self._restored_bytes, self.has_undone_step = finder.received, is_redo
        if is_needed:
            self.training.wrappers.rewind()
            progress.go_to_version(plan.version, notes, is_redo=is_redo)

    def undo_passes(self, step_start: Snapshot) -> None:
        """Make the step ready to run again, together with all ranks."""
        self.training.wrappers.rewind()
        # On gloo, reductions from before the fault may still be writing into their buckets.
        for group in self.training.wrappers.groups:
            if dist.get_backend(group) == "gloo":
                self.comm.wait(dist.barrier(group, async_op=True), self.timeout)
        self.training.restore(step_start)

    def _conclude(self, plan: Plan, outcome: Outcome, copy: StateCopy) -> None:
        incident, rank = self.incident, self.comm.rank
        size = self._restored_bytes if plan.action is Action.restore else copy.received
        nanos, size = self.comm.all_max([int(incident.elapsed() * 1e9), size], self.timeout)
        more: dict[str, Any] = {}
        if plan.action is Action.roll_back:
            self.has_undone_step = False
            outcome, more = "rolled_back", {"checkpoint_step": plan.checkpoint}
        elif plan.action is Action.restore:
            outcome, more = "redone", {"bytes": size, "transport": "mirror"}
            if not self.has_undone_step:
                outcome, more["checkpoint_step"] = "rolled_back", plan.version
        elif plan.donors:
            more = {"donors": copy.choose(plan.donors), "bytes": size, "transport": copy.name}
            self._note_copy(more["donors"])
        recovery = incident.describe(plan, outcome, nanos / 1e9, **more)
        self.publish(recovery, [rank] if rank in plan.causes else [])
        self.faults.doubts_buffers = False

    def _note_copy(self, donors: Mapping[int, list[int]]) -> None:
        self.replicas.note_repair()
        if any(self.comm.rank in some for some in donors.values()):
            self.faults.note_donation()
        if any(one.is_half_updated for one in self.incident.reports if one.rank == self.comm.rank):
            latest_update.note_end()
        if self.faults.doubts_buffers:
            buffers = self.training.own.take()["buffers"]
            self.progress.own_state = self.progress.own_state | {"buffers": buffers}

    def publish(self, recovery: Recovery, ranks: list[int]) -> None:
        """End the incident with this account. This rank records it for `ranks`."""
        self.progress.recoveries.append(recovery)
        record(recovery, ranks, "non_finite")
        if self.comm.rank == min(recovery.ranks, default=0):
            _log.warning("stepwatch: %s", recovery)
        self.incident.clear()
