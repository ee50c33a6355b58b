"""What runs on the workers. Functions of a module, so that any executor can send them."""

import os
import socket
from pathlib import Path
from typing import NamedTuple

from stepwatch import _reports

FAN_IN = 8

# A file or folder has the same inode and time of change on every machine that mounts it. Two that
# are local to different machines do not.
Identity = tuple[int, int] | None


class View(NamedTuple):
    """What one worker sees of the paths."""

    machine: tuple[str, str]
    """Its name, and what tells its file systems from all others."""
    identities: tuple[Identity, ...]


class Place(NamedTuple):
    """Paths that the same machines can reach."""

    paths: list[bytes]
    identities: tuple[Identity, ...]
    machines: frozenset[tuple[str, str]]

    def is_seen_in(self, view: View) -> bool:
        # A folder that a job is writing to changes its identity, but not its machine.
        return view.identities == self.identities or view.machine in self.machines


class ElsewhereError(Exception):
    """A task has come to a worker that cannot reach its files."""


def look(paths: list[bytes], base: bytes) -> View:
    def identify(path: bytes) -> Identity:
        try:
            status = Path(os.fsdecode(base), os.fsdecode(path)).stat()
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns

    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    mounts = Path("/proc/self/ns/mnt").readlink()
    return View((socket.gethostname(), f"{boot}{mounts}"), tuple(map(identify, paths)))


def _check(place: Place | None, base: bytes) -> None:
    if place is not None and not place.is_seen_in(look(place.paths, base)):
        raise ElsewhereError


def list_files(paths: list[bytes], base: bytes, place: Place | None = None) -> bytes:
    _check(place, base)
    return _reports.list_files(paths, base)


def digest(order: bytes, base: bytes, place: Place | None = None) -> bytes:
    _check(place, base)
    return _reports.digest_order(order, base)


def merge(*shares: bytes) -> bytes:
    return _reports.merge_shares(list(shares))
