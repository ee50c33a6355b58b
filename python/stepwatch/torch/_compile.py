"""Keeps our hooks out of the sight of `torch.compile`."""

from __future__ import annotations

import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

# True while the compiler traces through a hook, which must then do nothing.
is_compiling: Callable[[], bool] = torch.compiler.is_dynamo_compiling


def is_tracing() -> bool:
    """Tell whether a model runs only to be exported or traced, when its sizes may be symbols."""
    return torch.compiler.is_compiling() or torch._C._get_tracing_state() is not None


def _code_in(value: Any) -> Iterator[types.CodeType]:
    if isinstance(value, types.CodeType):
        yield value
        parts = value.co_consts
    elif isinstance(value, types.FunctionType):
        parts = (value.__code__, getattr(value, "__wrapped__", None))
    elif isinstance(value, type):
        parts = tuple(vars(value).values())
    else:
        parts = (getattr(value, "__wrapped__", None),) if callable(value) else ()
    for part in parts:
        yield from _code_in(part)


def never_compile(*modules: types.ModuleType, with_callees: bool = False) -> None:
    """Between two graphs, the compiler would take each of our functions for one to compile."""
    frames: Any = torch._C._dynamo.eval_frame
    for module in modules:
        for value in vars(module).values():
            if getattr(value, "__module__", None) != module.__name__:
                continue
            for code in _code_in(value):
                if hasattr(frames, "skip_code"):
                    frames.skip_code(code)
                else:
                    actions = frames._FrameAction
                    callees = actions.SKIP if with_callees else actions.DEFAULT
                    skip = frames._FrameExecStrategy(actions.SKIP, callees)
                    frames.set_code_exec_strategy(code, skip)
