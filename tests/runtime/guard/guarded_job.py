"""A small job with all that a repair has to get right, and the faults that can strike it."""

import contextlib
import dataclasses
import functools
import hashlib
import os
import random
import signal
import tempfile
import time

import numpy
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor

from ranks import on_ranks
from stepwatch import repair
from stepwatch.torch import Guard

STEPS = 5
PHASES = "before forward", "in forward", "after forward", "in backward", "after backward"
PHASES += "in update", "after update"
UCE = "NPU function error: UCE ERROR. error code is 507053"
ECC = "HBM MULTI BIT ECC, Uncorrectable ECC, device_id=0, event_id=0x80e01801, time us={}."
STICKY = "CUDA error: uncorrectable ECC error encountered"


@dataclasses.dataclass(frozen=True)
class Strike:
    rank: int
    step: int
    phase: str
    # A method of Job.
    how: str = "uce"
    times: int = 1


@dataclasses.dataclass
class Result:
    digest: str
    recoveries: list
    error: BaseException | None
    next_step: int
    seconds: float
    first_step: int


def local(tensor):
    return tensor.to_local() if isinstance(tensor, DTensor) else tensor


class Job:
    def __init__(self, strikes=(), kind="ddp", micro_steps=1, steps=STEPS, ddp=None, **options):
        self.rank, self.kind, self.micro_steps, self.steps = (
            dist.get_rank(),
            kind,
            micro_steps,
            steps,
        )
        self.strikes = {one: one.times for one in strikes if one.rank == self.rank}
        self.step, self.is_armed, self.flipped = None, False, None
        torch.manual_seed(0)
        layers = [nn.Linear(16, 64), nn.BatchNorm1d(64), nn.Dropout(0.2), nn.Linear(64, 64)]
        self.net = nn.Sequential(*layers, nn.Tanh(), nn.Linear(64, 64), nn.Linear(64, 1))
        self.net[3].register_forward_hook(self.halfway)
        self.model = self.wrap(ddp or {})
        self.parameters = list(self.net.parameters())
        self.optimizer = torch.optim.Adam(self.parameters, lr=0.01)
        self.optimizer.register_step_post_hook(lambda *_: self.strike("in update"))
        self.scheduler = torch.optim.lr_scheduler.StepLR(self.optimizer, 2, 0.5)
        self.scheduler.step = self.then_strike(self.scheduler.step)
        self.scaler = torch.amp.GradScaler("cpu", 4.0, growth_interval=2, enabled=kind == "mixed")
        self.seen = {"samples": 0}
        self.average = torch.zeros(1, 64)
        if kind == "mixed":
            self.optimizer.register_step_post_hook(self.keep_average)
            options |= {"max_grad_norm": 0.1, "replicated": {"average": self.average}}
        for seed in torch.manual_seed, random.seed, numpy.random.seed:
            seed(self.rank + 1)
        options |= {"scaler": self.scaler, "state": {"seen": self.seen}}
        self.guard = Guard(self.model, self.optimizer, scheduler=self.scheduler, **options)

    def wrap(self, ddp):
        if self.kind == "hybrid":
            mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicate", "shard"))
            for layer in self.net[0], self.net[3], self.net[5]:
                fully_shard(layer, mesh=mesh)
            return fully_shard(self.net, mesh=mesh)
        if self.kind == "sharded":
            return fully_shard(self.net, mesh=init_device_mesh("cpu", (2,)))
        if self.kind == "compiled":
            return torch.compile(nn.parallel.DistributedDataParallel(self.net), backend="eager")
        model = nn.parallel.DistributedDataParallel(self.net, bucket_cap_mb=0.004, **ddp)
        if self.kind == "hook":
            model.register_comm_hook(None, fp16_compress_hook)
        return model

    def keep_average(self, *_):
        self.average.lerp_(self.parameters[-2].detach(), 0.5)

    @torch.compiler.disable
    def halfway(self, _layer, _inputs, output):
        self.strike("in forward")
        output.register_hook(lambda _: self.strike("in backward"))

    def then_strike(self, function):
        def call():
            function()
            self.strike("after update")

        return call

    def train_step(self, step):
        self.step = step
        for micro_step in range(self.micro_steps):
            self.is_armed = micro_step == self.micro_steps // 2
            is_quiet = self.kind == "mixed" and micro_step < self.micro_steps - 1
            with self.model.no_sync() if is_quiet else contextlib.nullcontext():
                self.strike("before forward")
                batch = torch.randn(8, 16) + random.random() + numpy.random.rand() + step
                self.seen["samples"] += len(batch)
                loss = self.model(batch).square().mean()
                self.strike("after forward")
                self.scaler.scale(loss).backward()
                self.strike("after backward")
            if self.kind == "mixed":
                dist.all_reduce(loss.detach())
        self.is_armed = True
        if self.flipped is not None:
            local(self.parameters[0].data)[0, 0], self.flipped = self.flipped, None
        return step

    def strike(self, phase):
        for one, left in self.strikes.items():
            if self.is_armed and left > 0 and (one.step, one.phase) == (self.step, phase):
                self.strikes[one] -= 1
                getattr(self, one.how)()

    def tensors(self):
        states = [self.optimizer.state.get(one, {}) for one in self.parameters]
        state = [tensor for one in states for tensor in one.values()]
        found = *self.parameters, *state, *self.net.buffers()
        return [local(one.detach()) for one in found] + [self.average] * (self.kind == "mixed")

    def wreck(self):
        for tensor in self.tensors():
            tensor.data.fill_(torch.nan if tensor.is_floating_point() else -7)
        self.optimizer.param_groups[0]["lr"] = self.scheduler.last_epoch = 1000

    def uce(self):
        self.wreck()
        raise RuntimeError(UCE)

    def masked_uce(self):
        try:
            self.uce()
        except RuntimeError:
            raise ValueError("the step failed") from None

    def ecc(self):
        self.wreck()
        raise RuntimeError(ECC.format(repair.now() + 1))

    def stale_ecc(self):
        raise RuntimeError(ECC.format(repair.get_update_start_end_time()[0]))

    def sticky(self):
        self.wreck()
        raise RuntimeError(STICKY)

    def report(self):
        self.wreck()
        self.guard.report_fault(repair.now() + 1)

    def report_without_time(self):
        self.guard.report_fault()

    def report_in_buffer(self):
        self.wreck()
        self.guard.report_fault(repair.now() + 1, self.net[1].running_mean.data_ptr())

    def flip_silently(self):
        """A wrong value for one step, which reaches all replicas through the gradients."""
        self.flipped = local(self.parameters[0].data)[0, 0].item()
        self.flip_for_good()

    def flip_for_good(self):
        self.flipped_at = repair.now()
        local(self.parameters[0].data)[0, 0] += 1

    def report_flip(self):
        self.guard.report_fault(self.flipped_at)

    def pass_flip_off_as_new(self):
        self.guard.report_fault(repair.now() + 1)

    def map_weight(self):
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weight = self.net[5].weight
        mapped = torch.from_file(f"/proc/self/fd/{self.file.fileno()}", True, weight.numel())
        weight.data = mapped.view_as(weight).copy_(weight.data)

    def truncate(self):
        self.file.truncate(0)

    def bug(self):
        raise KeyError("mine")

    def kill(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def kill_all(self):
        """For every rank at once. None lives long enough to notice."""
        self.guard._stepper.mirroring.mirror.finish()
        self.guard._comm.all_max([0])
        time.sleep(0.2)
        self.kill()

    def freeze(self):
        os.kill(os.getpid(), signal.SIGSTOP)

    def terminate(self):
        os.kill(os.getpid(), signal.SIGTERM)

    def digest(self):
        plain = [self.optimizer.param_groups[0]["lr"], self.scheduler.last_epoch, self.seen]
        plain += [
            self.scaler.state_dict(),
            random.random(),
            numpy.random.rand(),
            torch.rand(1).item(),
        ]
        data = b"".join(one.cpu().contiguous().numpy().tobytes() for one in self.tensors())
        return hashlib.sha1(data + repr(plain).encode()).hexdigest()

    def run(self, loop=None):
        began, error, first_step = time.monotonic(), None, self.guard.next_step
        try:
            loop(self) if loop else self.guard.run(self.train_step, self.steps)
        except Exception as raised:
            error = raised
        rest = self.guard.next_step, time.monotonic() - began, first_step
        return Result(self.digest(), self.guard.recoveries, error, *rest)


def train(*strikes, prepare=None, loop=None, make=Job, **options):
    job = make(strikes, **options)
    if prepare:
        prepare(job)
    return job.run(loop)


def train_each(cases, **options):
    """One guard after another, on one process group."""
    results = []
    for strikes in cases:
        results.append(train(*strikes, **options))
        if results[-1].error:
            raise AssertionError(strikes) from results[-1].error
    return results


def digests(results):
    assert [result.error for result in results] == [None] * len(results)
    return [result.digest for result in results]


@functools.cache
def unfaulted(size=3, **options):
    return digests(on_ranks(train, size=size, **options))
