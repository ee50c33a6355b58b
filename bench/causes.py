"""How often the verdict names the true cause of a simulated job, and costs it as its twin does."""

from __future__ import annotations

import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from measure import ROOT, show_figure

EVALUATE = ROOT / "build/release/tests/sim/evaluate"
SEED = 2029
JOBS = 1200
LEAST_LOSS = 0.05
GAIN_WITHIN = 0.1

Job = dict[str, Any]


def evaluate() -> list[Job]:
    """Return a line for each job, from a process on each core."""
    cores = os.cpu_count() or 1

    def part(first: int) -> list[Job]:
        command = [str(word) for word in (EVALUATE, SEED, first, JOBS - first, cores)]
        lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
        return [json.loads(line) for line in lines]

    with ThreadPoolExecutor(cores) as pool:
        return [job for jobs in pool.map(part, range(cores)) for job in jobs]


def counts_of(jobs: list[Job]) -> dict[str, tuple[int, int]]:
    """Return, for each thing that is measured, in how many of how many jobs it holds."""
    costly = [job for job in jobs if job["loss"] >= LEAST_LOSS]
    errors = [job["gain_error"] for job in costly if job["is_right"]]
    return {
        "kind and subject right": (len(errors), len(costly)),
        "gain within 10%": (sum(abs(error) <= GAIN_WITHIN for error in errors), len(errors)),
        "healthy rank accused": (sum(job["accuses_healthy_rank"] for job in jobs), len(jobs)),
    }


def bench_causes() -> None:
    """the verdict on simulated hybrid-parallel jobs of 2 to 1,024 ranks, a third of them healthy"""
    jobs = evaluate()
    targets: list[dict[str, Any]] = [{"at_least": 98}, {"at_least": 95}, {"at_most": 0.5}]
    for (label, (some, of)), target in zip(counts_of(jobs).items(), targets, strict=True):
        show_figure(f"{label} ({some} of {of})", 100 * some / of, "%", **target)
    for key in ("layout", "kind"):
        for value in sorted({job[key] for job in jobs}):
            counts = counts_of([job for job in jobs if job[key] == value]).values()
            print(f"    {value:12}", *(f"{some:4} of {of:<4}" for some, of in counts))
    healthy = [job for job in jobs if job["kind"] == "none"]
    found = sum(not job["is_right"] for job in healthy)
    unknown = sum(job["cannot_tell"] for job in healthy)
    print(f"  of {len(healthy)} healthy jobs, {found} have some finding and {unknown} are unknown")
    for job in jobs:
        if job["accuses_healthy_rank"] or (job["loss"] >= LEAST_LOSS and not job["is_right"]):
            print(f"    wrong: job {job['number']}, {job['job']}: {job['verdict'][0]}")
