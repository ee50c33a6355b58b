"""`stepwatch control`, and what a change of level does to a recording."""

import signal

from recording import as_json, codes, counts, eventually, files_in, record, running
from support import query, run, summary

# Runs each line that it is sent, and answers with the level.
OBEDIENT = """
    def work():
        with sw.range("work"): sw.report_launch("k", sw.now(), sw.now(), blocks=1)
    sw.mark("ready"); print()
    for line in sys.stdin: exec(line); print(sw.level())
"""


def ask(process, line="pass"):
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def finish(process):
    process.stdin.close()
    assert process.wait() == 0


def test_every_level_is_reached_and_left_again(tmp_path):
    with running(tmp_path, OBEDIENT, "--level", "off") as process:
        assert ask(process, "work()") == "off"
        for level in ("l1", "l0", "off", "ranges"):
            assert (
                run("control", tmp_path, "--level", level).stdout == f"Level {level} on rank 0.\n"
            )
            assert (
                ask(process, "work()") == as_json("status", tmp_path)["ranks"][0]["level"] == level
            )
        finish(process)
    report = summary(tmp_path)
    assert (counts(report["ranges"]), report["marks"]) == ({"work": 3}, [])
    assert [report[table][0]["count"] for table in ("launches", "launch_shapes")] == [2, 1]


def test_only_the_ranks_named_follow_and_no_request_hides_another(tmp_path):
    def rank(number):
        return running(tmp_path, OBEDIENT, env={"RANK": number, "STEPWATCH_RUN_ID": "job"})

    with rank(0) as first, rank(1) as second, rank(2) as third:
        second.send_signal(signal.SIGSTOP)
        assert "no_answer" in run("control", tmp_path, "--level", "l0", "--ranks", "1").stderr
        assert "rank 9" in run("control", tmp_path, "--level", "l1", "--ranks", "2,9").stderr
        second.send_signal(signal.SIGCONT)
        eventually(lambda: ask(second) == "l0")
        assert (ask(first), ask(third)) == ("ranges", "l1")
        assert (
            "none of the ranks"
            in run("control", tmp_path, "--level", "l0", "--ranks", "7", status=1).stderr
        )


def test_a_window_covers_whole_steps_and_then_goes_back(tmp_path):
    folder = tmp_path / "run"
    with running(folder, OBEDIENT, "--level", "l0") as process:
        ask(process, "sw.step()")
        run("control", folder, "--level", "l1", "--steps", "2")
        assert ask(process, "work()") == "l0"
        assert [ask(process, "sw.step(); work()") for _ in range(3)] == ["l1", "l1", "l0"]
        run("control", folder, "--level", "off", "--steps", "2")
        assert [ask(process, "sw.step(); work()") for _ in range(3)] == ["off", "off", "l0"]
        finish(process)
    report = summary(folder)
    assert [row["step"] for row in report["steps"]] == [0, 1, 2, 3, 6]
    assert summary(folder, "--steps", "1-2")["launch_shapes"] == report["launch_shapes"] != []


def test_going_off_inside_a_range_pairs_no_wrong_ends_and_keeps_the_step_numbers(tmp_path):
    script = """
        sw.step(); sw.step()
        sw.range_push("outer"); sw.range_push("popped while off")
        lost, kept = sw.range_start("ended while off"), sw.range_start("spans the pause")
        sw.set_level("off")
        assert sw.range_pop() == sw.range_push("pushed while off") == -1
        sw.range_end(lost); sw.step()
        sw.set_level("ranges")
        assert sw.range_pop() == sw.range_pop() == -1
        sw.range_end(kept)
        with sw.range("in no step"): pass
        sw.step()
        with sw.range("afterwards"): pass
    """
    record(tmp_path / "run", script)
    report = summary(tmp_path / "run")
    assert [row["step"] for row in report["steps"]] == [0, 3]
    assert (report["open_ranges"], codes(report)) == ([], {"interrupted_range"})
    assert as_json("status", tmp_path / "run")["open_ranges"] == []
    run("summary", tmp_path / "run", "-o", tmp_path / "out.db")
    rows = query(tmp_path / "out.db", "SELECT name, step FROM step_ranges")
    assert {row["name"]: row["step"] for row in rows} == {
        "spans the pause": 1,
        "in no step": None,
        "afterwards": 3,
    }


def test_a_subscriber_hears_each_change_until_it_cancels_or_fails(tmp_path):
    with running(tmp_path, OBEDIENT) as process:
        ask(process, "heard = []; subscription = sw.subscribe(heard.append); sw.subscribe(int)")
        for level in ("l1", "l1", "off"):
            run("control", tmp_path, "--level", level)
        ask(process, "subscription.cancel(); sw.set_level('l0')")
        assert ask(process, "print(*heard, end=' | ')") == "ranges l1 off | l0"
        finish(process)


def test_a_subscriber_neither_holds_up_another_nor_swallows_an_exit(tmp_path):
    script = """
        entered, released = threading.Event(), threading.Event()
        sw.subscribe(lambda level: level == "l0" and (entered.set(), released.wait()))
        changer = threading.Thread(target=sw.set_level, args=("l0",))
        changer.start(); entered.wait()
        sw.subscribe(lambda level: level == "l1" and sys.exit(9))
        released.set(); changer.join()
        sw.set_level("l1")
        for _ in range(1000): time.sleep(0.001)
    """
    record(tmp_path, script, status=9)


def test_a_forked_child_follows_too(tmp_path):
    script = """
        sw.mark("parent")
        if os.fork() == 0:
            sw.mark("child"); print(); input(); print(sw.level()); os._exit(0)
        os.wait()
    """
    with running(tmp_path, script) as process:
        run("control", tmp_path, "--level", "l0")
        assert ask(process) == "l0"


def test_a_request_is_not_for_the_next_job_and_nonsense_for_none(tmp_path):
    with running(tmp_path, OBEDIENT) as process:
        run("control", tmp_path, "--level", "l1")
    assert "no process is recording" in run("control", tmp_path, "--level", "l0", status=1).stderr
    with running(tmp_path, OBEDIENT) as process:
        with (tmp_path / ".stepwatch-control").open("ab") as file:
            file.write(b"\xff\0\nlevel=l9\nlevel=l0 ranks=x\nlevel=l0 steps=-1\n")
        run("control", tmp_path, "--level", "off", "--steps", "1")
        assert ask(process) == "ranges"


def test_it_reaches_a_job_on_a_network_file_system(tmp_path):
    with running(tmp_path, OBEDIENT, env={"STEPWATCH_MIRROR": 1}) as process:
        eventually(lambda: files_in(tmp_path))
        assert run("control", tmp_path, "--level", "l0").stderr == ""
        assert ask(process) == "l0"
