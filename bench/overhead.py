"""What recording costs, beside the floors and the tools that it replaces."""

from __future__ import annotations

import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from measure import ROOT, STEPWATCH, WORK, Command, show_cost, show_figure, side_by_side

RECORDER = ROOT / "build/release/bench/recorder"
LTTNG = ROOT / "build/release/bench/lttng"
WORKLOADS = ROOT / "bench/workloads.py"


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """Make a folder on the disk that holds the checkout."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        yield Path(folder)


def figures_of(command: Command, timeout: float | None = None) -> dict[str, float]:
    """Run a program that prints a name and a number on each line. Return each name's median."""
    result = subprocess.run(command, capture_output=True, text=True, timeout=timeout, check=False)
    if result.returncode != 0:
        sys.exit(result.stderr)
    figures: dict[str, list[float]] = {}
    for name, value in map(str.split, result.stdout.splitlines()):
        figures.setdefault(name, []).append(float(value))
    return {name: statistics.median(values) for name, values in figures.items()}


def time_lttng(folder: Path) -> float:
    """Return the nanoseconds of a pair of events, under a session daemon of our own."""
    script = f"""
        lttng-sessiond --no-kernel --quiet & daemon=$!
        trap 'kill $daemon; wait' EXIT
        for _ in $(seq 100); do lttng -n -q create -o trace 2>/dev/null && break; sleep 0.1; done
        lttng -n -q enable-channel -u --subbuf-size 4M --num-subbuf 8 events
        lttng -n -q enable-event -u -c events 'bench:*' && lttng -n -q start
        for _ in 1 2 3 4 5; do {LTTNG}; done
    """
    # Root's daemon has one place for its sockets, so that one gets a /run of its own.
    private = ["unshare", "-mn"] if os.getuid() == 0 else []
    mount = "mount -t tmpfs none /run && mount -t tmpfs none /dev/shm || exit\n" if private else ""
    printed = subprocess.run(
        [*private, "sh", "-c", mount + script],
        cwd=folder,
        env=os.environ | {"LTTNG_HOME": str(folder)},
        capture_output=True,
        text=True,
        check=True,
    ).stdout
    return statistics.median(map(float, printed.split()))


def bench_recorder() -> None:
    """a begin and an end in C and C++, into a growing file"""
    with scratch() as folder:
        cost = figures_of([RECORDER, "time", folder])
    with scratch() as folder:
        peer = time_lttng(folder)
    floor, pair = cost["counter"], cost["push"]
    show_figure("two bare reads of the cycle counter", floor, " ns")
    show_figure("a plain write() of a pair's 8 bytes", cost["write"], " ns")
    show_figure("a pair while off", cost["off"], " ns")
    show_figure("a pair in C", pair, " ns")
    show_figure("  over the floor", pair / floor, "x", at_most=2)
    show_figure("  a C++ scope", cost["scope"] / floor, "x", at_most=2)
    show_figure("  start and end", cost["start"] / floor, "x", at_most=2)
    show_figure("  128 names of 24 bytes", cost["long_names"] / floor, "x", at_most=2)
    show_figure("  LTTng-UST", peer / floor, "x")
    show_figure("two threads over one", cost["two_threads"] / pair, "x", at_most=1.2)
    show_figure("  plain sums, likewise", cost["sums_two_threads"] / cost["sums"], "x")
    show_figure("a launch at ranges", cost["launch_ranges"], " ns")
    show_figure("a launch at l0, over a range", cost["launch_l0"] / pair, "x", at_most=2)
    show_figure("  at l1, with three tensors", cost["launch_l1"] / pair, "x", at_most=4)


def bench_python() -> None:
    """a `with` block in Python"""
    with scratch() as folder:
        cost = figures_of([sys.executable, WORKLOADS, "blocks", folder])
    show_figure("with sw.range('x')", cost["range"], " ns")
    show_figure("  over nullcontext", cost["range"] / cost["nullcontext"], "x", at_most=0.5)
    peer = cost["record_function"] / cost["range"]
    show_figure("  record_function while profiling, over it", peer, "x", at_least=25)


def bench_torch() -> None:
    """automatic recording of PyTorch"""
    for workload, label, most in (
        ("plain", "a tiny step", 70),
        ("collective", "an all-reduce on gloo, with its wait", 30),
        ("ddp", "a tiny step under DDP, with one collective", 100),
    ):
        with scratch() as folder:
            cost = figures_of([sys.executable, WORKLOADS, workload, folder])
        show_figure(label, cost["bare"] / 1000, " us")
        show_figure("  added by recording", cost["added"] / 1000, " us", at_most=most)
    with scratch() as folder:
        cost = figures_of([sys.executable, WORKLOADS, "fsdp", folder])
    show_figure("a step of 24 layers under FSDP2", cost["bare"] / 1e6, " ms")
    show_figure("  added, as a share of 100 ms", cost["added"] / 1e6, "%", at_most=1)
    with scratch() as folder:
        cost = figures_of([sys.executable, WORKLOADS, "operators", folder])
    show_figure("added to an operator by torch.profiler", cost["profiler"], " ns")
    show_figure("  by l0, over that", cost["l0"] / cost["profiler"], "x", at_most=0.5)
    show_figure("  by l1, over that", cost["l1"] / cost["profiler"], "x")
    show_figure("slowest of 30 `control` commands", time_control() * 1000, " ms", at_most=100)


def time_control() -> float:
    """Return the longest time from starting the command until a process has confirmed the level."""
    times = []
    script = "import stepwatch; stepwatch.step(); print(flush=True); input()"
    with scratch() as folder:
        job: Command = [STEPWATCH, "run", "-o", folder, sys.executable, "-c", script]
        with subprocess.Popen(job, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdout is not None
            process.stdout.readline()
            for level in ("l0", "off", "l1") * 10:
                start = time.perf_counter()
                control: Command = [STEPWATCH, "control", folder, "--level", level]
                subprocess.run(control, check=True, stdout=subprocess.DEVNULL)
                times.append(time.perf_counter() - start)
            process.communicate(b"\n")
    return max(times)


def bench_reader() -> None:
    """summary of a recording of 20 million ranges in 10,000 steps"""
    ranges = 20_000_000
    with scratch() as folder:
        subprocess.run([RECORDER, "write", folder, str(ranges // 2000)], check=True)
        (file,) = folder.iterdir()
        size = file.stat().st_size
        floor, ours, status = side_by_side(
            ["cat", file], [STEPWATCH, "summary", "-j1", folder], [STEPWATCH, "status", folder]
        )
    show_cost("cat", floor)
    show_cost("summary", ours)
    show_cost("status", status)
    show_figure("bytes a range", size / ranges, "", at_most=16)
    show_figure("million ranges a second", ranges / ours.cpu_s / 1e6, "", at_least=10)
