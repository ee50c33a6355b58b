"""Jobs without replicas end, after any fault, exactly as a plain loop does."""

import functools
import os
import random
import signal

import pytest
import torch

from guarded_job import PHASES, Strike, digests
from ranks import DEVICE, on_ranks
from sharded_job import LAYOUTS, STEPS, run, train_each, unfaulted
from stepwatch import repair

pytestmark = pytest.mark.release_only

DRILL_PHASES = "before-forward", "forward", "backward", "after-backward", "update", "after-update"
# CI tries the first.
KINDS = ["fsdp", *(pytest.param(kind, marks=pytest.mark.slow) for kind in list(LAYOUTS)[1:])]


@pytest.mark.parametrize("kind", KINDS)
def test_a_drill_in_each_phase(kind):
    drills = [(step % LAYOUTS[kind], step, phase) for step, phase in enumerate(DRILL_PHASES, 1)]
    text = ";".join("rank={},step={},phase={}".format(*one) for one in drills)
    results = run(kind, env={"STEPWATCH_DRILL": text})
    assert digests(results) == unfaulted(kind)
    assert [(one.step, one.causes, one.transport) for one in results[0].recoveries] == [
        (step, {rank: "drill"}, "mirror") for rank, step, _ in drills
    ]


def check_each(kind, cases, **options):
    found = on_ranks(train_each, cases, kind=kind, size=LAYOUTS[kind], limit=900, **options)
    for strikes, results in zip(cases, zip(*found, strict=True), strict=True):
        assert digests(results) == unfaulted(kind), strikes
        assert {rank for one in results[0].recoveries for rank in one.ranks} == {
            one.rank for one in strikes
        }
    return [result.recoveries for result in found[0]]


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.slow
def test_a_memory_error_in_any_phase_from_the_first_step_to_the_last(kind):
    places = [(0, 0), (LAYOUTS[kind] - 1, 0), (1, 1), (LAYOUTS[kind] - 1, STEPS - 1)]
    # In its first step a pipeline sends its shapes, which cannot be made up.
    places = places[2:] if kind in ("pipeline", "interleaved") else places
    check_each(kind, [[Strike(*place, phase)] for phase in PHASES for place in places])


@pytest.mark.parametrize("kind", KINDS)
def test_a_killed_rank_loses_no_step(kind, tmp_path):
    results = run(kind, Strike(1, 4, "in backward", "kill"), checkpoint_dir=tmp_path)
    assert results.pop(1) == -signal.SIGKILL
    assert {(one.error.reason, one.error.checkpoint.name) for one in results} == {
        ("process_lost", "step-00000004")
    }
    resumed = run(kind, checkpoint_dir=tmp_path)
    assert (digests(resumed), resumed[0].first_step) == (unfaulted(kind), 4)


@pytest.mark.parametrize("kind", LAYOUTS)
@pytest.mark.slow
def test_a_job_that_is_killed_whole_resumes_from_memory(kind, tmp_path):
    strikes = [Strike(rank, 4, "before forward", "kill_all") for rank in range(LAYOUTS[kind])]
    assert set(run(kind, *strikes, checkpoint_dir=tmp_path)) == {-signal.SIGKILL}
    assert list(tmp_path.glob("step-*")) == []
    resumed = run(kind, checkpoint_dir=tmp_path)
    assert (digests(resumed), resumed[0].first_step) == (unfaulted(kind), 4)


def with_evaluations(goes_back, job):
    """A forward pass without a backward one leaves FSDP's root gathered."""
    with job.guard as guard:
        while guard.next_step < STEPS:
            if guard.next_step == 5:
                with torch.no_grad():
                    job.model.eval()(torch.ones(1, 16, device=DEVICE))
                job.model.train()
                if goes_back and not guard.recoveries:
                    guard.report_fault(repair.get_update_start_end_time()[0])
                guard.vote()
            guard.step(job.train_step)


@pytest.mark.parametrize("goes_back", [False, True])
@pytest.mark.slow
def test_a_fault_after_an_evaluation(goes_back, tmp_path):
    options = {"mirror": False, "checkpoint_dir": tmp_path, "checkpoint_every": 3}
    results = run(
        "fsdp",
        loop=functools.partial(with_evaluations, goes_back),
        **options if goes_back else {"env": {"STEPWATCH_DRILL": "rank=1,step=5"}},
    )
    assert (digests(results), len(results[0].recoveries)) == (unfaulted("fsdp"), 1)


@pytest.mark.skipif("STEPWATCH_SOAK" not in os.environ, reason="`make soak` runs it")
@pytest.mark.parametrize("hosts", [None, [1, 2, 1, 2]], ids=["one host", "two hosts"])
@pytest.mark.parametrize("kind", ["fsdp", "tensor", "pipeline", "zero", "muon"])
@pytest.mark.slow
def test_a_soak_of_800_random_faults(kind, hosts):
    draw, cases = random.Random(f"{os.environ['STEPWATCH_SOAK']} {kind} {hosts}"), []
    for _ in range(20):
        places = [(draw.randrange(LAYOUTS[kind]), one) for one in draw.sample(range(1, STEPS), 3)]
        # The last two strike together.
        places.append(((places[-1][0] + 1) % LAYOUTS[kind], places[-1][1]))
        ways = "uce", "ecc", "report"
        cases.append([Strike(*one, draw.choice(PHASES), draw.choice(ways)) for one in places])
    check_each(kind, cases, hosts=hosts)
