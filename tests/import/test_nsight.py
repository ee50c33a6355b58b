"""The SQLite export of Nsight Systems."""

import json
import struct

import pytest

from lockstep import check_that_rank_2_is_slow, in_ms, lockstep, served
from nsight import write_export
from support import (
    SHARED,
    annotation,
    column,
    execute,
    kernel,
    needs_shared,
    query,
    run,
    summary,
    sums,
    warnings_of,
)

REAL = SHARED / "profiles/nsight"


def nccl_call(name, start, form, communicator, size=0, rank=0):
    fields = {"NCCL communicator ID": communicator, "No. of ranks": size, "Rank": rank}
    payloads = {
        "json": json.dumps(fields),
        "blob": struct.pack("<5Q2i", 1, 7, 16, 48, communicator, size, rank),
    }
    return annotation(name, start, 5, domain=1, **{form: payloads[form]})


def test_each_process_with_a_device_is_a_rank(tmp_path):
    loader = [annotation("fetch", 5_000_000, 10)]
    path = write_export(tmp_path / "node_rank0.sqlite", [*lockstep(), loader])
    (tmp_path / "node_rank0.nsys-rep").write_bytes(b"NVIDIA Tegra Profiler Report")
    report = summary(tmp_path)
    check_that_rank_2_is_slow(report)
    assert column(report["ranks"], "format") == ["nsight"] * 4
    assert column(report["launches"], "name") == ["cudaLaunchKernel"]
    run("export", path, "--ranks", 2, "-o", tmp_path / "timeline.json")
    assert set(in_ms(summary(tmp_path / "timeline.json")["steps"], "compute_ns")) == {16}


def test_a_process_that_lost_its_kernels_is_a_rank_and_one_that_only_copies_is_not(tmp_path):
    path = write_export(tmp_path / "report.sqlite", lockstep())
    execute(
        path,
        """DELETE FROM CUPTI_ACTIVITY_KIND_KERNEL WHERE deviceId = 2;
        CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY AS SELECT 1 start, 2 end, 1 << 24 globalPid""",
    )
    report = summary(path)
    assert (len(report["ranks"]), report["verdict"]["status"]) == (4, "unknown")


def test_nvtx_gives_ranges_marks_and_domains_but_operators_are_no_ranges(tmp_path):
    events = [
        annotation("mine", 1, None, type=75, domain=3),
        annotation("load", 10, 50, type=60, domain=3),
        annotation("tick", 20, None, type=34),
        annotation("unended", 30, None),
        annotation("forward", 100, 50),
        annotation("aten::mul, seq = 4, op_id = 7", 110, 20),
        annotation("FSDP::pre_forward, op_id = 8", 135, 5),
        *kernel("gemm", 115, 200, 30),
    ]
    path = write_export(tmp_path / "report.sqlite", [events])
    report = summary(path)
    assert {(row["domain"], row["name"]) for row in report["ranges"]} == {
        ("mine", "load"),
        ("default", "forward"),
        ("default", "FSDP::pre_forward"),
    }
    assert column(report["marks"] + report["open_ranges"], "name") == ["tick", "unended"]
    assert sums(summary(path, "--as-range=mul")["ranges"], "device_busy_ns")["aten::mul"] == 30_000


@pytest.mark.parametrize("form", ["json", "blob"])
def test_payloads_give_the_ranks_and_keep_communicators_apart(tmp_path, form):
    ranks = served() + lockstep(ranks=2, steps=range(3), marker=None, host_range=None)
    for place, events in enumerate(ranks):
        launches = [event["ts"] for event in events if event["cat"] == "cuda_runtime"][1::2]
        events += [nccl_call("ncclAllReduce", at - 2, form, 2**63 + place // 2) for at in launches]
        events.append(nccl_call("ncclCommInitRankConfig", 100, form, 5, 4, 3 - place))
    report = summary(write_export(tmp_path / "report.sqlite", ranks))
    assert in_ms(report["totals"], "wait_ns") == [0, 0, 0, 18]
    assert report["warnings"] == []


def test_sends_and_receives_are_not_matched_as_if_they_were_collectives(tmp_path):
    ranks = served(name="ncclDevKernel_SendRecv")
    for events in ranks:
        launches = [event["ts"] for event in events if event["cat"] == "cuda_runtime"][1::2]
        events += [annotation("ncclSend", at - 9, 5, domain=1) for at in launches]
    report = summary(write_export(tmp_path / "report.sqlite", ranks))
    assert column(report["collectives"], "operation") == ["send_recv"]
    assert column(report["ranks"], "stage") == [0, 1]


def test_a_graph_that_was_traced_whole_hides_who_waits(tmp_path):
    path = write_export(tmp_path / "report.sqlite", lockstep())
    execute(
        path, "ALTER TABLE CUPTI_ACTIVITY_KIND_KERNEL RENAME TO CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
    )
    report = summary(path)
    assert report["verdict"]["status"] == "unknown"
    assert "--cuda-graph-trace=node" in warnings_of(report)["lost_tasks"]["message"]


def test_a_file_of_one_process_has_the_rank_of_its_launcher(tmp_path):
    path = write_export(tmp_path / "report.sqlite", served()[:1])
    execute(
        path,
        """CREATE TABLE META_DATA_CAPTURE (name, value);
        INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:ENVIRONMENT_VARIABLE', 'LOCAL_RANK="1"'),
          ('PROCESS_0:ENVIRONMENT_VARIABLE', 'RANK="9"')""",
    )
    assert column(summary(path)["ranks"], "rank") == [9]


def test_an_export_without_cuda_says_how_to_capture_it(tmp_path):
    path = write_export(tmp_path / "report.sqlite", [])
    assert "--trace=cuda,nvtx" in run("summary", path, status=1).stderr


@needs_shared
@pytest.mark.parametrize("name", ["h100_2gpu_1s.sqlite", "mfu_2gpu_before.sqlite"])
@pytest.mark.parametrize("device", [0, 1])
def test_real_kernel_totals_equal_sql(name, device):
    expected = query(
        REAL / name,
        "SELECT value, sum(end - start) total FROM CUPTI_ACTIVITY_KIND_KERNEL"
        f" JOIN StringIds ON id = demangledName WHERE deviceId = {device} GROUP BY value",
    )
    kernels = [r for r in summary(REAL / name, "--ranks", device)["kernels"] if r["kind"] != "copy"]
    assert sums(kernels, "device_ns") == {row["value"]: row["total"] for row in expected}


@needs_shared
def test_two_real_exports_of_different_days_are_not_one_job():
    assert "not captured at the same time" in run("summary", REAL, status=1).stderr
