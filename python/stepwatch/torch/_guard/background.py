"""Work beside the step."""

from __future__ import annotations

import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TypeAlias

Job: TypeAlias = "Future[object]"


class Background:
    """A thread. Unlike an executor's, it cannot keep a failed job from ending."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[tuple[Callable[[], object], Job] | None] = (
            queue.SimpleQueue()
        )
        self._thread = threading.Thread(target=self._serve, name="stepwatch-guard", daemon=True)
        self._thread.start()

    def _serve(self) -> None:
        # Woken with this policy, it does not take the core from the training thread.
        with contextlib.suppress(OSError):
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        for work, job in iter(self._queue.get, None):
            _run(work, job)
            del work, job

    def submit(self, work: Callable[[], object]) -> Job:
        """Have it done after what was submitted before."""
        job: Job = Future()
        self._queue.put((work, job))
        return job

    def close(self, seconds: float = 0) -> None:
        """Let the thread end after its work, and wait so long for that."""
        self._queue.put(None)
        self._thread.join(seconds)


def _run(work: Callable[[], object], job: Job) -> None:
    try:
        job.set_result(work())
    except Exception as error:
        job.set_exception(error)


def start(work: Callable[[], object]) -> Job:
    """Do it on a thread of its own."""
    with contextlib.closing(Background()) as thread:
        return thread.submit(work)


def finish(jobs: Iterable[Job]) -> None:
    """Wait for all, and then raise the first one's exception."""
    for error in [job.exception() for job in jobs]:
        if error:
            raise error
