"""A job that stands still names the rank, saves and ends. One that is only slow goes on."""

import functools
import os
import re
import signal
import tempfile
import threading
import time

import pytest
import torch
import torch.distributed as dist

import sharded_job
from guarded_job import Strike, digests
from ranks import on_ranks
from small_job import results, steps_in, train

pytestmark = [pytest.mark.release_only, pytest.mark.timing]

run = functools.partial(on_ranks, train, 6, hang_after=2, timeout=5, limit=30)


def freeze(_job):
    os.kill(os.getpid(), signal.SIGSTOP)


def deadlock(_job):
    threading.Event().wait()


def add_a_collective(_job):
    dist.all_reduce(torch.zeros(1))


def test_a_stopped_rank_is_named_and_the_others_save(tmp_path):
    first, _, third = run(events={(1, 3): freeze}, stopped=[1], checkpoint_dir=tmp_path)
    for outcome in first, third:
        (stop,) = outcome.recoveries
        assert (stop.reason, stop.causes, stop.checkpoint_step) == ("hang", {1: "hang"}, 3)
        assert "no sign of life from rank 1" in outcome.error
    assert results(run(checkpoint_dir=tmp_path)) == results(run())


@pytest.mark.slow
def test_a_rank_that_is_stuck_in_its_own_code_is_named_with_the_line_and_ends(tmp_path):
    first, _, third = run(events={(2, 3): deadlock}, checkpoint_dir=tmp_path)
    assert "waits for rank 2, at test_hangs.py" in first.error
    assert (first.recoveries[0].causes, third, steps_in(tmp_path)) == ({2: "hang"}, 1, [3])


@pytest.mark.slow
def test_a_collective_that_only_one_rank_issues():
    outcomes = run(events={(0, 3): add_a_collective})
    assert [one.recoveries[0].causes for one in outcomes] == [{0: "hang"}] * 3
    assert "rank 0 issued a collective that the others have not" in outcomes[1].error


@pytest.mark.slow
def test_of_two_ranks_that_disagree_neither_is_blamed():
    outcomes = run(events={(0, 3): add_a_collective}, size=2)
    assert [(one.recoveries[0].reason, one.recoveries[0].causes) for one in outcomes] == [
        ("hang", {})
    ] * 2
    assert "cannot tell which rank" in outcomes[1].error


@pytest.mark.slow
def test_a_stopped_ranks_shard_is_saved_from_the_mirror(tmp_path):
    strike = Strike(1, 3, "in backward", "freeze")
    first, _, _ = sharded_job.run("fsdp", strike, stopped=[1], timeout=3, checkpoint_dir=tmp_path)
    assert (first.error.recovery.causes, steps_in(tmp_path)) == ({1: "hang"}, [3])
    resumed = sharded_job.run("fsdp", checkpoint_dir=tmp_path)
    assert digests(resumed) == sharded_job.unfaulted("fsdp")


def work_for_long(_job):
    for _ in range(5):
        time.sleep(0.5)
        time.sleep(0.5)


def save_slowly_between_steps(job, steps):
    from torch.distributed import checkpoint

    os.fsync = lambda _: time.sleep(2.5)
    with job.guard as guard, tempfile.TemporaryDirectory() as folder:
        while guard.next_step < steps:
            guard.step(job.train_step)
            if (job.rank, guard.next_step) == (0, 3):
                checkpoint.save(job.net.state_dict(), checkpoint_id=folder, no_dist=True)


def evaluate_between_steps(job, steps):
    with job.guard as guard:
        while guard.next_step < steps:
            guard.step(job.train_step)
            time.sleep(5 * ((job.rank, guard.next_step) == (0, 3)))


@pytest.mark.parametrize(
    "options",
    [
        {"events": {(1, 3): work_for_long}},
        {"loop": evaluate_between_steps},
        {"loop": save_slowly_between_steps},
    ],
    ids=["step", "evaluation", "checkpoint"],
)
@pytest.mark.slow
def test_a_slow_step_and_a_long_evaluation_are_no_hang(options):
    assert [(one.error, one.recoveries) for one in run(**options)] == [(None, [])] * 3


@pytest.mark.slow
def test_a_long_evaluation_does_not_raise_the_limit():
    first, _, _ = run(loop=evaluate_between_steps, events={(1, 5): freeze}, stopped=[1])
    assert int(re.search(r"stood still for (\d+) s", first.error)[1]) < 6
