"""Times streams through PyTorch's own events, where the recorder cannot go to the driver itself.

torch_npu launches from a queue on the host. An event recorded on the raw stream would overtake the
operators in that queue, and even asking for the raw stream waits for it to drain. Its `Event`
joins the queue. The same way serves the accelerators for which the recorder has no driver.

The native module calls `context_of`, `record`, `poll`, `elapsed` and `destroy` as a
stepwatch_clock. What the first two raise, the job's annotation raises.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import itertools
import os
import sys
from collections.abc import Callable
from ctypes import c_int, c_void_p
from typing import Any

from stepwatch import _recorder
from stepwatch._hooks import raise_if_signalled

_MOST_EVENTS = 512
_RELAXED_CAPTURE = 2

# The recorder knows streams and events by number.
_stream_numbers: dict[tuple[Any, int], int] = {}
_streams: dict[int, Any] = {}
_events: dict[int, Any] = {}
_devices: dict[int, Any] = {}
_numbers = itertools.count(1)
# By device.
_spare_events: dict[Any, list[Any]] = {}


def _module_of(device: Any) -> Any:
    return getattr(sys.modules["torch"], device.type)


@functools.cache
def _acl() -> ctypes.CDLL:
    return ctypes.CDLL("libascendcl.so")


def _on_the_jobs_thread(function: Callable[..., int]) -> Callable[..., int]:
    """Make 0 of a failure, unless nobody else would tell the job of it.

    torch_npu reports a failed operator once, to whoever next joins its queue, and from then on
    drops all work in silence. So an error that does not come again is the job's. One that does is
    either ours, or there for the job to meet by itself.
    """

    def call(*numbers: int) -> int:
        try:
            return function(*numbers)
        except Exception as error:
            raise_if_signalled(error)
            try:
                function(*numbers)
            except Exception as again:
                raise_if_signalled(again)
                return 0
            raise

    return call


@_on_the_jobs_thread
def context_of(stream: int) -> int:
    device = _streams[stream].device
    is_capturing = getattr(_module_of(device), "is_current_stream_capturing", None)
    return 0 if is_capturing and is_capturing() else 1 + (device.index or 0)


@_on_the_jobs_thread
def record(number: int, event: int) -> int:
    stream = _streams[number]
    if event not in _events:
        _events[event], _devices[event] = _take_event(stream.device), stream.device
    _events[event].record(stream)
    return True


def _take_event(device: Any) -> Any:
    try:
        return _spare_events[device].pop()
    except LookupError:
        return _module_of(device).Event(enable_timing=True)


def poll(event: int) -> int:
    device = _devices[event]
    if device.type == "npu":
        _module_of(device).set_device(device)
        # In any other mode, a query from this thread would break a capture on another.
        if exchange := getattr(_acl(), "aclmdlRICaptureThreadExchangeMode", None):
            exchange(ctypes.byref(c_int(_RELAXED_CAPTURE)))
    return int(_events[event].query())


def elapsed(start: int, end: int) -> int:
    if _devices[start].type != "npu":
        return round(float(_events[start].elapsed_time(_events[end])) * 1e6)
    # torch_npu's elapsed_time drains the queue, and holds up the job meanwhile.
    milliseconds = ctypes.c_float()
    handles = (c_void_p(_events[event].npu_event) for event in (start, end))
    if status := _acl().aclrtEventElapsedTime(ctypes.byref(milliseconds), *handles):
        raise RuntimeError(f"aclrtEventElapsedTime returned {status}")
    return round(milliseconds.value * 1e6)


def destroy(event: int) -> None:
    # It is kept, since its destructor joins torch_npu's queue too, and drops what that reports.
    if event in _events:
        _spare_events.setdefault(_devices.pop(event), []).append(_events.pop(event))


@functools.cache
def _driver() -> int:
    driver = _recorder.add_clock(sys.modules[__name__], _MOST_EVENTS)
    # The recorder's thread must not call into a Python that has ended.
    atexit.register(_recorder.remove_clock, driver)
    return driver


os.register_at_fork(after_in_child=_driver.cache_clear)


def resolve(stream: Any) -> tuple[int, int]:
    """Return the driver and the handle under which the recorder can time this stream."""
    # Not the stream itself, whose hash is that of the raw stream.
    key = stream.device, stream.stream_id
    if key not in _stream_numbers:
        number = next(_numbers)
        _streams[number], _stream_numbers[key] = stream, number
    return _driver(), _stream_numbers[key]
