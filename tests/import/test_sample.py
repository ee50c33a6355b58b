"""Recordings of every format that has been released. These files and answers never change."""

from recording import as_json, codes, counts
from support import ROOT, summary, sums

FORMAT_1 = ROOT / "tests/data/format1.stepwatch"
FORMAT_2 = ROOT / "tests/data/format2.stepwatch"


def test_format_1_keeps_its_steps_ranges_and_launches():
    report = summary(FORMAT_1)
    assert [
        (row["rank"], row["step"], row["start_ns"], row["host_ns"], row["communication_ns"])
        for row in report["steps"]
    ] == [
        (3, 0, 1798194625757741971, 65078241, 441),
        (3, 1, 1798194625822820212, 63525637, 691),
        (3, 2, 1798194625886345849, 63088874, 470),
    ]
    ranges = report["ranges"]
    assert counts(ranges) == {
        "train": 1,
        "forward": 3,
        "io:prefetch": 3,
        "communication": 3,
        "save": 3,
    }
    assert list(sums(ranges, "host_ns").values()) == [191670481, 8592582, 1671891, 1602, 1282]
    assert sums(ranges, "self_ns")["train"] == 181403124
    assert (sums(ranges, "device_ns")["forward"], sums(ranges, "launch_ns")["forward"]) == (
        750_000,
        6552,
    )
    long_names = {f"long:{i:02}" + "." * 998: 1 for i in range(70)}
    assert counts(report["marks"]) == {"io:fetched": 3, "gone:again": 1} | long_names
    (shape,) = report["launch_shapes"]
    assert [
        shape[key] for key in ("name", "op_type", "task_type", "blocks", "tensors", "count")
    ] == [
        *("matmul", "MatMul", "AI_CORE", 24),
        *("float16[8,64] ND -> float32[8]", 3),
    ]
    assert [row["name"] for row in report["open_ranges"]] == ["never ends"]
    assert codes(report) == {"interrupted_range", "unmatched_collective"}


def test_format_1_keeps_its_memory_and_status():
    pools = as_json("memory", FORMAT_1)["pools"]
    assert [
        (row["device"], row["peak"]["bytes"], row["heap_peak_bytes"], row["unreleased_bytes"])
        for row in pools
    ] == [
        (0, 300, 4096, 200),
        (1, 700, 1000, 0),
    ]
    status = as_json("status", FORMAT_1)
    (rank,) = status["ranks"]
    assert (status["job"]["run"], status["job"]["world_size"]) == ("sample", 4)
    assert [rank[key] for key in ("state", "step", "range", "level", "host")] == [
        "stopped",
        2,
        "never ends",
        "l1",
        "node1",
    ]


def test_format_2_keeps_its_waits_vitals_and_groups():
    report = summary(FORMAT_2)
    assert [(row["host_ns"], row["communication_ns"]) for row in report["steps"]] == [
        (9719733, 6335292),
        (9653416, 6305304),
    ]
    assert [(row["cpu_ns"], row["input"]) for row in report["vitals"]] == [
        (464803, 64),
        (373487, 128),
    ]
    assert report["groups"][0]["ranks"] == [0, 1, 2, 3]
    assert counts(report["ranges"]) == {"communication": 6, "forward": 3, "module:layers.0": 3}


def test_format_2_keeps_its_failed_wait_and_exception():
    status = as_json("status", FORMAT_2)
    assert (status["crash"]["ranks"], status["crash"]["exception"]) == (
        [],
        "TimeoutError: no answer",
    )
    (rank,) = status["ranks"]
    assert [rank[key] for key in ("operation", "group", "sequence")] == ["all_reduce", "0", 2]
    assert [frame["line"] for frame in rank["stack"]] == list(range(30))
