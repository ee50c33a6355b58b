"""What the commands return."""

import html
import json
import warnings
from typing import Any, Literal, TypeVar, overload

from stepwatch import _analysis
from stepwatch._distributed import AnyExecutor, distribute
from stepwatch._errors import LostInputWarning, UsageError
from stepwatch._options import Path, encode_path
from stepwatch._table import Table

Format = Literal["text", "json", "csv", "sqlite", "html"]

_USUAL_TOP = 10
_Kind = TypeVar("_Kind", bound="Result")


class TableOfResult:
    """An attribute that gives the table of its name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, result: None, owner: type) -> "TableOfResult": ...
    @overload
    def __get__(self, result: "Result", owner: type) -> Table: ...
    def __get__(self, result: "Result | None", owner: type) -> "Table | TableOfResult":
        return self if result is None else result.table(self._name)


class Result:
    """What a command found. It prints as the command's text, and Jupyter shows its page."""

    warnings = TableOfResult()

    def __init__(self, native: _analysis.Result, lost_input: bool, top: int) -> None:
        self._native = native
        self._top = top
        self._tables: dict[str, Table] = {}
        self.lost_input = lost_input
        """Whether some input was unreadable or cut short. `warnings` says which."""

    @property
    def is_regression(self) -> bool:
        """Whether `compare` found that the step grew by more than `fail_above` and the noise."""
        return self._native.is_regression()

    @property
    def table_names(self) -> list[str]:
        return self._native.table_names()

    def table(self, name: str) -> Table:
        """Return one of the tables that are also attributes."""
        if name not in self._tables:
            names = self.table_names
            if name not in names:
                raise KeyError(f"there is no table {name!r}, only {', '.join(names)}")
            self._tables[name] = Table(name, self._native.table(names.index(name)))
        return self._tables[name]

    def to_dict(self) -> dict[str, Any]:
        """Return what `--format json` prints."""
        document: dict[str, Any] = json.loads(self._native.render("json", self._top))
        return document

    def to_html(self) -> str:
        """Return the page that `--format html` writes."""
        return self._native.render("html", self._top)

    def save(self, path: Path, format: Format | None = None) -> None:
        """Write a file, or for CSV a folder, as `-o` does. Its name suggests the format."""
        self._native.save(encode_path(path), format or "", self._top)

    def __repr__(self) -> str:
        return self._native.render("text", self._top).rstrip()

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles and scripts apart from the notebook's.
        return (
            '<iframe title="stepwatch" sandbox="allow-scripts" '
            'style="width:100%;height:760px;border:0;resize:vertical" '
            f'srcdoc="{html.escape(self.to_html())}"></iframe>'
        )


def run_command(
    command: str, options: dict[str, list[bytes]], executor: "AnyExecutor | None", kind: type[_Kind]
) -> _Kind:
    request = _analysis.make_request(command, options)
    if options.get("format") and not options["output"]:
        raise UsageError("format needs an output; the result itself has to_dict() and to_html()")
    coordinator = None if executor is None else distribute(request, executor)
    top = int(given[-1]) if (given := options.get("top")) else _USUAL_TOP
    result = kind(*_analysis.run(request, coordinator), top)
    if result.lost_input:
        lost = (row for row in result.warnings if row["code"] in ("unreadable_file", "cut_short"))
        warnings.warn("\n".join(row["message"] for row in lost), LostInputWarning, stacklevel=3)
    return result
