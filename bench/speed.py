"""stepwatch beside the floors and the tools it replaces."""

from __future__ import annotations

import shutil
import subprocess
import sys
from pathlib import Path

from measure import (
    FLOOR,
    PEERS,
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

LARGE_TRACE = ROOT.parent / "shared/profiles/kineto/large"
HTA_SUMMARY = """
import sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1])
analysis.get_temporal_breakdown(visualize=False)
analysis.get_gpu_kernel_breakdown(visualize=False)
"""


def ascend_profile(steps: int, *options: str) -> Path:
    """Generate the benchmark's Ascend profile, unless an earlier run has."""
    folder = WORK / f"ascend-{steps}{''.join(options)}"
    if not folder.exists():
        partial = WORK / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        sizes = ["--ranks", "8", "--steps", str(steps), "--ranges-per-step", "500"]
        script = ROOT / "tools/make_ascend_profile.py"
        subprocess.run([sys.executable, script, "--out", partial, *sizes, *options], check=True)
        partial.rename(folder)
    return folder


def our_recipe(recipe: str, folder: Path, *options: str) -> Command:
    """Return the command for one of our recipes."""
    return [STEPWATCH, "cluster", "-m", recipe, "-d", folder, "-o", WORK / "ours", *options]


def run_msprof(recipe: str, folder: Path) -> tuple[Cost, Path]:
    """Run msprof-analyze, and return its cost and the path of its database."""
    output = WORK / "theirs"
    shutil.rmtree(output, ignore_errors=True)
    output.mkdir()
    command: Command = [PEERS / "msprof-analyze", "cluster", "-m", recipe, "-d", folder]
    cost = run_once([*command, "-o", output, "--force"])
    return cost, output / "cluster_analysis_output/cluster_analysis.db"


def time_msprof(recipe: str, folder: Path) -> Cost:
    """Time msprof-analyze, which exits with 0 even when it fails."""
    cost, database = run_msprof(recipe, folder)
    if not database.exists():
        raise RuntimeError(f"msprof-analyze wrote nothing for {recipe}")
    return cost


def bench_mstx_sum() -> None:
    """cluster -m mstx_sum on 8 ranks x 20 steps x 500 ranges"""
    folder = ascend_profile(20)
    floor, classic, current, tenfold = side_by_side(
        [FLOOR, "scan", *folder.rglob("ascend_pytorch_profiler_*.db")],
        our_recipe("mstx_sum", folder),
        our_recipe("mstx_sum", folder, "--mstx_form", "current"),
        our_recipe("mstx_sum", ascend_profile(200), "-o", str(WORK / "ours-tenfold")),
    )
    peer = time_msprof("mstx_sum", folder)
    show_cost("bare libsqlite3 scan", floor)
    show_cost("stepwatch", classic)
    show_cost("stepwatch, current form", current)
    show_cost("stepwatch, ten times the steps", tenfold)
    show_cost("msprof-analyze", peer)
    show_figure("CPU over the scan's", classic.cpu_s / floor.cpu_s, "x", at_most=3)
    show_figure("  current form", current.cpu_s / floor.cpu_s, "x", at_most=3)
    show_figure("msprof-analyze's CPU over ours", peer.cpu_s / classic.cpu_s, "x", at_least=150)
    show_figure("  current form", peer.cpu_s / current.cpu_s, "x", at_least=150)
    show_figure("CPU at ten times the size", tenfold.cpu_s / classic.cpu_s, "x", at_most=12)


def bench_summary() -> None:
    """summary of a 54 MB Kineto trace"""
    if not LARGE_TRACE.is_dir():
        print("  skipped: the trace is not in ../shared/profiles/kineto/large")
        return
    (trace,) = LARGE_TRACE.iterdir()
    longer = WORK / "tenfold.json.gz"
    if not longer.exists():
        partial = WORK / "partial.json.gz"
        script = ROOT / "bench/repeat_trace.py"
        subprocess.run([sys.executable, script, trace, partial, "10"], check=True)
        partial.rename(longer)
    floor, ours, tenfold, on_two = side_by_side(
        [FLOOR, "inflate", trace],
        [STEPWATCH, "summary", trace, "-j1"],
        [STEPWATCH, "summary", longer, "-j1"],
        [STEPWATCH, "summary", longer, "-j2"],
    )
    peer = run_once([PEERS / "python", "-c", HTA_SUMMARY, LARGE_TRACE])
    show_cost("inflating with zlib", floor)
    show_cost("stepwatch", ours)
    show_cost("stepwatch, ten times the steps", tenfold)
    show_cost("the same on two cores", on_two)
    show_cost("Holistic Trace Analysis", peer)
    show_figure("CPU over inflating's", ours.cpu_s / floor.cpu_s, "x", at_most=1.5)
    show_figure("faster on two cores by", tenfold.wall_s / on_two.wall_s, "x", at_least=1.6)
    show_figure("peak memory", ours.peak_mib, " MiB", at_most=60)
    show_figure("HTA's CPU over ours", peer.cpu_s / ours.cpu_s, "x")
    show_figure("CPU at ten times the size", tenfold.cpu_s / ours.cpu_s, "x", at_most=12)


def bench_overview() -> None:
    """the default mode and the recipes about communication, on the real Ascend profiles"""
    parts = ("communication_time_sum", "communication_matrix_sum", "communication_group_map")
    modes = ("all", "communication_time", "communication_matrix", *parts)
    database, pipeline = (LARGE_TRACE.parents[1] / "ascend" / name for name in ("db", "pipeline"))
    if not database.is_dir():
        print("  skipped: the profiles are not in ../shared/profiles/ascend")
        return
    # msprof-analyze compares two summaries that are there already.
    copy = shutil.copytree(database, WORK / "compared", dirs_exist_ok=True)
    subprocess.run(["chmod", "-R", "u+w", copy], check=True)
    run_once([STEPWATCH, "cluster", "-m", "cluster_time_summary", "-d", copy])
    cases: list[tuple[str, Path, tuple[str, ...]]] = [
        *((mode, folder, ()) for folder in (database, pipeline) for mode in modes),
        *((mode, database, ()) for mode in ("slow_link", "free_analysis")),
        ("cluster_time_compare_summary", copy, ("--bp", str(copy))),
    ]
    for mode, folder, options in cases:
        (ours,) = side_by_side(our_recipe(mode, folder, *options))
        command: Command = [PEERS / "msprof-analyze", "cluster", "-m", mode, "-d", folder, *options]
        peer = run_once(
            [*command, "-o", copy, "--force"]
            if options
            else [*command, "-o", WORK / "theirs", "--force"]
        )
        show_figure(
            f"{mode} on {folder.name}, theirs over ours", peer.cpu_s / ours.cpu_s, "x", at_least=50
        )


def bench_recipes() -> None:
    """the other recipes on 8 ranks x 20 steps x 500 ranges, with one slow rank"""
    folder = ascend_profile(20, "--slow-rank", "5")
    recipes = ("cluster_time_summary", "slow_rank", "compute_op_sum", "hccl_sum", "cann_api_sum")
    *costs, together = side_by_side(
        *(our_recipe(recipe, folder) for recipe in (*recipes, ",".join(recipes)))
    )
    for recipe, ours in zip(recipes, costs, strict=True):
        peer = time_msprof(recipe, folder)
        show_cost(f"{recipe}, stepwatch", ours)
        show_cost(f"{recipe}, msprof-analyze", peer)
        show_figure("  msprof-analyze's CPU over ours", peer.cpu_s / ours.cpu_s, "x", at_least=50)
    show_cost("all five in one pass, stepwatch", together)
