"""The guard."""

from __future__ import annotations

import contextlib
import operator
import os
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from stepwatch import _recorder
from stepwatch._guard import Cause
from stepwatch.repair import NeedsCheckpoint, Recovery
from stepwatch.torch._guard import private, state_copy
from stepwatch.torch._guard.assembly import Options, assemble
from stepwatch.torch._guard.channel import CommunicationError
from stepwatch.torch._guard.faults import Fault
from stepwatch.torch._guard.termination import Termination
from stepwatch.torch._guard.training import Training

_TIMEOUT_SECONDS = 120.0
_HANG_SECONDS = 300.0
_LEAST_HANG_SECONDS = 1.0

_Result = TypeVar("_Result")


class Guard:
    """Runs a job's steps, and repairs a rank after a fault, from its peers or from a mirror.

    Every rank makes one, after `init_process_group`, and makes the same calls of it.
    docs/repair.md explains the arguments.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: Optimizer | Sequence[Optimizer],
        scheduler: LRScheduler | Sequence[LRScheduler] | None = None,
        *,
        loader: Iterable[Any] | None = None,
        scaler: torch.amp.GradScaler | None = None,
        max_grad_norm: float | None = None,
        state: Mapping[str, object] | None = None,
        replicated: Mapping[str, object] | None = None,
        replicas: dist.ProcessGroup | Sequence[int] | None = None,
        mirror: bool | str | os.PathLike[str] | None = None,
        compare_every: int = 100,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        checkpoint_every: int | None = None,
        keep_checkpoints: int = 2,
        resume_other_run: bool = False,
        reset_device: Callable[[], object] | None = None,
        transport: str = "auto",
        interfaces: str | Sequence[str] = (),
        timeout: float | None = None,
        hang_after: float | None = None,
    ) -> None:
        if not dist.is_initialized():
            raise RuntimeError("the guard needs a process group: call init_process_group first")
        if checkpoint_every is not None and (checkpoint_dir is None or checkpoint_every < 1):
            raise ValueError("checkpoint_every must be at least 1, and needs checkpoint_dir")
        if keep_checkpoints < 1 or not (timeout is None or 0.001 <= timeout <= 1e9):
            raise ValueError("keep_checkpoints and timeout must be positive and finite")
        if compare_every < 1 or not (hang_after is None or hang_after >= _LEAST_HANG_SECONDS):
            raise ValueError("compare_every and hang_after must be at least 1")
        self._training = training = Training(
            model,
            optimizer,
            scheduler,
            scaler,
            max_grad_norm,
            state or {},
            replicated or {},
            loader,
            reset_device,
            is_saved=checkpoint_dir is not None,
        )
        if isinstance(replicas, dist.ProcessGroup):
            replicas = dist.get_process_group_ranks(replicas)
        options = Options(
            replicas=replicas,
            wants_mirror=None if mirror is None else mirror is not False,
            mirror_root=None if mirror is None or isinstance(mirror, bool) else Path(mirror),
            compare_every=compare_every,
            checkpoint_dir=None if checkpoint_dir is None else Path(checkpoint_dir),
            checkpoint_every=checkpoint_every,
            keep_checkpoints=keep_checkpoints,
            resume_other_run=resume_other_run,
            worker=state_copy.worker_options(transport, interfaces),
            timeout=timeout or _TIMEOUT_SECONDS,
            hang_after=hang_after or max(timeout or _HANG_SECONDS, _LEAST_HANG_SECONDS),
        )
        self._stepper = stepper = assemble(model, training, options)
        self._faults, self._progress = stepper.faults, stepper.progress
        self._recoverer, self._comm = stepper.recoverer, stepper.recoverer.comm
        self._stopper = stepper.recoverer.stopper
        self._termination: Termination | None = None
        self._is_working = self._is_closed = self._is_terminated = False

    @property
    def next_step(self) -> int:
        """The number of the step that comes next. A recovery or a restart may move it."""
        self._progress.origin["is_followed"] = True
        return self._progress.next_step

    @property
    def recoveries(self) -> list[Recovery]:
        """Every recovery of the job so far, on every rank."""
        return list(self._progress.recoveries)

    def report_fault(self, time: int | None = None, address: int | None = None) -> None:
        """Tell of a memory error on this rank, for the next vote. Any thread may.

        `time` is when it happened, as by `stepwatch.repair.now()`. Without it, every replica is
        suspect.
        """
        if isinstance(time, float):
            raise TypeError("the time is in integer microseconds, as by stepwatch.repair.now()")
        time, address = (None if one is None else operator.index(one) for one in (time, address))
        self._faults.add(Fault(Cause.reported, time, address))

    def run(self, train_step: Callable[..., object], steps: int) -> None:
        """Take steps until `steps` are done in all, those from before a restart included."""
        with self._working():
            # If there is nothing to do, the mirror may hold what a later call has to go on from.
            if self.next_step < steps:
                while self.next_step < steps:
                    self._stepper.step(train_step, is_user_loop=False)
                self._stepper.finish()
        self._rest()

    def step(self, train_step: Callable[..., _Result]) -> _Result:
        """Take the step `next_step`, and return what `train_step` returned for it.

        `train_step(step)`, or with a loader `train_step(step, batch)`, runs the forward and
        backward passes, and may be called again. When this returns, all ranks have updated and
        none knows of a fault.
        """
        with self._working():
            return self._stepper.step(train_step, is_user_loop=True)

    def vote(self) -> None:
        """Deal with any fault since the last step. That may move `next_step` back."""
        with self._working():
            self._stepper.vote()

    def close(self) -> None:
        """Hold a closing vote, remove the mirror, and let go of SIGBUS and SIGTERM.

        If the vote sends the job back to an earlier step, it raises NeedsCheckpoint.
        """
        if not self._is_closed:
            reached = self._progress.next_step
            with self._working():
                self._stepper.vote()
                has_gone_back = self._progress.next_step < reached
                self._stepper.finish(keeps_mirror=has_gone_back)
            self._abandon()
            if has_gone_back:
                raise NeedsCheckpoint(self.recoveries[-1])

    def __enter__(self) -> Guard:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self.close()
        elif not self._is_closed:
            with self._working():
                self._recoverer.end_with(error)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        if self._is_closed or self._is_working:
            raise RuntimeError("the guard is closed, has stopped, or is in a step already")
        watchdog = self._stepper.watchdog
        self._is_working = watchdog.is_in_step = True
        try:
            self._training.update_claim.hold()
            watchdog.start()
            if self._stepper.saver and self._termination is None:
                self._termination = Termination(self._on_sigterm, self._comm.abort)
            try:
                yield
            except CommunicationError as error:
                self._stopper.break_off(error)
        except BaseException:
            # Such as Ctrl-C between two votes, of which the peers know nothing.
            if not self._stopper.has_stopped:
                self._comm.abort()
            self._abandon()
            raise
        finally:
            self._is_working = watchdog.is_in_step = False

    def _rest(self) -> None:
        self._stepper.watchdog.close()
        self._stepper.reruns.close()
        self._faults.guard([])
        self._training.update_claim.release()
        _recorder.step_end()
        if self._termination is not None:
            self._termination.close()
            self._termination = None
        if self._is_terminated and not self._stopper.has_stopped:
            signal.raise_signal(signal.SIGTERM)

    def _abandon(self) -> None:
        self._is_closed = True
        self._stepper.mirroring.mirror.close(is_needed=True)
        self._rest()

    def _on_sigterm(self) -> None:
        self._is_terminated = True
        # A launcher signals the workers too.
        private.overlook_dead_workers()
        self._faults.add(Fault(Cause.terminated))
        if not self._is_working:
            # No vote may ever come.
            with contextlib.suppress(NeedsCheckpoint), self._working():
                self._stopper.break_off(None)
            signal.raise_signal(signal.SIGTERM)
