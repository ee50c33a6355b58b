"""Large and hostile input, under caps on memory, open files and time."""

import gzip
import json
import os
import resource
import signal
import sqlite3
import subprocess
import threading
from contextlib import closing

import pytest

import make_large_job
from jobs import write_job
from recording import (
    BUILD,
    MIB,
    PROGRAMS,
    codes,
    counts,
    execute,
    files_in,
    needs_namespaces,
    python,
    record,
)
from support import (
    ENVIRONMENT,
    ROOT,
    STEPWATCH,
    annotation,
    by_name,
    database_of,
    kernel,
    names_in,
    run,
    simple_events,
    step,
    summary,
    write_trace,
)
from support import execute as execute_sql

GIB = 1 << 30
# Each gets the output's name after it.
WRITERS = [
    ["summary", "-o"],
    ["summary", "--format=html", "-o"],
    ["summary", "--format=sqlite", "-o"],
    ["summary", "--format=csv", "-o"],
    ["export", "-o"],
    ["export", "--to=ascend-db", "-o"],
]
each_writer = pytest.mark.parametrize("writer", WRITERS, ids=" ".join)


def capped(*arguments, memory=GIB, files=256, **options):
    def set_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
        resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))

    return run(*arguments, "--jobs=2", preexec_fn=set_limits, timeout=120, **options)


@pytest.mark.release_only
@pytest.mark.slow
def test_ten_thousand_ranks_need_few_files_and_give_a_short_text(tmp_path):
    make_large_job.write_job(tmp_path, ranks=10_000, steps=6)
    text = capped("summary", tmp_path).stdout
    assert text.startswith("Rank 6666 is slow: `mlp`")
    assert len(text.splitlines()) < 50


@pytest.mark.release_only
def test_five_hundred_small_ranks_fit_in_200_mib(tmp_path):
    make_large_job.write_job(tmp_path, ranks=500, steps=50)
    assert capped("summary", tmp_path, memory=200 * MIB).stdout.startswith("Rank 333 is slow")


@pytest.mark.release_only
@pytest.mark.slow
def test_a_verdict_on_hundreds_of_slow_ranks_stays_short(tmp_path):
    write_job(tmp_path, lambda rank, _: rank % 5 == 0 and {"mlp": 2000 + rank}, ranks=1500, steps=6)
    verdict = capped("summary", tmp_path).stdout.split("\nRead ")[0]
    assert len(verdict.splitlines()) < 20
    assert "Also slow: 297 more ranks (0,5," in verdict


@pytest.mark.release_only
@pytest.mark.parametrize(
    ("start", "filling", "answer"),
    [
        ('{"traceEvents": [', " ", "no event within"),
        ('{"traceEvents": [{"name": "', "a", "larger than the limit"),
        ('{"traceEvents": [', "[", "limit"),
        ('{"a": ', "[", "deeper than the limit"),
        ('{"a": "', "a", "no event within"),
        (
            '{"traceEvents": [',
            '{"ph":"X","cat":"kernel","name":"","ts":0,"dur":0},',
            "out of memory",
        ),
    ],
)
def test_a_gzip_bomb_is_refused(tmp_path, start, filling, answer):
    member = gzip.compress((filling * (32 * MIB // len(filling))).encode())
    (tmp_path / "bomb.json.gz").write_bytes(gzip.compress(start.encode()) + member * 1000)
    result = capped(
        "summary", tmp_path / "bomb.json.gz", "-o", tmp_path / "out", memory=GIB // 2, status=1
    )
    assert answer in result.stderr
    assert names_in(tmp_path) == ["bomb.json.gz"]


@pytest.mark.release_only
def test_the_ranks_that_fit_in_memory_get_no_verdict_without_the_one_that_does_not(tmp_path):
    write_job(tmp_path, lambda *_: None, ranks=3, steps=6)
    member = gzip.compress(b'{"ph":"X","cat":"kernel","name":"","ts":0,"dur":0},' * 500_000)
    (tmp_path / "rank3.json.gz").write_bytes(gzip.compress(b'{"traceEvents": [') + member * 1000)
    refusal = capped("summary", tmp_path, memory=GIB // 2, status=1)
    assert (refusal.stdout, "out of memory. Ask for fewer steps" in refusal.stderr) == ("", True)


@pytest.mark.release_only
@each_writer
def test_ranges_nested_a_hundred_thousand_deep(tmp_path, writer):
    events = [annotation(f"r{i}", i, 2 * (100_000 - i)) for i in range(100_000)]
    capped(*writer, tmp_path / "out", write_trace(tmp_path / "t.json", events))


@pytest.mark.release_only
@pytest.mark.slow
def test_a_million_distinct_names_are_folded_by_their_pattern(tmp_path):
    script = """
        for i in range(1_000_000):
            with sw.range(f"batch {i}"), sw.range(f"layer{i % 4}"):
                pass
    """
    record(tmp_path, script)
    report = json.loads(capped("summary", tmp_path, "--format=json", memory=500 * MIB).stdout)
    assert counts(report["ranges"]) == {"batch #": 1_000_000} | {
        f"layer{i}": 250_000 for i in range(4)
    }
    assert by_name(report["ranges"])["layer3"]["parent"]["name"] == "batch #"
    assert codes(report) == {"folded_names"}


@pytest.mark.release_only
def test_a_job_that_cannot_fit_is_refused_after_its_first_files(tmp_path):
    execute([PROGRAMS / "long_job", tmp_path, 400, 5, "tensor=4400"])
    refusal = capped("summary", tmp_path, memory=300 * MIB, status=1)
    assert "going by its first files, it needs 3" in refusal.stderr
    assert "may use 300 MiB. Ask for fewer" in refusal.stderr


@pytest.mark.slow
@pytest.mark.release_only
def test_steps_too_few_for_a_verdict_are_not_refused_for_the_size_of_their_graph(tmp_path):
    execute([PROGRAMS / "long_job", tmp_path, 480, 2, "tensor=4800"])
    assert "Too few steps for a verdict" in capped("summary", tmp_path, memory=320 * MIB).stdout


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """As they are read, its collectives alone take 200 MiB. Rank 77 is slow."""
    folder = tmp_path_factory.mktemp("wide")
    execute([PROGRAMS / "long_job", folder, 248, 12, "tensor=399", "77:3:30000:0:12:1"])
    return folder


@pytest.mark.release_only
def test_a_wide_job_is_kept_on_disk_or_else_packed_in_memory(wide, tmp_path):
    on_disk, in_memory = tmp_path / "on_disk.sqlite", tmp_path / "in_memory.sqlite"
    capped("summary", wide, "-o", on_disk, memory=250 * MIB)
    capped("summary", wide, "-o", in_memory, memory=250 * MIB, env={"TMPDIR": tmp_path / "absent"})
    assert on_disk.read_bytes() == in_memory.read_bytes()
    with closing(sqlite3.connect(on_disk)) as report:
        assert report.execute("SELECT rank FROM stragglers").fetchall() == [(77,)]
        assert report.execute("SELECT count(DISTINCT rank) FROM step_ranges").fetchone() == (248,)


@pytest.mark.release_only
def test_threads_that_share_the_ranks_of_a_wide_job_change_nothing(wide):
    alone, shared = (run("summary", wide, "--format=json", "--jobs", jobs) for jobs in (1, 7))
    assert (shared.stdout, shared.stderr) == (alone.stdout, alone.stderr)


@pytest.mark.release_only
def test_the_client_of_an_executor_keeps_a_wide_job_on_disk_too(wide):
    program = """
        import concurrent.futures
        with concurrent.futures.ProcessPoolExecutor(1) as pool:
            sw.summary(sys.argv[1], executor=pool)
        print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
    """
    assert int(python(program, wide).stdout) * 1024 < 250 * MIB


@each_writer
def test_times_near_the_limits_of_int64(tmp_path, writer):
    edge = 2**62 // 1000
    events = [step(1, -edge, edge), step(2**63 - 1, 0, edge), annotation("late", 2**63 // 1000, 1)]
    events += [annotation("long", -edge + i, edge) for i in range(4)]
    events += [*kernel("ncclKernel", 5, -edge, edge), *kernel("k", 6, edge - 1, 1)]
    for rank, base in enumerate((0, 2**62 - 1)):
        path = write_trace(tmp_path / f"job/{rank}.json", events, rank)
        path.write_text(json.dumps(json.loads(path.read_text()) | {"baseTimeNanoseconds": base}))
    assert "invalid_event" in run(*writer, tmp_path / "out", tmp_path / "job").stderr
    assert summary(tmp_path / "job")["ranges"][0]["host_ns"]["sum"] == 2**63 - 1


def test_loops_of_links_and_fifos_are_passed_over_or_named(ascend):
    expected = summary(ascend)["ranges"]
    (ascend / "up").symlink_to(".")
    (ascend / "self").symlink_to("self")
    database = database_of(ascend, 0)
    for name in (
        "pipe",
        f"{database}-wal",
        f"{database}-journal",
        database.parent.parent / "profiler_info.json",
    ):
        os.mkfifo(ascend / name)
    assert (
        json.loads(run("summary", ascend, "--format=json", timeout=60).stdout)["ranges"] == expected
    )
    os.mkfifo(ascend / "rank9.json")
    assert "rank9.json: not a plain file" in run("summary", ascend, status=3, timeout=60).stderr
    assert "Too many levels" in run("summary", ascend / "self", status=1).stderr


@pytest.mark.parametrize("kind", ["trace", "database", "recording"])
def test_a_file_that_changes_while_it_is_read(tmp_path, ascend, kind):
    if kind == "recording":
        record(
            tmp_path / "run",
            "for _ in range(30_000): sw.step(); sw.range_push('a'); sw.range_pop()",
        )
    path = {
        "trace": lambda: write_job(tmp_path / "job", ranks=1, steps=500) / "rank0.json",
        "database": lambda: database_of(ascend, 0),
        "recording": lambda: files_in(tmp_path / "run")[0],
    }[kind]()
    whole, done = path.read_bytes(), threading.Event()

    def cut_and_mend():
        with path.open("r+b", buffering=0) as file:
            while not done.wait(0.001):
                file.truncate(file.seek(len(whole) // 2))
                done.wait(0.001)
                file.write(whole[len(whole) // 2 :])

    changer = threading.Thread(target=cut_and_mend)
    changer.start()
    try:
        for writer in WRITERS * 2:
            output = tmp_path / f"out{len(names_in(tmp_path))}"
            result = execute([STEPWATCH, *writer, output, path], status=None)
            assert (result.returncode, output.exists()) in [(0, True), (3, True), (1, False)], (
                result.stderr
            )
    finally:
        done.set()
        changer.join()


@needs_namespaces
@each_writer
def test_a_full_disk_leaves_nothing(tmp_path, writer):
    job = write_job(tmp_path / "job", steps=300)
    (disk := tmp_path / "disk").mkdir()
    script = f"""mount -t tmpfs -o size=32k none {disk} && cd {disk}
        head -c {32768 if writer == WRITERS[0] else 0} /dev/zero > filling
        {STEPWATCH} {" ".join(writer)} out {job}; echo $?; ls -A"""
    result = execute(["unshare", "-rm", "sh", "-c", script])
    assert result.stdout.split() == ["1", "filling"]
    assert result.stderr.startswith("error: out")


@pytest.mark.parametrize("command", [["summary", "--format=json"], ["export", "-o", "/dev/stdout"]])
def test_a_closed_pipe_ends_it_quietly(tmp_path, command):
    job = write_job(tmp_path, steps=300)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([STEPWATCH, *command, job], env=ENVIRONMENT, **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGPIPE)


def test_a_recording_is_never_readable_by_others(tmp_path):
    record(tmp_path / "run", "sw.mark('a')", umask=0)
    assert [path.stat().st_mode & 0o777 for path in files_in(tmp_path / "run")] == [0o640]


def test_a_database_cannot_make_us_run_its_code(ascend):
    script = """ALTER TABLE MSTX_EVENTS RENAME TO hidden;
        CREATE VIEW MSTX_EVENTS AS SELECT *, load_extension('./planted') FROM hidden"""
    execute_sql(database_of(ascend, 0), script)
    result = run("summary", ascend, "--ranks=0", "--format=json", env={"LD_DEBUG": "files"})
    assert json.loads(result.stdout)["ranges"] == []
    assert "dynamically loaded" not in result.stderr


@each_writer
def test_names_in_the_input_never_become_paths(tmp_path, writer):
    path = write_trace(tmp_path / "in/t.json", [*simple_events(), annotation("../../name", 1, 1)])
    path.write_text(json.dumps(json.loads(path.read_text()) | {"host_name": "../../host"}))
    (tmp_path / "a/b").mkdir(parents=True)
    before = set(tmp_path.rglob("*"))
    run(*writer, "out", path, cwd=tmp_path / "a/b")
    made = set(tmp_path.rglob("*")) - before
    assert all(one.is_relative_to(tmp_path / "a/b/out") for one in made)
    assert made


@pytest.mark.parametrize("target", names_in(ROOT / "tests/fuzz/inputs"))
def test_the_inputs_that_fuzzing_found_are_survived(target):
    program = BUILD / f"tests/fuzz/fuzz_{target}"
    execute([program, *(ROOT / "tests/fuzz/inputs" / target).iterdir()])
