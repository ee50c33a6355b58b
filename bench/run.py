"""Runs the benchmarks named on the command line, or all. `make bench BENCH=summary` calls this."""

from __future__ import annotations

import sys

import accuracy
import causes
import hangs
import overhead
import resilience
import scale
import showing
import speed
import watching
from measure import WORK

BENCHMARKS = {
    "recorder": overhead.bench_recorder,
    "python": overhead.bench_python,
    "torch": overhead.bench_torch,
    "reader": overhead.bench_reader,
    "transport": resilience.bench_transport,
    "repair": resilience.bench_repair,
    "mirror": resilience.bench_mirror,
    "mstx_sum": speed.bench_mstx_sum,
    "summary": speed.bench_summary,
    "recipes": speed.bench_recipes,
    "overview": speed.bench_overview,
    "verdict": accuracy.bench_verdict,
    "causes": causes.bench_causes,
    "page": showing.bench_page,
    "hang": hangs.bench_hang,
    "watch": watching.bench_watch,
    "alarms": watching.bench_false_alarms,
    "week": scale.bench_week,
    "wide": scale.bench_wide,
    "names": scale.bench_names,
    # Last, since it makes this process large, and no child's peak memory can read lower.
    "scale": scale.bench_scale,
}


def main() -> None:
    """Run them in order."""
    names = sys.argv[1:] or list(BENCHMARKS)
    if unknown := [name for name in names if name not in BENCHMARKS]:
        sys.exit(f"no benchmark {unknown[0]}; choose from: {', '.join(BENCHMARKS)}")
    WORK.mkdir(parents=True, exist_ok=True)
    for name in names:
        print(f"\n{BENCHMARKS[name].__doc__}", flush=True)
        BENCHMARKS[name]()


if __name__ == "__main__":
    main()
