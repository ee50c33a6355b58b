"""What Ascend's files say of members that are absent, and captures that have only sums."""

import json
import shutil

import pytest

from lockstep import MS, in_ms
from support import (
    SHARED,
    column,
    database_of,
    execute,
    needs_shared,
    read_csv,
    run,
    summary,
    sums,
    warnings_of,
)

REAL = SHARED / "profiles/ascend"
LAYERS = {1: "Python", 2: "Ascend Hardware", 3: "HCCL", 4: "python3"}
EPOCH = 1_778_000_000_123_456


def event(name, start, duration, process, thread, **args):
    where = {"pid": process, "tid": thread, "ts": f"{EPOCH + start}.000"}
    return {"ph": "X", "name": name, **where, "dur": duration, "args": args}


def operator(name, start, duration):
    return event(name, start, duration, 1, 1) | {"cat": "cpu_op"}


def flow(category, start, end):
    ends = [{key: one[key] for key in ("pid", "tid", "ts")} for one in (start, end)]
    return [
        {"ph": ph, "cat": category, "id": end["ts"][:-4], **at}
        for ph, at in zip("sf", ends, strict=True)
    ]


def launched(task, at):
    call = operator("aclnnOp", at, 1)
    return [call, task, *flow("async_npu", call, task)]


def write_view(folder, rank, events):
    output = folder / f"node_{900 + rank}_20260101_ascend_pt/ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True)
    names = [
        {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
        for pid, name in LAYERS.items()
    ]
    (output / "trace_view.json").write_text(json.dumps(events + names))
    (output.parent / f"profiler_info_{rank}.json").write_text(json.dumps({"rank_id": rank}))
    return output


def test_the_ranks_that_spin_in_a_moe_dispatch_are_waiting(tmp_path):
    for rank in range(4):
        events, busy = [], 10_000 + 6000 * (rank == 2)
        for at in range(0, 8 * 17_300, 17_300):
            matmul = event("GroupedMatmul", at + 100, busy, 2, 2, **{"Task Type": "AI_CORE"})
            dispatch = event("MoeDistributeDispatchV2", at + 100 + busy, 17_100 - busy, 2, 2)
            events.append(operator(f"ProfilerStep#{at // 17_300}", at, 17_300))
            events += launched(matmul, at + 10) + launched(dispatch, at + 30)
        write_view(tmp_path, rank, events)
    assert column(summary(tmp_path)["stragglers"], "rank") == [2]


def test_the_kernel_that_runs_a_listed_collective_is_not_matched_again(tmp_path):
    for rank, length in enumerate((500, 200)):
        events = [operator("ProfilerStep#1", 0, 1000)]
        events += launched(event("hcom_allGather__7_1_1", 100, length, 3, 0), 10)
        for i in range(1 + rank):
            events += launched(event("allgatherAicpuKernel", 101 + 50 * i, 40, 2, 5), 20 + i)
        write_view(tmp_path, rank, events)
    rows = summary(tmp_path)["steps"]
    assert (column(rows, "compute_ns"), column(rows, "wait_ns")) == ([0, 0], [300_000, 0])


def test_each_device_of_a_text_export_is_measured_by_itself(tmp_path):
    events = [operator("ProfilerStep#1", 0, 1000)]
    for device, length in enumerate((200, 600)):
        name = {"ph": "M", "name": "process_name", "args": {"name": "Ascend Hardware"}}
        events.append(name | {"pid": 1024 + device})
        events += launched(event("Add", 100 + device, length, 1024 + device, 2), 10 + device)
    assert column(summary(write_view(tmp_path, 0, events))["steps"], "compute_ns") == [400_000]


def test_mstx_in_the_text_export_is_ranges_and_marks_and_no_kernels(tmp_path):
    host = event("forward", 5, 50, 4, 1, event_type="start/end", domain="model")
    device = event("forward", 90, 320, 2, 2, **{"Physic Stream Id": 2, "Task Id": 1})
    events = [operator("ProfilerStep#1", 0, 1000), host, device, *flow("MsTx", host, device)]
    events += launched(event("Add", 100, 300, 2, 2, **{"Task Type": "AI_CORE"}), 10)
    events.append(event("tick", 60, 0, 4, 1, event_type="marker"))
    report = summary(write_view(tmp_path, 0, events))
    (row,) = report["ranges"]
    times = [row[key]["sum"] for key in ("host_ns", "device_ns", "device_busy_ns")]
    assert (row["domain"], row["name"], times) == ("model", "forward", [50_000, 320_000, 300_000])
    assert column(report["marks"] + report["kernels"], "name") == ["tick", "Add"]


def waiting_for_rank_5(rank):
    events = []
    for number, at in enumerate(range(0, 6 * 100_000, 100_000)):
        collective = event(f"hcom_allReduce__586_{number}_1", at + 100, 81_000, 3, 0)
        events += [operator(f"ProfilerStep#{number}", at, 100_000), *launched(collective, at + 10)]
        for peer, waited in ((5, 80_000), (7, 900), (2**32 - 1, 80_500)):
            ends = {"src rank": rank, "dst rank": peer}
            events.append(event("Notify_Wait", at + 110, waited, 3, 1 + peer % 8, **ends))
    return events


@pytest.mark.parametrize("ranks", [[0], [0, 1]])
def test_a_wait_for_an_absent_rank_is_measured_and_the_rank_is_named(tmp_path, ranks):
    for rank in ranks:
        write_view(tmp_path / "in", rank, waiting_for_rank_5(rank))
    run("export", tmp_path / "in", "-o", tmp_path / "timeline.json")
    for report in (summary(tmp_path / "in"), summary(tmp_path / "timeline.json")):
        assert set(column(report["steps"], "wait_ns")) == {80 * MS}
        assert report["verdict"]["awaited_ranks"] == [5]
        assert report["verdict"]["status"] == ("unknown" if ranks[1:] else "too_little_data")
        assert "80 ms a step (80%) for rank 5" in report["verdict"]["message"]
        assert "of 8 or more ranks" in warnings_of(report)["missing_members"]["message"]


@pytest.mark.parametrize(("members", "awaited"), [([0, 8, 16], [16]), (None, [])])
def test_a_members_number_is_turned_into_its_rank(ascend, members, awaited):
    path = database_of(ascend, 0)
    groups = json.dumps({"mine": {"global_ranks": members}})
    execute(
        path,
        f"""INSERT INTO STRING_IDS VALUES (9001, 'Notify_Wait'), (9002, 'mine');
        UPDATE COMMUNICATION_OP SET groupName = 9002, endNs = startNs + 1000000000;
        DROP TABLE IF EXISTS META_DATA;
        CREATE TABLE META_DATA AS SELECT 'parallel_group_info' name, '{groups}' value;
        DROP TABLE IF EXISTS COMMUNICATION_TASK_INFO;
        CREATE TABLE COMMUNICATION_TASK_INFO AS SELECT 900000 + opId globalTaskId, opId,
          9001 taskType, {0 if members else 1} srcRank, 2 dstRank FROM COMMUNICATION_OP;
        INSERT INTO TASK (startNs, endNs, globalTaskId)
          SELECT startNs, endNs - 1000, 900000 + opId FROM COMMUNICATION_OP""",
    )
    report = summary(path)
    assert report["verdict"]["awaited_ranks"] == awaited
    assert in_ms(report["totals"], "wait_ns")[0] >= 999


@needs_shared
@pytest.mark.parametrize(("folder", "absent"), [("db", 6), ("text", 5)])
def test_real_ranks_wait_for_one_that_is_absent(folder, absent):
    report = summary(REAL / folder)
    assert all(80 < wait < 105 for wait in in_ms(report["steps"], "wait_ns"))
    assert report["verdict"]["awaited_ranks"] == [absent]


HEADER = "Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free\n"


def write_sums(folder, rank, elapsed, rows="3,9000,4000,1000,5000,2000\n"):
    output = write_view(folder, rank, [])
    (output / "trace_view.json").unlink()
    (output / "step_trace_time.csv").write_text(HEADER + rows)
    times = {"Start Timestamp(us)": EPOCH, "Elapse Time(ms)": elapsed, "Transit Time(ms)": 1}
    operators = {"hcom_allGather__7_1_1@77": {"Communication Time Info": times}}
    (output / "communication.json").write_text(json.dumps({"step3": {"collective": operators}}))
    return output


def test_side_files_give_the_breakdown_and_the_waits(tmp_path):
    for rank, elapsed in enumerate((5, 2)):
        write_sums(tmp_path, rank, elapsed)
    report = summary(tmp_path)
    fields = ("length_ns", "host_ns", "compute_ns", "communication_ns", "idle_ns", "wait_ns")
    assert [in_ms(report["steps"], field) for field in fields] == [
        [15, 15],
        [None, None],
        [9, 9],
        [5, 5],
        [2, 2],
        [3, 0],
    ]
    assert sums(report["kernels"], "device_ns") == {"hcom_allGather__7_1_1": 7 * MS}
    assert "only sums" in run("export", tmp_path, "-o", tmp_path / "t.json", status=1).stderr


def test_sums_that_list_no_collective_have_no_wait_but_show_the_slow_rank(tmp_path):
    for rank in range(4):
        busy = 10_000 + 6000 * (rank == 2)
        rows = "".join(f"{n},{busy},{17_000 - busy},0,{17_000 - busy},{n}\n" for n in range(8))
        output = write_sums(tmp_path, rank, 0, rows)
        (output / "communication.json").unlink()
        (output / "notes.json").write_text("{}")
    report = summary(tmp_path)
    assert (column(report["stragglers"], "rank"), report["totals"][0]["wait_ns"]) == ([2], None)


def test_a_capture_that_was_never_parsed_is_named(tmp_path):
    write_sums(tmp_path, 0, 5)
    output = write_view(tmp_path, 1, [])
    shutil.rmtree(output)
    (output.parent / "FRAMEWORK").mkdir()
    assert f"{output.parent}: it has not been parsed" in run("summary", tmp_path, status=3).stderr


@needs_shared
def test_real_transit_times_stand_in_for_the_tasks_of_a_collective(tmp_path):
    folder = shutil.copytree(REAL / "db", tmp_path / "db", copy_function=shutil.copyfile)
    for rank in range(2):
        execute(database_of(folder, rank), "DROP TABLE COMMUNICATION_TASK_INFO")
    assert in_ms(summary(folder)["steps"], "wait_ns") == [98, 95]


def test_the_transit_time_gives_the_wait_where_members_are_absent(tmp_path):
    links = {"step3": {"collective": {"allgather-top1@77": {"0-3": {}}}}}
    (write_sums(tmp_path, 0, 5) / "communication_matrix.json").write_text(json.dumps(links))
    assert in_ms(summary(tmp_path)["steps"], "wait_ns") == [4]


@pytest.mark.parametrize(("rows", "cause"), [("3,9,4\n", "3 cells"), ("3,x,4,1,5,2", "no number")])
def test_a_damaged_table_of_steps_is_named(tmp_path, rows, cause):
    write_sums(tmp_path, 0, 5, rows)
    error = run("summary", tmp_path, status=1).stderr
    assert "step_trace_time.csv" in error
    assert cause in error


@needs_shared
def test_real_side_files_agree_in_both_of_their_forms(tmp_path):
    from_databases = summary(REAL / "pipeline")
    texts = shutil.copytree(REAL / "pipeline", tmp_path / "t", ignore=lambda *_: ["analysis.db"])
    for field in ("length_ns", "compute_ns", "wait_ns"):
        assert in_ms(summary(texts)["steps"], field) == in_ms(from_databases["steps"], field)
    stated = [read_csv(path)[0] for path in sorted(texts.rglob("step_trace_time.csv"))]
    assert in_ms(from_databases["steps"], "length_ns") == [
        round(float(r["Stage"]) / 1e3) for r in stated
    ]
    assert from_databases["stragglers"] == []
