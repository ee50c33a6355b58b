"""A small data-parallel job on the CPU that hangs: rank 1 never gets its batch of step 10.

stepwatch run --torch -o runs/hang -- torchrun --standalone --nproc-per-node 3 examples/hang.py &
stepwatch status runs/hang

The other ranks give up after two minutes, so the job ends even if nobody stops it.
"""

import threading
from datetime import timedelta

import torch
import torch.distributed as dist
from torch import nn

BATCH = 32


def read_from_dead_server() -> None:
    """Stand in for a read that never returns."""
    threading.Event().wait()


class Samples(torch.utils.data.Dataset[torch.Tensor]):
    """Random samples, one of which rank 1 cannot read."""

    def __len__(self) -> int:
        return 30 * BATCH

    def __getitem__(self, index: int) -> torch.Tensor:
        if dist.get_rank() == 1 and index == 10 * BATCH:
            read_from_dead_server()
        return torch.rand(64)


def main() -> None:
    """Train an autoencoder."""
    dist.init_process_group("gloo", timeout=timedelta(minutes=2))
    model = nn.parallel.DistributedDataParallel(nn.Linear(64, 64))
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in torch.utils.data.DataLoader(Samples(), BATCH):
        optimizer.zero_grad()
        (model(batch) - batch).square().mean().backward()
        optimizer.step()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
