"""Puts the ranges `data`, `forward`, `backward`, `optimizer` and `gc` into a training loop."""

from __future__ import annotations

import atexit
import functools
import gc
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch

from stepwatch import _hooks, _native, _session, _streams
from stepwatch._hooks import guarded
from stepwatch.torch import _compile, _devices, _reduction, _roots, _steps
from stepwatch.torch._compile import is_compiling

_Call = Callable[..., Any]


class _Loop:
    """What the process is doing. One loop trains at a time, whichever threads it uses."""

    def __init__(self) -> None:
        self.steps = _steps.Steps(self._live_optimizers, self._on_begin, _devices.note_memory)
        self.optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        # Modules that run within a pass, as when it recomputes activations, are part of it.
        self.is_in_pass = False
        self.is_fetching = False
        self.has_seen_forward = False
        # The outermost optimizer that is updating, since one can wrap another, and its range.
        self.update: tuple[int, int] | None = None
        self._has_rank = False

    def _live_optimizers(self) -> set[int]:
        return set(self.optimizers)

    def _on_begin(self) -> None:
        # Only now, so that launchers and data workers leave no recording.
        if _native.time_collection not in gc.callbacks:
            gc.callbacks.append(_native.time_collection)
        self._has_rank = self._has_rank or bool(_devices.adopt_rank())
        _roots.look_further(self.has_seen_forward)
        self.has_seen_forward = False

    def leave_to_parent(self) -> None:
        """In a forked child."""
        self.steps.forget()
        self.is_in_pass = self.is_fetching = self._has_rank = False
        if _native.time_collection in gc.callbacks:
            gc.callbacks.remove(_native.time_collection)


_loop = _Loop()


@guarded("steps and their phases")
def _tell(event: Callable[..., None], *arguments: int, phase: str = "") -> int:
    """Tell the steps of an event, and start the range of the phase that follows it, if any."""
    event(*arguments)
    return _native.range_start(phase, None, _devices.current_stream()) if phase else 0


def _wrap_fetch(fetch: _Call) -> _Call:
    def __next__(iterator: Any) -> Any:
        if is_compiling() or _loop.is_fetching or torch.utils.data.get_worker_info():
            return fetch(iterator)
        token = _tell(_loop.steps.before_data, phase="data")
        _loop.is_fetching = True
        try:
            return fetch(iterator)
        finally:
            _loop.is_fetching = False
            _native.range_end(token or 0)

    return __next__


def _run_forward(call: _Call, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if _loop.is_in_pass or torch.utils.data.get_worker_info():
        return call(*args, **kwargs)
    token = _tell(_loop.steps.before_pass, phase="forward")
    _loop.is_in_pass = _loop.has_seen_forward = True
    try:
        return call(*args, **kwargs)
    finally:
        _loop.is_in_pass = False
        _native.range_end(token or 0)


def _wrap_backward(run: _Call) -> _Call:
    def run_backward(outputs: Any, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or _loop.is_in_pass:
            return run(outputs, *args, **kwargs)
        token = _tell(_loop.steps.before_pass, phase="backward") or 0
        reduction = _reduction.watch(outputs, token) if token else None
        _loop.is_in_pass = True
        try:
            return run(outputs, *args, **kwargs)
        finally:
            _loop.is_in_pass = False
            if reduction is None:
                _native.range_end(token)
            else:
                reduction.finish()
            if kwargs.get("accumulate_grad", True):
                _loop.steps.after_backward()

    return run_backward


def _before_update(optimizer: Any, *_: object) -> None:
    if is_compiling():
        return
    # A step hook is not called after an exception, so that update's range is still open.
    if _loop.update is not None and _loop.update[0] == id(optimizer):
        _native.range_end(_loop.update[1])
        _loop.update = None
    if _loop.update is None and not _loop.is_in_pass:
        token = _tell(_loop.steps.before_update, id(optimizer), phase="optimizer")
        _loop.update = id(optimizer), token or 0


def _after_update(optimizer: Any, *_: object) -> None:
    if is_compiling():
        return
    if _loop.update is not None and _loop.update[0] == id(optimizer):
        _native.range_end(_loop.update[1])
        _loop.update = None
    _tell(_loop.steps.after_update, id(optimizer))


def _wrap_clearing(clear: _Call) -> _Call:
    def zero_grad(owner: Any, *args: Any, **kwargs: Any) -> Any:
        # An optimizer's closure clears gradients for each of its trials.
        if not is_compiling() and _loop.update is None and not _loop.is_in_pass:
            _tell(_loop.steps.before_clearing, id(owner))
        return clear(owner, *args, **kwargs)

    return zero_grad


def _wrap_scaled_update(step: _Call) -> _Call:
    def scaled_step(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        result = step(scaler, optimizer, *args, **kwargs)
        if not is_compiling() and id(optimizer) in _loop.optimizers:
            _tell(_loop.steps.after_update, id(optimizer))
        return result

    return scaled_step


def _wrap_optimizer_setup(set_up: _Call) -> _Call:
    def patch_step_function(optimizer: Any) -> Any:
        _loop.optimizers[id(optimizer)] = optimizer
        return set_up(optimizer)

    return patch_step_function


@guarded("part of the training loop")
def _patch(wrap: Callable[[_Call], _Call], name: str, *owners: Any) -> None:
    original = getattr(owners[0], name)
    wrapper = functools.wraps(original)(wrap(original))
    for owner in owners:
        setattr(owner, name, wrapper)


@guarded("the phases of a step")
def install() -> None:
    """Hook into PyTorch. No hook is kept in a module or an optimizer, so none is ever pickled."""
    from torch.optim.optimizer import (
        register_optimizer_step_post_hook,
        register_optimizer_step_pre_hook,
    )

    helpers = (_devices, _hooks, _reduction, _roots, _steps, _streams)
    _compile.never_compile(sys.modules[__name__], *helpers)
    optimizer = torch.optim.Optimizer
    register_optimizer_step_pre_hook(_before_update)
    register_optimizer_step_post_hook(_after_update)
    _patch(_wrap_fetch, "__next__", torch.utils.data.dataloader._BaseDataLoaderIter)
    _patch(_wrap_backward, "_engine_run_backward", torch.autograd, torch.autograd.graph)
    _patch(_wrap_clearing, "zero_grad", optimizer)
    _patch(_wrap_clearing, "zero_grad", torch.nn.Module)
    _patch(_wrap_optimizer_setup, "_patch_step_function", optimizer)
    _patch(_wrap_scaled_update, "step", torch.amp.GradScaler)
    _roots.install(_run_forward, lambda: _loop.is_in_pass)
    # Making an optimizer imports the compiler, so without it there is none to look for.
    if "torch._dynamo" in sys.modules:
        _loop.optimizers.update(
            (id(one), one) for one in gc.get_objects() if optimizer in type(one).__mro__
        )

    _session.before_stop.append(_loop.steps.finish)
    atexit.register(_loop.steps.finish)
    os.register_at_fork(after_in_child=_loop.leave_to_parent)
