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

from stepwatch._native import (
    __version__,
    domain_create,
    domain_destroy,
    heap_register,
    heap_unregister,
    is_recording,
    mark,
    range,
    range_end,
    range_pop,
    range_push,
    range_start,
    region_register,
    region_unregister,
    run_id,
    set_rank,
    step,
    step_end,
)
from stepwatch._session import start, stop
from stepwatch._streams import Stream

__all__ = [
    "Stream",
    "__version__",
    "domain_create",
    "domain_destroy",
    "heap_register",
    "heap_unregister",
    "is_recording",
    "mark",
    "range",
    "range_end",
    "range_pop",
    "range_push",
    "range_start",
    "region_register",
    "region_unregister",
    "run_id",
    "set_rank",
    "start",
    "step",
    "step_end",
    "stop",
]
