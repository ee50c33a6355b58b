"""How far the job has got, and going back to a checkpoint or a version."""

from __future__ import annotations

import dataclasses
import logging
from typing import Any

from stepwatch.repair import Recovery
from stepwatch.torch._guard import checkpoint_files, plain, replicas
from stepwatch.torch._guard.checkpoint_files import DamagedError
from stepwatch.torch._guard.checkpoint_history import CheckpointHistory, VersionHistory
from stepwatch.torch._guard.checkpoints import Checkpoints
from stepwatch.torch._guard.faults import Faults
from stepwatch.torch._guard.own_state import Snapshot
from stepwatch.torch._guard.training import Training

_log = logging.getLogger("stepwatch")


class Progress:
    """One rank's view, which needs no other rank."""

    def __init__(
        self,
        rank: int,
        training: Training,
        faults: Faults,
        history: CheckpointHistory,
        versions: VersionHistory,
    ) -> None:
        self._rank = rank
        self._training = training
        self._faults = faults
        self.history = history
        self.versions = versions
        self.next_step = 0
        # As the last completed step left it.
        self.own_state = training.own.take()
        # From the start of a step until it is handed back to the caller.
        self.step_start: Snapshot | None = None
        self.is_in_update = False
        self.recoveries: list[Recovery] = []
        # What a restart needs in order to tell whether a version is its own. See MirrorResumer.
        self.origin: dict[str, Any] = {"is_separate": False, "is_finite": True}
        self._identity = plain.dumps(training.identity)

    def take_own_state(self) -> Snapshot:
        """Return the present one, as a step leaves it."""
        training = self._training
        return training.own.take() | {"gaps_with_draws": training.user_loop.gaps_with_draws}

    def notes(self) -> dict[str, Any]:
        """Return what goes into a version, besides the shared state."""
        return self.origin | {
            "own": self.own_state,
            "recoveries": [vars(one) for one in self.recoveries],
            "identity": self._identity,
            "checkpoint": max(self.history, default=-1),
        }

    def go_to_version(self, step: int, notes: dict[str, Any], *, is_redo: bool) -> None:
        """Go there, once its shared state is loaded. To redo is to run the present step again."""
        own = self.step_start if is_redo else notes["own"]
        assert own is not None
        self._training.restore(own)
        self.next_step, self.own_state = step, notes["own"]
        self._faults.note_loading()
        if not is_redo:
            self.step_start = None
            self._training.user_loop.note_loading(step)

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
        self.step_start = None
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
