"""Install stepwatch in each way that a user can, outside the checkout, and use it.

The installations from source are of the last commit, and unoptimised to save time.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CMAKE = shutil.which("cmake") or "cmake"
# What manylinux lets a wheel take from the system.
SYSTEM_LIBRARY = re.compile(r"lib(c|m|dl|rt|pthread|z|stdc\+\+|gcc_s)\.so")
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith("PYTHON")},
    "PATH": os.defpath,
    "SKBUILD_CMAKE_BUILD_TYPE": "None",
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


def check_recording(prefix: Path, *command: str | Path) -> None:
    folder = tempfile.mkdtemp(dir=".")
    run(prefix / "bin/stepwatch", "run", "-o", folder, "--", *command)
    report = json.loads(run(prefix / "bin/stepwatch", "summary", folder, "--format=json"))
    expect(report["steps"] and report["ranges"], f"{command[0]} recorded nothing")


def check_prefix(prefix: Path) -> None:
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
    description = next(prefix.glob("lib*/**/pkgconfig/stepwatch.pc"))
    flags = run(
        "pkg-config", "--cflags", "--libs", "stepwatch", PKG_CONFIG_PATH=str(description.parent)
    )
    search = f"-Wl,-rpath,{description.parent.parent}"
    run("c++", "-std=c++20", "cpp/train.cpp", "-o", build / "by-hand", search, *shlex.split(flags))
    check_recording(prefix, build / "by-hand")


def check_with_pip(name: str, requirement: str | Path) -> Path:
    prefix = Path(name).resolve()
    run(sys.executable, "-m", "venv", prefix)
    python = prefix / "bin/python"
    run(python, "-m", "pip", "install", requirement)
    check_prefix(prefix)
    check_recording(prefix, python, "-c", ANNOTATED)
    script = "import stepwatch as sw, stepwatch.transport; print(sw.summary('traces'))"
    expect(
        run(python, "-c", script) == run(python, "-m", "stepwatch", "summary", "traces"),
        "Python differs",
    )
    return prefix


def check_wheel(wheel: Path) -> None:
    prefix = check_with_pip("wheel", wheel)
    for path in (prefix / "bin/stepwatch", *prefix.glob("lib/**/*.so")):
        for name, found in re.findall(r"(\S+) => (\S+)", run("ldd", path)):
            is_ours = Path(found).resolve().is_relative_to(prefix)
            expect(is_ours or SYSTEM_LIBRARY.match(name), f"{path.name} needs the system's {name}")
    expect(
        "manylinux" in run(sys.executable, "-m", "auditwheel", "show", wheel), "no manylinux tag"
    )


def check_sdist(_: Path) -> None:
    run(sys.executable, "-m", "build", "--sdist", "--outdir", "packed", "clone")
    check_with_pip("sdist", *Path("packed").glob("*.tar.gz"))


def check_git(_: Path) -> None:
    check_with_pip("git", f"git+{Path('clone').resolve().as_uri()}")


def check_cmake(_: Path) -> None:
    without_python = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("Python", "Python3")]
    run(CMAKE, "-S", "clone", "-B", "built", "-DCMAKE_BUILD_TYPE=None", *without_python)
    run(CMAKE, "--build", "built", "--parallel", str(len(os.sched_getaffinity(0))))
    run(CMAKE, "--install", "built", "--prefix", "first")
    shutil.rmtree("built")
    check_prefix(Path("first").rename("moved").resolve())


def main() -> None:
    ways: dict[str, Callable[[Path], None]] = {
        "wheel": check_wheel,
        "sdist": check_sdist,
        "git": check_git,
        "cmake": check_cmake,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=lambda name: Path(name).resolve())
    parser.add_argument("--only", choices=ways, action="append")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        run("git", "clone", ROOT, "clone")
        for name in ("traces", "cpp"):
            shutil.copytree(f"clone/examples/{name}", name)
        for name in options.only or ways:
            ways[name](options.wheel)
            print(f"{name}: works", flush=True)


if __name__ == "__main__":
    main()
