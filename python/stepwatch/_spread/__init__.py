"""Runs the map step of `summary` on an executor, and merges what comes back."""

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
_ERRANDS_PER_WORKER = 4


class Workers(Protocol):
    def count(self) -> int:
        """Return about how many tasks run at once."""

    def list_files(self) -> list[bytes]:
        """Return a listing for each place."""

    def digest(self, errands: list[tuple[int, bytes]]) -> bytes:
        """Carry out orders, each at its place, and return the merged share."""


def gather(
    executor: AnyExecutor, paths: list[bytes], filters: _analysis.Filters, with_memory: bool
) -> _analysis.Gathering:
    workers = _workers_of(executor, paths, bytes(Path.cwd()))
    gathering = _analysis.Gathering(paths, filters, with_memory, workers.list_files())
    while errands := gathering.next_errands(_ERRANDS_PER_WORKER * workers.count()):
        gathering.take(workers.digest(errands))
    return gathering


def _workers_of(executor: AnyExecutor, paths: list[bytes], base: bytes) -> Workers:
    if isinstance(executor, Executor):
        from stepwatch._spread.pool import Pool

        return Pool(executor, paths, base)
    if "distributed" in sys.modules and isinstance(executor, sys.modules["distributed"].Client):
        from stepwatch._spread.cluster import Cluster

        return Cluster(executor, paths, base)
    raise UsageError(
        f"executor must be a Dask client or a concurrent.futures one, not {executor!r}"
    )
