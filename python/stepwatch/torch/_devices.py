"""What a job's accelerator and process group tell, without ever initialising either."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import torch

from stepwatch import _recorder, _streams
from stepwatch._hooks import guarded
from stepwatch._streams import Resolved

# Each is called once with `torch.cuda` or its like.
on_adoption: list[Callable[[Any], None]] = []


class _Job:
    module: Any = None
    # The device of its parameters, as arguments. Without one, the current device is meant.
    device: tuple[int, ...] = ()
    compute_stream: Resolved | None = None
    is_device_watched = False


_resolved: dict[object, Resolved] = {}


@guarded("the rank")
def adopt_rank() -> None:
    """Take the rank from the process group, for a job that `mp.spawn` has started."""
    group = torch.distributed
    if group.is_available() and group.is_initialized() and "STEPWATCH_RANK" not in os.environ:
        _recorder.set_rank(group.get_rank(), group.get_world_size())


def accelerator() -> Any:
    """Return `torch.cuda` or its like once the job has used one, and else None."""
    modules = (vars(torch).get(name) for name in ("npu", "cuda", "xpu"))
    return next((module for module in modules if module and module.is_initialized()), None)


def note_parameter(parameter: Any) -> None:
    """Take the device from the model, since a job need not make that its current one."""
    if not _Job.device and parameter.device.index is not None and not parameter.is_cpu:
        _Job.device = (parameter.device.index,)


def device() -> tuple[int, ...]:
    """Return the arguments by which the accelerator's functions know the job's device."""
    return _Job.device


@guarded("device times")
def resolve(stream: Any = None) -> Resolved | None:
    """Return a stream, by default the current one, as the recorder takes it."""
    if stream is None:
        stream = _Job.module.current_stream(*_Job.device)
    key = getattr(stream, "device", None), getattr(stream, "stream_id", None)
    if key not in _resolved:
        _resolved[key] = Resolved(*_streams.resolve(stream))
    return _resolved[key] if _resolved[key].driver else None


def current_stream() -> Resolved | None:
    """Return None without an accelerator."""
    if _Job.module is None:
        adopt_accelerator()
    return _Job.module and resolve()


def compute_stream() -> Resolved | None:
    """Return the stream of the latest pass or update, or None without an accelerator."""
    return _Job.compute_stream


def is_capturing() -> bool:
    """Tell whether the current stream's work goes into a graph."""
    ask = getattr(_Job.module, "is_current_stream_capturing", None)
    return bool(ask and ask())


def _stream_of_phase(is_of_pass: bool) -> Resolved | None:
    stream = resolve()
    if is_of_pass:
        _Job.compute_stream = stream
    return stream


@guarded("memory")
def _note_memory() -> None:
    module = _Job.module
    (index,) = _Job.device or (module.current_device(),)
    if not _Job.is_device_watched:
        _Job.is_device_watched = True
        _watch_device(module, index)
    # The flat form of these takes several times as long to make.
    figures = module.memory_stats_as_nested_dict(index)
    if figures:
        used, reserved = figures["allocated_bytes"]["all"], figures["reserved_bytes"]["all"]
        _recorder.memory_usage(used["current"], used["peak"], reserved["current"], index, "torch")


def _watch_device(module: Any, index: int) -> None:
    if module is vars(torch).get("npu"):
        _recorder.watch_device(_streams.number_of("acl"), index)
    elif module is torch.cuda and not torch.version.hip:
        _recorder.watch_device(_streams.number_of("cuda"), index)


@guarded("device times and memory")
def adopt_accelerator() -> None:
    """Time phases and waits on its streams, and take memory figures from its allocator."""
    if _Job.module is None and (module := accelerator()) is not None:
        _Job.module = module
        _Job.compute_stream = resolve()
        _recorder.use_accelerator(_stream_of_phase, _note_memory)
        for call in on_adoption:
            call(module)
