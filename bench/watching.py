"""How soon `watch` raises an alert, what it costs, and how often it is wrong."""

from __future__ import annotations

import collections
import contextlib
import json
import os
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from measure import ROOT, STEPWATCH, show_figure
from overhead import scratch

PACED_RANK = ROOT / "build/programs/paced_rank"
WATCH_HEALTHY = ROOT / "build/release/tests/sim/watch_healthy"
SEED = 1231
JOBS, STEPS = 100, 10_000


@contextlib.contextmanager
def watched_job(
    ranks: int, step_ms: int, steps: int, *faults: str, options: tuple[str, ...] = ()
) -> Iterator[tuple[subprocess.Popen[bytes], float]]:
    """Give the process of `watch`, and the time of the job's first step."""
    with scratch() as folder, contextlib.ExitStack() as stack:

        def start(command: list[Any], **settings: Any) -> subprocess.Popen[bytes]:
            process = stack.enter_context(subprocess.Popen([*map(str, command)], **settings))
            stack.callback(process.kill)
            return process

        watch = [STEPWATCH, "watch", folder, "--format", "json", *options]
        watcher = start(watch, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        begin = time.time() + 1 + ranks / 100
        job = os.environ | {"WORLD_SIZE": str(ranks), "STEPWATCH_RUN_ID": "paced"}
        for rank in range(ranks):
            command = [PACED_RANK, folder, int(begin * 1000), step_ms, steps, *faults]
            start(command, env=job | {"RANK": str(rank)})
        yield watcher, begin


def first_alert(watcher: subprocess.Popen[bytes], kind: str, rank: int) -> dict[str, Any]:
    """Wait for an alert, which must be the planted one."""
    assert watcher.stdout is not None
    alert: dict[str, Any] = json.loads(watcher.stdout.readline())
    assert (alert["kind"], alert["ranks"]) == (kind, [rank]), alert
    return alert


def usage_at(process: subprocess.Popen[bytes], moment: float) -> tuple[float, float, float]:
    """Return the seconds of CPU, the MiB in memory and the bytes read, at a wall time."""
    time.sleep(max(0.0, moment - time.time()))
    folder = Path(f"/proc/{process.pid}")
    fields = (folder / "stat").read_text().rpartition(")")[2].split()
    return (
        (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"),
        int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20,
        int((folder / "io").read_text().split()[1]),
    )


def bench_watch() -> None:
    """watch on live jobs of processes that sleep by a common timetable"""
    with watched_job(8, 100, 100, "slow=5", "from=40") as (watcher, _):
        delay = first_alert(watcher, "slow_rank", 5)["step"] - 40
    show_figure("a rank 20% slower is reported after", delay, " steps", at_most=15)

    hang = ("absent=5", "at=20", "pause=60000")
    with watched_job(8, 100, 100, *hang, options=("--hang-after", "3s")) as (watcher, begin):
        first_alert(watcher, "hang", 5)
        lateness = time.time() - (begin + 20.9 * 0.1 + 3)
    show_figure("a hang is reported after its threshold by", lateness, " s", at_most=2)

    with watched_job(1024, 1000, 120, "slow=700", "from=85") as (watcher, begin):
        before, after = usage_at(watcher, begin + 65), usage_at(watcher, begin + 95)
        delay = first_alert(watcher, "slow_rank", 700)["step"] - 85
    show_figure("1,024 ranks at a step a second", (after[0] - before[0]) / 30, " core", at_most=0.5)
    show_figure("  memory", after[1], " MiB")
    show_figure("  read for each rank and step", (after[2] - before[2]) / 30 / 1024, " B")
    show_figure("  a rank 20% slower is reported after", delay, " steps", at_most=15)

    with watched_job(2, 1, 101_000) as (watcher, begin):
        early, late = usage_at(watcher, begin + 10), usage_at(watcher, begin + 100)
    show_figure("memory at step 10,000", early[1], " MiB")
    show_figure("  at step 100,000, over that", late[1] / early[1], "x", at_most=1.1)


def bench_false_alarms() -> None:
    """watch on 100 simulated healthy jobs of 10,000 steps, with heavy tails and checkpoints"""
    cores = os.cpu_count() or 1

    def part(first: int) -> list[dict[str, Any]]:
        command = [str(word) for word in (WATCH_HEALTHY, SEED, first, JOBS, cores, STEPS)]
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
        return [json.loads(line) for line in lines]

    with ThreadPoolExecutor(cores) as pool:
        jobs = [job for some in pool.map(part, range(cores)) for job in some]
    alerts = collections.Counter(alert["kind"] for job in jobs for alert in job["alerts"])
    struck = collections.Counter(
        kind for job in jobs for kind in {alert["kind"] for alert in job["alerts"]}
    )
    show_figure("jobs with a slow_rank alert", struck["slow_rank"], "", at_most=1)
    for kind, count in alerts.most_common():
        print(f"    {kind:12}{count:5} alerts in {struck[kind]:3} jobs")
