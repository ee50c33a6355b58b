"""The guard."""

from __future__ import annotations

import contextlib
import logging
import operator
import os
import signal
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

import torch
import torch.distributed as dist
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from stepwatch import _native
from stepwatch._bindings import Cause
from stepwatch.repair import NeedsCheckpoint, Recovery
from stepwatch.torch._guard import refill, tensors
from stepwatch.torch._guard.checkpoints import Checkpoints
from stepwatch.torch._guard.drill import Drills
from stepwatch.torch._guard.faults import NO_CHECKPOINT, Fault, Faults
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.recovery import Recoverer
from stepwatch.torch._guard.stepper import Stepper
from stepwatch.torch._guard.team import Broken, Team
from stepwatch.torch._guard.termination import Termination
from stepwatch.torch._guard.training import Training

_Result = TypeVar("_Result")
_log = logging.getLogger("stepwatch")


def _agree_on_replicas(team: Team, replicas: Sequence[int], training: Training) -> list[int]:
    """Return for each rank the lowest of its replicas."""
    shapes = [
        (name, tensors.local(one).shape, one.dtype)
        for name, one in training.shared.parameters.items()
    ]
    sets = team.gather(min(replicas, default=team.rank))
    prints = team.gather(zlib.crc32(repr((sorted(replicas), shapes)).encode()))
    is_wrong = sorted(replicas) != [
        rank for rank in range(team.size) if sets[rank] == sets[team.rank]
    ]
    if team.greatest([is_wrong])[0] or any(
        prints[rank] != prints[sets[rank]] for rank in range(team.size)
    ):
        raise ValueError(
            "replicas must name each other and themselves, and have the same parameters"
        )
    return sets


class Guard:
    """Runs a job's steps, and repairs a rank from its peers after a memory error.

    Every rank makes one, after `init_process_group`, and makes the same calls of it.
    docs/repair.md explains the arguments.
    """

    def __init__(
        self,
        model: torch.nn.Module,
        optimizer: Optimizer | Sequence[Optimizer],
        scheduler: LRScheduler | Sequence[LRScheduler] | None = None,
        *,
        scaler: torch.amp.GradScaler | None = None,
        max_grad_norm: float | None = None,
        state: Mapping[str, object] | None = None,
        replicated: Mapping[str, object] | None = None,
        replicas: dist.ProcessGroup | Sequence[int] | None = None,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        checkpoint_every: int | None = None,
        keep_checkpoints: int = 2,
        reset_device: Callable[[], object] | None = None,
        transport: str = "auto",
        interfaces: str | Sequence[str] = (),
        timeout: float = 120.0,
    ) -> None:
        if not dist.is_initialized():
            raise RuntimeError("the guard needs a process group: call init_process_group first")
        if checkpoint_every is not None and (checkpoint_dir is None or checkpoint_every < 1):
            raise ValueError("checkpoint_every must be at least 1, and needs checkpoint_dir")
        if keep_checkpoints < 1 or not 0.001 <= timeout <= 1e9:
            raise ValueError("keep_checkpoints and timeout must be positive and finite")
        self._training = training = Training(
            model,
            optimizer,
            scheduler,
            scaler,
            max_grad_norm,
            state or {},
            replicated or {},
            reset_device,
        )
        if isinstance(replicas, dist.ProcessGroup):
            replicas = dist.get_process_group_ranks(replicas)
        replicas = training.find_replicas() if replicas is None else replicas
        worker = refill.worker_options(transport, interfaces)

        self._team = team = Team()
        # Processes that were spawned without a launcher have no RANK to record as.
        _native.set_rank(team.rank, dist.get_world_size())
        sets = _agree_on_replicas(team, replicas, training)
        worker = None if team.greatest([worker is None])[0] else worker
        writes_shard = sets[team.rank] == team.rank
        self._faults = faults = Faults(team.rank, training.own, writes_shard=writes_shard)
        drills = Drills(
            team.rank, sets, model, training.shared, lambda: faults.add(Fault(Cause.drill))
        )
        checkpoints = (
            None if checkpoint_dir is None else Checkpoints(Path(checkpoint_dir), team.rank, sets)
        )
        self._progress = Progress(
            team.rank, training, faults, checkpoints, checkpoint_every, keep_checkpoints
        )
        self._recoverer = Recoverer(team, sets, training, faults, self._progress, worker, timeout)
        self._stepper = Stepper(training, faults, drills, self._progress, self._recoverer)
        self._saves = checkpoints is not None
        self._termination: Termination | None = None
        self._is_working = self._is_closed = self._is_terminated = False
        if self._saves:
            self._resume()

    @property
    def next_step(self) -> int:
        """The number of the step that comes next. A checkpoint moves it, forward or back."""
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

    def run(self, train_step: Callable[[int], object], steps: int) -> None:
        """Take steps until `steps` are done in all, those from before a restart included."""
        with self._working():
            while self.next_step < steps:
                self._stepper.step(train_step)
        self._rest()

    def step(self, train_step: Callable[[int], _Result]) -> _Result:
        """Take the step `next_step`, and return what `train_step` returned for it.

        `train_step(step)` runs the forward and backward passes, and may be called again. When this
        returns, all ranks have updated and none knows of a fault.
        """
        with self._working():
            return self._stepper.step(train_step)

    def vote(self) -> None:
        """Deal with any fault since the last step. That may move `next_step` back."""
        with self._working():
            self._stepper.vote()

    def close(self) -> None:
        """Hold a closing vote, and let go of SIGBUS and SIGTERM.

        If that sends the job back to a checkpoint, it raises NeedsCheckpoint.
        """
        if not self._is_closed:
            reached = self.next_step
            self.vote()
            self._abandon()
            if self.next_step < reached:
                raise NeedsCheckpoint(self.recoveries[-1])

    def __enter__(self) -> Guard:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        if error is None:
            self.close()
        elif not self._is_closed:
            with self._working():
                self._recoverer.end_with(error)

    def _resume(self) -> None:
        progress, team = self._progress, self._team
        error: Exception | None = None
        try:
            found = progress.find_latest()
        except (OSError, ValueError, NeedsCheckpoint) as raised:
            found, error = NO_CHECKPOINT, raised
        # Rank 0 decides, as a network file system may show the ranks different things.
        step, has_failed = team.greatest([found if team.rank == 0 else NO_CHECKPOINT, bool(error)])
        if not has_failed:
            try:
                if step != NO_CHECKPOINT:
                    progress.load(step, is_resume=True)
                progress.discard_after(step, is_resume=True)
            except (OSError, ValueError) as raised:
                error = raised
        if team.greatest([bool(error)])[0]:
            raise error or ValueError("another rank cannot resume from the checkpoint; it says why")
        if step != NO_CHECKPOINT:
            self._stepper.must_warm_up = self._training.wrappers.will_reorder
            if team.rank == 0:
                _log.warning("stepwatch: resuming at step %d", step)

    @contextlib.contextmanager
    def _working(self) -> Iterator[None]:
        if self._is_closed or self._is_working:
            raise RuntimeError("the guard is closed, has stopped, or is in a step already")
        self._is_working = True
        try:
            if self._saves and self._termination is None:
                self._termination = Termination(self._on_sigterm, self._team.sever)
            try:
                yield
            except Broken as error:
                self._recoverer.break_off(error)
        except BaseException:
            # Such as Ctrl-C between two votes, of which the peers know nothing.
            if not self._recoverer.has_stopped:
                self._team.sever()
            self._abandon()
            raise
        finally:
            self._is_working = False

    def _rest(self) -> None:
        self._faults.guard([])
        _native.step_end()
        if self._termination is not None:
            self._termination.close()
            self._termination = None
        if self._is_terminated and not self._recoverer.has_stopped:
            signal.raise_signal(signal.SIGTERM)

    def _abandon(self) -> None:
        self._is_closed = True
        self._rest()

    def _on_sigterm(self) -> None:
        self._is_terminated = True
        self._faults.add(Fault(Cause.terminated))
        if not self._is_working:
            # No vote may ever come.
            with contextlib.suppress(NeedsCheckpoint), self._working():
                self._recoverer.break_off(None)
            signal.raise_signal(signal.SIGTERM)
