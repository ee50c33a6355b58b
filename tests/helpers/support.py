"""Runs the executable, and builds small inputs for it."""

import csv
import gzip
import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = ROOT.parent / "shared"
STEPWATCH = Path(os.environ.get("STEPWATCH", Path(sys.executable).parent / "stepwatch")).resolve()
SETTINGS = re.compile(r"^(COLUMNS|NO_COLOR|STEPWATCH_|SLURM_|PMI|OMPI_|RANK|WORLD_SIZE)|_INJECTION")
# A sanitizer's usual exit status of 1 would pass for an ordinary failure.
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not SETTINGS.search(name)},
    "ASAN_OPTIONS": "exitcode=99:intercept_tls_get_addr=0",  # The Makefile says why.
    "UBSAN_OPTIONS": "exitcode=99",
}

needs_shared = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the real profiles are not in ../shared"
)


def run(*arguments, status=0, env=None, **options):
    result = subprocess.run(
        [STEPWATCH, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        env=ENVIRONMENT | (env or {}),
        check=False,
        **options,
    )
    assert result.returncode == status, result.stderr
    return result


def summary(*arguments, status=0):
    return json.loads(run("summary", "--format", "json", *arguments, status=status).stdout)


def figures(report):
    """The report without what depends on where its files lie."""
    return report | {"ranks": [row["rank"] for row in report["ranks"]]}


def by_name(rows):
    return {row["name"]: row for row in rows}


def sums(rows, field):
    return {row["name"]: row[field] and row[field]["sum"] for row in rows}


def column(rows, field):
    return [row[field] for row in rows]


def warnings_of(report):
    return {warning["code"]: warning for warning in report["warnings"]}


def span(category, name, start, duration, thread=1, process=1, **args):
    event = {"ph": "X", "cat": category, "name": name, "pid": process, "tid": thread}
    return event | {"ts": start, "dur": duration, "args": args}


def annotation(name, start, duration, **where):
    return span("user_annotation", name, start, duration, **where)


def step(number, start, duration, **where):
    return annotation(f"ProfilerStep#{number}", start, duration, **where)


def kernel(name, launched, start, duration, thread=1, category="kernel", on=(0, 7), **args):
    """A launch call and its device task. `on` is the device and the stream."""
    correlation = thread * 10**9 + launched
    return [
        span("cuda_runtime", "cudaLaunchKernel", launched, 1, thread, correlation=correlation),
        span(category, name, start, duration, on[1], on[0], correlation=correlation, **args),
    ]


def trace(events, rank=0, **info):
    header = {} if rank is None else {"distributedInfo": {"rank": rank, **info}}
    return {"schemaVersion": 1, **header, "traceEvents": events}


def write_trace(path, events, rank=0, **info):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(trace(events, rank, **info)).encode()
    path.write_bytes(gzip.compress(text) if path.suffix == ".gz" else text)
    return path


def simple_events(first_step=1, start=0, **where):
    """Two steps of 100 us, each with a range `work` of 10 us."""
    return [
        event
        for i in range(2)
        for event in (
            step(first_step + i, start + 100 * i, 100, **where),
            annotation("work", start + 100 * i + 5, 10, **where),
        )
    ]


def generate_ascend(folder, arguments=""):
    script = ROOT / "tools/make_ascend_profile.py"
    subprocess.run([sys.executable, script, "--out", folder, *arguments.split()], check=True)
    return folder


def database_of(folder, rank):
    (path,) = folder.rglob(f"ascend_pytorch_profiler_{rank}.db")
    return path


def execute(path, script):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(script)


def query(path, sql):
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as connection:
        connection.row_factory = sqlite3.Row
        return [dict(row) for row in connection.execute(sql)]


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
