"""Which tasks are communication, and what is said where the other side cannot be seen."""

import pytest

from lockstep import (
    ALL_REDUCE,
    MS,
    check_that_rank_2_is_slow,
    in_ms,
    lockstep,
    steps_of,
    write_ranks,
)
from support import annotation, column, kernel, span, step, summary, warnings_of, write_trace

CUSTOM = "void vllm::cross_device_reduce_2stage<__nv_bfloat16, 4>(vllm::RankData*)"
SEND_RECV = "ncclDevKernel_SendRecv(ncclDevKernelArgsStorage<4096ul>)"


@pytest.mark.parametrize(
    ("name", "host_range"),
    [
        (CUSTOM, None),
        ("void (anonymous namespace)::one_shot_all_reduce_kernel<c10::BFloat16, 16, 4>()", None),
        ("void deep_ep::intranode::notify_dispatch<4>(int const*, int*)", None),
        ("mscclKernel_Sum_hip_bfloat16_Simple_false(ncclDevComm*)", "nccl:all_reduce"),
        ("oneccl_reduce_base<float, 2, 16, 1, 1, 2>", "xccl:all_reduce"),
        ("a_name_that_nobody_knows", "mccl:all_reduce"),
        ("ncclDevKernel_AllGather_RING_LL()", "nccl:coalesced"),
        (SEND_RECV, "nccl:all_to_all"),
    ],
)
def test_the_ranks_that_spin_in_a_collective_are_waiting(tmp_path, name, host_range):
    check_that_rank_2_is_slow(summary(write_ranks(tmp_path, lockstep(name, host_range))))


def test_a_kernel_with_the_arguments_of_a_collective_is_one(tmp_path):
    ranks = lockstep("unheard_of", None, args={"Collective name": "allreduce"})
    check_that_rank_2_is_slow(summary(write_ranks(tmp_path, ranks)))


def test_the_user_can_name_more_kernels(tmp_path):
    write_ranks(tmp_path, lockstep("my_exchange", None))
    assert set(column(summary(tmp_path)["kernels"], "kind")) == {"compute"}
    report = summary(tmp_path, "--communication", "exch", "--communication", "absent")
    check_that_rank_2_is_slow(report)
    assert "kernels like absent" in warnings_of(report)["nothing_selected"]["message"]


def test_a_late_host_is_slow_and_not_the_rank_that_waits_inside_forward(tmp_path):
    def events_of(late):
        return lambda at: [
            annotation("forward", at + late + 10, 80),
            *kernel("gemm", at + late + 20, at + late + 100, 10_000),
            *kernel(CUSTOM, at + late + 50, at + late + 10_100, 7100 - late),
        ]

    ranks = [steps_of(8, 17_300, events_of(late)) for late in (0, 6000)]
    assert column(summary(write_ranks(tmp_path, ranks))["stragglers"], "rank") == [1]


def test_a_helper_that_only_some_members_launch_does_not_spoil_the_match(tmp_path):
    ranks = lockstep()
    for call in [event for event in ranks[1] if event["name"] == "nccl:all_reduce"]:
        ranks[1] += kernel("pack", call["ts"] + 1, call["ts"] + 50, 5, on=(0, 9))
    report = summary(write_ranks(tmp_path, ranks))
    check_that_rank_2_is_slow(report)
    assert {row["name"]: row["kind"] for row in report["kernels"]}["pack"] == "communication"


@pytest.mark.parametrize(("host_range", "kind"), [("nccl:", "communication"), ("gloo:", "copy")])
def test_copies_are_the_collective_if_the_library_launches_nothing_else(tmp_path, host_range, kind):
    events = [step(1, 100, 900), annotation(host_range + "all_gather", 110, 30)]
    events += kernel("Memcpy PtoP", 120, 200, 500, category="gpu_memcpy")
    assert column(summary(write_trace(tmp_path / "t.json", events))["kernels"], "kind") == [kind]


def test_a_collectives_range_goes_on_after_one_inside_it(tmp_path):
    events = [annotation("nccl:coalesced", 100, 50), annotation("nccl:all_reduce", 110, 10)]
    report = summary(write_trace(tmp_path / "t.json", events + kernel("unknown", 130, 200, 10)))
    assert column(report["kernels"], "kind") == ["communication"]


def test_collectives_under_one_kernel_name_are_told_apart_by_their_ranges(tmp_path):
    def events_of(gather, scatter):
        return [
            step(1, 100, 9000),
            annotation("nccl:_all_gather_base", 130, 20),
            *kernel("ncclDevKernel_Generic", 135, 5100 - gather, gather),
            annotation("nccl:_reduce_scatter_base", 160, 20),
            *kernel("ncclDevKernel_Generic", 165, 8100 - scatter, scatter),
        ]

    report = summary(write_ranks(tmp_path, [events_of(4000, 2000), events_of(1000, 2000)]))
    assert column(report["steps"], "wait_ns") == [3 * MS, 0]


def test_synchronisations_on_a_stream_are_no_tasks(tmp_path):
    events = [step(1, 100, 8000), *kernel("gemm", 110, 200, 2000)]
    events += kernel(ALL_REDUCE, 130, 2200, 5000, on=(0, 20))
    events += kernel("Stream Wait Event", 150, 2200, 2000, category="cuda_sync")
    (row,) = summary(write_trace(tmp_path / "t.json", events))["steps"]
    assert (row["compute_ns"], row["overlap_ns"], row["idle_ns"]) == (2 * MS, 0, MS)


def test_a_device_clock_that_is_behind_changes_nothing(tmp_path):
    ranks = lockstep()
    for event in (event for events in ranks for event in events if event["cat"] == "kernel"):
        event["ts"] -= 150
    check_that_rank_2_is_slow(summary(write_ranks(tmp_path, ranks)))


def test_a_profiler_that_opens_late_makes_nobody_slow(tmp_path):
    ranks = lockstep(extra=lambda *_: 0)
    for event in (event for events in ranks[:3] for event in events[:7]):
        event["ts"] -= 4_000_000
        event["dur"] += 4_000_000 * (event["name"] in ("ProfilerStep#1", ALL_REDUCE))
    assert summary(write_ranks(tmp_path, ranks))["verdict"]["status"] == "balanced"


def test_nobody_is_accused_in_the_place_of_a_rank_that_is_absent(tmp_path):
    ranks = lockstep()
    ranks[2] = None
    report = summary(write_ranks(tmp_path, ranks))
    assert report["stragglers"] == []
    assert "missing_members" in warnings_of(report)


@pytest.mark.parametrize("ranks", [2, 4])
@pytest.mark.parametrize(
    "call", ["nccl:all_reduce", "c10d::allreduce_", "_C_custom_ar::all_reduce"]
)
def test_a_job_on_devices_cannot_be_judged_by_its_hosts(tmp_path, ranks, call):
    job = lockstep(host_range=call, ranks=ranks, extra=lambda rank, _: 6000 * (rank == 1))
    hosts = [[event for event in events if event["cat"] == "user_annotation"] for events in job]
    for events in hosts:
        for event in events:
            event["cat"] = "cpu_op" if "::" in event["name"] else event["cat"]
        events.append(span("cpu_op", "aten::item", events[0]["ts"] + 95, 17_000))
    report = summary(write_ranks(tmp_path, hosts))
    assert (report["verdict"]["status"], report["stragglers"]) == ("unknown", [])
    assert "only the hosts were captured" in report["verdict"]["message"]
    for field in ("communication_ns", "wait_ns", "work_ns"):
        assert set(in_ms(report["steps"], field)) == {None}
    assert warnings_of(report)["host_only"]["count"] == 8 * ranks
