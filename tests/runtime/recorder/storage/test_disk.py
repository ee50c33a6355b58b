"""What recordings take of a disk, and what becomes of them when a process ends or a file is cut."""

import shutil
import signal
from pathlib import Path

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
from support import STEPWATCH, summary

with_and_without_mirror = pytest.mark.parametrize("mirror", ["0", "1"])


def size_of(folder):
    return sum(file.stat().st_size for file in folder.iterdir())


def on_small_disk(folder, shell, **options):
    mount = f"mount -t tmpfs -o size=16m none {folder} && cd {folder}"
    return execute(["unshare", "-rm", "sh", "-ec", f"{mount}; {shell}"], **options)


@needs_namespaces
@with_and_without_mirror
@pytest.mark.parametrize("ranks", [1, 4])
def test_the_job_still_has_room_for_its_checkpoint(tmp_path, mirror, ranks):
    rank = f"RANK=$((r - 1)) {WRITER} many {2_400_000 // ranks} >&2"
    job = f"for r in $(seq {ranks}); do {rank} & done; wait"
    result = on_small_disk(
        tmp_path,
        f"{STEPWATCH} run -o run -- sh -c '{job}'; head -c 13M /dev/zero >checkpoint; "
        f"{STEPWATCH} summary run --steps {2400 // ranks - 1} --format csv",
        env={"STEPWATCH_MIRROR": mirror, "WORLD_SIZE": ranks},
    )
    assert f"work,{1000 * ranks}," in result.stdout
    assert result.stderr.count("drops its oldest data early") == ranks
    assert "dropped_data" in result.stderr


@needs_namespaces
def test_job_after_job_leaves_the_last_of_the_disk(tmp_path):
    shell = f"""head -c 14M /dev/zero >data
        for _ in $(seq 12); do {STEPWATCH} run -o run -- {WRITER} many 100000; done
        head -c 1M /dev/zero >checkpoint"""
    assert on_small_disk(tmp_path, shell).stdout == "finished\n" * 12


WORKERS = """
    import subprocess
    def forked(number):
        if os.fork() == 0: sw.mark(str(number)); os._exit(0)
        os.wait()
    def spawned(number):
        subprocess.run([sys.executable, "-Sc", f"import stepwatch; stepwatch.mark('{number}')"],
                       env=os.environ | {"PYTHONPATH": os.path.dirname(sw.__path__[0])})
"""


@with_and_without_mirror
@pytest.mark.parametrize("parent_steps", [True, False])
@pytest.mark.parametrize("kind", ["forked", "spawned"])
def test_max_size_bounds_a_rank_with_its_helpers(tmp_path, kind, parent_steps, mirror):
    script = f"""{WORKERS}
    for number in range(20):
        if {parent_steps}: sw.step()
        {kind}(number)
    """
    result = record(tmp_path, script, "--max-size", "1MiB", env={"STEPWATCH_MIRROR": mirror})
    assert (result.stderr, MIB / 2 < size_of(tmp_path) <= MIB) == ("", True)
    report = summary(tmp_path)
    kept = sorted(int(name) for name in counts(report["marks"]))
    assert kept == list(range(kept[0], 20))
    assert (len(report["steps"]), codes(report)) == (20 * parent_steps, {"dropped_data"})
    assert f"all of {kept[0]} helpers" in report["warnings"][0]["message"]


@pytest.mark.parametrize("size", [1, 8])
def test_the_bound_holds_for_helpers_that_come_late_and_at_once(tmp_path, size):
    script = """
        sw.step()
        for i in range(10_000): sw.mark(f"{i:01000}")
        held, released = os.pipe()
        for _ in range(12):
            ready, done = os.pipe()
            if os.fork() == 0:
                os.close(released); sw.mark("helper"); os.close(done); os.read(held, 1); os._exit(0)
            os.close(done); os.read(ready, 1)
        os.close(released)
        for _ in range(12): os.wait()
    """
    result = record(tmp_path, script, "--max-size", f"{size}MiB")
    assert size_of(tmp_path) == size * MIB
    assert result.stderr.count("\n") == result.stderr.count("all of --max-size") == 1
    report = summary(tmp_path, "--name", "helper")
    assert counts(report["marks"]) == ({"helper": 8} if size == 8 else {})
    assert f"all of {4 if size == 8 else 12} helpers" in report["warnings"][-1]["message"]


def test_each_rank_and_attempt_has_a_size_of_its_own(tmp_path):
    job = f"for rank in 0 1 0 1; do RANK=$rank {WRITER} many 200000; done"
    record_program(tmp_path, "sh", "-c", job, flags=["--max-size", "1MiB"])
    assert [file.stat().st_size for file in files_in(tmp_path)] == [MIB] * 4


def test_processes_that_learn_their_ranks_late_do_not_share_a_size(tmp_path):
    script = """
        import multiprocessing
        together = multiprocessing.Barrier(10)
        def work(rank):
            sw.mark("early"); together.wait()
            sw.set_rank(rank, 10); sw.step(); sw.mark("late")
        for rank in range(10):
            multiprocessing.get_context("fork").Process(target=work, args=[rank]).start()
    """
    record(tmp_path, script, "--max-size", "1MiB")
    assert counts(summary(tmp_path)["marks"])["late"] == 10


@with_and_without_mirror
@pytest.mark.parametrize("method", ["fork", "forkserver"])
def test_ranks_that_multiprocessing_forks_lose_nothing_and_exit(tmp_path, method, mirror):
    (tmp_path / "job.py").write_text(f"""
import multiprocessing, sys, stepwatch as sw
def work(rank):
    sw.start(sys.argv[1], rank=rank)
    for _ in range(5): sw.step()
    sys.exit(rank)
if __name__ == "__main__":
    for rank in (0, 1):
        multiprocessing.get_context("{method}").Process(target=work, args=[rank]).start()
""")
    launch = "os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
    python(launch, tmp_path / "job.py", tmp_path / "run", env={"STEPWATCH_MIRROR": mirror})
    report = summary(tmp_path / "run")
    assert ([row["steps"] for row in report["totals"]], report["warnings"]) == ([5, 4], [])
    ranks = as_json("status", tmp_path / "run")["ranks"]
    assert [(row["state"], row["exit_status"]) for row in ranks] == [("exited", 0), ("exited", 1)]


@pytest.mark.parametrize("parent", ["sw.step()", "pass"])
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_mirror_has_all_that_a_pools_terminated_workers_did(tmp_path, parent, method):
    script = f"""
        import multiprocessing
        {parent}
        work = "import stepwatch as sw\\nfor _ in range(5000): sw.mark('m')"
        for _ in range(2):
            with multiprocessing.get_context("{method}").Pool(2) as pool:
                pool.map(exec, [work] * 4)
    """
    local = tmp_path / "local"
    local.mkdir()
    record(tmp_path / "run", script, env={"STEPWATCH_MIRROR": 1, "TMPDIR": local})
    assert counts(summary(tmp_path / "run")["marks"]) == {"m": 40_000}
    assert list(local.iterdir()) == []


def test_a_mirror_has_all_of_a_child_that_is_killed(tmp_path):
    script = """
        if os.fork() == 0:
            sw.mark("m"); time.sleep(0.3)
            for _ in range(50_000): sw.mark("m")
            os.kill(os.getpid(), 9)
        os.wait()
    """
    record(tmp_path, script, env={"STEPWATCH_MIRROR": 1})
    assert counts(summary(tmp_path)["marks"]) == {"m": 50_001}


CUT = """
    import faulthandler, glob, signal
    def cut(size):
        for path in glob.glob(os.environ["STEPWATCH_DIR"] + "/*"): os.truncate(path, size)
        for _ in range(50_000): sw.step(); sw.range_end(sw.range_start("r"))
"""


@pytest.mark.parametrize("size", [0, 100, BLOCK, BLOCK + 5000])
def test_truncating_a_live_recording_only_ends_the_recording(tmp_path, size):
    result = record(tmp_path, f"{CUT}\n    sw.step(); cut({size}); print(sw.is_recording())")
    assert result.stdout == "False\n"
    assert result.stderr.count("\n") == result.stderr.count("was truncated") == 1
    assert result.stderr.endswith("has stopped: the file was truncated\n")
    assert size_of(tmp_path) == size


@pytest.mark.release_only
@pytest.mark.parametrize(
    "before",
    [
        "faulthandler.enable(); sw.step()",
        "sw.step(); faulthandler.enable()",
        "sw.step(); signal.signal(signal.SIGBUS, lambda *_: os.abort()); time.sleep(0.5)",
        "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()); sw.step()",
    ],
)
def test_truncation_is_survived_whatever_the_program_does_with_sigbus(tmp_path, before):
    assert "was truncated" in record(tmp_path, f"{CUT}\n    {before}; cut(0)").stderr


@with_and_without_mirror
def test_truncation_does_not_kill_a_job_that_is_idle(tmp_path, mirror):
    script = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGBUS])\n"
    script += "sw.step(); print()\nwhile sw.is_recording(): time.sleep(0.01)"
    with running(tmp_path, script, env={"STEPWATCH_MIRROR": mirror}) as process:
        eventually(lambda: files_in(tmp_path) and files_in(tmp_path)[0].stat().st_size > BLOCK)
        files_in(tmp_path)[0].write_bytes(b"")
        assert process.wait(30) == 0


@pytest.mark.release_only
@pytest.mark.parametrize("handler", ["pass", "faulthandler.enable(); time.sleep(0.2)"])
@pytest.mark.parametrize("fault", ["file.truncate(0); view[0]", "os.kill(os.getpid(), 7)"])
def test_the_programs_own_sigbus_goes_where_it_would_have(tmp_path, handler, fault):
    script = f"""
        import faulthandler, mmap, resource, tempfile
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        sw.step(); {handler}
        file = tempfile.TemporaryFile(); file.truncate(1); view = mmap.mmap(file.fileno(), 1)
        {fault}; time.sleep(30)
    """
    result = record(tmp_path, script, status=-signal.SIGBUS)
    assert result.stderr.count("Fatal Python error: Bus error") == (handler != "pass")


@pytest.mark.timing
def test_no_other_thread_runs_on_once_one_has_called_os_exit(tmp_path):
    script = """
        sw.step(); failed = threading.Event()
        threading.Thread(target=lambda: (failed.set(), os._exit(3))).start()
        failed.wait(); os.write(1, b"ran on")
    """
    assert record(tmp_path, script, status=3, env={"STEPWATCH_MIRROR": 1}).stdout == ""


def test_a_mirrors_local_disk_is_not_shared_out_among_the_ranks_of_other_hosts(tmp_path):
    local = Path("/dev/shm")
    # So many that each would get 1 MiB of the local disk.
    ranks = shutil.disk_usage(local).free // 9 // MIB
    if shutil.disk_usage(tmp_path).free < 2.5 * shutil.disk_usage(local).free:
        pytest.skip("it needs a folder with much more room than /dev/shm")
    script = "[sw.mark('x' * 200 + str(number)) for number in range(7000)]"
    env = {"STEPWATCH_MIRROR": 1, "TMPDIR": local, "RANK": 0, "WORLD_SIZE": ranks}
    assert record(tmp_path, script, env=env).stderr == ""
    assert files_in(tmp_path)[0].stat().st_size > 1.2 * MIB
