"""A small data-parallel job on the CPU whose steps the guard runs.

torchrun --standalone --nproc-per-node 2 --max-restarts 1 examples/guarded.py runs/saved --kill

With --kill, rank 1 is killed in step 20. The restarted job goes on from that step.
"""

import argparse
import os
import signal

import torch
import torch.distributed as dist
from torch import nn

from stepwatch.torch import Guard, init_process_group

STEPS = 40


def main() -> None:
    """Train an autoencoder."""
    parser = argparse.ArgumentParser()
    parser.add_argument("checkpoint_dir")
    parser.add_argument("--kill", action="store_true", help="kill rank 1 once, in step 20")
    options = parser.parse_args()
    is_first_attempt = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"

    init_process_group("gloo")
    rank = dist.get_rank()
    torch.manual_seed(0)
    layers = nn.Sequential(nn.Linear(64, 256), nn.ReLU(), nn.Linear(256, 64))
    model = nn.parallel.DistributedDataParallel(layers)
    optimizer = torch.optim.AdamW(model.parameters())
    batches = torch.rand(STEPS, 32, 64, generator=torch.Generator().manual_seed(rank)).unbind()

    def train_step(step: int, batch: torch.Tensor) -> torch.Tensor:
        if options.kill and is_first_attempt and (rank, step) == (1, 20):
            os.kill(os.getpid(), signal.SIGKILL)
        loss: torch.Tensor = (model(batch) - batch).square().mean()
        torch.autograd.backward(loss)
        return loss

    guard = Guard(model, optimizer, loader=batches, checkpoint_dir=options.checkpoint_dir)
    if rank == 0:
        print(f"Training from step {guard.next_step}.", flush=True)
    guard.run(train_step, steps=STEPS)
    if rank == 0:
        print(f"Finished {STEPS} steps.")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
