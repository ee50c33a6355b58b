"""Local git repositories in place of those from which CMake fetches missing libraries."""

import re
import shutil
from pathlib import Path

from downloads import ROOT, headers, quietly, small_library_sources

# A call in cmake/Dependencies.cmake: the name, perhaps a requirement, the repository and the tag.
FETCH = re.compile(r"^ *stepwatch_\w*fetch\((\w+) (?:\S+ )?(\S+/\S+) ([^ )]+)", re.MULTILINE)


def make_stand_ins(folder: Path) -> tuple[list[str], dict[str, str]]:
    """Return the libraries' names, and the environment under which git goes to `folder`."""
    fetches = FETCH.findall((ROOT / "cmake/Dependencies.cmake").read_text())
    names = []
    for name, repository, tag in fetches:
        place = folder / f"{repository}.git"
        if name == "GTest":  # No installation fetches it.
            continue
        if name == "boost_math":
            shutil.copytree(headers() / "include/boost/math", place / "include/boost/math")
        else:
            shutil.copytree(small_library_sources() / name, place, symlinks=True)
        git = ["git", "-c", "user.name=stand-in", "-c", "user.email=stand-in@localhost"]
        for step in ("init", "add --force .", "commit --message=stand-in", f"tag {tag}"):
            quietly(*git, *step.split(), cwd=place, env={"GIT_CONFIG_GLOBAL": "/dev/null"})
        names.append(name)
    return names, {
        "GIT_ALLOW_PROTOCOL": "file",
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"url.{folder.as_uri()}/.insteadOf",
        "GIT_CONFIG_VALUE_0": "https://github.com/",
    }
