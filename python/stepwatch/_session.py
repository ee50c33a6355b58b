"""Starting and stopping a recording."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Iterable
from typing import NoReturn

from stepwatch import _failures, _recorder
from stepwatch._levels import Level, number_of

_LEAST_MAX_SIZE = 1 << 20

# What start has put into the environment for child processes, and what was there before.
_replaced: dict[str, str | None] = {}


# For what has to be written before a recording ends.
before_stop: list[Callable[[], None]] = []

_hears_of_exit = False


def _names(domains: str | Iterable[str] | None) -> tuple[bytes, ...]:
    listed = [domains] if isinstance(domains, str) else domains or ()
    return tuple(name.encode(errors="backslashreplace") for name in listed)


def _hand_down(variable: str, value: str) -> None:
    _replaced.setdefault(variable, os.environ.get(variable))
    os.environ[variable] = value


def _hear_of_exit() -> None:
    """Wrap `os._exit`, by which every process that `multiprocessing` forks ends."""
    global _hears_of_exit
    if _hears_of_exit or not _recorder.is_recording():
        return
    _hears_of_exit = True
    _failures.install()
    exit_at_once = os._exit

    def _exit(status: int) -> NoReturn:
        status = operator.index(status)
        try:
            for call in before_stop:
                call()
            _recorder.exit_at_once(status)
        finally:
            exit_at_once(status)

    # Pickle finds a function by its name.
    _exit.__module__, _exit.__qualname__ = "os", "_exit"
    os._exit = _exit


_hear_of_exit()
os.register_at_fork(after_in_child=_hear_of_exit)


def start(
    folder: str | os.PathLike[str],
    *,
    rank: int | None = None,
    level: Level = "ranges",
    max_size: int | None = None,
    domain_include: str | Iterable[str] | None = None,
    domain_exclude: str | Iterable[str] | None = None,
) -> bool:
    """Record into a new file in `folder`, and return whether the process records now.

    A folder that cannot be written gives a warning and False, never an exception. A process that
    records already, as under `stepwatch run`, goes on as it is and takes only the rank.

    `rank` is by default the launcher's. `max_size` bounds the rank's files together, in bytes, by
    dropping the oldest data; by default it is 1 GiB. Of the two lists of domains, `domain_include`
    wins.
    """
    if rank is not None and operator.index(rank) < 0:
        raise ValueError(f"a rank cannot be negative, and this is {rank}")
    is_size = isinstance(max_size, int) and _LEAST_MAX_SIZE <= max_size < 1 << 63
    if max_size is not None and not is_size:
        raise ValueError(f"max_size is a number of bytes, at least 1 << 20, and not {max_size!r}")
    _recorder.start(
        os.fsencode(folder),
        -1 if rank is None else rank,
        max_size or 0,
        _names(domain_include),
        _names(domain_exclude),
        number_of(level),
    )
    run = _recorder.run_id()
    if run is None:
        return False
    _hear_of_exit()
    _hand_down("STEPWATCH_RUN_ID", run)
    if rank is not None:
        _hand_down("STEPWATCH_RANK", str(operator.index(rank)))
    return True


def stop() -> None:
    """End the step and the recording. A process that exits needs no call of this."""
    for call in before_stop:
        call()
    _recorder.stop()
    while _replaced:
        variable, value = _replaced.popitem()
        if value is None:
            os.environ.pop(variable, None)
        else:
            os.environ[variable] = value
