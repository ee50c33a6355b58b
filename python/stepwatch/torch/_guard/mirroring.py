"""Decides whether a job has a mirror."""

from __future__ import annotations

import logging
from dataclasses import dataclass

from stepwatch.torch._guard.checkpoints import Checkpoints
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.mirror.finding import Stamp
from stepwatch.torch._guard.mirror.mirror import Mirror
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.replicas import Checksums, Replicas
from stepwatch.torch._guard.training import Training

_log = logging.getLogger("stepwatch")


@dataclass
class Mirroring:
    """By default it has one if some rank has no replica.

    Whether an optimizer shares its state out, as distributed Muon does, shows only once it has
    updated. So one that might has a mirror until then, where that fits.
    """

    comm: Communicator
    replicas: Replicas
    training: Training
    progress: Progress
    mirror: Mirror
    checkpoints: Checkpoints | None
    # None leaves it to the job.
    is_wanted: bool | None
    # Whether the guard has worked the replicas out, and so may have been wrong.
    may_separate: bool
    _is_on_trial: bool = False
    _has_given_up: bool = False

    def begin(self, resumed: Stamp | None = None) -> None:
        """Turn it on if the job needs it, together with all ranks."""
        if self.mirror.is_on or self._has_given_up:
            return
        is_needed = self.is_wanted or (self.is_wanted is None and self.replicas.has_lone_rank)
        if not is_needed and self.is_wanted is None and self._may_be_sharded():
            self._is_on_trial = self.training.may_share_out_state
        if not is_needed and not self._is_on_trial:
            self._has_given_up = True
            self.mirror.close(is_needed=False)
            return
        obstacle = self.mirror.open(resumed=resumed)
        self._has_given_up = obstacle is not None
        if obstacle and self.is_wanted:
            raise MemoryError(f"the guard cannot keep a mirror: {obstacle}")
        if obstacle and is_needed and self.comm.rank == 0:
            _log.error(
                "stepwatch: the job goes on without a mirror, so a fault sends it back to its "
                "last checkpoint: %s",
                obstacle,
            )

    def _may_be_sharded(self) -> bool:
        return self.may_separate and self.replicas.exist and not self.replicas.has_survived_exchange

    def separate(self) -> None:
        """Take each rank for its own only replica."""
        sets = list(range(self.comm.size))
        self.replicas.regroup(sets)
        self.progress.origin["is_separate"] = True
        if self.checkpoints:
            self.checkpoints.regroup(sets)
        self._is_on_trial = self._has_given_up = False

    def notice_sharding(self, checksums: Checksums | None) -> bool:
        """Tell whether the update has kept the weights equal with other state on each rank."""
        replicas, comm = self.replicas, self.comm
        if replicas.has_survived_exchange or not replicas.exist:
            return False
        if not comm.all_max([self.training.update_communicates])[0]:
            return False
        if replicas.compare(checksums) is None:
            replicas.has_survived_exchange = not replicas.is_copied
            return False
        if not self.may_separate or replicas.compare(self.training.shared.weights_checksums()):
            return False
        self.separate()
        self.begin()
        return True

    def note_agreement(self) -> None:
        """End a trial once the optimizer has state, which has been the same on all replicas."""
        if self._is_on_trial and self.comm.all_max([self.training.shared.has_optimizer_state()])[0]:
            self._is_on_trial, self._has_given_up = False, True
            self.mirror.close(is_needed=False)
