"""The folder in one host's memory that holds a job's mirror."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import math
import os
import re
import secrets
import shutil
import subprocess
import sys
import time
from collections.abc import Collection
from pathlib import Path

from stepwatch._guard import MirrorSlot
from stepwatch.torch._guard.mirror import janitor

# How long the only copy of a job's latest steps waits for the job to be started again.
LINGER_SECONDS = 600
_PREFIX = "stepwatch-mirror-"
_WORD = "word"
_SLOT = re.compile(r"(?:rank|held)-(\d+)\.\d")


def _launcher() -> str:
    """Return torchrun's process: the nearest ancestor without its workers' variable."""
    process = str(os.getpid())
    if "TORCHELASTIC_ERROR_FILE" not in os.environ:
        return ""
    with contextlib.suppress(OSError):
        while True:
            process = Path("/proc", process, "stat").read_text().rpartition(")")[2].split()[1]
            if b"TORCHELASTIC_ERROR_FILE=" not in Path("/proc", process, "environ").read_bytes():
                return process
    return ""


def _figure(path: str, name: str) -> int:
    return int(re.findall(rf"^{name}:?\s+(\d+)", Path(path).read_text(), re.MULTILINE)[0])


def _free_memory() -> float:
    free: float = _figure("/proc/meminfo", "MemAvailable") * 1024
    # A container's limit counts files in memory too. Without one, the file says "max".
    with contextlib.suppress(OSError, ValueError, IndexError):
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        used = (_figure("/sys/fs/cgroup/memory.stat", name) for name in ("anon", "shmem"))
        free = min(free, limit - sum(used))
    return free


class Arena:
    """All ranks of a host share it. Each holds a lock on it for as long as it uses it."""

    def __init__(self, root: Path, key: object) -> None:
        """A job with the same `key` finds what an earlier one of this user has left."""
        digest = hashlib.sha256(repr((os.geteuid(), key)).encode()).hexdigest()
        self.path = root.absolute() / f"{_PREFIX}{digest[:24]}"
        self._lock: int | None = None

    def enter(self, *, make: bool) -> None:
        """Raise OSError unless it is there, and is this user's alone."""
        while self._lock is None:
            if make:
                self.path.mkdir(0o700, exist_ok=True)
            self._lock = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            status = os.fstat(self._lock)
            if status.st_uid != os.geteuid() or status.st_mode & 0o077:
                self.leave()
                raise PermissionError(f"{self.path} is open to other users")
            fcntl.flock(self._lock, fcntl.LOCK_SH)
            # A janitor may have been quicker.
            if not os.fstat(self._lock).st_nlink:
                self.leave()

    def leave(self) -> None:
        """Let a janitor have it."""
        if self._lock is not None:
            # A forked child has the same lock.
            fcntl.flock(self._lock, fcntl.LOCK_UN)
            os.close(self._lock)
            self._lock = None

    def appoint_janitor(self, *, lingers: bool) -> None:
        """Have it removed once the job and its launcher have gone. For one rank of the host."""
        name, note = secrets.token_hex(8), self.path / f"{janitor.KEEPER}.new"
        note.write_text(name)
        note.replace(self.path / janitor.KEEPER)
        (self.path / janitor.SAVED).unlink(missing_ok=True)
        arguments = str(self.path), name, _launcher(), str(LINGER_SECONDS * lingers)
        subprocess.run(
            [sys.executable, "-I", "-S", janitor.__file__, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            # The job's variables could load a profiler or a recorder into it.
            env={"LD_LIBRARY_PATH": os.environ.get("LD_LIBRARY_PATH", "")},
            start_new_session=True,
            check=False,
        )

    def sweep(self) -> None:
        """Remove this user's other mirrors whose janitors were killed, as Slurm kills them."""
        for folder in self.path.parent.glob(f"{_PREFIX}{'[0-9a-f]' * 24}"):
            with contextlib.suppress(OSError):
                status = (folder / janitor.KEEPER).stat()
                if status.st_uid == os.geteuid():
                    is_due = time.time() - status.st_mtime > LINGER_SECONDS
                    janitor.try_removal(folder, is_due=is_due)

    def room(self) -> int:
        """Return how many bytes it could hold."""
        taken = sum(path.stat().st_size for path in self.path.iterdir())
        return taken + math.floor(min(shutil.disk_usage(self.path).free, _free_memory()))

    def slot(self, name: str) -> MirrorSlot:
        """Open it, or make it."""
        return MirrorSlot(str(self.path / name))

    def owners(self) -> dict[str, int]:
        """Return for each slot that is there the rank whose state it is for."""
        paths = [] if self._lock is None else sorted(self.path.glob("*"))
        names = (_SLOT.fullmatch(path.name) for path in paths)
        return {name[0]: int(name[1]) for name in names if name}

    def remove_all_but(self, names: Collection[str]) -> None:
        """Remove the slots of an earlier job that this one has no use for."""
        for name in self.owners().keys() - names:
            (self.path / name).unlink(missing_ok=True)

    def leave_word(self, text: str) -> None:
        """Leave it for a restart. Any number of ranks may, and one's word stays."""
        with contextlib.suppress(OSError):
            draft = self.path / f"{_WORD}.{os.getpid()}"
            draft.write_text(text)
            draft.replace(self.path / _WORD)

    def take_word(self) -> str | None:
        """Return what was left, and remove it."""
        with contextlib.suppress(OSError):
            text = (self.path / _WORD).read_text()
            (self.path / _WORD).unlink()
            return text
        return None

    def mark_saved(self) -> None:
        """Say that it need not outlast the job's launcher."""
        with contextlib.suppress(OSError):
            (self.path / janitor.SAVED).touch()

    def remove(self) -> None:
        """Remove it now. Any number of ranks may."""
        if self._lock is not None:
            shutil.rmtree(self.path, ignore_errors=True)
            self.leave()
