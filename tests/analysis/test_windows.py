"""A step's window, and what is measured in it."""

import json

import pytest

import step_windows
from lockstep import ALL_REDUCE, MS, in_ms, launch_only, lockstep, steps_of, write_ranks
from support import (
    SHARED,
    annotation,
    column,
    kernel,
    needs_shared,
    run,
    span,
    step,
    summary,
    sums,
    warnings_of,
    write_trace,
)

PROFILES = SHARED / "profiles"


def report_of(tmp_path, events, *options):
    return summary(write_trace(tmp_path / "t.json", events), *options)


def test_the_wait_for_a_batch_is_idle_time(tmp_path):
    events = steps_of(2, 10_000, lambda at: kernel("gemm", at + 7000, at + 7000, 3000))
    steps = report_of(tmp_path, events)["steps"]
    assert (in_ms(steps, "length_ns"), in_ms(steps, "idle_ns")) == ([10, 10], [7, 7])


def test_windows_follow_the_device_when_the_host_runs_ahead(tmp_path):
    events = steps_of(3, 1000, lambda at: kernel("gemm", at, 1000 + 5 * (at - 1000), 5000))
    report = report_of(tmp_path, events)
    assert [in_ms(report["steps"], key) for key in ("host_ns", "length_ns", "idle_ns")] == [
        [1, 1, 1],
        [5, 5, 5],
        [0, 0, 0],
    ]
    assert in_ms(report["totals"], "length_ns") == [15]


def test_a_slow_device_is_found_when_the_host_runs_ahead(tmp_path):
    ranks = lockstep()
    for events in ranks:
        for event in events:
            if event["name"].startswith("ProfilerStep#"):
                shift = event["ts"] - 5_000_000 - 1000 * (int(event["name"][13:]) - 1)
                event["dur"] = 1000
            if event["cat"] != "kernel":
                event["ts"] -= shift
    (slow,) = summary(write_ranks(tmp_path, ranks))["stragglers"]
    assert (slow["rank"], in_ms([slow], "excess_ns_per_step")) == (2, [6])


def test_kernels_from_before_the_capture_keep_the_device_busy_but_are_not_the_steps(tmp_path):
    on = (0, 94_823_746_523_456)
    left_over = [kernel("gemm", 1, 10 + 3000 * i, 3000, on=on)[1] for i in range(2)]
    events = [step(3, 10, 9000), *left_over, *kernel("gemm", 20, 6010, 2000, on=on)]
    report = report_of(tmp_path, events)
    assert (in_ms(report["steps"], "compute_ns"), in_ms(report["steps"], "idle_ns")) == ([2], [1])
    assert list(warnings_of(report)) == ["task_without_launch"]


def test_a_step_may_end_inside_a_range_or_a_python_frame(tmp_path):
    def events_of(at):
        return [
            span("python_function", "profiler.py(700): step", at - 30, 60),
            annotation("optimizer", at + 2000, 5000),
            annotation("closure", at + 2500, 3000),
            *kernel("gemm", at + 2600, at + 2700, 3000),
        ]

    report = report_of(tmp_path, steps_of(3, 6000, events_of))
    assert in_ms(report["steps"], "compute_ns") == [3, 3, 3]
    assert sums(report["ranges"], "self_ns") == {"optimizer": 6 * MS, "closure": 9 * MS}


def test_each_device_of_a_process_is_measured_by_itself(tmp_path):
    events = [step(1, 100, 11_000)]
    for device, busy in ((0, 3000), (1, 9000)):
        events += kernel("gemm", 110 + device, 200, busy, on=(device, 7))
        events += kernel(ALL_REDUCE, 120 + device, 200 + busy, 10_000 - busy, on=(device, 7))
    (row,) = report_of(tmp_path, events)["steps"]
    fields = ("compute_ns", "communication_ns", "overlap_ns", "idle_ns", "wait_ns")
    assert [row[field] for field in fields] == [6 * MS, 4 * MS, 0, MS, None]


def test_a_device_that_is_touched_in_passing_does_not_halve_the_figures(tmp_path):
    events = [step(1, 100, 10_000), *kernel("gemm", 110, 200, 8000, on=(3, 7))]
    events += kernel("fill", 120, 300, 2, on=(0, 7))
    assert in_ms(report_of(tmp_path, events)["steps"], "compute_ns") == [8]


def test_a_rank_that_uses_a_second_device_is_not_slow_for_that(tmp_path):
    ranks = lockstep(extra=lambda *_: 0)
    for call in [event for event in ranks[1] if event["name"] == "forward"]:
        ranks[1] += kernel("fill", call["ts"] + 1, call["ts"] + 100, 200, on=(5, 7))
    report = summary(write_ranks(tmp_path, ranks))
    assert (report["stragglers"], column(report["ranks"], "devices")) == ([], [1, 2, 1, 1])
    assert "mean per step and device" in run("summary", tmp_path).stdout


def test_a_step_that_captures_a_graph_is_no_part_of_the_mean(tmp_path):
    calls = ("hipStreamBeginCapture", "hipLaunchKernel", "hipStreamEndCapture")
    events = [step(0, 0, 900), *(launch_only(name, 10 + i) for i, name in enumerate(calls))]
    write_trace(
        tmp_path / "t.json", events + steps_of(1, 5000, lambda at: kernel("k", at, at, 2000))
    )
    text = run("summary", tmp_path).stdout
    assert "0 (captures a graph)" in text
    assert text.split("Breakdown")[1].splitlines()[2].split()[1:5] == ["5.000", "ms", "2.000", "ms"]


def test_a_capture_without_steps_is_no_part_of_a_mean_per_step(tmp_path):
    write_trace(tmp_path / "a.json", steps_of(2, 5000, lambda at: kernel("gemm", at, at, 2000)))
    write_trace(tmp_path / "b.json", kernel("gemm", 900_000, 900_000, 50_000))
    report = summary(tmp_path)
    assert (column(report["totals"], "steps"), in_ms(report["totals"], "compute_ns")) == ([2], [4])
    assert sums(report["kernels"], "device_ns") == {"gemm": 54 * MS}
    assert "b.json" in warnings_of(report)["capture_without_steps"]["message"]


@needs_shared
@pytest.mark.release_only
@pytest.mark.parametrize("folder", ["kineto", "single-rank", "dlrm", "megatron/long-stage"])
def test_windows_of_real_traces_equal_the_oracle(folder):
    paths = [p for p in (PROFILES / folder).rglob("*.json*") if p.name != "execution_details.json"]
    checked = 0
    for path in paths:
        if expected := step_windows.windows(path):
            rows = summary(path)["steps"]
            assert {r["step"]: (r["length_ns"], r["idle_ns"]) for r in rows} == expected, path
            checked += 1
    assert checked >= 4


@needs_shared
def test_a_real_host_that_runs_ahead_compares_by_windows():
    runs = [PROFILES / f"single-rank/pipelined-{name}" for name in ("base", "new")]
    change = json.loads(run("compare", "--format", "json", *runs).stdout)["step"]
    assert 1.4 < change["new_ns"] / change["base_ns"] < 1.6
