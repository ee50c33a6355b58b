"""A Dask cluster, whose workers may each see different files, and may come and go."""

import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from distributed import Client, KilledWorker

from stepwatch._errors import InputError
from stepwatch._spread import tasks
from stepwatch._spread.tasks import ElsewhereError, Identity, Place, View

_Answer = TypeVar("_Answer")

# For a first worker, or for one to come back to a machine that has lost its last.
_PATIENCE_SECONDS = 120


class Cluster:
    def __init__(self, client: Client, paths: list[bytes], base: bytes) -> None:
        self._client: Any = client  # Most of it has no types.
        self._base = base
        views = self._wait_for("the cluster has no worker", lambda: self._look(paths))
        self._places = _find_places(paths, views)
        self._workers = [self._workers_at(place) for place in self._places]

    def count(self) -> int:
        return max(1, sum(self._client.nthreads().values()))

    def list_files(self) -> list[bytes]:
        errands = [(index, place.paths) for index, place in enumerate(self._places)]
        return self._run(tasks.list_files, errands, list)

    def digest(self, errands: list[tuple[int, bytes]]) -> bytes:
        return self._run(tasks.digest, errands, self._merge)[0]

    def _merge(self, futures: list[Any]) -> list[Any]:
        while len(futures) > 1:
            groups = (futures[i : i + tasks.FAN_IN] for i in range(0, len(futures), tasks.FAN_IN))
            futures = [self._client.submit(tasks.merge, *group, pure=False) for group in groups]
        return futures

    def _run(
        self,
        task: Callable[..., bytes],
        errands: Sequence[tuple[int, object]],
        reduce: Callable[[list[Any]], list[Any]],
    ) -> list[bytes]:
        """Dask redoes what a lost worker had done, but elsewhere if the place has no other."""

        def submit(place: int, what: object) -> Any:
            where = {"workers": self._workers[place], "allow_other_workers": True, "pure": False}
            return self._client.submit(task, what, self._base, self._places[place], **where)

        futures = [submit(*errand) for errand in errands]
        try:
            while True:
                try:
                    results: list[bytes] = self._client.gather(reduce(futures))
                except ElsewhereError:
                    self._workers = [self._workers_at(place) for place in self._places]
                    for i, future in enumerate(futures):
                        if future.status != "finished":
                            futures[i] = submit(*errands[i])
                else:
                    return results
        except KilledWorker as error:
            raise InputError(f"workers keep dying, perhaps for lack of memory: {error}") from error
        finally:
            self._client.cancel(futures)

    def _look(self, paths: list[bytes]) -> dict[str, View]:
        answers = self._client.run(tasks.look, paths, self._base, on_error="return")
        for worker, answer in answers.items():
            if isinstance(answer, ImportError):
                raise InputError(f"the worker {worker} cannot import stepwatch: {answer}")
        return {worker: view for worker, view in sorted(answers.items()) if isinstance(view, View)}

    def _workers_at(self, place: Place) -> list[str]:
        hosts = ", ".join(sorted({host for host, _ in place.machines})[:4])
        return self._wait_for(
            f"{os.fsdecode(place.paths[0])}: no worker is left on {hosts}",
            lambda: [w for w, view in self._look(place.paths).items() if place.is_seen_in(view)],
        )

    @staticmethod
    def _wait_for(complaint: str, ask: Callable[[], _Answer]) -> _Answer:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (answer := ask()):
            if time.monotonic() > deadline:
                raise InputError(f"{complaint}, and none came in {_PATIENCE_SECONDS} s")
            time.sleep(0.2)
        return answer


def _find_places(paths: list[bytes], views: dict[str, View]) -> list[Place]:
    """Each file or folder that some worker sees is in one place, with those that the same see."""
    seen_by: dict[frozenset[str], list[tuple[bytes, Identity]]] = defaultdict(list)
    for index, path in enumerate(paths):
        workers: dict[Identity, set[str]] = defaultdict(set)
        for worker, view in views.items():
            workers[view.identities[index]].add(worker)
        # A path that is nowhere is listed all the same, for the warning.
        if len(workers) > 1:
            workers.pop(None, None)
        for identity, group in workers.items():
            seen_by[frozenset(group)].append((path, identity))
    return [
        Place(
            [path for path, _ in seen],
            tuple(identity for _, identity in seen),
            frozenset(views[worker].machine for worker in group),
        )
        for group, seen in seen_by.items()
    ]
