"""On an NPU all ranks stop, restart and make their groups anew. The NPU is a stand-in."""

import sys

import pytest

import guarded_job
import sharded_job
from guarded_job import Strike, digests
from ranks import on_ranks
from support import ROOT

pytestmark = pytest.mark.release_only

RESTART = ["stop", "check", "restart", "reinit"]


def on_npu(folder, job, *strikes, error=None, **options):
    sys.path.append(str(ROOT / "tests/stand_ins"))
    import npu_recovery

    folder.mkdir(exist_ok=True)
    npu = npu_recovery.install(folder)

    def prepare(job):
        job.fail = lambda: (job.wreck(), npu.fail(**error or {}))

    result = job(*strikes, prepare=prepare, **options)
    return result, npu.calls, npu.dropped


def run(folder, job, *strikes, **options):
    return zip(*on_ranks(on_npu, folder, job, *strikes, size=2, **options), strict=True)


JOBS = pytest.mark.parametrize(
    "job",
    [guarded_job.train, pytest.param(sharded_job.train, marks=pytest.mark.slow)],
    ids=["ddp", "fsdp"],
)


@JOBS
def test_a_fault_that_drops_queued_collectives_is_repaired(job, tmp_path):
    strikes = Strike(1, 2, "in forward", "fail"), Strike(0, 3, "after update", "fail")
    results, calls, dropped = run(tmp_path / "faulted", job, *strikes)
    clean, _, _ = run(tmp_path / "clean", job)
    assert digests(results) == digests(clean)
    assert [one.causes for one in results[0].recoveries] == [{1: "uce"}, {0: "uce"}]
    assert (calls, dropped[1] > 0) == ((RESTART * 2, RESTART * 2), True)


@JOBS
@pytest.mark.slow
def test_a_drill_goes_the_same_way(job, tmp_path):
    results, calls, _ = run(tmp_path / "drilled", job, env={"STEPWATCH_DRILL": "rank=0,step=2"})
    clean, _, _ = run(tmp_path / "clean", job)
    assert (digests(results), calls) == (digests(clean), (RESTART, RESTART))
    assert [one.causes for one in results[1].recoveries] == [{0: "drill"}]


def without_damage(*strikes, prepare):
    def spare(job):
        job.wreck = lambda: None
        prepare(job)

    return guarded_job.train(*strikes, prepare=spare)


@pytest.mark.slow
def test_after_a_link_error_the_step_runs_again_without_a_copy(tmp_path):
    error = {"text": "HCCS LINK ERROR", "lost_memory": 0}
    strike = Strike(1, 2, "in forward", "fail")
    results, _, _ = run(tmp_path / "faulted", without_damage, strike, error=error)
    clean, _, _ = run(tmp_path / "clean", guarded_job.train)
    (recovery,) = results[0].recoveries
    assert (recovery.causes, recovery.outcome, recovery.bytes) == ({1: "link_error"}, "redone", 0)
    assert digests(results) == digests(clean)


@pytest.mark.slow
def test_memory_that_is_lost_outside_pytorch_ends_the_job_with_a_checkpoint(tmp_path):
    options = {"error": {"lost_memory": 1}, "checkpoint_dir": tmp_path / "checkpoints"}
    results, _, _ = run(tmp_path, guarded_job.train, Strike(1, 2, "in forward", "fail"), **options)
    assert [one.error.reason for one in results] == ["sticky_device_error"] * 2
    assert results[0].error.checkpoint.name == "step-00000002"
