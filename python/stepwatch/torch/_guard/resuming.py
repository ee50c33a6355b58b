"""Takes a new job to the latest state that all its ranks can use, in the mirror or on disk."""

from __future__ import annotations

import enum
import logging
from collections.abc import Callable
from dataclasses import dataclass

from stepwatch.repair import NeedsCheckpoint, Recovery
from stepwatch.torch._guard import checkpoint_files, identity
from stepwatch.torch._guard.checkpoint_files import DamagedError
from stepwatch.torch._guard.checkpoints import Checkpoints
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.mirror_resuming import MirrorResumer
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.replicas import Replicas
from stepwatch.torch._guard.report import NO_CHECKPOINT
from stepwatch.torch._guard.training import Training

_log = logging.getLogger("stepwatch")


class _Outcome(enum.IntEnum):
    DONE = 0
    DAMAGED = 1
    REFUSED = 2


@dataclass
class Resumer:
    """It changes nothing in the folder until a checkpoint has loaded, or there is none."""

    comm: Communicator
    replicas: Replicas
    training: Training
    progress: Progress
    checkpoints: Checkpoints
    from_mirror: MirrorResumer
    takes_other_run: bool
    _is_other_run: bool = False

    def resume(self, keep: int) -> bool:
        """Tell whether it has. Raise if there are checkpoints, but none to resume."""
        checkpoints, comm = self.checkpoints, self.comm
        whole: list[int] = []
        mirroring = self.from_mirror.mirroring
        may_separate = mirroring.may_separate and self.replicas.exist
        if may_separate and self._from_rank_0(checkpoints.has_shard_for_each_rank()):
            mirroring.separate()
        self._together(lambda: whole.extend(checkpoints.whole_steps()))
        latest = self._from_rank_0(next(filter(checkpoints.is_trusted, whole), NO_CHECKPOINT))
        if self.from_mirror.resume(latest):
            self._together(lambda: checkpoints.set_aside_after(latest) if comm.rank == 0 else None)
            return True
        candidates = filter(checkpoints.is_trusted, whole)
        damage = None
        while (step := self._from_rank_0(next(candidates, NO_CHECKPOINT))) != NO_CHECKPOINT:
            if not (error := self._together(lambda: self._load(step))):
                break
            damage = damage or error
            self.progress.history.forget([step])
        else:
            if damage:
                raise damage
            if (latest := self._from_rank_0(max(whole, default=NO_CHECKPOINT))) != NO_CHECKPOINT:
                path = str(checkpoints.path(latest))
                raise NeedsCheckpoint(
                    Recovery(latest, {}, "stopped", 0, "suspect_checkpoint", detail=path)
                )
        if step != NO_CHECKPOINT:
            run = self._from_rank_0(checkpoints.run_of(step) or 0)
            # Under a mark of its own, it will never remove the checkpoints that it found.
            if not comm.all_max([self._is_other_run])[0]:
                checkpoints.run = run or checkpoints.run
            self._agree_on_position(step)
        # Every stop adds one, also where there are no periodic ones to rotate.
        oldest = min([one for one in whole if one <= step][:keep], default=0)
        self._together(lambda: self._make_room(oldest, step) if comm.rank == 0 else None)
        return step != NO_CHECKPOINT

    def _from_rank_0(self, value: int) -> int:
        # A network file system may show the ranks different things.
        return self.comm.all_max([value if self.comm.rank == 0 else NO_CHECKPOINT])[0]

    def _together(self, work: Callable[[], object]) -> Exception | None:
        """Do it on all ranks. Return the error if one has found damage, and raise any other."""
        outcome, error = _Outcome.DONE, None
        try:
            work()
        except (OSError, ValueError) as raised:
            is_damage = isinstance(raised, DamagedError)
            outcome, error = _Outcome.DAMAGED if is_damage else _Outcome.REFUSED, raised
        outcomes = self.comm.gather(outcome)
        gravest = max(outcomes)
        finder = outcomes.index(gravest)
        if gravest == _Outcome.DONE:
            return None
        text = self.comm.broadcast(str(error), finder)
        error = error if error and outcome == gravest else ValueError(text)
        if gravest == _Outcome.REFUSED:
            raise error
        if self.comm.rank == finder:
            _log.error("stepwatch: %s", text)
        return error

    def _load(self, step: int) -> None:
        path = self.checkpoints.shard_path(step)
        content = checkpoint_files.read_shard(path)
        # A model's settings may include its rank, so only the rank that wrote them compares.
        theirs, ours = content.get("identity"), self.training.identity
        self._is_other_run = False
        writer = content.get("writer", 0)
        compares = (
            writer == self.comm.rank if writer < self.comm.size else self.replicas.writes_shard
        )
        if theirs and ours and compares:
            difference = identity.difference(ours, theirs)
            if difference and not self.takes_other_run:
                raise ValueError(
                    f"{path}: it is another run's: {difference}. Give this run a checkpoint_dir "
                    "of its own, or pass resume_other_run=True to go on from that one"
                )
            self._is_other_run = bool(difference) or identity.has_other_weights(ours, theirs)
        self.progress.adopt(self.checkpoints, step, content)
        self.progress.recoveries[:] = [Recovery(**one) for one in content["recoveries"]]
        if self._is_other_run:
            _log.warning(
                "stepwatch: the job goes on from the weights in %s, though that run began with "
                "other weights or settings. Its checkpoints will not be removed",
                path.parent,
            )

    def _agree_on_position(self, step: int) -> None:
        feed = self.training.feed
        is_lost = bool(feed and feed.is_collective and feed.state_dict()["batches"] != step)
        if self.comm.all_max([is_lost])[0] and feed:
            feed.forget(step)

    def _make_room(self, oldest: int, step: int) -> None:
        self.checkpoints.remove_before(oldest)
        self.checkpoints.set_aside_after(step)
        if step != NO_CHECKPOINT:
            _log.warning("stepwatch: resuming at step %d", step)
        elif self.checkpoints.has_set_aside():
            _log.warning(
                "stepwatch: %s has no whole checkpoint: starting at step 0", self.checkpoints.folder
            )
