"""How far the job has got, and going back to a checkpoint."""

from __future__ import annotations

import dataclasses
import logging
from typing import Any

from stepwatch.repair import Recovery
from stepwatch.torch._guard import checkpoint_files, replicas
from stepwatch.torch._guard.checkpoint_files import DamagedError
from stepwatch.torch._guard.checkpoint_history import CheckpointHistory
from stepwatch.torch._guard.checkpoints import Checkpoints
from stepwatch.torch._guard.faults import Faults
from stepwatch.torch._guard.training import Training

_log = logging.getLogger("stepwatch")


class Progress:
    """One rank's view, which needs no other rank."""

    def __init__(
        self, rank: int, training: Training, faults: Faults, history: CheckpointHistory
    ) -> None:
        self._rank = rank
        self._training = training
        self._faults = faults
        self.history = history
        self.next_step = 0
        # As the last completed step left it.
        self.own_state = training.own.take()
        self.recoveries: list[Recovery] = []

    def content(self, *more: Recovery) -> dict[str, Any]:
        """Return what goes into a shard."""
        return self._training.shared.describe(with_tensors=True) | {
            "recoveries": [dataclasses.asdict(one) for one in (*self.recoveries, *more)],
            "identity": self._training.identity,
            "writer": self._rank,
        }

    def load(self, checkpoints: Checkpoints, step: int) -> None:
        """Go to a checkpoint, or raise DamagedError."""
        self.adopt(checkpoints, step, checkpoint_files.read_shard(checkpoints.shard_path(step)))

    def adopt(self, checkpoints: Checkpoints, step: int, content: dict[str, Any]) -> None:
        """Do the same with a shard that has been read."""
        training, path = self._training, checkpoints.shard_path(step)
        own = checkpoints.read_own(step)
        try:
            if content["step"] != step:
                raise ValueError(f"it is of step {content['step']}")
            training.shared.load(content)
            training.restore(own or training.own.take())
        except Exception as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path}: cannot be loaded: {cause}") from error
        if name := training.find_non_finite():
            raise DamagedError(f"{path}: cannot be resumed: {name} is not finite")
        # The ranks of a broken job could not compare their state before they saved it.
        if own and (held := own.get("checksums")):
            saved = training.shared.checksums(only_trained=True)
            if name := replicas.first_difference(held, saved):
                raise DamagedError(
                    f"{path}: cannot be resumed: rank {self._rank} had another {name}"
                )
        self.next_step = step
        self.own_state = training.own.take() | {
            "gaps_with_draws": (own or {}).get("gaps_with_draws", 0)
        }
        self._faults.note_loading()
        self.history.note_loaded(step)
        training.user_loop.note_loading(step)
        if own is None:
            _log.warning(
                "stepwatch: %s has nothing of rank %d: it keeps its present random state "
                "and `state`, and takes a replica's buffers",
                checkpoints.path(step),
                self._rank,
            )
