"""The recipes beside mstx_sum."""

import shutil
import statistics

import nbclient
import nbformat
import pytest

from support import SHARED, database_of, execute, needs_shared, query, read_csv, run

RECIPES = ("cluster_time_summary", "slow_rank", "compute_op_sum", "hccl_sum", "cann_api_sum")
FOLDERS = ("ClusterTimeSummary", "SlowRankAnalysis", "ComputeOpSum", "HcclSum", "CannApiSum")
# Every database gets these.
OVERVIEW = {"ClusterStepTraceTime", "CommunicationGroupMapping", "HostInfo", "RankDeviceMap"} | {
    f"ClusterCommunication{kind}" for kind in ("Time", "Bandwidth", "Matrix")
}
EXPECTED = SHARED / "expected/msprof-analyze"
# msprof-analyze takes these from the ranks' own quartiles and deviations, not from the samples.
NOT_POOLED = ("Q1", "med", "Q3", "stdev")


@pytest.fixture
def cluster(tmp_path):
    """Runs recipes, and returns a function that reads a table of the result."""

    def run_recipes(recipes, folder, *options, status=0):
        result = run(
            "cluster", "-m", recipes, "-d", folder, "-o", tmp_path, *options, status=status
        )
        database = tmp_path / "cluster_analysis_output/cluster_analysis.db"

        def table(name):
            return query(database, f"SELECT * FROM {name}")

        table.stderr = result.stderr
        return table

    return run_recipes


def comparable(row):
    def value(column, cell):
        if column in ("Ranks", "minRank", "maxRank"):
            return str(sorted(str(cell).replace(";", ", ").split(", ")))
        try:
            return float(cell)
        except (TypeError, ValueError):
            return cell or None

    leave_out = NOT_POOLED if "timeRatio" in row else ()
    return {key: value(key, cell) for key, cell in row.items() if not key.startswith(leave_out)}


def check_table(ours, theirs):
    assert list(ours[0]) == list(theirs[0])
    ours, theirs = list(map(comparable, ours)), list(map(comparable, theirs))
    # msprof-analyze's order of ties, and of ranks in the table of calls, is not reproducible.
    if "durationRatio" not in ours[0]:
        for key in {"SumNs", "Sum(Us)", "totalTimeNs", "totalTime(Us)", "step", "Step"} & ours[
            0
        ].keys():
            assert [row[key] for row in ours] == pytest.approx([row[key] for row in theirs])

    def identity(row):
        return [
            str(cell)
            for key, cell in row.items()
            if isinstance(cell, str) or key.lower() in ("rank", "step")
        ]

    for one, other in zip(sorted(ours, key=identity), sorted(theirs, key=identity), strict=True):
        assert one == {
            key: pytest.approx(cell, rel=1e-9, abs=1e-6) if isinstance(cell, float) else cell
            for key, cell in other.items()
        }


def in_the_units_of_its_columns(row):
    """msprof-analyze's times for slow operators are a thousandth of what their columns say."""
    return {
        key: float(cell) * 1000 if key.endswith(("Ns", "(Us)")) else cell
        for key, cell in row.items()
    }


@needs_shared
@pytest.mark.parametrize(
    ("source", "variant"),
    [
        *(("slow8", recipe + form) for recipe in RECIPES for form in ("", ".text")),
        *(("db", recipe) for recipe in RECIPES if recipe != "slow_rank"),
        ("slow104", "slow_rank"),
    ],
)
def test_tables_equal_msprof_analyze(cluster, generated, tmp_path, source, variant):
    recipe, _, export = variant.partition(".")
    folder = SHARED / "profiles/ascend/db" if source == "db" else generated(source)
    table = cluster(recipe, folder, "--export_type", export or "db")
    expected = sorted((EXPECTED / source / variant).iterdir())
    if export:
        written = sorted(
            (tmp_path / "cluster_analysis_output" / FOLDERS[RECIPES.index(recipe)]).iterdir()
        )
        assert [path.stem.rstrip("0123456789") for path in written] == [
            path.stem.rstrip("0123456789") for path in expected
        ]
        tables = map(read_csv, written)
    else:
        names = {row["name"] for row in table("sqlite_master")}
        assert names - OVERVIEW == {path.stem for path in expected}
        tables = (table(path.stem) for path in expected)
    for ours, path in zip(tables, expected, strict=True):
        theirs = read_csv(path)
        if path.stem in ("SlowOpStats", "slow_op_stats"):
            theirs = list(map(in_the_units_of_its_columns, theirs))
        check_table(ours, theirs)


def test_quartiles_and_deviation_of_calls_are_those_of_all_samples(cluster, generated):
    sql = "SELECT endNs - startNs n FROM CANN_API JOIN STRING_IDS ON id = name"
    sql += " WHERE value = 'launch'"
    samples = [
        row["n"] for rank in range(4) for row in query(database_of(generated("clean"), rank), sql)
    ]
    row = cluster("cann_api_sum", generated("clean"))("CannApiSum")[0]
    assert [row[key] for key in ("Q1Ns", "medNs", "Q3Ns", "stdev")] == pytest.approx(
        [*statistics.quantiles(samples, method="inclusive"), statistics.pstdev(samples)], abs=0.051
    )


def test_an_uneven_group_costs_another_group_no_votes(cluster, generated, tmp_path):
    folder = shutil.copytree(generated("slow8"), tmp_path / "in")
    for rank, names in ((0, (9001, 9002)), (1, (9001,))):
        script = "INSERT INTO STRING_IDS VALUES (9000, 'other'), (9001, 'a'), (9002, 'b');"
        for name in names:
            script += "INSERT INTO COMMUNICATION_OP (opName, startNs, endNs, connectionId,"
            script += f" groupName, opId) VALUES ({name}, 1, 2, 0, 9000, -{name});"
        execute(database_of(folder, rank), script)
    table = cluster("slow_rank", folder)
    assert table("SlowRank") == [{"rankId": 5, "slowAffectCount": 4}]
    assert "uneven_group" in table.stderr


def test_slow_operators_have_the_times_that_hccl_sum_gives_them(cluster, generated, tmp_path):
    table = cluster("slow_rank,hccl_sum", generated("slow8"), "--top_num", "1000")
    longest = {row["OpName"]: row["MaxNs"] for row in table("HcclTopOpStats")}
    slow = table("SlowOpStats")
    assert [row["MaxNs"] for row in slow] == [longest[row["OpName"]] for row in slow] != []
    cluster("slow_rank", generated("slow8"), "--export_type", "text")
    rows = read_csv(tmp_path / "cluster_analysis_output/SlowRankAnalysis/slow_op_stats.csv")
    assert [float(row["Max(Us)"]) for row in rows] == [row["MaxNs"] / 1000 for row in slow]


def test_no_votes_is_a_result_and_removes_the_old_one(cluster, generated):
    assert cluster("slow_rank", generated("slow8"))("SlowRank") != []
    table = cluster("slow_rank", generated("slow8"), "--rank_list", "0-2")
    assert {row["name"] for row in table("sqlite_master")} == OVERVIEW
    assert "no_votes" in table.stderr


def test_several_recipes_in_one_pass_equal_each_alone(cluster, generated):
    everything = ("mstx_sum", *RECIPES)
    table = cluster(",".join(everything), generated("slow8"), "--jobs", "3")
    together = {row["name"]: table(row["name"]) for row in table("sqlite_master")}
    for recipe in everything:
        cluster(recipe, generated("slow8"), "--jobs", "1")
    assert len(together.keys() - OVERVIEW) == 16
    assert {name: table(name) for name in together} == together


def test_flags(cluster, generated):
    table = cluster(
        "compute_op_sum,hccl_sum", generated("slow8"), "--exclude_op_name", "--top_num", "2"
    )
    assert "ComputeOpPerRankStatsByOpName" not in {row["name"] for row in table("sqlite_master")}
    assert len(table("HcclTopOpStats")) == 2
    assert len(cluster("hccl_sum", generated("slow8"), "--top_num", "x")("HcclTopOpStats")) == 4


def test_step_id(cluster, generated):
    whole = cluster("cluster_time_summary", generated("slow8"))("ClusterTimeSummary")
    table = cluster(",".join(RECIPES), generated("slow8"), "--step_id", "3")
    assert table("ClusterTimeSummary") == [row for row in whole if row["step"] == 3]
    assert table("HcclAllRankStats")[0]["Count"] == 8
    assert table("SlowRank") == [{"rankId": 5, "slowAffectCount": 1}]


def test_a_rank_without_its_analysis_database_loses_only_the_time_summary(cluster, ascend):
    database_of(ascend, 0).with_name("analysis.db").write_text("corrupt")
    table = cluster("cluster_time_summary,hccl_sum", ascend, status=3)
    assert {row["rank"] for row in table("ClusterTimeSummary")} == {1}
    assert {row["Rank"] for row in table("HcclPerRankStats")} == {0, 1}
    assert "analysis.db" in table.stderr


def test_the_time_summary_of_a_profile_without_steps(cluster, ascend):
    for rank in (0, 1):
        execute(database_of(ascend, rank), "DROP TABLE STEP_TIME")
        analysis = database_of(ascend, rank).with_name("analysis.db")
        execute(
            analysis,
            "DELETE FROM StepTraceTime WHERE step = '2'; UPDATE StepTraceTime SET step = NULL",
        )
    row = cluster("cluster_time_summary", ascend)("ClusterTimeSummary")[0]
    parts = (
        "computation",
        "communicationNotOverlapComputation",
        "free",
        "memoryNotOverlapComputationCommunication",
    )
    assert (row["step"], row["stepTime"]) == (-1, pytest.approx(sum(row[part] for part in parts)))


def test_an_unknown_recipe_is_refused_with_the_list(cluster, ascend):
    assert all(
        name in cluster("hccl_sum,freq_analysis", ascend, status=2).stderr for name in RECIPES
    )


@pytest.mark.release_only
@pytest.mark.parametrize(("recipe", "plots"), [*zip(RECIPES, (1, 1, 2, 1, 1), strict=True)])
def test_notebooks_run(cluster, generated, tmp_path, recipe, plots):
    cluster(recipe, generated("slow8"), "--export_type", "notebook")
    (path,) = tmp_path.rglob("stats.ipynb")
    notebook = nbclient.execute(nbformat.read(path, as_version=4), cwd=str(path.parent))
    assert (
        sum("image/png" in output.get("data", {}) for output in notebook.cells[1].outputs) == plots
    )


def test_of_an_option_that_is_given_twice_only_the_last_counts(ascend, tmp_path):
    words = [
        "-m",
        "hccl_sum",
        "-d",
        tmp_path / "absent",
        "-d",
        ascend,
        "--step_id=x",
        "--step_id=2",
    ]
    assert "absent" not in run("cluster", *words).stderr
