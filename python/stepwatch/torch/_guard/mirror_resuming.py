"""Takes a restarted job to the state in its mirror, unless that could be stale or another's."""

from __future__ import annotations

import contextlib
import functools
import json
import logging
import secrets
from dataclasses import dataclass
from typing import Any

from stepwatch.repair import Recovery
from stepwatch.torch._guard import identity, plain
from stepwatch.torch._guard.checkpoints import Checkpoints
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.mirror.finding import Stamp
from stepwatch.torch._guard.mirroring import Mirroring
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.report import NO_CHECKPOINT
from stepwatch.torch._guard.training import Training

_log = logging.getLogger("stepwatch")


@dataclass
class MirrorResumer:
    """A version says in its notes where it comes from, which is `Progress.origin`.

    `token` is also in the checkpoints' folder, and any job there that starts without the mirror
    renews it. So the mirror is disowned when the folder is removed, or has been used in between.
    `run` is the mark of its checkpoints, and `is_separate` that its replicas turned out to be none.
    `is_followed` is that its loop takes the step from the guard, and so can jump. `is_finite`
    is that the step before it had a finite loss and finite gradients.
    """

    comm: Communicator
    training: Training
    progress: Progress
    mirroring: Mirroring
    checkpoints: Checkpoints | None
    resumed: Stamp | None = None
    _token: str | None = None

    def resume(self, checkpoint: int = NO_CHECKPOINT) -> bool:
        """Tell whether it has. `checkpoint` is the latest that the job could resume instead."""
        mirror = self.mirroring.mirror
        if self.mirroring.is_wanted is False or self.comm.all_max([not self.training.identity])[0]:
            return False
        if self.checkpoints:
            self._token = self.comm.broadcast(self.checkpoints.read_token() or "", 0)
        finder, accepts = mirror.finder(), functools.partial(self._accepts, checkpoint)
        word = mirror.take_word()
        for stamp in finder.stamps():
            if stamp[0] < max(checkpoint, 1):
                break
            if (notes := finder.load(stamp, is_needed=True, accepts=accepts)) is not None:
                self._adopt(stamp, notes, checkpoint, word)
                return True
        return False

    def _accepts(self, checkpoint: int, notes: dict[str, Any]) -> bool:
        ours, theirs = self.training.identity, plain.loads(notes["identity"])
        if not ours or not theirs or identity.difference(ours, theirs):
            return False
        if not notes["is_finite"] or notes["shapes"] != self.training.shared.shapes():
            return False
        try:
            # Without checkpoints, `state` may hold anything, and is read by Python's own pickle.
            plain.loads(notes["own"]["others"])
        except plain.NotPlainError:
            return False
        if self.checkpoints is None:
            # Other first weights may be from a checkpoint that the program has loaded itself.
            return bool(notes["is_followed"]) and ours["weights"] == theirs["weights"]
        # Whoever removes the latest checkpoint wants the job to go back.
        is_current = notes["token"] == self._token and notes["checkpoint"] <= checkpoint
        return is_current and not identity.has_other_weights(ours, theirs)

    def _adopt(
        self, stamp: Stamp, notes: dict[str, Any], checkpoint: int, word: str | None
    ) -> None:
        progress, self.resumed = self.progress, stamp
        if notes["is_separate"]:
            self.mirroring.separate()
        progress.go_to_version(stamp[0], notes, is_redo=False)
        progress.recoveries[:] = [Recovery(**one) for one in notes["recoveries"]]
        if word is not None:
            stop = json.loads(word)
            causes = {int(rank): cause for rank, cause in stop["causes"].items()}
            progress.recoveries.append(Recovery(**stop | {"causes": causes}))
        if self.checkpoints:
            self.checkpoints.run = notes["run"]
            if checkpoint != NO_CHECKPOINT:
                progress.history.note_loaded(checkpoint)
        if self.comm.rank == 0:
            _log.warning("stepwatch: resuming at step %d, from the mirror in memory", stamp[0])

    def conclude(self) -> None:
        """Say where this job's versions come from, once it has resumed whatever it could."""
        origin, checkpoints = self.progress.origin, self.checkpoints
        origin |= {"shapes": self.training.shared.shapes(), "is_followed": bool(self.training.feed)}
        if checkpoints is None:
            return
        if self.resumed is None:
            self._token = self.comm.broadcast(secrets.token_hex(16), 0)
            # Where that fails, no restart will accept this job's mirror.
            with contextlib.suppress(OSError):
                if self.comm.rank == 0:
                    checkpoints.write_token(self._token)
        origin |= {"token": self._token, "run": checkpoints.run}
