"""Gives the guard time for a last checkpoint after SIGTERM."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable

# torchrun kills 30 s after its SIGTERM.
_GRACE_SECONDS = 5

_active: Termination | None = None


class Termination:
    """Takes SIGTERM, unless the program has a handler of its own or this is not its main thread.

    `on_signal` runs on the main thread, when Python gets to it. That may be never, in a collective
    with a dead peer, so `release` runs on another if this is still open a little later.
    """

    def __init__(self, on_signal: Callable[[], None], release: Callable[[], None]) -> None:
        global _active
        self._closed = threading.Event()
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
            return
        _active = self
        self._handler = lambda *_: on_signal()
        signal.signal(signal.SIGTERM, self._handler)
        ear, bell = os.pipe2(os.O_CLOEXEC)
        os.set_blocking(bell, False)
        self._bell = bell
        if (previous := signal.set_wakeup_fd(bell)) != -1:
            signal.set_wakeup_fd(previous)
        self._listener = threading.Thread(
            target=self._listen, args=(ear, release), name="stepwatch-guard", daemon=True
        )
        self._listener.start()

    def _listen(self, ear: int, release: Callable[[], None]) -> None:
        with os.fdopen(ear, "rb", buffering=0) as signals:
            while (number := signals.read(1)) and not self._closed.is_set():
                if number[0] == signal.SIGTERM and not self._closed.wait(_GRACE_SECONDS):
                    release()

    def close(self) -> None:
        """Give SIGTERM back."""
        global _active
        self._closed.set()
        if _active is not self or threading.current_thread() is not threading.main_thread():
            return
        _active = None
        if signal.getsignal(signal.SIGTERM) is self._handler:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if (current := signal.set_wakeup_fd(-1)) != self._bell:
            signal.set_wakeup_fd(current)
        with contextlib.suppress(OSError):
            os.write(self._bell, b"\0")
        os.close(self._bell)
        # If it let go of a process group while the interpreter ends, the process would abort.
        self._listener.join()


def _leave_to_parent() -> None:
    if _active is not None:
        _active.close()


os.register_at_fork(after_in_child=_leave_to_parent)
