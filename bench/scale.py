"""Many ranks, and many ranges in one."""

from __future__ import annotations

import os
import subprocess
import sys
import time
from pathlib import Path

from measure import (
    ROOT,
    STEPWATCH,
    WORK,
    Command,
    Cost,
    run_once,
    show_cost,
    show_figure,
    side_by_side,
)
from overhead import RECORDER, scratch
from showing import large_job
from stepwatch import _analysis
from stepwatch._distributed import tasks

RANKS = 10_000
STEPS = 20
TASKS = 512
WEEK = 500_000
SLOW_RANK = 5
LONG_JOB = ROOT / "build/programs/long_job"
SIMULATE = ROOT / "build/release/tests/sim/simulate"


def show_digests(job: Path, whole_s: float) -> None:
    """Do in turn what the workers of a cluster would, and time each part."""
    paths, base = [os.fsencode(job)], bytes(Path.cwd())
    request = _analysis.make_request("summary", {"path": paths})
    coordinator = _analysis.Coordinator(request)
    coordinator.next_input()
    coordinator.take_listings([tasks.list_files(paths, base)])
    parts = [tasks.run(task, base) for _, task in coordinator.next_tasks(TASKS)]
    start = time.process_time()
    merged_parts = tasks.merge_as_tree(
        parts, lambda groups: [tasks.merge(*group) for group in groups]
    )
    merged = time.process_time()
    for part in merged_parts:
        coordinator.take(part)
    coordinator.next_input()
    _analysis.run(request, coordinator)
    concluded = time.process_time()
    size = sum(map(len, merged_parts))
    show_figure("digest of a rank", size / RANKS / 1000, " kB")
    show_figure("  over its trace", size / sum(f.stat().st_size for f in job.iterdir()), "x")
    show_figure(f"merging {TASKS} partial results as a tree, CPU", merged - start, " s")
    show_figure("  over a local summary", (merged - start) / whole_s, "x")
    show_figure("the client's part, CPU", concluded - merged, " s")


def long_job(folder: Path, ranks: int, steps: int, *options: str) -> Path:
    """Write the recordings of a job in which SLOW_RANK takes 30 ms longer in each step."""
    slow = f"{SLOW_RANK}:3:30000:0:{steps}:1"
    subprocess.run([LONG_JOB, folder, str(ranks), str(steps), slow, *options], check=True)
    return folder


def find_slow_rank(label: str, job: Path, rank: int, *options: str) -> Cost:
    """Time `summary` beside `cat`, and check its verdict."""
    reading = run_once(["find", job, "-type", "f", "-exec", "cat", "{}", "+"])
    text = WORK / "verdict.txt"
    cost = run_once([STEPWATCH, "summary", job, "-o", text, *options])
    if not (verdict := text.read_text()).startswith(f"Rank {rank} is slow"):
        raise RuntimeError(f"the verdict on {label} is wrong: {verdict[:200]}")
    show_cost(label, cost)
    show_cost("  reading its files with cat", reading)
    return cost


def bench_week() -> None:
    """8 ranks x 500,000 steps x 30 ranges, whole and the last 100 steps"""
    with scratch() as long, scratch() as short:
        week = long_job(long, 8, WEEK)
        cost = find_slow_rank("all steps, on one core", week, SLOW_RANK, "-j1")
        last, few = side_by_side(
            [STEPWATCH, "summary", "--last=100", week],
            [STEPWATCH, "summary", long_job(short, 8, 100)],
        )
    show_figure("peak memory", cost.peak_mib, " MiB", at_most=300)
    show_figure("million ranges a second", 8 * WEEK * 30 / 1e6 / cost.cpu_s, "", at_least=15)
    show_cost("--last 100", last)
    show_cost("a run of 100 steps", few)
    show_figure("CPU over that run's", last.cpu_s / few.cpu_s, "x", at_most=3)


def bench_wide() -> None:
    """jobs with tensor parallelism, of up to 100,000 ranks"""
    with scratch() as folder:
        subprocess.run(
            [SIMULATE, "--replicas", "250", "--out", folder], check=True, stdout=subprocess.DEVNULL
        )
        find_slow_rank("traces of 10,000 ranks x 10 steps x 20", folder, RANKS // 3)
    with scratch() as folder:
        job = long_job(folder, RANKS, 20, "tensor=399")
        cost = find_slow_rank("recordings of 10,000 ranks x 20 steps x 400", job, SLOW_RANK)
        show_figure("peak memory", cost.peak_mib / 1024, " GiB", at_most=2)
    with scratch() as folder:
        job = long_job(folder, 100_000, 10, "tensor=19")
        cost = find_slow_rank("recordings of 100,000 ranks x 10 steps x 20", job, SLOW_RANK)
        show_figure("peak memory", cost.peak_mib / 1024, " GiB", at_most=4)
        show_figure("time", cost.wall_s, " s", at_most=120)


def bench_names() -> None:
    """a million ranges with a name each, beside a million of one name"""
    costs = []
    for name in ("f'batch {i}'", "'batch'"):
        with scratch() as folder:
            script = (
                f"import stepwatch as sw\nfor i in range(10**6):\n  with sw.range({name}): pass"
            )
            run_once([STEPWATCH, "run", "-o", folder, "--", sys.executable, "-c", script])
            costs.append(run_once([STEPWATCH, "summary", folder]))
    show_cost("a million names", costs[0])
    show_cost("one name", costs[1])
    show_figure("peak memory", costs[0].peak_mib, " MiB", at_most=500)


def bench_scale() -> None:
    """summary of up to 10,000 ranks x 20 steps, and of 100 million ranges in one rank"""
    sizes = (500, RANKS // 10, RANKS)
    commands: list[Command] = [[STEPWATCH, "summary", large_job(ranks, STEPS)] for ranks in sizes]
    few, tenth, all_ranks = costs = side_by_side(*commands, rounds=5)
    for ranks, cost in zip(sizes, costs, strict=True):
        show_cost(f"{ranks:,} ranks", cost)
    show_figure("CPU at ten times the ranks", all_ranks.cpu_s / tenth.cpu_s, "x", at_most=12)
    show_figure("peak memory of 500 ranks", few.peak_mib, " MiB", at_most=200)
    with scratch() as folder:
        subprocess.run([RECORDER, "write", folder, "50000"], check=True)
        long = run_once([STEPWATCH, "summary", folder])
    show_cost("100 million ranges in 50,000 steps", long)
    show_figure("peak memory", long.peak_mib, " MiB", at_most=1024)
    show_digests(large_job(RANKS, STEPS), all_ranks.cpu_s)
