"""Hangs and crashes of real jobs on gloo, and of one on the stand-in accelerator."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from recording import as_json, eventually, files_in, record
from support import ENVIRONMENT, ROOT, STEPWATCH, summary

pytestmark = [pytest.mark.release_only, pytest.mark.timing]

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "MASTER_ADDR": "127.0.0.1"}
JOBS = ROOT.parent / "shared/cases/jobs.py"


@contextlib.contextmanager
def started(*command):
    with socket.create_server(("127.0.0.1", 0)) as server:
        settings = LOOPBACK | {"MASTER_PORT": str(server.getsockname()[1])}
    with subprocess.Popen(command, env=ENVIRONMENT | settings, start_new_session=True) as job:
        try:
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)


def stop_in(folder):
    status = as_json("status", folder) if len(files_in(folder)) == 4 else {}
    return status if status.get("hang") or status.get("crash") else None


@pytest.mark.slow
@pytest.mark.skipif(not JOBS.exists(), reason="the shared jobs are not here")
@pytest.mark.parametrize(
    ("job", "kind", "rank"),
    [
        ("tpdp skip", "cycle", 2),
        ("tpdp mismatch", "mismatch", 2),
        ("fsdp stuck", "absent", 2),
        ("ddp ckpthang", "absent", 0),
        ("ddp crash", None, 2),
    ],
)
def test_the_root_is_named_with_its_line_live_and_after_a_kill(tmp_path, job, kind, rank):
    command = [sys.executable, JOBS, *job.split(), "--at", "10"]
    with started(STEPWATCH, "run", "--torch", "-o", tmp_path, "--", *command):
        live = eventually(lambda: stop_in(tmp_path), 120)
    eventually(lambda: not any(row["alive"] for row in as_json("status", tmp_path)["ranks"]))
    for status in (live, as_json("status", tmp_path, "--check", status=5)):
        stop = status["hang" if kind else "crash"]
        assert (stop.get("kind"), stop["ranks"]) == (kind, [rank])
        assert "(jobs.py:" in stop["message"]
    first = summary(tmp_path)["findings"][0]
    assert (first["kind"], first["ranks"]) == ("hang" if kind else "crash", [rank])


@pytest.mark.slow
@pytest.mark.skipif(not JOBS.exists(), reason="the shared jobs are not here")
def test_watch_raises_a_hang_with_its_line_before_a_stack_would_come_unasked(tmp_path):
    command = [sys.executable, JOBS, "tpdp", "skip", "--at", "10"]
    watch = [STEPWATCH, "watch", tmp_path, "--format", "json", "--hang-after", "2500ms"]
    with (
        started(STEPWATCH, "run", "--torch", "-o", tmp_path, "--", *command),
        subprocess.Popen(["timeout", "100", *watch], stdout=subprocess.PIPE) as watcher,
    ):
        alerts = map(json.loads, watcher.stdout)
        hang = next(one for one in alerts if (one["kind"], one["step"]) == ("hang", 10))
        watcher.terminate()
    assert hang["ranks"] == [2]
    assert "(jobs.py:" in hang["message"]


@pytest.mark.parametrize("layout", ["ddp", pytest.param("fsdp", marks=pytest.mark.slow)])
def test_a_device_that_is_stuck_shows_though_its_host_has_run_on(tmp_path, layout):
    job = ROOT / "tests/runtime/torch/accelerated_job.py"
    with started(sys.executable, job, tmp_path, "nccl", layout, "stuck", "ahead"):
        hang = eventually(lambda: stop_in(tmp_path), 50)["hang"]
    assert hang["ranks"] == [2]
    assert "a device that is stuck" in hang["message"]


@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("raise ValueError('bad batch')", "crash"),
        pytest.param("os.kill(os.getpid(), 9)", "crash", marks=pytest.mark.slow),
        ("time.sleep(7); os._exit(0)", "hang"),
    ],
)
def test_those_whose_waits_fail_are_victims(tmp_path, fault, kind):
    script = f"""
        import datetime, multiprocessing, torch, torch._dynamo, torch.distributed as dist
        def main(rank):
            os.environ["RANK"] = str(rank)
            dist.init_process_group("gloo", "file://{tmp_path}/store", rank=rank, world_size=3,
                                    timeout=datetime.timedelta(seconds=6))
            model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
            optimizer = torch.optim.SGD(model.parameters())
            for step in range(9):
                loss = model(torch.ones(2)).sum()
                if (rank, step) == (1, 5): {fault}
                loss.backward(); optimizer.step()
        for rank in range(3):
            multiprocessing.get_context("fork").Process(None, main, args=[rank]).start()
    """
    record(tmp_path / "run", script, "--torch", env=LOOPBACK)
    assert as_json("status", tmp_path / "run")[kind]["ranks"] == [1]
