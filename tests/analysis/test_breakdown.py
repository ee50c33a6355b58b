"""Where the time of a step goes, and how collectives are matched."""

import gzip
import json
from collections import Counter
from decimal import Decimal

import pytest

from support import (
    SHARED,
    annotation,
    database_of,
    execute,
    kernel,
    needs_shared,
    query,
    read_csv,
    step,
    summary,
    warnings_of,
    write_trace,
)

PARTS = ("compute_ns", "communication_ns", "overlap_ns", "idle_ns")
NCCL = "ncclDevKernel_Generic"


def parts(row):
    return tuple(row[key] and row[key] // 1000 for key in PARTS)


@pytest.fixture
def job(tmp_path):
    """Summarises one step of 1 ms on as many ranks as there are lists of events."""

    def summarise(*ranks, **info):
        for rank, events in enumerate(ranks):
            write_trace(tmp_path / f"{rank}.json", [step(1, 0, 1000), *events], rank, **info)
        return summary(tmp_path)

    return summarise


def waits(report):
    return [row["wait_ns"] and row["wait_ns"] // 1000 for row in report["steps"]]


def collectives(*durations, name=NCCL, **args):
    """One after another."""
    return [e for i, time in enumerate(durations) for e in kernel(name, i, 100 * i, time, **args)]


def test_parts_are_unions_and_copies_are_not_idle(job):
    events = [
        *kernel("a", 1, 100, 30),
        *kernel("b", 2, 120, 30),
        *kernel(NCCL, 3, 140, 20),
        *kernel("Memcpy", 4, 170, 10, category="gpu_memcpy"),
        *kernel("late", 5, 2000, 5),
    ]
    assert parts(job(events)["steps"][0]) == (55, 20, 10, 1930)


def test_without_a_device_communication_is_the_union_of_the_hosts_ranges(job):
    ranges = [annotation("gloo:all_reduce", 0, 30, thread=2), annotation("gloo:gather", 20, 30)]
    assert parts(job(ranges)["steps"][0]) == (None, 50, None, None)


def test_beside_a_device_only_gloo_ranges_are_communication(job):
    events = [*kernel("a", 1, 0, 20), annotation("nccl:all_reduce", 2, 7)]
    assert parts(job(events)["steps"][0]) == (20, 0, 0, 980)
    assert parts(job([*events, annotation("gloo:barrier", 10, 30)])["steps"][0]) == (
        20,
        30,
        10,
        980,
    )


def test_a_profile_without_steps_is_broken_down_whole(tmp_path):
    for rank, duration in enumerate((10, 30)):
        write_trace(tmp_path / f"{rank}.json", collectives(duration), rank)
    report = summary(tmp_path)
    assert report["steps"] == []
    assert [row["wait_ns"] for row in report["totals"]] == [0, 20_000]


@pytest.mark.parametrize(
    ("category", "name"),
    [
        ("kernel", "ncclKernel_AllReduce_RING_LL_Sum_float(x)"),
        ("kernel", "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t(x)"),
        ("kernel", NCCL),
        ("kernel", "rccl_main_kernel"),
        ("mtia_ccp_events", "hccl::allreduce"),
    ],
)
def test_wait_is_the_time_beyond_the_shortest_member(job, category, name):
    ranks = [collectives(*times, name=name, category=category) for times in ((50, 10), (20, 15))]
    report = job(*ranks)
    assert waits(report) == [30, 5]
    assert report["warnings"] == []


def test_waits_that_overlap_count_once(job):
    def two(duration):
        return [annotation("gloo:all_reduce", 5 * i, duration, thread=2 + i) for i in range(2)]

    assert waits(job(two(100), two(10))) == [95, 0]


def test_sequence_numbers_win_over_order(job):
    def numbered(*pairs):
        group = {"Process Group Name": "0"}
        return [
            e for i, (n, t) in enumerate(pairs) for e in kernel(NCCL, i, 100 * i, t, Seq=n, **group)
        ]

    assert waits(job(numbered((1, 50), (2, 10)), numbered((2, 10), (1, 20)))) == [30, 0]


def test_groups_are_matched_apart(job):
    def member(ranks, duration):
        return collectives(duration, **{"Process Group Name": "1", "Process Group Ranks": ranks})

    report = job(
        member("[0, 1]", 10), member("[0, 1]", 15), member("[2, 3]", 70), member("[2, 3]", 50)
    )
    assert waits(report) == [0, 5, 20, 0]
    assert report["warnings"] == []


def test_the_hosts_range_tells_operations_apart(job):
    def ordered(*pairs):
        ranges = [annotation(f"nccl:{name}", i, 1) for i, (name, _) in enumerate(pairs)]
        return ranges + collectives(*(time for _, time in pairs))

    report = job(
        ordered(("broadcast", 10), ("all_reduce", 50)),
        ordered(("all_reduce", 40), ("broadcast", 10)),
    )
    assert waits(report) == [10, 0]


def test_counts_that_disagree_leave_the_wait_unknown(job):
    report = job(collectives(10, 10), collectives(10))
    assert waits(report) == [None, None]
    assert "different number of times" in warnings_of(report)["unmatched_collective"]["message"]


def test_missing_members_make_a_lower_bound_and_one_member_nothing(job):
    assert waits(job(collectives(30), world_size=8)) == [None]
    report = job(collectives(30), collectives(10), world_size=8)
    assert waits(report) == [20, 0]
    assert "2 of 8" in warnings_of(report)["missing_members"]["message"]


def test_a_receive_waits_until_its_send_begins(job):
    report = job([annotation("gloo:send", 80, 9)], [annotation("gloo:recv", 0, 90)])
    assert waits(report) == [0, 80]


def test_sends_that_have_no_peer_have_no_wait(job):
    report = job([annotation("gloo:send", 0, 9)], [annotation("gloo:send", 0, 90)])
    assert waits(report) == [None, None]
    assert "has no known peer" in warnings_of(report)["unmatched_collective"]["message"]


def test_ascend_waits_equal_sql(ascend):
    sql = "SELECT endNs - startNs n FROM COMMUNICATION_OP ORDER BY startNs"
    first, second = ([row["n"] for row in query(database_of(ascend, r), sql)] for r in (0, 1))
    shortest = list(map(min, first, second))
    expected = [
        own - least for rank in (first, second) for own, least in zip(rank, shortest, strict=True)
    ]
    assert [row["wait_ns"] for row in summary(ascend)["steps"]] == expected


def test_an_ascend_group_knows_its_size(generated):
    report = summary(generated("clean"), "--ranks", "0-2")
    assert "3 of 4" in warnings_of(report)["missing_members"]["message"]


def test_skewed_clocks_change_no_wait(ascend):
    before = [row["wait_ns"] for row in summary(ascend)["steps"]]
    tables = ("STEP_TIME", "MSTX_EVENTS", "TASK", "COMMUNICATION_OP", "CANN_API", "PYTORCH_API")
    shift = "SET startNs = startNs + 7000000000, endNs = endNs + 7000000000"
    execute(database_of(ascend, 1), ";".join(f"UPDATE {table} {shift}" for table in tables))
    assert [row["wait_ns"] for row in summary(ascend)["steps"]] == before


@needs_shared
@pytest.mark.parametrize("rank", [0, 1])
def test_real_databases_agree_with_their_step_trace(rank):
    folder = SHARED / f"profiles/ascend/db/rank{rank}_ascend_pt"
    (theirs,) = query(folder / "ASCEND_PROFILER_OUTPUT/analysis.db", "SELECT * FROM StepTraceTime")
    (ours,) = summary(folder)["steps"]
    assert [ours[key] / 1000 for key in PARTS[:3]] == pytest.approx(
        [theirs[key] for key in ("computing", "communication", "overlapped")], rel=1e-4
    )


@needs_shared
@pytest.mark.parametrize("rank", [0, 1])
def test_real_traces_agree_with_their_overlap_analysis(rank):
    output = SHARED / f"profiles/ascend/text/rank{rank}_ascend_pt/ASCEND_PROFILER_OUTPUT"
    theirs = Counter()
    for event in json.loads((output / "trace_view.json").read_text(), parse_float=Decimal):
        theirs[event.get("name")] += float(event.get("dur", 0))
    overlap = theirs["Communication"] - theirs["Communication(Not Overlapped)"]
    (ours,) = summary(output)["steps"]
    (table,) = read_csv(output / "step_trace_time.csv")
    figures = pytest.approx([ours[key] / 1000 for key in PARTS[:3]], rel=1e-4)
    assert figures == [theirs["Computing"], theirs["Communication"], overlap]
    assert figures == [float(table[key]) for key in ("Computing", "Communication", "Overlapped")]


# HolisticTraceAnalysis 0.5.0 with HTA_DISABLE_NS_ROUNDING=1, which leaves out the last of several
# steps: its compute time and communication time in microseconds, and its overlap in percent.
HTA_FIGURES = [
    ("backward-thread", 0, 45, 0, None),
    ("cuda-graphs", 0, 143_836, 136_490, 1.37),
    ("epoch-ns", 0, 374_738.006, 0, None),
    pytest.param("large", 1, 496_485, 238_274, 0, marks=pytest.mark.release_only),
    ("nccl", 0, 76_935.828, 24_289.05, 14.76),
    ("old-categories", 1, 30, 0, None),
    ("rocm", 0, 110.881, 0, None),
    ("two-ranks", 0, 106_252, 195_327, 11.81),
    ("two-ranks", 1, 135_548, 168_027, 20.05),
]


@needs_shared
@pytest.mark.parametrize(("folder", "rank", "compute", "communication", "overlap"), HTA_FIGURES)
def test_real_traces_agree_with_hta(folder, rank, compute, communication, overlap):
    report = summary(SHARED / "profiles/kineto" / folder, "--ranks", rank)
    steps = report["steps"][:-1] or report["totals"]
    ours = [sum(row[key] for row in steps) / 1000 for key in PARTS[:3]]
    assert ours[:2] == [compute, communication]
    assert (round(100 * ours[2] / ours[1], 2) if ours[1] else None) == overlap


@needs_shared
def test_hta_counts_a_triton_operator_on_the_host_as_a_kernel():
    (path,) = (SHARED / "profiles/kineto/triton").iterdir()
    events = json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    durations = {e["cat"]: e["dur"] for e in events if "stream" in e.get("args", {})}
    hta_compute = 95.812
    assert durations["cpu_op"] == hta_compute
    assert summary(path)["steps"][0]["compute_ns"] == 1000 * durations["kernel"] == 1760
