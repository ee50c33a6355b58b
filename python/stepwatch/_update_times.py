"""The clock by which a rank's errors are dated, and the times of its latest optimizer update.

Times are integer microseconds. None of this imports PyTorch.
"""

from __future__ import annotations

import math
import sys
from typing import Any, Literal, NamedTuple

from stepwatch import _guard


class Timestamp(NamedTuple):
    """A time, and the clock that it is by."""

    time: int | None = None
    # None for a time that the caller gave, who answers for its clock.
    clock: Literal["host", "device"] | None = None


def npu() -> Any:
    """Return `torch.npu` once the job has used it, and else None."""
    module = vars(sys.modules["torch"]).get("npu") if "torch" in sys.modules else None
    return module if module is not None and module.is_initialized() else None


def device_time() -> int:
    """Return the time by the NPU's clock, once its stream has caught up; 0 if it cannot tell."""
    module = npu()
    if module is None or not hasattr(module.Event, "recorded_time"):
        return 0
    event = module.Event(enable_timing=True)
    event.record()
    event.synchronize()
    return int(event.recorded_time())


def timestamp(time: float | None = None) -> Timestamp:
    """Return the given time, or else the present one by this rank's clock."""
    if time is not None:
        return Timestamp(math.floor(time))
    return Timestamp(device_time(), "device") if npu() else Timestamp(_guard.host_time(), "host")


def now() -> int:
    """Return the time by this rank's clock: its NPU's if it uses one, and else wall time."""
    return timestamp().time or 0


def age_of(error_time: float | None, start: Timestamp, end: Timestamp) -> _guard.Age:
    """Judge an error against an update. Times by different clocks prove nothing."""
    if len({start.clock, end.clock} - {None}) > 1:
        return _guard.Age.unknown
    return _guard.age_of(math.floor(error_time or 0), start.time or 0, end.time or 0)


class UpdateTimes:
    """The latest start and the latest end of an update. While one runs, its start is later."""

    def __init__(self) -> None:
        self.start = self.end = Timestamp()

    def note_start(self) -> None:
        """Note that an update begins now."""
        # If the device fails to tell the time, that of the update before must not stand.
        self.start = Timestamp(0)
        self.start = timestamp()

    def note_end(self) -> None:
        """Note that the update has ended now."""
        self.end = timestamp()

    def forget(self) -> None:
        """Note that no update of this process has made the present weights."""
        self.start = self.end = Timestamp()


# A process is one rank, so it has one.
latest_update = UpdateTimes()
