"""`stepwatch watch` on live jobs, whose ranks sleep by a common timetable."""

import contextlib
import json
import re
import shutil
import signal
import socket
import subprocess
import time
import urllib.parse
import urllib.request
from pathlib import Path

import pytest

from recording import PROGRAMS, eventually, execute, files_in, running
from support import ENVIRONMENT, ROOT, STEPWATCH, run

MONITORING = ROOT / "examples/monitoring"
HOSTILE = 'a"b\\c\n} 1\x1b[2J$(touch x)\udcff'


def needs(program):
    return pytest.mark.skipif(
        shutil.which(program) is None, reason=f"`make test-slow` installs {program}"
    )


@pytest.fixture
def start():
    """Starts processes, which are killed when the test ends."""
    with contextlib.ExitStack() as stack:

        def begin(*command, env=None, **options):
            words = [str(word) for word in command]
            process = subprocess.Popen(words, env=ENVIRONMENT | (env or {}), **options)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield begin


@pytest.fixture
def job(start):
    def begin(folder, steps, *faults, step_ms=40, ranks=3, **settings):
        first = int(time.time() * 1000) + 300
        command = (PROGRAMS / "paced_rank", folder, first, step_ms, steps, *faults)
        settings = {"WORLD_SIZE": str(ranks), "STEPWATCH_RUN_ID": "job"} | settings
        return [start(*command, env=settings | {"RANK": str(rank)}) for rank in range(ranks)]

    return begin


class Watcher:
    def __init__(self, start, logs, *arguments):
        logs.mkdir()
        self.out, self.err = logs / "out", logs / "err"
        with self.out.open("w") as out, self.err.open("w") as err:
            command = (STEPWATCH, "watch", "--format", "json", *arguments)
            self.process = start(*command, stdout=out, stderr=err, cwd=logs)
        self.await_note(".")

    def await_note(self, pattern):
        eventually(lambda: re.search(pattern, self.err.read_text()))

    def alerts(self, kinds, at_least=0):
        """A busy machine may add true alerts of other kinds."""

        def read():
            rows = map(json.loads, re.findall(".*\n", self.out.read_text()))
            return [row for row in rows if row["kind"] in kinds.split()]

        eventually(lambda: len(read()) >= at_least)
        return read()

    def finish(self):
        assert self.process.wait(60) == 0, self.err.read_text()


@pytest.fixture
def watch(start, tmp_path):
    return lambda *arguments: Watcher(start, tmp_path / "logs", *arguments)


def in_brief(alerts):
    return [(row["state"], row["kind"], row["ranks"]) for row in alerts]


@pytest.mark.timing
@pytest.mark.parametrize("mirror", ["0", pytest.param("1", marks=pytest.mark.slow)])
def test_a_slow_rank_is_raised_with_its_module_and_cleared(tmp_path, watch, job, mirror):
    watcher = watch(tmp_path / "not/yet")
    plan = ("slow=2", "from=12", "until=42", "percent=50", "epoch=9")
    job(
        tmp_path / "not/yet",
        66,
        *plan,
        step_ms=400 if mirror == "1" else 80,
        STEPWATCH_MIRROR=mirror,
    )
    watcher.finish()
    raised, _ = alerts = watcher.alerts("slow_rank slowdown")
    assert in_brief(alerts) == [("raised", "slow_rank", [2]), ("cleared", "slow_rank", [2])]
    assert 12 <= raised["steps"][-1] < 42
    assert raised["range"] == "mlp"
    requests = (tmp_path / "not/yet/.stepwatch-control").read_text()
    assert requests.startswith("detail steps=5 ranks=2-2 ranks=0-0\n")


@pytest.mark.timing
@pytest.mark.parametrize("named", [pytest.param(1, marks=pytest.mark.slow), 0])
def test_a_long_checkpoint_is_a_hang_only_until_one_has_ended(tmp_path, watch, job, named):
    watcher = watch(tmp_path / "job", "--hang-after", "700ms")
    job(tmp_path / "job", 24, "absent=1", "at=6", "pause=2000", "every=12", f"named={named}")
    watcher.finish()
    alerts = watcher.alerts("hang crash")
    assert in_brief(alerts) == [("raised", "hang", [1]), ("cleared", "hang", [1])]
    assert alerts[0]["step"] == 6


@pytest.mark.timing
def test_a_pause_between_steps_counts_as_one_that_has_ended(tmp_path):
    script = """
        for pause in (0, 0, 3):
            sw.step(); sw.step_end(); time.sleep(pause)
        sw.step()
        with sw.range("checkpoint"):
            time.sleep(0.3); print(); time.sleep(60)
    """
    with running(tmp_path, script):
        run("status", tmp_path, "--check", "--hang-after", "100ms")


@pytest.mark.timing
def test_it_follows_a_restart_and_tells_a_program(tmp_path, watch, job):
    program = tmp_path / "tell me; touch y"
    program.write_text(f'#!/bin/sh\ncat >> {tmp_path}/told; echo "$# arguments"; exit 3\n')
    program.chmod(0o755)
    watcher = watch(tmp_path / "job", "--on-alert", program)
    job(tmp_path / "job", 100, "crash=2", "at=6")
    watcher.await_note("Waiting .* for a restart")
    job(tmp_path / "job", 25)
    watcher.finish()
    alerts = watcher.alerts("hang crash")
    assert in_brief(alerts) == [("raised", "crash", [2]), ("cleared", "crash", [2])]
    assert "ValueError: planted" in alerts[0]["message"]
    assert (tmp_path / "told").read_text() == watcher.out.read_text()
    assert re.search("job@2(.|\n)*0 arguments\n.*exited with status 3", watcher.err.read_text())


@pytest.mark.timing
def test_a_rank_that_is_killed_is_named(tmp_path, watch, job):
    watcher = watch(tmp_path / "job")
    ranks = job(tmp_path / "job", 10_000)
    watcher.await_note("Following")
    time.sleep(1)
    ranks[1].kill()
    assert in_brief(watcher.alerts("hang crash", 1)) == [("raised", "crash", [1])]


@pytest.mark.timing
def test_a_hang_outlasts_a_job_beside_it_and_a_folder_that_is_away(tmp_path, watch, job):
    folder = tmp_path / "job"
    watcher = watch(folder, "--hang-after", "500ms")
    job(folder, 100, "absent=1", "at=3", "pause=600000")
    watcher.alerts("hang", 1)
    assert job(folder / "eval", 20, ranks=1, STEPWATCH_RUN_ID="eval")[0].wait() == 0
    folder.rename(tmp_path / "away")
    watcher.await_note("cannot open")
    (tmp_path / "away").rename(folder)
    time.sleep(1.5)
    assert watcher.process.poll() is None
    assert in_brief(watcher.alerts("hang crash")) == [("raised", "hang", [1])]


def test_an_alert_that_cannot_be_printed_still_reaches_the_metrics(tmp_path, start, job):
    assert [rank.wait() for rank in job(tmp_path / "job", 9, "crash=0", "at=3")] == [1] * 3
    command = (STEPWATCH, "watch", tmp_path / "job", "--prometheus", tmp_path / "job.prom")
    with Path("/dev/full").open("w") as full:
        assert start(*command, stdout=full).wait(30) == 1
    assert re.search(r'raised_total.*"crash"\} 1\n', (tmp_path / "job.prom").read_text())


def test_a_job_that_had_ended_is_reported_unless_the_next_is_awaited(tmp_path, watch, job):
    assert [rank.wait() for rank in job(tmp_path / "job", 9, "crash=0", "at=3")] == [1] * 3
    result = run("watch", tmp_path / "job", timeout=30)
    assert re.match(r"[-\d]+ [:\d]+, step 3: raised crash. Rank 0 crashed", result.stdout)
    assert "--wait" in result.stderr
    watcher = watch(tmp_path / "job", "--wait", "1m")
    watcher.await_note("had ended already")
    job(tmp_path / "job", 5)
    watcher.await_note("The job has ended")
    assert watcher.alerts("crash") == []


def bytes_read(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().split()[1])


def metric(path, name):
    found = re.search(rf"^stepwatch_{name}\{{.*\}} (.*)$", path.read_text(), re.M)
    return float(found[1]) if found else 0


@pytest.mark.timing
def test_it_reads_only_what_is_new_of_a_file_that_is_overwritten(tmp_path, watch, job):
    metrics = tmp_path / "job.prom"
    watcher = watch(tmp_path / "job", "--prometheus", metrics)
    plan = ("slow=-2", "from=3000", "percent=400")
    job(tmp_path / "job", 100_000, *plan, step_ms=1, ranks=2)
    eventually(lambda: metric(metrics, "step_duration_seconds") > 0.004)
    before = bytes_read(watcher.process), metric(metrics, "step")
    eventually(lambda: metric(metrics, "step") > before[1] + 300)
    steps = metric(metrics, "step") - before[1]
    assert {file.stat().st_size for file in files_in(tmp_path / "job")} == {1 << 20}
    # A step is about 500 bytes.
    assert (bytes_read(watcher.process) - before[0]) / (2 * steps) < 2000


def test_what_cannot_work_is_refused_at_once(tmp_path):
    (tmp_path / "notes").write_text("mine")
    for arguments, status, cause in [
        ((tmp_path / "notes",), 2, "not a folder"),
        ((tmp_path, "--prometheus", tmp_path / "notes"), 2, "does not hold stepwatch's metrics"),
        ((tmp_path, "--prometheus", tmp_path / "no/such"), 1, "no/such: cannot write"),
        ((tmp_path, "--on-alert", "echo hello"), 2, "without a shell"),
        ((tmp_path, "--hang-after", "0"), 2, "takes a time"),
    ]:
        assert cause in run("watch", *arguments, status=status, timeout=30).stderr
    assert (tmp_path / "notes").read_text() == "mine"


def test_it_opens_no_socket_and_ends_by_a_signal(tmp_path, watch):
    watcher = watch(tmp_path / "job", "--prometheus", tmp_path / "job.prom")
    files = Path(f"/proc/{watcher.process.pid}/fd").glob("[3-9]")
    assert not any(file.is_socket() for file in files)
    watcher.process.terminate()
    assert watcher.process.wait(30) == -signal.SIGTERM
    assert {path.name for path in tmp_path.iterdir()} == {"job.prom", "logs"}


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


def ask_prometheus(address, query):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
    with contextlib.suppress(OSError), opener.open(url) as answer:
        return json.load(answer)["data"]["result"]
    return []


@pytest.mark.slow
@pytest.mark.timing
@needs("prometheus-node-exporter")
def test_prometheus_fires_the_example_rules_whatever_the_names(tmp_path, start, watch, job):
    folder = tmp_path / HOSTILE
    watcher = watch(folder, "--prometheus", tmp_path / "job.prom", "--hang-after", "1s")
    job(folder, 100, "slow=2", "percent=50", "absent=1", "at=30", "pause=600000")
    watcher.alerts("slow_rank hang", 2)
    exporter, server = free_address(), free_address()
    settings = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(MONITORING / "rules.yml")],
        "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [exporter]}]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps(settings))
    start(
        *("prometheus-node-exporter", f"--web.listen-address={exporter}"),
        *("--collector.disable-defaults", "--collector.textfile"),
        f"--collector.textfile.directory={tmp_path}",
    )
    start(
        *("prometheus", f"--web.listen-address={server}"),
        *(f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/data"),
    )

    def firing():
        rows = ask_prometheus(server, 'ALERTS{alertstate="firing"}')
        return {(row["metric"]["alertname"], row["metric"].get("ranks")) for row in rows}

    eventually(lambda: firing() == {("TrainingJobStopped", "1"), ("TrainingJobSlow", "2")})
    execute(["promtool", "check", "metrics"], input=(tmp_path / "job.prom").read_text())
    for panel in json.loads((MONITORING / "dashboard.json").read_text())["panels"]:
        assert ask_prometheus(server, panel["targets"][0]["expr"].replace("$folder", ".*")), panel


@pytest.mark.slow
@pytest.mark.timing
@needs("tmux")
@pytest.mark.parametrize("columns", [80, 200])
def test_the_view_stays_in_place_below_the_alerts(tmp_path, job, columns):
    tmux = ["tmux", "-u", "-S", tmp_path / "socket"]
    command = [STEPWATCH, "watch", "job", "--hang-after", "1s"]
    size = ["-x", columns, "-y", 24]
    execute([*tmux, "new", "-d", *size, "env", "-u", "COLUMNS", *command], cwd=tmp_path)
    try:
        job(tmp_path / "job", 100, "slow=2", "percent=50", "absent=1", "at=50", "pause=600000")

        def screen():
            text = execute([*tmux, "capture-pane", "-p", "-S", "-100"]).stdout
            return text if re.search(r"step 50 for \d", text) else None

        text = eventually(screen)
    finally:
        execute([*tmux, "kill-server"])
    log, view = text.split("job: 3 ranks")
    assert re.findall(r"raised (hang|slow_rank)", log) == ["slow_rank", "hang"]
    assert re.search(r"\nExtra work ▁+ ▁+ █+\nRank       0   1   2\nRank 1 on host", view)
