"""The transport and the guard, beside what they replace."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile

from measure import ROOT, show_figure
from overhead import figures_of


def perftest(transports: str) -> float:
    """Return the GB/s of ucx_perftest's gets of 256 MiB, with UCX's own defaults."""
    script = """
        ip link set lo up
        ucx_perftest >/dev/null & sleep 1
        ucx_perftest 127.0.0.1 -t ucp_get -s 268435456 -n 8 -w 1 -f -v; wait
    """
    # Its server listens on every interface, so it gets a network of its own.
    printed = subprocess.run(
        ["unshare", "-rn", "sh", "-c", script],
        env=os.environ | {"UCX_TLS": transports},
        capture_output=True,
        text=True,
        check=True,
        timeout=300,
    ).stdout
    overall_mib_per_second = float(printed.splitlines()[-1].split(",")[5])
    return overall_mib_per_second * 2**20 / 1e9


def bench_transport() -> None:
    """256 MiB of ordinary memory between two processes"""
    speeds = figures_of([sys.executable, ROOT / "bench/transfer_job.py"])
    for name, floor, target, devices in (("shm", "memcpy", 0.4, "sm"), ("tcp", "gloo", 0.6, "tcp")):
        show_figure(floor, speeds[floor], " GB/s")
        show_figure(f"ucx_perftest over {name}", perftest(devices), " GB/s")
        for way in ("read", "write", "verified"):
            show_figure(f"{name}, {way}", speeds[f"{name}_{way}"], " GB/s")
        for way in ("read", "write"):
            ratio = speeds[f"{name}_{way}"] / speeds[floor]
            show_figure(f"{name} {way} over {floor}", ratio, "x", at_least=target)
        many = speeds[f"{name}_many"] / speeds[f"{name}_read"]
        show_figure(f"{name}, 2,000 regions over one", many, "x", at_least=0.7)


def guard_job(ranks: int, mode: str, layout: str = "ddp", restarts: int = 0) -> dict[str, float]:
    """Return the figures of bench/guard_job.py under torchrun."""
    with tempfile.TemporaryDirectory() as folder:
        launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
        command = [
            *launcher,
            f"--max-restarts={restarts}",
            str(ROOT / "bench/guard_job.py"),
            mode,
            layout,
            folder,
        ]
        return figures_of(command, timeout=900)


def show_repair(layout: str) -> dict[str, float]:
    """Hold a recovery against a restart, and return the recovery's figures."""
    repairs, restarts = guard_job(3, "repair", layout), guard_job(3, "restart", layout, restarts=3)
    show_figure("state", repairs["mib"], " MiB")
    show_figure("an undisturbed step", repairs["step"] * 1e3, " ms")
    for name in filter(repairs.__contains__, ("redone", "rolled_forward", "recovery")):
        show_figure(f"{name}, from the fault on", repairs[name] * 1e3, " ms")
    show_figure("torchrun's restart and a load", restarts["restart"] * 1e3, " ms")
    show_figure(
        "restart over recovery", restarts["restart"] / repairs["recovery"], "x", at_least=10
    )
    return repairs


def bench_mirror() -> None:
    """A memory error on one of three ranks under FSDP2, and what the mirror costs"""
    show_repair("fsdp")
    for mode, where in (("mirror", "one host"), ("mirror_between_hosts", "three hosts")):
        costs = guard_job(3, mode, "fsdp")
        show_figure(f"as {where}, a shard", costs["mib"], " MiB")
        show_figure("  one memcpy of it", costs["memcpy"] * 1e3, " ms")
        show_figure("  a step is held up", costs["held"] * 1e3, " ms")
        show_figure("  over the memcpy", costs["held"] / costs["memcpy"], "x", at_most=1.5)
        show_figure("  of a 1 s step", costs["held"] * 100, "%", at_most=3)
        show_figure("  CPU of the training thread", costs["cpu"] * 1e3, " ms")
        show_figure("  CPU beside the step", costs["background"] * 1e3, " ms")


def bench_repair() -> None:
    """A memory error on one of three ranks, and the guard's cost on two"""
    repairs = show_repair("ddp")
    costs = guard_job(2, "overhead")
    show_figure("a plain step", costs["plain"] * 1e3, " ms")
    for name, label in (("guarded", "the guard"), ("journalled", "with checkpoint_dir")):
        show_figure(f"{label} adds", costs[name] * 1e3, " ms")
        show_figure("  of a 100 ms step", costs[name] * 1e3, "%", at_most=1)
    show_figure("the guard's own CPU in a step", costs["own"] * 1e3, " ms")
    show_figure("  if the job clips its gradients", costs["own_with_clipping"] * 1e3, " ms")
    show_figure("the guard's memory", repairs["added_mib"], " MiB")
