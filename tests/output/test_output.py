"""The forms of a summary, and the command line around it."""

import csv
import gzip
import io
import json
import os
import pty
import re
import subprocess
import unicodedata

import pytest

from support import (
    ENVIRONMENT,
    ROOT,
    STEPWATCH,
    annotation,
    by_name,
    kernel,
    query,
    read_csv,
    run,
    simple_events,
    summary,
    write_trace,
)

HOSTILE = ["=1+1", "@SUM(A1)", " -2", "\x1b[31mred\x9b", 'x"); DROP TABLE ranges;--', "a,b\nc\0d"]


@pytest.fixture
def folder(tmp_path):
    extra = [annotation("前向传播" * 9, 20, 9), annotation("after", 900, 3)]
    for rank in range(2):
        events = [*simple_events(), *extra, *kernel("void gemm<" + "x" * 300 + ">", 21, 40, 5)]
        write_trace(tmp_path / f"in/{rank}.json", events, rank)
    return tmp_path / "in"


@pytest.fixture
def hostile(tmp_path):
    events = [annotation(name, 10 * i, 5) for i, name in enumerate(HOSTILE)]
    return write_trace(tmp_path / "\x1b[2J.json", events, rank=None)


def width_of(line):
    return sum(2 if unicodedata.east_asian_width(c) == "W" else 1 for c in line)


def on_terminal(*arguments, env=None):
    ours, theirs = pty.openpty()
    environment = ENVIRONMENT | {"TERM": "xterm"} | (env or {})
    with subprocess.Popen([STEPWATCH, *arguments], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        try:
            while chunk := os.read(ours, 65536):
                output += chunk
        except OSError:  # How Linux says that the other end has closed.
            os.close(ours)
    return output.decode()


def test_json_has_the_documented_keys(folder):
    report = summary(folder)
    assert report["schema"] == 1
    assert {"ranks", "steps", "ranges", "marks", "kernels", "launches", "open_ranges"} < set(report)
    times = ["host_ns", "self_ns", "framework_ns", "device_ns", "device_busy_ns"]
    assert list(report["ranges"][0]) == ["domain", "name", "count", *times, "launch_ns", "parent"]
    assert summary(folder, "--top", "1") == report


def test_text_says_what_was_read_and_what_it_cost(folder):
    text = run("summary", folder, "--top", "2", env={"COLUMNS": "200"}).stdout
    assert f"Read 2 ranks (0-1) and 2 steps (1-2) from 2 files in {folder}/ (kineto)" in text
    assert re.search(r"\n  work +4 +40\.00 us ", text)
    assert "top 2 of 3" in text
    assert "after" not in text


@pytest.mark.parametrize("columns", [40, 60, 80, 133])
def test_text_fits_the_terminal_in_aligned_columns(folder, columns):
    text = run("summary", folder, env={"COLUMNS": str(columns)}).stdout
    assert max(map(width_of, text.splitlines())) <= columns
    ranges = text[text.index("  range") :].split("\n\n")[0]
    assert len(set(map(width_of, ranges.splitlines()))) == 1


def test_colour_is_only_for_a_terminal_that_wants_it(folder):
    assert "\x1b[1m" in on_terminal("summary", folder)
    assert "\x1b" not in on_terminal("summary", folder, env={"NO_COLOR": "1"})
    assert "\x1b" not in run("summary", folder).stdout


@pytest.mark.release_only
def test_long_work_shows_progress_on_a_terminal_only(tmp_path):
    member = gzip.compress(b'{"ph": "i", "name": "x"},' * 100_000)
    last = gzip.compress(json.dumps(annotation("a", 0, 1)).encode())
    (tmp_path / "rank0.json.gz").write_bytes(gzip.compress(b"[") + member * 200 + last)
    assert re.search(r"\rReading \[#* *\] +\d+%", on_terminal("summary", tmp_path))
    assert run("summary", tmp_path).stderr == ""


def test_csv_and_sqlite_hold_the_same_tables(folder, tmp_path):
    run("summary", folder, "--format", "csv", "-o", tmp_path / "new/csv")
    run("summary", folder, "--format", "sqlite", "-o", tmp_path / "out")
    for path in (tmp_path / "new/csv").iterdir():
        rows = query(tmp_path / "out", f"SELECT * FROM {path.stem}")
        assert read_csv(path) == [
            {key: "" if value is None else str(value) for key, value in row.items()} for row in rows
        ]
    cells = "SELECT rank, step, host_ns, device_ns FROM step_ranges WHERE name IN ('work', 'after')"
    assert [tuple(row.values()) for row in query(tmp_path / "out", cells)] == [
        (rank, step, host, None)
        for rank in (0, 1)
        for step, host in ((None, 3000), (1, 10_000), (2, 10_000))
    ]
    printed = run("summary", folder, "--format", "csv").stdout
    assert printed == (tmp_path / "new/csv/ranges.csv").read_text()


def test_json_and_sqlite_keep_names_exactly(hostile, tmp_path):
    assert set(by_name(summary(hostile)["ranges"])) == set(HOSTILE)
    run("summary", hostile, "-o", tmp_path / "out.db")
    assert set(by_name(query(tmp_path / "out.db", "SELECT name FROM ranges"))) == set(HOSTILE)


@pytest.mark.parametrize("form", ["text", "json", "csv"])
def test_names_never_steer_a_terminal(hostile, form):
    result = run("summary", hostile, "--format", form)
    assert not re.search("[\0\x1b\x9b]", result.stdout + result.stderr)


def test_names_are_never_formulas(hostile):
    rows = csv.DictReader(io.StringIO(run("summary", hostile, "--format", "csv").stdout))
    assert {"'=1+1", "'@SUM(A1)", "' -2", 'x"); DROP TABLE ranges;--'} < set(by_name(rows))


def test_an_input_is_never_overwritten(folder):
    before = (folder / "0.json").read_bytes()
    assert "one of the inputs" in run("summary", folder, "-o", folder / "0.json", status=2).stderr
    assert (folder / "0.json").read_bytes() == before


def test_output_that_cannot_be_written_is_an_error(folder, tmp_path):
    assert "No space left" in run("summary", folder, "-o", "/dev/full", status=1).stderr
    assert (
        "absent/x: cannot write"
        in run("summary", folder, "-o", tmp_path / "absent/x", status=1).stderr
    )


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        "summarize .",
        "summary",
        "summary . --format xml",
        "summary . --format sqlite",
        "summary . --ranks 3-1",
        "summary . --steps x",
        "summary . --as-range (",
        "summary . --top -1",
        "summary . --jobs many",
        "summary . --unknown",
    ],
)
def test_wrong_usage_exits_2(arguments):
    result = run(*arguments.split(), status=2)
    assert (result.stdout, bool(result.stderr)) == ("", True)


def test_options_may_precede_paths(folder):
    assert list(by_name(summary("--name", "work", "--domain", "default", folder)["ranges"])) == [
        "work"
    ]


def test_every_warning_code_is_documented():
    codes = re.findall(r'return \{\s*"(\w+)",', (ROOT / "src/base/warnings.cpp").read_text())
    manual = (ROOT / "docs/warnings.md").read_text()
    assert sorted(codes) == sorted(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE))
