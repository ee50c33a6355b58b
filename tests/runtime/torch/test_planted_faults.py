"""Recordings of the gloo jobs in ../shared/cases/jobs.py, which know nothing of stepwatch."""

import socket
import sys

import pytest

from recording import execute
from support import ROOT, STEPWATCH, summary

JOBS = ROOT.parent / "shared/cases/jobs.py"
pytestmark = [
    pytest.mark.release_only,
    pytest.mark.timing,
    pytest.mark.slow,
    pytest.mark.skipif(not JOBS.exists(), reason="the shared jobs are not here"),
]
LAYOUTS = ["ddp", "tpdp", "pp", "ppdp", "fsdp", "hsdp", "moe", "serve", "compile", "overlap"]
# The first finding's kind, ranks, range and cause. `...` takes any.
FAULTS = {
    **{
        f"{layout} slow": ("slow_rank", [2], "layers.1.mlp", ...)
        for layout in ("ddp", "tpdp", "fsdp", "hsdp", "serve", "overlap")
    },
    "ppdp slow": ("slow_rank", [2], "layers.0.mlp", ...),
    "compile slow": ("slow_rank", [2], "forward", ...),
    "pp slow": ("slow_stage", [2], ..., ...),
    "pp stage": ("slow_stage", [2], ..., ...),
    "ppdp stage": ("slow_stage", [2, 3], ..., ...),
    "ddp late --steps 100": ("slow_rank", [2], "layers.1.mlp", ...),
    "ddp alllate --steps 100": ("slowdown", [], "forward", ...),
    "ddp seqlen": ("imbalance", ..., ..., "more_work"),
    "moe expert": ("imbalance", [2], ..., "more_work"),
    "ddp ckpt": ("periodic", [0], ..., ...),
    "ddp eval": ("periodic", [0], "evaluation", ...),
    "ddp noisy": ("slow_rank", [2], ..., "cpu_starved"),
}


def findings_of(folder, job):
    command = [STEPWATCH, "run", "--torch", "-o", folder, "--", sys.executable, JOBS, *job.split()]
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1}
    meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port()}
    assert "stepwatch" not in execute(command, env=settings | meeting).stderr
    report = summary(folder)
    assert report["verdict"]["status"] != "unknown" or "CPUs" in report["verdict"]["message"]
    return report["findings"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_nobody_is_accused_in_a_healthy_job(tmp_path, layout):
    kinds = {row["kind"] for row in findings_of(tmp_path, f"{layout} none")}
    assert not kinds & {"slow_rank", "slow_stage", "slow_link"}


@pytest.mark.parametrize("job", FAULTS)
def test_the_planted_fault_comes_first(tmp_path, job):
    first, *rest = findings_of(tmp_path, job)
    for key, expected in zip(("kind", "ranks", "range", "cause"), FAULTS[job], strict=True):
        assert expected in (first[key], ...), first["message"]
    assert "slow_rank" not in {row["kind"] for row in rest}
