"""What is saved when. Only state that is finite and the same on all replicas is."""

from __future__ import annotations

import dataclasses
import functools
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stepwatch import _guard
from stepwatch._guard import Cause, Plan
from stepwatch._update_times import now
from stepwatch.repair import Recovery
from stepwatch.torch._guard import background, plain, tensors
from stepwatch.torch._guard.channel import CommunicationError
from stepwatch.torch._guard.checkpoints import Checkpoints
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.faults import Faults, decode
from stepwatch.torch._guard.mirror.mirror import Mirror
from stepwatch.torch._guard.mirror.versions import Version
from stepwatch.torch._guard.own_state import Snapshot
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.replicas import Checksums, Replicas
from stepwatch.torch._guard.training import Training

_log = logging.getLogger("stepwatch")


def _content_of(version: Version, owner: int, *more: Recovery) -> dict[str, Any]:
    return version.describe() | {
        "recoveries": [*version.notes["recoveries"], *map(dataclasses.asdict, more)],
        "identity": plain.loads(version.notes["identity"]),
        "writer": owner,
    }


@dataclass
class Saver:
    """Writes periodic checkpoints, the journal and a last checkpoint.

    With a mirror, a periodic one is written from there while the job goes on.
    """

    comm: Communicator
    replicas: Replicas
    training: Training
    faults: Faults
    progress: Progress
    mirror: Mirror
    checkpoints: Checkpoints
    every: int | None
    keep: int
    timeout: float
    # One was discarded or put off, so the next is due whatever the step.
    _is_overdue: bool = False
    _has_failed: bool = False
    _has_journal: bool = True
    # What `save` has left for the background, and the job that `confirm` has started for it.
    _write: Callable[[], None] | None = None
    _writer: background.Job | None = None
    # The step that not all ranks are known to have written, and when its state was taken.
    _pending: tuple[int, int] | None = None

    @property
    def is_writing(self) -> bool:
        """Whether a periodic one is under way on some rank."""
        return self._pending is not None

    def journal(self, step: int, snapshot: Snapshot) -> None:
        """Keep this rank's own state before a step, in case the rank dies."""
        try:
            self.checkpoints.journal(step, snapshot)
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
        if self.every is None or step in self.progress.history or step == self._pending_step():
            return False
        return self._is_overdue or step % self.every == 0

    def _pending_step(self) -> int | None:
        return self._pending[0] if self._pending else None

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

    def _give_up(self, cause: object, step: int | None = None) -> None:
        step = self.progress.next_step if step is None else step
        _log.error("stepwatch: no checkpoint at step %d: %s", step, cause)

    def save(self) -> None:
        """Write this rank's part of a periodic checkpoint, or copy it for `confirm` to write."""
        progress, step = self.progress, self.progress.next_step
        self._has_failed, self._write = False, None
        if version := self.mirror.keep(step, progress.notes):
            content = functools.partial(_content_of, version, self.comm.rank)
            self._write = functools.partial(self._try, step, progress.own_state, content, None)
        else:
            self._try(step, progress.own_state, progress.content, self.faults.is_memory_sound)

    def _try(
        self,
        step: int,
        own: Snapshot,
        content: Callable[[], dict[str, Any]],
        is_sound: Callable[[], bool] | None,
    ) -> None:
        """`is_sound` is for live state, whose memory may fail while it is read."""
        try:
            self.checkpoints.write_own(step, own)
            if self.replicas.writes_shard:
                self.checkpoints.write_shard(step, content(), is_sound or (lambda: True))
        except OSError as error:
            if is_sound and _guard.is_memory_fault(decode(error).cause):
                raise
            self._has_failed = True
            self._give_up(error, step)

    def confirm(self) -> None:
        """Go on with it, since a vote has shown that no rank had a fault."""
        self._pending, self._is_overdue = (self.progress.next_step, now()), False
        self._writer, self._write = self._write and background.start(self._write), None
        if not self.mirror.is_on:
            self.collect(waits=True)

    def wait_for_writer(self) -> None:
        """Return when this rank's part of the pending one is written."""
        writer, self._writer = self._writer, None
        if writer is not None and (error := writer.exception()):
            self._has_failed = True
            self._give_up(error, self._pending_step())

    def collect(self, *, waits: bool) -> None:
        """Let older checkpoints go once all ranks have saved, or this one if a rank has failed."""
        if self._pending is None:
            return
        if waits or (self._writer and self._writer.done()):
            self.wait_for_writer()
        is_busy, has_failed = self.comm.all_max([self._writer is not None, self._has_failed])
        if is_busy:
            return
        (step, time), self._pending, known = self._pending, None, self.progress.history
        if not has_failed:
            known.note_saved(step, time, keep=self.keep)
        if self.comm.rank != 0:
            return
        try:
            if has_failed:
                self.checkpoints.remove(step)
            elif len(known) == self.keep:
                self.checkpoints.remove_before(min(known))
        except OSError as error:
            _log.error("stepwatch: an old checkpoint cannot be removed: %s", error)

    def save_last_from_mirror(self, plan: Plan, recovery: Recovery | None) -> int | None:
        """Write the latest version that all ranks have, and return its step once it is whole.

        Each rank that is left writes what its host holds of the ranks that are gone.
        """
        self.distrust_after(plan.trusted_until, and_present=True)
        for step in filter(None, self.mirror.steps()):
            if step in self.progress.history and self.checkpoints.is_trusted(step):
                return step
            versions = self.mirror.on_host(step)
            if not versions.keys() >= set(self.comm.local_ranks):
                continue
            more = [dataclasses.replace(recovery, checkpoint_step=step)] if recovery else []
            for owner, version in versions.items():
                weights = (one for key, one in version.parts().items() if key[0] == "parameters")
                if not all(map(tensors.is_finite, weights)):
                    self._give_up(f"the weights of rank {owner} are not finite", step)
                    return None
                content = _content_of(version, owner, *more)
                self.checkpoints.of(owner).ensure_shard(step, content, own=version.notes["own"])
            if self.checkpoints.becomes_whole(step):
                return step
        return None

    def save_last(self, plan: Plan, recovery: Recovery | None) -> bool:
        """Write what this rank can of a last checkpoint, and tell whether it has become whole."""
        step, checkpoints = self.progress.next_step, self.checkpoints
        is_damaged = self.comm.rank in plan.damaged
        is_doubted = plan.trusted_until is not None and plan.trusted_until < step
        if step == 0:
            return False
        if step in self.progress.history and not is_doubted:
            self.distrust_after(plan.trusted_until, and_present=False)
            return True
        checksums, is_fit = self._inspect(is_damaged=is_damaged)
        self.distrust_after(plan.trusted_until, and_present=False)
        if not is_fit or not self._has_all_shards(plan):
            # What a victim has written of this step may hold its error.
            if is_doubted and checkpoints.is_whole(step):
                checkpoints.distrust([step])
            return False
        if not self.faults.doubts_buffers:
            checkpoints.write_own(step, self.progress.own_state | {"checksums": checksums})
        if not is_damaged:
            more = [dataclasses.replace(recovery, checkpoint_step=step)] if recovery else []
            content, is_sound = self.progress.content(*more), self.faults.is_memory_sound
            if is_doubted and checkpoints.shard_path(step).exists():
                checkpoints.write_shard(step, content, is_sound)
            checkpoints.ensure_shard(step, content, is_sound)
        return checkpoints.becomes_whole(step)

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
                if self.training.user_loop.has_swapped_weights():
                    flaw = "your loop has changed the weights since the last step"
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
        known = {*self.progress.history, self._pending_step() or 0}
        steps = known - present | (present if and_present else set())
        suspect = sorted(step for step in steps if step > max(last, 0))
        self.checkpoints.distrust(suspect)
        for step in suspect:
            if self.comm.rank == 0 and self.checkpoints.shard_path(step).exists():
                _log.error("stepwatch: %s is marked SUSPECT", self.checkpoints.path(step))

    def discard_after(self, last: int | None) -> None:
        """Put them out of the way of a job that goes on, together with all ranks."""
        if last is None:
            return
        later = [step for step in self.progress.history if step > last]
        if self._pending and self._pending[0] > last:
            self.wait_for_writer()
            self.comm.all_max([0])
            later.append(self._pending[0])
            self._pending = None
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
