"""What a job's accelerator and process group tell, without ever initialising either."""

from __future__ import annotations

import functools
import os
import sys
from typing import Any

import torch

from stepwatch import _native, _streams
from stepwatch._hooks import guarded


@functools.cache
def _candidates(has_npu: bool) -> list[Any]:
    built = {"cuda": torch.backends.cuda.is_built(), "xpu": getattr(torch._C, "_has_xpu", False)}
    return [
        getattr(torch, name) for name, is_there in (built | {"npu": has_npu}).items() if is_there
    ]


def accelerator() -> Any:
    """Return `torch.cuda` or its like once the job has used one, and else None."""
    for module in _candidates("npu" in vars(torch)):
        if module.is_initialized():
            return module
    return None


@guarded("device times")
def _stream_of(module: Any) -> _streams.Resolved:
    return _streams.Resolved(*_streams.resolve(module.current_stream()))


def current_stream() -> _streams.Resolved | None:
    """Return this thread's stream, or None without an accelerator."""
    module = accelerator()
    return None if module is None else _stream_of(module)


def waits_on_device() -> bool:
    """Tell whether the job's collectives are only queued by the host, as NCCL's and HCCL's are."""
    distributed = torch.distributed
    return (
        distributed.is_available()
        and distributed.is_initialized()
        and distributed.get_world_size() > 1
        and distributed.get_backend() != "gloo"
    )


@guarded("the rank")
def adopt_rank() -> bool:
    """Take the rank from the process group, as under `mp.spawn`. Return whether there is one."""
    distributed = sys.modules.get("torch.distributed")
    if not (distributed and distributed.is_available() and distributed.is_initialized()):
        return False
    if "STEPWATCH_RANK" not in os.environ:
        _native.set_rank(distributed.get_rank(), distributed.get_world_size())
    return True


@functools.cache
def _statm() -> int:
    return os.open("/proc/self/statm", os.O_RDONLY)


os.register_at_fork(after_in_child=_statm.cache_clear)
_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


@guarded("memory")
def note_memory() -> None:
    """Record the allocator's figures or, as the CPU's allocator keeps none, the resident size."""
    module = accelerator()
    if module is None:
        pages = int(os.pread(_statm(), 64, 0).split(None, 2)[1])
        _native.memory_usage(pages * _PAGE_BYTES, None, None, None, "resident")
        return
    device = module.current_device()
    # The flat form of these takes several times as long to make.
    figures = module.memory_stats_as_nested_dict(device)
    if figures:
        used, reserved = figures["allocated_bytes"]["all"], figures["reserved_bytes"]["all"]
        _native.memory_usage(used["current"], used["peak"], reserved["current"], device, "torch")
