"""Use each wheel on the loader and libraries of glibc 2.28, under QEMU for another processor."""

import argparse
import gzip
import json
import os
import re
import shutil
import sys
import tempfile
from pathlib import Path

from checking import ANNOTATED, expect, run
from downloads import GLIBC, HOST, ROOT
from manylinux import Target, is_old_enough

TRACES = ROOT / "examples/traces"
IMPORTS = "import stepwatch as sw, stepwatch._guard, stepwatch.transport, os"


def old_system(target: Target) -> tuple[list[Path], list[str]]:
    """The only folders of libraries, and the command that starts a program with them."""
    glibc = target.sysroot() / "lib64"
    # What else manylinux promises, and we use. There is no C++ runtime among them.
    others = Path(f"system-{target.processor}").resolve()
    others.mkdir(exist_ok=True)
    for name in ("libgcc_s.so.1", "libz.so.1"):
        shutil.copy(target.packaged_libraries() / "lib" / name, others)
    emulator = [] if target.processor == HOST else [f"qemu-{target.processor}"]
    loader = [f"{glibc}/ld-{GLIBC}.so", "--inhibit-cache", "--library-path", f"{glibc}:{others}"]
    return [glibc, others], [*(shutil.which(name) or name for name in emulator), *loader]


def pack_traces() -> list[Path]:
    """The demo in each format for which a wheel bundles a library."""
    plain = Path("plain")
    plain.mkdir()
    for trace in TRACES.iterdir():
        (plain / trace.stem).write_bytes(gzip.decompress(trace.read_bytes()))
    kinds = ("zip", "tar", "bztar", "xztar")
    archives = [Path(shutil.make_archive("traces", kind, plain)) for kind in kinds]
    programs = Target(HOST).packaged_libraries() / "bin"
    run(programs / "zstd", "traces.tar", "-o", "traces.tar.zst")
    run(programs / "lz4", "traces.tar", "traces.tar.lz4")
    return [*archives, Path("traces.tar.zst"), Path("traces.tar.lz4")]


def check_libraries(prefix: Path, folders: list[Path], start: list[str]) -> None:
    for path in (prefix / "bin/stepwatch", *prefix.rglob("*.so*")):
        search = run(shutil.which("patchelf") or "patchelf", "--print-rpath", path).strip()
        places = search.split(":") if search else []
        expect(all(p.startswith("$ORIGIN") for p in places), f"{path.name} searches {search}")
        for name, found in re.findall(r"(\S+) => (\S+)", run(*start, "--list", path)):
            is_known = any(Path(found).is_relative_to(place) for place in (prefix, *folders))
            expect(is_known, f"{path.name} needs the system's {name}")


def check_executable(executable: list[str], archives: list[Path]) -> None:
    # libarchive would call a program for a format that it was built without.
    for source in (TRACES, *archives):
        summary = run(*executable, "summary", source, PATH="/nonexistent", LD_BIND_NOW="1")
        expect(summary.startswith("Rank 2 is slow"), f"the demo is wrong from {source}")
    run(*executable, "summary", TRACES, "-o", Path(tempfile.mkdtemp(dir="."), "demo.sqlite"))
    checks = json.loads(run(*executable, "doctor", "--format=json"))["checks"]
    (finding,) = (row["finding"] for row in checks if row["name"] == "shm")
    expect("libucp.so.0" in finding, f"the transport does not look for UCX: {finding}")


def check_package(python: list[str], packages: Path, executable: list[str]) -> None:
    script = f"{IMPORTS}; print(os.confstr('CS_GNU_LIBC_VERSION')); print(sw.summary('{TRACES}'))"
    glibc, summary = run(*python, "-c", script, PYTHONPATH=str(packages)).split("\n", 1)
    expect(glibc == f"glibc {GLIBC}", f"Python ran on {glibc}")
    expect(summary == run(*executable, "summary", TRACES), "Python differs")
    folder = tempfile.mkdtemp(dir=".")
    run(*python, "-c", ANNOTATED, PYTHONPATH=str(packages), STEPWATCH_DIR=folder)
    report = json.loads(run(*executable, "summary", folder, "--format=json"))
    expect(report["steps"] and report["ranges"], "Python recorded nothing")


def check(wheel: Path, archives: list[Path]) -> None:
    ((minor, processor),) = re.findall(r"-cp3(\d+)-manylinux.*_(x86_64|aarch64)\.whl", wheel.name)
    target, version = Target(processor), f"3.{minor}"
    audit = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    verdict = re.findall(r'consistent with the following platform tag: "(\w+)"', audit)
    expect(verdict and is_old_enough(verdict[0]), audit)

    prefix = Path(wheel.stem).resolve()
    folders, start = old_system(target)
    python = [*start, f"{target.python(version)}/bin/python"]
    run(*python, "-m", "pip", "install", "--no-index", "--no-compile", "--prefix", prefix, wheel)
    executable = [*start, f"{prefix}/bin/stepwatch"]
    check_libraries(prefix, folders, start)
    check_executable(executable, archives)
    check_package(python, prefix / f"lib/python{version}/site-packages", executable)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheels", nargs="+", type=lambda name: Path(name).resolve())
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        archives = pack_traces()
        for wheel in options.wheels:
            check(wheel, archives)
            print(f"{wheel.name}: works on glibc {GLIBC}", flush=True)


if __name__ == "__main__":
    main()
