"""Keeps the failure of a hook away from the job that it watches, but never the job's own."""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def _code_of(handler: object) -> CodeType | None:
    while isinstance(handler, functools.partial):
        handler = handler.func
    for function in (handler, type(handler).__call__):
        if isinstance(code := getattr(function, "__code__", None), CodeType):
            return code
    return None


def _was_called_like_a_handler(frame: FrameType) -> bool:
    import inspect

    names, rest, _, values = inspect.getargvalues(frame)
    more = values.get(rest or "")
    given = [*map(values.get, names), *(more if isinstance(more, tuple) else ())]
    pairs = itertools.pairwise(given)
    return any(isinstance(one, int) and isinstance(other, FrameType) for one, other in pairs)


def raise_if_signalled(error: Exception) -> None:
    """Let through what a signal handler has raised. Each `except` around our code begins so.

    A handler runs inside whatever code is running, and may raise anything: a time-out's
    TimeoutError, or the RuntimeError by which a DataLoader tells that a worker has died. It may
    have uninstalled itself by then, or deleted its arguments, so either sign will do.
    """
    import signal
    import traceback

    handlers = [_code_of(signal.getsignal(number)) for number in signal.valid_signals()]
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code in handlers or _was_called_like_a_handler(frame):
            raise error


def warn(message: str) -> None:
    """Write to standard error. The warnings module could turn this into an exception."""
    try:
        sys.stderr.write(f"stepwatch: warning: {message}\n")
    except Exception as error:
        raise_if_signalled(error)


def guarded(
    what: str,
) -> Callable[[Callable[_Parameters, _Result]], Callable[_Parameters, _Result | None]]:
    """Make a function that fails warn once, and from then on do nothing and return None."""

    def decorate(function: Callable[_Parameters, _Result]) -> Callable[_Parameters, _Result | None]:
        has_failed = False

        @functools.wraps(function)
        def call(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Result | None:
            nonlocal has_failed
            if has_failed:
                return None
            try:
                return function(*args, **kwargs)
            except Exception as error:
                raise_if_signalled(error)
                has_failed = True
                warn(f"no longer recording {what}: {type(error).__name__}: {error}")
                return None

        return call

    return decorate


def patch(wrap: Callable[[Any], Callable[..., Any]], name: str, *owners: Any) -> None:
    """Give each owner what `wrap` makes of the first one's function. A failure is a warning."""

    @guarded(f"calls of {name}")
    def replace() -> None:
        original = getattr(owners[0], name)
        wrapper = functools.wraps(original)(wrap(original))
        for owner in owners:
            setattr(owner, name, wrapper)

    replace()
