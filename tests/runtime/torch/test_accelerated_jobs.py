"""Verdicts on jobs whose collectives run on the streams of a stand-in accelerator."""

import re
import sys

import pytest

from recording import execute
from support import ROOT, summary

pytestmark = [pytest.mark.release_only, pytest.mark.timing]

# The layout, the fault of rank 2, and what that costs a step in ms, its range and its cause.
JOBS = [
    ("ddp", "data", 60, "data", "input"),
    ("buffers", "data", 60, "data", "input"),
    ("fsdp", "data", 60, "data", "input"),
    ("fsdp", "device", 48, None, "device"),
    ("ddp", "device", 48, None, "device"),
    ("fsdp", "module", 60, "2", "device"),
    ("overlap", "module", 60, "2", "device"),
]
QUICK = {("nccl", "fsdp", "device"), ("hccl", "buffers", "data")}


def report_on(folder, *arguments):
    job = ROOT / "tests/runtime/torch/accelerated_job.py"
    assert "stepwatch" not in execute([sys.executable, job, folder, *arguments]).stderr
    return summary(folder)


def lasting_findings(report):
    """Four ranks on a small machine do pause, above all after a wait for their devices."""
    return [row for row in report["findings"] if row["kind"] not in ("stall", "slowdown")]


@pytest.mark.parametrize(
    ("library", "layout", "fault", "cost", "place", "cause"),
    [
        pytest.param(library, *job, marks=() if (library, *job[:2]) in QUICK else pytest.mark.slow)
        for library in ("nccl", "hccl")
        for job in JOBS
    ],
)
def test_the_slow_rank_is_found_with_its_cost(tmp_path, library, layout, fault, cost, place, cause):
    (finding,) = lasting_findings(report_on(tmp_path, library, layout, fault))
    assert [finding[key] for key in ("kind", "ranks", "range", "cause")] == [
        "slow_rank",
        [2],
        place,
        cause,
    ]
    assert finding["gain_ns_per_step"] == pytest.approx(cost * 1e6, rel=0.2)
    assert fault != "module" or "module `2` takes" in finding["message"]
    # The stand-in's kernels are sleeps, and a late wake-up adds the same to the slow and the quick.
    factors = re.findall(r"([\d.]+)x as long as its peers' in all phases", finding["message"])
    assert [*map(float, factors)] == [pytest.approx(1.4, abs=0.21)] * (fault == "device")


def follows_each_wait(finding):
    """The hosts lose their lead every five steps, and where they share a core that takes time."""
    is_of_all = (finding["kind"], finding["ranks"]) == ("periodic", [0, 1, 2, 3])
    return is_of_all and all(step % 5 == 0 for step in finding["steps"])


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["buffers", "fsdp"])
@pytest.mark.parametrize("fault", ["none", "device"])
def test_a_host_may_run_several_steps_ahead(tmp_path, layout, fault):
    report = report_on(tmp_path, "nccl", layout, fault, "ahead")
    findings = [row for row in lasting_findings(report) if not follows_each_wait(row)]
    assert [row["ranks"] for row in findings] == ([] if fault == "none" else [[2]])
    healthy = ("balanced", "isolated_stall", "slowdown", "periodic")
    assert report["verdict"]["status"] in (healthy if fault == "none" else ("straggler",))


@pytest.mark.slow
def test_the_check_for_a_gpu_passes_its_rehearsal():
    printed = execute([sys.executable, ROOT / "tools/check_gpu.py", "cpu"], timeout=400).stdout
    assert [line.split()[0] for line in printed.splitlines()] == ["ok"] * 5
