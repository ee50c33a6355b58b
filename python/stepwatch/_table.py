"""A table of a result, as columns."""

import functools
import html
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from stepwatch import _analysis

if TYPE_CHECKING:
    import pandas

_ROWS_SHOWN = 20


class Table:
    """`table["name"]` is a column, as a list, and iterating gives the rows, as dicts.

    Columns are those of the CSV form, such as `host_ns_sum`. What is unknown is None. The cells
    are held in Arrow's layout, and become Python objects only in the columns that are asked for.
    """

    def __init__(self, name: str, native: _analysis.Table) -> None:
        self.name = name
        self._native = native
        self._types = native.types()
        self._lists: dict[str, list[Any]] = {}

    @functools.cached_property
    def columns(self) -> dict[str, list[Any]]:
        return {column: self[column] for column in self._types}

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """Let pyarrow, Polars or DuckDB read the table without a copy."""
        return self._native.stream()

    def __getstate__(self) -> dict[str, Any]:
        return {"name": self.name, "types": self._types, "columns": self.columns}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.name, self._types, self._lists = state["name"], state["types"], {}
        self._native = _analysis.make_table(self._types, list(state["columns"].values()))

    def __len__(self) -> int:
        return self._native.row_count()

    def __getitem__(self, column: str) -> list[Any]:
        if column not in self._types:
            raise KeyError(f"{self.name} has no column {column!r}, only {', '.join(self._types)}")
        if column not in self._lists:
            self._lists[column] = self._native.values(list(self._types).index(column))
        return self._lists[column]

    def __contains__(self, column: object) -> bool:
        return column in self._types

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for row in zip(*self.columns.values(), strict=True):
            yield dict(zip(self._types, row, strict=True))

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a DataFrame in which whole numbers stay exact, nulls or not."""
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_pandas needs pandas; `columns` has the same as lists") from error
        return pandas.DataFrame({name: self._series(name) for name in self._types})

    def _series(self, column: str) -> "pandas.Series[Any]":
        import numpy
        import pandas

        kind = self._types[column]
        if kind in ("text", "ids"):
            return pandas.Series(self[column], dtype="object")
        validity, data = self._native.buffers(list(self._types).index(column))
        if kind == "real":
            return pandas.Series(numpy.frombuffer(data, "float64"), copy=True)

        def bits(buffer: bytes) -> Any:
            packed = numpy.frombuffer(buffer, "uint8")
            return numpy.unpackbits(packed, count=len(self), bitorder="little").astype(bool)

        # Without pandas' own integers, one null would turn nanoseconds into rounded floats.
        if kind == "integer":
            integers = numpy.frombuffer(data, "int64").copy()
            return pandas.Series(pandas.arrays.IntegerArray(integers, ~bits(validity)))
        return pandas.Series(pandas.arrays.BooleanArray(bits(data), ~bits(validity)))

    def __repr__(self) -> str:
        return f"<stepwatch.Table {self.name}: {len(self)} rows of {', '.join(self._types)}>"

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Iterable[object]) -> str:
            texts = ("" if cell is None else html.escape(str(cell)) for cell in cells)
            return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

        rows = "".join(line("td", row.values()) for row in itertools.islice(self, _ROWS_SHOWN))
        shown = f"{_ROWS_SHOWN} of " if len(self) > _ROWS_SHOWN else ""
        # The classes keep a notebook from setting what lies between two `$` as a formula.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line("th", self._types)}'
            f"</thead><tbody>{rows}</tbody></table><p>{self.name}: {shown}{len(self)} rows</p>"
        )
