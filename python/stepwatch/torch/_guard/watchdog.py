"""Ends a job that stands still, and passes on requests to stop the device.

A healthy job costs the store nothing. Only a rank whose step is overdue writes there, every few
seconds: where its training thread is, for how long it has not moved, and how many operations it has
issued. The first such rank reads what all have written, and judges.
"""

from __future__ import annotations

import collections
import contextlib
import json
import logging
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from stepwatch import _guard
from stepwatch._guard import Cause, Place
from stepwatch.torch._guard import private
from stepwatch.torch._guard.ascend import Ascend
from stepwatch.torch._guard.communicator import Communicator
from stepwatch.torch._guard.report import Report

_log = logging.getLogger("stepwatch")
# Each tick takes the GIL. An NPU's request to stop has to be heard soon.
_LEAST_TICK_SECONDS, _MOST_TICK_SECONDS = 0.1, 1
_LONGEST_PERIOD_SECONDS = 5
# The limit is at least so many times a usual step.
_STEPS_OF_PATIENCE = 3
_LEAST_GRACE_SECONDS = 10
_MOST_NAMED = 8
_TORCH = str(Path(torch.__file__).parent)
_DISTRIBUTED = f"{_TORCH}/distributed/"
_GUARD = str(Path(__file__).parent)


class Status(NamedTuple):
    """What an overdue rank says of itself."""

    beat: int = 0
    place: str = Place.silent.name
    # Whether it has stood there for the whole limit. One in the user's loop never has.
    is_stuck: bool = False
    where: str = ""
    # By group: at the start of the step, and now.
    counts: dict[str, tuple[int, int]] | None = None

    def native(self) -> _guard.Position:
        """Return what `find_root` needs."""
        counts = {name: _guard.Count(*pair) for name, pair in (self.counts or {}).items()}
        return _guard.Position(Place[self.place], counts)


def _listed(ranks: Sequence[int]) -> str:
    more = f" and {len(ranks) - _MOST_NAMED} more" if len(ranks) > _MOST_NAMED else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:_MOST_NAMED]))}{more}"


def explain(statuses: Sequence[Status], seconds: float) -> tuple[list[int], str]:
    """Return the ranks that are to blame, and a sentence."""
    root = _guard.find_root([one.native() for one in statuses])
    text, ranks = f"the job has stood still for {seconds:.0f} s", root.ranks
    first = statuses[ranks[0]] if ranks else Status(place=Place.collective.name)
    if first.place == Place.silent.name:
        text += f", and there is no sign of life from {_listed(ranks)}"
    elif not root.is_certain:
        text += ", and the guard cannot tell which rank holds it up"
        text += f": look at {_listed(ranks)}" if ranks else ""
        text += ". Record it with `stepwatch run --torch`, and ask `stepwatch status`"
    elif first.place == Place.vote.name:
        text += f": {_listed(ranks)} ended the step without a collective that others wait in"
    elif any(one.place == Place.vote.name for one in statuses) and first.place != "elsewhere":
        text += f": {_listed(ranks)} issued a collective that the others have not, {first.where}"
    else:
        text += f", and waits for {_listed(ranks)}, {first.where}"
    return ranks if root.is_certain else [], text


def _is_suspended(process: int) -> bool:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] in "Tt"
    return False


class Watchdog:
    """One thread keeps the time. Another talks to the store, which may itself be what hangs."""

    def __init__(
        self,
        comm: Communicator,
        ascend: Ascend,
        limit: float,
        timeout: float,
    ) -> None:
        self._comm, self._ascend = comm, ascend
        self._least_limit, self._timeout = limit, timeout
        tick = 0 if ascend.is_present else min(limit / 50, _MOST_TICK_SECONDS)
        self._tick = max(tick, _LEAST_TICK_SECONDS)
        self._processes = comm.gather(os.getpid())
        comm.announce(f"status/{comm.rank}", json.dumps(Status()))
        self._store: Any = None
        self._threads: list[threading.Thread] = []
        self._closed = threading.Event()
        self._thread_id = 0
        self._began = 0.0
        # Of the latest passes. The shortest is taken as usual, since some wait for an evaluation.
        self._lengths: collections.deque[float] = collections.deque(maxlen=3)
        self._usual = 0.0
        self._steps = self._beats = 0
        self._counts: dict[str, int] = {}
        self.is_in_step = self._is_excused = False
        # In seconds that this process has seen go by, since all ranks may have been suspended.
        self._since_vote = self._since_move = self._since_answer = 0.0
        self._stack: list[tuple[str, int, str]] = []
        self._has_hung = False

    @property
    def _limit(self) -> float:
        return max(self._least_limit, _STEPS_OF_PATIENCE * self._usual)

    def start(self) -> None:
        """Watch the calling thread, unless that is being done."""
        self._thread_id = threading.get_ident()
        if not self._threads:
            self._closed = closed = threading.Event()
            self._threads = [
                threading.Thread(target=work, args=[closed], name="stepwatch-guard", daemon=True)
                for work in (self._keep_time, self._talk)
            ]
            for thread in self._threads:
                thread.start()

    def close(self) -> None:
        """Stop watching."""
        self._closed.set()
        for thread in self._threads:
            thread.join(1)
        self._threads = []

    @contextlib.contextmanager
    def excusing(self) -> Iterator[None]:
        """Let a slow disk take its time."""
        self._is_excused = True
        try:
            yield
        finally:
            self._is_excused = False

    def begin_step(self, counts: dict[str, int] | None) -> None:
        """Note the time, and how many operations each group has issued so far."""
        self._began, self._counts = time.monotonic(), counts or {}
        self._steps += 1

    def end_passes(self) -> None:
        """Note how long they took."""
        self._lengths.append(time.monotonic() - self._began)
        # The first step compiles and allocates, so alone it says nothing.
        self._usual = min(self._lengths) if self._steps > 1 else 0

    def _keep_time(self, closed: threading.Event) -> None:
        votes, last = -1, time.monotonic()
        while not self._has_hung and not closed.wait(self._tick):
            passed, last = min(time.monotonic() - last, self._tick + 1), time.monotonic()
            if votes != self._comm.votes:
                votes, self._since_vote, self._since_move = self._comm.votes, 0, 0
            self._since_vote += passed
            self._since_answer += passed
            if self._since_vote > self._limit / 20:
                stack, self._stack = self._stack, self._take_stack()
                is_still = stack == self._stack and self._is_bound()
                self._since_move = self._since_move + passed if is_still else 0
            if min(self._since_move, 2 * self._since_answer) > self._limit and self._is_bound():
                self._lose_store()
        if not self._has_hung:
            return
        self._ascend.stop()
        self._comm.abort()
        grace = max(self._timeout, _LEAST_GRACE_SECONDS)
        if not closed.wait(grace):
            _log.error(
                "stepwatch: rank %d is still stuck %s, and exits", self._comm.rank, self._where()
            )
            os._exit(1)

    def _take_stack(self) -> list[tuple[str, int, str]]:
        frames = traceback.walk_stack(sys._current_frames().get(self._thread_id))
        stack = [(one.f_code.co_filename, line, one.f_code.co_name) for one, line in frames]
        # A vote polls.
        return [] if self._comm.is_voting else stack

    def _place(self) -> Place:
        if self._comm.is_voting:
            return Place.vote
        path = self._innermost()
        is_in_call = path.startswith(_DISTRIBUTED) and not path.startswith(
            f"{_DISTRIBUTED}checkpoint"
        )
        return Place.collective if is_in_call else Place.elsewhere

    def _innermost(self) -> str:
        paths = (path for path, _, _ in self._stack if "/stepwatch/" not in path or _GUARD in path)
        return next(paths, "")

    def _is_bound(self) -> bool:
        """The user's loop may take any time between two steps, unless it waits for other ranks."""
        waits = self._innermost() == f"{_DISTRIBUTED}distributed_c10d.py"
        return not self._is_excused and (self.is_in_step or waits)

    def _where(self) -> str:
        own = [
            one for one in self._stack if not one[0].startswith((_TORCH, sys.base_prefix + "/lib"))
        ]
        path, line, function = (own or self._stack or [("?", 0, "?")])[0]
        return f"at {Path(path).name}:{line} in {function}"

    def _status(self) -> Status:
        self._beats += 1
        # Before a first step, nothing shows which groups send and receive.
        counts = {
            name: (self._counts.get(name, 0) if self._steps > 1 else -1 - self._comm.rank, count)
            for name, count in (private.count_collectives() or {}).items()
        }
        is_stuck = self._since_move >= self._limit * 0.9 and self._is_bound()
        return Status(self._beats, self._place().name, is_stuck, self._where(), counts)

    def _lose_store(self) -> None:
        comm = self._comm
        ranks = [rank for rank in comm.local_ranks if _is_suspended(self._processes[rank])]
        text = f"the job has stood still for {self._since_vote:.0f} s, "
        text += f"{_listed(ranks)} is suspended, " if ranks else ""
        text += "and the job's store does not answer"
        _log.error("stepwatch: %s", text)
        comm.lose_store([Report(one, Cause.hang, detail=text) for one in ranks or [_guard.NO_RANK]])
        self._has_hung = True

    def _talk(self, closed: threading.Event) -> None:
        # By rank: its latest status, and for how long this rank had been overdue when that came.
        heard: dict[int, tuple[Status, float]] = {}
        votes, next_beat, is_judge = -1, 0.0, False
        while not closed.wait(max(self._tick, min(self._since_vote / 20, 1))):
            self._since_answer = 0
            if votes != self._comm.votes:
                votes, next_beat, is_judge = self._comm.votes, self._limit / 4, False
                heard.clear()
            is_beat_due = self._since_vote >= next_beat
            if not is_beat_due and not (self._ascend.is_present and self._since_vote > self._usual):
                continue
            # Once the store is gone, so is a rank, and the collectives say so.
            with contextlib.suppress(RuntimeError, ValueError, TypeError, KeyError):
                self._store = store = self._store or self._comm.another_store()
                self._ascend.obey(store)
                if is_beat_due:
                    next_beat = self._since_vote + min(self._limit / 20, _LONGEST_PERIOD_SECONDS)
                    store.set(f"status/{self._comm.rank}", json.dumps(self._status()))
                    # A new one now and then, since the judge may be the next to hang.
                    term = f"judge/{votes}/{self._since_vote // self._limit}"
                    is_judge = is_judge or store.add(term, 1) == 1
                    if store.check(["hung"]) or (is_judge and self._judge(store, heard)):
                        self._has_hung = True
                        return

    def _judge(self, store: Any, heard: dict[int, tuple[Status, float]]) -> bool:
        comm, elapsed, is_first = self._comm, self._since_vote, not heard
        for rank, text in enumerate(store.multi_get([f"status/{one}" for one in range(comm.size)])):
            status = Status(*json.loads(text))
            if is_first or heard[rank][0].beat != status.beat:
                # A status that was there already is at most as new as the standstill.
                heard[rank] = status, elapsed - self._limit / 4 * is_first
        statuses = [
            Status() if elapsed - at >= self._limit else status for status, at in heard.values()
        ]
        is_quiet = [elapsed - at >= self._limit / 4 for _, at in heard.values()]
        is_any_silent = any(elapsed - at >= self._limit for _, at in heard.values())
        are_all_stuck = not any(is_quiet) and all(one.is_stuck for one in statuses)
        # A rank that has simply ended is silent too, but then nobody waits for it.
        is_awaited = is_any_silent and any(one.is_stuck for one in statuses)
        if elapsed < self._limit or not (is_awaited or are_all_stuck):
            return False
        if store.add("hung", 1) == 1:
            ranks, text = explain(statuses, elapsed)
            _log.error("stepwatch: %s", text)
            for rank in ranks or [_guard.NO_RANK]:
                comm.post(Report(rank, Cause.hang, detail=text), store)
        return True
