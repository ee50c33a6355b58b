"""Finds the modules that a loop calls directly, and intercepts their calls alone.

A global forward hook would cost microseconds in every module, and `torch.compile` objects to one.
But `Module.__call__` goes to `_compiled_call_impl` where there is one, which the compiler never
looks at. We set that on `Module` for the first steps, and from then on only on the classes that
were called from outside any other.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from torch.nn import Module

from stepwatch import _recorder
from stepwatch._hooks import guarded
from stepwatch.torch import _devices, _modules
from stepwatch.torch._compile import is_compiling

_Call = Callable[..., Any]


class _Search:
    """The one search of this process. It ends after a few steps or, without steps, calls."""

    run_forward: _Call
    steps_left = 3
    calls_left = 1000


def _call_root(module: Module, /, *args: Any, **kwargs: Any) -> Any:
    return _Search.run_forward(module, module._call_impl, *args, **kwargs)


@guarded("the calls of models")
def _adopt(module: Module) -> bool:
    # A loss or a transform has no parameters.
    if (parameter := next(Module.parameters(module), None)) is None:
        return False
    _devices.note_parameter(parameter)
    # An evaluation on one rank has to call the model without DDP around it.
    for model in (module, _modules.unwrap(module)):
        type(model)._compiled_call_impl = _call_root
    return True


def _call_any(module: Any, /, *args: Any, **kwargs: Any) -> Any:
    if is_compiling() or _recorder.is_in_pass():
        return module._call_impl(*args, **kwargs)
    _Search.calls_left -= 1
    if _Search.calls_left <= 0:
        _search(False)
    if _adopt(module):
        return _call_root(module, *args, **kwargs)
    return module._call_impl(*args, **kwargs)


def _search(is_on: bool) -> None:
    wanted = _call_any if is_on else None
    if Module._compiled_call_impl is not wanted:
        Module._compiled_call_impl = wanted


def look_further(has_seen_forward: bool) -> bool:
    """Return whether the search goes on. A step without a forward pass may have a new model."""
    _Search.steps_left -= 1
    is_on = _Search.calls_left > 0 and (_Search.steps_left >= 0 or not has_seen_forward)
    _search(is_on)
    return is_on


def _wrap_compile(compile_in_place: _Call) -> _Call:
    def compile(module: Module, *args: Any, **kwargs: Any) -> None:
        compile_in_place(module, *args, **kwargs)
        if compiled := vars(module).get("_compiled_call_impl"):
            module._compiled_call_impl = functools.partial(_Search.run_forward, module, compiled)

    return functools.wraps(compile_in_place)(compile)


def install(run_forward: _Call) -> None:
    """Have `run_forward(model, call, *args, **kwargs)` make each outermost call of a model."""
    _Search.run_forward = run_forward
    Module.compile = _wrap_compile(Module.compile)  # type: ignore[method-assign]
    _search(True)
