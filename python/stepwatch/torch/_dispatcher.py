"""One kernel in PyTorch's dispatcher, before every collective, send and receive of any backend.

An operator can have only one such kernel, so the recorder and the guard share this one.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch

_native: Any = torch._C


class Operator:
    """One of `torch.ops.c10d`, and where its arguments are."""

    def __init__(self, name: str) -> None:
        op = getattr(torch.ops.c10d, name).default
        self.name = name
        self.arguments: list[str] = [argument.name for argument in op._schema.arguments]
        self.results = len(op._schema.returns)
        self.redispatch: Callable[..., Any] = op._handle.redispatch_boxed

    def place_of(self, *names: str) -> int | None:
        """Return that of the argument that has one of these names."""
        return next((i for i, name in enumerate(self.arguments) if name in names), None)


# It gets the keys that are left and the arguments, and makes the call.
Kernel = Callable[[Any, tuple[Any, ...]], Any]

ISSUE = object()
"""What the guard answers for a call that it does not take over."""


class _Users:
    library: Any = None
    record: Callable[[Operator], Kernel] | None = None
    take_over: Callable[[Operator, tuple[Any, ...]], Any] | None = None


def keys_below() -> Any:
    """Return the dispatch keys that follow our kernels."""
    return _native._dispatch_keyset_full_after(_native.DispatchKey.BackendSelect)


def _make_kernel(operator: Operator) -> Callable[..., Any]:
    below = keys_below()
    recorded = _Users.record(operator) if _Users.record else None

    def kernel(keys: Any, *args: Any) -> Any:
        if _Users.take_over and (result := _Users.take_over(operator, args)) is not ISSUE:
            return result
        if recorded:
            return recorded(keys & below, args)
        return operator.redispatch(keys & below, *args)

    return kernel


def _register() -> None:
    if _Users.library is not None:
        _Users.library._destroy()
    _Users.library = None
    if _Users.record is None and _Users.take_over is None:
        return
    _Users.library = torch.library.Library("c10d", "IMPL")  # type: ignore[no-untyped-call]
    for name in _native._dispatch_get_all_op_names():
        if name.startswith("c10d::") and "." not in name:
            operator = Operator(name.removeprefix("c10d::"))
            if "process_group" in operator.arguments:
                kernel = _make_kernel(operator)
                _Users.library.impl(operator.name, kernel, "BackendSelect", with_keyset=True)


def record_with(make: Callable[[Operator], Kernel]) -> None:
    """From now on, have each call that is issued made by what `make` returns for its operator."""
    _Users.record = make
    _register()


@contextlib.contextmanager
def taken_over_by(answer: Callable[[Operator, tuple[Any, ...]], Any]) -> Iterator[None]:
    """Ask `answer` first. Unless it returns ISSUE, that is the result and nothing is issued."""
    _Users.take_over = answer
    try:
        if _Users.record is None:
            _register()
        yield
    finally:
        _Users.take_over = None
        if _Users.record is None:
            _register()
