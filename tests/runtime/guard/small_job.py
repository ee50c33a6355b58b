"""A job of a few lines, for tests that vary the model, the optimizer or the data."""

import dataclasses
import logging
import signal

import torch
import torch.distributed as dist
from torch import nn

from stepwatch import repair
from stepwatch.torch import Guard


@dataclasses.dataclass
class Outcome:
    first_step: int | None = None
    weights: list | None = None
    error: str | None = None
    recoveries: list = dataclasses.field(default_factory=list)
    log: str = ""


class _Listener(logging.Handler):
    def __init__(self, outcome):
        super().__init__()
        self.outcome = outcome

    def emit(self, record):
        self.outcome.log += record.getMessage() + "\n"


def adam(net):
    return torch.optim.Adam(net.parameters(), lr=0.01)


class SmallJob:
    def __init__(self, optimizer=adam, activation=nn.Tanh, seed=0, pretrained=None):
        self.rank = dist.get_rank()
        torch.seed() if seed is None else torch.manual_seed(seed)
        layers = nn.Linear(4, 4, bias=False), activation(), nn.Dropout(0.2)
        self.net = nn.Sequential(*layers, nn.Linear(4, 4, bias=False))
        if pretrained is not None:
            self.net[0].weight.data.fill_(pretrained)
        self.model = nn.parallel.DistributedDataParallel(self.net)
        self.optimizer = optimizer(self.net)
        self.events = {}

    def happen(self, step):
        """Each event happens once."""
        self.events.pop((self.rank, step), lambda _: None)(self)

    def train_step(self, step, batch=None):
        if batch is None:
            batch = torch.rand(3, 4, generator=torch.Generator().manual_seed(9 * step + self.rank))
        self.model(batch).square().mean().backward()
        self.happen(step)


def train(steps=4, job=None, events=None, prepare=None, loop=None, **options):
    """`events` maps a rank and a step to a function, and `prepare` returns more options."""
    outcome, job = Outcome(), SmallJob(**job or {})
    logging.getLogger("stepwatch").addHandler(_Listener(outcome))
    job.events = dict(events or {})
    try:
        options |= (prepare and prepare(job)) or {}
        job.guard = Guard(job.model, job.optimizer, **options)
        outcome.first_step = job.guard.next_step
        loop(job, steps) if loop else job.guard.run(job.train_step, steps)
    except Exception as error:
        outcome.error = f"{type(error).__name__}: {error}"
    outcome.recoveries = job.guard.recoveries if hasattr(job, "guard") else []
    outcome.weights = [one.tolist() for one in job.net.parameters()]
    return outcome


def results(outcomes):
    assert [one.error for one in outcomes] == [None] * len(outcomes)
    return [one.weights for one in outcomes]


def steps_in(folder):
    return sorted(int(path.parent.name[5:]) for path in folder.glob("step-*/shard-0-*.pt"))


def terminate(job):
    signal.raise_signal(signal.SIGTERM)


def report_old_error(job):
    """An error from just before the latest update, which sends the job back to a checkpoint."""
    job.guard.report_fault(repair.get_update_start_end_time()[0])


def uce(job):
    raise RuntimeError("UCE ERROR")
