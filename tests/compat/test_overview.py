"""`cluster -m all`, and the recipes about communication and free time."""

import json
import shutil
import subprocess

import pytest

from support import (
    ROOT,
    SHARED,
    column,
    database_of,
    execute,
    generate_ascend,
    needs_shared,
    query,
    read_csv,
    run,
)

MSPROF_ANALYZE = ROOT / "build/peers/bin/msprof-analyze"
RESULTS = "cluster_analysis_output/cluster_analysis.db"
FOR_INSIGHT = {
    "ClusterStepTraceTime",
    "ClusterCommunicationTime",
    "ClusterCommunicationBandwidth",
    "ClusterCommunicationMatrix",
    "CommunicationGroupMapping",
}
# The digest of `group_name_19`.
GROUP = "3985310405473756128"


def tables_of(database):
    names = query(database, "SELECT name FROM sqlite_master WHERE type = 'table'")
    return {name: query(database, f"SELECT * FROM {name}") for name in column(names, "name")}


def ours(folder, output, *options):
    run("cluster", "-d", folder, "-o", output, *options)
    return tables_of(output / RESULTS) if (output / RESULTS).exists() else {}


def write_stage(folder, stage, rank, with_members=True):
    """The text side files of one of two pipeline stages, with one message of 8 MB."""
    capture = folder / f"rank{rank}_ascend_pt"
    output = capture / "ASCEND_PROFILER_OUTPUT"
    output.mkdir(parents=True)
    (capture / f"profiler_info_{rank}.json").write_text(json.dumps({"rank_id": rank}))
    sizes = {"tensor_model_parallel_size": 2, "context_parallel_size": 2, "data_parallel_size": 1}
    group = {"group_name": "pp", "group_rank": stage, "global_ranks": [1, 5]}
    metadata = {"distributed_args": sizes, "parallel_group_info": {"group_name_19": group}}
    if with_members:
        (capture / "profiler_metadata.json").write_text(json.dumps(metadata))
    (output / "step_trace_time.csv").write_text(
        "Step,Computing,Communication(Not Overlapped),Overlapped,Communication,Free\n"
        f"3,{100 + stage},50,0,50,10\n"
    )
    times = {"Start Timestamp(us)": 7, "Elapse Time(ms)": 5, "Transit Time(ms)": 1}
    moved = {"Transit Size(MB)": 8, "Transit Time(ms)": 1}
    operator = {
        "Communication Time Info": times | {"Wait Time(ms)": 3},
        "Communication Bandwidth Info": {
            "HCCS": moved | {"Size Distribution": {"2.0": [2, 0.5], "4.0": [1, 0.5]}},
            "RDMA": {"Transit Size(MB)": 0},
        },
    }
    links = {f"{stage}-{1 - stage}": moved | {"Transport Type": "HCCS"}}
    for name, key, value in [
        ("communication.json", "hcom_send__128_0_1", operator),
        ("communication_matrix.json", "send-total", links),
    ]:
        (output / name).write_text(json.dumps({"step3": {"p2p": {f"{key}@{GROUP}": value}}}))
    return output


def cells(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_the_default_mode_makes_the_five_tables_of_text_side_files(tmp_path):
    write_stage(tmp_path / "in", 0, 1)
    # The events are not needed, and so are not even read.
    (write_stage(tmp_path / "in", 1, 5) / "trace_view.json").write_text('[{"ph": "X", "cut')
    tables = ours(tmp_path / "in", tmp_path)
    assert set(tables) == FOR_INSIGHT | {"ClusterBaseInfo"}
    assert cells(tables["CommunicationGroupMapping"], "type", "rank_set", "pg_name") == [
        ("p2p", "(1,5)", "pp")
    ]
    assert cells(tables["ClusterStepTraceTime"], "index", "computing", "pp_index", "tp_index") == [
        ("1", 100, 0, 1),
        ("5", 101, 1, 1),
        ("(1)", 100, None, None),
        ("(5)", 101, None, None),
    ]
    assert column(tables["ClusterCommunicationTime"], "wait_time_ratio") == [0.75] * 4
    # An operator's size counts once, though each size of packet repeats it.
    totals = tables["ClusterCommunicationBandwidth"][4:6]
    assert cells(totals, "hccl_op_name", "transit_size", "package_size", "count") == [
        ("Total Op Info", 8, 2, 2),
        ("Total Op Info", 8, 4, 1),
    ]
    matrix = tables["ClusterCommunicationMatrix"]
    assert cells(matrix, "src_rank", "dst_rank", "bandwidth") == [(1, 5, 8), (5, 1, 8)] * 2


@pytest.mark.parametrize(("with_members", "links"), [(True, [(1, 5)] * 2), (False, [])])
def test_a_link_to_an_absent_rank_needs_the_members_of_its_group(tmp_path, with_members, links):
    write_stage(tmp_path / "in", 0, 1, with_members)
    result = run("cluster", "-d", tmp_path / "in")
    matrix = tables_of(tmp_path / "in" / RESULTS)["ClusterCommunicationMatrix"]
    assert cells(matrix, "src_rank", "dst_rank") == links
    assert ("left out" in result.stderr) != with_members


def test_a_damaged_side_file_costs_only_what_is_in_it(tmp_path):
    output = write_stage(tmp_path / "in", 0, 1)
    (output / "communication_matrix.json").write_text('{"step3": {')
    (output.parent / "profiler_metadata.json").write_text(
        '{"distributed_args": {"x": ' + "[" * 200_000 + "]" * 200_000 + "}}"
    )
    assert "communication_matrix.json" in run("cluster", "-d", tmp_path / "in", status=3).stderr
    tables = tables_of(tmp_path / "in" / RESULTS)
    assert [len(tables[f"Cluster{name}"]) for name in ("StepTraceTime", "CommunicationTime")] == [
        1,
        2,
    ]


def test_the_text_export_has_the_headings_of_the_step_times(tmp_path):
    write_stage(tmp_path / "in", 0, 1)
    run("cluster", "-d", tmp_path / "in", "--export_type", "text")
    rows = read_csv(tmp_path / "in/cluster_analysis_output/cluster_step_trace_time.csv")
    assert cells(rows[:1], "Step", "Type", "Index", "PP Index") == [("3", "rank", "1", "0")]


def test_any_database_gets_what_insight_reads_but_keeps_what_it_has(tmp_path):
    folder = generate_ascend(tmp_path / "in", "--ranks 2 --steps 2")
    tables = ours(folder, tmp_path, "-m", "hccl_sum")
    assert set(tables) > FOR_INSIGHT
    assert len(tables["ClusterStepTraceTime"]) == 4
    again = ours(folder, tmp_path, "-m", "hccl_sum", "--rank_list", 0)
    assert again["ClusterStepTraceTime"] == tables["ClusterStepTraceTime"]
    assert len(ours(folder, tmp_path, "--step_id", 1)["ClusterStepTraceTime"]) == 2
    assert len(ours(folder, tmp_path, "-m", "hccl_sum")["ClusterStepTraceTime"]) == 4


def add_collectives(database, data_type, lengths):
    """Adds all-reduces of 1,000 elements."""
    for i, length in enumerate(lengths):
        execute(
            database,
            f"""INSERT INTO STRING_IDS VALUES ({900000 + i}, 'hcom_allReduce__210_{100 + i}_1');
            INSERT INTO COMMUNICATION_OP
              (opName, startNs, endNs, groupName, opId, dataType, count, opType)
            SELECT {900000 + i}, startNs, startNs + {length}, groupName, {900000 + i},
                   {data_type}, 1000, opType FROM COMMUNICATION_OP LIMIT 1""",
        )


def with_one_slow_transfer(folder, data_type):
    for rank in range(2):
        lengths = [(5000 if i == 7 else 1000) + i + 50 * rank for i in range(16)]
        add_collectives(database_of(folder, rank), data_type, lengths)
    return folder


def test_slow_link_finds_a_transfer_that_is_far_from_those_like_it(tmp_path):
    folder = generate_ascend(tmp_path / "in", "--ranks 2 --steps 2")
    for rank in range(2):
        execute(
            database_of(folder, rank),
            """DROP TABLE IF EXISTS ENUM_HCCL_DATA_TYPE;
            CREATE TABLE ENUM_HCCL_DATA_TYPE (id, name);
            INSERT INTO ENUM_HCCL_DATA_TYPE VALUES (5, 'INT64')""",
        )
    tables = ours(with_one_slow_transfer(folder, 5), tmp_path, "-m", "slow_link")
    assert cells(tables["SlowLinkSum"], "opTypeRelatedRanksDataSize", "Count", "MaxNs") == [
        ("hcom_allReduce_2_8000", 32, 5007)
    ]
    assert cells(tables["SlowLinkOps"][16:17], "communicationTime", "transmitTime") == [
        (1050, 1000)
    ]


def test_two_runs_are_compared_for_the_ranks_and_steps_of_both(tmp_path):
    base = generate_ascend(tmp_path / "base", "--ranks 2 --steps 3")
    new = generate_ascend(tmp_path / "new", "--ranks 3 --steps 2 --slow-rank 1")
    mode = ("-m", "cluster_time_compare_summary")
    rows = ours(new, tmp_path, *mode, "--bp", base)["ClusterTimeCompareSummary"]
    before = ours(base, tmp_path / "alone", "-m", "cluster_time_summary")["ClusterTimeSummary"]
    shared = [row for row in before if row["step"] <= 2]
    assert cells(rows, "rank", "step", "stepTimeBase") == cells(shared, "rank", "step", "stepTime")
    assert all(row["stepTimeDiff"] == row["stepTime"] - row["stepTimeBase"] > 0 for row in rows)
    assert "--bp" in run("cluster", "-d", new, *mode, status=2).stderr


def test_free_analysis_lists_the_longest_free_times_of_each_rank(tmp_path):
    folder = generate_ascend(tmp_path / "in", "--ranks 2 --steps 3")
    rows = ours(folder, tmp_path, "-m", "free_analysis", "--top_num", 2)["FreeAnalysis"]
    assert column(rows, "rankId") == [0, 0, 1, 1]
    assert rows[0]["duration(us)"] >= rows[1]["duration(us)"] > 100
    assert "1 MEMCPY_ASYNC tasks" in rows[0]["reason"]


# Against msprof-analyze itself.


def theirs(folder, output, *options):
    if not MSPROF_ANALYZE.exists():
        pytest.skip("msprof-analyze is not installed; `make test-slow` installs it")
    command = [MSPROF_ANALYZE, "cluster", "-d", folder, "-o", output, "--force", *options]
    subprocess.run(command, check=True, capture_output=True)
    return tables_of(output / RESULTS) if (output / RESULTS).exists() else {}


def comparable(row):
    """Without what docs/recipes.md lists as different."""
    row = {name: None if cell == "NA" else cell for name, cell in row.items()}
    if row.get("hccl_op_name") != "Total Op Info":
        row = {name: cell for name, cell in row.items() if not name.endswith("time_ratio")}
    if "value" in row:
        row["value"] = json.dumps(json.loads(row["value"]), sort_keys=True)
    if row.get("reason", "").endswith(" us"):
        row["reason"], time, _ = row["reason"].rsplit(" ", 2)
        row["time in the reason"] = float(time)
    return row


def check_equal(our_rows, their_rows):
    def identity(row):
        return [str(cell) for cell in row.values() if isinstance(cell, str)], [
            row.get(name) or 0
            for name in (
                "rank",
                "step",
                "rank_id",
                "rankId",
                "src_rank",
                "dst_rank",
                "package_size",
            )
        ]

    assert [list(row) for row in our_rows[:1]] == [list(row) for row in their_rows[:1]]
    our_rows, their_rows = (
        sorted(map(comparable, rows), key=identity) for rows in (our_rows, their_rows)
    )
    for one, other in zip(our_rows, their_rows, strict=True):
        # Its times in the reasons for free time have passed through doubles, 256 ns apart.
        slack = 0.52 if "reason" in one else 1e-9
        assert one == {
            name: pytest.approx(cell, rel=1e-12, abs=slack) if isinstance(cell, float) else cell
            for name, cell in other.items()
        }


def copy_of(source, tmp_path):
    folder = shutil.copytree(SHARED / "profiles/ascend" / source, tmp_path / "in")
    subprocess.run(["chmod", "-R", "u+w", folder], check=True)
    return folder


@pytest.mark.slow
@pytest.mark.release_only
@needs_shared
@pytest.mark.parametrize("source", ["db", "pipeline"])
@pytest.mark.parametrize(
    "mode",
    [
        "all",
        "communication_time",
        "communication_matrix",
        "communication_time_sum",
        "communication_matrix_sum",
        "communication_group_map",
    ],
)
def test_the_overview_equals_that_of_msprof_analyze(tmp_path, source, mode):
    folder = copy_of(source, tmp_path)
    expected = theirs(folder, tmp_path / "theirs", "-m", mode)
    tables = ours(folder, tmp_path / "ours", "-m", mode)
    assert expected
    for name, rows in expected.items():
        check_equal(tables[name], rows)


@pytest.mark.slow
@pytest.mark.release_only
@needs_shared
@pytest.mark.parametrize(
    "options",
    [["-m", "slow_link"], ["-m", "free_analysis"], ["-m", "free_analysis", "--top_num", "999"]],
)
def test_slow_links_and_free_times_equal_those_of_msprof_analyze(tmp_path, options):
    folder = copy_of("db", tmp_path)
    if "slow_link" in options:
        assert not theirs(folder, tmp_path / "none", *options)
        assert not ours(folder, tmp_path / "none", *options)
        with_one_slow_transfer(folder, 4)
    expected = theirs(folder, tmp_path / "theirs", *options)
    tables = ours(folder, tmp_path / "ours", *options)
    assert expected
    for name, rows in expected.items():
        check_equal(tables[name], rows)


@pytest.mark.slow
@pytest.mark.release_only
@needs_shared
def test_the_comparison_equals_that_of_msprof_analyze(tmp_path):
    base, new = copy_of("db", tmp_path / "base"), copy_of("db", tmp_path / "new")
    for path in new.rglob("analysis.db"):
        execute(path, "UPDATE StepTraceTime SET computing = computing + 1000")
    options = ["-m", "cluster_time_compare_summary", "--bp", base]
    tables = ours(new, tmp_path / "ours", *options)
    # It compares two summaries that are there already. Its own put the waits into a step -1.
    for folder in (base, new):
        ours(folder, folder, "-m", "cluster_time_summary")
    expected = theirs(new, new, *options)["ClusterTimeCompareSummary"]
    check_equal(tables["ClusterTimeCompareSummary"], expected)
