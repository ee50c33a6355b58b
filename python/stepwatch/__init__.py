"""Record what each rank of a training job does, cheaply enough to leave on.

    import stepwatch as sw

    sw.start("runs/today")
    for batch in batches:
        sw.step()
        with sw.range("forward"):
            ...

The `stepwatch` executable, which is installed with this package, reads the recordings.
`python -m stepwatch` runs it where the environment's `bin` folder is not on the path.
"""

import importlib
from types import ModuleType

from stepwatch._levels import Level, Subscription, level, set_level, subscribe
from stepwatch._native import (
    __version__,
    collective_start,
    domain_create,
    domain_destroy,
    heap_register,
    heap_unregister,
    is_recording,
    mark,
    memory_usage,
    now,
    range,
    range_end,
    range_pop,
    range_push,
    range_start,
    region_register,
    region_unregister,
    report_launch,
    run_id,
    set_rank,
    step,
    step_end,
)
from stepwatch._session import start, stop
from stepwatch._streams import Stream

__all__ = [
    "Level",
    "Stream",
    "Subscription",
    "__version__",
    "collective_start",
    "domain_create",
    "domain_destroy",
    "heap_register",
    "heap_unregister",
    "is_recording",
    "level",
    "mark",
    "memory_usage",
    "now",
    "range",
    "range_end",
    "range_pop",
    "range_push",
    "range_start",
    "region_register",
    "region_unregister",
    "report_launch",
    "run_id",
    "set_level",
    "set_rank",
    "start",
    "step",
    "step_end",
    "stop",
    "subscribe",
]


def __getattr__(name: str) -> ModuleType:
    """Import a submodule on first use, so that importing this package never imports PyTorch."""
    if name in ("mstx", "npu_utils", "repair", "torch", "transport"):
        return importlib.import_module(f"stepwatch.{name}")
    raise AttributeError(f"module 'stepwatch' has no attribute {name!r}")
