"""Times commands, and prints figures beside their targets."""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build/bench"
STEPWATCH = ROOT / ".venv/bin/stepwatch"
FLOOR = ROOT / "build/release/bench/floor"
PEERS = ROOT / "build/peers/bin"

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Cost:
    """What a command and its children used."""

    cpu_s: float
    wall_s: float
    peak_mib: float


def run_once(command: Command) -> Cost:
    """Run a command, which must succeed."""
    with tempfile.TemporaryFile() as log:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != 0:
            log.seek(0)
            raise RuntimeError(f"{command} failed:\n{log.read().decode()[-2000:]}")
    return Cost(usage.ru_utime + usage.ru_stime, wall_s, usage.ru_maxrss / 1024)


def side_by_side(*commands: Command, rounds: int = 9) -> list[Cost]:
    """Return each command's median cost. They take turns, so that drift affects all alike."""
    for command in commands:
        run_once(command)
    costs = [[run_once(command) for command in commands] for _ in range(rounds)]
    return [
        Cost(
            statistics.median(cost.cpu_s for cost in column),
            statistics.median(cost.wall_s for cost in column),
            max(cost.peak_mib for cost in column),
        )
        for column in zip(*costs, strict=True)
    ]


def show_cost(label: str, cost: Cost) -> None:
    """Print a measurement."""
    print(
        f"  {label:<44}{cost.cpu_s:9.3f} s CPU{cost.wall_s:9.3f} s wall{cost.peak_mib:7.0f} MiB",
        flush=True,
    )


def show_figure(
    label: str, value: float, unit: str, at_most: float | None = None, at_least: float | None = None
) -> None:
    """Print a derived figure, and whether it meets its target."""
    target = ""
    if at_most is not None:
        target = f"at most {at_most:g}{unit}: {'met' if value <= at_most else 'MISSED'}"
    if at_least is not None:
        target = f"at least {at_least:g}{unit}: {'met' if value >= at_least else 'MISSED'}"
    print(f"  {label:<44}{value:9.2f}{unit:<6} {target}", flush=True)
