"""Any concurrent.futures executor, all of whose workers see the same files."""

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future

from stepwatch._distributed import tasks


class Pool:
    def __init__(self, executor: Executor, paths: list[bytes], base: bytes) -> None:
        self._executor: Executor | None = executor
        self._paths = paths
        self._base = base

    def count(self) -> int:
        return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1

    def list_files(self) -> list[bytes]:
        return self._map(tasks.list_files, [(self._paths, self._base)])

    def run_tasks(self, placed: list[tuple[int, bytes]]) -> list[bytes]:
        """All results come back to this process anyway, so the workers do not merge them."""
        return self._map(tasks.run, [(task, self._base) for _, task in placed])

    def _map(self, task: Callable[..., bytes], calls: Sequence[Sequence[object]]) -> list[bytes]:
        """A pool whose worker was killed takes no more work, so the rest is done here."""
        futures: list[Future[bytes]] = []
        results: list[bytes] = []
        try:
            if self._executor is not None:
                futures.extend(self._executor.submit(task, *arguments) for arguments in calls)
                results.extend(future.result() for future in futures)
        except BrokenExecutor as error:
            self._executor = None
            warnings.warn(
                f"{error} The rest is read in this process.", RuntimeWarning, stacklevel=1
            )
        finally:
            for future in futures:
                future.cancel()
        return results + [task(*arguments) for arguments in calls[len(results) :]]
