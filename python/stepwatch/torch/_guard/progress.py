"""How far the job has got, and its checkpoints of that."""

from __future__ import annotations

import dataclasses
import logging
from pathlib import Path
from typing import Any

from stepwatch import repair
from stepwatch.repair import NeedsCheckpoint, Recovery
from stepwatch.torch._guard.checkpoints import Checkpoints
from stepwatch.torch._guard.faults import NO_CHECKPOINT, Faults
from stepwatch.torch._guard.state import Snapshot
from stepwatch.torch._guard.training import Training

_log = logging.getLogger("stepwatch")


class Progress:
    """Without `checkpoints`, nothing is saved."""

    def __init__(
        self,
        rank: int,
        training: Training,
        faults: Faults,
        checkpoints: Checkpoints | None,
        every: int | None,
        keep: int,
    ) -> None:
        self._rank = rank
        self._training = training
        self._faults = faults
        self._checkpoints = checkpoints
        self._every, self._keep = every, keep
        self._has_lost_latest = False
        self.next_step = 0
        # As the last completed step left it.
        self.own_state = training.own.take()
        self.recoveries: list[Recovery] = []

    def journal(self, snapshot: Snapshot) -> None:
        """Keep what the step under way leaves of this rank's own state, in case the rank dies."""
        if self._checkpoints:
            self._checkpoints.journal(self.next_step + 1, snapshot)

    def _content(self, *more: Recovery) -> dict[str, Any]:
        history = [dataclasses.asdict(one) for one in (*self.recoveries, *more)]
        return self._training.shared.describe(with_tensors=True) | {"recoveries": history}

    def is_checkpoint_due(self) -> bool:
        """Tell whether a periodic one should be written now."""
        if self._every is None or self.next_step in self._faults.checkpoints:
            return False
        return self._has_lost_latest or self.next_step % self._every == 0

    def save(self) -> None:
        """Write this rank's part of a periodic checkpoint."""
        assert self._checkpoints
        self._checkpoints.write_own(self.next_step, self.own_state)
        if self._faults.writes_shard:
            self._checkpoints.write_shard(
                self.next_step, self._content(), self._faults.is_memory_sound
            )

    def confirm(self) -> None:
        """Note that all ranks have saved without a fault, and let older checkpoints go."""
        assert self._checkpoints
        known = self._faults.checkpoints
        known[self.next_step], self._has_lost_latest = repair.now(), False
        for step in sorted(known)[: -self._keep]:
            del known[step]
        if self._rank == 0 and len(known) == self._keep:
            self._checkpoints.remove_before(min(known))

    def save_last(
        self, recovery: Recovery | None, trusted_until: int | None, *, is_damaged: bool
    ) -> Path | None:
        """Write what this rank can of a last checkpoint. Return it if its shard is there."""
        step = self.next_step
        if not self._checkpoints or step == 0:
            return None
        self.distrust_after(trusted_until, and_present=False)
        if not self._faults.doubts_buffers:
            self._checkpoints.write_own(step, self.own_state)
        if is_damaged:
            return None
        self._training.restore(self.own_state)
        more = [dataclasses.replace(recovery, checkpoint_step=step)] if recovery else []
        content, is_sound = self._content(*more), self._faults.is_memory_sound
        # What a victim has written of this step may hold its error.
        if trusted_until is not None and trusted_until < step and self._checkpoints.has_shard(step):
            self._checkpoints.write_shard(step, content, is_sound)
        return (
            self._checkpoints.path(step)
            if self._checkpoints.ensure_shard(step, content, is_sound)
            else None
        )

    def distrust_after(self, last: int | None, *, and_present: bool) -> None:
        """Keep a restart from resuming the checkpoints that may hold an error."""
        if self._checkpoints and last is not None:
            present = {self.next_step}
            steps = self._faults.checkpoints.keys() - present | (present if and_present else set())
            suspect = sorted(step for step in steps if step > last)
            self._checkpoints.distrust(suspect)
            for step in suspect:
                if self._rank == 0 and self._checkpoints.has_shard(step):
                    _log.error("stepwatch: %s is marked SUSPECT", self._checkpoints.path(step))

    def discard_after(self, last: int | None, *, is_resume: bool = False) -> None:
        """Put them out of the way of a job that goes on."""
        if self._checkpoints and last is not None:
            known = self._faults.checkpoints
            self._faults.checkpoints = {step: known[step] for step in known if step <= last}
            self._has_lost_latest |= len(self._faults.checkpoints) < len(known)
            if self._rank == 0:
                self._checkpoints.set_aside_after(last)
                if is_resume and last == NO_CHECKPOINT and self._checkpoints.has_set_aside():
                    _log.warning(
                        "stepwatch: %s has no whole checkpoint: starting at step 0",
                        self._checkpoints.folder,
                    )

    def find_latest(self) -> int:
        """Return the step to resume at. Raise if there are only checkpoints that are suspect."""
        assert self._checkpoints
        step, is_trusted = self._checkpoints.find_latest()
        if step is not None and not is_trusted:
            path = self._checkpoints.path(step)
            raise NeedsCheckpoint(
                Recovery(step, {}, "stopped", 0, "suspect_checkpoint", detail=str(path))
            )
        return NO_CHECKPOINT if step is None else step

    def load(self, step: int, *, is_resume: bool = False) -> None:
        """Go to a checkpoint."""
        assert self._checkpoints
        with self._checkpoints.reading_shard(step) as content:
            self._training.shared.load(content)
            if is_resume:
                self.recoveries[:] = [Recovery(**one) for one in content["recoveries"]]
            own = self._checkpoints.read_own(step)
            self._training.restore(own or self._training.own.take())
        self.next_step, self.own_state = step, self._training.own.take()
        self._faults.note_loading(step)
        self._has_lost_latest = False
        if own is None:
            _log.warning(
                "stepwatch: %s has nothing of rank %d: it keeps its present random state "
                "and `state`, and takes a replica's buffers",
                self._checkpoints.path(step),
                self._rank,
            )
        elif is_resume:
            # It may have come from the journal, which moves on.
            self._checkpoints.write_own(step, own)
