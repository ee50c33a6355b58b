"""Many ranks, and many ranges in one."""

from __future__ import annotations

import os
import subprocess
import time
from pathlib import Path

from measure import STEPWATCH, Command, run_once, show_cost, show_figure, side_by_side
from overhead import RECORDER, scratch
from showing import large_job
from stepwatch import _analysis
from stepwatch._distributed import tasks

RANKS = 10_000
STEPS = 20
TASKS = 512


def show_digests(job: Path, whole_s: float) -> None:
    """Do in turn what the workers of a cluster would, and time each part."""
    paths, base = [os.fsencode(job)], bytes(Path.cwd())
    request = _analysis.make_request("summary", {"path": paths})
    coordinator = _analysis.Coordinator(request)
    coordinator.next_input()
    coordinator.take_listings([tasks.list_files(paths, base)])
    parts = [tasks.run(task, base) for _, task in coordinator.next_tasks(TASKS)]
    start = time.process_time()
    whole = tasks.merge_as_tree(parts, lambda groups: [tasks.merge(*group) for group in groups])
    merged = time.process_time()
    coordinator.take(whole)
    coordinator.next_input()
    _analysis.run(request, coordinator)
    concluded = time.process_time()
    show_figure("digest of a rank", len(whole) / RANKS / 1000, " kB")
    show_figure("  over its trace", len(whole) / sum(f.stat().st_size for f in job.iterdir()), "x")
    show_figure(f"merging {TASKS} partial results as a tree, CPU", merged - start, " s")
    show_figure("  over a local summary", (merged - start) / whole_s, "x")
    show_figure("the client's part, CPU", concluded - merged, " s")


def write_long_job(folder: Path, steps: int, ranks: int = 8) -> Path:
    """Return the folder, with a recording of each rank."""
    for rank in range(ranks):
        settings = {"RANK": str(rank), "WORLD_SIZE": str(ranks), "STEPWATCH_RUN_ID": "long"}
        command: Command = [RECORDER, "long", folder, str(steps), str(ranks)]
        subprocess.run(command, env=os.environ | settings, check=True)
    return folder


def bench_last() -> None:
    """The last 100 of 500,000 steps of 8 ranks, beside a run of 100 steps"""
    with scratch() as long, scratch() as short:
        last, whole = side_by_side(
            [STEPWATCH, "summary", "--last=100", write_long_job(Path(long), 500_000)],
            [STEPWATCH, "summary", write_long_job(Path(short), 100)],
            rounds=9,
        )
    show_cost("--last 100", last)
    show_cost("a run of 100 steps", whole)
    show_figure("CPU over that run's", last.cpu_s / whole.cpu_s, "x", at_most=3)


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
