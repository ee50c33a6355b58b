"""Recoveries in the log, `summary` and `status`."""

import re
import sys

import pytest

import stepwatch.torch
from guarded_job import STEPS, Strike, digests, train, unfaulted
from ranks import on_ranks
from recording import as_json, execute, record
from support import ROOT, run, summary

pytestmark = pytest.mark.release_only


def watched(folder, *strikes):
    stepwatch.torch.watch(folder)
    result = train(*strikes)
    stepwatch.stop()
    return result


def test_a_watched_job_keeps_its_steps_and_shows_its_recoveries(tmp_path):
    strikes = Strike(1, 1, "in backward"), Strike(2, 1, "in forward"), Strike(0, 3, "in update")
    results = on_ranks(watched, tmp_path, *strikes, env={"STEPWATCH_RUN_ID": "one"})
    assert digests(results) == unfaulted()

    report = summary(tmp_path)
    assert [(row["rank"], row["step"]) for row in report["steps"]] == [
        (rank, step) for rank in range(3) for step in range(STEPS)
    ]
    assert not {1, 3} & {stall["step"] for stall in report["stalls"]}
    assert (report["open_ranges"], report["warnings"]) == ([], [])
    assert (
        report["recoveries"]
        == as_json("status", tmp_path)["recoveries"]
        == [
            {
                "step": one.step,
                "rank": rank,
                "cause": "uce",
                "outcome": one.outcome,
                "reason": None,
                "cost_ns": pytest.approx(one.seconds * 1e9),
                "bytes": one.bytes,
            }
            for one in results[0].recoveries
            for rank in one.ranks
        ]
    )
    assert [row["step"] for row in summary(tmp_path, "--steps", "2-4")["recoveries"]] == [3]
    for command in "summary", "status":
        assert re.search(r"uce +0 +3 +rolled_forward +[\d.]+ ms", run(command, tmp_path).stdout)


def test_a_loss_that_all_survivors_record_is_shown_once(tmp_path):
    on_ranks(
        watched, tmp_path, Strike(1, 2, "after forward", "kill"), env={"STEPWATCH_RUN_ID": "one"}
    )
    rows = as_json("status", tmp_path)["recoveries"]
    assert [(row["step"], row["rank"], row["reason"]) for row in rows] == [(2, 1, "process_lost")]


def test_a_process_keeps_its_latest_32_as_text(tmp_path):
    record(
        tmp_path,
        """
        sw.step()
        for n in range(40):
            sw._recorder.report_recovery(n, n, 0, 5, 0, "\\x1b[31m" + "é" * 30, "redone", None)
    """,
    )
    assert [row["step"] for row in summary(tmp_path)["recoveries"]] == list(range(8, 40))
    assert "\x1b" not in run("status", tmp_path).stdout


@pytest.mark.slow
def test_the_example():
    result = execute([sys.executable, ROOT / "examples/drill.py"])
    (line,) = [line for line in result.stderr.splitlines() if line.startswith("stepwatch:")]
    assert re.fullmatch(
        r"stepwatch: step 20: drill on rank 1: copied .* from ranks 0, 2 .* ms", line
    )
    assert "bit-identical" in result.stdout
