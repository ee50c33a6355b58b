"""The order of a step: passes, vote, update, vote, and now and then a check and a checkpoint."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from stepwatch import _recorder
from stepwatch.torch._guard.drill import Drills
from stepwatch.torch._guard.faults import Faults, Stage
from stepwatch.torch._guard.own_state import Snapshot
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.recovery import Recoverer
from stepwatch.torch._guard.replicas import Checksums, Replicas
from stepwatch.torch._guard.saving import Saver
from stepwatch.torch._guard.training import Training

_Result = TypeVar("_Result")


@dataclass
class Stepper:
    """Every rank reaches the same votes, whatever befalls it in between."""

    training: Training
    faults: Faults
    drills: Drills
    progress: Progress
    replicas: Replicas
    saver: Saver | None
    recoverer: Recoverer
    # DDP sums in another order in its first step, so after a resume that is only a trial.
    must_warm_up: bool = False

    def step(self, train_step: Callable[..., _Result], *, is_user_loop: bool) -> _Result:
        """Take the next step, as often as need be."""
        progress, recoverer = self.progress, self.recoverer
        asked = None
        if is_user_loop and self.saver and not self.training.feed:
            self.training.user_loop.before_step(asked := progress.next_step, progress.own_state)
        marked = None
        while True:
            recoverer.step = step = progress.next_step
            if marked != step:
                _recorder.step(marked := step)
            start, outcome, vote_timeout = self._try_passes(train_step, step, asked)
            if recoverer.vote(vote_timeout):
                recoverer.recover(start, is_in_passes=True)
            elif self.must_warm_up:
                self.must_warm_up = False
                self.training.restore(start)
            else:
                break

        assert outcome is not None
        result, progress.own_state = outcome
        progress.next_step += 1
        self.replicas.note_update()
        self._then_vote(functools.partial(self._update, step), "update")
        while progress.next_step == step + 1 and not self._check_and_save():
            pass
        return result

    def vote(self) -> None:
        """Deal with faults between two steps."""
        if self.recoverer.vote():
            # The user's loop may have moved on since the step, but the buffers may be lost.
            own = self.training.own.take(buffers_of=self.progress.own_state)
            self.recoverer.recover(own, is_in_passes=False)

    def _try_passes(
        self, train_step: Callable[..., _Result], step: int, asked: int | None
    ) -> tuple[Snapshot, tuple[_Result, Snapshot] | None, float | None]:
        """Return the rank's own state before, the result and that state after, and a time-out."""
        training, start = self.training, self.progress.own_state
        try:
            training.begin_step(step)
            self.faults.guard(training.shared.host_ranges())
            taken = training.own.take()
            start = taken if self.faults.is_memory_sound() else training.own.take(buffers_of=start)
            watching = (
                contextlib.nullcontext()
                if asked is None
                else training.user_loop.around_passes(step, asked, self.progress.history)
            )
            with watching, self.drills.around_passes(step):
                result = training.compute(train_step, step)
            end = training.own.take() | {"gaps_with_draws": training.user_loop.gaps_with_draws}
            if self.saver:
                self.saver.journal(end)
            return start, (result, end), None
        except BaseException as error:
            if not self.recoverer.note(error, "passes"):
                return start, None, None
        replay_collectives = functools.partial(training.replay_collectives, train_step, step, start)
        return start, None, self.recoverer.release_peers(replay_collectives)

    def _update(self, step: int) -> None:
        self.training.update(halfway=lambda: self.drills.strike(step, "update"))
        self.drills.strike(step, "after-update")

    def _check_and_save(self) -> bool:
        """Do what is due of either. Return False if a recovery came between."""
        saver = self.saver if self.saver and self.saver.is_due() else None
        if not saver and not self.replicas.is_check_due:
            return True
        checksums: Checksums | None = None
        non_finite = None

        def inspect() -> None:
            nonlocal checksums, non_finite
            self.training.shared.check_is_plain()
            checksums = self.training.shared.checksums() if self.replicas.has_peers else None
            non_finite = self.training.find_non_finite() if saver else None

        if self._then_vote(inspect, "other"):
            return False
        if self.recoverer.find_difference(checksums):
            self.recoverer.recover(self.progress.own_state, is_in_passes=False)
            return False
        self.replicas.note_agreement()
        if saver and saver.may_save(non_finite):
            if self._then_vote(saver.save, "other"):
                return False
            saver.confirm()
        return True

    def _then_vote(self, work: Callable[[], None], stage: Stage) -> bool:
        """Do work that needs no peer, and tell whether a recovery followed."""
        is_damaged = False
        try:
            work()
        except BaseException as error:
            is_damaged = self.recoverer.note(error, stage)
        if is_damaged:
            self.recoverer.release_peers()
        has_reports = self.recoverer.vote()
        if has_reports:
            self.recoverer.recover(self.progress.own_state, is_in_passes=False)
        return has_reports
