"""What a job's accelerator and process group tell, without ever initialising either."""

from __future__ import annotations

import functools
import os
from typing import Any

import torch

from stepwatch import _recorder, _streams
from stepwatch._hooks import guarded

# Whether the host only queues the job's collectives, as it does NCCL's and HCCL's.
waits_on_device = False


def _process_group() -> Any:
    distributed = torch.distributed
    return distributed if distributed.is_available() and distributed.is_initialized() else None


@guarded("the rank")
def adopt_rank() -> None:
    """Take the rank from the process group, for a job that `mp.spawn` has started."""
    group = _process_group()
    if group and "STEPWATCH_RANK" not in os.environ:
        _recorder.set_rank(group.get_rank(), group.get_world_size())


def accelerator() -> Any:
    """Return `torch.cuda` or its like once the job has used one, and else None."""
    modules = (vars(torch).get(name) for name in ("npu", "cuda", "xpu"))
    return next((module for module in modules if module and module.is_initialized()), None)


def queues_collectives() -> bool:
    """Tell whether there are peers, and a backend that runs on the device."""
    group = _process_group()
    return bool(group and group.get_world_size() > 1 and group.get_backend() != "gloo")


@guarded("device times")
def _current_stream(module: Any) -> _streams.Resolved:
    return _streams.Resolved(*_streams.resolve(module.current_stream()))


@guarded("memory")
def _note_memory(module: Any) -> None:
    device = module.current_device()
    # The flat form of these takes several times as long to make.
    figures = module.memory_stats_as_nested_dict(device)
    if figures:
        used, reserved = figures["allocated_bytes"]["all"], figures["reserved_bytes"]["all"]
        _recorder.memory_usage(used["current"], used["peak"], reserved["current"], device, "torch")


@guarded("device times and memory")
def adopt_accelerator() -> None:
    """Time phases on the current stream, and take memory figures from the allocator."""
    global waits_on_device
    module = accelerator()
    if module is not None:
        _recorder.use_accelerator(
            functools.partial(_current_stream, module), functools.partial(_note_memory, module)
        )
        waits_on_device = queues_collectives()
