"""Times streams through PyTorch's own events, where the recorder cannot go to the driver itself.

torch_npu launches from a queue on the host. An event recorded on the raw stream would overtake the
operators in that queue, and even asking for the raw stream waits for it to drain. Its `Event`
joins the queue. The same way serves the accelerators for which the recorder has no driver.
"""

from __future__ import annotations

import atexit
import ctypes
import functools
import itertools
import os
import sys
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from stepwatch import _native

_MOST_EVENTS = 512
_RELAXED_CAPTURE = 2

# The recorder knows streams and events by number.
_stream_numbers: dict[tuple[Any, int], int] = {}
_streams: dict[int, Any] = {}
_events: dict[int, Any] = {}
_devices: dict[int, Any] = {}
_numbers = itertools.count(1)


def _module_of(device: Any) -> Any:
    return getattr(sys.modules["torch"], device.type)


@functools.cache
def _acl() -> ctypes.CDLL:
    return ctypes.CDLL("libascendcl.so")


def _context_of(stream: int) -> int:
    device = _streams[stream].device
    is_capturing = getattr(_module_of(device), "is_current_stream_capturing", None)
    return 0 if is_capturing and is_capturing() else 1 + (device.index or 0)


def _record(number: int, event: Any) -> int:
    stream = _streams[number]
    if not event[0]:
        made = _module_of(stream.device).Event(enable_timing=True)
        event[0] = next(_numbers)
        _events[event[0]], _devices[event[0]] = made, stream.device
    _events[event[0]].record(stream)
    return 0


def _poll(event: int) -> int:
    device = _devices[event]
    if device.type == "npu":
        _module_of(device).set_device(device)
        # In any other mode, a query from this thread would break a capture on another.
        if exchange := getattr(_acl(), "aclmdlRICaptureThreadExchangeMode", None):
            exchange(ctypes.byref(c_int(_RELAXED_CAPTURE)))
    return int(_events[event].query())


def _elapsed(start: int, end: int, nanoseconds: Any) -> int:
    if _devices[start].type != "npu":
        nanoseconds[0] = round(_events[start].elapsed_time(_events[end]) * 1e6)
        return 0
    # torch_npu's elapsed_time drains the queue, and holds up the job meanwhile.
    milliseconds = ctypes.c_float()
    handles = (c_void_p(_events[event].npu_event) for event in (start, end))
    error: int = _acl().aclrtEventElapsedTime(ctypes.byref(milliseconds), *handles)
    nanoseconds[0] = round(milliseconds.value * 1e6)
    return error


def _destroy(event: int) -> None:
    del _events[event], _devices[event]


class _Clock(ctypes.Structure):
    """stepwatch_clock."""

    _fields_ = (
        ("size", c_size_t),
        ("most_events", c_size_t),
        ("context_of", CFUNCTYPE(c_void_p, c_void_p)),
        ("record", CFUNCTYPE(c_int, c_void_p, POINTER(c_void_p))),
        ("poll", CFUNCTYPE(c_int, c_void_p)),
        ("elapsed", CFUNCTYPE(c_int, c_void_p, c_void_p, POINTER(c_int64))),
        ("destroy", CFUNCTYPE(None, c_void_p)),
    )


def _or_else(function: Callable[..., int | None], failure: int | None) -> Callable[..., int | None]:
    """The recorder counts a failure, and the job goes on."""

    def call(*arguments: Any) -> int | None:
        try:
            return function(*arguments)
        except Exception:
            return failure

    return call


_CALLS: tuple[tuple[Callable[..., int | None], int | None], ...] = (
    (_context_of, 0),
    (_record, -1),
    (_poll, -1),
    (_elapsed, -1),
    (_destroy, None),
)
_clock = _Clock(
    ctypes.sizeof(_Clock),
    _MOST_EVENTS,
    *(field[1](_or_else(*call)) for field, call in zip(_Clock._fields_[2:], _CALLS, strict=True)),
)


@functools.cache
def _driver() -> int:
    recorder = ctypes.CDLL(_native.__file__)
    driver: int = recorder.stepwatch_driver_add(ctypes.byref(_clock))
    # The recorder's thread must not call into a Python that has ended.
    atexit.register(recorder.stepwatch_driver_remove, driver)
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
