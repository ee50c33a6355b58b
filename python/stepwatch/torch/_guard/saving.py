"""What is saved when. Only state that is finite and the same on all replicas is."""

from __future__ import annotations

import dataclasses
import logging
from dataclasses import dataclass
from pathlib import Path

from stepwatch import _guard
from stepwatch._guard import Cause, Plan
from stepwatch.repair import Recovery
from stepwatch.torch._guard.checkpoints import Checkpoints
from stepwatch.torch._guard.communicator import CommunicationError, Communicator
from stepwatch.torch._guard.faults import Faults, decode
from stepwatch.torch._guard.own_state import Snapshot
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.replicas import Checksums, Replicas
from stepwatch.torch._guard.training import Training

_log = logging.getLogger("stepwatch")


@dataclass
class Saver:
    """Writes periodic checkpoints, the journal and a last checkpoint."""

    comm: Communicator
    replicas: Replicas
    training: Training
    faults: Faults
    progress: Progress
    checkpoints: Checkpoints
    every: int | None
    keep: int
    timeout: float
    # One was discarded or put off, so the next is due whatever the step.
    _is_overdue: bool = False
    _has_failed: bool = False
    _has_journal: bool = True

    def journal(self, snapshot: Snapshot) -> None:
        """Keep what the step under way leaves of this rank's own state, in case the rank dies."""
        try:
            self.checkpoints.journal(self.progress.next_step + 1, snapshot)
            self._has_journal = True
        except OSError as error:
            if self._has_journal:
                _log.error(
                    "stepwatch: rank %d goes on without a journal: %s", self.comm.rank, error
                )
            self._has_journal = False

    def is_due(self) -> bool:
        """Tell whether a periodic one should be written now."""
        step = self.progress.next_step
        if self.every is None or step in self.progress.history:
            return False
        return self._is_overdue or step % self.every == 0

    def may_save(self, non_finite: str | None) -> bool:
        """Agree with all ranks on whether the state is fit for a checkpoint."""
        (finder,) = self.comm.all_max([self.comm.rank if non_finite else -1], self.timeout)
        if finder == self.comm.rank:
            self._give_up(f"{non_finite} is not finite on rank {finder}")
        if finder >= 0:
            self._is_overdue = False
            return False
        self._is_overdue |= not self.replicas.is_proven
        return self.replicas.is_proven

    def _give_up(self, cause: object) -> None:
        _log.error("stepwatch: no checkpoint at step %d: %s", self.progress.next_step, cause)

    def save(self) -> None:
        """Write this rank's part of a periodic checkpoint."""
        progress, step = self.progress, self.progress.next_step
        self._has_failed = False
        try:
            self.checkpoints.write_own(step, progress.own_state)
            if self.replicas.writes_shard:
                self.checkpoints.write_shard(step, progress.content(), self.faults.is_memory_sound)
        except OSError as error:
            if _guard.is_memory_fault(decode(error).cause):
                raise
            self._has_failed = True
            self._give_up(error)

    def confirm(self) -> None:
        """Let older checkpoints go if all ranks have saved, and else the parts of this one."""
        step, known = self.progress.next_step, self.progress.history
        (has_failed,) = self.comm.all_max([self._has_failed], self.timeout)
        self._is_overdue = False
        if not has_failed:
            known.note_saved(step, keep=self.keep)
            self.faults.have_replicas_differed = False
        if self.comm.rank != 0:
            return
        try:
            if has_failed:
                self.checkpoints.remove(step)
            elif len(known) == self.keep:
                self.checkpoints.remove_before(min(known))
        except OSError as error:
            _log.error("stepwatch: an old checkpoint cannot be removed: %s", error)

    def save_last(self, plan: Plan, recovery: Recovery | None) -> Path | None:
        """Write what this rank can of a last checkpoint. Return it once it is whole."""
        step, checkpoints = self.progress.next_step, self.checkpoints
        is_damaged = self.comm.rank in plan.damaged
        is_doubted = plan.trusted_until is not None and plan.trusted_until < step
        if step == 0:
            return None
        if step in self.progress.history and not is_doubted:
            self.distrust_after(plan.trusted_until, and_present=False)
            return checkpoints.path(step)
        checksums, is_fit = self._inspect(is_damaged=is_damaged)
        self.distrust_after(plan.trusted_until, and_present=False)
        if not is_fit or not self._has_all_shards(plan):
            # What a victim has written of this step may hold its error.
            if is_doubted and checkpoints.is_whole(step):
                checkpoints.distrust([step])
            return None
        if not self.faults.doubts_buffers:
            checkpoints.write_own(step, self.progress.own_state | {"checksums": checksums})
        if not is_damaged:
            more = [dataclasses.replace(recovery, checkpoint_step=step)] if recovery else []
            content, is_sound = self.progress.content(*more), self.faults.is_memory_sound
            if is_doubted and checkpoints.shard_path(step).exists():
                checkpoints.write_shard(step, content, is_sound)
            checkpoints.ensure_shard(step, content, is_sound)
        return checkpoints.path(step) if checkpoints.becomes_whole(step) else None

    def _has_all_shards(self, plan: Plan) -> bool:
        dead = {rank for rank, cause in plan.causes.items() if cause is Cause.process_lost}
        sets, lost = self.replicas.sets, dead | plan.damaged
        left = {one for rank, one in enumerate(sets) if rank not in lost}
        return left == set(sets)

    def _inspect(self, *, is_damaged: bool) -> tuple[Checksums | None, bool]:
        """Return this rank's checksums, and whether the state is fit to be saved."""
        shared, checksums, flaw = self.training.shared, None, None
        try:
            if not is_damaged:
                self.training.restore(self.progress.own_state)
                checksums = shared.checksums(only_trained=True) if self.replicas.has_peers else {}
                name = self.training.find_non_finite()
                flaw = name and f"{name} is not finite"
        except RuntimeError as error:
            flaw = str(error)
        is_fit = not flaw
        try:
            difference = self.replicas.compare(checksums)
            is_fit = not self.comm.all_max([bool(flaw or difference)], self.timeout)[0]
            flaw = flaw or (difference and difference.text)
        except CommunicationError:
            pass
        if is_fit and not self.replicas.is_proven:
            is_fit, flaw = False, "the replicas have not been compared after an update yet"
        if flaw:
            self._give_up(flaw)
        return checksums, is_fit

    def distrust_after(self, last: int | None, *, and_present: bool) -> None:
        """Keep a restart from resuming the checkpoints that may hold an error."""
        if last is None:
            return
        present = {self.progress.next_step}
        steps = set(self.progress.history) - present | (present if and_present else set())
        suspect = sorted(step for step in steps if step > last)
        self.checkpoints.distrust(suspect)
        for step in suspect:
            if self.comm.rank == 0 and self.checkpoints.shard_path(step).exists():
                _log.error("stepwatch: %s is marked SUSPECT", self.checkpoints.path(step))

    def discard_after(self, last: int | None) -> None:
        """Put them out of the way of a job that goes on."""
        if last is None:
            return
        later = [step for step in self.progress.history if step > last]
        self.progress.history.forget(later)
        self._is_overdue |= bool(later)
        if self.comm.rank == 0:
            # The present one may have been written, and not confirmed.
            for step in {*later, self.progress.next_step}:
                if step > last:
                    self.checkpoints.set_aside(step)

    def go_back(self, step: int) -> None:
        """Load a checkpoint that this job has written or resumed."""
        self.progress.load(self.checkpoints, step)
        self._is_overdue = False
