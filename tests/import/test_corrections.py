"""Device times that cannot be true, and kernels that the profiler lost."""

import json

import pytest

from lockstep import MS, in_ms, launch_only, lockstep, steps_of, write_ranks
from support import (
    annotation,
    column,
    figures,
    kernel,
    run,
    span,
    summary,
    sums,
    warnings_of,
    write_trace,
)


def report_of(tmp_path, events):
    return summary(write_trace(tmp_path / "t.json", events))


def busy_steps(kernels=4):
    """Three steps of 5 ms, each with 4 ms of kernels in `forward`."""
    length = 4000 // kernels

    def events_of(at):
        launched = (
            kernel("gemm", at + 10 + i, at + 500 + length * i, length) for i in range(kernels)
        )
        return [annotation("forward", at + 5, 450), *(event for pair in launched for event in pair)]

    return steps_of(3, 5000, events_of)


def tasks_in(events):
    return [event for event in events if event["cat"] == "kernel"]


def without(events, lost):
    return [event for event in events if not any(event is one for one in lost)]


@pytest.mark.parametrize("claimed", [1_600_000, 7000])
@pytest.mark.parametrize("number", [2, 3])
def test_a_duration_that_runs_across_later_kernels_is_cut(tmp_path, number, claimed):
    def events_of(at):
        attention = claimed if at == 5000 * number else 2000
        return [*kernel("attn", at, at + 100, attention), *kernel("gemm", at + 9, at + 2100, 2000)]

    report = report_of(tmp_path, steps_of(3, 5000, events_of))
    assert sums(report["kernels"], "device_ns") == {"attn": 6 * MS, "gemm": 6 * MS}
    assert in_ms(report["steps"], "length_ns") == [5, 5, 5]
    assert warnings_of(report)["impossible_duration"]["count"] == 1


def test_a_duration_inside_a_graph_is_cut_too(tmp_path):
    def events_of(at):
        call, first = kernel("attn", at, at + 100, 10**6 if at == 5000 else 2000)
        return [call, first, first | {"name": "gemm", "ts": at + 2100, "dur": 2000}]

    report = report_of(tmp_path, steps_of(3, 5000, events_of))
    assert sums(report["kernels"], "device_ns") == {"attn": 6 * MS, "gemm": 6 * MS}


@pytest.mark.parametrize("change", [{"dur": 1_600_000}, {"ts": 3600 * 10**6}])
def test_the_last_kernel_cannot_be_far_beyond_the_capture(tmp_path, change):
    events = busy_steps()
    tasks_in(events)[-1].update(change)
    report = report_of(tmp_path, events)
    assert in_ms(report["steps"], "length_ns") == [5, 5, 5]
    assert {"impossible_duration", "invalid_event"} & warnings_of(report).keys()


@pytest.mark.parametrize("lost", ["kernel", "cuda_runtime"])
def test_one_lost_collective_among_many_kernels_leaves_nothing_to_measure(tmp_path, lost):
    events = [*busy_steps(400), annotation("nccl:all_reduce", 10_470, 9)]
    events += [e for e in kernel("ncclKernel", 10_471, 14_500, 400, on=(0, 9)) if e["cat"] != lost]
    assert in_ms(report_of(tmp_path, events)["steps"], "communication_ns") == [0, None, 0]


def test_a_step_does_not_inherit_the_time_of_kernels_that_the_one_before_lost(tmp_path):
    events = steps_of(4, 1000, lambda at: kernel("gemm", at, 1000 + 5 * (at - 1000), 5000))
    report = report_of(tmp_path, without(events, tasks_in(events)[1:2]))
    assert in_ms(report["steps"], "idle_ns") == [0, None, None, 0]


def test_dependent_launches_and_the_branches_of_a_graph_may_overlap(tmp_path):
    def events_of(at):
        dependent = (kernel("stage", at + i, at + 100 + 900 * i, 1000) for i in range(3))
        call, long = kernel("long", at + 9, at + 3000, 5000)
        branch = [long | {"name": "short", "ts": at + 3100 + 500 * i, "dur": 400} for i in range(4)]
        return [*(event for pair in dependent for event in pair), call, long, *branch]

    report = report_of(tmp_path, steps_of(1, 9000, events_of))
    assert (column(report["steps"], "compute_ns"), report["warnings"]) == ([7_800_000], [])


@pytest.mark.parametrize("duration", [0, 1000, 10**9])
@pytest.mark.parametrize(("kernels", "compute"), [(4, None), (400, 3_990_000)])
def test_a_kernel_at_time_zero_is_lost(tmp_path, duration, kernels, compute):
    events = busy_steps(kernels)
    tasks_in(events)[kernels + 1].update(ts=0, dur=duration)
    report = report_of(tmp_path, events)
    assert column(report["steps"], "compute_ns") == [4 * MS, compute, 4 * MS]
    assert in_ms(report["steps"], "length_ns") == [5, 5, 5]
    assert list(warnings_of(report)) == ["invalid_event", "lost_tasks"]


def test_a_step_whose_kernels_were_lost_has_no_device_figures(tmp_path):
    events = busy_steps()
    report = report_of(tmp_path, without(events, tasks_in(events)[:7]))
    for field, known in (("compute_ns", 4), ("idle_ns", 1), ("communication_ns", 0)):
        assert in_ms(report["steps"], field) == [None, None, known]
    assert column(report["totals"], "compute_ns") == [None]
    assert report["ranges"][0]["device_busy_ns"]["min"] == 4 * MS
    assert warnings_of(report)["lost_tasks"]["count"] == 7
    assert " 4.000 ms " in run("summary", tmp_path).stdout.split("Breakdown")[1].splitlines()[2]


@pytest.mark.parametrize(("lost", "last"), [(1, 3), (2, 2), (3, None), (4, None)])
def test_a_launch_or_two_may_be_lost_at_the_end(tmp_path, lost, last):
    events = busy_steps()
    report = report_of(tmp_path, without(events, tasks_in(events)[-lost:]))
    assert in_ms(report["steps"], "compute_ns") == [4, 4, last]


def test_kernels_whose_launches_were_lost_do_not_leave_a_step_that_did_nothing(tmp_path):
    events = [e for e in busy_steps() if e["cat"] != "cuda_runtime" or e["ts"] > 15_000]
    assert in_ms(report_of(tmp_path, events)["steps"], "compute_ns") == [None, None, 4]


def test_one_lost_graph_is_many_kernels(tmp_path):
    events = [*busy_steps(400), launch_only("cudaGraphLaunch", 10_480)]
    assert in_ms(report_of(tmp_path, events)["steps"], "compute_ns") == [4, None, 4]


@pytest.mark.parametrize(
    "calls",
    [
        ["cudaStreamBeginCapture", "cudaLaunchKernel", "cuLaunchKernel", "cudaStreamEndCapture"],
        ["cudaLaunchHostFunc", "cudaMemsetAsync", "cudaEventRecord"],
    ],
)
def test_calls_that_are_not_meant_to_run_a_kernel_lose_none(tmp_path, calls):
    events = busy_steps() + [launch_only(name, 10_400 + 5 * i) for i, name in enumerate(calls)]
    assert report_of(tmp_path, events)["warnings"] == []


def test_a_call_around_the_drivers_launch_is_not_lost(tmp_path):
    events = [*busy_steps(), span("cuda_runtime", "cudaLaunchKernel", 10_009, 2, correlation=5)]
    assert report_of(tmp_path, events)["warnings"] == []


def test_a_rank_that_lost_its_collectives_is_not_accused(tmp_path):
    ranks = lockstep(extra=lambda *_: 0)
    ranks[1] = without(ranks[1], tasks_in(ranks[1])[1::2])
    verdict = summary(write_ranks(tmp_path, ranks))["verdict"]
    assert (verdict["status"], verdict["unjudged_ranks"]) == ("unknown", [1])
    assert "lost too many kernels or launches of rank 1" in verdict["message"]


def test_compare_leaves_out_the_steps_that_lack_kernels(tmp_path):
    events = busy_steps()
    base = write_trace(tmp_path / "base.json", events)
    new = write_trace(tmp_path / "new.json", without(events, tasks_in(events)[:7]))
    (gemm,) = json.loads(run("compare", "--format", "json", base, new).stdout)["kernels"]
    assert gemm["base_ns"] == gemm["new_ns"] == 4 * MS


def test_a_timeline_keeps_what_was_lost(tmp_path):
    events = busy_steps()
    source = write_trace(tmp_path / "t.json", without(events, tasks_in(events)[:7]))
    run("export", source, "-o", tmp_path / "timeline.json")
    assert figures(summary(tmp_path / "timeline.json"))["steps"] == summary(source)["steps"]
