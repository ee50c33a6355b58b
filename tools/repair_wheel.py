"""Make a wheel that needs no library beyond those of any Linux, with auditwheel.

auditwheel puts a Python script in place of an executable that needs libraries. That would cost
every command an interpreter's start, so the executable is put back, with its libraries beside ours.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Where they go under the environment's prefix.
LIBRARIES = "lib/stepwatch"


def run_module(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", *arguments], check=True)


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def restore_executable(tree: Path) -> None:
    moved = tree / "stepwatch.scripts"
    if not moved.exists():
        return
    (data,) = tree.glob("*.data")
    executable = (moved / "stepwatch").replace(data / "scripts/stepwatch")
    moved.rmdir()
    shutil.copytree(tree / "stepwatch.libs", data / "data" / LIBRARIES)
    # The second way is that within the wheel, for `auditwheel show`.
    search = f"$ORIGIN/../{LIBRARIES}:$ORIGIN/../data/{LIBRARIES}"
    output_of("patchelf", "--force-rpath", "--set-rpath", search, executable)


def add_licences(tree: Path) -> None:
    """Copy the licence of each bundled library from its Debian package."""
    (metadata,) = tree.glob("*.dist-info")
    for library in sorted(tree.glob("stepwatch.libs/*")):
        name = re.sub(r"-[0-9a-f]{8}(?=\.so)", "", library.name)
        try:
            package = output_of("dpkg-query", "--search", f"*/{name}").split(":")[0]
            shutil.copy(f"/usr/share/doc/{package}/copyright", metadata / "licenses" / package)
        except (OSError, subprocess.CalledProcessError):
            print(f"warning: add the licence of {name} before you pass this wheel on")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("folder", type=Path)
    options = parser.parse_args()
    options.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        run_module("auditwheel", "repair", options.wheel, "--wheel-dir", scratch)
        run_module("wheel", "unpack", *Path(scratch).glob("*.whl"), "--dest", f"{scratch}/tree")
        (tree,) = Path(scratch, "tree").iterdir()
        restore_executable(tree)
        add_licences(tree)
        run_module("wheel", "pack", tree, "--dest-dir", options.folder)


if __name__ == "__main__":
    main()
