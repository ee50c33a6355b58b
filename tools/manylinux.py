"""The compiler, the libraries and the Pythons for each processor that wheels are built for."""

import os
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from downloads import (
    CONDA_PLATFORMS,
    GLIBC,
    HOST,
    ROOT,
    WORK,
    conda_prefix,
    libarchive_source,
    made_once,
    quietly,
    small_library_sources,
)

PYTHONS = {
    "x86_64": ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"],
    "aarch64": ["3.10", "3.11", "3.12", "3.13", "3.14"],
}
GCC = "14"
# These builds do without ICU, which is larger than the rest of a wheel.
SQLITE = {"x86_64": "libsqlite=3.52.0=h0c1763c_0", "aarch64": "libsqlite=3.52.0=h022381a_0"}
# CMake compiles these in. Packages of fmt and simdjson would need a newer C++ runtime.
FROM_SOURCE = ["CLI11", "fmt", "nlohmann_json", "simdjson", "utf8proc", "xxhash"]
# A packaged libarchive brings libxml2, OpenSSL and LZO (under the GPL), for formats we do not read.
LIBARCHIVE_WITHOUT = (
    "ACL CAT CPIO EXPAT LIBB2 LIBXML2 OPENSSL PCRE2POSIX PCREPOSIX TAR TEST UNZIP XATTR"
)


@dataclass(frozen=True)
class Target:
    processor: str

    @property
    def triple(self) -> str:
        return f"{self.processor}-conda-linux-gnu"

    @property
    def tag(self) -> str:
        return f"manylinux_{GLIBC.replace('.', '_')}_{self.processor}"

    def toolchain(self) -> Path:
        platform = CONDA_PLATFORMS[self.processor]
        wanted = f"gxx_impl_{platform}={GCC}", f"sysroot_{platform}={GLIBC}"
        return conda_prefix(f"{self.processor}/toolchain", HOST, *wanted)

    def sysroot(self) -> Path:
        return self.toolchain() / self.triple / "sysroot"

    def tool(self, name: str) -> str:
        return f"{self.toolchain()}/bin/{self.triple}-{name}"

    def python(self, version: str) -> Path:
        name = f"{self.processor}/python{version}"
        # From 3.13 there is also a free-threaded build, whose name ends in "t".
        minor = int(version.split(".")[1])
        build = "*_cpython" if minor < 13 else f"*_cp3{minor}"
        return conda_prefix(name, self.processor, f"python={version}={build}", "pip")

    def environment(self, *prefixes: Path) -> dict[str, str]:
        """Under this, CMake builds for the target and finds libraries only in `prefixes`."""
        return {
            "CMAKE_TOOLCHAIN_FILE": str(ROOT / "cmake/manylinux-toolchain.cmake"),
            "MANYLINUX_PROCESSOR": self.processor,
            "MANYLINUX_TOOLS": self.tool(""),
            "MANYLINUX_ROOTS": ";".join(map(str, (*prefixes, self.sysroot()))),
            "PKG_CONFIG_LIBDIR": ":".join(f"{prefix}/lib/pkgconfig" for prefix in prefixes),
            "PKG_CONFIG_PATH": "",
            "LDFLAGS": " ".join(f"-Wl,-rpath-link,{prefix}/lib" for prefix in prefixes),
        }

    def packaged_libraries(self) -> Path:
        wanted = [
            SQLITE[self.processor],
            "bzip2",
            "liblzma-devel",
            "lz4-c",
            "pcre2",
            "zlib",
            "zstd",
        ]
        if self.processor == "x86_64":
            wanted.append("isa-l")
        return conda_prefix(f"{self.processor}/packaged", self.processor, *wanted)

    def compiled_libraries(self) -> Path:
        def compile_all(prefix: Path) -> None:
            self.compile_libarchive(prefix)
            if self.processor == "aarch64":
                self.compile_isal(prefix)

        recipe = (GCC, GLIBC, LIBARCHIVE_WITHOUT, libarchive_source().name)
        return made_once(WORK / self.processor / "compiled", recipe, compile_all)

    def compile_libarchive(self, prefix: Path) -> None:
        options = [f"-DENABLE_{part}=OFF" for part in LIBARCHIVE_WITHOUT.split()]
        options += ["-GNinja", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_POLICY_VERSION_MINIMUM=3.5"]
        options += [f"-DCMAKE_INSTALL_PREFIX={prefix}", "-DCMAKE_INSTALL_LIBDIR=lib"]
        environment = self.environment(self.packaged_libraries())
        with tempfile.TemporaryDirectory() as build:
            quietly("cmake", "-S", libarchive_source(), "-B", build, *options, env=environment)
            quietly("cmake", "--build", build, "--target", "install/strip")

    def compile_isal(self, prefix: Path) -> None:
        """With its assembly, which on Arm needs only the compiler."""
        options = [f"host_cpu={self.processor}", f"CC={self.tool('gcc')}", f"prefix={prefix}"]
        options += ["units=igzip", f"--jobs={len(os.sched_getaffinity(0))}"]
        # Our own Makefile turns off the built-in rules, which this one needs.
        alone = {"MAKEFLAGS": ""}
        with tempfile.TemporaryDirectory() as scratch:
            source = shutil.copytree(small_library_sources() / "isal", Path(scratch, "isal"))
            quietly("make", "--file=Makefile.unx", "slib", *options, cwd=source, env=alone)
            shutil.copytree(source / "include", prefix / "include/isa-l")
            for library in source.glob("bin/libisal.so*"):
                shutil.copy(library, prefix / "lib")
            version = re.findall(r"^version \?= (\S+)", (source / "make.inc").read_text(), re.M)[0]
        (prefix / "lib/pkgconfig/libisal.pc").write_text(
            f"Name: libisal\nDescription: ISA-L\nVersion: {version}\n"
            f"Libs: -L{prefix}/lib -lisal\nCflags: -I{prefix}/include\n"
        )


def is_old_enough(text: str) -> bool:
    """Whether the first manylinux tag in `text` asks for no more than our glibc."""
    found = re.search(r"manylinux_2_(\d+)_", text)
    return found is not None and int(found[1]) <= int(GLIBC.split(".")[1])


def targets() -> list[Target]:
    """conda-forge's compilers for x86-64 build for both processors, and those for Arm for Arm."""
    return [Target(name) for name in PYTHONS if HOST in ("x86_64", name)]
