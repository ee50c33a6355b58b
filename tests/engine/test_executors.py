"""The commands on other processes: pools, and a real Dask scheduler on loopback."""

import contextlib
import json
import multiprocessing
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
import zlib
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from distributed import Client, LocalCluster

import make_large_job
import stepwatch as sw
from jobs import slow, write_job
from recording import PROGRAMS, execute, needs_namespaces, python, record
from stepwatch import _analysis
from stepwatch._distributed import cluster as dask_cluster
from stepwatch._distributed.places import View, find_places
from support import (
    ROOT,
    STEPWATCH,
    database_of,
    run,
    simple_events,
    summary,
    warnings_of,
    write_trace,
)

RECIPES = "mstx_sum,cluster_time_summary,slow_rank,compute_op_sum,hccl_sum,cann_api_sum"
LOOPBACK = {"host": "127.0.0.1", "scheduler_port": 0}
LOOPBACK |= {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}


def all_forms(report):
    return report.to_dict(), str(report), report.to_html(), report.step_ranges.columns


@pytest.fixture
def mixed(ascend, tmp_path):
    """Databases, JSON that gives way to them, windows, no rank, damage, a neighbour, two runs."""
    write_trace(ascend / "again.json", simple_events(), rank=1)
    for first in (1, 5):
        write_trace(ascend / f"window{first}.json.gz", simple_events(first, 1000 * first), rank=2)
    write_trace(ascend / "nameless.json", simple_events(process=9), rank=None)
    packed = write_trace(ascend.parent / "packed/window9.json", simple_events(1, 9000), rank=2)
    shutil.make_archive(ascend / "later", "gztar", packed.parent)
    (ascend / "rank7.json").write_text('{"traceEvents": [')
    (ascend / "settings.json").write_text("{}")
    script = "sw.step(); sw.region_register(8, 64); sw.range_push('r'); sw.range_pop(); sw.step()"
    for run_id in ("old", "new", "new"):
        record(ascend / "recorded", script, env={"RANK": 8, "STEPWATCH_RUN_ID": run_id})
    return ascend


def test_every_kind_of_input_gives_the_same_bytes_on_threads(mixed):
    script = """
        from concurrent.futures import ThreadPoolExecutor
        def forms(**options):
            report = sw.summary(".", "absent", **options)
            return report.to_dict(), str(report), report.to_html(), report.step_ranges.columns
        for options in ({}, {"ranks": "1-3", "steps": 2, "as_range": "aten", "jobs": 2}):
            for threads in (1, 5):
                assert forms(**options, executor=ThreadPoolExecutor(threads)) == forms(**options)
        """
    python(script, cwd=mixed)
    assert {
        "superseded_file",
        "merged_windows",
        "renumbered",
        "rank_from_order",
        "unreadable_file",
        "other_runs",
    } <= set(warnings_of(summary(mixed, status=3)))


def test_failures_are_those_of_a_local_run(ascend):
    shutil.copytree(database_of(ascend, 0).parent.parent, ascend / "twin_1_2_ascend_pt")
    for options in ({}, {"ranks": 9}, {"ranks": "x"}, {"run": "none"}):
        with pytest.raises(sw.Error) as local:
            sw.summary(ascend, **options)
        with pytest.raises(local.type) as spread, ThreadPoolExecutor(2) as pool:
            sw.summary(ascend, **options, executor=pool)
        assert str(spread.value) == str(local.value)
    with pytest.raises(sw.UsageError, match="executor must be"):
        sw.summary(ascend, executor="tcp://127.0.0.1:1")


def planned(command, paths, listings=1):
    request = _analysis.make_request(command, {"path": paths})
    coordinator = _analysis.Coordinator(request)
    assert coordinator.next_input() == paths
    coordinator.take_listings([_analysis.list_files(paths, b"/")] * listings)
    return request, coordinator


def test_the_seed_of_the_digests_fuzzer_is_a_message_of_this_version(tmp_path):
    _, coordinator = planned("summary", [bytes(write_job(tmp_path))])
    part = _analysis.run_task(coordinator.next_tasks(1)[0][1], b"/")
    version = re.match(rb".*?digests \d+", part, re.DOTALL).group()
    body = (ROOT / "tests/fuzz/inputs/digest/partial_result").read_bytes()
    seed = version + zlib.crc32(body).to_bytes(4, "little") + body
    assert _analysis.merge_partial_results([seed]) == seed


def test_a_digest_of_another_version_or_a_damaged_one_is_refused(tmp_path):
    _, coordinator = planned("summary", [bytes(write_job(tmp_path))])
    part = _analysis.run_task(coordinator.next_tasks(1)[0][1], b"/")
    assert _analysis.merge_partial_results([part]) == part
    with pytest.raises(sw.InputError, match=r"one runs stepwatch .*digests 9, and the other"):
        _analysis.merge_partial_results([part.replace(b"digests 8", b"digests 9")])
    for damaged in (part[:-1], part.replace(b"mlp", b"mlq")):
        with pytest.raises(sw.InputError, match="damaged"):
            _analysis.merge_partial_results([damaged])


@pytest.mark.filterwarnings("ignore::stepwatch.LostInputWarning")
@pytest.mark.parametrize(
    "command",
    [
        lambda **more: sw.compare("profiles", "profiles/recorded", **more),
        lambda **more: sw.memory("profiles", **more),
        lambda **more: sw.export("profiles", output="out.json", steps="1-2", **more),
        lambda **more: sw.cluster("profiles", mode=RECIPES, output_path="out", **more),
    ],
    ids=["compare", "memory", "export", "cluster"],
)
def test_every_command_gives_the_same_on_an_executor(mixed, monkeypatch, command):
    def outcome(**executor):
        result = command(**executor)
        written = (mixed.parent / "out.json").read_bytes() if "Perfetto" in str(result) else None
        return result.to_dict(), str(result), result.to_html(), written

    monkeypatch.chdir(mixed.parent)
    with ThreadPoolExecutor(3) as pool:
        assert outcome(executor=pool) == outcome()


def test_status_gives_the_same_on_an_executor(mixed):
    with ThreadPoolExecutor(2) as pool:
        there, here = sw.status(mixed, executor=pool), sw.status(mixed)
    assert there.groups["state"] == ["exited"]
    for column in ("rank", "state", "step", "level", "process", "source"):
        assert there.ranks[column] == here.ranks[column]


def test_workers_take_relative_paths_from_the_client_and_speak_of_them_so(mixed):
    paths, base = [b"profiles", b"absent"], bytes(mixed.parent)
    request = _analysis.make_request("summary", {"path": paths})
    coordinator = _analysis.Coordinator(request)
    coordinator.next_input()
    coordinator.take_listings([_analysis.list_files(paths, base)])
    while tasks := coordinator.next_tasks(2):
        for _, task in tasks:
            coordinator.take(_analysis.run_task(task, base))
    coordinator.next_input()
    local = run("summary", "profiles", "absent", "--format=json", cwd=mixed.parent, status=3)
    assert _analysis.run(request, coordinator)[0].render("json", 1) == local.stdout


@pytest.mark.release_only
def test_a_pool_of_processes_gives_the_same_even_if_one_is_killed(tmp_path):
    job = write_job(tmp_path, slow([30], "mlp", 3000), ranks=40)
    expected = all_forms(sw.summary(job))
    with ProcessPoolExecutor(3, multiprocessing.get_context("spawn")) as pool:
        assert all_forms(sw.summary(job, executor=pool)) == expected
        os.kill(pool.submit(os.getpid).result(), signal.SIGKILL)
        with pytest.warns(RuntimeWarning, match="read in this process"):
            assert all_forms(sw.summary(job, executor=pool)) == expected


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK) as cluster,
        Client(cluster) as made,
    ):
        yield made


@pytest.mark.release_only
def test_dask_reduces_the_stretches_of_a_long_run(client, tmp_path):
    execute([PROGRAMS / "long_job", tmp_path, 4, 200, "2:7:9000:120:200:1"])
    spread = sw.summary(tmp_path, stretch=32, executor=client).to_dict()
    assert [(one["kind"], one["ranks"]) for one in spread["findings"]] == [("slow_rank", [2])]
    assert spread == sw.summary(tmp_path, stretch=32).to_dict()


@pytest.mark.release_only
@pytest.mark.filterwarnings("ignore::stepwatch.LostInputWarning")
def test_dask_gives_the_same_from_python_and_from_the_command_line(client, mixed, monkeypatch):
    monkeypatch.chdir(mixed.parent)
    assert all_forms(sw.summary("profiles", executor=client)) == all_forms(sw.summary("profiles"))
    # Dask's write_scheduler_file fails once a worker has reported the metrics of a task.
    (mixed.parent / "scheduler.json").write_text(f'{{"address": "{client.scheduler.address}"}}')
    for scheduler, status, options in (
        (client.scheduler.address, 3, ["--top", "2", "--name=-|work", "--ranks", "0-7"]),
        ("scheduler.json", 3, ["--format", "html"]),
        ("scheduler.json", 1, ["--steps", "99"]),
    ):
        local = run("summary", "profiles", *options, status=status)
        spread = run("summary", "profiles", *options, "--scheduler", scheduler, status=status)
        assert (spread.stdout, spread.stderr) == (local.stdout, local.stderr)
    for words, status in (
        (["memory", "profiles", "--format=csv"], 0),
        (["compare", "profiles", "profiles", "--fail-above=5%"], 3),
        (["cluster", "-d", "profiles", "-m", "hccl_sum", "-o", "out", "--agent"], 0),
    ):
        local = run(*words, status=status)
        spread = run(*words, "--scheduler=scheduler.json", status=status)
        assert (spread.stdout, spread.stderr) == (local.stdout, local.stderr)
    with (mixed / "summary.json").open("w") as output:
        command = [STEPWATCH, "summary", mixed, "--format=json", "--scheduler=scheduler.json"]
        assert (
            b"summary.json"
            not in subprocess.run(
                command, stdout=output, stderr=subprocess.PIPE, check=False
            ).stderr
        )
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        hurry = {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "0.5s"}
        refusal = run("summary", ".", "--scheduler", address, status=1, env=hurry).stderr
    assert (refusal.startswith(f"error: {address}: "), refusal.count("\n")) == (True, 1)


def kill_once_in_task(kind, flag):
    """Runs on each worker. The first to finish a task of `kind` dies with what it holds."""
    from stepwatch import _analysis

    real = getattr(_analysis, kind)

    def dying(*arguments):
        result = real(*arguments)
        with contextlib.suppress(FileExistsError):
            flag.touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(_analysis, kind, dying)


@pytest.mark.release_only
@pytest.mark.parametrize("kind", ["list_files", "run_task", "merge_partial_results"])
def test_a_dask_worker_that_is_killed_changes_nothing(client, tmp_path, kind, monkeypatch):
    monkeypatch.setattr("stepwatch._distributed._TASKS_PER_WORKER", 8)  # Enough to be merged.
    job = make_large_job.write_job(tmp_path / "job", ranks=60, steps=8)
    client.wait_for_workers(2)
    client.run(kill_once_in_task, kind, tmp_path / "killed")
    assert all_forms(sw.summary(job, executor=client)) == all_forms(sw.summary(job))
    assert (tmp_path / "killed").exists()


def slow_down_and_log(log):
    """Runs on each worker. Dask lets an idle worker steal only tasks that take a while."""
    from stepwatch import _analysis

    real = _analysis.run_task

    def slowly(order, base):
        time.sleep(0.4)
        with log.open("a") as file:
            print(order.hex(), file=file)
        return real(order, base)

    _analysis.run_task = slowly


def dask_worker(address, *flags):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", address, "--nthreads=1", *flags]
    return [*command, "--host=127.0.0.1", "--dashboard-address=127.0.0.1:0"]


@contextlib.contextmanager
def started(command):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, env=environment) as process:
        try:
            yield
        finally:
            process.terminate()


def node(address, disk, mount_point):
    """A worker for which `disk` is at `mount_point`, as a local disk is on its node."""
    script = f"mount --bind {disk} {mount_point} && exec {shlex.join(dask_worker(address))}"
    return started(["unshare", "-rm", "sh", "-c", script])


@needs_namespaces
@pytest.mark.release_only
def test_node_local_folders_are_read_where_they_are(tmp_path):
    local = write_job(tmp_path / "local", slow([4], "mlp", 3000), ranks=6)
    (tmp_path / "shared").mkdir()
    (local / "rank5.json").rename(tmp_path / "shared/rank5.json")
    for rank, folder in enumerate((tmp_path / "shared", local)):
        write_trace(folder / "nameless.json", simple_events(process=rank), rank=None)
    paths = [tmp_path / "shared", local]
    expected = json.dumps(sw.summary(paths).to_dict())
    for rank in range(5):
        (tmp_path / f"disk{rank % 2}").mkdir(exist_ok=True)
        (local / f"rank{rank}.json").rename(tmp_path / f"disk{min(rank, 1)}/rank{rank}.json")
    (local / "nameless.json").rename(tmp_path / "disk1/nameless.json")

    with (
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        Client(cluster) as client,
        node(cluster.scheduler_address, tmp_path / "disk0", local),
        node(cluster.scheduler_address, tmp_path / "disk1", local),
    ):
        client.wait_for_workers(2)
        client.run(slow_down_and_log, tmp_path / "log")
        assert json.dumps(sw.summary(paths, executor=client).to_dict()) == expected
        orders = (tmp_path / "log").read_text().split()
        assert len(orders) == len(set(orders)) > 2
        # The other node cannot take over, so the work waits for the nanny's new worker.
        client.run(kill_once_in_task, "run_task", tmp_path / "killed")
        assert json.dumps(sw.summary(paths, executor=client).to_dict()) == expected
        assert (tmp_path / "killed").exists()


def test_a_folder_that_passes_for_two_is_read_once(mixed):
    request, coordinator = planned("summary", [bytes(mixed), b"absent"], listings=2)
    while tasks := coordinator.next_tasks(3):
        for _, task in tasks:
            coordinator.take(_analysis.run_task(task, b"/"))
    assert coordinator.next_input() is None
    found, _ = _analysis.run(request, coordinator)
    assert json.loads(found.render("json", 1)) == summary(mixed, "absent", status=3)


def test_places_are_the_paths_that_the_same_workers_see():
    seen = {"a": [(1, 1), (2, 1), None], "b": [(1, 1), (2, 2), None], "c": [(1, 1), None, None]}
    places = find_places({name: View(name, "", tuple(one)) for name, one in seen.items()})
    assert [(list(place.identities), place.workers) for place in places] == [
        ([0, 2], ["a", "b", "c"]),
        ([1], ["a"]),
        ([1], ["b"]),
    ]


@pytest.mark.release_only
def test_losing_the_last_worker_is_an_error_in_the_end(tmp_path, monkeypatch):
    job = write_job(tmp_path / "job")
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        Client(cluster) as client,
        started(dask_worker(cluster.scheduler_address, "--no-nanny")),
    ):
        client.wait_for_workers(1)
        monkeypatch.setattr(dask_cluster, "_PATIENCE_SECONDS", 0.3)
        client.run(kill_once_in_task, "run_task", tmp_path / "killed")
        with pytest.raises(sw.InputError, match="job: no worker is left on"):
            sw.summary(job, executor=client)


@pytest.mark.release_only
def test_a_cluster_without_workers_is_an_error_in_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr(dask_cluster, "_PATIENCE_SECONDS", 0.3)
    with (
        LocalCluster(n_workers=0, **LOOPBACK) as cluster,
        Client(cluster) as client,
        pytest.raises(sw.InputError, match="no worker"),
    ):
        sw.summary(tmp_path, executor=client)
