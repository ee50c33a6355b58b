"""`stepwatch.range` as a decorator."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from stepwatch import _recorder
from stepwatch._streams import Resolved


def decorate(
    function: Callable[..., Any], name: str | bytes | None, domain: int, driver: int, handle: int
) -> Callable[..., Any]:
    """Put a range around each call. For a coroutine or a generator, it lasts until that ends."""
    if not callable(function):
        raise TypeError(f"a range decorates a function, not {type(function).__name__}")
    if isinstance(function, staticmethod):
        return staticmethod(decorate(function.__func__, name, domain, driver, handle))
    if name is None:
        name = getattr(function, "__qualname__", type(function).__qualname__)
    block = functools.partial(
        _recorder.range, name, domain, Resolved(driver, handle) if driver else None
    )

    def call(*args: Any, **kwargs: Any) -> Any:
        with block():
            return function(*args, **kwargs)

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        with block():
            return await function(*args, **kwargs)

    def generator(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        with block():
            return (yield from function(*args, **kwargs))

    async def async_generator(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        with block():
            inner = function(*args, **kwargs)
            resume = inner.asend(None)
            while True:
                try:
                    item = await resume
                except StopAsyncIteration:
                    return
                try:
                    resume = inner.asend((yield item))
                except BaseException as error:
                    resume = inner.athrow(error)

    wrapper: Callable[..., Any] = call
    if inspect.iscoroutinefunction(function):
        wrapper = coroutine
    elif inspect.isgeneratorfunction(function):
        wrapper = generator
    elif inspect.isasyncgenfunction(function):
        wrapper = async_generator
    return functools.wraps(function)(wrapper)
