"""A small data-parallel job on the CPU with no line of stepwatch in it. Rank 2's data is slow.

stepwatch run --torch -o runs/a -- torchrun --standalone --nproc-per-node 4 examples/train.py
stepwatch summary runs/a
"""

import argparse
import time

import torch
import torch.distributed as dist
from torch import nn

BATCH = 32


class Samples(torch.utils.data.Dataset[torch.Tensor]):
    """Stands in for files on a disk, which one rank reaches more slowly."""

    def __init__(self, steps: int, is_slow: bool) -> None:
        self.steps = steps
        self.read_seconds = 0.0012 if is_slow else 0.0002

    def __len__(self) -> int:
        return self.steps * BATCH

    def __getitem__(self, index: int) -> torch.Tensor:
        time.sleep(self.read_seconds)
        return torch.rand(64)


def main() -> None:
    """Train an autoencoder."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--steps", type=int, default=30)
    parser.add_argument("--fixed", action="store_true", help="rank 2 reads as fast as the others")
    options = parser.parse_args()

    dist.init_process_group("gloo")
    samples = Samples(options.steps, is_slow=dist.get_rank() == 2 and not options.fixed)
    layers = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in torch.utils.data.DataLoader(samples, BATCH):
        optimizer.zero_grad()
        (model(batch) - batch).square().mean().backward()
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
