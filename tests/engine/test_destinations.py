"""What `-o` writes under which name, and what it never replaces."""

import csv
import gzip
import io
import json
import shutil

import pytest

from support import (
    ROOT,
    database_of,
    execute,
    names_in,
    run,
    simple_events,
    snapshot,
    trace,
    write_trace,
)

RECORDING = ROOT / "tests/data/format1.stepwatch"
TIMELINE = ROOT / "tests/data/timeline1.json.gz"
TRACE = json.dumps(trace(simple_events()))
PRECIOUS = {
    "a trace": TRACE.encode(),
    "a bare list of events": json.dumps(simple_events()).encode(),
    "a compressed trace": gzip.compress(TRACE.encode()),
    "a trace in UTF-16": TRACE.encode("utf-16"),
    "a trace that is cut short": TRACE[:30].encode(),
    "a compressed trace that is cut short": gzip.compress(TRACE.encode())[:20],
    "a trace after a line of a log": f"saving\n{TRACE}".encode(),
    "a recording": RECORDING.read_bytes(),
    "a compressed recording": gzip.compress(RECORDING.read_bytes()),
    "another tool's JSON": b'{"nodes": []}',
    "another tool's binary file": b"NVIDIA\0\1",
}


@pytest.fixture
def job(tmp_path):
    for rank in range(3):
        write_trace(tmp_path / f"job/rank{rank}.json", simple_events(), rank)
    return tmp_path / "job"


def refusal(folder, *arguments):
    """Runs a command that must change nothing in `folder`."""
    before = snapshot(folder)
    message = run(*arguments, status=2).stderr
    assert snapshot(folder) == before
    return message


@pytest.mark.parametrize("command", ["summary", "export"])
def test_a_forgotten_name_does_not_cost_the_first_trace(job, command):
    message = refusal(job, command, "-o", *sorted(job.iterdir()))
    assert "rank0.json: is a profile, and would be overwritten" in message


@pytest.mark.parametrize("content", PRECIOUS)
def test_data_is_known_by_its_content(job, tmp_path, content):
    (tmp_path / "out").write_bytes(PRECIOUS[content])
    for command in ("summary", "export"):
        assert "would be overwritten" in refusal(tmp_path, command, job, "-o", tmp_path / "out")


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_no_command_or_format_gets_at_a_profile_through_a_link(job, ascend, tmp_path, link):
    out = tmp_path / "out"
    getattr(out, link)(database_of(ascend, 0))
    for command in (
        *(["summary", job, "--format", form] for form in ("text", "json", "html", "sqlite")),
        ["compare", job, job],
        ["export", job],
        ["status", RECORDING],
        ["memory", RECORDING],
    ):
        assert "is a profile" in refusal(tmp_path, *command, "-o", out)


@pytest.mark.parametrize(
    ("export", "name"),
    [
        ("db", "cluster_analysis.db"),
        ("text", "HcclSum/all_stats.csv"),
        ("notebook", "HcclSum/stats.ipynb"),
    ],
)
def test_cluster_does_not_write_into_a_profile(ascend, tmp_path, export, name):
    path = tmp_path / "cluster_analysis_output" / name
    path.parent.mkdir(parents=True)
    path.symlink_to(database_of(ascend, 0))
    command = ["cluster", "-m", "hccl_sum", "-d", ascend, "--export_type", export]
    assert "is a profile" in refusal(tmp_path, *command, "-o", tmp_path)


def test_no_table_of_a_csv_folder_replaces_a_profile(job, tmp_path):
    write_trace(tmp_path / "tables/steps.csv", simple_events())
    assert "is a profile" in refusal(
        tmp_path, "summary", job, "--format=csv", "-o", tmp_path / "tables"
    )


def test_the_files_beside_an_ascend_database_stay(job, ascend):
    folder = database_of(ascend, 0).parent
    (folder / "kernel_details.csv").write_text("Name,Type\n")
    for path in (folder / "kernel_details.csv", *ascend.rglob("*.json"), *ascend.rglob("*.db")):
        assert "would be overwritten" in refusal(ascend, "summary", job, "-o", path)


def test_another_programs_database_stays(job, tmp_path):
    execute(tmp_path / "nsys.sqlite", "CREATE TABLE StringIds (id, value)")
    assert "did not write" in refusal(tmp_path, "summary", job, "-o", tmp_path / "nsys.sqlite")


def test_a_timeline_gives_way_only_to_an_export_of_profiles(job, tmp_path):
    first, second = (shutil.copy(TIMELINE, tmp_path / name) for name in ("a.json.gz", "b.json.gz"))
    assert "is a timeline" in refusal(tmp_path, "summary", job, "-o", first)
    assert "is a timeline" in refusal(tmp_path, "export", "-o", first, second)
    run("export", job, "-o", first)
    assert first.read_bytes() != second.read_bytes()


@pytest.mark.parametrize("name", ["a.txt", "a.json", "a.json.gz", "a.csv", "a.html", "a.db"])
def test_an_empty_file_plain_text_and_an_earlier_report_are_replaced(job, tmp_path, name):
    for old in ("", "[INFO] old"):
        (tmp_path / name).write_text(old)
        run("summary", job, "-o", tmp_path / name)
    earlier = (tmp_path / name).read_bytes()
    run("summary", job, "--ranks", "0", "-o", tmp_path / name)
    assert (tmp_path / name).read_bytes() != earlier


@pytest.mark.parametrize(
    ("name", "form"),
    [("a.json", "json"), ("A.CSV", "csv"), ("a.htm", "html"), ("a.txt", "text"), ("a.2", "text")],
)
def test_the_format_and_the_compression_follow_the_name(job, tmp_path, name, form):
    printed = run("summary", job, "--format", form).stdout
    run("summary", job, "-o", tmp_path / name)
    run("summary", job, "-o", tmp_path / f"{name}.gz")
    assert (tmp_path / name).read_text() == printed
    assert gzip.decompress((tmp_path / f"{name}.gz").read_bytes()).decode() == printed


def test_the_other_commands_compress_too(job, tmp_path):
    for command in (["compare", job, job], ["status", RECORDING], ["memory", RECORDING]):
        run(*command, "-o", tmp_path / "a.json.gz")
        assert json.loads(gzip.decompress((tmp_path / "a.json.gz").read_bytes()))["schema"] == 1


def test_csv_is_one_table_in_a_file_and_all_in_a_folder(job, tmp_path):
    printed = run("summary", job, "--format=csv", "-o", "/dev/stdout").stdout
    assert [row["name"] for row in csv.DictReader(io.StringIO(printed))] == ["work"]
    run("summary", job, "--format=csv", "-o", tmp_path / "a.csv")
    assert (tmp_path / "a.csv").read_text() == printed
    run("summary", job, "--format=csv", "-o", f"{tmp_path}/b.csv/")
    assert {"ranges.csv", "steps.csv"} < set(names_in(tmp_path / "b.csv"))


@pytest.mark.parametrize(
    ("arguments", "answer"),
    [
        ("summary job -o a.parquet", "writes no .parquet files"),
        ("summary job -o a.json.zst", "writes no .zst files"),
        ("summary job -o a.tar.gz", "writes no .tar files"),
        ("summary job -o a.stepwatch", "writes no .stepwatch files"),
        ("summary job -o a.db.gz", "cannot be written compressed"),
        ("summary job --format text -o a.json", "the name says json, but this would be text"),
        ("summary job --format csv -o a.html", "the name says html, but this would be csv"),
        ("compare job job --format json -o a.csv", "the name says csv, but this would be json"),
        ("export job -o a.db", "the name says sqlite, but this would be json"),
        ("export job -o a.pftrace", "writes no .pftrace files"),
        ("export job --to ascend-db -o a.db", "this writes a folder"),
        ("export job --to ascend-db -o a.gz", "this writes a folder"),
        ("cluster -m hccl_sum -d job -o a.csv", "this writes a folder"),
    ],
)
def test_a_name_that_would_mislead_is_refused(job, tmp_path, arguments, answer):
    assert answer in run(*arguments.split(), status=2, cwd=tmp_path).stderr
    assert names_in(tmp_path) == [job.name]


def test_any_result_in_sqlite_may_be_replaced_but_no_database_that_looks_like_one(job, tmp_path):
    for _ in range(2):
        run("compare", job, job, "-o", tmp_path / "ours.db")
    execute(tmp_path / "theirs.db", "CREATE TABLE warnings (code, count, message)")
    assert "did not write" in run("summary", job, "-o", tmp_path / "theirs.db", status=2).stderr
