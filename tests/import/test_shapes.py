"""Traces and folders as frameworks and converters leave them."""

import json
import random

import pytest

from lockstep import (
    check_that_rank_2_is_slow,
    in_ms,
    in_process,
    lockstep,
    served,
    steps_of,
    write_ranks,
)
from support import (
    annotation,
    column,
    figures,
    kernel,
    run,
    span,
    step,
    summary,
    sums,
    trace,
    warnings_of,
    write_trace,
)


def check_served(report, times=1, ranks=(0, 1)):
    assert column(report["ranks"], "rank") == list(ranks)
    replicas = len(ranks) // 2
    assert in_ms(report["totals"], "compute_ns") == [30 * times, 48 * times] * replicas
    assert in_ms(report["totals"], "wait_ns") == [18 * times, 0] * replicas
    assert set(column(report["totals"], "wait_ns")[1::2]) == {0}


def in_halves(events, is_end_named):
    halves = []
    for event in events:
        begin = {key: value for key, value in event.items() if key != "dur"} | {"ph": "B"}
        end = {
            "ph": "E",
            "pid": event["pid"],
            "tid": event["tid"],
            "ts": event["ts"] + event["dur"],
        }
        halves += [begin, end | {"name": event["name"]} if is_end_named else end]
    return halves


@pytest.mark.parametrize("is_end_named", [False, True])
def test_begin_and_end_events_are_spans(tmp_path, is_end_named):
    ranks = lockstep()
    whole = summary(write_ranks(tmp_path / "whole", ranks))
    halves = [in_halves(events, is_end_named) for events in ranks]
    assert figures(summary(write_ranks(tmp_path / "halves", halves))) == figures(whole)


def test_halves_of_one_name_that_touch_are_spans_in_a_row(tmp_path):
    events = in_halves([annotation("a", 10 * i, 10) for i in range(4)], True)
    events.sort(key=lambda event: (event["ts"], event["ph"]))
    (row,) = summary(write_trace(tmp_path / "t.json", events))["ranges"]
    assert (row["host_ns"]["min"], row["self_ns"]["sum"]) == (10_000, 40_000)


def test_halves_pair_in_any_order_and_those_left_over_are_reported(tmp_path):
    events = in_halves([step(1, 10, 100), annotation("a", 20, 50), annotation("b", 30, 10)], True)
    events += [in_halves([annotation(name, 90, 5)], True)[i] for i, name in enumerate("cd")]
    random.Random(1).shuffle(events)
    report = summary(write_trace(tmp_path / "t.json", events))
    assert sums(report["ranges"], "self_ns") == {"a": 40_000, "b": 10_000}
    assert column(report["open_ranges"], "name") == ["c"]
    assert warnings_of(report)["invalid_event"]["count"] == 1


@pytest.mark.parametrize("ending", ["\n", "\r\n", ",\n", "\n\n"])
@pytest.mark.parametrize("header_at", [None, 0, 10**6])
def test_one_event_on_each_line(tmp_path, ending, header_at):
    for rank, events in enumerate(lockstep()):
        long = span("cpu_op", "long", 5_000_000, 1, text="x" * 40_000)
        lines = [long, *events, long]
        if header_at is not None:
            lines.insert(header_at, {"distributedInfo": {"rank": rank, "world_size": 4}})
        name = f"rank{rank}.jsonl" if header_at is None else f"{9 - rank}.json"
        (tmp_path / name).write_bytes("".join(json.dumps(x) + ending for x in lines).encode())
    (tmp_path / "metrics.jsonl").write_text('{"loss": 1}\n{"loss": 0.5}\n')
    report = summary(tmp_path)
    check_that_rank_2_is_slow(report)
    assert report["warnings"] == []


def test_lines_that_end_in_mid_event_are_cut_short(tmp_path):
    (tmp_path / "rank0.jsonl").write_text("\n".join(map(json.dumps, lockstep()[0]))[:-30])
    assert "cut_short" in warnings_of(summary(tmp_path, status=3))


def write_merged(path, ranks, label="[TP{:02d}]"):
    events = [
        event | {"pid": f"{label.format(rank)} {event['pid']}"}
        for rank, own in enumerate(ranks)
        for event in own
    ]
    return write_trace(path, events, 0, world_size=len(ranks))


@pytest.mark.parametrize("parts", [0, 1, 2])
@pytest.mark.parametrize(
    "label", ["[TP{:02d}]", "[rank {}]", "[TP00-PP{:02d}]", "[TP{0:02d}-DP{0:02d}-EP00]"]
)
def test_a_merged_file_counts_once_alone_or_beside_its_parts(tmp_path, parts, label):
    write_merged(tmp_path / "merged-17.trace.json.gz", served(), label)
    kept = [events if rank < parts else None for rank, events in enumerate(served())]
    report = summary(write_ranks(tmp_path, kept, "17-TP-{}.trace.json.gz"))
    check_served(report)
    assert sum(row["count"] for row in report["kernels"]) == 12
    assert ("superseded_file" in warnings_of(report)) == (parts > 0)


def test_ranks_that_were_merged_without_labels_are_refused(tmp_path):
    events = [e for rank, own in enumerate(lockstep()) for e in in_process(own, 10 + rank)]
    path = write_trace(tmp_path / "all.json", events)
    assert "mixes the events of several ranks" in run("summary", path, status=1).stderr


def test_any_rank_of_a_merged_file_can_be_selected_and_exported(tmp_path):
    merged = write_merged(tmp_path / "merged.json", served())
    run("export", merged, "--ranks", 1, "-o", tmp_path / "timeline.json")
    for report in (summary(merged, "--ranks", 1), summary(tmp_path / "timeline.json")):
        assert (column(report["ranks"], "rank"), in_ms(report["totals"], "compute_ns")) == (
            [1],
            [48],
        )


@pytest.mark.parametrize("with_range", [False, True])
def test_a_servers_front_end_is_no_rank(tmp_path, with_range):
    front = [span("python_function", "_run_once", 5_000_000, 50_000, process=9)]
    front += [annotation("tokenize", 5_000_000, 50, process=9)] * with_range
    write_trace(tmp_path / "node_9.async_llm.176.pt.trace.json.gz", front, rank=None)
    check_served(summary(write_ranks(tmp_path, served(), "dp0_pp0_tp{0}_rank{0}.pt.trace.json.gz")))


def test_captures_of_prefill_and_of_decode_add_up(tmp_path):
    for stage, start in (("EXTEND", 10**6), ("DECODE", 3 * 10**6)):
        write_ranks(tmp_path, served(start=start), f"17-TP-{{}}-{stage}.trace.json.gz")
    check_served(summary(tmp_path), times=2)


def test_one_step_in_each_of_six_folders(tmp_path):
    for number in (3, 13, 23, 33, 43, 103):
        ranks = lockstep(steps=[number], start=number * 9_000_000)
        write_ranks(tmp_path / f"iteration_{number + 1}", ranks, "rank{}_trace.json.gz")
    check_that_rank_2_is_slow(summary(tmp_path))


def write_two_captures(folder):
    for start in (10**6, 31 * 10**6):
        write_ranks(folder, lockstep(steps=range(1, 7), start=start), f"rank{{}}.{start}.json")
    return folder


def test_a_second_capture_that_counts_from_the_start_gets_higher_numbers(tmp_path):
    report = summary(write_two_captures(tmp_path))
    check_that_rank_2_is_slow(report)
    assert report["verdict"]["steps"] == [*range(1, 7), *range(1001, 1007)]
    assert "1000 is added to the steps" in warnings_of(report)["renumbered"]["message"]
    assert summary(tmp_path, "--steps", "1002")["kernels"][0]["count"] == 4


def test_runs_of_different_days_are_not_one_process_for_having_one_id(tmp_path):
    for name, start in (("before", 10**6), ("after", 3 * 86_400 * 10**6)):
        write_ranks(tmp_path / name, lockstep(start=start))
    assert "cover the same steps" in run("summary", tmp_path, status=1).stderr


def test_files_without_ranks_or_collectives_are_not_compared(tmp_path):
    for process, busy in ((1, 10_000), (2, 20_000)):
        events = steps_of(8, busy, lambda at, busy=busy: kernel("gemm", at, at, busy - 100))
        write_trace(tmp_path / f"{process}.json", in_process(events, process), rank=None)
    assert (
        "nothing shows that ranks 0-1 belong to one job" in summary(tmp_path)["verdict"]["message"]
    )


def test_a_rank_that_lacks_the_first_capture_joins_the_second(tmp_path):
    (write_two_captures(tmp_path) / f"rank1.{10**6}.json").unlink()
    assert [r["step"] for r in summary(tmp_path)["steps"] if r["rank"] == 1] == [*range(1001, 1007)]


def write_replicas(folder, name, apart=0):
    for replica in range(2):
        ranks = served(start=10**6 + apart * replica)
        for event in (event for events in ranks for event in events):
            event["dur"] += 50 * replica * event["name"].startswith("nccl")
        processes = [in_process(events, 10 * replica + rank) for rank, events in enumerate(ranks)]
        write_ranks(folder, processes, name.format("{}", replica))
    return folder


@pytest.mark.parametrize("name", ["17-TP-{}-DP-{}.trace.json.gz", "replica_{1}/rank{0}.json"])
def test_replicas_that_each_count_from_0_follow_one_another(tmp_path, name):
    folder = write_replicas(tmp_path / "in", name)
    check_served(summary(folder), ranks=range(4))
    assert in_ms(summary(folder, "--ranks", "3")["totals"], "compute_ns") == [48]
    run("export", folder, "-o", tmp_path / "timeline.json")
    check_served(summary(tmp_path / "timeline.json"), ranks=range(4))


@pytest.mark.parametrize(
    ("name", "apart"), [("run{1}/rank{0}.json", 0), ("dp{1}/rank{0}.json", 30 * 10**6)]
)
def test_runs_are_not_taken_for_replicas(tmp_path, name, apart):
    assert (
        "are both rank 0" in run("summary", write_replicas(tmp_path, name, apart), status=1).stderr
    )


@pytest.mark.parametrize("apart", [2 * 10**6, 10**11])
def test_two_runs_without_ranks_are_not_one_job(tmp_path, apart):
    for process, start in ((1, 10**6), (2, 10**6 + apart)):
        events = [step(1, start, 900), *kernel("gemm", start, start, 500)]
        write_trace(tmp_path / f"{process}.json", in_process(events, process), rank=None)
    assert "were not captured at the same time" in run("summary", tmp_path, status=1).stderr


@pytest.mark.parametrize(
    "marker",
    [
        "execute_context_0(0)_generation_{}(32)",
        "execute_new_1_cached_{}",
        "execute_32_context_0(sq0sk0sqsq0sqsk0)_generation_{}(sq32sk9sqsq32sqsk9)",
        "step[DECODE bs={}]",
    ],
)
def test_a_servers_own_annotations_are_steps(tmp_path, marker):
    report = summary(write_ranks(tmp_path, lockstep(marker=marker, steps=range(20, 28))))
    check_that_rank_2_is_slow(report)
    assert report["verdict"]["steps"] == [*range(1, 9)]


@pytest.mark.parametrize(("marker", "first"), [("batch", 1), ("batch {}", 20)])
@pytest.mark.parametrize("category", ["user_annotation", "cpu_op"])
def test_any_range_can_be_the_step(tmp_path, marker, first, category):
    ranks = lockstep(marker=marker, steps=range(20, 28))
    for events in ranks:
        for event in events:
            event["cat"] = category if event["name"].startswith("batch") else event["cat"]
        events.append(step(7, 0, 10**7))
    report = summary(write_ranks(tmp_path, ranks), "--step-range", "^batch|^forward")
    check_that_rank_2_is_slow(report)
    assert report["verdict"]["steps"] == [*range(first, first + 8)]


def test_a_rank_that_is_late_between_a_servers_steps_is_slow(tmp_path):
    def events_of(late):
        for at in range(10**6, 10**6 + 8 * 17_300, 17_300):
            yield annotation("step[DECODE bs=32]", at + late, 90)
            yield from kernel("gemm", at + late + 20, at + late + 100, 10_000)
            yield from kernel("ncclKernel", at + late + 50, at + late + 10_100, 7100 - late)

    report = summary(write_ranks(tmp_path, [list(events_of(late)) for late in (0, 6000)]))
    assert column(report["stragglers"], "rank") == [1]


def test_steps_that_leave_the_collectives_out_give_no_verdict(tmp_path):
    report = summary(write_ranks(tmp_path, lockstep(marker=None)), "--step-range", "forward")
    assert (report["verdict"]["status"], report["stragglers"]) == ("unknown", [])


def test_a_rank_that_lacks_one_numbered_range_keeps_the_numbers_of_the_others(tmp_path):
    ranks = lockstep(marker="batch {}", extra=lambda _, number: 5000 * (number % 2))
    ranks[1] = [event for event in ranks[1] if event["name"] != "batch 5"]
    report = summary(write_ranks(tmp_path, ranks), "--step-range", "batch")
    assert [row["step"] for row in report["steps"] if row["rank"] == 1] == [1, 2, 3, 4, 6, 7, 8]
    assert report["stragglers"] == report["stalls"] == []


def test_a_step_range_that_is_not_there_is_reported(tmp_path):
    report = summary(write_ranks(tmp_path, served()), "--step-range", "absent")
    assert "for --step-range" in warnings_of(report)["nothing_selected"]["message"]


def test_execution_traces_beside_the_profiles_are_passed_over(tmp_path):
    (tmp_path / "host.0.json").write_text('{"schema": "1.1.1", "nodes": [{"name": "aten::mm"}]}')
    check_that_rank_2_is_slow(summary(write_ranks(tmp_path, lockstep())))


def test_an_argument_without_a_value_costs_nothing(tmp_path):
    for path in write_ranks(tmp_path, lockstep(args={"Description": "pg"})).iterdir():
        path.write_text(path.read_text().replace('"pg"', ""))
    check_that_rank_2_is_slow(summary(tmp_path))


def test_two_ranks_that_wrote_over_one_another_are_damage(tmp_path):
    first, second = (json.dumps(trace(events)) for events in served())
    cut = first.index("gemm", len(first) // 3) + 2
    (tmp_path / "trace.json").write_text(first[:cut] + second[cut + 61 :])
    assert {"damaged_event", "repaired_event"} & warnings_of(summary(tmp_path)).keys()
