"""Ranges with streams: OpenCL on a real runtime, CUDA and Ascend on stand-ins."""

import textwrap

import pytest

from recording import PROGRAMS, codes, record, record_program
from support import by_name, summary, sums

DRIVERS = {"cuda": "libcuda.so.1", "acl": "libascendcl.so", "old_acl": "libascendcl.so"}


@pytest.fixture(params=DRIVERS)
def driver(request):
    return request.param


def on_device(folder, driver, script):
    prelude = f"""
        import contextlib, ctypes
        fake = ctypes.CDLL("{DRIVERS[driver]}"); fake.fake_init()
        stream, other = (sw.Stream("{driver.removeprefix("old_")}", n) for n in (16, 32))
        def work(ns, on=stream): fake.fake_work(ctypes.c_void_p(on.handle), ctypes.c_int64(ns))
        def timed(name, ns, on=stream):
            with sw.range(name, stream=on): work(ns, on)
        @contextlib.contextmanager
        def condition(name):
            fake.fake_set(name.encode(), 1); yield; fake.fake_set(name.encode(), 0)
        def settle(): time.sleep(0.25)
    """
    both = textwrap.dedent(prelude) + textwrap.dedent(script)
    record(folder, both, env={"LD_LIBRARY_PATH": PROGRAMS / driver})
    return summary(folder)


def test_a_launch_that_returns_at_once_has_a_long_device_time_on_opencl(tmp_path):
    settings = {"POCL_CACHE_DIR": tmp_path / "cache", "ASAN_OPTIONS": "exitcode=99:detect_leaks=0"}
    kernel_ns = int(record_program(tmp_path / "run", PROGRAMS / "opencl", env=settings).stdout)
    report = summary(tmp_path / "run")
    device, host = sums(report["ranges"], "device_ns"), sums(report["ranges"], "host_ns")
    assert kernel_ns <= device["launch"] < 2 * kernel_ns
    assert host["launch"] < device["launch"] / 3
    assert (device["hung"], device["without profiling"]) == (None, None)
    assert codes(report) == {"no_device_time"}


def test_every_kind_of_range_is_timed_in_its_streams_order(tmp_path, driver):
    report = on_device(
        tmp_path,
        driver,
        """
        sw.range_push("outer", stream=stream)
        work(1000)
        sw.range_push("host only"); work(20_000); sw.range_pop()
        timed("inner", 300_000); timed("elsewhere", 7_000_000, other)
        sw.range_pop()
        token = sw.range_start("handed over", stream=stream.handle); work(4000)
        thread = threading.Thread(target=lambda: (fake.fake_init(), sw.range_end(token)))
        thread.start(); thread.join()
        sw.mark("pair_start", stream=stream); work(50_000); sw.mark("pair_stop", stream=stream)
        sw.mark("two_start", stream=stream); sw.mark("two_stop", stream=other)
        sw.range("decorated", stream=stream)(work)(6000)
        """,
    )
    assert sums(report["ranges"], "device_ns") == {
        "outer": 321_000,
        "host only": None,
        "inner": 300_000,
        "elsewhere": 7_000_000,
        "handed over": 4000,
        "pair": 50_000,
        "two": None,
        "decorated": 6000,
    }


def test_a_short_range_stays_exact_after_hours(tmp_path, driver):
    script = """
        with sw.range("whole", stream=stream):
            for _ in range(10): work(3600 * 10**9); timed("short", 12_345)
    """
    ranges = by_name(on_device(tmp_path, driver, script)["ranges"])
    assert (ranges["short"]["device_ns"]["min"], ranges["short"]["device_ns"]["max"]) == (
        12_345,
    ) * 2
    assert ranges["whole"]["device_ns"]["sum"] == pytest.approx(36_000e9, rel=1e-6)


def test_a_hung_device_uses_up_the_pool_and_nothing_else(tmp_path, driver):
    pool = 4096 if driver == "cuda" else 512
    script = f"""
        with condition("hold"):
            for _ in range(3000): timed("held", 1000)
            assert fake.fake_events_alive() == {pool}
        settle()
        for _ in range(100): timed("afterwards", 1000)
        assert fake.fake_events_made() == {pool + (200 if driver == "old_acl" else 0)}
    """
    report = on_device(tmp_path, driver, script)
    ranges = by_name(report["ranges"])
    assert (ranges["held"]["count"], ranges["held"]["device_ns"]["count"]) == (3000, pool // 2)
    assert ranges["afterwards"]["device_ns"]["sum"] == 100_000
    assert codes(report) == {"no_device_time"}


@pytest.mark.parametrize("driver", ["cuda", "acl"])
def test_a_graph_capture_is_left_alone(tmp_path, driver):
    script = """
        with condition("hold"):
            timed("before", 1000)
            with condition("capture"): timed("captured", 1000); settle()
    """
    report = on_device(tmp_path, driver, script)
    assert sums(report["ranges"], "device_ns") == {"before": 1000, "captured": None}


@pytest.mark.parametrize("call", ["create", "record", "query", "elapsed"])
def test_a_driver_error_costs_that_ranges_device_time_only(tmp_path, driver, call):
    script = f"""
        with condition("fail {call}"): timed("failed", 1000); settle()
        timed("afterwards", 2000); settle()
        assert fake.fake_events_alive() <= 3
    """
    report = on_device(tmp_path, driver, script)
    assert sums(report["ranges"], "device_ns") == {"failed": None, "afterwards": 2000}


def test_streams_that_come_and_go_do_not_use_up_the_pool(tmp_path):
    script = """
        for handle in range(1, 1001):
            timed("r", 1000, sw.Stream("acl", handle))
            if handle % 125 == 0: settle()
    """
    assert sums(on_device(tmp_path, "acl", script)["ranges"], "device_ns") == {"r": 1_000_000}


def test_a_missing_driver_gives_one_warning_and_host_times(tmp_path):
    script = "for _ in range(3):\n    with sw.range('r', stream=sw.Stream('acl', 1)): pass"
    assert record(tmp_path, script).stderr.count("libascendcl.so cannot be loaded") == 1
    (row,) = summary(tmp_path)["ranges"]
    assert (row["count"], row["device_ns"]) == (3, None)
