"""Four ranks on the stand-in accelerator, of which rank 2 has the fault.

usage: accelerated_job.py FOLDER nccl|hccl ddp|buffers|fsdp|overlap FAULT [ahead]

The fault is none, data, device, module or stuck.
"""

import multiprocessing
import os
import sys
import time
from pathlib import Path

import torch
import torch._dynamo
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import fully_shard

import stepwatch

sys.path.append(str(Path(__file__).parents[2] / "stand_ins"))
import accelerator

FOLDER, LIBRARY, LAYOUT, FAULT, *AHEAD = sys.argv[1:]
RANKS, STEPS, LAYERS = 4, 20, 4
FORWARD_MS, BACKWARD_MS = 10, 20


class Kernels(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, forward_ms, backward_ms):
        accelerator.launch(forward_ms)
        ctx.milliseconds = backward_ms
        return x.clone()

    @staticmethod
    def backward(ctx, gradient):
        accelerator.launch(ctx.milliseconds)
        return gradient, None, None


class Layer(nn.Linear):
    def __init__(self, factor, extra_ms):
        super().__init__(8, 8)
        self.times = factor * FORWARD_MS + extra_ms, factor * BACKWARD_MS

    def forward(self, x):
        return Kernels.apply(super().forward(x), *self.times)


def train(rank, meeting):
    os.environ["RANK"] = str(rank)
    init_process_group = accelerator.install(rank, meeting, LIBRARY)
    stepwatch.torch.watch(FOLDER)
    init_process_group()
    fault = FAULT if rank == 2 else "none"
    factor = 1.4 if fault == "device" else 1
    model = nn.Sequential(
        *(Layer(factor, 60 * ((fault, i) == ("module", 2))) for i in range(LAYERS))
    )
    if LAYOUT == "buffers":
        model.register_buffer("rotary", torch.zeros(4))
    if LAYOUT == "fsdp":
        mesh = dist.device_mesh.init_device_mesh("cpu", (RANKS,))
        for module in (*model, model):
            fully_shard(module, mesh=mesh)
    elif LAYOUT != "overlap":
        model = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.0005)
    optimizer = torch.optim.SGD(model.parameters(), 0)

    def load(batch):
        time.sleep(0.06 if fault == "data" else 0)
        return batch

    batches = [torch.zeros(2, 8)] * STEPS
    for step, batch in enumerate(torch.utils.data.DataLoader(batches, None, collate_fn=load)):
        if (fault, step) == ("stuck", 7):
            accelerator.launch(1e6)
        model(batch).sum().backward()
        if LAYOUT == "overlap":
            works = [dist.all_reduce(one.grad, async_op=True) for one in model.parameters()]
            accelerator.launch(10)
            for work in works:
                work.wait()
        accelerator.launch(4)
        optimizer.step()
        optimizer.zero_grad()
        # As when it logs the loss.
        if not AHEAD or step % 5 == 4:
            accelerator.synchronize()
    stepwatch.stop()


if __name__ == "__main__":
    os.environ["STEPWATCH_RUN_ID"] = "job"
    context = multiprocessing.get_context("fork")
    barrier = context.Barrier(RANKS, timeout=60)
    ranks = [context.Process(target=train, args=(rank, barrier)) for rank in range(RANKS)]
    for process in ranks:
        process.start()
    for process in ranks:
        process.join()
    sys.exit(any(process.exitcode for process in ranks))
