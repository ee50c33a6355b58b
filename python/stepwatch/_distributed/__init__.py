"""Runs the map step of a command on an executor, and merges what comes back."""

import sys
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias

from stepwatch import _analysis
from stepwatch._errors import UsageError

if TYPE_CHECKING:
    from distributed import Client

AnyExecutor: TypeAlias = "Executor | Client"

# Enough that a slow one does not keep all others waiting.
_TASKS_PER_WORKER = 4


class Workers(Protocol):
    def count(self) -> int:
        """Return about how many tasks run at once."""

    def list_files(self) -> list[bytes]:
        """Return a listing for each place."""

    def run_tasks(self, placed: list[tuple[int, bytes]]) -> list[bytes]:
        """Run each task at its place, and return their partial results in order."""


def distribute(request: _analysis.Request, executor: AnyExecutor) -> _analysis.Coordinator:
    """Have all inputs read. The coordinator then has the result, or the failure."""
    coordinator = _analysis.Coordinator(request)
    while (paths := coordinator.next_input()) is not None:
        workers = _workers_of(executor, paths, bytes(Path.cwd()))
        coordinator.take_listings(workers.list_files())
        while placed := coordinator.next_tasks(_TASKS_PER_WORKER * workers.count()):
            parts = workers.run_tasks(placed)
            while parts:
                coordinator.take(parts.pop(0))  # Each is freed before the next is decoded.
    return coordinator


def _workers_of(executor: AnyExecutor, paths: list[bytes], base: bytes) -> Workers:
    if isinstance(executor, Executor):
        from stepwatch._distributed.pool import Pool

        return Pool(executor, paths, base)
    if "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client):
        from stepwatch._distributed.cluster import Cluster

        return Cluster(executor, paths, base)
    raise UsageError(
        f"executor must be a Dask client or a concurrent.futures one, not {executor!r}"
    )
