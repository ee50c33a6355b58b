"""The job's exceptions reach the job, also if they strike inside the recorder."""

import textwrap

import pytest

from recording import PROGRAMS, counts, record
from support import ROOT, summary, warnings_of

# An annotation needs no more of PyTorch than a module of that name.
ON_ASCEND = f"""
    import signal, types
    sys.modules["torch"] = types.ModuleType("torch")
    sys.path.append({str(ROOT / "tests/stand_ins")!r})
    from torch_npu import launch, npu, queue
    stream = npu.current_stream()
    def fail(): queue.state = "ERROR_EXIT"
"""
# In each, the recorder is the first to join the queue after `fail()`.
ANNOTATIONS = {
    "mark": "fail(); sw.mark('a', stream=stream)",
    "range_push": "fail(); sw.range_push('a', stream=stream)",
    "range_pop": "sw.range_push('a', stream=stream); fail(); sw.range_pop()",
    "range_start": "fail(); sw.range_start('a', stream=stream)",
    "range_end": "token = sw.range_start('a', stream=stream); fail(); sw.range_end(token)",
    "collective_start": "fail(); sw.collective_start('a', stream)",
    "entering": "fail(); sw.range('a', stream=stream)(print)()",
    "leaving": "sw.range('a', stream=stream)(fail)()",
    "mstx": "fail(); sw.mstx.range_push('a', stream)",
}
# How each is installed, and the exception that it raises.
HANDLERS = {
    "sys.exit": ("lambda *_: sys.exit(7)", "SystemExit"),
    "Ctrl-C": ("signal.default_int_handler", "KeyboardInterrupt"),
    "one that uninstalls itself": ("once", "TimeoutError"),
    "one that deletes its arguments": ("functools.partial(tidy, 0)", "TimeoutError"),
}
SIGNALS = """
    import functools, signal
    def once(number, frame): signal.signal(number, signal.SIG_IGN); raise TimeoutError
    def tidy(extra, number, frame): del number, frame; raise TimeoutError
    def strike(*_): signal.raise_signal(signal.SIGUSR1)
"""


def outcome(folder, setup, statement):
    """What the statement raises. The script goes on after it."""
    script = f"""
        try: {statement}
        except BaseException as error: print(type(error).__name__, error)
    """
    result = record(
        folder,
        textwrap.dedent(setup) + textwrap.dedent(script),
        env={"LD_LIBRARY_PATH": PROGRAMS / "acl"},
    )
    assert result.stderr == ""
    return result.stdout.strip()


@pytest.mark.parametrize("call", ANNOTATIONS)
def test_an_annotation_raises_the_only_report_of_a_failed_operator(tmp_path, call):
    raised = outcome(tmp_path, ON_ASCEND + "    sw.range('before')(int)()", ANNOTATIONS[call])
    assert raised == "RuntimeError The Inner error is reported as above."
    assert summary(tmp_path)["open_ranges"] == []


@pytest.mark.parametrize("state", ["UCE_EXIT", "STOP_EXIT"])
def test_an_error_that_lasts_is_left_to_the_jobs_own_call(tmp_path, state):
    setup = f"""{ON_ASCEND}
    @sw.range("a", stream=stream)
    def work():
        queue.state = "{state}"
        raise KeyError("the job's")
    """
    assert outcome(tmp_path, setup, "work()") == 'KeyError "the job\'s"'
    report = summary(tmp_path)
    assert counts(report["ranges"]) == {"a": 1}
    assert "no_device_time" in warnings_of(report)


def test_giving_up_an_event_does_not_use_up_the_report(tmp_path):
    setup = f"""{ON_ASCEND}
    has_run, was_asked = threading.Event(), threading.Event()
    def query(_): has_run.wait(); fail(); was_asked.set(); raise RuntimeError
    npu.Event.query = query
    sw.mark("a", stream=stream); npu.synchronize(); has_run.set(); was_asked.wait(); sw.stop()
    """
    assert outcome(tmp_path, setup, "launch(1)").startswith("RuntimeError The Inner error")


@pytest.mark.parametrize("handler", HANDLERS)
@pytest.mark.parametrize(
    "statement",
    [
        "queue.before_enqueue = strike; sw.mark('a', stream=stream)",
        "type(stream).device = property(strike); sw.mstx.mark('a', stream)",
        "sw.subscribe(strike); time.sleep(0)",
        "sys.stderr = types.SimpleNamespace(write=strike, flush=int); sw.mstx.mark('')",
    ],
    ids=["event", "mstx", "hook", "warning"],
)
def test_what_a_signal_handler_raises_inside_the_recorder_gets_out(tmp_path, handler, statement):
    installed, exception = HANDLERS[handler]
    setup = f"{ON_ASCEND}{SIGNALS}    signal.signal(signal.SIGUSR1, {installed})"
    assert outcome(tmp_path, setup, statement).split()[:1] == [exception]
