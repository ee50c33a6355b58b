"""`cluster -m mstx_sum`, and where it differs from msprof-analyze."""

import json
import shutil

import nbclient
import nbformat
import pytest

from support import database_of, execute, query, read_csv, run, snapshot, write_trace

OUTPUT = "cluster_analysis_output"
DATABASE = f"{OUTPUT}/cluster_analysis.db"


def mstx_sum(folder, *options, status=0):
    return run("cluster", "-m", "mstx_sum", "-d", folder, *options, status=status)


def spans(folder, *options, status=0):
    mstx_sum(folder, *options, status=status)
    return query(folder / DATABASE, "SELECT * FROM MSTXMarkStats")


@pytest.fixture
def with_events(ascend):
    """Leaves one rank, with the steps 1 = [100, 200] and 2 = [200, 300] and these events."""

    def replace(*events, tasks=()):
        shutil.rmtree(database_of(ascend, 1).parent.parent)
        script = [
            "DELETE FROM MSTX_EVENTS; DELETE FROM TASK; DELETE FROM STEP_TIME",
            "INSERT INTO STEP_TIME VALUES (1, 100, 200), (2, 200, 300)",
        ]
        for i, (name, start, end, *rest) in enumerate(events):
            fields = {"eventType": 2, "globalTid": 1, "connectionId": 5_000_000_000 + i}
            fields |= {"startNs": start, "endNs": end, "message": 9000 + i, **dict(*rest)}
            script += [
                f"INSERT INTO STRING_IDS VALUES ({9000 + i}, '{name}')",
                f"INSERT INTO MSTX_EVENTS ({','.join(fields)}) VALUES {tuple(fields.values())}",
            ]
        script += [
            "INSERT INTO TASK (connectionId, startNs, endNs)"
            f" VALUES {(5_000_000_000 + i, start, end)}"
            for i, start, end in tasks
        ]
        execute(database_of(ascend, 0), ";".join(script))
        return ascend

    return replace


def test_repeats_are_numbered_within_a_step_and_strays_go_to_step_0(with_events):
    folder = with_events(("a", 110, 111), ("a", 200, 202), ("a", 210, 213), ("a", 900, 904))
    assert [(row["Name"], row["StepId"], row["CannDurationNs"]) for row in spans(folder)] == [
        ("a_0", 1, 1),
        ("a_1", 1, 2),
        ("a", 2, 3),
        ("a", 0, 4),
    ]
    assert "outside_steps" in mstx_sum(folder).stderr


def test_strays_go_to_step_minus_1_on_all_ranks_if_any_has_a_step_0(ascend):
    def steps_by_rank():
        return {(row["Rank"], row["StepId"]) for row in spans(ascend)}

    only_the_first = "DELETE FROM STEP_TIME WHERE id > (SELECT min(id) FROM STEP_TIME)"
    execute(database_of(ascend, 0), f"{only_the_first}; UPDATE STEP_TIME SET id = 0")
    execute(database_of(ascend, 1), f"{only_the_first}; UPDATE STEP_TIME SET id = 7")
    assert steps_by_rank() == {(0, 0), (0, -1), (1, 7), (1, -1)}


def test_names_in_csv_are_never_formulas_or_escapes(with_events):
    folder = with_events(("=1+1", 110, 111), ("\x1b[2J", 120, 122))
    mstx_sum(folder, "--export_type", "text")
    tables = list((folder / OUTPUT / "MstxSum").iterdir())
    assert [{row["Name"] for row in read_csv(path)} for path in tables] == [
        {"'=1+1", "\\x1b[2J"}
    ] * 4
    assert {row["Name"] for row in spans(folder)} == {"=1+1", "\x1b[2J"}


def test_device_times_are_exact_null_or_joined(with_events):
    late = 1_750_000_000_000_000_001
    folder = with_events(
        ("exact", 110, 111),
        ("none", 120, 121),
        ("two", 130, 131),
        tasks=[(0, late, late + 3), (2, 1000, 1000), (2, 1070, 1075)],
    )
    found = [(row["Name"], row["DeviceDurationNs"]) for row in spans(folder)]
    assert found == [("exact", 3), ("none", None), ("two", 75)]
    execute(database_of(folder, 0), "DROP TABLE TASK")
    assert [row["DeviceDurationNs"] for row in spans(folder)] == [None] * 3


def test_marks_without_a_framework_row_still_pair(with_events):
    mark = {"eventType": 3}
    (row,) = spans(with_events(("m_start", 110, 110, mark), ("m_stop", 150, 150, mark)))
    assert (row["Name"], row["FrameworkDurationNs"], row["CannDurationNs"]) == ("m", None, 40)


def test_the_event_types_that_msprof_ignores_are_ignored_aloud(with_events):
    folder = with_events(
        ("kept", 110, 111, {"connectionId": 4_000_000_000}),
        ("pushed", 120, 121, {"eventType": 1}),
        ("unconnected", 130, 131, {"connectionId": 0xFFFF_FFFF}),
    )
    assert [row["Name"] for row in spans(folder)] == ["kept"]
    assert "ignored_annotation x2" in mstx_sum(folder).stderr


def test_paths_nest_per_thread_and_keep_equal_bounds_apart(with_events):
    folder = with_events(
        ("outer", 110, 190), ("inner", 110, 190), ("other", 120, 130, {"globalTid": 2})
    )
    names = [row["Name"] for row in spans(folder, "--mstx_form", "current")]
    assert names == ["outer", "outer::inner", "other"]


def test_misleading_suffixes_are_warned_of(with_events, generated):
    folder = with_events(("a", 110, 111), ("a", 120, 121), ("a_0", 130, 131), ("mlp", 140, 141))
    assert "suffix_collision" in mstx_sum(folder).stderr
    shutil.copytree(database_of(generated("small"), 1).parent.parent, folder / "other")
    assert "mlp occurs 1 to 2 times in step 1" in mstx_sum(folder).stderr


@pytest.mark.parametrize(("ranks", "expected"), [("0-1", [0, 1]), ("1,0,1", [1, 0]), ("1,9", [1])])
def test_rank_list(ascend, ranks, expected):
    per_rank = len(spans(ascend)) // 2
    found = [row["Rank"] for row in spans(ascend, "--rank_list", ranks)]
    assert found == [rank for rank in expected for _ in range(per_rank)]


def test_step_id(ascend):
    everything = spans(ascend, "--step_id", "-1")
    assert spans(ascend, "--step_id", "2") == [row for row in everything if row["StepId"] == 2]
    assert "no step 9; steps run from 1 to 2" in mstx_sum(ascend, "--step_id", "9", status=1).stderr


def test_one_bad_rank_does_not_lose_the_others(ascend):
    execute(database_of(ascend, 0), "DROP TABLE MSTX_EVENTS")
    assert {row["Rank"] for row in spans(ascend)} == {1}
    assert "no_recipe_data" in mstx_sum(ascend).stderr
    database_of(ascend, 0).write_text("corrupt")
    assert {row["Rank"] for row in spans(ascend, status=3)} == {1}


def test_no_data_is_a_failure_and_writes_nothing(ascend):
    for rank in (0, 1):
        execute(database_of(ascend, rank), "DROP TABLE MSTX_EVENTS")
    assert "no rank has data" in mstx_sum(ascend, status=1).stderr
    assert not (ascend / OUTPUT).exists()


def test_the_newest_capture_of_a_rank_wins_aloud(ascend):
    before = spans(ascend)
    older = shutil.copytree(database_of(ascend, 0).parent.parent, ascend / "w_1_2024_ascend_pt")
    execute(database_of(older, 0), "DELETE FROM MSTX_EVENTS WHERE eventType = 3")
    assert spans(ascend) == before
    assert "w_1_2024_ascend_pt" in mstx_sum(ascend).stderr


def test_other_files_and_tables_survive(ascend):
    before = spans(ascend)
    execute(ascend / DATABASE, "CREATE TABLE mine AS SELECT 7 AS x")
    (ascend / OUTPUT / "MstxSum").mkdir()
    (ascend / OUTPUT / "MstxSum/notes.txt").write_text("mine")
    mstx_sum(ascend, "--export_type", "text")
    assert spans(ascend) == before
    assert query(ascend / DATABASE, "SELECT x FROM mine") == [{"x": 7}]
    assert (ascend / OUTPUT / "MstxSum/notes.txt").read_text() == "mine"


def test_a_file_in_the_way_is_not_destroyed(ascend):
    (ascend / OUTPUT).mkdir()
    (ascend / DATABASE).write_text("not a database")
    assert "cluster_analysis.db" in mstx_sum(ascend, status=1).stderr
    assert (ascend / DATABASE).read_text() == "not a database"


@pytest.mark.parametrize(
    ("form", "unit", "scale"), [("classic", "Us", 1e3), ("current", "Ms", 1e6)]
)
def test_csv_units_and_an_untouched_input(ascend, tmp_path, form, unit, scale):
    before = snapshot(ascend)
    mstx_sum(ascend, "--mstx_form", form, "--export_type", "text", "-o", tmp_path / "new")
    assert snapshot(ascend) == before
    rows = read_csv(tmp_path / "new" / OUTPUT / "MstxSum/mark_stats.csv")
    assert [float(row[f"CannDuration({unit})"]) for row in rows] == [
        row["CannDurationNs"] / scale for row in spans(ascend, "--mstx_form", form)
    ]


def test_jobs_never_change_the_tables(generated, tmp_path):
    results = []
    for jobs in (1, 5):
        mstx_sum(generated("messy"), "-o", tmp_path / str(jobs), "--jobs", jobs)
        results.append((tmp_path / str(jobs) / DATABASE).read_bytes())
    assert results[0] == results[1]


def test_msprof_flags_are_accepted(ascend):
    result = mstx_sum(ascend, "--force", "--parallel_mode", "concurrent", "--agent")
    status = json.loads(result.stdout)
    assert (status["status"], status["message"]["files"]) == ("success", [str(ascend / DATABASE)])
    assert (
        json.loads(mstx_sum(ascend, "--agent", "--step_id", "9", status=1).stdout)["status"]
        == "error"
    )


@pytest.mark.parametrize("words", [["--ouput_path", "out"], ["--export-type=text"], ["out"]])
def test_a_misspelt_option_is_refused_and_nothing_is_written(ascend, words):
    before = snapshot(ascend)
    assert words[0] in mstx_sum(ascend, *words, status=2).stderr
    assert json.loads(mstx_sum(ascend, *words, "--agent", status=2).stdout)["status"] == "error"
    assert snapshot(ascend) == before


def test_refusals_say_what_to_do(ascend, tmp_path):
    assert "not a folder" in mstx_sum(database_of(ascend, 0), status=2).stderr
    traces = write_trace(tmp_path / "traces/t.json", []).parent
    assert "stepwatch summary" in mstx_sum(traces, status=1).stderr


@pytest.mark.release_only
@pytest.mark.parametrize("form", ["classic", "current"])
def test_the_notebook_runs_and_plots_by_step_and_rank(ascend, form):
    execute(
        database_of(ascend, 0), r"UPDATE STRING_IDS SET value = '$\bad{$' WHERE value = 'layer0'"
    )
    mstx_sum(ascend, "--export_type", "notebook", "--mstx_form", form)
    folder = ascend / OUTPUT / "MstxSum"
    notebook = nbformat.read(folder / "stats.ipynb", as_version=4)
    nbformat.validate(notebook)
    nbclient.execute(notebook, cwd=str(folder))
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 6
