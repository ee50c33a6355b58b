"""A release compiles each layer as one unit. There a file-local name outlives its file, and in the
files after it would silently take the place of a header's name, or join another's overloads."""

import re
from collections import defaultdict

import pytest

from support import ROOT

DECLARATION = re.compile(
    r"(?:struct|class|enum class|enum|concept) (\w+)|using (\w+) =|[^(={]*[ *&](\w+)(?:\(| =|\{|\[)"
)
# Each overload takes a type of its own, which converts to that of no other.
OVERLOADS = {"name_of"}
FOLDERS = {path.name for path in (ROOT / "src").iterdir()} - {"python", "runtime"}
UNITS = sorted(FOLDERS | {"python/analysis", "python/guard", "runtime/guard", "runtime/transport"})


def declarations(path):
    """Yields the namespace, the name, the line, and whether it is file-local. clang-format starts
    them all in the first column."""
    scopes = []
    for line in path.read_text().splitlines():
        if opened := re.fullmatch(r"namespace ?([\w:]*) \{", line):
            scopes.append(opened[1])
        elif line.startswith("}  // namespace"):
            scopes.pop()
        elif re.match(r"(?!namespace |template )[\w\[]", line) and (
            found := DECLARATION.match(line)
        ):
            is_local = "" in scopes or line.startswith("static ")
            yield "".join(f"{s}::" for s in scopes if s), found[found.lastindex], line, is_local


def headers_of(sources):
    found = list(sources)
    for path in found:
        for name in re.findall(r'^#include ["<](.+)[">]', path.read_text(), re.MULTILINE):
            places = (path.parent / name, ROOT / "src" / name, ROOT / "include" / name)
            found += [place for place in places if place.is_file() and place not in found]
    return found[len(sources) :]


@pytest.mark.parametrize("layer", UNITS)
def test_no_file_local_name_changes_the_meaning_of_another_file(layer):
    sources = sorted((ROOT / "src" / layer).rglob("*.cpp"))
    declared = defaultdict(list)
    for path in sources + headers_of(sources):
        for scope, name, line, is_local in declarations(path):
            declared[name].append((path, scope, line, is_local))
    users = {
        path: set(re.findall(r"(?<![\w.>:])\w+", re.sub("//.*", "", path.read_text())))
        for path in sources
    }
    clashes = {
        f"{name} of {path.name} hides that of {other.name}"
        for name, places in declared.items()
        for path, scope, line, is_local in places
        for other, other_scope, other_line, _ in places
        if is_local and other != path and scope.startswith(other_scope) and name not in OVERLOADS
        if line != other_line
        and any(name in words for user, words in users.items() if user != path)
    }
    assert not clashes, "\n".join(sorted(clashes))
