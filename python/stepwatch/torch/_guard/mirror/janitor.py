"""Removes a mirror that no job will come back for, since its ranks may all have been killed.

It runs as a small process of its own, so it imports nothing of stepwatch.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import sys
import time
from pathlib import Path

# It holds the name of the one janitor that is in charge, which touches it as a sign of life.
KEEPER = "keeper"
# Once this is there, the mirror holds nothing that a checkpoint does not.
SAVED = "saved"
_POLL_SECONDS = 0.25


def try_removal(folder: Path, *, is_due: bool) -> bool:
    """Tell whether no rank has the folder open, and then remove it if that is due."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if is_due:
            shutil.rmtree(folder)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


def _keep(folder: Path, name: str, launcher: str, linger: str) -> None:
    last_used = time.monotonic()
    while (folder / KEEPER).read_text() == name:
        os.utime(folder / KEEPER)
        may_restart = bool(launcher) and Path("/proc", launcher).exists()
        is_due = (folder / SAVED).exists() or time.monotonic() - last_used >= float(linger)
        if may_restart or not try_removal(folder, is_due=is_due):
            last_used = time.monotonic()
        time.sleep(_POLL_SECONDS)


if __name__ == "__main__" and os.fork() == 0:
    with contextlib.suppress(FileNotFoundError):
        _keep(Path(sys.argv[1]), *sys.argv[2:])
