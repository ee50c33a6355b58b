"""Recordings under kills, full disks, limits, forks and damage."""

import mmap
import random
import resource
import shutil
import signal
import struct
import subprocess

import pytest

from recording import (
    BLOCK,
    MIB,
    WRITER,
    as_json,
    codes,
    counts,
    eventually,
    execute,
    files_in,
    needs_namespaces,
    python,
    record,
    record_program,
    running,
)
from support import ENVIRONMENT, STEPWATCH, by_name, run, summary


def test_every_completed_range_survives_a_kill_at_any_moment(tmp_path):
    chance = random.Random(4)
    folder, counters = tmp_path / "run", tmp_path / "counters"
    for _ in range(100):
        counters.write_bytes(bytes(4096))
        with counters.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
            command = [STEPWATCH, "run", "-o", folder, WRITER, "until_killed", counters]
            with subprocess.Popen(command, env=ENVIRONMENT) as process:
                target = chance.choice([1, 100, 5000]) * chance.randint(1, 6)
                while sum(struct.unpack_from("4Q", view)) < target:
                    assert process.poll() is None
                process.kill()
            done = struct.unpack_from("4Q", view)

        report = summary(folder)
        assert codes(report) == {"unfinished_recording"}
        for thread, rounds in enumerate(done):
            outer = counts(report["ranges"]).get(f"outer{thread}", 0)
            inner = {
                len(row["name"]): row["count"]
                for row in report["ranges"]
                if row["domain"] == f"outer{thread}" and set(row["name"]) == {"x"}
            }
            total = sum(inner.values())
            assert rounds <= outer <= total <= rounds + 1
            assert inner == {n + 1: len(range(n, total, 40)) for n in range(min(total, 40))}
        assert all(row["host_ns"]["max"] < 60e9 for row in report["ranges"])
        assert len(report["open_ranges"]) <= 8
        shutil.rmtree(folder)


def test_the_file_of_a_running_job_is_readable(tmp_path):
    script = "sw.step(); sw.mark('a'); sw.step(); sw.range_push('b'); print(); input()"
    with running(tmp_path, script):
        report = summary(tmp_path)
    assert (counts(report["marks"]), len(report["steps"])) == ({"a": 1}, 1)
    assert [row["name"] for row in report["open_ranges"]] == ["b"]


def test_a_range_takes_under_nine_bytes(tmp_path):
    record_program(tmp_path, WRITER, "many", 1_000_000)
    assert counts(summary(tmp_path)["ranges"]) == {"whole": 1, "work": 1_000_000}
    (file,) = files_in(tmp_path)
    assert file.stat().st_size < 9 * 1_000_000
    assert file.stat().st_mode & 0o027 == 0


@pytest.mark.parametrize("mirror", ["0", "1"])
def test_max_size_drops_the_oldest_steps_and_says_so(tmp_path, mirror):
    record_program(
        tmp_path,
        *(WRITER, "many", 500_000),
        flags=["--max-size", "1MiB"],
        env={"STEPWATCH_MIRROR": mirror},
    )
    assert [file.stat().st_size for file in tmp_path.iterdir()] == [MIB]
    report = summary(tmp_path)
    steps = [row["step"] for row in report["steps"]]
    assert codes(report) == {"dropped_data"}
    assert steps == list(range(steps[0], 500))
    assert 100 < len(steps) < 125
    whole = by_name(report["ranges"])["whole"]
    assert whole["host_ns"]["sum"] > sum(row["host_ns"] for row in report["steps"][:-1])
    assert whole["self_ns"] is None
    kept = summary(tmp_path, "--steps", f"{steps[0]}-")
    assert counts(kept["ranges"]) == {"work": 1000 * len(steps)}


def test_names_count_towards_max_size(tmp_path):
    script = "for i in range(20_000): sw.mark(f'{i:0200}')"
    record(tmp_path, script, "--max-size", "1M")
    assert files_in(tmp_path)[0].stat().st_size == MIB
    numbers = sorted(int(row["name"]) for row in summary(tmp_path)["marks"])
    assert numbers == list(range(numbers[0], 20_000))
    assert len(numbers) > 3000


def test_more_threads_than_chunks_are_counted_and_not_harmed(tmp_path):
    script = """
        together = threading.Barrier(20)
        def work(): sw.mark("m"); together.wait()
        threads = [threading.Thread(target=work) for _ in range(20)]
        for thread in threads: thread.start()
    """
    record(tmp_path, script, "--max-size", "1MiB")
    report = summary(tmp_path)
    assert counts(report["marks"]) == {"m": 15}
    assert [(row["code"], row["count"]) for row in report["warnings"]] == [("too_many_threads", 5)]


@pytest.mark.parametrize("limit", [1000, 100_000, 1_000_000])
def test_a_file_size_limit_stops_recording_with_one_warning(tmp_path, limit):
    def set_limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    result = record_program(tmp_path, WRITER, "many", 500_000, preexec_fn=set_limit)
    assert result.stdout == "finished\n"
    assert result.stderr.count("\n") == result.stderr.count("File too large") == 1
    if limit == 1_000_000:
        report = summary(tmp_path)
        assert codes(report) == {"recording_failed"}
        assert counts(report["ranges"])["work"] > 100_000
        assert as_json("status", tmp_path)["ranks"][0]["state"] == "failed"
    elif limit == 1000:
        assert list(tmp_path.iterdir()) == []


@needs_namespaces
@pytest.mark.parametrize(
    ("mount", "mirror", "cause"),
    [
        ("size=1m", "0", "No space left on device"),
        ("size=1m", "1", "No space left on device"),
        ("ro", "0", "Read-only file system"),
    ],
)
def test_a_full_or_read_only_disk_never_harms_the_program(tmp_path, mount, mirror, cause):
    shell = f"mount -t tmpfs -o {mount} none {tmp_path} && exec {WRITER} many 500000"
    settings = {"STEPWATCH_DIR": tmp_path / "run", "STEPWATCH_MIRROR": mirror}
    result = execute(["unshare", "-rm", "sh", "-c", shell], env=settings)
    assert result.stdout == "finished\n"
    assert result.stderr.count("\n") == result.stderr.count(cause) == 1


def test_a_folder_that_cannot_be_made_only_warns(tmp_path):
    (tmp_path / "file").touch()
    folder = tmp_path / "file/run"
    script = "assert not sw.start(sys.argv[1]) and sw.range_push('a') == -1"
    assert f"cannot record into {folder}" in python(script, folder).stderr
    result = record_program(folder, WRITER, "many", 1000)
    assert (result.stdout, "without being recorded" in result.stderr) == ("finished\n", True)


def test_the_programs_own_descriptors_are_never_written_to(tmp_path):
    script = """
        os.close(0); os.close(1)
        sw.start(sys.argv[1] + "/run")
        assert os.open("/dev/null", os.O_RDONLY) == 0
        os.closerange(3, 100)
        for _ in range(10): os.open(sys.argv[1] + "/mine", os.O_RDWR | os.O_CREAT)
        for _ in range(50_000): sw.mark("m")
        sw.stop()
        for descriptor in range(3, 12): os.fstat(descriptor)
    """
    assert "the program closed the file" in python(script, tmp_path).stderr
    assert (tmp_path / "mine").read_bytes() == b""


def test_thousands_of_short_threads_share_a_few_chunks(tmp_path):
    record_program(tmp_path, WRITER, "short_threads")
    report = summary(tmp_path)
    assert counts(report["ranges"]) == {"brief": 5000}
    assert [row["name"] for row in report["open_ranges"]] == ["left open"]
    assert files_in(tmp_path)[0].stat().st_size < MIB


def test_calls_during_exit_are_recorded(tmp_path):
    record_program(tmp_path, WRITER, "during_exit")
    names = {"static destructor", "thread_local destructor", "key destructor"}
    assert counts(summary(tmp_path)["ranges"]) == dict.fromkeys(names, 1)


@pytest.mark.release_only
def test_our_threads_do_not_keep_a_process_alive(tmp_path):
    record_program(tmp_path, WRITER, "main_thread_exits", timeout=30)
    assert counts(summary(tmp_path)["marks"]) == {"main": 1}


def test_a_signal_handler_that_annotates_damages_nothing(tmp_path):
    record_program(tmp_path, WRITER, "in_signal_handlers")
    report = summary(tmp_path)
    assert counts(report["ranges"])["interrupted"] == 300_000
    assert (report["open_ranges"], report["warnings"]) == ([], [])


def test_a_forked_child_has_its_own_file_and_its_parents_rank_and_steps(tmp_path):
    script = """
        sw.start(sys.argv[1], rank=5)
        sw.step(); sw.range_push("parent")
        for child_records in (True, False):
            if os.fork() == 0:
                if child_records:
                    assert sw.range_pop() == -1
                    with sw.range("child"): pass
                os._exit(0)
            assert os.wait()[1] == 0
        assert sw.range_pop() == 0
    """
    python(script, tmp_path)
    report = summary(tmp_path, "--steps", "0")
    assert counts(report["ranges"]) == {"parent": 1, "child": 1}
    assert ([row["rank"] for row in report["ranks"]], report["warnings"]) == ([5], [])
    assert len(files_in(tmp_path)) == 2


def test_forking_beside_busy_threads_never_deadlocks(tmp_path):
    script = """
        def churn():
            while True: sw.stop(); sw.start(sys.argv[1] + "/parent"); sw.mark("m", "d")
        threading.Thread(target=churn, daemon=True).start()
        for _ in range(30):
            if os.fork() == 0:
                sw.stop(); sw.start(sys.argv[1] + "/child"); sw.mark("m", "e"); os._exit(0)
            assert os.wait()[1] == 0
        os._exit(0)
    """
    python(script, tmp_path)
    assert len(files_in(tmp_path / "child")) == 30


def test_recording_goes_on_after_exec(tmp_path):
    after = "import stepwatch; stepwatch.mark('after')"
    record(
        tmp_path, f'sw.mark("before"); os.execl(sys.executable, sys.executable, "-c", "{after}")'
    )
    assert counts(summary(tmp_path)["marks"]) == {"before": 1, "after": 1}
    assert as_json("status", tmp_path)["ranks"][0]["state"] == "exited"


def test_a_mirror_follows_a_running_job_and_tells_life_by_heartbeat(tmp_path):
    script = "sw.step(); sw.range_push('waiting'); print(); input()"
    with running(tmp_path, script, env={"STEPWATCH_MIRROR": "1"}):
        eventually(lambda: files_in(tmp_path) and files_in(tmp_path)[0].stat().st_size > BLOCK)
        eventually(
            lambda: "waiting" in execute([STEPWATCH, "status", tmp_path], status=None).stdout
        )
        # A copy is not of one instant, so the step may come with the next.
        eventually(lambda: as_json("status", tmp_path)["ranks"][0]["step"] is not None)
        (rank,) = as_json("status", tmp_path)["ranks"]
    assert (rank["alive"], rank["step"], rank["range"]) == (True, 0, "waiting")


@pytest.fixture
def recording(tmp_path):
    record_program(tmp_path, WRITER, "many", 20_000)
    return files_in(tmp_path)[0]


@pytest.mark.parametrize("size", [0, 5, 100, BLOCK - 1])
def test_a_recording_cut_in_its_header_is_a_clear_error(recording, size):
    recording.write_bytes(recording.read_bytes()[:size])
    for command in ("summary", "status", "memory"):
        error = run(command, recording.parent, status=1).stderr
        assert f"{recording}: a recording that is cut off within its header" in error


def test_a_recording_cut_later_gives_what_precedes_the_cut(recording):
    recording.write_bytes(recording.read_bytes()[: 2 * BLOCK + 1001])
    report = summary(recording, status=3)
    assert 7000 < counts(report["ranges"])["work"] < 8400
    assert "cut_short" in codes(report)


@pytest.mark.parametrize("filler", [b"\0", b"\xff"])
def test_a_damaged_chunk_costs_only_itself(recording, filler):
    data = recording.read_bytes()
    recording.write_bytes(data[: 2 * BLOCK] + filler * BLOCK + data[3 * BLOCK :])
    assert 11_000 < counts(summary(recording, status=3)["ranges"])["work"] < 13_000


def test_a_later_format_is_refused_by_name(recording):
    data = recording.read_bytes()
    recording.write_bytes(data[:8] + struct.pack("<I", 3) + data[12:])
    assert (
        "format 3, and this stepwatch reads up to 2" in run("summary", recording, status=1).stderr
    )


def test_a_recording_is_known_by_content_counted_once_and_never_overwritten(recording):
    shutil.copy(recording, recording.parent / "copy.bin")
    report = summary(recording.parent)
    assert (counts(report["ranges"])["work"], codes(report)) == (20_000, {"superseded_file"})
    for command in ("summary", "status"):
        assert "would be overwritten" in run(command, recording, "-o", recording, status=2).stderr
