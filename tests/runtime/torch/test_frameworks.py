"""Unchanged jobs of the training frameworks, on two ranks of gloo."""

import importlib.util
import sys
from pathlib import Path

import pytest

from recording import execute
from support import STEPWATCH, summary

pytestmark = [pytest.mark.release_only, pytest.mark.timing, pytest.mark.slow]


@pytest.mark.parametrize("name", ["lightning", "transformers", "zero1", "zero2", "zero3"])
def test_the_slow_rank_and_module_are_found(tmp_path, name):
    package = "deepspeed" if name.startswith("zero") else name
    if importlib.util.find_spec(package) is None:
        pytest.skip(f"{package} is not installed; `make test-vendors` has it")
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--local-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    job = [sys.executable, *launcher, Path(__file__).parent / "framework_job.py", name, tmp_path]
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": 1, "DS_ACCELERATOR": "cpu"}
    command = [STEPWATCH, "run", "--torch", "-o", tmp_path / "run", "--", *job]
    # DeepSpeed compiles an extension the first time.
    assert "stepwatch:" not in execute(command, env=settings, timeout=400).stderr
    report = summary(tmp_path / "run")
    (finding,) = report["findings"]
    assert (finding["kind"], finding["ranks"]) == ("slow_rank", [1])
    assert finding["range"].endswith("layers.1.mlp")
    assert len(report["steps"]) == 2 * 24
