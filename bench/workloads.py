"""The Python side of overhead.py. usage: workloads.py NAME FOLDER

Each prints names and nanoseconds. What is compared takes turns, so that drift affects all alike.
"""

from __future__ import annotations

import contextlib
import functools
import os
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from multiprocessing import Pipe
from pathlib import Path

import torch
import torch.distributed as dist

import stepwatch as sw
import stepwatch.torch

FOLDER = Path(sys.argv[-1])


def medians(rounds: int, **cases: Callable[[], float]) -> dict[str, float]:
    """Return each case's median."""
    times = [[case() for case in cases.values()] for _ in range(rounds)]
    return dict(zip(cases, map(statistics.median, zip(*times, strict=True)), strict=True))


def time_statement(statement: str, count: int, **names: object) -> float:
    """Return the nanoseconds of one run."""
    return timeit.timeit(statement, number=count, globals=names) / count * 1e9


def blocks() -> dict[str, float]:
    """Time empty `with` blocks."""

    def under_profiler() -> float:
        with torch.profiler.profile():
            return time_statement(
                "with torch.profiler.record_function('x'): pass", 2000, torch=torch
            )

    sw.start(FOLDER)
    return medians(
        41,
        range=lambda: time_statement("with sw.range('x'): pass", 100_000, sw=sw),
        nullcontext=lambda: time_statement("with c.nullcontext(): pass", 100_000, c=contextlib),
        record_function=under_profiler,
    )


Timed = Callable[[], float]


def join_group(ranks: int) -> None:
    """Make a group of one rank on gloo, or of more on the fake backend, which only dispatches."""
    from torch.testing._internal.distributed.fake_pg import FakeStore

    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    store = dist.HashStore() if ranks == 1 else FakeStore()  # type: ignore[attr-defined]
    dist.init_process_group("gloo" if ranks == 1 else "fake", store=store, rank=0, world_size=ranks)


def make_epoch(model: torch.nn.Module, batches: torch.Tensor) -> Timed:
    """Return a function that trains on each batch, and tells the time of one step."""
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(batches))

    def epoch() -> float:
        start = time.perf_counter_ns()
        for (batch,) in loader:
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
        return (time.perf_counter_ns() - start) / len(batches)

    return epoch


def tiny_steps(*, uses_ddp: bool) -> Timed:
    """Train four tiny layers. Under DDP, a step has one collective."""
    model: torch.nn.Module = torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(4)))
    if uses_ddp:
        join_group(1)
        model = torch.nn.parallel.DistributedDataParallel(model)
    return make_epoch(model, torch.rand(52, 8))


def sharded_steps() -> Timed:
    """Train 24 layers under FSDP2, for one step."""
    from torch.distributed.fsdp import fully_shard

    join_group(8)
    linear = functools.partial(torch.nn.Linear, 192, 192)
    model = torch.nn.Sequential(
        *(
            torch.nn.Sequential(torch.nn.LayerNorm(192), linear(), torch.nn.GELU(), linear())
            for _ in range(24)
        )
    )
    mesh = dist.device_mesh.init_device_mesh("cpu", (8,))
    # The fake group fills no buffer, and arithmetic on garbage can be slow.
    torch.set_flush_denormal(True)
    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return make_epoch(model, torch.rand(1, 192, 192))


def collectives() -> Timed:
    """Issue an all-reduce, and wait for it."""
    join_group(1)
    names = {"dist": dist, "x": torch.rand(4)}
    return lambda: time_statement("dist.all_reduce(x)", 200, **names)


def against_twin(make: Callable[[], Timed], rounds: int = 300, period: int = 1) -> dict[str, float]:
    """Compare with a twin process that has no hook at all. They take turns on one processor.

    Each turn of a `period` has its own median, so that the one with timed modules counts.
    """
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    ours, theirs = Pipe()
    if os.fork() == 0:
        stepwatch.torch.watch(FOLDER)
        timed = make()
        while theirs.recv():
            theirs.send(timed())
        os._exit(0)
    timed = make()
    pairs = []
    for _ in range(rounds):
        ours.send(True)
        pairs.append((ours.recv(), timed()))
    ours.send(False)
    os.wait()
    added = statistics.mean(
        statistics.median(watched - bare for watched, bare in pairs[turn::period])
        for turn in range(period)
    )
    return {"bare": statistics.median(bare for _, bare in pairs), "added": added}


def operators() -> dict[str, float]:
    """Time what is added to one small operator that calls no other."""
    count = 20_000
    x = torch.rand(4)

    def run() -> float:
        return time_statement("x.neg_()", count, x=x)

    def at(level: sw.Level) -> Callable[[], float]:
        def case() -> float:
            sw.set_level(level)
            cost = run()
            sw.set_level("ranges")
            return cost

        return case

    def under_profiler() -> float:
        start = time.perf_counter_ns()
        with torch.profiler.profile() as profile:
            run()
        profile.export_chrome_trace(str(FOLDER / "trace.json"))
        return (time.perf_counter_ns() - start) / count

    stepwatch.torch.watch(FOLDER)
    cost = medians(15, bare=run, l0=at("l0"), l1=at("l1"), profiler=under_profiler)
    return {name: value - cost["bare"] for name, value in cost.items()}


def main() -> None:
    """Run the workload that is named."""
    torch.set_num_threads(1)
    workloads = {
        "blocks": blocks,
        "plain": lambda: against_twin(lambda: tiny_steps(uses_ddp=False)),
        "ddp": lambda: against_twin(lambda: tiny_steps(uses_ddp=True)),
        "collective": lambda: against_twin(collectives),
        "fsdp": lambda: against_twin(sharded_steps, 13 * 30, 13),
        "operators": operators,
    }
    for name, value in workloads[sys.argv[1]]().items():
        print(name, value)


if __name__ == "__main__":
    main()
