"""Ascend databases in every layout, and trace_view.json."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from support import (
    by_name,
    database_of,
    execute,
    figures,
    query,
    run,
    snapshot,
    summary,
    sums,
    warnings_of,
)

MSTX = "MSTX_EVENTS m JOIN STRING_IDS s ON s.id = m.message"


def test_range_times_equal_sql(ascend):
    mlp = by_name(summary(ascend, "--ranks", "1")["ranges"])["mlp"]
    (expected,) = query(
        database_of(ascend, 1),
        f"""SELECT count(*) n, sum(m.endNs - m.startNs) host, sum(t.endNs - t.startNs) device,
            (SELECT sum(endNs - startNs) FROM TASK JOIN COMPUTE_TASK_INFO c USING (globalTaskId)
             JOIN STRING_IDS i ON i.id = c.inputShapes WHERE i.value LIKE '%16384%') busy
            FROM {MSTX} JOIN TASK t USING (connectionId) WHERE s.value = 'mlp'""",
    )
    assert mlp["domain"] == "model"
    assert [
        mlp["count"],
        *(mlp[key]["sum"] for key in ("host_ns", "device_ns", "device_busy_ns")),
    ] == [*expected.values()]


def test_pairs_of_marks_have_all_three_layers(ascend):
    row = by_name(summary(ascend, "--ranks", "0", "--steps", "1")["ranges"])["iteration"]
    start, stop = query(
        database_of(ascend, 0),
        f"""SELECT m.startNs host_ns, p.startNs + 0 framework_ns, t.startNs device_ns FROM {MSTX}
            JOIN TASK t USING (connectionId) JOIN CONNECTION_IDS c USING (connectionId)
            JOIN PYTORCH_API p ON p.connectionId = c.id
            WHERE s.value LIKE 'iteration%' ORDER BY 1 LIMIT 2""",
    )
    assert {key: row[key]["sum"] for key in start} == {key: stop[key] - start[key] for key in start}


def test_irregular_events(generated):
    report = summary(generated("messy"), "--ranks", "0")
    ranges = by_name(report["ranges"])
    assert ranges["cpu_only"]["device_ns"] is ranges["host_only"]["device_ns"] is None
    assert ranges["前向传播 🚀"]["domain"] == "模型"
    assert ranges["prefetch"]["count"] == 6
    assert [(row["name"], row["step"], row["thread"]) for row in report["open_ranges"]] == [
        ("dangling", step, 40_000) for step in (1, 2, 3)
    ]
    assert set(by_name(report["marks"])) == {"gradients_ready", "orphan_stop", "dangling_start"}
    assert warnings_of(report)["unmatched_mark"]["count"] == 6
    assert "checkpoint" in ranges
    assert "checkpoint" not in by_name(summary(generated("messy"), "--steps", "1-3")["ranges"])


def test_domain_filter(ascend):
    assert list(by_name(summary(ascend, "--domain", "host")["ranges"])) == ["bookkeeping"]


def test_kinds_of_tasks(ascend):
    kinds = {row["name"][:14]: row["kind"] for row in summary(ascend)["kernels"]}
    assert kinds.pop("hcom_allReduce") == "communication"
    assert kinds.pop("MEMCPY_ASYNC") == "copy"
    assert set(kinds.values()) == {"compute"}


def test_push_pop_ranges_and_plain_markers_count(ascend):
    before = summary(ascend)
    execute(database_of(ascend, 0), "UPDATE MSTX_EVENTS SET eventType = 3 - eventType")
    assert summary(ascend) == before


def test_a_range_without_an_end_is_open(ascend):
    execute(
        database_of(ascend, 1),
        "UPDATE MSTX_EVENTS SET endNs = NULL"
        " WHERE message = (SELECT id FROM STRING_IDS WHERE value = 'mlp')",
    )
    report = summary(ascend, "--ranks", "1")
    assert "mlp" not in by_name(report["ranges"])
    assert {row["name"] for row in report["open_ranges"]} == {"mlp"}


def test_the_connection_that_means_none_links_nothing(ascend):
    execute(
        database_of(ascend, 0),
        "UPDATE MSTX_EVENTS SET connectionId = 4000000000;"
        "UPDATE TASK SET connectionId = 4000000000 WHERE connectionId > 4000000000",
    )
    assert by_name(summary(ascend, "--ranks", "0")["ranges"])["retry"]["device_ns"] is None


def test_order_of_columns_and_rows_does_not_matter(ascend):
    before = summary(ascend)
    path = database_of(ascend, 0)
    for table in ("TASK", "MSTX_EVENTS", "PYTORCH_API", "STRING_IDS", "CONNECTION_IDS"):
        columns = [row["name"] for row in query(path, f"PRAGMA table_info({table})")]
        execute(
            path,
            f"CREATE TABLE t AS SELECT 'x' extra, {','.join(reversed(columns))} FROM {table}"
            f" ORDER BY rowid DESC; DROP TABLE {table}; ALTER TABLE t RENAME TO {table}",
        )
    assert summary(ascend) == before


@pytest.mark.parametrize(
    "table", ["TASK", "MSTX_EVENTS", "PYTORCH_API", "CONNECTION_IDS", "CANN_API", "STEP_TIME"]
)
def test_any_table_may_be_absent(ascend, table):
    execute(database_of(ascend, 0), f"DROP TABLE {table}")
    assert figures(summary(ascend))["ranks"] == [0, 1]


def test_a_missing_column_is_named(ascend):
    execute(database_of(ascend, 0), "ALTER TABLE MSTX_EVENTS DROP COLUMN eventType")
    message = warnings_of(summary(ascend, status=3))["unreadable_file"]["message"]
    assert "profiler_0.db: table MSTX_EVENTS has no column eventType" in message


@pytest.mark.parametrize("with_shm", [False, True])
def test_rows_in_a_wal_file_are_read_and_nothing_is_touched(ascend, tmp_path, with_shm):
    with closing(sqlite3.connect(database_of(ascend, 0))) as writer:
        writer.execute("INSERT INTO STEP_TIME VALUES (99, 5, 12)")
        writer.commit()
        ignore = None if with_shm else shutil.ignore_patterns("*-shm")
        folder = shutil.copytree(ascend, tmp_path / "a b?c#d%20前", ignore=ignore)
    before = snapshot(folder)
    assert any(path.name.endswith("-wal") and content for path, content in before.items())
    assert (99, 7) in [(row["step"], row["host_ns"]) for row in summary(folder)["steps"]]
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: b"garbage" * 1000,
        lambda data: data[: len(data) // 8192 * 4096],
        lambda data: data[:-100],
        lambda data: data[:8192] + b"\xff" * (len(data) - 8192),
    ],
)
def test_a_corrupt_database_is_named_and_the_rest_summarised(ascend, damage):
    path = database_of(ascend, 0)
    path.write_bytes(damage(path.read_bytes()))
    report = summary(ascend, status=3)
    assert figures(report)["ranks"] == [1]
    assert str(path) in warnings_of(report)["unreadable_file"]["message"]


def test_a_name_that_is_not_utf8_is_mended(ascend):
    execute(
        database_of(ascend, 0),
        "UPDATE STRING_IDS SET value = CAST(x'6dff' AS TEXT) WHERE value = 'mlp'",
    )
    report = summary(ascend)
    assert "m\ufffd" in by_name(report["ranges"])
    assert "repaired_event" in warnings_of(report)


def relocate(ascend, destination, name_of, rank_id_of=None):
    """Move each rank's database to another layout, in which only that layout tells its rank."""
    for rank in (0, 1):
        path = destination / name_of(rank)
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(database_of(ascend, rank), path)
        execute(path, "DROP TABLE RANK_DEVICE_MAP")
        if rank_id_of:
            (path.parent / f"device_{rank}").mkdir()
            info = {"rank_id": rank_id_of(rank), "hostUid": "1"}
            (path.parent / f"device_{rank}/info.json.{rank}").write_text(json.dumps(info))
    return destination


def msprof_name(rank):
    return f"a/b/PROF_00000{9 - rank}_20250725161320000_X/msprof_20250725161320.db"


@pytest.mark.parametrize(
    ("name_of", "rank_id_of"),
    [
        (
            lambda r: (
                f"w{9 - r}_1_ascend_ms/ASCEND_PROFILER_OUTPUT/ascend_mindspore_profiler_{r}.db"
            ),
            None,
        ),
        (lambda r: f"x/msmonitor_{9 - r}_20250725161320000_{r}.db", None),
        (msprof_name, lambda r: r),
        (msprof_name, lambda r: -1),
    ],
    ids=["mindspore", "msmonitor", "msprof", "msprof without ranks"],
)
def test_layouts(ascend, tmp_path, name_of, rank_id_of):
    moved = relocate(ascend, tmp_path / "moved", name_of, rank_id_of)
    assert summary(moved)["steps"] == summary(ascend)["steps"]
    for folder in (ascend, moved):
        run("cluster", "-m", "mstx_sum", "-d", folder, "--export_type", "text")
    spans = "cluster_analysis_output/MstxSum/mark_stats.csv"
    assert (moved / spans).read_text() == (ascend / spans).read_text()


def test_the_latest_export_of_an_msprof_capture_is_used(ascend, tmp_path):
    moved = relocate(ascend, tmp_path / "moved", msprof_name, lambda r: r)
    (moved / msprof_name(0)).with_name("msprof_20240101000000.db").write_text("stale")
    report = summary(moved)
    assert figures(report)["ranks"] == [0, 1]
    assert "msprof_20240101000000.db" in warnings_of(report)["superseded_file"]["message"]


def test_torch_npu_with_mindspore_is_refused(ascend):
    path = database_of(ascend, 1)
    path.rename(path.with_name("ascend_mindspore_profiler_1.db"))
    assert "different frameworks" in run("summary", ascend, status=1).stderr


def trace_view():
    def event(process, thread, name, start, duration, **rest):
        times = {"ts": f"17364088836{start:05}.001", "dur": duration}
        return {"ph": "X", "name": name, "pid": process, "tid": thread, **times, **rest}

    def flow(number, host_start, process, thread, start):
        ends = {"s": event(1, 1, "", host_start, 0), "f": event(process, thread, "", start, 0)}
        return [end | {"ph": ph, "cat": "async_npu", "id": number} for ph, end in ends.items()]

    processes = {1: "Python", 2: "CANN", 3: "Ascend Hardware", 4: "HCCL", 5: "Overlap Analysis"}
    return [
        event(1, 1, "ProfilerStep#5", 0, 1000, cat="cpu_op"),
        event(1, 1, "Optimizer.step#SGD.step", 10, 100, cat="cpu_op"),
        event(1, 1, "aclnnMm", 20, 5, cat="cpu_op"),
        event(1, 1, "HcclAllreduce", 30, 5, cat="cpu_op"),
        event(2, 9, "Node@launch", 150, 1, args={"connection_id": 1}),
        event(2, 1, "AscendCL@aclrtMemcpyAsync", 40, 1, args={"connection_id": 2}),
        event(
            3,
            2,
            "MatMul",
            200,
            0.44999999999999996,
            args={"Task Type": "AI_CORE", "connection_id": 1},
        ),
        event(3, 2, "MEMCPY_ASYNC", 210, 3, args={"Task Type": "SDMA_SQE", "connection_id": 2}),
        event(3, 4, "Notify Wait", 300, 50, args={"Task Type": "Notify Wait"}),
        event(4, 0, "hcom_allReduce__1_0_1", 300, 60, args={"connection_id": 3}),
        event(4, 1, "Notify_Wait", 300, 50, args={"notify_id": "0"}),
        event(5, 0, "Computing", 200, 1),
        *flow(1, 20, 3, 2, 200),
        *flow(2, 30, 4, 0, 300),
        *(
            {"ph": "M", "name": "process_name", "pid": p, "args": {"name": n}}
            for p, n in processes.items()
        ),
    ]


def test_trace_view(tmp_path):
    (tmp_path / "ASCEND_PROFILER_OUTPUT").mkdir()
    (tmp_path / "ASCEND_PROFILER_OUTPUT/trace_view.json").write_text(json.dumps(trace_view()))
    (tmp_path / "profiler_info_6.json").write_text('{"rank_id": 6}')
    report = summary(tmp_path)
    assert [(row["rank"], row["format"]) for row in report["ranks"]] == [(6, "ascend-json")]
    assert report["steps"][0]["start_ns"] == 1736408883600000001
    assert sums(report["kernels"], "device_ns") == {
        "hcom_allReduce__1_0_1": 60_000,
        "MEMCPY_ASYNC": 3_000,
        "MatMul": 450,
    }
    assert sums(report["ranges"], "device_busy_ns") == {"Optimizer.step#SGD.step": 63_450}
    assert set(by_name(report["launches"])) == {
        "aclnnMm",
        "HcclAllreduce",
        "AscendCL@aclrtMemcpyAsync",
    }


def test_json_is_used_only_where_the_database_is_unreadable(ascend):
    before = summary(ascend)
    path = database_of(ascend, 0)
    path.with_name("trace_view.json").write_text(json.dumps(trace_view()))
    assert summary(ascend) == before
    path.write_text("corrupt")
    formats = [row["format"] for row in summary(ascend, status=3)["ranks"]]
    assert formats == ["ascend-json", "ascend-db"]
