"""Jobs and restarts that share a folder or an id are kept apart."""

import contextlib
import socket
import subprocess
import sys
import time

import pytest

from recording import (
    PYTHON_ENVIRONMENT,
    STEPWATCH,
    as_json,
    codes,
    counts,
    files_in,
    needs_namespaces,
    python,
    python_command,
    record,
    running,
)
from support import ENVIRONMENT, query, run, summary

STEPS = """
    for _ in range(3): sw.step(); sw.mark(os.environ["JOB"])
    sw.step_end()
"""
WAITING = (
    "sw.step(); sw.range_push(os.environ['JOB']); sw.mark(os.environ['JOB']); print(); input()"
)


def steps_of(report):
    return [(row["rank"], row["step"]) for row in report["steps"]]


def marks_of(folder, *flags):
    return counts(summary(folder, *flags)["marks"])


@contextlib.contextmanager
def nodes(folder, *environments):
    """Each is a `stepwatch run` of its own, and all run at once."""
    with contextlib.ExitStack() as stack:
        yield [
            stack.enter_context(running(folder, WAITING, env={"WORLD_SIZE": 2} | variables))
            for variables in environments
        ]


@pytest.mark.parametrize(
    ("variables", "run_id"),
    [
        ({"STEPWATCH_RUN_ID": "../a b", "SLURM_JOB_ID": 7}, "../a b"),
        ({"TORCHELASTIC_RUN_ID": "job", "SLURM_JOB_ID": 7}, "job"),
        ({"TORCHELASTIC_RUN_ID": "none", "SLURM_JOB_ID": 7, "SLURM_STEP_ID": 2}, "slurm-7.2"),
        ({"SLURM_JOB_ID": 7}, "slurm-7"),
    ],
)
def test_two_jobs_under_one_id_are_two_attempts(tmp_path, variables, run_id):
    for job in ("first", "second"):
        record(tmp_path, STEPS, env=variables | {"JOB": job})
    report = summary(tmp_path)
    assert (counts(report["marks"]), codes(report)) == ({"second": 3}, {"other_runs"})
    assert steps_of(report) == [(0, 0), (0, 1), (0, 2)]
    assert f"{run_id}@1" in report["warnings"][0]["message"]
    assert as_json("status", tmp_path)["job"]["run"] == report["ranks"][0]["run"] == f"{run_id}@2"
    assert marks_of(tmp_path, "--run", run_id) == {"second": 3}
    assert marks_of(tmp_path, "--run", f"{run_id}@1") == marks_of(tmp_path, "--run", "@1")
    assert marks_of(tmp_path, "--run", "@1") == {"first": 3}
    comparison = as_json("compare", tmp_path, tmp_path, "--base-run", "@1")
    assert [comparison[side]["run"] for side in ("base", "new")] == [f"{run_id}@1", f"{run_id}@2"]


@pytest.mark.parametrize("sizes", [(2, 2), (3, 2), (2, 3)])
def test_a_launcher_that_counts_no_restarts_has_attempts_all_the_same(tmp_path, sizes):
    script = f"""
        for job, size in zip(("first", "second"), {sizes}):
            for rank in range(size):
                if os.fork() == 0:
                    sw.set_rank(rank, size)
                    for _ in range(2): sw.step(); sw.mark(job)
                    sys.exit()
            for rank in range(size): os.wait()
    """
    record(tmp_path, script)
    assert marks_of(tmp_path) == {"second": 2 * sizes[1]}
    assert marks_of(tmp_path, "--run", "@1") == {"first": 2 * sizes[0]}


def test_an_attempt_that_fails_before_its_first_step_is_one_of_its_own(tmp_path):
    script = """
        for count, steps in enumerate((2, 0)):
            if os.fork() == 0:
                os.environ.update(RANK="0", TORCHELASTIC_RESTART_COUNT=str(count))
                for _ in range(steps): sw.step()
                sys.exit(sw.range_push("setup") + count)
            os.wait()
    """
    record(tmp_path, script)
    (rank,) = as_json("status", tmp_path)["ranks"]
    assert (rank["exit_status"], rank["step"]) == (1, None)
    assert steps_of(summary(tmp_path, "--run", "@1")) == [(0, 0), (0, 1)]


def launch(folder, script, job):
    """`script` starts each rank with `rank(number, steps, seconds)`."""
    launcher = f"""
        import subprocess
        def rank(number, steps, seconds=0, size=2):
            env = os.environ | {{"RANK": str(number), "WORLD_SIZE": str(size)}}
            return subprocess.Popen([*{python_command(job)!r}, str(steps), str(seconds)], env=env)
        {script}
    """
    record(folder, launcher)


RANK = """
    sw.mark("began")
    for _ in range(int(sys.argv[1])): sw.step()
    sw.step_end(); time.sleep(float(sys.argv[2]))
"""


@pytest.mark.timing
@pytest.mark.parametrize(
    ("script", "steps"),
    [
        # Rank 1 gets to no step in the second attempt.
        (
            "[[p.wait() for p in (rank(0, n, 1), rank(1, m, 1))] for n, m in ((3, 3), (1, 0))]",
            [(0, 0)],
        ),
        # Rank 1 is restarted while rank 0 goes on. It first lives until rank 0 has begun.
        ("p = rank(0, 1, 3); rank(1, 1, 1).wait(); rank(1, 2).wait(); p.wait()", [(0, 0), (1, 0)]),
    ],
    ids=["no step", "restarted alone"],
)
def test_no_rank_goes_missing_from_the_attempt_that_is_read(tmp_path, script, steps):
    launch(tmp_path, script, RANK)
    report = summary(tmp_path)
    assert ([row["rank"] for row in report["ranks"]], steps_of(report)) == ([0, 1], steps)


def test_a_job_after_a_preparation_of_one_rank_is_not_read_by_half(tmp_path):
    script = "rank(0, 0, size=1).wait(); [p.wait() for p in (rank(0, 1), rank(1, 1))]"
    launch(tmp_path, script, RANK)
    assert "are from jobs of 1 rank and of 2 ranks" in run("summary", tmp_path, status=1).stderr


def test_a_port_that_is_chosen_after_the_start_counts(tmp_path):
    choose = "sw.mark('began'); os.environ['MASTER_PORT'] = '2'; sw.step(); print(); input()"
    meeting = {"MASTER_ADDR": "localhost", "WORLD_SIZE": 2}
    with (
        running(tmp_path, choose, env=meeting | {"RANK": 0, "MASTER_PORT": 1}),
        running(tmp_path, choose, env=meeting | {"RANK": 1, "MASTER_PORT": 2}),
    ):
        assert [row["rank"] for row in as_json("status", tmp_path)["ranks"]] == [0, 1]


def test_stopping_and_starting_is_one_attempt_under_a_low_limit_of_files(tmp_path):
    script = """
        import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        for number in 0, 1: sw.start(sys.argv[1]); sw.step(number); sw.stop()
    """
    python(script, tmp_path, env={"STEPWATCH_RUN_ID": "one"})
    assert steps_of(summary(tmp_path)) == [(0, 0), (0, 1)]


def test_nodes_that_count_restarts_differently_are_one_attempt(tmp_path):
    common = {"TORCHELASTIC_RUN_ID": "job", "MASTER_PORT": 29500}
    for job, restarts in (("first", (0, 0)), ("second", (1, 0))):
        with nodes(
            tmp_path,
            *(
                common | {"JOB": job, "RANK": rank, "TORCHELASTIC_RESTART_COUNT": count}
                for rank, count in enumerate(restarts)
            ),
        ) as processes:
            for process in processes:
                process.communicate("\n")
    assert (marks_of(tmp_path), marks_of(tmp_path, "--run", "@1")) == ({"second": 2}, {"first": 2})


def test_a_process_that_stops_and_starts_again_is_one_attempt(tmp_path):
    script = "for _ in range(2): sw.start(sys.argv[1]); sw.step(); sw.stop()"
    python(script, tmp_path, env={"STEPWATCH_RUN_ID": "job"})
    report = summary(tmp_path)
    assert (steps_of(report), report["warnings"]) == ([(0, 0), (0, 1)], [])


def test_the_steps_of_a_child_are_not_added_to_its_parents(tmp_path):
    script = """
        sw.step(0)
        if os.fork() == 0: sw.step(1); sw.mark("child"); time.sleep(0.3); sys.exit()
        os.wait(); sw.step(1); sw.step_end()
    """
    record(tmp_path, script)
    report = summary(tmp_path)
    assert (counts(report["marks"]), codes(report)) == ({"child": 1}, {"several_processes"})
    assert [row["host_ns"] > 3e8 for row in report["steps"]] == [True, False]


def test_a_number_that_comes_again_goes_to_its_last_finished_step(tmp_path):
    script = """
        for number, seconds in ((0, 0), (1, 0.3), (1, 0), (0, 0.3)):
            sw.step(number)
            with sw.range("work"): time.sleep(seconds)
        sys.exit(1)
    """
    record(tmp_path / "run", script, status=1)
    report = summary(tmp_path / "run")
    assert [row["host_ns"] < 3e8 for row in report["steps"]] == [True, True]
    assert codes(report) == {"repeated_step"}
    run("summary", tmp_path / "run", "-o", tmp_path / "out.db")
    rows = query(tmp_path / "out.db", "SELECT step, count FROM step_ranges")
    assert {row["step"]: row["count"] for row in rows} == {0: 1, 1: 1, None: 2}


@pytest.mark.parametrize("common", [{}, {"SLURM_JOB_ID": 7}], ids=["made-up ids", "one id"])
@pytest.mark.parametrize(
    "rendezvous",
    [
        [{"MASTER_PORT": port} for port in (29500, 29501)],
        [{"MASTER_ADDR": name, "MASTER_PORT": 29500} for name in ("node1", "node2")],
    ],
    ids=["ports", "addresses"],
)
def test_the_nodes_of_two_jobs_are_joined_by_their_rendezvous(tmp_path, common, rendezvous):
    a, b = (common | where | {"JOB": job} for job, where in zip("ab", rendezvous, strict=True))
    with nodes(tmp_path, a | {"RANK": 0}, b | {"RANK": 0}, a | {"RANK": 1}, b | {"RANK": 1}):
        (group,) = as_json("status", tmp_path)["groups"]
        assert (group["ranks"], group["range"]) == ([0, 1], "b")
        first = "@1" if common else min(tmp_path.glob("*rank0*"), key=created).name.split(".")[0]
        assert marks_of(tmp_path, "--run", first) == {"a": 2}


def created(path):
    return summary(path)["ranks"][0]["began_ns"]


def test_the_first_node_may_call_itself_localhost(tmp_path):
    with nodes(
        tmp_path,
        {"JOB": "a", "RANK": 0, "MASTER_ADDR": "localhost", "MASTER_PORT": 29500},
        {"JOB": "a", "RANK": 1, "MASTER_ADDR": "node0", "MASTER_PORT": 29500},
    ):
        assert marks_of(tmp_path) == {"a": 2}


@needs_namespaces
def test_jobs_that_each_meet_on_their_own_localhost_are_told_by_host(tmp_path):
    def rank(job, number):
        script = f"import socket; socket.sethostname('{job}'); sw.start(sys.argv[1]); {WAITING}"
        variables = {"JOB": job, "RANK": number, "MASTER_ADDR": "localhost", "MASTER_PORT": "1"}
        return subprocess.Popen(
            ["unshare", "-ru", *python_command(script), tmp_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=ENVIRONMENT | PYTHON_ENVIRONMENT | {"PYTHONUNBUFFERED": "1"} | variables,
        )

    with contextlib.ExitStack() as stack:
        for job, number in ("a0", "b0", "a1", "b1"):
            assert stack.enter_context(rank(job, number)).stdout.readline()
        assert marks_of(tmp_path) == {"b": 2}


def test_halves_of_two_jobs_do_not_make_one(tmp_path):
    with nodes(
        tmp_path,
        {"JOB": "a", "RANK": 0, "MASTER_PORT": 29500},
        {"JOB": "b", "RANK": 1, "MASTER_PORT": 29501},
    ):
        assert marks_of(tmp_path) == {"b": 1}


@pytest.mark.parametrize("order", ["a0 b0 a1 b1", "a0 a1 b0 b1", "a0 b0 b1"])
def test_a_join_that_is_ambiguous_is_refused(tmp_path, order):
    with nodes(tmp_path, *({"JOB": job, "RANK": rank} for job, rank in order.split())):
        for command in ("summary", "status"):
            assert "nothing tells which" in run(command, tmp_path, status=1).stderr
        of_b = [path for path in files_in(tmp_path) if "b" in marks_of(path)]
        assert counts(summary(*of_b)["marks"]) == {"b": 2}
        assert marks_of(tmp_path, "--run", of_b[0].name.split(".")[0]) == {"b": 1}


def test_a_live_run_is_read_before_a_later_one_that_has_finished(tmp_path):
    with running(tmp_path, WAITING, env={"JOB": "live"}):
        record(tmp_path, STEPS, env={"JOB": "finished"})
        assert as_json("status", tmp_path)["ranks"][0]["range"] == "live"
        assert marks_of(tmp_path) == {"live": 1}
    assert marks_of(tmp_path) == {"finished": 3}


def test_every_result_says_when_its_run_began(tmp_path):
    before = time.time_ns()
    record(tmp_path, STEPS, env={"JOB": "a"})
    began = as_json("status", tmp_path)["job"]["began_ns"]
    assert before < began == summary(tmp_path)["ranks"][0]["began_ns"] < time.time_ns()
    date = time.strftime("%F %T UTC", time.gmtime(began // 10**9))
    for command in (["status"], ["summary"], ["compare", tmp_path]):
        assert date in " ".join(run(*command, tmp_path).stdout.split())


TORCH_JOB = """
import os, sys, time
import torch, torch.distributed as dist
store = dist.TCPStore("127.0.0.1", int(os.environ["MASTER_PORT"]))
attempt = os.environ["TORCHELASTIC_RESTART_COUNT"]
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
dist.init_process_group("gloo", store=dist.PrefixStore(attempt, store), rank=rank, world_size=size)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(int(sys.argv[1]) + int(attempt)):
    model(torch.ones(4)).sum().backward()
    optimizer.step()
dist.barrier()
if sys.argv[2:] == [attempt] and rank == 1:
    sys.exit(1)
"""


def torchrun(folder, *arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", *map(str, arguments)]
    return subprocess.Popen(
        [STEPWATCH, "run", "--torch", "-o", folder, "--", *launcher],
        env=ENVIRONMENT | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        stderr=subprocess.DEVNULL,
    )


@pytest.fixture
def torch_job(tmp_path):
    (tmp_path / "job.py").write_text(TORCH_JOB)
    return tmp_path / "job.py"


@pytest.mark.release_only
def test_a_restart_by_torchrun_is_an_attempt(tmp_path, torch_job):
    folder = tmp_path / "run"
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    job = torchrun(folder, "--nproc-per-node=2", "--max-restarts=1", *loopback, torch_job, 5, 0)
    assert job.wait() == 0
    assert [row["steps"] for row in summary(folder)["totals"]] == [6, 6]
    assert counts(summary(folder)["ranges"])["optimizer"] == 12
    assert counts(summary(folder, "--run", "@1")["ranges"])["optimizer"] == 10


@pytest.mark.release_only
@pytest.mark.slow
@pytest.mark.timing
def test_two_torchrun_jobs_of_two_nodes_are_not_cross_wired(tmp_path, torch_job):
    with socket.socket() as first, socket.socket() as second:
        for one in (first, second):
            one.bind(("127.0.0.1", 0))
        ports = {5: first.getsockname()[1], 8: second.getsockname()[1]}
    folder = tmp_path / "run"
    agents = [
        torchrun(
            *(folder, "--nnodes=2", f"--node-rank={node}", "--master-addr=127.0.0.1"),
            *(f"--master-port={port}", torch_job, steps),
        )
        for node in (0, 1)
        for steps, port in ports.items()
    ]
    assert [agent.wait() for agent in agents] == [0] * 4
    ids = [path.name.split(".")[0] for path in files_in(folder)]
    found = [[row["steps"] for row in summary(folder, "--run", one)["totals"]] for one in ids]
    assert sorted(found) == [[5, 5], [5, 5], [8, 8], [8, 8]]
