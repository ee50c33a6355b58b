"""Record what each rank of a training job does, cheaply enough to leave on.

    import stepwatch as sw

    sw.start("runs/today")
    for batch in batches:
        sw.step()
        with sw.range("forward"):
            ...

    print(sw.summary("runs/today"))

The `stepwatch` executable is installed with this package. `python -m stepwatch` runs it where the
environment's `bin` folder is not on the path.
"""

import importlib
from typing import TYPE_CHECKING

from stepwatch._errors import Error, InputError, LostInputWarning, OutputError, UsageError
from stepwatch._levels import Level, Subscription, level, set_level, subscribe
from stepwatch._recorder import (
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

if TYPE_CHECKING:
    from stepwatch import mstx as mstx
    from stepwatch import npu_utils as npu_utils
    from stepwatch import repair as repair
    from stepwatch import torch as torch
    from stepwatch import transport as transport
    from stepwatch._commands import (
        Comparison,
        ExportResult,
        MemoryResult,
        Report,
        StatusResult,
        cluster,
        compare,
        export,
        memory,
        status,
        summary,
    )
    from stepwatch._results import Result
    from stepwatch._table import Table

__all__ = [
    "Comparison",
    "Error",
    "ExportResult",
    "InputError",
    "Level",
    "LostInputWarning",
    "MemoryResult",
    "OutputError",
    "Report",
    "Result",
    "StatusResult",
    "Stream",
    "Subscription",
    "Table",
    "UsageError",
    "__version__",
    "cluster",
    "collective_start",
    "compare",
    "domain_create",
    "domain_destroy",
    "export",
    "heap_register",
    "heap_unregister",
    "is_recording",
    "level",
    "mark",
    "memory",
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
    "status",
    "step",
    "step_end",
    "stop",
    "subscribe",
    "summary",
]


# These are imported on first use, so that a job that only records loads neither PyTorch nor the
# libraries that reading needs.
_SUBMODULES = ("mstx", "npu_utils", "repair", "torch", "transport")
_HOMES = {"Result": "_results", "Table": "_table"}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _SUBMODULES:
            return importlib.import_module(f"stepwatch.{name}")
        if name in __all__:
            home = _HOMES.get(name, "_commands")
            return getattr(importlib.import_module(f"stepwatch.{home}"), name)
        raise AttributeError(f"module 'stepwatch' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*{*globals(), *__all__}]
