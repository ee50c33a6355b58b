"""Checks an installed stepwatch on NVIDIA GPUs. It needs PyTorch, one GPU, and no network.

usage: check_gpu.py [cuda|cpu]

With `cpu` it rehearses on gloo what needs no GPU. It prints a line for each check, and exits with 1
if any has failed.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import stepwatch as sw

RANKS, STEPS, DELAY_S = 2, 30, 0.06
KIND = sys.argv[1] if sys.argv[1:] else "cuda"
WIDTH = 2048 if KIND == "cuda" else 64

# What the ranks run. Each returns what the check needs to know.


def join() -> torch.device:
    """Make the process group, and return this rank's device."""
    device = torch.device("cpu")
    if KIND == "cuda":
        device = torch.device("cuda", int(os.environ["RANK"]) % torch.cuda.device_count())
        torch.cuda.set_device(device)
    sw.torch.init_process_group("nccl" if KIND == "cuda" else "gloo")
    torch.manual_seed(0)
    return device


def make_model(device: torch.device) -> nn.Sequential:
    """Return one with buffers, which DDP broadcasts in each step."""
    blocks = (nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.BatchNorm1d(WIDTH)) for _ in range(6))
    return nn.Sequential(*blocks).to(device)


def time_kernels() -> float:
    """Run kernels in ranges, and return their nanoseconds by CUDA's events."""
    x, total = torch.rand(4096, 4096, device="cuda"), 0.0
    torch.mm(x, x)
    for _ in range(20):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))  # type: ignore[no-untyped-call]
        # With work ahead of them, both pairs of events wait in the stream.
        torch.mm(x, x)
        start.record()
        with sw.range("products", stream=torch.cuda.current_stream()):
            for _ in range(10):
                torch.mm(x, x)
        end.record()
        end.synchronize()
        total += start.elapsed_time(end) * 1e6
    return total


def train(layout: str, slow_rank: str) -> None:
    """Train a job in which one rank, or none, gets its data late."""
    from torch.distributed.fsdp import fully_shard

    device = join()
    model: Any = make_model(device)
    if layout == "ddp":
        model = nn.parallel.DistributedDataParallel(model)
    else:
        mesh = dist.device_mesh.init_device_mesh(device.type, (RANKS,))
        for module in (*model, model):
            fully_shard(module, mesh=mesh)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)

    def load(batch: Any) -> Any:
        time.sleep(DELAY_S * (2 if os.environ["RANK"] == slow_rank else 1))
        return batch

    batches: Any = [torch.rand(WIDTH, WIDTH, device=device)] * STEPS
    for batch in torch.utils.data.DataLoader(batches, None, collate_fn=load):
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()


def time_collectives() -> float:
    """Return the nanoseconds of a small all-reduce."""
    x, times = torch.rand(1024, device=join()), []
    for _ in range(21):
        sw.step()
        start = time.perf_counter_ns()
        for _ in range(50):
            dist.all_reduce(x)
        x[0].item()
        times.append((time.perf_counter_ns() - start) / 50)
    return statistics.median(times)


def train_guarded() -> tuple[int, str]:
    """Return the number of recoveries, and a digest of the weights."""
    device = join()
    model = nn.parallel.DistributedDataParallel(make_model(device))
    guard = sw.torch.Guard(model, torch.optim.Adam(model.parameters()))

    def train_step(step: int) -> None:
        batch = torch.rand(8, WIDTH, generator=torch.Generator().manual_seed(step))
        model(batch.to(device)).square().mean().backward()

    guard.run(train_step, 6)
    weights = b"".join(one.detach().cpu().numpy().tobytes() for one in model.parameters())
    return len(guard.recoveries), hashlib.sha256(weights).hexdigest()


# The checks.


def launch(
    work: Callable[..., object],
    *arguments: str,
    flags: tuple[str, ...] | None = ("--torch",),
    ranks: int = RANKS,
    drill: str = "",
) -> tuple[Any, Any]:
    """Return rank 0's result and, unless `flags` is None, the summary of the recording."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    settings = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "WORLD_SIZE": str(ranks),
        "NCCL_SOCKET_IFNAME": "lo",
        "GLOO_SOCKET_IFNAME": "lo",
        "OMP_NUM_THREADS": "1",
        "STEPWATCH_RUN_ID": "check",
    } | ({"STEPWATCH_DRILL": drill} if drill else {})
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, __file__, KIND, work.__name__, *arguments]
        if flags is not None:
            command = [stepwatch_program(), "run", *flags, "-o", folder, "--", *command]
        processes = []
        for rank in range(ranks):
            # NCCL lets two ranks share a GPU only if it takes them for different hosts.
            is_shared = torch.cuda.device_count() < ranks
            own = {"RANK": str(rank)} | ({"NCCL_HOSTID": f"rank{rank}"} if is_shared else {})
            environment = os.environ | settings | own
            processes.append(subprocess.Popen(command, env=environment, stdout=subprocess.PIPE))
        try:
            printed = [process.communicate(timeout=120)[0] for process in processes]
        finally:
            for process in processes:
                process.kill()
        if any(process.returncode for process in processes):
            raise RuntimeError("a rank has failed")
        summary = [stepwatch_program(), "summary", "--format", "json", folder]
        report = None if flags is None else json.loads(subprocess.check_output(summary))
        return json.loads(printed[0].splitlines()[-1]), report


def stepwatch_program() -> str:
    """Return the executable that goes with this Python, or else the one on the path."""
    beside = shutil.which("stepwatch", path=Path(sys.executable).parent)
    return os.environ.get("STEPWATCH") or beside or "stepwatch"


def check_device_times() -> tuple[bool, str]:
    """Hold a range's device time against CUDA's events."""
    theirs, report = launch(time_kernels, flags=(), ranks=1)
    ratio = report["ranges"][0]["device_ns"]["sum"] / theirs
    return abs(ratio - 1) < 0.01, f"{ratio:.4f}x CUDA's events"


def check_job(layout: str, slow_rank: str) -> tuple[bool, str]:
    """Look for the planted rank and its cost, and for the device's clock."""
    _, report = launch(train, layout, slow_rank)
    accused = [row for row in report["findings"] if row["kind"] == "slow_rank"]
    if slow_rank == "none":
        is_right = not accused and report["verdict"]["status"] != "unknown"
    else:
        is_right = [(row["ranks"], row["range"]) for row in accused] == [([1], "data")]
        is_right = is_right and abs(accused[0]["gain_ns_per_step"] / (DELAY_S * 1e9) - 1) < 0.25
    clock = report["vitals"][-1]["clock_mhz"]
    said = accused[0]["message"] if accused else report["verdict"]["status"]
    return is_right and (clock is not None or KIND == "cpu"), f"{said} (clock: {clock} MHz)"


def check_costs() -> tuple[bool, str]:
    """Measure what each way of recording adds to a collective, and see that the plugin reports."""
    bare, _ = launch(time_collectives, flags=None)
    watched, _ = launch(time_collectives)
    text = f"{bare / 1e3:.1f} us bare, {(watched - bare) / 1e3:+.1f} us with --torch"
    if KIND == "cpu":
        return True, text
    plugged, report = launch(time_collectives, flags=("--nccl",))
    count = sum(row["count"] for row in report["collectives"])
    return count >= 1000, f"{text}, {(plugged - bare) / 1e3:+.1f} us with --nccl, which saw {count}"


def check_drill() -> tuple[bool, str]:
    """See that a repaired job ends with the weights of one that had no fault."""
    (_, expected), _ = launch(train_guarded)
    (recoveries, weights), _ = launch(train_guarded, drill="rank=1,step=3,phase=backward")
    sameness = "the same" if weights == expected else "other"
    return (recoveries, weights) == (1, expected), f"{recoveries} recovery, and {sameness} weights"


def main() -> None:
    """Run the checks, or in a rank the function that is named."""
    if sys.argv[2:]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])), flush=True)
        if dist.is_initialized():
            dist.destroy_process_group()
            # Under FSDP2 or DDP gloo's threads can outlive that. PyTorch aborts if one of them
            # frees its last tensor while Python is exiting.
            time.sleep(0.5)
        return
    if KIND not in ("cuda", "cpu") or (KIND == "cuda" and not torch.cuda.is_available()):
        sys.exit("PyTorch sees no GPU. To rehearse without one, run: check_gpu.py cpu")
    checks: dict[str, Callable[[], tuple[bool, str]]] = {
        **({"device times": check_device_times} if KIND == "cuda" else {}),
        "DDP with a slow rank": functools.partial(check_job, "ddp", "1"),
        "FSDP2 with a slow rank": functools.partial(check_job, "fsdp", "1"),
        "FSDP2 without one": functools.partial(check_job, "fsdp", "none"),
        "an all-reduce": check_costs,
        "a drill": check_drill,
    }
    failures = 0
    for name, check in checks.items():
        try:
            has_passed, text = check()
        except Exception as error:
            has_passed, text = False, f"{type(error).__name__}: {error}"
        failures += not has_passed
        print(f"{'ok' if has_passed else 'FAILED':6} {name}: {text}", flush=True)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
