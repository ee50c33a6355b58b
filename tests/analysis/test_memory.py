"""`stepwatch memory`."""

from recording import as_json, record
from support import run


def memory(folder, script, **options):
    record(folder, script, **options)
    return as_json("memory", folder)


def columns(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_the_peak_the_growth_and_the_leak_with_its_range_and_step(tmp_path):
    report = memory(
        tmp_path,
        """
        sw.heap_register(0, 4000, device=0); sw.heap_register(0, 9000, device=0)
        sw.region_register(1, 1000, name="weights", device=0)
        for step in range(3):
            sw.step()
            with sw.range("outer"), sw.range("forward"):
                sw.region_register(2, 5000 if step == 1 else 500, name="activations", device=0)
            with sw.range("log"):
                sw.region_register(100 + step, 30, name="history", device=0)
                sw.region_register(200 + step, 20, name="history", device=0)
            sw.region_unregister(2)
        sw.heap_unregister(0)
        """,
    )
    (rank,) = report["ranks"]
    assert columns([rank["peak"]], "bytes", "step", "range") == [(6100, 1, "log")]
    assert columns([rank], "heap_peak_bytes", "growth_bytes_per_step", "unreleased_bytes") == [
        (9000, 50, 1150)
    ]
    assert columns(report["steps"], "step", "peak_bytes", "end_bytes", "growth_bytes") == [
        (0, 1550, 1050, 50),
        (1, 6100, 1100, 50),
        (2, 1650, 1150, 50),
    ]
    assert columns(report["unreleased"], "name", "range", "step", "count", "bytes") == [
        ("weights", None, None, 1, 1000),
        *(("history", "log", step, 2, 50) for step in range(3)),
    ]
    assert run("memory", tmp_path).stdout.splitlines()[:2] == [
        "The highest peak is 5.96 KiB on rank 0, in `log` at step 1.",
        "The memory of rank 0 grows by 50 B a step.",
    ]


def test_double_and_unknown_releases_are_counted_and_change_nothing(tmp_path):
    (rank,) = memory(
        tmp_path,
        """
        sw.region_register(1, 10); sw.region_register(2, 5); sw.region_register(2, 7)
        for _ in range(3): sw.region_unregister(1)
        sw.region_unregister(9); sw.region_unregister(2, domain="other"); sw.heap_unregister(2)
        """,
    )["ranks"]
    assert columns([rank], "double_releases", "unknown_releases", "double_registrations") == [
        (2, 3, 1)
    ]
    assert columns([rank], "unreleased_bytes", "growth_bytes_per_step", "heap_peak_bytes") == [
        (7, None, None)
    ]


def test_devices_and_domains_are_kept_apart(tmp_path):
    report = memory(
        tmp_path,
        """
        sw.region_register(1, 1); sw.region_register(1, 20, device=0)
        sw.region_register(1, 300, device=1); sw.region_register(1, 4000, device=1, domain="kv")
        """,
    )
    assert [(row["device"], row["domain"], row["peak"]["bytes"]) for row in report["pools"]] == [
        (None, "default", 1),
        (0, "default", 20),
        (1, "default", 300),
        (1, "kv", 4000),
    ]
    assert report["ranks"][0]["peak"]["bytes"] == 4321


def test_threads_are_read_in_time_order(tmp_path):
    (rank,) = memory(
        tmp_path,
        """
        from concurrent.futures import ThreadPoolExecutor
        with ThreadPoolExecutor(1) as other:
            for _ in range(3000):
                sw.region_register(1, 8); other.submit(sw.region_unregister, 1).result()
        """,
    )["ranks"]
    assert (rank["peak"]["bytes"], rank["unreleased_bytes"], rank["double_releases"]) == (8, 0, 0)


def test_a_process_that_has_ended_holds_no_memory(tmp_path):
    script = """
        if os.fork() != 0: os.wait()
        sw.region_register(1, 8)
    """
    (rank,) = memory(tmp_path, script)["ranks"]
    assert (rank["peak"]["bytes"], rank["unreleased_bytes"]) == (8, 16)
    assert rank["double_registrations"] == 0


def test_a_recording_without_memory_says_so(tmp_path):
    record(tmp_path, "sw.mark('m')")
    assert "no heap or region was registered" in run("memory", tmp_path, status=1).stderr
