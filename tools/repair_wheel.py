"""Make a wheel that needs no library beyond those of any Linux, with auditwheel.

auditwheel puts a Python script in place of an executable that needs libraries. That would cost
every command an interpreter's start, so the executable is put back, with its libraries beside ours.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from downloads import GLIBC, quietly
from manylinux import Target, is_old_enough
from wheel_licences import add_licences

# Where they go under the environment's prefix.
LIBRARIES = "lib/stepwatch"


def run_module(*arguments: str | Path) -> None:
    quietly(sys.executable, "-m", *arguments)


def restore_executable(tree: Path) -> None:
    moved = tree / "stepwatch.scripts"
    (data,) = tree.glob("*.data")
    executable = (moved / "stepwatch").replace(data / "scripts/stepwatch")
    moved.rmdir()
    shutil.copytree(tree / "stepwatch.libs", data / "data" / LIBRARIES)
    # The second way is that within the wheel, for `auditwheel show`.
    search = f"$ORIGIN/../{LIBRARIES}:$ORIGIN/../data/{LIBRARIES}"
    quietly("patchelf", "--force-rpath", "--set-rpath", search, executable)


def forget_build_folders(tree: Path) -> None:
    """conda-forge's compiler adds its own folder to the search path of all that it links."""
    for library in tree.rglob("*.so*"):
        places = quietly("patchelf", "--print-rpath", library).strip().split(":")
        kept = ":".join(place for place in places if place.startswith("$ORIGIN"))
        change = ["--force-rpath", "--set-rpath", kept] if kept else ["--remove-rpath"]
        quietly("patchelf", *change, library)


def repair(wheel: Path, target: Target, folder: Path) -> Path:
    """Return the repaired wheel, which is put into `folder`."""
    search = f"{target.compiled_libraries()}/lib:{target.packaged_libraries()}/lib"
    with tempfile.TemporaryDirectory() as scratch:
        run_module("auditwheel", "repair", wheel, f"--ldpaths={search}", "--wheel-dir", scratch)
        (repaired,) = Path(scratch).glob("*.whl")
        # auditwheel takes no tag of another processor, so it chooses the oldest that would do.
        if not is_old_enough(repaired.name):
            sys.exit(f"{repaired.name} needs more than glibc {GLIBC}")
        run_module("wheel", "tags", "--remove", f"--platform-tag={target.tag}", repaired)
        (repaired,) = Path(scratch).glob("*.whl")
        run_module("wheel", "unpack", repaired, "--dest", f"{scratch}/tree")
        (tree,) = Path(scratch, "tree").iterdir()
        forget_build_folders(tree)
        restore_executable(tree)
        add_licences(tree, target)
        run_module("wheel", "pack", tree, "--dest-dir", folder)
    return folder / repaired.name
