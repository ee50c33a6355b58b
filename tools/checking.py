"""What the checks of packages share: running a command as a user would, and failing."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("PYTHON")},
    "PATH": os.defpath,
    "SKBUILD_CMAKE_BUILD_TYPE": "None",
    "SKBUILD_CMAKE_DEFINE": "STEPWATCH_UNITY=ON",
}
ANNOTATED = "import stepwatch as sw; sw.step(); sw.range_push('work'); sw.range_pop(); sw.step()"


def run(*command: str | Path, **settings: str) -> str:
    result = subprocess.run(
        command, env=ENVIRONMENT | settings, capture_output=True, text=True, check=False
    )
    expect(
        result.returncode == 0,
        f"{shlex.join(map(str, command))}\n{result.stdout[-3000:]}{result.stderr[-3000:]}",
    )
    return result.stdout


def expect(holds: object, complaint: str) -> None:
    if not holds:
        sys.exit(f"failed: {complaint}")
