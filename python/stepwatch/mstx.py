"""The functions of `torch_npu.npu.mstx`, recorded by stepwatch."""

from stepwatch.compat.mstx import (
    annotate,
    mark,
    mstx_range,
    range_end,
    range_pop,
    range_push,
    range_start,
)

__all__ = ["annotate", "mark", "mstx_range", "range_end", "range_pop", "range_push", "range_start"]
