"""`--last N` gives what `--steps` gives for those steps."""

import pytest

from jobs import write_job
from recording import record
from support import column, figures, run, step, summary, write_trace


def test_of_traces(tmp_path):
    write_job(tmp_path, lambda rank, step: rank == 1 and step > 8 and {"mlp": 5000}, steps=16)
    numbers = sorted(set(column(summary(tmp_path)["steps"], "step")))
    last = summary(tmp_path, "--last=7")
    assert figures(last) == figures(summary(tmp_path, f"--steps={numbers[-7]}-"))
    assert column(last["stragglers"], "rank") == [1]


LONG_RUN = """
import threading
def load():
    for _ in range(30_000):
        with sw.range("load"): pass
with sw.range("epoch"):
    for number in range(3000):
        sw.step()
        for layer in range(40):
            with sw.range(f"layer{layer}"): pass
        if number % 1000 == 990:
            (thread := threading.Thread(target=load)).start()
            thread.join()
"""


@pytest.mark.parametrize("count", [1, 20, 1500, 9999])
def test_of_a_recording_of_many_chunks_and_threads(count, tmp_path):
    record(tmp_path, LONG_RUN)
    last = summary(tmp_path, f"--last={count}")
    assert figures(last) == figures(summary(tmp_path, f"--steps={max(3000 - count, 0)}-"))
    assert (len(last["steps"]), last["warnings"]) == (min(count, 3000), [])


def test_the_last_are_so_by_time(tmp_path):
    events = [step(number, 100 * place, 90) for place, number in enumerate([7, 8, 9, 0, 1])]
    report = summary(write_trace(tmp_path / "trace.json", events), "--last=3")
    assert column(report["steps"], "step") == [0, 1, 9]


def test_it_needs_steps_and_takes_no_other_choice_of_them(tmp_path):
    record(tmp_path, "sw.mark('here')")
    assert "no steps to select from" in run("summary", tmp_path, "--last=3", status=1).stderr
    assert (
        "either with --last" in run("summary", tmp_path, "--last=3", "--steps=1", status=2).stderr
    )
