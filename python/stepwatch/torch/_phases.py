"""Puts the ranges `data`, `forward`, `backward`, `optimizer` and `gc` into a training loop.

The native module keeps the loop's state, and decides where steps begin.
"""

from __future__ import annotations

import atexit
import functools
import gc
import os
import sys
import traceback
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.data._utils import worker

from stepwatch import _hooks, _recorder, _session, _streams
from stepwatch._hooks import guarded
from stepwatch._recorder import begin_phase, end_phase
from stepwatch.torch import _compile, _devices, _reduction, _root_modules
from stepwatch.torch._compile import is_compiling

_Call = Callable[..., Any]

# As in src/runtime/torch/training_loop.h.
_DATA, _FORWARD, _BACKWARD, _UPDATE, _CLEARING = range(5)

_optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


@guarded("changes of model, device and rank")
def _rescan(has_seen_forward: bool) -> bool:
    # Only at a step, so that launchers and data workers leave no recording.
    if _recorder.time_collection not in gc.callbacks:
        gc.callbacks.append(_recorder.time_collection)
    _devices.adopt_rank()
    _devices.adopt_accelerator()
    return _root_modules.look_further(has_seen_forward)


def _leave_to_parent() -> None:
    _recorder.forget_loop()
    if _recorder.time_collection in gc.callbacks:
        gc.callbacks.remove(_recorder.time_collection)


def _wrap_fetch(fetch: _Call) -> _Call:
    def __next__(iterator: Any) -> Any:
        if is_compiling() or worker._worker_info or not begin_phase(_DATA):
            return fetch(iterator)
        try:
            return fetch(iterator)
        finally:
            end_phase(_DATA)

    return __next__


def _run_forward(call: _Call, /, *args: Any, **kwargs: Any) -> Any:
    if is_compiling() or worker._worker_info or not begin_phase(_FORWARD):
        return call(*args, **kwargs)
    try:
        return call(*args, **kwargs)
    finally:
        end_phase(_FORWARD)


def _wrap_backward(run: _Call) -> _Call:
    def run_backward(outputs: Any, *args: Any, **kwargs: Any) -> Any:
        if is_compiling() or not begin_phase(_BACKWARD):
            return run(outputs, *args, **kwargs)
        hook, has_raised = None, True
        try:
            if _devices.waits_on_device or _recorder.has_seen_ddp():
                hook = _reduction.watch(outputs)
            result = run(outputs, *args, **kwargs)
            has_raised = False
            return result
        finally:
            if hook is not None:
                _recorder.overlap_reductions(has_raised and _reduction.reruns_failed_passes)
                # Only a graph that is retained can run again.
                if args[1]:
                    hook.remove()
            end_phase(_BACKWARD, kwargs.get("accumulate_grad", True) or None)

    return run_backward


def _is_inside_another_update() -> bool:
    step = sys._getframe(2)
    return any(frame.f_code is step.f_code for frame, _ in traceback.walk_stack(step.f_back))


def _before_update(optimizer: Any, _args: object, _kwargs: object) -> None:
    if is_compiling() or begin_phase(_UPDATE, optimizer):
        return
    # No hook follows an update that raised an exception, so that one still seems to be running.
    if not _recorder.is_in_pass() and not _is_inside_another_update():
        end_phase(_UPDATE)
        begin_phase(_UPDATE, optimizer)


def _after_update(optimizer: Any, _args: object, _kwargs: object) -> None:
    if not is_compiling():
        end_phase(_UPDATE, optimizer)


def _wrap_clearing(clear: _Call) -> _Call:
    def zero_grad(owner: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_compiling():
            begin_phase(_CLEARING, owner)
        return clear(owner, *args, **kwargs)

    return zero_grad


def _wrap_scaled_update(step: _Call) -> _Call:
    def scaled_step(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        result = step(scaler, optimizer, *args, **kwargs)
        if not is_compiling() and id(optimizer) in _optimizers:
            end_phase(_UPDATE, optimizer)
        return result

    return scaled_step


def _wrap_optimizer_setup(set_up: _Call) -> _Call:
    def patch_step_function(optimizer: Any) -> Any:
        _optimizers[id(optimizer)] = optimizer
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

    _compile.never_compile(
        sys.modules[__name__], _devices, _hooks, _reduction, _root_modules, _streams
    )
    _recorder.watch_loop(functools.partial(list, _optimizers), _rescan)
    optimizer = torch.optim.Optimizer
    register_optimizer_step_pre_hook(_before_update)
    register_optimizer_step_post_hook(_after_update)
    _patch(_wrap_fetch, "__next__", torch.utils.data.dataloader._BaseDataLoaderIter)
    _patch(_wrap_backward, "_engine_run_backward", torch.autograd, torch.autograd.graph)
    _patch(_wrap_clearing, "zero_grad", optimizer)
    _patch(_wrap_clearing, "zero_grad", torch.nn.Module)
    _patch(_wrap_optimizer_setup, "_patch_step_function", optimizer)
    _patch(_wrap_scaled_update, "step", torch.amp.GradScaler)
    _root_modules.install(_run_forward)
    # Making an optimizer imports the compiler, so without it there is none to look for.
    if "torch._dynamo" in sys.modules:
        _optimizers.update(
            (id(one), one) for one in gc.get_objects() if optimizer in type(one).__mro__
        )

    _session.before_stop.append(_recorder.finish_loop)
    atexit.register(_recorder.finish_loop)
    os.register_at_fork(after_in_child=_leave_to_parent)
