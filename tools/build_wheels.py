"""Build a manylinux wheel for each processor and Python.

All the wheels of a processor share a build folder, so each Python compiles only the bindings.
"""

import argparse
import tempfile
import time
from pathlib import Path

from downloads import HOST, ROOT, WORK, headers, made_once, quietly, small_library_sources
from manylinux import FROM_SOURCE, PYTHONS, Target, targets
from repair_wheel import repair


def host_python(version: str) -> Path:
    return Target(HOST).python(version) / "bin/python"


def backend() -> Path:
    """One copy for every Python, since scikit-build-core starts afresh when it has moved."""
    lines = (ROOT / "requirements/build.txt").read_text().split()
    wanted = [line for line in lines if line.startswith(("nanobind", "scikit-build-core"))]
    oldest = host_python(PYTHONS[HOST][0])
    return made_once(
        WORK / "backend",
        wanted,
        lambda folder: quietly(oldest, "-m", "pip", "install", "--target", folder, *wanted),
    )


def build(target: Target, version: str, folder: Path) -> Path:
    python = target.python(version)
    (include,) = python.glob("include/python3.*")
    definitions = {
        f"FETCHCONTENT_SOURCE_DIR_{name.upper()}": small_library_sources() / name
        for name in FROM_SOURCE
    }
    definitions |= {"Python_EXECUTABLE": host_python(version), "Python_INCLUDE_DIR": include}
    environment = target.environment(
        target.compiled_libraries(), target.packaged_libraries(), headers()
    )
    environment |= {
        "PYTHONPATH": str(backend()),
        "_PYTHON_HOST_PLATFORM": f"linux-{target.processor}",
        "SETUPTOOLS_EXT_SUFFIX": (
            f".cpython-{version.replace('.', '')}-{target.processor}-linux-gnu.so"
        ),
        "SKBUILD_BUILD_DIR": str(WORK / target.processor / "build"),
        "SKBUILD_CMAKE_DEFINE": ";".join(f"{name}={path}" for name, path in definitions.items()),
    }
    pip = ["-m", "pip", "wheel", "--no-build-isolation", "--no-deps"]
    quietly(host_python(version), *pip, "--wheel-dir", folder, ROOT, env=environment)
    (wheel,) = folder.glob("*.whl")
    return wheel


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda name: Path(name).resolve())
    parser.add_argument("--processor", choices=PYTHONS, action="append")
    parser.add_argument("--python", choices=PYTHONS[HOST], action="append")
    options = parser.parse_args()
    wanted = [
        (target, version)
        for target in targets()
        for version in PYTHONS[target.processor]
        if target.processor in (options.processor or PYTHONS)
        if options.python is None or version in options.python
    ]
    if not wanted:
        parser.error("no such wheel can be built here")
    options.folder.mkdir(exist_ok=True)
    print("The first wheel for each processor takes several minutes.", flush=True)
    for target, version in wanted:
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as scratch:
            wheel = repair(build(target, version, Path(scratch)), target, options.folder)
        size, seconds = wheel.stat().st_size / 1e6, time.monotonic() - start
        print(f"{wheel.name}: {size:.1f} MB, {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
