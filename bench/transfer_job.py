"""Two processes that move 256 MiB in every way, in turns. It prints names and GB/s."""

from __future__ import annotations

import itertools
import multiprocessing
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection

import torch
import torch.distributed as dist

from stepwatch.transport import Region, Worker

SIZE = 256 << 20
REGIONS = 2000
ROUNDS = 9
TRANSPORTS = ("shm", "tcp")


def cut(memory: torch.Tensor) -> list[torch.Tensor]:
    """Cut it into parts from a few hundred bytes to about a megabyte, as a model's tensors are."""
    draw = random.Random(1)
    weights = [2 ** draw.uniform(0, 12) for _ in range(REGIONS)]
    total = sum(weights)
    ends = [int(end / total * SIZE) for end in itertools.accumulate(weights)]
    return list(memory.tensor_split(ends[:-1]))


def register(worker: Worker, memory: torch.Tensor) -> list[Region]:
    """Register all of it, and then each part."""
    return [worker.register(part) for part in (memory, *cut(memory))]


def join(store: str, rank: int) -> torch.Tensor:
    """Join the gloo group, and return ordinary memory that has been touched."""
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{store}", rank=rank, world_size=2)
    return torch.randint(256, (SIZE,), dtype=torch.uint8)


def serve(store: str, pipe: Connection) -> None:
    """Be the side that is read and written."""
    memory = join(store, 1)
    workers = [Worker(transport) for transport in TRANSPORTS]
    pipe.send([[region.descriptor for region in register(worker, memory)] for worker in workers])
    while pipe.recv():
        dist.send(memory, 0)


def ways(name: str, memory: torch.Tensor, theirs: list[bytes]) -> dict[str, Callable[[], object]]:
    """Return each use of one transport."""
    worker = Worker(name)
    whole, *parts = register(worker, memory)
    if worker.connection(theirs[0]).transport != name:
        sys.exit(f"the connection does not use {name}")
    return {
        f"{name}_read": lambda: worker.wait(worker.read(theirs[0], whole), 60),
        f"{name}_write": lambda: worker.wait(worker.write(whole, theirs[0]), 60),
        f"{name}_many": lambda: worker.wait(worker.read(theirs[1:], parts), 60),
        f"{name}_verified": lambda: worker.wait(worker.read(theirs[0], whole, verify=True), 60),
    }


def main() -> None:
    """Be the side that measures."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder:
        pipe, other_end = multiprocessing.Pipe()
        spawn = multiprocessing.get_context("spawn")
        peer = spawn.Process(target=serve, args=(f"{folder}/store", other_end))
        peer.start()
        memory = join(f"{folder}/store", 0)
        source = memory.clone()

        def over_gloo() -> None:
            pipe.send(True)
            dist.recv(memory, 1)

        work: dict[str, Callable[[], object]] = {"memcpy": lambda: memory.copy_(source)}
        for name, theirs in zip(TRANSPORTS, pipe.recv(), strict=True):
            work |= ways(name, memory, theirs)
        work["gloo"] = over_gloo
        times: dict[str, list[float]] = {name: [] for name in work}
        for _, name in itertools.product(range(ROUNDS), work):
            start = time.perf_counter()
            work[name]()
            times[name].append(time.perf_counter() - start)
        for name, seconds in times.items():
            print(name, SIZE / statistics.median(seconds) / 1e9)
        pipe.send(False)
        peer.join()


if __name__ == "__main__":
    main()
