"""A folder of checkpoints, written without collectives. docs/repair.md has the layout."""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import shutil
import struct
import time
import uuid
import zlib
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import torch

from stepwatch.torch._guard.state import Snapshot

FORMAT = 1
# Format, step, length and CRC-32 of the pickle that follows.
_OWN_HEADER = struct.Struct("<IQQI")
_SUSPECT = "SUSPECT"
_PATIENCE_SECONDS = 5


def _pack(step: int, snapshot: Snapshot) -> bytes:
    data = pickle.dumps(snapshot, protocol=4)
    return _OWN_HEADER.pack(FORMAT, step, len(data), zlib.crc32(data)) + data


def _unpack(step: int, path: Path) -> Snapshot | None:
    with contextlib.suppress(FileNotFoundError, struct.error):
        whole = path.read_bytes()
        version, its_step, size, checksum = _OWN_HEADER.unpack_from(whole)
        data = whole[_OWN_HEADER.size :][:size]
        if (version, its_step, checksum) == (FORMAT, step, zlib.crc32(data)):
            snapshot: Snapshot = pickle.loads(data)
            return snapshot
    return None


def _write(
    path: Path, fill: Callable[[BinaryIO], object], is_sound: Callable[[], bool] = lambda: True
) -> None:
    part = path.with_name(f"{path.name}.{uuid.uuid4().hex}.part")
    try:
        with part.open("xb") as file:
            fill(file)
            file.flush()
            os.fsync(file.fileno())
        if is_sound():
            part.replace(path)
            folder = os.open(path.parent, os.O_RDONLY)
            with contextlib.suppress(OSError):
                os.fsync(folder)
            os.close(folder)
    except (OSError, RuntimeError) as error:
        raise OSError(f"{path}: cannot be written: {error}") from error
    finally:
        part.unlink(missing_ok=True)


def _wait_for_writer(path: Path) -> None:
    def progress() -> list[int] | None:
        with contextlib.suppress(FileNotFoundError):
            return [part.stat().st_size for part in path.parent.glob(f"{path.name}.*.part")]
        return None

    seen, since = progress(), time.monotonic()
    while not path.exists() and time.monotonic() - since < _PATIENCE_SECONDS:
        time.sleep(0.02)
        if (now := progress()) != seen:
            seen, since = now, time.monotonic()


class Checkpoints:
    """A checkpoint at a step holds the state before that step. All ranks share the folder."""

    def __init__(self, folder: Path, rank: int, replica_sets: Sequence[int]) -> None:
        self.folder = folder.absolute()
        self._rank = rank
        sets = sorted(set(replica_sets))
        self._shards = [f"shard-{number}-of-{len(sets)}.pt" for number in range(len(sets))]
        self._shard = self._shards[sets.index(replica_sets[rank])]
        self._journals = [self.folder / "journal" / f"rank-{rank}.{slot}" for slot in (0, 1)]
        self._journals[0].parent.mkdir(parents=True, exist_ok=True)

    def path(self, step: int) -> Path:
        """Return a checkpoint's folder."""
        return self.folder / f"step-{step:08}"

    def _steps(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d{8,})", path.name) for path in self.folder.iterdir())
        return sorted(int(name[1]) for name in names if name)

    def _is_whole(self, step: int) -> bool:
        return all((self.path(step) / shard).exists() for shard in self._shards)

    def has_shard(self, step: int) -> bool:
        """Tell whether that of this rank's replicas is there."""
        return (self.path(step) / self._shard).exists()

    def has_set_aside(self) -> bool:
        """Tell whether any has been set aside."""
        return any(self.folder.glob("set-aside-*"))

    def _is_trusted(self, step: int) -> bool:
        return not (self.path(step) / _SUSPECT).exists()

    def find_latest(self) -> tuple[int | None, bool]:
        """Return the latest that is whole and trusted or, with False, the latest that is whole."""
        for path in self.folder.glob("step-*/shard-*.pt"):
            if path.name not in self._shards:
                raise ValueError(f"{path}: this job has {len(self._shards)} shards of the weights")
        whole = list(filter(self._is_whole, self._steps()))
        trusted = list(filter(self._is_trusted, whole))
        return max(trusted or whole, default=None), bool(trusted or not whole)

    def distrust(self, steps: Iterable[int]) -> None:
        """Keep these from being resumed, even if they are written only later."""
        for step in steps:
            self.path(step).mkdir(exist_ok=True)
            (self.path(step) / _SUSPECT).touch()

    def set_aside_after(self, last: int) -> None:
        """Make room for a job that goes on from `last`. For one rank."""
        for step in self._steps():
            path = self.path(step)
            if step > last and any(path.glob("shard-*.pt")):
                path.rename(path.with_name(f"set-aside-{path.name}-{uuid.uuid4().hex[:8]}"))
            elif step > last:
                shutil.rmtree(path)

    def remove_before(self, first: int) -> None:
        """Remove older ones. For one rank."""
        for step in self._steps():
            if step < first:
                shutil.rmtree(self.path(step), ignore_errors=True)

    def journal(self, step: int, snapshot: Snapshot) -> None:
        """Leave this rank's own state where it outlives the process. The step before stays too."""
        descriptor = os.open(self._journals[step % 2], os.O_WRONLY | os.O_CREAT, 0o666)
        with os.fdopen(descriptor, "wb") as file:
            file.write(_pack(step, snapshot))

    def write_own(self, step: int, snapshot: Snapshot) -> None:
        """Add this rank's own state to a checkpoint."""
        self.path(step).mkdir(exist_ok=True)
        _write(
            self.path(step) / f"rank-{self._rank}", lambda file: file.write(_pack(step, snapshot))
        )

    def read_own(self, step: int) -> Snapshot | None:
        """Return this rank's own state, from the checkpoint or else from its journal."""
        paths = self.path(step) / f"rank-{self._rank}", self._journals[step % 2]
        return next(filter(None, (_unpack(step, path) for path in paths)), None)

    def write_shard(self, step: int, content: dict[str, Any], is_sound: Callable[[], bool]) -> None:
        """Add the state of this rank's replicas, unless `is_sound` says no afterwards."""
        self.path(step).mkdir(exist_ok=True)
        whole = {"format": FORMAT, "step": step} | content
        _write(self.path(step) / self._shard, lambda file: torch.save(whole, file), is_sound)

    def ensure_shard(
        self, step: int, content: dict[str, Any], is_sound: Callable[[], bool]
    ) -> bool:
        """Write it unless a replica does, and tell whether it is there."""
        path = self.path(step) / self._shard
        path.parent.mkdir(exist_ok=True)
        try:
            path.with_suffix(".claim").touch(exist_ok=False)
        except FileExistsError:
            _wait_for_writer(path)
        if not path.exists():
            self.write_shard(step, content, is_sound)
        return path.exists()

    @contextlib.contextmanager
    def reading_shard(self, step: int) -> Any:
        """Give the state of this rank's replicas. Any failure with it names the file."""
        path = self.path(step) / self._shard
        try:
            content = torch.load(path, map_location="cpu", weights_only=False, mmap=True)
            if content["format"] > FORMAT:
                raise ValueError(f"its format {content['format']} needs a newer stepwatch")
            yield content
        except Exception as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"{path}: cannot be loaded: {cause}") from error
