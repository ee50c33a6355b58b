"""Finding files and ranks, and surviving bad ones."""

import gzip
import json
import os
import subprocess

import pytest

from support import (
    ENVIRONMENT,
    ROOT,
    STEPWATCH,
    annotation,
    by_name,
    figures,
    kernel,
    run,
    simple_events,
    summary,
    trace,
    warnings_of,
    write_trace,
)

EVENTS = [*simple_events(), annotation("前向", 20, 9), *kernel("gemm", 21, 40, 5)]
TEXT = json.dumps(trace(EVENTS), indent=1, ensure_ascii=False)


@pytest.mark.parametrize(
    "saved",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("\n", "\r\n").encode(),
        json.dumps(trace(EVENTS), sort_keys=True).encode(),
        json.dumps(dict(reversed(trace(EVENTS[::-1]).items()))).encode(),
        gzip.compress(TEXT.encode("utf-8-sig")),
        gzip.compress(gzip.compress(TEXT.encode())),
        b"".join(gzip.compress(part.encode()) for part in (TEXT[:99], "", TEXT[99:])) + bytes(512),
        json.dumps(EVENTS).encode(),
        json.dumps(EVENTS)[:-1].encode() + b",\n",
    ],
    ids=[
        "bom",
        "utf16",
        "crlf",
        "sorted",
        "reversed",
        "gzip",
        "gzip-twice",
        "members",
        "bare",
        "unclosed",
    ],
)
def test_any_way_of_saving_gives_the_same_result(tmp_path, saved):
    clean = write_trace(tmp_path / "clean.json", EVENTS)
    path = tmp_path / "a b?c#d 前" / "rank0.json"
    path.parent.mkdir()
    path.write_bytes(saved)
    assert figures(summary(path.parent)) == figures(summary(clean))


def test_unrelated_files_change_nothing(tmp_path):
    write_trace(tmp_path / "t.json", EVENTS)
    before = summary(tmp_path)
    neighbours = {
        "config.json": '{"lr": 0.1, "nested": {"traceEvents": []}}',
        "execution_trace_rank0.json": json.dumps({"nodes": [{"name": "x"}] * 50_000}),
        "memory_timeline.json": "[[1, 2], [3, 4]]",
        "records.json": json.dumps([{"name": "x", "ts": 1}] * 500),
        "metrics_rank0.json": '{"loss": 1}\n{"loss": 2}\n',
        "settings.json": '{// comment\n"a": 1,}',
        "list.json": "[]",
        "number.json": "42\n",
        "train.log": "[2026-01-01] started",
        "._t.json": "\0\5\26\7",
    }
    for name, text in neighbours.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "weights.tar.gz").write_bytes(gzip.compress(b"weights"))
    (tmp_path / "loop").symlink_to(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    run("summary", tmp_path, "-o", tmp_path / "earlier.json")
    run("summary", tmp_path, "-o", tmp_path / "earlier.db")
    assert summary(tmp_path) == before
    assert summary(tmp_path, tmp_path / "t.json") == before


def test_output_may_be_redirected_into_the_folder(tmp_path):
    write_trace(tmp_path / "t.json", EVENTS)
    with (tmp_path / "out.json").open("w") as output:
        command = [STEPWATCH, "summary", tmp_path, "--format", "json"]
        subprocess.run(command, stdout=output, env=ENVIRONMENT, check=True)
    assert json.loads((tmp_path / "out.json").read_text())["warnings"] == []


def test_a_file_still_being_written_is_skipped(tmp_path):
    write_trace(tmp_path / "0.json", EVENTS)
    write_trace(tmp_path / "1.json.tmp", EVENTS, rank=1)
    report = summary(tmp_path)
    assert figures(report)["ranks"] == [0]
    assert "1.json.tmp" in warnings_of(report)["skipped_file"]["message"]


@pytest.mark.parametrize("name", [b'a "b" c', b"C:\\Users\\x", b"a\tb\x1b", b"caf\xe9"])
def test_an_unescaped_name_is_mended_with_a_warning(tmp_path, name):
    (tmp_path / "t.json").write_bytes(TEXT.encode().replace("前向".encode(), name))
    report = summary(tmp_path)
    assert set(by_name(report["ranges"])) == {"work", name.decode(errors="replace")}
    assert warnings_of(report)["repaired_event"]["count"] == 1


@pytest.mark.parametrize("pack", [lambda data: data, lambda data: gzip.compress(data, 0)])
def test_a_cut_file_yields_what_precedes_the_cut(tmp_path, pack):
    data = pack(TEXT.encode())
    (tmp_path / "t.json").write_bytes(data[: data.index("前向".encode())])
    report = summary(tmp_path, status=3)
    assert [(row["name"], row["count"]) for row in report["ranges"]] == [("work", 2)]
    assert "t.json" in warnings_of(report)["cut_short"]["message"]


def test_a_gzip_file_without_its_checksum_is_cut(tmp_path):
    (tmp_path / "t.json.gz").write_bytes(gzip.compress(TEXT.encode())[:-4])
    assert "cut_short" in warnings_of(summary(tmp_path, status=3))


def test_a_hole_of_zeros_counts_as_lost_input(tmp_path):
    data = TEXT.encode()
    (tmp_path / "t.json").write_bytes(data[:200] + bytes(300) + data[500:])
    report = summary(tmp_path, status=3)
    assert "gemm" in by_name(report["kernels"])


@pytest.mark.parametrize(
    "corrupt",
    [
        b"",
        b"\x00\x01garbage",
        b'{"schemaVer',
        b'{"traceEvents": [{"ph": "X", "na',
        b"\x1f\x8b garbage after the signature",
        gzip.compress(TEXT.encode())[:-8] + bytes(8),
    ],
)
def test_a_corrupt_rank_is_named_and_the_rest_summarised(tmp_path, corrupt):
    write_trace(tmp_path / "a.json", EVENTS, rank=1)
    (tmp_path / "b.json").write_bytes(corrupt)
    result = run("summary", tmp_path, status=3)
    assert "b.json" in result.stderr
    assert "work" in result.stdout
    assert run("summary", tmp_path / "b.json", status=1).stdout == ""


@pytest.mark.parametrize(
    ("tail", "limit"),
    [
        pytest.param(lambda: '{"ph": "X", "args": ' + "[" * 100_000, "512 levels"),
        pytest.param(
            lambda: '{"ph": "X", "name": "' + "x" * (65 << 20),
            "64 MiB",
            marks=pytest.mark.release_only,
        ),
    ],
)
def test_limits_are_named(tmp_path, tail, limit):
    (tmp_path / "rank0.json").write_text(json.dumps(EVENTS)[:-1] + "," + tail())
    assert limit in warnings_of(summary(tmp_path, status=3))["cut_short"]["message"]


def test_nothing_usable_exits_1(tmp_path):
    assert "no profile found" in run("summary", tmp_path, status=1).stderr
    assert "absent: No such file" in run("summary", tmp_path / "absent", status=1).stderr


def test_rank_comes_from_metadata_then_name_then_order(tmp_path):
    write_trace(tmp_path / "rank9.json", simple_events(process=1), rank=0)
    write_trace(tmp_path / "x_rank-5.pt.trace.json.gz", simple_events(process=2), rank=None)
    write_trace(tmp_path / "rank_7/t.json", simple_events(process=3), rank=None)
    write_trace(tmp_path / "worker10.json", simple_events(process=4), rank=None)
    write_trace(tmp_path / "worker2.json", simple_events(process=4), rank=None)
    report = summary(tmp_path)
    assert {row["rank"]: row["source"].removeprefix(f"{tmp_path}/") for row in report["ranks"]} == {
        0: "rank9.json",
        1: "worker2.json",
        2: "worker10.json",
        5: "x_rank-5.pt.trace.json.gz",
        7: "rank_7/t.json",
    }
    assert {code: row["count"] for code, row in warnings_of(report).items()} == {
        "rank_from_order": 2,
        "rank_conflict": 1,
    }


@pytest.mark.parametrize("rank", [0, None])
def test_capture_windows_of_one_rank_are_merged(tmp_path, rank):
    write_trace(tmp_path / "a.json", simple_events(11, start=5000), rank)
    write_trace(tmp_path / "b.json", simple_events(1), rank)
    report = summary(tmp_path)
    assert [(row["rank"], row["step"]) for row in report["steps"]] == [
        (0, s) for s in (1, 2, 11, 12)
    ]
    assert (report["ranks"][0]["windows"], report["ranges"][0]["count"]) == (2, 4)
    assert "merged_windows" in warnings_of(report)


@pytest.mark.parametrize(
    ("events", "rank", "world_size", "cause"),
    [
        (simple_events(1, start=5000, process=9), 0, 2, "cover the same steps"),
        (simple_events(11, start=50), 0, 2, "cover the same time"),
        (simple_events(11, start=5000, process=9), 0, 2, "different processes"),
        (simple_events(11, start=-5000, process="unknown"), 0, 2, "go down as time goes on"),
        (simple_events(), 1, 8, "jobs of 2 ranks and of 8 ranks"),
    ],
)
def test_two_runs_clash_by_name(tmp_path, events, rank, world_size, cause):
    first = write_trace(tmp_path / "a.json", simple_events(), world_size=2)
    second = write_trace(tmp_path / "b.json", events, rank, world_size=world_size)
    result = run("summary", tmp_path, status=1)
    assert f"{first} and {second}" in result.stderr
    assert cause in result.stderr
    assert result.stdout == ""


@pytest.mark.parametrize("events", [simple_events(start=3_600_000_000), simple_events(11)])
def test_ranks_that_may_be_of_two_runs_get_a_warning(tmp_path, events):
    write_trace(tmp_path / "a.json", simple_events())
    write_trace(tmp_path / "b.json", events, rank=1)
    assert "b.json" in warnings_of(summary(tmp_path))["mixed_runs"]["message"]


def test_each_rank_has_its_own_time_base(tmp_path):
    for rank, base in enumerate([10**18, 10**18 - 10**15]):
        document = trace(simple_events(start=rank * 10**12), rank) | {"baseTimeNanoseconds": base}
        (tmp_path / f"{rank}.json").write_text(json.dumps(document))
    report = summary(tmp_path, "--steps", "1")
    assert [row["start_ns"] for row in report["steps"]] == [10**18, 10**18]
    assert report["warnings"] == []


def test_selections_that_miss(tmp_path):
    write_trace(tmp_path / "t.json", EVENTS)
    assert "only 0" in run("summary", tmp_path, "--ranks", "5", status=1).stderr
    assert "from 1 to 2" in run("summary", tmp_path, "--steps", "5", status=1).stderr
    report = summary(tmp_path, "--ranks", "0-2", "--steps", "2-3")
    assert warnings_of(report)["nothing_selected"]["message"].endswith("rank 1-2; step 3")


@pytest.mark.parametrize("form", ["text", "json", "csv"])
def test_jobs_never_change_a_result(generated, form):
    for folder in (generated("messy"), ROOT / "examples/traces"):
        results = [run("summary", folder, "--format", form, "--jobs", jobs) for jobs in (1, 2, 7)]
        assert len({(result.stdout, result.stderr) for result in results}) == 1


@pytest.mark.release_only
@pytest.mark.slow
def test_a_trace_past_4_gib_is_read_in_little_memory(tmp_path):
    filler = json.dumps(annotation("x", 0, 1) | {"cat": "cpu_op", "args": {"stack": "s" * 4000}})
    block = f"{filler},".encode() * 4096
    member = gzip.compress(block, 1)
    with (tmp_path / "rank0.json.gz").open("wb") as file:
        file.write(gzip.compress(b'{"traceEvents": ['))
        file.writelines([member] * (2**32 // len(block) + 1))
        file.write(gzip.compress(json.dumps(annotation("last", 5, 7)).encode() + b"]}"))
    # Its text is never held. Its million operators take about 30 MB, and libraries map up to 60.
    limit = ["sh", "-c", 'ulimit -v 150000 && exec "$@"', "sh"]
    command = [*limit, STEPWATCH, "summary", tmp_path, "--format", "json"]
    report = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert by_name(report["ranges"])["last"]["host_ns"]["sum"] == 7000
