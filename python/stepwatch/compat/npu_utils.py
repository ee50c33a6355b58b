"""The calls that Ascend kernel launchers make of the vendor's module of this name.

A launcher reads the clock, launches, and then reports the details and the interval, in either
order. The first of the two is held until the other comes from its thread, under its name.
"""

from __future__ import annotations

import atexit
import ctypes
import operator
import os
import threading

from stepwatch import _recorder, _session
from stepwatch._levels import before_setting, number_of

_RECORDED, _OFF = 0, 1
_L1 = number_of("l1")
# A launcher that never reports its intervals must not use up the memory.
_MOST_HELD = 1024


class _Held(threading.local):
    def __init__(self) -> None:
        # The time of the report, the blocks and the task type, by name.
        self.details: dict[str, tuple[int, int, int]] = {}
        # Whether an interval without details may yet get some. It is held only while they do.
        self.may_be_late = True
        self.last_end = 0


_held = _Held()
# By thread, the name, start and end of a launch whose details have yet to come.
_early: dict[int, tuple[str, int, int]] = {}
_recorder.find_profiler()


def _report_early() -> None:
    while _early:
        _recorder.report_launch(*_early.popitem()[1])


_session.before_stop.append(_report_early)
before_setting.append(_report_early)
atexit.register(_report_early)
os.register_at_fork(after_in_child=_early.clear)


def _check(name: str, *numbers: int) -> None:
    if not isinstance(name, str):
        raise TypeError(f"a name must be str, not {type(name).__name__}")
    for number in numbers:
        if not 0 <= operator.index(number) < 1 << 63:
            raise OverflowError(f"{number} is out of range")


def msprof_sys_cycle_time() -> int:
    """Return the time for a report, or 0 below l0."""
    return _recorder.now()


def msprof_report_api(start: int, end: int, name: str) -> int:
    """Record a launch at l0 or l1. Return 0, or 1 if it was off when the launch began or now."""
    _check(name, start, end)
    _held.last_end = end
    if early := _early.pop(threading.get_ident(), None):
        _held.may_be_late = False
        _recorder.report_launch(*early)
    time, blocks, task_type = _held.details.pop(name, (0, None, None))
    if time < start:
        blocks = task_type = None
    if blocks is None and start and _held.may_be_late and _recorder.level() == _L1:
        _early[threading.get_ident()] = name, start, end
        return _RECORDED
    is_recorded = _recorder.report_launch(name, start, end, None, task_type, blocks)
    return _RECORDED if is_recorded else _OFF


def msprof_report_compact_info(time: int, name: str, blocks: int, task_type: int) -> int:
    """Give the launch of this name its blocks and task type. Return 0, or 1 below l1."""
    _check(name, time, blocks, task_type)
    if _recorder.level() != _L1:
        return _OFF
    early = _early.get(threading.get_ident())
    if early and early[0] == name and time <= early[2] + 1:
        del _early[threading.get_ident()]
        _recorder.report_launch(*early, None, task_type, blocks)
        return _RECORDED
    _held.may_be_late |= time <= _held.last_end + 1
    if len(_held.details) >= _MOST_HELD:
        _held.details.clear()
    _held.details[name] = _recorder.now(), blocks, task_type
    return _RECORDED


def msprof_report_additional_info(time: int, name: str) -> int:
    """Return 0, or 1 below l1. The vendor's call announces tensors, but has none to pass."""
    _check(name, time)
    return _RECORDED if _recorder.level() == _L1 else _OFF


def _runtime() -> ctypes.CDLL:
    try:
        runtime = ctypes.CDLL("libascendcl.so")
    except OSError as error:
        raise RuntimeError(
            f"the Ascend runtime cannot be loaded; install CANN and source its set_env.sh ({error})"
        ) from None
    _recorder.find_profiler()
    return runtime


def acl_init() -> int:
    """Initialise the Ascend runtime, and return its status. Raise RuntimeError without one."""
    return int(_runtime().aclInit(None))


def acl_finalize() -> int:
    """Shut the Ascend runtime down, and return its status. Raise RuntimeError without one."""
    return int(_runtime().aclFinalize())
