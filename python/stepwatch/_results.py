"""The results of `summary` and `compare`."""

import html
import json
import os
from typing import TYPE_CHECKING, Any, Literal, overload

from stepwatch._errors import UsageError
from stepwatch._table import Table

if TYPE_CHECKING:
    from stepwatch import _analysis

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Format = Literal["text", "json", "csv", "sqlite", "html"]


def encode_path(path: Path) -> bytes:
    encoded = os.fsencode(path)
    if not encoded or b"\0" in encoded:
        raise UsageError(f"{path!r} is not a path")
    return encoded


class _TableOfResult:
    """An attribute that gives the table of its name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    @overload
    def __get__(self, result: None, owner: type) -> "_TableOfResult": ...
    @overload
    def __get__(self, result: "_Result", owner: type) -> Table: ...
    def __get__(self, result: "_Result | None", owner: type) -> "Table | _TableOfResult":
        return self if result is None else result.table(self._name)


class _Result:
    warnings = _TableOfResult()

    def __init__(self, native: "_analysis.Result", lost_input: bool, top: int) -> None:
        self._native = native
        self._top = top
        self._tables: dict[str, Table] = {}
        self.lost_input = lost_input
        """Whether some input was unreadable or cut short. `warnings` says which."""

    @property
    def table_names(self) -> list[str]:
        return self._native.table_names()

    def table(self, name: str) -> Table:
        """Return one of the tables that are also attributes."""
        if name not in self._tables:
            names = self.table_names
            if name not in names:
                raise KeyError(f"there is no table {name!r}, only {', '.join(names)}")
            self._tables[name] = Table(name, self._native.columns(names.index(name)))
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


class Report(_Result):
    """What `summary` found. It prints as the command's text, and Jupyter shows its page."""

    verdict = _TableOfResult()
    stragglers = _TableOfResult()
    stalls = _TableOfResult()
    ranks = _TableOfResult()
    steps = _TableOfResult()
    totals = _TableOfResult()
    ranges = _TableOfResult()
    marks = _TableOfResult()
    kernels = _TableOfResult()
    launches = _TableOfResult()
    launch_shapes = _TableOfResult()
    open_ranges = _TableOfResult()
    recoveries = _TableOfResult()
    step_ranges = _TableOfResult()


class Comparison(_Result):
    """What `compare` found. It prints as the command's text, and Jupyter shows its page."""

    base = _TableOfResult()
    new = _TableOfResult()
    step = _TableOfResult()
    ranges = _TableOfResult()
    kernels = _TableOfResult()

    @property
    def is_regression(self) -> bool:
        """Whether the step grew by more than `fail_above` and the noise."""
        return self._native.is_regression()
