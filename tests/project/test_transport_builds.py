"""The transport as it is installed for C++, and under the sanitizers."""

import shutil
import sys
from pathlib import Path

import pytest

from recording import PYTHON_ENVIRONMENT, SANITIZED, execute
from support import ROOT


@pytest.mark.slow
@pytest.mark.timing
@pytest.mark.skipif(not SANITIZED, reason="the release build runs these tests directly")
def test_the_transports_tests_pass_under_the_sanitizers():
    # They use it in pytest's own process, so that has to start with the sanitizers' runtime.
    command = [sys.executable, "-m", "pytest", "-q", "tests/runtime/transport", "-k", "not 4_gib"]
    result = execute(command, status=None, env=PYTHON_ENVIRONMENT, cwd=ROOT, timeout=1200)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.release_only
def test_the_cpp_example_builds_with_find_package_and_links_no_ucx(tmp_path):
    source, cmake = (
        shutil.copytree(ROOT / "examples/cpp", tmp_path / "source"),
        Path(sys.prefix, "bin/cmake"),
    )
    execute([cmake, "-S", source, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={sys.prefix}"])
    execute([cmake, "--build", tmp_path, "--target", "transfer"])
    assert execute([tmp_path / "transfer"]).stdout == "read 1000000 weights over shm, intact\n"
    assert "libuc" not in execute(["ldd", tmp_path / "transfer"]).stdout
