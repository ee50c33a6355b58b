"""Runs programs that record, against the build under test."""

import contextlib
import json
import os
import subprocess
import sys
import textwrap
import time

import pytest

from support import ENVIRONMENT, ROOT, STEPWATCH, run

IN_BUILD_TREE = (STEPWATCH.parent / "tests/programs").is_dir()
BUILD = STEPWATCH.parent if IN_BUILD_TREE else ROOT / "build/release"
SANITIZED = b"libasan" in subprocess.check_output(["ldd", STEPWATCH])
PROGRAMS = STEPWATCH.parent / "tests/programs" if IN_BUILD_TREE else ROOT / "build/programs"
LIBRARY = STEPWATCH.parent / ("" if IN_BUILD_TREE else "../lib") / "libstepwatch.so"
LIBRARY = LIBRARY.resolve()
WRITER = PROGRAMS / "writer"
BLOCK = 1 << 16
MIB = 1 << 20

needs_namespaces = pytest.mark.skipif(
    subprocess.run(["unshare", "-rm", "true"], capture_output=True, check=False).returncode != 0,
    reason="mounting a small disk needs a user namespace",
)


def _sanitizer_runtime():
    ask = [["c++", f"-print-file-name={name}"] for name in ("libasan.so", "libstdc++.so")]
    return " ".join(subprocess.check_output(command, text=True).strip() for command in ask)


# Under the sanitizers, Python imports that build's module.
PYTHON_ENVIRONMENT = (
    {
        "PYTHONPATH": str(STEPWATCH.parent / "python"),
        "LD_PRELOAD": _sanitizer_runtime(),
        "ASAN_OPTIONS": "exitcode=99:detect_leaks=0",
    }
    if SANITIZED
    else {}
)


def python_command(script):
    prelude = "import os, sys, threading, time\nimport stepwatch as sw\n"
    return [sys.executable, "-c", prelude + textwrap.dedent(script)]


def execute(command, status=0, env=None, **options):
    result = subprocess.run(
        [str(word) for word in command],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        env=ENVIRONMENT | {name: str(value) for name, value in (env or {}).items()},
        timeout=options.pop("timeout", 120),
        check=False,
        **options,
    )
    assert status is None or result.returncode == status, result.stderr
    return result


def python(script, *arguments, env=None, **options):
    """Runs a script that has `sw` and a few other modules imported."""
    command = [*python_command(script), *arguments]
    return execute(command, env=PYTHON_ENVIRONMENT | (env or {}), **options)


def record(folder, script, *flags, env=None, **options):
    """The same under `stepwatch run`."""
    command = [STEPWATCH, "run", "-o", folder, *flags, "--", *python_command(script)]
    return execute(command, env=PYTHON_ENVIRONMENT | (env or {}), **options)


def record_program(folder, *command, flags=(), **options):
    return execute([STEPWATCH, "run", "-o", folder, *flags, "--", *command], **options)


@contextlib.contextmanager
def running(folder, script, *flags, env=None):
    """A recorded script that has printed its first line. It is killed afterwards."""
    command = [STEPWATCH, "run", "-o", folder, *flags, "--", *python_command(script)]
    settings = {name: str(value) for name, value in (env or {}).items()}
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=ENVIRONMENT | PYTHON_ENVIRONMENT | {"PYTHONUNBUFFERED": "1"} | settings,
    ) as process:
        try:
            assert process.stdout.readline(), "the script ended early"
            yield process
        finally:
            process.kill()


def eventually(question, seconds=60):
    """Asks until the answer is true, and returns it."""
    deadline = time.monotonic() + seconds
    while not (answer := question()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return answer


def as_json(command, *arguments, status=0):
    return json.loads(run(command, "--format", "json", *arguments, status=status).stdout)


def files_in(folder):
    return sorted(folder.glob("*.stepwatch"), key=os.path.getmtime)


def counts(rows):
    """By name, with the domain before it unless that is the default."""
    return {f"{row['domain']}:{row['name']}".removeprefix("default:"): row["count"] for row in rows}


def codes(report):
    return {warning["code"] for warning in report["warnings"]}
