"""For torchrun: a function's name, `ddp` or `fsdp`, and a folder. It prints names and figures."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import itertools
import os
import signal
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

from stepwatch import _guard
from stepwatch.torch import Guard, init_process_group
from stepwatch.torch._guard import background, updates

PHASES = "before-forward", "forward", "backward", "after-backward", "update", "after-update"
# Seconds, by what they went into.
Spent = dict[str, float]


def tell(name: str, figure: float) -> None:
    """Print a figure. Of several with one name, the median counts."""
    if dist.get_rank() == 0:
        print(name, figure, flush=True)


def resident_mib() -> float:
    """Return the process's resident size."""
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 2**20


class Job:
    """Layers with batch normalisation and dropout, under DDP or FSDP2, and Adam."""

    def __init__(self, layers: int, width: int, batch: int) -> None:
        blocks = (
            (nn.Linear(width, width), nn.BatchNorm1d(width), nn.Dropout()) for _ in range(layers)
        )
        self.model: Any = nn.Sequential(*itertools.chain(*blocks))
        if sys.argv[2] == "fsdp":
            mesh = dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),))
            for module in (*list(self.model)[::3], self.model):
                fully_shard(module, mesh=mesh)
        else:
            self.model = nn.parallel.DistributedDataParallel(self.model)
        self.optimizer = torch.optim.Adam(self.model.parameters())
        self.batch = torch.rand(batch, width)

    def passes(self, _: int) -> None:
        """Run forward and backward."""
        self.model(self.batch).square().mean().backward()

    def plain_step(self) -> None:
        """Take a step without a guard."""
        self.optimizer.zero_grad()
        self.passes(0)
        self.optimizer.step()


def timed(work: Callable[[], object]) -> float:
    """Return the seconds that it takes."""
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def adding_to(
    spent: Spent,
    name: str,
    work: Callable[..., object],
    clock: Callable[[], float] = time.thread_time,
) -> Any:
    """Return `work`, which now adds its time there."""

    def call(*arguments: object) -> object:
        start = clock()
        result = work(*arguments)
        spent[name] += clock() - start
        return result

    return call


def repair(_: Path) -> None:
    """Drill each phase on each rank."""
    job = Job(17, 1024, 8)
    drills = enumerate(itertools.product(range(3), PHASES), 5)
    os.environ["STEPWATCH_DRILL"] = ";".join(
        f"rank={rank},step={step},phase={phase}" for step, (rank, phase) in drills
    )
    for _step in range(5):
        tell("step", timed(job.plain_step))
    before = resident_mib()
    guard = Guard(job.model, job.optimizer)
    guard.run(job.passes, 5)
    tell("added_mib", resident_mib() - before)
    guard.run(job.passes, 5 + 3 * len(PHASES))
    for recovery in guard.recoveries:
        tell("mib", recovery.bytes / 2**20)
        tell("recovery", recovery.seconds)
        tell(recovery.outcome, recovery.seconds)


def restart(folder: Path) -> None:
    """Do without a guard: die, and load a checkpoint that is in the page cache."""
    shard = dist.get_rank() if sys.argv[2] == "fsdp" else 0
    job, checkpoint, death = Job(17, 1024, 8), folder / f"shard-{shard}.pt", folder / "death"
    if checkpoint.exists():
        weights, optimizer = torch.load(checkpoint, weights_only=False)
        job.model.load_state_dict(weights)
        job.optimizer.load_state_dict(optimizer)
        dist.barrier()
        tell("restart", time.monotonic() - float(death.read_text()))
    job.plain_step()
    if dist.get_rank() == shard and not checkpoint.exists():
        torch.save((job.model.state_dict(), job.optimizer.state_dict()), checkpoint)
    dist.barrier()
    if (
        dist.get_rank() == 1
        and os.environ["TORCHELASTIC_RESTART_COUNT"] != os.environ["TORCHELASTIC_MAX_RESTARTS"]
    ):
        death.write_text(str(time.monotonic()))
        os.kill(os.getpid(), signal.SIGKILL)
    dist.barrier()


def mirror(_: Path) -> None:
    """Time what the mirror does in each step, and a memcpy of the shard after each."""
    job = Job(17, 1024, 8)
    guard = Guard(job.model, job.optimizer)
    guard.run(job.passes, 2)
    mirror: Any = guard._stepper.mirroring.mirror
    source = torch.ones(guard._training.shared.expected_bytes(), dtype=torch.uint8)
    target = source.clone()
    spent: Spent = collections.defaultdict(float)
    for name in ("take", "finish"):
        work = adding_to(spent, "cpu", getattr(mirror, name))
        setattr(mirror, name, adding_to(spent, "held", work, time.perf_counter))
    background._run = adding_to(spent, "background", background._run)
    for step in range(14):
        spent.clear()
        seconds = timed(lambda: guard.step(job.passes))
        memcpy = timed(lambda: ctypes.memmove(target.data_ptr(), source.data_ptr(), len(source)))
        guard.vote()
        for name, figure in (*spent.items(), ("step", seconds), ("memcpy", memcpy)) * (step > 1):
            of_ranks = torch.tensor(float(figure))
            dist.all_reduce(of_ranks)
            tell(name, of_ranks.item() / dist.get_world_size())
    tell("mib", len(source) / 2**20)
    guard.close()


def mirror_between_hosts(folder: Path) -> None:
    """Do the same with ranks that take each other for remote."""
    _guard.host_key = dist.get_rank
    mirror(folder)


def overhead(folder: Path) -> None:
    """Take steps with and without a guard, in turns."""
    job = Job(25, 256, 256)
    guards = {
        "guarded": Guard(job.model, job.optimizer),
        "journalled": Guard(job.model, job.optimizer, checkpoint_dir=folder),
    }
    ways = {name: functools.partial(guard.step, job.passes) for name, guard in guards.items()}

    def per_step(work: Callable[[], object]) -> float:
        work()
        return timed(lambda: [work() for _ in range(3)]) / 3

    for _, (name, way) in itertools.product(range(60), ways.items()):
        # A guard in use lets nobody else step the optimizer.
        with updates.by_guard():
            plain = per_step(job.plain_step)
        tell("plain", plain)
        tell(name, per_step(way) - plain)
    for guard in guards.values():
        guard.close()
    # That difference is noisy, so here is the guard's own part of a step, by the CPU's clock.
    for name, options in (("own", {}), ("own_with_clipping", {"max_grad_norm": 1.0})):
        tell_own_time(name, job, options)


def tell_own_time(name: str, job: Job, options: dict[str, Any]) -> None:
    """Time steps without the parts that a plain loop has too."""
    spent: Spent = collections.defaultdict(float)
    with contextlib.ExitStack() as stack:
        for owner, part in (
            (job, "passes"),
            (job.optimizer, "step"),
            (job.optimizer, "zero_grad"),
            (nn.utils, "clip_grad_norm_"),
        ):
            timed_part = adding_to(spent, "plain", getattr(owner, part))
            stack.enter_context(mock.patch.object(owner, part, timed_part))
        guard = stack.enter_context(Guard(job.model, job.optimizer, **options))
        for _ in range(40):
            spent.clear()
            adding_to(spent, "all", guard.step)(job.passes)
            tell(name, spent["all"] - spent["plain"])


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    init_process_group("gloo")
    globals()[sys.argv[1]](Path(sys.argv[3]))
    dist.destroy_process_group()
