"""How much is recorded, and who hears of it."""

from __future__ import annotations

import atexit
from collections.abc import Callable
from typing import Literal, get_args

from stepwatch import _recorder
from stepwatch._hooks import guarded

Level = Literal["off", "ranges", "l0", "l1"]
_NAMES: tuple[Level, ...] = get_args(Level)
before_setting: list[Callable[[], None]] = []


def number_of(level: Level) -> int:
    """Return the level as stepwatch.h has it."""
    if level not in _NAMES:
        raise ValueError(f"a level is one of {', '.join(_NAMES)}, not {level!r}")
    return _NAMES.index(level)


def level() -> Level:
    """Return the present level: "off" while nothing records and no profiler asks for launches."""
    return _NAMES[_recorder.level()]


def set_level(level: Level) -> None:
    """Change the level of this process, as `stepwatch control` does for a job."""
    number = number_of(level)
    for call in before_setting:
        call()
    _recorder.set_level(number)


class Subscription:
    """What `subscribe` returns. It lasts until it is cancelled, whether or not it is kept."""

    def __init__(self, callback: Callable[[Level], object]) -> None:
        hear = guarded(f"for {callback!r}")(callback)
        self._call = lambda number: hear(_NAMES[number])
        self._id = 0
        # This keeps the callback alive, and no thread may call into a Python that has ended.
        atexit.register(self.cancel)
        self._id = _recorder.subscribe(self._call)

    def cancel(self) -> None:
        """Stop the calls. One that is running on another thread is waited for."""
        _recorder.unsubscribe(self._id)
        atexit.unregister(self.cancel)


def subscribe(callback: Callable[[Level], object]) -> Subscription:
    """Call `callback` with the present level, and then after each change, on any thread."""
    return Subscription(callback)
