"""The Python side of overhead.py. usage: workloads.py blocks|plain|ddp|operators FOLDER

Each prints names and nanoseconds. What is compared takes turns, so that drift affects all alike.
"""

from __future__ import annotations

import contextlib
import os
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from multiprocessing import Pipe
from pathlib import Path

import torch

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


def make_epoch(uses_ddp: bool) -> Callable[[], float]:
    """Return a function that trains a tiny model for 50 steps, and tells the time of one."""
    layers = [torch.nn.Linear(8, 8) for _ in range(4)]
    model: torch.nn.Module = torch.nn.Sequential(*layers)
    if uses_ddp:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        store = torch.distributed.HashStore()  # type: ignore[attr-defined]
        torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
        model = torch.nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.rand(50, 8)))

    def epoch() -> float:
        start = time.perf_counter_ns()
        for (batch,) in loader:
            optimizer.zero_grad()
            model(batch).sum().backward()
            optimizer.step()
        return (time.perf_counter_ns() - start) / 50

    return epoch


def steps(uses_ddp: bool) -> dict[str, float]:
    """Compare with a twin process that has no hook at all. They take turns on one processor."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    ours, theirs = Pipe()
    if os.fork() == 0:
        stepwatch.torch.watch(FOLDER)
        epoch = make_epoch(uses_ddp)
        while theirs.recv():
            theirs.send(epoch())
        os._exit(0)
    epoch = make_epoch(uses_ddp)
    pairs = []
    for _ in range(300):
        ours.send(True)
        pairs.append((ours.recv(), epoch()))
    ours.send(False)
    os.wait()
    added = statistics.median(watched - bare for watched, bare in pairs)
    return {"step": statistics.median(bare for _, bare in pairs), "added": added}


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
        "plain": lambda: steps(False),
        "ddp": lambda: steps(True),
        "operators": operators,
    }
    for name, value in workloads[sys.argv[1]]().items():
        print(name, value)


if __name__ == "__main__":
    main()
