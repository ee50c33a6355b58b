"""`stepwatch run`, and how processes make up ranks and runs."""

import signal

import pytest

from recording import (
    STEPWATCH,
    as_json,
    codes,
    counts,
    execute,
    files_in,
    python,
    record,
    record_program,
    running,
)
from support import ROOT, run, summary


def ranks_of(report):
    return [row["rank"] for row in report["ranks"]]


def test_run_exits_as_the_command_did(tmp_path):
    record_program(tmp_path, "sh", "-c", "exit 42", status=42)
    record_program(tmp_path, "sh", "-c", "kill -TERM $$", status=-signal.SIGTERM)
    assert "no-such-command" in record_program(tmp_path, "no-such-command", status=127).stderr
    record_program(tmp_path, tmp_path, status=126)
    assert list(tmp_path.iterdir()) == []
    assert "no recording found" in run("status", tmp_path, status=1).stderr


@pytest.mark.parametrize("dashes", [["--"], []])
def test_the_commands_words_arrive_untouched(tmp_path, dashes):
    words = ["-o", "x", "--help", "--", "summary", "", "a b", "[1,2]", "--max-size=3"]
    result = execute([STEPWATCH, "run", "-o", tmp_path, *dashes, "printf", "%s\\n", *words])
    assert result.stdout.split("\n")[:-1] == words


def test_signals_reach_the_command(tmp_path):
    script = """
        import signal
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
        sw.mark("m"); print(); time.sleep(60)
    """
    with running(tmp_path, script) as process:
        process.terminate()
        assert process.wait() == 7


@pytest.mark.parametrize(
    "arguments", [[], ["--max-size", "9K", "true"], ["--max-size", "x", "true"]]
)
def test_wrong_usage_runs_nothing(tmp_path, arguments):
    run("run", "-o", tmp_path / "run", *arguments, status=2)
    assert not (tmp_path / "run").exists()


def test_the_folder_holds_wherever_the_program_goes_and_whatever_it_starts(tmp_path):
    script = "os.chdir('/'); assert sw.start('/elsewhere', rank=2); sw.mark('m')"
    record("relative", script, cwd=tmp_path)
    assert ranks_of(summary(tmp_path / "relative")) == [2]


@pytest.mark.parametrize(
    ("variables", "rank"),
    [
        ({}, 0),
        ({"SLURM_PROCID": 4}, 4),
        ({"SLURM_PROCID": 4, "PMI_RANK": 3}, 3),
        ({"PMI_RANK": 3, "OMPI_COMM_WORLD_RANK": 2}, 2),
        ({"OMPI_COMM_WORLD_RANK": 2, "RANK": 1}, 1),
        ({"OMPI_COMM_WORLD_RANK": 2, "RANK": "-1"}, 2),
    ],
)
def test_the_rank_comes_from_the_launcher(tmp_path, variables, rank):
    record(tmp_path, "sw.mark('m')", env=variables)
    assert ranks_of(summary(tmp_path)) == [rank]


def test_a_launcher_and_a_silent_process_stay_out(tmp_path):
    script = """
        import subprocess
        sw.mark("launcher")
        for rank, call in enumerate(["mark('m')", "mark('m')", "is_recording()"]):
            code = f"import os, stepwatch; os.environ['RANK'] = '{rank}'; stepwatch.{call}"
            subprocess.run([sys.executable, "-c", code], check=True)
    """
    record(tmp_path, script)
    report = summary(tmp_path)
    assert (ranks_of(report), counts(report["marks"])) == ([0, 1], {"m": 2})


def test_a_spawned_child_that_starts_joins_its_parents_run_and_rank(tmp_path):
    script = """
        import subprocess
        sw.start(sys.argv[1], rank=6); sw.mark("parent")
        code = "import sys, stepwatch as sw; sw.start(sys.argv[1]); sw.mark('child')"
        subprocess.run([sys.executable, "-c", code, sys.argv[1]], check=True)
        sw.stop()
        assert not [name for name in os.environ if name.startswith("STEPWATCH_")]
    """
    python(script, tmp_path)
    report = summary(tmp_path)
    assert (ranks_of(report), counts(report["marks"])) == ([6], {"parent": 1, "child": 1})


def test_a_second_run_neither_overwrites_nor_mixes(tmp_path):
    first = record(tmp_path, "sw.step(); sw.mark('first'); print(sw.run_id())").stdout.strip()
    (file,) = files_in(tmp_path)
    before = file.read_bytes()
    record(tmp_path, "sw.step(); sw.mark('second')")
    assert file.read_bytes() == before
    latest = summary(tmp_path)
    assert (counts(latest["marks"]), codes(latest)) == ({"second": 1}, {"other_runs"})
    assert first in latest["warnings"][0]["message"]
    chosen = summary(tmp_path, "--run", first[-6:])
    assert (counts(chosen["marks"]), codes(chosen)) == ({"first": 1}, set())
    assert "more than one run" in run("summary", tmp_path, "--run", "auto", status=1).stderr
    assert first in run("status", tmp_path, "--run", "none", status=1).stderr


def test_ranks_that_each_make_up_an_id_are_one_run_and_the_next_job_another(tmp_path):
    for job, ranks in (("first", range(3)), ("second", range(2))):
        for rank in ranks:
            python(f"sw.start(sys.argv[1], rank={rank}); sw.mark('{job}')", tmp_path)
    report = summary(tmp_path)
    assert (ranks_of(report), counts(report["marks"])) == ([0, 1], {"second": 2})


@pytest.mark.release_only
@pytest.mark.timing
def test_the_example_gets_its_verdict(tmp_path):
    for rank in range(4):
        script = f"exec(open({str(ROOT / 'examples/annotated.py')!r}).read())"
        python(script, tmp_path, env={"RANK": rank})
    assert [(row["rank"], row["range"]) for row in summary(tmp_path)["stragglers"]] == [(2, "data")]


def test_compare_reads_two_runs_of_one_folder(tmp_path):
    for name, seconds in (("before", 0.002), ("after", 0.05)):
        script = f"for _ in range(8):\n    sw.step()\n    with sw.range('r'): time.sleep({seconds})"
        record(tmp_path, script, env={"STEPWATCH_RUN_ID": name})
    flags = ["--base-run", "before", "--fail-above", "50%"]
    comparison = as_json("compare", tmp_path, tmp_path, *flags, status=4)
    assert [(row["name"], row["status"]) for row in comparison["ranges"]] == [("r", "grew")]
