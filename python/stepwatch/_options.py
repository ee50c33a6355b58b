"""Python's values as the words of a command line. There is a function for each kind of option."""

import operator
import os
import re
from collections.abc import Iterable
from typing import SupportsIndex

from stepwatch._errors import UsageError

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
Ids = str | SupportsIndex | Iterable[SupportsIndex]
Texts = str | re.Pattern[str] | Iterable[str | re.Pattern[str]]


def flag(is_set: bool) -> list[bytes]:
    return [b"true"] if is_set else []


def text(value: str | float | None) -> list[bytes]:
    return [] if value is None else [str(value).encode(errors="surrogateescape")]


def integer(value: SupportsIndex | None) -> list[bytes]:
    return [] if value is None else text(operator.index(value))


def texts(values: Texts | None) -> list[bytes]:
    listed = [values] if isinstance(values, str | re.Pattern) else values
    return [] if listed is None else [word for one in listed for word in text(_text(one))]


def ids(values: Ids | None) -> list[bytes]:
    return text(values if values is None or isinstance(values, str) else _selection(values))


def path(value: Path | None) -> list[bytes]:
    return [] if value is None else [encode_path(value)]


def paths(first: Path | Iterable[Path], more: Iterable[Path]) -> list[bytes]:
    listed = [first] if isinstance(first, str | bytes | os.PathLike) else first
    encoded = [encode_path(one) for one in (*listed, *more)]
    if not encoded:
        raise UsageError("no path was given")
    return encoded


def encode_path(value: Path) -> bytes:
    encoded = os.fsencode(value)
    if not encoded or b"\0" in encoded:
        raise UsageError(f"{value!r} is not a path")
    return encoded


def _selection(ids: SupportsIndex | Iterable[SupportsIndex]) -> str:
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


def _text(text: str | re.Pattern[str]) -> str:
    if isinstance(text, str):
        return text
    flags = {"i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.VERBOSE}
    return "".join(f"(?{key})" for key, flag in flags.items() if text.flags & flag) + text.pattern
