"""A small data-parallel job on the CPU with no line of stepwatch in it. Rank 2's data is slow.

stepwatch run --torch -o runs/a -- torchrun --standalone --nproc-per-node 4 examples/train.py
stepwatch summary runs/a
"""

import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 30
BATCH = 32


class Samples(torch.utils.data.Dataset[torch.Tensor]):
    """Stands in for files on a disk, which one rank reaches more slowly."""

    def __len__(self) -> int:
        return STEPS * BATCH

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(0.0012 if os.environ["RANK"] == "2" else 0.0002)
        return torch.rand(64)


def main() -> None:
    """Train an autoencoder."""
    dist.init_process_group("gloo")
    layers = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in torch.utils.data.DataLoader(Samples(), BATCH):
        optimizer.zero_grad()
        (model(batch) - batch).square().mean().backward()
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
