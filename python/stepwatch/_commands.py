"""`summary` and `compare`, with the options of the command line."""

import operator
import os
import re
import warnings
from collections.abc import Iterable
from typing import SupportsIndex, TypeVar, get_args

from stepwatch import _analysis
from stepwatch._errors import LostInputWarning, UsageError
from stepwatch._results import Comparison, Format, Path, Report, encode_path
from stepwatch._spread import AnyExecutor, gather

Ids = str | SupportsIndex | Iterable[SupportsIndex] | None
Texts = str | re.Pattern[str] | Iterable[str | re.Pattern[str]] | None
Result = TypeVar("Result", Report, Comparison)


def summary(
    paths: Path | Iterable[Path],
    *more_paths: Path,
    ranks: Ids = None,
    steps: Ids = None,
    domain: Texts = None,
    name: Texts = None,
    as_range: Texts = None,
    run: str | None = None,
    jobs: int | None = None,
    top: int = 10,
    format: Format | None = None,
    output: Path | None = None,
    executor: "AnyExecutor | None" = None,
) -> Report:
    """Name the slow rank, and find what each step, range and kernel cost.

    Args:
        paths: Recordings, profiles, or folders to search for them.
        ranks, steps: Only these, as `"0-3,7"`, a number, or numbers such as `range(10, 20)`.
        domain: List only ranges and marks of these domains.
        name: List only names that contain a match of one of these expressions.
        as_range: Count operators or launches that match as ranges.
        run: Of recordings, the run or attempt with this id. By default the latest that is running,
            or else the latest.
        jobs: Files to read at once. By default one for each processor.
        top: Rows in each section of the text.
        format, output: Also save the report, as `Report.save` does.
        executor: A Dask client or a `concurrent.futures` executor, whose workers do the reading.

    Raises UsageError, InputError or OutputError, and warns with LostInputWarning. Other threads
    run meanwhile, and Ctrl-C stops it.
    """
    given = [paths] if isinstance(paths, str | bytes | os.PathLike) else list(paths)
    encoded = [encode_path(path) for path in (*given, *more_paths)]
    if not encoded:
        raise UsageError("no path was given")
    _check_output(format, output, top)
    filters = _filters(run, ranks, steps, domain, name, as_range, jobs)
    gathering = None if executor is None else gather(executor, encoded, filters, with_memory=True)
    return _deliver(Report(*_analysis.summary(encoded, filters, gathering), top), format, output)


def compare(
    base: Path,
    new: Path,
    *,
    fail_above: str | float | None = None,
    ranks: Ids = None,
    steps: Ids = None,
    domain: Texts = None,
    name: Texts = None,
    as_range: Texts = None,
    base_run: str | None = None,
    new_run: str | None = None,
    jobs: int | None = None,
    top: int = 10,
    format: Format | None = None,
    output: Path | None = None,
) -> Comparison:
    """Find what changed between two runs.

    `fail_above` is a percentage such as `"5%"`, and decides `Comparison.is_regression`. The rest is
    as for `summary`.
    """
    _check_output(format, output, top)
    filters = _filters(new_run, ranks, steps, domain, name, as_range, jobs)
    limit = None if fail_above is None else str(fail_above)
    found = _analysis.compare(encode_path(base), encode_path(new), limit, base_run or "", filters)
    return _deliver(Comparison(*found, top), format, output)


def _filters(
    run: str | None,
    ranks: Ids,
    steps: Ids,
    domain: Texts,
    name: Texts,
    as_range: Texts,
    jobs: int | None,
) -> _analysis.Filters:
    if jobs is not None and not 1 <= jobs <= 4096:
        raise UsageError(f"jobs must be from 1 to 4096, not {jobs}")
    selections = _selection(ranks), _selection(steps)
    return _analysis.Filters(
        run or "", *selections, _texts(domain), _texts(name), _texts(as_range), jobs or 0
    )


def _selection(ids: Ids) -> str:
    if ids is None or isinstance(ids, str):
        return "all" if ids is None else ids
    if isinstance(ids, range) and ids and ids.step == 1 and ids.start >= 0:
        return f"{ids[0]}-{ids[-1]}"
    numbers = sorted(map(operator.index, ids if isinstance(ids, Iterable) else [ids]))
    if not numbers or numbers[0] < 0:
        raise UsageError(f"{ids!r} selects no ranks or steps; they count from 0")
    spans: list[list[int]] = []
    for number in numbers:
        if not spans or number > spans[-1][1] + 1:
            spans.append([number, number])
        spans[-1][1] = number
    return ",".join(f"{first}-{last}" for first, last in spans)


def _texts(texts: Texts) -> list[str]:
    if texts is None:
        return []
    return [_text(text) for text in ([texts] if isinstance(texts, str | re.Pattern) else texts)]


def _text(text: str | re.Pattern[str]) -> str:
    if not isinstance(text, re.Pattern):
        return text
    flags = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
    return "".join(f"(?{key})" for key, flag in flags.items() if text.flags & flag) + text.pattern


def _check_output(format: Format | None, output: Path | None, top: int) -> None:
    if top < 1:
        raise UsageError(f"top must be at least 1, not {top}")
    if format is not None and format not in get_args(Format):
        raise UsageError(f"format must be one of {', '.join(get_args(Format))}, not {format!r}")
    if format is not None and output is None:
        raise UsageError("format needs an output; the result itself has to_dict() and to_html()")


def _deliver(result: Result, format: Format | None, output: Path | None) -> Result:
    if output is not None:
        result.save(output, format)
    if result.lost_input:
        lost = (row for row in result.warnings if row["code"] in ("unreadable_file", "cut_short"))
        warnings.warn("\n".join(row["message"] for row in lost), LostInputWarning, stacklevel=3)
    return result
