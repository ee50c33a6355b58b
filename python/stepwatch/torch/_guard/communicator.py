"""How the ranks agree: votes in shared memory and over gloo, and reports in the job's store."""

from __future__ import annotations

import bisect
import contextlib
import itertools
import os
import secrets
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed.rendezvous import rendezvous

from stepwatch import _guard, _recorder
from stepwatch.torch._guard import private, tensors
from stepwatch.torch._guard.channel import Channel, CommunicationError, communicating
from stepwatch.torch._guard.report import Report

_PrefixStore = dist.PrefixStore  # type: ignore[attr-defined]
_numbers = itertools.count()
_VOTE_TAG, _DATA_TAG, _FIRST_OWNER_TAG = range(3)
# Neither the job nor the guard ever sends with it.
_UNANSWERED_TAG = 0x5357_5357
SHARED_MEMORY = Path("/dev/shm")
_LIFE_CHECK_SECONDS = 0.02


def restart_count() -> int:
    """Return how often torchrun has restarted the job."""
    return int(os.environ.get("TORCHELASTIC_RESTART_COUNT", "0"))


def init_process_group(backend: str | None = None, **options: Any) -> None:
    """Do as `torch.distributed.init_process_group` does under torchrun, but after a restart too.

    torchrun's store outlives a restart, and the plain call can then pick up dead ranks' addresses.
    """
    timeout = {"timeout": options["timeout"]} if options.get("timeout") else {}
    store, rank, world_size = next(rendezvous("env://", **timeout))
    store = _PrefixStore(f"attempt{restart_count()}", store)
    dist.init_process_group(backend, store=store, rank=rank, world_size=world_size, **options)


class Communicator:
    """The guard's own connection to all ranks of the job. It works without their devices."""

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self._job_seconds = private.job_timeout().total_seconds()
        # How many guards this process has made before.
        self.number = next(_numbers)
        self._prefix = f"stepwatch/{restart_count()}/{self.number}"
        self._store = _PrefixStore(self._prefix, private.job_store())
        self._gloo = private.gloo_group(_PrefixStore("gloo", self._store))
        # Reports are numbered from 1.
        self._last_posted = 0
        self._last_read = 0
        # What stands in for the store's reports once it has stopped answering.
        self._last_words: list[Report] | None = None
        self.votes = 0
        self.is_voting = False
        # Whether a rank has raised its flag in the latest vote, if that had no reports.
        self.is_flagged = False
        self._host: _guard.HostVote | None = None
        # Those that share their memory have the same number.
        self.hosts = list(range(self.size))
        self.local_ranks = [self.rank]
        # Those that vote over gloo.
        self._leaders = list(range(self.size))
        self._meet_on_host()

    def _meet_on_host(self) -> None:
        hosts = self.gather(_guard.host_key())
        members = [rank for rank, host in enumerate(hosts) if host == hosts[self.rank]]
        path = SHARED_MEMORY / f"stepwatch-{self.all_max([secrets.randbits(63)])[0]:x}-{members[0]}"
        vote = None
        with contextlib.suppress(RuntimeError):
            vote = _guard.HostVote(str(path), members.index(self.rank), len(members))
            vote.cast(0)
        try:
            self.all_max([0])
        finally:
            with contextlib.suppress(OSError):
                path.unlink()
        # Containers can look like one host, and yet share no memory.
        has_met = False
        with contextlib.suppress(RuntimeError):
            has_met = vote is not None and vote.result(0) is not None
        if not self.all_max([not has_met])[0]:
            self._host, self.hosts, self.local_ranks = vote, hosts, members
            self._leaders = sorted({host: rank for rank, host in enumerate(hosts)}.values())

    def all_max(self, values: Sequence[int], timeout: float | None = None) -> list[int]:
        """Return the maximum of each over all ranks. Without `timeout`, the job's own holds."""
        return self._max_among(range(self.size), values, timeout)

    def _max_among(
        self, ranks: Sequence[int], values: Sequence[int], timeout: float | None
    ) -> list[int]:
        # gloo's all-reduce goes round a ring. This takes log2(ranks) hops.
        ours = torch.tensor(values, dtype=torch.int64, device="cpu")
        theirs, limit = torch.empty_like(ours), timedelta(seconds=timeout or 0)
        place, distance = bisect.bisect_left(ranks, self.rank), 1
        with communicating():
            while distance < len(ranks):
                arriving = self._gloo.recv([theirs], ranks[place - distance], _VOTE_TAG)
                self._gloo.send([ours], ranks[(place + distance) % len(ranks)], _VOTE_TAG).wait(
                    limit
                )
                arriving.wait(limit)
                torch.maximum(ours, theirs, out=ours)
                distance *= 2
        return ours.tolist()

    def _max_on_host(self, value: int, timeout: float | None) -> int:
        if self._host is None:
            return value
        deadline = time.monotonic() + (timeout or self._job_seconds)
        self._host.cast(value)
        with communicating():
            while (result := self._host.result(_LIFE_CHECK_SECONDS)) is None:
                if time.monotonic() > deadline:
                    raise RuntimeError("a rank has not voted in time")
        return result

    @staticmethod
    def wait(work: Any, timeout: float | None) -> None:
        """Wait for a collective of gloo."""
        with communicating():
            work.wait(timedelta(seconds=timeout or 0))

    def gather(self, value: int, timeout: float | None = None) -> list[int]:
        """Return each rank's value, which is not negative."""
        return self.all_max([value * (rank == self.rank) for rank in range(self.size)], timeout)

    def broadcast(self, text: str, root: int) -> str:
        """Return a short text of one rank."""
        data = text.encode(errors="replace") if self.rank == root else b""
        (size,) = self.all_max([len(data)])
        return bytes(self.all_max(list(data.ljust(size, b"\0")))).decode()

    def is_on_one_host(self, ranks: Iterable[int]) -> bool:
        """Tell whether these ranks share their memory."""
        return len({self.hosts[rank] for rank in ranks}) == 1

    def channel(self, timeout: float | None) -> Channel:
        """Return that of the training thread."""
        return Channel(self._gloo, self.rank, _DATA_TAG, timeout)

    def channel_of(self, owner: int, timeout: float | None) -> Channel:
        """Return the one for a rank's mirror."""
        return Channel(self._gloo, self.rank, _FIRST_OWNER_TAG + owner, timeout)

    def another_store(self) -> Any:
        """Return a connection for another thread, since a call that waits would block it."""
        return _PrefixStore(self._prefix, private.job_store().clone())

    def announce(self, key: str, value: str = "") -> None:
        """Put it in the store."""
        with communicating():
            self._store.set(key, value)

    def lose_store(self, reports: list[Report]) -> None:
        """Do without the store from now on, since a call of it would never return."""
        self._last_words = reports

    def post(self, report: Report, store: Any = None) -> None:
        """Leave a report for the next vote, where it is found even if this rank dies."""
        if self._last_words is not None:
            return
        store = store or self._store
        with communicating():
            self._last_posted = number = store.add("reports", 1)
            store.set(str(number), report.encode())

    def vote(self, timeout: float | None = None, flag: bool = False) -> list[Report]:
        """Wait for all ranks, and return what they have posted since the last vote."""
        posted = self._last_posted if self._last_posted > self._last_read else 0
        waiting = _recorder.collective_start("vote")
        self.is_voting = True
        try:
            value = self._max_on_host(2 * posted + flag, timeout)
            if len(self._leaders) > 1:
                if self.rank in self._leaders:
                    (value,) = self._max_among(self._leaders, [value], timeout)
                value = self._max_on_host(value, timeout)
        finally:
            self.is_voting = False
            _recorder.range_end(waiting)
        self.votes += 1
        self.is_flagged = value == 1
        return self._read_up_to(value // 2, timeout or 60) if value > 1 else []

    def find_dead(self) -> list[int]:
        """Return the ranks of this host that have ended without a word."""
        host = self._host
        return [
            rank for place, rank in enumerate(self.local_ranks) if host and host.has_died(place)
        ]

    def read_remaining_reports(self) -> list[Report]:
        """Return what has been posted since the last vote, if the store is still there."""
        if self._last_words is not None:
            return self._last_words
        try:
            with communicating():
                return self._read_up_to(self._store.add("reports", 0), timeout=5)
        except CommunicationError:
            return []

    def _read_up_to(self, last: int, timeout: float) -> list[Report]:
        keys = [str(number + 1) for number in range(self._last_read, last)]
        with communicating():
            self._store.wait(keys, timedelta(seconds=timeout))
            found = [self._store.get(key) for key in keys]
        self._last_read = last
        try:
            return [Report.decode(data, self.size) for data in found]
        except (ValueError, RecursionError) as error:
            raise CommunicationError(
                "the job's store holds a report that no rank has written"
            ) from error

    def prepare_restart(self) -> None:
        """Keep the next processes from finding these ones' addresses in torchrun's store."""
        if os.environ.get("TORCHELASTIC_USE_AGENT_STORE") == "True" and self._last_words is None:
            with contextlib.suppress(RuntimeError):
                if self._store.add("cleaners", 1) == 1:
                    private.forget_addresses()

    @contextlib.contextmanager
    def aborting_after(self, seconds: float) -> Iterator[None]:
        """Put a deadline on collectives that have none of ours."""
        timer = threading.Timer(seconds, self.abort)
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def abort(self) -> None:
        """End all process groups of this rank, so that nobody waits for it. For any thread."""
        if self._host is not None:
            self._host.break_off()
        backends = [*private.all_backends(), self._gloo]
        for backend in backends:
            if isinstance(backend, dist.ProcessGroupGloo):
                _close_connections(backend)
        private.abort([one for one in backends if not isinstance(one, dist.ProcessGroupGloo)])


def _close_connections(gloo: Any) -> None:
    # gloo's abort does nothing, but a time-out closes all connections of a group.
    for peer in set(range(gloo.size())) - {gloo.rank()}:
        try:
            gloo.recv([tensors.on_host(1)], peer, _UNANSWERED_TAG).wait(timedelta(milliseconds=1))
        except RuntimeError as error:
            if "Timed out" in str(error):
                return
