"""The functions of `torch_npu.npu.mstx`, recorded by stepwatch.

As there, a wrong argument gives a warning, and the result of a call that is off.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from stepwatch import _recorder, _streams
from stepwatch._hooks import raise_if_signalled, warn

__all__ = ["annotate", "mark", "mstx_range", "range_end", "range_pop", "range_push", "range_start"]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")

# Such a mistake is usually in a loop.
_warn_once = functools.lru_cache(maxsize=256)(warn)
# By the first annotation, CANN is loaded.
_find_profiler_once = functools.cache(_recorder.find_profiler)


def _are_valid(caller: str, message: object, stream: object, domain: object) -> bool:
    if not message or not isinstance(message, str):
        problem = "message must be a str that is not empty"
    elif not isinstance(domain, str) or (not domain and caller != "mark"):
        problem = "domain must be a str that is not empty"
    elif stream and not hasattr(stream, "wait_stream"):
        problem = "stream must be a torch_npu.npu.Stream or None"
    else:
        _find_profiler_once()
        return True
    _warn_once(f"mstx.{caller}: {problem}")
    return False


def _call(
    function: Callable[[str, str, object], _Result],
    off: _Result,
    message: str,
    stream: object,
    domain: str,
) -> _Result:
    if not _are_valid(function.__name__, message, stream, domain):
        return off
    try:
        resolved = _streams.Resolved(*_streams.resolve(stream)) if stream else None
    except Exception as error:
        raise_if_signalled(error)
        _warn_once(f"mstx.{function.__name__}: {error}")
        return off
    # What this raises is the job's.
    return function(message, domain, resolved)


def mark(message: str, stream: object = None, domain: str = "default") -> None:
    """Record an instant."""
    _call(_recorder.mark, None, message, stream, domain)


def range_start(message: str, stream: object = None, domain: str = "default") -> int:
    """Begin a range that any thread may end. Return its id, or 0."""
    return _call(_recorder.range_start, 0, message, stream, domain)


def range_end(range_id: int, domain: str = "default") -> None:
    """End a range. Its id is enough to find it, so `domain` is not used."""
    if isinstance(range_id, int) and 0 <= range_id < 1 << 64:
        _recorder.range_end(range_id)
    else:
        _warn_once("mstx.range_end: range_id must be a result of range_start")


def range_push(message: str, stream: object = None, domain: str = "default") -> int:
    """Begin a range on this thread. Return the depth before it, or -1."""
    return _call(_recorder.range_push, -1, message, stream, domain)


def range_pop(domain: str = "default") -> int:
    """End this thread's latest range in the domain. Return the depth after it, or -1."""
    return _recorder.range_pop(domain) if _are_valid("range_pop", "-", None, domain) else -1


class annotate:
    """A context manager, or a decorator that by default takes the function's name."""

    def __init__(self, message: str = "", stream: object = None, domain: str = "default") -> None:
        self._arguments = message, stream, domain
        self._ids: list[int] = []

    @property
    def range_id(self) -> int | None:
        """The id of the range that is open, if one is."""
        return self._ids[-1] if self._ids else None

    def __enter__(self) -> annotate:
        self._ids.append(range_start(*self._arguments))
        return self

    def __exit__(self, *_: object) -> None:
        range_end(self._ids.pop())

    def __call__(self, function: _Function) -> _Function:
        """Put the range around each call."""
        message, stream, domain = self._arguments
        return mstx_range(message or function.__name__, stream, domain)(function)


def mstx_range(
    message: str, stream: object = None, domain: str = "default"
) -> Callable[[_Function], _Function]:
    """Return a decorator. Unlike torch_npu's, it ends the range after an exception too."""
    if not _are_valid("mstx_range", message, stream, domain):
        return lambda function: function
    return _recorder.range(message, domain, stream or None)
