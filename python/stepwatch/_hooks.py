"""Keeps the failure of a hook away from the job that it watches."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import ParamSpec, TypeVar

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")


def warn(message: str) -> None:
    """Write to standard error. The warnings module could turn this into an exception."""
    with contextlib.suppress(Exception):
        sys.stderr.write(f"stepwatch: warning: {message}\n")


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
                has_failed = True
                warn(f"no longer recording {what}: {type(error).__name__}: {error}")
                return None

        return call

    return decorate
