#!/usr/bin/env python3
"""Run clang-tidy on each source file of a build that changed since it last passed.

The build tool already knows what a file includes, so a file counts as changed when its object
file has been rebuilt.
"""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def check(entry: dict[str, str]) -> bool:
    """Check one entry of compile_commands.json, and return whether it is clean."""
    command = shlex.split(entry["command"])
    compiled = Path(entry["directory"], command[command.index("-o") + 1])
    passed = compiled.with_suffix(".tidy")
    inputs = (compiled, ROOT / ".clang-tidy")
    if passed.exists() and all(path.stat().st_mtime < passed.stat().st_mtime for path in inputs):
        return True
    # Clang cannot read GCC's precompiled header, and it would hide missing includes.
    flags = command[1 : command.index("-o")]
    if "-include" in flags:
        del flags[flags.index("-include") : flags.index("-include") + 2]
    result = subprocess.run(
        ["clang-tidy-22", "--quiet", entry["file"], "--", *flags],
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode == 0:
        passed.touch()
    else:
        print(result.stdout + result.stderr, flush=True)
    return result.returncode == 0


def main() -> None:
    """Check the build folder named on the command line."""
    build = Path(sys.argv[1]).resolve()
    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    foreign = {build, ROOT / ".venv"}
    ours = [entry for entry in entries if foreign.isdisjoint(Path(entry["file"]).parents)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, ours))
    print(f"clang-tidy: {results.count(False)} of {len(results)} files have findings")
    sys.exit(0 if results and all(results) else 1)


if __name__ == "__main__":
    main()
