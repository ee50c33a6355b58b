#!/usr/bin/env python3
"""Train a small model with DistributedDataParallel on CPU, with one slow rank, and profile it.

    python examples/ddp_slow_rank.py --out traces
    stepwatch summary traces

The traces in examples/traces were made by this script with its defaults.
"""

from __future__ import annotations

import argparse
import gzip
import json
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.profiler import ProfilerActivity, profile, record_function, schedule

WIDTH, TOKENS, BATCH = 128, 32, 8
WARM_UP_STEPS = 3
PLACES = ("data", "attention", "mlp", "backward")


class Trouble:
    """Holds up one rank in one place, as a throttled device or a busy disk would."""

    def __init__(self, rank: int, options: argparse.Namespace) -> None:
        self.place: str | None = options.slow_range if rank == options.slow_rank else None
        self.seconds: float = options.delay_ms / 1000

    def strike(self, place: str) -> None:
        """Lose time if this is the place."""
        if place == self.place:
            time.sleep(self.seconds)


class Block(nn.Module):
    """One transformer layer, with a range around each half."""

    def __init__(self, trouble: Trouble) -> None:
        super().__init__()
        self.trouble = trouble
        self.attention = nn.MultiheadAttention(WIDTH, num_heads=4, batch_first=True)
        self.mlp = nn.Sequential(
            nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Apply the layer."""
        with record_function("attention"):
            x = x + self.attention(x, x, x, need_weights=False)[0]
            self.trouble.strike("attention")
        torch.autograd.graph.register_multi_grad_hook(
            [x], lambda _: self.trouble.strike("backward")
        )
        with record_function("mlp"):
            x = torch.add(x, self.mlp(x))
            self.trouble.strike("mlp")
        return x


def save(profiler: profile, destination: Path) -> None:
    """Write the trace without the host's name and paths, so that it can be shared."""
    with tempfile.TemporaryDirectory() as folder:
        raw = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(raw))
        trace = json.loads(raw.read_text(encoding="utf-8"))
    kept = ("schemaVersion", "distributedInfo", "baseTimeNanoseconds", "traceEvents")
    text = json.dumps({key: trace[key] for key in kept})
    destination.write_bytes(gzip.compress(text.encode(), mtime=0))


def train(rank: int, options: argparse.Namespace, rendezvous: Path) -> None:
    """Run one rank."""
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(1)
    dist.init_process_group("gloo", rendezvous.as_uri(), rank=rank, world_size=options.ranks)
    trouble = Trouble(rank, options)
    model = DistributedDataParallel(Block(trouble))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    with profile(
        activities=[ProfilerActivity.CPU],
        schedule=schedule(wait=0, warmup=WARM_UP_STEPS, active=options.steps, repeat=1),
        on_trace_ready=lambda done: save(done, options.out / f"rank{rank}.json.gz"),
    ) as profiler:
        for _ in range(WARM_UP_STEPS + options.steps):
            with record_function("data"):
                batch = torch.randn(BATCH, TOKENS, WIDTH)
                trouble.strike("data")
            with record_function("forward"):
                loss = model(batch).square().mean()
            with record_function("backward"):
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            profiler.step()
    dist.barrier()
    dist.destroy_process_group()


def main() -> None:
    """Start a process for each rank."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--out", type=Path, required=True, help="folder for the traces")
    parser.add_argument("--ranks", type=int, default=4)
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--slow-rank", type=int, default=2, help="-1 for none")
    parser.add_argument("--slow-range", choices=PLACES, default="mlp")
    parser.add_argument("--delay-ms", type=float, default=30)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as folder:
        spawn = multiprocessing.get_context("spawn")
        ranks = [
            spawn.Process(target=train, args=(rank, options, Path(folder, "rendezvous")))
            for rank in range(options.ranks)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    sys.exit(any(process.exitcode for process in ranks))


if __name__ == "__main__":
    main()
