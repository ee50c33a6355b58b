"""What packaging takes from conda-forge and from Debian's sources, into build/manylinux."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
WORK = ROOT / "build/manylinux"
GLIBC = "2.28"
HOST = platform.machine()
CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}
# This release has the versions that cmake/Dependencies.cmake pins, except for a newer PCRE2.
DEBIAN_RELEASE = "trixie"
# By the name under which CMake fetches each.
DEBIAN_SOURCES = {
    "CLI11": "cli11",
    "fmt": "fmtlib",
    "isal": "libisal",
    "nlohmann_json": "nlohmann-json3",
    "pcre2": "pcre2",
    "simdjson": "simdjson",
    "utf8proc": "utf8proc",
    "xxhash": "xxhash",
}


def made_once(folder: Path, recipe: object, make: Callable[[Path], object]) -> Path:
    """Make `folder` afresh, unless it was finished before from the same recipe."""
    stamp = folder / ".recipe"
    if not stamp.exists() or stamp.read_text() != repr(recipe):
        print(f"Preparing {folder.relative_to(ROOT)}", flush=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(parents=True, exist_ok=True)
        make(folder)
        stamp.write_text(repr(recipe))
    return folder


def quietly(*command: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None) -> str:
    """Run a command and return its output, which is shown only if it fails."""
    if not shutil.which(command[0]):
        sys.exit(f"{command[0]} is needed, and was not found")
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True, check=False
    )
    if result.returncode != 0:
        sys.exit(f"{result.stdout}{result.stderr}failed: {' '.join(map(str, command))}")
    return result.stdout


def conda_prefix(name: str, processor: str, *wanted: str) -> Path:
    create = ["micromamba", "create", "--yes", "--override-channels", "--channel=conda-forge"]
    create += [f"--platform={CONDA_PLATFORMS[processor]}", *wanted]
    return made_once(
        WORK / name,
        create,
        lambda prefix: quietly(*create, "--prefix", prefix, env={"CONDA_OVERRIDE_GLIBC": GLIBC}),
    )


def headers() -> Path:
    # UCX is loaded at run time, so its headers are those of the oldest version that is tested.
    return conda_prefix("headers", HOST, "--no-deps", "ucx=1.13", "libboost-headers=1.86")


def debian_mirror() -> str:
    known = quietly("apt-get", "indextargets", "--no-release-info", "--format=$(REPO_URI)").split()
    ours = (address for address in known if address.endswith("/debian/"))
    return os.environ.get("DEBIAN_MIRROR") or next(ours, None) or sys.exit("Set DEBIAN_MIRROR.")


def apt_source(folder: Path, *arguments: str) -> None:
    """Run `apt-get source` with lists of its own, which needs no root and changes no setting."""
    state = WORK / "apt"
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    line = f"deb-src [signed-by={keys}] {debian_mirror()} {DEBIAN_RELEASE} main\n"
    (state / "sources.list").write_text(line)
    apt = ["apt-get", f"-oDir::Etc::SourceList={state}/sources.list", "-oDir::Etc::SourceParts=-"]
    apt += [f"-oDir::State::Lists={state}/lists", f"-oDir::Cache={state}"]
    quietly(*apt, "update")
    folder.mkdir()
    quietly(*apt, "source", "--only-source", *arguments, cwd=folder)


def small_library_sources() -> Path:
    """A folder for each of DEBIAN_SOURCES, without Debian's patches."""

    def unpack(folder: Path) -> None:
        apt_source(folder, "--tar-only", "--download-only", *DEBIAN_SOURCES.values())
        for name, package in DEBIAN_SOURCES.items():
            (archive,) = folder.glob(f"{package}_*.orig.tar.?z")
            (folder / name).mkdir()
            quietly("tar", "-xf", archive, "--strip-components=1", cwd=folder / name)

    return made_once(WORK / "sources", (DEBIAN_RELEASE, DEBIAN_SOURCES), unpack)


def libarchive_source() -> Path:
    """With Debian's patches, which are fixes for security."""
    folder = made_once(
        WORK / "libarchive", DEBIAN_RELEASE, lambda folder: apt_source(folder, "libarchive")
    )
    (source,) = folder.glob("libarchive-*")
    return source
