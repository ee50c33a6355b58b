"""What the figures of a Kineto trace mean."""

import json

import pytest

from support import (
    annotation,
    by_name,
    kernel,
    run,
    simple_events,
    span,
    step,
    summary,
    sums,
    warnings_of,
    write_trace,
)

AUTOGRAD = "autograd::engine::evaluate_function: MmBackward0"


@pytest.fixture
def summarise(tmp_path):
    return lambda events, *options: summary(write_trace(tmp_path / "t.json", events), *options)


def test_epoch_times_keep_their_nanoseconds(tmp_path):
    event = json.dumps(step(7, "TS", "DUR")).replace('"TS"', "1712195495537248.299")
    text = '{"traceEvents": [' + event.replace('"DUR"', "35115.869") + "]}"
    (tmp_path / "rank0.json").write_text(text)
    (row,) = summary(tmp_path)["steps"]
    assert (row["step"], row["start_ns"], row["host_ns"]) == (7, 1712195495537248299, 35115869)


def test_self_time_leaves_out_nested_ranges_of_the_same_thread(summarise):
    report = summarise(
        [annotation("outer", 0, 100), annotation("inner", 10, 30), annotation("x", 50, 9, thread=2)]
    )
    assert sums(report["ranges"], "self_ns") == {"outer": 70_000, "inner": 30_000, "x": 9_000}


def test_busy_time_is_a_union_and_device_time_an_extent(summarise):
    tasks = [*kernel("a", 1, 200, 10), *kernel("b", 2, 205, 10), *kernel("c", 3, 230, 5)]
    ranges = by_name(summarise([annotation("r", 0, 9), annotation("none", 9, 9), *tasks])["ranges"])
    assert ranges["r"]["device_busy_ns"]["sum"] == 20_000
    assert ranges["r"]["device_ns"]["sum"] == 35_000
    assert ranges["r"]["framework_ns"] is None
    assert ranges["none"]["device_ns"] is ranges["none"]["device_busy_ns"] is None


@pytest.mark.parametrize(("steps", "thread"), [([step(1, 0, 100, thread=5)], 5), ([], 1)])
def test_the_backward_thread_launches_for_the_thread_of_the_step(summarise, steps, thread):
    report = summarise(
        [
            *steps,
            annotation("backward", 10, 50, thread=thread),
            annotation("loader", 10, 50, thread=4),
            span("cpu_op", AUTOGRAD, 15, 20, thread=2),
            *kernel("gradient", 20, 70, 7, thread=2),
            *kernel("unrelated", 20, 80, 100, thread=3),
        ]
    )
    assert sums(report["ranges"], "device_busy_ns") == {"backward": 7_000, "loader": None}


def test_a_task_belongs_to_the_step_that_launched_it(summarise):
    events = [*simple_events(), *kernel("late", 50, 150, 5), *kernel("own", 150, 160, 5)]
    assert list(by_name(summarise(events, "--steps", "1")["kernels"])) == ["late"]


def test_one_graph_launch_owns_many_tasks_and_some_tasks_have_none(summarise):
    launch, first = kernel("k", 1, 20, 5)
    orphan = span("kernel", "k", 0, 1, correlation=5)
    report = summarise([annotation("r", 0, 9), launch, first, first | {"ts": 30}, orphan])
    assert sums(report["ranges"], "device_busy_ns") == {"r": 10_000}
    assert [row["count"] for row in report["kernels"] + report["launches"]] == [3, 1]
    assert warnings_of(report)["task_without_launch"]["count"] == 1


@pytest.mark.parametrize(
    ("category", "name", "kind"),
    [
        ("kernel", "gemm", "compute"),
        ("Kernel", "gemm", "compute"),
        ("kernel", "hipblaslt_gemm", "compute"),
        ("kernel", "ncclDevKernel_Generic(x)", "communication"),
        ("kernel", "void rccl_main_kernel<1>(x)", "communication"),
        ("gpu_memcpy", "Memcpy HtoD", "copy"),
        ("Memset", "Memset (Device)", "copy"),
        ("mtia_ccp_events", "remote", "compute"),
        ("mtia_ccp_events", "dma_request", "copy"),
        ("mtia_ccp_events", "hccl::allreduce", "communication"),
        ("mtia_ccp_events", "Stream Wait Event", None),
        ("gpu_user_annotation", "work", None),
        ("cuda_sync", "Stream Sync", None),
        ("Trace", "PyTorch Profiler (0)", None),
    ],
)
def test_kinds_of_device_events(summarise, category, name, kind):
    report = summarise([annotation("r", 0, 9), *kernel(name, 1, 20, 5, category=category)])
    assert [row["kind"] for row in report["kernels"]] == ([kind] if kind else [])


@pytest.mark.parametrize("category", ["Runtime", "cuda_driver", "mtia_runtime", "xpu_runtime"])
def test_categories_of_launches(summarise, category):
    launch, task = kernel("k", 1, 20, 5)
    report = summarise([annotation("r", 0, 9), launch | {"cat": category}, task])
    assert sums(report["ranges"], "device_ns") == {"r": 5_000}


@pytest.mark.parametrize("category", ["Operator", "cpu_op", None])
def test_old_traces_file_steps_and_ranges_with_operators(summarise, category):
    names = ["ProfilerStep#3", "Optimizer.step#SGD.step", "aten::mm"]
    report = summarise([span(category, name, 0, 9, "7", "CPU functions") for name in names])
    assert [row["step"] for row in report["steps"]] == [3]
    assert list(by_name(report["ranges"])) == ["Optimizer.step#SGD.step"]


def test_as_range_promotes_operators(summarise):
    events = [
        span("cpu_op", "aten::mm", 0, 9),
        span("cpu_op", "aten::add", 9, 9),
        annotation("a", 0, 1),
    ]
    assert list(by_name(summarise(events, "--as-range", "::mm$")["ranges"])) == ["aten::mm", "a"]


def test_as_range_says_which_expression_matches_no_operator(summarise):
    events = [span("cpu_op", "aten::mm", 0, 9), annotation("a", 0, 1)]
    report = summarise(events, "--as-range", "mm", "--as-range", "conv")
    assert warnings_of(report)["nothing_selected"]["message"].endswith(
        ": operators like conv, for --as-range"
    )


def test_a_trace_of_only_operators_suggests_as_range(tmp_path):
    path = write_trace(tmp_path / "t.json", [span("cpu_op", "aten::mm", 0, 9)])
    assert "--as-range" in run("summary", path, status=1).stderr


def test_statistics_run_over_ranks(tmp_path):
    for rank, duration in enumerate([20, 10, 60, 10]):
        write_trace(tmp_path / f"{rank}.json", [annotation("r", 0, duration)], rank)
    host = summary(tmp_path)["ranges"][0]["host_ns"]
    assert host == {
        "count": 4,
        "sum": 100_000,
        "mean": 25_000,
        "min": 10_000,
        "p50": pytest.approx(15_000, rel=0.004),
        "p99": pytest.approx(58_800, rel=0.004),
        "max": 60_000,
        "min_rank": 1,
        "max_rank": 2,
    }


def test_a_name_filter_hides_rows_and_changes_no_figure(summarise):
    events = [annotation("outer", 0, 100), annotation("inner", 10, 30), *kernel("k", 1, 5, 5)]
    report = summarise(events, "--name", "out")
    assert sums(report["ranges"], "self_ns") == {"outer": 70_000}
    assert report["kernels"] == []
    assert "nothing_selected" in warnings_of(summarise(events, "--name", "absent"))


@pytest.mark.parametrize("change", [{"dur": -1}, {"dur": None}, {"ts": "soon"}, {"ts": 1e300}])
def test_an_impossible_time_costs_one_event(summarise, change):
    report = summarise([annotation("good", 0, 1), annotation("bad", 0, 1) | change])
    assert list(by_name(report["ranges"])) == ["good"]
    assert warnings_of(report)["invalid_event"]["count"] == 1


def test_a_repeated_step_is_its_last_occurrence_with_a_warning(summarise):
    report = summarise([step(1, 0, 10), step(1, 50, 15)])
    assert [row["host_ns"] for row in report["steps"]] == [15_000]
    assert "repeated_step" in warnings_of(report)
