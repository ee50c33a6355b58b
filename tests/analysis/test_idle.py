"""Why a device idles, and what bounds a step. Times are in microseconds."""

import gzip
import json
import random
import subprocess
from collections import Counter

import pytest

from recording import record
from support import (
    ROOT,
    SHARED,
    annotation,
    column,
    kernel,
    needs_shared,
    run,
    span,
    step,
    summary,
    write_trace,
)

LOADER = "enumerate(DataLoader)#_MultiProcessingDataLoaderIter.__next__"
STEPS = 6


def call(name, start, duration, **where):
    return span("cuda_runtime", name, start, duration, correlation=start + 7 * 10**12, **where)


def repeated(events, length=10_000, count=STEPS):
    """`events(start)` are those of one step."""
    return [
        event for i in range(count) for event in (step(i, i * length, length), *events(i * length))
    ]


def report_of(tmp_path, *ranks):
    for rank, events in enumerate(ranks):
        write_trace(tmp_path / f"rank{rank}.json", events, rank)
    return summary(tmp_path)


def by_reason(report, rank=0):
    totals = Counter()
    for row in report["idle"]:
        totals[row["reason"]] += row["ns_per_step"] / 1000 * (row["rank"] == rank)
    return +totals


def found(report):
    return [(row["kind"], round(row["gain_ns_per_step"] / 1e5) / 10) for row in report["findings"]]


def fetching(time, then=None):
    """A step that fetches for so long, and then computes to its end."""
    return lambda at: [
        annotation(LOADER, at, time),
        *kernel("gemm", at + time, at + time + 1, then or 9_999 - time),
    ]


def test_a_device_that_waits_for_its_loader_is_input_bound(tmp_path):
    report = report_of(tmp_path, repeated(fetching(4_000)))
    assert by_reason(report) == {"input": 4_000, "host": 1}
    assert report["idle"][0]["range"] == report["findings"][0]["range"] == LOADER
    assert found(report) == [("input_bound", 4.0)]
    assert report["verdict"]["status"] == "input_bound"
    assert report["verdict"]["message"] == (
        "The device idles for 4.0 ms of a 10 ms step, "
        "4.0 ms of it while the loader fetches a batch."
    )


def test_a_fetch_that_the_device_hides_costs_nothing(tmp_path):
    def events(at):
        return [*kernel("gemm", at, at + 1, 9_999), annotation(LOADER, at + 10, 9_000)]

    report = report_of(tmp_path, repeated(events))
    assert by_reason(report) == {"host": 1}
    assert report["findings"] == []
    assert report["verdict"]["message"].startswith("Compute is the limit")


def test_a_loader_on_another_thread_is_not_what_the_step_waits_for(tmp_path):
    def events(at):
        return [
            annotation(LOADER, at, 9_000, thread=2),
            *kernel("gemm", at + 4_000, at + 4_001, 5_999),
        ]

    assert by_reason(report_of(tmp_path, repeated(events))) == {"host": 4_001}


def test_many_small_launches_are_host_bound(tmp_path):
    def events(at):
        launches = (kernel("add", at + i, at + i + 5, 20) for i in range(0, 10_000, 100))
        return [annotation("forward", at, 10_000), *(one for both in launches for one in both)]

    report = report_of(tmp_path, repeated(events))
    assert [(row["reason"], row["range"], row["ns_per_step"]) for row in report["idle"]] == [
        ("host", "forward", 8_000_000)
    ]
    assert found(report) == [("host_bound", 8.0)]
    assert "100 kernels a step, which take 20 us" in report["findings"][0]["evidence"]


@pytest.mark.parametrize(("waited", "lost"), [(5_000, 3_000), (1_000, 1_000)])
def test_a_blocking_call_costs_the_gap_after_it_as_far_as_it_had_waited(tmp_path, waited, lost):
    def events(at):
        return [
            *kernel("gemm", at, at + 1, 5_999),
            span("cpu_op", "aten::item", at + 6_000 - waited, waited),
            call("cudaStreamSynchronize", at + 6_005 - waited, waited - 5),
            *kernel("gemm", at + 8_999, at + 9_000, 1_000),
        ]

    report = report_of(tmp_path, repeated(events))
    expected = {"synchronization": lost, "host": 3_001 - lost}
    assert by_reason(report) == pytest.approx(expected, abs=2)
    assert [row["call"] for row in report["idle"] if row["call"]] == ["aten::item"]
    assert ("`aten::item`" in report["verdict"]["message"]) == (lost == 3_000)


def test_the_allocator_is_named(tmp_path):
    def events(at):
        return [call("cudaMalloc", at, 3_000), *kernel("gemm", at + 3_100, at + 3_101, 6_899)]

    report = report_of(tmp_path, repeated(events))
    assert by_reason(report) == {"memory": 3_000, "host": 101}
    assert "allocates or frees memory in `cudaMalloc`" in report["verdict"]["message"]


def test_a_gap_before_a_task_that_was_launched_in_time_is_not_the_hosts(tmp_path):
    def events(at):
        return [
            *kernel("gemm", at, at + 1, 999),
            *kernel("gemm", at + 5, at + 9_000, 1_000),
            annotation(LOADER, at + 10, 5_000),
        ]

    report = report_of(tmp_path, repeated(events))
    assert by_reason(report) == {"other": 8_000, "host": 1}
    assert report["findings"] == []
    assert "which late launches do not explain" in report["verdict"]["message"]


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("## data_load ##", "input"),
        ("[_TrainingEpochLoop].train_dataloader_next", "input"),
        ("get_batch_logps", "host"),
        ("target_batch_norm", "host"),
        ("eval_dataloader_0", "host"),
    ],
)
def test_only_a_whole_word_makes_a_range_the_loaders(tmp_path, name, reason):
    events = [
        event | {"name": name} if event["name"] == LOADER else event
        for event in repeated(fetching(4_000))
    ]
    assert report_of(tmp_path, events)["idle"][0]["reason"] == reason


def test_a_device_that_idles_beside_a_busy_one_of_its_process_is_no_bound(tmp_path):
    def events(at):
        return [
            *kernel("gemm", at, at + 1, 9_999),
            *kernel("gemm", at + 2, at + 3, 2_000, on=(1, 7)),
            call("cudaDeviceSynchronize", at + 5, 9_995),
        ]

    report = report_of(tmp_path, repeated(events))
    assert report["findings"] == []
    assert "while other devices of its process work" in report["verdict"]["message"]


def test_a_loss_in_one_step_is_said_to_be_there(tmp_path):
    events = repeated(lambda at: kernel("gemm", at, at + 1, 9_999))
    events += [step(6, 60_000, 90_000), *kernel("gemm", 140_000, 140_001, 9_999)]
    (finding,) = report_of(tmp_path, events)["findings"]
    assert finding["steps"] == [6]
    assert finding["message"].endswith(
        "busy with other work. That is a mean over the steps, and most of it is in step 6."
    )


def test_a_wait_for_gloo_is_communication_and_not_the_hosts(tmp_path):
    def events(at):
        return [
            *kernel("gemm", at, at + 1, 5_999),
            span("cpu_op", "aten::mm", at, 10),
            span("cpu_op", "c10d::allreduce_", at + 20, 10),
            annotation("gloo:all_reduce", at + 25, 9_965, thread=2),
            span("cpu_op", "aten::add", at + 9_995, 5),
        ]

    report = report_of(tmp_path, repeated(events), repeated(events))
    assert found(report) == [("communication_bound", 4.0)]
    assert "communicate for 4.0 ms of a 10 ms step" in report["verdict"]["message"]


def test_a_capture_without_steps_has_its_bound_but_no_status(tmp_path):
    events = [one for at in range(0, 3_000, 100) for one in kernel("add", at, at + 1, 10)]
    report = report_of(tmp_path, events)
    assert [(row["kind"], row["gain_ns_per_step"]) for row in report["findings"]] == [
        ("host_bound", None)
    ]
    assert report["verdict"]["status"] == "too_little_data"


def test_a_few_kernels_in_a_long_time_are_no_finding(tmp_path):
    report = report_of(tmp_path, repeated(lambda at: kernel("add", at + 9_000, at + 9_001, 2)))
    assert report["findings"] == []
    assert report["verdict"]["message"].startswith("Next to nothing ran")


def test_warm_up_is_in_the_table_of_idle_time_but_not_in_the_shares(tmp_path):
    events = [step(0, 0, 50_000), *kernel("gemm", 40_000, 40_001, 9_999)]
    for i in range(1, STEPS):
        events += [step(i, 40_000 + 10_000 * i, 10_000), *fetching(4_000)(40_000 + 10_000 * i)]
    report = report_of(tmp_path, events)
    assert by_reason(report)["host"] > 5_000
    shares = {row["part"]: row["ns_per_step"] for row in report["shares"]}
    assert shares == {"compute": 5_999_000, "idle_input": 4_000_000, "idle_host": 1_000}
    assert "Left out as warm-up or incomplete: step 0." in run("summary", tmp_path).stdout


def data_parallel(fetches, transfer=500):
    """Each rank fetches for so long, computes for 3 ms, and joins an all-reduce."""
    length = max(fetches) + 3_002 + transfer

    def events_of(fetch):
        def events(at):
            joined = at + fetch + 3_001
            group = {"Process Group Name": "0", "Group size": len(fetches)}
            return [
                *fetching(fetch, then=3_000)(at),
                *kernel(
                    "ncclDevKernel_AllReduce", at + fetch + 5, joined, at + length - joined, **group
                ),
            ]

        return repeated(events, length)

    return map(events_of, fetches)


@pytest.mark.parametrize(
    ("fetches", "transfer", "findings"),
    [
        ([4_000] * 4, 500, [("input_bound", 4.0)]),
        ([10, 10, 4_000, 10], 500, [("slow_rank", 4.0)]),
        ([2_000, 2_000, 5_000, 2_000], 500, [("slow_rank", 3.0), ("input_bound", 2.0)]),
        ([10] * 4, 3_000, [("communication_bound", 3.0)]),
        # The others' long collective is a wait, and no transfer.
        ([10, 9_000, 10, 10], 500, [("slow_rank", 9.0)]),
        ([10] * 4, 500, []),
    ],
)
def test_a_bound_is_what_all_ranks_lose(tmp_path, fetches, transfer, findings):
    report = report_of(tmp_path, *data_parallel(fetches, transfer))
    assert found(report) == findings
    assert all(row["ranks"] == [] for row in report["findings"] if row["kind"] != "slow_rank")


def test_a_hidden_loader_limits_what_quicker_transfers_gain(tmp_path):
    loads = [annotation(LOADER, 6_012 * i + 100, 5_800) for i in range(STEPS)]
    ranks = [events + loads for events in data_parallel([10] * 2, 3_000)]
    assert report_of(tmp_path, *ranks)["findings"] == []


def test_one_rank_alone_cannot_tell_a_transfer_from_a_wait(tmp_path):
    first, _ = data_parallel([10, 9_000])
    (finding,) = report_of(tmp_path, first)["findings"]
    assert "includes waiting for other ranks" in finding["message"]
    assert "Capture all ranks" in finding["advice"]


@pytest.mark.parametrize("seed", range(5))
def test_the_parts_add_up_whatever_the_events(tmp_path, seed):
    draw = random.Random(seed).randrange

    def events(at):
        for _ in range(20):
            launched, thread = at + draw(9_900), 1 + draw(2)
            yield from kernel(
                "k", launched, launched + draw(400), draw(200), thread, on=(draw(2), draw(2))
            )
        for name in (LOADER, "a", "b"):
            yield annotation(name, at + draw(9_000), draw(3_000), thread=1 + draw(2))
        for name in ("cudaFree", "cudaDeviceSynchronize"):
            yield call(name, at + draw(9_000), draw(1_000))

    report = report_of(tmp_path, repeated(events))
    assert sum(column(report["idle"], "ns_per_step")) == report["totals"][0]["idle_ns"] // STEPS
    assert sum(column(report["shares"], "share_of_step")) == pytest.approx(1)


@pytest.mark.timing
@pytest.mark.parametrize("is_prefetched", [False, True])
def test_a_recording_shows_a_wait_for_input(tmp_path, is_prefetched):
    script = f"""
    import threading
    def fetch():
        with sw.range("data"): time.sleep(0.02)
    for _ in range(8):
        sw.step()
        threading.Thread(target=fetch).start() if {is_prefetched} else fetch()
        with sw.range("forward"): time.sleep(0.03)
    """
    record(tmp_path, script)
    report = summary(tmp_path)
    assert column(report["findings"], "kind") == ([] if is_prefetched else ["input_bound"])
    assert report["idle"] == []
    for finding in report["findings"]:
        assert finding["share_of_step"] == pytest.approx(0.4, abs=0.15)


# Real traces.

REAL = ["single-rank/input-bound", "kineto/large", "kineto/nccl", "kineto/epoch-ns"]


def count_directly(folder, windows):
    """By brute force: the idle time inside the loader, and that before a late launch."""
    (path,) = folder.glob("*.gz")
    trace = json.loads(gzip.decompress(path.read_bytes()))
    base = trace.get("baseTimeNanoseconds", 0)
    events = [event for event in trace["traceEvents"] if event.get("ph") == "X"]

    def of(*categories):
        return [event for event in events if event["cat"].lower() in categories]

    def overlap(start, end, spans):
        return sum(max(0, min(end, last) - max(start, first)) for first, last in spans)

    windows = [((start - base) / 1000, (end - base) / 1000) for start, end in windows]
    loads = [(one["ts"], one["ts"] + one["dur"]) for one in events if "DataLoader" in one["name"]]
    launches = {one["args"]["correlation"]: one for one in of("runtime", "cuda_runtime")}
    totals, now = Counter(), windows[0][0]
    tasks = of("kernel", "memcpy", "memset", "gpu_memcpy", "gpu_memset")
    for task in sorted(tasks, key=lambda one: one["ts"]):
        launch = launches.get(task["args"]["correlation"])
        if launch and launch["ts"] + launch["dur"] > now < task["ts"]:
            totals["late"] += overlap(now, task["ts"], windows)
            totals["input"] += overlap(now, task["ts"], loads)
        now = max(now, task["ts"] + task["dur"])
    totals["late"] += overlap(now, windows[-1][1], windows)
    return totals


def windows_of(report):
    end = 0
    for row in report["steps"]:
        start = max(end, row["start_ns"])
        end = start + row["length_ns"]
        yield start, end


@needs_shared
@pytest.mark.parametrize("name", REAL)
@pytest.mark.release_only
def test_idle_time_by_reason_equals_a_direct_count(name):
    report = summary(SHARED / "profiles" / name)
    counted = count_directly(SHARED / "profiles" / name, windows_of(report))
    ours, steps = by_reason(report, report["ranks"][0]["rank"]), len(report["steps"])
    assert ours["input"] == pytest.approx(counted["input"] / steps, rel=0.001)
    assert ours.total() - ours["other"] == pytest.approx(counted["late"] / steps, rel=0.02)
    assert ours.total() * 1000 == pytest.approx(report["totals"][0]["idle_ns"] / steps)


@needs_shared
def test_the_real_job_without_loader_workers_is_input_bound():
    report = summary(SHARED / "profiles/single-rank/input-bound")
    assert column(report["findings"], "kind") == ["input_bound"] == [report["verdict"]["status"]]


HTA_IDLE = """
import json, sys
from hta.trace_analysis import TraceAnalysis
analysis = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
(rank,) = analysis.t.traces
rows, _ = analysis.get_idle_time_breakdown([rank], streams=[7], visualize=False)
print(json.dumps(dict(zip(rows.idle_category, rows.idle_time))))
"""


@needs_shared
@pytest.mark.slow
@pytest.mark.release_only
@pytest.mark.parametrize("name", ["kineto/large", "kineto/nccl", "kineto/epoch-ns"])
def test_idle_time_for_a_late_host_equals_that_of_hta(tmp_path, name):
    """HTA measures one stream, between its first and last task. So both get only that stream."""
    python = ROOT / "build/peers/bin/python"
    if not python.exists():
        pytest.skip("HTA is not installed; `make test-slow` installs it")
    (path,) = (SHARED / "profiles" / name).glob("*.gz")
    trace = json.loads(gzip.decompress(path.read_bytes()))
    elsewhere = {
        event["args"]["correlation"]
        for event in trace["traceEvents"]
        if event.get("args", {}).get("stream", 7) != 7
    }
    trace["traceEvents"] = [
        event
        for event in trace["traceEvents"]
        if event.get("args", {}).get("correlation") not in elsewhere
    ]
    (tmp_path / "trace.json").write_text(json.dumps(trace))
    done = subprocess.run([python, "-c", HTA_IDLE, tmp_path], check=True, capture_output=True)
    theirs = json.loads(done.stdout.splitlines()[-1])
    report = summary(tmp_path)
    ours, steps = by_reason(report, report["ranks"][0]["rank"]), len(report["steps"])
    slack = 0.01 * report["totals"][0]["length_ns"] / 1000
    # HTA gives the host a whole gap, also the part in which a late task waits for another stream.
    late = (ours.total() - ours["other"]) * steps
    assert 0.9 * theirs["host_wait"] - slack < late < theirs["host_wait"] + slack
    assert ours.total() * steps == pytest.approx(sum(theirs.values()), abs=slack)
