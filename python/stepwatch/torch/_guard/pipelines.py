"""The guard's private calls of `torch.distributed.pipelining`."""

from __future__ import annotations

import copy
import gc
import sys

# What schedules and their stages empty only when a step gets to its end.
_OF_SCHEDULE = (
    "_internal_losses backward_counter fwd_recv_ops bwd_recv_ops unshard_ops unsharded_stages"
)
_OF_STAGE = "backward_state dw_runner bwd_cache fwd_cache"


def reset() -> list[object]:
    """Take out what a broken step has left, and return it, since receives may still be open."""
    module = sys.modules.get("torch.distributed.pipelining.schedules")
    if module is None:
        return []
    left: list[object] = []
    # Nothing leads from a model to its schedule.
    for schedule in (
        one for one in gc.get_objects() if issubclass(type(one), module._PipelineSchedule)
    ):
        stages = getattr(schedule, "_stages", None) or [getattr(schedule, "_stage", None)]
        for owner, names in [(schedule, _OF_SCHEDULE), *((stage, _OF_STAGE) for stage in stages)]:
            for held in filter(None, (getattr(owner, name, None) for name in names.split())):
                if owner is schedule:
                    left.append(copy.copy(held))
                held.clear()
    return left
