"""Programs that use NVTX or MSTX, and our annotations under other tools."""

import textwrap

import pytest

from recording import (
    PROGRAMS,
    PYTHON_ENVIRONMENT,
    as_json,
    counts,
    files_in,
    python,
    record,
    record_program,
)
from support import ROOT, summary, sums

TOOL = PROGRAMS / "tool/libtool.so"


def with_mstx(folder, script, *flags, **variables):
    """Without a folder, it is not recorded."""
    prelude = f"sys.path.append({str(ROOT / 'tests/helpers')!r})\n"
    prelude += "from ctypes import *\nfrom mstx_client import *\n"
    script, variables = prelude + textwrap.dedent(script), variables | {"PROGRAMS": PROGRAMS}
    return (
        record(folder, script, *flags, env=variables) if folder else python(script, env=variables)
    )


@pytest.mark.parametrize("program", ["nvtx_only", "nvtx_client"])
def test_a_c_program_on_nvidias_headers_is_recorded_even_as_a_grandchild(tmp_path, program):
    record_program(tmp_path, "sh", "-c", f"{PROGRAMS / program}; exit $?")
    report = summary(tmp_path)
    assert counts(report["ranges"]) == {
        "outer": 1,
        "wide é中😀": 1,
        "started": 1,
        "library:registered": 2,
    }
    assert counts(report["marks"]) == {"marked": 1, "library:(unnamed)": 1}


def test_nvidias_python_package_is_recorded_beside_ours(tmp_path):
    script = """
        import nvtx
        sw.step()
        with nvtx.annotate("outer"), sw.range("ours"), nvtx.annotate("inner", domain="cudf"):
            nvtx.mark("marked", category="c")
        nvtx.end_range(nvtx.start_range("started", domain="cudf"))
        nvtx.mark("hidden", domain="noisy")
    """
    record(tmp_path, script, "--domain-exclude", "noisy")
    report = summary(tmp_path, "--steps", "0")
    assert counts(report["ranges"]) == {"outer": 1, "ours": 1, "cudf:inner": 1, "cudf:started": 1}
    assert counts(report["marks"]) == {"marked": 1}
    assert len(files_in(tmp_path)) == 1


def test_an_mstx_client_is_recorded_with_its_streams(tmp_path):
    script = """
        fake = CDLL("libascendcl.so"); fake.fake_init()
        mstx, old = Client(), Client(sizes=(4,))
        domain = mstx.create(b"communication")
        token = mstx.start_in(domain, b"allreduce", 16)
        assert 0 < token < 2**32
        fake.fake_work(c_void_p(16), c_int64(9000))
        mstx.end_in(None, token)
        old.end(old.start(b"host", None)); old.end(0)
        mstx.mark(None, None); mstx.mark_in(mstx.create(b"default"), b"m", None)
        mstx.destroy(domain)
        assert mstx.start_in(domain, b"late", None) == 0
    """
    with_mstx(tmp_path, script, LD_LIBRARY_PATH=PROGRAMS / "acl")
    report = summary(tmp_path)
    assert sums(report["ranges"], "device_ns") == {"allreduce": 9000, "host": None}
    assert counts(report["ranges"]) == {"communication:allreduce": 1, "host": 1}
    assert counts(report["marks"]) == {"(unnamed)": 1, "m": 1}


def test_torch_npus_way_of_reporting_memory(tmp_path):
    script = """
        mstx = Client()
        domain = mstx.create(b"ptaCaching")
        for address, reserved in ((0x100, 2000), (0x200, 4000), (0x300, 4000)):
            mstx.heap_register(domain, Heap(-1, -1, pointer(Span(3, address, reserved))))
            mstx.register(domain, Regions(GARBAGE, -1, 1, pointer(Span(3, address, 100)), GARBAGE))
        mstx.unregister(domain, Releases(1, pointer(Reference(0, 0x200))))
        mstx.heap_unregister(domain, 0x200)
        mstx.heap_register(domain, None); mstx.register(domain, None); mstx.unregister(domain, None)
    """
    with_mstx(tmp_path, script)
    report = as_json("memory", tmp_path)
    (pool,) = report["pools"]
    assert (pool["device"], pool["domain"], pool["heap_peak_bytes"]) == (3, "ptaCaching", 4000)
    assert (pool["peak"]["bytes"], pool["unreleased_bytes"]) == (300, 200)
    assert report["ranks"][0]["unknown_releases"] == 0


def test_other_mstx_clients_get_handles(tmp_path):
    script = """
        mstx = Client()
        heap = mstx.heap_register(None, Heap(0, 0, pointer(Span(0, 0x100, 64))))
        handles, spans = (c_void_p * 2)(), (Span * 2)(Span(0, 0x100, 8), Span(0, 0x110, 16))
        mstx.register(None, Regions(heap, 0, 2, spans, addressof(handles)))
        mstx.unregister(None, Releases(1, pointer(Reference(1, handles[1]))))
        mstx.heap_unregister(None, heap)
    """
    with_mstx(tmp_path, script)
    unreleased = as_json("memory", tmp_path)["unreleased"]
    assert [(row["kind"], row["bytes"]) for row in unreleased] == [("region", 8)]


ANNOTATED = """
    stream = sw.Stream("acl", 16)
    sw.range_push("a", stream=stream); sw.range_push("b"); sw.range_push("c", "d")
    sw.range_pop(); sw.range_pop(); sw.range_pop(); sw.range_pop("d")
    with sw.range("e", "d", stream): sw.mark("f", "d", sw.Stream("cuda", 5))
    sw.region_register(8, 64, device=0)
    sw.step(); sw.step_end()
"""
THROUGH_NVTX = (
    "push - a, push - b, push d c, pop -, pop -, pop d, "
    "start#101 d e, mark d f, end#101 d, start#102 - step, end#102 -"
)
THROUGH_MSTX = (
    "start#101 - a on 16, start#102 - b, start#103 d c, end#102 -, end#101 -, end#103 d, "
    "start#104 d e on 16, mark d f, end#104 d, region - 64, start#105 - step, end#105 -"
)


def heard(result):
    return ", ".join(line.strip() for line in result.stdout.splitlines())


@pytest.mark.parametrize(
    ("variable", "expected"),
    [("NVTX_INJECTION64_PATH", THROUGH_NVTX), ("MSTX_INJECTION_PATH", THROUGH_MSTX)],
    ids=["nvtx", "mstx"],
)
def test_another_tool_hears_all_whether_or_not_we_record(tmp_path, variable, expected):
    assert heard(python(ANNOTATED, env={variable: TOOL})) == expected
    result = record(tmp_path, ANNOTATED, "--domain-exclude", "d", env={variable: TOOL})
    assert heard(result) == expected
    assert f"{variable} is left to" in result.stderr
    assert counts(summary(tmp_path)["ranges"]) == {"a": 1, "b": 1}


def test_a_preloaded_mspti_hears_all_even_by_bare_name_and_without_domains():
    preload = f"{PYTHON_ENVIRONMENT.get('LD_PRELOAD', '')} libm.so.6 libmspti.so"
    result = python(ANNOTATED, env={"LD_PRELOAD": preload, "LD_LIBRARY_PATH": PROGRAMS / "mspti"})
    assert heard(result) == THROUGH_MSTX.replace(" d", " -").replace("region - 64, ", "")


def test_a_tool_that_cannot_be_loaded_gives_one_warning(tmp_path):
    script = "assert sw.range_start('a') == 0; sw.mark('b')"
    result = python(script, env={"NVTX_INJECTION64_PATH": tmp_path / "none.so"})
    assert result.stderr.count("cannot be passed on") == 1


def test_ascends_profiler_hears_a_client_under_run_as_it_does_without(tmp_path):
    script = """
        start_profiler = load_cann()
        mstx = Client()
        mstx.mark_in(mstx.create(b"hccl"), b"too early", None)
        start_profiler()
        hccl, hidden = mstx.create(b"hccl"), mstx.create(b"hidden")
        first, second = mstx.start_in(hccl, b"a", None), mstx.start_in(hidden, b"b", 16)
        mstx.end_in(hccl, first); mstx.end_in(hidden, second)
        mstx.end(mstx.start(b"c", None)); mstx.mark(b"d", None)
    """
    result = with_mstx(tmp_path, script, "--domain-exclude", "hidden")
    assert heard(result) == heard(with_mstx(None, script))
    assert heard(result) == (
        "start#101 hccl a, start#102 hidden b on 16, end#101 hccl, end#102 hidden, "
        "start#103 - c, end#103 -, mark - d"
    )
    assert result.stderr == ""
    report = summary(tmp_path)
    assert counts(report["ranges"]) == {"hccl:a": 1, "c": 1}
    assert counts(report["marks"]) == {"hccl:too early": 1, "d": 1}


@pytest.mark.parametrize("is_recorded", [True, False], ids=["under run", "alone"])
def test_ascends_profiler_hears_our_annotations_though_it_is_loaded_later(tmp_path, is_recorded):
    script = """
        start_profiler = load_cann()
        token = sw.mstx.range_start("too early")
        assert bool(token) == sw.is_recording()
        start_profiler()
        sw.mstx.range_end(token)
        with sw.mstx.annotate("a", domain="d"): sw.mark("b")
    """
    result = with_mstx(is_recorded and tmp_path, script)
    assert (heard(result), result.stderr) == ("start#101 d a, mark - b, end#101 d", "")
