"""`export --to ascend-db`, as msprof-analyze and we read it."""

import subprocess

import pytest

from jobs import slow, write_job
from recording import record
from support import (
    ROOT,
    SHARED,
    annotation,
    database_of,
    kernel,
    needs_shared,
    query,
    run,
    simple_events,
    step,
    summary,
    sums,
    write_trace,
)

MSPROF_ANALYZE = ROOT / "build/peers/bin/msprof-analyze"
RESULTS = "cluster_analysis_output/cluster_analysis.db"
ANNOTATED = """
    for number in range(3):
        sw.step()
        with sw.range("forward", domain="model"):
            for _ in range(2):
                with sw.range("layer"): time.sleep(0.001)
        sw.range_end(sw.range_start("load"))
        sw.mark("pair_start"); sw.mark("seen"); sw.mark("pair_stop")
    """


def export(tmp_path, source, *options):
    run("export", source, "--to", "ascend-db", "-o", tmp_path / "db", *options)
    return tmp_path / "db"


def recorded(folder):
    for rank in range(2):
        record(folder, ANNOTATED, env={"RANK": rank, "STEPWATCH_RUN_ID": "one"})
    return folder


def traced(folder):
    return write_job(folder, slow([2], "mlp", 3000), ranks=5, noise=0.01, collective="nccl")


def theirs_and_ours(tmp_path, folder, recipe):
    theirs, ours = tmp_path / "theirs", tmp_path / "ours"
    theirs.mkdir()
    command = [MSPROF_ANALYZE, "cluster", "-m", recipe, "-d", folder, "-o", theirs, "--force"]
    subprocess.run(command, check=True, capture_output=True)
    run("cluster", "-m", recipe, "-d", folder, "-o", ours, "--mstx_form", "current")
    return theirs / RESULTS, ours / RESULTS


def test_every_range_is_of_type_2_and_every_mark_of_type_3(tmp_path):
    folder = export(tmp_path, recorded(tmp_path / "run"))
    sql = "SELECT DISTINCT value, eventType FROM MSTX_EVENTS JOIN STRING_IDS ON id = message"
    types = {row["value"]: row["eventType"] for row in query(database_of(folder, 1), sql)}
    assert types == {"forward": 2, "layer": 2, "load": 2, "pair": 2, "seen": 3}


@pytest.mark.parametrize("make", [recorded, traced])
def test_our_summary_of_it_has_the_same_totals(tmp_path, make):
    source = make(tmp_path / "source")
    before, after = summary(source), summary(export(tmp_path, source))
    for field in ("host_ns", "self_ns", "device_ns", "device_busy_ns"):
        assert sums(after["ranges"], field) == sums(before["ranges"], field)
    finished = {(row["rank"], row["step"]) for row in before["steps"]}
    assert [r for r in after["steps"] if (r["rank"], r["step"]) in finished] == before["steps"]
    assert (after["marks"], after["stragglers"]) == (before["marks"], before["stragglers"])


def test_a_rank_that_msprof_analyze_would_fail_on_is_named(tmp_path):
    for rank, launched in enumerate((6, 50)):
        write_trace(
            tmp_path / f"job/{rank}.json", [*simple_events(), *kernel("k", launched, 60, 1)], rank
        )
    warning = run(
        "export", tmp_path / "job", "--to=ascend-db", "-o", tmp_path / "db"
    ).stderr.splitlines()[-1]
    assert (warning.startswith("warning [unlinked_ranges]:"), warning.endswith(": rank 1")) == (
        True,
        True,
    )


def test_an_empty_folder_is_filled_and_not_replaced(tmp_path):
    (tmp_path / "db").mkdir()
    before = (tmp_path / "db").stat().st_ino
    folder = export(tmp_path, write_trace(tmp_path / "t.json", simple_events()))
    assert (folder.stat().st_ino, [path.name for path in folder.iterdir()]) == (
        before,
        ["rank0_0_ascend_pt"],
    )


def test_windows_go_into_one_database_and_selections_hold(tmp_path):
    for rank in (0, 1):
        write_trace(tmp_path / f"job/a{rank}.json", simple_events(), rank)
        later = [step(7, 900, 50), annotation("late", 910, 5), *kernel("k", 911, 920, 3)]
        write_trace(tmp_path / f"job/b{rank}.json", later, rank)
    report = summary(export(tmp_path, tmp_path / "job", "--ranks", "1", "--steps", "2-"))
    assert [(row["rank"], row["step"]) for row in report["steps"]] == [(1, 2), (1, 7)]
    assert sums(report["ranges"], "device_ns") == {"work": None, "late": 3000}


@pytest.mark.release_only
@pytest.mark.parametrize(("make", "layers"), [(recorded, "Cann"), (traced, "Cann Device")])
@pytest.mark.slow
def test_msprof_analyze_makes_the_same_mstx_sum_of_it(tmp_path, make, layers):
    """Where there is no device, it writes 0 and we write NULL."""
    folder = export(tmp_path, make(tmp_path / "source"))
    theirs, ours = theirs_and_ours(tmp_path, folder, "mstx_sum")
    # Of ranks that tie for an extreme, it names any.
    columns = 'Count, MeanNs, StdNs, MinNs, Q1Ns, MedianNs, Q3Ns, MaxNs, SumNs, "Dispersion(%)"'
    for layer in ("Framework", *layers.split()):
        for sql in (
            f"SELECT StepId, Name, {columns} FROM MSTXAll{layer}Stats ORDER BY 1, 2",
            f'SELECT Rank, StepId, Name, {layer}DurationNs, "{layer}DurationRatio(%)"'
            " FROM MSTXMarkStats ORDER BY 1, 2, 3",
        ):
            assert query(theirs, sql) == [pytest.approx(row) for row in query(ours, sql)] != []


@needs_shared
@pytest.mark.release_only
@pytest.mark.slow
def test_msprof_analyze_finds_the_same_spans_in_a_real_trace(tmp_path):
    """It nests names across threads, and rounds device times to 256 ns."""
    folder = export(tmp_path, SHARED / "profiles/kineto/two-ranks")
    sql = "SELECT * FROM MSTXMarkStats ORDER BY Rank, StepId, CannDurationNs, DeviceDurationNs"
    theirs, ours = (query(path, sql) for path in theirs_and_ours(tmp_path, folder, "mstx_sum"))
    assert len(theirs) == len(ours) == 134
    for column, error in {
        "Rank": 0,
        "StepId": 0,
        "CannDurationNs": 0,
        "DeviceDurationNs": 256,
    }.items():
        assert [row[column] for row in theirs] == pytest.approx(
            [row[column] for row in ours], abs=error
        )


@pytest.mark.release_only
@pytest.mark.slow
def test_msprof_analyze_finds_the_slow_rank_in_it(tmp_path):
    folder = export(tmp_path, traced(tmp_path / "job"))
    for results in theirs_and_ours(tmp_path, folder, "slow_rank"):
        assert [row["rankId"] for row in query(results, "SELECT rankId FROM SlowRank")] == [2]
