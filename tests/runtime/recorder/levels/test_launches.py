"""Reported launches, the vendor's launcher calls, and the vendor's profiler."""

import itertools
import struct
import textwrap

import pytest

from recording import PROGRAMS, WRITER, counts, python, record, record_program
from support import annotation, by_name, kernel, run, summary, sums, write_trace


def shapes_of(report):
    keys = ("name", "op_type", "task_type", "blocks", "tensors", "count")
    return {tuple(row[key] for key in keys) for row in report["launch_shapes"]}


def test_as_range_makes_ranges_of_a_recordings_launches(tmp_path):
    script = """
        import contextlib
        @contextlib.contextmanager
        def launch(name):
            start = sw.now(); yield; sw.report_launch(name, start, sw.now())
        for _ in range(3000):
            sw.step()
            with sw.range("forward"), launch("aten::linear"):
                with launch("aten::t"): pass
                with sw.range("kernel"), launch("aten::addmm"): pass
    """
    record(tmp_path / "run", script, "--level", "l0")
    flags = ["--as-range", "linear|addmm"]
    report = summary(tmp_path / "run", *flags)
    chain = ["forward", "aten::linear", "kernel", "aten::addmm"]
    assert (counts(report["ranges"]), report["warnings"]) == (dict.fromkeys(chain, 3000), [])
    host, own = (sums(report["ranges"], time) for time in ("host_ns", "self_ns"))
    assert host["aten::linear"] == sums(report["launches"], "host_ns")["aten::linear"]
    for outer, inner in itertools.pairwise(chain):
        assert by_name(report["ranges"])[inner]["parent"]["name"] == outer
        assert own[outer] == host[outer] - host[inner]

    run("export", tmp_path / "run", "-o", tmp_path / "out.json", *flags)
    assert sums(summary(tmp_path / "out.json")["ranges"], "self_ns") == own
    for command in (["summary"], ["export", "-o", tmp_path / "none.json"]):
        assert "operators like conv" in run(*command, tmp_path / "run", "--as-range", "conv").stderr


@pytest.mark.parametrize(
    ("level", "launches", "shapes"), [("ranges", 0, 0), ("l0", 3, 0), ("l1", 3, 2)]
)
def test_each_level_records_its_share(tmp_path, level, launches, shapes):
    script = """
        sw.mark("m")
        for rows in (8, 8, 16):
            start = sw.now()
            assert (start > 0) == sw.report_launch(
                "matmul", start, sw.now(), blocks=24, task_type="AI_CORE", op_type="MatMul",
                tensors=[((rows, 64), "float16", "ND"), {"shape": [64], "dtype": "int8"}],
                outputs=[([],)])
    """
    record(tmp_path, script, "--level", level)
    report = summary(tmp_path)
    assert sum(row["count"] for row in report["launches"]) == launches
    expected = [
        ("matmul", "MatMul", "AI_CORE", 24, f"float16[{rows},64] ND, int8[64] -> []", count)
        for rows, count in ((8, 2), (16, 1))
    ]
    assert shapes_of(report) == set(expected[:shapes])
    assert ("matmul(float16[8,64] ND" in run("summary", tmp_path).stdout) == (level == "l1")


def test_cpp_reports_launches_and_hears_of_levels(tmp_path):
    record_program(tmp_path, WRITER, "launches")
    report = summary(tmp_path)
    assert by_name(report["launches"])["matmul"]["count"] == 2
    assert sum(row["count"] for row in report["launches"]) == 302
    matmul = ("matmul", "MatMul", "AI_CORE", 24, "float16[8,64] ND -> float32[]", 1)
    assert matmul in shapes_of(report)


def test_a_launch_that_began_before_the_level_rose_is_dropped(tmp_path):
    script = """
        sw.set_level("l0"); earlier = sw.now(); sw.set_level("ranges")
        while_off = sw.now()
        assert while_off == 0 and not sw.report_launch("lowered", earlier, earlier + 1)
        sw.set_level("l0")
        assert not sw.report_launch("straddles", while_off, sw.now())
        assert not sw.report_launch("stale", earlier, sw.now())
        start = sw.now()
        assert not sw.report_launch("backwards", start, start - 1)
        sw.set_level("l1")
        assert sw.report_launch("kept", start, sw.now())
    """
    record(tmp_path, script)
    assert [row["name"] for row in summary(tmp_path)["launches"]] == ["kept"]


def test_a_ranges_launch_time_counts_nested_launches_once(tmp_path):
    script = """
        def launch(name, *inner):
            start = sw.now(); time.sleep(0.001)
            for one in inner: launch(one)
            sw.report_launch(name, start, sw.now())
        launch("outside")
        with sw.range("busy"):
            launch("linear", "transpose", "addmm")
            with sw.range("inner"): launch("relu")
        with sw.range("idle"): pass
        def autograd():
            open(f"/proc/self/task/{threading.get_native_id()}/comm", "w").write("pt_autograd_0")
            launch("gradient")
        with sw.range("backward"):
            sw.step()
            thread = threading.Thread(target=autograd); thread.start(); thread.join()
    """
    record(tmp_path, script, "--level", "l0")
    report = summary(tmp_path)
    took = sums(report["launches"], "host_ns")
    assert sums(report["ranges"], "launch_ns") == {
        "busy": took["linear"] + took["relu"],
        "inner": took["relu"],
        "idle": None,
        "backward": took["gradient"],
    }


def test_a_traces_ranges_have_a_launch_time_too(tmp_path):
    events = [annotation("two", 0, 50), annotation("none", 60, 5)]
    events += kernel("k", 10, 100, 5) + kernel("k", 20, 110, 5)
    report = summary(write_trace(tmp_path / "trace.json", events))
    assert sums(report["ranges"], "launch_ns") == {"two": 2000, "none": None}


def test_many_shapes_are_told_apart(tmp_path):
    script = """
        for i in range(20_000):
            sw.report_launch(f"k{i % 5000}", sw.now(), sw.now(), blocks=i % 5000)
    """
    record(tmp_path, script, "--level", "l1")
    assert shapes_of(summary(tmp_path)) == {(f"k{i}", None, None, i, None, 4) for i in range(5000)}


LAUNCHER = """
    from stepwatch import npu_utils as npu
    def launch(name, blocks, task_type):
        start = npu.msprof_sys_cycle_time(); end = npu.msprof_sys_cycle_time()
        return (start > 0, npu.msprof_report_compact_info(end, name, blocks, task_type),
                npu.msprof_report_additional_info(end, name),
                npu.msprof_report_api(start, end, name))
"""


def with_launcher(script):
    return textwrap.dedent(LAUNCHER) + textwrap.dedent(script)


def test_the_launchers_details_join_their_interval_by_thread_and_name(tmp_path):
    script = """
        assert launch("off", 1, 0) == (False, 1, 1, 1)
        sw.set_level("l0")
        assert launch("plain", 1, 0) == (True, 1, 1, 0)
        sw.set_level("l1")
        assert launch("add", 8, 2) == launch("dvpp", 1, 8) == (True, 0, 0, 0)
        start = npu.msprof_sys_cycle_time()
        npu.msprof_report_compact_info(start, "mine", 4, 4)
        npu.msprof_report_compact_info(start, "never launched", 5, 5)
        thread = threading.Thread(target=launch, args=("mine", 7, 1)); thread.start(); thread.join()
        for _ in range(2): npu.msprof_report_api(start, npu.msprof_sys_cycle_time(), "mine")
        sw.set_level("off")
        for error, arguments in ((OverflowError, (-1, 1, "a")), (TypeError, (1, 2, None))):
            try: npu.msprof_report_api(*arguments)
            except error: continue
            sys.exit("no error")
    """
    record(tmp_path, with_launcher(script))
    report = summary(tmp_path)
    assert {row["name"]: row["count"] for row in report["launches"]} == {
        "plain": 1,
        "add": 1,
        "dvpp": 1,
        "mine": 3,
    }
    assert {
        (name, kind, blocks, count) for name, _, kind, blocks, _, count in shapes_of(report)
    } == {
        ("add", "AIV", 8, 1),
        ("dvpp", "DVPP", 1, 1),
        ("mine", "MIX_AIC", 4, 1),
        ("mine", "AI_CPU", 7, 1),
    }


def test_the_details_may_follow_their_interval(tmp_path):
    script = """
        for name, blocks in (("add", 8), ("add", 8), ("bare", None)):
            start = npu.msprof_sys_cycle_time(); end = npu.msprof_sys_cycle_time()
            assert npu.msprof_report_api(start, end, name) == 0
            if blocks: npu.msprof_report_compact_info(end, name, blocks, 2)
    """
    record(tmp_path, with_launcher(script), "--level", "l1")
    report = summary(tmp_path)
    assert {row["name"]: row["count"] for row in report["launches"]} == {"add": 2, "bare": 1}
    assert [(row["blocks"], row["count"]) for row in report["launch_shapes"]] == [(8, 2)]


def test_acl_init_returns_the_runtimes_status_or_says_that_there_is_none():
    script = "npu = sw.npu_utils; print(npu.acl_init(), npu.acl_init(), npu.acl_finalize())"
    assert python(script, env={"LD_LIBRARY_PATH": PROGRAMS / "acl"}).stdout == "0 100002 0\n"
    assert "RuntimeError: the Ascend runtime cannot be loaded" in python(script, status=1).stderr


PROFILER = """
    import ctypes
    profiler = ctypes.CDLL("libprofapi.so")
    profiler.MsprofSysCycleTime.restype = ctypes.c_uint64
    def command(kind, switches=0): profiler.fake_command(kind, ctypes.c_uint64(switches))
"""
WITH_PROFILER = {"LD_LIBRARY_PATH": PROGRAMS / "profapi"}


def test_the_level_follows_the_vendors_profiler_up_and_down(tmp_path):
    script = """
        heard = []
        sw.subscribe(heard.append)
        sw.mark("m")
        for message in ((0, 0x802), (1, 0x802), (1, 0x800), (2, 0x800), (1, 0x4), (1, 0x800)):
            command(*message)
            launch(sw.level(), 1, 0)
        print("levels", *heard)
    """
    both = textwrap.dedent(PROFILER) + with_launcher(script)
    lines = record(tmp_path, both, env=WITH_PROFILER).stdout.splitlines()
    assert [line.split()[0] for line in lines[:-1]] == [
        "compact",
        "additional",
        "api",
        "api",
        "api",
    ]
    assert lines[-1] == "levels ranges l1 l0 ranges l0"
    report = summary(tmp_path)
    assert {row["name"]: row["count"] for row in report["launches"]} == {"l1": 1, "l0": 2}
    assert counts(report["marks"]) == {"m": 1}


def test_a_launch_reaches_the_profiler_whole_and_on_its_clock_without_a_recording():
    script = """
        assert sw.now() == 0
        command(1, 0x802); time.sleep(0.01)
        theirs = []
        def bracketed_now():
            theirs.append(profiler.MsprofSysCycleTime()); ours = sw.now()
            theirs.append(profiler.MsprofSysCycleTime()); time.sleep(0.01)
            return ours
        start, end = bracketed_now(), bracketed_now()
        assert sw.report_launch("matmul", start, end, "MatMul", "MIX_AIV", 24,
            [((8, 64), "bfloat16", "FRACTAL_NZ")] * 5, [((3,), "float32")])
        print(threading.get_native_id(), *theirs)
    """
    lines = python(
        textwrap.dedent(PROFILER) + textwrap.dedent(script), env=WITH_PROFILER
    ).stdout.splitlines()
    thread, *clock = map(int, lines.pop().split())
    compact, inputs, outputs, api = (bytes.fromhex(line.split()[1]) for line in lines)
    *head, start, end, name = struct.unpack("<HHIIIQQ8s", api)
    assert (head, name) == ([0x5A5A, 10000, 5, thread, 0], b"matmul\0\0")
    slack = 5000
    assert clock[0] - slack <= start <= clock[1] + slack
    assert clock[2] - slack <= end <= clock[3] + slack

    def info(kind, size, data):
        return struct.pack("<HHIIIQ8s", 0x5A5A, 10000, kind, thread, size, end, b"matmul") + data

    assert compact == info(0, 28, struct.pack("<I8sII12x", 5, b"MatMul", 24, 0))
    assert inputs == info(
        1, 232, struct.pack("<I", 5) + struct.pack("<5I24x", 0, 29, 27, 8, 64) * 5
    )
    assert outputs == info(1, 232, struct.pack("<5I204x", 1, 1, 2, 0, 3))
