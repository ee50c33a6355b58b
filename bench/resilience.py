"""The transport, beside what it replaces."""

from __future__ import annotations

import os
import subprocess
import sys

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
