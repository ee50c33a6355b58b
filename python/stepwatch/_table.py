"""A table of a result, as columns."""

import html
import itertools
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas

_ROWS_SHOWN = 20
# Without pandas' own integers, one null would turn nanoseconds into rounded floats.
_DTYPES = {"integer": "Int64", "real": "float64", "boolean": "boolean"}


class Table:
    """`table["name"]` is a column, as a list, and iterating gives the rows, as dicts.

    Columns are those of the CSV form, such as `host_ns_sum`. What is unknown is None.
    """

    def __init__(self, name: str, columns: Iterable[tuple[str, str, list[Any]]]) -> None:
        self.name = name
        self.columns: dict[str, list[Any]] = {}
        self._types: dict[str, str] = {}
        for column, kind, values in columns:
            self.columns[column] = values
            self._types[column] = kind

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, column: str) -> list[Any]:
        if column not in self.columns:
            raise KeyError(f"{self.name} has no column {column!r}, only {', '.join(self.columns)}")
        return self.columns[column]

    def __contains__(self, column: object) -> bool:
        return column in self.columns

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for row in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, row, strict=True))

    def to_pandas(self) -> "pandas.DataFrame":
        """Return a DataFrame in which whole numbers stay exact, nulls or not."""
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_pandas needs pandas; `columns` has the same as lists") from error
        return pandas.DataFrame(
            {
                name: pandas.Series(values, dtype=_DTYPES.get(self._types[name], "object"))
                for name, values in self.columns.items()
            }
        )

    def __repr__(self) -> str:
        return f"<stepwatch.Table {self.name}: {len(self)} rows of {', '.join(self.columns)}>"

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Iterable[object]) -> str:
            texts = ("" if cell is None else html.escape(str(cell)) for cell in cells)
            return "<tr>" + "".join(f"<{tag}>{text}</{tag}>" for text in texts) + "</tr>"

        rows = "".join(line("td", row.values()) for row in itertools.islice(self, _ROWS_SHOWN))
        shown = f"{_ROWS_SHOWN} of " if len(self) > _ROWS_SHOWN else ""
        # The classes keep a notebook from setting what lies between two `$` as a formula.
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line("th", self.columns)}'
            f"</thead><tbody>{rows}</tbody></table><p>{self.name}: {shown}{len(self)} rows</p>"
        )
