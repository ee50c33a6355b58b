"""Put the licence of everything that a wheel bundles, or has compiled in, into that wheel."""

import json
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from downloads import WORK, headers, libarchive_source, small_library_sources
from manylinux import FROM_SOURCE, Target

# SQLite is in the public domain, and has no licence file.
PUBLIC_DOMAIN = {"libsqlite"}


def conda_packages(prefix: Path) -> list[dict[str, Any]]:
    return [json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")]


def of_package(package: dict[str, Any]) -> list[Path]:
    folder = Path(package["extracted_package_dir"], "info/licenses")
    return [path for path in folder.rglob("*") if path.is_file()]


def of_source(folder: Path) -> list[Path]:
    return [path for path in (*folder.glob("LICEN*"), *folder.glob("COPYING*")) if path.is_file()]


def of_library(library: Path, target: Target) -> tuple[str, list[Path]]:
    # auditwheel adds a hash to the name.
    stem = re.sub(r"-[0-9a-f]{8}\.so.*", "", library.name)
    for package in conda_packages(target.packaged_libraries()):
        if any(path.startswith(f"lib/{stem}.so.") for path in package["files"]):
            return package["name"], of_package(package)
    sources = {"libarchive": libarchive_source(), "libisal": small_library_sources() / "isal"}
    return stem, of_source(sources[stem]) if stem in sources else []


def add_licences(tree: Path, target: Target) -> None:
    licences = dict(of_library(library, target) for library in tree.glob("stepwatch.libs/*"))
    licences |= {name: of_source(small_library_sources() / name) for name in FROM_SOURCE}
    licences |= {package["name"]: of_package(package) for package in conda_packages(headers())}
    # Its package holds only a note that points to this file.
    licences["pcre2"] = [small_library_sources() / "pcre2/LICENCE.md"]
    licences["nanobind"] = list(WORK.glob("backend/nanobind-*.dist-info/licenses/*"))
    licences["libstdc++"] = list(
        target.toolchain().glob("share/licenses/gcc*/RUNTIME.LIBRARY.EXCEPTION")
    )
    (metadata,) = tree.glob("*.dist-info")
    for name, files in licences.items():
        if not files and name not in PUBLIC_DOMAIN:
            sys.exit(f"The licence of {name} was not found.")
        for file in files:
            (metadata / "licenses" / name).mkdir(exist_ok=True)
            shutil.copy(file, metadata / "licenses" / name)
