"""When repair in place is not possible: reasons, checkpoints and restarts."""

import functools
import json
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

from guarded_job import STEPS, Job, Strike, digests, train, unfaulted
from ranks import on_ranks
from recording import execute
from small_job import steps_in
from stepwatch import repair
from stepwatch.repair import NeedsCheckpoint
from stepwatch.torch import Guard
from support import ROOT

pytestmark = pytest.mark.release_only

OLD_FLIP = (
    Strike(1, 2, "before forward", "flip_silently"),
    Strike(1, 3, "after forward", "report_flip"),
)
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]


def reasons(results):
    return [getattr(getattr(result, "error", result), "reason", None) for result in results]


def resume(**options):
    job = Job(**options)
    return job.guard.next_step, job.run()


def check_resumes_at(step, folder, size=3, **options):
    first_steps, results = zip(
        *on_ranks(resume, size=size, checkpoint_dir=folder, **options), strict=True
    )
    assert (first_steps, digests(results)) == ((step,) * size, unfaulted(size, **options))


def weights_after(*strikes):
    job = Job(strikes)
    return job.run().error, job.net[0].weight.tolist()


def test_a_stale_error_is_refused_and_repairing_it_would_give_wrong_weights():
    assert reasons(on_ranks(train, *OLD_FLIP)) == ["stale_error"] * 3
    repaired = on_ranks(
        weights_after, OLD_FLIP[0], Strike(1, 3, "after forward", "pass_flip_off_as_new")
    )
    assert repaired[0] == repaired[1] == repaired[2]
    assert repaired[0][0] is None
    assert repaired[0] != on_ranks(weights_after)[0]


@pytest.mark.parametrize(
    ("strikes", "reason"),
    [
        ([Strike(0, 2, "in backward", "stale_ecc")], "stale_error"),
        ([Strike(0, 2, "in backward", "report_without_time")], "time_unknown"),
        ([Strike(0, 0, "in update", "ecc")], "time_unknown"),
        ([Strike(rank, 2, "after forward") for rank in range(3)], "no_healthy_replica"),
    ],
)
@pytest.mark.slow
def test_with_every_replica_suspect_nothing_is_saved(strikes, reason, tmp_path):
    results = on_ranks(train, *strikes, checkpoint_dir=tmp_path)
    assert reasons(results) == [reason] * 3
    assert [(one.error.checkpoint, one.recoveries[-1].outcome) for one in results] == [
        (None, "stopped")
    ] * 3
    assert steps_in(tmp_path) == []


def report_by_another_clock(job):
    job.report = lambda: job.guard.report_fault(time.time_ns())


def test_a_time_by_another_clock_is_unknown():
    results = on_ranks(
        train, Strike(0, 2, "after forward", "report"), prepare=report_by_another_clock
    )
    assert reasons(results) == ["time_unknown"] * 3


@pytest.mark.parametrize("options", [{}, {"kind": "mixed"}, {"kind": "hybrid", "size": 4}], ids=str)
@pytest.mark.slow
def test_it_goes_back_to_the_last_checkpoint_from_before_the_error(options, tmp_path):
    results = on_ranks(train, *OLD_FLIP, checkpoint_dir=tmp_path, checkpoint_every=1, **options)
    assert digests(results) == unfaulted(**options)
    (recovery,) = results[0].recoveries
    assert (recovery.outcome, recovery.reason, recovery.checkpoint_step) == (
        "rolled_back",
        "stale_error",
        2,
    )
    assert steps_in(tmp_path) == [4, 5]


def test_it_goes_back_if_all_replicas_are_hit_in_the_last_update(tmp_path):
    strikes = [Strike(rank, STEPS - 1, "in update") for rank in range(3)]
    results = on_ranks(train, *strikes, checkpoint_dir=tmp_path, checkpoint_every=3)
    assert digests(results) == unfaulted()
    assert [one.checkpoint_step for one in results[0].recoveries] == [3]


def test_a_checkpoint_from_after_the_error_is_never_resumed(tmp_path):
    assert (
        reasons(on_ranks(train, *OLD_FLIP, checkpoint_dir=tmp_path, checkpoint_every=3))
        == ["stale_error"] * 3
    )
    with pytest.raises(AssertionError, match=r"NeedsCheckpoint.*remove SUSPECT"):
        on_ranks(resume, checkpoint_dir=tmp_path)
    assert steps_in(tmp_path) == [3]


@pytest.mark.parametrize(
    ("strike", "reason", "step"),
    [
        (Strike(0, 3, "in backward", "sticky"), "sticky_device_error", 3),
        (Strike(0, 3, "in backward", "sticky", times=9), "sticky_device_error", 3),
        (Strike(2, 3, "in update", "sticky"), "sticky_device_error", 4),
        (Strike(1, 1, "after forward", times=99), "keeps_faulting", 1),
        (Strike(1, 3, "after forward", "report", times=99), "keeps_faulting", 3),
        (Strike(1, 3, "in forward", "terminate"), "terminated", 3),
    ],
)
@pytest.mark.slow
def test_a_last_checkpoint_loses_no_step(strike, reason, step, tmp_path):
    results = on_ranks(train, strike, checkpoint_dir=tmp_path)
    assert reasons(results) == [reason] * 3
    assert results[strike.rank - 1].error.checkpoint == tmp_path / f"step-{step:08}"
    check_resumes_at(step, tmp_path)


@pytest.mark.parametrize(
    ("rank", "phase", "step", "options"),
    [
        (0, "before forward", 3, {}),
        (2, "after backward", 3, {}),
        (1, "in update", 4, {"kind": "mixed"}),
        (1, "in backward", 3, {"kind": "hybrid", "size": 4}),
    ],
)
@pytest.mark.slow
def test_a_killed_rank(rank, phase, step, options, tmp_path):
    results = on_ranks(train, Strike(rank, 3, phase, "kill"), checkpoint_dir=tmp_path, **options)
    assert results.pop(rank) == -signal.SIGKILL
    assert set(reasons(results)) == {"process_lost"}
    assert {rank: "process_lost"} in [result.error.recovery.causes for result in results]
    check_resumes_at(step, tmp_path, **options)


def under_plain_fsdp(folder):
    return train(
        Strike(1, 3, "after backward", "kill"), kind="sharded", checkpoint_dir=folder, mirror=False
    )


def test_without_a_mirror_no_checkpoint_is_claimed_when_a_shard_has_died(tmp_path):
    error = on_ranks(under_plain_fsdp, tmp_path, size=2)[0].error
    assert (error.checkpoint, steps_in(tmp_path)) == (None, [])
    assert "stopped without a last checkpoint" in str(error)


@pytest.mark.slow
def test_sigterm_under_plain_fsdp_saves_every_shard(tmp_path):
    strike, options = Strike(1, 3, "in forward", "terminate"), {"kind": "sharded", "size": 2}
    results = on_ranks(train, strike, checkpoint_dir=tmp_path, **options)
    assert [one.error.recovery.checkpoint_step for one in results] == [3, 3]
    check_resumes_at(3, tmp_path, **options)


@pytest.mark.parametrize("joiner", ["stepwatch.torch", "torch.distributed"])
@pytest.mark.slow
def test_a_killed_rank_and_torchruns_restart(joiner, tmp_path):
    script = Path(__file__).with_name("restarted_job.py")
    execute(
        [*TORCHRUN, "--max-restarts=1", script, tmp_path, joiner], env={"GLOO_SOCKET_IFNAME": "lo"}
    )
    found = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(3)]
    assert found == [[digest, 3, ["process_lost"]] for digest in unfaulted()]


def lose_donor(how):
    # Left equal to the timeout, `hang_after` would race it to name the cause.
    job = Job([Strike(1, 3, "in backward")], timeout=3, hang_after=60)
    if job.rank == 0:
        job.guard._training.shared.offer = getattr(job, how)
    return job.run()


@pytest.mark.parametrize("how", ["kill", "freeze"])
@pytest.mark.slow
def test_a_donor_that_is_lost_in_the_copy(how):
    _, *results = on_ranks(lose_donor, how, stopped=[0])
    assert reasons(results) == ["process_lost"] * 2
    assert [result.error.recovery.causes[1] for result in results] == ["uce"] * 2


def fault_in_each_copy(job):
    adopt = job.guard._training.shared.adopt
    job.guard._training.shared.adopt = lambda *arguments: (adopt(*arguments), job.report())


@pytest.mark.slow
def test_faults_in_every_round_of_a_repair_end_it(tmp_path):
    results = on_ranks(
        train, Strike(1, 3, "in backward"), prepare=fault_in_each_copy, checkpoint_dir=tmp_path
    )
    assert set(reasons(results)) <= {"keeps_faulting", "second_fault"}
    check_resumes_at(3, tmp_path)


def terminate_soon(job):
    threading.Timer(1, job.terminate).start()


@pytest.mark.slow
def test_sigterm_frees_ranks_that_wait_for_a_frozen_one(tmp_path):
    strike = Strike(0, 3, "in backward", "freeze")
    _, *results = on_ranks(
        train, strike, prepare=terminate_soon, checkpoint_dir=tmp_path, stopped=[0]
    )
    assert reasons(results) == ["process_lost"] * 2
    check_resumes_at(3, tmp_path)


def terminate_between_steps(job):
    job.guard.step(job.train_step)
    job.guard.step(job.train_step)
    job.terminate()
    time.sleep(30)


def test_sigterm_between_steps_saves_and_still_ends_the_process(tmp_path):
    assert (
        on_ranks(train, loop=terminate_between_steps, checkpoint_dir=tmp_path)
        == [-signal.SIGTERM] * 3
    )
    check_resumes_at(2, tmp_path)


def terminate_with_other_weights(job):
    for _ in range(3):
        job.guard.step(job.train_step)
    dist.barrier()
    for parameter in job.parameters:
        parameter.data.mul_(0.5)
    job.terminate()
    time.sleep(30)


@pytest.mark.parametrize("options", [{}, {"kind": "sharded", "size": 2}], ids=str)
@pytest.mark.slow
def test_weights_that_the_loop_has_swapped_in_are_not_saved(options, tmp_path):
    loop = terminate_with_other_weights
    on_ranks(train, loop=loop, checkpoint_dir=tmp_path, checkpoint_every=2, **options)
    check_resumes_at(2, tmp_path, **options)


@pytest.mark.parametrize("phase", ["before forward", "in backward", "after backward", "in update"])
@pytest.mark.slow
def test_any_other_exception_propagates_and_releases_the_peers(phase):
    first, second, third = on_ranks(train, Strike(1, 2, phase, "bug", times=99))
    assert (type(second.error), second.error.args) == (KeyError, ("mine",))
    assert reasons([first, third]) == ["exception"] * 2
    assert "KeyError: 'mine'" in str(first.error)


def own_loop(rank, at, how, job):
    with job.guard as guard:
        while guard.next_step < STEPS:
            guard.step(job.train_step)
            if (job.rank, guard.next_step) == (rank, at):
                getattr(job, how)()
            dist.barrier()


@pytest.mark.parametrize(
    ("how", "reason", "saved"),
    [
        ("kill", "process_lost", [3]),
        ("bug", "exception", [3]),
        ("uce", "exception", [3]),
        ("stale_ecc", "stale_error", []),
    ],
)
@pytest.mark.slow
def test_what_ends_ones_own_loop_between_two_steps_is_reported(how, reason, saved, tmp_path):
    results = on_ranks(train, loop=functools.partial(own_loop, 0, 3, how), checkpoint_dir=tmp_path)
    assert (reasons(results[1:]), steps_in(tmp_path)) == ([reason] * 2, saved)
    check_resumes_at(max(saved, default=0), tmp_path)


def test_a_closing_vote_that_goes_back_raises(tmp_path):
    loop = functools.partial(own_loop, 1, STEPS, "report_flip")
    results = on_ranks(train, OLD_FLIP[0], loop=loop, checkpoint_dir=tmp_path, checkpoint_every=2)
    assert [(one.error.recovery.outcome, one.next_step) for one in results] == [
        ("rolled_back", 2)
    ] * 3


@pytest.mark.slow
def test_a_second_report_of_an_older_error_goes_further_back(tmp_path):
    strikes = Strike(0, 1, "in forward", "flip_silently"), *OLD_FLIP
    loop = report_older_error_later
    results = on_ranks(
        train, *strikes, loop=loop, checkpoint_dir=tmp_path, checkpoint_every=1, keep_checkpoints=9
    )
    assert digests(results) == unfaulted()
    assert [one.checkpoint_step for one in results[0].recoveries] == [2, 1]


def report_older_error_later(job):
    while job.guard.next_step < STEPS:
        job.guard.step(job.train_step)
        if job.rank == 0 and len(job.guard.recoveries) == 1:
            job.report_flip()


def report_error_from_before_the_checkpoint(rank, then, job):
    for _ in range(2):
        job.guard.step(job.train_step)
    if job.rank == rank:
        job.guard.report_fault(repair.get_update_start_end_time()[0] + 1)
    if then:
        job.strikes[Strike(job.rank, 2, "after backward", then)] = job.rank == rank
    job.guard.step(job.train_step)


@pytest.mark.parametrize(
    ("rank", "then", "step"), [(1, None, 2), (0, None, 3), (0, "terminate", 2)]
)
@pytest.mark.slow
def test_a_checkpoint_is_written_again_if_its_writer_had_an_error(rank, then, step, tmp_path):
    loop = functools.partial(report_error_from_before_the_checkpoint, rank, then)
    on_ranks(train, loop=loop, checkpoint_dir=tmp_path, checkpoint_every=2)
    check_resumes_at(step, tmp_path)


def with_a_parameter_of_its_own():
    net = torch.nn.Linear(2, 2)
    ddp = torch.nn.parallel.DistributedDataParallel
    ddp._set_params_and_buffers_to_ignore_for_model(net, ["bias"])
    Guard(ddp(net), torch.optim.SGD(net.parameters()), mirror=False)


def test_a_parameter_that_ddp_ignores_needs_a_mirror():
    with pytest.raises(AssertionError, match=r"which ranks hold the same `module\.bias`"):
        on_ranks(with_a_parameter_of_its_own, size=2)


def update_too_early(job):
    job.guard.step(lambda step: (job.train_step(step), job.optimizer.step()))


def test_a_step_that_updates_before_the_vote_is_refused():
    assert "must not step the optimizer" in str(on_ranks(train, loop=update_too_early)[0].error)


def threads_after_a_run(folder):
    train(checkpoint_dir=folder)
    return threading.active_count(), signal.getsignal(signal.SIGTERM), signal.set_wakeup_fd(-1)


def test_a_run_leaves_no_thread_or_handler_behind(tmp_path):
    assert on_ranks(threads_after_a_run, tmp_path) == [(1, signal.SIG_DFL, -1)] * 3


def context_of_bug():
    return repr(train(Strike(1, 2, "before forward", "bug")).error.__context__)


def test_an_exception_shows_nothing_of_the_guards_own():
    assert on_ranks(context_of_bug)[1] == "None"


def stop_early_and_go_on():
    job = Job([Strike(dist.get_rank(), 2, "after forward", "bug")])
    return type(job.run().error), train().digest, signal.getsignal(signal.SIGTERM)


def test_an_exception_on_all_ranks_leaves_the_process_group_whole():
    assert on_ranks(stop_early_and_go_on) == [
        (KeyError, one, signal.SIG_DFL) for one in unfaulted()
    ]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    on_ranks(train, steps=2, checkpoint_dir=folder, checkpoint_every=2)
    return folder


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: os.truncate(path, 1000), r"shard-0-of-1\.pt: cannot be loaded"),
        (lambda path: torch.save({"format": 3}, path), "format 3 needs a newer stepwatch"),
        (lambda path: path.rename(path.with_name("shard-0-of-2.pt")), "this job has 1 shards"),
    ],
)
def test_a_checkpoint_that_cannot_be_used_is_named_and_kept(damage, message, saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "copy")
    damage(folder / "step-00000002/shard-0-of-1.pt")
    with pytest.raises(AssertionError, match=message):
        on_ranks(resume, checkpoint_dir=folder)
    assert steps_in(folder) == [2]


def test_a_job_may_resume_with_more_ranks(saved, tmp_path):
    found = on_ranks(resume, size=4, checkpoint_dir=shutil.copytree(saved, tmp_path / "copy"))
    assert [(first, result.error, result.next_step) for first, result in found] == [
        (2, None, STEPS)
    ] * 4


def tiny_job(folder):
    net = torch.nn.Sequential(torch.nn.Linear(2, 1), torch.nn.BatchNorm1d(1))
    for parameter in net[0].parameters():
        parameter.data.zero_()
    optimizer = torch.optim.SGD(net.parameters(), 0.5, momentum=0.5)
    seen = []
    guard = Guard(
        net,
        optimizer,
        replicas=[0],
        state={"seen": seen},
        checkpoint_dir=folder,
        checkpoint_every=2,
    )
    return guard, net, optimizer, seen


def open_tiny_job(folder):
    guard, net, optimizer, seen = tiny_job(folder)
    momentum = optimizer.state[net[0].bias]["momentum_buffer"].item()
    return guard.next_step, net[0].bias.item(), momentum, net[1].num_batches_tracked.item(), seen


@pytest.mark.parametrize("version", [1, 2])
def test_a_checkpoint_of_each_format_opens(version, tmp_path):
    # Two steps from a bias of 0, each with a gradient of 1.
    folder = shutil.copytree(ROOT / f"tests/data/checkpoint{version}", tmp_path / "copy")
    assert on_ranks(open_tiny_job, folder, size=1) == [(2, -1.25, 1.5, 2, [0, 1])]


def continue_tiny_job(folder):
    tiny_job(folder)[0].run(lambda _: None, 8)


@pytest.mark.parametrize(("version", "kept"), [(1, [2, 6, 8]), (2, [6, 8])])
def test_a_checkpoint_is_removed_only_if_it_names_its_run(version, kept, tmp_path):
    folder = shutil.copytree(ROOT / f"tests/data/checkpoint{version}", tmp_path / "copy")
    on_ranks(continue_tiny_job, folder, size=1)
    assert steps_in(folder) == kept


def refusal(options, plain=False):
    net = torch.nn.Linear(2, 2 + dist.get_rank() * plain)
    try:
        Guard(net, torch.optim.SGD(net.parameters()), **options)
    except (ValueError, TypeError, NeedsCheckpoint) as error:
        return str(error)


@pytest.mark.parametrize(
    ("options", "differs", "drill", "message"),
    [
        ({"mirror": False}, False, "", "needs `replicas`"),
        ({"replicas": [0]}, False, "", "name each other and themselves"),
        ({"replicas": [0, 1]}, True, "", "the same parameters"),
        ({"replicas": [0, 1], "state": {"count": 3}}, False, "", "cannot restore `count`"),
        ({"replicas": [0, 1], "checkpoint_every": 5}, False, "", "needs checkpoint_dir"),
        ({"replicas": [0, 1]}, False, "rank=1,step=x", "is not like `rank=1,step=20"),
        ({"replicas": [0, 1]}, False, "rank=2,step=1", "no rank 2 among 2"),
    ],
)
def test_a_guard_that_could_not_work_says_so_at_the_start(options, differs, drill, message):
    for said in on_ranks(refusal, options, differs, size=2, env={"STEPWATCH_DRILL": drill}):
        assert message in said
