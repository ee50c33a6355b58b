"""Jobs whose state has no replica, with a shuffled loader. The faults are those of guarded_job."""

import functools
import hashlib

import muon
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader, DistributedSampler

import guarded_job
from guarded_job import Job, digests, local
from ranks import DEVICE, on_ranks
from stepwatch import _guard
from stepwatch.torch import Guard

STEPS = 7
# With the number of ranks of each.
LAYOUTS = {"fsdp": 3, "tensor": 4, "pipeline": 4, "interleaved": 4, "zero": 3, "muon": 2}


def block():
    layers = nn.Linear(16, 32, bias=False), nn.Tanh(), nn.Dropout(0.2)
    return nn.Sequential(*layers, nn.Linear(32, 16, bias=False))


@functools.cache
def mesh_of(*shape):
    return init_device_mesh(DEVICE, shape, mesh_dim_names=("outer", "inner")[: len(shape)])


class ShardedJob(Job):
    def __init__(self, strikes=(), kind="fsdp", steps=STEPS, hosts=None, seed=0, **options):
        self.rank, self.kind, self.steps = dist.get_rank(), kind, steps
        self.strikes = {one: one.times for one in strikes if one.rank == self.rank}
        self.step, self.is_armed, self.schedule = None, True, None
        if hosts:
            _guard.host_key = lambda: hosts[self.rank]
        torch.manual_seed(seed)
        self.net = nn.Sequential(*(block() for _ in range(4))).to(DEVICE)
        # Of those that get different data: this rank's place, and their number.
        self.share = self.rank, dist.get_world_size()
        self.model = getattr(self, f"as_{kind}")()
        self.parameters = list(self.net.parameters())
        self.optimizer = self.make_optimizer()
        # An optimizer that communicates has done only part of that.
        inner = getattr(self.optimizer, "optim", self.optimizer)
        hook = inner.register_step_pre_hook if kind == "muon" else inner.register_step_post_hook
        hook(lambda *_: self.strike("in update"))
        self.states = inner.state
        self.net[1].register_forward_hook(self.halfway)
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, 2, 0.5)
        self.scheduler.step = self.then_strike(self.scheduler.step)
        data = torch.rand(self.share[1] * 12, 16)
        sampler = DistributedSampler(data, self.share[1], self.share[0])
        self.seen = []
        torch.manual_seed(seed + 1 + self.share[0])
        options = {"loader": DataLoader(data, 4, sampler=sampler)} | options
        self.guard = Guard(
            self.model, self.optimizer, self.scheduler, state={"seen": self.seen}, **options
        )

    def shard(self, mesh):
        # The root keeps the last block's weights.
        for module in *list(self.net)[:-1], self.net:
            fully_shard(module, mesh=mesh)
        return self.net

    def as_fsdp(self):
        return self.shard(mesh_of(dist.get_world_size()))

    def as_tensor(self):
        from torch.distributed.tensor import parallel

        mesh = mesh_of(2, 2)
        plan = {"0": parallel.ColwiseParallel(), "3": parallel.RowwiseParallel()}
        for module in self.net:
            parallel.parallelize_module(module, mesh["inner"], plan)
        self.share = mesh["outer"].get_local_rank(), 2
        return self.shard(mesh["outer"])

    def as_pipeline(self):
        from torch.distributed import pipelining

        mesh = mesh_of(2, 2)
        self.stage = mesh["outer"].get_local_rank()
        self.net = nn.Sequential(*list(self.net)[2 * self.stage :][:2])
        self.share = mesh["inner"].get_local_rank(), 2
        stage = pipelining.PipelineStage(
            self.shard(mesh["inner"]),
            self.stage,
            2,
            torch.device(DEVICE),
            group=mesh["outer"].get_group(),
        )
        self.schedule = pipelining.Schedule1F1B(stage, 2, nn.functional.mse_loss)
        return self.net

    def as_interleaved(self):
        from torch.distributed import pipelining

        mesh = mesh_of(2, 2)
        self.stage, group = mesh["outer"].get_local_rank(), mesh["outer"].get_group()
        self.net = nn.ModuleList(list(self.net)[self.stage :: 2])
        self.share = mesh["inner"].get_local_rank(), 2
        stages = [
            pipelining.PipelineStage(
                fully_shard(module, mesh=mesh["inner"]),
                2 * place + self.stage,
                4,
                torch.device(DEVICE),
                group=group,
            )
            for place, module in enumerate(self.net)
        ]
        self.schedule = pipelining.ScheduleInterleaved1F1B(stages, 2, nn.functional.mse_loss)
        return self.net

    def as_ddp(self):
        return nn.parallel.DistributedDataParallel(self.net)

    as_zero = as_muon = as_ddp

    def make_optimizer(self):
        if self.kind == "zero":
            from torch.distributed.optim import ZeroRedundancyOptimizer

            return ZeroRedundancyOptimizer(self.parameters, torch.optim.Adam, lr=0.01)
        if self.kind == "muon":
            return muon.Muon(list(self.parameters))
        return torch.optim.Adam(self.parameters, lr=0.01)

    def halfway(self, _layer, _inputs, output):
        self.strike("in forward")
        if output.requires_grad:
            output.register_hook(lambda _: self.strike("in backward"))

    def train_step(self, step, batch):
        self.step = step
        self.seen.append(batch.sum().item())
        batch = batch.to(DEVICE)
        self.strike("before forward")
        if self.schedule:
            self.schedule.step(target=batch) if self.stage else self.schedule.step(batch)
            self.strike("after forward")
            loss = None
        else:
            loss = (self.model(batch) - batch).square().mean()
            self.strike("after forward")
            loss.backward()
        self.strike("after backward")
        return loss

    def tensors(self):
        state = [one for key in self.parameters for one in self.states.get(key, {}).values()]
        return [local(one.detach()) for one in (*self.parameters, *state)]

    def digest(self):
        plain = self.scheduler.last_epoch, self.seen, torch.rand(1, device=DEVICE).item()
        data = b"".join(one.cpu().contiguous().numpy().tobytes() for one in self.tensors())
        return hashlib.sha1(data + repr(plain).encode()).hexdigest()


train = functools.partial(guarded_job.train, make=ShardedJob)
train_each = functools.partial(guarded_job.train_each, make=ShardedJob)


def run(kind, *strikes, size=None, **options):
    return on_ranks(train, *strikes, kind=kind, size=size or LAYOUTS[kind], **options)


def unguarded_loop(job):
    job.guard.close()
    loader, step = job.guard._training.feed._loader, 0
    for epoch in range(job.steps):
        loader.sampler.set_epoch(epoch)
        for batch in loader:
            job.train_step(step, batch)
            job.optimizer.step()
            job.scheduler.step()
            job.model.zero_grad()
            if (step := step + 1) == job.steps:
                return


@functools.cache
def unfaulted(kind, size=None):
    """The digests of a plain loop, without the guard."""
    return digests(run(kind, size=size, loop=unguarded_loop))
