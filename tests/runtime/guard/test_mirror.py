"""Where the mirror is, when it is used, and when it must not be."""

import functools
import json
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest
import torch.distributed as dist

from guarded_job import Strike, digests
from ranks import on_ranks
from recording import execute
from sharded_job import LAYOUTS, STEPS, ShardedJob, run, unfaulted
from small_job import steps_in
from stepwatch import repair
from stepwatch.torch._guard import checkpoint_files
from stepwatch.torch._guard.mirror import arena
from stepwatch.torch._guard.mirror.holders import choose_holders
from test_stopping import TORCHRUN

pytestmark = pytest.mark.release_only


@pytest.fixture
def folders(tmp_path):
    (tmp_path / "memory").mkdir()
    yield {"mirror": tmp_path / "memory", "checkpoint_dir": tmp_path / "checkpoints"}
    shutil.rmtree(tmp_path / "memory")


@pytest.mark.parametrize(
    ("hosts", "holders"),
    [
        ([5, 5], {}),
        ([1, 1, 2, 2], {0: 2, 1: 3, 2: 0, 3: 1}),
        ([1, 2, 3], {0: 1, 1: 2, 2: 0}),
        ([1, 1, 1, 2], {0: 3, 1: 3, 2: 3, 3: 0}),
    ],
)
def test_a_holder_is_on_another_host(hosts, holders):
    assert choose_holders(hosts) == holders


def kill_all(kind="zero", step=4, **options):
    strikes = [Strike(rank, step, "before forward", "kill_all") for rank in range(LAYOUTS[kind])]
    assert set(run(kind, *strikes, **options)) == {-signal.SIGKILL}


def resumes_at(kind="zero", **options):
    resumed = run(kind, **options)
    assert digests(resumed) == unfaulted(kind)
    return resumed[0].first_step


def test_it_is_private_and_goes_when_the_job_ends(folders):
    kill_all(**folders)
    (folder,) = folders["mirror"].iterdir()
    modes = {path.stat().st_mode & 0o077 for path in (folder, *folder.glob("rank-*"))}
    assert (modes, resumes_at(**folders), folder.exists()) == ({0}, 4, False)


def remove_the_checkpoints(mirror, checkpoint_dir):
    shutil.rmtree(checkpoint_dir)


def remove_the_latest_checkpoint(mirror, checkpoint_dir):
    shutil.rmtree(checkpoint_dir / "step-00000002")


def run_elsewhere_in_between(mirror, checkpoint_dir):
    run("zero", steps=2, mirror=False, checkpoint_dir=checkpoint_dir)


def flip_a_bit(mirror, checkpoint_dir):
    for path in mirror.glob("*/rank-1.*"):
        with path.open("r+b") as file:
            file.seek(5000)
            byte = file.read(1)[0]
            file.seek(5000)
            file.write(bytes([byte ^ 1]))


@pytest.mark.parametrize(
    ("change", "step"),
    [
        (remove_the_checkpoints, 0),
        (remove_the_latest_checkpoint, 0),
        (run_elsewhere_in_between, 2),
        (flip_a_bit, 2),
    ],
)
@pytest.mark.slow
def test_a_stale_or_damaged_one_is_not_used(change, step, folders):
    run("zero", steps=2, checkpoint_every=2, **folders)
    kill_all(**folders)
    kept = shutil.copytree(folders["mirror"], folders["mirror"].with_name("kept"))
    change(**folders)
    if change is run_elsewhere_in_between:
        shutil.copytree(kept, folders["mirror"], dirs_exist_ok=True)
    assert resumes_at(**folders) == step


@pytest.mark.slow
def test_another_runs_is_not_used(folders):
    kill_all(seed=1, **folders)
    assert resumes_at(**folders) == 0


@pytest.mark.slow
def test_one_that_others_can_write_to_is_refused(folders):
    kill_all(**folders)
    next(folders["mirror"].iterdir()).chmod(0o777)
    with pytest.raises(AssertionError, match="is open to other users"):
        run("zero", **folders)


def lose_hosts(folder, *ranks):
    for path in [path.parent for rank in ranks for path in folder.glob(f"*/rank-{rank}.0")]:
        shutil.rmtree(path)


@pytest.mark.parametrize("transport", ["auto", "tcp"])
@pytest.mark.slow
def test_a_lost_hosts_shard_comes_from_its_holder(transport, folders):
    options = folders | {"hosts": [1, 2, 3], "transport": transport}
    kill_all("fsdp", **options)
    lose_hosts(folders["mirror"], 1)
    assert resumes_at("fsdp", **options | {"hosts": [1, 4, 3]}) == 4


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.slow
def test_a_rank_and_its_holder_that_are_lost_together_cost_the_steps_since_a_checkpoint(
    kind, folders
):
    options = folders | {"hosts": range(1, 5), "checkpoint_every": 3}
    strikes = [Strike(rank, 5, "before forward", "kill") for rank in (0, 1)]
    run(kind, *strikes, prepare=write_at_once, **options)
    lose_hosts(folders["mirror"], 0, 1)
    assert resumes_at(kind, **options) == 3


def write_at_once(job):
    saver = job.guard._stepper.saver
    confirm = saver.confirm
    saver.confirm = lambda: (confirm(), saver.collect(waits=True))


def with_damage(folder, also_at_holder, job):
    def damage():
        job.guard._stepper.mirroring.mirror.finish()
        time.sleep(0.3)
        for path in folder.glob("*/*-0.*" if also_at_holder else "*/rank-0.*"):
            with path.open("r+b") as file:
                file.seek(5000)
                file.write(b"damage")
        job.uce()

    job.damage = damage


@pytest.mark.parametrize(("also_at_holder", "outcome"), [(False, "redone"), (True, "rolled_back")])
@pytest.mark.slow
def test_a_version_that_fails_its_checksum_is_not_restored(also_at_holder, outcome, folders):
    prepare = functools.partial(with_damage, folders["mirror"], also_at_holder)
    strike = Strike(0, 5, "after backward", "damage")
    results = run("fsdp", strike, prepare=prepare, hosts=[1, 2, 3], checkpoint_every=2, **folders)
    assert (digests(results), results[0].recoveries[0].outcome) == (unfaulted("fsdp"), outcome)


def fail_in_the_copy(job):
    shared, split = job.guard._training.shared, job.guard._training.shared.split

    def then_fail():
        if (job.rank, job.guard.next_step, job.guard.recoveries) == (1, 4, []):
            job.uce()
        return split()

    shared.split = then_fail


def test_a_fault_during_the_copy_takes_all_ranks_back_one_step_with_their_data():
    results = run("zero", prepare=fail_in_the_copy)
    (recovery,) = results[0].recoveries
    assert (recovery.outcome, recovery.checkpoint_step) == ("rolled_back", 3)
    assert digests(results) == unfaulted("zero")


@pytest.mark.parametrize(("reported_in", "back_to"), [(3, 3), (4, 3), (5, None)])
@pytest.mark.slow
def test_only_a_version_from_before_an_error_is_restored(reported_in, back_to):
    strikes = (
        Strike(1, 3, "after backward", "flip_for_good"),
        Strike(1, reported_in, "after update" if reported_in == 3 else "in forward", "report_flip"),
    )
    results = run("fsdp", *strikes)
    if back_to is None:
        assert [one.error.reason for one in results] == ["stale_error"] * 3
    else:
        assert digests(results) == unfaulted("fsdp")


def own_loop(job):
    steps = []
    with job.guard as guard:
        while guard.next_step < STEPS:
            guard.step(job.train_step)
            steps.append(guard.next_step)
            if (job.rank, len(steps)) == (0, 3):
                job.wreck()
                guard.report_fault(repair.now() + 1)
    assert steps == [1, 2, 3, 3, 4, 5, 6, 7]


@pytest.mark.slow
def test_a_fault_between_two_steps_repeats_the_one_before():
    assert digests(run("fsdp", loop=own_loop)) == unfaulted("fsdp")


def in_stages(job):
    job.guard.run(job.train_step, 2)
    job.kill_all()


@pytest.mark.slow
def test_a_run_that_has_nothing_to_do_leaves_it_alone(folders):
    kill_all(**folders)
    run("zero", loop=in_stages, **folders)
    assert resumes_at(**folders) == 4


def with_little_memory(mirror):
    arena._free_memory = lambda: 1000
    try:
        return ShardedJob(kind="zero", mirror=mirror).run().error
    except MemoryError as error:
        return str(error)


def test_one_that_does_not_fit_is_refused_at_the_start_if_it_was_asked_for():
    for text in on_ranks(with_little_memory, True, size=2):
        assert "/dev/shm has room for 0 MiB" in text
    assert on_ranks(with_little_memory, None, size=2) == [None] * 2


def with_a_slow_disk(folder):
    write, may_write = checkpoint_files.write_shard, threading.Event()
    checkpoint_files.write_shard = lambda *arguments: (may_write.wait(), write(*arguments))
    job = ShardedJob(
        [Strike(dist.get_rank(), 5, "after backward", "release")],
        "zero",
        checkpoint_dir=folder,
        checkpoint_every=3,
    )
    job.release = may_write.set
    return job.run()


def test_the_job_goes_on_while_a_checkpoint_is_written(tmp_path):
    assert digests(on_ranks(with_a_slow_disk, tmp_path)) == unfaulted("zero")
    assert steps_in(tmp_path) == [3, 6]
    shutil.rmtree(tmp_path / "step-00000006")
    assert resumes_at(checkpoint_dir=tmp_path) == 3


def wait_until_empty(folder):
    deadline = time.monotonic() + 10
    while any(folder.iterdir()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return list(folder.iterdir())


@pytest.mark.slow
def test_what_no_restart_could_find_is_removed_after_a_kill(folders):
    kill_all(mirror=folders["mirror"])
    assert wait_until_empty(folders["mirror"]) == []


@pytest.mark.slow
def test_torchrun_restarts_a_job_from_memory_without_any_checkpoint(folders, tmp_path):
    script = Path(__file__).with_name("restarted_sharded_job.py")
    execute([*TORCHRUN, "--max-restarts=1", script, tmp_path], env={"GLOO_SOCKET_IFNAME": "lo"})
    found = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(3)]
    assert found == [[digest, 4] for digest in unfaulted("fsdp")]
    assert list(folders["mirror"].iterdir()) == []
