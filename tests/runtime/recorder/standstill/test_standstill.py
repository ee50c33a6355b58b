"""The stack of a process that stands still, and the exception of one that fails."""

import time

import pytest

from recording import as_json, eventually, record, running
from support import run, summary

STUCK = """
import ctypes, signal
signal.signal(signal.SIGCHLD, lambda *_: os.abort())
def stuck():
    print("stuck")
    ctypes.PyDLL(None).read(0, ctypes.create_string_buffer(1), 1)
threading.Thread(target=time.sleep, args=(99,), daemon=True).start()
for _ in range(3): sw.step()
stuck()
sw.step()
try: os.wait()
except ChildProcessError: print("goes on")
input()
"""


def functions_in(status):
    return [frame["function"] for frame in status["ranks"][0]["stack"] or ()]


def test_status_gets_the_stack_with_the_gil_held_and_the_job_notices_nothing(tmp_path):
    with running(tmp_path, STUCK) as job:
        assert eventually(lambda: functions_in(as_json("status", tmp_path))) == [
            "stuck",
            "<module>",
        ]
        assert "Stack of rank 0" in run("status", tmp_path).stdout
        job.stdin.write("x")
        job.stdin.flush()
        assert job.stdout.readline() == "goes on\n"
        now = as_json("status", tmp_path)
        assert "stuck" not in functions_in(now)


@pytest.mark.timing
def test_it_leaves_its_stack_unasked(tmp_path):
    with running(tmp_path, STUCK):
        time.sleep(4)
    assert functions_in(as_json("status", tmp_path)) == ["stuck", "<module>"]


@pytest.mark.timing
def test_a_long_step_that_gets_on_is_not_copied(tmp_path):
    script = """
        import resource
        for _ in range(3): sw.step()
        def children(): return resource.getrusage(resource.RUSAGE_CHILDREN).ru_minflt
        before = children()
        for _ in range(35): sw.mark("batch"); time.sleep(0.1)
        assert children() == before
        time.sleep(3.5)
        assert children() > before
    """
    record(tmp_path, script)


@pytest.mark.timing
def test_a_healthy_job_is_not_asked(tmp_path):
    with running(tmp_path, "sw.step(); print(1)\nwhile True: sw.step(); time.sleep(0.01)"):
        time.sleep(1.2)
        status = as_json("status", tmp_path, "--check")
    assert (status["hang"], status["crash"], status["ranks"][0]["stack"]) == (None, None, None)
    assert not (tmp_path / ".stepwatch-control").exists()


FAILING = """
import multiprocessing
sys.excepthook = lambda *_: None
def on_start():
    sw.step(); raise MemoryError("no `room` \\x1b[2J\\nand more")
def as_spawn_does():
    try: on_start()
    except Exception: sys.exit(1)
"""


@pytest.mark.parametrize(
    "ending",
    [
        "on_start()",
        "multiprocessing.get_context('fork').Process(target=on_start).start()",
        "multiprocessing.get_context('fork').Process(target=as_spawn_does).start()",
    ],
)
def test_an_exception_is_kept_with_its_frames(tmp_path, ending):
    record(tmp_path, FAILING + ending, status=None)
    status = as_json("status", tmp_path, "--check", status=5)
    assert (status["crash"]["ranks"], functions_in(status)[0]) == ([0], "on_start")
    assert status["crash"]["exception"] == "MemoryError: no `room` \x1b[2J"
    assert "\x1b" not in run("status", tmp_path).stdout
    report = summary(tmp_path)
    assert report["verdict"]["status"] == "crash"
    assert [(row["kind"], row["share_of_step"]) for row in report["findings"]] == [("crash", None)]


def test_a_launcher_that_fails_leaves_no_recording(tmp_path):
    record(tmp_path, "raise KeyError", status=1)
    assert list(tmp_path.glob("*.stepwatch")) == []


def test_a_time_that_makes_no_sense_is_refused(tmp_path):
    assert "30s or 5m" in run("status", tmp_path, "--hang-after", "soon", status=2).stderr
