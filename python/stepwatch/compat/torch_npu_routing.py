"""Records what a job passes to `torch_npu.npu.mstx`, which drops it unless a profiler is on.

torch_npu still gets each call, so its profiler keeps streams, filters and the order of its queue.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from stepwatch import _recorder
from stepwatch.compat import mstx

# The id of a range is torch_npu's, and below that ours.
_OUR_IDS = 1 << 64

_theirs: dict[str, Callable[..., int | None]] = {}


def _call_theirs(name: str, *arguments: object, domain: str, stream: object = None) -> int | None:
    # An option that the job has not used may be one that its torch_npu lacks.
    options: dict[str, object] = {} if stream is None else {"stream": stream}
    if domain != "default":
        options["domain"] = domain
    return _theirs[name](*arguments, **options) if name in _theirs else None


def _begin_theirs(name: str, message: str, stream: object, domain: str) -> int | None:
    if name in _theirs and isinstance(message, str):
        _recorder.expect_mstx(message)
    return _call_theirs(name, message, stream=stream, domain=domain)


def _deeper(ours: int, theirs: int | None) -> int:
    return ours if theirs is None else max(ours, theirs)


def mark(message: str = "", stream: object = None, domain: str = "default") -> None:
    _begin_theirs("mark", message, stream, domain)
    mstx.mark(message, stream, domain)


def range_start(message: str, stream: object = None, domain: str = "default") -> int:
    theirs = _begin_theirs("range_start", message, stream, domain) or 0
    return theirs * _OUR_IDS + mstx.range_start(message, stream, domain)


def range_end(range_id: int, domain: str = "default") -> None:
    theirs, ours = divmod(range_id, _OUR_IDS) if isinstance(range_id, int) else (0, range_id)
    mstx.range_end(ours)
    if theirs > 0:
        _call_theirs("range_end", theirs, domain=domain)


def range_push(message: str, stream: object = None, domain: str = "default") -> int:
    theirs = _begin_theirs("range_push", message, stream, domain)
    return _deeper(mstx.range_push(message, stream, domain), theirs)


def range_pop(domain: str = "default") -> int:
    return _deeper(mstx.range_pop(domain), _call_theirs("range_pop", domain=domain))


class annotate(mstx.annotate):
    def __enter__(self) -> annotate:
        self._ids.append(range_start(*self._arguments))
        return self

    def __exit__(self, *_: object) -> None:
        range_end(self._ids.pop(), self._arguments[2])

    def __call__(self, function: Any) -> Any:
        message, stream, domain = self._arguments

        @functools.wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with annotate(message or function.__name__, stream, domain):
                return function(*args, **kwargs)

        return call


def route(their_class: type) -> None:
    """Change the class and do not replace it, since others may have imported it by name."""
    # In early releases, `mark` is a method.
    instance = their_class()
    ours: list[Callable[..., object]] = [mark, range_start, range_end, range_push, range_pop]
    for function in ours:
        if hasattr(instance, name := function.__name__):
            _theirs[name] = getattr(instance, name)
        setattr(their_class, name, staticmethod(function))
    for name in ("annotate", "mstx_range"):
        setattr(their_class, name, annotate)
