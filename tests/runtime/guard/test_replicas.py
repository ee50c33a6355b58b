"""State that is not the same on all replicas is neither copied nor saved."""

import functools
import os
import signal

import muon
import pytest
import torch
import torch.distributed as dist

from ranks import on_ranks
from small_job import adam, results, steps_in, terminate, train, uce

pytestmark = pytest.mark.release_only


def pypi_muon(net):
    return muon.Muon(list(net.parameters()))


def zero_1(net):
    """Each rank updates one of the two weights, and sends it to the other."""
    weights = list(net.parameters())
    optimizer = torch.optim.Adam([weights[dist.get_rank()]])

    def share(*_):
        for rank, weight in enumerate(weights):
            dist.broadcast(weight.data, rank)

    optimizer.register_step_post_hook(share)
    return optimizer


class Wrapper(torch.optim.Optimizer):
    """All its state is in the optimizer within."""

    def __init__(self, make, net):
        super().__init__(net.parameters(), {})
        self.inner = make(net)

    def step(self):
        self.inner.step()


def average_of_its_own(job):
    average = torch.zeros(1)
    job.optimizer.register_step_post_hook(lambda *_: average.add_(job.rank))
    return {"replicated": {"average": average}}


def cache_of_its_own(job):
    job.model.register_buffer("cache", torch.full((1 << 19,), job.rank), persistent=False)
    job.model.broadcast_buffers = False


def as_replicas(_job):
    return {"replicas": [0, 1]}


@pytest.mark.parametrize(
    ("options", "name"),
    [
        (
            {"job": {"optimizer": pypi_muon}, "prepare": as_replicas},
            "`momentum_buffer` of `module.0.weight` in optimizer 0",
        ),
        ({"prepare": average_of_its_own}, "`average`"),
        ({"prepare": cache_of_its_own}, "`cache`"),
    ],
    ids=["muon", "replicated", "cache"],
)
def test_state_that_should_be_replicated_and_is_not_is_refused_by_name(options, name, tmp_path):
    drill = {"STEPWATCH_DRILL": "rank=1,step=2"}
    outcomes = on_ranks(
        train, size=2, env=drill, checkpoint_dir=tmp_path, checkpoint_every=1, **options
    )
    for outcome in outcomes:
        assert outcome.error.startswith("NeedsCheckpoint: step 0")
        assert f"{name} differs between ranks 0 and 1" in outcome.error
    assert steps_in(tmp_path) == []


@pytest.mark.parametrize(
    "optimizer", [zero_1, functools.partial(Wrapper, zero_1)], ids=["plain", "wrapped"]
)
def test_an_optimizer_that_shares_its_state_out_gets_a_mirror(optimizer):
    run = functools.partial(on_ranks, train, size=2, job={"optimizer": optimizer})
    repaired = run(env={"STEPWATCH_DRILL": "rank=1,step=2"})
    assert [one.transport for one in repaired[0].recoveries] == ["mirror"]
    assert results(repaired) == results(run())


def with_milestones(job):
    return {"scheduler": torch.optim.lr_scheduler.MultiStepLR(job.optimizer, [1, 3])}


def with_an_average_of_batch_norm(job):
    norm = torch.nn.BatchNorm1d(1)
    norm.running_mean += job.rank
    return {"replicated": {"average": torch.optim.swa_utils.AveragedModel(norm)}}


@pytest.mark.parametrize(
    "options",
    [
        {"prepare": with_milestones},
        {"prepare": with_an_average_of_batch_norm},
        {"job": {"optimizer": functools.partial(Wrapper, adam)}},
    ],
    ids=["counter", "batch_norm", "wrapped"],
)
@pytest.mark.slow
def test_state_that_only_looks_odd_is_repaired_and_resumed(options, tmp_path):
    run = functools.partial(on_ranks, train, 6, size=2, **options)
    run(events={(1, 2): uce, (0, 4): terminate}, checkpoint_dir=tmp_path)
    resumed = run(checkpoint_dir=tmp_path)
    assert ([one.first_step for one in resumed], results(resumed)) == ([4, 4], results(run()))


def as_its_own_replica(job):
    return {"replicas": [job.rank]}


def test_a_rank_that_is_its_own_replica_resumes_such_state(tmp_path):
    options = {"size": 2, "job": {"optimizer": pypi_muon}, "prepare": as_its_own_replica}
    on_ranks(train, events={(0, 2): terminate}, checkpoint_dir=tmp_path, **options)
    resumed = on_ranks(train, checkpoint_dir=tmp_path, **options)
    assert [one.first_step for one in resumed] == [2, 2]
    assert results(resumed) == results(on_ranks(train, **options))


def flip(job):
    job.net[0].weight.data[0, 0] += 1


def test_a_silent_flip_before_a_checkpoint_goes_back_to_the_one_before(tmp_path):
    options = {"checkpoint_dir": tmp_path, "checkpoint_every": 3}
    outcomes = on_ranks(train, 7, events={(2, 4): flip}, **options)
    assert results(outcomes) == results(on_ranks(train, 7))
    (recovery,) = outcomes[0].recoveries
    assert (recovery.reason, recovery.checkpoint_step) == ("replicas_differ", 3)
    assert recovery.detail == "`module.0.weight` differs between ranks 0 and 2"


def flip_in_every_try(job):
    flip(job)
    job.events[job.rank, 4] = flip_in_every_try


def test_replicas_that_differ_again_after_going_back_stop_the_job(tmp_path):
    options = {"checkpoint_dir": tmp_path, "checkpoint_every": 3}
    outcomes = on_ranks(train, 7, events={(2, 4): flip_in_every_try}, **options)
    assert [one.outcome for one in outcomes[0].recoveries] == ["rolled_back", "stopped"]
    assert steps_in(tmp_path) == [3]


def test_a_repair_from_donors_that_differ_is_no_success():
    drill = {"STEPWATCH_DRILL": "rank=1,step=5"}
    for outcome in on_ranks(train, 7, env=drill, events={(2, 4): flip}):
        assert [(one.outcome, one.reason) for one in outcome.recoveries] == [
            ("stopped", "replicas_differ")
        ]


def test_sigterm_saves_no_replicas_that_differ(tmp_path):
    events = {(1, 4): flip, (0, 5): terminate}
    outcomes = on_ranks(train, 7, events=events, checkpoint_dir=tmp_path)
    assert "`module.0.weight` differs between ranks 0 and 1" in outcomes[0].log
    assert steps_in(tmp_path) == []


def kill(_job):
    os.kill(os.getpid(), signal.SIGKILL)


def test_survivors_that_could_not_compare_are_compared_at_the_restart(tmp_path):
    run = functools.partial(on_ranks, train, 7, checkpoint_dir=tmp_path, checkpoint_every=3)
    run(events={(1, 4): flip, (2, 5): kill})
    resumed = run()
    assert [one.first_step for one in resumed] == [3] * 3
    assert results(resumed) == results(on_ranks(train, 7))
