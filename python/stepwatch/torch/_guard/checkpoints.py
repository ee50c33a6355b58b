"""A folder of checkpoints, written without collectives. docs/checkpoints.md has the layout."""

from __future__ import annotations

import contextlib
import copy
import os
import re
import time
import uuid
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from stepwatch.torch._guard import checkpoint_files as files
from stepwatch.torch._guard.own_state import Snapshot

_SUSPECT = "SUSPECT"
_TOKEN = "journal/mirror"
_MARK = re.compile(r"stepwatch-run-[0-9a-f]{16}")
_SHARD = re.compile(r"shard-\d+-of-\d+\.pt")
_OWN = re.compile(r"rank-\d+")
# All that the guard writes into a step's folder, besides the mark.
_WRITTEN = re.compile(
    rf"({_SHARD.pattern}|{_OWN.pattern})(\.[0-9a-f]{{32}}\.part)?|shard-\d+-of-\d+\.claim|{_SUSPECT}"
)
# Format 1 has no marks.
_UNMARKED_RUN = 0
_PATIENCE_SECONDS = 5


def _named(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if pattern.fullmatch(path.name))
    except (FileNotFoundError, NotADirectoryError):
        return []


def _wait_for_writers(paths: Sequence[Path]) -> None:
    """Return when all are there, or when none has grown for a while."""

    def progress() -> list[int] | None:
        with contextlib.suppress(FileNotFoundError):
            return [part.stat().st_size for part in paths[0].parent.glob("shard-*.part")]
        return None

    seen, since = progress(), time.monotonic()
    while not all(map(Path.exists, paths)) and time.monotonic() - since < _PATIENCE_SECONDS:
        time.sleep(0.02)
        if (now := progress()) != seen:
            seen, since = now, time.monotonic()


class Checkpoints:
    """A checkpoint at a step holds the state before that step. All ranks share the folder.

    Others may use it too. So a step's folder is marked with the run before anything is written
    into it, and only files of the guard's own names in a folder with this run's mark are removed.
    """

    def __init__(self, folder: Path, rank: int, replica_sets: Sequence[int], run: int) -> None:
        self.folder = folder.absolute()
        # The same on all ranks. A job that resumes takes that of its checkpoint.
        self.run = run
        self._rank = rank
        # Also those from before the ranks turned out to hold different state.
        self._known_shards: set[str] = set()
        self.regroup(replica_sets)
        self._journals = [self.folder / "journal" / f"rank-{rank}.{slot}" for slot in (0, 1)]
        self._journals[0].parent.mkdir(parents=True, exist_ok=True)

    def regroup(self, replica_sets: Sequence[int]) -> None:
        """Have a shard for each of these sets from now on."""
        numbers = {one: number for number, one in enumerate(sorted(set(replica_sets)))}
        self._shards = [f"shard-{number}-of-{len(numbers)}.pt" for number in numbers.values()]
        self._shard_of = [self._shards[numbers[one]] for one in replica_sets]
        self._known_shards.update(self._shards)

    def of(self, rank: int) -> Checkpoints:
        """Return the folder as another rank sees it, to write that rank's files."""
        other = copy.copy(self)
        other._rank = rank
        return other

    def has_shard_for_each_rank(self) -> bool:
        """Tell whether any checkpoint has."""
        ending = f"-of-{len(self._shard_of)}.pt"
        shards = (path for step in self._steps() for path in _named(self.path(step), _SHARD))
        return any(path.name.endswith(ending) for path in shards)

    def read_token(self) -> str | None:
        """Return what ties a mirror to this folder."""
        with contextlib.suppress(OSError, ValueError):
            return (self.folder / _TOKEN).read_text()
        return None

    def write_token(self, token: str) -> None:
        """Disown any earlier mirror. For one rank."""
        files.write_atomically(self.folder / _TOKEN, lambda file: file.write(token.encode()))

    def path(self, step: int) -> Path:
        """Return a checkpoint's folder."""
        return self.folder / f"step-{step:08}"

    def shard_path(self, step: int) -> Path:
        """Return the file of this rank's replicas."""
        return self.path(step) / self._shard_of[self._rank]

    def _steps(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d{8,})", path.name) for path in self.folder.iterdir())
        return sorted({int(name[1]) for name in names if name})

    def run_of(self, step: int) -> int | None:
        """Return the run that wrote it, or None if no guard can be shown to have."""
        if marks := _named(self.path(step), _MARK):
            return int(marks[0].name[-16:], 16)
        is_format_1 = any(files.is_own(path, step) for path in _named(self.path(step), _OWN))
        return _UNMARKED_RUN if is_format_1 else None

    def _mark(self, step: int) -> Path:
        return self.path(step) / f"stepwatch-run-{self.run:016x}"

    def _claim(self, step: int) -> None:
        """Mark a step's folder, unless it holds what would be overwritten."""
        path, mark = self.path(step), self._mark(step)
        if mark.exists():
            return
        path.mkdir(exist_ok=True)
        # Another rank of this job may be writing, and has then made the mark before.
        taken = _named(path, _MARK) + _named(path, _WRITTEN)
        if taken and not mark.exists():
            raise FileExistsError(
                f"{taken[0]}: this run has not written that file, and will not overwrite it"
            )
        mark.touch()

    def is_whole(self, step: int) -> bool:
        """Tell whether all its shards are there."""
        return all((self.path(step) / shard).exists() for shard in self._shards)

    def has_set_aside(self) -> bool:
        """Tell whether any has been set aside."""
        return any(self.folder.glob("set-aside-*"))

    def is_trusted(self, step: int) -> bool:
        """Tell whether it is free of the suspicion of a memory error."""
        return not (self.path(step) / _SUSPECT).exists()

    def whole_steps(self) -> list[int]:
        """Return them, the latest first."""
        steps = self._steps()
        for path in (path for step in steps for path in _named(self.path(step), _SHARD)):
            if path.name not in self._known_shards:
                raise ValueError(f"{path}: this job has {len(self._shards)} shards of the weights")
        return list(filter(self.is_whole, reversed(steps)))

    def distrust(self, steps: Iterable[int]) -> None:
        """Keep these from being resumed, even if they are written only later."""
        for step in steps:
            if self.run_of(step) is None:
                self._claim(step)
            (self.path(step) / _SUSPECT).touch()

    def _written(self, step: int) -> list[Path]:
        """Return the guard's files, in an order in which they can be taken away."""
        path = self.path(step)
        shards = _named(path, _SHARD)
        return [*dict.fromkeys(shards + _named(path, _WRITTEN)), *_named(path, _MARK)]

    def _take_away(self, step: int, take: Callable[[Path], object]) -> None:
        for path in self._written(step):
            take(path)
        # It stays if it holds anything else.
        with contextlib.suppress(OSError):
            self.path(step).rmdir()

    def set_aside(self, step: int) -> None:
        """Move a guard's files out of the way. For one rank."""
        if self.run_of(step) is None:
            return
        if _named(self.path(step), _SHARD):
            aside = self.folder / f"set-aside-{self.path(step).name}-{uuid.uuid4().hex[:8]}"
            aside.mkdir()
            self._take_away(step, lambda path: path.rename(aside / path.name))
        else:
            self._take_away(step, Path.unlink)

    def set_aside_after(self, last: int) -> None:
        """Make room for a job that goes on from `last`. For one rank."""
        for step in self._steps():
            if step > last:
                self.set_aside(step)

    def remove(self, step: int) -> None:
        """Remove it if it is this run's. For one rank."""
        # A link leads to what the user has moved elsewhere to keep.
        if self._mark(step).exists() and not self.path(step).is_symlink():
            self._take_away(step, Path.unlink)

    def remove_before(self, first: int) -> None:
        """Remove this run's older ones. For one rank."""
        for step in self._steps():
            if step < first:
                self.remove(step)

    def journal(self, step: int, snapshot: Snapshot) -> None:
        """Leave this rank's own state where it outlives the process. The step before stays too."""
        descriptor = os.open(self._journals[step % 2], os.O_WRONLY | os.O_CREAT, 0o666)
        with os.fdopen(descriptor, "wb") as file:
            file.write(files.pack_own(step, snapshot | {"run": self.run}))

    def _own_path(self, step: int) -> Path:
        return self.path(step) / f"rank-{self._rank}"

    def _write_own(self, step: int, snapshot: Snapshot) -> None:
        data = files.pack_own(step, snapshot)
        files.write_atomically(self._own_path(step), lambda file: file.write(data))

    def write_own(self, step: int, snapshot: Snapshot) -> None:
        """Add this rank's own state to a checkpoint."""
        self._claim(step)
        self._write_own(step, snapshot)

    def read_own(self, step: int) -> Snapshot | None:
        """Return this rank's own state, from the checkpoint or else from its journal."""
        path = self._own_path(step)
        if snapshot := files.read_own(path, step):
            return snapshot
        snapshot = files.read_own(self._journals[step % 2], step)
        if snapshot and snapshot.get("run", _UNMARKED_RUN) == (self.run_of(step) or _UNMARKED_RUN):
            # The journal moves on.
            with contextlib.suppress(OSError):
                self._write_own(step, snapshot)
            return snapshot
        if path.exists():
            raise files.DamagedError(f"{path}: cannot be loaded: it is damaged")
        return None

    def write_shard(self, step: int, content: dict[str, Any], is_sound: Callable[[], bool]) -> None:
        """Add the state of this rank's replicas, unless `is_sound` says no afterwards."""
        self._claim(step)
        files.write_shard(self.shard_path(step), {"step": step} | content, is_sound)

    def ensure_shard(
        self,
        step: int,
        content: dict[str, Any],
        is_sound: Callable[[], bool] = lambda: True,
        own: Snapshot | None = None,
    ) -> None:
        """Write it, and before it the rank's `own` state, unless another rank does."""
        self._claim(step)
        path = self.shard_path(step)
        try:
            path.with_suffix(".claim").touch(exist_ok=False)
        except FileExistsError:
            _wait_for_writers([path])
        if not path.exists():
            if own is not None:
                self._write_own(step, own)
            self.write_shard(step, content, is_sound)

    def becomes_whole(self, step: int) -> bool:
        """Wait for the writers of all shards, and tell whether they have succeeded."""
        _wait_for_writers([self.path(step) / shard for shard in self._shards])
        return self.is_whole(step) and self._mark(step).exists() and self.is_trusted(step)
