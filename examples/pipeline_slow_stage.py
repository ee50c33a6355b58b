#!/usr/bin/env python3
"""Train a pipeline of three stages and two replicas on CPU, with uneven stages, and profile it.

    python examples/pipeline_slow_stage.py --out traces
    stepwatch summary traces

The traces in examples/pipeline were made by this script with its defaults.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from ddp_slow_rank import WARM_UP_STEPS, save
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.nn.parallel import DistributedDataParallel
from torch.profiler import ProfilerActivity, profile, record_function, schedule

WIDTH, MICROBATCHES, REPLICAS = 16, 4, 2
LAYER_SECONDS = 0.006


class Layer(nn.Module):
    """Sleeps for as long as a device would compute, so that six ranks fit on two cores."""

    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        with record_function("layer"):
            time.sleep(LAYER_SECONDS)
            y: torch.Tensor = self.linear(x)
        torch.autograd.graph.register_multi_grad_hook([y], lambda _: time.sleep(2 * LAYER_SECONDS))
        return y


def train(rank: int, options: argparse.Namespace, rendezvous: Path) -> None:
    """Run one rank."""
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    torch.set_num_threads(1)
    stages = len(options.layers)
    dist.init_process_group("gloo", rendezvous.as_uri(), rank=rank, world_size=stages * REPLICAS)
    mesh = init_device_mesh("cpu", (stages, REPLICAS), mesh_dim_names=("pp", "dp"))
    place = mesh["pp"].get_local_rank()
    layers = nn.Sequential(*(Layer() for _ in range(options.layers[place])))
    model = DistributedDataParallel(layers, process_group=mesh["dp"].get_group())
    stage = PipelineStage(model, place, stages, torch.device("cpu"), group=mesh["pp"].get_group())
    pipeline = Schedule1F1B(stage, MICROBATCHES, loss_fn=nn.functional.mse_loss)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    with profile(
        activities=[ProfilerActivity.CPU],
        schedule=schedule(wait=0, warmup=WARM_UP_STEPS, active=options.steps, repeat=1),
        on_trace_ready=lambda done: save(done, options.out / f"rank{rank}.json.gz"),
    ) as profiler:
        for _ in range(WARM_UP_STEPS + options.steps):
            batch = torch.randn(MICROBATCHES, WIDTH)
            inputs = [batch] if place == 0 else []
            pipeline.step(*inputs, target=batch if place == stages - 1 else None)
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
    parser.add_argument("--layers", type=int, nargs="+", default=[2, 2, 5], help="of each stage")
    parser.add_argument("--steps", type=int, default=6)
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)

    with tempfile.TemporaryDirectory() as folder:
        spawn = multiprocessing.get_context("spawn")
        ranks = [
            spawn.Process(target=train, args=(rank, options, Path(folder, "rendezvous")))
            for rank in range(len(options.layers) * REPLICAS)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
    sys.exit(any(process.exitcode for process in ranks))


if __name__ == "__main__":
    main()
