"""What is saved, resumed and removed."""

import functools
import os
import pickle
import resource
import shutil
import struct
import zlib
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch.optim.lr_scheduler import LambdaLR

from ranks import on_ranks
from small_job import report_old_error, results, steps_in, terminate, train
from support import ROOT, snapshot

pytestmark = pytest.mark.release_only

SHARD = "shard-0-of-1.pt"


def run(folder, steps=6, **options):
    options = {"checkpoint_dir": folder, "checkpoint_every": 2} | options
    return on_ranks(train, steps, size=2, **options)


@pytest.fixture(scope="module")
def undisturbed():
    return results(on_ranks(train, 6, size=2))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    results(run(folder, 4))
    return folder


@pytest.fixture
def saved(original, tmp_path):
    """Checkpoints at steps 2 and 4."""
    return shutil.copytree(original, tmp_path / "checkpoints")


def test_files_that_the_guard_has_not_written_stay_where_they_are(tmp_path):
    theirs = [f"step-{step:08}/lit_model.pth" for step in (1, 2, 6, 1000)]
    theirs += ["step-00000003/rank-0", "step-00002000/shard-0.pt", "step-00003000"]
    for name in theirs:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "step-00004000").mkdir()
    results(run(tmp_path, checkpoint_every=1, events={(0, 5): report_old_error}))
    assert [(tmp_path / name).read_text() for name in theirs] == theirs
    assert ((tmp_path / "step-00004000").is_dir(), steps_in(tmp_path)) == (True, [5, 6])


def test_an_unfinished_checkpoint_of_format_1_is_cleared_of_the_guards_files_alone(tmp_path):
    old = shutil.copytree(ROOT / "tests/data/checkpoint1/step-00000002", tmp_path / "step-00000002")
    (old / SHARD).unlink()
    (old / "notes.txt").write_text("mine")
    results(run(tmp_path))
    assert [path.name for path in old.iterdir()] == ["notes.txt"]


def spoil_gradients(job):
    """In the second run of the step too."""
    job.net[0].weight.grad.fill_(torch.nan)
    if not job.guard._stepper.reruns.is_under_way:
        job.events[job.rank, 4] = spoil_gradients


def spoil_optimizer(job):
    job.optimizer.state[job.net[3].weight]["exp_avg_sq"].fill_(torch.inf)


@pytest.mark.parametrize(
    ("spoil", "name"),
    [
        (spoil_gradients, "`module.0.weight`"),
        (spoil_optimizer, "`exp_avg_sq` of `module.3.weight`"),
    ],
)
def test_state_that_is_not_finite_displaces_no_checkpoint(spoil, name, undisturbed, tmp_path):
    events = {(0, 4): spoil, (1, 4): spoil, (0, 9): terminate}
    outcomes = run(tmp_path, 12, events=events)
    assert f"no checkpoint at step 6: {name}" in outcomes[1].log
    assert "stopped without a last checkpoint" in outcomes[0].error
    assert steps_in(tmp_path) == [2, 4]
    assert results(run(tmp_path)) == undisturbed


def with_a_baseline(job):
    baseline = torch.zeros(1)
    job.events[1, 2] = lambda _: baseline.fill_(torch.nan)
    return {"state": {"baseline": baseline}}


def test_one_ranks_own_state_must_be_finite_too(tmp_path):
    assert "`baseline` is not finite on rank 1" in run(tmp_path, prepare=with_a_baseline)[1].log
    assert steps_in(tmp_path) == [2]


def with_infinities_of_its_own(job):
    job.net.register_buffer("mask", torch.full((2,), -torch.inf))
    return {"replicated": {"lowest loss": torch.tensor(torch.inf)}}


def test_what_was_infinite_from_the_start_is_saved(tmp_path):
    results(run(tmp_path, prepare=with_infinities_of_its_own))
    assert steps_in(tmp_path) == [4, 6]


def flip_a_weight(path):
    data = bytearray(path.read_bytes())
    weights = torch.load(path, weights_only=True)["state"]["parameters"]["module.0.weight"]
    data[data.index(weights.numpy().tobytes())] ^= 1
    path.write_bytes(data)


def flip_the_last_bit(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    shutil.rmtree(path.parent.parent / "journal")


def save_a_nan(path):
    content = torch.load(path, weights_only=True)
    content["state"]["parameters"]["module.0.weight"][0, 0] = torch.nan
    torch.save(content, path)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        (SHARD, flip_a_weight),
        (SHARD, functools.partial(os.truncate, length=5000)),
        (SHARD, save_a_nan),
        ("rank-1", flip_the_last_bit),
    ],
)
def test_a_damaged_checkpoint_is_named_kept_and_passed_over(name, damage, saved, undisturbed):
    damage(path := saved / "step-00000004" / name)
    damaged = path.read_bytes()
    outcomes = run(saved)
    assert ([one.first_step for one in outcomes], results(outcomes)) == ([2, 2], undisturbed)
    assert f"{path}: cannot be" in outcomes[0].log + outcomes[1].log
    assert [one.read_bytes() for one in saved.glob(f"set-aside-*/{name}")] == [damaged]


def truncate_the_latest(folder, job):
    os.truncate(folder / "step-00000004" / SHARD, 100)
    report_old_error(job)


def remove_the_latest(folder, job):
    shutil.rmtree(folder / "step-00000004")
    report_old_error(job)


@pytest.mark.parametrize("damage", [truncate_the_latest, remove_the_latest])
def test_a_rollback_passes_over_a_damaged_checkpoint(damage, undisturbed, tmp_path):
    outcomes = run(tmp_path, events={(0, 5): functools.partial(damage, tmp_path)})
    assert results(outcomes) == undisturbed
    assert [one.checkpoint_step for one in outcomes[0].recoveries] == [2]


def faster_adam(net):
    return torch.optim.Adam(net.parameters(), lr=0.5)


def adamw(net):
    return torch.optim.AdamW(net.parameters(), lr=0.01)


@pytest.mark.parametrize(
    ("job", "difference"),
    [
        ({"optimizer": faster_adam}, "`lr` of group 0 in optimizer 0 is 0.01 there and 0.5 here"),
        ({"optimizer": adamw}, "the class of optimizer 0 is Adam there and AdamW here"),
        ({"activation": torch.nn.ReLU}, "the class of `module.1` is Tanh there and ReLU here"),
        ({"seed": 1}, "other weights, from the seed 0 and not 1"),
        ({"pretrained": 0.5}, "other weights, from the same seed"),
    ],
)
def test_another_runs_folder_is_refused_and_left_alone(job, difference, saved):
    before = snapshot(saved)
    assert all(difference in one.error for one in run(saved, job=job))
    assert snapshot(saved) == before


def test_another_run_is_resumed_on_request_and_kept(saved):
    outcomes = run(saved, 10, job={"activation": torch.nn.ReLU}, resume_other_run=True)
    assert ([one.first_step for one in outcomes], steps_in(saved)) == ([4, 4], [2, 4, 8, 10])


def test_a_job_without_a_seed_resumes_and_keeps_what_may_be_another_runs(tmp_path):
    run(tmp_path, 4, job={"seed": None})
    outcomes = run(tmp_path, 10, job={"seed": None})
    assert ([one.first_step for one in outcomes], steps_in(tmp_path)) == ([4, 4], [2, 4, 8, 10])
    assert "began with other weights" in outcomes[0].log


def under_torchrun(attempt):
    error_file = f"/logs/none_x1/attempt_{attempt}/0/error.json"
    return {"TORCHELASTIC_ERROR_FILE": error_file, "TORCHELASTIC_RESTART_COUNT": str(attempt)}


def test_a_restart_by_torchrun_is_the_same_run_whatever_its_seed(tmp_path):
    run(tmp_path, 4, env=under_torchrun(0))
    outcomes = run(tmp_path, 8, env=under_torchrun(1), job={"seed": 1})
    assert ([one.first_step for one in outcomes], steps_in(tmp_path)) == ([4, 4], [6, 8])


def test_a_restart_does_not_take_a_folder_that_the_first_attempt_was_refused(saved):
    assert "another run's" in run(saved, env=under_torchrun(1), job={"seed": 1})[0].error


def warming_up(steps, job):
    return {"scheduler": LambdaLR(job.optimizer, lambda step: min(step / steps, 1))}


def test_another_warm_up_is_another_run(tmp_path):
    run(tmp_path, 2, prepare=functools.partial(warming_up, 2))
    error = run(tmp_path, prepare=functools.partial(warming_up, 500))[0].error
    assert "at step 1 is 0.5 there and 0.002 here" in error


def test_last_checkpoints_do_not_pile_up(tmp_path):
    for step in 1, 2, 3, 9:
        run(tmp_path, checkpoint_every=None, events={(0, step): terminate})
    assert steps_in(tmp_path) == [2, 3]


def with_a_second_guard(folder, job, steps):
    job.guard.run(job.train_step, 2)
    job.optimizer.param_groups[0]["lr"] /= 2
    type(job.guard)(job.model, job.optimizer, checkpoint_dir=folder).run(job.train_step, steps)


def test_a_second_guard_of_one_job_is_the_same_run(tmp_path):
    results(run(tmp_path, loop=functools.partial(with_a_second_guard, tmp_path)))


def limit_files(size, _job):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.parametrize("rank", [0, 1])
def test_a_job_outlives_a_disk_that_is_full_for_a_while(rank, undisturbed, tmp_path):
    events = {
        (rank, 2): functools.partial(limit_files, 1000),
        (rank, 5): functools.partial(limit_files, resource.RLIM_INFINITY),
    }
    outcomes = run(tmp_path, events=events)
    assert results(outcomes) == undisturbed
    assert outcomes[rank].log.count("goes on without a journal") == 1
    assert "no checkpoint at step 4" in outcomes[rank].log
    assert "File too large" in outcomes[rank].log
    assert sorted(path.name[-1] for path in tmp_path.glob("step-*")) == ["2", "6"]


class Touch:
    """Unpickling this makes a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def write_shard(folder, value):
    torch.save({"format": 1, "state": value}, folder / SHARD)


def write_own(folder, value):
    data = pickle.dumps(value)
    (folder / "rank-0").write_bytes(struct.pack("<IQQI", 1, 4, len(data), zlib.crc32(data)) + data)


def write_within_own(folder, value):
    own = pickle.loads((folder / "rank-0").read_bytes()[24:])
    write_own(folder, own | {"others": pickle.dumps(value)})


@pytest.mark.parametrize("write", [write_shard, write_own, write_within_own])
def test_a_checkpoint_runs_no_code(write, saved, tmp_path):
    write(saved / "step-00000004", Touch(tmp_path / "ran"))
    errors = [one.error for one in run(saved)]
    assert not (tmp_path / "ran").exists()
    assert all("is not plain data" in error for error in errors)


def post_a_pickle(path, job):
    comm = job.guard._comm
    comm._last_posted = comm._store.add("reports", 1)
    comm._store.set(str(comm._last_posted), pickle.dumps(Touch(path)))


def test_a_report_in_the_store_runs_no_code(tmp_path):
    events = {(0, 3): functools.partial(post_a_pickle, tmp_path / "ran")}
    outcomes = run(tmp_path, events=events)
    assert not (tmp_path / "ran").exists()
    assert all("stopped with a checkpoint at step 3" in one.error for one in outcomes)


class Custom:
    pass


def keep_a_custom_object(job):
    job.optimizer.state[job.net[0].weight]["projector"] = Custom()


def test_a_class_that_enters_the_optimizers_state_later_is_named_before_it_is_needed(tmp_path):
    outcomes = run(tmp_path, events=dict.fromkeys([(0, 1), (1, 1)], keep_a_custom_object))
    assert all("`test_checkpoints.Custom` is not plain" in one.error for one in outcomes)


def with_custom_state(is_declared, _job):
    torch.serialization.add_safe_globals([Custom] * is_declared)
    return {"state": {"mine": [Custom(), dist.get_rank()]}}


def test_a_class_of_ones_own_is_saved_once_it_is_declared(tmp_path):
    undeclared, declared = (functools.partial(with_custom_state, one) for one in (False, True))
    results(on_ranks(train, size=2, prepare=undeclared))
    assert "`test_checkpoints.Custom` is not plain" in run(tmp_path, prepare=undeclared)[0].error
    results(run(tmp_path, 2, prepare=declared))
    assert [one.first_step for one in run(tmp_path, prepare=declared)] == [2, 2]
