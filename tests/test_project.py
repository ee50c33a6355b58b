"""The package, the layers and the example."""

import gzip
import json
import re
import shlex
import subprocess
import sys

import pytest

from support import ROOT, run, summary

pytestmark = pytest.mark.release_only


def test_the_package_and_the_executable_are_one_version():
    import stepwatch

    command = [sys.executable, "-m", "stepwatch", "--version"]
    through_python = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert through_python == run("--version").stdout == f"stepwatch {stepwatch.__version__}\n"


@pytest.mark.parametrize(
    ("layer", "header", "allowed"),
    [
        ("analyze", "profile/profile.h", True),
        ("analyze", "import/source.h", False),
        ("output", "analyze/digest.h", False),
        ("base", "table/table.h", False),
        ("cli", "import/source.h", False),
    ],
)
def test_a_wrong_way_include_does_not_compile(layer, header, allowed):
    entries = json.loads((ROOT / "build/release/compile_commands.json").read_text())
    command = shlex.split(next(e for e in entries if f"/src/{layer}/" in e["file"])["command"])
    flags = [word for word in command if word.startswith(("-I", "-std"))]
    source = f'#include "{header}"\n'.encode()
    probe = [command[0], *flags, "-E", "-x", "c++", "-"]
    assert (
        subprocess.run(probe, input=source, capture_output=True, check=False).returncode == 0
    ) == allowed


def test_the_shipped_traces_are_small_and_name_no_machine():
    paths = list((ROOT / "examples/traces").iterdir())
    assert 0 < sum(path.stat().st_size for path in paths) < 1_000_000
    for path in paths:
        assert not re.search(rb'host_?name|traceName|"/\w', gzip.decompress(path.read_bytes()))


def test_a_live_gloo_job_with_a_delay_inside_one_backward_pass(tmp_path):
    options = [
        "--ranks",
        "2",
        "--steps",
        "12",
        "--delay-ms",
        "100",
        "--slow-rank",
        "1",
        "--slow-range",
        "backward",
    ]
    script = ROOT / "examples/ddp_slow_rank.py"
    subprocess.run([sys.executable, script, "--out", tmp_path, *options], check=True)
    assert [(row["rank"], row["range"]) for row in summary(tmp_path)["stragglers"]] == [
        (1, "backward")
    ]
