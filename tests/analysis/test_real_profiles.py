"""Real profiles against results that other programs computed."""

import json
import math
from collections import Counter

import pytest

import kineto_totals
from support import (
    ROOT,
    SHARED,
    by_name,
    database_of,
    needs_shared,
    query,
    read_csv,
    run,
    summary,
    sums,
    warnings_of,
)

KINETO = SHARED / "profiles/kineto"
ASCEND = SHARED / "profiles/ascend"
MSPROF = SHARED / "expected/msprof-analyze"
KINETO_FOLDERS = (
    "backward-thread cpu-gloo cuda-graphs epoch-ns nccl"
    " no-rank old-categories rocm triton two-ranks"
)


def totals(rows, field):
    return {row["name"]: {"count": row["count"], "total_ns": row[field]["sum"]} for row in rows}


def check_against_oracle(report, expected):
    assert [(row["step"], row["start_ns"], row["host_ns"]) for row in report["steps"]] == [
        (step["id"], step["start_ns"], step["duration_ns"]) for step in expected["steps"]
    ]
    assert totals(report["ranges"], "host_ns") == expected["annotations"]
    kernels = [row for row in report["kernels"] if row["kind"] != "copy"]
    assert totals(kernels, "device_ns") == expected["kernels"]


@pytest.mark.parametrize("rank", range(4))
def test_the_example_traces_equal_the_oracle(rank):
    folder = ROOT / "examples/traces"
    expected = kineto_totals.summarise(kineto_totals.read_bytes(folder / f"rank{rank}.json.gz"))
    check_against_oracle(summary(folder, "--ranks", rank), expected)


@needs_shared
@pytest.mark.parametrize(
    "folder", [*KINETO_FOLDERS.split(), pytest.param("large", marks=pytest.mark.release_only)]
)
def test_kineto_equals_the_expected_totals(folder):
    results = sorted((SHARED / "expected/kineto").glob(f"{folder}--*"))
    assert len(results) == len(list((KINETO / folder).iterdir()))
    for path in results:
        expected = json.loads(path.read_text())
        check_against_oracle(summary(KINETO / folder, "--ranks", expected["rank"] or 0), expected)


@needs_shared
def test_a_real_backward_thread():
    report = summary(KINETO / "backward-thread")
    assert sums(report["ranges"], "device_busy_ns") == {"## backward ##": 45_000}


@needs_shared
def test_real_ascend_kernels_equal_msprof():
    kernels = summary(ASCEND / "db")["kernels"]
    expected = Counter()
    for row in read_csv(MSPROF / "db/compute_op_sum/ComputeOpPerRankStatsByOpName.csv"):
        expected[row["OpName"]] += float(row["SumNs"])
    assert sums([row for row in kernels if row["kind"] == "compute"], "device_ns") == expected


@needs_shared
def test_database_and_json_of_one_program_agree_on_what_ran():
    def counts(report):
        rows = [row for key in ("ranges", "kernels", "launches") for row in report[key]]
        return {
            row["name"].removeprefix("AscendCL@"): row["count"]
            for row in rows
            if not row["name"].startswith("hcom_")
        }

    database, text = summary(ASCEND / "db"), summary(ASCEND / "text")
    shared_names = counts(database).keys() & counts(text).keys()
    differing = {name for name in shared_names if counts(database)[name] != counts(text)[name]}
    assert len(shared_names) > 100
    # The JSON's flows link these calls to their copies; the database links only the runtime call.
    assert differing <= {"aclnnInplaceCopy", "aclopCompileAndExecute", "aclnnDropoutGenMaskV2"}
    assert list(warnings_of(database)) == list(warnings_of(text)) == ["missing_members"]
    (step,) = query(database_of(ASCEND / "db", 0), "SELECT endNs - startNs n FROM STEP_TIME")
    assert database["steps"][0]["host_ns"] == step["n"]


def same(ours, theirs, slack=0.0):
    if ours in (None, "") or theirs == "":
        return ours in (None, "") and theirs == ""
    return math.isclose(float(ours), float(theirs), rel_tol=1e-9, abs_tol=slack + 1e-12)


def keyed(rows):
    return {(row["Name"], int(row["StepId"]), int(row.get("Rank", -1))): row for row in rows}


def check_mstx_table(name, ours, theirs, form, nanoseconds, pairs):
    """Allows the two faults that reach these inputs: rounded device times, and zeros for marks."""
    assert list(ours[0]) == list(theirs[0])
    assert keyed(ours).keys() == keyed(theirs).keys()
    assert len(ours) == len(theirs)
    for key, row in keyed(ours).items():
        for column, value in row.items():
            layer = (name + column).lower()
            on_device, on_framework = "device" in layer, "framework" in layer or "fwk" in layer
            if column in ("Name", "index"):
                continue
            if form == "current" and (on_device or on_framework):
                if key[0] in pairs or "Ratio" in column:
                    continue
                if on_device and column in ("MinRank", "MaxRank"):
                    continue
            slack = 0.0
            if on_device and column not in ("Count", "Rank", "StepId"):
                slack = 256 / nanoseconds * {"Sum": 4, "Std": 1.2}.get(column[:3], 1)
            if on_device and column == "Dispersion(%)":
                total = next(float(row[c] or 0) for c in row if c.startswith("Sum"))
                slack = 100 * 2 * slack / total if total else 0.0
            assert same(value, keyed(theirs)[key][column], slack), (name, key, column)
    if "cann" in name.lower() or "mark" in name.lower():
        assert [key[:2] for key in keyed(ours)] == [key[:2] for key in keyed(theirs)]


@needs_shared
@pytest.mark.parametrize(
    ("source", "variant"),
    [
        *((source, form) for source in ("clean", "messy") for form in ("classic", "current")),
        ("clean", "classic.notebook"),
        ("clean", "current.text"),
    ],
)
def test_mstx_sum_equals_msprof_analyze(generated, tmp_path, source, variant):
    form, _, export = variant.partition(".")
    options = ["-d", generated(source), "-o", tmp_path, "--export_type", export or "db"]
    run("cluster", "-m", "mstx_sum", "--mstx_form", form, *options)
    classic = read_csv(MSPROF / source / "mstx_sum.classic/MSTXMarkStats.csv")
    pairs = {row["Name"] for row in classic if float(row["FrameworkDurationNs"])}
    nanoseconds = {"": 1, "notebook": 1e3, "text": 1e6}[export]
    output = tmp_path / "cluster_analysis_output"
    tables = sorted((MSPROF / source / f"mstx_sum.{variant}").iterdir())
    assert len(tables) == 4
    for path in tables:
        if export:
            ours = read_csv(output / "MstxSum" / path.name)
        else:
            ours = query(output / "cluster_analysis.db", f"SELECT * FROM {path.stem}")
        check_mstx_table(path.stem, ours, read_csv(path), form, nanoseconds, pairs)


def test_the_current_form_gives_marks_the_times_of_the_classic_form(generated, tmp_path):
    found = {}
    for form in ("classic", "current"):
        run(
            "cluster",
            "-m",
            "mstx_sum",
            "-d",
            generated("messy"),
            "-o",
            tmp_path,
            "--mstx_form",
            form,
        )
        found[form] = query(
            tmp_path / "cluster_analysis_output/cluster_analysis.db",
            "SELECT Name, Rank, StepId, FrameworkDurationNs, DeviceDurationNs FROM MSTXMarkStats"
            " WHERE FrameworkDurationNs > 0 ORDER BY 1, 2, 3",
        )
    assert found["current"] == found["classic"] != []


@needs_shared
def test_the_13_ranges_on_which_msprof_analyze_fails(tmp_path):
    folder = ASCEND / "msprof"
    run("cluster", "-m", "mstx_sum", "-d", folder, "-o", tmp_path)
    ours = query(
        tmp_path / "cluster_analysis_output/cluster_analysis.db", "SELECT * FROM MSTXMarkStats"
    )
    theirs = read_csv(MSPROF / "msprof/mstx_sum.classic/MSTXMarkStats.csv")
    assert [(row["Name"], row["CannDurationNs"], row["DeviceDurationNs"]) for row in ours] == [
        (row["Name"], float(row["CannDurationNs"]), None) for row in theirs
    ]
    assert (
        sum(row["count"] for row in by_name(summary(folder)["ranges"]).values()) == len(ours) == 13
    )
