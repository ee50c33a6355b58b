"""libstepwatch.so as it is installed, and as it is built for other purposes."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from recording import LIBRARY, PROGRAMS, WRITER, counts, execute, files_in, record_program
from support import ROOT, summary

pytestmark = pytest.mark.release_only

PREFIX = Path(sys.prefix)
CMAKE = PREFIX / "bin/cmake"
C_PROGRAM = """
#include <stepwatch/stepwatch.h>
int main(void) {
  stepwatch_options options = STEPWATCH_OPTIONS_INIT;
  stepwatch_start("own", &options);
  stepwatch_step();
  return stepwatch_range_push("from C") + stepwatch_range_pop();
}
"""


@pytest.fixture
def other_installation(tmp_path):
    prefix = tmp_path / "another prefix"
    for part in ("bin/stepwatch", "lib/libstepwatch.so"):
        (prefix / part).parent.mkdir(parents=True)
        shutil.copy(PREFIX / part, prefix / part)
    return prefix


def test_it_exports_its_c_interface_and_needs_only_the_c_runtime():
    exported = set(execute(["nm", "-D", "--defined-only", "-j", LIBRARY]).stdout.split())
    header = (ROOT / "include/stepwatch/stepwatch.h").read_text()
    declared = set(re.findall(r"^STEPWATCH_API [^(]*\b(stepwatch_\w+)\(", header, re.MULTILINE))
    others = {"stepwatch_active", "InitInjectionMstx", "InitializeInjectionNvtx2"}
    assert exported == declared | others | {"ncclProfiler_v4", "ncclProfiler_v5"}
    needed = re.findall(r"NEEDED +(\w+)", execute(["objdump", "-p", LIBRARY]).stdout)
    assert set(needed) <= {"libc", "libm", "libgcc_s", "libdl", "libpthread", "ld"}


def test_a_c_program_builds_with_pkg_config(tmp_path):
    (tmp_path / "main.c").write_text(C_PROGRAM)
    ask = ["pkg-config", "--cflags", "--libs", "stepwatch"]
    flags = execute(ask, env={"PKG_CONFIG_PATH": PREFIX / "lib/pkgconfig"}).stdout
    strict = ["-std=c99", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    execute(["cc", *strict, "main.c", *shlex.split(flags)], cwd=tmp_path)
    execute(["./a.out"], cwd=tmp_path)
    assert counts(summary(tmp_path / "own")["ranges"]) == {"from C": 1}


def test_the_cpp_example_builds_with_find_package(tmp_path):
    source = shutil.copytree(ROOT / "examples/cpp", tmp_path / "source")
    execute([CMAKE, "-S", source, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={PREFIX}"])
    execute([CMAKE, "--build", tmp_path / "build"])
    record_program(tmp_path / "run", tmp_path / "build/train")
    expected = {"forward": 10, "prefetch": 10, "model:attention": 40}
    assert counts(summary(tmp_path / "run")["ranges"]) == expected


def test_the_macros_compile_away(tmp_path):
    source = """
        #include <stepwatch/stepwatch.hpp>
        const char* undefined();
        int main() {
          STEPWATCH_DOMAIN(d, undefined()); STEPWATCH_STEP(); STEPWATCH_FUNCTION();
          STEPWATCH_RANGE(undefined(), d); STEPWATCH_MARK(undefined());
        }
    """
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", "-DSTEPWATCH_DISABLE"]
    execute(["c++", *flags, f"-I{PREFIX}/include", "-xc++", "-"], input=source, cwd=tmp_path)
    assert "stepwatch" not in execute(["nm", "a.out"], cwd=tmp_path).stdout


def test_a_line_can_have_two_ranges():
    source = """
        #include <stepwatch/stepwatch.hpp>
        int main() { STEPWATCH_FUNCTION(); STEPWATCH_RANGE("one"); STEPWATCH_RANGE("two"); }
    """
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fsyntax-only"]
    execute(["c++", *flags, f"-I{ROOT}/include", "-xc++", "-"], input=source)


def test_a_program_has_one_recorder_under_another_installations_run(tmp_path, other_installation):
    # It pushes through the library that it links, and pops through the one that is injected.
    execute([other_installation / "bin/stepwatch", "run", "-o", tmp_path, PROGRAMS / "nvtx_client"])
    assert len(files_in(tmp_path)) == 1
    assert counts(summary(*files_in(tmp_path))["ranges"])["outer"] == 1


def test_a_later_copy_hands_its_calls_to_the_first(tmp_path, other_installation):
    record_program(
        tmp_path / "run", WRITER, "second_copy", other_installation / "lib/libstepwatch.so"
    )
    assert counts(summary(tmp_path / "run")["ranges"]) == {"outer": 1, "inner": 1}


@pytest.mark.parametrize("mirror", ["0", "1"])
@pytest.mark.slow
def test_thread_sanitizer_finds_no_race(tmp_path, mirror):
    programs = ROOT / "build/threads/tests/programs"
    settings = {
        "LD_LIBRARY_PATH": programs / "cuda",
        "STEPWATCH_MIRROR": mirror,
        "TSAN_OPTIONS": "halt_on_error=1",
    }
    # GCC's runtime cannot cope with as much address randomisation as recent kernels use.
    result = execute(["setarch", "-R", programs / "writer", "contend", tmp_path], env=settings)
    assert result.stderr == ""
    assert len(files_in(tmp_path)) == 8
    assert "handed over" in counts(summary(tmp_path)["ranges"])


@pytest.mark.slow
def test_it_records_on_aarch64(tmp_path):
    writer = ROOT / "build/aarch64/tests/programs/writer"
    emulator = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]
    record_program(tmp_path, *emulator, writer, "many", 50_000)
    report = summary(tmp_path)
    assert counts(report["ranges"]) == {"whole": 1, "work": 50_000}
    assert all(0 < row["host_ns"] < 10e9 for row in report["steps"])
