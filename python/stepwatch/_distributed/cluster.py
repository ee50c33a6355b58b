"""A Dask cluster, whose workers may each see different files, and may come and go."""

import asyncio
import contextlib
import os
import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from distributed import Client, KilledWorker, wait

from stepwatch._distributed import tasks
from stepwatch._distributed.places import Place, View, find_places, look
from stepwatch._errors import InputError

# For a first worker, or for one to come back to a machine that has lost its last.
_PATIENCE_SECONDS = 120
# For one that died before it could say what it sees, which may have been nothing of its own.
_SHORT_PATIENCE_SECONDS = 20
# A task may run on this many workers: enough to even out the load, and few to send along.
_CHOICES = 8


class Cluster:
    def __init__(self, client: Client, paths: list[bytes], base: bytes) -> None:
        self._client: Any = client  # Most of it has no types.
        self._paths = paths
        self._base = base
        self._views: dict[str, View] = {}
        expected = len(client.nthreads())  # type: ignore[no-untyped-call]
        if not self._look_until(lambda: bool(self._views), _PATIENCE_SECONDS):
            raise InputError(f"the cluster has no worker, and none came in {_PATIENCE_SECONDS} s")
        if not self._look_until(lambda: len(self._views) >= expected, _SHORT_PATIENCE_SECONDS):
            message = "a worker was lost at the start, and files that only it saw are left out"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        self._places = find_places(self._views)

    def count(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def list_files(self) -> list[bytes]:
        paths = ([self._paths[index] for index in place.identities] for place in self._places)
        return self._run(tasks.list_files, list(enumerate(paths)), list)

    def run_tasks(self, placed: list[tuple[int, bytes]]) -> list[bytes]:
        return self._run(tasks.run, placed, lambda parts: tasks.merge_as_tree(parts, self._merge))

    def _merge(self, groups: list[list[Any]]) -> list[Any]:
        return [self._client.submit(tasks.merge, *group, pure=False) for group in groups]

    def _run(
        self,
        task: Callable[..., bytes],
        placed: Sequence[tuple[int, object]],
        reduce: Callable[[list[Any]], list[Any]],
    ) -> list[bytes]:
        """Dask redoes what a lost worker had done, unless the task has no other to run on."""
        futures: dict[int, Any] = {}
        allowed: dict[int, set[str]] = {}
        stranded = list(range(len(placed)))
        try:
            while True:
                for i in stranded:
                    place, what = placed[i]
                    workers = self._places[place].workers
                    allowed[i] = {workers[(i + j) % len(workers)] for j in range(_CHOICES)}
                    where = {"workers": sorted(allowed[i]), "pure": False}
                    futures[i] = self._client.submit(task, what, self._base, **where)
                results = reduce(list(futures.values()))
                if not (stranded := self._watch(results, futures, allowed)):
                    gathered: list[bytes] = self._client.gather(results)
                    return gathered
                self._client.cancel([futures[i] for i in stranded])
                self._find_workers(
                    [self._places[place] for place in {placed[i][0] for i in stranded}]
                )
        except KilledWorker as error:
            raise InputError(f"workers keep dying, perhaps for lack of memory: {error}") from error
        finally:
            self._client.cancel(list(futures.values()))

    def _watch(
        self, results: list[Any], futures: dict[int, Any], allowed: dict[int, set[str]]
    ) -> list[int]:
        """Wait for the results, or else return the tasks that have no worker left."""
        while True:
            with contextlib.suppress(TimeoutError, asyncio.TimeoutError), self._client.as_current():
                wait(results, timeout=0.5)  # type: ignore[no-untyped-call]
                return []
            live = set(self._client.nthreads())
            stranded = [
                i for i, future in futures.items() if not future.done() and not allowed[i] & live
            ]
            if stranded:
                return stranded

    def _find_workers(self, places: list[Place]) -> None:
        def have_workers() -> bool:
            for place in places:
                place.workers = [w for w, view in self._views.items() if place.is_seen_in(view)]
            return all(place.workers for place in places)

        if not self._look_until(have_workers, _PATIENCE_SECONDS):
            place = next(place for place in places if not place.workers)
            path = os.fsdecode(self._paths[min(place.identities)])
            hosts = ", ".join(sorted({host for host, _ in place.machines})[:4])
            raise InputError(
                f"{path}: no worker is left on {hosts}, and none came in {_PATIENCE_SECONDS} s"
            )

    def _look_until(self, is_enough: Callable[[], bool], seconds: float) -> bool:
        """Keep `_views` to the workers that are there, asking only those that are new."""
        deadline = time.monotonic() + seconds
        while True:
            live = sorted(self._client.nthreads())
            new = [worker for worker in live if worker not in self._views]
            asked = {"workers": new, "on_error": "return"}
            answers = self._views | (
                self._client.run(look, self._paths, self._base, **asked) if new else {}
            )
            for worker in new:
                if isinstance(error := answers.get(worker), ImportError):
                    raise InputError(f"the worker {worker} cannot import stepwatch: {error}")
            self._views = {w: answers[w] for w in live if isinstance(answers.get(w), View)}
            if is_enough():
                return True
            if time.monotonic() > deadline:
                return False
            time.sleep(0.2)
