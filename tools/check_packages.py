"""Install stepwatch in each way that a user can, outside the checkout, and use it.

The installations from source are of the last commit, and unoptimised to save time.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from checking import ANNOTATED, expect, run
from downloads import HOST, ROOT, conda_prefix
from manylinux import Target
from stand_in_repositories import make_stand_ins

CMAKE = shutil.which("cmake") or "cmake"


def check_recording(prefix: Path, *command: str | Path) -> None:
    folder = tempfile.mkdtemp(dir=".")
    run(prefix / "bin/stepwatch", "run", "-o", folder, "--", *command)
    report = json.loads(run(prefix / "bin/stepwatch", "summary", folder, "--format=json"))
    expect(report["steps"] and report["ranges"], f"{command[0]} recorded nothing")


def check_prefix(prefix: Path, has_ucx: bool = True) -> None:
    """The executable, and the library through CMake and pkg-config."""
    executable = prefix / "bin/stepwatch"
    expect(executable.read_bytes().startswith(b"\x7fELF"), "the executable is a script")
    expect(run(executable, "summary", "traces").startswith("Rank 2 is slow"), "the demo is wrong")
    checks = {
        row["name"]: row for row in json.loads(run(executable, "doctor", "--format=json"))["checks"]
    }
    expect(str(prefix) in checks["recorder"]["finding"], checks["recorder"]["finding"])

    build = prefix.with_name(f"{prefix.name}-example")
    run(CMAKE, "-S", "cpp", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run(CMAKE, "--build", build)
    check_recording(prefix, build / "train")
    if has_ucx:
        expect("intact" in run(build / "transfer"), "the transport does not work")
    description = next(prefix.glob("lib*/**/pkgconfig/stepwatch.pc"))
    flags = run(
        "pkg-config", "--cflags", "--libs", "stepwatch", PKG_CONFIG_PATH=str(description.parent)
    )
    search = f"-Wl,-rpath,{description.parent.parent}"
    run("c++", "-std=c++20", "cpp/train.cpp", "-o", build / "by-hand", search, *shlex.split(flags))
    check_recording(prefix, build / "by-hand")


def check_with_pip(
    name: str, requirement: str | Path, *, has_ucx: bool = True, **settings: str
) -> Path:
    prefix = Path(name).resolve()
    run(sys.executable, "-m", "venv", prefix)
    python = prefix / "bin/python"
    run(python, "-m", "pip", "install", requirement, **settings)
    check_prefix(prefix, has_ucx)
    check_recording(prefix, python, "-c", ANNOTATED)
    script = "import stepwatch as sw, stepwatch.transport; print(sw.summary('traces'))"
    expect(
        run(python, "-c", script) == run(python, "-m", "stepwatch", "summary", "traces"),
        "Python differs",
    )
    return prefix


def check_wheel(wheels: Path) -> None:
    """With this machine's glibc, compiler and UCX. check_wheels.py tries the oldest glibc."""
    ours = list(wheels.glob(f"*-cp3{sys.version_info.minor}-*_{HOST}.whl"))
    expect(ours, f"{wheels} has no wheel for {sys.executable}")
    check_with_pip("wheel", ours[0])
    # The library has a C++ runtime of its own, and what it throws must reach the program's.
    failing = subprocess.run(
        ["wheel-example/transfer"],
        env={"STEPWATCH_UCX": "none.so"},
        capture_output=True,
        check=False,
    )
    expect(failing.returncode == 1 and b"none.so" in failing.stderr, f"not caught: {failing}")


def check_sdist(_: Path) -> None:
    run(sys.executable, "-m", "build", "--sdist", "--outdir", "packed", "clone")
    check_with_pip("sdist", *Path("packed").glob("*.tar.gz"))


def check_git(_: Path) -> None:
    check_with_pip("git", f"git+{Path('clone').resolve().as_uri()}")


def check_fetch(_: Path) -> None:
    """With a compiler that sees only the libraries that are never fetched."""
    required = conda_prefix("required", HOST, "libarchive", "libsqlite", "zlib")
    settings = Target(HOST).environment(required)
    settings["LDFLAGS"] += f" -Wl,-rpath,{required}/lib"
    settings["SKBUILD_BUILD_DIR"] = str(Path("fetching").resolve())
    names, redirection = make_stand_ins(Path("stand-ins").resolve())
    check_with_pip("fetch", "./clone", has_ucx=False, **settings, **redirection)
    for name in names:
        expect(Path(f"fetching/_deps/{name.lower()}-src/.git").exists(), f"{name} was not fetched")


def check_cmake(_: Path) -> None:
    without_python = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Python", "Python3")]
    quickly = ["-DCMAKE_BUILD_TYPE=None", "-DSTEPWATCH_UNITY=ON"]
    run(CMAKE, "-S", "clone", "-B", "built", *quickly, *without_python)
    run(CMAKE, "--build", "built", "--parallel", str(len(os.sched_getaffinity(0))))
    run(CMAKE, "--install", "built", "--prefix", "first")
    shutil.rmtree("built")
    check_prefix(Path("first").rename("moved").resolve())


def main() -> None:
    ways: dict[str, Callable[[Path], None]] = {
        "wheel": check_wheel,
        "sdist": check_sdist,
        "git": check_git,
        "fetch": check_fetch,
        "cmake": check_cmake,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", type=lambda name: Path(name).resolve())
    parser.add_argument("--only", choices=ways, action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        run("git", "clone", ROOT, "clone")
        for name in ("traces", "cpp"):
            shutil.copytree(f"clone/examples/{name}", name)
        for name in options.only or ways:
            ways[name](options.wheels)
            print(f"{name}: works", flush=True)


if __name__ == "__main__":
    main()
