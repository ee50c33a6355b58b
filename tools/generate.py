"""Write the files that follow from the declarations of commands, options and columns.

usage: generate.py [--check]
"""

from __future__ import annotations

import itertools
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

from stepwatch import _analysis

ROOT = Path(__file__).resolve().parent.parent
About = dict[str, Any]

RESULT_CLASSES = {"summary": "Report", "compare": "Comparison"}
ANNOTATIONS = {
    "flag": "bool",
    "text": "str",
    "texts": "Texts",
    "integer": "int",
    "ids": "Ids",
    "path": "Path",
}
TEXT_ANNOTATIONS = {"PERCENT": "str | float", "N": "str | int"}
PYTHON_HEAD = '''"""A function for each command. `make generate` writes this file."""

from collections.abc import Iterable
from typing import Literal

from stepwatch import _options
from stepwatch._distributed import AnyExecutor
from stepwatch._options import Ids, Path, Texts
from stepwatch._results import Result, TableOfResult, run_command
'''
TABLES_HEAD = """<!-- `make generate` writes this file from the declarations of the columns. -->
# Tables and columns

Every command gives its result as tables, which are the same in JSON, CSV, SQLite and
[Python](python.md). [Definitions](definitions.md) explains the times. A value that is unknown is
null, and never 0.

A name with a dot, such as `host_ns.sum`, is a member of an object in JSON, and the whole object is
null if there is nothing to say. The other formats write it as `host_ns_sum`. A column of the type
`ids` is a list of ranks or steps, which CSV and SQLite write as `0-3,7`.
"""


def result_class(command: About) -> str:
    if not command["tables"]:
        return "Result"
    return RESULT_CLASSES.get(command["name"], f"{command['name'].title()}Result")


def annotation_of(option: About) -> str:
    if option["choices"]:
        return f"Literal{option['choices']}"
    if option["kind"] == "text":
        return TEXT_ANNOTATIONS.get(option["placeholder"], "str")
    return ANNOTATIONS[option["kind"]]


def parameters_of(options: list[About]) -> list[str]:
    def parameter(option: About) -> str:
        if option["kind"] == "paths":
            return "paths: Path | Iterable[Path], *more_paths: Path"
        default = " = False" if option["kind"] == "flag" else " | None = None"
        return (
            f"{option['name']}: {annotation_of(option)}{'' if option['is_required'] else default}"
        )

    count = len(list(itertools.takewhile(lambda option: option["is_required"], options)))
    star = [] if options[0]["kind"] == "paths" else ["*"]
    return [
        *map(parameter, options[:count]),
        *star,
        *map(parameter, options[count:]),
        'executor: "AnyExecutor | None" = None',
    ]


def python_function(command: About) -> str:
    name, options = command["name"], command["options"]
    helps, words = [], []
    for option in options:
        is_paths = option["kind"] == "paths"
        helps.append(f"{'paths' if is_paths else option['name']}: {option['help']}.")
        arguments = "paths, more_paths" if is_paths else option["name"]
        words.append(f'"{option["name"]}": _options.{option["kind"]}({arguments}),')
    helps.append(
        "executor: A Dask client or a `concurrent.futures` executor that does the reading."
    )
    lines = [
        f"def {name}({', '.join(parameters_of(options))},) -> {result_class(command)}:",
        f'    """{command["purpose"]}.\n\n    Args:',
        *(
            textwrap.fill(text, 100, initial_indent=" " * 8, subsequent_indent=" " * 12)
            for text in helps
        ),
        '    """',
        f"    options = {{{''.join(words)}}}",
        f'    return run_command("{name}", options, executor, {result_class(command)})',
    ]
    return "\n".join(lines)


def python_class(command: About) -> str:
    names = [table["name"] for table in command["tables"] if table["name"] != "warnings"]
    head = f'class {result_class(command)}(Result):\n    """The result of `{command["name"]}`."""\n'
    return "\n".join([head, *(f"    {name} = TableOfResult()" for name in names)])


def python_module(commands: list[About]) -> str:
    classes = [python_class(command) for command in commands if command["tables"]]
    source = "\n\n".join([PYTHON_HEAD, *classes, *map(python_function, commands)])
    formatter = [sys.executable, "-m", "ruff", "format", "--stdin-filename=_commands.py"]
    return subprocess.check_output(formatter, input=source, text=True, cwd=ROOT)


def column_rows(columns: list[About], seen_groups: dict[str, str], table: str) -> list[str]:
    """A group whose members an earlier one has too, such as statistics, refers to that."""
    rows = []
    for group, grouped in itertools.groupby(columns, key=lambda column: column["group"]):
        members = list(grouped)
        if group:
            place = f"`{group}` in {table}"
            first = seen_groups.setdefault(
                str([(one["name"], one["doc"]) for one in members]), place
            )
            like = "" if first == place else f" Its members are those of {first}."
            rows.append(f"| `{group}` | object | | {members[0]['group_doc']}{like} |")
            members = [] if like else members
        prefix = f"{group}." if group else ""
        rows += [
            f"| `{prefix}{one['name']}` | {one['type']} | {one['unit']} | {one['doc']} |"
            for one in members
        ]
    return rows


def tables_page(commands: list[About]) -> str:
    parts = [TABLES_HEAD]
    seen_tables: dict[str, str] = {}
    seen_groups: dict[str, str] = {}
    for command in commands:
        if command["tables"]:
            parts.append(f"## `{command['name']}`\n")
        for table in command["tables"]:
            parts.append(f"### `{table['name']}`\n")
            first = seen_tables.setdefault(str(table), command["name"])
            if first != command["name"]:
                parts.append(f"It is the same as in [`{first}`](#{first}).\n")
                continue
            shape = "Its one row is an object in JSON" if table["is_one_row"] else "A row is"
            doc = table["doc"][0].lower() + table["doc"][1:]
            absence = "" if table["is_in_json"] else " JSON leaves this table out."
            parts.append(
                f"{shape}{', and describes' if table['is_one_row'] else ''} {doc}{absence}\n"
            )
            rows = column_rows(
                table["columns"], seen_groups, f"`{table['name']}` of `{command['name']}`"
            )
            parts.append(
                "\n".join(["| Column | Type | Unit | Meaning |", "|---|---|---|---|", *rows, ""])
            )
    return "\n".join(parts)


def main() -> None:
    commands = _analysis.describe_commands()
    files = {
        "python/stepwatch/_commands.py": python_module(commands),
        "docs/tables.md": tables_page(commands),
    }
    for name, text in files.items():
        if sys.argv[1:] != ["--check"]:
            (ROOT / name).write_text(text, encoding="utf-8")
        elif (ROOT / name).read_text(encoding="utf-8") != text:
            sys.exit(f"{name} is out of date: run `make generate`")


if __name__ == "__main__":
    main()
