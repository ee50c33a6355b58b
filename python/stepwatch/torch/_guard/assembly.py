"""Puts a guard's parts together, and takes the job to where an earlier one has left off."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from stepwatch import _recorder
from stepwatch._guard import Cause
from stepwatch.torch._guard import identity
from stepwatch.torch._guard.ascend import Ascend
from stepwatch.torch._guard.checkpoint_history import CheckpointHistory, VersionHistory
from stepwatch.torch._guard.checkpoints import Checkpoints
from stepwatch.torch._guard.communicator import SHARED_MEMORY, Communicator
from stepwatch.torch._guard.drill import Drills
from stepwatch.torch._guard.faults import Fault, Faults
from stepwatch.torch._guard.incident import Incident
from stepwatch.torch._guard.mirror.arena import Arena
from stepwatch.torch._guard.mirror.mirror import Mirror
from stepwatch.torch._guard.mirror_resuming import MirrorResumer
from stepwatch.torch._guard.mirroring import Mirroring
from stepwatch.torch._guard.progress import Progress
from stepwatch.torch._guard.recovery import Recoverer
from stepwatch.torch._guard.replicas import Replicas, agree_on_sets
from stepwatch.torch._guard.reruns import Reruns
from stepwatch.torch._guard.resuming import Resumer
from stepwatch.torch._guard.saving import Saver
from stepwatch.torch._guard.stepper import Stepper
from stepwatch.torch._guard.stopping import Stopper
from stepwatch.torch._guard.training import Training
from stepwatch.torch._guard.watchdog import Watchdog


@dataclass(frozen=True)
class Options:
    """Those arguments of a guard that are not about what is trained."""

    replicas: Sequence[int] | None
    wants_mirror: bool | None
    mirror_root: Path | None
    compare_every: int
    checkpoint_dir: Path | None
    checkpoint_every: int | None
    keep_checkpoints: int
    resume_other_run: bool
    worker: Mapping[str, Any] | None
    timeout: float
    hang_after: float


def _arena(comm: Communicator, options: Options, run: int) -> Arena:
    """A restart has the same folder of checkpoints, or else the same torchrun."""
    launch = identity.launch()
    job: object = (launch, comm.number) if launch else run
    if options.checkpoint_dir is not None:
        job = str(options.checkpoint_dir.resolve())
    return Arena(options.mirror_root or SHARED_MEMORY, (job, comm.size, comm.hosts[comm.rank]))


def assemble(model: torch.nn.Module, training: Training, options: Options) -> Stepper:
    """Do so together with all ranks."""
    timeout, folder, may_mirror = (
        options.timeout,
        options.checkpoint_dir,
        options.wants_mirror is not False,
    )
    peers = options.replicas
    peers = training.find_replicas(may_be_alone=may_mirror) if peers is None else peers
    comm = Communicator()
    # Processes that were spawned without a launcher have no RANK to record as.
    _recorder.set_rank(comm.rank, comm.size)
    sets = agree_on_sets(comm, peers, training.shared)
    replicas = Replicas(comm, sets, options.compare_every, timeout)
    run, lacks_worker, may_share_out = comm.all_max(
        [secrets.randbits(63), options.worker is None, training.may_share_out_state]
    )
    training.may_share_out_state = bool(may_share_out)
    worker = None if lacks_worker else options.worker
    will_mirror = may_mirror and (options.wants_mirror or replicas.has_lone_rank or may_share_out)
    if folder is not None or (will_mirror and identity.launch()):
        training.identify()

    history, versions = CheckpointHistory(), VersionHistory()
    faults = Faults(comm.rank, training.own, replicas, history, versions)
    progress = Progress(comm.rank, training, faults, history, versions)
    checkpoints = None if folder is None else Checkpoints(folder, comm.rank, sets, run)
    mirror = Mirror(
        comm,
        training.shared,
        _arena(comm, options, run),
        versions,
        faults.is_memory_sound,
        worker,
        timeout,
        lingers=folder is not None,
        keeps=lambda: options.checkpoint_every is not None or replicas.exist,
    )
    wishes = options.wants_mirror, options.replicas is None
    mirroring = Mirroring(comm, replicas, training, progress, mirror, checkpoints, *wishes)
    from_mirror, saver = MirrorResumer(comm, training, progress, mirroring, checkpoints), None
    if checkpoints is None:
        has_resumed = from_mirror.resume()
    else:
        sources = checkpoints, from_mirror, options.resume_other_run
        has_resumed = Resumer(comm, replicas, training, progress, *sources).resume(
            options.keep_checkpoints
        )
        schedule = options.checkpoint_every, options.keep_checkpoints, timeout
        saver = Saver(comm, replicas, training, faults, progress, mirror, checkpoints, *schedule)
    from_mirror.conclude()
    mirroring.begin(from_mirror.resumed)

    ascend = Ascend(comm, timeout)
    watchdog = Watchdog(comm, ascend, options.hang_after, timeout)
    parts = comm, replicas, training, faults, progress, Incident(), mirror, saver, ascend
    recoverer = Recoverer(*parts, Stopper(*parts, watchdog), worker, timeout)
    drills = Drills(
        comm.rank,
        replicas.sets,
        mirror.is_on,
        model,
        training,
        lambda: faults.add(Fault(Cause.drill)),
    )
    return Stepper(
        training,
        faults,
        drills,
        progress,
        replicas,
        mirroring,
        saver,
        recoverer,
        Reruns(comm, training, timeout),
        watchdog,
        must_warm_up=has_resumed and training.wrappers.will_reorder,
    )
