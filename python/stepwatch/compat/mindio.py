"""The functions of MindIO TFT that date a memory error. They share their times with the guard.

Times are integer microseconds. None of this imports PyTorch.
"""

from __future__ import annotations

from stepwatch import _guard
from stepwatch._update_times import age_of, device_time, latest_update, timestamp


def get_event_time() -> int:
    """Return the time by the NPU's clock, once its stream has caught up; 0 if it cannot tell."""
    return device_time()


def tft_set_update_start_time(start_time: float | None = None) -> None:
    """Note when the latest optimizer update began; by default, now."""
    latest_update.start = timestamp(start_time)


def tft_set_update_end_time(end_time: float | None = None) -> None:
    """Note when the latest optimizer update ended; by default, now."""
    latest_update.end = timestamp(end_time)


def get_update_start_end_time() -> tuple[int | None, int | None]:
    """Return what was noted last."""
    return latest_update.start.time, latest_update.end.time


def tft_can_do_uce_repair(
    hbm_error_time: float | None, start_time: float | None = None, end_time: float | None = None
) -> bool:
    """Tell whether an error came after the latest update began. None means the time noted."""
    start = latest_update.start if start_time is None else timestamp(start_time)
    end = latest_update.end if end_time is None else timestamp(end_time)
    return age_of(hbm_error_time, start, end) is _guard.Age.fresh


def get_l2_hbm_error_time(log_string: str) -> int | None:
    """Return the number after `time us=`."""
    return _guard.decode_error_time(log_string.encode(errors="replace"))
