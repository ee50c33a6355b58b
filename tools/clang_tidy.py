#!/usr/bin/env python3
"""Run clang-tidy on each source file of a build that is not known to pass as it stands.

All files take longer than CI has, so .ci/tidy-passed keeps a digest for each one that passed. A
digest covers the file, the project's headers that it includes, its flags and the checks. That asks
nothing of git or of an earlier build, and whatever is not in the list gets checked.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

CLANG_TIDY = "clang-tidy-22"
INCLUDE = re.compile(rb'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


@dataclass
class Unit:
    """A source file, and how it is compiled."""

    source: Path
    flags: list[str]

    @classmethod
    def from_entry(cls, entry: dict[str, str]) -> Unit:
        """From an entry of compile_commands.json."""
        command = shlex.split(entry["command"])
        flags = command[1 : command.index("-o")]
        # Clang cannot read GCC's precompiled header, and it would hide missing includes.
        if "-include" in flags:
            del flags[flags.index("-include") : flags.index("-include") + 2]
        return cls(Path(entry["file"]).resolve(), flags)

    def inputs(self) -> list[Path]:
        """The source, and all but system headers that it could include under any #if."""
        roots = [Path(flag[2:]) for flag in self.flags if flag.startswith("-I")]
        found = [self.source]
        for path in found:
            for name in INCLUDE.findall(path.read_bytes()):
                for folder in (path.parent, *roots):
                    header = folder / os.fsdecode(name)
                    if header.is_file() and header.resolve() not in found:
                        found.append(header.resolve())
        return found

    def record(self, root: Path) -> str:
        """Its line in the list, which is the same wherever the project is checked out."""
        flags = [
            flag.replace(str(root), "")
            for flag in self.flags
            if not flag.startswith(("-I", "-isystem", "/"))
        ]
        digest = hashlib.sha256(repr([CLANG_TIDY, flags]).encode())
        for path in (root / ".clang-tidy", *self.inputs()):
            digest.update(hashlib.sha256(path.read_bytes()).digest())
        return f"{self.source.relative_to(root)} {digest.hexdigest()[:16]}"

    def is_clean(self) -> bool:
        """Run clang-tidy, and print what it finds."""
        command = [CLANG_TIDY, "--quiet", str(self.source), "--", *self.flags]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            print(result.stdout + result.stderr, flush=True)
        return result.returncode == 0


def main() -> None:
    """Check the project in the current folder."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a configured build folder, without unity")
    parser.add_argument("--all", action="store_true", help="check what has passed before, too")
    arguments = parser.parse_args()
    root, build = Path.cwd(), arguments.build.resolve()

    entries = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    if any("/Unity/" in entry["file"] for entry in entries):
        sys.exit(f"{build} is a unity build, which does not list the source files")
    foreign = {build, (root / ".venv").resolve()}
    units = {
        unit.record(root): unit
        for unit in map(Unit.from_entry, entries)
        if foreign.isdisjoint(unit.source.parents) and root in unit.source.parents
    }
    if not units:
        sys.exit(f"{build} has no source file of {root}")

    passed = root / ".ci/tidy-passed"
    before = passed.read_text(encoding="utf-8").splitlines() if passed.exists() else []
    clean = set() if arguments.all else units.keys() & before
    due = sorted(units.keys() - clean)
    print(f"clang-tidy: checking {len(due)} of {len(units)} files", flush=True)
    pool = ThreadPoolExecutor(len(os.sched_getaffinity(0)))
    try:
        for record, is_clean in zip(due, pool.map(lambda r: units[r].is_clean(), due), strict=True):
            if is_clean:
                clean.add(record)
    finally:
        # Also after Ctrl-C, so that the next run goes on from here.
        pool.shutdown(cancel_futures=True)
        if sorted(clean) != before:
            passed.write_text("".join(f"{line}\n" for line in sorted(clean)), encoding="utf-8")
            print(f"clang-tidy: commit {passed.relative_to(root)}, to spare CI these files")
    if len(clean) < len(units):
        sys.exit(f"clang-tidy: {len(units) - len(clean)} files have findings")


if __name__ == "__main__":
    main()
