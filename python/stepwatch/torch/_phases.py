"""Puts the ranges `data`, `forward`, `backward`, `optimizer` and their like into a loop.

The native module keeps the loop's state, and decides where steps begin.
"""

from __future__ import annotations

import atexit
import functools
import gc
import itertools
import os
import sys
import traceback
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch.utils.data._utils import worker

from stepwatch import _hooks, _recorder, _session, _streams
from stepwatch._hooks import guarded, patch
from stepwatch._imports import when_imported
from stepwatch._recorder import begin_phase, end_phase
from stepwatch.torch import (
    _checkpoints,
    _compile,
    _devices,
    _evaluation,
    _graphs,
    _integrations,
    _modules,
    _root_modules,
    _waits,
)
from stepwatch.torch._compile import is_compiling, is_tracing
from stepwatch.torch._events import BACKWARD, CLEARING, DATA, EVALUATION, FAILURE, FORWARD, UPDATE

_Call = Callable[..., Any]

_optimizers: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


@guarded("changes of model, device and rank")
def _rescan(has_seen_forward: bool) -> bool:
    # Only at a step, so that launchers and data workers leave no recording.
    if _recorder.time_collection not in gc.callbacks:
        gc.callbacks.append(_recorder.time_collection)
    _checkpoints.note_training_thread()
    _integrations.count_step()
    _devices.adopt_rank()
    _devices.adopt_accelerator()
    return _root_modules.look_further(has_seen_forward)


def _leave_to_parent() -> None:
    _recorder.forget_loop()
    if _recorder.time_collection in gc.callbacks:
        gc.callbacks.remove(_recorder.time_collection)


def _wrap_fetch(fetch: _Call) -> _Call:
    def __next__(iterator: Any) -> Any:
        if is_compiling() or worker._worker_info:
            return fetch(iterator)
        phase = EVALUATION if _evaluation.is_fetching(iterator) else DATA
        if not begin_phase(phase):
            return fetch(iterator)
        try:
            return fetch(iterator)
        finally:
            end_phase(phase)

    return __next__


def _largest(values: Iterable[Any], depth: int = 1) -> int:
    largest = 0
    for value in values:
        if isinstance(value, torch.Tensor):
            # Comparing a symbol would tie it to its present value.
            if type(count := value.numel()) is int:
                largest = max(largest, count)
        elif depth and isinstance(value, dict | list | tuple):
            inner = value.values() if isinstance(value, dict) else value
            largest = max(largest, _largest(itertools.islice(inner, 16), depth - 1))
    return largest


@guarded("the size of inputs")
def _note_pass(model: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if torch.is_grad_enabled():
        _evaluation.note_training(model)
    if _graphs.capturing:
        _graphs.note()
    _recorder.step_input(_largest((*args, *kwargs.values())))


def _run_forward(model: Any, call: _Call, /, *args: Any, **kwargs: Any) -> Any:
    if is_compiling() or worker._worker_info or is_tracing():
        return call(*args, **kwargs)
    phase = FORWARD if torch.is_grad_enabled() or not _evaluation.is_running() else EVALUATION
    if not begin_phase(phase, model):
        return call(*args, **kwargs)
    timed = None
    try:
        if phase == FORWARD:
            _note_pass(model, args, kwargs)
            timed = _recorder.is_sampled() and not _graphs.capturing and _modules.start(model)
        return call(*args, **kwargs)
    except Exception:
        if phase == FORWARD:
            begin_phase(FAILURE)
        raise
    finally:
        if timed:
            timed.stop()
        end_phase(phase)


def _wrap_backward(run: _Call) -> _Call:
    def run_backward(*args: Any, **kwargs: Any) -> Any:
        if is_compiling() or not begin_phase(BACKWARD):
            return run(*args, **kwargs)
        leaves_gradients = kwargs.get("accumulate_grad", True)
        try:
            return run(*args, **kwargs)
        except Exception:
            leaves_gradients = False
            begin_phase(FAILURE)
            raise
        finally:
            try:
                _modules.end_backward()
                _waits.end_backward()
            finally:
                end_phase(BACKWARD, leaves_gradients or None)

    return run_backward


def _is_inside_another_update() -> bool:
    step = sys._getframe(2)
    return any(frame.f_code is step.f_code for frame, _ in traceback.walk_stack(step.f_back))


def _before_update(optimizer: Any, _args: object, _kwargs: object) -> None:
    if is_compiling() or begin_phase(UPDATE, optimizer):
        return
    # No hook follows an update that raised an exception, so that one still seems to be running.
    if not _recorder.is_in_pass() and not _is_inside_another_update():
        end_phase(UPDATE)
        begin_phase(UPDATE, optimizer)


def _after_update(optimizer: Any, _args: object, _kwargs: object) -> None:
    if not is_compiling():
        if _graphs.capturing:
            _graphs.note(optimizer)
        end_phase(UPDATE, optimizer)


def _wrap_clearing(clear: _Call) -> _Call:
    def zero_grad(owner: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_compiling():
            begin_phase(CLEARING, owner)
        return clear(owner, *args, **kwargs)

    return zero_grad


def _wrap_scaled_update(step: _Call) -> _Call:
    def scaled_step(scaler: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        result = step(scaler, optimizer, *args, **kwargs)
        if not is_compiling() and id(optimizer) in _optimizers:
            end_phase(UPDATE, optimizer)
        return result

    return scaled_step


def _wrap_optimizer_setup(set_up: _Call) -> _Call:
    def patch_step_function(optimizer: Any) -> Any:
        _optimizers[id(optimizer)] = optimizer
        return set_up(optimizer)

    return patch_step_function


@guarded("torch_npu's scaler and graphs")
def _watch_npu(torch_npu: Any) -> None:
    npu = torch_npu.npu
    if (scaler := getattr(getattr(npu, "amp", None), "GradScaler", None)) and "step" in vars(
        scaler
    ):
        patch(_wrap_scaled_update, "step", scaler)
    if hasattr(npu, "NPUGraph"):
        _graphs.watch(npu.NPUGraph)


@guarded("the phases of a step")
def install() -> None:
    """Hook into PyTorch. No hook is kept in a module or an optimizer, so none is ever pickled."""
    from torch.optim.optimizer import (
        register_optimizer_step_post_hook,
        register_optimizer_step_pre_hook,
    )

    _compile.never_compile(sys.modules[__name__], _checkpoints, _devices, _evaluation, _graphs)
    _compile.never_compile(_compile, _hooks, _integrations, _modules, _root_modules, _streams)
    _recorder.watch_loop(functools.partial(list, _optimizers), _rescan)
    optimizer = torch.optim.Optimizer
    register_optimizer_step_pre_hook(_before_update)
    register_optimizer_step_post_hook(_after_update)
    patch(_wrap_fetch, "__next__", torch.utils.data.dataloader._BaseDataLoaderIter)
    patch(_wrap_backward, "_engine_run_backward", torch.autograd, torch.autograd.graph)
    patch(_wrap_clearing, "zero_grad", optimizer)
    patch(_wrap_clearing, "zero_grad", torch.nn.Module)
    patch(_wrap_optimizer_setup, "_patch_step_function", optimizer)
    patch(_wrap_scaled_update, "step", torch.amp.GradScaler)
    _graphs.watch(torch.cuda.CUDAGraph)
    when_imported("torch_npu", _watch_npu)
    _checkpoints.install()
    _modules.install()
    _root_modules.install(_run_forward)
    # Making an optimizer imports the compiler, so without it there is none to look for.
    if "torch._dynamo" in sys.modules:
        _optimizers.update(
            (id(one), one) for one in gc.get_objects() if optimizer in type(one).__mro__
        )

    _session.before_stop.append(_recorder.finish_loop)
    atexit.register(_recorder.finish_loop)
    os.register_at_fork(after_in_child=_leave_to_parent)
