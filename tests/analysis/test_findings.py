"""Causes and gains, from files. findings_test.cpp has each kind on simulated jobs."""

import json

import pytest

from jobs import USUAL, slow, write_job
from lockstep import ALL_REDUCE, MS, check_that_rank_2_is_slow, in_ms, lockstep, write_ranks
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
)

SEND_RECV = "ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)"


def found(report):
    return [(row["kind"], row["ranks"]) for row in report["findings"]]


def group(ranks, name="0", operation="allreduce", **more):
    listed = {"Process Group Name": name, "Process Group Ranks": str(list(ranks))}
    return {"Collective name": operation, "Group size": len(ranks), **listed, **more}


def test_the_demo_pipeline_names_its_stage():
    report = summary(ROOT / "examples/pipeline")
    assert found(report) == [("slow_stage", [4, 5])]
    assert column(report["ranks"], "stage") == [0, 0, 1, 1, 2, 2]


@needs_shared
@pytest.mark.parametrize(
    ("job", "finding", "published"),
    [("slow-rank", ("slow_rank", [0]), 1.97), ("long-stage", ("slow_stage", [6, 7]), 1.18)],
)
def test_real_megatron_jobs_get_their_published_cause(job, finding, published):
    report = summary(SHARED / "profiles/megatron" / job)
    assert found(report) == [finding]
    assert report["verdict"]["slowdown"] == pytest.approx(published, rel=0.07)


@needs_shared
def test_idling_for_the_slow_rank_is_no_work_where_its_file_is_missing():
    report = summary(SHARED / "profiles/megatron/slow-rank", "--ranks", "1-15")
    assert (report["verdict"]["status"], found(report)) == ("unknown", [])
    assert column(report["ranks"], "stage") == [rank // 4 for rank in range(1, 16)]


@pytest.mark.parametrize(
    ("long_steps", "kind", "gain_ms"),
    [
        ([4, 7, 11], "stall", 3 * 20 / 12),
        ([7], "stall", 20 / 12),
        ([10, 11, 12], "slowdown", 20),
        ([3, 4, 5, 6, 7, 8, 9], "stall", 7 * 20 / 12),
    ],
)
def test_steps_that_are_long_on_all_ranks_are_not_balanced(tmp_path, long_steps, kind, gain_ms):
    ranks = lockstep(steps=range(1, 13), extra=lambda _, number: 20_000 * (number in long_steps))
    (finding,) = summary(write_ranks(tmp_path, ranks))["findings"]
    keys = ("kind", "ranks", "range", "steps")
    assert [finding[key] for key in keys] == [kind, [], "forward", long_steps]
    assert finding["gain_ns_per_step"] == pytest.approx(gain_ms * MS, rel=0.01)


@needs_shared
def test_two_stages_are_no_replicas_where_those_before_them_are_missing():
    report = summary(SHARED / "profiles/megatron/long-stage", "--ranks", "4-7")
    assert (report["verdict"]["status"], report["verdict"]["peer_groups"]) == ("unknown", 2)


def gains_in_ms(tmp_path, extra, steps=24):
    ranks = lockstep(steps=range(1, steps + 1), extra=extra)
    findings = summary(write_ranks(tmp_path, ranks))["findings"]
    return [(row["kind"], round(row["gain_ns_per_step"] / MS)) for row in findings]


@pytest.mark.parametrize(
    ("extra", "gains"),
    [
        (lambda _, n: 96_000 * (n == 5) + 6000 * (n > 16), [("slowdown", 6), ("stall", 4)]),
        (lambda rank, n: 40_000 * (rank > 0 and n in (4, 7, 19)), [("stall", 5)]),
        (lambda _, n: 500 * n, [("slowdown", 6)]),
    ],
    ids=["a pause and a slowdown", "a pause of most ranks", "a steady climb"],
)
def test_what_strikes_the_whole_job_is_costed_once(tmp_path, extra, gains):
    assert gains_in_ms(tmp_path, extra) == gains


def test_collectives_that_queue_for_gloos_threads_do_not_hide_a_slow_rank(tmp_path):
    ranks = [[] for _ in range(3)]
    for rank, events in enumerate(ranks):
        for number in range(1, 9):
            now, late = 31_000 * number, 16_000 * (rank == 1)
            events += [
                step(number, now, 31_000),
                span("cpu_op", "aten::mm", now, 10_000 + late),
                annotation("gloo:all_reduce", now + 10_000 + late, 17_000 - late, thread=2),
                annotation("gloo:all_reduce", now + 27_100, 900, thread=2),
                annotation("gloo:all_reduce", now + 28_050, 950, thread=2),
                span("cpu_op", "aten::add", now + 29_000, 2000),
            ]
    (finding,) = summary(write_ranks(tmp_path, ranks, backend="gloo"))["findings"]
    assert (finding["kind"], finding["ranks"]) == ("slow_rank", [1])
    assert finding["gain_ns_per_step"] == pytest.approx(16 * MS, rel=0.02)


def test_a_causal_mask_in_a_ring_is_no_slow_device(tmp_path):
    ranks = lockstep(SEND_RECV, "nccl:coalesced", lambda rank, _: 6000 * rank, ranks=2)
    for event in (event for events in ranks for event in events if event["name"] == "forward"):
        event["name"] = "attention"
    verdict = summary(write_ranks(tmp_path, ranks))["verdict"]
    assert verdict["status"] == "unknown"
    assert "attention takes longer on rank 1" in verdict["message"]


def test_spikes_of_the_network_are_put_down_to_transfers(tmp_path):
    ranks = lockstep(steps=range(1, 13), extra=lambda _, number: 20_000 * (number in (4, 9)))
    for event in (event for events in ranks for event in events):
        if event["name"] == "gemm" and event["dur"] > 20_000:
            event["dur"] -= 20_000
            longer = True
        elif event["name"] == "gemm":
            longer = False
        elif event["name"] == ALL_REDUCE and longer:
            event.update(ts=event["ts"] - 20_000, dur=event["dur"] + 20_000)
    (finding,) = summary(write_ranks(tmp_path, ranks))["findings"]
    assert (finding["kind"], finding["steps"]) == ("stall", [4, 9])
    assert "went into transfers" in finding["evidence"]


@pytest.mark.parametrize("size", [2, 4])
def test_a_ring_of_attention_is_no_pipeline(tmp_path, size):
    ranks = lockstep(SEND_RECV, "nccl:coalesced", lambda rank, _: 6000 * (rank == 0), ranks=size)
    report = summary(write_ranks(tmp_path, ranks))
    assert column(report["ranks"], "stage") == [None] * size
    if size == 2:
        assert found(report) == [("slow_rank", [0])]
    else:
        assert (report["verdict"]["status"], report["verdict"]["likeliest_rank"]) == ("unknown", 0)


def test_sends_that_do_not_wait_for_their_receivers_are_replayed(tmp_path):
    ranks = [[], []]
    for rank, events in enumerate(ranks):
        for number in range(1, 9):
            now = 16_400 * number
            sent = now + 10_100 + 6000 * rank
            to, of = ({key: 1 - rank} for key in ("Dst Rank", "Src Rank"))
            events += [
                step(number, now, 16_400),
                *kernel("gemm", now + 10, now + 100, sent - now - 100),
                *kernel(SEND_RECV, now + 20, sent, 10, **group([0, 1], "p", "send", **to)),
                *kernel(
                    SEND_RECV,
                    now + 30,
                    sent + 11,
                    now + 16_300 - sent,
                    **group([0, 1], "p", "recv", **of),
                ),
            ]
    (finding,) = summary(write_ranks(tmp_path, ranks))["findings"]
    assert (finding["kind"], finding["ranks"]) == ("slow_rank", [1])
    assert finding["gain_ns_per_step"] == pytest.approx(6 * MS, rel=0.05)


def test_where_most_like_links_are_slow_the_job_is_not_cleared(tmp_path):
    sizes = {"In msg nelems": 5_000_000, "Out msg nelems": 5_000_000, "dtype": "BFloat16"}
    ranks = [[] for _ in range(8)]
    for rank, events in enumerate(ranks):
        pair = group([rank & 6, rank | 1], str(rank // 2), **sizes)
        transfer = 1000 if rank < 2 else 10_000
        for number in range(1, 9):
            now = 20_200 * number
            events += [
                step(number, now, 20_200),
                *kernel("gemm", now + 10, now + 100, 10_000),
                *kernel(ALL_REDUCE, now + 20, now + 10_100, transfer, **pair),
                *kernel(
                    ALL_REDUCE,
                    now + 30,
                    now + 10_100 + transfer,
                    10_050 - transfer,
                    **group(range(8), "world"),
                ),
            ]
    verdict = summary(write_ranks(tmp_path, ranks))["verdict"]
    assert verdict["status"] == "unknown"
    assert "the transfers of ranks 2-7 take much longer" in verdict["message"]


def test_a_delay_under_overlapped_buckets_is_counted_once(tmp_path):
    ranks = [[] for _ in range(4)]
    for rank, events in enumerate(ranks):
        for number in range(1, 9):
            now, late = 24_300 * number, 3000 * (rank == 2)
            events += [step(number, now, 24_300), annotation("data", now + 1, 10 + late)]
            for n in range(4):
                launched, start = now + late + 20 + 40 * n, now + late + 100 + 5000 * n
                events += kernel("gemm", launched, start, 5000)
                events += kernel(ALL_REDUCE, launched + 20, start + 5000, 4000 - late, on=(0, 20))
    report = summary(write_ranks(tmp_path, ranks))
    assert found(report) == [("slow_rank", [2])]
    assert report["findings"][0]["gain_ns_per_step"] == pytest.approx(3 * MS, rel=0.02)
    first = report["steps"][0]
    assert [in_ms([first], key) for key in ("wait_ns", "exposed_wait_ns")] == [[12], [3]]
    assert first["work_ns"] == first["length_ns"] - first["exposed_wait_ns"]


def test_a_graph_replay_whose_kernels_share_one_launch(tmp_path):
    ranks = lockstep(host_range=None)
    for events in ranks:
        for event in events:
            if event["name"] == ALL_REDUCE:
                event["args"]["correlation"] -= 50
        launches = [event for event in events if event["cat"] == "cuda_runtime"]
        for launch in launches[1::2]:
            events.remove(launch)
    check_that_rank_2_is_slow(summary(write_ranks(tmp_path, ranks)))


def test_a_capture_without_steps_gets_its_verdict_from_its_collectives(tmp_path):
    report = summary(write_ranks(tmp_path, lockstep(marker=None)))
    (finding,) = report["findings"]
    assert (finding["ranks"], finding["steps"], finding["gain_ns_per_step"]) == ([2], [], None)
    assert finding["share_of_step"] == pytest.approx(6 / 17.2, rel=0.02)
    few = summary(write_ranks(tmp_path / "few", lockstep(marker=None, steps=range(4))))
    assert few["verdict"]["status"] == "too_little_data"


def test_captures_that_number_one_iteration_differently_are_not_judged(tmp_path):
    lengths = [0, 4000, 900, 0, 7000, 2500, 0, 300, 5100, 0]
    ranks = lockstep(ranks=2, steps=range(10), extra=lambda _, number: lengths[number])
    for event in ranks[1]:
        if event["name"].startswith("ProfilerStep#"):
            event["name"] = f"ProfilerStep#{int(event['name'][13:]) + 1}"
    report = summary(write_ranks(tmp_path, ranks))
    assert max(in_ms([row for row in report["steps"] if row["rank"] == 0], "wait_ns")) == 0
    assert report["verdict"]["status"] == "unknown"
    assert "do not number their steps alike" in report["verdict"]["message"]


def two_stages(receive_is_recorded):
    """Ranks 0-1 hand over to ranks 2-3 in batches that name no peer. Rank 1 is 6 ms slow."""
    ranks = [[] for _ in range(4)]
    for rank, events in enumerate(ranks):
        for number in range(1, 9):
            now = 30_000 * number
            sent = now + 10_100 + 6000 * (rank % 2)
            events.append(step(number, now, 30_000))
            if rank < 2:
                events += kernel("gemm", now + 10, now + 100, sent - now - 100)
                handover, arrival = (sent, 500), sent + 500
            else:
                events += kernel("loss", now + 50, sent + 500, 11_000)
                handover, arrival = (now + 100, sent + 400 - now), sent + 11_500
            if receive_is_recorded:
                events.append(annotation("nccl:coalesced", now + 20, 15))
                events += kernel(SEND_RECV, now + 25, *handover, on=(0, 24))
            pair = group([rank & 2, rank | 1], str(rank // 2))
            end = now + (17_600 if rank < 2 else 28_600)
            events += kernel(ALL_REDUCE, now + 70, arrival, end - arrival, on=(0, 20), **pair)
            norm = group(range(4), "world")
            events += kernel(ALL_REDUCE, now + 80, end, now + 28_610 - end, on=(0, 20), **norm)
    return ranks


def test_blame_follows_a_late_receive_back_to_the_rank_that_sent_it(tmp_path):
    report = summary(write_ranks(tmp_path, two_stages(receive_is_recorded=True)))
    assert column(report["stragglers"], "rank") == [1]
    assert report["stragglers"][0]["excess_ns_per_step"] == pytest.approx(6 * MS, rel=0.02)
    assert column(report["ranks"], "stage") == [0, 0, 1, 1]


def test_a_rank_that_idles_with_its_next_kernel_launched_is_not_accused(tmp_path):
    report = summary(write_ranks(tmp_path, two_stages(receive_is_recorded=False)))
    assert 3 not in column(report["stragglers"], "rank")
    assert report["verdict"]["status"] != "balanced"


def test_collectives_have_their_size_bandwidth_and_last_rank(tmp_path):
    sizes = {"In msg nelems": 5_000_000, "Out msg nelems": 5_000_000, "dtype": "BFloat16"}
    args = group(range(4), "7", **sizes, **{"Process Group Description": "mesh_dp"})
    report = summary(write_ranks(tmp_path, lockstep(args=args)))
    assert report["groups"] == [{"group": "7", "ranks": [0, 1, 2, 3], "role": "data"}]
    (row,) = report["collectives"]
    keys = ("group", "operation", "bytes", "count", "last_rank", "last_share")
    assert [row[key] for key in keys] == ["7", "all_reduce", 10**7, 8, 2, 1]
    assert (row["transfer_ns"]["mean"], row["wait_ns"]["count"]) == (MS, 32)
    assert row["bus_bytes_per_s"] == pytest.approx(10**7 / 1e-3 * 2 * 3 / 4)


def test_a_last_arrival_that_chance_explains_is_not_quoted(tmp_path):
    report = summary(write_job(tmp_path / "even", ranks=2, steps=12, noise=0.01))
    assert (report["collectives"][0]["last_rank"], report["collectives"][0]["bytes"]) == (
        None,
        None,
    )
    rare = summary(write_job(tmp_path / "rare", slow([1], "data", 9000, [4, 9]), ranks=2, steps=12))
    assert found(rare) == [("slow_rank", [1])]
    assert "arrived last" not in rare["findings"][0]["evidence"]


def test_gloo_is_waited_for_only_while_the_host_is_in_no_operator(tmp_path):
    ranks = [[] for _ in range(3)]
    for rank, events in enumerate(ranks):
        for number in range(1, 9):
            now, late = 30_000 * number, 6000 * (rank == 1)
            events += [
                step(number, now, 30_000),
                span("cpu_op", "aten::mm", now, 10_000 + late),
                annotation("gloo:all_reduce", now + 10_000 + late, 7000 - late, thread=2),
                span("cpu_op", "aten::mm", now + 10_000 + late, 4000),
                span("cpu_op", "aten::add", now + max(17_000, 14_000 + late), 10_000 - late // 2),
            ]
    first = summary(write_ranks(tmp_path, ranks, backend="gloo"))["steps"][0]
    assert [in_ms([first], key) for key in ("wait_ns", "exposed_wait_ns")] == [[6], [2]]


def compare(*arguments):
    return json.loads(run("compare", *arguments, "--format", "json").stdout)


@pytest.mark.parametrize("collective", ["gloo", "nccl"])
def test_compare_leads_with_the_cause_and_not_with_the_waiting(tmp_path, collective):
    before = write_job(tmp_path / "a", collective=collective)
    after = write_job(tmp_path / "b", slow([2], "mlp", 6000), collective=collective)
    rows = compare(before, after)["ranges" if collective == "gloo" else "kernels"]
    grown = [(row["name"], row["is_waiting"]) for row in rows if row["status"] == "grew"]
    assert grown[0] in (("forward", False), ("mlp", False), ("mlp_k", False))
    assert grown[-1][1]
    lines = run("compare", before, after).stdout.splitlines()
    assert lines[1].startswith("In the new run: Rank 2 is slow")


def test_a_run_can_be_compared_with_its_own_past(tmp_path):
    job = write_job(
        tmp_path, slow(range(4), "mlp", 2000, range(11, 21)), steps=20, work=lambda _: USUAL
    )
    (finding,) = summary(job)["findings"]
    assert (finding["kind"], finding["range"], finding["steps"][0]) == ("slowdown", "mlp", 11)
    result = compare(job, job, "--base-steps", "1-10", "--new-steps", "11-")
    assert (result["base"]["steps"], result["new"]["steps"]) == ([*range(1, 11)], [*range(11, 21)])
    assert result["step"]["change_ns"] == finding["gain_ns_per_step"] == 2 * MS
