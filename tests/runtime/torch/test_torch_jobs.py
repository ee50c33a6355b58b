"""Real torchrun jobs on gloo, with no line of stepwatch in them."""

import importlib.util
import statistics
import subprocess
import sys

import pytest

from recording import as_json, counts, eventually, execute, files_in
from support import ENVIRONMENT, ROOT, STEPWATCH, run, summary

pytestmark = [pytest.mark.release_only, pytest.mark.timing]

KINDS = ["ddp", "fsdp", "trainer"]
FAULTS = ["backward", "data", "none"]
STEPS, DELAY = 16, 80e6
SETTINGS = {"GLOO_SOCKET_IFNAME": "lo", "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}


def command(folder, kind, fault, ranks=2):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    job = [*launcher, *loopback, ROOT / "tests/runtime/torch/torch_job.py", kind, fault]
    return [STEPWATCH, "run", "--torch", "-o", folder, "--", *job]


@pytest.mark.parametrize(
    ("kind", "fault"),
    [
        pytest.param(kind, fault, marks=() if fault == quick else pytest.mark.slow)
        for kind, quick in zip(KINDS, FAULTS, strict=True)
        for fault in FAULTS
    ],
)
def test_the_verdict_names_the_slow_rank_and_its_phase_or_nobody(tmp_path, kind, fault):
    if kind == "trainer" and importlib.util.find_spec("transformers") is None:
        pytest.skip("this Python lacks transformers")
    result = execute(command(tmp_path, kind, fault), env=SETTINGS, timeout=300)
    assert "stepwatch" not in result.stderr
    assert len(files_in(tmp_path)) == 2
    report = summary(tmp_path)
    accused = [(row["rank"], row["range"]) for row in report["stragglers"]]
    assert [(rank, fault in name) for rank, name in accused] == [(1, True)] * (fault != "none")

    passes = 2 * STEPS * (2 if kind == "trainer" else 1)
    found = counts(summary(tmp_path, "--steps", f"0-{STEPS - 1}")["ranges"])
    assert [found[name] for name in ("forward", "backward", "optimizer")] == [
        passes,
        passes,
        2 * STEPS,
    ]
    assert [row["steps"] for row in report["totals"]] == [STEPS, STEPS]
    waits = [
        statistics.median(row["wait_ns"] for row in report["steps"] if row["rank"] == rank)
        for rank in (0, 1)
    ]
    assert waits[1] < DELAY / 2
    # Also where its reductions wait for longer, while it is still at work.
    delays = {"none": 0, "data": 1, "backward": passes / (2 * STEPS)}[fault]
    assert waits[0] == pytest.approx(delays * DELAY, abs=DELAY / 3)


@pytest.mark.parametrize(
    "kind", [KINDS[0], *(pytest.param(kind, marks=pytest.mark.slow) for kind in KINDS[1:])]
)
def test_status_names_the_rank_that_hangs_and_where(tmp_path, kind):
    def when_settled():
        status = as_json("status", tmp_path) if len(files_in(tmp_path)) == 3 else {"ranks": []}
        is_stuck = [
            (row["range_ns"] or 0) > 2e9 and row["step"] > 3
            for row in status["ranks"]
            if row["step"]
        ]
        return status if is_stuck == [True] * 3 else None

    with subprocess.Popen(
        command(tmp_path, kind, "hang", ranks=3), env=ENVIRONMENT | SETTINGS
    ) as job:
        try:
            odd, rest = eventually(when_settled, 240)["groups"]
            text = run("status", tmp_path).stdout
        finally:
            job.terminate()
    assert (odd["ranks"], odd["range"], rest["ranks"]) == ([1], "data", [0, 2])
    assert "Rank 1 has been in `data` for " in text
    assert [row["range"] for row in as_json("status", tmp_path)["ranks"] if not row["alive"]][
        1
    ] == "data"
