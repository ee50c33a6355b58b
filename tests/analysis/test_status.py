"""`stepwatch status` on live, hung and dead jobs."""

import contextlib
import signal

from recording import BLOCK, as_json, codes, eventually, files_in, record, running
from support import run

WAITING = """
    sw.range_push("train")
    sw.step(812)
    with sw.range(os.environ["WHERE"]): print(); input()
"""


@contextlib.contextmanager
def job(folder, places, world_size=None):
    with contextlib.ExitStack() as stack:
        common = {"STEPWATCH_RUN_ID": "job", "WORLD_SIZE": world_size or len(places)}
        yield [
            stack.enter_context(running(folder, WAITING, env=common | {"RANK": rank, "WHERE": at}))
            for rank, at in enumerate(places)
        ]


def groups_of(folder, *flags):
    groups = as_json("status", folder, *flags)["groups"]
    return [(row["ranks"], row["state"], row["step"], row["range"]) for row in groups]


def test_the_odd_rank_comes_first(tmp_path):
    with job(tmp_path, ["all_reduce", "all_reduce", "data", "all_reduce"]):
        assert groups_of(tmp_path) == [
            ([2], "running", 812, "data"),
            ([0, 1, 3], "running", 812, "all_reduce"),
        ]
        lines = run("status", tmp_path).stdout.splitlines()
        earlier, later = (as_json("status", tmp_path)["ranks"][2] for _ in range(2))
    assert lines[0].startswith("Rank 2 has been in `data` for ")
    assert lines[1].startswith("3 ranks (0-1,3) have been in `all_reduce` for ")
    assert "train > data" in lines[5]
    assert earlier["alive"] is True
    assert 0 < earlier["range_ns"] < later["range_ns"] <= later["step_ns"]


def test_of_two_ranks_the_one_that_does_not_wait_is_odd(tmp_path):
    with job(tmp_path, ["barrier", "data"]):
        assert [group[3] for group in groups_of(tmp_path)] == ["data", "barrier"]


def test_a_killed_rank_is_dead_where_it_was_and_a_missing_one_is_named(tmp_path):
    with job(tmp_path, ["a", "b", "a"], world_size=6) as ranks:
        ranks[1].kill()
        ranks[1].wait()
        assert groups_of(tmp_path) == [
            ([1], "dead", 812, "b"),
            ([0, 2], "running", 812, "a"),
            ([3, 4, 5], "missing", None, None),
        ]
        assert groups_of(tmp_path, "--ranks", "0") == [([0], "running", 812, "a")]
    earlier, later = (as_json("status", tmp_path)["ranks"][1] for _ in range(2))
    assert (earlier["alive"], earlier["range_ns"]) == (False, later["range_ns"])


def test_a_stopped_process_is_suspended(tmp_path):
    with job(tmp_path, ["a"]) as (process,):
        process.send_signal(signal.SIGSTOP)
        eventually(lambda: groups_of(tmp_path) == [([0], "suspended", 812, "a")])


def test_a_child_does_not_keep_its_dead_parent_alive(tmp_path):
    script = """
        sw.step()
        if os.fork() == 0:
            with sw.range("worker"): print(); sys.stdin.read()
            os._exit(0)
        time.sleep(60)
    """
    with running(tmp_path, script) as process:
        process.kill()
        process.wait()
        status = as_json("status", tmp_path)
    assert (status["ranks"][0]["state"], status["ranks"][0]["process"]) == ("dead", process.pid)
    assert [row["name"] for row in status["open_ranges"]] == ["worker"]


def test_an_exit_shows_its_status_and_a_stop_no_guess(tmp_path):
    record(tmp_path / "exit", "sw.step(9); sys.exit(3)", status=3)
    assert "Rank 0 exited with status 3 at step 9" in run("status", tmp_path / "exit").stdout
    assert as_json("status", tmp_path / "exit", "--check", status=5)["crash"]["ranks"] == [0]
    record(tmp_path / "stop", "sw.step(); sw.stop()")
    (rank,) = as_json("status", tmp_path / "stop")["ranks"]
    assert (rank["state"], rank["alive"], rank["exit_status"]) == ("stopped", None, None)


def test_only_the_tail_is_read_and_it_knows_what_is_open(tmp_path):
    script = """
        sw.step(); sw.range_push("pushed"); sw.range_start("started", "io")
        early, late = sw.range_start("ended early"), sw.range_start("ended late")
        def elsewhere(token):
            thread = threading.Thread(target=lambda: (sw.range_push("gone"), sw.range_end(token)))
            thread.start()
            while os.path.exists(f"/proc/self/task/{thread.native_id}"): time.sleep(0.001)
        elsewhere(early)
        for _ in range(100_000):
            with sw.range("brief"): pass
        elsewhere(late)
        sw.range_push("innermost"); print(); input()
    """
    with running(tmp_path, script):
        pass
    (file,) = files_in(tmp_path)
    data = bytearray(file.read_bytes())
    for chunk in (1, *range(3, len(data) // BLOCK - 1)):
        data[chunk * BLOCK : (chunk + 1) * BLOCK] = b"\xff" * BLOCK
    file.write_bytes(data)
    status = as_json("status", tmp_path)
    assert [row["name"] for row in status["open_ranges"]] == ["pushed", "started", "innermost"]
    assert status["warnings"] == []


def test_leaked_ranges_do_not_hide_the_innermost(tmp_path):
    script = """
        for _ in range(1000): sw.range_start("leak")
        sw.range_push("innermost")
        for _ in range(50_000): sw.mark("m")
    """
    record(tmp_path, script)
    assert groups_of(tmp_path) == [([0], "exited", None, "innermost")]


def test_a_busy_job_with_a_small_file_can_be_watched(tmp_path):
    script = """
        sw.range_push("outer"); print()
        while True:
            sw.step()
            for _ in range(1000): sw.mark("m")
            time.sleep(0.001)
    """
    with running(tmp_path, script, "--max-size", "1MiB"):
        steps = []
        eventually(lambda: steps.append(groups_of(tmp_path)[0]) or (steps[-1][2] or 0) > 600)
    assert {(state, name) for _, state, _, name in steps} == {("running", "outer")}


def test_a_database_that_cannot_be_opened_is_no_loss_to_commands_that_would_not_read_it(tmp_path):
    record(tmp_path, "sw.step(); sw.region_register(8, 64)")
    (tmp_path / "metrics.db").write_bytes(b"SQLite format 3\0 and no more")
    assert as_json("status", tmp_path)["warnings"] == as_json("memory", tmp_path)["warnings"] == []
    assert codes(as_json("summary", tmp_path, status=3)) == {"unreadable_file"}
