"""A fire drill: rank 1's weights and optimizer state turn to NaN in step 20, and are repaired.

    python examples/drill.py

It trains on three CPU ranks twice, without the drill and with it, and compares the results.
"""

import os
import sys
import tempfile

import torch
import torch.distributed as dist
from torch import nn

from stepwatch.torch import Guard

RANKS = 3


def train(rank: int) -> torch.Tensor:
    """Return the weights after 40 steps."""
    torch.manual_seed(rank)
    layers = nn.Sequential(nn.Linear(64, 1024), nn.Dropout(0.1), nn.ReLU(), nn.Linear(1024, 64))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.AdamW(model.parameters())

    def train_step(step: int) -> None:
        # The step may run again, so its data depends on nothing but its number.
        batch = torch.rand(32, 64, generator=torch.Generator().manual_seed(step * RANKS + rank))
        (model(batch) - batch).square().mean().backward()

    Guard(model, optimizer).run(train_step, steps=40)
    return nn.utils.parameters_to_vector(model.parameters())


def main(rank: int, store: str) -> None:
    """Be one rank."""
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", rank=rank, world_size=RANKS)
    drill = os.environ.pop("STEPWATCH_DRILL", "rank=1,step=20,phase=backward")
    undisturbed = train(rank)
    os.environ["STEPWATCH_DRILL"] = drill
    if not torch.equal(train(rank), undisturbed):
        sys.exit(f"Rank {rank} has other weights than without the drill.")
    dist.barrier()
    if rank == 0:
        print("On every rank, the weights are bit-identical to those without the drill.")
    dist.destroy_process_group()


if __name__ == "__main__":
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(main, (f"{folder}/store",), RANKS)  # type: ignore[attr-defined, no-untyped-call]
