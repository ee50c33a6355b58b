"""The package, the layers, the linter and the example."""

import graphlib
import gzip
import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from recording import BUILD, PYTHON_ENVIRONMENT, execute
from support import ROOT, run, summary


@pytest.mark.release_only
def test_the_package_and_the_executable_are_one_version():
    import stepwatch

    command = [sys.executable, "-m", "stepwatch", "--version"]
    through_python = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert through_python == run("--version").stdout == f"stepwatch {stepwatch.__version__}\n"


@pytest.mark.parametrize(
    ("layer", "header", "allowed"),
    [
        ("analysis", "model/profile.h", True),
        ("analysis", "import/source.h", False),
        ("output", "analysis/job/digest.h", False),
        ("base", "table/table.h", False),
        ("engine", "analysis/job/digest.h", False),
        ("analysis", "compat/msprof/recipe.h", False),
        ("export", "compat/msprof/recipe.h", False),
        ("cli", "analysis/job/digest.h", False),
        ("recorder", "runtime/torch/observers.h", False),
        ("torch", "stepwatch/stepwatch.h", True),
        ("torch", "runtime/recorder/recorder.h", False),
        ("torch", "python/recorder/arguments.h", False),
        ("transport", "runtime/guard/fault.h", False),
    ],
)
def test_a_wrong_way_include_does_not_compile(layer, header, allowed):
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    objects = "CMakeFiles/stepwatch.dir/" if layer == "cli" else f"/stepwatch_{layer}.dir/"
    command = shlex.split(next(e["command"] for e in entries if objects in e["command"]))
    flags = [word for word in command if word.startswith(("-I", "-std"))]
    source = f'#include "{header}"\n'.encode()
    probe = [command[0], *flags, "-E", "-x", "c++", "-"]
    assert (
        subprocess.run(probe, input=source, capture_output=True, check=False).returncode == 0
    ) == allowed


@pytest.mark.parametrize("layer", ["analysis", "import"])
def test_the_folders_within_a_layer_include_each_other_one_way(layer):
    used = {}
    for path in (ROOT / "src" / layer).glob("*/**/*.*"):
        folder = path.relative_to(ROOT / "src" / layer).parts[0]
        included = re.findall(rf'#include "{layer}/(\w+)/', path.read_text())
        used.setdefault(folder, set()).update(set(included) - {folder})
    assert len(list(graphlib.TopologicalSorter(used).static_order())) == len(used) > 1


@pytest.mark.release_only
def test_the_web_linter_names_the_file_and_the_line(tmp_path):
    web = shutil.copytree(ROOT / "web", tmp_path / "web")
    (web / "plot.js").write_text("\nundeclared();\n" + (web / "plot.js").read_text())
    found = execute([sys.executable, ROOT / "tools/lint_web.py", web], status=1).stderr
    assert found == "web/plot.js:2: undeclared is not defined\n"


def test_the_generated_files_are_those_of_the_declarations():
    execute([sys.executable, ROOT / "tools/generate.py", "--check"], env=PYTHON_ENVIRONMENT)


@pytest.mark.release_only
def test_clang_tidy_passes_over_a_file_only_while_all_that_it_reads_is_as_it_passed(tmp_path):
    for folder in (".ci", "build", "include"):
        (tmp_path / folder).mkdir()
    checks = "{Checks: '-*,%s', WarningsAsErrors: '*', HeaderFilterRegex: '.*'}"
    (tmp_path / ".clang-tidy").write_text(checks % "modernize-use-nullptr")
    (tmp_path / "a.cpp").write_text('#include "outer.h"\n')
    (tmp_path / "b.cpp").write_text("typedef int Number;\n")
    (tmp_path / "include/outer.h").write_text("#include <inner.h>\n")
    (inner := tmp_path / "include/inner.h").write_text("int* pointer = nullptr;\n")
    entries = [
        {"file": str(path), "command": f"c++ -I{tmp_path}/include -o out.o -c {path}"}
        for path in tmp_path.glob("*.cpp")
    ]
    (tmp_path / "build/compile_commands.json").write_text(json.dumps(entries))

    def tidy(*flags, status=0):
        command = [sys.executable, ROOT / "tools/clang_tidy.py", "build", *flags]
        return execute(command, status, cwd=tmp_path).stdout

    assert "checking 2 of 2" in tidy()
    assert "checking 0 of 2" in tidy()
    assert "checking 2 of 2" in tidy("--all")
    inner.write_text("int* pointer = 0;\n")
    for _ in range(2):
        assert re.search("checking 1 of 2.*use nullptr", tidy(status=1), re.DOTALL)
    (tmp_path / ".clang-tidy").write_text(checks % "modernize-use-using")
    assert "use 'using'" in tidy(status=1)


def test_the_links_of_the_docs_lead_somewhere():
    def anchors(page):
        titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            assert not anchor or anchor in anchors(target), (page, path, anchor)


def test_the_shipped_traces_are_small_and_name_no_machine():
    paths = list((ROOT / "examples/traces").iterdir())
    assert 0 < sum(path.stat().st_size for path in paths) < 1_000_000
    for path in paths:
        assert not re.search(rb'host_?name|traceName|"/\w', gzip.decompress(path.read_bytes()))


@pytest.mark.release_only
@pytest.mark.timing
def test_a_live_gloo_job_with_a_delay_inside_one_backward_pass(tmp_path):
    options = [
        "--ranks",
        "2",
        "--steps",
        "12",
        "--delay-ms",
        "100",
        "--slow-rank",
        "1",
        "--slow-range",
        "backward",
    ]
    script = ROOT / "examples/ddp_slow_rank.py"
    subprocess.run([sys.executable, script, "--out", tmp_path, *options], check=True)
    assert [(row["rank"], row["range"]) for row in summary(tmp_path)["stragglers"]] == [
        (1, "backward")
    ]
