"""Work beside the step."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable


class Background(threading.Thread):
    """Starts at once. Unlike an executor's threads, it cannot keep a failed job from ending."""

    def __init__(self, work: Callable[[], object]) -> None:
        super().__init__(name="stepwatch-guard", daemon=True)
        self._work = work
        self.error: Exception | None = None
        self.start()

    def run(self) -> None:
        """Do the work, and keep its exception."""
        try:
            self._work()
        except Exception as error:
            self.error = error
        finally:
            del self._work


def finish(threads: Iterable[Background]) -> None:
    """Wait for all, and then raise the first one's exception."""
    errors = []
    for thread in threads:
        thread.join()
        errors += [thread.error] if thread.error else []
    if errors:
        raise errors[0]
