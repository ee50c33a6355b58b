"""Runs the commands of the README, the tutorial and the how-to pages as a reader would.

A block marked `sh` holds commands, and one marked `text` holds what the last of them printed. One
marked `bash` is a script to adapt, of which only the syntax is checked.
"""

import contextlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import ENVIRONMENT, ROOT, STEPWATCH

pytestmark = pytest.mark.release_only

PAGES = [
    "README.md",
    "docs/tutorial.md",
    *sorted(str(path.relative_to(ROOT)) for path in (ROOT / "docs/how-to").glob("*.md")),
]

# The starts of the commands that cannot run here, each with its reason.
NOT_RUN = {
    "make ": "it builds and runs these tests",
    "source .venv/": "the tests run in that environment already",
    "pip install ": "`make check-packages` installs the package",
    "sbatch ": "it needs Slurm",
    "kubectl ": "it needs Kubernetes",
    "stepwatch compare runs/a runs/b": "the README has no second run; slow-job.md compares two",
    "stepwatch control runs/b": "the README has no running job; slow-job.md controls one",
}

SLOW_DATA = "Rank 2 is slow: `data` takes"
STUCK = "(hang.py:21 in read_from_dead_server) is stuck outside any collective"
# By page and by a part of a command: the words that the page promises and the command must print.
PROMISES = {
    "README.md": {"summary runs/a": [SLOW_DATA]},
    "docs/tutorial.md": {
        "summary runs/slow": [
            SLOW_DATA,
            "The rank gets its data late.",
            "Breakdown (mean per step)",
        ],
        "compare runs/slow runs/fixed": ["A step shrank", f"In the base run: {SLOW_DATA}"],
        "summary runs/fixed": ["The job waits for its loader"],
    },
    "docs/how-to/slow-job.md": {
        "summary runs/slow": [SLOW_DATA],
        "summary runs/live": ["Launches by shape"],
        "compare runs/slow runs/fixed": ["A step shrank"],
    },
    "docs/how-to/hung-job.md": {
        "status runs/hang": [STUCK, "Ranks 0,2 wait for it.", "Stack of rank 1"],
    },
    "docs/how-to/keep-running.md": {
        "watch runs/watched": [f"raised slow_rank. {SLOW_DATA}"],
        "--kill": ["with a checkpoint at step 20", "Training from step 20.", "Finished 40 steps."],
        "--run @1": ["Rank 1 died first"],
        "STEPWATCH_DRILL": ["drill on rank 1: copied", "redid the step", "Finished 40 steps."],
    },
}
# These read the traces in examples/, so what they print is the same each time.
EXACT = re.compile(r"stepwatch summary (examples/|node0\.tar)")


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def commands(page):
    """Each command of the page, with the output that is quoted for it or else ''."""
    found = []
    for language, text in blocks(page):
        if language == "sh":
            lines = text.replace("\\\n", "").splitlines()
            found += [[re.sub(r"\s+# .*", "", line), ""] for line in lines]
        elif language == "text":
            found[-1][1] += text
    return found


def unwrapped(text):
    return " ".join(text.split())


def run_in_one_shell(lines, folder):
    """Returns what each command printed. The first that fails ends the test."""
    (folder / "examples").symlink_to(ROOT / "examples")
    logs = [folder / f"{number}.log" for number in range(len(lines))]
    script = "".join(
        f"exec > {log.name} 2>&1\n{line}\n" for line, log in zip(lines, logs, strict=True)
    )
    path = [str(STEPWATCH.parent), str(Path(sys.executable).parent), ENVIRONMENT["PATH"]]
    loopback = {"GLOO_SOCKET_IFNAME": "lo", "PET_LOCAL_ADDR": "127.0.0.1"}
    with subprocess.Popen(
        ["bash", "-e", "-c", script],
        cwd=folder,
        env=ENVIRONMENT | loopback | {"PATH": os.pathsep.join(path)},
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                shell.wait(timeout=300)
        finally:
            # Also the jobs that the page has left in the background.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGTERM)
    outputs = [log.read_text() for log in logs if log.exists()]
    assert shell.returncode == 0, f"{lines[len(outputs) - 1]}\n{outputs[-1]}"
    return [unwrapped(output) for output in outputs]


def check_quote(quote, output):
    for part in quote.split("..."):
        assert unwrapped(part) in output


def starts_a_job(page):
    return any("torchrun" in command for command, _ in commands(page))


JOBS = [pytest.mark.slow, pytest.mark.timing]


@pytest.mark.parametrize(
    "page", [pytest.param(page, marks=JOBS if starts_a_job(page) else []) for page in PAGES]
)
def test_the_commands_of_a_page_print_what_it_promises(page, tmp_path):
    steps = [step for step in commands(page) if not step[0].startswith(tuple(NOT_RUN))]
    outputs = run_in_one_shell([command for command, _ in steps], tmp_path)
    printed = [(*step, output) for step, output in zip(steps, outputs, strict=True)]
    for command, quote, output in printed:
        if EXACT.match(command):
            check_quote(quote, output)
    for part, phrases in PROMISES.get(page, {}).items():
        # Without those that send their result elsewhere.
        shown = [
            output
            for command, _, output in printed
            if part in command and not re.search(r"\.html|/dev/null", command)
        ]
        assert shown, part
        for output in shown:
            assert [phrase for phrase in phrases if phrase not in output] == [], output


def test_what_is_quoted_from_the_example_traces_is_exact(tmp_path):
    quoted = [step for page in PAGES for step in commands(page) if "summary examples/" in step[0]]
    outputs = run_in_one_shell([command for command, _ in quoted], tmp_path)
    assert quoted
    for (_, quote), output in zip(quoted, outputs, strict=True):
        check_quote(quote, output)


@pytest.mark.parametrize("page", PAGES)
def test_a_page_makes_the_promises_that_are_checked_and_its_code_parses(page):
    text = unwrapped((ROOT / page).read_text())
    for part, phrases in PROMISES.get(page, {}).items():
        assert [words for words in (part, *phrases) if words not in text] == []
    for language, code in blocks(page):
        assert language in ("sh", "text", "bash", "python", "yaml")
        if language in ("sh", "bash"):
            subprocess.run(["bash", "-n"], input=code, text=True, check=True)
        elif language == "python":
            compile(code, page, "exec")


def test_no_command_is_excused_that_the_manual_lacks():
    everything = [command for page in PAGES for command, _ in commands(page)]
    for start in NOT_RUN:
        assert any(command.startswith(start) for command in everything), start
