"""The order of a step: passes, vote, update, vote, and now and then a check and a checkpoint."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from stepwatch import _guard, _recorder
from stepwatch._guard import Cause
from stepwatch.repair import Outcome, Recovery
from stepwatch.torch._guard.drill import Drills
from stepwatch.torch._guard.faults import Fault, Faults, Stage
from stepwatch.torch._guard.mirroring import Mirroring
from stepwatch.torch._guard.own_state import Snapshot
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.recovery import Recoverer
from stepwatch.torch._guard.replicas import Checksums, Replicas
from stepwatch.torch._guard.reruns import Reruns
from stepwatch.torch._guard.saving import Saver
from stepwatch.torch._guard.training import Training
from stepwatch.torch._guard.watchdog import Watchdog

_Result = TypeVar("_Result")


@dataclass
class Stepper:
    """Every rank reaches the same votes, whatever befalls it in between."""

    training: Training
    faults: Faults
    drills: Drills
    progress: Progress
    replicas: Replicas
    mirroring: Mirroring
    saver: Saver | None
    recoverer: Recoverer
    reruns: Reruns
    watchdog: Watchdog
    # DDP sums in another order in its first step, so after a resume that is only a trial.
    must_warm_up: bool = False
    # For an adapter. It gets the step that is about to run, which may be an earlier one by now.
    before_passes: Callable[[int], None] = lambda _: None

    def step(self, train_step: Callable[..., _Result], *, is_user_loop: bool) -> _Result:
        """Take the next step, as often as need be."""
        progress, recoverer = self.progress, self.recoverer
        asked = None
        self.mirroring.begin()
        if is_user_loop and not self.training.feed and (self.saver or self.mirroring.mirror.is_on):
            self.training.user_loop.before_step(asked := progress.next_step, progress.own_state)
        while True:
            result, progress.own_state = self._get_through_passes(train_step, asked)
            step = progress.next_step
            progress.next_step += 1
            recoverer.has_undone_step = False
            self.replicas.note_update(progress.next_step)
            progress.is_in_update = True
            self._then_vote(functools.partial(self._update, step, is_user_loop), "update")
            progress.is_in_update = False
            while progress.next_step == step + 1 and not self._check_and_save():
                pass
            if not recoverer.has_undone_step:
                progress.step_start = None
                return result

    def vote(self) -> None:
        """Deal with faults between two steps."""
        if self.recoverer.vote():
            # The user's loop may have moved on since the step, but the buffers may be lost.
            own = self.training.own.take(buffers_of=self.progress.own_state)
            self.recoverer.recover(own, is_in_passes=False)

    def note_own_state(self) -> None:
        """Count what this rank has done since the last step as a part of that step."""
        self.progress.own_state = own = self.progress.take_own_state()
        if self.saver and self.replicas.exist:
            self.saver.journal(self.progress.next_step, own)

    def finish(self, *, keeps_mirror: bool = False) -> None:
        """Come to rest, together with all ranks."""
        self.collect_checkpoint(waits=True)
        self.mirroring.mirror.close(is_needed=keeps_mirror)

    def _get_through_passes(
        self, train_step: Callable[..., _Result], asked: int | None
    ) -> tuple[_Result, Snapshot]:
        """Return the result of the run that counts, and the rank's own state after it."""
        recoverer, marked = self.recoverer, None
        while True:
            recoverer.incident.step = step = self.progress.next_step
            self.before_passes(step)
            if marked != step:
                _recorder.step(marked := step)
            start, outcome, vote_timeout = self._try_passes(train_step, step, asked)
            self.progress.step_start = start
            if recoverer.vote(vote_timeout, flag=self.reruns.has_sign):
                self.reruns.forget()
                recoverer.recover(start, is_in_passes=True)
            elif self.must_warm_up:
                self.must_warm_up = False
                self.training.restore(start)
            elif not self._must_run_again(start):
                self.progress.origin["is_finite"] = not self.reruns.is_repeating
                assert outcome is not None
                return outcome

    def _try_passes(
        self, train_step: Callable[..., _Result], step: int, asked: int | None
    ) -> tuple[Snapshot, tuple[_Result, Snapshot] | None, float | None]:
        """Return the rank's own state before, the result and that state after, and a time-out."""
        training, mirror, start = self.training, self.mirroring.mirror, self.progress.own_state
        self.progress.step_start = start
        try:
            training.user_loop.take_back_weights()
            self.reruns.prepare()
            training.begin_step(step)
            self.watchdog.begin_step(training.issued_before)
            self.faults.guard(training.shared.host_ranges())
            taken = training.own.take()
            start = taken if self.faults.is_memory_sound() else training.own.take(buffers_of=start)
            mirror.take(step, self.progress.notes)
            with self._watching(step, asked), self.drills.around_passes(step):
                result = training.compute(train_step, step)
            self.watchdog.end_passes()
            self.reruns.inspect(result)
            end = self.progress.own_state
            # Otherwise a fault in the update sends the job back to the start of the step.
            if self.replicas.exist or not mirror.is_on:
                end = self.progress.take_own_state()
                if self.saver:
                    self.saver.journal(step + 1, end)
            mirror.finish()
            return start, (result, end), None
        except BaseException as error:
            mirror.take(step, None)
            if not self.recoverer.note(error, "passes"):
                return start, None, None
        replay_collectives = functools.partial(training.replay_collectives, train_step, step, start)
        return start, None, self.recoverer.release_peers(replay_collectives)

    def _watching(self, step: int, asked: int | None) -> contextlib.AbstractContextManager[None]:
        if asked is None:
            return contextlib.nullcontext()
        targets = {*self.progress.history, *self.progress.versions.steps()}
        return self.training.user_loop.around_passes(step, asked, targets)

    def _must_run_again(self, start: Snapshot) -> bool:
        """Deal with a loss or a gradient that is not finite on some rank."""
        reruns, recoverer, is_flagged = self.reruns, self.recoverer, self.recoverer.comm.is_flagged
        if reruns.is_under_way:
            rank, text = reruns.conclude(has_repeated=is_flagged)
            self._tell_of_rerun(rank, text, "repeated" if is_flagged else "redone")
            return False
        reruns.is_repeating &= is_flagged
        if not is_flagged or reruns.is_repeating:
            return False
        recoverer.incident.begin()
        if self._find_corruption():
            recoverer.recover(start, is_in_passes=True)
        else:
            reruns.begin()
            recoverer.undo_passes(start)
        return True

    def _find_corruption(self) -> bool:
        """Report corrupt weights, which would repeat the result as bad data does."""
        comm, shared, step = self.recoverer.comm, self.training.shared, self.progress.next_step
        if self.replicas.exist and self.replicas.may_blame:
            checksums = shared.checksums(only_trained=True) if self.replicas.has_peers else None
            return self.recoverer.find_difference(checksums)
        mirror = self.mirroring.mirror
        if not mirror.is_on or self.faults.count_in(step):
            return False
        changed = comm.gather(mirror.differs_from(step), self.recoverer.timeout)
        # A forward pass that changes the weights does so on many ranks.
        if sum(changed) == 1 and changed[comm.rank]:
            text = "its weights have changed during the forward or backward pass"
            self.faults.add(Fault(Cause.corrupted, text=text, stage="passes"))
        return self.recoverer.vote(self.recoverer.timeout)

    def _tell_of_rerun(self, rank: int | None, text: str, outcome: Outcome) -> None:
        comm, incident = self.recoverer.comm, self.recoverer.incident
        (nanos,) = comm.all_max([int(incident.elapsed() * 1e9)], self.recoverer.timeout)
        causes = {} if rank is None else {rank: "non_finite"}
        recovery = Recovery(incident.step, causes, outcome, nanos / 1e9, detail=text)
        named = _guard.NO_RANK if rank is None else rank
        self.recoverer.publish(recovery, [named] if comm.rank == max(named, 0) else [])

    def _update(self, step: int, is_user_loop: bool) -> None:
        self.training.update(halfway=lambda: self.drills.strike(step, "update"))
        self.drills.strike(step, "after-update")
        if is_user_loop and self.saver and self.replicas.exist:
            self.training.user_loop.note_weights()
        if self.mirroring.mirror.is_on:
            # An optimizer may have drawn random numbers.
            self.progress.own_state = self.progress.take_own_state()

    def _check_and_save(self) -> bool:
        """Do what is due of either. Return False if a recovery came between."""
        if self.saver:
            self.collect_checkpoint(waits=self.saver.is_due())
        saver = self.saver if self.saver and self.saver.is_due() else None
        if not saver and not self.replicas.is_check_due:
            return True
        checksums: Checksums | None = None
        non_finite = None

        def inspect() -> None:
            nonlocal checksums, non_finite
            shared = self.training.shared
            shared.check_is_plain()
            checksums = shared.checksums(is_quick=True) if self.replicas.has_peers else None
            non_finite = self.training.find_non_finite() if saver else None

        if self._then_vote(inspect, "other"):
            return False
        if not self.mirroring.notice_sharding(checksums) and self.recoverer.find_difference(
            checksums
        ):
            self.recoverer.recover(self.progress.own_state, is_in_passes=False)
            return False
        self.replicas.note_agreement(self.progress.next_step)
        self.mirroring.note_agreement()
        if saver and saver.may_save(non_finite):
            if self._then_vote(self.watchdog.excusing()(saver.save), "other"):
                return False
            saver.confirm()
        elif self.replicas.exist and self.mirroring.mirror.is_on:
            return not self._then_vote(self._keep_verified, "other")
        return True

    def collect_checkpoint(self, *, waits: bool) -> None:
        """See whether the one that is written in the background is whole."""
        if self.saver and self.saver.is_writing:
            with self.watchdog.excusing():
                self.saver.collect(waits=waits)

    def _keep_verified(self) -> None:
        if not (self.saver and self.saver.is_writing):
            self.mirroring.mirror.keep(self.progress.next_step, self.progress.notes)

    def _then_vote(self, work: Callable[[], None], stage: Stage) -> bool:
        """Do work that needs no peer but in an update, and tell whether a recovery followed."""
        is_damaged = False
        try:
            work()
        except BaseException as error:
            is_damaged = self.recoverer.note(error, stage)
        timeout = None
        if is_damaged:
            # What this rank then sends spoils its peers' update, which only the mirror can undo.
            may_replay = stage == "update" and self.mirroring.mirror.is_on
            limit = self.recoverer.release_peers(
                self.training.replay_update if may_replay else None
            )
            timeout = limit if stage == "update" else None
        has_reports = self.recoverer.vote(timeout)
        if has_reports:
            self.recoverer.recover(self.progress.own_state, is_in_passes=False)
        return has_reports
